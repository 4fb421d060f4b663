// Quantises each 32 floats to a Q8_0 block, as ggml's reference does:
// d = max|x| / 127, and q = roundf(x * (1 / d)). A product that is not finite gives the quant 0.
//
// Latency 44 from a block's last floats, plus the cycles that a block takes to come in.
// Lanes floats every cycle, no backpressure.
module q8mm_quantize
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
  import q8mm_ieee_pkg::*;
#(
    parameter int unsigned Lanes = 4
) (
    input  logic                           clk_i,
    input  logic                           rst_ni,
    input  logic                           valid_i,
    input  word_t [       Lanes-1:0]       x_i,
    output logic                           valid_o,
    output logic  [ BlockValues-1:0][7:0]  quants_o,
    output logic  [            15:0]       scale_o
);
  localparam int unsigned Groups = BlockValues / Lanes;
  localparam int unsigned InverseLatency = 40;  // at most, from a block's last floats
  localparam word_t One = 32'h3f80_0000;
  localparam word_t LargestQuant = 32'h42fe_0000;  // 127.0

  typedef word_t [Lanes-1:0] floats_t;
  typedef logic [$clog2(Groups)-1:0] group_t;

  // As integers, magnitudes keep their order, with NaN on top.
  function automatic word_t larger(word_t a, word_t b);
    return magnitude(a) > magnitude(b) ? magnitude(a) : magnitude(b);
  endfunction

  function automatic word_t largest(floats_t x);
    for (int unsigned span = Lanes / 2; span > 0; span /= 2)
      for (int unsigned i = 0; i < span; i++) x[i] = larger(x[i], x[i+span]);
    return magnitude(x[0]);
  endfunction

  // Ties go away from zero.
  function automatic logic [7:0] nearest(word_t x);
    word_t halves = (x & (HiddenBit - 1) | HiddenBit) >> 5'(FloatBias + FractionBits - 1 - exponent(x));
    logic [7:0] size = exponent(x) < FloatBias - 1 || (x & Infinity) == Infinity ? 0 : 8'((halves + 1) >> 1);
    return x >= SignBit ? -size : size;
  endfunction

  logic group_valid_q, peak_valid_q;
  word_t group_peak_q, peak_q;
  group_t seen_q;

  always_ff @(posedge clk_i) begin
    group_valid_q <= rst_ni && valid_i;
    peak_valid_q  <= rst_ni && group_valid_q && &seen_q;
    if (valid_i) group_peak_q <= largest(x_i);
    if (group_valid_q) begin
      peak_q <= seen_q == 0 ? group_peak_q : larger(peak_q, group_peak_q);
      seen_q <= seen_q + 1'b1;
    end
    if (!rst_ni) seen_q <= '0;
  end

  logic d_valid, inverse_valid;
  word_t d, inverse;

  q8mm_divide u_scale (
      .clk_i,
      .rst_ni,
      .valid_i   (peak_valid_q),
      .a_i       (peak_q),
      .b_i       (LargestQuant),
      .valid_o   (d_valid),
      .quotient_o(d)
  );

  // Its result stays until the next, which is for as long as the block takes to go by.
  q8mm_divide u_inverse (
      .clk_i,
      .rst_ni,
      .valid_i   (d_valid),
      .a_i       (One),
      .b_i       (d),
      .valid_o   (inverse_valid),
      .quotient_o(inverse)
  );

  logic [1:0] half_valid_q;
  operand_t d_q;
  exact_t half_q;

  always_ff @(posedge clk_i) begin
    half_valid_q <= rst_ni ? {half_valid_q[0], d_valid} : '0;
    if (d_valid) d_q <= decode(d);
    if (half_valid_q[0]) half_q <= fit({d_q, ExtraBits'(0)}, HalfFractionBits, HalfBias);
  end

  q8mm_delay #(
      .data_t(logic [15:0]),
      .Depth (8)
  ) u_scales (
      .clk_i,
      .rst_ni,
      .push_i(half_valid_q[1]),
      .data_i(16'(encode(half_q, HalfFractionBits, HalfInfinity))),
      .pop_i (valid_o),
      .data_o(scale_o)
  );

  logic replaying;
  group_t replayed_q, collected_q;
  floats_t x, product;
  logic [Lanes-1:0] product_valid;

  assign replaying = inverse_valid || replayed_q != 0;

  q8mm_delay #(
      .data_t(floats_t),
      .Depth (2 ** $clog2(Groups + InverseLatency))
  ) u_floats (
      .clk_i,
      .rst_ni,
      .push_i(valid_i),
      .data_i(x_i),
      .pop_i (replaying),
      .data_o(x)
  );

  for (genvar i = 0; i < Lanes; i++) begin : g_lane
    q8mm_multiply u_multiply (
        .clk_i,
        .rst_ni,
        .valid_i  (replaying),
        .a_i      (x[i]),
        .b_i      (inverse),
        .valid_o  (product_valid[i]),
        .product_o(product[i])
    );
  end

  always_ff @(posedge clk_i) begin
    valid_o <= rst_ni && &product_valid && &collected_q;
    if (replaying) replayed_q <= replayed_q + 1'b1;
    if (&product_valid) begin
      automatic logic [Lanes-1:0][7:0] quants;
      for (int unsigned i = 0; i < Lanes; i++) quants[i] = nearest(product[i]);
      quants_o    <= {quants, quants_o[BlockValues-1:Lanes]};
      collected_q <= collected_q + 1'b1;
    end
    if (!rst_ni) {replayed_q, collected_q} <= '0;
  end
endmodule
