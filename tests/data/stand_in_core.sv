// No matmul core, but it has a core's names and synthesises in seconds. Defines plant faults in it.
module stand_in_buffer (
    input  logic        clk_i,
    input  logic [ 9:0] write_i,
    input  logic [ 9:0] read_i,
    input  logic [15:0] data_i,
    output logic [15:0] data_o
);
`ifdef LUT_RAM
  logic [15:0] ram[16];
  assign data_o = ram[read_i[3:0]];
  always_ff @(posedge clk_i) ram[write_i[3:0]] <= data_i;
`elsif NO_RAM
  always_ff @(posedge clk_i) data_o <= data_i;
`else
  (* no_rw_check *) logic [15:0] ram[1024];
  always_ff @(posedge clk_i) ram[write_i] <= data_i;
  always_ff @(posedge clk_i) data_o <= ram[read_i];
`endif
endmodule

module q8_0_matmul #(
    parameter int unsigned Rows = 1,
    parameter int unsigned Cols = 1,
    parameter bit GateClocks = 1
) (
    input  logic                       clk_i,
    input  logic [9:0]                 read_i,
    input  logic [Rows*Cols-1:0][15:0] data_i,
    output logic [Rows*Cols-1:0][31:0] product_o
);
  if (GateClocks) begin : g_gated
    $fatal(1, "an FPGA flow must not gate clocks");
  end

  logic [9:0] write_q;
  logic [15:0] weight, held;
  always_ff @(posedge clk_i) write_q <= write_q + read_i;

  stand_in_buffer u_weights (.clk_i, .write_i(write_q), .read_i, .data_i(data_i[0]), .data_o(weight));

`ifdef LATCH
  always_latch if (read_i[0]) held = weight;
`else
  assign held = weight;
`endif

  always_ff @(posedge clk_i) for (int i = 0; i < Rows * Cols; i++) product_o[i] <= 32'(held) * 32'(data_i[i]);
endmodule
