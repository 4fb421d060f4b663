// Adds up a row from first to last, from -0, one float after another through one adder.
//
// It gives each segment back as its running sums, with total_o the last of them. It takes the next
// segment only after that.
module q8mm_scan
  import q8mm_pkg::*;
(
    input  logic     clk_i,
    input  logic     rst_ni,
    input  logic     valid_i,
    input  segment_t segment_i,
    input  note_t    note_i,
    output logic     valid_o,
    output logic     ends_row_o,
    output segment_t segment_o,
    output word_t    total_o
);
  localparam word_t MinusZero = 32'h8000_0000;

  logic first_q, starts_row_q, added, goes_on;
  logic [4:0] word_q, last_word_q;
  word_t sum, next_q;

  assign goes_on = added && word_q != last_word_q;

  // The adder keeps its last sum.
  q8mm_plus #(
      .Lanes(1)
  ) u_plus (
      .clk_i,
      .rst_ni,
      .valid_i(first_q || goes_on),
      .a_i    (first_q && starts_row_q ? MinusZero : sum),
      .b_i    (next_q),
      .valid_o(added),
      .sum_o  (sum)
  );

  assign total_o = sum;

  always_ff @(posedge clk_i) begin
    first_q <= valid_i;
    valid_o <= added && !goes_on;
    next_q  <= valid_i ? segment_i[0] : segment_o[word_q+1'b1];
    if (added) begin
      segment_o[word_q] <= sum;
      word_q <= word_q + 1'b1;
    end
    if (valid_i) begin
      segment_o    <= segment_i;
      word_q       <= '0;
      last_word_q  <= note_i.last_word;
      starts_row_q <= ends_row_o;
      ends_row_o   <= note_i.ends_row;
    end
    if (!rst_ni) {first_q, valid_o, ends_row_o} <= 3'b001;
  end
endmodule
