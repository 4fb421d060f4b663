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
  localparam int unsigned Before = (Kept + BusBytes - 1) / BusBytes;  // beats
  localparam int unsigned Oldest = Before * BusBytes - Kept;  // where the kept bytes start in them
  localparam int unsigned Beats = (Oldest + 2 ** FromBits - Grain + Bytes + BusBytes - 1) / BusBytes;

  // Synthesis merges the first register into the second. Apart, a simulator updates both in place.
  logic [Before-1:0][8*BusBytes-1:0] latest_q;
  logic [8*BusBytes*Beats-1:0] window_q;

  always_ff @(posedge clk_i) begin
    /*verilator unroll_full*/
    for (int unsigned i = 0; i < Width; i++)
      if (cut_i[i]) bytes_o[i] <= window_q[8*(Oldest+32'(from_i[i])/Grain*Grain)+:8*Bytes];
    if (valid_i) begin
      /*verilator unroll_full*/
      for (int unsigned b = 0; b < Beats; b++)
        window_q[8*BusBytes*b+:8*BusBytes] <= b < Before ? latest_q[b%Before] : b == Before ? beat_i : '0;
      /*verilator unroll_full*/
      for (int unsigned b = 0; b < Before; b++) latest_q[b] <= b == Before - 1 ? beat_i : latest_q[(b+1)%Before];
    end
  end
endmodule
