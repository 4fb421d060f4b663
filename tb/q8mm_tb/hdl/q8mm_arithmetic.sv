// The arithmetic units side by side, for arithmetic.cpp to stream cases through one of them.
// Each has a clock of its own, so that the others cost no time.
module q8mm_arithmetic
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned Lanes = 16
) (
    input  logic   [6:0] clk_i,  // add, scale, dot, plus, multiply, divide, quantize
    input  logic         rst_ni,
    input  logic         round_twice_i,
    input  logic   [6:0] valid_i,
    output logic   [6:0] valid_o,
    input  word_t        a_i     [1][Lanes],
    input  word_t        b_i     [1][Lanes],
    input  word_t        shared_i[1],
    input  quant_t       w_i     [Lanes][BlockValues],
    input  quant_t       x_i     [1][BlockValues],
    output word_t        sum_o   [1][Lanes],
    output word_t        term_o  [1][Lanes],
    output word_t        dot_o   [1][Lanes],
    output word_t        any_sum_o[1][Lanes],
    output word_t        product_o,
    output word_t        quotient_o,
    output logic [271:0] block_o
);
  q8mm_add #(.Rows(Lanes), .Cols(1)) u_add (.*, .clk_i(clk_i[0]), .valid_i(valid_i[0]), .valid_o(valid_o[0]));
  q8mm_scale #(.Rows(Lanes), .Cols(1)) u_scale (
      .*, .clk_i(clk_i[1]), .valid_i(valid_i[1]), .valid_o(valid_o[1]), .dot_i(a_i), .dw_i(b_i[0]), .dx_i(shared_i));
  q8mm_dot #(.Rows(Lanes), .Cols(1)) u_dot (.*, .clk_i(clk_i[2]), .valid_i(valid_i[2]), .valid_o(valid_o[2]));
  q8mm_add #(.Rows(Lanes), .Cols(1), .AnyFloat(1'b1)) u_plus (
      .*, .clk_i(clk_i[3]), .valid_i(valid_i[3]), .valid_o(valid_o[3]), .sum_o(any_sum_o));
  q8mm_multiply u_multiply (
      .*, .clk_i(clk_i[4]), .valid_i(valid_i[4]), .valid_o(valid_o[4]), .a_i(a_i[0][0]), .b_i(b_i[0][0]));
  q8mm_divide u_divide (
      .*, .clk_i(clk_i[5]), .valid_i(valid_i[5]), .valid_o(valid_o[5]), .a_i(a_i[0][0]), .b_i(b_i[0][0]));
  q8mm_quantize #(.Lanes(4)) u_quantize (
      .rst_ni, .clk_i(clk_i[6]), .valid_i(valid_i[6]), .valid_o(valid_o[6]),
      .x_i({a_i[0][3], a_i[0][2], a_i[0][1], a_i[0][0]}), .quants_o(block_o[271:16]), .scale_o(block_o[15:0]));
endmodule
