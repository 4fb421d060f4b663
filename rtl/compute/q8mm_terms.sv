// The products of a step: Rows weight blocks against Cols activation blocks.
//
// Each lane gives its scaled dot product and, if the term is WithOffset, m * s beside it.
// A new input every cycle, no backpressure. Only the first cols_i columns run.
package q8mm_terms_pkg;
  localparam int unsigned TermsLatency =
      q8mm_operands_pkg::OperandsLatency + q8mm_dot_pkg::DotLatency + q8mm_scale_pkg::ScaleLatency;
endpackage

module q8mm_terms
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_dot_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter formats_t Formats = AllFormats,
    parameter bit PackProducts = 1'b0,
    parameter type lanes_t = logic,  // a struct of `word_t of[Cols][Rows]`
    localparam type cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic      clk_i,
    input  logic      offsets_clk_i,  // may stop unless the term is WithOffset
    input  logic      rst_ni,
    input  term_e     term_i,
    input  cols_t     cols_i,
    input  logic      minimums_i,
    input  logic      new_x_i,
    input  batch_t    w_i,
    input  batch_t    x_i,
    input  w_header_t w_header_i[Rows],
    input  x_header_t x_header_i[Cols],
    output cols_t     soon_o,         // the next cycle's cols_o
    output cols_t     cols_o,
    output lanes_t    scaled_o,
    output lanes_t    offset_o
);
  typedef struct {integer_t w[BlockValues][Rows], x[Cols][BlockValues];} operands_t;
  typedef struct {word_t w[Rows], x[Cols];} sides_t;

  cols_t operand_cols, dot_cols;
  operands_t operands;
  sides_t sides;
  lanes_t dot;

  q8mm_operands #(
      .Rows      (Rows),
      .Cols      (Cols),
      .Formats   (Formats),
      .operands_t(operands_t),
      .sides_t   (sides_t)
  ) u_operands (
      .clk_i,
      .rst_ni,
      .term_i,
      .cols_i,
      .minimums_i,
      .new_x_i,
      .w_i,
      .x_i,
      .w_header_i,
      .x_header_i,
      .cols_o    (operand_cols),
      .operands_o(operands),
      .sides_o   (sides)
  );

  q8mm_dot #(
      .Rows        (Rows),
      .Cols        (Cols),
      .Wide        (has_supers(Formats)),
      .PackProducts(PackProducts),
      .lanes_t     (lanes_t),
      .operands_t  (operands_t)
  ) u_dot (
      .clk_i,
      .rst_ni,
      .cols_i    (operand_cols),
      .operands_i(operands),
      .cols_o    (dot_cols),
      .dot_o     (dot)
  );

  // The scales and offsets wait for the dot products.
  for (genvar s = 0; s < DotLatency; s++) begin : g_wait
    sides_t sides_q;

    if (s == 0) begin : g_first
      always_ff @(posedge clk_i) sides_q <= sides;
    end else begin : g_next
      always_ff @(posedge clk_i) sides_q <= g_wait[s-1].sides_q;
    end
  end

  q8mm_scale #(
      .Rows   (Rows),
      .Cols   (Cols),
      .Formats(Formats),
      .WideMultipliers(PackProducts),
      .lanes_t(lanes_t),
      .sides_t(sides_t)
  ) u_scale (
      .clk_i,
      .rst_ni,
      .term_i,
      .cols_i (dot_cols),
      .dot_i  (dot),
      .sides_i(g_wait[DotLatency-1].sides_q),
      .soon_o,
      .cols_o,
      .term_o (scaled_o)
  );

  if (has_term(Formats, WithOffset)) begin : g_offsets
    // With a dot of 1, synthesis leaves one multiplier of this unit.
    lanes_t ones;
    cols_t unused_soon, unused_cols;
    sides_t offsets_q;

    always_comb for (int unsigned c = 0; c < Cols; c++) for (int unsigned r = 0; r < Rows; r++) ones.of[c][r] = 1;

    always_ff @(posedge offsets_clk_i) begin
      for (int unsigned r = 0; r < Rows; r++) offsets_q.w[r] <= g_wait[DotLatency-2].sides_q.w[r] >> 16;
      for (int unsigned c = 0; c < Cols; c++) offsets_q.x[c] <= g_wait[DotLatency-2].sides_q.x[c] >> 16;
    end

    q8mm_scale #(
        .Rows   (Rows),
        .Cols   (Cols),
        .Formats(with_term(Formats, WithOffset)),
        .lanes_t(lanes_t),
        .sides_t(sides_t)
    ) u_offset (
        .clk_i  (offsets_clk_i),
        .rst_ni,
        .term_i (WithOffset),
        .cols_i (term_i == WithOffset ? dot_cols : '0),
        .dot_i  (ones),
        .sides_i(offsets_q),
        .soon_o (unused_soon),
        .cols_o (unused_cols),
        .term_o (offset_o)
    );
  end else begin : g_no_offsets
    logic unused_clock;
    assign unused_clock = offsets_clk_i;
    assign offset_o = '{of: '{default: '0}};
  end
endmodule
