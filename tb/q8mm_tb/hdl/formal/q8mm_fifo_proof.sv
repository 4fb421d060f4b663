// Any one entry comes out unchanged and in its turn, and valid and ready tell the exact fill.
module q8mm_fifo_proof #(
    parameter int unsigned Depth = 4
) (
    input  logic       clk_i,
    input  logic       reset_i,
    input  logic       valid_i,
    input  logic       ready_i,
    input  logic [1:0] data_i,
    input  logic       watch_i,  // the solver picks the entry to follow
    output logic [2:0] cover_o
);
  logic started_q = 1'b0, rst_ni, ready_o, valid_o, push, pop, watching_q;
  logic [1:0] data_o, watched_q;
  logic [$clog2(Depth):0] fill_q, ahead_q;

  assign rst_ni = started_q && !reset_i;
  assign push = valid_i && ready_o;
  assign pop = valid_o && ready_i;

  q8mm_fifo #(.data_t(logic [1:0]), .Depth(Depth)) dut (.*);

  always_ff @(posedge clk_i) begin
    started_q <= 1'b1;
    fill_q <= rst_ni ? fill_q + push - pop : '0;
    if (watching_q) begin
      ahead_q <= ahead_q - pop;
      if (pop && ahead_q == 0) watching_q <= 1'b0;
    end else begin
      watching_q <= push && watch_i;
      watched_q <= data_i;
      ahead_q <= fill_q - pop;
    end
    if (!rst_ni) watching_q <= 1'b0;
  end

  always_comb
    if (started_q) begin
      assert (valid_o == (fill_q != 0));
      assert (ready_o == (fill_q < Depth));
      if (watching_q && ahead_q == 0) assert (valid_o && data_o == watched_q);
    end

  assign cover_o = started_q ? {!ready_o, push && pop, watching_q && ahead_q == 0 && pop && !ready_o} : '0;
endmodule
