// The life of a job: it is checked, run and ended.
//
// The datapath is held in reset between jobs, so no error or abort can leave state behind.
// To end a job early, halt_o stops new bursts, and the reset waits until the bus is quiet.
module q8mm_control
  import q8mm_pkg::*;
  import q8mm_regs_pkg::*;
(
    input  logic                clk_i,
    input  logic                rst_ni,
    input  logic                start_i,
    input  logic                abort_i,
    input  verdict_t            verdict_i,
    input  report_t             report_i,
    output logic                run_o,
    output logic                halt_o,
    output logic                started_o,
    output logic                busy_o,
    output logic                done_o,
    output q8mm_regs__error_e_e error_o
);
  typedef enum logic [2:0] {
    Idle,
    Check,
    Run,
    Halt,
    Done
  } state_e;

  state_e state_q;

  assign started_o = !busy_o && start_i;
  assign done_o    = state_q == Done;

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      state_q <= Idle;
      busy_o  <= 1'b0;
      run_o   <= 1'b0;
      halt_o  <= 1'b0;
      error_o <= q8mm_regs__error_e__none;
    end else
      case (state_q)
        Idle:
        if (start_i) begin
          state_q <= Check;
          busy_o  <= 1'b1;
          error_o <= q8mm_regs__error_e__none;
        end
        Check: begin
          if (verdict_i.bad_size) error_o <= q8mm_regs__error_e__bad_size;
          else if (verdict_i.bad_address) error_o <= q8mm_regs__error_e__bad_address;
          else if (verdict_i.bad_format) error_o <= q8mm_regs__error_e__bad_format;
          else if (verdict_i.bad_mode) error_o <= q8mm_regs__error_e__bad_mode;
          state_q <= verdict_i == '0 ? Run : Done;
          run_o   <= verdict_i == '0;
        end
        Run:
        if (report_i.read_error || report_i.write_error || report_i.bad_stream || abort_i) begin
          if (report_i.read_error) error_o <= q8mm_regs__error_e__read_error;
          else if (report_i.write_error) error_o <= q8mm_regs__error_e__write_error;
          else if (report_i.bad_stream) error_o <= q8mm_regs__error_e__bad_stream;
          else error_o <= q8mm_regs__error_e__aborted;
          state_q <= Halt;
          halt_o  <= 1'b1;
        end else if (report_i.stored && report_i.reads_quiet && report_i.writes_quiet) state_q <= Done;
        Halt: if (report_i.reads_quiet && report_i.writes_quiet) state_q <= Done;
        default: begin
          state_q <= Idle;
          busy_o  <= 1'b0;
          run_o   <= 1'b0;
          halt_o  <= 1'b0;
        end
      endcase
endmodule
