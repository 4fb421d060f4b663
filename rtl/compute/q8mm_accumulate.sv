// The running sums of a tile: a RAM of subtiles, and the adders that add a term to each sum.
//
// Latency SumLatency from soon_i, which comes a cycle before the terms. There is no backpressure.
// The caller names the subtile with soon_i and again with valid_o, and leaves SumLatency cycles
// between the steps of one subtile.
module q8mm_accumulate
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned Subtiles = 256
) (
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic  [Cols-1:0] soon_i,
    input  step_t            entering_i,
    input  word_t            term_i[Cols][Rows],
    output logic  [Cols-1:0] valid_o,
    input  step_t            leaving_i,
    output word_t            sum_o [Cols][Rows]
);
  typedef word_t lanes_t[Cols][Rows];
  typedef logic [index_width(Subtiles)-1:0] index_t;

  logic [1:0][Cols-1:0] valid_q;
  logic first_q;

  always_ff @(posedge clk_i) begin
    valid_q <= rst_ni ? {valid_q[0], soon_i} : '0;
    first_q <= entering_i.first;
  end

  // The read address is registered, so a read in the cycle of the write gets the new sums.
  lanes_t ram[Subtiles];
  index_t from_q;

  always_ff @(posedge clk_i) begin
    if (valid_o != 0) ram[index_t'(leaving_i.sum)] <= sum_o;
    from_q <= index_t'(entering_i.sum);
  end

  lanes_t sum_q, term_q;

  always_ff @(posedge clk_i)
    if (valid_q[0] != 0) begin
      if (first_q) sum_q <= '{default: '0};
      else sum_q <= ram[from_q];
      term_q <= term_i;
    end

  q8mm_add #(
      .Rows(Rows),
      .Cols(Cols)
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
