// A programmable function of Lanes floats: float32(slope * x) + intercept, from a table of lines.
//
// Each sign has 64 lines, eight to an octave from 1/16 to 16. The first also covers all that is
// smaller, and the last all that is larger. Word 2i is the slope of line i and word 2i + 1 its
// intercept; the negative lines come second.
// A new input every cycle, no backpressure.
package q8mm_table_pkg;
  localparam int unsigned TableLatency = 1 + q8mm_multiply_pkg::MultiplyLatency + q8mm_add_pkg::AddLatency;
endpackage

module q8mm_table
  import q8mm_pkg::*;
  import q8mm_float_pkg::*;
#(
    parameter int unsigned Lanes = 4
) (
    input  logic                     clk_i,
    input  logic                     rst_ni,
    input  table_write_t             write_i,
    input  logic                     valid_i,
    input  word_t        [Lanes-1:0] x_i,
    output logic                     valid_o,
    output word_t        [Lanes-1:0] y_o
);
  localparam int unsigned Lines = 128;
  localparam int unsigned OctaveBits = 3;
  localparam word_t FirstKey = (FloatBias - 4) << OctaveBits;
  localparam word_t LastKey = FirstKey + Lines / 2 - 1;

  typedef word_t [Lanes-1:0] floats_t;

  function automatic logic [$clog2(Lines)-1:0] line_of(word_t x);
    word_t key = magnitude(x) >> (FractionBits - OctaveBits);
    return {x[31], 6'((key < FirstKey ? FirstKey : key > LastKey ? LastKey : key) - FirstKey)};
  endfunction

  logic valid_q;
  floats_t x_q, slope_q, intercept_q, product, intercept;
  logic product_valid;

  always_ff @(posedge clk_i) begin
    valid_q <= rst_ni && valid_i;
    if (valid_i) x_q <= x_i;
  end

  for (genvar i = 0; i < Lanes; i++) begin : g_lane
    word_t slopes[Lines], intercepts[Lines];

    always_ff @(posedge clk_i) begin
      if (write_i.valid)
        for (int unsigned b = 0; b < FloatBytes; b++) begin
          if (write_i.strobe[b] && !write_i.word[0]) slopes[write_i.word[7:1]][8*b+:8] <= write_i.data[8*b+:8];
          if (write_i.strobe[b] && write_i.word[0]) intercepts[write_i.word[7:1]][8*b+:8] <= write_i.data[8*b+:8];
        end
      if (valid_i) begin
        slope_q[i]     <= slopes[line_of(x_i[i])];
        intercept_q[i] <= intercepts[line_of(x_i[i])];
      end
    end
  end

  q8mm_times #(
      .Lanes(Lanes)
  ) u_times (
      .clk_i,
      .rst_ni,
      .valid_i  (valid_q),
      .a_i      (slope_q),
      .b_i      (x_q),
      .valid_o  (product_valid),
      .product_o(product)
  );

  q8mm_delay #(
      .data_t(floats_t),
      .Depth (2 ** $clog2(q8mm_multiply_pkg::MultiplyLatency + 2))
  ) u_intercepts (
      .clk_i,
      .rst_ni,
      .push_i(valid_q),
      .data_i(intercept_q),
      .pop_i (product_valid),
      .data_o(intercept)
  );

  q8mm_plus #(
      .Lanes(Lanes)
  ) u_plus (
      .clk_i,
      .rst_ni,
      .valid_i(product_valid),
      .a_i    (product),
      .b_i    (intercept),
      .valid_o,
      .sum_o(y_o)
  );
endmodule
