// Adds up a row from first to last, from -0, one float after another through one adder.
//
// It gives each running sum for the caller to put in the place of its float. The segment must stay until
// valid_o, and the last sum stays after that.
`include "q8mm_assert.svh"

module q8mm_scan
  import q8mm_pkg::*;
(
    input  logic           clk_i,
    input  logic           rst_ni,
    input  logic           valid_i,
    input  segment_t       segment_i,
    input  note_t          note_i,
    output logic           added_o,
    output logic     [4:0] word_o,     // of the sum
    output word_t          sum_o,
    output logic           valid_o,    // a cycle after the segment's last sum
    output logic           ends_row_o
);
  localparam word_t MinusZero = 32'h8000_0000;

  logic first_q, starts_row_q, goes_on;
  logic [4:0] last_word_q;
  word_t next_q;

  assign goes_on = added_o && word_o != last_word_q;

  // The adder keeps its last sum.
  q8mm_plus #(
      .Lanes(1)
  ) u_plus (
      .clk_i,
      .rst_ni,
      .valid_i(first_q || goes_on),
      .a_i    (first_q && starts_row_q ? MinusZero : sum_o),
      .b_i    (next_q),
      .valid_o(added_o),
      .sum_o  (sum_o)
  );

  always_ff @(posedge clk_i) begin
    first_q <= valid_i;
    valid_o <= added_o && !goes_on;
    next_q  <= valid_i ? segment_i[0] : segment_i[word_o+1'b1];
    if (added_o) word_o <= word_o + 1'b1;
    if (valid_i) begin
      word_o       <= '0;
      last_word_q  <= note_i.last_word;
      starts_row_q <= ends_row_o;
      ends_row_o   <= note_i.ends_row;
    end
    if (!rst_ni) {first_q, valid_o, ends_row_o} <= 3'b001;
  end

  `Q8MM_ASSERT_WHEN(valid_i, !first_q && !added_o, "a segment came in mid-sum")
endmodule
