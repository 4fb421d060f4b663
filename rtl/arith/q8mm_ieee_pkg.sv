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

  // It takes a subnormal to have a hidden bit too.
  function automatic operand_t decode_normal(word_t float);
    return '{
        kind: '{
            sign: float[31],
            nan: magnitude(float) > Infinity,
            infinite: magnitude(float) == Infinity,
            zero: magnitude(float) == 0,
            power: power_t'(exponent(float) - FloatBias)
        },
        significand: {1'b1, float[FractionBits-1:0]}
    };
  endfunction

  function automatic operand_t decode(word_t float);
    logic [4:0] zeros = 0;
    decode = decode_normal(float);
    if (exponent(float) == 0) begin
      decode.significand = {float[FractionBits-1:0], 1'b0};
      for (int unsigned b = 0; b < FractionBits; b++) if (float[b]) zeros = 5'(FractionBits - 1 - b);
      decode.significand <<= zeros;
      decode.kind.power = power_t'(-FloatBias) - power_t'(zeros);
    end
  endfunction

  // Moves the significand to its place in a format, and turns the power into that format's
  // exponent field, less the one that a hidden bit adds.
  function automatic exact_t fit(exact_t exact, int unsigned fraction_bits, int unsigned bias);
    // Each of these follows from the power in one step.
    power_t least = power_t'(1 - bias);
    logic subnormal = exact.kind.power < least;
    logic vanishes = exact.kind.power < least - power_t'(fraction_bits + ExtraBits);
    logic [4:0] spare = 5'(FractionBits - fraction_bits);
    logic [4:0] shift = vanishes ? '1 : subnormal ? 5'(least) + spare - 5'(exact.kind.power) : spare;
    logic sticky = (exact.significand & ~('1 << shift)) != 0;
    fit = exact;
    fit.kind.power = subnormal ? 0 : exact.kind.power - least;
    fit.significand = exact.significand >> shift | $bits(exact.significand)'(sticky);
  endfunction

  // Rounds what `fit` gave, ties to even. The sign is left out.
  function automatic word_t encode(exact_t fitted, int unsigned fraction_bits, word_t infinity);
    word_t exponent_field = word_t'(fitted.kind.power), kept = 32'(fitted.significand) >> ExtraBits;
    logic rounds_up = fitted.significand[ExtraBits-1] && (fitted.significand[ExtraBits-2:0] != 0 || kept[0]);
    // A carry out of the largest finite number makes infinity by itself.
    logic overflows = exponent_field >= (infinity >> fraction_bits) - 1;
    if (fitted.kind.nan) return infinity | 1 << (fraction_bits - 1);
    if (fitted.kind.zero) return 0;
    return fitted.kind.infinite || overflows ? infinity : (exponent_field << fraction_bits) + kept + 32'(rounds_up);
  endfunction
endpackage
