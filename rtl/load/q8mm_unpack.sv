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
    parameter int unsigned Places = RawWidth,
    parameter int unsigned RawBytes = 80,
    parameter int unsigned SuperWidth = 8,
    parameter formats_t Formats = AllFormats,  // those that this buffer takes
    parameter bit Sparse = 1'b0
) (
    input  logic                       clk_i,
    input  logic                       rst_ni,  // only for the assertions
    input  logic      [  RawWidth-1:0] raw_valid_i,
    input  logic      [8*RawBytes-1:0] raw_i,  // blocks, back to back
    input  place_t                     raw_place_i  [    Places],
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
  // Whether block i of a beat is of this format.
  function automatic logic is(format_e format, int unsigned i);
    return Formats[format] && (i + 1) * 32'(describe(format).bytes) <= RawBytes && raw_arrival_i.format == format;
  endfunction

  logic expanded;
  assign expanded = Sparse && expanded_i.valid[0];

  assign valid_o = super_valid_i[0] ? Width'(super_valid_i) : expanded ? Width'(expanded_i.valid) : Width'(raw_valid_i);
  assign arrival_o = super_valid_i[0] ? super_arrival_i : expanded ? expanded_i.arrival : raw_arrival_i;

  // A place beyond a source's width is never valid, so any will do there.
  always_comb
    if (super_valid_i[0]) for (int unsigned i = 0; i < Width; i++) place_o[i] = super_place_i[i%SuperWidth];
    else if (expanded)
      for (int unsigned i = 0; i < Width; i++)
        place_o[i] = '{row: expanded_i.place.row, block: expanded_i.place.block | blocks_t'(i)};
    else begin
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < Width; i++) place_o[i] = raw_place_i[i%RawWidth];
    end

  always_ff @(posedge clk_i)
    if (super_valid_i[0]) begin
      `Q8MM_ASSERT(!rst_ni || !expanded && !raw_valid_i[0], "a superblock met other blocks at a buffer")
      for (int unsigned i = 0; i < SuperWidth; i++) block_o.of[i] <= super_i.of[i];
    end else if (expanded) begin
      `Q8MM_ASSERT(!rst_ni || !raw_valid_i[0], "a record met other blocks at a buffer")
      for (int unsigned i = 0; i < Width && i < RecordBlocks; i++) block_o.of[i] <= expanded_i.blocks[i];
    end else if (raw_valid_i[0]) begin
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < RawWidth; i++)
        if (raw_valid_i[i]) begin
          if (is(Q8_0, i) || Formats == 1 << Q8_0)
            block_o.of[i] <= '{
                quants: quants_t'(raw_i >> i * $bits(q8_0_t) + $bits(half_t)),
                offset: '0,
                scale: half_t'(raw_i >> i * $bits(q8_0_t))
            };
          else if (is(Q8_1, i)) block_o.of[i] <= q8_1(q8_1_t'({16'b0, raw_i} >> i * $bits(q8_1_t)));
          else if (is(Q4_0, i)) block_o.of[i] <= q4_0(q4_0_t'(raw_i >> i * $bits(q4_0_t)));
          else if (is(Q4_1, i)) block_o.of[i] <= q4_1(q4_1_t'(raw_i >> i * $bits(q4_1_t)));
          else if (is(Q5_0, i)) block_o.of[i] <= q5_0(q5_0_t'(raw_i >> i * $bits(q5_0_t)));
          else if (is(Q5_1, i)) block_o.of[i] <= q5_1(q5_1_t'(raw_i >> i * $bits(q5_1_t)));
          else if (is(IQ4_NL, i)) block_o.of[i] <= iq4_nl(iq4_nl_t'(raw_i >> i * $bits(iq4_nl_t)));
          else if (is(MXFP4, i)) block_o.of[i] <= mxfp4(mxfp4_t'(raw_i >> i * $bits(mxfp4_t)));
        end
    end
endmodule
