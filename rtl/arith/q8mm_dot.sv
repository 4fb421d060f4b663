// Rows x Cols exact dot products of 32 pairs of integers.
//
//   Stage     Does
//   multiply  32 products; with Wide, 16 sums of two, as a pair of DSPs gives them
//   fours     8 sums of four
//   total     Their sum
//
// A new input every cycle, no backpressure. Only the first cols_i columns run.
// The operands are sign-extended int8. With Wide, w has up to 15 bits and x up to 9, as long as a
// sum of four products fits 24.
package q8mm_dot_pkg;
  localparam int unsigned DotLatency = 3;

  typedef logic signed [31:0] integer_t;

  // The low `bits` of a word, in two's complement.
  function automatic integer_t signed_bits(logic [31:0] word, int unsigned bits);
    return signed'(word << 32 - bits) >>> 32 - bits;
  endfunction

  // The low word of a product is the same without signs, and so it simulates in half the time.
  function automatic integer_t product(integer_t a, integer_t b);
    return unsigned'(a) * unsigned'(b);
  endfunction
endpackage

module q8mm_dot
  import q8mm_format_pkg::*;
  import q8mm_dot_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter bit Wide = 1'b0,
    parameter bit PackProducts = 1'b0,  // two rows share each 27 x 18 multiplier, unless Wide
    parameter type lanes_t = logic,  // a struct of `word_t of[Cols][Rows]`
    parameter type operands_t = logic,  // a struct of `integer_t w[BlockValues][Rows], x[Cols][BlockValues]`
    localparam type cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic      clk_i,
    input  logic      rst_ni,
    input  cols_t     cols_i,
    input  operands_t operands_i,
    output cols_t     cols_o,
    output lanes_t    dot_o        // two's complement
);
  typedef enum {
    Fours = 1,
    Total
  } stage_e;

  localparam int unsigned WeightBits = Wide ? 15 : 8;
  localparam int unsigned PartBits = Wide ? 24 : 18;
  localparam int unsigned Parts = BlockValues / 4;

  // The columns at the input of each stage after the first, and at the output.
  cols_t [DotLatency:1] cols_q;
  assign cols_o = cols_q[DotLatency];
  always_ff @(posedge clk_i) cols_q <= rst_ni ? {cols_q[DotLatency-1:1], cols_i} : '0;

  function automatic integer_t four(integer_t a, integer_t b, integer_t c, integer_t d);
    return (a + b) + (c + d);
  endfunction

  struct {integer_t of[Cols][Parts][Rows];} parts_q;

  if (PackProducts && !Wide && Rows > 1) begin : g_packed
    // The odd row's weight lies PartBits above the even row's, and so do its products and their sum.
    typedef logic signed [2*PartBits-1:0] pair_t;

    struct {pair_t of[Cols][BlockValues][Rows/2];} products_q;

    always_ff @(posedge clk_i)
      for (int unsigned c = 0; c < Cols && c < cols_i; c++)
        for (int unsigned k = 0; k < BlockValues; k++)
          for (int unsigned r = 0; r < Rows / 2; r++) begin : multiply
            automatic logic signed [7:0] even = 8'(operands_i.w[k][2*r]), odd = 8'(operands_i.w[k][2*r+1]);
            automatic logic signed [26:0] w = (27'(odd) <<< PartBits) + 27'(even);
            products_q.of[c][k][r] <= pair_t'(w) * pair_t'(signed'(8'(operands_i.x[c][k])));
          end

    // A negative sum of the even row has borrowed one from the odd row's.
    always_ff @(posedge clk_i)
      for (int unsigned c = 0; c < Cols && c < cols_q[Fours]; c++)
        for (int unsigned p = 0; p < Parts; p++)
          for (int unsigned r = 0; r < Rows / 2; r++) begin : fours
            automatic pair_t both = (products_q.of[c][4*p][r] + products_q.of[c][4*p+1][r])
                + (products_q.of[c][4*p+2][r] + products_q.of[c][4*p+3][r]);
            parts_q.of[c][p][2*r]   <= signed_bits(32'(both), PartBits);
            parts_q.of[c][p][2*r+1] <= signed_bits(32'(both[PartBits+:PartBits]) + 32'(both[PartBits-1]), PartBits);
          end
  end else begin : g_single
    localparam int unsigned Together = Wide ? 2 : 1;  // products in a register
    localparam int unsigned Each = 4 / Together;  // registers in a part

    struct {integer_t of[Cols][Parts][Each][Rows];} products_q;

    task automatic multiply();
      static integer_t w[BlockValues][Rows];  // or a simulator would clear it at each call
      integer_t x, next_x;
      for (int unsigned k = 0; k < BlockValues; k++)
        for (int unsigned r = 0; r < Rows; r++) w[k][r] = signed_bits(operands_i.w[k][r], WeightBits);
      for (int unsigned c = 0; c < Cols && c < cols_i; c++)
        for (int unsigned p = 0; p < Parts; p++)
          for (int unsigned i = 0; i < Each; i++) begin
            x = operands_i.x[c][4*p+i];
            next_x = Wide ? operands_i.x[c][4*p+2+i%2] : 0;
            for (int unsigned r = 0; r < Rows; r++)
              products_q.of[c][p][i][r] <= product(w[4*p+i][r], x) + product(w[4*p+2+i%2][r], next_x);
          end
    endtask

    always_ff @(posedge clk_i) if (cols_i != 0) multiply();

    task automatic fours();
      for (int unsigned c = 0; c < Cols && c < cols_q[Fours]; c++)
        for (int unsigned p = 0; p < Parts; p++)
          for (int unsigned r = 0; r < Rows; r++) begin
            integer_t sum = products_q.of[c][p][0][r] + products_q.of[c][p][1][r];
            if (!Wide) sum = sum + products_q.of[c][p][Each-2][r] + products_q.of[c][p][Each-1][r];
            parts_q.of[c][p][r] <= signed_bits(sum, PartBits);
          end
    endtask

    always_ff @(posedge clk_i) fours();
  end

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && c < cols_q[Total]; c++)
      for (int unsigned r = 0; r < Rows; r++)
        dot_o.of[c][r] <= four(parts_q.of[c][0][r], parts_q.of[c][1][r], parts_q.of[c][2][r], parts_q.of[c][3][r])
            + four(parts_q.of[c][4][r], parts_q.of[c][5][r], parts_q.of[c][6][r], parts_q.of[c][7][r]);
endmodule
