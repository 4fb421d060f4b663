// The rules of one valid/ready channel: an offer stands, unchanged, until it is taken.
module q8mm_handshake_check #(
    parameter int unsigned Width = 1
) (
    input logic             clk_i,
    input logic             rst_ni,
    input logic             valid_i,
    input logic             ready_i,
    input logic [Width-1:0] payload_i
);
  logic waiting_q = 1'b0, was_reset_q = 1'b0;
  logic [Width-1:0] payload_q;

  always_ff @(posedge clk_i) begin
    waiting_q   <= rst_ni && valid_i && !ready_i;
    was_reset_q <= !rst_ni;
    if (valid_i) payload_q <= payload_i;
    if (was_reset_q) assert (!valid_i) else $error("AXI: VALID is high after reset");
    if (rst_ni && waiting_q) begin
      assert (valid_i) else $error("AXI: VALID fell before READY");
      assert (payload_i == payload_q) else $error("AXI: the payload changed before READY");
    end
  end
endmodule
