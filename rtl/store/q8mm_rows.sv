// The address of each segment of a matrix shaped like y, as passes go through it row by row.
//
// A segment is one row of one panel. addr_o is a sum of two registers.
module q8mm_rows
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
(
    input  logic        clk_i,
    input  logic        rst_ni,
    input  matrix_t     matrix_i,
    input  logic        quantized_i,  // a segment is a Q8_0 block, and not floats
    input  logic        start_i,      // of a pass
    input  pass_store_t pass_i,
    input  logic        next_i,
    input  logic        last_i,       // with next_i: the pass ends
    output addr_t       addr_o
);
  addr_t band_q, row_q;
  logic [$bits(panel_t)+6:0] offset_q;
  logic ends_band_q;

  assign addr_o = row_q + addr_t'(offset_q);

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      band_q <= matrix_i.addr;
      row_q  <= matrix_i.addr;
    end else begin
      if (next_i) begin
        automatic addr_t below = row_q + addr_t'(matrix_i.stride);
        row_q <= last_i && !ends_band_q ? band_q : below;
        if (last_i && ends_band_q) band_q <= below;
      end
      if (start_i) begin
        automatic int unsigned panel = 32'(pass_i.panel);
        offset_q    <= $bits(offset_q)'(quantized_i ? times(panel, block_bytes(Q8_0)) : panel * SegmentBytes);
        ends_band_q <= pass_i.ends_band;
      end
    end
endmodule
