// Finds the scale d and the quants q of each block of floats, as ggml's reference quantisers do.
// A product that is not finite gives the quant 0.
//
// | Block                | First quotient | Second    | q                   |
// | 32 floats            | d = max|x|/127 | r = 1 / d | r * x, ties away    |
// | 256, with is_super_i | r = -127 / p   | d = 1 / r | r * x, ties to even |
//
// p is the first value of the largest magnitude. Quants come out 32 at a time.
// Lanes floats every cycle, no backpressure.
module q8mm_quantize
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned Lanes = 4,
    parameter bit Supers = 1'b1
) (
    input  logic                         clk_i,
    input  logic                         rst_ni,
    input  logic                         is_super_i,  // steady while floats are within
    input  logic                         valid_i,
    input  word_t [      Lanes-1:0]      x_i,
    output logic                         valid_o,
    output logic  [BlockValues-1:0][7:0] quants_o,
    output word_t                        scale_o
);
  localparam int unsigned Groups = BlockValues / Lanes;
  localparam int unsigned MostGroups = Supers ? SuperBlocks * Groups : Groups;
  localparam int unsigned FactorLatency = 5 + 2 * q8mm_divide_pkg::DivideLatency;  // from a block's last floats
  localparam word_t One = 32'h3f80_0000, LargestQuant = 32'h42fe_0000, Minus = 32'h8000_0000;
  localparam int unsigned Bias = 127, Fraction = 23;

  typedef word_t [Lanes-1:0] floats_t;
  typedef logic [$clog2(MostGroups)-1:0] group_t;

  function automatic group_t next_group(group_t group);
    return group + 1'b1 & group_t'(Supers && is_super_i ? MostGroups - 1 : Groups - 1);
  endfunction

  // As integers, magnitudes keep their order, with NaN on top. Of equals the earlier wins.
  function automatic word_t larger(word_t earlier, word_t later);
    return later[30:0] > earlier[30:0] ? later : earlier;
  endfunction

  function automatic word_t largest(floats_t x);
    for (int unsigned span = 1; span < Lanes; span *= 2)
      for (int unsigned i = 0; i < Lanes; i += 2 * span) x[i] = larger(x[i], x[i+span]);
    return x[0];
  endfunction

  function automatic logic [7:0] nearest(word_t x, logic ties_to_even);
    logic [7:0] exponent = x[Fraction+:8];
    logic [31:0] fixed = {8'b0, 1'b1, x[Fraction-1:0]} << 3'(exponent - 8'(Bias - 1));  // 24 bits after the point
    logic [7:0] size = fixed[31:24] + 8'(fixed[23]);
    if (ties_to_even && fixed[23:0] == 24'h80_0000) size[0] = 1'b0;
    if (32'(exponent) < Bias - 1 || &exponent) return 0;
    return x[31] ? -size : size;
  endfunction

  logic group_valid_q, peak_valid_q;
  word_t group_peak_q, peak_q;
  group_t seen_q;

  always_ff @(posedge clk_i) begin
    group_valid_q <= rst_ni && valid_i;
    peak_valid_q  <= rst_ni && group_valid_q && next_group(seen_q) == 0;
    if (valid_i) group_peak_q <= largest(x_i);
    if (group_valid_q) begin
      // Starting from -0 gives a superblock of zeros the scale +0.
      peak_q <= larger(seen_q == 0 ? Minus : peak_q, group_peak_q);
      seen_q <= next_group(seen_q);
    end
    if (!rst_ni) seen_q <= '0;
  end

  logic dividing_q, first_valid, second_valid;
  word_t dividend_q, divisor_q, first, waited, second;

  always_ff @(posedge clk_i) begin
    dividing_q <= rst_ni && peak_valid_q;
    if (peak_valid_q)
      {dividend_q, divisor_q} <= Supers && is_super_i ? {LargestQuant | Minus, peak_q} : {peak_q & ~Minus, LargestQuant};
  end

  q8mm_divide #(
      .Interval(Groups)
  ) u_first (
      .clk_i,
      .rst_ni,
      .valid_i   (dividing_q),
      .a_i       (dividend_q),
      .b_i       (divisor_q),
      .valid_o   (first_valid),
      .quotient_o(first)
  );

  q8mm_divide #(
      .Interval(Groups)
  ) u_second (
      .clk_i,
      .rst_ni,
      .valid_i   (first_valid),
      .a_i       (One),
      .b_i       (first),
      .valid_o   (second_valid),
      .quotient_o(second)
  );

  q8mm_delay #(
      .data_t(word_t),
      .Depth (8)
  ) u_firsts (
      .clk_i,
      .rst_ni,
      .push_i(first_valid),
      .data_i(first),
      .pop_i (second_valid),
      .data_o(waited)
  );

  // These stay until the next block's, which is for as long as this one takes to go by.
  word_t factor_q, scale_q;
  logic replaying_q, product_valid;
  group_t replayed_q;
  floats_t x, product;

  always_ff @(posedge clk_i) begin
    if (replaying_q) begin
      replayed_q  <= next_group(replayed_q);
      replaying_q <= next_group(replayed_q) != 0;
    end
    if (second_valid) begin
      {factor_q, scale_q} <= Supers && is_super_i ? {waited, second} : {second, waited};
      replaying_q <= 1'b1;
    end
    if (!rst_ni) {replaying_q, replayed_q} <= '0;
  end

  q8mm_delay #(
      .data_t(floats_t),
      .Depth (2 ** $clog2(MostGroups + FactorLatency))
  ) u_floats (
      .clk_i,
      .rst_ni,
      .push_i(valid_i),
      .data_i(x_i),
      .pop_i (replaying_q),
      .data_o(x)
  );

  q8mm_times #(
      .Lanes(Lanes)
  ) u_times (
      .clk_i,
      .rst_ni,
      .valid_i  (replaying_q),
      .a_i      (x),
      .b_i      ({Lanes{factor_q}}),
      .valid_o  (product_valid),
      .product_o(product)
  );

  q8mm_delay #(
      .data_t(word_t),
      .Depth (8)
  ) u_scales (
      .clk_i,
      .rst_ni,
      .push_i(replaying_q && 32'(replayed_q) % Groups == 0),
      .data_i(scale_q),
      .pop_i (valid_o),
      .data_o(scale_o)
  );

  logic [$clog2(Groups)-1:0] collected_q;

  always_ff @(posedge clk_i) begin
    valid_o <= rst_ni && product_valid && &collected_q;
    if (product_valid) begin
      automatic logic [Lanes-1:0][7:0] quants;
      for (int unsigned i = 0; i < Lanes; i++) quants[i] = nearest(product[i], Supers && is_super_i);
      quants_o    <= {quants, quants_o[BlockValues-1:Lanes]};
      collected_q <= collected_q + 1'b1;
    end
    if (!rst_ni) collected_q <= '0;
  end
endmodule
