// Lanes exact dot products of 32 int8 pairs. All lanes share x.
//
// Latency 3, a new input every cycle, no backpressure.
module q8mm_dot
  import q8mm_pkg::*;
#(
    parameter int unsigned Lanes = 8
) (
    input  logic   clk_i,
    input  logic   rst_ni,
    input  logic   valid_i,
    input  quant_t w_i    [Lanes][BlockValues],
    input  quant_t x_i    [BlockValues],
    output logic   valid_o,
    output word_t  dot_o  [Lanes]               // two's complement
);
  localparam int unsigned Parts = BlockValues / 4;
  // Two products sum to between -32512 and 32768. With this added they fit 16 unsigned bits,
  // so the tree needs no sign extension. The last stage takes it off again.
  localparam logic [15:0] PairBias = 16'h7f00;

  logic [2:0] valid_q;
  always_ff @(posedge clk_i) valid_q <= rst_ni ? {valid_q[1:0], valid_i} : '0;
  assign valid_o = valid_q[2];

  logic [15:0] product_q[Lanes][BlockValues];

  always_ff @(posedge clk_i)
    if (valid_i) begin : multiply
      automatic logic [15:0] product[Lanes][BlockValues];
      for (int unsigned i = 0; i < Lanes; i++)
        for (int unsigned k = 0; k < BlockValues; k++) product[i][k] = w_i[i][k] * x_i[k];
      product_q <= product;
    end

  word_t part_q[Lanes][Parts];

  always_ff @(posedge clk_i)
    if (valid_q[0]) begin : add_fours
      automatic word_t part[Lanes][Parts];
      for (int unsigned i = 0; i < Lanes; i++)
        for (int unsigned k = 0; k < Parts; k++) begin
          automatic logic [15:0] left = product_q[i][k] + product_q[i][k+Parts] + PairBias;
          automatic logic [15:0] right = product_q[i][k+2*Parts] + product_q[i][k+3*Parts] + PairBias;
          part[i][k] = 32'(left) + 32'(right);
        end
      part_q <= part;
    end

  always_ff @(posedge clk_i)
    if (valid_q[1]) begin : add_parts
      automatic word_t dot[Lanes];
      for (int unsigned i = 0; i < Lanes; i++) begin
        automatic word_t sum = -(BlockValues / 2 * 32'(PairBias));
        for (int unsigned k = 0; k < Parts; k++) sum += part_q[i][k];
        dot[i] = sum;
      end
      dot_o <= dot;
    end
endmodule
