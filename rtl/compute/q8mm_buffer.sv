// An operand buffer: a ring of slots, each holding SlotRows rows of one chunk.
//
// Blocks arrive along a row, and the array wants one block from each of Lanes rows. Counting the
// blocks of a slot with an odd pitch puts both kinds of neighbour in different banks, so each bank
// is a plain RAM with one write and one read port.
// Blocks come a cycle after their places. Reads have latency 2, and their result stays until the
// next. There is no backpressure.
module q8mm_buffer
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned Width = 4,
    parameter int unsigned Lanes = 8,
    parameter int unsigned Slots = 4,
    parameter int unsigned SlotRows = 32,
    parameter int unsigned ChunkBlocks = 32
) (
    input  logic                 clk_i,
    input  logic                 rst_ni,
    output logic                 vacant_o,
    input  logic                 reserve_i,
    input  logic     [Width-1:0] valid_i,                     // a thermometer code
    input  block_t               block_i [Width],
    input  place_t               place_i [Width],
    input  arrival_t             arrival_i,
    output logic                 full_o,                      // the slot to read is full
    output rows_t                whole_rows_o,                // or else it has this many rows
    input  logic                 read_i,
    input  lookup_t              lookup_i,
    input  logic                 free_i,
    output block_t               block_o [Lanes]
);
  // The blocks of a beat skip one count at the end of each row, which is every other block at worst.
  localparam int unsigned Banks = max(Lanes, 2 ** $clog2(Width + Width / 2));
  localparam int unsigned BankRows = SlotRows / Banks;
  localparam int unsigned Depth = Slots * BankRows * ChunkBlocks;

  typedef logic [index_width(Banks)-1:0] bank_t;
  typedef logic [$clog2(Depth)-1:0] index_t;
  typedef logic [$clog2(Slots)-1:0] slot_t;

  function automatic bank_t bank_of(place_t place, blocks_t blocks);
    return bank_t'((32'(place.row) % Banks * (32'(blocks) % Banks | 1) + 32'(place.block)) % Banks);
  endfunction

  function automatic index_t index_of(slot_t slot, place_t place);
    return index_t'((32'(slot) * BankRows + 32'(place.row) / Banks % BankRows) * ChunkBlocks
        | 32'(place.block) % ChunkBlocks);
  endfunction

  slot_t fill_slot, read_slot;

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

  // Which banks are written, where, and with which of the beat's blocks.
  logic [Banks-1:0] write_q;
  struct {
    index_t index[Banks];
    logic [index_width(Width)-1:0] source[Banks];
  } route_q;

  always_ff @(posedge clk_i) begin : route
    automatic logic [Banks-1:0] write = '0;
    for (int unsigned i = 0; i < Width; i++) begin
      automatic bank_t bank;
      if (!valid_i[i]) break;
      bank = bank_of(place_i[i], arrival_i.blocks);
      write |= Banks'(1) << bank;
      route_q.index[bank]  <= index_of(fill_slot, place_i[i]);
      route_q.source[bank] <= index_width(Width)'(i);
    end
    write_q <= write;
  end

  // In a struct, so that synthesis takes these for the RAMs' output registers and not for a RAM.
  struct {block_t of[Banks];} read_q;

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    // A slot is never read where it is being written.
    (* ram_style = "block", no_rw_check *) block_t ram[Depth];

    always_ff @(posedge clk_i)
      if (write_q != 0) if (write_q[b]) ram[route_q.index[b]] <= block_i[route_q.source[b]];

    always_ff @(posedge clk_i) if (read_i) read_q.of[b] <= ram[index_of(read_slot, lookup_i.place)];
  end

  logic valid_q;
  bank_t first_bank_q, pitch_q;
  struct {block_t of[Lanes];} selected_q;

  always_ff @(posedge clk_i) begin
    valid_q <= read_i;
    if (read_i) begin
      first_bank_q <= bank_of(lookup_i.place, lookup_i.blocks);
      pitch_q      <= bank_t'(lookup_i.blocks | blocks_t'(1));
    end
  end

  always_ff @(posedge clk_i)
    if (valid_q)
      for (int unsigned i = 0; i < Lanes; i++)
        selected_q.of[i] <= read_q.of[bank_t'((32'(first_bank_q) + i * 32'(pitch_q)) % Banks)];

  assign block_o = selected_q.of;
endmodule
