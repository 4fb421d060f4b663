// max(x, +0) on Lanes floats. A NaN stays a NaN.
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
  always_ff @(posedge clk_i) begin
    valid_o <= rst_ni && valid_i;
    if (valid_i)
      for (int unsigned i = 0; i < Lanes; i++)
        y_o[i] <= x_i[i] >= SignBit && magnitude(x_i[i]) <= Infinity ? 0 : x_i[i];
  end
endmodule
