// The sums that a job continues from, for the array's columns and one panel.
//
// It fills a line a cycle. The sequencer claims it for the first steps of those columns,
// and it is freed when the last of them has reached the adders.
`include "q8mm_assert.svh"

module q8mm_seeds
  import q8mm_pkg::*;
#(
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64
) (
    input  logic         clk_i,
    input  logic         rst_ni,
    input  logic         valid_i,
    input  logic         last_i,
    output floats_read_t read_o,
    input  segment_t     segment_i,      // a cycle after its read
    output logic         full_o,         // by the next cycle, and not yet claimed
    input  logic         claim_i,
    input  logic         free_i,
    output segment_t     seeds_o[Cols]
);
  localparam int unsigned LineWords = line_words(BusBytes);

  logic filling_q, read_q, read;
  logic [index_width(Cols)-1:0] col_q, read_col_q;
  logic [4:0] word_q, read_word_q;

  assign read = valid_i && filling_q;
  assign read_o = '{read: read, word: word_q, free: read && 32'(word_q) / LineWords == PanelRows / LineWords - 1};

  always_ff @(posedge clk_i) begin
    if (rst_ni && claim_i) `Q8MM_ASSERT(full_o, "seeds were claimed before they were whole")
    if (rst_ni && free_i) `Q8MM_ASSERT(!filling_q && !full_o, "seeds were used that had not been claimed")
    if (claim_i) full_o <= 1'b0;
    if (free_i) filling_q <= 1'b1;
    read_q <= read;
    if (read) {word_q, read_word_q, read_col_q} <= {word_q + 5'(LineWords), word_q, col_q};
    if (read_o.free) {col_q, full_o, filling_q} <= {last_i ? '0 : col_q + 1'b1, last_i, !last_i};
    if (read_q)
      for (int unsigned i = 0; i < PanelRows; i += LineWords)
        if (i / LineWords == 32'(read_word_q) / LineWords)
          seeds_o[32'(read_col_q)%Cols][i+:LineWords] <= segment_i[i+:LineWords];
    if (!rst_ni) begin
      {col_q, word_q, full_o} <= '0;
      filling_q <= 1'b1;
    end
  end
endmodule
