// Sums a row's magnitudes or squares in fixed point, at a scale that rises with the row's peak.
//
// A segment waits until its peak is known. Its terms are then shifted to the new scale and added as
// integers, so the bits do not depend on Lanes.
//
// | Stage | Does                                                    |
// | 1     | Takes each float apart                                   |
// | 2, 3  | Squares it, in two parts, and finds its gap to the scale |
// | 4     | Shifts it by the gap                                     |
// | 5     | Adds the lanes                                           |
// | 6     | Adds the segment's groups                                |
// | 7, 8  | Shifts the total to the new scale, and adds the segment  |
//
// Lanes floats every cycle, no backpressure. Floats beyond the row's end must be 0.
`include "q8mm_assert.svh"

module q8mm_total
  import q8mm_pkg::*;
  import q8mm_total_pkg::*;
#(
    parameter int unsigned Lanes = 4
) (
    input  logic               clk_i,
    input  logic               rst_ni,
    input  logic               squares_i,
    input  word_t              epsilon_i,     // each row starts from its magnitude
    input  logic               valid_i,
    input  word_t  [Lanes-1:0] x_i,
    input  logic               peak_valid_i,  // after each segment
    input  logic               ends_row_i,
    input  logic   [      7:0] peak_i,        // its exponent
    output logic               valid_o,       // after each row
    output total_t             total_o
);
  localparam int unsigned Groups = PanelRows / Lanes;
  localparam int unsigned Bits = 24, Half = Bits / 2;  // of a significand
  localparam int unsigned MagnitudeShift = TermBits - 1 - Bits, MagnitudeScale = 127;

  typedef logic [TermBits-1:0] term_t;
  typedef logic [TermBits+$clog2(PanelRows)-1:0] sum_t;
  typedef logic [5:0] gap_t;

  typedef struct packed {
    logic [7:0]      exponent;
    logic [Bits-2:0] fraction;
  } size_fields_t;

  function automatic logic [Bits-1:0] significand(size_fields_t x);
    return {x.exponent != 0, x.fraction};
  endfunction

  function automatic scale_t scale_of(logic [7:0] exponent, logic squared);
    scale_t normal = exponent == 0 ? 1 : scale_t'(exponent);
    return squared ? normal << 1 : normal + scale_t'(MagnitudeScale);
  endfunction

  function automatic gap_t gap(scale_t high, scale_t low);
    scale_t difference = high - low;
    return difference >> $bits(gap_t) != 0 ? '1 : gap_t'(difference);
  endfunction

  size_fields_t epsilon;
  logic unused_sign;
  assign {unused_sign, epsilon} = epsilon_i;

  typedef struct packed {
    logic   ends_row;
    logic   special;
    scale_t scale;
  } segment_scale_t;

  scale_t least_q, scale_q;
  logic replaying_q;
  logic [$clog2(Groups)-1:0] replayed_q, summed_q;
  word_t [Lanes-1:0] x;
  segment_scale_t next, ending;

  assign next = '{
          ends_row: ends_row_i,
          special: &peak_i || &epsilon.exponent,
          scale: scale_t'(max(32'(scale_of(peak_i, squares_i)), 32'(least_q)))
      };

  always_ff @(posedge clk_i) begin
    least_q <= epsilon == 0 ? '0 : scale_of(epsilon.exponent, 1'b0);
    if (replaying_q) {replaying_q, replayed_q} <= {!(&replayed_q), replayed_q + 1'b1};
    if (peak_valid_i) {replaying_q, scale_q} <= {1'b1, next.scale};
    if (!rst_ni) {replaying_q, replayed_q} <= '0;
  end

  q8mm_delay #(
      .data_t(word_t [Lanes-1:0]),
      .Depth (2 * Groups)
  ) u_floats (
      .clk_i,
      .rst_ni,
      .push_i(valid_i),
      .data_i(x_i),
      .pop_i (replaying_q),
      .data_o(x)
  );

  logic [7:1] valid_q;
  logic [Lanes-1:0][Bits-1:0] size_q;
  logic [Lanes-1:0][7:0] exponent_q;
  scale_t replayed_scale_q;
  gap_t [3:2][Lanes-1:0] gap_q;
  logic [Lanes-1:0][Bits+Half-1:0] high_q, low_q;
  term_t [Lanes-1:0] term_q, aligned_q;
  sum_t group_q, running_q, segment_q;

  always_ff @(posedge clk_i) begin
    valid_q <= {valid_q[6], valid_q[5] && &summed_q, valid_q[4:1], replaying_q};
    if (replaying_q) begin
      replayed_scale_q <= scale_q;
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < Lanes; i++) {size_q[i], exponent_q[i]} <= {significand(x[i][30:0]), x[i][30:23]};
    end
    if (valid_q[1]) begin
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < Lanes; i++) begin
        // A magnitude is multiplied by a power of two, which puts it where a square would be.
        automatic logic [Bits-1:0] factor = squares_i ? size_q[i] : 1 << Bits - 1;
        gap_q[2][i] <= gap(replayed_scale_q, scale_of(exponent_q[i], squares_i));
        high_q[i] <= (Bits + Half)'(size_q[i]) * (Bits + Half)'(factor[Half+:Half]);
        low_q[i]  <= (Bits + Half)'(size_q[i]) * (Bits + Half)'(factor[0+:Half]);
      end
    end
    if (valid_q[2]) begin
      gap_q[3] <= gap_q[2];
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < Lanes; i++)
        term_q[i] <= term_t'({high_q[i], Half'(0)} + {Half'(0), low_q[i]} >> 2 * Bits - TermBits);
    end
    if (valid_q[3]) begin
      /*verilator unroll_full*/
      for (int unsigned i = 0; i < Lanes; i++) aligned_q[i] <= term_q[i] >> gap_q[3][i];
    end
    if (valid_q[4]) begin
      automatic sum_t sum = '0;
      for (int unsigned i = 0; i < Lanes; i++) sum += sum_t'(aligned_q[i]);
      group_q <= sum;
    end
    if (valid_q[5]) begin
      running_q <= (summed_q == 0 ? '0 : running_q) + group_q;
      summed_q  <= summed_q + 1'b1;
    end
    if (!rst_ni) {valid_q, summed_q} <= '0;
  end

  q8mm_delay #(
      .data_t(segment_scale_t),
      .Depth (8)
  ) u_scales (
      .clk_i,
      .rst_ni,
      .push_i(peak_valid_i),
      .data_i(next),
      .pop_i (valid_q[6]),
      .data_o(ending)
  );

  logic ends_row_q;
  gap_t rise_q;

  always_ff @(posedge clk_i) begin
    valid_o <= valid_q[7] && ends_row_q;
    // A segment takes four cycles or more, so there is time for these between its steps.
    if (valid_q[5] && &summed_q) begin
      rise_q <= gap(ending.scale, ends_row_q ? least_q : total_o.scale);
      if (ends_row_q) total_o.value <= TotalBits'(significand(epsilon)) << MagnitudeShift;
    end
    if (valid_q[6]) begin
      segment_q  <= running_q;
      ends_row_q <= ending.ends_row;
      total_o    <= '{special: ending.special, scale: ending.scale, value: total_o.value >> rise_q};
    end
    if (valid_q[7]) total_o.value <= total_o.value + TotalBits'(segment_q);
    if (!rst_ni) {valid_o, ends_row_q} <= 2'b01;
  end

  `Q8MM_ASSERT_WHEN(peak_valid_i, !replaying_q || &replayed_q, "a peak came before the last segment was summed")
endmodule
