// Rows x Cols float32 adders: a + b, ties to even.
//
// Latency 6, a new input every cycle, no backpressure. Valid bits are a thermometer code of columns.
// a may be any float32. Without AnyFloat, b must be zero, infinite, NaN or between 2^-100 and 2^100
// in magnitude, as every block term is. No sum then overflows, and none is subnormal unless it is
// a itself, which passes through as if it had a hidden bit.
module q8mm_add
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter bit AnyFloat = 1'b0
) (
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic  [Cols-1:0] valid_i,
    input  word_t            a_i    [Cols][Rows],
    input  word_t            b_i    [Cols][Rows],
    output logic  [Cols-1:0] valid_o,
    output word_t            sum_o  [Cols][Rows]
);
  typedef word_t lanes_t[Cols][Rows];

  // Significands have a carry bit above them, then 24 bits, then guard, round and sticky bits.
  localparam int unsigned GuardBits = 3;
  localparam int unsigned FreeBits = 32 - 1 - 24 - GuardBits;
  localparam word_t MaxGap = 31;

  function automatic word_t significand(word_t float, word_t normal_if_set);
    word_t hidden = (float & normal_if_set) == 0 ? 0 : HiddenBit;
    return (float & (HiddenBit - 1) | hidden) << GuardBits;
  endfunction

  // A subnormal has the scale of the smallest normal.
  function automatic word_t scale_of(word_t float);
    return AnyFloat && exponent(float) == 0 ? 1 : exponent(float);
  endfunction

  logic [5:0][Cols-1:0] valid_q;
  always_ff @(posedge clk_i) valid_q <= rst_ni ? {valid_q[4:0], valid_i} : '0;
  assign valid_o = valid_q[5];

  struct {lanes_t big, little, gap;} ordered_q;

  // An infinity or NaN is always the big operand. With the widest gap it passes through.
  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && valid_i[c]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin : order
        automatic word_t a = a_i[c][r], b = b_i[c][r];
        automatic word_t swap = magnitude(a) > magnitude(b) ? 0 : a ^ b;
        automatic word_t lead = scale_of(a) - scale_of(b), distance = lead >= SignBit ? -lead : lead;
        automatic word_t special = ((a & Infinity) == Infinity ? MaxGap : 0)
            | ((b & Infinity) == Infinity ? MaxGap : 0);
        ordered_q.gap[c][r] <= (((distance & 32'hff & ~MaxGap) != 0 ? MaxGap : distance)
            | special) & MaxGap;
        ordered_q.big[c][r] <= a ^ swap;
        ordered_q.little[c][r] <= b ^ swap;
      end

  struct {lanes_t big, little, head;} aligned_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && valid_q[0][c]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin : align
        automatic word_t big = ordered_q.big[c][r], little = ordered_q.little[c][r];
        automatic word_t gap = ordered_q.gap[c][r] & MaxGap, smaller = significand(little, Infinity);
        automatic word_t lost = smaller & ~(32'hffff_ffff << gap);
        automatic word_t subtract = (big ^ little) >= SignBit ? HeadSubtract : 0;
        automatic word_t invalid = (little & Infinity) == Infinity ? subtract : 0;
        aligned_q.big[c][r] <= significand(big, AnyFloat ? Infinity : ~SignBit)
            | (invalid != 0 ? QuietBit << GuardBits : 0);
        aligned_q.little[c][r] <= smaller >> gap | (lost != 0 ? 1 : 0);
        aligned_q.head[c][r] <= big & SignBit | scale_of(big) << FractionBits | subtract;
      end

  lanes_t total_q, total_head_q;

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      total_q      <= '{default: '0};
      total_head_q <= '{default: '0};
    end else
      for (int unsigned c = 0; c < Cols && valid_q[1][c]; c++)
        for (int unsigned r = 0; r < Rows; r++) begin : add
          automatic word_t big = aligned_q.big[c][r], little = aligned_q.little[c][r];
          automatic word_t head = aligned_q.head[c][r];
          total_q[c][r]      <= ((head & HeadSubtract) != 0 ? big - little : big + little) << FreeBits;
          total_head_q[c][r] <= head;
        end

  lanes_t normal, normal_head;

  q8mm_normalize #(
      .Rows(Rows),
      .Cols(Cols)
  ) u_normalize (
      .clk_i,
      .rst_ni,
      .valid_i(valid_q[3:2]),
      .value_i(total_q),
      .head_i (total_head_q),
      .value_o(normal),
      .head_o (normal_head)
  );

  // The hidden bit, and any carry out of the rounding, add into the exponent.
  always_ff @(posedge clk_i)
    if (!rst_ni) sum_o <= '{default: '0};
    else
      for (int unsigned c = 0; c < Cols && valid_q[4][c]; c++)
        for (int unsigned r = 0; r < Rows; r++) begin : round
          automatic word_t head = normal_head[c][r], value = normal[c][r];
          automatic word_t scale = (head & Infinity) - ((head & HeadShift) << FractionBits);
          automatic word_t size = magnitude(scale + round_off(value >> 1, 7));
          automatic word_t zero = (head & HeadSubtract) != 0 ? 0 : head & SignBit;
          if (AnyFloat) begin
            // A subnormal sum is exact.
            if (scale >= SignBit) size = value >> 8 >> ((head & HeadShift) - exponent(head));
            else if (size > Infinity && (head & Infinity) != Infinity) size = Infinity;
          end
          sum_o[c][r] <= value < SignBit ? zero : head & SignBit | size;
        end
endmodule
