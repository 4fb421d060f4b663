// The bookkeeping of a ring of buffer slots, each of which is reserved, filled and freed in turn.
//
// Reserving ahead of the data is what lets the pipelines that fill a slot run without stalls.
// All outputs are registers, and change the cycle after their cause. Slots is a power of two, 2 or more.
`include "q8mm_assert.svh"

module q8mm_slots #(
    parameter int unsigned Slots = 4
) (
    input  logic                     clk_i,
    input  logic                     rst_ni,
    output logic                     vacant_o,     // a slot can be reserved
    input  logic                     reserve_i,
    output logic [$clog2(Slots)-1:0] fill_slot_o,
    input  logic                     filled_i,
    output logic                     full_o,       // the slot to read is full
    output logic [$clog2(Slots)-1:0] read_slot_o,
    input  logic                     free_i
);
  localparam int unsigned IndexWidth = $clog2(Slots);

  // One bit wider than an index, to tell a full ring from an empty one.
  logic [IndexWidth:0] reserved_q, filled_q, freed_q;

  assign fill_slot_o = filled_q[IndexWidth-1:0];
  assign read_slot_o = freed_q[IndexWidth-1:0];

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      reserved_q <= '0;
      filled_q   <= '0;
      freed_q    <= '0;
      vacant_o   <= 1'b1;
      full_o     <= 1'b0;
    end else if (reserve_i || filled_i || free_i) begin
      `Q8MM_ASSERT(vacant_o || !reserve_i, "reserved a slot in a full ring")
      `Q8MM_ASSERT(filled_q != reserved_q || !filled_i, "filled a slot that was not reserved")
      `Q8MM_ASSERT(full_o || !free_i, "freed a slot that was not full")
      if (reserve_i) reserved_q <= reserved_q + 1'b1;
      if (filled_i) filled_q <= filled_q + 1'b1;
      if (free_i) freed_q <= freed_q + 1'b1;
      if (reserve_i != free_i) vacant_o <= free_i || reserved_q - freed_q != (IndexWidth + 1)'(Slots - 1);
      if (filled_i != free_i) full_o <= filled_i || filled_q != freed_q + 1'b1;
    end
endmodule
