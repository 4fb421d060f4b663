// The Rows x Cols lanes, each of which adds one block term to one sum in a cycle.
//
// Only the columns with an activation row run, and they are the first. Operands come three cycles
// after their step, as the buffers give them. There is no backpressure.
module q8mm_array
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned Subtiles = 256,
    parameter formats_t Formats = AllFormats
) (
    input  logic               clk_i,
    input  logic               offsets_clk_i,
    input  logic               rst_ni,
    input  format_e            format_i,
    input  logic               no_blocks_i,
    input  logic    [Cols-1:0] valid_i,
    input  step_t              step_i,
    input  quant_t             w_quants_i[Rows][BlockValues],
    input  word_t              w_halves_i[Rows],
    input  quant_t             x_quants_i[Cols][BlockValues],
    input  word_t              x_halves_i[Cols],
    input  logic               seeded_i,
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
      .offsets_clk_i,
      .rst_ni,
      .format_i,
      .no_blocks_i,
      .valid_i(valid_q),
      .w_quants_i,
      .w_halves_i,
      .x_quants_i,
      .x_halves_i,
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
      .seeded_i,
      .seeds_i,
      .seeds_free_o,
      .valid_o  (sum_valid),
      .leaving_i(step_o),
      .sum_o
  );
endmodule
