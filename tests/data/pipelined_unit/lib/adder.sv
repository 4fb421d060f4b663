// a + b in float32, two enabled cycles later. With the register that takes the sum, a loop has three.
module adder
  import float_pkg::*;
(
    input  logic clk_i, enable_i,
    input  logic [31:0] a_i, b_i,
    output logic [31:0] sum_o
);
  localparam int Guard = 27;
  number_t larger, smaller, larger_q, smaller_q, sum_q;

  assign larger  = from_float(a_i[30:0] > b_i[30:0] ? a_i : b_i);
  assign smaller = from_float(a_i[30:0] > b_i[30:0] ? b_i : a_i);
  assign sum_o   = rounded(sum_q);

  always_ff @(posedge clk_i)
    if (enable_i) begin
      {larger_q, smaller_q} <= {larger, smaller};
      larger_q.magnitude <= larger.magnitude << Guard;
      // Bits that fall off the end are too far below the larger value to change how it rounds.
      smaller_q.magnitude <= (smaller.magnitude << Guard) >> (larger.exponent - smaller.exponent);

      sum_q <= larger_q;
      sum_q.exponent <= larger_q.exponent - 10'(Guard);
      sum_q.nan <= larger_q.nan || (smaller_q.infinite && larger_q.sign != smaller_q.sign);
      sum_q.magnitude <= larger_q.sign == smaller_q.sign ? larger_q.magnitude + smaller_q.magnitude
                                                         : larger_q.magnitude - smaller_q.magnitude;
    end
endmodule
