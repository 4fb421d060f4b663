// The life of a job: takes it from the registers, checks it, runs it and ends it.
//
// The datapath is held in reset between jobs, so no error or abort can leave state behind.
// To end a job early, halt_o stops new bursts, and the reset waits until the bus is quiet.
module q8mm_control
  import q8mm_pkg::*;
  import q8mm_regs_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter formats_t Formats = AllFormats
) (
    input  logic                clk_i,
    input  logic                rst_ni,
    input  logic                start_i,
    input  logic                abort_i,
    input  word_t               words_i[JobWords],
    output job_t                job_o,
    output logic                run_o,
    output logic                halt_o,
    input  logic                stored_i,       // the last result has gone to the writer
    input  logic                quiet_i,        // nothing is in flight on the bus
    input  logic                read_error_i,
    input  logic                write_error_i,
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
  logic bad_size_q, bad_address_q, bad_format_q, empty_q;

  assign started_o = state_q == Idle && start_i;
  assign busy_o    = state_q != Idle;
  assign done_o    = state_q == Done;

  // A matrix is three words: the halves of its address, and its stride.
  function automatic matrix_t matrix(int unsigned at);
    return '{addr: addr_t'({words_i[at+1], words_i[at]}), stride: words_i[at+2]};
  endfunction

  function automatic logic misplaced(int unsigned at, word_t alignment);
    return words_i[at+1] >> (AddrWidth - 32) != 0 || ((words_i[at] | words_i[at+2]) & (alignment - 1)) != 0;
  endfunction

  always_ff @(posedge clk_i)
    if (started_o) begin : take_job
      automatic word_t m = words_i[JobM], n = words_i[JobN], k = words_i[JobK], ggml_type = words_i[JobFormat];
      // Written so that synthesis sees which formats cannot occur.
      automatic format_e format = Formats == 1 << Q8_0 ? Q8_0 : format_e'(ggml_type[3:0]);
      job_o <= '{
          w: matrix(JobWMatrix),
          x: matrix(JobXMatrix),
          y: matrix(JobYMatrix),
          m: size_t'(m),
          n: size_t'(n),
          blocks: k == 0 ? 1 : size_t'(k / BlockValues),
          w_format: format,
          x_format: OffsetFormats[format] ? Q8_1 : Q8_0,
          no_blocks: k == 0
      };
      empty_q <= m == 0 || n == 0;
      bad_size_q <= m > MaxSize || n > MaxSize || k > MaxSize || k % BlockValues != 0;
      bad_format_q <= ggml_type >= $bits(formats_t) || !Formats[ggml_type[3:0]];
      bad_address_q <= misplaced(JobWMatrix, 2) || misplaced(JobXMatrix, 2) || misplaced(JobYMatrix, FloatBytes);
    end

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      state_q <= Idle;
      run_o   <= 1'b0;
      halt_o  <= 1'b0;
      error_o <= q8mm_regs__error_e__none;
    end else
      case (state_q)
        Idle:
        if (started_o) begin
          state_q <= Check;
          error_o <= q8mm_regs__error_e__none;
        end
        Check: begin
          automatic logic runs = !(bad_size_q || bad_address_q || bad_format_q || empty_q);
          if (bad_size_q) error_o <= q8mm_regs__error_e__bad_size;
          else if (bad_address_q) error_o <= q8mm_regs__error_e__bad_address;
          else if (bad_format_q) error_o <= q8mm_regs__error_e__bad_format;
          state_q <= runs ? Run : Done;
          run_o   <= runs;
        end
        Run:
        if (read_error_i || write_error_i || abort_i) begin
          error_o <= read_error_i ? q8mm_regs__error_e__read_error
              : write_error_i ? q8mm_regs__error_e__write_error : q8mm_regs__error_e__aborted;
          state_q <= Halt;
          halt_o  <= 1'b1;
        end else if (stored_i && quiet_i) state_q <= Done;
        Halt: if (quiet_i) state_q <= Done;
        default: begin
          state_q <= Idle;
          run_o   <= 1'b0;
          halt_o  <= 1'b0;
        end
      endcase
endmodule
