// Moves each value left until its top bit is set, and notes the distance in its head, whose shift
// must be 0. A zero stays zero.
//
//   Stage   Moves by
//   coarse  16 and 8
//   fine    4, 2 and 1
//
// A new input every cycle, no backpressure. Only the first cols_i * Rows lanes run.
package q8mm_normalize_pkg;
  localparam int unsigned NormalizeLatency = 2;
endpackage

module q8mm_normalize
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
  import q8mm_normalize_pkg::*;
#(
    parameter  int unsigned Rows   = 8,
    parameter  int unsigned Cols   = 8,
    localparam int unsigned Lanes  = Rows * Cols,
    localparam type         cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic                         clk_i,
    input  cols_t [NormalizeLatency-1:0] cols_i,          // for each stage
    input  word_t                        value_i[Lanes],
    input  head_t                        head_i [Lanes],
    output word_t                        value_o[Lanes],
    output head_t                        head_o [Lanes]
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

  struct {
    word_t value[Lanes];
    head_t head[Lanes];
  } coarse_q, fine_q;

  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_i[0] * Rows; l++) begin : coarse
      automatic word_t value = value_i[l], by16 = take_up(value, 16);
      coarse_q.value[l] <= take_up(by16, 8);
      coarse_q.head[l]  <= noting(head_i[l], slack(value, 16) | slack(by16, 8));
    end

  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_i[1] * Rows; l++) begin : fine
      automatic word_t value = coarse_q.value[l], by4 = take_up(value, 4), by2 = take_up(by4, 2);
      fine_q.value[l] <= take_up(by2, 1);
      fine_q.head[l]  <= noting(coarse_q.head[l], slack(value, 4) | slack(by4, 2) | slack(by2, 1));
    end

  assign value_o = fine_q.value;
  assign head_o  = fine_q.head;
endmodule
