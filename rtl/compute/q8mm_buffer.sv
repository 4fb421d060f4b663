// An operand buffer: a ring of slots, each holding SlotRows rows of one chunk as blocks, and beside
// them the headers of superblocks.
//
// Blocks come a cycle after their places, and a header with its superblock's first block. A read takes as
// long as q8mm_banks does, and its result stays until the next. There is no backpressure.
`include "q8mm_assert.svh"

module q8mm_buffer
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter type header_t = w_header_t,
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Width = 8,
    parameter int unsigned Lanes = 8,
    parameter int unsigned Slots = 4,
    parameter int unsigned SlotRows = 32,
    parameter int unsigned SuperRows = 32,  // in a slot of superblocks
    parameter int unsigned ChunkBlocks = 32,
    parameter bit Deep = 1'b1,  // chunks may be deep
    parameter bit Doubles = 1'b0,  // and then take two slots
    parameter formats_t Formats = AllFormats,
    localparam int unsigned Supers = per_beat(supers(Formats), BusBytes)
) (
    input  logic                 clk_i,
    input  logic                 slots_clk_i,      // may stop unless reserve_i, filled_o or free_i is high
    input  logic                 supers_clk_i,     // may stop unless a job has superblocks
    input  logic                 rst_ni,
    output logic                 vacant_o,
    input  logic                 reserve_i,
    input  logic                 double_i,         // vacant_o and reserve_i are of two slots
    input  logic     [Width-1:0] valid_i,          // a thermometer code
    input  batch_t               block_i,
    input  place_t               place_i [ Width],
    input  arrival_t             arrival_i,
    input  header_t              header_i[Supers],
    output logic                 filled_o,         // the last blocks of a slot are coming
    output logic                 full_o,           // the slot to read is full
    output rows_t                whole_rows_o,     // or else it has this many rows
    input  logic                 read_i,
    input  logic                 read_header_i,
    input  lookup_t              lookup_i,
    input  logic                 free_i,
    output batch_t               block_o,
    output header_t              header_o[ Lanes]
);
  localparam int unsigned Pitch = has_supers(Formats) ? max(ChunkBlocks, SuperBlocks) : ChunkBlocks;

  typedef logic [$clog2(Slots)-1:0] slot_t;

  slot_t fill_turn, read_turn, fill_slot, read_slot;
  logic vacant;

  assign filled_o = valid_i[0] && arrival_i.last;

  q8mm_slots #(
      .Slots(Slots)
  ) u_slots (
      .clk_i      (slots_clk_i),
      .rst_ni,
      .vacant_o   (vacant),
      .reserve_i,
      .fill_slot_o(fill_turn),
      .filled_i   (filled_o),
      .full_o,
      .read_slot_o(read_turn),
      .free_i
  );

  if (Doubles) begin : g_doubles
    typedef logic [$clog2(Slots):0] slots_t;

    // The ring counts chunks. These count the second slots that it passes over.
    slot_t fill_skips_q, read_skips_q;
    slots_t used_q;
    logic frees_two;

    assign frees_two = lookup_i.depth != 0;
    assign vacant_o  = vacant && 32'(used_q) + 32'(double_i) < Slots;
    assign fill_slot = fill_turn + fill_skips_q;
    assign read_slot = read_turn + read_skips_q;

    always_ff @(posedge slots_clk_i) begin
      if (filled_o && arrival_i.depth != 0) fill_skips_q <= fill_skips_q + 1'b1;
      if (free_i && frees_two) read_skips_q <= read_skips_q + 1'b1;
      if (reserve_i || free_i)
        used_q <= used_q + (reserve_i ? slots_t'(1) << double_i : '0) - (free_i ? slots_t'(1) << frees_two : '0);
      if (!rst_ni) {fill_skips_q, read_skips_q, used_q} <= '0;
    end
  end else begin : g_singles
    logic unused;
    assign {vacant_o, fill_slot, read_slot, unused} = {vacant, fill_turn, read_turn, double_i};
  end

  always_ff @(posedge clk_i)
    if (!rst_ni) whole_rows_o <= '0;
    else if (valid_i[0]) whole_rows_o <= arrival_i.last ? '0 : arrival_i.whole_rows;

  q8mm_banks #(
      .entry_t (block_t),
      .entries_t(batch_t),
      .Width   (Width),
      .Spread  (spread(Formats, BusBytes, Width)),
      .Lanes   (Lanes),
      .Slots   (Slots),
      .SlotRows(SlotRows),
      .Pitch   (Pitch),
      .Deep    (Deep)
  ) u_blocks (
      .clk_i,
      .rst_ni,
      .valid_i,
      .fill_slot_i(fill_slot),
      .place_i,
      .pitch_i    (arrival_i.blocks),
      .depth_i    (arrival_i.depth),
      .entry_i    (block_i),
      .read_i,
      .read_slot_i(read_slot),
      .lookup_i,
      .entry_o    (block_o)
  );

  if (has_supers(Formats)) begin : g_headers
    typedef struct {header_t of[max(Supers, Lanes)];} headers_t;

    headers_t written, read;
    logic [Supers-1:0] valid;
    place_t place[Supers];

    for (genvar s = 0; s < Supers; s++) begin : g_super
      assign valid[s] = valid_i[s*SuperBlocks] && arrival_i.is_super && place_i[0].block % blocks_t'(SuperBlocks) == 0;
      assign place[s] = place_i[s*SuperBlocks];
      assign written.of[s] = header_i[s];
    end

    always_comb for (int unsigned i = 0; i < Lanes; i++) header_o[i] = read.of[i];

    q8mm_banks #(
        .entry_t (header_t),
        .entries_t(headers_t),
        .Blocks  (SuperBlocks),
        .Width   (Supers),
        .Spread  (2 * Supers - 1),
        .Lanes   (Lanes),
        .Slots   (Slots),
        .SlotRows(SuperRows),
        .Pitch   (Pitch / SuperBlocks),
        .Deep    (Deep)
    ) u_headers (
        .clk_i      (supers_clk_i),
        .rst_ni,
        .valid_i    (valid),
        .fill_slot_i(fill_slot),
        .place_i    (place),
        .pitch_i    (arrival_i.blocks),
        .depth_i    (arrival_i.depth),
        .entry_i    (written),
        .read_i     (read_header_i),
        .read_slot_i(read_slot),
        .lookup_i,
        .entry_o    (read)
    );
  end else begin : g_no_headers
    logic unused;
    assign unused   = ^{supers_clk_i, header_i[0], read_header_i};
    assign header_o = '{default: '0};
  end

  `Q8MM_ASSERT_WHEN(valid_i[0], 32'(place_i[0].row) < SlotRows && 32'(place_i[0].block) < Pitch << arrival_i.depth,
                    "a block lay beyond its slot")
endmodule
