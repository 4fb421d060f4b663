// The groups of words behind the register block: the job, the counters and the table.
//
// Each answers within two cycles of its request. The table cannot be written while busy.
module q8mm_words
  import q8mm_pkg::*;
  import q8mm_regs_pkg::*;
  import q8mm_words_pkg::*;
(
    input  logic                                clk_i,
    input  logic                                rst_ni,
    input  logic                                busy_i,
    input  q8mm_regs__job__external__out_t      job_i,
    output q8mm_regs__job__external__in_t       job_o,
    output word_t                               words_o [JobWords],
    input  q8mm_regs__counters__external__out_t counters_i,
    output q8mm_regs__counters__external__in_t  counters_o,
    input  count_t                              counts_i[Counters],
    input  q8mm_regs__table__external__out_t    table_i,
    output q8mm_regs__table__external__in_t     table_o,
    output table_write_t                        write_o
);
  q8mm_regs__job__external__out_t job_q;
  q8mm_regs__counters__external__out_t counters_q;

  always_ff @(posedge clk_i) begin
    job_q      <= job_i;
    counters_q <= counters_i;
    if (!rst_ni) {job_q.req, counters_q.req} <= '0;
  end

  logic [$clog2(JobWords)-1:0] word;
  logic [$clog2(Counters)-1:0] counter;
  logic high_half;

  assign word = job_q.addr[2+:$bits(word)];
  assign {counter, high_half} = counters_q.addr[2+:$bits(counter)+1];

  always_ff @(posedge clk_i)
    if (!rst_ni) words_o <= '{default: '0};
    else if (job_q.req && job_q.req_is_wr)
      for (int unsigned i = 0; i < JobWords; i++) begin
        automatic word_t data = job_q.wr_data & (i == JobMode ? word_t'(AllModes) : '1);
        for (int unsigned b = 0; b < 32; b += 8)
          if (i == 32'(word) && job_q.wr_biten[b]) words_o[i][b+:8] <= data[b+:8];
      end

  always_ff @(posedge clk_i) begin
    job_o.rd_ack <= rst_ni && job_q.req && !job_q.req_is_wr;
    job_o.wr_ack <= rst_ni && job_q.req && job_q.req_is_wr;
    if (job_q.req) job_o.rd_data <= words_o[word];
  end

  always_ff @(posedge clk_i) begin
    counters_o.rd_ack <= rst_ni && counters_q.req && !counters_q.req_is_wr;
    counters_o.wr_ack <= rst_ni && counters_q.req && counters_q.req_is_wr;
    if (counters_q.req) counters_o.rd_data <= word_t'(counts_i[counter] >> (high_half ? 32 : 0));
  end

  always_ff @(posedge clk_i) begin
    table_o <= '{rd_ack: 1'b0, rd_data: '0, wr_ack: rst_ni && table_i.req};
    write_o <= '{
        valid: rst_ni && table_i.req && !busy_i,
        word: table_i.addr[2+:8],
        strobe: {table_i.wr_biten[24], table_i.wr_biten[16], table_i.wr_biten[8], table_i.wr_biten[0]},
        data: table_i.wr_data
    };
  end
endmodule
