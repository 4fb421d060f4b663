// The flags tell the exact counts, slots are filled and read in one order, and none is filled while it is full.
module q8mm_slots_proof #(
    parameter int unsigned Slots = 4
) (
    input  logic       clk_i,
    input  logic       reset_i,
    input  logic [2:0] wish_i,
    output logic [2:0] cover_o
);
  logic started_q = 1'b0, rst_ni, vacant_o, full_o, reserve_i, filled_i, free_i;
  logic [$clog2(Slots)-1:0] fill_slot_o, read_slot_o, next_fill_q, next_read_q;
  logic [$clog2(Slots):0] reserved_q, full_q;
  logic [Slots-1:0] holds_q;

  // The users keep the rules: they go by the flags, and fill only what they reserved.
  assign rst_ni = started_q && !reset_i;
  assign reserve_i = wish_i[0] && vacant_o;
  assign filled_i = wish_i[1] && reserved_q != 0;
  assign free_i = wish_i[2] && full_o;

  q8mm_slots #(.Slots(Slots)) dut (.*);

  always_ff @(posedge clk_i) begin
    started_q <= 1'b1;
    reserved_q <= reserved_q + reserve_i - filled_i;
    full_q <= full_q + filled_i - free_i;
    next_fill_q <= next_fill_q + filled_i;
    next_read_q <= next_read_q + free_i;
    if (free_i) holds_q[read_slot_o] <= 1'b0;
    if (filled_i) holds_q[fill_slot_o] <= 1'b1;
    if (!rst_ni) {reserved_q, full_q, next_fill_q, next_read_q, holds_q} <= '0;
  end

  always_comb
    if (started_q) begin
      assert (vacant_o == (reserved_q + full_q < Slots));
      assert (full_o == (full_q != 0) && full_o == holds_q[read_slot_o]);
      assert (fill_slot_o == next_fill_q && read_slot_o == next_read_q);
      if (reserved_q != 0) assert (!holds_q[fill_slot_o]);
    end

  assign cover_o = started_q ? {&holds_q, reserved_q == Slots, free_i && read_slot_o == Slots - 1} : '0;
endmodule
