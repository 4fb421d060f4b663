// Lays quants and their scale out as ggml's Q8_0, Q8_1 or Q8_K, with the sums that the last two carry.
//
// A block of Q8_0 or Q8_1 is a segment. A superblock of Q8_K is eight segments of 32 bytes, and an
// extra one with the other 36. It takes 32 quants every fourth cycle at most. There is no backpressure.
`include "q8mm_assert.svh"

package q8mm_pack_pkg;
  typedef q8mm_pkg::word_t [8:0] packed_t;  // the longest segment that it makes
endpackage

module q8mm_pack
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_pack_pkg::*;
#(
    parameter formats_t Formats = AllFormats  // those that it makes
) (
    input  logic                            clk_i,
    input  logic                            rst_ni,
    input  format_e                         format_i,  // steady while quants are within
    input  logic                            valid_i,
    input  logic     [BlockValues-1:0][7:0] quants_i,
    input  word_t                           scale_i,
    output logic                            valid_o,
    output logic                            extra_o,
    output packed_t                         bytes_o
);
  typedef logic signed [15:0] sum_t;
  typedef struct packed {
    logic [BlockValues-1:0][7:0] quants;
    word_t                       scale;
  } quantized_t;

  localparam word_t Nan = 32'h7fc0_0000, Infinite = 32'h7f80_0000;

  logic [2:0] valid_q;
  quantized_t block_q;  // it stays for the four cycles that the sums take
  sum_t [BlockValues/4-1:0] fours_q;
  sum_t [1:0] halves_q;
  sum_t sum_q;

  always_ff @(posedge clk_i) begin
    valid_q <= rst_ni ? {valid_q[1:0], valid_i} : '0;
    if (valid_i) begin
      block_q <= '{quants_i, scale_i};
      for (int unsigned i = 0; i < BlockValues / 4; i++)
        fours_q[i] <= sum_t'($signed(quants_i[4*i])) + sum_t'($signed(quants_i[4*i+1]))
            + sum_t'($signed(quants_i[4*i+2])) + sum_t'($signed(quants_i[4*i+3]));
    end
    if (valid_q[0])
      for (int unsigned i = 0; i < 2; i++)
        halves_q[i] <= fours_q[4*i] + fours_q[4*i+1] + fours_q[4*i+2] + fours_q[4*i+3];
    if (valid_q[1]) sum_q <= halves_q[0] + halves_q[1];
  end

  logic is_super, single;
  assign is_super = Formats[Q8_K] && format_i == Q8_K;
  assign single = valid_q[2] && !is_super;

  // ---------------------------------------------------------------- Q8_0 and Q8_1

  logic halved, summed;
  logic [15:0] d, s;
  quantized_t block;

  if (Formats[Q8_1]) begin : g_sum
    logic measured_q, converted_q, negative_q, unused_valid;
    logic [14:0] size_q;
    word_t float_q, scale_q, product;

    function automatic word_t to_float(logic negative, logic [14:0] size);
      logic [3:0] top = 0;
      for (int unsigned b = 1; b < $bits(size); b++) if (size[b]) top = 4'(b);
      return size == 0 ? 0 : {negative, 8'd127 + 8'(top), 23'({size, 23'b0} >> top)};
    endfunction

    always_ff @(posedge clk_i) begin
      {converted_q, measured_q} <= rst_ni ? {measured_q, single} : '0;
      if (single) {negative_q, size_q, scale_q} <= {sum_q < 0, 15'(sum_q < 0 ? -sum_q : sum_q), block_q.scale};
      if (measured_q) float_q <= to_float(negative_q, size_q);
    end

    q8mm_multiply u_multiply (
        .clk_i,
        .rst_ni,
        .valid_i  (converted_q),
        .a_i      (float_q),
        .b_i      (scale_q),
        .valid_o  (summed),
        .product_o(product)
    );

    q8mm_half u_half (
        .clk_i,
        .rst_ni,
        .valid_i(summed),
        .float_i(product),
        .valid_o(unused_valid),
        .half_o (s)
    );

    q8mm_delay #(
        .data_t(quantized_t),
        .Depth (8)
    ) u_blocks (
        .clk_i,
        .rst_ni,
        .push_i(single),
        .data_i(block_q),
        .pop_i (halved),
        .data_o(block)
    );
  end else begin : g_no_sum
    logic unused;
    assign {summed, s, block, unused} = {valid_q[0] && !is_super, 16'b0, block_q, ^{single, sum_q}};
  end

  q8mm_half u_half (
      .clk_i,
      .rst_ni,
      .valid_i(summed),
      .float_i(block.scale),
      .valid_o(halved),
      .half_o (d)
  );

  // ---------------------------------------------------------------- Q8_K

  // The scale comes first, so each segment starts with the four bytes that the last one left over.
  logic [2:0] index_q;
  word_t left_over_q;
  sum_t [2*SuperBlocks-1:0] sums_q;
  logic ending_q;

  always_ff @(posedge clk_i) begin
    valid_o  <= halved || is_super && valid_q[1] || ending_q;
    extra_o  <= ending_q;
    ending_q <= is_super && valid_q[1] && &index_q;
    if (halved)
      bytes_o <= Formats[Q8_1] && format_i == Q8_1 ? packed_t'({block.quants, s, d}) : packed_t'({block.quants, d});
    if (is_super && valid_q[1]) begin
      automatic word_t scale = block_q.scale[30:0] > Infinite[30:0] ? Nan : block_q.scale;
      bytes_o     <= packed_t'({block_q.quants[BlockValues-5:0], index_q == 0 ? scale : left_over_q});
      left_over_q <= block_q.quants[BlockValues-1-:4];
      sums_q      <= {halves_q, sums_q[2*SuperBlocks-1:2]};
      index_q     <= index_q + 1'b1;
    end
    if (ending_q) bytes_o <= packed_t'({sums_q, left_over_q});
    if (!rst_ni) {valid_o, ending_q, index_q} <= '0;
  end

  `Q8MM_ASSERT_WHEN(valid_i, valid_q == 0, "quants came before the last were summed")
endmodule
