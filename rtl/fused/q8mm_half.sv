// Rounds a float32 to fp16, ties to even. A NaN comes out positive.
//
// Latency 3, a new input every cycle, no backpressure.
module q8mm_half
  import q8mm_pkg::*;
  import q8mm_ieee_pkg::*;
(
    input  logic         clk_i,
    input  logic         rst_ni,
    input  logic         valid_i,
    input  word_t        float_i,
    output logic         valid_o,
    output logic  [15:0] half_o
);
  localparam int unsigned Fraction = 10, Bias = 15;
  localparam word_t Infinite = 32'h7c00;

  logic [1:0] valid_q;
  operand_t operand_q;
  exact_t fitted_q;

  always_ff @(posedge clk_i) begin
    {valid_o, valid_q} <= rst_ni ? {valid_q, valid_i} : '0;
    if (valid_i) operand_q <= decode_normal(float_i);  // a subnormal rounds to zero either way
    if (valid_q[0]) fitted_q <= fit({operand_q, ExtraBits'(0)}, Fraction, Bias);
    if (valid_q[1]) half_o <= {fitted_q.kind.sign && !fitted_q.kind.nan, 15'(encode(fitted_q, Fraction, Infinite))};
  end
endmodule
