// An operand buffer: a ring of slots, each holding SlotRows rows of one chunk as blocks, and beside
// them the headers of superblocks.
//
// Blocks come a cycle after their places, and a header with its superblock's first block. Reads have
// latency 2, and their result stays until the next. There is no backpressure.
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
    parameter formats_t Formats = AllFormats,
    localparam int unsigned Supers = per_beat(supers(Formats), BusBytes)
) (
    input  logic                 clk_i,
    input  logic                 supers_clk_i,     // may stop unless a job has superblocks
    input  logic                 rst_ni,
    output logic                 vacant_o,
    input  logic                 reserve_i,
    input  logic     [Width-1:0] valid_i,          // a thermometer code
    input  block_t               block_i [ Width],
    input  place_t               place_i [ Width],
    input  arrival_t             arrival_i,
    input  header_t              header_i[Supers],
    output logic                 full_o,           // the slot to read is full
    output rows_t                whole_rows_o,     // or else it has this many rows
    input  logic                 read_i,
    input  logic                 read_header_i,
    input  lookup_t              lookup_i,
    input  logic                 free_i,
    output block_t               block_o [ Lanes],
    output header_t              header_o[ Lanes]
);
  localparam int unsigned Singles = per_beat(Formats, BusBytes);
  localparam int unsigned Pitch = has_supers(Formats) ? max(ChunkBlocks, SuperBlocks) : ChunkBlocks;

  // A cycle's entries skip one count at the end of each row. For single blocks that is every other
  // block at worst.
  localparam int unsigned Spread = max(Singles + Singles / 2, Width + Supers - 1);

  logic [$clog2(Slots)-1:0] fill_slot, read_slot;

  q8mm_slots #(
      .Slots(Slots)
  ) u_slots (
      .clk_i,
      .rst_ni,
      .vacant_o,
      .reserve_i,
      .fill_slot_o(fill_slot),
      .filled_i   (valid_i[0] && arrival_i.last),
      .full_o,
      .read_slot_o(read_slot),
      .free_i
  );

  always_ff @(posedge clk_i)
    if (!rst_ni) whole_rows_o <= '0;
    else if (valid_i[0]) whole_rows_o <= arrival_i.last ? '0 : arrival_i.whole_rows;

  q8mm_banks #(
      .entry_t (block_t),
      .Width   (Width),
      .Spread  (Spread),
      .Lanes   (Lanes),
      .Slots   (Slots),
      .SlotRows(SlotRows),
      .Pitch   (Pitch)
  ) u_blocks (
      .clk_i,
      .valid_i,
      .fill_slot_i(fill_slot),
      .place_i,
      .pitch_i    (arrival_i.blocks),
      .entry_i    (block_i),
      .read_i,
      .read_slot_i(read_slot),
      .lookup_i,
      .entry_o    (block_o)
  );

  if (has_supers(Formats)) begin : g_headers
    function automatic place_t of_header(place_t place);
      return '{row: place.row, block: place.block / blocks_t'(SuperBlocks)};
    endfunction

    logic [Supers-1:0] valid;
    place_t place[Supers];

    for (genvar s = 0; s < Supers; s++) begin : g_super
      assign valid[s] = valid_i[s*SuperBlocks] && arrival_i.is_super && place_i[0].block % blocks_t'(SuperBlocks) == 0;
      assign place[s] = of_header(place_i[s*SuperBlocks]);
    end

    q8mm_banks #(
        .entry_t (header_t),
        .Width   (Supers),
        .Spread  (2 * Supers - 1),
        .Lanes   (Lanes),
        .Slots   (Slots),
        .SlotRows(SuperRows),
        .Pitch   (Pitch / SuperBlocks)
    ) u_headers (
        .clk_i      (supers_clk_i),
        .valid_i    (valid),
        .fill_slot_i(fill_slot),
        .place_i    (place),
        .pitch_i    (arrival_i.blocks / blocks_t'(SuperBlocks)),
        .entry_i    (header_i),
        .read_i     (read_header_i),
        .read_slot_i(read_slot),
        .lookup_i   ('{place: of_header(lookup_i.place), blocks: lookup_i.blocks / blocks_t'(SuperBlocks)}),
        .entry_o    (header_o)
    );
  end else begin : g_no_headers
    logic unused;
    assign unused   = ^{supers_clk_i, header_i[0], read_header_i};
    assign header_o = '{default: '0};
  end
endmodule
