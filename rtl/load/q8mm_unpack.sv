// Gives one buffer its blocks: unpacks single ones, and passes on those of records and superblocks.
//
// Blocks have latency 1 and their places none, which is how a buffer wants them. Width blocks every
// cycle, no backpressure. Valid bits are thermometer codes, and one source has blocks at a time.
`include "q8mm_assert.svh"

module q8mm_unpack
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_unpack_pkg::*;
#(
    parameter int unsigned Width = 8,
    parameter int unsigned RawWidth = 4,
    parameter int unsigned RawBytes = 36,
    parameter int unsigned SuperWidth = 8,
    parameter formats_t Formats = AllFormats,  // those that this buffer takes
    parameter bit Sparse = 1'b0
) (
    input  logic                       clk_i,
    input  logic      [  RawWidth-1:0] raw_valid_i,
    input  logic      [8*RawBytes-1:0] raw_i        [  RawWidth],
    input  place_t                     raw_place_i  [  RawWidth],
    input  arrival_t                   raw_arrival_i,
    input  logic      [SuperWidth-1:0] super_valid_i,
    input  batch_t                     super_i,
    input  place_t                     super_place_i[SuperWidth],
    input  arrival_t                   super_arrival_i,
    input  expanded_t                  expanded_i,
    output logic      [     Width-1:0] valid_o,
    output batch_t                     block_o,
    output place_t                     place_o      [     Width],
    output arrival_t                   arrival_o
);
  // A raw block has its last byte at the top.
  function automatic block_t unpack(logic [8*RawBytes-1:0] raw, format_e format);
    localparam int unsigned Top = 8 * RawBytes;
    if (Formats[Q8_1] && format == Q8_1) return q8_1($bits(q8_1_t)'(raw));
    if (Formats[Q4_0] && format == Q4_0) return q4_0(raw[Top-1-:$bits(q4_0_t)]);
    if (Formats[Q4_1] && format == Q4_1) return q4_1(raw[Top-1-:$bits(q4_1_t)]);
    if (Formats[Q5_0] && format == Q5_0) return q5_0(raw[Top-1-:$bits(q5_0_t)]);
    if (Formats[Q5_1] && format == Q5_1) return q5_1(raw[Top-1-:$bits(q5_1_t)]);
    if (Formats[IQ4_NL] && format == IQ4_NL) return iq4_nl(raw[Top-1-:$bits(iq4_nl_t)]);
    if (Formats[MXFP4] && format == MXFP4) return mxfp4(raw[Top-1-:$bits(mxfp4_t)]);
    return q8_0(raw[Top-1-:$bits(q8_0_t)]);
  endfunction

  logic expanded;
  assign expanded = Sparse && expanded_i.valid[0];

  always_comb begin
    place_o = '{default: '0};
    if (super_valid_i[0]) begin
      {valid_o, arrival_o} = {Width'(super_valid_i), super_arrival_i};
      for (int unsigned i = 0; i < SuperWidth; i++) place_o[i] = super_place_i[i];
    end else if (expanded) begin
      {valid_o, arrival_o} = {Width'(expanded_i.valid), expanded_i.arrival};
      for (int unsigned i = 0; i < Width && i < RecordBlocks; i++)
        place_o[i] = '{row: expanded_i.place.row, block: expanded_i.place.block | blocks_t'(i)};
    end else begin
      {valid_o, arrival_o} = {Width'(raw_valid_i), raw_arrival_i};
      for (int unsigned i = 0; i < RawWidth; i++) place_o[i] = raw_place_i[i];
    end
  end

  always_ff @(posedge clk_i)
    if (super_valid_i[0]) begin
      `Q8MM_ASSERT(!expanded && !raw_valid_i[0], "a superblock met other blocks at a buffer")
      for (int unsigned i = 0; i < SuperWidth; i++) block_o.of[i] <= super_i.of[i];
    end else if (expanded) begin
      `Q8MM_ASSERT(!raw_valid_i[0], "a record met other blocks at a buffer")
      for (int unsigned i = 0; i < Width && i < RecordBlocks; i++) block_o.of[i] <= expanded_i.blocks[i];
    end else
      for (int unsigned i = 0; i < RawWidth && raw_valid_i[i]; i++)
        block_o.of[i] <= unpack(raw_i[i], raw_arrival_i.format);
endmodule
