// Keeps the latest beats of records, and gives out the LineBytes from the start of the bank that holds from_i.
//
// They are not rotated: the byte at position p is byte p mod LineBytes of the line. So each bank is a
// plain RAM with an address of its own, and no multiplexer follows it. Reads have no latency.
module q8mm_ring
  import q8mm_sparse_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned LineBytes = 256,  // BusBytes or more
    parameter int unsigned BankBytes = 64  // BusBytes or fewer. Few banks simulate quickly.
) (
    input  logic                        clk_i,
    input  logic                        valid_i,
    input  position_t                   to_i,
    input  logic      [ 8*BusBytes-1:0] beat_i,
    input  position_t                   from_i,
    output logic      [8*LineBytes-1:0] line_o
);
  localparam int unsigned Lines = ring_bytes(BusBytes) / LineBytes;

  typedef logic [$clog2(Lines)-1:0] index_t;

  index_t first, second;
  assign first  = index_t'(32'(from_i) / LineBytes);
  assign second = first + 1'b1;

  for (genvar b = 0; b < LineBytes; b += BankBytes) begin : g_bank
    logic [8*BankBytes-1:0] entries[Lines];

    always_ff @(posedge clk_i)
      if (valid_i && 32'(to_i) % LineBytes / BusBytes == b / BusBytes)
        entries[index_t'(32'(to_i)/LineBytes)] <= beat_i[8*(b%BusBytes)+:8*BankBytes];

    assign line_o[8*b+:8*BankBytes] = entries[32'(from_i) % LineBytes / BankBytes > b / BankBytes ? second : first];
  end
endmodule
