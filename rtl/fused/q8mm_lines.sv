// A queue of segments of floats, which is filled from the beats that hold them, and read a line at a time.
//
// A narrow bus has short lines, so its queue is a narrow RAM. Each word of a line has a bank of its own.
// Reads have latency 1, and their result stays until the next. The caller keeps count of the segments.
module q8mm_lines
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Depth = 16,  // a power of two
    localparam int unsigned BeatWords = BusBytes / FloatBytes
) (
    input  logic                     clk_i,
    input  logic                     rst_ni,
    input  logic                     valid_i,
    input  word_t    [BeatWords-1:0] words_i,   // the beat, rotated so that the segment starts in word 0
    input  logic     [          4:0] first_i,   // where it started before that
    input  logic     [          5:0] beat_i,    // counts the segment's beats
    input  logic                     push_i,    // this one is its last
    input  floats_read_t             read_i,    // of the oldest segment
    output segment_t                 segment_o  // only the words of the line that was read are right
);
  localparam int unsigned LineWords = line_words(BusBytes), Lines = PanelRows / LineWords;

  typedef logic [$clog2(Depth*Lines)-1:0] index_t;

  logic [$clog2(Depth)-1:0] head_q, tail_q;
  word_t [LineWords-1:0] line_q;

  assign segment_o = {Lines{line_q}};

  always_ff @(posedge clk_i) begin
    if (push_i) tail_q <= tail_q + 1'b1;
    if (read_i.free) head_q <= head_q + 1'b1;
    if (!rst_ni) {head_q, tail_q} <= '0;
  end

  for (genvar b = 0; b < LineWords; b++) begin : g_bank
    // A segment is never read while it is being written.
    (* no_rw_check *) word_t entries[Depth*Lines];

    always_ff @(posedge clk_i)
      if (valid_i) begin
        // The words that the rotation wrapped round belong to the beat before.
        automatic logic [5:0] beat = beat_i - 6'(32'(first_i) + b % BeatWords >= BeatWords);
        automatic int unsigned word = 32'(beat) * BeatWords + b % BeatWords;
        if (word < PanelRows && word % LineWords == b)
          entries[index_t'(32'(tail_q)*Lines+word/LineWords%Lines)] <= words_i[b%BeatWords];
      end

    always_ff @(posedge clk_i)
      if (read_i.read) line_q[b] <= entries[index_t'(32'(head_q)*Lines+32'(read_i.word)/LineWords)];
  end
endmodule
