// Stops the clock of logic that has nothing to do. That saves power, and a simulator skips the
// logic altogether. No result depends on it: with Gate = 0 the clock passes as it is.
//
// It has the ports and the timing of a library's gating cell, which belongs here in an ASIC: a
// cycle ends with an edge of clk_o if en_i or test_en_i is high in it. A reset is synchronous, so
// en_i must be high during one.
module q8mm_clock_gate #(
    parameter bit Gate = 1'b0
) (
    input  logic clk_i,
    input  logic en_i,
    input  logic test_en_i,
    output logic clk_o
);
  if (Gate) begin : g_gate
    logic open;
    always_latch if (!clk_i) open = en_i || test_en_i;
    assign clk_o = clk_i && open;
  end else begin : g_wire
    logic unused;
    assign unused = en_i ^ test_en_i;
    assign clk_o  = clk_i;
  end
endmodule
