// Turns the blocks of a step into the integers and scales that the lanes multiply.
//
// The scale of each sub-block of a superblock is folded into its weights. On a step of minimums the
// lanes multiply the 16 sums of x by the minimums instead, each sum as a low and a high byte.
// The quants come out in another order. A dot product does not mind, as it is the same for both.
package q8mm_operands_pkg;
  localparam int unsigned OperandsLatency = 1;
endpackage

module q8mm_operands
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_dot_pkg::integer_t;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter formats_t Formats = AllFormats,
    parameter type operands_t = logic,  // a struct of `integer_t w[BlockValues][Rows], x[Cols][BlockValues]`
    parameter type sides_t = logic,  // a struct of `word_t w[Rows], x[Cols]`
    localparam type cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic      clk_i,
    input  logic      rst_ni,
    input  term_e     term_i,
    input  cols_t     cols_i,
    input  logic      minimums_i,
    input  block_t    w_i       [Rows],
    input  block_t    x_i       [Cols],
    input  w_header_t w_header_i[Rows],
    input  x_header_t x_header_i[Cols],
    output cols_t     cols_o,
    output operands_t operands_o,
    output sides_t    sides_o  // the offsets, above the scales
);
  localparam bit HasSupers = has_supers(Formats);
  localparam bit HasMinimums = has_term(Formats, WithMinimums);
  localparam int unsigned Words = BlockValues / 4;
  localparam int unsigned SuperQuantBits = 6;

  // The low `bits` of a word, in two's complement.
  function automatic integer_t signed_bits(word_t word, int unsigned bits);
    return signed'(word << 32 - bits) >>> 32 - bits;
  endfunction

  always_ff @(posedge clk_i) cols_o <= rst_ni ? cols_i : '0;

  always_ff @(posedge clk_i)
    if (cols_i != 0) begin : widen
      automatic word_t words[Words][Rows];
      for (int unsigned r = 0; r < Rows; r++) begin
        for (int unsigned i = 0; i < Words; i++) words[i][r] = w_i[r].quants[i];
        sides_o.w[r] <= {w_i[r].offset, w_i[r].scale};
      end
      if (HasMinimums && minimums_i)
        for (int unsigned r = 0; r < Rows; r++) begin
          sides_o.w[r] <= 32'(w_i[r].offset) ^ q8mm_float_pkg::HalfSignBit;
          for (int unsigned i = 0; i < Words; i++)
            for (int unsigned b = 0; b < 4; b++)
              operands_o.w[b*Words+i][r] <= 32'(w_header_i[r].minimums[i]) << b % 2 * 8;
        end
      else if (HasSupers && is_partial(term_i)) begin : fold
        automatic word_t scales[Words/2][Rows];
        for (int unsigned r = 0; r < Rows; r++)
          for (int unsigned i = 0; i < Words / 2; i++) scales[i][r] = w_header_i[r].scales[4*i+:4];
        for (int unsigned b = 0; b < 4; b++)
          for (int unsigned i = 0; i < Words; i++)
            for (int unsigned r = 0; r < Rows; r++)
              operands_o.w[b*Words+i][r] <= signed_bits(words[i][r] >> 8 * b, SuperQuantBits)
                  * signed_bits(scales[i/2][r] >> 8 * (i % 2 * 2 + b / 2), 8);
      end else
        for (int unsigned b = 0; b < 4; b++)
          for (int unsigned i = 0; i < Words; i++)
            for (int unsigned r = 0; r < Rows; r++) operands_o.w[b*Words+i][r] <= signed_bits(words[i][r] >> 8 * b, 8);

      for (int unsigned c = 0; c < Cols && c < cols_i; c++) begin : activations
        sides_o.x[c] <= {x_i[c].offset, x_i[c].scale};
        if (HasMinimums && minimums_i)
          for (int unsigned half = 0; half < 2; half++)
            for (int unsigned i = 0; i < Words; i++) begin
              automatic word_t sums = x_header_i[c].sums[2*i+:2];
              operands_o.x[c][2*half*Words+i]     <= sums >> 16 * half & 32'hff;
              operands_o.x[c][(2*half+1)*Words+i] <= signed_bits(sums >> 16 * half + 8, 8);
            end
        else
          for (int unsigned b = 0; b < 4; b++)
            for (int unsigned i = 0; i < Words; i++) operands_o.x[c][b*Words+i] <= signed_bits(x_i[c].quants[i] >> 8 * b, 8);
      end
    end
endmodule
