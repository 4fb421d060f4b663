// Reads the job out of its words and judges it, for as long as the core is idle. Both then hold,
// so the host may write the next job while this one runs. Latency 1.
module q8mm_job
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter formats_t  Formats  = AllFormats,
    parameter features_t Features = AllFeatures
) (
    input  logic     clk_i,
    input  logic     idle_i,
    input  word_t    words_i[JobWords],
    output job_t     job_o,
    output verdict_t verdict_o
);
  // A matrix is three words: the halves of its address, and its stride.
  function automatic matrix_t matrix(int unsigned at);
    return '{addr: addr_t'({words_i[at+1], words_i[at]}), stride: words_i[at+2]};
  endfunction

  function automatic logic misplaced(int unsigned at, word_t alignment);
    return words_i[at+1] >> (AddrWidth - 32) != 0 || ((words_i[at] | words_i[at+2]) & (alignment - 1)) != 0;
  endfunction

  function automatic logic oversize(word_t size);
    return size / MaxSize != 0 && size != MaxSize;
  endfunction

  always_ff @(posedge clk_i)
    if (idle_i) begin
      automatic word_t m = words_i[JobM], n = words_i[JobN], k = words_i[JobK],
          ggml_type = words_i[JobFormat];
      // Written so that synthesis sees which formats and features cannot occur.
      automatic format_e format = Formats == 1 << Q8_0 ? Q8_0 : format_e'(ggml_type[5:0]);
      automatic features_t mode = features_t'(words_i[JobMode]) & Features;

      job_o <= '{
          sums: matrix(JobSumsMatrix),
          addend: matrix(JobAddendMatrix),
          w_size: words_i[JobWSize],
          w: matrix(JobWMatrix),
          x: matrix(JobXMatrix),
          y: matrix(JobYMatrix),
          m: size_t'(m),
          n: size_t'(n),
          blocks: k == 0 ? 1 : size_t'(k / BlockValues),
          mode: k == 0 ? mode & ~features_t'(1 << ModeSparse) : mode,
          w_format: format,
          x_format: OffsetFormats[format] ? Q8_1 : Q8_0,
          no_blocks: k == 0
      };
      verdict_o <= '{
          bad_size: oversize(m) || oversize(n) || oversize(k) || k % BlockValues != 0,
          bad_address: misplaced(JobWMatrix, 2) || misplaced(JobXMatrix, 2)
              || misplaced(JobYMatrix, mode[ModeQuantize] ? 2 : FloatBytes)
              || mode[ModeSparse] && words_i[JobWMatrix] % FloatBytes != 0
              || mode[ModeSums] && misplaced(JobSumsMatrix, FloatBytes)
              || mode[ModeAdd] && misplaced(JobAddendMatrix, FloatBytes),
          bad_format: ggml_type / $bits(formats_t) != 0 || !Formats[ggml_type[5:0]],
          bad_mode: words_i[JobMode] != word_t'(mode) || mode[ModeSparse] && format != Q8_0
              || mode[ModeQuantize] && n % BlockValues != 0,
          empty: m == 0 || n == 0
      };
    end
endmodule
