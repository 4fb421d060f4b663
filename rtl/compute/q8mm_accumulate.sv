// The running sums of a tile: a RAM with a word for each subtile, and the adders that add a term to
// each sum of a word.
//
//   Stage  Does
//   read   Takes the step, and gives its word's address to the RAM
//   fetch  Takes the sums, or what they start from
//   add    Takes the terms; see q8mm_add
//
// The word is written as the sums come out. There is no backpressure, so the caller must leave
// SumLatency cycles between the steps on one word. Only the first cols_i columns run.
`include "q8mm_assert.svh"

package q8mm_accumulate_pkg;
  // Cycles from reading a sum to being able to read its successor.
  localparam int unsigned SumLatency = 2 + q8mm_add_pkg::AddLatency;
endpackage

module q8mm_accumulate
  import q8mm_pkg::*;
  import q8mm_accumulate_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned Subtiles = 256,
    parameter bit AnyFloat = 1'b0,
    parameter type lanes_t = logic,  // a struct of `word_t of[Cols][Rows]`
    localparam type cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic     clk_i,
    input  logic     rst_ni,
    input  cols_t    cols_i,
    input  step_t    step_i,
    input  lanes_t   term_i,  // two cycles after their step
    input  segment_t seeds_i[Cols],
    output logic     seeds_free_o,
    output cols_t    cols_o,
    output step_t    step_o,
    output lanes_t   sum_o
);
  typedef logic [index_width(Subtiles)-1:0] index_t;

  cols_t fetching_q, adding_q, unused_soon;
  step_t step_q;

  always_ff @(posedge clk_i) begin
    {adding_q, fetching_q} <= rst_ni ? {fetching_q, cols_i} : '0;
    step_q <= step_i;
  end

  assign seeds_free_o = fetching_q != 0 && step_q.seeded && step_q.first && step_q.last_row;

  // The read address is registered, so a read in the cycle of the write gets the new sums.
  (* ram_style = "block" *) word_t ram[Subtiles][Cols][Rows];

  always_ff @(posedge clk_i) if (cols_o != 0) ram[index_t'(step_o.sum)] <= sum_o.of;

  lanes_t sum_q;

  // A mask, and not a choice of 0, so that synthesis keeps this register apart from the RAM's own.
  always_ff @(posedge clk_i) begin : fetch
    for (int unsigned c = 0; c < Cols && c < fetching_q; c++)
      for (int unsigned r = 0; r < Rows; r++)
        sum_q.of[c][r] <= ram[index_t'(step_q.sum)][c][r] & {32{!step_q.first}};
    if (step_q.first && step_q.seeded)
      for (int unsigned c = 0; c < Cols && c < fetching_q; c++)
        for (int unsigned r = 0; r < Rows; r++) sum_q.of[c][r] <= seeds_i[c][32'(step_q.row)/Rows*Rows+r];
  end

  q8mm_add #(
      .Rows    (Rows),
      .Cols    (Cols),
      .AnyFloat(AnyFloat),
      .lanes_t (lanes_t)
  ) u_add (
      .clk_i,
      .rst_ni,
      .cols_i(adding_q),
      .a_i   (sum_q),
      .b_i   (term_i),
      .soon_o(unused_soon),
      .cols_o,
      .sum_o
  );

  // If this took step_q, synthesis could move that register out of the RAM and into the caller's queue.
  q8mm_delay #(
      .data_t(step_t),
      .Depth (2 ** $clog2(SumLatency + 2))
  ) u_steps (
      .clk_i,
      .rst_ni,
      .push_i(cols_i != 0),
      .data_i(step_i),
      .pop_i (cols_o != 0),
      .data_o(step_o)
  );

  // Only the assertion reads this. It needs no reset, since a word's first step is not checked.
  logic in_adder_q[Subtiles];

  always_ff @(posedge clk_i) begin
    if (cols_o != 0) in_adder_q[index_t'(step_o.sum)] <= 1'b0;
    if (rst_ni && fetching_q != 0) begin
      `Q8MM_ASSERT(step_q.first || !in_adder_q[index_t'(step_q.sum)], "a sum was read before it was written")
      in_adder_q[index_t'(step_q.sum)] <= 1'b1;
    end
  end
endmodule
