// Lanes float32 adders: a + b, ties to even.
//
// Latency 6, a new input every cycle, no backpressure.
// a may be any float32. b must be zero, infinite, NaN or between 2^-100 and 2^100 in magnitude,
// as every block term is. No sum then overflows, and none is subnormal unless it is a itself,
// which passes through as if it had a hidden bit.
module q8mm_add
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
#(
    parameter int unsigned Lanes = 8
) (
    input  logic  clk_i,
    input  logic  rst_ni,
    input  logic  valid_i,
    input  word_t a_i    [Lanes],
    input  word_t b_i    [Lanes],
    output logic  valid_o,
    output word_t sum_o  [Lanes]
);
  // Significands have a carry bit above them, then 24 bits, then guard, round and sticky bits.
  localparam int unsigned GuardBits = 3;
  localparam int unsigned FreeBits = 32 - 1 - 24 - GuardBits;
  localparam word_t MaxGap = 31;

  function automatic word_t significand(word_t float);
    return magnitude(float) == 0 ? 0 : (float & (HiddenBit - 1) | HiddenBit) << GuardBits;
  endfunction

  logic [5:0] valid_q;
  always_ff @(posedge clk_i) valid_q <= rst_ni ? {valid_q[4:0], valid_i} : '0;
  assign valid_o = valid_q[5];

  word_t big_q[Lanes], little_q[Lanes];

  always_ff @(posedge clk_i)
    if (valid_i) begin : order
      automatic word_t big[Lanes], little[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        automatic word_t a = a_i[i], b = b_i[i];
        big[i]    = magnitude(a) > magnitude(b) ? a : b;
        little[i] = magnitude(a) > magnitude(b) ? b : a;
      end
      big_q    <= big;
      little_q <= little;
    end

  word_t larger_q[Lanes], aligned_q[Lanes], aligned_head_q[Lanes];

  // An infinity or NaN is always the big operand. It passes through, with nothing added to it.
  always_ff @(posedge clk_i)
    if (valid_q[0]) begin : align
      automatic word_t larger[Lanes], aligned[Lanes], head[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        automatic word_t big = big_q[i], little = little_q[i];
        automatic word_t distance = exponent(big) - exponent(little);
        automatic word_t gap = (distance > MaxGap ? MaxGap : distance) & MaxGap;
        automatic word_t smaller = (big & Infinity) == Infinity ? 0 : significand(little);
        automatic word_t lost = smaller & ~(32'hffff_ffff << gap);
        automatic word_t subtract = (big ^ little) >= SignBit ? HeadSubtract : 0;
        automatic word_t invalid = (little & Infinity) == Infinity ? subtract : 0;
        larger[i]  = significand(big) | (invalid != 0 ? QuietBit << GuardBits : 0);
        aligned[i] = smaller >> gap | (lost != 0 ? 1 : 0);
        head[i]    = big & (SignBit | Infinity) | subtract;
      end
      larger_q       <= larger;
      aligned_q      <= aligned;
      aligned_head_q <= head;
    end

  word_t total_q[Lanes], total_head_q[Lanes];

  always_ff @(posedge clk_i)
    if (valid_q[1]) begin : add
      automatic word_t total[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        automatic word_t larger = larger_q[i], aligned = aligned_q[i];
        total[i] = ((aligned_head_q[i] & HeadSubtract) != 0 ? larger - aligned : larger + aligned) << FreeBits;
      end
      total_q      <= total;
      total_head_q <= aligned_head_q;
    end

  word_t normal[Lanes], normal_head[Lanes];

  q8mm_normalize #(
      .Lanes(Lanes)
  ) u_normalize (
      .clk_i,
      .valid_i(valid_q[3:2]),
      .value_i(total_q),
      .head_i (total_head_q),
      .value_o(normal),
      .head_o (normal_head)
  );

  // The hidden bit, and any carry out of the rounding, add into the exponent.
  always_ff @(posedge clk_i)
    if (valid_q[4]) begin : round
      automatic word_t sum[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        automatic word_t head = normal_head[i], value = normal[i];
        automatic word_t scale = (head & Infinity) - ((head & HeadShift) << FractionBits);
        automatic word_t size = magnitude(scale + round_off(value >> 1, 7));
        automatic word_t zero = (head & HeadSubtract) != 0 ? 0 : head & SignBit;
        sum[i] = value < SignBit ? zero : head & SignBit | size;
      end
      sum_o <= sum;
    end
endmodule
