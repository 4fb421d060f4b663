// Float layouts and the steps that the float units share.
//
// Every type here is 32 bits wide and every function is free of branches, so that a loop over
// lanes simulates as vector code (docs/speed.md). Synthesis removes the bits that are constant.
package q8mm_float_pkg;
  import q8mm_pkg::word_t;

  localparam word_t SignBit = 32'h8000_0000;
  localparam word_t Infinity = 32'h7f80_0000;
  localparam word_t QuietBit = 32'h0040_0000;
  localparam word_t HiddenBit = 32'h0080_0000;
  localparam int unsigned FractionBits = 23;
  localparam int unsigned FloatBias = 127;

  localparam word_t HalfSignBit = 32'h8000;
  localparam word_t HalfInfinity = 32'h7c00;
  localparam word_t HalfHiddenBit = 32'h0400;
  localparam int unsigned HalfFractionBits = 10;
  localparam int unsigned HalfBias = 15;

  // Between stages a float is a significand and a head. A head has the sign and the exponent
  // where a float32 has them, and these fields in place of the fraction.
  localparam word_t HeadShift = 32'h001f;  // how far the significand was moved left
  localparam word_t HeadNan = 32'h0020;  // an operand was NaN
  localparam word_t HeadSpecial = 32'h0040;  // an operand was NaN or infinite
  localparam word_t HeadSubtract = 32'h0080;  // the operands' signs differ
  localparam word_t HeadZero = 32'h0100;  // a factor was zero

  function automatic word_t magnitude(word_t float);
    return float & ~SignBit;
  endfunction

  function automatic word_t exponent(word_t float);
    return magnitude(float) >> FractionBits;
  endfunction

  function automatic word_t half_significand(word_t half);
    return half & (HalfHiddenBit - 1) | ((half & HalfInfinity) == 0 ? 0 : HalfHiddenBit);
  endfunction

  // The head of an fp16, with the exponent in fp16's own bias.
  function automatic word_t half_head(word_t half);
    word_t size = half & (HalfSignBit - 1);
    word_t biased = size < HalfHiddenBit ? 1 : size >> HalfFractionBits;
    return (half & HalfSignBit) << 16 | biased << FractionBits
        | (size > HalfInfinity ? HeadNan : 0) | (size >= HalfInfinity ? HeadSpecial : 0);
  endfunction

  // Drops the low `bits` bits, rounding to nearest with ties to even. The top bit must be clear.
  function automatic word_t round_off(word_t value, int unsigned bits);
    return (value + ((1 << (bits - 1)) - 1) + (value >> bits & 1)) >> bits;
  endfunction
endpackage
