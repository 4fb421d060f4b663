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
    input  segment_t         seeds_i[Cols],
    output logic             seeds_free_o,
    output logic  [Cols-1:0] valid_o,
    input  step_t            leaving_i,
    output word_t            sum_o [Cols][Rows]
);
  typedef word_t lanes_t[Cols][Rows];
  typedef logic [index_width(Subtiles)-1:0] index_t;

  logic [1:0][Cols-1:0] valid_q;
  step_t step_q;

  always_ff @(posedge clk_i) begin
    valid_q <= rst_ni ? {valid_q[0], soon_i} : '0;
    step_q  <= entering_i;
  end

  assign seeds_free_o = step_q.seeded && valid_q[0][0] && step_q.first && step_q.last_row;

  // The read address is registered, so a read in the cycle of the write gets the new sums.
  (* ram_style = "block" *) lanes_t ram[Subtiles];

  always_ff @(posedge clk_i) if (valid_o != 0) ram[index_t'(leaving_i.sum)] <= sum_o;

  lanes_t sum_q, term_q;

  // A mask, and not a choice of 0, so that synthesis keeps this register apart from the RAM's own.
  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      sum_q  <= '{default: '0};
      term_q <= '{default: '0};
    end else
      for (int unsigned c = 0; c < Cols && valid_q[0][c]; c++) begin : fetch
        automatic word_t keep = {32{!step_q.first}};
        for (int unsigned r = 0; r < Rows; r++) begin
          sum_q[c][r]  <= ram[index_t'(step_q.sum)][c][r] & keep;
          term_q[c][r] <= term_i[c][r];
        end
        if (step_q.first && step_q.seeded)
          for (int unsigned r = 0; r < Rows; r++) sum_q[c][r] <= seeds_i[c][32'(step_q.row)/Rows*Rows+r];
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
