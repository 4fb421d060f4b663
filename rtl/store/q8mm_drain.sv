// Walks over the results of each pass, row by row of y, and says where each beat of them goes.
//
// One row of one panel is a segment. A piece comes out a cycle after its read, beside its data.
// While halt_i is high no further segment starts.
module q8mm_drain
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64
) (
    input  logic          clk_i,
    input  logic          rst_ni,
    input  matrix_t       y_i,
    input  logic          quantized_i,
    input  logic          staged_i,     // a slot is one segment, and not the array's columns
    input  logic          halt_i,
    input  logic          valid_i,
    output logic          ready_o,
    input  pass_t         pass_i,
    // The results
    input  logic          full_i,
    output result_read_t  read_o,
    // The writer
    output logic          valid_o,
    input  logic          ready_i,
    output piece_t        piece_o,
    output logic          quiet_o,        // between segments, with nothing on offer
    output logic          drained_o       // the job's last piece has been read
);
  localparam int unsigned BeatWords = BusBytes / FloatBytes;

  logic busy_q, ends_job_q, last_piece_q, last_col_q;
  rows_t cols_left_q;
  logic [4:0] col_q, word_q;
  logic read, ends_segment;
  logic [7:0] bytes_q, bytes_left_q;
  addr_t segment;

  assign ready_o = !busy_q;
  assign read = busy_q && full_i && (!valid_o || ready_i) && !(halt_i && word_q == 0);
  assign ends_segment = read && last_piece_q;
  assign read_o = '{
          read: read,
          col: col_q,
          word: word_q,
          free: ends_segment && (staged_i || 32'(col_q) % Cols == Cols - 1 || last_col_q)
      };
  assign quiet_o = !valid_o && word_q == 0;

  q8mm_rows u_rows (
      .clk_i,
      .rst_ni,
      .matrix_i(y_i),
      .quantized_i,
      .start_i(valid_i && ready_o),
      .pass_i (pass_i.store),
      .next_i (ends_segment),
      .last_i (last_col_q),
      .addr_o (segment)
  );

  task automatic set_bytes_left(logic [7:0] bytes);
    bytes_left_q <= bytes;
    last_piece_q <= 32'(bytes) <= BusBytes;
  endtask

  always_ff @(posedge clk_i) begin
    if (ready_i) valid_o <= 1'b0;
    if (read) begin
      valid_o <= 1'b1;
      piece_o <= '{
          addr: segment,
          bytes: last_piece_q ? bytes_left_q : 8'(BusBytes),
          segment_bytes: bytes_q,
          first: word_q == 0,
          last: last_piece_q
      };
      word_q <= last_piece_q ? '0 : word_q + 5'(BeatWords);
      set_bytes_left(last_piece_q ? bytes_q : bytes_left_q - 8'(BusBytes));
      if (last_piece_q) begin
        col_q       <= col_q + 1'b1;
        cols_left_q <= cols_left_q - 1'b1;
        last_col_q  <= cols_left_q == 2;
        busy_q      <= !last_col_q;
        drained_o   <= last_col_q && ends_job_q;
      end
    end
    if (valid_i && ready_o) begin
      automatic logic [7:0] bytes = quantized_i ? 8'(block_bytes(Q8_0)) : 8'(32'(pass_i.rows) * FloatBytes);
      set_bytes_left(bytes);
      bytes_q     <= bytes;
      busy_q      <= 1'b1;
      ends_job_q  <= pass_i.store.ends_job;
      cols_left_q <= pass_i.cols;
      last_col_q  <= pass_i.cols == 1;
      col_q       <= '0;
    end
    if (!rst_ni) begin
      busy_q    <= 1'b0;
      valid_o   <= 1'b0;
      drained_o <= 1'b0;
      word_q    <= '0;
    end
  end
endmodule
