// Rows x Cols float32 adders: a + b, ties to even.
//
//   Stage      Does
//   order      Finds the operand of the larger magnitude, and the gap between the exponents
//   align      Moves the other's significand right by the gap
//   add        Adds or subtracts
//   normalize  See q8mm_normalize
//   round      Rounds and packs
//
// A new input every cycle, no backpressure. Only the first cols_i columns run.
// a may be any float32. Without AnyFloat, b must be zero, infinite, NaN or between 2^-100 and 2^100
// in magnitude, as a term with fp16 scales is. No sum then overflows, and none is subnormal unless
// it is a itself, which passes through as if it had a hidden bit.
package q8mm_add_pkg;
  localparam int unsigned AddLatency = 4 + q8mm_normalize_pkg::NormalizeLatency;
endpackage

module q8mm_add
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
  import q8mm_normalize_pkg::*;
  import q8mm_add_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter bit AnyFloat = 1'b0,
    parameter type lanes_t = logic,  // a struct of `word_t of[Cols][Rows]`
    localparam type cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic   clk_i,
    input  logic   rst_ni,
    input  cols_t  cols_i,
    input  lanes_t a_i,
    input  lanes_t b_i,
    output cols_t  soon_o,  // the next cycle's cols_o
    output cols_t  cols_o,
    output lanes_t sum_o
);
  typedef enum {
    Align = 1,
    Add,
    Normalize,
    Round = 3 + NormalizeLatency
  } stage_e;

  // Significands have a carry bit above them, then 24 bits, then guard, round and sticky bits.
  localparam int unsigned GuardBits = 3;
  localparam int unsigned FreeBits = 32 - 1 - 24 - GuardBits;
  localparam int unsigned GapBits = 5;

  // The columns at the input of each stage after the first, and at the output.
  cols_t [AddLatency:1] cols_q;
  assign {cols_o, soon_o} = cols_q[AddLatency-:2];
  always_ff @(posedge clk_i) cols_q <= rst_ni ? {cols_q[AddLatency-1:1], cols_i} : '0;

  function automatic word_t weight(word_t float);
    return AnyFloat ? weight_of(float) : exponent(float);
  endfunction

  struct {word_t big[Cols][Rows], little[Cols][Rows], gap[Cols][Rows];} ordered_q;

  // Of two equal magnitudes the positive one is big, so that x - x is +0.
  task automatic order();
    for (int unsigned c = 0; c < Cols && c < cols_i; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t a = a_i.of[c][r], b = b_i.of[c][r];
        word_t swap = {a[30:0], !negative(a)} > {b[30:0], 1'b0} ? 0 : a ^ b;
        word_t lead = weight(a) - weight(b), gap = low_bits(negative(lead) ? -lead : lead, 8);
        ordered_q.big[c][r]    <= a ^ swap;
        ordered_q.little[c][r] <= b ^ swap;
        ordered_q.gap[c][r]    <= gap >> GapBits != 0 ? low_bits('1, GapBits) : gap;
      end
  endtask

  always_ff @(posedge clk_i) order();

  // `little` has the sign bit set if it is to be subtracted.
  struct {
    word_t big[Cols][Rows], little[Cols][Rows];
    head_t head[Cols][Rows];
  } aligned_q;

  task automatic align();
    for (int unsigned c = 0; c < Cols && c < cols_q[Align]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t big = ordered_q.big[c][r], gap = low_bits(ordered_q.gap[c][r], GapBits);
        word_t little = significand_of(ordered_q.little[c][r]) << GuardBits;
        word_t hidden = magnitude(big) != 0 ? HiddenBit : 0;
        aligned_q.big[c][r] <= (AnyFloat ? significand_of(big) : fraction(big) | hidden) << GuardBits;
        aligned_q.little[c][r] <= (big ^ ordered_q.little[c][r]) & SignBit | little >> gap | lost_bit(little, gap);
        aligned_q.head[c][r] <= '{
            exponent: exponent_t'(weight(big) + 1),  // that of the carry bit
            sign: negative(big),
            special: (big & Infinity) == Infinity,
            nan: magnitude(big) > Infinity,
            default: '0
        };
      end
  endtask

  always_ff @(posedge clk_i) align();

  typedef struct {
    word_t value[Cols][Rows];
    head_t head[Cols][Rows];
  } numbers_t;

  numbers_t total_q, normal;

  task automatic add();
    for (int unsigned c = 0; c < Cols && c < cols_q[Add]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t little = aligned_q.little[c][r], subtract = negative(little) ? '1 : '0;
        total_q.value[c][r] <= aligned_q.big[c][r] + (little ^ subtract) + (little >> 31) << FreeBits;
        total_q.head[c][r]  <= aligned_q.head[c][r];
      end
  endtask

  always_ff @(posedge clk_i) add();

  q8mm_normalize #(
      .Rows     (Rows),
      .Cols     (Cols),
      .numbers_t(numbers_t)
  ) u_normalize (
      .clk_i,
      .cols_i   (cols_q[Normalize+:NormalizeLatency]),
      .numbers_i(total_q),
      .normal_o (normal)
  );

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && c < cols_q[Round]; c++)
      for (int unsigned r = 0; r < Rows; r++)
        sum_o.of[c][r] <= to_float(normal.head[c][r], normal.value[c][r], AnyFloat);
endmodule
