// A bare unit for Q8_0 that equals ggml in every bit. It takes one pair of blocks a cycle, and offers
// the result in the cycle after the last. It is written to be read, and would need a slow clock.
//
// Every term is a multiple of 2^-48 below 2^52, so a sum fits in 128 bits of fixed point. ggml keeps
// 24 bits of each term and of each sum. Without the two calls of rounded() marked below, the sum is exact.
module q8mm_unit (
    input  logic         clk_i,
    input  logic         rst_ni,
    input  logic         in_valid_i,
    output logic         in_ready_o,
    input  logic [271:0] in_w_i,
    input  logic [271:0] in_x_i,
    input  logic         in_last_i,
    output logic         out_valid_o,
    input  logic         out_ready_i,
    output logic [ 31:0] out_y_o
);
  localparam int FractionBits = 48, Precision = 24, FloatBias = 127;

  typedef logic signed [127:0] fixed_t;
  typedef struct packed {
    logic       sign;
    logic [4:0] exponent;
    logic [9:0] fraction;
  } half_t;
  typedef struct packed {
    logic [31:0][7:0] quants;
    half_t            scale;
  } block_t;
  // A NaN counts as both infinities, just as their sum is a NaN.
  typedef struct packed {
    logic   plus_inf, minus_inf;
    fixed_t value;
  } sum_t;

  // The position of the leading one.
  function automatic logic [6:0] lead(logic [127:0] bits);
    lead = '0;
    for (int i = 6; i >= 0; i--) if (bits >> (lead | 7'(1 << i)) != 0) lead[i] = 1'b1;
  endfunction

  // To 24 significant bits, with ties to even.
  function automatic fixed_t rounded(fixed_t value);
    logic [6:0] first = lead(value < 0 ? -value : value);
    fixed_t step = fixed_t'(1) << (first < 7'(Precision) ? 7'd0 : first - 7'(Precision - 1));
    fixed_t lost = step - 1;
    return (value + (lost >> 1) + fixed_t'(lost != 0 && (value & step) != 0)) & ~lost;
  endfunction

  function automatic sum_t term_of(block_t w, block_t x);
    logic signed [20:0] dot = '0;
    logic [21:0] scale = {w.scale.exponent != 0, w.scale.fraction} * {x.scale.exponent != 0, x.scale.fraction};
    logic [5:0] shift = 6'(w.scale.exponent) - 6'(w.scale.exponent != 0) + 6'(x.scale.exponent) - 6'(x.scale.exponent != 0);
    logic infinite = &w.scale.exponent || &x.scale.exponent;
    logic nan = (&w.scale.exponent && w.scale.fraction != 0) || (&x.scale.exponent && x.scale.fraction != 0);
    logic signed [43:0] product;
    for (int i = 0; i < 32; i++) dot += $signed(w.quants[i]) * $signed(x.quants[i]);
    product = (w.scale.sign ^ x.scale.sign ? -44'(dot) : 44'(dot)) * $signed({1'b0, scale});
    return '{nan || (infinite && product >= 0), nan || (infinite && product <= 0), fixed_t'(product) << shift};
  endfunction

  function automatic logic [31:0] as_float(sum_t sum);
    logic [127:0] magnitude = rounded(sum.value < 0 ? -sum.value : sum.value);
    logic [6:0] first = lead(magnitude);
    if (sum.plus_inf || sum.minus_inf) return {!sum.plus_inf, 8'hff, sum.plus_inf && sum.minus_inf, 22'b0};
    if (magnitude == 0) return '0;
    return {sum.value < 0, 8'(FloatBias - FractionBits) + 8'(first), 23'({magnitude, 23'b0} >> first)};
  endfunction

  sum_t term, sum_d, sum_q;
  always_comb begin
    term = term_of(in_w_i, in_x_i);
    term.value = rounded(term.value);  // as ggml does
    sum_d = '{sum_q.plus_inf | term.plus_inf, sum_q.minus_inf | term.minus_inf, sum_q.value + term.value};
    sum_d.value = rounded(sum_d.value);  // as ggml does
  end

  assign in_ready_o = !out_valid_o || out_ready_i;

  always_ff @(posedge clk_i) begin
    if (out_ready_i) out_valid_o <= 1'b0;
    if (in_valid_i && in_ready_o) begin
      sum_q <= in_last_i ? '0 : sum_d;
      if (in_last_i) {out_valid_o, out_y_o} <= {1'b1, as_float(sum_d)};
    end
    if (!rst_ni) {out_valid_o, sum_q} <= '0;
  end
endmodule
