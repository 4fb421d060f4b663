// The life of jobs: each is taken, checked and handed to the scheduler, and counted once it is written.
// A job that is started through the registers is a queue of one.
//
// Jobs overlap, and end in order. So a fault waits until its job is the oldest. Then, as at an abort,
// halt_o stops new bursts, and once the bus is quiet flush_o resets the datapath for a cycle.
`include "q8mm_assert.svh"

module q8mm_control
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_regs_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter bit Queue = 1'b1
) (
    input  logic                clk_i,
    input  logic                rst_ni,
    // The registers
    input  logic                start_i,
    input  logic                start_queue_i,
    input  logic                abort_i,
    input  word_t               queue_count_i,
    input  logic                queue_misplaced_i,
    output logic                started_o,
    output logic                busy_o,
    output logic                done_o,
    output size_t               jobs_done_o,
    output q8mm_regs__error_e_e error_o,
    // The next job's words
    output logic                queued_o,           // they are a descriptor
    output logic                fetch_o,
    input  logic                fetched_i,
    output logic                take_o,
    output size_t               index_o,
    // That job
    input  job_t                job_i,
    input  size_t               after_i,
    input  logic                empty_i,
    input  q8mm_regs__error_e_e refusal_i,
    // The scheduler
    output logic                valid_o,
    input  logic                ready_i,
    output logic                alone_o,            // no other job was under way
    // The datapath
    input  report_t             report_i,
    output needs_t              needs_o,
    output logic                halt_o,
    output logic                flush_o
);
  localparam int unsigned Tags = 2 ** $bits(tag_t);

  typedef enum logic [2:0] {
    Idle,
    Take,
    Check,
    Offer,
    Halt,
    Done
  } state_e;

  state_e state_q;
  size_t count_q;
  logic [$bits(tag_t):0] under_way_q;  // jobs that the scheduler was given, and that are not yet written
  needs_t [Tags-1:0] needs_q;

  // The fault of the earliest job that has had one.
  typedef struct packed {
    fault_t              fault;
    q8mm_regs__error_e_e error;
  } failure_t;

  failure_t failure_q, failure_d;
  tag_t oldest;

  typedef logic [$bits(tag_t):0] rank_t;

  // How many jobs lie before the one with this fault. With no fault it is more than there can be.
  function automatic rank_t rank(fault_t fault);
    return fault.valid ? {1'b0, fault.tag - oldest} : rank_t'(Tags);
  endfunction

  assign oldest = tag_t'(jobs_done_o);

  always_comb begin
    automatic rank_t known = rank(failure_q.fault), read = rank(report_i.read_error), stream = rank(report_i.bad_stream);
    failure_d = failure_q;
    if (read < known) failure_d = '{report_i.read_error, q8mm_regs__error_e__read_error};
    if (stream < known && stream < read) failure_d = '{report_i.bad_stream, q8mm_regs__error_e__bad_stream};
    if (report_i.write_error && known != 0 && read != 0) failure_d = '{'{1'b1, oldest}, q8mm_regs__error_e__write_error};
  end

  logic running, failing, more, checks, refuses, skips, issues, retires;
  q8mm_regs__error_e_e queue_refusal;

  assign running = state_q inside {Take, Check, Offer};
  assign failing = running && failure_q.fault.valid && failure_q.fault.tag == oldest;
  assign more = index_o != count_q;

  // A job that has no pass is settled here, once those before it are.
  assign checks = state_q == Check && !failure_q.fault.valid;
  assign refuses = checks && under_way_q == 0 && refusal_i != q8mm_regs__error_e__none;
  assign skips = checks && under_way_q == 0 && refusal_i == q8mm_regs__error_e__none && empty_i && !abort_i;
  assign issues = checks && refusal_i == q8mm_regs__error_e__none && !empty_i && jobs_done_o >= after_i
      && 32'(under_way_q) != Tags;
  assign retires = running && report_i.written && !report_i.write_error && !failing && !abort_i;

  assign queue_refusal = !Queue ? q8mm_regs__error_e__bad_mode
      : oversize(queue_count_i) ? q8mm_regs__error_e__bad_size
      : queue_misplaced_i ? q8mm_regs__error_e__bad_address : q8mm_regs__error_e__none;

  assign started_o = !busy_o && (start_i || start_queue_i);
  assign busy_o = state_q != Idle;
  assign done_o = state_q == Done;
  assign valid_o = state_q == Offer;
  assign take_o = state_q == Take && more && (fetched_i || !queued_o);
  assign fetch_o = take_o && index_o + 1'b1 != count_q
      || started_o && !start_i && queue_refusal == q8mm_regs__error_e__none && queue_count_i != 0;

  always_comb begin
    needs_o = '0;
    for (int unsigned t = 0; t < (Queue ? Tags : 1); t++) needs_o |= needs_q[t];
  end

  task automatic halt(q8mm_regs__error_e_e error);
    state_q <= Halt;
    halt_o  <= 1'b1;
    error_o <= error;
  endtask

  always_ff @(posedge clk_i) begin
    failure_q <= failure_d;
    if (retires || skips) jobs_done_o <= jobs_done_o + 1'b1;
    if (issues || skips) index_o <= index_o + 1'b1;
    if (issues != retires) under_way_q <= issues ? under_way_q + 1'b1 : under_way_q - 1'b1;
    if (rst_ni && retires) `Q8MM_ASSERT(under_way_q != 0, "a job was written that was not under way")
    if (retires) needs_q[oldest] <= '0;
    if (issues) begin
      alone_o <= under_way_q == 0;
      needs_q[job_i.tag] <= '{sparse: job_i.mode[ModeSparse], supers: describe(job_i.format).is_super};
    end

    case (state_q)
      Idle: if (started_o) begin
        state_q     <= Take;
        queued_o    <= Queue && !start_i;
        count_q     <= start_i || !Queue ? 1 : size_t'(queue_count_i);
        jobs_done_o <= '0;
        index_o     <= '0;
        error_o     <= q8mm_regs__error_e__none;
        if (!start_i && queue_refusal != q8mm_regs__error_e__none) halt(queue_refusal);
      end
      Take: if (take_o || !more && under_way_q == 0) state_q <= more ? Check : Done;
      Check: if (issues || skips) state_q <= issues ? Offer : Take;
      Offer: if (ready_i) state_q <= Take;
      Halt: if (report_i.quiet) {state_q, flush_o} <= {Done, 1'b1};
      default: begin
        `Q8MM_ASSERT(report_i.quiet || !rst_ni, "the last job ended with a burst in flight")
        state_q <= Idle;
      end
    endcase

    if (failing) halt(failure_q.error);
    else if (refuses) halt(refusal_i);
    else if (running && abort_i && (more || under_way_q != 0)) halt(q8mm_regs__error_e__aborted);

    if (done_o || !rst_ni) {halt_o, flush_o, under_way_q, needs_q, failure_q.fault.valid} <= '0;
    if (!rst_ni) begin
      state_q     <= Idle;
      jobs_done_o <= '0;
      error_o     <= q8mm_regs__error_e__none;
    end
  end
endmodule
