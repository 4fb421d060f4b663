// Takes finished sums through the fused stages, and holds the outcome for the drain.
//
// To the drain it looks like the results buffer, with one segment in each slot. A segment starts
// only when there is room for it and its addend is here, so the stages never stall.
// It serves the job that the drain is at, so the stages are empty whenever their mode changes.
module q8mm_epilogue
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter modes_t Features = AllModes
) (
    input  logic                          clk_i,
    input  logic                          rst_ni,
    input  stages_t                       stages_i,
    input  table_write_t                  table_i,
    // The results buffer
    input  logic                          full_i,
    input  result_slot_t                  slot_i,
    output result_read_t                  results_o,
    input  logic         [8*BusBytes-1:0] results_i,
    // The addend
    input  logic                          addend_valid_i,
    output logic                          addend_ready_o,
    input  segment_t                      addend_i,
    // The drain
    output logic                          full_o,
    input  result_read_t                  drain_i,
    output logic         [8*BusBytes-1:0] beat_o
);
  localparam int unsigned BeatWords = BusBytes / FloatBytes;
  localparam int unsigned Lanes = BeatWords < 4 ? BeatWords : 4;
  localparam int unsigned Segments = 16;  // more than the longest chain holds

  stages_t stages_q;
  logic spent_q;  // the job's last slot has been read
  logic slot_valid, room, unused_segment_room;

  assign slot_valid = full_i && stages_q.mode != 0 && !spent_q;

  always_ff @(posedge clk_i) begin
    stages_q <= rst_ni ? stages_i : '0;
    spent_q  <= stages_q.mode != 0 && (spent_q || results_o.free && slot_i.ends_job);
  end

  logic [4:0] col_q, word_q, read_word_q;
  logic read, ends_segment, read_q, valid_q;
  word_t [Lanes-1:0] read_addend_q, addend_q, sum_q;

  assign read = word_q != 0 || slot_valid && room && (addend_valid_i || !stages_q.mode[ModeAdd]);
  assign ends_segment = 32'(word_q) == PanelRows - Lanes;
  assign results_o = '{read: read, col: col_q, word: word_q, free: ends_segment && col_q == slot_i.last_col};
  assign addend_ready_o = stages_q.mode[ModeAdd] && ends_segment
      && (!stages_q.bias || results_o.free && slot_i.ends_pass);

  always_ff @(posedge clk_i) begin
    {valid_q, read_q} <= rst_ni ? {read_q, read} : '0;
    if (read_q) begin
      sum_q    <= results_i[32*(32'(read_word_q)%BeatWords/Lanes*Lanes)+:32*Lanes];
      addend_q <= read_addend_q;
    end
    if (read) begin
      word_q        <= word_q + 5'(Lanes);
      read_word_q   <= word_q;
      read_addend_q <= addend_i[32'(word_q)/Lanes*Lanes+:Lanes];
      if (ends_segment) col_q <= results_o.free ? '0 : col_q + 1'b1;
    end
    if (!rst_ni) {col_q, word_q} <= '0;
  end

  logic staged_valid;
  segment_t staged, segment;

  q8mm_stages #(
      .Lanes   (Lanes),
      .Features(Features)
  ) u_stages (
      .clk_i,
      .rst_ni,
      .mode_i(stages_q.mode & Features),
      .table_i,
      .valid_i  (valid_q),
      .sum_i    (sum_q),
      .addend_i (addend_q),
      .valid_o  (staged_valid),
      .segment_o(staged)
  );

  q8mm_credits #(
      .Most(Segments)
  ) u_room (
      .clk_i,
      .rst_ni,
      .take_i(read && word_q == 0),
      .give_i(drain_i.free),
      .any_o (room)
  );

  q8mm_fifo #(
      .data_t(segment_t),
      .Depth (Segments)
  ) u_segments (
      .clk_i,
      .rst_ni,
      .valid_i(staged_valid),
      .ready_o(unused_segment_room),
      .data_i (staged),
      .valid_o(full_o),
      .ready_i(drain_i.free),
      .data_o (segment)
  );

  always_ff @(posedge clk_i)
    if (drain_i.read) beat_o <= segment[32'(drain_i.word)/BeatWords*BeatWords+:BeatWords];
endmodule
