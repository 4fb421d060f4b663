// Six lanes of Q4_0 with pipelined adders, so three groups take turns. The whole pipeline stalls as one.
module q8mm_unit
  import float_pkg::*;
#(
    parameter int Rows = 3, Cols = 2,
    localparam WeightFormat = "q4_0",
    localparam int Turns = 3
) (
    input  logic clk_i, rst_ni, in_valid_i, in_last_i, out_ready_i,
    output logic in_ready_o, out_valid_o,
    input  struct packed {logic [15:0][1:0][3:0] codes; logic [15:0] scale;} [Rows-1:0] in_w_i,
    input  struct packed {logic [31:0][7:0] quants; logic [15:0] scale;} [Cols-1:0] in_x_i,
    output logic [Cols-1:0][Rows-1:0][31:0] out_y_o
);
  logic signed [7:0] quant_of[16];
  initial $readmemh("quants.hex", quant_of);

  // Stage 0 holds the terms, and stages 1 and 2 are inside the adders.
  struct packed {logic valid, last; logic [1:0] turn;} [2:0] stage_q;
  logic [1:0] turn_q;
  logic [Turns-1:0] started_q;

  assign in_ready_o = !out_valid_o || out_ready_i;

  always_ff @(posedge clk_i or negedge rst_ni)
    if (!rst_ni) {stage_q, turn_q, started_q, out_valid_o} <= '0;
    else if (in_ready_o) begin
      stage_q <= {stage_q[1:0], in_valid_i, in_last_i, turn_q};
      if (in_valid_i) turn_q <= turn_q == 2'(Turns - 1) ? '0 : turn_q + 1'b1;
      if (stage_q[0].valid) started_q[stage_q[0].turn] <= !stage_q[0].last;
      out_valid_o <= stage_q[2].valid && stage_q[2].last;
    end

  for (genvar c = 0; c < Cols; c++) begin : g_col
    for (genvar r = 0; r < Rows; r++) begin : g_row
      logic signed [17:0] dot;
      logic [31:0] scaled, term_q, sum, sums_q[Turns];

      always_comb begin
        dot = '0;
        for (int i = 0; i < 32; i++) dot += quant_of[in_w_i[r].codes[i%16][i/16]] * $signed(in_x_i[c].quants[i]);
        scaled = rounded(times('{0, 0, dot < 0, 0, 52'(dot < 0 ? -dot : dot)}, from_half(in_w_i[r].scale)));
      end

      adder u_adder (
          .clk_i,
          .enable_i(in_ready_o),
          .a_i(started_q[stage_q[0].turn] ? sums_q[stage_q[0].turn] : '0),
          .b_i(term_q),
          .sum_o(sum)
      );

      always_ff @(posedge clk_i)
        if (in_ready_o) begin
          term_q <= rounded(times(from_float(scaled), from_half(in_x_i[c].scale)));
          if (stage_q[2].valid) sums_q[stage_q[2].turn] <= sum;
          out_y_o[c][r] <= sum;
        end
    end
  end
endmodule
