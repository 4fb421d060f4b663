// Looks up where the records of each pass lie, checks that they are inside the tensor, and asks
// for them once the load stage has reserved their slot.
//
// Lookups run several passes ahead, so that their latency hides behind the records before them.
// A bad entry is a fault. Nothing is then asked for from its pass on, while earlier passes go ahead.
module q8mm_index
  import q8mm_pkg::*;
  import q8mm_sparse_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic                      clk_i,
    input  logic                      rst_ni,
    input  logic                      pass_valid_i,
    output logic                      pass_ready_o,
    input  index_pass_t               pass_i,
    input  logic                      reserved_i,
    output logic                      range_valid_o,
    input  logic                      range_ready_i,
    output range_t                    range_o,
    input  logic                      beat_valid_i,
    input  logic     [8*BusBytes-1:0] beat_i,
    output logic                      valid_o,       // there is room: the slot has been reserved
    output stretch_t                  stretch_o,
    output fault_t                    fault_o
);
  localparam int unsigned Ahead = 4;
  localparam int unsigned EntryBytes = 4;

  // Each pass has two entries: where its records begin, and where they end.
  logic second_q, found_q, stop_looking_q, stop_asking_q;
  logic looks, asks, looked_room, unused_looked_valid, unused_bounds_room, bounds_valid, reserved;
  addr_t entry_q, reach_q;  // the latter is the bytes of the tensor up to the entry's end
  index_pass_t looked;  // the oldest pass whose records have not been asked for
  word_t records, from, to;

  assign records = (32'(pass_i.blocks) + RecordBlocks - 1) / RecordBlocks;
  assign asks = !range_valid_o && !stop_asking_q && bounds_valid && reserved;
  assign looks = !range_valid_o && !stop_looking_q && !asks && found_q && looked_room;
  assign pass_ready_o = looks && second_q;

  always_ff @(posedge clk_i) begin
    {valid_o, fault_o.valid} <= '0;
    if (range_ready_i) range_valid_o <= 1'b0;
    found_q <= pass_valid_i && !looks;
    if (pass_valid_i) begin
      automatic addr_t offset = second_q ? addr_t'(records) * addr_t'(EntryBytes) : '0;
      entry_q <= pass_i.entry + offset;
      reach_q <= pass_i.entry - pass_i.tensor + (offset + addr_t'(EntryBytes));
    end
    if (looks) begin
      automatic logic outside = reach_q > addr_t'(pass_i.size);
      fault_o        <= '{valid: outside, tag: pass_i.tag};
      stop_looking_q <= outside;
      range_valid_o  <= !outside;
      range_o        <= '{owner: '{ForIndex, pass_i.tag}, addr: entry_q, bytes: run_bytes_t'(EntryBytes)};
      second_q       <= !second_q;
    end
    if (asks) begin
      automatic word_t bytes = to - from;
      automatic addr_t addr = looked.tensor + addr_t'(from);
      automatic logic bad = to <= from || to > looked.size || from[0]
          || bytes >> $bits(run_bytes_t) - 1 != 0;
      fault_o       <= '{valid: bad, tag: looked.tag};
      stop_asking_q <= bad;
      range_valid_o <= !bad;
      valid_o       <= !bad;
      range_o       <= '{owner: '{ForRecords, looked.tag}, addr: addr, bytes: run_bytes_t'(bytes)};
      stretch_o     <= '{
          start: 7'(addr % addr_t'(BusBytes)),
          bytes: run_bytes_t'(bytes),
          rows: looked.rows,
          blocks: looked.blocks,
          tag: looked.tag
      };
    end
    if (!rst_ni) {fault_o.valid, stop_looking_q, stop_asking_q, range_valid_o, valid_o, second_q, found_q} <= '0;
  end

  q8mm_credits #(
      .Most   (WeightSlots),
      .Initial(0)
  ) u_reserved (
      .clk_i,
      .rst_ni,
      .take_i(asks),
      .give_i(reserved_i),
      .any_o (reserved)
  );

  q8mm_fifo #(
      .data_t(index_pass_t),
      .Depth (Ahead)
  ) u_looked (
      .clk_i,
      .rst_ni,
      .valid_i(pass_ready_o),
      .ready_o(looked_room),
      .data_i (pass_i),
      .valid_o(unused_looked_valid),
      .ready_i(asks),
      .data_o (looked)
  );

  logic [4:0] lane;
  logic have_first_q;
  word_t word, first_q;

  assign word = beat_i[32*(32'(lane)%(BusBytes/EntryBytes))+:32];

  q8mm_delay #(
      .data_t(logic [4:0]),
      .Depth (4 * Ahead)
  ) u_lanes (
      .clk_i,
      .rst_ni,
      .push_i(looks),
      .data_i(5'(entry_q / addr_t'(EntryBytes))),
      .pop_i (beat_valid_i),
      .data_o(lane)
  );

  always_ff @(posedge clk_i) begin
    if (beat_valid_i) {first_q, have_first_q} <= {word, !have_first_q};
    if (!rst_ni) have_first_q <= 1'b0;
  end

  q8mm_fifo #(
      .data_t(logic [63:0]),
      .Depth (Ahead),
      .Reserved(1'b1)
  ) u_bounds (
      .clk_i,
      .rst_ni,
      .valid_i(beat_valid_i && have_first_q),
      .ready_o(unused_bounds_room),
      .data_i ({word, first_q}),
      .valid_o(bounds_valid),
      .ready_i(asks),
      .data_o ({to, from})
  );
endmodule
