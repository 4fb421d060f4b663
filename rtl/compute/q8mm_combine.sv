// The second adder of each lane, which works beside the steps. The term decides what it adds:
//
//   Term                   Adds
//   WithOffset             The scaled dot product and m * s, which gives the term
//   Partial, WithMinimums  Each partial sum, as it closes, to its subtile's total so far
//
// A stage fetches the operands, and q8mm_add follows. There is no backpressure, so the caller must
// leave SumLatency cycles between the closing steps of one subtile.
`include "q8mm_assert.svh"

package q8mm_combine_pkg;
  localparam int unsigned CombineLatency = 1 + q8mm_add_pkg::AddLatency;
endpackage

module q8mm_combine
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_accumulate_pkg::*;
  import q8mm_combine_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter formats_t Formats = AllFormats,
    parameter type lanes_t = logic,  // a struct of `word_t of[Cols][Rows]`
    localparam type cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic   clk_i,
    input  logic   rst_ni,
    input  term_e  term_i,
    // From the terms
    input  cols_t  term_cols_i,
    input  lanes_t scaled_i,
    input  lanes_t offset_i,
    // From the sums
    input  cols_t  sum_cols_i,
    input  step_t  step_i,
    input  lanes_t sum_i,
    // Totals
    output cols_t  soon_o,  // the next cycle's cols_o
    output cols_t  cols_o,
    output step_t  step_o,  // of a partial sum
    output lanes_t total_o
);
  localparam bit HasOffsets = has_term(Formats, WithOffset);
  localparam bit HasSupers = has_supers(Formats);
  localparam int unsigned Turns = 2 * SumLatency;

  typedef logic [$clog2(Turns)-1:0] turn_t;

  word_t totals[Turns][Cols][Rows];
  logic in_adder_q[Turns];  // only the assertion reads it
  cols_t adding_q;
  // The two adders form a loop, which a simulator breaks at an array: here, where the clock mostly stands.
  lanes_t pair_q[2];

  logic offsets, entering, leaving;
  assign offsets  = HasOffsets && term_i == WithOffset && term_cols_i != 0;
  assign entering = HasSupers && sum_cols_i != 0 && step_i.close;
  assign leaving  = HasSupers && cols_o != 0 && is_partial(term_i);

  // A total opens at +0, which changes no sum but -0. The partial sum that follows is never -0, so
  // that gives the same result.
  always_ff @(posedge clk_i)
    if (offsets) begin
      pair_q[0] <= scaled_i;
      pair_q[1] <= offset_i;
    end else if (entering) begin
      if (step_i.open) pair_q[0].of <= '{default: '0};
      else pair_q[0].of <= totals[turn_t'(step_i.turn)];
      pair_q[1] <= sum_i;
    end

  always_ff @(posedge clk_i) adding_q <= !rst_ni ? '0 : offsets ? term_cols_i : entering ? sum_cols_i : '0;

  q8mm_add #(
      .Rows    (Rows),
      .Cols    (Cols),
      .AnyFloat(HasSupers),
      .lanes_t (lanes_t)
  ) u_add (
      .clk_i,
      .rst_ni,
      .cols_i(adding_q),
      .a_i   (pair_q[0]),
      .b_i   (pair_q[1]),
      .soon_o,
      .cols_o,
      .sum_o (total_o)
  );

  q8mm_delay #(
      .data_t(step_t),
      .Depth (2 ** $clog2(CombineLatency + 2))
  ) u_steps (
      .clk_i,
      .rst_ni,
      .push_i(entering),
      .data_i(step_i),
      .pop_i (leaving),
      .data_o(step_o)
  );

  always_ff @(posedge clk_i) if (leaving) totals[turn_t'(step_o.turn)] <= total_o.of;

  always_ff @(posedge clk_i) begin
    if (leaving) in_adder_q[turn_t'(step_o.turn)] <= 1'b0;
    if (rst_ni && entering) begin
      `Q8MM_ASSERT(step_i.open || !in_adder_q[turn_t'(step_i.turn)], "a total was read before it was written")
      in_adder_q[turn_t'(step_i.turn)] <= 1'b1;
    end
  end
endmodule
