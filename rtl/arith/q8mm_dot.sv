// Rows x Cols exact dot products of 32 pairs of integers.
//
//   Stage     Does
//   multiply  32 products
//   fours     8 sums of four
//   total     Their sum
//
// A new input every cycle, no backpressure. Only the first cols_i columns run.
// The operands are sign-extended, and synthesis keeps only the bits that differ.
package q8mm_dot_pkg;
  localparam int unsigned DotLatency = 3;

  typedef logic signed [31:0] integer_t;
endpackage

module q8mm_dot
  import q8mm_format_pkg::*;
  import q8mm_dot_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter type lanes_t = logic,  // a struct of `word_t of[Cols][Rows]`
    parameter type operands_t = logic,  // a struct of `integer_t w[BlockValues][Rows], x[Cols][BlockValues]`
    localparam type cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic      clk_i,
    input  logic      rst_ni,
    input  cols_t     cols_i,
    input  operands_t operands_i,
    output cols_t     cols_o,
    output lanes_t    dot_o
);
  typedef enum {
    Fours = 1,
    Total
  } stage_e;

  localparam int unsigned Parts = BlockValues / 4;

  // The columns at the input of each stage after the first, and at the output.
  cols_t [DotLatency:1] cols_q;
  assign cols_o = cols_q[DotLatency];
  always_ff @(posedge clk_i) cols_q <= rst_ni ? {cols_q[DotLatency-1:1], cols_i} : '0;

  function automatic integer_t four(integer_t a, integer_t b, integer_t c, integer_t d);
    return (a + b) + (c + d);
  endfunction

  struct {integer_t value[Cols][BlockValues][Rows];} product_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && c < cols_i; c++)
      for (int unsigned k = 0; k < BlockValues; k++)
        for (int unsigned r = 0; r < Rows; r++) product_q.value[c][k][r] <= operands_i.w[k][r] * operands_i.x[c][k];

  struct {integer_t value[Parts][Cols][Rows];} part_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && c < cols_q[Fours]; c++)
      for (int unsigned k = 0; k < Parts; k++)
        for (int unsigned r = 0; r < Rows; r++)
          part_q.value[k][c][r] <= four(product_q.value[c][k][r], product_q.value[c][k+Parts][r],
                                            product_q.value[c][k+2*Parts][r], product_q.value[c][k+3*Parts][r]);

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && c < cols_q[Total]; c++)
      for (int unsigned r = 0; r < Rows; r++)
        dot_o.of[c][r] <= four(part_q.value[0][c][r], part_q.value[1][c][r], part_q.value[2][c][r], part_q.value[3][c][r])
            + four(part_q.value[4][c][r], part_q.value[5][c][r], part_q.value[6][c][r], part_q.value[7][c][r]);
endmodule
