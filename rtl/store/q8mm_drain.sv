// Walks over the results of each pass, row by row of y, and says where each beat of them goes.
//
// One row of one panel is a segment. A piece comes out a cycle after its read, beside its data.
// While halt_i is high no further segment starts.
module q8mm_drain
  import q8mm_pkg::*;
#(
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64
) (
    input  logic         clk_i,
    input  logic         rst_ni,
    input  word_t        stride_i,
    input  logic         halt_i,
    input  logic         valid_i,
    output logic         ready_o,
    input  pass_t        pass_i,
    input  logic         full_i,
    output logic         read_o,
    output rows_t        col_o,
    output logic   [4:0] row_o,
    output logic         free_o,
    output logic         valid_o,
    input  logic         ready_i,
    output piece_t       piece_o,
    output logic         quiet_o,   // between segments, with nothing on offer
    output logic         drained_o  // the job's last piece has been read
);
  localparam int unsigned BeatFloats = BusBytes / FloatBytes;

  logic busy_q, ends_job_q;
  rows_t last_col_q;
  logic [4:0] last_row_q;
  addr_t segment_q;

  logic last_piece;
  assign last_piece = 32'(row_o) / BeatFloats == 32'(last_row_q) / BeatFloats;
  assign ready_o = !busy_q;
  assign read_o = busy_q && full_i && (!valid_o || ready_i) && !(halt_i && row_o == 0);
  assign free_o = read_o && last_piece && (32'(col_o) % Cols == Cols - 1 || col_o == last_col_q);
  assign quiet_o = !valid_o && row_o == 0;

  always_ff @(posedge clk_i) begin
    if (ready_i) valid_o <= 1'b0;
    if (read_o) begin
      valid_o <= 1'b1;
      piece_o <= '{
          addr: segment_q,
          bytes: 8'(last_piece ? (32'(last_row_q) % BeatFloats + 1) * FloatBytes : BusBytes),
          segment_bytes: 8'((32'(last_row_q) + 1) * FloatBytes),
          first: row_o == 0,
          last: last_piece
      };
      row_o <= last_piece ? '0 : row_o + 5'(BeatFloats);
      if (last_piece) begin
        segment_q <= segment_q + addr_t'(stride_i);
        col_o     <= col_o + 1'b1;
        busy_q    <= col_o != last_col_q;
        drained_o <= col_o == last_col_q && ends_job_q;
      end
    end
    if (valid_i && ready_o) begin
      busy_q     <= 1'b1;
      ends_job_q <= pass_i.store.ends_job;
      last_col_q <= pass_i.cols - 1'b1;
      last_row_q <= 5'(pass_i.rows - 1'b1);
      segment_q  <= pass_i.store.y_addr;
      col_o      <= '0;
    end
    if (!rst_ni) begin
      busy_q    <= 1'b0;
      valid_o   <= 1'b0;
      drained_o <= 1'b0;
      row_o     <= '0;
    end
  end
endmodule
