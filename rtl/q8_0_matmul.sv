// y = x * w^T for ggml's block-quantised matrices, equal to ggml's scalar kernels in every bit.
//
//   s_axil -> regs -> host -> scheduler -> load -> compute -> store
//                                            ^                  |
//                                            +------ m_axi -----+
//
// One clock. The reset is synchronous. docs/integration.md describes ports and parameters.
module q8_0_matmul
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,  // weight rows a cycle
    parameter int unsigned Cols = 8,  // activation rows a cycle
    parameter int unsigned BusBytes = 64,
    parameter int unsigned TileM = 128,
    parameter int unsigned TileN = 128,
    parameter int unsigned ChunkBlocks = 32,
    parameter int unsigned Formats = 32'(AllFormats)  // bit t: weights of ggml type t
) (
    input  logic clk_i,
    input  logic rst_ni,
    output logic irq_o,

    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [ 8:0] s_axil_awaddr,
    input  logic [ 2:0] s_axil_awprot,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    input  logic [31:0] s_axil_wdata,
    input  logic [ 3:0] s_axil_wstrb,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,
    output logic [ 1:0] s_axil_bresp,
    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    input  logic [ 8:0] s_axil_araddr,
    input  logic [ 2:0] s_axil_arprot,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,
    output logic [31:0] s_axil_rdata,
    output logic [ 1:0] s_axil_rresp,

    output logic                  m_axi_awvalid,
    input  logic                  m_axi_awready,
    output logic                  m_axi_awid,
    output logic [ AddrWidth-1:0] m_axi_awaddr,
    output logic [           7:0] m_axi_awlen,
    output logic [           2:0] m_axi_awsize,
    output logic [           1:0] m_axi_awburst,
    output logic [           3:0] m_axi_awcache,
    output logic [           2:0] m_axi_awprot,
    output logic                  m_axi_wvalid,
    input  logic                  m_axi_wready,
    output logic [8*BusBytes-1:0] m_axi_wdata,
    output logic [  BusBytes-1:0] m_axi_wstrb,
    output logic                  m_axi_wlast,
    input  logic                  m_axi_bvalid,
    output logic                  m_axi_bready,
    input  logic                  m_axi_bid,
    input  logic [           1:0] m_axi_bresp,
    output logic                  m_axi_arvalid,
    input  logic                  m_axi_arready,
    output logic                  m_axi_arid,
    output logic [ AddrWidth-1:0] m_axi_araddr,
    output logic [           7:0] m_axi_arlen,
    output logic [           2:0] m_axi_arsize,
    output logic [           1:0] m_axi_arburst,
    output logic [           3:0] m_axi_arcache,
    output logic [           2:0] m_axi_arprot,
    input  logic                  m_axi_rvalid,
    output logic                  m_axi_rready,
    input  logic                  m_axi_rid,
    input  logic [8*BusBytes-1:0] m_axi_rdata,
    input  logic [           1:0] m_axi_rresp,
    input  logic                  m_axi_rlast
);
  function automatic bit power_of_two(int unsigned value, int unsigned least, int unsigned most);
    return value >= least && value <= most && (value & (value - 1)) == 0;
  endfunction

  if (!power_of_two(Rows, 1, 32)) begin : g_bad_rows
    $fatal(1, "Rows must be a power of two from 1 to 32");
  end
  if (!power_of_two(Cols, 1, 32)) begin : g_bad_cols
    $fatal(1, "Cols must be a power of two from 1 to 32");
  end
  if (!power_of_two(BusBytes, 4, 128)) begin : g_bad_bus
    $fatal(1, "BusBytes must be a power of two from 4 to 128");
  end
  if (!power_of_two(TileM, 32, 512)) begin : g_bad_tile_m
    $fatal(1, "TileM must be a power of two from 32 to 512");
  end
  if (!power_of_two(TileN, 32, 512)) begin : g_bad_tile_n
    $fatal(1, "TileN must be a power of two from 32 to 512");
  end
  if (!power_of_two(ChunkBlocks, 4, 64)) begin : g_bad_chunk
    $fatal(1, "ChunkBlocks must be a power of two from 4 to 64");
  end
  if (!Formats[32'(Q8_0)] || (Formats & ~32'(AllFormats)) != 0) begin : g_bad_formats
    $fatal(1, "Formats must have Q8_0, and may add Q4_0, Q4_1, Q5_0 and Q5_1");
  end

  localparam formats_t FormatSet = formats_t'(Formats);
  localparam int unsigned Width = blocks_per_beat(FormatSet, BusBytes);

  localparam logic [1:0] BurstIncrement = 2'b01;
  localparam logic [3:0] CacheNormalBufferable = 4'b0011;
  localparam logic [2:0] ProtNonSecureData = 3'b010;

  assign {m_axi_awid, m_axi_arid} = '0;
  assign {m_axi_awsize, m_axi_arsize} = {2{3'($clog2(BusBytes))}};
  assign {m_axi_awburst, m_axi_arburst} = {2{BurstIncrement}};
  assign {m_axi_awcache, m_axi_arcache} = {2{CacheNormalBufferable}};
  assign {m_axi_awprot, m_axi_arprot} = {2{ProtNonSecureData}};
  assign {m_axi_bready, m_axi_rready} = '1;

  logic unused_inputs;
  assign unused_inputs = ^{m_axi_bid, m_axi_rid, m_axi_bresp[0], m_axi_rresp[0]};

  q8mm_regs_pkg::q8mm_regs__in_t  to_regs;
  q8mm_regs_pkg::q8mm_regs__out_t from_regs;

  q8mm_regs u_regs (
      .*,
      .clk     (clk_i),
      .rst_n   (rst_ni),
      .hwif_in (to_regs),
      .hwif_out(from_regs)
  );

  job_t job;
  logic run, halt, stored, load_quiet, store_quiet, read_error, write_error, read_beat;
  activity_e activity;

  q8mm_host #(
      .Rows       (Rows),
      .Cols       (Cols),
      .BusBytes   (BusBytes),
      .TileM      (TileM),
      .TileN      (TileN),
      .ChunkBlocks(ChunkBlocks),
      .Formats    (FormatSet)
  ) u_host (
      .clk_i,
      .rst_ni,
      .regs_i       (from_regs),
      .regs_o       (to_regs),
      .irq_o,
      .job_o        (job),
      .run_o        (run),
      .halt_o       (halt),
      .stored_i     (stored),
      .quiet_i      (load_quiet && store_quiet),
      .read_error_i (read_error),
      .write_error_i(write_error),
      .activity_i   (activity),
      .read_beat_i  (read_beat),
      .write_beat_i (m_axi_wvalid && m_axi_wready)
  );

  // Releases the stages for the length of a job.
  logic job_rst_n;
  assign job_rst_n = rst_ni && run;

  logic planned, plan_ready;
  pass_t planned_pass;

  q8mm_scheduler #(
      .Rows       (Rows),
      .Cols       (Cols),
      .TileM      (TileM),
      .TileN      (TileN),
      .ChunkBlocks(ChunkBlocks)
  ) u_scheduler (
      .clk_i,
      .rst_ni (job_rst_n),
      .job_i  (job),
      .valid_o(planned),
      .ready_i(plan_ready),
      .pass_o (planned_pass)
  );

  logic loading, compute_ready, w_vacant, x_vacant, w_reserve, x_reserve;
  logic [Width-1:0] block_valid;
  block_t block[Width];
  place_t place[Width];
  arrival_t arrival;

  q8mm_load #(
      .BusBytes(BusBytes),
      .Width   (Width)
  ) u_load (
      .clk_i,
      .rst_ni      (job_rst_n),
      .job_i       (job),
      .halt_i      (halt),
      .quiet_o     (load_quiet),
      .error_o     (read_error),
      .beat_o      (read_beat),
      .pass_valid_i(planned),
      .pass_ready_o(plan_ready),
      .pass_i      (planned_pass),
      .pass_room_i (compute_ready),
      .pass_taken_o(loading),
      .ar_valid_o  (m_axi_arvalid),
      .ar_ready_i  (m_axi_arready),
      .ar_addr_o   (m_axi_araddr),
      .ar_len_o    (m_axi_arlen),
      .r_valid_i   (m_axi_rvalid),
      .r_data_i    (m_axi_rdata),
      .r_error_i   (m_axi_rresp[1]),
      .r_last_i    (m_axi_rlast),
      .w_vacant_i  (w_vacant),
      .x_vacant_i  (x_vacant),
      .w_reserve_o (w_reserve),
      .x_reserve_o (x_reserve),
      .valid_o     (block_valid),
      .block_o     (block),
      .place_o     (place),
      .arrival_o   (arrival)
  );

  logic finishing, store_ready, y_vacant, y_reserve, sum_valid;
  pass_t finishing_pass;
  step_t step;
  word_t sum[Cols][Rows];

  q8mm_compute #(
      .Rows       (Rows),
      .Cols       (Cols),
      .Width      (Width),
      .TileM      (TileM),
      .TileN      (TileN),
      .ChunkBlocks(ChunkBlocks),
      .Formats    (FormatSet)
  ) u_compute (
      .clk_i,
      .rst_ni      (job_rst_n),
      .job_i       (job),
      .activity_o  (activity),
      .pass_valid_i(loading),
      .pass_ready_o(compute_ready),
      .pass_i      (planned_pass),
      .pass_valid_o(finishing),
      .pass_ready_i(store_ready),
      .pass_o      (finishing_pass),
      .w_vacant_o  (w_vacant),
      .x_vacant_o  (x_vacant),
      .w_reserve_i (w_reserve),
      .x_reserve_i (x_reserve),
      .valid_i     (block_valid),
      .block_i     (block),
      .place_i     (place),
      .arrival_i   (arrival),
      .y_vacant_i  (y_vacant),
      .y_reserve_o (y_reserve),
      .valid_o     (sum_valid),
      .step_o      (step),
      .sum_o       (sum)
  );

  q8mm_store #(
      .Rows    (Rows),
      .Cols    (Cols),
      .BusBytes(BusBytes)
  ) u_store (
      .clk_i,
      .rst_ni      (job_rst_n),
      .job_i       (job),
      .halt_i      (halt),
      .stored_o    (stored),
      .quiet_o     (store_quiet),
      .error_o     (write_error),
      .pass_valid_i(finishing),
      .pass_ready_o(store_ready),
      .pass_i      (finishing_pass),
      .vacant_o    (y_vacant),
      .reserve_i   (y_reserve),
      .valid_i     (sum_valid),
      .step_i      (step),
      .sum_i       (sum),
      .aw_valid_o  (m_axi_awvalid),
      .aw_ready_i  (m_axi_awready),
      .aw_addr_o   (m_axi_awaddr),
      .aw_len_o    (m_axi_awlen),
      .w_valid_o   (m_axi_wvalid),
      .w_ready_i   (m_axi_wready),
      .w_data_o    (m_axi_wdata),
      .w_strobe_o  (m_axi_wstrb),
      .w_last_o    (m_axi_wlast),
      .b_valid_i   (m_axi_bvalid),
      .b_error_i   (m_axi_bresp[1])
  );
endmodule
