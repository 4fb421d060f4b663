// Takes finished sums, or a stream of floats, through the fused stages, and holds the outcome for the drain.
//
// To the drain it looks like the results buffer, with one segment in each slot. A segment starts
// only when there is room for it and its operands are here, so the stages never stall.
// It serves the job that the drain is at, so the stages are empty whenever their mode changes.
`include "q8mm_assert.svh"

module q8mm_epilogue
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter formats_t Formats = AllFormats,
    parameter modes_t Features = AllModes
) (
    input  logic                          clk_i,
    input  logic                          rst_ni,
    output logic                          working_o,  // otherwise it holds nothing, and nothing can start
    input  stages_t                       stages_i,
    input  table_write_t                  table_i,
    // The results buffer
    input  logic                          full_i,
    input  result_slot_t                  slot_i,
    output result_read_t                  results_o,
    input  logic         [8*BusBytes-1:0] results_i,
    // Floats from memory
    input  logic         [   Sources-1:0] floats_valid_i,
    input  note_t                         notes_i [Sources],
    output floats_read_t                  floats_o[Sources],
    input  segment_t                      floats_i[Sources],
    // The drain
    output logic                          full_o,
    input  result_read_t                  drain_i,
    output logic         [8*BusBytes-1:0] beat_o
);
  localparam int unsigned BeatWords = BusBytes / FloatBytes;
  localparam int unsigned Lanes = stage_lanes(Features, BusBytes);
  localparam int unsigned Segments = 4 * max(Lanes, 4);  // more than the longest chain holds
  localparam formats_t Quantized = Features[ModeStream] ? activations(Formats) : 1 << Q8_0;
  // Each superblock leaves an extra segment, which has taken no room of its own.
  localparam int unsigned Room = Quantized[Q8_K] ? Segments - Segments / SuperBlocks : Segments;

  typedef word_t [Lanes-1:0] floats_t;

  stages_t stages_q;
  modes_t mode;
  logic spent_q;  // the job's last segment has been read
  logic scanning_q;  // a segment is on its way through sum or cumsum
  logic [4:0] col_q, word_q, read_word_q;
  logic streams, adds, room, starts, yields, read, ends_segment, ends_slot, ends_pass, scanned;

  assign mode = stages_q.mode & Features;
  assign streams = mode[ModeStream];
  assign adds = mode[ModeAdd] || mode[ModeScale];
  assign starts = word_q == 0 && mode != 0 && !spent_q && !scanning_q && room
      && (streams ? floats_valid_i[FromSums] : full_i)
      && (floats_valid_i[FromAddend] || !adds) && (floats_valid_i[FromFactor] || !mode[ModeMul]);
  assign yields = !has_one_float(mode) || notes_i[FromSums].ends_row;
  assign read = starts || word_q != 0;
  assign ends_segment = 32'(word_q) == PanelRows - Lanes;
  assign ends_slot = ends_segment && (streams || col_q == slot_i.last_col);
  assign ends_pass = ends_slot && (streams ? notes_i[FromSums].ends_pass : slot_i.ends_pass);
  assign results_o = '{read: read && !streams, col: col_q, word: word_q, free: ends_slot && !streams};

  function automatic floats_read_t read_of(logic needed, logic column, logic once);
    return '{read: needed && read, word: column ? '0 : word_q, free: needed && (once ? ends_pass : ends_segment)};
  endfunction

  assign floats_o[FromSums] = read_of(streams, 1'b0, 1'b0);
  assign floats_o[FromAddend] = read_of(adds, mode[ModeAddendColumn], notes_i[FromAddend].once);
  assign floats_o[FromFactor] = read_of(mode[ModeMul], mode[ModeFactorColumn], notes_i[FromFactor].once);

  function automatic floats_t group_of(segment_t segment, logic column);
    return column ? {Lanes{segment[0]}} : segment[32'(read_word_q)%line_words(BusBytes)/Lanes*Lanes+:Lanes];
  endfunction

  // Both the results and the floats from memory come a cycle after their read.
  logic read_q, valid_q;
  floats_t x_q, addend_q, factor_q;

  always_ff @(posedge clk_i) begin
    stages_q <= stages_i;
    spent_q <= mode != 0 && (spent_q || ends_slot && (streams ? notes_i[FromSums].ends_job : slot_i.ends_job));
    scanning_q <= scanning_q && !scanned || ends_segment && is_scan(mode);
    {valid_q, read_q} <= {read_q, read};
    if (read_q) begin
      x_q <= streams ? group_of(floats_i[FromSums], 1'b0) : results_i[32*(32'(read_word_q)%BeatWords/Lanes*Lanes)+:32*Lanes];
      if (adds) addend_q <= group_of(floats_i[FromAddend], mode[ModeAddendColumn]);
      if (mode[ModeMul]) factor_q <= group_of(floats_i[FromFactor], mode[ModeFactorColumn]);
    end
    if (rst_ni && read)
      for (int unsigned s = 0; s < Sources; s++)
        `Q8MM_ASSERT(floats_valid_i[s] || !floats_o[s].read, "a segment went by without its operand")
    if (read) begin
      {word_q, read_word_q} <= {word_q + 5'(Lanes), word_q};
      if (ends_segment) col_q <= ends_slot ? '0 : col_q + 1'b1;
    end
    if (!rst_ni) {stages_q.mode, scanning_q, valid_q, read_q, col_q, word_q} <= '0;
  end

  logic staged, ended, finished, finished_extra, extra, unused_room;
  floats_t floats;
  note_t note;
  segment_t finished_segment, oldest;

  q8mm_stages #(
      .Lanes   (Lanes),
      .Features(Features)
  ) u_stages (
      .clk_i,
      .rst_ni,
      .mode_i  (mode),
      .table_i,
      .valid_i (valid_q),
      .x_i     (x_q),
      .addend_i(addend_q),
      .factor_i(factor_q),
      .valid_o (staged),
      .y_o     (floats)
  );

  q8mm_delay #(
      .data_t(note_t),
      .Depth (16)
  ) u_notes (
      .clk_i,
      .rst_ni,
      .push_i(starts && streams),
      .data_i(notes_i[FromSums]),
      .pop_i (ended && streams),
      .data_o(note)
  );

  q8mm_finish #(
      .Lanes   (Lanes),
      .Segments(Segments),
      .Formats (Quantized),
      .Features(Features)
  ) u_finish (
      .clk_i,
      .rst_ni,
      .stages_i ('{mode: mode, n: stages_q.n, epsilon: stages_q.epsilon}),
      .valid_i  (staged),
      .x_i      (floats),
      .note_i   (note),
      .ended_o  (ended),
      .scanned_o(scanned),
      .valid_o  (finished),
      .extra_o  (finished_extra),
      .segment_o(finished_segment)
  );

  logic takes_room, gives_room;
  assign takes_room = starts && yields;
  assign gives_room = drain_i.free && !extra;

  q8mm_credits #(
      .Most(Room)
  ) u_room (
      .clk_i,
      .rst_ni,
      .take_i(takes_room),
      .give_i(gives_room),
      .any_o (room)
  );

  logic holds;
  assign working_o = stages_q != stages_i || streams || starts || holds || full_o;

  q8mm_credits #(
      .Most   (Room),
      .Initial(0)
  ) u_held (
      .clk_i,
      .rst_ni,
      .take_i(gives_room),
      .give_i(takes_room),
      .any_o (holds)
  );

  q8mm_fifo #(
      .data_t(logic [$bits(segment_t):0]),
      .Depth (Segments),
      .Reserved(1'b1)
  ) u_segments (
      .clk_i,
      .rst_ni,
      .valid_i(finished),
      .ready_o(unused_room),
      .data_i ({finished_extra, finished_segment}),
      .valid_o(full_o),
      .ready_i(drain_i.free),
      .data_o ({extra, oldest})
  );

  always_ff @(posedge clk_i)
    if (drain_i.read) beat_o <= oldest[32'(drain_i.word)/BeatWords*BeatWords+:BeatWords];
endmodule
