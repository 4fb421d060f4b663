// Finds the records in a stream of beats, by the length that each begins with.
//
// A record comes out once it has arrived whole, and no more often than q8mm_expand can take one. room_o
// falls early enough for the beats that are then on their way, and for the records that are yet to be read.
// A length that does not fit its stretch is a fault, after which beats are dropped, so that they hold
// up no other reader.
module q8mm_records
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_sparse_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic                       clk_i,
    input  logic                       rst_ni,
    input  logic                       stretch_valid_i,
    output logic                       stretch_ready_o,
    input  stretch_t                   stretch_i,
    input  logic                       beat_valid_i,
    input  logic      [8*BusBytes-1:0] beat_i,
    output position_t                  tail_o,          // where the beat belongs
    output logic                       room_o,
    output record_t                    record_o,
    output fault_t                     fault_o
);
  localparam int unsigned Steps = RecordBlocks / record_width(BusBytes);
  localparam int unsigned LineBytes = max(BusBytes, 2 ** $clog2(HeaderBytes));
  localparam int unsigned LateBeats = 3 + FetchLatency + Steps;

  typedef logic [index_width(Steps)-1:0] steps_t;

  position_t at_q;
  logic [8*LineBytes-1:0] line;

  q8mm_ring #(
      .BusBytes (BusBytes),
      .LineBytes(LineBytes),
      .BankBytes(BusBytes < LineBytes / 4 ? BusBytes : LineBytes / 4)  // A header fits from anywhere in one.
  ) u_ring (
      .clk_i,
      .valid_i(beat_valid_i),
      .to_i   (tail_o),
      .beat_i,
      .from_i (at_q),
      .line_o (line)
  );

  logic busy_q, failed_q;
  steps_t pause_q;
  stretch_t stretch_q;  // its bytes count down
  place_t place_q;

  assign stretch_ready_o = !busy_q;

  always_ff @(posedge clk_i) begin
    automatic int held = 32'(signed'(position_t'(tail_o - at_q)));

    {record_o.valid, fault_o.valid} <= '0;
    room_o <= failed_q || held <= int'(ring_bytes(BusBytes) - (LateBeats + 1) * BusBytes);
    if (beat_valid_i) tail_o <= tail_o + position_t'(BusBytes);

    if (busy_q && !failed_q && held > 0) begin
      automatic header_t header = header_t'({line, line} >> 16 * (32'(at_q) % LineBytes / 2));
      // The length comes late in the cycle. Where there is a pause anyway, it is taken from the register.
      automatic logic [15:0] bytes = Steps > 1 ? record_o.header.bytes : header.bytes;
      automatic logic last_row = place_q.row == stretch_q.rows - 1'b1;
      automatic blocks_t blocks_left = stretch_q.blocks - place_q.block;
      automatic logic last = last_row && 32'(blocks_left) <= RecordBlocks;
      automatic logic bad = 32'(bytes) < HeaderBytes || 32'(bytes) > RecordBytes || bytes[0]
          || (last ? run_bytes_t'(bytes[7:0]) != stretch_q.bytes : run_bytes_t'(bytes[7:0]) >= stretch_q.bytes);
      record_o <= '{valid: '0, header: header, at: at_q, place: place_q, blocks: stretch_q.blocks, last: last, tag: stretch_q.tag};
      if (Steps > 1 && pause_q != 0) pause_q <= pause_q - 1'b1;
      else begin
        {failed_q, fault_o} <= {bad, fault_t'{valid: bad, tag: stretch_q.tag}};
        if (held >= int'(bytes[7:0])) begin
          automatic position_t after = at_q + position_t'(bytes[7:0]);
          record_o.valid <= bad ? '0 : 32'(blocks_left) >= RecordBlocks ? '1 : ~('1 << blocks_left);
          pause_q <= steps_t'(Steps - 1);
          place_q <= '{
              row: last_row ? '0 : place_q.row + 1'b1,
              block: last_row ? place_q.block + blocks_t'(RecordBlocks) : place_q.block
          };
          stretch_q.bytes <= stretch_q.bytes - run_bytes_t'(bytes[7:0]);
          // The next stretch begins in a beat of its own.
          at_q   <= last ? (after + position_t'(BusBytes - 1)) & ~position_t'(BusBytes - 1) : after;
          busy_q <= !last;
        end
      end
    end

    if (stretch_valid_i && stretch_ready_o) begin
      busy_q    <= 1'b1;
      stretch_q <= stretch_i;
      pause_q   <= steps_t'(Steps - 1);
      place_q   <= '0;
      at_q      <= at_q + position_t'(stretch_i.start);
    end

    if (!rst_ni) begin
      {busy_q, failed_q, fault_o.valid, record_o.valid, tail_o, at_q} <= '0;
      room_o <= 1'b1;
    end
  end
endmodule
