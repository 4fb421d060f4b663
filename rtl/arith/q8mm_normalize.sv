// Moves each significand left until its top bit is set, and notes the distance in its head.
// A zero stays zero.
//
// Latency 2, a new input every cycle. valid_i[s] says that stage s has an input.
module q8mm_normalize
  import q8mm_pkg::*;
#(
    parameter int unsigned Lanes = 8
) (
    input  logic       clk_i,
    input  logic [1:0] valid_i,
    input  word_t      value_i[Lanes],
    input  word_t      head_i [Lanes],
    output word_t      value_o[Lanes],
    output word_t      head_o [Lanes]
);
  // `bits` if that many leading bits are zero, else 0.
  function automatic word_t slack(word_t value, int unsigned bits);
    return value >> (32 - bits) == 0 ? bits : 0;
  endfunction

  function automatic word_t take_up(word_t value, int unsigned bits);
    return value >> (32 - bits) == 0 ? value << bits : value;
  endfunction

  word_t value_q[Lanes], head_q[Lanes];

  always_ff @(posedge clk_i)
    if (valid_i[0]) begin : coarse
      automatic word_t value[Lanes], head[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        automatic word_t by16 = take_up(value_i[i], 16);
        value[i] = take_up(by16, 8);
        head[i]  = head_i[i] | slack(value_i[i], 16) | slack(by16, 8);
      end
      value_q <= value;
      head_q  <= head;
    end

  always_ff @(posedge clk_i)
    if (valid_i[1]) begin : fine
      automatic word_t value[Lanes], head[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        automatic word_t by4 = take_up(value_q[i], 4);
        automatic word_t by2 = take_up(by4, 2);
        value[i] = take_up(by2, 1);
        head[i]  = head_q[i] | slack(value_q[i], 4) | slack(by4, 2) | slack(by2, 1);
      end
      value_o <= value;
      head_o  <= head;
    end
endmodule
