// The load stage: reads the operands of each pass over AXI, and gives them out as unpacked blocks.
//
// It never holds back read data, because room is reserved before each request.
module q8mm_load
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Width = 4
) (
    input  logic                      clk_i,
    input  logic                      rst_ni,
    input  job_t                      job_i,
    input  logic                      halt_i,
    output logic                      quiet_o,
    output logic                      error_o,
    output logic                      beat_o,
    // Passes
    input  logic                      pass_valid_i,
    output logic                      pass_ready_o,
    input  pass_t                     pass_i,
    input  logic                      pass_room_i,
    output logic                      pass_taken_o,
    // AXI read channels
    output logic                      ar_valid_o,
    input  logic                      ar_ready_i,
    output addr_t                     ar_addr_o,
    output logic     [           7:0] ar_len_o,
    input  logic                      r_valid_i,
    input  logic     [8*BusBytes-1:0] r_data_i,
    input  logic                      r_error_i,
    input  logic                      r_last_i,
    // Operand buffers
    input  logic                      w_vacant_i,
    input  logic                      x_vacant_i,
    output logic                      w_reserve_o,
    output logic                      x_reserve_o,
    output logic     [     Width-1:0] valid_o,
    output block_t                    block_o[Width],
    output place_t                    place_o[Width],
    output arrival_t                  arrival_o
);
  // Enough runs of one beat each to cover the latency of memory.
  localparam int unsigned RunsInFlight = 32;

  logic range_valid, bursts_ready, runs_ready;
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
      .ready_i(bursts_ready && runs_ready),
      .addr_o (range_addr),
      .bytes_o(range_bytes),
      .run_o  (range_run)
  );

  logic last_q;
  logic [8*BusBytes-1:0] beat_q;

  always_ff @(posedge clk_i) begin
    beat_o  <= rst_ni && r_valid_i;
    last_q  <= rst_ni && r_valid_i && r_last_i;
    error_o <= rst_ni && r_valid_i && r_error_i;
    if (r_valid_i) beat_q <= r_data_i;
  end

  q8mm_bursts #(
      .BusBytes(BusBytes)
  ) u_bursts (
      .clk_i,
      .rst_ni,
      .halt_i,
      .valid_i (range_valid && runs_ready),
      .ready_o (bursts_ready),
      .addr_i  (range_addr),
      .bytes_i (range_bytes),
      .valid_o (ar_valid_o),
      .ready_i (ar_ready_i),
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
      .valid_i(range_valid && bursts_ready),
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
      .valid_i        (beat_o),
      .beat_i         (beat_q),
      .valid_o        (raw_valid),
      .block_o        (raw_block),
      .place_o        (raw_place),
      .arrival_o      (raw_arrival)
  );

  q8mm_unpack #(
      .Width(Width)
  ) u_unpack (
      .clk_i,
      .rst_ni,
      .w_format_i(job_i.w_format),
      .x_format_i(job_i.x_format),
      .valid_i   (raw_valid),
      .block_i   (raw_block),
      .place_i   (raw_place),
      .arrival_i (raw_arrival),
      .valid_o,
      .block_o,
      .place_o,
      .arrival_o
  );
endmodule
