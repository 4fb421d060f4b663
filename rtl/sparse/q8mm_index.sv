// Looks up where the records of each pass lie, checks that they are inside the tensor, and asks
// for them once the load stage has reserved their slot.
//
// Lookups run several passes ahead, so that their latency hides behind the records before them.
// On a bad entry error_o rises, and nothing is asked for that depends on it.
module q8mm_index
  import q8mm_pkg::*;
  import q8mm_sparse_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic                      clk_i,
    input  logic                      rst_ni,
    input  job_t                      job_i,
    input  logic                      pass_valid_i,
    output logic                      pass_ready_o,
    input  pass_t                     pass_i,        // its weights' address is that of its first entry
    input  logic                      reserved_i,
    output logic                      range_valid_o,
    input  logic                      range_ready_i,
    output range_t                    range_o,
    input  logic                      beat_valid_i,
    input  logic     [8*BusBytes-1:0] beat_i,
    output logic                      valid_o,       // there is room: the slot has been reserved
    output stretch_t                  stretch_o,
    output logic                      error_o
);
  localparam int unsigned Ahead = 4;
  localparam int unsigned EntryBytes = 4;

  typedef struct packed {
    rows_t   rows;
    blocks_t blocks;
  } shape_t;

  // Each pass has two entries: where its records begin, and where they end.
  logic second_q, looks, asks, shape_room, unused_shape_valid, unused_bounds_room, bounds_valid, reserved,
      free;
  addr_t entry;
  shape_t shape;
  word_t records, from, to;

  assign records = (32'(pass_i.blocks) + RecordBlocks - 1) / RecordBlocks;
  assign entry = pass_i.load.w_addr + (second_q ? addr_t'(records) * addr_t'(EntryBytes) : '0);
  assign free = !error_o && !range_valid_o;
  assign asks = free && bounds_valid && reserved;
  assign looks = free && !asks && pass_valid_i && shape_room;
  assign pass_ready_o = looks && second_q;

  always_ff @(posedge clk_i) begin
    valid_o <= 1'b0;
    if (range_ready_i) range_valid_o <= 1'b0;
    if (looks) begin
      automatic logic outside = entry - job_i.w.addr + addr_t'(EntryBytes) > addr_t'(job_i.w_size);
      error_o       <= outside;
      range_valid_o <= !outside;
      range_o       <= '{id: IndexId, addr: entry, bytes: run_bytes_t'(EntryBytes)};
      second_q      <= !second_q;
    end
    if (asks) begin
      automatic word_t bytes = to - from;
      automatic addr_t addr = job_i.w.addr + addr_t'(from);
      automatic logic bad = to <= from || to > job_i.w_size || from[0]
          || bytes >> $bits(run_bytes_t) - 1 != 0;
      error_o       <= bad;
      range_valid_o <= !bad;
      valid_o       <= !bad;
      range_o       <= '{id: RecordsId, addr: addr, bytes: run_bytes_t'(bytes)};
      stretch_o     <= '{
          start: 7'(addr % addr_t'(BusBytes)),
          bytes: run_bytes_t'(bytes),
          rows: shape.rows,
          blocks: shape.blocks
      };
    end
    if (!rst_ni) {error_o, range_valid_o, valid_o, second_q} <= '0;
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
      .data_t(shape_t),
      .Depth (Ahead)
  ) u_shapes (
      .clk_i,
      .rst_ni,
      .valid_i(pass_ready_o),
      .ready_o(shape_room),
      .data_i (shape_t'{rows: pass_i.rows, blocks: pass_i.blocks}),
      .valid_o(unused_shape_valid),
      .ready_i(asks),
      .data_o (shape)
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
      .data_i(5'(entry / addr_t'(EntryBytes))),
      .pop_i (beat_valid_i),
      .data_o(lane)
  );

  always_ff @(posedge clk_i) begin
    if (beat_valid_i) {first_q, have_first_q} <= {word, !have_first_q};
    if (!rst_ni) have_first_q <= 1'b0;
  end

  q8mm_fifo #(
      .data_t(logic [63:0]),
      .Depth (Ahead)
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
