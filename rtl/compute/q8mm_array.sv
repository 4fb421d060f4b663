// The Rows x Cols lanes, each of which adds one block term to one sum in a cycle.
//
// A column runs only when it has an activation row; column 0 always has. Operands come two cycles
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
    input  logic               rst_ni,
    input  format_e            format_i,
    input  logic               no_blocks_i,
    input  logic    [Cols-1:0] valid_i,
    input  step_t              step_i,
    input  quant_t             w_quants_i[Rows][BlockValues],
    input  word_t              w_halves_i[Rows],
    input  quant_t             x_quants_i[Cols][BlockValues],
    input  word_t              x_halves_i[Cols],
    output logic               valid_o,
    output step_t              step_o,
    output word_t              sum_o     [Cols][Rows]
);
  logic [Cols-1:0] reading_q, valid_q, term_soon, sum_valid;
  word_t term[Cols][Rows];

  always_ff @(posedge clk_i) begin
    reading_q <= rst_ni ? valid_i : '0;
    valid_q   <= rst_ni ? reading_q : '0;
  end

  // Steps wait in queues and leave with column 0's data, so nothing here counts latencies.
  step_t entering;
  logic before_room, before_valid, within_room, within_valid;

  q8mm_fifo #(
      .data_t(step_t),
      .Depth (32)
  ) u_before_sum (
      .clk_i,
      .rst_ni,
      .valid_i(valid_i[0]),
      .ready_o(before_room),
      .data_i (step_i),
      .valid_o(before_valid),
      .ready_i(term_soon[0]),
      .data_o (entering)
  );

  q8mm_fifo #(
      .data_t(step_t),
      .Depth (2 * SumLatency)
  ) u_within_sum (
      .clk_i,
      .rst_ni,
      .valid_i(term_soon[0]),
      .ready_o(within_room),
      .data_i (entering),
      .valid_o(within_valid),
      .ready_i(sum_valid[0]),
      .data_o (step_o)
  );

  assign valid_o = sum_valid[0];

  q8mm_terms #(
      .Rows   (Rows),
      .Cols   (Cols),
      .Formats(Formats)
  ) u_terms (
      .clk_i,
      .rst_ni,
      .format_i,
      .no_blocks_i,
      .valid_i(valid_q),
      .w_quants_i,
      .w_halves_i,
      .x_quants_i,
      .x_halves_i,
      .soon_o (term_soon),
      .term_o (term)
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
      .valid_o   (sum_valid),
      .leaving_i (step_o),
      .sum_o
  );

  logic in_line;
  assign in_line = before_room && within_room && (before_valid || term_soon == 0) && (within_valid || sum_valid == 0);

  always_ff @(posedge clk_i) if (rst_ni && !in_line) $error("steps and their data are out of line");
endmodule
