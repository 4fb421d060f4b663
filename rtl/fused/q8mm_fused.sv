// All that works on floats around a matmul: continued sums before it, fused stages after it, and
// streams that take those stages with no matmul at all.
module q8mm_fused
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter formats_t Formats = AllFormats,
    parameter modes_t Features = AllModes
) (
    input  logic                          clk_i,
    input  logic                          rst_ni,
    output logic                          working_o,  // otherwise the clock may stop, but for table_i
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
  localparam modes_t Reading = 1 << ModeSums | 1 << ModeAdd | 1 << ModeMul | 1 << ModeStream | 1 << ModeScale;

  logic [Sources-1:0] valid;
  logic seeds_valid;
  floats_read_t seeds_read, stages_reads[Sources], reads[Sources];
  segment_t floats[Sources];
  note_t notes[Sources];

  assign seeds_valid = valid[FromSums] && !notes[FromSums].stream;

  always_comb begin
    reads = stages_reads;
    if (seeds_read.read) reads[FromSums] = seeds_read;
  end

  // What an event sets off shows as another event within a few cycles.
  logic staging, happening;
  logic [3:0] lately_q;

  assign happening = pass_valid_i && pass_ready_o || range_valid_o || beat_valid_i || seeds_read.read || staging;
  assign working_o = happening || lately_q != 0 || seeds_claim_i || seeds_free_i;
  always_ff @(posedge clk_i) lately_q <= rst_ni ? {lately_q[2:0], happening} : '0;

  if ((Features & Reading) != 0) begin : g_floats
    q8mm_floats #(
        .Cols    (Cols),
        .BusBytes(BusBytes),
        .Features(Features)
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
        .valid_o  (valid),
        .note_o   (notes),
        .read_i   (reads),
        .segment_o(floats)
    );
  end else begin : g_no_floats
    logic unused;
    assign unused = ^{pass_valid_i, pass_i, range_ready_i, beat_valid_i, beat_i, reads[FromSums], reads[FromAddend], reads[FromFactor]};
    assign {pass_ready_o, range_valid_o, range_o, valid} = '0;
    assign floats = '{default: '0};
    assign notes = '{default: '0};
  end

  if (Features[ModeSums]) begin : g_seeds
    q8mm_seeds #(
        .Cols    (Cols),
        .BusBytes(BusBytes)
    ) u_seeds (
        .clk_i,
        .rst_ni,
        .valid_i  (seeds_valid),
        .read_o   (seeds_read),
        .segment_i(floats[FromSums]),
        .last_i   (notes[FromSums].ends_cols),
        .full_o   (seeds_full_o),
        .claim_i  (seeds_claim_i),
        .free_i   (seeds_free_i),
        .seeds_o
    );
  end else begin : g_no_seeds
    logic unused;
    assign unused = ^{seeds_valid, seeds_claim_i, seeds_free_i};
    assign {seeds_read, seeds_full_o} = '0;
    assign seeds_o = '{default: '0};
  end

  if ((Features & StageModes) != 0) begin : g_epilogue
    q8mm_epilogue #(
        .BusBytes(BusBytes),
        .Formats (Formats),
        .Features(Features)
    ) u_epilogue (
        .clk_i,
        .rst_ni,
        .working_o     (staging),
        .stages_i,
        .table_i,
        .full_i,
        .slot_i,
        .results_o,
        .results_i,
        .floats_valid_i(valid),
        .floats_o      (stages_reads),
        .floats_i      (floats),
        .notes_i       (notes),
        .full_o,
        .drain_i,
        .beat_o
    );
  end else begin : g_no_epilogue
    logic unused;
    assign unused = ^{table_i, stages_i, full_i, slot_i, results_i, valid, drain_i};
    assign {staging, results_o, full_o, beat_o} = '0;
    assign stages_reads = '{default: '0};
  end
endmodule
