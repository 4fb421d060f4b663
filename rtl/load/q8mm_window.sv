// Keeps the latest beats, and cuts from them the blocks that end in the newest.
//
// A block comes out a cycle after its cut, with its last byte at the top, and stays until the next
// cut. There is no backpressure.
module q8mm_window
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Bytes = 36,  // of the largest block
    parameter int unsigned Grain = 2,  // blocks end at multiples of this many bytes
    parameter int unsigned Width = 4
) (
    input  logic                  clk_i,
    input  logic                  valid_i,
    input  logic [8*BusBytes-1:0] beat_i,
    input  logic [     Width-1:0] cut_i,            // a thermometer code
    input  lane_t                 last_i [Width],   // each block's last byte in the newest beat
    output logic [   8*Bytes-1:0] block_o[Width]
);
  localparam int unsigned Beats = (Bytes - Grain + BusBytes - 1) / BusBytes + 1;
  localparam int unsigned Spare = (Beats - 1) * BusBytes + Grain - Bytes;  // bytes that no block reaches back to

  logic [8*BusBytes*Beats-1:0] beats_q;
  struct {logic [8*Bytes-1:0] of[Width];} block_q;

  assign block_o = block_q.of;

  always_ff @(posedge clk_i) begin
    for (int unsigned i = 0; i < Width && cut_i[i]; i++)
      block_q.of[i] <= beats_q[8*(Spare+32'(last_i[i])%BusBytes/Grain*Grain)+:8*Bytes];
    if (valid_i) beats_q <= {beat_i, beats_q[8*BusBytes+:8*BusBytes*(Beats-1)]};
  end
endmodule
