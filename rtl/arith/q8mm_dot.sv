// Rows x Cols exact dot products of 32 int8 pairs.
//
// Latency 3, a new input every cycle, no backpressure. Valid bits are a thermometer code of columns.
module q8mm_dot
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8
) (
    input  logic              clk_i,
    input  logic              rst_ni,
    input  logic   [Cols-1:0] valid_i,
    input  quant_t            w_i    [Rows][BlockValues],
    input  quant_t            x_i    [Cols][BlockValues],
    output logic   [Cols-1:0] valid_o,
    output word_t             dot_o  [Cols][Rows]          // two's complement
);
  localparam int unsigned Parts = BlockValues / 4;
  // Two products sum to between -32512 and 32768. With this added they fit 16 unsigned bits,
  // so the tree needs no sign extension. The last stage takes it off again.
  localparam logic [15:0] PairBias = 16'h7f00;

  function automatic word_t biased(logic [15:0] pair);
    return {16'b0, pair + PairBias};
  endfunction

  logic [2:0][Cols-1:0] valid_q;
  always_ff @(posedge clk_i) valid_q <= rst_ni ? {valid_q[1:0], valid_i} : '0;
  assign valid_o = valid_q[2];

  struct {logic [15:0] value[Cols][Rows][BlockValues];} product_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && valid_i[c]; c++)
      for (int unsigned r = 0; r < Rows; r++)
        for (int unsigned k = 0; k < BlockValues; k++) product_q.value[c][r][k] <= w_i[r][k] * x_i[c][k];

  struct {word_t value[Cols][Rows][Parts];} part_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && valid_q[0][c]; c++)
      for (int unsigned r = 0; r < Rows; r++)
        for (int unsigned k = 0; k < Parts; k++) begin : add_fours
          automatic logic [15:0] left = product_q.value[c][r][k] + product_q.value[c][r][k+Parts];
          automatic logic [15:0] right = product_q.value[c][r][k+2*Parts]
              + product_q.value[c][r][k+3*Parts];
          part_q.value[c][r][k] <= biased(left) + biased(right);
        end

  always_ff @(posedge clk_i)
    if (!rst_ni) dot_o <= '{default: '0};
    else
      for (int unsigned c = 0; c < Cols && valid_q[1][c]; c++)
        for (int unsigned r = 0; r < Rows; r++) begin : add_parts
          automatic word_t sum = -(BlockValues / 2 * 32'(PairBias));
          for (int unsigned k = 0; k < Parts; k++) sum += part_q.value[c][r][k];
          dot_o[c][r] <= sum;
        end
endmodule
