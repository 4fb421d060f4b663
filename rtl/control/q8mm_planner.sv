// The scheduler, and for each stage a queue of the passes that it has yet to take.
//
// The queues let every stage work on a pass of its own, and of a job of its own. The features read
// ahead of the loads by as many passes as wait for those. It all sleeps until there is room for a
// pass, or one is taken.
module q8mm_planner
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter int unsigned TileM = 128,
    parameter int unsigned TileN = 128,
    parameter int unsigned ChunkBlocks = 32,
    parameter int unsigned MostDepth = 2,
    parameter bit GateClocks = 1'b0
) (
    input  logic                          clk_i,
    input  logic                          test_en_i,
    input  logic                          rst_ni,
    input  logic                          valid_i,
    output logic                          ready_o,
    input  job_t                          job_i,
    input  logic                          alone_i,
    output logic          [Consumers-1:0] valid_o,
    input  logic          [Consumers-1:0] ready_i,
    output load_pass_t                    load_o,
    output compute_pass_t                 compute_o,
    output store_pass_t                   store_o,
    output floats_pass_t                  floats_o,
    output index_pass_t                   index_o
);
  // The later stages also hold the passes that are loading.
  localparam int unsigned Early = WeightSlots, Late = 2 * WeightSlots;

  logic clk, working;
  logic [Consumers-1:0] valid, ready;
  load_pass_t load;
  compute_pass_t compute;
  store_pass_t store;
  floats_pass_t floats;
  index_pass_t index;

  q8mm_clock_gate #(
      .Gate(GateClocks)
  ) u_gate (
      .clk_i,
      .en_i (working || (valid_o & ready_i) != 0 || !rst_ni),
      .test_en_i,
      .clk_o(clk)
  );

  q8mm_scheduler #(
      .Rows       (Rows),
      .Cols       (Cols),
      .BusBytes   (BusBytes),
      .TileM      (TileM),
      .TileN      (TileN),
      .ChunkBlocks(ChunkBlocks),
      .MostDepth  (MostDepth)
  ) u_scheduler (
      .clk_i    (clk),
      .rst_ni,
      .working_o(working),
      .valid_i,
      .ready_o,
      .job_i,
      .alone_i,
      .valid_o  (valid),
      .ready_i  (ready),
      .load_o   (load),
      .compute_o(compute),
      .store_o  (store),
      .floats_o (floats),
      .index_o  (index)
  );

  q8mm_fifo #(.data_t(load_pass_t), .Depth(Early)) u_load (
      .clk_i(clk), .rst_ni,
      .valid_i(valid[ToLoad]), .ready_o(ready[ToLoad]), .data_i(load),
      .valid_o(valid_o[ToLoad]), .ready_i(ready_i[ToLoad]), .data_o(load_o)
  );

  q8mm_fifo #(.data_t(compute_pass_t), .Depth(Late)) u_compute (
      .clk_i(clk), .rst_ni,
      .valid_i(valid[ToCompute]), .ready_o(ready[ToCompute]), .data_i(compute),
      .valid_o(valid_o[ToCompute]), .ready_i(ready_i[ToCompute]), .data_o(compute_o)
  );

  q8mm_fifo #(.data_t(store_pass_t), .Depth(Late)) u_store (
      .clk_i(clk), .rst_ni,
      .valid_i(valid[ToStore]), .ready_o(ready[ToStore]), .data_i(store),
      .valid_o(valid_o[ToStore]), .ready_i(ready_i[ToStore]), .data_o(store_o)
  );

  q8mm_fifo #(.data_t(floats_pass_t), .Depth(Early)) u_floats (
      .clk_i(clk), .rst_ni,
      .valid_i(valid[ToFloats]), .ready_o(ready[ToFloats]), .data_i(floats),
      .valid_o(valid_o[ToFloats]), .ready_i(ready_i[ToFloats]), .data_o(floats_o)
  );

  q8mm_fifo #(.data_t(index_pass_t), .Depth(2)) u_index (
      .clk_i(clk), .rst_ni,
      .valid_i(valid[ToIndex]), .ready_o(ready[ToIndex]), .data_i(index),
      .valid_o(valid_o[ToIndex]), .ready_i(ready_i[ToIndex]), .data_o(index_o)
  );
endmodule
