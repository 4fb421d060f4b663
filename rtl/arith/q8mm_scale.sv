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
// A new input every cycle, no backpressure. Only the first cols_i columns run.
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
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter formats_t Formats = AllFormats,
    parameter bit WideMultipliers = 1'b0,  // of 27 x 18 bits, which take a whole significand
    parameter type lanes_t = logic,  // a struct of `word_t of[Cols][Rows]`
    parameter type sides_t = logic,  // a struct of `word_t w[Rows], x[Cols]`
    localparam type cols_t = logic [$clog2(Cols+1)-1:0]
) (
    input  logic   clk_i,
    input  logic   rst_ni,
    input  term_e  term_i,
    input  cols_t  cols_i,
    input  lanes_t dot_i,
    input  sides_t sides_i,  // dw and dx, in the low bits
    output cols_t  soon_o,   // the next cycle's cols_o
    output cols_t  cols_o,
    output lanes_t term_o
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

  typedef struct {
    word_t value[1][Scales];
    head_t head[1][Scales];
  } scales_t;

  scales_t scales_q, scales;

  task automatic split_scales();
    if (cols_i != 0) begin
      for (int unsigned r = 0; r < Rows; r++) begin
        scales_q.value[0][r] <= scale_value(spread(sides_i.w[r]));
        scales_q.head[0][r]  <= scale_head(spread(sides_i.w[r]), spread(HalfInfinity), HalfBias);
      end
      for (int unsigned c = 0; c < Cols; c++) begin
        scales_q.value[0][Rows+c] <= scale_value(spread(sides_i.x[c]));
        scales_q.head[0][Rows+c]  <= scale_head(spread(sides_i.x[c]), spread(HalfInfinity), HalfBias);
      end
      if (HasPowers && term_i == PowerOfTwo)
        for (int unsigned r = 0; r < Rows; r++) begin
          scales_q.value[0][r] <= SignBit;
          scales_q.head[0][r]  <= raised('0, low_bits(sides_i.w[r], 8) + (FloatBias - 128));
        end
      if (HasSupers && is_partial(term_i))
        for (int unsigned c = 0; c < Cols; c++) begin
          scales_q.value[0][Rows+c] <= scale_value(sides_i.x[c]);
          scales_q.head[0][Rows+c]  <= scale_head(sides_i.x[c], Infinity, FloatBias);
        end
    end
  endtask

  always_ff @(posedge clk_i) split_scales();

  typedef struct {
    word_t value[Cols][Rows];
    head_t head[Cols][Rows];
  } numbers_t;

  numbers_t dots_q, dots;

  task automatic split();
    for (int unsigned c = 0; c < Cols && c < cols_i; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t dot = dot_i.of[c][r];
        dots_q.value[c][r] <= (negative(dot) ? -dot : dot) << 32 - DotBits;
        dots_q.head[c][r]  <= '{sign: negative(dot), default: '0};
      end
  endtask

  always_ff @(posedge clk_i) split();

  logic [NormalizeLatency-1:0] normalizing;

  for (genvar s = 0; s < NormalizeLatency; s++) begin : g_normalizing
    assign normalizing[s] = cols_q[Normalize+s] != 0;
  end

  q8mm_normalize #(
      .Rows     (Scales),
      .Cols     (1),
      .numbers_t(scales_t)
  ) u_scales (
      .clk_i,
      .cols_i   (normalizing),
      .numbers_i(scales_q),
      .normal_o (scales)
  );

  q8mm_normalize #(
      .Rows     (Rows),
      .Cols     (Cols),
      .numbers_t(numbers_t)
  ) u_dots (
      .clk_i,
      .cols_i   (cols_q[Normalize+:NormalizeLatency]),
      .numbers_i(dots_q),
      .normal_o (dots)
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
    word_t high[Cols][Rows], low[Cols][Rows], third[Cols][Rows];
    head_t head[Cols][Rows];
  } first_parts_q;

  task automatic first_multiply();
    for (int unsigned c = 0; c < Cols && c < cols_q[FirstMultiply]; c++) begin
      word_t dx = scales.value[0][Rows+c] >> 31 - FractionBits;
      head_t x = scales.head[0][Rows+c];
      logic in_turn = HasInTurn && term_i == InTurn;
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t dw = scales.value[0][r] >> 31 - HalfFractionBits;
        // Only the dot of the minimums can have more bits than a float32.
        word_t dot = HasMinimums ? low_bits(round_off(dots.value[c][r] >> 7, 1), 24) : dots.value[c][r] >> 8;
        word_t second = in_turn ? dot : dx;
        first_parts_q.high[c][r]  <= (second >> LowBits) * dw;
        first_parts_q.low[c][r]   <= HasSupers ? low_bits(second, LowBits) * dw : 0;
        first_parts_q.third[c][r] <= in_turn ? dx : dot;
        first_parts_q.head[c][r]  <= product_head(scales.head[0][r], x, dots.head[c][r]);
      end
    end
  endtask

  always_ff @(posedge clk_i) first_multiply();

  struct {
    word_t value[Cols][Rows], third[Cols][Rows];
    head_t head[Cols][Rows];
  } first_q, factors_q;

  task automatic first_sum();
    for (int unsigned c = 0; c < Cols && c < cols_q[FirstSum]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t high = first_parts_q.high[c][r], low = first_parts_q.low[c][r];
        word_t product = low_bits(high + (low >> LowBits) | lost_bit(low, LowBits), FirstTop + 1);
        first_q.value[c][r] <= product >> FirstTop != 0 ? product : low_bits(product << 1, FirstTop + 1);
        first_q.third[c][r] <= first_parts_q.third[c][r];
        first_q.head[c][r]  <= raised(first_parts_q.head[c][r], product >> FirstTop);
      end
  endtask

  always_ff @(posedge clk_i) first_sum();

  // The value stays in its place, so it ends as zero or between 1 and 2, both included.
  function automatic word_t rounded(word_t value, head_t head);
    localparam word_t All = FractionBits + 2;  // losing this many bits leaves zero
    word_t below = 1 - exponent_of(head);
    word_t lost = !AnyRange || negative(below) ? 0 : below > All ? All : below;
    return low_bits(round_to(value, 1 << FirstSpare << low_bits(lost, 5)) >> FirstSpare, 25);
  endfunction

  // The product of two fp16 needs no rounding.
  task automatic first_round();
    for (int unsigned c = 0; c < Cols && c < cols_q[FirstRound]; c++) begin
      if ((AnyRange || HasInTurn) && term_i != Scaled && term_i != WithOffset)
        for (int unsigned r = 0; r < Rows; r++) factors_q.value[c][r] <= rounded(first_q.value[c][r], first_q.head[c][r]);
      else for (int unsigned r = 0; r < Rows; r++) factors_q.value[c][r] <= first_q.value[c][r] >> FirstSpare;
      for (int unsigned r = 0; r < Rows; r++) begin
        factors_q.third[c][r] <= first_q.third[c][r];
        factors_q.head[c][r]  <= first_q.head[c][r];
      end
    end
  endtask

  always_ff @(posedge clk_i) first_round();

  // ---------------------------------------------------------------- the second product

  localparam int unsigned Half = 12;  // of a significand
  localparam int unsigned Spare = 4;  // bits kept below the top 24, to normalise and round with

  struct {
    word_t high[Cols][Rows], left[Cols][Rows], right[Cols][Rows], low[Cols][Rows];
    head_t head[Cols][Rows];
  } parts_q;

  task automatic multiply();
    for (int unsigned c = 0; c < Cols && c < cols_q[Multiply]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t a = factors_q.value[c][r], b = factors_q.third[c][r];
        head_t head = factors_q.head[c][r];
        word_t room = exponent(Infinity) - 1 - exponent_of(head) - (a >> 24);
        if (WideMultipliers) begin  // Two products make the same four parts.
          longint unsigned whole = 64'(a[2*Half:0]);
          longint unsigned upper = whole * 64'(b[Half+:Half]), lower = whole * 64'(b[0+:Half]);
          parts_q.high[c][r]  <= word_t'(upper >> Half);
          parts_q.left[c][r]  <= word_t'(lower >> Half);
          parts_q.right[c][r] <= word_t'(upper[0+:Half]);
          parts_q.low[c][r]   <= word_t'(lower[0+:Half]);
        end else begin
          parts_q.high[c][r]  <= (a >> Half) * (b >> Half);
          parts_q.left[c][r]  <= (a >> Half) * low_bits(b, Half);
          parts_q.right[c][r] <= low_bits(a, Half) * (b >> Half);
          parts_q.low[c][r]   <= low_bits(a, Half) * low_bits(b, Half);
        end
        parts_q.head[c][r] <= '{
            exponent: head.exponent + (exponent_t'(DotBits) - exponent_t'(head.shift)),
            sign: head.sign,
            special: head.special | AnyRange & negative(room),
            nan: head.nan,
            default: '0
        };
      end
  endtask

  always_ff @(posedge clk_i) multiply();

  numbers_t product_q;

  task automatic sum();
    for (int unsigned c = 0; c < Cols && c < cols_q[Sum]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t low = parts_q.low[c][r], middle = parts_q.left[c][r] + parts_q.right[c][r] + (low >> Half);
        word_t kept = (parts_q.high[c][r] << Spare) + (middle >> Half - Spare);
        product_q.value[c][r] <= (kept | lost_bit(middle, Half - Spare) | lost_bit(low, Half)) << 32 - 2 * Half - Spare;
        product_q.head[c][r]  <= parts_q.head[c][r];
      end
  endtask

  always_ff @(posedge clk_i) sum();

  task automatic round();
    for (int unsigned c = 0; c < Cols && c < cols_q[Round]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin
        word_t value = product_q.value[c][r];
        head_t head = product_q.head[c][r];
        head.shift = value < SignBit ? 1 : 0;
        term_o.of[c][r] <= to_float(head, value < SignBit ? value << 1 : value, AnyRange);
      end
  endtask

  always_ff @(posedge clk_i) round();
endmodule
