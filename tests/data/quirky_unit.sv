// No arithmetic, but what people's RTL has: a memory file, plusargs, and an asynchronous reset behind a
// closed clock gate. The first quant of an activation block chooses a fault.
module q8mm_unit #(
    parameter string Folder = "../tables"
) (
    input  logic clk_i, rst_ni, in_valid_i, in_last_i, out_ready_i,
    output logic in_ready_o, out_valid_o,
    input  logic [271:0] in_w_i, in_x_i,
    output logic [31:0] out_y_o,
    output logic debug_o
);
  typedef enum logic [7:0] {None, Fickle, Restless, Twice, Deaf, Mute, Polite, Asserting, Talking} fault_e;
  fault_e fault, fault_q;
  logic [15:0] words[2], mark_q;
  logic valid_q, again_q, odd_q, gated_clk;

  initial if (!$test$plusargs("no_words")) $readmemh({Folder, "/words.dat"}, words);

  assign gated_clk = clk_i && in_valid_i && in_w_i == '1;
  always_ff @(posedge gated_clk or negedge rst_ni) mark_q <= rst_ni ? '0 : 16'h3eef;

  assign fault = fault_e'(in_x_i[23:16]);
  assign in_ready_o = !valid_q && fault != Deaf;
  assign out_valid_o = valid_q && !(fault_q == Fickle && odd_q) && !(fault_q == Polite && !out_ready_i);
  assign out_y_o = {mark_q, words[1]} ^ 32'(fault_q == Restless && odd_q);

  always_ff @(posedge clk_i) begin
    odd_q <= !odd_q;
    if (out_valid_o && out_ready_i) {valid_q, again_q} <= {again_q, 1'b0};
    if (rst_ni && in_valid_i && in_ready_o) begin
      {valid_q, again_q, fault_q} <= {in_last_i && fault != Mute, fault == Twice, fault};
      if (fault == Asserting) $error("the unit's own assertion");
      if (fault == Talking) $display("%2000d words from the unit", 1);
    end
    if (!rst_ni) valid_q <= 1'b0;
  end
endmodule
