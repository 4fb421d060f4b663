// The stages that take each float by itself, in this order, each if the job asks:
//
//   add or scale -> ReLU -> table or exp -> mul
//
// Lanes floats every cycle, no backpressure. The mode changes only while they are empty.
module q8mm_stages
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
    input  word_t        [Lanes-1:0] x_i,
    input  word_t        [Lanes-1:0] addend_i,
    input  word_t        [Lanes-1:0] factor_i,
    output logic                     valid_o,
    output word_t        [Lanes-1:0] y_o
);
  // Of the longest way to mul's multipliers: add, ReLU, a register, the table, and a register.
  localparam int unsigned MostLatency = q8mm_add_pkg::AddLatency + 2 + q8mm_table_pkg::TableLatency + 1;

  typedef struct packed {
    logic              valid;
    word_t [Lanes-1:0] floats;
  } group_t;

  // What each stage gives, and what goes on from there.
  group_t added, scaled, after_add, rectified, after_relu, after_relu_q, looked_up, raised, after_table, multiplied, after_mul;

  assign after_add = mode_i[ModeAdd] ? added : mode_i[ModeScale] ? scaled : {valid_i, x_i};
  assign after_relu = mode_i[ModeRelu] ? rectified : after_add;
  assign after_table = mode_i[ModeLookup] ? looked_up : mode_i[ModeExp] ? raised : after_relu_q;
  assign after_mul = mode_i[ModeMul] ? multiplied : after_table;

  always_ff @(posedge clk_i) begin
    {after_relu_q.valid, valid_o} <= rst_ni ? {after_relu.valid, after_mul.valid} : '0;
    if (after_relu.valid) after_relu_q.floats <= after_relu.floats;
    if (after_mul.valid) y_o <= after_mul.floats;
  end

  if (Features[ModeAdd]) begin : g_add
    q8mm_plus #(
        .Lanes(Lanes)
    ) u_plus (
        .clk_i,
        .rst_ni,
        .valid_i(valid_i && mode_i[ModeAdd]),
        .a_i    (x_i),
        .b_i    (addend_i),
        .valid_o(added.valid),
        .sum_o  (added.floats)
    );
  end else begin : g_no_add
    logic unused;
    assign {added, unused} = {group_t'(0), ^addend_i};
  end

  if (Features[ModeScale]) begin : g_scale
    q8mm_times #(
        .Lanes(Lanes)
    ) u_times (
        .clk_i,
        .rst_ni,
        .valid_i  (valid_i && mode_i[ModeScale]),
        .a_i      (x_i),
        .b_i      (addend_i),
        .valid_o  (scaled.valid),
        .product_o(scaled.floats)
    );
  end else begin : g_no_scale
    assign scaled = '0;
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
        .valid_i(after_relu_q.valid && mode_i[ModeLookup]),
        .x_i    (after_relu_q.floats),
        .valid_o(looked_up.valid),
        .y_o    (looked_up.floats)
    );
  end else begin : g_no_table
    logic unused;
    assign {looked_up, unused} = {group_t'(0), ^table_i};
  end

  if (Features[ModeExp]) begin : g_exp
    q8mm_exp #(
        .Lanes(Lanes)
    ) u_exp (
        .clk_i,
        .rst_ni,
        .valid_i(after_relu_q.valid && mode_i[ModeExp]),
        .x_i    (after_relu_q.floats),
        .valid_o(raised.valid),
        .y_o    (raised.floats)
    );
  end else begin : g_no_exp
    assign raised = '0;
  end

  if (Features[ModeMul]) begin : g_mul
    group_t group_q;
    word_t [Lanes-1:0] factor;

    always_ff @(posedge clk_i) begin
      if (after_table.valid) group_q.floats <= after_table.floats;
      group_q.valid <= rst_ni && after_table.valid && mode_i[ModeMul];
    end

    q8mm_delay #(
        .data_t(word_t [Lanes-1:0]),
        .Depth (2 ** $clog2(MostLatency + 2))
    ) u_factors (
        .clk_i,
        .rst_ni,
        .push_i(valid_i && mode_i[ModeMul]),
        .data_i(factor_i),
        .pop_i (group_q.valid),
        .data_o(factor)
    );

    q8mm_times #(
        .Lanes(Lanes)
    ) u_times (
        .clk_i,
        .rst_ni,
        .valid_i  (group_q.valid),
        .a_i      (group_q.floats),
        .b_i      (factor),
        .valid_o  (multiplied.valid),
        .product_o(multiplied.floats)
    );
  end else begin : g_no_mul
    logic unused;
    assign {multiplied, unused} = {group_t'(0), ^factor_i};
  end
endmodule
