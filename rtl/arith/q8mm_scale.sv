// Rows x Cols terms: an integer times two scales, with both products rounded to float32. That is
// (dw * dx) * dot, or (dot * dw) * dx if the term is InTurn.
//
//   Stage           Does
//   split           Takes the dot and both scales apart, into values and heads
//   normalize       All three; see q8mm_normalize
//   first_multiply  dw times dx, or times the dot, in two parts
//   first_sum       Adds the parts, and normalises by one bit
//   first_round     Rounds, to fewer bits if the product is subnormal
//   multiply        Times the third factor, in four parts
//   sum             Adds the parts
//   round           Normalises by one bit, rounds and packs
//
// A new input every cycle, no backpressure. Only the first cols_i * Rows lanes run.
// term_i must be steady, and one that Formats has. It says what the scales are, and bounds the dot:
//
//   Term                   dw    dx       |dot| at most
//   Scaled, WithOffset     fp16  fp16     2^19
//   InTurn                 fp16  fp16     2^15
//   PowerOfTwo             e     fp16     2^19
//   Partial, WithMinimums  fp16  float32  2^24, or 2^25 - 2 with minimums
package q8mm_scale_pkg;
  import q8mm_format_pkg::*;

  localparam int unsigned ScaleLatency = 7 + q8mm_normalize_pkg::NormalizeLatency;

  // Whether a term can be subnormal or overflow. With fp16 scales it is between 2^-48 and 2^51.
  function automatic bit has_any_range(formats_t formats);
    return has_supers(formats) || has_term(formats, PowerOfTwo);
  endfunction
endpackage

module q8mm_scale
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
  import q8mm_normalize_pkg::*;
  import q8mm_dot_pkg::integer_t;
  import q8mm_scale_pkg::*;
