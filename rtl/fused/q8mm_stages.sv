// The chain of fused stages: add, ReLU, table and quantise, in that order, each if the job asks.
//
// It takes a segment as Lanes floats a cycle, and gives it back whole. There is no backpressure.
module q8mm_stages
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned Lanes = 4,
    parameter modes_t Features = AllModes
) (
    input  logic                     clk_i,
    input  logic                     rst_ni,
    input  modes_t                   mode_i,
    input  table_write_t             table_i,
    input  logic                     valid_i,
    input  word_t        [Lanes-1:0] sum_i,
    input  word_t        [Lanes-1:0] addend_i,
    output logic                     valid_o,
    output segment_t                 segment_o
);
  typedef struct packed {
    logic              valid;
    word_t [Lanes-1:0] floats;
  } group_t;

  // What each stage gives, and what goes on from there.
  group_t added, after_add, rectified, after_relu, looked_up, after_table;

  assign after_add   = mode_i[ModeAdd] ? added : {valid_i, sum_i};
  assign after_relu  = mode_i[ModeRelu] ? rectified : after_add;
  assign after_table = mode_i[ModeLookup] ? looked_up : after_relu;

  if (Features[ModeAdd]) begin : g_add
    q8mm_plus #(
        .Lanes(Lanes)
    ) u_plus (
        .clk_i,
        .rst_ni,
        .valid_i(valid_i && mode_i[ModeAdd]),
        .a_i    (sum_i),
        .b_i    (addend_i),
        .valid_o(added.valid),
        .sum_o  (added.floats)
    );
  end else begin : g_no_add
    logic unused;
    assign {added, unused} = {group_t'(0), ^addend_i};
  end

  if (Features[ModeRelu]) begin : g_relu
    q8mm_relu #(
        .Lanes(Lanes)
    ) u_relu (
        .clk_i,
        .rst_ni,
        .valid_i(after_add.valid && mode_i[ModeRelu]),
        .x_i    (after_add.floats),
        .valid_o(rectified.valid),
        .y_o    (rectified.floats)
    );
  end else begin : g_no_relu
    assign rectified = '0;
  end

  if (Features[ModeLookup]) begin : g_table
    q8mm_table #(
        .Lanes(Lanes)
    ) u_table (
        .clk_i,
        .rst_ni,
        .write_i(table_i),
        .valid_i(after_relu.valid && mode_i[ModeLookup]),
        .x_i    (after_relu.floats),
        .valid_o(looked_up.valid),
        .y_o    (looked_up.floats)
    );
  end else begin : g_no_table
    logic unused;
    assign {looked_up, unused} = {group_t'(0), ^table_i};
  end

  logic block_valid;
  logic [8*BlockValues-1:0] quants;
  logic [15:0] scale;

  if (Features[ModeQuantize]) begin : g_quantize
    q8mm_quantize #(
        .Lanes(Lanes)
    ) u_quantize (
        .clk_i,
        .rst_ni,
        .valid_i (after_table.valid && mode_i[ModeQuantize]),
        .x_i     (after_table.floats),
        .valid_o (block_valid),
        .quants_o(quants),
        .scale_o (scale)
    );
  end else begin : g_no_quantize
    assign {block_valid, quants, scale} = '0;
  end

  logic [$clog2(PanelRows/Lanes)-1:0] groups_q;

  always_ff @(posedge clk_i) begin
    automatic logic collect = after_table.valid && !mode_i[ModeQuantize];
    valid_o <= rst_ni && (block_valid || collect && &groups_q);
    if (block_valid) segment_o <= segment_t'({quants, scale});
    if (collect) begin
      segment_o <= {after_table.floats, segment_o[PanelRows-1:Lanes]};
      groups_q  <= groups_q + 1'b1;
    end
    if (!rst_ni) groups_q <= '0;
  end
endmodule
