// The load stage: reads the operands of each pass over AXI, and gives them out as unpacked blocks.
//
// Room is reserved before each request, so only sparse weights ever hold back read data.
// The fused and sparse features read through here too; their ranges go first, and have IDs of their own.
module q8mm_load
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Width = 4,
    parameter formats_t Formats = AllFormats,
    parameter bit Sparse = 1'b1
) (
    input  logic                      clk_i,
    input  logic                      rst_ni,
    input  job_t                      job_i,
    input  logic                      halt_i,
    output logic                      quiet_o,
    output logic                      error_o,
    // Passes
    input  logic                      pass_valid_i,
    output logic                      pass_ready_o,
    input  pass_t                     pass_i,
    input  logic                      pass_room_i,
    output logic                      pass_taken_o,
    // AXI read channels
    output logic                      ar_valid_o,
    input  logic                      ar_ready_i,
    output logic     [           1:0] ar_id_o,
    output addr_t                     ar_addr_o,
    output logic     [           7:0] ar_len_o,
    input  logic                      r_valid_i,
    output logic                      r_ready_o,
    input  logic     [           1:0] r_id_i,
    input  logic     [8*BusBytes-1:0] r_data_i,
    input  logic                      r_error_i,
    input  logic                      r_last_i,
    // Other readers
    input  logic     [           1:0] side_valid_i,
    output logic     [           1:0] side_ready_o,
    input  range_t                    fused_range_i,   // side 0
    input  range_t                    sparse_range_i,  // side 1
    output logic     [           3:0] beat_valid_o,    // by ID
    output logic     [8*BusBytes-1:0] beat_o,
    input  logic                      sparse_room_i,
    input  expanded_t                 expanded_i,
    // Operand buffers
    input  logic                      w_vacant_i,
    output logic                      w_reserve_o,
    output logic     [     Width-1:0] w_valid_o,
    output block_t                    w_block_o[Width],
    output place_t                    w_place_o[Width],
    output arrival_t                  w_arrival_o,
    input  logic                      x_vacant_i,
    output logic                      x_reserve_o,
    output logic     [     Width-1:0] x_valid_o,
    output block_t                    x_block_o[Width],
    output place_t                    x_place_o[Width],
    output arrival_t                  x_arrival_o
);
  // Enough runs of one beat each to cover the latency of memory.
  localparam int unsigned RunsInFlight = 32;

  logic range_valid, bursts_ready, own_turn, runs_ready;
  addr_t range_addr;
  run_bytes_t range_bytes;
  run_t range_run;

  q8mm_fetch #(
      .BusBytes(BusBytes)
  ) u_fetch (
      .clk_i,
      .rst_ni,
      .job_i,
      .valid_i(pass_valid_i),
      .ready_o(pass_ready_o),
      .pass_i,
      .room_i (pass_room_i),
      .taken_o(pass_taken_o),
      .w_vacant_i,
      .x_vacant_i,
      .w_reserve_o,
      .x_reserve_o,
      .valid_o(range_valid),
      .ready_i(own_turn && runs_ready),
      .addr_o (range_addr),
      .bytes_o(range_bytes),
      .run_o  (range_run)
  );

  logic last_q;

  assign r_ready_o = sparse_room_i || halt_i;

  always_ff @(posedge clk_i) begin
    automatic logic taken = rst_ni && r_valid_i && r_ready_o;
    beat_valid_o <= 4'(taken) << r_id_i;
    last_q       <= taken && r_last_i;
    error_o      <= rst_ni && error_o || taken && r_error_i;
    if (r_valid_i) beat_o <= r_data_i;
  end

  range_t range;

  assign own_turn = bursts_ready && side_valid_i == 0;
  assign side_ready_o = {bursts_ready && !side_valid_i[0], bursts_ready};
  assign range = side_valid_i[0] ? fused_range_i : side_valid_i[1] ? sparse_range_i
      : '{id: BlocksId, addr: range_addr, bytes: range_bytes};

  q8mm_bursts #(
      .BusBytes(BusBytes)
  ) u_bursts (
      .clk_i,
      .rst_ni,
      .halt_i,
      .valid_i (side_valid_i != 0 || range_valid && runs_ready),
      .ready_o (bursts_ready),
      .id_i    (range.id),
      .addr_i  (range.addr),
      .bytes_i (range.bytes),
      .valid_o (ar_valid_o),
      .ready_i (ar_ready_i),
      .id_o    (ar_id_o),
      .addr_o  (ar_addr_o),
      .len_o   (ar_len_o),
      .retire_i(last_q),
      .quiet_o
  );

  logic run_valid, run_ready;
  run_t run;

  q8mm_fifo #(
      .data_t(run_t),
      .Depth (RunsInFlight)
  ) u_runs (
      .clk_i,
      .rst_ni,
      .valid_i(range_valid && own_turn),
      .ready_o(runs_ready),
      .data_i (range_run),
      .valid_o(run_valid),
      .ready_i(run_ready),
      .data_o (run)
  );

  logic [Width-1:0] raw_valid;
  raw_block_t raw_block[Width];
  place_t raw_place[Width];
  arrival_t raw_arrival;

  q8mm_aligner #(
      .BusBytes(BusBytes),
      .Width   (Width)
  ) u_aligner (
      .clk_i,
      .rst_ni,
      .w_block_bytes_i(block_bytes(job_i.w_format)),
      .x_block_bytes_i(block_bytes(job_i.x_format)),
      .run_valid_i    (run_valid),
      .run_ready_o    (run_ready),
      .run_i          (run),
      .valid_i        (beat_valid_o[BlocksId]),
      .beat_i         (beat_o),
      .valid_o        (raw_valid),
      .block_o        (raw_block),
      .place_o        (raw_place),
      .arrival_o      (raw_arrival)
  );

  q8mm_unpack #(
      .Width  (Width),
      .Formats(Formats),
      .Sparse (Sparse)
  ) u_unpack_w (
      .clk_i,
      .rst_ni,
      .format_i (job_i.w_format),
      .valid_i  (raw_arrival.is_x ? '0 : raw_valid),
      .block_i  (raw_block),
      .place_i  (raw_place),
      .arrival_i(raw_arrival),
      .expanded_i,
      .valid_o  (w_valid_o),
      .block_o  (w_block_o),
      .place_o  (w_place_o),
      .arrival_o(w_arrival_o)
  );

  q8mm_unpack #(
      .Width  (Width),
      .Formats(formats_t'(1 << Q8_0 | ((Formats & OffsetFormats) != 0 ? 1 << Q8_1 : 0)))
  ) u_unpack_x (
      .clk_i,
      .rst_ni,
      .format_i  (job_i.x_format),
      .valid_i   (raw_arrival.is_x ? raw_valid : '0),
      .block_i   (raw_block),
      .place_i   (raw_place),
      .arrival_i (raw_arrival),
      .expanded_i('0),
      .valid_o   (x_valid_o),
      .block_o   (x_block_o),
      .place_o   (x_place_o),
      .arrival_o (x_arrival_o)
  );
endmodule
