// The sums that a job continues from, for the array's columns and one panel.
//
// It fills a segment a cycle. The sequencer claims it for the first steps of those columns,
// and it is freed when the last of them has reached the adders.
`include "q8mm_assert.svh"

module q8mm_seeds
  import q8mm_pkg::*;
#(
    parameter int unsigned Cols = 8
) (
    input  logic     clk_i,
    input  logic     rst_ni,
    input  logic     valid_i,
    output logic     ready_o,
    input  segment_t segment_i,
    input  logic     last_i,
    output logic     full_o,                    // and not yet claimed
    input  logic     claim_i,
    input  logic     free_i,
    output segment_t seeds_o[Cols]
);
  logic [index_width(Cols)-1:0] col_q;

  always_ff @(posedge clk_i) begin
    if (rst_ni && claim_i) `Q8MM_ASSERT(full_o, "seeds were claimed before they were whole")
    if (rst_ni && free_i) `Q8MM_ASSERT(!ready_o && !full_o, "seeds were used that had not been claimed")
    if (claim_i) full_o <= 1'b0;
    if (free_i) ready_o <= 1'b1;
    if (valid_i && ready_o) begin
      seeds_o[32'(col_q)%Cols] <= segment_i;
      col_q   <= last_i ? '0 : col_q + 1'b1;
      full_o  <= last_i;
      ready_o <= !last_i;
    end
    if (!rst_ni) begin
      col_q   <= '0;
      full_o  <= 1'b0;
      ready_o <= 1'b1;
    end
  end
endmodule
