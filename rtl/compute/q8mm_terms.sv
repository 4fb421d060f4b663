// The block terms of the array: Rows weight blocks against Cols activation blocks.
//
// Latency 13, or 19 for a format with offsets, whose term is (dw * dx) * dot + m * s.
// soon_o tells a cycle ahead which columns will have terms. There is no backpressure.
module q8mm_terms
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter formats_t Formats = AllFormats
) (
    input  logic               clk_i,
    input  logic               offsets_clk_i,                  // may stop unless the format has offsets
    input  logic               rst_ni,
    input  format_e            format_i,
    input  logic               no_blocks_i,                    // the operands are void
    input  logic    [Cols-1:0] valid_i,
    input  quant_t             w_quants_i[Rows][BlockValues],
    input  word_t              w_halves_i[Rows],               // offset and scale
    input  quant_t             x_quants_i[Cols][BlockValues],
    input  word_t              x_halves_i[Cols],
    output logic    [Cols-1:0] soon_o,
    output word_t              term_o    [Cols][Rows]
);
  typedef word_t lanes_t[Cols][Rows];

  logic [Cols-1:0] dot_valid, scaled_valid, total_valid;
  lanes_t dot, scaled, total;

  q8mm_dot #(
      .Rows(Rows),
      .Cols(Cols)
  ) u_dot (
      .clk_i,
      .rst_ni,
      .valid_i,
      .w_i    (w_quants_i),
      .x_i    (x_quants_i),
      .valid_o(dot_valid),
      .dot_o  (dot)
  );

  // The scales wait for the dot products.
  logic [1:0] waiting_q;
  word_t w_early_q[Rows], w_late_q[Rows], w_halves_q[Rows];
  word_t x_early_q[Cols], x_late_q[Cols], x_halves_q[Cols];

  always_ff @(posedge clk_i) waiting_q <= {waiting_q[0], valid_i != 0};

  always_ff @(posedge clk_i)
    if (valid_i != 0) begin
      w_early_q <= w_halves_i;
      x_early_q <= x_halves_i;
    end

  always_ff @(posedge clk_i)
    if (waiting_q[0]) begin
      w_late_q <= w_early_q;
      x_late_q <= x_early_q;
    end

  always_ff @(posedge clk_i)
    if (waiting_q[1]) begin
      w_halves_q <= w_late_q;
      x_halves_q <= x_late_q;
    end

  q8mm_scale #(
      .Rows(Rows),
      .Cols(Cols)
  ) u_scale (
      .clk_i,
      .rst_ni,
      .round_twice_i(format_i == Q4_0),
      .valid_i      (dot_valid),
      .dot_i        (dot),
      .dw_i         (w_halves_q),
      .dx_i         (x_halves_q),
      .valid_o      (scaled_valid),
      .term_o       (scaled)
  );

  logic has_offsets;
  assign has_offsets = has_term(Formats, WithOffset) && format_i == Q4_1;

  if (has_term(Formats, WithOffset)) begin : g_offsets
    localparam lanes_t Ones = '{default: 1};
    word_t m_q[Rows], s_q[Cols];
    logic [Cols-1:0] offset_valid;
    lanes_t offset;

    always_ff @(posedge offsets_clk_i)
      if (!rst_ni) begin
        m_q <= '{default: '0};
        s_q <= '{default: '0};
      end else if (waiting_q[1] && has_offsets) begin
        for (int unsigned r = 0; r < Rows; r++) m_q[r] <= w_late_q[r] >> 16;
        for (int unsigned c = 0; c < Cols; c++) s_q[c] <= x_late_q[c] >> 16;
      end

    q8mm_scale #(
        .Rows(Rows),
        .Cols(Cols)
    ) u_offset (
        .clk_i(offsets_clk_i),
        .rst_ni,
        .round_twice_i(1'b0),
        .valid_i      (has_offsets ? dot_valid : '0),
        .dot_i        (Ones),
        .dw_i         (m_q),
        .dx_i         (s_q),
        .valid_o      (offset_valid),
        .term_o       (offset)
    );

    q8mm_add #(
        .Rows(Rows),
        .Cols(Cols)
    ) u_add (
        .clk_i(offsets_clk_i),
        .rst_ni,
        .valid_i(offset_valid),
        .a_i    (scaled),
        .b_i    (offset),
        .valid_o(total_valid),
        .sum_o  (total)
    );
  end else begin : g_no_offsets
    logic unused_clock;
    assign unused_clock = offsets_clk_i;
    assign total_valid = '0;
    assign total = '{default: '0};
  end

  assign soon_o = has_offsets ? total_valid : scaled_valid;

  // Adding -0 changes no float.
  always_ff @(posedge clk_i)
    if (!rst_ni) term_o <= '{default: '0};
    else
      for (int unsigned c = 0; c < Cols && soon_o[c]; c++)
        for (int unsigned r = 0; r < Rows; r++)
          term_o[c][r] <= no_blocks_i ? q8mm_float_pkg::SignBit : has_offsets ? total[c][r] : scaled[c][r];
endmodule
