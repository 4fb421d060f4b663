// The arithmetic units side by side, for arithmetic.cpp to stream cases through one of them.
// Each has a clock of its own, so that the others cost no time.
module q8mm_arithmetic
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_dot_pkg::integer_t;
#(
    parameter int unsigned Lanes = 16,
    localparam int unsigned Add = 0, Scale = 2, Dot = 6, Multiply = 9, Divide = 10, Quantize = 11
) (
    input  logic     [Quantize:0] clk_i,
    input  logic                  rst_ni,
    input  term_e                 term_i,
    input  logic     [Quantize:0] valid_i,
    output logic     [Quantize:0] valid_o,
    input  word_t                 a_i     [1][Lanes],
    input  word_t                 b_i     [1][Lanes],
    input  word_t                 shared_i[1],
    input  integer_t              w_i     [BlockValues][Lanes],
    input  integer_t              x_i     [1][BlockValues],
    output word_t                 lanes_o [Quantize][1][Lanes],
    output logic     [     271:0] block_o
);
  typedef struct {word_t of[1][Lanes];} lanes_t;
  typedef struct {word_t w[Lanes], x[1];} sides_t;
  typedef struct {integer_t w[BlockValues][Lanes], x[1][BlockValues];} operands_t;

  lanes_t a, b;
  sides_t sides;
  operands_t operands;
  always_comb a.of = a_i;
  always_comb b.of = b_i;
  always_comb sides = '{w: b_i[0], x: shared_i};
  always_comb if (valid_i[Dot+:3] != 0) operands = '{w: w_i, x: x_i};

  for (genvar u = Add; u < Multiply; u++) begin : g_lanes
    lanes_t out;
    assign lanes_o[u] = out.of;

    if (u < Scale) begin : g_add
      q8mm_add #(.Rows(Lanes), .Cols(1), .AnyFloat(u > Add), .lanes_t(lanes_t)) u_add (
          .clk_i(clk_i[u]), .rst_ni, .cols_i(valid_i[u]), .a_i(a), .b_i(b), .soon_o(), .cols_o(valid_o[u]), .sum_o(out));
    end else if (u < Dot) begin : g_scale
      localparam formats_t Builds[4] = '{1 << Q8_0, 1 << Q8_0 | 1 << Q4_0, AllFormats, AllFormats};
      q8mm_scale #(.Rows(Lanes), .Cols(1), .Formats(Builds[u-Scale]), .WideMultipliers(u == Scale + 3),
                   .lanes_t(lanes_t), .sides_t(sides_t)) u_scale (
          .clk_i(clk_i[u]), .rst_ni, .term_i, .cols_i(valid_i[u]), .dot_i(a), .sides_i(sides),
          .soon_o(), .cols_o(valid_o[u]), .term_o(out));
    end else begin : g_dot
      q8mm_dot #(.Rows(Lanes), .Cols(1), .PackProducts(u == Dot + 1), .Wide(u == Dot + 2),
                 .lanes_t(lanes_t), .operands_t(operands_t)) u_dot (
          .clk_i(clk_i[u]), .rst_ni, .cols_i(valid_i[u]), .operands_i(operands), .cols_o(valid_o[u]), .dot_o(out));
    end
  end

  q8mm_multiply u_multiply (
      .clk_i(clk_i[Multiply]), .rst_ni, .valid_i(valid_i[Multiply]), .a_i(a_i[0][0]), .b_i(b_i[0][0]),
      .valid_o(valid_o[Multiply]), .product_o(lanes_o[Multiply][0][0]));
  q8mm_divide u_divide (
      .clk_i(clk_i[Divide]), .rst_ni, .valid_i(valid_i[Divide]), .a_i(a_i[0][0]), .b_i(b_i[0][0]),
      .valid_o(valid_o[Divide]), .quotient_o(lanes_o[Divide][0][0]));

  logic [BlockValues-1:0][7:0] quants;
  logic quants_valid;
  word_t scale;

  q8mm_quantize #(.Lanes(4), .Supers(1'b0)) u_quantize (
      .clk_i(clk_i[Quantize]), .rst_ni, .is_super_i(1'b0), .valid_i(valid_i[Quantize]),
      .x_i({a_i[0][3], a_i[0][2], a_i[0][1], a_i[0][0]}), .valid_o(quants_valid), .quants_o(quants), .scale_o(scale));
  q8mm_half u_half (
      .clk_i(clk_i[Quantize]), .rst_ni, .valid_i(quants_valid), .float_i(scale),
      .valid_o(valid_o[Quantize]), .half_o(block_o[15:0]));
  q8mm_delay #(.data_t(logic [255:0])) u_quants (
      .clk_i(clk_i[Quantize]), .rst_ni, .push_i(quants_valid), .data_i(quants),
      .pop_i(valid_o[Quantize]), .data_o(block_o[271:16]));
endmodule
