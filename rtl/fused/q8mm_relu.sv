// max(x, +0) on Lanes floats. A NaN stays a NaN, and -Inf becomes one: 0 would hide an overflow.
//
// Latency 1, a new input every cycle, no backpressure.
module q8mm_relu
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
#(
    parameter int unsigned Lanes = 4
) (
    input  logic              clk_i,
    input  logic              rst_ni,
    input  logic              valid_i,
    input  word_t [Lanes-1:0] x_i,
    output logic              valid_o,
    output word_t [Lanes-1:0] y_o
);
  function automatic word_t rectified(word_t x);
    if (x < SignBit) return x;
    return magnitude(x) < Infinity ? 0 : x | QuietBit;
  endfunction

  always_ff @(posedge clk_i) begin
    valid_o <= rst_ni && valid_i;
    if (valid_i)
      for (int unsigned i = 0; i < Lanes; i++)
        y_o[i] <= rectified(x_i[i]);
  end
endmodule
