// Reads the float matrices of the jobs, segment by segment, as each pass names them.
//
// It runs ahead of their use as far as its queues allow. Read data is never held back. Each matrix has
// a queue of its own: in a pass that needs several, none may wait behind another.
module q8mm_floats
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter modes_t Features = AllModes
) (
    input  logic                          clk_i,
    input  logic                          rst_ni,
    input  logic                          pass_valid_i,
    output logic                          pass_ready_o,
    input  floats_pass_t                  pass_i,
    output logic                          range_valid_o,
    input  logic                          range_ready_i,
    output range_t                        range_o,
    input  logic                          beat_valid_i,
    input  logic         [8*BusBytes-1:0] beat_i,
    output logic         [   Sources-1:0] valid_o,
    output note_t                         note_o   [Sources],
    input  floats_read_t                  read_i   [Sources],
    output segment_t                      segment_o[Sources]   // see q8mm_lines
);
  localparam logic [Sources-1:0] Built = {
    Features[ModeMul], Features[ModeAdd] || Features[ModeScale], Features[ModeSums] || Features[ModeStream]
  };
  // Enough to keep the stages busy through the latency of memory. The array takes seeds more slowly.
  localparam int unsigned Ahead = 4 * max(stage_lanes(Features, BusBytes), 4);
  localparam int unsigned SeedsAhead = 8;

  typedef struct packed {
    logic [Sources-1:0] source;
    note_t              note;
  } asked_t;

  // ---------------------------------------------------------------- asking

  floats_pass_t pass_q;  // its addresses move on to each matrix's next segment
  logic [Sources-1:0] wanted_q, room, can_ask, asks;
  rows_t [Sources-1:0] index_q;
  asked_t asking_q;

  assign pass_ready_o = wanted_q == 0;
  assign can_ask = !range_valid_o || range_ready_i ? wanted_q & room : '0;
  assign asks = can_ask & ~(can_ask - 1'b1);

  always_ff @(posedge clk_i) begin
    if (range_ready_i) range_valid_o <= 1'b0;
    for (int unsigned s = 0; s < Sources; s++)
      if (asks[s]) begin
        automatic logic once = s != FromSums && pass_q.matrix[s].stride == 0;
        automatic logic last = once || index_q[s] == pass_q.last_segment;
        automatic logic [4:0] last_word = pass_q.column[s] ? '0 : last ? pass_q.tail_word : pass_q.last_word;
        range_valid_o <= 1'b1;
        range_o <= '{
            owner: '{reader: ForFloats, tag: pass_q.tag},
            addr: pass_q.matrix[s].addr,
            bytes: run_bytes_t'((32'(last_word) + 1) * FloatBytes)
        };
        asking_q <= '{
            source: asks,
            note: '{
                last_word: last_word,
                once: once,
                stream: pass_q.stream,
                ends_cols: last || 32'(index_q[s]) % Cols == Cols - 1,
                ends_pass: last,
                ends_row: last && pass_q.ends_row,
                ends_job: last && pass_q.ends_job
            }
        };
        pass_q.matrix[s].addr <= pass_q.matrix[s].addr + addr_t'(pass_q.matrix[s].stride);
        index_q[s]  <= index_q[s] + 1'b1;
        wanted_q[s] <= !last;
      end
    if (pass_valid_i && pass_ready_o) {pass_q, wanted_q, index_q} <= {pass_i, pass_i.read & Built, $bits(index_q)'(0)};
    if (!rst_ni) {range_valid_o, wanted_q} <= '0;
  end

  // ---------------------------------------------------------------- landing

  localparam int unsigned BeatWords = BusBytes / FloatBytes;

  asked_t asked;
  lane_t start;
  logic lands;
  logic [4:0] first;
  logic [5:0] beat_q;
  word_t [BeatWords-1:0] words;

  q8mm_delay #(
      .data_t(logic [$bits(lane_t)+$bits(asked_t)-1:0]),
      .Depth (4 * Ahead)
  ) u_asked (
      .clk_i,
      .rst_ni,
      .push_i(range_valid_o && range_ready_i),
      .data_i({lane_t'(range_o.addr), asking_q}),
      .pop_i (lands),
      .data_o({start, asked})
  );

  assign first = 5'(32'(start) % BusBytes / FloatBytes);
  assign words = (8 * BusBytes)'({beat_i, beat_i} >> 32 * first);
  assign lands = beat_valid_i && 32'(beat_q) == (32'(first) + 32'(asked.note.last_word)) / BeatWords;

  always_ff @(posedge clk_i)
    if (!rst_ni || lands) beat_q <= '0;
    else if (beat_valid_i) beat_q <= beat_q + 1'b1;

  for (genvar s = 0; s < Sources; s++) begin : g_source
    localparam int unsigned Depth = s == FromSums && !Features[ModeStream] ? SeedsAhead : Ahead;
    logic unused;

    if (Built[s]) begin : g_queue
      q8mm_credits #(
          .Most(Depth)
      ) u_room (
          .clk_i,
          .rst_ni,
          .take_i(asks[s]),
          .give_i(read_i[s].free),
          .any_o (room[s])
      );

      q8mm_fifo #(
          .data_t  (note_t),
          .Depth   (Depth),
          .Reserved(1'b1)
      ) u_notes (
          .clk_i,
          .rst_ni,
          .valid_i(lands && asked.source[s]),
          .ready_o(unused),
          .data_i (asked.note),
          .valid_o(valid_o[s]),
          .ready_i(read_i[s].free),
          .data_o (note_o[s])
      );

      q8mm_lines #(
          .BusBytes(BusBytes),
          .Depth   (Depth)
      ) u_lines (
          .clk_i,
          .rst_ni,
          .valid_i  (beat_valid_i && asked.source[s]),
          .words_i  (words),
          .first_i  (first),
          .beat_i   (beat_q),
          .push_i   (lands && asked.source[s]),
          .read_i   (read_i[s]),
          .segment_o(segment_o[s])
      );
    end else begin : g_none
      assign unused = ^{read_i[s], asked.source[s]};
      assign {room[s], valid_o[s], note_o[s], segment_o[s]} = '0;
    end
  end
endmodule
