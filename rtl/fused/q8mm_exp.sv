// e to the power of -|x|, on Lanes floats. It is within 2e-5, relatively, and 0 below 2^-126.
//
// | Stage | Does                                                                  |
// | 1     | Takes |x| to fixed point                                              |
// | 2, 3  | Multiplies by log2(e), which gives whole halvings and a fraction      |
// | 4     | Looks up the fraction's 64th of an octave                             |
// | 5     | Interpolates                                                          |
// | 6     | Makes the float                                                       |
//
// A new input every cycle, no backpressure.
module q8mm_exp
  import q8mm_pkg::*;
  import q8mm_ieee_pkg::*;
#(
    parameter int unsigned Lanes = 4
) (
    input  logic              clk_i,
    input  logic              rst_ni,
    input  logic              valid_i,
    input  word_t [Lanes-1:0] x_i,
    output logic              valid_o,
    output word_t [Lanes-1:0] y_o
);
  localparam int unsigned PointBits = 20, WholeBits = 7, StepBits = 6, WithinBits = PointBits - StepBits;
  localparam int unsigned LowBits = 14;  // of |x|, in the first of two products
  localparam int unsigned Bias = 127, Fraction = SignificandBits - 1;
  localparam logic [23:0] Log2E = 12102203;  // times 2^23
  localparam word_t Nan = 32'h7fc0_0000, Infinite = 32'h7f80_0000;

  // 2^(24 - i / 64), rounded.
  localparam logic [24:0] Powers[2**StepBits+1] = '{
      16777216, 16596492, 16417715, 16240863, 16065917, 15892855, 15721658, 15552304, 15384775, 15219050,
      15055111, 14892937, 14732511, 14573813, 14416824, 14261526, 14107901, 13955931, 13805598, 13656884,
      13509772, 13364245, 13220286, 13077877, 12937002, 12797645, 12659789, 12523418, 12388516, 12255067,
      12123055, 11992466, 11863283, 11735492, 11609078, 11484025, 11360319, 11237946, 11116891, 10997140,
      10878679, 10761494, 10645571, 10530897, 10417458, 10305242, 10194234, 10084422, 9975792, 9868333,
      9762032, 9656875, 9552851, 9449948, 9348154, 9247455, 9147842, 9049301, 8951823, 8855394, 8760003,
      8665641, 8572295, 8479954, 8388608
  };

  typedef struct packed {
    logic [7:0]            halvings;
    logic [StepBits-1:0]   step;
    logic [WithinBits-1:0] part;  // of that step
  } octaves_t;

  typedef struct packed {
    logic       nan;
    logic       zero;
    logic [7:0] halvings;
  } head_t;

  logic [4:0] valid_q;
  logic [Lanes-1:0][2:0] nan_q, large_q;
  logic [Lanes-1:0][WholeBits+PointBits-1:0] fixed_q;
  logic [Lanes-1:0][41:0] high_q, low_q;
  octaves_t [Lanes-1:0] octaves_q;
  head_t [Lanes-1:0][1:0] head_q;
  logic [Lanes-1:0][1:0][24:0] base_q;
  logic [Lanes-1:0][17:0] fall_q, drop_q;
  logic [Lanes-1:0][WithinBits-1:0] part_q;

  always_ff @(posedge clk_i) {valid_o, valid_q} <= rst_ni ? {valid_q, valid_i} : '0;

  for (genvar i = 0; i < Lanes; i++) begin : g_lane
    always_ff @(posedge clk_i) begin
      if (valid_i) begin
        automatic logic [7:0] exponent = x_i[i][Fraction+:8];
        automatic logic [WholeBits+PointBits-1:0] largest = {1'b1, x_i[i][Fraction-1:0], 3'b0};
        nan_q[i][0]   <= x_i[i][30:0] > Infinite[30:0];
        large_q[i][0] <= 32'(exponent) >= Bias + WholeBits;
        fixed_q[i]    <= largest >> 8'(Bias + WholeBits - 1) - exponent;
      end
      if (valid_q[0]) begin
        {nan_q[i][1], large_q[i][1]} <= {nan_q[i][0], large_q[i][0]};
        high_q[i] <= 42'(fixed_q[i][WholeBits+PointBits-1:LowBits]) * 42'(Log2E);
        low_q[i]  <= 42'(fixed_q[i][LowBits-1:0]) * 42'(Log2E);
      end
      if (valid_q[1]) begin
        {nan_q[i][2], large_q[i][2]} <= {nan_q[i][1], large_q[i][1]};
        octaves_q[i] <= octaves_t'((51'(high_q[i]) << LowBits) + 51'(low_q[i]) >> 23);
      end
      if (valid_q[2]) begin
        automatic logic [StepBits:0] step = {1'b0, octaves_q[i].step};
        head_q[i][0] <= '{
            nan: nan_q[i][2],
            zero: large_q[i][2] || 32'(octaves_q[i].halvings) > Bias - 2,
            halvings: octaves_q[i].halvings
        };
        base_q[i][0] <= Powers[step];
        fall_q[i]    <= 18'(Powers[step] - Powers[step+1]);
        part_q[i]    <= octaves_q[i].part;
      end
      if (valid_q[3]) begin
        {head_q[i][1], base_q[i][1]} <= {head_q[i][0], base_q[i][0]};
        drop_q[i] <= 18'(32'(fall_q[i]) * 32'(part_q[i]) >> WithinBits);
      end
      // The significand's top bit adds into the exponent.
      if (valid_q[4])
        y_o[i] <= head_q[i][1].nan ? Nan : head_q[i][1].zero ? 0
            : (Bias - 2 - 32'(head_q[i][1].halvings) << Fraction) + 32'(base_q[i][1]) - 32'(drop_q[i]);
    end
  end
endmodule
