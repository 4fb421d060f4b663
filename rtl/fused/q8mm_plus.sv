// a + b on Lanes floats of any kind: the array's adder, with subnormals and overflow.
//
// Latency AddLatency, a new input every cycle, no backpressure.
module q8mm_plus
  import q8mm_pkg::*;
#(
    parameter int unsigned Lanes = 4
) (
    input  logic              clk_i,
    input  logic              rst_ni,
    input  logic              valid_i,
    input  word_t [Lanes-1:0] a_i,
    input  word_t [Lanes-1:0] b_i,
    output logic              valid_o,
    output word_t [Lanes-1:0] sum_o
);
  typedef struct {word_t of[1][Lanes];} lanes_t;

  lanes_t a, b, sum;
  logic unused_soon;

  always_comb for (int unsigned i = 0; i < Lanes; i++) {a.of[0][i], b.of[0][i]} = {a_i[i], b_i[i]};
  always_comb for (int unsigned i = 0; i < Lanes; i++) sum_o[i] = sum.of[0][i];

  q8mm_add #(
      .Rows    (Lanes),
      .Cols    (1),
      .AnyFloat(1'b1),
      .lanes_t (lanes_t)
  ) u_add (
      .clk_i,
      .rst_ni,
      .cols_i(valid_i),
      .a_i   (a),
      .b_i   (b),
      .soon_o(unused_soon),
      .cols_o(valid_o),
      .sum_o (sum)
  );
endmodule
