// The bursts hold the beats of each range once, in order, under its label, and no others.
// None crosses 4 KiB, an offer stands until it is taken, and none starts during a halt.
// Any address, at its full width.
module q8mm_bursts_proof
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic             clk_i,
    input  logic             reset_i,
    input  logic             halt_i,
    input  logic             offer_i,
    input  logic       [1:0] label_i,
    input  addr_t            addr_i,
    input  run_bytes_t       bytes_i,
    input  logic             ready_i,
    input  logic             answer_i,
    output logic       [3:0] cover_o
);
  localparam int unsigned Shift = $clog2(BusBytes);
  localparam int unsigned MostBytes = 2 ** $bits(run_bytes_t) - PageBytes;

  typedef logic [AddrWidth-Shift-1:0] beat_t;
  typedef struct packed {
    logic       valid;
    logic [1:0] id;
    beat_t      next;
    run_bytes_t more;  // beats after that one
  } range_t;

  logic started_q = 1'b0, rst_ni, valid_i, ready_o, valid_o, retire_i, quiet_o, last_o, taken;
  logic waiting_q, halted_q, split_q;
  logic [7:0] len_o, len_q, flight_q;
  logic [1:0] label_o;
  addr_t addr_o;
  range_t current_q, queued_q, offered, rest;

  assign rst_ni = started_q && !reset_i;
  assign valid_i = offer_i && bytes_i != 0 && bytes_i <= MostBytes;
  assign retire_i = answer_i && flight_q != 0;
  assign taken = valid_o && ready_i;
  assign offered = '{1'b1, label_i, beat_t'(addr_i >> Shift), run_bytes_t'((addr_i[Shift-1:0] + bytes_i - 1) >> Shift)};
  assign rest = '{
      len_o != current_q.more, current_q.id, beat_t'(current_q.next + len_o + 1), run_bytes_t'(current_q.more - len_o - 1)};

  q8mm_bursts #(.BusBytes(BusBytes)) dut (.*);

  always_ff @(posedge clk_i) begin
    automatic range_t current = taken ? rest : current_q, queued = valid_i && ready_o ? offered : queued_q;
    if (!current.valid) {current, queued.valid} = {queued, 1'b0};
    {current_q, queued_q} <= {current, queued};
    started_q <= 1'b1;
    flight_q <= flight_q + taken - retire_i;
    waiting_q <= valid_o && !taken;
    len_q <= len_o;
    halted_q <= halt_i;
    if (taken) split_q <= rest.valid;
    if (!rst_ni) {current_q.valid, queued_q.valid, flight_q, waiting_q, split_q} <= '0;
  end

  always_comb
    if (started_q) begin
      if (valid_o) begin
        assert (current_q.valid && label_o == current_q.id && addr_o == {current_q.next, Shift'(0)});
        assert (len_o <= current_q.more && last_o == !rest.valid);
        assert (addr_o[$clog2(PageBytes)-1:0] + (len_o + 1 << Shift) <= PageBytes);
      end
      if (waiting_q) assert (valid_o && len_o == len_q);
      else if (halted_q) assert (!valid_o);
      // No beat is forgotten: a splitter that has nothing to offer and wants more owes nothing.
      if (ready_o && !valid_o) assert (!current_q.valid);
      assert (quiet_o == (!valid_o && flight_q == 0));
    end

  // Lemmas about the splitter's own state, which make the above provable by induction.
  range_t unsent;
  assign unsent = !valid_o ? current_q : rest.valid ? rest : queued_q;

  always_comb
    if (started_q) begin
      assert (dut.busy_q == unsent.valid);
      if (queued_q.valid) assert (valid_o && !rest.valid);
      if (unsent.valid) assert ({dut.label_q, dut.span_q, dut.first_q} == {unsent.id, unsent.next});
      if (unsent.valid) assert (32'(dut.last_q) == 32'(dut.first_q) + unsent.more);
      assert (32'(dut.flight_q) == flight_q + valid_o && dut.flight_q <= 2 ** (dut.FlightWidth - 1));
    end

  assign cover_o = {4{started_q}} & {
    split_q && taken && rest.valid, split_q && taken && !rest.valid, queued_q.valid, waiting_q && halted_q
  };
endmodule
