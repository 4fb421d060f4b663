// All that works on floats around a matmul: continued sums before it, and fused stages after it.
module q8mm_fused
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter modes_t Features = AllModes
) (
    input  logic                          clk_i,
    input  logic                          rst_ni,
    input  table_write_t                  table_i,
    // The scheduler
    input  logic                          pass_valid_i,
    output logic                          pass_ready_o,
    input  floats_pass_t                  pass_i,
    // The reader
    output logic                          range_valid_o,
    input  logic                          range_ready_i,
    output range_t                        range_o,
    input  logic                          beat_valid_i,
    input  logic         [8*BusBytes-1:0] beat_i,
    // The compute stage
    output logic                          seeds_full_o,
    input  logic                          seeds_claim_i,
    input  logic                          seeds_free_i,
    output segment_t                      seeds_o[Cols],
    // The store stage
    input  stages_t                       stages_i,
    input  logic                          full_i,
    input  result_slot_t                  slot_i,
    output result_read_t                  results_o,
    input  logic         [8*BusBytes-1:0] results_i,
    output logic                          full_o,
    input  result_read_t                  drain_i,
    output logic         [8*BusBytes-1:0] beat_o
);
  logic sums_valid, ends_cols, seeds_ready, addend_valid, addend_ready;
  segment_t sums, addend;

  if (Features[ModeSums] || Features[ModeAdd]) begin : g_floats
    q8mm_floats #(
        .Cols    (Cols),
        .BusBytes(BusBytes)
    ) u_floats (
        .clk_i,
        .rst_ni,
        .pass_valid_i,
        .pass_ready_o,
        .pass_i,
        .range_valid_o,
        .range_ready_i,
        .range_o,
        .beat_valid_i,
        .beat_i,
        .sums_valid_o  (sums_valid),
        .sums_ready_i  (seeds_ready),
        .sums_o        (sums),
        .ends_cols_o   (ends_cols),
        .addend_valid_o(addend_valid),
        .addend_ready_i(addend_ready),
        .addend_o      (addend)
    );
  end else begin : g_no_floats
    logic unused;
    assign unused = ^{pass_valid_i, pass_i, range_ready_i, beat_valid_i, beat_i, seeds_ready, addend_ready};
    assign {pass_ready_o, range_valid_o, range_o, sums_valid, sums, ends_cols, addend_valid, addend} = '0;
  end

  if (Features[ModeSums]) begin : g_seeds
    q8mm_seeds #(
        .Cols(Cols)
    ) u_seeds (
        .clk_i,
        .rst_ni,
        .valid_i  (sums_valid),
        .ready_o  (seeds_ready),
        .segment_i(sums),
        .last_i   (ends_cols),
        .full_o   (seeds_full_o),
        .claim_i  (seeds_claim_i),
        .free_i   (seeds_free_i),
        .seeds_o
    );
  end else begin : g_no_seeds
    logic unused;
    assign unused = ^{sums_valid, sums, ends_cols, seeds_claim_i, seeds_free_i};
    assign {seeds_ready, seeds_full_o} = '0;
    assign seeds_o = '{default: '0};
  end

  if ((Features & StageModes) != 0) begin : g_epilogue
    q8mm_epilogue #(
        .BusBytes(BusBytes),
        .Features(Features)
    ) u_epilogue (
        .clk_i,
        .rst_ni,
        .stages_i,
        .table_i,
        .full_i,
        .slot_i,
        .results_o,
        .results_i,
        .addend_valid_i(addend_valid),
        .addend_ready_o(addend_ready),
        .addend_i      (addend),
        .full_o,
        .drain_i,
        .beat_o
    );
  end else begin : g_no_epilogue
    logic unused;
    assign unused = ^{table_i, stages_i, full_i, slot_i, results_i, addend_valid, addend, drain_i};
    assign {addend_ready, results_o, full_o, beat_o} = '0;
  end
endmodule
