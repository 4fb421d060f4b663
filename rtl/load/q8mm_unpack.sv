// Turns blocks of any format into signed int8 quants, a scale and an offset, for one buffer.
//
// Blocks have latency 1 and their places none, which is how a buffer wants them. Width blocks every
// cycle, no backpressure. Blocks that were sparse come unpacked, and never in a job with others.
module q8mm_unpack
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned Width = 4,
    parameter formats_t Formats = AllFormats,
    parameter bit Sparse = 1'b0
) (
    input  logic                   clk_i,
    input  logic                   rst_ni,
    input  format_e                format_i,
    input  logic       [Width-1:0] valid_i,
    input  raw_block_t             block_i[Width],
    input  place_t                 place_i[Width],
    input  arrival_t               arrival_i,
    input  expanded_t              expanded_i,
    output logic       [Width-1:0] valid_o,
    output block_t                 block_o[Width],
    output place_t                 place_o[Width],
    output arrival_t               arrival_o
);
  localparam int unsigned Top = $bits(raw_block_t);
  localparam int unsigned NibbleBits = 4 * BlockValues;

  // Every format ends with its quants, so its fields are found from the top.
  localparam int unsigned BelowBytes = Top - 8 * BlockValues;
  localparam int unsigned BelowNibbles = Top - NibbleBits;
  localparam int unsigned BelowFifthBits = BelowNibbles - BlockValues;

  // Four quants at a time. `zero` is the code that stands for 0.
  function automatic word_t widen(word_t nibbles, logic [3:0] fifth, logic [7:0] zero);
    word_t fifths = {3'b0, fifth[3], 7'b0, fifth[2], 7'b0, fifth[1], 7'b0, fifth[0], 4'b0};
    word_t codes = nibbles & {4{8'h0f}} | fifths;
    // Each byte borrows from its own top bit, and not from its neighbour.
    return ((codes | {4{8'h80}}) - {4{zero}}) ^ {4{8'h80}};
  endfunction

  // Element j is the low nibble of byte j, and element j + 16 its high nibble.
  function automatic block_t unpack_nibbles(raw_block_t raw, format_e format);
    logic five = format == Q5_0 || format == Q5_1;
    word_t fifth = five ? raw[BelowFifthBits+:32] : '0;
    word_t halves = five ? raw[BelowFifthBits-32+:32] : raw[BelowNibbles-32+:32];
    logic [7:0] zero = format == Q4_0 ? 8 : format == Q5_0 ? 16 : 0;
    logic [7:0][31:0] quants;
    for (int unsigned j = 0; j < 4; j++) begin
      /*verilator unroll_full*/
      quants[j]   = widen(raw[BelowNibbles+32*j+:32], fifth[4*j+:4], zero);
      quants[j+4] = widen(raw[BelowNibbles+32*j+:32] >> 4, fifth[16+4*j+:4], zero);
    end
    return {quants, OffsetFormats[format] ? halves : halves >> 16};
  endfunction

  logic expanded;
  assign expanded = Sparse && expanded_i.valid[0];

  always_comb
    if (expanded) begin
      valid_o   = Width'(expanded_i.valid);
      arrival_o = expanded_i.arrival;
      for (int unsigned i = 0; i < Width; i++)
        place_o[i] = '{row: expanded_i.place.row, block: expanded_i.place.block | blocks_t'(i)};
    end else begin
      valid_o   = valid_i;
      arrival_o = arrival_i;
      place_o   = place_i;
    end

  always_ff @(posedge clk_i)
    if (!rst_ni) block_o <= '{default: '0};
    else if (expanded)
      for (int unsigned i = 0; i < Width && i < RecordBlocks; i++) block_o[i] <= expanded_i.blocks[i];
    else
      for (int unsigned i = 0; i < Width; i++) begin
        if (!valid_i[i]) break;
        if (Formats[Q8_1] && format_i == Q8_1) block_o[i] <= block_i[i];
        else if ((Formats & NibbleFormats) != 0 && format_i != Q8_0)
          block_o[i] <= unpack_nibbles(block_i[i], format_i);
        else block_o[i] <= {block_i[i][Top-1:BelowBytes], 16'b0, block_i[i][BelowBytes-16+:16]};
      end
endmodule
