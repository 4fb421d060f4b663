// Moves each value left until its top bit is set, and notes the distance in its head, whose shift
// must be 0. A zero stays zero.
//
//   Stage   Moves by
//   coarse  16 and 8
//   fine    4, 2 and 1
//
// A new input every cycle, no backpressure. Only the first cols_i columns run.
package q8mm_normalize_pkg;
  localparam int unsigned NormalizeLatency = 2;
endpackage

module q8mm_normalize
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
  import q8mm_normalize_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter type numbers_t = logic,  // a struct of `word_t value[Cols][Rows]` and `head_t head[Cols][Rows]`
    localparam type cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic                         clk_i,
    input  cols_t [NormalizeLatency-1:0] cols_i,  // for each stage
    input  numbers_t                     numbers_i,
    output numbers_t                     normal_o
);
  // `bits` if that many leading bits are zero, else 0.
  function automatic word_t slack(word_t value, int unsigned bits);
    return value >> 32 - bits == 0 ? bits : 0;
  endfunction

  function automatic word_t take_up(word_t value, int unsigned bits);
    return value >> 32 - bits == 0 ? value << bits : value;
  endfunction

  // The shift is a head's lowest field.
  function automatic head_t noting(head_t head, word_t shift);
    return head | shift;
  endfunction

  numbers_t coarse_q;

  task automatic coarse();
    for (int unsigned c = 0; c < Cols && c < cols_i[0]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t value = numbers_i.value[c][r], by16 = take_up(value, 16);
        coarse_q.value[c][r] <= take_up(by16, 8);
        coarse_q.head[c][r]  <= noting(numbers_i.head[c][r], slack(value, 16) | slack(by16, 8));
      end
  endtask

  always_ff @(posedge clk_i) coarse();

  task automatic fine();
    for (int unsigned c = 0; c < Cols && c < cols_i[1]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t value = coarse_q.value[c][r], by4 = take_up(value, 4), by2 = take_up(by4, 2);
        normal_o.value[c][r] <= take_up(by2, 1);
        normal_o.head[c][r]  <= noting(coarse_q.head[c][r], slack(value, 4) | slack(by4, 2) | slack(by2, 1));
      end
  endtask

  always_ff @(posedge clk_i) fine();
endmodule
