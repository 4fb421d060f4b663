// y = x * w^T for ggml's block-quantised matrices, equal to ggml's scalar kernels in every bit.
//
//   s_axil -> regs -> host -> scheduler -> load -> compute -> store
//                                          | |      |          | |
//                                          | +-- sparse, fused-+ |
//                                          +------- m_axi -------+
//
// One clock. The reset is synchronous. docs/integration.md describes ports and parameters.
module q8_0_matmul
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned Rows = 8,  // weight rows a cycle
    parameter int unsigned Cols = 8,  // activation rows a cycle
    parameter int unsigned BusBytes = 64,
    parameter int unsigned TileM = 128,
    parameter int unsigned TileN = 128,
    parameter int unsigned ChunkBlocks = 32,
    parameter longint unsigned Formats = AllFormats,  // bit t: weights of ggml type t
    parameter int unsigned Features = 32'(AllFeatures),  // the bits that `mode` may have
    parameter int unsigned GateClocks = 1  // 0 for an FPGA
) (
    input  logic clk_i,
    input  logic rst_ni,
    output logic irq_o,

    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [10:0] s_axil_awaddr,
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
    input  logic [10:0] s_axil_araddr,
    input  logic [ 2:0] s_axil_arprot,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,
    output logic [31:0] s_axil_rdata,
    output logic [ 1:0] s_axil_rresp,

    output logic                  m_axi_awvalid,
    input  logic                  m_axi_awready,
    output logic [           1:0] m_axi_awid,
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
    input  logic [           1:0] m_axi_bid,
    input  logic [           1:0] m_axi_bresp,
    output logic                  m_axi_arvalid,
    input  logic                  m_axi_arready,
    output logic [           1:0] m_axi_arid,
    output logic [ AddrWidth-1:0] m_axi_araddr,
    output logic [           7:0] m_axi_arlen,
    output logic [           2:0] m_axi_arsize,
    output logic [           1:0] m_axi_arburst,
    output logic [           3:0] m_axi_arcache,
    output logic [           2:0] m_axi_arprot,
    input  logic                  m_axi_rvalid,
    output logic                  m_axi_rready,
    input  logic [           1:0] m_axi_rid,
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
  if (!Formats[Q8_0] || (Formats & ~AllFormats) != 0) begin : g_bad_formats
    $fatal(1, "Formats must have Q8_0, and may add Q4_0, Q4_1, Q5_0 and Q5_1");
  end
  if (Features > 32'(AllFeatures)) begin : g_bad_features
    $fatal(1, "Features may have only the bits of the mode register");
  end

  localparam formats_t FormatSet = formats_t'(Formats);
  localparam features_t FeatureSet = features_t'(Features);
  // Blocks that reach a buffer in one cycle.
  localparam int unsigned Width = max(blocks_per_beat(FormatSet, BusBytes),
      FeatureSet[ModeSparse] ? RecordBlocks : 1);

  localparam logic [1:0] BurstIncrement = 2'b01;
  localparam logic [3:0] CacheNormalBufferable = 4'b0011;
  localparam logic [2:0] ProtNonSecureData = 3'b010;

  assign m_axi_awid = '0;
  assign {m_axi_awsize, m_axi_arsize} = {2{3'($clog2(BusBytes))}};
  assign {m_axi_awburst, m_axi_arburst} = {2{BurstIncrement}};
  assign {m_axi_awcache, m_axi_arcache} = {2{CacheNormalBufferable}};
  assign {m_axi_awprot, m_axi_arprot} = {2{ProtNonSecureData}};
  assign m_axi_bready = 1'b1;

  logic unused_inputs;
  assign unused_inputs = ^{m_axi_bid, m_axi_bresp[0], m_axi_rresp[0]};

  job_t job;
  table_write_t table_write;
  logic run, halt, stored, load_quiet, store_quiet, read_error, write_error, bad_stream;
  logic [3:0] beat_valid;
  activity_e activity;

  q8mm_host #(
      .Rows       (Rows),
      .Cols       (Cols),
      .BusBytes   (BusBytes),
      .TileM      (TileM),
      .TileN      (TileN),
      .ChunkBlocks(ChunkBlocks),
      .Formats    (FormatSet),
      .Features   (FeatureSet),
      .GateClocks (GateClocks != 0)
  ) u_host (
      .*,
      .job_o   (job),
      .table_o (table_write),
      .run_o   (run),
      .halt_o  (halt),
      .report_i(report_t'{
          activity: activity,
          read_beat: beat_valid != 0,
          write_beat: m_axi_wvalid && m_axi_wready,
          stored: stored,
          reads_quiet: load_quiet,
          writes_quiet: store_quiet,
          read_error: read_error,
          write_error: write_error,
          bad_stream: bad_stream
      })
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
      .rst_ni         (job_rst_n),
      .job_i          (job),
      .w_block_bytes_i(block_bytes(job.w_format)),
      .valid_o        (planned),
      .ready_i        (plan_ready),
      .pass_o         (planned_pass)
  );

  logic loading, compute_ready, w_vacant, x_vacant, w_reserve, x_reserve, sparse_room;
  logic [Width-1:0] w_valid, x_valid;
  block_t w_block[Width], x_block[Width];
  place_t w_place[Width], x_place[Width];
  arrival_t w_arrival, x_arrival;
  logic [1:0] side_valid, side_ready;
  range_t fused_range, sparse_range;
  logic [8*BusBytes-1:0] beat;
  expanded_t expanded;

  q8mm_load #(
      .BusBytes(BusBytes),
      .Width   (Width),
      .Formats (FormatSet),
      .Sparse  (FeatureSet[ModeSparse])
  ) u_load (
      .clk_i,
      .rst_ni        (job_rst_n),
      .job_i         (job),
      .halt_i        (halt),
      .quiet_o       (load_quiet),
      .error_o       (read_error),
      .pass_valid_i  (planned),
      .pass_ready_o  (plan_ready),
      .pass_i        (planned_pass),
      .pass_room_i   (compute_ready),
      .pass_taken_o  (loading),
      .ar_valid_o    (m_axi_arvalid),
      .ar_ready_i    (m_axi_arready),
      .ar_id_o       (m_axi_arid),
      .ar_addr_o     (m_axi_araddr),
      .ar_len_o      (m_axi_arlen),
      .r_valid_i     (m_axi_rvalid),
      .r_ready_o     (m_axi_rready),
      .r_id_i        (m_axi_rid),
      .r_data_i      (m_axi_rdata),
      .r_error_i     (m_axi_rresp[1]),
      .r_last_i      (m_axi_rlast),
      .side_valid_i  (side_valid),
      .side_ready_o  (side_ready),
      .fused_range_i (fused_range),
      .sparse_range_i(sparse_range),
      .beat_valid_o  (beat_valid),
      .beat_o        (beat),
      .sparse_room_i (sparse_room),
      .expanded_i    (expanded),
      .w_vacant_i    (w_vacant),
      .w_reserve_o   (w_reserve),
      .w_valid_o     (w_valid),
      .w_block_o     (w_block),
      .w_place_o     (w_place),
      .w_arrival_o   (w_arrival),
      .x_vacant_i    (x_vacant),
      .x_reserve_o   (x_reserve),
      .x_valid_o     (x_valid),
      .x_block_o     (x_block),
      .x_place_o     (x_place),
      .x_arrival_o   (x_arrival)
  );

  logic finishing, store_ready, y_vacant, y_reserve, sum_valid, seeds_full, seeds_claim, seeds_free;
  pass_t finishing_pass;
  step_t step;
  word_t sum[Cols][Rows];
  segment_t seeds[Cols];

  q8mm_compute #(
      .Rows       (Rows),
      .Cols       (Cols),
      .Width      (Width),
      .TileM      (TileM),
      .TileN      (TileN),
      .ChunkBlocks(ChunkBlocks),
      .Formats    (FormatSet),
      .GateClocks (GateClocks != 0)
  ) u_compute (
      .clk_i,
      .rst_ni       (job_rst_n),
      .job_i        (job),
      .activity_o   (activity),
      .pass_valid_i (loading),
      .pass_ready_o (compute_ready),
      .pass_i       (planned_pass),
      .pass_valid_o (finishing),
      .pass_ready_i (store_ready),
      .pass_o       (finishing_pass),
      .w_vacant_o   (w_vacant),
      .w_reserve_i  (w_reserve),
      .w_valid_i    (w_valid),
      .w_block_i    (w_block),
      .w_place_i    (w_place),
      .w_arrival_i  (w_arrival),
      .x_vacant_o   (x_vacant),
      .x_reserve_i  (x_reserve),
      .x_valid_i    (x_valid),
      .x_block_i    (x_block),
      .x_place_i    (x_place),
      .x_arrival_i  (x_arrival),
      .seeds_full_i (seeds_full),
      .seeds_claim_o(seeds_claim),
      .seeds_free_o (seeds_free),
      .seeds_i      (seeds),
      .y_vacant_i   (y_vacant),
      .y_reserve_o  (y_reserve),
      .valid_o      (sum_valid),
      .step_o       (step),
      .sum_o        (sum)
  );

  logic staged_full;
  result_read_t stages_read, staged_read;
  logic [8*BusBytes-1:0] results, staged;

  q8mm_store #(
      .Rows    (Rows),
      .Cols    (Cols),
      .BusBytes(BusBytes)
  ) u_store (
      .clk_i,
      .rst_ni       (job_rst_n),
      .job_i        (job),
      .halt_i       (halt),
      .stored_o     (stored),
      .quiet_o      (store_quiet),
      .error_o      (write_error),
      .pass_valid_i (finishing),
      .pass_ready_o (store_ready),
      .pass_i       (finishing_pass),
      .vacant_o     (y_vacant),
      .reserve_i    (y_reserve),
      .valid_i      (sum_valid),
      .step_i       (step),
      .sum_i        (sum),
      .stages_read_i(stages_read),
      .results_o    (results),
      .staged_full_i(staged_full),
      .staged_read_o(staged_read),
      .staged_i     (staged),
      .aw_valid_o   (m_axi_awvalid),
      .aw_ready_i   (m_axi_awready),
      .aw_addr_o    (m_axi_awaddr),
      .aw_len_o     (m_axi_awlen),
      .w_valid_o    (m_axi_wvalid),
      .w_ready_i    (m_axi_wready),
      .w_data_o     (m_axi_wdata),
      .w_strobe_o   (m_axi_wstrb),
      .w_last_o     (m_axi_wlast),
      .b_valid_i    (m_axi_bvalid),
      .b_error_i    (m_axi_bresp[1])
  );

  if ((FeatureSet & FusedFeatures) != 0) begin : g_fused
    logic clk, used;
    assign used = (job.mode & FusedFeatures) != 0;

    q8mm_clock_gate #(
        .Gate(GateClocks != 0)
    ) u_gate (
        .clk_i,
        .en_i(used || !job_rst_n),
        .test_en_i(1'b0),
        .clk_o(clk)
    );

    q8mm_fused #(
        .Rows       (Rows),
        .Cols       (Cols),
        .BusBytes   (BusBytes),
        .TileM      (TileM),
        .TileN      (TileN),
        .ChunkBlocks(ChunkBlocks),
        .Features   (FeatureSet)
    ) u_fused (
        .clk_i        (clk),
        .rst_ni       (job_rst_n && used),
        .job_i        (job),
        .table_i      (table_write),
        .range_valid_o(side_valid[0]),
        .range_ready_i(side_ready[0]),
        .range_o      (fused_range),
        .beat_valid_i (beat_valid[FloatsId]),
        .beat_i       (beat),
        .seeds_full_o (seeds_full),
        .seeds_claim_i(seeds_claim),
        .seeds_free_i (seeds_free),
        .seeds_o      (seeds),
        .sum_valid_i  (sum_valid),
        .step_i       (step),
        .results_o    (stages_read),
        .results_i    (results),
        .full_o       (staged_full),
        .drain_i      (staged_read),
        .beat_o       (staged)
    );
  end else begin : g_no_fused
    logic unused;
    assign unused = ^{table_write, side_ready[0], beat, seeds_claim, seeds_free, results, staged_read};
    assign {side_valid[0], fused_range, seeds_full, stages_read, staged_full, staged} = '0;
    assign seeds = '{default: '0};
  end

  if (FeatureSet[ModeSparse]) begin : g_sparse
    logic clk;

    q8mm_clock_gate #(
        .Gate(GateClocks != 0)
    ) u_gate (
        .clk_i,
        .en_i(job.mode[ModeSparse] || !job_rst_n),
        .test_en_i(1'b0),
        .clk_o(clk)
    );

    q8mm_sparse #(
        .Rows       (Rows),
        .Cols       (Cols),
        .BusBytes   (BusBytes),
        .TileM      (TileM),
        .TileN      (TileN),
        .ChunkBlocks(ChunkBlocks)
    ) u_sparse (
        .clk_i          (clk),
        .rst_ni         (job_rst_n && job.mode[ModeSparse]),
        .job_i          (job),
        .error_o        (bad_stream),
        .reserved_i     (w_reserve),
        .range_valid_o  (side_valid[1]),
        .range_ready_i  (side_ready[1]),
        .range_o        (sparse_range),
        .index_valid_i  (beat_valid[IndexId]),
        .records_valid_i(beat_valid[RecordsId]),
        .beat_i         (beat),
        .room_o         (sparse_room),
        .expanded_o     (expanded)
    );
  end else begin : g_no_sparse
    logic unused;
    assign unused = side_ready[1];
    assign {bad_stream, side_valid[1], sparse_range, expanded} = '0;
    assign sparse_room = 1'b1;
  end
endmodule
