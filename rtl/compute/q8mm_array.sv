// The Rows x Cols lanes, each of which adds one term to one sum in a cycle. docs/architecture.md
// draws them.
//
// Only the columns with an activation row run, and they are the first. Operands come ReadLatency
// cycles after their step, as the buffers give them. Only the steps that finish a result leave.
// There is no backpressure.
`include "q8mm_assert.svh"

module q8mm_array
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_banks_pkg::*;
  import q8mm_terms_pkg::*;
  import q8mm_accumulate_pkg::*;
  import q8mm_combine_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned Subtiles = 256,
    parameter formats_t Formats = AllFormats,
    parameter bit PackProducts = 1'b0,
    parameter bit GateClocks = 1'b0
) (
    input  logic      clk_i,
    input  logic      test_en_i,
    input  logic      rst_ni,
    input  term_e     term_i,   // changes only while the array is empty, two cycles or more before a step
    output logic      empty_o,  // every step up to the last cycle's has left
    input  logic      valid_i,
    input  step_t     step_i,
    input  logic      new_x_i,  // the step has other activations than the last
    input  batch_t    w_i,
    input  batch_t    x_i,
    input  w_header_t w_header_i[Rows],
    input  x_header_t x_header_i[Cols],
    input  segment_t  seeds_i   [Cols],
    output logic      seeds_free_o,
    output logic      valid_o,
    output step_t     step_o,
    output word_t     sum_o     [Cols][Rows]
);
  localparam bit HasOffsets = has_term(Formats, WithOffset);
  localparam bit HasSupers = has_supers(Formats);
  localparam bit Combines = HasOffsets || HasSupers;
  // A step meets the second adder before its sum or after it, never both.
  localparam int unsigned MostToSum = ReadLatency + TermsLatency + (Combines ? CombineLatency : 0);
  localparam int unsigned MostLatency = MostToSum + SumLatency;

  typedef struct {word_t of[Cols][Rows];} lanes_t;
  typedef logic [$clog2(Cols+1)-1:0] cols_t;
  typedef logic [$clog2(MostLatency+1)-1:0] cycles_t;

  logic has_offset, partial;
  assign has_offset = HasOffsets && term_i == WithOffset;
  assign partial = HasSupers && is_partial(term_i);

  cycles_t until_empty_q;
  assign empty_o = until_empty_q == 0;

  always_ff @(posedge clk_i)
    if (!rst_ni) until_empty_q <= '0;
    else if (valid_i) until_empty_q <= cycles_t'(MostLatency);
    else if (!empty_o) until_empty_q <= until_empty_q - 1'b1;

  // ---------------------------------------------------------------- terms

  typedef struct packed {
    cols_t cols;
    logic  minimums;
    logic  new_x;
  } reading_t;

  reading_t [ReadLatency-1:0] reading_q;

  always_ff @(posedge clk_i) begin : read
    automatic reading_t reading = '{cols_t'(32'(step_i.last_col) % Cols + 1), step_i.minimums, new_x_i};
    reading_q <= rst_ni ? reading_q << $bits(reading_t) | $bits(reading_q)'(valid_i ? reading : '0) : '0;
  end

  logic side_clk;

  q8mm_clock_gate #(
      .Gate(GateClocks && Combines)
  ) u_side_gate (
      .clk_i,
      .en_i (has_offset || partial || !rst_ni),
      .test_en_i,
      .clk_o(side_clk)
  );

  cols_t scaled_soon, scaled_cols, total_soon, total_cols, sum_cols;
  lanes_t scaled, offset, total, sum;
  step_t entering, summed, totalled;

  q8mm_terms #(
      .Rows        (Rows),
      .Cols        (Cols),
      .Formats     (Formats),
      .PackProducts(PackProducts),
      .lanes_t     (lanes_t)
  ) u_terms (
      .clk_i,
      .offsets_clk_i(side_clk),
      .rst_ni,
      .term_i,
      .cols_i       (reading_q[ReadLatency-1].cols),
      .minimums_i   (reading_q[ReadLatency-1].minimums),
      .new_x_i      (reading_q[ReadLatency-1].new_x),
      .w_i,
      .x_i,
      .w_header_i,
      .x_header_i,
      .soon_o       (scaled_soon),
      .cols_o       (scaled_cols),
      .scaled_o     (scaled),
      .offset_o     (offset)
  );

  // The sums are read while the terms take their last two stages.
  cols_t term_soon;
  assign term_soon = has_offset ? total_soon : scaled_soon;

  q8mm_delay #(
      .data_t(step_t),
      .Depth (2 ** $clog2(MostToSum + 1))
  ) u_steps (
      .clk_i,
      .rst_ni,
      .push_i(valid_i),
      .data_i(step_i),
      .pop_i (term_soon != 0),
      .data_o(entering)
  );

  // Adding -0 changes no float. A format without minimums has their step only to carry the seeds.
  logic no_term_q;
  lanes_t term_q;

  always_ff @(posedge clk_i) no_term_q <= term_i == NoTerm || HasSupers && term_i == Partial && entering.minimums;

  always_ff @(posedge clk_i)
    if (has_offset)
      for (int unsigned c = 0; c < Cols && c < total_cols; c++)
        for (int unsigned r = 0; r < Rows; r++)
          term_q.of[c][r] <= total.of[c][r];
    else
      for (int unsigned c = 0; c < Cols && c < scaled_cols; c++)
        for (int unsigned r = 0; r < Rows; r++)
          term_q.of[c][r] <= no_term_q ? q8mm_float_pkg::SignBit : scaled.of[c][r];

  // ---------------------------------------------------------------- sums

  q8mm_accumulate #(
      .Rows    (Rows),
      .Cols    (Cols),
      .Subtiles(Subtiles),
      .AnyFloat(q8mm_scale_pkg::has_any_range(Formats)),
      .lanes_t (lanes_t)
  ) u_accumulate (
      .clk_i,
      .rst_ni,
      .cols_i(term_soon),
      .step_i(entering),
      .term_i(term_q),
      .seeds_i,
      .seeds_free_o,
      .cols_o(sum_cols),
      .step_o(summed),
      .sum_o (sum)
  );

  if (Combines) begin : g_combine
    q8mm_combine #(
        .Rows   (Rows),
        .Cols   (Cols),
        .Formats(Formats),
        .lanes_t(lanes_t)
    ) u_combine (
        .clk_i      (side_clk),
        .rst_ni,
        .term_i,
        .term_cols_i(scaled_cols),
        .scaled_i   (scaled),
        .offset_i   (offset),
        .sum_cols_i (sum_cols),
        .step_i     (summed),
        .sum_i      (sum),
        .soon_o     (total_soon),
        .cols_o     (total_cols),
        .step_o     (totalled),
        .total_o    (total)
    );
  end else begin : g_no_combine
    lanes_t unused_offset;
    assign unused_offset = offset;
    assign {total_soon, total_cols, totalled} = '0;
    assign total = '{of: '{default: '0}};
  end

  // ---------------------------------------------------------------- results

  always_ff @(posedge clk_i) begin : finish
    automatic logic finishes = partial ? total_cols != 0 && totalled.finish : sum_cols != 0 && summed.finish;
    valid_o <= rst_ni && finishes;
    if (finishes) begin
      step_o <= partial ? totalled : summed;
      if (partial) sum_o <= total.of;
      else sum_o <= sum.of;
    end
  end

  `Q8MM_ASSERT_WHEN($past(rst_ni) && (valid_i || !empty_o), $stable(term_i), "the term changed under a step")
  `Q8MM_ASSERT_WHEN(valid_i, 32'(step_i.sum) < Subtiles, "a sum lay beyond its RAM")
endmodule
