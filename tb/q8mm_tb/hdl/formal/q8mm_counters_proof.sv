// Each counter steps by one at its own event, and at no other, through all of its 48 bits. No simulation
// runs for long enough to reach the upper ones. The counters start from any value, so a fault there is found at once.
module q8mm_counters_proof
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
(
    input  logic       clk_i,
    input  logic       rst_ni,
    input  logic       start_i,
    input  logic       busy_i,
    input  activity_e  activity_i,
    input  logic       read_beat_i,
    input  logic       write_beat_i,
    output logic [2:0] cover_o
);
  logic started_q = 1'b0, counting_q = 1'b0, read_beat_q;
  count_t counts_o[Counters];
  count_t [Counters-1:0] wanted_q;
  logic [Counters-1:0] events;

  q8mm_counters dut (.*);

  always_comb begin
    events[CounterCycles]        = 1'b1;
    events[CounterReadBeats]     = read_beat_q;
    events[CounterWriteBeats]    = write_beat_i;
    events[CounterComputeCycles] = activity_i == Computing;
    events[CounterLoadStalls]    = activity_i == AwaitingLoad;
    events[CounterStoreStalls]   = activity_i == AwaitingStore;
    events[CounterSumStalls]     = activity_i == AwaitingSum;
    events[CounterIdleCycles]    = !(activity_i inside {Computing, AwaitingLoad, AwaitingStore, AwaitingSum});
  end

  always_ff @(posedge clk_i) begin
    for (int unsigned i = 0; i < Counters; i++) wanted_q[i] <= counts_o[i] + count_t'(busy_i && events[i]);
    {started_q, counting_q, read_beat_q} <= {1'b1, started_q && rst_ni && !start_i, read_beat_i};
  end

  always_comb if (counting_q) for (int unsigned i = 0; i < Counters; i++) assert (counts_o[i] == wanted_q[i]);

  assign cover_o = {counts_o[CounterCycles] == 6, counts_o[CounterSumStalls] == 2, counts_o[CounterReadBeats] == 2};
endmodule
