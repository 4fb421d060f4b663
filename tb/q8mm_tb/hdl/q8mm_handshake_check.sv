// The rules of one valid/ready channel: an offer stands, unchanged, until it is taken.
module q8mm_handshake_check #(
    parameter int unsigned Width = 1,
    parameter string Name = "a channel"
) (
    input logic             clk_i,
    input logic             rst_ni,
    input logic             valid_i,
    input logic             ready_i,
    input logic [Width-1:0] payload_i,
    // For the messages: where the offer goes, if that is known
    input logic             addressed_i,
    input logic [     47:0] address_i
);
  logic waiting_q = 1'b0, was_reset_q = 1'b0, addressed_q;
  logic [Width-1:0] payload_q;
  logic [47:0] address_q;

  function automatic string offer();
    return addressed_q ? $sformatf("%s at 0x%0h", Name, address_q) : Name;
  endfunction

  always_ff @(posedge clk_i) begin
    waiting_q   <= rst_ni && valid_i && !ready_i;
    was_reset_q <= !rst_ni;
    if (valid_i) {payload_q, addressed_q, address_q} <= {payload_i, addressed_i, address_i};
    if (was_reset_q) assert (!valid_i) else $error("AXI: VALID is high after reset, in %s", Name);
    if (rst_ni && waiting_q) begin
      assert (valid_i) else $error("AXI: VALID fell before READY, in %s", offer());
      assert (payload_i == payload_q) else $error("AXI: the payload changed before READY, in %s", offer());
    end
  end
endmodule
