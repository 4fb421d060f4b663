// Cuts a stream of beats into records, one a cycle, by the length that each begins with.
//
// Beats wait in a ring, since one can hold more than a record. room_o falls early enough for the
// beats that are then on their way. A length that does not fit its stretch is a fault, after
// which beats are dropped, so that they hold up no other reader.
module q8mm_records
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_sparse_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic                         clk_i,
    input  logic                         rst_ni,
    input  logic                         stretch_valid_i,
    output logic                         stretch_ready_o,
    input  stretch_t                     stretch_i,
    input  logic                         beat_valid_i,
    input  logic     [   8*BusBytes-1:0] beat_i,
    output logic                         room_o,
    output logic     [ RecordBlocks-1:0] valid_o,          // the blocks that the row has
    output record_t                      record_o,
    output place_t                       place_o,          // of the first
    output arrival_t                     arrival_o,
    output tag_t                         tag_o,
    output fault_t                       fault_o
);
  // The ring is read in wide lines, since each line of a record takes a read port.
  localparam int unsigned LineBytes = max(BusBytes, 64), LineBeats = LineBytes / BusBytes;
  localparam int unsigned WindowLines = (RecordBytes + LineBytes - 3) / LineBytes + 1;
  localparam int unsigned RingLines = 2 ** $clog2(4 * WindowLines), RingBeats = RingLines * LineBeats;
  localparam int unsigned LateBeats = 3;

  // Counts bytes, far enough to tell ahead from behind.
  typedef logic signed [$clog2(RingLines*LineBytes)+1:0] position_t;

  function automatic logic [$clog2(RingLines)-1:0] line_of(position_t position, int unsigned later);
    return $clog2(RingLines)'(32'($unsigned(position)) / LineBytes + later);
  endfunction

  logic [8*LineBytes-1:0] ring[RingLines];
  position_t written_q, at_q, held;
  logic busy_q, failed_q;
  stretch_t stretch_q;  // its bytes count down
  place_t place_q;

  assign held = written_q - at_q;
  assign stretch_ready_o = !busy_q;

  always_ff @(posedge clk_i)
    if (beat_valid_i)
      for (int unsigned i = 0; i < LineBeats; i++) begin
        if (32'($unsigned(written_q)) / BusBytes % LineBeats == i)
          ring[line_of(written_q, 0)][8*BusBytes*i+:8*BusBytes] <= beat_i;
      end

  always_ff @(posedge clk_i) begin
    automatic int unsigned lane = 32'($unsigned(at_q)) % LineBytes / 2;
    automatic logic [15:0] bytes = ring[line_of(at_q, 0)][16*lane+:16];
    automatic logic last_row = place_q.row == stretch_q.rows - 1'b1;
    automatic blocks_t blocks_left = stretch_q.blocks - place_q.block;
    automatic logic last = last_row && 32'(blocks_left) <= RecordBlocks;

    {valid_o, fault_o.valid} <= '0;
    room_o <= failed_q || held <= position_t'((RingBeats - LateBeats - 1) * BusBytes);
    if (beat_valid_i) written_q <= written_q + position_t'(BusBytes);

    if (busy_q && !failed_q && held > 0) begin
      automatic logic [8*LineBytes*WindowLines-1:0] window;
      automatic logic bad = 32'(bytes) < HeaderBytes || 32'(bytes) > RecordBytes || bytes[0]
          || (last ? run_bytes_t'(bytes[7:0]) != stretch_q.bytes : run_bytes_t'(bytes[7:0]) >= stretch_q.bytes);
      // The length comes late in the cycle, so as little as possible waits for it or for its check.
      for (int unsigned i = 0; i < WindowLines; i++) window[8*LineBytes*i+:8*LineBytes] = ring[line_of(at_q, i)];
      record_o <= window[16*lane+:$bits(record_t)];
      {failed_q, fault_o} <= {bad, fault_t'{valid: bad, tag: stretch_q.tag}};
      if (held >= position_t'(bytes[7:0])) begin
        automatic position_t after = at_q + position_t'(bytes[7:0]);
        valid_o   <= bad ? '0 : 32'(blocks_left) >= RecordBlocks ? '1 : ~('1 << blocks_left);
        place_o   <= place_q;
        tag_o     <= stretch_q.tag;
        arrival_o <= '{whole_rows: '0, blocks: stretch_q.blocks, depth: '0, format: Q8_0, is_super: 1'b0, is_x: 1'b0, last: last};
        place_q   <= '{
            row: last_row ? '0 : place_q.row + 1'b1,
            block: last_row ? place_q.block + blocks_t'(RecordBlocks) : place_q.block
        };
        stretch_q.bytes <= stretch_q.bytes - run_bytes_t'(bytes[7:0]);
        // The next stretch begins in a beat of its own.
        at_q   <= last ? (after + position_t'(BusBytes - 1)) & ~position_t'(BusBytes - 1) : after;
        busy_q <= !last;
      end
    end

    if (stretch_valid_i && stretch_ready_o) begin
      busy_q    <= 1'b1;
      stretch_q <= stretch_i;
      place_q   <= '0;
      at_q      <= at_q + position_t'(stretch_i.start);
    end

    if (!rst_ni) begin
      {busy_q, failed_q, fault_o.valid, valid_o, written_q, at_q} <= '0;
      room_o <= 1'b1;
    end
  end
endmodule
