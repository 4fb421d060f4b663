// The steps of IEEE 754 arithmetic on any float32, subnormals included, for the fused stages.
// Each function is about one pipeline stage deep.
package q8mm_ieee_pkg;
  import q8mm_pkg::word_t;
  import q8mm_float_pkg::*;

  localparam int unsigned SignificandBits = FractionBits + 1;
  localparam int unsigned ExtraBits = 3;  // guard, round and sticky

  typedef logic signed [9:0] power_t;
  typedef logic [SignificandBits-1:0] significand_t;

  typedef struct packed {
    logic   sign;
    logic   nan;
    logic   infinite;
    logic   zero;
    power_t power;     // of two, for the significand's top bit
  } kind_t;

  typedef struct packed {
    kind_t        kind;
    significand_t significand;  // normalised
  } operand_t;

  // A result before rounding.
  typedef struct packed {
    kind_t                                kind;
    logic [SignificandBits+ExtraBits-1:0] significand;
  } exact_t;

  function automatic operand_t decode(word_t float);
    logic subnormal = exponent(float) == 0;
    significand_t significand = {!subnormal, float[FractionBits-1:0]};
    logic [4:0] zeros = 0;
    if (subnormal)
      for (int unsigned b = 0; b < FractionBits; b++) if (significand[b]) zeros = 5'(FractionBits - b);
    return '{
        kind: '{
            sign: float[31],
            nan: magnitude(float) > Infinity,
            infinite: magnitude(float) == Infinity,
            zero: magnitude(float) == 0,
            power: power_t'((subnormal ? 1 - 32'(zeros) : exponent(float)) - FloatBias)
        },
        significand: significand << zeros
    };
  endfunction

  // Moves the significand to its place in a format, and turns the power into that format's
  // exponent field, less the one that a hidden bit adds.
  function automatic exact_t fit(exact_t exact, int unsigned fraction_bits, int unsigned bias);
    power_t field = exact.kind.power + power_t'(bias - 1);
    word_t below = field < 0 ? -32'(field) : 0;
    word_t shift = (below > SignificandBits + ExtraBits ? SignificandBits + ExtraBits : below)
        + (FractionBits - fraction_bits);
    logic sticky = (exact.significand & ~('1 << shift)) != 0;
    fit = exact;
    fit.kind.power = field < 0 ? 0 : field;
    fit.significand = exact.significand >> shift | $bits(exact.significand)'(sticky);
  endfunction

  // Rounds what `fit` gave, ties to even. The sign is left out.
  function automatic word_t encode(exact_t fitted, int unsigned fraction_bits, word_t infinity);
    word_t size = (word_t'(fitted.kind.power) << fraction_bits)
        + round_off(32'(fitted.significand), ExtraBits);
    if (fitted.kind.nan) return infinity | 1 << (fraction_bits - 1);
    if (fitted.kind.zero) return 0;
    return fitted.kind.infinite || size > infinity ? infinity : size;
  endfunction
endpackage
