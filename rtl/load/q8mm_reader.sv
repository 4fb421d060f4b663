// The AXI read master: takes byte ranges from all who read, and tells each when a beat is theirs.
//
// The lowest port goes first. Readers reserve room before they ask, so only sparse weights ever hold
// back read data. A beat comes out a cycle after its transfer. While halt_i is high no burst starts.
`include "q8mm_assert.svh"

module q8mm_reader
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Ports = 4,
    parameter bit Queue = 1'b1
) (
    input  logic                    clk_i,           // may stop unless working_o is high
    input  logic                    rst_ni,
    output logic                    working_o,
    input  logic                    halt_i,
    output logic                    quiet_o,
    output fault_t                  fault_o,         // but for the queue, whose beats carry error_o
    // Ranges
    input  logic   [     Ports-1:0] valid_i,
    output logic   [     Ports-1:0] ready_o,
    input  range_t                  range_i[Ports],
    // AXI read channels
    output logic                    ar_valid_o,
    input  logic                    ar_ready_i,
    output logic   [           1:0] ar_id_o,
    output addr_t                   ar_addr_o,
    output logic   [           7:0] ar_len_o,
    input  logic                    r_valid_i,
    output logic                    r_ready_o,
    input  logic   [           1:0] r_id_i,
    input  logic   [8*BusBytes-1:0] r_data_i,
    input  logic                    r_error_i,
    input  logic                    r_last_i,
    // Beats. Those of blocks do not pass through here, but are taken from the bus when blocks_o is high.
    input  logic                    room_i,
    output logic                    blocks_o,
    output readers_t                valid_o,
    output logic                    error_o,
    output logic   [8*BusBytes-1:0] beat_o
);
  localparam int unsigned Ids = 2 ** $bits(r_id_i);

  range_t range;
  owner_t asker;
  logic bursts_ready, unused_last, taken, retire_q;

  // The ports up to the lowest that is valid.
  assign ready_o = bursts_ready ? valid_i ^ (valid_i - 1'b1) : '0;

  always_comb begin
    range = range_i[Ports-1];
    /*verilator unroll_full*/
    for (int unsigned p = Ports - 1; p > 0; p--) begin
      if (valid_i[p-1]) range = range_i[p-1];
    end
  end

  q8mm_bursts #(
      .BusBytes(BusBytes),
      .label_t (owner_t)
  ) u_bursts (
      .clk_i,
      .rst_ni,
      .halt_i,
      .valid_i (valid_i != 0),
      .ready_o (bursts_ready),
      .label_i (range.owner),
      .addr_i  (range.addr),
      .bytes_i (range.bytes),
      .valid_o (ar_valid_o),
      .ready_i (ar_ready_i),
      .label_o (asker),
      .addr_o  (ar_addr_o),
      .len_o   (ar_len_o),
      .last_o  (unused_last),
      .retire_i(retire_q),
      .quiet_o
  );

  assign ar_id_o = 2'(asker.reader);
  assign r_ready_o = room_i || halt_i;
  assign taken = r_valid_i && r_ready_o;
  assign blocks_o = taken && r_id_i == 2'(ForBlocks);

  // A good beat of blocks leaves no trace here, unless it ends its burst.
  logic asking, answering, answered;
  assign asking = bursts_ready ? valid_i != 0 : !ar_valid_o;
  assign answering = taken && (!blocks_o || r_last_i || r_error_i);
  assign answered = valid_o != 0 || retire_q || fault_o.valid;
  assign working_o = asking || ar_valid_o && ar_ready_i || answering || answered;

  // The owners of the bursts in flight. Each ID's are answered in order. Without a queue there is one
  // job, and the ID says all.
  owner_t owners[Ids*MostBursts];
  logic [Ids-1:0][$clog2(MostBursts)-1:0] asked_q, answered_q;

  always_ff @(posedge clk_i) begin
    {valid_o, retire_q, fault_o.valid} <= '0;
    if (Queue && ar_valid_o && ar_ready_i) begin
      owners[{ar_id_o, asked_q[ar_id_o]}] <= asker;
      asked_q[ar_id_o] <= asked_q[ar_id_o] + 1'b1;
    end
    if (answering) begin
      automatic owner_t owner = Queue ? owners[{r_id_i, answered_q[r_id_i]}] : '{reader_e'(r_id_i), '0};
      valid_o  <= readers_t'(!blocks_o) << owner.reader;
      error_o  <= r_error_i;
      fault_o  <= '{valid: r_error_i && owner.reader != ForQueue, tag: owner.tag};
      retire_q <= r_last_i;
      if (r_last_i) answered_q[r_id_i] <= answered_q[r_id_i] + 1'b1;
      if (!blocks_o) beat_o <= r_data_i;
    end
    if (!rst_ni) {valid_o, retire_q, fault_o.valid, asked_q, answered_q} <= '0;
  end

  for (genvar p = 0; p < Ports; p++) begin : g_port
    `Q8MM_ASSERT_OFFER(valid_i[p], ready_o[p], range_i[p], "a range changed before the reader took it")
  end
endmodule
