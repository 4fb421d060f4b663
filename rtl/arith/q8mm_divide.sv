// An IEEE 754 float32 divider, ties to even: long division, two bits a stage.
//
// Inputs come Interval cycles apart or more, so one unit serves for that many stages. There is no backpressure.
`include "q8mm_assert.svh"

package q8mm_divide_pkg;
  // The first bit may be 0, so there is one more than rounding needs.
  localparam int unsigned QuotientBits = q8mm_ieee_pkg::SignificandBits + q8mm_ieee_pkg::ExtraBits + 1;
  localparam int unsigned Stages = QuotientBits / 2;
  localparam int unsigned DivideLatency = Stages + 3 + q8mm_round_pkg::RoundLatency;
endpackage

module q8mm_divide
  import q8mm_pkg::*;
  import q8mm_ieee_pkg::*;
  import q8mm_divide_pkg::*;
#(
    parameter int unsigned Interval = 1
) (
    input  logic  clk_i,
    input  logic  rst_ni,
    input  logic  valid_i,
    input  word_t a_i,
    input  word_t b_i,
    output logic  valid_o,
    output word_t quotient_o  // a / b
);
  localparam int unsigned Units = (Stages + Interval - 1) / Interval;

  typedef struct packed {
    kind_t                     kind;
    significand_t              divisor;
    logic [SignificandBits:0]  rest;
    logic [QuotientBits-1:0]   quotient;
  } work_t;

  function automatic work_t next_bit(work_t work);
    logic [SignificandBits:0] less = work.rest - {1'b0, work.divisor};
    logic fits = !less[SignificandBits];  // the rest is below twice the divisor
    next_bit = work;
    next_bit.rest = (fits ? less : work.rest) << 1;
    next_bit.quotient = {work.quotient[QuotientBits-2:0], fits};
  endfunction

  logic decoded_q;
  logic [Stages+1:0] valid_q;
  operand_t a_q, b_q;
  struct {work_t at[Units+1];} work_q;
  exact_t exact_q;

  always_ff @(posedge clk_i) begin
    {valid_q, decoded_q} <= rst_ni ? {valid_q[Stages:0], decoded_q, valid_i} : '0;
    if (valid_i) {a_q, b_q} <= {decode(a_i), decode(b_i)};
    if (decoded_q)
      work_q.at[0] <= '{
          kind: '{
              sign: a_q.kind.sign ^ b_q.kind.sign,
              nan: a_q.kind.nan || b_q.kind.nan || a_q.kind.zero && b_q.kind.zero
                  || a_q.kind.infinite && b_q.kind.infinite,
              infinite: a_q.kind.infinite || b_q.kind.zero,
              zero: a_q.kind.zero || b_q.kind.infinite,
              power: a_q.kind.power - b_q.kind.power
          },
          divisor: b_q.significand,
          rest: {1'b0, a_q.significand},
          quotient: '0
      };
    for (int unsigned u = 0; u < Units; u++) begin
      automatic logic [Interval-1:0] turns = Interval'(valid_q[Stages-1:0] >> u * Interval);
      if (turns != 0) begin
        if (rst_ni) `Q8MM_ASSERT($onehot(turns), "a division began too soon after the last")
        work_q.at[u+1] <= next_bit(next_bit(Interval == 1 || turns[0] ? work_q.at[u] : work_q.at[u+1]));
      end
    end
    if (valid_q[Stages]) begin
      automatic logic [QuotientBits-1:0] quotient = work_q.at[Units].quotient;
      automatic logic [QuotientBits-1:0] normal = quotient[QuotientBits-1] ? quotient : quotient << 1;
      automatic logic sticky = normal[1:0] != 0 || work_q.at[Units].rest != 0;
      exact_q <= '{kind: work_q.at[Units].kind, significand: {normal[QuotientBits-1:2], sticky}};
      if (!quotient[QuotientBits-1]) exact_q.kind.power <= work_q.at[Units].kind.power - power_t'(1);
    end
  end

  q8mm_round u_round (
      .clk_i,
      .rst_ni,
      .valid_i(valid_q[Stages+1]),
      .exact_i(exact_q),
      .valid_o,
      .float_o(quotient_o)
  );
endmodule
