// Rounds an exact result to float32, ties to even, with gradual underflow.
//
// A new input every cycle, no backpressure.
package q8mm_round_pkg;
  localparam int unsigned RoundLatency = 2;
endpackage

module q8mm_round
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
  import q8mm_ieee_pkg::*;
(
    input  logic   clk_i,
    input  logic   rst_ni,
    input  logic   valid_i,
    input  exact_t exact_i,
    output logic   valid_o,
    output word_t  float_o
);
  logic valid_q;
  exact_t fitted_q;

  always_ff @(posedge clk_i) begin
    {valid_o, valid_q} <= rst_ni ? {valid_q, valid_i} : '0;
    if (valid_i) fitted_q <= fit(exact_i, FractionBits, FloatBias);
    if (valid_q) float_o <= (fitted_q.kind.sign ? SignBit : 0) | encode(fitted_q, FractionBits, Infinity);
  end
endmodule
