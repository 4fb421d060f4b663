// Where the cycles of a job or a queue go. Every busy cycle counts towards exactly one activity.
module q8mm_counters
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
(
    input  logic      clk_i,
    input  logic      rst_ni,
    input  logic      start_i,
    input  logic      busy_i,
    input  activity_e activity_i,
    input  logic      read_beat_i,  // straight from the bus
    input  logic      write_beat_i,
    output count_t    counts_o[Counters]
);
  // A start write takes three cycles to raise busy_i, and the interrupt is seen one after its fall.
  localparam count_t Unseen = 4;

  logic read_beat_q;
  always_ff @(posedge clk_i) read_beat_q <= read_beat_i;

  always_ff @(posedge clk_i)
    if (!rst_ni || start_i) begin
      counts_o <= '{default: '0};
      if (rst_ni) {counts_o[CounterCycles], counts_o[CounterIdleCycles]} <= {Unseen, Unseen};
    end else if (busy_i) begin
      counts_o[CounterCycles] <= counts_o[CounterCycles] + 1'b1;
      if (read_beat_q) counts_o[CounterReadBeats] <= counts_o[CounterReadBeats] + 1'b1;
      if (write_beat_i) counts_o[CounterWriteBeats] <= counts_o[CounterWriteBeats] + 1'b1;
      case (activity_i)
        Computing:     counts_o[CounterComputeCycles] <= counts_o[CounterComputeCycles] + 1'b1;
        AwaitingLoad:  counts_o[CounterLoadStalls] <= counts_o[CounterLoadStalls] + 1'b1;
        AwaitingStore: counts_o[CounterStoreStalls] <= counts_o[CounterStoreStalls] + 1'b1;
        AwaitingSum:   counts_o[CounterSumStalls] <= counts_o[CounterSumStalls] + 1'b1;
        default:       counts_o[CounterIdleCycles] <= counts_o[CounterIdleCycles] + 1'b1;
      endcase
    end
endmodule
