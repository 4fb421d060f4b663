// Writes segments to any even address over AXI, moving their bytes to the right lanes.
//
// Each piece but a segment's last is a whole beat. A segment that spills over costs a beat more.
// Bytes without a strobe are 0. Write data never waits for AWREADY, nor addresses for WREADY.
// Latency 2; ready_o is from registers.
`include "q8mm_assert.svh"

module q8mm_writer
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic                    clk_i,
    input  logic                    rst_ni,
    input  logic                    valid_i,
    output logic                    ready_o,
    input  piece_t                  piece_i,
    input  logic   [8*BusBytes-1:0] data_i,
    output logic                    aw_valid_o,
    input  logic                    aw_ready_i,
    output addr_t                   aw_addr_o,
    output logic   [           7:0] aw_len_o,
    output logic                    w_valid_o,
    input  logic                    w_ready_i,
    output logic   [8*BusBytes-1:0] w_data_o,
    output logic   [  BusBytes-1:0] w_strobe_o,
    output logic                    w_last_o,
    input  logic                    b_valid_i,
    input  logic                    b_error_i,
    output logic                    beat_o,      // a beat was written
    output logic                    error_o,     // a write was answered with an error
    output logic                    written_o,   // a job's last write was answered
    output logic                    quiet_o      // every write has been answered
);
  localparam int unsigned BeatShift = $clog2(BusBytes);
  localparam int unsigned SpanShift = burst_span_shift(BusBytes);

  typedef logic [BeatShift+1:0] reach_t;  // counts bytes over two beats
  typedef struct packed {
    logic                  last;
    logic [BusBytes-1:0]   strobe;
    logic [8*BusBytes-1:0] data;
  } beat_t;

  logic valid_q, last_q, spills_q, answered_q, failed_q;
  logic [8*BusBytes-1:0] data_q, earlier_q;
  logic [BeatShift-1:0] offset_q;
  logic [SpanShift-1:0] beat_q;  // in the span that no burst may leave
  reach_t from_q, to_q;

  logic in_last_segment, ends_segment, ends_job;
  logic room, bursts_ready, bursts_quiet, free;
  assign free = !valid_q || room && !spills_q;
  assign ready_o = free && (bursts_ready || !piece_i.first);
  assign quiet_o = bursts_ready && bursts_quiet;

  q8mm_bursts #(
      .BusBytes(BusBytes),
      .label_t (logic)
  ) u_bursts (
      .clk_i,
      .rst_ni,
      .halt_i  (1'b0),
      .valid_i (valid_i && free && piece_i.first),
      .ready_o (bursts_ready),
      .label_i (piece_i.ends_job),
      .addr_i  (piece_i.addr),
      .bytes_i (run_bytes_t'(piece_i.segment_bytes)),
      .valid_o (aw_valid_o),
      .ready_i (aw_ready_i),
      .label_o (in_last_segment),
      .addr_o  (aw_addr_o),
      .len_o   (aw_len_o),
      .last_o  (ends_segment),
      .retire_i(answered_q),
      .quiet_o (bursts_quiet)
  );

  q8mm_delay #(
      .data_t(logic),
      .Depth (2 * MostBursts)
  ) u_unanswered (
      .clk_i,
      .rst_ni,
      .push_i(aw_valid_o && aw_ready_i),
      .data_i(in_last_segment && ends_segment),
      .pop_i (answered_q),
      .data_o(ends_job)
  );

  always_ff @(posedge clk_i) begin
    answered_q <= rst_ni && b_valid_i;
    beat_o     <= rst_ni && w_valid_o && w_ready_i;
    failed_q   <= b_valid_i && b_error_i;
    error_o    <= rst_ni && answered_q && failed_q;
    written_o  <= rst_ni && answered_q && ends_job;
  end

  always_ff @(posedge clk_i) begin
    if (valid_q && room) begin
      valid_q   <= spills_q;
      spills_q  <= 1'b0;
      earlier_q <= data_q;
      beat_q    <= beat_q + 1'b1;
      from_q    <= '0;
      to_q      <= to_q - reach_t'(BusBytes);
    end
    if (valid_i && ready_o) begin
      automatic logic [BeatShift-1:0] offset = piece_i.addr[BeatShift-1:0];
      automatic reach_t to = reach_t'(offset) + reach_t'(piece_i.bytes);
      if (rst_ni) `Q8MM_ASSERT(piece_i.first == last_q, "a segment began inside another")
      if (rst_ni) `Q8MM_ASSERT(piece_i.last || 32'(piece_i.bytes) == BusBytes, "a piece left a gap")
      valid_q  <= 1'b1;
      last_q   <= piece_i.last;
      data_q   <= data_i;
      offset_q <= offset;
      from_q   <= piece_i.first ? reach_t'(offset) : '0;
      to_q     <= to;
      spills_q <= piece_i.last && to > reach_t'(BusBytes);
      if (piece_i.first) beat_q <= piece_i.addr[BeatShift+:SpanShift];
    end
    if (!rst_ni) {valid_q, last_q} <= 2'b01;
  end

  beat_t beat;

  always_comb begin
    beat = '0;
    if (valid_q) begin
      beat.data   = (8 * BusBytes)'({data_q, earlier_q} >> 16 * (BusBytes / 2 - 32'(offset_q) / 2));
      beat.strobe = {BusBytes{1'b1}} << from_q & ~({BusBytes{1'b1}} << to_q);
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < BusBytes; i += 2) beat.data[8*i+:16] &= {16{beat.strobe[i]}};
      beat.last   = last_q && !spills_q || &beat_q;
    end
  end

  q8mm_fifo #(
      .data_t(beat_t),
      .Depth (2)
  ) u_beats (
      .clk_i,
      .rst_ni,
      .valid_i(valid_q),
      .ready_o(room),
      .data_i (beat),
      .valid_o(w_valid_o),
      .ready_i(w_ready_i),
      .data_o ({w_last_o, w_strobe_o, w_data_o})
  );
endmodule
