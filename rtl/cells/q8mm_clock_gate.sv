// Stops the clock of logic that has nothing to do. That saves power, and a simulator skips the
// logic altogether. No result depends on it: with Gate = 0 the clock passes as it is.
//
// The stopped clock rests high, so the gate needs no latch. enable_i acts a cycle later, and the
// clock runs throughout a reset. In an ASIC, put the library's gating cell here.
module q8mm_clock_gate #(
    parameter bit Gate = 1'b1
) (
    input  logic clk_i,
    input  logic rst_ni,
    input  logic enable_i,
    output logic running_o,  // this cycle ends with an edge
    output logic clk_o
);
  always_ff @(posedge clk_i) running_o <= enable_i || !rst_ni;
  assign clk_o = clk_i || Gate && rst_ni && !running_o;
endmodule
