// Holds data beside a pipeline, in order, until the pipeline's result comes out.
//
// There is no handshake: a pop comes a cycle or more after its push, and fewer than Depth entries
// ever wait. Depth is a power of two.
`include "q8mm_assert.svh"

module q8mm_delay #(
    parameter type data_t = logic,
    parameter int unsigned Depth = 4
) (
    input  logic  clk_i,
    input  logic  rst_ni,
    input  logic  push_i,
    input  data_t data_i,
    input  logic  pop_i,
    output data_t data_o
);
  data_t entries[Depth];
  logic [$clog2(Depth)-1:0] head_q, tail_q;

  assign data_o = entries[head_q];

  always_ff @(posedge clk_i) if (push_i) entries[tail_q] <= data_i;

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      head_q <= '0;
      tail_q <= '0;
    end else begin
      if (push_i) begin
        `Q8MM_ASSERT(tail_q + 1'b1 != head_q, "a delay overflowed")
        tail_q <= tail_q + 1'b1;
      end
      if (pop_i) begin
        `Q8MM_ASSERT(head_q != tail_q, "a result came that nothing waited for")
        head_q <= head_q + 1'b1;
      end
    end
endmodule
