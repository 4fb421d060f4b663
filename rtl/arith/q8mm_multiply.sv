// An IEEE 754 float32 multiplier, ties to even.
//
// A new input every cycle, no backpressure.
package q8mm_multiply_pkg;
  localparam int unsigned MultiplyLatency = 4 + q8mm_round_pkg::RoundLatency;
endpackage

module q8mm_multiply
  import q8mm_pkg::*;
  import q8mm_ieee_pkg::*;
(
    input  logic  clk_i,
    input  logic  rst_ni,
    input  logic  valid_i,
    input  word_t a_i,
    input  word_t b_i,
    output logic  valid_o,
    output word_t product_o
);
  localparam int unsigned Half = SignificandBits / 2;
  typedef logic [SignificandBits+Half-1:0] part_t;

  logic [3:0] valid_q;
  word_t any_q, normal_q;
  operand_t a_q, b_q;
  kind_t kind_q;
  part_t high_q, low_q;
  exact_t exact_q;

  always_ff @(posedge clk_i) begin
    valid_q <= rst_ni ? {valid_q[2:0], valid_i} : '0;
    // Only one factor needs normalising. If both are subnormal, the product vanishes either way.
    if (valid_i) {any_q, normal_q} <= q8mm_float_pkg::exponent(b_i) == 0 ? {b_i, a_i} : {a_i, b_i};
    if (valid_q[0]) {a_q, b_q} <= {decode(any_q), decode_normal(normal_q)};
    if (valid_q[1]) begin
      automatic logic infinite = a_q.kind.infinite || b_q.kind.infinite,
          zero = a_q.kind.zero || b_q.kind.zero;
      high_q <= part_t'(a_q.significand) * part_t'(b_q.significand[Half+:Half]);
      low_q  <= part_t'(a_q.significand) * part_t'(b_q.significand[0+:Half]);
      kind_q <= '{
          sign: a_q.kind.sign ^ b_q.kind.sign,
          nan: a_q.kind.nan || b_q.kind.nan || infinite && zero,
          infinite: infinite,
          zero: zero,
          power: a_q.kind.power + b_q.kind.power
      };
    end
    if (valid_q[2]) begin
      localparam int unsigned Top = 2 * SignificandBits - 1, Kept = SignificandBits + ExtraBits - 1;
      automatic logic [Top:0] product = {high_q, Half'(0)} + {Half'(0), low_q};
      automatic logic [Top:0] normal = product[Top] ? product : product << 1;
      exact_q <= '{kind: kind_q, significand: {normal[Top-:Kept], normal[Top-Kept:0] != 0}};
      if (product[Top]) exact_q.kind.power <= kind_q.power + power_t'(1);
    end
  end

  q8mm_round u_round (
      .clk_i,
      .rst_ni,
      .valid_i(valid_q[3]),
      .exact_i(exact_q),
      .valid_o,
      .float_o(product_o)
  );
endmodule
