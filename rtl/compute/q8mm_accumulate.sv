// The running sums of one column: a RAM, and the adders that add a term to each sum.
//
// Latency SumLatency, a new input every cycle, no backpressure. The caller names the sum as each
// term goes in and again as it comes out, and leaves SumLatency cycles between terms of one sum.
module q8mm_accumulate
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows  = 8,
    parameter int unsigned Depth = 256
) (
    input  logic  clk_i,
    input  logic  rst_ni,
    input  logic  no_blocks_i,   // the terms are void
    input  logic  valid_i,
    input  word_t term_i[Rows],
    input  step_t entering_i,
    input  step_t leaving_i,
    output logic  valid_o,
    output word_t sum_o [Rows]
);
  typedef logic [index_width(Depth)-1:0] index_t;
  typedef logic [Rows-1:0][31:0] sums_t;

  function automatic sums_t pack(word_t sums[Rows]);
    for (int unsigned r = 0; r < Rows; r++) begin
      /*verilator unroll_full*/
      pack[r] = sums[r];
    end
  endfunction

  sums_t ram[Depth], read_q;
  word_t waiting_q[Rows], term_q[Rows], sum_q[Rows];
  logic [1:0] valid_q;
  logic first_q;

  always_ff @(posedge clk_i) valid_q <= rst_ni ? {valid_q[0], valid_i} : '0;

  // A read in the cycle of the write gets the new sum.
  always_ff @(posedge clk_i) begin
    automatic index_t to = index_t'(leaving_i.sum), from = index_t'(entering_i.sum);
    if (valid_o) ram[to] <= pack(sum_o);
    if (valid_i) begin
      if (valid_o && from == to) read_q <= pack(sum_o);
      else read_q <= ram[from];
      first_q   <= entering_i.first;
      waiting_q <= term_i;
    end
  end

  always_ff @(posedge clk_i)
    if (valid_q[0]) begin : fetch
      automatic word_t sum[Rows];
      for (int unsigned r = 0; r < Rows; r++) begin
        /*verilator unroll_full*/
        sum[r] = read_q[r];
      end
      if (first_q) sum_q <= '{default: '0};
      else sum_q <= sum;
      // Adding -0 changes no float.
      if (no_blocks_i) term_q <= '{default: q8mm_float_pkg::SignBit};
      else term_q <= waiting_q;
    end

  q8mm_add #(
      .Lanes(Rows)
  ) u_add (
      .clk_i,
      .rst_ni,
      .valid_i(valid_q[1]),
      .a_i    (sum_q),
      .b_i    (term_q),
      .valid_o,
      .sum_o
  );
endmodule
