// The last step of the fused stages: makes segments of y from groups of floats. It collects them as they
// are, quantises them, or reduces their rows.
//
// Lanes floats every cycle, no backpressure. The stages' settings change only while it is empty.
module q8mm_finish
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned Lanes = 4,
    parameter int unsigned Segments = 16,  // under way, at most
    parameter formats_t Formats = AllFormats,  // those that it quantises to
    parameter modes_t Features = AllModes
) (
    input  logic                 clk_i,
    input  logic                 rst_ni,
    input  stages_t              stages_i,
    input  logic                 valid_i,
    input  word_t    [Lanes-1:0] x_i,
    input  note_t                note_i,     // of their segment, in a stream
    output logic                 ended_o,    // they are its last
    output logic                 scanned_o,  // sum and cumsum can take another segment
    output logic                 valid_o,
    output logic                 extra_o,    // it stands for no segment that came in
    output segment_t             segment_o
);
  reduce_e how;
  logic quantizes, scans, reduces, collected_q;
  logic [4:0] word_q;
  note_t note_q;
  segment_t floats_q;

  assign how = reduction(stages_i.mode);
  assign quantizes = stages_i.mode[ModeQuantize];
  assign scans = is_scan(stages_i.mode);
  assign reduces = how != ReduceNone && !scans;
  assign ended_o = valid_i && 32'(word_q) == PanelRows - Lanes;

  always_ff @(posedge clk_i) begin
    collected_q <= rst_ni && ended_o && !quantizes && !reduces;
    if (valid_i) begin
      if (!quantizes && !reduces) {floats_q, note_q} <= {x_i, floats_q[PanelRows-1:Lanes], note_i};
      word_q <= word_q + 5'(Lanes);
    end
    if (!rst_ni) word_q <= '0;
  end

  logic packed_valid;
  segment_t packed_segment;

  if (Features[ModeQuantize]) begin : g_quantize
    format_e format;
    logic valid;
    logic [BlockValues-1:0][7:0] quants;
    word_t scale;

    assign format = y_format(stages_i.mode);

    q8mm_quantize #(
        .Lanes (Lanes),
        .Supers(Formats[Q8_K])
    ) u_quantize (
        .clk_i,
        .rst_ni,
        .is_super_i(format == Q8_K),
        .valid_i   (valid_i && quantizes),
        .x_i,
        .valid_o   (valid),
        .quants_o  (quants),
        .scale_o   (scale)
    );

    q8mm_pack #(
        .Formats(Formats)
    ) u_pack (
        .clk_i,
        .rst_ni,
        .format_i (format),
        .valid_i  (valid),
        .quants_i (quants),
        .scale_i  (scale),
        .valid_o  (packed_valid),
        .extra_o,
        .segment_o(packed_segment)
    );
  end else begin : g_no_quantize
    assign {packed_valid, extra_o, packed_segment} = '0;
  end

  logic scan_ends_row, reduced;
  segment_t sums;
  word_t total, reduced_float;

  if (Features[ModeReduce]) begin : g_rows
    q8mm_scan u_scan (
        .clk_i,
        .rst_ni,
        .valid_i   (collected_q && scans),
        .segment_i (floats_q),
        .note_i    (note_q),
        .valid_o   (scanned_o),
        .ends_row_o(scan_ends_row),
        .segment_o (sums),
        .total_o   (total)
    );

    q8mm_reduce #(
        .Lanes(Lanes),
        .Rows (Segments)
    ) u_reduce (
        .clk_i,
        .rst_ni,
        .how_i    (how),
        .count_i  (stages_i.n),
        .epsilon_i(stages_i.epsilon),
        .valid_i  (valid_i && reduces),
        .x_i,
        .word_i   (word_q),
        .note_i,
        .valid_o  (reduced),
        .float_o  (reduced_float)
    );
  end else begin : g_no_rows
    logic unused;
    assign unused = ^{note_q, stages_i.n, stages_i.epsilon};
    assign {scanned_o, scan_ends_row, sums, total, reduced, reduced_float} = '0;
  end

  always_comb
    if (quantizes) {valid_o, segment_o} = {packed_valid, packed_segment};
    else if (how == ReduceNone) {valid_o, segment_o} = {collected_q, floats_q};
    else begin
      segment_o = sums;
      if (how != ReduceCumsum) segment_o[0] = scans ? total : reduced_float;
      valid_o = reduced || scanned_o && (scan_ends_row || how == ReduceCumsum);
    end
endmodule
