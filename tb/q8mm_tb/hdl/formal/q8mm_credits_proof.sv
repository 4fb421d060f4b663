// any_o tells whether a credit is left, as long as none is taken from none or given back twice.
module q8mm_credits_proof #(
    parameter int unsigned Most = 32
) (
    input  logic       clk_i,
    input  logic       wants_i,
    input  logic       returns_i,
    output logic [2:0] cover_o
);
  logic rst_ni = 1'b0, take_i, give_i, any_o;
  logic [7:0] out_q;

  assign take_i = wants_i && any_o;
  assign give_i = returns_i && out_q != 0;

  q8mm_credits #(.Most(Most)) dut (.*);

  always_ff @(posedge clk_i) {rst_ni, out_q} <= {1'b1, rst_ni ? out_q + 8'(take_i) - 8'(give_i) : 8'b0};

  always_comb
    if (rst_ni) begin
      assert (any_o == (out_q != Most));
      assert (32'(dut.left_q) + out_q == Most);  // which makes the above provable by induction
    end

  assign cover_o = rst_ni ? {!any_o, take_i && give_i, give_i && out_q == 1} : '0;
endmodule
