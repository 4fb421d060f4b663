// The largest value, or the largest magnitude, that a row has had by the end of each segment.
// A NaN is the largest of all, and +0 is larger than -0.
//
// Latency 2 from a segment's last group. Lanes floats every cycle, no backpressure.
module q8mm_peak
  import q8mm_pkg::*;
#(
    parameter int unsigned Lanes = 4
) (
    input  logic              clk_i,
    input  logic              rst_ni,
    input  logic              signed_i,
    input  logic              valid_i,
    input  word_t [Lanes-1:0] x_i,
    input  logic  [Lanes-1:0] present_i,  // the lanes that lie within the row
    input  logic              ends_segment_i,
    input  logic              ends_row_i,  // with its segment
    output logic              valid_o,
    output logic              ends_row_o,
    output word_t             peak_o
);
  localparam word_t Sign = 32'h8000_0000, Infinite = 32'h7f80_0000;

  // Keys have the order of their floats as unsigned integers.
  function automatic word_t key_of(word_t x);
    return signed_i && x[31] && x[30:0] <= Infinite[30:0] ? ~x : x | Sign;
  endfunction

  function automatic word_t larger(word_t a, word_t b);
    return a > b ? a : b;
  endfunction

  logic valid_q, ends_segment_q, ends_row_q, fresh_q;
  word_t group_q, peak_q;

  assign peak_o = peak_q[31] ? peak_q & ~Sign : ~peak_q;

  always_ff @(posedge clk_i) begin
    valid_q <= valid_i;
    valid_o <= valid_q && ends_segment_q;
    if (valid_i) begin
      automatic word_t keys[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) keys[i] = present_i[i] ? key_of(x_i[i]) : '0;
      for (int unsigned span = Lanes / 2; span > 0; span /= 2)
        for (int unsigned i = 0; i < span; i++) keys[i] = larger(keys[i], keys[i+span]);
      {group_q, ends_segment_q, ends_row_q} <= {keys[0], ends_segment_i, ends_row_i};
    end
    if (valid_q) begin
      peak_q     <= fresh_q ? group_q : larger(peak_q, group_q);
      fresh_q    <= ends_segment_q && ends_row_q;
      ends_row_o <= ends_row_q;
    end
    if (!rst_ni) {valid_q, valid_o, fresh_q} <= 3'b001;
  end
endmodule
