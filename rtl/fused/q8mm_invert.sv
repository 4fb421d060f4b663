// 1 / total, or with root_i the square root of count / total, as a float32.
//
// There is one for each row, so it works a bit a cycle, and takes up to 70 cycles. The total, the
// quotient and the root are each cut off to 24 bits.
module q8mm_invert
  import q8mm_pkg::*;
  import q8mm_ieee_pkg::*;
  import q8mm_total_pkg::*;
(
    input  logic   clk_i,
    input  logic   rst_ni,
    input  logic   root_i,
    input  size_t  count_i,
    input  logic   valid_i,
    output logic   ready_o,
    input  total_t total_i,
    output logic   valid_o,
    output word_t  float_o
);
  localparam int unsigned Bits = SignificandBits, Stride = 8;

  typedef enum logic [2:0] {
    Idle,
    Normalize,
    Divide,
    Halve,
    Root,
    Done
  } state_e;

  state_e state_q;
  kind_t kind_q;
  logic [TotalBits-1:0] total_q;
  logic [Bits+1:0] rest_q;
  logic [Bits:0] radicand_q;  // its bits that the root has yet to take
  significand_t result_q;
  logic [4:0] left_q;

  significand_t divisor;
  assign divisor = total_q[TotalBits-1-:Bits];
  assign ready_o = state_q == Idle;

  always_ff @(posedge clk_i) begin
    case (state_q)
      Idle:
      if (valid_i) begin
        kind_q <= '{
            sign: 1'b0,
            nan: total_i.special,
            infinite: total_i.value == 0,
            zero: 1'b0,
            power: power_t'(ScaleBias + Bits - TotalBits - 32'(total_i.scale))
        };
        total_q <= total_i.value;
        rest_q  <= root_i ? (Bits + 2)'(count_i) : 1;
        state_q <= total_i.value == 0 ? Done : Normalize;
      end
      Normalize: begin
        automatic int unsigned up = total_q[TotalBits-1-:Stride] == 0 ? Stride : 32'(!total_q[TotalBits-1]);
        automatic int unsigned rest_up = rest_q[Bits-1-:Stride] == 0 ? Stride : 32'(!rest_q[Bits-1]);
        total_q      <= up == Stride ? total_q << Stride : total_q << up[0];
        rest_q       <= rest_up == Stride ? rest_q << Stride : rest_q << rest_up[0];
        kind_q.power <= kind_q.power + power_t'(up) - power_t'(rest_up);
        result_q     <= '0;
        if (up == 0 && rest_up == 0) state_q <= Divide;
      end
      // Long division, until the quotient's top bit is set. A first bit of 0 lowers its power.
      Divide: begin
        automatic logic fits = rest_q >= (Bits + 2)'(divisor);
        rest_q   <= (fits ? rest_q - (Bits + 2)'(divisor) : rest_q) << 1;
        result_q <= {result_q[Bits-2:0], fits};
        if (result_q == 0 && !fits) kind_q.power <= kind_q.power - power_t'(1);
        if (result_q[Bits-2]) state_q <= root_i ? Halve : Done;
      end
      Halve: begin
        radicand_q   <= {1'b0, result_q} << kind_q.power[0];
        kind_q.power <= kind_q.power >>> 1;
        {rest_q, result_q} <= '0;
        left_q       <= 5'(Bits - 1);
        state_q      <= Root;
      end
      Root: begin
        automatic logic [Bits+3:0] rest = {rest_q, radicand_q[Bits-:2]}, trial = {2'b0, result_q, 2'b01};
        rest_q     <= (Bits + 2)'(rest >= trial ? rest - trial : rest);
        result_q   <= {result_q[Bits-2:0], rest >= trial};
        radicand_q <= radicand_q << 2;
        left_q     <= left_q - 1'b1;
        if (left_q == 0) state_q <= Done;
      end
      default: state_q <= Idle;
    endcase
    if (!rst_ni) state_q <= Idle;
  end

  q8mm_round u_round (
      .clk_i,
      .rst_ni,
      .valid_i(state_q == Done),
      .exact_i('{kind: kind_q, significand: {result_q, ExtraBits'(0)}}),
      .valid_o,
      .float_o
  );
endmodule
