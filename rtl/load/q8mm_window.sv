// Keeps the newest beat and the bytes before it, and cuts out of them Bytes that start anywhere.
//
// from_i counts bytes from the oldest that is kept. What is cut comes out a cycle later, and stays
// until the next cut. Bytes beyond the newest beat are 0. There is no backpressure.
module q8mm_window #(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Kept = 36,  // bytes before the newest beat
    parameter int unsigned Reach = 100,  // from_i is less
    parameter int unsigned Grain = 2,  // and a multiple of this
    parameter int unsigned Bytes = 80,
    parameter int unsigned Width = 1,
    localparam int unsigned FromBits = $clog2(Reach)
) (
    input  logic                                clk_i,
    input  logic                                valid_i,
    input  logic [8*BusBytes-1:0]               beat_i,
    input  logic [     Width-1:0]               cut_i,
    input  logic [     Width-1:0][FromBits-1:0] from_i,
    output logic [     Width-1:0][ 8*Bytes-1:0] bytes_o
);
  // Synthesis merges the first register into the second. Apart, a simulator updates both in place.
  logic [8*Kept-1:0] latest_q;
  logic [8*(2**FromBits+Bytes)-1:0] window_q;

  always_ff @(posedge clk_i) begin
    /*verilator unroll_full*/
    for (int unsigned i = 0; i < Width; i++)
      if (cut_i[i]) bytes_o[i] <= window_q[8*(32'(from_i[i])/Grain*Grain)+:8*Bytes];
    if (valid_i) begin
      window_q <= $bits(window_q)'({beat_i, latest_q});
      latest_q <= (8 * Kept)'({beat_i, latest_q} >> 8 * BusBytes);
    end
  end
endmodule
