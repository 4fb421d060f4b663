// The host's side of the core: the registers, the jobs that they or the queue describe, and the interrupt.
//
// In mid-job all but the counters sleep. A request wakes them a cycle later, and an event at once.
`include "q8mm_assert.svh"

module q8mm_host
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_regs_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter int unsigned TileM = 128,
    parameter int unsigned TileN = 128,
    parameter int unsigned ChunkBlocks = 32,
    parameter formats_t Formats = AllFormats,
    parameter int unsigned Features = AllFeatures,
    parameter bit GateClocks = 1'b0
) (
    input  logic                          clk_i,
    input  logic                          test_en_i,
    input  logic                          rst_ni,
    output logic                          irq_o,
    // The scheduler
    output logic                          job_valid_o,
    input  logic                          job_ready_i,
    output job_t                          job_o,
    output logic                          alone_o,
    // The datapath
    output table_write_t                  table_o,
    output needs_t                        needs_o,
    output logic                          halt_o,
    output logic                          flush_o,
    input  report_t                       report_i,
    input  activity_e                     activity_i,
    input  logic                          read_beat_i,
    input  logic                          write_beat_i,
    // The reader
    output logic                          range_valid_o,
    input  logic                          range_ready_i,
    output range_t                        range_o,
    input  logic                          beat_valid_i,
    input  logic                          beat_error_i,
    input  logic         [8*BusBytes-1:0] beat_i,

    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [10:0] s_axil_awaddr,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    input  logic [31:0] s_axil_wdata,
    input  logic [ 3:0] s_axil_wstrb,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,
    output logic [ 1:0] s_axil_bresp,
    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    input  logic [10:0] s_axil_araddr,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,
    output logic [31:0] s_axil_rdata,
    output logic [ 1:0] s_axil_rresp
);
  localparam bit Queue = Features[FeatureQueue];

  // Longer than any access, or the control's answer to any event, takes.
  logic [15:0] lately_q;
  logic clk, wanted, happening, awake_q, started, busy, done;

  assign wanted = s_axil_awvalid || s_axil_wvalid || s_axil_arvalid || s_axil_bvalid || s_axil_rvalid;
  assign happening = job_ready_i || range_valid_o || beat_valid_i || report_i.written || report_i.write_error
      || report_i.read_error.valid || report_i.bad_stream.valid;

  always_ff @(posedge clk_i) begin
    lately_q <= rst_ni ? {lately_q[14:0], wanted || happening} : '0;
    awake_q  <= wanted || happening || lately_q != 0 || !busy || halt_o || !rst_ni;
  end

  q8mm_clock_gate #(
      .Gate(GateClocks)
  ) u_gate (
      .clk_i,
      .en_i (awake_q || happening || !rst_ni),
      .test_en_i,
      .clk_o(clk)
  );

  logic s_cpuif_req, s_cpuif_req_is_wr, s_cpuif_rd_ack, s_cpuif_rd_err, s_cpuif_wr_ack, s_cpuif_wr_err;
  logic [10:0] s_cpuif_addr;
  word_t s_cpuif_wr_data, s_cpuif_wr_biten, s_cpuif_rd_data;
  logic [1:0] unused_stalls;  // The block stalls only a second access.
  q8mm_regs__in_t to_regs;
  q8mm_regs__out_t from_regs;

  q8mm_axil u_axil (
      .*,
      .clk_i  (clk),
      .awake_i(awake_q)
  );

  q8mm_regs u_regs (
      .*,
      .rst_n               (rst_ni),
      .s_cpuif_req_stall_wr(unused_stalls[0]),
      .s_cpuif_req_stall_rd(unused_stalls[1]),
      .hwif_in             (to_regs),
      .hwif_out            (from_regs)
  );

  word_t words[JobWords];
  count_t counts[Counters];

  q8mm_words u_words (
      .clk_i(clk),
      .rst_ni,
      .busy_i    (busy),
      .job_i     (from_regs.job),
      .job_o     (to_regs.job),
      .words_o   (words),
      .counters_i(from_regs.counters),
      .counters_o(to_regs.counters),
      .counts_i  (counts),
      .table_i   (from_regs.table_),
      .table_o   (to_regs.table_),
      .write_o   (table_o)
  );

  logic queued, fetch, fetched, unread, take, empty;
  segment_t registers, descriptor;
  size_t index, after, jobs_done;
  q8mm_regs__error_e_e refusal, error;

  always_comb begin
    registers = '0;
    /*verilator unroll_full*/
    for (int unsigned i = 0; i < JobWords; i++) if (i != JobAfter) registers[i] = words[i];
  end

  if (Queue) begin : g_queue
    q8mm_queue #(
        .BusBytes(BusBytes)
    ) u_queue (
        .clk_i   (clk),
        .rst_ni  (rst_ni && !flush_o),
        .fetch_i (fetch),
        .first_i (!busy),
        .addr_i  (addr_t'({from_regs.queue_addr_hi.value.value, from_regs.queue_addr_lo.value.value})),
        .range_valid_o,
        .range_ready_i,
        .range_o,
        .beat_valid_i,
        .beat_error_i,
        .beat_i,
        .valid_o (fetched),
        .take_i  (take),
        .words_o (descriptor),
        .unread_o(unread)
    );
  end else begin : g_no_queue
    logic unused;
    assign unused = ^{fetch, range_ready_i, beat_error_i, beat_i};
    assign {range_valid_o, range_o, fetched, descriptor, unread} = '0;
  end

  q8mm_job #(
      .Formats (Formats),
      .Features(modes_of(Features))
  ) u_job (
      .clk_i   (clk),
      .take_i  (take),
      .words_i (queued ? descriptor : registers),
      .unread_i(unread),
      .index_i (index),
      .job_o,
      .after_o (after),
      .empty_o (empty),
      .error_o (refusal)
  );

  q8mm_control #(
      .Queue(Queue)
  ) u_control (
      .clk_i            (clk),
      .rst_ni,
      .start_i          (from_regs.control.start.value),
      .start_queue_i    (from_regs.control.start_queue.value),
      .abort_i          (from_regs.control.abort.value),
      .queue_count_i    (from_regs.queue_count.value.value),
      .queue_misplaced_i(too_high(from_regs.queue_addr_hi.value.value)
                         || from_regs.queue_addr_lo.value.value % FloatBytes != 0),
      .started_o        (started),
      .busy_o           (busy),
      .done_o           (done),
      .jobs_done_o      (jobs_done),
      .error_o          (error),
      .queued_o         (queued),
      .fetch_o          (fetch),
      .fetched_i        (fetched),
      .take_o           (take),
      .index_o          (index),
      .job_i            (job_o),
      .after_i          (after),
      .empty_i          (empty),
      .refusal_i        (refusal),
      .valid_o          (job_valid_o),
      .ready_i          (job_ready_i),
      .alone_o,
      .report_i,
      .needs_o,
      .halt_o,
      .flush_o
  );

  q8mm_counters u_counters (
      .clk_i,
      .rst_ni,
      .start_i (started),
      .busy_i  (busy),
      .activity_i,
      .read_beat_i,
      .write_beat_i,
      .counts_o(counts)
  );

  assign irq_o = from_regs.status.done.value && from_regs.irq_enable.done.value;

  assign to_regs.geometry.rows.next = 8'(Rows);
  assign to_regs.geometry.cols.next = 8'(Cols);
  assign to_regs.geometry.bus_bytes.next = 8'(BusBytes);
  assign to_regs.tiling.tile_m.next = 10'(TileM);
  assign to_regs.tiling.tile_n.next = 10'(TileN);
  assign to_regs.tiling.chunk_blocks.next = 7'(ChunkBlocks);
  assign to_regs.capability.formats.next = Formats[15:0];
  assign to_regs.capability.more_formats.next = 1'b1;
  assign {to_regs.formats_hi.value.next, to_regs.formats_lo.value.next} = Formats;
  assign to_regs.capability.features.next = 15'(Features);

  assign to_regs.status.busy.next = busy;
  assign to_regs.status.done.hwset = done;
  assign to_regs.status.done.hwclr = started;
  assign to_regs.status.error.next = error;
  assign to_regs.jobs_done.value.next = jobs_done;

  // A halt withdraws the job, which stays as it is until the flush.
  `Q8MM_ASSERT_OFFER(job_valid_o || halt_o, job_ready_i || flush_o, job_o, "a job changed before its last pass")
  `Q8MM_ASSERT_OFFER(fetched, take || flush_o, descriptor, "a descriptor changed before it was taken")
endmodule