#(
    parameter  int unsigned Rows    = 8,
    parameter  int unsigned Cols    = 8,
    parameter  formats_t    Formats = AllFormats,
    localparam int unsigned Lanes   = Rows * Cols,
    localparam type         cols_t  = logic [$clog2(Cols+1)-1:0]
) (
    input  logic     clk_i,
    input  logic     rst_ni,
    input  term_e    term_i,
    input  cols_t    cols_i,
    input  integer_t dot_i [Lanes],
    input  word_t    dw_i  [Rows],   // in the low bits
    input  word_t    dx_i  [Cols],
    output cols_t    soon_o,         // the next cycle's cols_o
    output cols_t    cols_o,
    output word_t    term_o[Lanes]
);
  typedef enum {
    Normalize = 1,
    FirstMultiply = 1 + NormalizeLatency,
    FirstSum,
    FirstRound,
    Multiply,
    Sum,
    Round
  } stage_e;

  localparam bit HasInTurn = has_term(Formats, InTurn);
  localparam bit HasPowers = has_term(Formats, PowerOfTwo);
  localparam bit HasMinimums = has_term(Formats, WithMinimums);
  localparam bit HasSupers = has_supers(Formats);
  localparam bit AnyRange = has_any_range(Formats);
  localparam int unsigned DotBits = HasSupers ? 25 : 20;

  // The columns at the input of each stage after the first, and at the output.
  cols_t [ScaleLatency:1] cols_q;
  assign {cols_o, soon_o} = cols_q[ScaleLatency-:2];
  always_ff @(posedge clk_i) cols_q <= rst_ni ? {cols_q[ScaleLatency-1:1], cols_i} : '0;

  // ---------------------------------------------------------------- the three factors

  // An fp16 with its fields where a float32 has them. Its exponent keeps its own bias.
  function automatic word_t spread(word_t half);
    return (half & HalfSignBit) << 16 | (half & HalfSignBit - 1) << FractionBits - HalfFractionBits;
  endfunction

  function automatic word_t scale_value(word_t float);
    return significand_of(float) << 31 - FractionBits;
  endfunction

  function automatic head_t scale_head(word_t float, word_t infinity, word_t bias);
    return '{
        exponent: exponent_t'(weight_of(float) + (FloatBias - bias)),
        sign: negative(float),
        special: (float & infinity) == infinity,
        nan: magnitude(float) > infinity,
        default: '0
    };
  endfunction

  // The scales are normalised as one more row of lanes: first those of w, then those of x.
  localparam int unsigned Scales = Rows + Cols;

  struct {
    word_t value[Scales];
    head_t head[Scales];
  } scales_q;

  always_ff @(posedge clk_i)
    if (cols_i != 0) begin : split_scales
      for (int unsigned r = 0; r < Rows; r++) begin
        scales_q.value[r] <= scale_value(spread(dw_i[r]));
        scales_q.head[r]  <= scale_head(spread(dw_i[r]), spread(HalfInfinity), HalfBias);
      end
      for (int unsigned c = 0; c < Cols; c++) begin
        scales_q.value[Rows+c] <= scale_value(spread(dx_i[c]));
        scales_q.head[Rows+c]  <= scale_head(spread(dx_i[c]), spread(HalfInfinity), HalfBias);
      end
      if (HasPowers && term_i == PowerOfTwo)
        for (int unsigned r = 0; r < Rows; r++) begin
          scales_q.value[r] <= SignBit;
          scales_q.head[r]  <= raised('0, low_bits(dw_i[r], 8) + (FloatBias - 128));
        end
      if (HasSupers && is_partial(term_i))
        for (int unsigned c = 0; c < Cols; c++) begin
          scales_q.value[Rows+c] <= scale_value(dx_i[c]);
          scales_q.head[Rows+c]  <= scale_head(dx_i[c], Infinity, FloatBias);
        end
    end

  struct {
    word_t value[Lanes];
    head_t head[Lanes];
  } dots_q;

  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_i * Rows; l++) begin : split
      automatic word_t dot = dot_i[l];
      dots_q.value[l] <= (negative(dot) ? -dot : dot) << 32 - DotBits;
      dots_q.head[l]  <= '{sign: negative(dot), default: '0};
    end

  word_t scale[Scales], size[Lanes];
  head_t scale_heads[Scales], size_heads[Lanes];
  logic [NormalizeLatency-1:0] normalizing;

  for (genvar s = 0; s < NormalizeLatency; s++) begin : g_normalizing
    assign normalizing[s] = cols_q[Normalize+s] != 0;
  end

  q8mm_normalize #(
      .Rows(Scales),
      .Cols(1)
  ) u_scales (
      .clk_i,
      .cols_i (normalizing),
      .value_i(scales_q.value),
      .head_i (scales_q.head),
      .value_o(scale),
      .head_o (scale_heads)
  );

  q8mm_normalize #(
      .Rows(Rows),
      .Cols(Cols)
  ) u_dots (
      .clk_i,
      .cols_i (cols_q[Normalize+:NormalizeLatency]),
      .value_i(dots_q.value),
      .head_i (dots_q.head),
      .value_o(size),
      .head_o (size_heads)
  );

  // ---------------------------------------------------------------- the first product

  // The parts fit an 18 x 18 multiplier, and a word. Only a float32 has a low part.
  localparam int unsigned LowBits = 6;
  localparam int unsigned FirstTop = 24 - LowBits + HalfFractionBits;  // its bit for 2
  localparam int unsigned FirstSpare = FirstTop - FractionBits;

  // In either order the head has the exponent of dw * dx, and the dot's shift.
  function automatic head_t product_head(head_t w, head_t x, head_t dot);
    return '{
        exponent: w.exponent - exponent_t'(w.shift) + (x.exponent - exponent_t'(x.shift) - exponent_t'(FloatBias)),
        sign: w.sign ^ x.sign ^ dot.sign,
        special: w.special | x.special,
        nan: w.nan | x.nan,
        shift: dot.shift,
        default: '0
    };
  endfunction

  struct {
    word_t high[Lanes], low[Lanes], third[Lanes];
    head_t head[Lanes];
  } first_parts_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && c < cols_q[FirstMultiply]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin : first_multiply
        automatic word_t dw = scale[r] >> 31 - HalfFractionBits, dx = scale[Rows+c] >> 31 - FractionBits;
        // Only the dot of the minimums can have more bits than a float32.
        automatic word_t dot = HasMinimums ? low_bits(round_off(size[c*Rows+r] >> 7, 1), 24) : size[c*Rows+r] >> 8;
        automatic word_t second = HasInTurn && term_i == InTurn ? dot : dx;
        first_parts_q.high[c*Rows+r]  <= (second >> LowBits) * dw;
        first_parts_q.low[c*Rows+r]   <= HasSupers ? low_bits(second, LowBits) * dw : 0;
        first_parts_q.third[c*Rows+r] <= HasInTurn && term_i == InTurn ? dx : dot;
        first_parts_q.head[c*Rows+r]  <= product_head(scale_heads[r], scale_heads[Rows+c], size_heads[c*Rows+r]);
      end

  struct {
    word_t value[Lanes], third[Lanes];
    head_t head[Lanes];
  } first_q, factors_q;

  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_q[FirstSum] * Rows; l++) begin : first_sum
      automatic word_t low = first_parts_q.low[l];
      automatic word_t product = low_bits(first_parts_q.high[l] + (low >> LowBits) | lost_bit(low, LowBits), FirstTop + 1);
      first_q.value[l] <= product >> FirstTop != 0 ? product : low_bits(product << 1, FirstTop + 1);
      first_q.third[l] <= first_parts_q.third[l];
      first_q.head[l]  <= raised(first_parts_q.head[l], product >> FirstTop);
    end

  // The value stays in its place, so it ends as zero or between 1 and 2, both included.
  // The product of two fp16 needs no rounding.
  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_q[FirstRound] * Rows; l++) begin : first_round
      localparam word_t All = FractionBits + 2;  // losing this many bits leaves zero
      automatic word_t below = 1 - exponent_of(first_q.head[l]);
      automatic word_t lost = !AnyRange || negative(below) ? 0 : below > All ? All : below;
      automatic word_t rounded = round_to(first_q.value[l], 1 << FirstSpare << low_bits(lost, 5));
      factors_q.value[l] <= low_bits((AnyRange || HasInTurn ? rounded : first_q.value[l]) >> FirstSpare, 25);
      factors_q.third[l] <= first_q.third[l];
      factors_q.head[l]  <= first_q.head[l];
    end

  // ---------------------------------------------------------------- the second product

  localparam int unsigned Half = 12;

  struct {
    word_t high[Lanes], left[Lanes], right[Lanes], low[Lanes];
    head_t head[Lanes];
  } parts_q;

  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_q[Multiply] * Rows; l++) begin : multiply
      automatic word_t a = factors_q.value[l], b = factors_q.third[l];
      automatic head_t head = factors_q.head[l];
      automatic word_t room = exponent(Infinity) - 1 - exponent_of(head) - (a >> 24);
      parts_q.high[l]  <= (a >> Half) * (b >> Half);
      parts_q.left[l]  <= (a >> Half) * low_bits(b, Half);
      parts_q.right[l] <= low_bits(a, Half) * (b >> Half);
      parts_q.low[l]   <= low_bits(a, Half) * low_bits(b, Half);
      parts_q.head[l]  <= '{
          exponent: head.exponent + (exponent_t'(DotBits) - exponent_t'(head.shift)),
          sign: head.sign,
          special: head.special | AnyRange & negative(room),
          nan: head.nan,
          default: '0
      };
    end

  struct {
    word_t value[Lanes];
    head_t head[Lanes];
  } product_q;

  // Of the 48 bits, 28 are kept.
  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_q[Sum] * Rows; l++) begin : sum
      automatic word_t low = parts_q.low[l], middle = parts_q.left[l] + parts_q.right[l] + (low >> Half);
      product_q.value[l] <= ((parts_q.high[l] << 4) + (middle >> 8) | lost_bit(middle, 8) | lost_bit(low, Half)) << 4;
      product_q.head[l]  <= parts_q.head[l];
    end

  struct {word_t value[Lanes];} term_q;

  always_ff @(posedge clk_i)
    for (int unsigned l = 0; l < Lanes && l < cols_q[Round] * Rows; l++) begin : round
      automatic word_t value = product_q.value[l];
      automatic head_t head = product_q.head[l];
      head.shift = value < SignBit ? 1 : 0;
      term_q.value[l] <= to_float(head, value < SignBit ? value << 1 : value, AnyRange);
    end

  assign term_o = term_q.value;
endmodule
