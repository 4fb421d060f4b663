// The Rows x Cols lanes, each of which adds one block term to one sum in a cycle.
//
// Only the columns with an activation row run, and they are the first. Operands come two cycles
// after their step, as the buffers give them. There is no backpressure.
module q8mm_array
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned Subtiles = 256,
    parameter formats_t Formats = AllFormats,
    parameter bit GateClocks = 1'b0
) (
    input  logic               clk_i,
    input  logic               test_en_i,
    input  logic               rst_ni,
    input  term_e              term_i,   // changes only while the array is empty, two cycles or more before a step
    output logic               empty_o,  // every step up to the last cycle's has left
    input  logic    [Cols-1:0] valid_i,
    input  step_t              step_i,
    input  block_t             w_i       [Rows],
    input  block_t             x_i       [Cols],
    input  w_header_t          w_header_i[Rows],
    input  x_header_t          x_header_i[Cols],
    input  segment_t           seeds_i   [Cols],
    output logic               seeds_free_o,
    output logic               valid_o,
    output step_t              step_o,
    output word_t              sum_o     [Cols][Rows]
);
  logic [Cols-1:0] reading_q, selecting_q, valid_q, term_soon, sum_valid;
  word_t term[Cols][Rows];

  always_ff @(posedge clk_i)
    {valid_q, selecting_q, reading_q} <= rst_ni ? {selecting_q, reading_q, valid_i} : '0;

  logic offsets_clk, unused;
  logic [5:0] steps_q;
  assign unused  = ^{w_header_i[0], x_header_i[0]};
  assign empty_o = steps_q == 0;

  always_ff @(posedge clk_i) steps_q <= rst_ni ? steps_q + 6'(valid_i[0]) - 6'(sum_valid[0]) : '0;

  q8mm_clock_gate #(
      .Gate(GateClocks)
  ) u_offsets_gate (
      .clk_i,
      .en_i (term_i == WithOffset || !rst_ni),
      .test_en_i,
      .clk_o(offsets_clk)
  );

  function automatic quant_t sign_extend(logic [7:0] quant);
    return (quant_t'(quant) ^ 16'h80) - 16'h80;
  endfunction

  struct {
    quant_t w[Rows][BlockValues], x[Cols][BlockValues];
    word_t w_halves[Rows], x_halves[Cols];
  } wide_q;

  always_ff @(posedge clk_i)
    if (selecting_q[0]) begin : widen
      for (int unsigned i = 0; i < Rows; i++) begin
        wide_q.w_halves[i] <= {w_i[i].offset, w_i[i].scale};
        for (int unsigned k = 0; k < BlockValues; k++) wide_q.w[i][k] <= sign_extend(8'(w_i[i].quants[k%8] >> k / 8 * 8));
      end
      for (int unsigned i = 0; i < Cols && selecting_q[i]; i++) begin
        wide_q.x_halves[i] <= {x_i[i].offset, x_i[i].scale};
        for (int unsigned k = 0; k < BlockValues; k++) wide_q.x[i][k] <= sign_extend(8'(x_i[i].quants[k%8] >> k / 8 * 8));
      end
    end

  // Steps wait in queues and leave with column 0's data, so nothing here counts latencies.
  step_t entering;

  q8mm_delay #(
      .data_t(step_t),
      .Depth (32)
  ) u_before_sum (
      .clk_i,
      .rst_ni,
      .push_i(valid_i[0]),
      .data_i(step_i),
      .pop_i (term_soon[0]),
      .data_o(entering)
  );

  q8mm_delay #(
      .data_t(step_t),
      .Depth (2 * SumLatency)
  ) u_within_sum (
      .clk_i,
      .rst_ni,
      .push_i(term_soon[0]),
      .data_i(entering),
      .pop_i (sum_valid[0]),
      .data_o(step_o)
  );

  assign valid_o = sum_valid != 0;

  q8mm_terms #(
      .Rows   (Rows),
      .Cols   (Cols),
      .Formats(Formats)
  ) u_terms (
      .clk_i,
      .offsets_clk_i(offsets_clk),
      .rst_ni,
      .format_i(term_i == InTurn ? Q4_0 : term_i == WithOffset ? Q4_1 : Q8_0),
      .no_blocks_i(term_i == NoTerm),
      .valid_i(valid_q),
      .w_quants_i(wide_q.w),
      .w_halves_i(wide_q.w_halves),
      .x_quants_i(wide_q.x),
      .x_halves_i(wide_q.x_halves),
      .soon_o(term_soon),
      .term_o(term)
  );

  q8mm_accumulate #(
      .Rows    (Rows),
      .Cols    (Cols),
      .Subtiles(Subtiles)
  ) u_accumulate (
      .clk_i,
      .rst_ni,
      .soon_i    (term_soon),
      .entering_i(entering),
      .term_i    (term),
      .seeds_i,
      .seeds_free_o,
      .valid_o  (sum_valid),
      .leaving_i(step_o),
      .sum_o
  );
endmodule
