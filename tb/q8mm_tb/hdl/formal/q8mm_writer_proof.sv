// The beats hold each halfword of each segment once, in order and in the lane of its address, and no
// other. A beat is the last where its segment or its burst's span ends. q8mm_bursts_proof has the
// addresses. The writer never looks at data, so each halfword here is the low bits of its own address.
module q8mm_writer_proof
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 8
) (
    input  logic        clk_i,
    input  logic        offer_i,
    input  logic [11:1] start_i,
    input  logic [ 3:1] size_i,  // of a segment, less two bytes
    input  logic        aw_ready_i,
    input  logic        w_ready_i,
    output logic [ 2:0] cover_o
);
  localparam int unsigned Shift = $clog2(BusBytes), Halves = BusBytes / 2, Span = burst_span_shift(BusBytes);

  typedef logic [2:0] mark_t;  // of a halfword
  typedef struct packed {
    logic                last;
    logic [Halves-1:0]   strobe;
    mark_t               first;  // of the beat's first lane
  } beat_t;

  logic rst_ni = 1'b0, valid_i, ready_o, aw_valid_o, w_valid_o, w_last_o, b_valid_i, within_q;
  logic [8*BusBytes-1:0] data_i, w_data_o;
  logic [BusBytes-1:0] w_strobe_o;
  piece_t piece_i;
  logic [11:0] at, at_q;
  logic [4:0] left, left_q;

  assign at = within_q ? at_q : {start_i, 1'b0};
  assign left = within_q ? left_q : {size_i, 1'b0} + 5'd2;
  assign valid_i = offer_i && rst_ni;
  assign piece_i = '{
          addr: addr_t'(at), bytes: left > BusBytes ? BusBytes : left, segment_bytes: left,
          first: !within_q, last: left <= BusBytes, ends_job: 1'b0
      };
  for (genvar i = 0; i < Halves; i++) assign data_i[16*i+:16] = 16'(mark_t'(at / 2 + i));

  q8mm_writer #(.BusBytes(BusBytes)) dut (
      .*, .b_error_i(1'b0), .aw_addr_o(), .aw_len_o(), .beat_o(), .error_o(), .written_o(), .quiet_o());

  // The beats that are owed, oldest first.
  beat_t [3:0] owed_q;
  logic [2:0] count_q;
  logic spilt_q;

  always_ff @(posedge clk_i) begin
    automatic beat_t [3:0] owed = owed_q;
    automatic logic [2:0] count = count_q;
    if (w_valid_o && w_ready_i) {owed, count} = {owed >> $bits(beat_t), count - 1'b1};
    if (valid_i && ready_o) begin
      automatic int unsigned from = within_q ? 0 : at % BusBytes, to = at % BusBytes + piece_i.bytes;
      automatic logic [2*Halves-1:0] strobe = (1 << to / 2) - (1 << from / 2);
      automatic logic spills = piece_i.last && to > BusBytes;
      automatic mark_t first = mark_t'(at / BusBytes * Halves);
      owed[count++] = '{piece_i.last && !spills || &at[Shift+:Span], strobe[0+:Halves], first};
      if (spills) owed[count++] = '{1'b1, strobe[Halves+:Halves], mark_t'(first + Halves)};
      {within_q, at_q, left_q, spilt_q} <= {!piece_i.last, 12'(at + BusBytes), 5'(left - BusBytes), spills};
    end
    {owed_q, count_q} <= {owed, count};
    b_valid_i <= rst_ni && aw_valid_o && aw_ready_i;
    rst_ni <= 1'b1;
    if (!rst_ni) {within_q, count_q, spilt_q} <= '0;
  end

  always_comb
    if (rst_ni) begin
      assert (count_q <= 4);
      if (w_valid_o) begin
        assert (count_q != 0 && w_last_o == owed_q[0].last);
        for (int unsigned i = 0; i < Halves; i++) begin
          assert (w_strobe_o[2*i+:2] == {2{owed_q[0].strobe[i]}});
          assert (w_data_o[16*i+:16] == (owed_q[0].strobe[i] ? 16'(mark_t'(owed_q[0].first + i)) : 0));
        end
      end else assert (count_q == 0 || dut.valid_q);
    end

  assign cover_o = rst_ni ? {count_q == 4, spilt_q && w_valid_o && !w_ready_i, within_q && w_valid_o && w_last_o} : '0;
endmodule
