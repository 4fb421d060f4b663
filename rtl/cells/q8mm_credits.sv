// Counts how much of something is left, such as room in a queue that a pipeline will fill.
//
// any_o comes from a register, and changes the cycle after its cause.
`include "q8mm_assert.svh"

module q8mm_credits #(
    parameter int unsigned Most = 16,
    parameter int unsigned Initial = Most
) (
    input  logic clk_i,
    input  logic rst_ni,
    input  logic take_i,
    input  logic give_i,
    output logic any_o
);
  typedef logic [$clog2(Most+1)-1:0] credits_t;

  credits_t left_q;
  assign any_o = left_q != 0;

  always_ff @(posedge clk_i)
    if (!rst_ni) left_q <= credits_t'(Initial);
    else if (take_i != give_i) begin
      `Q8MM_ASSERT(32'(left_q) != (give_i ? Most : 0), "a credit was taken from none, or given back twice")
      left_q <= give_i ? left_q + 1'b1 : left_q - 1'b1;
    end
endmodule
