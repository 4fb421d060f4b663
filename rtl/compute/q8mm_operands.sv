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
  import q8mm_dot_pkg::*;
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
    input  logic      new_x_i,           // or else x_i and minimums_i are as on the last step
    input  batch_t    w_i,
    input  batch_t    x_i,
    input  w_header_t w_header_i[Rows],
    input  x_header_t x_header_i[Cols],
    output cols_t     cols_o,
    output operands_t operands_o,
    output sides_t    sides_o            // the offsets, above the scales
);
  localparam bit HasSupers = has_supers(Formats);
  localparam bit HasMinimums = has_term(Formats, WithMinimums);
  localparam int unsigned Words = BlockValues / 4;
  localparam int unsigned SuperQuantBits = 6;

  always_ff @(posedge clk_i) cols_o <= rst_ni ? cols_i : '0;

  function automatic integer_t byte_of(word_t word, int unsigned b, int unsigned bits);
    return signed'(word << 32 - 8 * b - bits) >>> 32 - bits;
  endfunction

  // Byte b of word i becomes operand b * Words + i. The words are transposed by way of a plain copy,
  // as only that simulates as vector code.
  task automatic take_weights();
    word_t rows[Rows][Words], words[Words][Rows];
    for (int unsigned r = 0; r < Rows; r++) for (int unsigned i = 0; i < Words; i++) rows[r][i] = w_i.of[r].quants[i];
    for (int unsigned r = 0; r < Rows; r++) sides_o.w[r] <= {w_i.of[r].offset, w_i.of[r].scale};
    for (int unsigned r = 0; r < Rows; r++) for (int unsigned i = 0; i < Words; i++) words[i][r] = rows[r][i];
    if (HasSupers && is_partial(term_i)) begin
      // Two neighbouring quants share a scale, so a word of scales serves two words of quants.
      word_t scales[Words/2][Rows];
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < Words / 2; i++)
        for (int unsigned r = 0; r < Rows; r++) scales[i][r] = w_header_i[r].scales[4*i+:4];
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < Words; i++)
        for (int unsigned r = 0; r < Rows; r++) begin
          word_t quants = words[i][r];
          integer_t even = byte_of(scales[i/2][r], i % 2 * 2, 8), odd = byte_of(scales[i/2][r], i % 2 * 2 + 1, 8);
          operands_o.w[i][r]         <= product(byte_of(quants, 0, SuperQuantBits), even);
          operands_o.w[Words+i][r]   <= product(byte_of(quants, 1, SuperQuantBits), even);
          operands_o.w[2*Words+i][r] <= product(byte_of(quants, 2, SuperQuantBits), odd);
          operands_o.w[3*Words+i][r] <= product(byte_of(quants, 3, SuperQuantBits), odd);
        end
    end else
      for (int unsigned i = 0; i < Words; i++)
        for (int unsigned b = 0; b < 4; b++)
          for (int unsigned r = 0; r < Rows; r++) operands_o.w[b*Words+i][r] <= byte_of(words[i][r], b, 8);
  endtask

  // Their term is subtracted, so their scale is -dmin.
  task automatic take_minimums();
    for (int unsigned r = 0; r < Rows; r++)
      sides_o.w[r] <= {w_i.of[r].offset, w_i.of[r].offset ^ 16'(q8mm_float_pkg::HalfSignBit)};
    begin /*verilator unroll_full*/
      for (int unsigned i = 0; i < Words; i++) begin
        word_t minimums[Rows];
        for (int unsigned r = 0; r < Rows; r++) minimums[r] = 32'(w_header_i[r].minimums[i]);
        for (int unsigned b = 0; b < 4; b++)
          for (int unsigned r = 0; r < Rows; r++) operands_o.w[b*Words+i][r] <= minimums[r] << b % 2 * 8;
      end
    end
  endtask

  // The low byte of a sum has no sign.
  task automatic take_activations(logic are_sums);
    for (int unsigned c = 0; c < Cols && c < cols_i; c++) begin
      word_t words[Words];
      if (are_sums) for (int unsigned i = 0; i < Words; i++) words[i] = x_header_i[c].sums[2*i+:2];
      else for (int unsigned i = 0; i < Words; i++) words[i] = x_i.of[c].quants[i];
      for (int unsigned b = 0; b < 4; b++) begin
        word_t ninth = are_sums && b % 2 == 0 ? 0 : 32'h100;
        for (int unsigned i = 0; i < Words; i++)
          operands_o.x[c][b*Words+i] <= signed_bits(words[i] >> 8 * b & 32'hff | words[i] >> 8 * b << 1 & ninth, 9);
      end
      sides_o.x[c] <= {x_i.of[c].offset, x_i.of[c].scale};
    end
  endtask

  always_ff @(posedge clk_i)
    if (cols_i != 0) begin
      if (HasMinimums && minimums_i) take_minimums();
      else take_weights();
      if (new_x_i) take_activations(HasMinimums && minimums_i);
    end
endmodule
