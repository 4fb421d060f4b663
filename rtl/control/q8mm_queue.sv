// Reads the queue's descriptors from memory, one at a time.
//
// fetch_i asks for the next descriptor, or with first_i for the one at addr_i. It comes no sooner
// than the take_i of the one before.
`include "q8mm_assert.svh"

module q8mm_queue
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic                      clk_i,
    input  logic                      rst_ni,
    input  logic                      fetch_i,
    input  logic                      first_i,
    input  addr_t                     addr_i,
    // The reader
    output logic                      range_valid_o,
    input  logic                      range_ready_i,
    output range_t                    range_o,
    input  logic                      beat_valid_i,
    input  logic                      beat_error_i,
    input  logic     [8*BusBytes-1:0] beat_i,
    // The descriptor
    output logic                      valid_o,
    input  logic                      take_i,
    output segment_t                  words_o,
    output logic                      unread_o        // its read was answered with an error
);
  addr_t addr_q;
  logic whole;

  assign range_o = '{owner: '{ForQueue, '0}, addr: addr_q, bytes: run_bytes_t'(DescriptorBytes)};

  q8mm_gather #(
      .BusBytes(BusBytes)
  ) u_gather (
      .clk_i,
      .rst_ni,
      .start_i    (addr_q[6:0]),
      .last_word_i(5'(DescriptorBytes / FloatBytes - 1)),
      .valid_i    (beat_valid_i),
      .beat_i,
      .last_o     (whole),
      .segment_o  (words_o)
  );

  always_ff @(posedge clk_i) begin
    if (range_ready_i) range_valid_o <= 1'b0;
    if (take_i) valid_o <= 1'b0;
    if (rst_ni && beat_valid_i) `Q8MM_ASSERT(!valid_o, "a descriptor came before the last was taken")
    if (whole) valid_o <= 1'b1;
    if (beat_valid_i && beat_error_i) unread_o <= 1'b1;
    if (fetch_i) begin
      range_valid_o <= 1'b1;
      addr_q        <= first_i ? addr_i : addr_q + addr_t'(DescriptorBytes);
    end
    // An error ends the queue with a flush, so only that clears unread_o.
    if (!rst_ni) {range_valid_o, valid_o, unread_o} <= '0;
  end
endmodule
