// Float layouts, and the steps that the float units share.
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
  localparam int unsigned HalfFractionBits = 10;
  localparam int unsigned HalfBias = 15;

  function automatic word_t magnitude(word_t float);
    return float & ~SignBit;
  endfunction

  function automatic word_t exponent(word_t float);
    return magnitude(float) >> FractionBits;
  endfunction

  function automatic word_t fraction(word_t float);
    return float & HiddenBit - 1;
  endfunction

  // Of a float, and of an integer in two's complement.
  function automatic logic negative(word_t value);
    return value >= SignBit;
  endfunction

  // A subnormal has no hidden bit, and the weight of the smallest normal.
  function automatic word_t significand_of(word_t float);
    return exponent(float) == 0 ? fraction(float) : fraction(float) | HiddenBit;
  endfunction

  function automatic word_t weight_of(word_t float);
    return exponent(float) == 0 ? 1 : exponent(float);
  endfunction

  function automatic word_t low_bits(word_t value, int unsigned bits);
    return value & ~('1 << bits);
  endfunction

  // Whether any bit is lost when the low `bits` are dropped, as 0 or 1.
  function automatic word_t lost_bit(word_t value, int unsigned bits);
    return low_bits(value, bits) != 0 ? 1 : 0;
  endfunction

  // The nearest multiple of `unit`, a power of two, with ties to even. The top bit must be clear.
  function automatic word_t round_to(word_t value, word_t unit);
    word_t below = unit - 1, odd = (value & unit) != 0 ? 1 : 0;
    return value + (below >> 1) + odd & ~below;
  endfunction

  function automatic word_t round_off(word_t value, int unsigned bits);
    return round_to(value, 1 << bits) >> bits;
  endfunction

  // Between stages a number is a word, its value, and a head. Its magnitude is
  // value / 2^31 * 2^(exponent - shift - FloatBias).
  typedef logic [9:0] exponent_t;  // two's complement

  typedef struct packed {
    exponent_t   exponent;
    logic [13:0] unused;
    logic        sign;
    logic        special;  // it is infinite, or NaN if the value is zero
    logic        nan;      // it is NaN, whatever the value; special is set too
    logic [4:0]  shift;    // how far the value was moved left
  } head_t;

  function automatic word_t exponent_of(head_t head);
    return word_t'(signed'(head.exponent));
  endfunction

  // The head with `by` added to its exponent, which is its top field.
  function automatic head_t raised(head_t head, word_t by);
    return head + head_t'{exponent: exponent_t'(by), default: '0};
  endfunction

  // Rounds a number whose value is zero or has its top bit set. Only with `any_range` may it overflow
  // or be subnormal. A subnormal must be exact, as sums and whole multiples of floats are.
  function automatic word_t to_float(head_t head, word_t value, bit any_range);
    // The hidden bit, and any carry out of the rounding, add into the exponent.
    word_t field = exponent_of(head) - 32'(head.shift) - 1;
    word_t size = (field << FractionBits) + round_off(value >> 1, 30 - FractionBits);
    word_t subnormal = value >> 31 - FractionBits >> low_bits(-field, 5);
    word_t in_range = negative(field) ? subnormal : size > Infinity ? Infinity : size;
    word_t finite = value < SignBit ? 0 : any_range ? in_range : magnitude(size);
    word_t special = Infinity | (head.nan ? QuietBit : 0) | (value < SignBit ? QuietBit : 0);
    return (head.sign ? SignBit : 0) | (head.special ? special : finite);
  endfunction
endpackage
