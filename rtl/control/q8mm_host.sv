// The host's side of the core: the registers, the job that they describe, and the interrupt.
//
// In mid-job all but the counters sleep. A request or the job's end wakes them, a cycle later.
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
    parameter features_t Features = AllFeatures,
    parameter bit GateClocks = 1'b1
) (
    input  logic         clk_i,
    input  logic         rst_ni,
    output logic         irq_o,
    output job_t         job_o,
    output table_write_t table_o,
    output logic         run_o,
    output logic         halt_o,
    input  report_t      report_i,

    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [10:0] s_axil_awaddr,
    input  logic [ 2:0] s_axil_awprot,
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
    input  logic [ 2:0] s_axil_arprot,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,
    output logic [31:0] s_axil_rdata,
    output logic [ 1:0] s_axil_rresp
);
  // Longer than any access takes from its handshake to its response.
  logic [15:0] lately_q;
  logic clk, wanted, ending, awake, aw_ready, w_ready, ar_ready;

  assign wanted = s_axil_awvalid || s_axil_wvalid || s_axil_arvalid || s_axil_bvalid || s_axil_rvalid;
  assign ending = halt_o || report_i.stored || report_i.read_error || report_i.write_error
      || report_i.bad_stream;
  assign {s_axil_awready, s_axil_wready, s_axil_arready} = awake ? {aw_ready, w_ready, ar_ready} : '0;

  always_ff @(posedge clk_i) lately_q <= rst_ni ? {lately_q[14:0], wanted} : '0;

  always_ff @(posedge clk_i) awake <= wanted || lately_q != 0 || !run_o || ending || !rst_ni;

  q8mm_clock_gate #(
      .Gate(GateClocks)
  ) u_gate (
      .clk_i,
      .en_i(awake || !rst_ni),
      .test_en_i(1'b0),
      .clk_o(clk)
  );

  q8mm_regs__in_t  to_regs;
  q8mm_regs__out_t from_regs;

  q8mm_regs u_regs (
      .*,
      .rst_n         (rst_ni),
      .s_axil_awvalid(s_axil_awvalid && awake),
      .s_axil_awready(aw_ready),
      .s_axil_wvalid (s_axil_wvalid && awake),
      .s_axil_wready (w_ready),
      .s_axil_arvalid(s_axil_arvalid && awake),
      .s_axil_arready(ar_ready),
      .hwif_in       (to_regs),
      .hwif_out      (from_regs)
  );

  logic started, busy, done;
  word_t words[JobWords];
  count_t counts[Counters];
  verdict_t verdict;
  q8mm_regs__error_e_e error;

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

  q8mm_job #(
      .Formats (Formats),
      .Features(Features)
  ) u_job (
      .clk_i  (clk),
      .idle_i (!busy),
      .words_i(words),
      .job_o,
      .verdict_o(verdict)
  );

  q8mm_control u_control (
      .clk_i(clk),
      .rst_ni,
      .start_i  (from_regs.control.start.value),
      .abort_i  (from_regs.control.abort.value),
      .verdict_i(verdict),
      .report_i,
      .run_o,
      .halt_o,
      .started_o(started),
      .busy_o   (busy),
      .done_o   (done),
      .error_o  (error)
  );

  q8mm_counters u_counters (
      .clk_i,
      .clear_i     (!rst_ni || started),
      .busy_i      (busy),
      .activity_i  (report_i.activity),
      .read_beat_i (report_i.read_beat),
      .write_beat_i(report_i.write_beat),
      .counts_o    (counts)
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
  assign to_regs.jobs_done.value.next = '0;
  assign to_regs.capability.features.next = 15'(Features);

  assign to_regs.status.busy.next = busy;
  assign to_regs.status.done.hwset = done;
  assign to_regs.status.done.hwclr = started;
  assign to_regs.status.error.next = error;
endmodule
