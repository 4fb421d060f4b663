// The last step of the fused stages: makes segments of y from groups of floats. It collects them as they
// are, quantises them, or reduces their rows.
//
// Lanes floats every cycle, no backpressure. The stages' settings change only while it is empty.
module q8mm_finish
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
  import q8mm_pack_pkg::*;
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
  logic quantizes, scans, reduces, collects, collected_q, added;
  logic [4:0] word_q, sum_word;
  word_t sum;
  note_t note_q;
  segment_t floats_q;

  assign how = reduction(stages_i.mode);
  assign quantizes = stages_i.mode[ModeQuantize];
  assign scans = is_scan(stages_i.mode);
  assign reduces = how != ReduceNone && !scans;
  assign collects = valid_i && !quantizes && !reduces;
  assign ended_o = valid_i && 32'(word_q) == PanelRows - Lanes;

  always_ff @(posedge clk_i) begin
    collected_q <= rst_ni && ended_o && collects;
    if (valid_i) {word_q, note_q} <= {word_q + 5'(Lanes), note_i};
    // A scan replaces the floats by their running sums. All words of a lane share one multiplexer.
    if (collects || added) begin
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < PanelRows; i++) begin
        if (added ? 32'(sum_word) == i : 32'(word_q) / Lanes == i / Lanes) floats_q[i] <= added ? sum : x_i[i%Lanes];
      end
    end
    if (!rst_ni) word_q <= '0;
  end

  logic packed_valid;
  packed_t packed_bytes;

  if (Features[ModeQuantize]) begin : g_quantize
    format_e format_q;
    logic is_super_q;
    logic valid;
    logic [BlockValues-1:0][7:0] quants;
    word_t scale;

    // The settings change some cycles before the first floats come.
    always_ff @(posedge clk_i) {format_q, is_super_q} <= {y_format(stages_i.mode), y_format(stages_i.mode) == Q8_K};

    q8mm_quantize #(
        .Lanes (Lanes),
        .Supers(Formats[Q8_K])
    ) u_quantize (
        .clk_i,
        .rst_ni,
        .is_super_i(is_super_q),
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
        .format_i (format_q),
        .valid_i  (valid),
        .quants_i (quants),
        .scale_i  (scale),
        .valid_o  (packed_valid),
        .extra_o,
        .bytes_o  (packed_bytes)
    );
  end else begin : g_no_quantize
    assign {packed_valid, extra_o, packed_bytes} = '0;
  end

  logic scan_ends_row, reduced;
  word_t reduced_float;

  if (Features[ModeReduce]) begin : g_rows
    q8mm_scan u_scan (
        .clk_i,
        .rst_ni,
        .valid_i   (collected_q && scans),
        .segment_i (floats_q),
        .note_i    (note_q),
        .added_o   (added),
        .word_o    (sum_word),
        .sum_o     (sum),
        .valid_o   (scanned_o),
        .ends_row_o(scan_ends_row)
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
    assign {scanned_o, scan_ends_row, added, sum_word, sum, reduced, reduced_float} = '0;
  end

  // What lies beyond a short segment's end is never written.
  always_comb begin
    {valid_o, segment_o} = {collected_q, floats_q};
    if (quantizes) {valid_o, segment_o[$size(packed_t)-1:0]} = {packed_valid, packed_bytes};
    else if (how != ReduceNone) begin
      if (how != ReduceCumsum) segment_o[0] = scans ? sum : reduced_float;
      valid_o = reduced || scanned_o && (scan_ends_row || how == ReduceCumsum);
    end
  end
endmodule
