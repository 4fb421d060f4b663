// A first-in first-out queue with valid/ready on both sides.
//
// Latency 1. ready_o and valid_o come from registers alone. Depth is a power of two, 2 or more.
`include "q8mm_assert.svh"

module q8mm_fifo #(
    parameter type data_t = logic,
    parameter int unsigned Depth = 4,
    parameter bit Reserved = 1'b0  // the sender has reserved room, and does not wait for ready_o
) (
    input  logic  clk_i,
    input  logic  rst_ni,
    input  logic  valid_i,
    output logic  ready_o,
    input  data_t data_i,
    output logic  valid_o,
    input  logic  ready_i,
    output data_t data_o
);
  localparam int unsigned IndexWidth = $clog2(Depth);

  data_t entries[Depth];
  logic [IndexWidth-1:0] head_q, tail_q;
  logic [IndexWidth:0] count_q;

  assign ready_o = !count_q[IndexWidth];
  assign valid_o = count_q != 0;
  assign data_o  = entries[head_q];

  always_ff @(posedge clk_i) begin
    automatic logic push = valid_i && ready_o, pop = valid_o && ready_i;
    if (push) begin
      entries[tail_q] <= data_i;
      tail_q          <= tail_q + 1'b1;
    end
    if (pop) head_q <= head_q + 1'b1;
    if (push != pop) count_q <= push ? count_q + 1'b1 : count_q - 1'b1;
    if (!rst_ni) begin
      head_q  <= '0;
      tail_q  <= '0;
      count_q <= '0;
    end else if (Reserved && valid_i) `Q8MM_ASSERT(ready_o, "a queue had no room for what it was promised")
  end
endmodule
