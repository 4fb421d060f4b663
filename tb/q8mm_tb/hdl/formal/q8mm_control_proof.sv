// The order of a queue, whatever its descriptors say and whenever faults and aborts come. Jobs reach the
// scheduler in order, and not before those that they wait for are written. The queue ends well only if
// all of them are, and otherwise jobs_done names the earliest job that failed. Nothing is counted
// that was not written.
module q8mm_control_proof
  import q8mm_pkg::*;
  import q8mm_regs_pkg::*;
#(
    parameter int unsigned MostJobs = 3,
    localparam type index_t = logic [$clog2(MostJobs+1)-1:0]
) (
    input  logic       clk_i,
    input  logic       start_queue_i,
    input  logic       abort_i,
    input  index_t     count_i,
    input  logic       fetched_i,
    input  index_t     waits_for_i,
    input  logic       is_empty_i,
    input  logic       is_bad_i,
    input  logic       ready_i,
    input  logic       writes_i,
    input  logic       write_fails_i,
    input  logic       read_fails_i,
    input  index_t     victim_i,
    input  logic       quiet_i,
    output logic [3:0] cover_o
);
  logic rst_ni = 1'b0, started_o, busy_o, done_o, take_o, valid_o, halt_o, empty_q, bad_q;
  size_t jobs_done_o, index_o;
  q8mm_regs__error_e_e error_o;
  index_t count_q, job_q, taken_q, after_q, given_q, good_q, failed_q;
  logic any_failed_q, aborted_q, under_way, read_fails;
  job_t job;
  report_t report;

  // good_q counts the jobs that have ended, and given_q also those under way.
  assign under_way = busy_o && !halt_o && good_q != given_q;
  assign read_fails = under_way && read_fails_i && victim_i >= good_q && victim_i < given_q
      && !(writes_i && victim_i == good_q);
  assign job = '{tag: tag_t'(job_q), format: q8mm_format_pkg::Q8_0, default: '0};
  assign report = '{
          written: under_way && writes_i && !(valid_o && good_q == job_q),
          write_error: under_way && write_fails_i,
          read_error: '{read_fails, tag_t'(victim_i)},
          quiet: quiet_i || done_o,
          default: '0
      };

  q8mm_control dut (
      .*, .start_i(1'b0), .queue_count_i(32'(count_i > MostJobs ? MostJobs : count_i)), .queue_misplaced_i(1'b0),
      .queued_o(), .fetch_o(), .job_i(job), .after_i(size_t'(after_q)), .empty_i(empty_q),
      .refusal_i(bad_q ? q8mm_regs__error_e__bad_size : q8mm_regs__error_e__none),
      .alone_o(), .report_i(report), .needs_o(), .flush_o());

  always_ff @(posedge clk_i) begin
    automatic logic any_failed = any_failed_q;
    automatic index_t failed = failed_q;
    if (read_fails && (!any_failed || victim_i < failed)) {any_failed, failed} = {1'b1, victim_i};
    if (report.write_error && (!any_failed || good_q < failed)) {any_failed, failed} = {1'b1, good_q};
    {any_failed_q, failed_q} <= {any_failed, failed};
    if (report.written && !(any_failed && failed == good_q) && !abort_i) good_q <= good_q + 1'b1;
    if (dut.skips) good_q <= good_q + 1'b1;
    if (dut.skips || dut.issues) given_q <= given_q + 1'b1;
    if (take_o) begin
      {job_q, taken_q} <= {taken_q, taken_q + 1'b1};
      {after_q, empty_q, bad_q} <= {waits_for_i, is_empty_i, is_bad_i || waits_for_i > taken_q};
    end
    if (busy_o && abort_i) aborted_q <= 1'b1;
    if (started_o) count_q <= count_i > MostJobs ? MostJobs : count_i;
    if (started_o || !rst_ni) {taken_q, given_q, good_q, any_failed_q, aborted_q} <= '0;
    rst_ni <= 1'b1;
  end

  always_comb
    if (rst_ni) begin
      assert (jobs_done_o == good_q);
      if (busy_o) assert (given_q - good_q <= 2 ** $bits(tag_t) && taken_q <= count_q);
      if (take_o) assert (index_o == taken_q);
      if (dut.skips) assert (empty_q && !bad_q && good_q == job_q);
      if (valid_o) assert (!bad_q && !empty_q && good_q >= after_q && given_q == job_q + 1'b1);
      if (done_o)
        case (error_o)
          q8mm_regs__error_e__none: assert (good_q == count_q && !any_failed_q);
          q8mm_regs__error_e__aborted: assert (aborted_q && good_q < count_q);
          q8mm_regs__error_e__bad_size: assert (bad_q && good_q == job_q && !any_failed_q);
          default: assert (any_failed_q && good_q == failed_q);
        endcase
    end

  assign cover_o = rst_ni && done_o ? {
    error_o == q8mm_regs__error_e__none && good_q == 3,
    error_o == q8mm_regs__error_e__read_error && good_q == 1 && given_q == 3,
    error_o == q8mm_regs__error_e__aborted && good_q == 1,
    error_o == q8mm_regs__error_e__bad_size && good_q == 2
  } : '0;
endmodule
