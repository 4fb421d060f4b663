// Rows x Cols float32 adders: a + b, ties to even.
//
//   Stage      Does
//   order      Finds the operand of the larger magnitude, and the gap between the exponents
//   align      Moves the other's significand right by the gap
//   add        Adds or subtracts
//   normalize  See q8mm_normalize
//   round      Rounds and packs
//
// A new input every cycle, no backpressure. Only the first cols_i * Rows lanes run.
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
    parameter  int unsigned Rows     = 8,
    parameter  int unsigned Cols     = 8,
    parameter  bit          AnyFloat = 1'b0,
    localparam int unsigned Lanes    = Rows * Cols,
    localparam type         cols_t   = logic [$clog2(Cols+1)-1:0]
) (
    input  logic  clk_i,
    input  logic  rst_ni,
    input  cols_t cols_i,
    input  word_t a_i   [Lanes],
    input  word_t b_i   [Lanes],
    output cols_t soon_o,         // the next cycle's cols_o
    output cols_t cols_o,
    output word_t sum_o [Lanes]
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

  struct {word_t big[Lanes], little[Lanes], gap[Lanes];} ordered_q;

  // Of two equal magnitudes the positive one is big, so that x - x is +0.
  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_i * Rows; l++) begin : order
      automatic word_t a = a_i[l], b = b_i[l];
      automatic word_t swap = {a[30:0], !negative(a)} > {b[30:0], 1'b0} ? 0 : a ^ b;
      automatic word_t lead = weight(a) - weight(b), gap = low_bits(negative(lead) ? -lead : lead, 8);
      ordered_q.big[l]    <= a ^ swap;
      ordered_q.little[l] <= b ^ swap;
      ordered_q.gap[l]    <= gap >> GapBits != 0 ? low_bits('1, GapBits) : gap;
    end

  // `little` has the sign bit set if it is to be subtracted.
  struct {
    word_t big[Lanes], little[Lanes];
    head_t head[Lanes];
  } aligned_q;

  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_q[Align] * Rows; l++) begin : align
      automatic word_t big = ordered_q.big[l], gap = low_bits(ordered_q.gap[l], GapBits);
      automatic word_t little = significand_of(ordered_q.little[l]) << GuardBits;
      automatic word_t hidden = magnitude(big) != 0 ? HiddenBit : 0;
      aligned_q.big[l] <= (AnyFloat ? significand_of(big) : fraction(big) | hidden) << GuardBits;
      aligned_q.little[l] <= (big ^ ordered_q.little[l]) & SignBit | little >> gap | lost_bit(little, gap);
      aligned_q.head[l] <= '{
          exponent: exponent_t'(weight(big) + 1),  // that of the carry bit
          sign: negative(big),
          special: (big & Infinity) == Infinity,
          nan: magnitude(big) > Infinity,
          default: '0
      };
    end

  struct {
    word_t value[Lanes];
    head_t head[Lanes];
  } total_q;

  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_q[Add] * Rows; l++) begin : add
      automatic word_t little = aligned_q.little[l], subtract = negative(little) ? '1 : '0;
      total_q.value[l] <= aligned_q.big[l] + (little ^ subtract) + (little >> 31) << FreeBits;
      total_q.head[l]  <= aligned_q.head[l];
    end

  word_t normal[Lanes];
  head_t normal_head[Lanes];

  q8mm_normalize #(
      .Rows(Rows),
      .Cols(Cols)
  ) u_normalize (
      .clk_i,
      .cols_i (cols_q[Normalize+:NormalizeLatency]),
      .value_i(total_q.value),
      .head_i (total_q.head),
      .value_o(normal),
      .head_o (normal_head)
  );

  struct {word_t value[Lanes];} sum_q;

  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_q[Round] * Rows; l++)
      sum_q.value[l] <= to_float(normal_head[l], normal[l], AnyFloat);

  assign sum_o = sum_q.value;
endmodule
