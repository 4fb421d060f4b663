// Walks over the results of each pass, segment by segment, and says where each beat of them goes.
//
// A piece comes out a cycle after its read, beside its data.
// A job's stages hold until its last piece has been taken, and are 0 for a cycle before the next job's.
// While halt_i is high no further segment starts.
`include "q8mm_assert.svh"

module q8mm_drain
  import q8mm_pkg::*;
#(
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64
) (
    input  logic          clk_i,
    input  logic          rst_ni,
    input  logic          halt_i,
    input  logic          valid_i,
    output logic          ready_o,
    input  store_pass_t   pass_i,
    // The results, or with stages what those make of them, in slots of one segment
    output stages_t       stages_o,
    output logic          staged_o,   // their mode is not 0
    input  logic          full_i,
    output result_read_t  read_o,
    // The writer
    output logic          valid_o,
    input  logic          ready_i,
    output piece_t        piece_o,
    output logic          quiet_o     // between segments, with nothing on offer
);
  localparam int unsigned BeatWords = BusBytes / FloatBytes;

  logic busy_q, ends_job_q, ending_q, last_piece_q, last_col_q;
  rows_t cols_left_q;  // after this one
  logic [4:0] col_q, word_q;
  logic read, ends_segment;
  logic [7:0] bytes_q, tail_bytes_q, bytes_left_q;
  matrix_t y_q;

  assign ready_o = !busy_q && !ending_q;
  assign read = busy_q && full_i && (!valid_o || ready_i) && !(halt_i && word_q == 0);
  assign ends_segment = read && last_piece_q;
  assign read_o = '{
          read: read,
          col: col_q,
          word: word_q,
          free: ends_segment && (staged_o || 32'(col_q) % Cols == Cols - 1 || last_col_q)
      };
  assign quiet_o = !valid_o && word_q == 0;

  task automatic set_bytes_left(logic [7:0] bytes);
    bytes_left_q <= bytes;
    last_piece_q <= 32'(bytes) <= BusBytes;
  endtask

  always_ff @(posedge clk_i) begin
    if (ready_i) valid_o <= 1'b0;
    if (read) begin
      automatic logic [7:0] next_bytes = cols_left_q == 1 ? tail_bytes_q : bytes_q;
      valid_o <= 1'b1;
      piece_o <= '{
          addr: y_q.addr,
          bytes: last_piece_q ? bytes_left_q : 8'(BusBytes),
          segment_bytes: bytes_q,
          first: word_q == 0,
          last: last_piece_q,
          ends_job: last_col_q && ends_job_q
      };
      word_q <= last_piece_q ? '0 : word_q + 5'(BeatWords);
      set_bytes_left(last_piece_q ? next_bytes : bytes_left_q - 8'(BusBytes));
      if (last_piece_q) begin
        bytes_q     <= next_bytes;
        col_q       <= col_q + 1'b1;
        cols_left_q <= cols_left_q - 1'b1;
        last_col_q  <= cols_left_q == 1;
        busy_q      <= !last_col_q;
        y_q.addr    <= y_q.addr + addr_t'(y_q.stride);
        ending_q    <= last_col_q && ends_job_q;
      end
    end
    if (valid_i && ready_o) begin
      automatic logic [7:0] bytes = pass_i.last_segment == 0 ? pass_i.tail_bytes : pass_i.bytes;
      set_bytes_left(bytes);
      bytes_q     <= bytes;
      tail_bytes_q <= pass_i.tail_bytes;
      if (rst_ni && staged_o) `Q8MM_ASSERT(pass_i.stages == stages_o, "the stages changed within a job")
      busy_q      <= 1'b1;
      y_q         <= pass_i.y;
      stages_o    <= pass_i.stages;
      staged_o    <= pass_i.stages.mode != 0;
      ends_job_q  <= pass_i.ends_job;
      cols_left_q <= pass_i.last_segment;
      last_col_q  <= pass_i.last_segment == 0;
      col_q       <= '0;
    end
    if (ending_q && !valid_o || !rst_ni) {ending_q, staged_o, stages_o.mode} <= '0;
    if (!rst_ni) {busy_q, valid_o, word_q} <= '0;
  end
endmodule
