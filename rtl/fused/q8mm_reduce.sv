// Reduces each row to one float at the stages' own pace: its largest value, or an inverse of its total.
//
// Lanes floats every cycle, no backpressure: the caller keeps at most Rows results under way.
module q8mm_reduce
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
  import q8mm_total_pkg::*;
#(
    parameter int unsigned Lanes = 4,
    parameter int unsigned Rows = 16
) (
    input  logic                             clk_i,
    input  logic                             rst_ni,
    input  reduce_e                          how_i,
    input  size_t                            count_i,
    input  word_t                            epsilon_i,
    input  logic                             valid_i,
    input  word_t                [Lanes-1:0] x_i,
    input  logic                 [      4:0] word_i,     // of the first, in its segment
    input  note_t                            note_i,
    output logic                             valid_o,
    output word_t                            float_o
);
  logic inverts, squares, peak_valid, ends_row;
  logic [Lanes-1:0] present;
  word_t [Lanes-1:0] x;
  word_t peak;

  assign squares = how_i == ReduceInverseRms;
  assign inverts = squares || how_i == ReduceInverseSum;

  for (genvar i = 0; i < Lanes; i++) begin : g_lane
    assign present[i] = (word_i | 5'(i)) <= note_i.last_word;
    assign x[i] = present[i] ? x_i[i] : '0;
  end

  q8mm_peak #(
      .Lanes(Lanes)
  ) u_peak (
      .clk_i,
      .rst_ni,
      .signed_i      (!inverts),
      .valid_i,
      .x_i,
      .present_i     (present),
      .ends_segment_i(32'(word_i) == PanelRows - Lanes),
      .ends_row_i    (note_i.ends_row),
      .valid_o       (peak_valid),
      .ends_row_o    (ends_row),
      .peak_o        (peak)
  );

  logic summed, unused_room, waiting, invert_ready, inverted;
  total_t sum, total;
  word_t inverse;

  q8mm_total #(
      .Lanes(Lanes)
  ) u_total (
      .clk_i,
      .rst_ni,
      .squares_i   (squares),
      .epsilon_i,
      .valid_i     (valid_i && inverts),
      .x_i         (x),
      .peak_valid_i(peak_valid && inverts),
      .ends_row_i  (ends_row),
      .peak_i      (peak[30:23]),
      .valid_o     (summed),
      .total_o     (sum)
  );

  q8mm_fifo #(
      .data_t(total_t),
      .Depth (Rows),
      .Reserved(1'b1)
  ) u_totals (
      .clk_i,
      .rst_ni,
      .valid_i(summed),
      .ready_o(unused_room),
      .data_i (sum),
      .valid_o(waiting),
      .ready_i(invert_ready),
      .data_o (total)
  );

  q8mm_invert u_invert (
      .clk_i,
      .rst_ni,
      .root_i (squares),
      .count_i,
      .valid_i(waiting),
      .ready_o(invert_ready),
      .total_i(total),
      .valid_o(inverted),
      .float_o(inverse)
  );

  assign valid_o = inverts ? inverted : peak_valid && ends_row;
  assign float_o = inverts ? inverse : peak ^ {how_i == ReduceNegatedMax, 31'b0};
endmodule
