// The store stage: collects finished sums and writes them to y, while the array goes on.
//
// In a job with fused stages, those read the results, and the drain reads what they give. The stage
// sleeps while it has no result, which with a long K is most of the time.
`include "q8mm_assert.svh"

module q8mm_store
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter modes_t Features = AllModes,
    parameter bit GateClocks = 1'b0
) (
    input  logic                   clk_i,
    input  logic                   test_en_i,
    input  logic                   rst_ni,
    input  logic                   halt_i,
    output logic                   beat_o,
    output logic                   written_o,
    output logic                   quiet_o,
    output logic                   error_o,
    // Passes of the last chunk
    input  logic                   pass_valid_i,
    output logic                   pass_ready_o,
    input  store_pass_t            pass_i,
    // Sums
    output logic                   vacant_o,
    input  logic                   reserve_i,
    input  logic                   valid_i,
    input  step_t                  step_i,
    input  word_t                  sum_i[Cols][Rows],
    // The fused stages
    output stages_t                stages_o,
    output logic                   full_o,
    output result_slot_t           slot_o,
    input  result_read_t           stages_read_i,
    output logic  [8*BusBytes-1:0] results_o,
    input  logic                   staged_full_i,
    output result_read_t           staged_read_o,
    input  logic  [8*BusBytes-1:0] staged_i,
    // AXI write channels
    output logic                   aw_valid_o,
    input  logic                   aw_ready_i,
    output addr_t                  aw_addr_o,
    output logic  [           7:0] aw_len_o,
    output logic                   w_valid_o,
    input  logic                   w_ready_i,
    output logic  [8*BusBytes-1:0] w_data_o,
    output logic  [  BusBytes-1:0] w_strobe_o,
    output logic                   w_last_o,
    input  logic                   b_valid_i,
    input  logic                   b_error_i
);
  logic clk, fed, holding, writing;

  assign fed = pass_valid_i && pass_ready_o || reserve_i || valid_i && step_i.finish;
  assign holding = full_o || staged_full_i;
  assign writing = !quiet_o || written_o || error_o;

  q8mm_clock_gate #(
      .Gate(GateClocks)
  ) u_gate (
      .clk_i,
      .en_i (fed || holding || writing || !rst_ni),
      .test_en_i,
      .clk_o(clk)
  );

  logic has_stages, staged, piece_valid, piece_ready, drain_quiet, writer_quiet;
  result_read_t read;
  piece_t piece;

  assign staged = has_stages && (Features & StageModes) != 0;
  assign staged_read_o = staged ? read : '0;

  q8mm_results #(
      .Rows    (Rows),
      .Cols    (Cols),
      .BusBytes(BusBytes)
  ) u_results (
      .clk_i(clk),
      .rst_ni,
      .vacant_o,
      .reserve_i,
      .valid_i,
      .step_i,
      .sum_i,
      .full_o,
      .slot_o,
      .read_i(staged ? stages_read_i : read),
      .beat_o(results_o)
  );

  q8mm_drain #(
      .Cols    (Cols),
      .BusBytes(BusBytes)
  ) u_drain (
      .clk_i(clk),
      .rst_ni,
      .halt_i,
      .valid_i  (pass_valid_i),
      .ready_o  (pass_ready_o),
      .pass_i,
      .stages_o,
      .staged_o (has_stages),
      .full_i   (staged ? staged_full_i : full_o),
      .read_o   (read),
      .valid_o  (piece_valid),
      .ready_i  (piece_ready),
      .piece_o  (piece),
      .quiet_o  (drain_quiet)
  );

  q8mm_writer #(
      .BusBytes(BusBytes)
  ) u_writer (
      .clk_i(clk),
      .rst_ni,
      .valid_i(piece_valid),
      .ready_o(piece_ready),
      .piece_i(piece),
      .data_i (staged ? staged_i : results_o),
      .aw_valid_o,
      .aw_ready_i,
      .aw_addr_o,
      .aw_len_o,
      .w_valid_o,
      .w_ready_i,
      .w_data_o,
      .w_strobe_o,
      .w_last_o,
      .b_valid_i,
      .b_error_i,
      .beat_o,
      .error_o,
      .written_o,
      .quiet_o(writer_quiet)
  );

  assign quiet_o = drain_quiet && writer_quiet;

  `Q8MM_ASSERT_OFFER(piece_valid, piece_ready, {piece, staged ? staged_i : results_o},
                     "a piece changed before the writer took it")
  `Q8MM_ASSERT_WHEN(staged_read_o.read, staged_full_i, "the stages' results were read before they were whole")
endmodule
