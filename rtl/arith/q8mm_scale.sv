// Lanes block terms: float32(dot) * (dw * dx), rounded once, or with round_twice_i
// (float32(dot) * dw) * dx, as Q4_0 has it. All lanes share dx.
//
// Latency 7, a new input every cycle, no backpressure. round_twice_i must be steady.
// |dot| is at most 2^19. A finite term is then zero or between 2^-48 and 2^51.
module q8mm_scale
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
#(
    parameter int unsigned Lanes = 8
) (
    input  logic  clk_i,
    input  logic  rst_ni,
    input  logic  round_twice_i,
    input  logic  valid_i,
    input  word_t dot_i        [Lanes],  // two's complement
    input  word_t dw_i         [Lanes],  // fp16 in the low half
    input  word_t dx_i,
    output logic  valid_o,
    output word_t term_o       [Lanes]
);
  localparam word_t DotMask = (1 << 20) - 1;
  localparam word_t SignificandMask = 2 * HalfHiddenBit - 1;
  // The second product is taken in two parts, each of which fits an 18 x 18 multiplier.
  localparam int unsigned LowBits = 13;
  localparam word_t LowMask = (1 << LowBits) - 1;
  localparam word_t ProductTopBit = 1 << 27;
  // Turns the sum of two fp16 exponents into float32's, for a first product with bit 29 set,
  // less the one that the hidden bit adds.
  localparam word_t Rebias = FloatBias - 2 * (HalfBias + HalfFractionBits) + 29 + HalfFractionBits - 1;

  logic [6:0] valid_q;
  always_ff @(posedge clk_i) valid_q <= rst_ni ? {valid_q[5:0], valid_i} : '0;
  assign valid_o = valid_q[6];

  // dx is normalised once for all lanes, beside the first stages.
  logic [10:0] dx_q[5];
  logic [ 3:0] dx_shift_q;

  function automatic logic [3:0] leading_zeros(logic [10:0] significand);
    if (significand[10]) return 0;
    leading_zeros = 0;
    for (int unsigned b = 0; b < 10; b++) if (significand[b]) leading_zeros = 4'(10 - b);
  endfunction

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      dx_q[0]    <= 11'(half_significand(dx_i));
      dx_shift_q <= leading_zeros(11'(half_significand(dx_i)));
    end
    if (valid_q[0]) dx_q[1] <= dx_q[0] << dx_shift_q;
    if (valid_q[1]) dx_q[2] <= dx_q[1];
    if (valid_q[2]) dx_q[3] <= dx_q[2];
    if (valid_q[3]) dx_q[4] <= dx_q[3];
  end

  word_t size_q[Lanes], dw_q[Lanes], size_head_q[Lanes];

  always_ff @(posedge clk_i)
    if (valid_i) begin : split
      automatic word_t size[Lanes], dw[Lanes], head[Lanes];
      automatic word_t x = half_head(dx_i);
      for (int unsigned i = 0; i < Lanes; i++) begin
        automatic word_t dot = dot_i[i], w = half_head(dw_i[i]);
        size[i] = (dot >= SignBit ? -dot : dot) & DotMask;
        dw[i]   = half_significand(dw_i[i]);
        head[i] = (dot ^ w ^ x) & SignBit | (w & Infinity) + (x & Infinity) | (w | x) & (HeadNan | HeadSpecial);
      end
      size_q      <= size;
      dw_q        <= dw;
      size_head_q <= head;
    end

  word_t first_q[Lanes], first_head_q[Lanes];

  always_ff @(posedge clk_i)
    if (valid_q[0]) begin : times_dw
      automatic word_t first[Lanes], head[Lanes];
      automatic word_t rebias = (Rebias - 32'(dx_shift_q)) << FractionBits;
      for (int unsigned i = 0; i < Lanes; i++) begin
        first[i] = (size_q[i] & DotMask) * (dw_q[i] & SignificandMask) << 2;
        head[i]  = size_head_q[i] + rebias;
      end
      first_q      <= first;
      first_head_q <= head;
    end

  word_t normal[Lanes], normal_head[Lanes];

  q8mm_normalize #(
      .Lanes(Lanes)
  ) u_normalize (
      .clk_i,
      .valid_i(valid_q[2:1]),
      .value_i(first_q),
      .head_i (first_head_q),
      .value_o(normal),
      .head_o (normal_head)
  );

  word_t factor_q[Lanes], factor_head_q[Lanes];

  always_ff @(posedge clk_i)
    if (valid_q[3]) begin : first_rounding
      automatic word_t factor[Lanes], head[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        factor[i] = normal[i] >> 2;
        head[i]   = (normal_head[i] & ~HeadShift) - ((normal_head[i] & HeadShift) << FractionBits);
      end
      if (round_twice_i) for (int unsigned i = 0; i < Lanes; i++) factor[i] = round_off(factor[i], 6) << 6;
      factor_q      <= factor;
      factor_head_q <= head;
    end

  word_t high_q[Lanes], low_q[Lanes], second_head_q[Lanes];

  always_ff @(posedge clk_i)
    if (valid_q[4]) begin : times_dx
      automatic word_t high[Lanes], low[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        high[i] = (magnitude(factor_q[i]) >> LowBits) * 32'(dx_q[4]);
        low[i]  = (factor_q[i] & LowMask) * 32'(dx_q[4]);
      end
      high_q        <= high;
      low_q         <= low;
      second_head_q <= factor_head_q;
    end

  // The hidden bit, and any carry out of the rounding, add into the exponent.
  always_ff @(posedge clk_i)
    if (valid_q[5]) begin : round
      automatic word_t term[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        automatic word_t head = second_head_q[i], high = high_q[i], low = low_q[i];
        automatic word_t product = (high + (low >> LowBits) | ((low & LowMask) != 0 ? 1 : 0)) & (2 * ProductTopBit - 1);
        automatic word_t carry = product >= ProductTopBit ? HiddenBit : 0;
        automatic word_t value = product >= ProductTopBit ? product : product << 1;
        automatic word_t finite = high == 0 ? 0 : (head & Infinity) + carry + round_off(value, 4);
        automatic word_t special = Infinity | (high == 0 ? QuietBit : 0) | ((head & HeadNan) != 0 ? QuietBit : 0);
        term[i] = head & SignBit | magnitude((head & HeadSpecial) != 0 ? special : finite);
      end
      term_o <= term;
    end
endmodule
