// Turns byte ranges into the bursts of an AXI address channel, and counts those in flight.
//
// Bursts are whole aligned beats, at most 256 of them, and never cross a 4 KiB boundary.
// Latency 2. It takes a range every second cycle, and gives a burst every cycle.
// bytes_i is not 0. While halt_i is high no further burst starts.
`include "q8mm_assert.svh"

module q8mm_bursts
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter type label_t = logic [1:0]  // passes from a range to its bursts
) (
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic             halt_i,
    input  logic             valid_i,
    output logic             ready_o,
    input  label_t           label_i,
    input  addr_t            addr_i,
    input  run_bytes_t       bytes_i,
    output logic             valid_o,
    input  logic             ready_i,
    output label_t           label_o,
    output addr_t            addr_o,
    output logic       [7:0] len_o,     // beats, less one
    output logic             last_o,    // of its range
    input  logic             retire_i,  // a burst has ended
    output logic             quiet_o    // no burst is offered or in flight
);
  localparam int unsigned BeatShift = $clog2(BusBytes);
  localparam int unsigned SpanShift = burst_span_shift(BusBytes);
  localparam int unsigned FlightWidth = $clog2(MostBursts) + 1;  // the top bit stops new bursts

  logic busy_q;
  label_t label_q;
  logic [AddrWidth-BeatShift-SpanShift-1:0] span_q;
  logic [SpanShift-1:0] first_q;  // beat in the span
  run_bytes_t last_q;  // beat of the range, counted from the start of the span
  logic [FlightWidth-1:0] flight_q;

  assign ready_o = !busy_q;
  assign quiet_o = flight_q == 0;

  always_ff @(posedge clk_i) begin
    automatic logic issue = busy_q && !halt_i && !flight_q[FlightWidth-1] && (!valid_o || ready_i);
    if (valid_i && ready_o) begin
      busy_q  <= 1'b1;
      label_q <= label_i;
      {span_q, first_q} <= addr_i[AddrWidth-1:BeatShift];
      last_q <= (run_bytes_t'(addr_i[BeatShift+SpanShift-1:0]) + bytes_i - 1'b1) >> BeatShift;
    end
    if (ready_i) valid_o <= 1'b0;
    if (issue) begin
      automatic logic goes_on = last_q >> SpanShift != 0;
      automatic logic [SpanShift-1:0] len = (goes_on ? '1 : last_q[SpanShift-1:0]) - first_q;
      valid_o <= 1'b1;
      label_o <= label_q;
      last_o  <= !goes_on;
      addr_o  <= {span_q, first_q, BeatShift'(0)};
      len_o   <= 8'(len);
      busy_q  <= goes_on;
      span_q  <= span_q + 1'b1;
      first_q <= '0;
      last_q  <= last_q - run_bytes_t'(1 << SpanShift);
    end
    if (issue != retire_i) flight_q <= issue ? flight_q + 1'b1 : flight_q - 1'b1;
    if (!rst_ni) begin
      busy_q   <= 1'b0;
      valid_o  <= 1'b0;
      flight_q <= '0;
    end else if (retire_i) `Q8MM_ASSERT(!quiet_o, "a response came for no burst")
  end

  `Q8MM_ASSERT_WHEN(valid_i, bytes_i != 0, "a range was empty")
endmodule
