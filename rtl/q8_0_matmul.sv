// y = x * w^T for ggml's block-quantised matrices, equal to ggml's scalar kernels in every bit.
//
//   s_axil -> host -> planner ---+------+---------+--------+--------+   passes
//              ^                 v      v         v        v        v
//              |              sparse -> load -> compute -> store <-> fused
//              |                 ^      ^                    |        ^
//   m_axi -> reader -------------+------+--------------------|--------+   beats
//   m_axi <--------------------------------------------------+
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
    parameter int unsigned Features = AllFeatures,  // as the capability register reports them
    parameter int unsigned PackProducts = 0,  // 1 where a multiplier takes 27 x 18 bits
    parameter int unsigned GateClocks = 0  // 1 for an ASIC or a simulator
) (
    // Vivado finds the AXI interfaces by the names of their ports, and these three by attributes.
    (* X_INTERFACE_INFO = "xilinx.com:signal:clock:1.0 clk_i CLK",
       X_INTERFACE_PARAMETER = "ASSOCIATED_BUSIF s_axil:m_axi, ASSOCIATED_RESET rst_ni" *)
    input  logic clk_i,
    (* X_INTERFACE_INFO = "xilinx.com:signal:reset:1.0 rst_ni RST", X_INTERFACE_PARAMETER = "POLARITY ACTIVE_LOW" *)
    input  logic rst_ni,
    (* X_INTERFACE_INFO = "xilinx.com:signal:interrupt:1.0 irq_o INTERRUPT", X_INTERFACE_PARAMETER = "SENSITIVITY LEVEL_HIGH" *)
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
    input  logic                  m_axi_rlast,

    input logic test_en_i = 1'b0  // opens every clock gate, for scan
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
    $fatal(1, "Formats must have Q8_0, and may add only the core's other formats of weights");
  end
  if (Features > AllFeatures) begin : g_bad_features
    $fatal(1, "Features may have only the bits of the capability register");
  end

  localparam modes_t ModeSet = modes_of(Features);
  localparam bit Queue = Features[FeatureQueue];
  localparam bit Gate = GateClocks != 0;
  // Blocks that reach a buffer in one cycle, and superblocks.
  localparam int unsigned Width = max(max(per_beat(Formats, BusBytes), super_width(Formats, BusBytes)),
      ModeSet[ModeSparse] ? record_width(BusBytes) : 1);
  localparam int unsigned Supers = per_beat(supers(Formats), BusBytes);
  // How often a chunk can be doubled: a slot of activations must hold it, and half a panel must still
  // reach every bank. On a narrow bus the runs of addresses last long enough as they are.
  localparam int unsigned Spread = 2 ** $clog2(spread(Formats, BusBytes, Width));
  localparam int unsigned RowsInBank = (has_supers(Formats) ? super_tile_m(TileM, Cols) : TileM) / max(Cols, Spread);
  localparam int unsigned MostDepth = BusBytes < 16 || RowsInBank < 2 ? 0
      : RowsInBank < 4 || max(Rows, Spread) > PanelRows / 2 ? 1 : 2;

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
  assign unused_inputs = ^{s_axil_awprot, s_axil_arprot, m_axi_bid, m_axi_bresp[0], m_axi_rresp[0]};

  // The reader's ports, from the most urgent.
  typedef enum int unsigned {
    FromQueue,
    FromFused,
    FromSparse,
    FromLoad,
    Askers
  } asker_e;

  logic [Askers-1:0] range_valid, range_ready;
  range_t range[Askers];
  readers_t beat_valid;
  logic beat_error, unused_readers;
  logic [8*BusBytes-1:0] beat;
  assign unused_readers = ^beat_valid;

  job_t job;
  table_write_t table_write;
  needs_t needs;
  activity_e activity;
  fault_t read_error, bad_stream;
  logic job_valid, job_ready, alone, halt, flush, reads_quiet, writes_quiet, written, write_error, write_beat;

  q8mm_host #(
      .Rows       (Rows),
      .Cols       (Cols),
      .BusBytes   (BusBytes),
      .TileM      (TileM),
      .TileN      (TileN),
      .ChunkBlocks(ChunkBlocks),
      .Formats    (Formats),
      .Features   (Features),
      .GateClocks (Gate)
  ) u_host (
      .*,
      .job_valid_o  (job_valid),
      .job_ready_i  (job_ready),
      .job_o        (job),
      .alone_o      (alone),
      .table_o      (table_write),
      .needs_o      (needs),
      .halt_o       (halt),
      .flush_o      (flush),
      .range_valid_o(range_valid[FromQueue]),
      .range_ready_i(range_ready[FromQueue]),
      .range_o      (range[FromQueue]),
      .beat_valid_i (beat_valid[ForQueue]),
      .beat_error_i (beat_error),
      .beat_i       (beat),
      .activity_i   (activity),
      .read_beat_i  (m_axi_rvalid && m_axi_rready),
      .write_beat_i (write_beat),
      .report_i     (report_t'{
          quiet: reads_quiet && writes_quiet,
          written: written,
          write_error: write_error,
          read_error: read_error,
          bad_stream: bad_stream
      })
  );

  // The datapath's reset, which also clears away what an error or an abort leaves.
  logic path_rst_n, supers_clk;
  assign path_rst_n = rst_ni && !flush;

  q8mm_clock_gate #(
      .Gate(Gate && has_supers(Formats))
  ) u_supers_gate (
      .clk_i,
      .en_i (needs.supers || !path_rst_n),
      .test_en_i,
      .clk_o(supers_clk)
  );

  // The books of reads and of their buffer slots change only once in many beats.
  logic reads_clk, reader_working, load_working, compute_working;

  q8mm_clock_gate #(
      .Gate(Gate)
  ) u_reads_gate (
      .clk_i,
      .en_i (reader_working || load_working || compute_working || !path_rst_n),
      .test_en_i,
      .clk_o(reads_clk)
  );

  logic [Consumers-1:0] pass_valid, pass_ready;
  load_pass_t load_pass;
  compute_pass_t compute_pass;
  store_pass_t store_pass;
  floats_pass_t floats_pass;
  index_pass_t index_pass;

  q8mm_planner #(
      .Rows       (Rows),
      .Cols       (Cols),
      .BusBytes   (BusBytes),
      .TileM      (TileM),
      .TileN      (TileN),
      .ChunkBlocks(ChunkBlocks),
      .MostDepth  (MostDepth),
      .GateClocks (Gate)
  ) u_planner (
      .clk_i,
      .test_en_i,
      .rst_ni   (path_rst_n),
      .valid_i  (job_valid),
      .ready_o  (job_ready),
      .job_i    (job),
      .alone_i  (alone),
      .valid_o  (pass_valid),
      .ready_i  (pass_ready),
      .load_o   (load_pass),
      .compute_o(compute_pass),
      .store_o  (store_pass),
      .floats_o (floats_pass),
      .index_o  (index_pass)
  );

  logic sparse_room, blocks_on_bus;

  q8mm_reader #(
      .BusBytes(BusBytes),
      .Ports   (Askers),
      .Queue   (Queue)
  ) u_reader (
      .clk_i     (reads_clk),
      .rst_ni    (path_rst_n),
      .working_o (reader_working),
      .halt_i    (halt),
      .quiet_o   (reads_quiet),
      .fault_o   (read_error),
      .valid_i   (range_valid),
      .ready_o   (range_ready),
      .range_i   (range),
      .ar_valid_o(m_axi_arvalid),
      .ar_ready_i(m_axi_arready),
      .ar_id_o   (m_axi_arid),
      .ar_addr_o (m_axi_araddr),
      .ar_len_o  (m_axi_arlen),
      .r_valid_i (m_axi_rvalid),
      .r_ready_o (m_axi_rready),
      .r_id_i    (m_axi_rid),
      .r_data_i  (m_axi_rdata),
      .r_error_i (m_axi_rresp[1]),
      .r_last_i  (m_axi_rlast),
      .room_i    (sparse_room),
      .blocks_o  (blocks_on_bus),
      .valid_o   (beat_valid),
      .error_o   (beat_error),
      .beat_o    (beat)
  );

  logic w_vacant, w_double, x_vacant, w_reserve, x_reserve, records_reserved;
  logic [Width-1:0] w_valid, x_valid;
  batch_t w_block, x_block;
  place_t w_place[Width], x_place[Width];
  arrival_t w_arrival, x_arrival;
  w_header_t w_header[Supers];
  x_header_t x_header[Supers];
  expanded_t expanded;

  q8mm_load #(
      .BusBytes(BusBytes),
      .Width   (Width),
      .Formats (Formats),
      .Sparse  (ModeSet[ModeSparse])
  ) u_load (
      .clk_i,
      .reads_clk_i  (reads_clk),
      .supers_clk_i (supers_clk),
      .rst_ni       (path_rst_n),
      .working_o    (load_working),
      .pass_valid_i (pass_valid[ToLoad]),
      .pass_ready_o (pass_ready[ToLoad]),
      .pass_i       (load_pass),
      .range_valid_o(range_valid[FromLoad]),
      .range_ready_i(range_ready[FromLoad]),
      .range_o      (range[FromLoad]),
      .bus_valid_i  (blocks_on_bus),
      .bus_i        (m_axi_rdata),
      .records_o    (records_reserved),
      .expanded_i   (expanded),
      .w_vacant_i   (w_vacant),
      .w_reserve_o  (w_reserve),
      .w_double_o   (w_double),
      .w_valid_o    (w_valid),
      .w_block_o    (w_block),
      .w_place_o    (w_place),
      .w_arrival_o  (w_arrival),
      .w_header_o   (w_header),
      .x_vacant_i   (x_vacant),
      .x_reserve_o  (x_reserve),
      .x_valid_o    (x_valid),
      .x_block_o    (x_block),
      .x_place_o    (x_place),
      .x_arrival_o  (x_arrival),
      .x_header_o   (x_header)
  );

  logic y_vacant, y_reserve, sum_valid, seeds_full, seeds_claim, seeds_free;
  step_t step;
  word_t sum[Cols][Rows];
  segment_t seeds[Cols];

  q8mm_compute #(
      .Rows       (Rows),
      .Cols       (Cols),
      .BusBytes   (BusBytes),
      .Width      (Width),
      .TileM      (TileM),
      .TileN      (TileN),
      .ChunkBlocks(ChunkBlocks),
      .Deep       (MostDepth != 0),
      .Formats    (Formats),
      .PackProducts(PackProducts != 0),
      .GateClocks (Gate)
  ) u_compute (
      .clk_i,
      .slots_clk_i  (reads_clk),
      .supers_clk_i (supers_clk),
      .test_en_i,
      .rst_ni       (path_rst_n),
      .working_o    (compute_working),
      .activity_o   (activity),
      .pass_valid_i (pass_valid[ToCompute]),
      .pass_ready_o (pass_ready[ToCompute]),
      .pass_i       (compute_pass),
      .w_vacant_o   (w_vacant),
      .w_reserve_i  (w_reserve),
      .w_double_i   (w_double),
      .w_valid_i    (w_valid),
      .w_block_i    (w_block),
      .w_place_i    (w_place),
      .w_arrival_i  (w_arrival),
      .w_header_i   (w_header),
      .x_vacant_o   (x_vacant),
      .x_reserve_i  (x_reserve),
      .x_valid_i    (x_valid),
      .x_block_i    (x_block),
      .x_place_i    (x_place),
      .x_arrival_i  (x_arrival),
      .x_header_i   (x_header),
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

  logic results_full, staged_full;
  stages_t stages;
  result_slot_t results_slot;
  result_read_t stages_read, staged_read;
  logic [8*BusBytes-1:0] results, staged;

  q8mm_store #(
      .Rows    (Rows),
      .Cols    (Cols),
      .BusBytes(BusBytes),
      .Features(ModeSet),
      .GateClocks(Gate)
  ) u_store (
      .clk_i,
      .test_en_i,
      .rst_ni       (path_rst_n),
      .halt_i       (halt),
      .beat_o       (write_beat),
      .written_o    (written),
      .quiet_o      (writes_quiet),
      .error_o      (write_error),
      .pass_valid_i (pass_valid[ToStore]),
      .pass_ready_o (pass_ready[ToStore]),
      .pass_i       (store_pass),
      .vacant_o     (y_vacant),
      .reserve_i    (y_reserve),
      .valid_i      (sum_valid),
      .step_i       (step),
      .sum_i        (sum),
      .stages_o     (stages),
      .full_o       (results_full),
      .slot_o       (results_slot),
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

  if ((ModeSet & FusedModes) != 0) begin : g_fused
    logic clk, working;

    q8mm_clock_gate #(
        .Gate(Gate)
    ) u_gate (
        .clk_i,
        .en_i (working || table_write.valid || !path_rst_n),
        .test_en_i,
        .clk_o(clk)
    );

    q8mm_fused #(
        .Cols    (Cols),
        .BusBytes(BusBytes),
        .Formats (Formats),
        .Features(ModeSet)
    ) u_fused (
        .clk_i        (clk),
        .rst_ni       (path_rst_n),
        .working_o    (working),
        .table_i      (table_write),
        .pass_valid_i (pass_valid[ToFloats]),
        .pass_ready_o (pass_ready[ToFloats]),
        .pass_i       (floats_pass),
        .range_valid_o(range_valid[FromFused]),
        .range_ready_i(range_ready[FromFused]),
        .range_o      (range[FromFused]),
        .beat_valid_i (beat_valid[ForFloats]),
        .beat_i       (beat),
        .seeds_full_o (seeds_full),
        .seeds_claim_i(seeds_claim),
        .seeds_free_i (seeds_free),
        .seeds_o      (seeds),
        .stages_i     (stages),
        .full_i       (results_full),
        .slot_i       (results_slot),
        .results_o    (stages_read),
        .results_i    (results),
        .full_o       (staged_full),
        .drain_i      (staged_read),
        .beat_o       (staged)
    );
  end else begin : g_no_fused
    logic unused;
    assign unused = ^{table_write, pass_valid[ToFloats], floats_pass, range_ready[FromFused],
                      seeds_claim, seeds_free, stages, results_full, results_slot, results, staged_read};
    assign {pass_ready[ToFloats], range_valid[FromFused], range[FromFused]} = '0;
    assign {seeds_full, stages_read, staged_full, staged} = '0;
    assign seeds = '{default: '0};
  end

  if (ModeSet[ModeSparse]) begin : g_sparse
    logic clk;

    q8mm_clock_gate #(
        .Gate(Gate)
    ) u_gate (
        .clk_i,
        .en_i (needs.sparse || !path_rst_n),
        .test_en_i,
        .clk_o(clk)
    );

    q8mm_sparse #(
        .BusBytes(BusBytes)
    ) u_sparse (
        .clk_i          (clk),
        .rst_ni         (path_rst_n),
        .fault_o        (bad_stream),
        .pass_valid_i   (pass_valid[ToIndex]),
        .pass_ready_o   (pass_ready[ToIndex]),
        .pass_i         (index_pass),
        .reserved_i     (records_reserved),
        .range_valid_o  (range_valid[FromSparse]),
        .range_ready_i  (range_ready[FromSparse]),
        .range_o        (range[FromSparse]),
        .index_valid_i  (beat_valid[ForIndex]),
        .records_valid_i(beat_valid[ForRecords]),
        .beat_i         (beat),
        .room_o         (sparse_room),
        .expanded_o     (expanded)
    );
  end else begin : g_no_sparse
    logic unused;
    assign unused = ^{needs.sparse, pass_valid[ToIndex], index_pass, range_ready[FromSparse], records_reserved};
    assign {bad_stream, pass_ready[ToIndex], range_valid[FromSparse], range[FromSparse], expanded} = '0;
    assign sparse_room = 1'b1;
  end
endmodule
