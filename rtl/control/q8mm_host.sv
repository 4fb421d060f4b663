// What lies behind the register block: the job's words, its control, the counters and the interrupt.
//
// The counters restart with each job. Every busy cycle counts towards exactly one activity.
module q8mm_host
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
    parameter formats_t Formats = AllFormats
) (
    input  logic            clk_i,
    input  logic            rst_ni,
    input  q8mm_regs__out_t regs_i,
    output q8mm_regs__in_t  regs_o,
    output logic            irq_o,
    output job_t            job_o,
    output logic            run_o,
    output logic            halt_o,
    input  logic            stored_i,
    input  logic            quiet_i,
    input  logic            read_error_i,
    input  logic            write_error_i,
    input  activity_e       activity_i,
    input  logic            read_beat_i,
    input  logic            write_beat_i
);
  word_t words_q[JobWords];
  logic [$clog2(JobWords)-1:0] job_word;
  assign job_word = regs_i.job.addr[$clog2(JobWords)+1:2];

  always_ff @(posedge clk_i)
    if (!rst_ni) words_q <= '{default: '0};
    else if (regs_i.job.req && regs_i.job.req_is_wr)
      for (int unsigned i = 0; i < JobWords; i++)
        for (int unsigned b = 0; b < 32; b += 8)
          if (i == 32'(job_word) && regs_i.job.wr_biten[b]) words_q[i][b+:8] <= regs_i.job.wr_data[b+:8];

  logic started, busy, done;
  q8mm_regs__error_e_e error;

  q8mm_control #(
      .Formats(Formats)
  ) u_control (
      .clk_i,
      .rst_ni,
      .start_i  (regs_i.control.start.value),
      .abort_i  (regs_i.control.abort.value),
      .words_i  (words_q),
      .job_o,
      .run_o,
      .halt_o,
      .stored_i,
      .quiet_i,
      .read_error_i,
      .write_error_i,
      .started_o(started),
      .busy_o   (busy),
      .done_o   (done),
      .error_o  (error)
  );

  count_t counts_q[Counters];

  always_ff @(posedge clk_i)
    if (!rst_ni || started) counts_q <= '{default: '0};
    else if (busy) begin
      counts_q[CounterCycles] <= counts_q[CounterCycles] + 1'b1;
      counts_q[CounterReadBeats] <= counts_q[CounterReadBeats] + count_t'(read_beat_i);
      counts_q[CounterWriteBeats] <= counts_q[CounterWriteBeats] + count_t'(write_beat_i);
      case (activity_i)
        Computing:     counts_q[CounterComputeCycles] <= counts_q[CounterComputeCycles] + 1'b1;
        AwaitingLoad:  counts_q[CounterLoadStalls] <= counts_q[CounterLoadStalls] + 1'b1;
        AwaitingStore: counts_q[CounterStoreStalls] <= counts_q[CounterStoreStalls] + 1'b1;
        AwaitingSum:   counts_q[CounterSumStalls] <= counts_q[CounterSumStalls] + 1'b1;
        default:       counts_q[CounterIdleCycles] <= counts_q[CounterIdleCycles] + 1'b1;
      endcase
    end

  // Both groups of words answer in the next cycle.
  word_t word_q;
  logic job_read_q, job_written_q, counter_read_q, counter_written_q;

  always_ff @(posedge clk_i) begin
    automatic logic [$clog2(Counters):0] half = regs_i.counters.addr[$clog2(Counters)+2:2];
    job_read_q        <= rst_ni && regs_i.job.req && !regs_i.job.req_is_wr;
    job_written_q     <= rst_ni && regs_i.job.req && regs_i.job.req_is_wr;
    counter_read_q    <= rst_ni && regs_i.counters.req && !regs_i.counters.req_is_wr;
    counter_written_q <= rst_ni && regs_i.counters.req && regs_i.counters.req_is_wr;
    if (regs_i.job.req) word_q <= words_q[job_word];
    if (regs_i.counters.req) word_q <= word_t'(counts_q[half[$clog2(Counters):1]] >> (half[0] ? 32 : 0));
  end

  assign regs_o.job.rd_ack = job_read_q;
  assign regs_o.job.wr_ack = job_written_q;
  assign regs_o.job.rd_data = word_q;
  assign regs_o.counters.rd_ack = counter_read_q;
  assign regs_o.counters.wr_ack = counter_written_q;
  assign regs_o.counters.rd_data = word_q;

  assign irq_o = regs_i.status.done.value && regs_i.irq_enable.done.value;

  assign regs_o.geometry.rows.next = 8'(Rows);
  assign regs_o.geometry.cols.next = 8'(Cols);
  assign regs_o.geometry.bus_bytes.next = 8'(BusBytes);
  assign regs_o.tiling.tile_m.next = 10'(TileM);
  assign regs_o.tiling.tile_n.next = 10'(TileN);
  assign regs_o.tiling.chunk_blocks.next = 7'(ChunkBlocks);
  assign regs_o.capability.formats.next = Formats;

  assign regs_o.status.busy.next = busy;
  assign regs_o.status.done.hwset = done;
  assign regs_o.status.done.hwclr = started;
  assign regs_o.status.error.next = 4'(error);
endmodule
