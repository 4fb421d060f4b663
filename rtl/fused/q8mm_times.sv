// a * b on Lanes floats of any kind.
//
// It has the latency of q8mm_multiply. A new input every cycle, no backpressure.
module q8mm_times
  import q8mm_pkg::*;
#(
    parameter int unsigned Lanes = 4
) (
    input  logic              clk_i,
    input  logic              rst_ni,
    input  logic              valid_i,
    input  word_t [Lanes-1:0] a_i,
    input  word_t [Lanes-1:0] b_i,
    output logic              valid_o,
    output word_t [Lanes-1:0] product_o
);
  logic [Lanes-1:0] valid;
  assign valid_o = &valid;

  for (genvar i = 0; i < Lanes; i++) begin : g_lane
    q8mm_multiply u_multiply (
        .clk_i,
        .rst_ni,
        .valid_i,
        .a_i      (a_i[i]),
        .b_i      (b_i[i]),
        .valid_o  (valid[i]),
        .product_o(product_o[i])
    );
  end
endmodule
