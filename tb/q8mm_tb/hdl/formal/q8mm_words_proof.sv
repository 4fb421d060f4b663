// A read of a counter gives the half that it names, two cycles later. No simulation runs for long enough
// to put anything but 0 in the upper one.
module q8mm_words_proof
  import q8mm_pkg::*;
  import q8mm_regs_pkg::*;
  import q8mm_words_pkg::*;
(
    input  logic                                clk_i,
    input  logic                                busy_i,
    input  q8mm_regs__job__external__out_t      job_i,
    input  q8mm_regs__counters__external__out_t counters_i,
    input  q8mm_regs__table__external__out_t    table_i,
    input  count_t                              counts_i  [Counters],
    output logic [2:0]                          cover_o
);
  logic rst_ni = 1'b0, high_q;
  logic [1:0] read_q = '0;
  int unsigned word_q;
  count_t count_q;
  q8mm_regs__counters__external__in_t counters_o;

  q8mm_words dut (.*, .job_o(), .words_o(), .table_o(), .write_o());

  always_ff @(posedge clk_i) begin
    rst_ni  <= 1'b1;
    read_q  <= {read_q[0], rst_ni && counters_i.req && !counters_i.req_is_wr};
    word_q  <= 32'(counters_i.addr) / 4;
    count_q <= counts_i[word_q/2%Counters];
    high_q  <= word_q % 2 == 1;
  end

  always_comb
    if (rst_ni) begin
      assert (counters_o.rd_ack == read_q[1]);
      if (read_q[1] && !high_q) assert (counters_o.rd_data == count_q[31:0]);
      if (read_q[1] && high_q) assert (counters_o.rd_data == 32'(count_q >> 32));
    end

  assign cover_o = {3{read_q[1]}} & {read_q[0], high_q && counters_o.rd_data != 0, !high_q && counters_o.rd_data != 0};
endmodule
