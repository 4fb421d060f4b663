// The arithmetic units side by side, for arithmetic.cpp to stream cases through one of them.
module q8mm_arithmetic
  import q8mm_pkg::*;
#(
    parameter int unsigned Lanes = 16
) (
    input  logic         clk_i,
    input  logic         rst_ni,
    input  logic         round_twice_i,
    input  logic   [2:0] valid_i,  // add, scale, dot
    output logic   [2:0] valid_o,
    input  word_t        a_i     [1][Lanes],
    input  word_t        b_i     [1][Lanes],
    input  word_t        shared_i[1],
    input  quant_t       w_i     [Lanes][BlockValues],
    input  quant_t       x_i     [1][BlockValues],
    output word_t        sum_o   [1][Lanes],
    output word_t        term_o  [1][Lanes],
    output word_t        dot_o   [1][Lanes]
);
  q8mm_add #(.Rows(Lanes), .Cols(1)) u_add (.*, .valid_i(valid_i[0]), .valid_o(valid_o[0]));
  q8mm_scale #(.Rows(Lanes), .Cols(1)) u_scale (
      .*, .valid_i(valid_i[1]), .valid_o(valid_o[1]), .dot_i(a_i), .dw_i(b_i[0]), .dx_i(shared_i));
  q8mm_dot #(.Rows(Lanes), .Cols(1)) u_dot (.*, .valid_i(valid_i[2]), .valid_o(valid_o[2]));
endmodule
