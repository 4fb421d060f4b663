// The block terms of one column: Rows weight blocks against one activation block.
//
// Latency 10, or 16 for a format with offsets, whose term is (dw * dx) * dot + m * s.
// A new input every cycle, no backpressure. The scales come DotLatency cycles after the quants.
module q8mm_terms
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter formats_t Formats = AllFormats
) (
    input  logic    clk_i,
    input  logic    rst_ni,
    input  format_e format_i,
    input  logic    valid_i,
    input  quant_t  w_quants_i[Rows][BlockValues],
    input  quant_t  x_quants_i[BlockValues],
    input  word_t   w_scale_i [Rows],
    input  word_t   w_offset_i[Rows],
    input  word_t   x_halves_i,
    output logic    valid_o,
    output word_t   term_o    [Rows]
);
  logic dot_valid, scaled_valid;
  word_t dot[Rows], scaled[Rows];

  q8mm_dot #(
      .Lanes(Rows)
  ) u_dot (
      .clk_i,
      .rst_ni,
      .valid_i,
      .w_i    (w_quants_i),
      .x_i    (x_quants_i),
      .valid_o(dot_valid),
      .dot_o  (dot)
  );

  q8mm_scale #(
      .Lanes(Rows)
  ) u_scale (
      .clk_i,
      .rst_ni,
      .round_twice_i(format_i == Q4_0),
      .valid_i      (dot_valid),
      .dot_i        (dot),
      .dw_i         (w_scale_i),
      .dx_i         (x_halves_i),
      .valid_o      (scaled_valid),
      .term_o       (scaled)
  );

  if ((Formats & OffsetFormats) != 0) begin : g_offsets
    localparam word_t Ones[Rows] = '{default: 1};
    logic offset_valid, total_valid;
    word_t offset[Rows], total[Rows];

    q8mm_scale #(
        .Lanes(Rows)
    ) u_offset (
        .clk_i,
        .rst_ni,
        .round_twice_i(1'b0),
        .valid_i      (dot_valid && OffsetFormats[format_i]),
        .dot_i        (Ones),
        .dw_i         (w_offset_i),
        .dx_i         (x_halves_i >> 16),
        .valid_o      (offset_valid),
        .term_o       (offset)
    );

    q8mm_add #(
        .Lanes(Rows)
    ) u_add (
        .clk_i,
        .rst_ni,
        .valid_i(offset_valid),
        .a_i    (scaled),
        .b_i    (offset),
        .valid_o(total_valid),
        .sum_o  (total)
    );

    assign valid_o = OffsetFormats[format_i] ? total_valid : scaled_valid;
    always_comb
      if (OffsetFormats[format_i]) term_o = total;
      else term_o = scaled;
  end else begin : g_plain
    logic unused_offsets;
    assign unused_offsets = ^w_offset_i[0];
    assign valid_o = scaled_valid;
    assign term_o  = scaled;
  end
endmodule
