// Reads a job out of its words and judges it. Both hold until the next take_i, so the host may write
// the next job, or the queue read it, while this one is being scheduled. Latency 1.
module q8mm_job
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_regs_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter formats_t Formats  = AllFormats,
    parameter modes_t   Features = AllModes
) (
    input  logic                clk_i,
    input  logic                take_i,
    input  segment_t            words_i,   // the job's registers, then zeros
    input  logic                unread_i,  // the words could not be read
    input  size_t               index_i,   // in the queue
    output job_t                job_o,
    output size_t               after_o,
    output logic                empty_o,
    output q8mm_regs__error_e_e error_o    // why it cannot run
);
  // A matrix is three words: the halves of its address, and its stride.
  function automatic matrix_t matrix(int unsigned at);
    return '{addr: addr_t'({words_i[at+1], words_i[at]}), stride: words_i[at+2]};
  endfunction

  function automatic logic misplaced(int unsigned at, word_t alignment);
    return too_high(words_i[at+1]) || ((words_i[at] | words_i[at+2]) & (alignment - 1)) != 0;
  endfunction

  localparam formats_t Quantized = activations(Formats);

  // Whether the fields of a mode rule each other out.
  function automatic logic contradicts(modes_t mode);
    y_format_e named = y_format_e'(mode[ModeYFormat+:YFormatBits]);
    return mode[ModeStream] && (mode[ModeSums] || mode[ModeSparse])
        || mode[ModeAdd] && mode[ModeScale] || mode[ModeLookup] && mode[ModeExp]
        || mode[ModeAddendColumn] && !mode[ModeAdd] && !mode[ModeScale] || mode[ModeFactorColumn] && !mode[ModeMul]
        || reduction(mode) != ReduceNone && (!mode[ModeStream] || mode[ModeQuantize] || &reduction(mode))
        || named != YFormatQ80 && (!mode[ModeQuantize] || &named || !Quantized[y_format(mode)])
        || y_format(mode) == Q8_K && !mode[ModeStream];
  endfunction

  typedef struct packed {
    logic unread;
    logic descriptor;
    logic size;
    logic address;
    logic format;
    logic mode;
  } bad_t;

  bad_t bad_q;

  always_ff @(posedge clk_i)
    if (take_i) begin
      automatic word_t m = words_i[JobM], n = words_i[JobN], k = words_i[JobK];
      automatic word_t ggml_type = words_i[JobFormat];
      automatic logic known = ggml_type / $bits(formats_t) == 0 && Formats[ggml_type%$bits(formats_t)];
      // Written so that synthesis sees which formats and features cannot occur.
      automatic format_e format = known && Formats != 1 << Q8_0 ? format_e'(ggml_type) : Q8_0;
      automatic modes_t mode = modes_t'(words_i[JobMode]) & Features;

      job_o <= '{
          floats: {matrix(JobFactorMatrix), matrix(JobAddendMatrix), matrix(JobSumsMatrix)},
          epsilon: words_i[JobEpsilon],
          w_size: words_i[JobWSize],
          w: matrix(JobWMatrix),
          x: matrix(JobXMatrix),
          y: matrix(JobYMatrix),
          m: size_t'(m),
          n: size_t'(n),
          blocks: k == 0 ? 1 : size_t'(k / BlockValues),
          mode: k == 0 ? mode & ~modes_t'(1 << ModeSparse) : mode,
          format: format,
          no_blocks: k == 0,
          tag: tag_t'(index_i)
      };
      after_o <= size_t'(words_i[JobAfter]);
      empty_o <= m == 0 || n == 0;
      bad_q <= '{
          unread: unread_i,
          descriptor: words_i[JobAfter] > 32'(index_i) || words_i[PanelRows-1:JobWords] != 0,
          size: oversize(m) || oversize(n) || oversize(k) || k % BlockValues != 0
              || describe(format).is_super && k / BlockValues % SuperBlocks != 0,
          address: misplaced(JobWMatrix, describe(format).bytes % 2 != 0 ? 1 : 2) || misplaced(JobXMatrix, 2)
              || misplaced(JobYMatrix, mode[ModeQuantize] ? 2 : FloatBytes)
              || mode[ModeSparse] && words_i[JobWMatrix] % FloatBytes != 0
              || (mode[ModeSums] || mode[ModeStream]) && misplaced(JobSumsMatrix, FloatBytes)
              || (mode[ModeAdd] || mode[ModeScale]) && misplaced(JobAddendMatrix, FloatBytes)
              || mode[ModeMul] && misplaced(JobFactorMatrix, FloatBytes),
          format: !known,
          mode: words_i[JobMode] != word_t'(mode) || contradicts(mode) || mode[ModeSparse] && format != Q8_0
              || mode[ModeStream] && k != 0 || mode[ModeQuantize] && n % BlockValues != 0
              || y_format(mode) == Q8_K && n / BlockValues % SuperBlocks != 0
      };
    end

  always_comb
    if (bad_q.unread) error_o = q8mm_regs__error_e__read_error;
    else if (bad_q.descriptor) error_o = q8mm_regs__error_e__bad_descriptor;
    else if (bad_q.size) error_o = q8mm_regs__error_e__bad_size;
    else if (bad_q.address) error_o = q8mm_regs__error_e__bad_address;
    else if (bad_q.format) error_o = q8mm_regs__error_e__bad_format;
    else if (bad_q.mode) error_o = q8mm_regs__error_e__bad_mode;
    else error_o = q8mm_regs__error_e__none;
endmodule
