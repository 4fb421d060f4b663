// Moves each significand left until its top bit is set, and notes the distance in its head.
// A zero stays zero.
//
// Latency 2, a new input every cycle. valid_i[s] is a thermometer code of the columns of stage s.
module q8mm_normalize
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8
) (
    input  logic                  clk_i,
    input  logic                  rst_ni,
    input  logic  [1:0][Cols-1:0] valid_i,
    input  word_t                 value_i[Cols][Rows],
    input  word_t                 head_i [Cols][Rows],
    output word_t                 value_o[Cols][Rows],
    output word_t                 head_o [Cols][Rows]
);
  typedef word_t lanes_t[Cols][Rows];

  // `bits` if that many leading bits are zero, else 0.
  function automatic word_t slack(word_t value, int unsigned bits);
    return value >> (32 - bits) == 0 ? bits : 0;
  endfunction

  function automatic word_t take_up(word_t value, int unsigned bits);
    return value >> (32 - bits) == 0 ? value << bits : value;
  endfunction

  struct {lanes_t value, head;} coarse_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && valid_i[0][c]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin : coarse
        automatic word_t value = value_i[c][r], by16 = take_up(value, 16);
        coarse_q.value[c][r] <= take_up(by16, 8);
        coarse_q.head[c][r]  <= head_i[c][r] | slack(value, 16) | slack(by16, 8);
      end

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      value_o <= '{default: '0};
      head_o  <= '{default: '0};
    end else
      for (int unsigned c = 0; c < Cols && valid_i[1][c]; c++)
        for (int unsigned r = 0; r < Rows; r++) begin : fine
          automatic word_t value = coarse_q.value[c][r], by4 = take_up(value, 4), by2 = take_up(by4, 2);
          value_o[c][r] <= take_up(by2, 1);
          head_o[c][r]  <= coarse_q.head[c][r] | slack(value, 4) | slack(by4, 2) | slack(by2, 1);
        end
endmodule
