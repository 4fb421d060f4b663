// Rows x Cols block terms: float32(dot) * (dw * dx), rounded once, or with round_twice_i
// (float32(dot) * dw) * dx, as Q4_0 has it.
//
// Latency 9, a new input every cycle, no backpressure. Valid bits are a thermometer code of columns.
// round_twice_i must be steady. |dot| is at most 2^19, so a finite term is zero or between
// 2^-48 and 2^51.
module q8mm_scale
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8
) (
    input  logic             clk_i,
    input  logic             rst_ni,
    input  logic             round_twice_i,
    input  logic  [Cols-1:0] valid_i,
    input  word_t            dot_i        [Cols][Rows],  // two's complement
    input  word_t            dw_i         [Rows],        // fp16 in the low half
    input  word_t            dx_i         [Cols],
    output logic  [Cols-1:0] valid_o,
    output word_t            term_o       [Cols][Rows]
);
  typedef word_t lanes_t[Cols][Rows];
  typedef logic [HalfFractionBits:0] significand_t;

  localparam word_t DotMask = (1 << 20) - 1;
  localparam word_t SignificandMask = 2 * HalfHiddenBit - 1;
  // Each product is taken in two parts, which fit 18 x 18 multipliers.
  localparam int unsigned LowBits = 13;
  localparam word_t LowMask = (1 << LowBits) - 1;
  localparam word_t ProductTopBit = 1 << 27;
  // Turns the sum of two fp16 exponents into float32's, for a first product with bit 29 set,
  // less the one that the hidden bit adds.
  localparam word_t Rebias = FloatBias - 2 * (HalfBias + HalfFractionBits) + 29 + HalfFractionBits - 1;

  function automatic logic [3:0] leading_zeros(significand_t significand);
    leading_zeros = 0;
    if (!significand[HalfFractionBits])
      for (int unsigned b = 0; b < HalfFractionBits; b++)
        if (significand[b]) leading_zeros = 4'(HalfFractionBits - b);
  endfunction

  logic [8:0][Cols-1:0] valid_q;
  always_ff @(posedge clk_i) valid_q <= rst_ni ? {valid_q[7:0], valid_i} : '0;
  assign valid_o = valid_q[8];

  struct {
    lanes_t size, head;
    word_t dw[Rows];
    significand_t dx[Cols];
    logic [3:0] dx_zeros[Cols];
  } split_q;

  always_ff @(posedge clk_i)
    if (valid_i != 0) begin : split
      automatic word_t w_head[Rows];
      for (int unsigned r = 0; r < Rows; r++) begin
        w_head[r] = half_head(dw_i[r]);
        split_q.dw[r] <= half_significand(dw_i[r]);
      end
      for (int unsigned c = 0; c < Cols && valid_i[c]; c++) begin
        automatic word_t x = half_head(dx_i[c]);
        automatic significand_t dx = significand_t'(half_significand(dx_i[c]));
        split_q.dx[c]       <= dx;
        split_q.dx_zeros[c] <= leading_zeros(dx);
        for (int unsigned r = 0; r < Rows; r++) begin
          automatic word_t dot = dot_i[c][r], w = w_head[r];
          split_q.size[c][r] <= (dot >= SignBit ? -dot : dot) & DotMask;
          split_q.head[c][r] <= (dot ^ w ^ x) & SignBit | (w & Infinity) + (x & Infinity)
              | (w | x) & (HeadNan | HeadSpecial);
        end
      end
    end

  typedef struct {
    lanes_t high, low, head;
    significand_t dx[Cols];
  } parts_t;

  // dx is normalised once for its column, and then waits beside the first product.
  parts_t first_parts_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && valid_q[0][c]; c++) begin : times_dw
      automatic word_t rebias = (Rebias - 32'(split_q.dx_zeros[c])) << FractionBits;
      first_parts_q.dx[c] <= split_q.dx[c] << split_q.dx_zeros[c];
      for (int unsigned r = 0; r < Rows; r++) begin
        automatic word_t size = split_q.size[c][r] & DotMask, dw = split_q.dw[r] & SignificandMask;
        first_parts_q.high[c][r] <= (size >> LowBits) * dw;
        first_parts_q.low[c][r]  <= (size & LowMask) * dw;
        first_parts_q.head[c][r] <= split_q.head[c][r] + rebias;
      end
    end

  lanes_t first_q, first_head_q;
  significand_t first_dx_q[Cols], coarse_dx_q[Cols], normal_dx_q[Cols];

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      first_q      <= '{default: '0};
      first_head_q <= '{default: '0};
    end else if (valid_q[1] != 0) begin
      first_dx_q <= first_parts_q.dx;
      for (int unsigned c = 0; c < Cols && valid_q[1][c]; c++)
        for (int unsigned r = 0; r < Rows; r++) begin : first_sum
          first_q[c][r]      <= (first_parts_q.high[c][r] << LowBits) + first_parts_q.low[c][r] << 2;
          first_head_q[c][r] <= first_parts_q.head[c][r];
        end
    end

  lanes_t normal, normal_head;

  q8mm_normalize #(
      .Rows(Rows),
      .Cols(Cols)
  ) u_normalize (
      .clk_i,
      .rst_ni,
      .valid_i(valid_q[3:2]),
      .value_i(first_q),
      .head_i (first_head_q),
      .value_o(normal),
      .head_o (normal_head)
  );

  always_ff @(posedge clk_i) if (valid_q[2] != 0) coarse_dx_q <= first_dx_q;
  always_ff @(posedge clk_i) if (valid_q[3] != 0) normal_dx_q <= coarse_dx_q;

  struct {
    lanes_t value, head;
    significand_t dx[Cols];
  } factor_q;

  always_ff @(posedge clk_i)
    if (valid_q[4] != 0) begin : first_rounding
      factor_q.dx <= normal_dx_q;
      for (int unsigned c = 0; c < Cols && valid_q[4][c]; c++)
        for (int unsigned r = 0; r < Rows; r++) begin
          automatic word_t value = normal[c][r] >> 2, head = normal_head[c][r];
          factor_q.value[c][r] <= round_twice_i ? round_off(value, 6) << 6 : value;
          factor_q.head[c][r]  <= (head & ~HeadShift) - ((head & HeadShift) << FractionBits);
        end
    end

  struct {lanes_t high, low, head;} second_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && valid_q[5][c]; c++) begin : times_dx
      automatic word_t dx = 32'(factor_q.dx[c]);
      for (int unsigned r = 0; r < Rows; r++) begin
        second_q.high[c][r] <= (magnitude(factor_q.value[c][r]) >> LowBits) * dx;
        second_q.low[c][r]  <= (factor_q.value[c][r] & LowMask) * dx;
        second_q.head[c][r] <= factor_q.head[c][r];
      end
    end

  struct {lanes_t value, head;} product_q;

  always_ff @(posedge clk_i)
    for (int unsigned c = 0; c < Cols && valid_q[6][c]; c++)
      for (int unsigned r = 0; r < Rows; r++) begin : second_sum
        automatic word_t head = second_q.head[c][r], high = second_q.high[c][r], low = second_q.low[c][r];
        automatic word_t sticky = (low & LowMask) != 0 ? 1 : 0;
        product_q.value[c][r] <= (high + (low >> LowBits) | sticky) & (2 * ProductTopBit - 1);
        product_q.head[c][r]  <= head | (high == 0 ? HeadZero : 0);
      end

  // The hidden bit, and any carry out of the rounding, add into the exponent.
  always_ff @(posedge clk_i)
    if (!rst_ni) term_o <= '{default: '0};
    else
      for (int unsigned c = 0; c < Cols && valid_q[7][c]; c++)
        for (int unsigned r = 0; r < Rows; r++) begin : round
          automatic word_t head = product_q.head[c][r], product = product_q.value[c][r];
          // A product of 2 or more counts its hidden bit twice.
          automatic word_t value = (product & ProductTopBit) != 0
              ? product ^ 3 * ProductTopBit : product << 1;
          automatic word_t finite = (head & HeadZero) != 0 ? 0 : (head & Infinity) + round_off(value, 4);
          automatic word_t special = (head & (HeadZero | HeadNan)) != 0 ? Infinity | QuietBit : Infinity;
          term_o[c][r] <= head & SignBit | magnitude((head & HeadSpecial) != 0 ? special : finite);
        end
endmodule
