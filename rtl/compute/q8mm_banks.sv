// The RAM of an operand buffer: Slots slots, each of SlotRows rows with up to Pitch entries.
// The rows of a deep chunk are longer, and may run on into the next slot.
//
// Entries arrive along a row, and the array wants one from each of Lanes rows. Counting the entries
// of a slot with an odd pitch puts both kinds of neighbour in different banks, so each bank is a plain
// RAM with one write and one read port.
// Entries come a cycle after their places. Reads take ReadLatency cycles, and their result stays until the
// next. There is no backpressure.
`include "q8mm_assert.svh"

package q8mm_banks_pkg;
  localparam int unsigned ReadLatency = 2;
endpackage

module q8mm_banks
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter type entry_t = block_t,
    parameter type entries_t = batch_t,  // a struct with an array `of` of them
    parameter int unsigned Blocks = 1,  // that an entry belongs to; places and pitches count blocks
    parameter int unsigned Width = 4,
    parameter int unsigned Spread = 6,  // the counts that one cycle's entries can span
    parameter int unsigned Lanes = 8,
    parameter int unsigned Slots = 4,
    parameter int unsigned SlotRows = 32,
    parameter int unsigned Pitch = 32,
    parameter bit Deep = 1'b1,
    localparam type slot_t = logic [$clog2(Slots)-1:0]
) (
    input  logic                clk_i,
    input  logic                rst_ni,
    input  logic    [Width-1:0] valid_i,           // a thermometer code
    input  slot_t               fill_slot_i,
    input  place_t              place_i[Width],
    input  blocks_t             pitch_i,           // blocks in each row
    input  depth_t              depth_i,
    input  entries_t            entry_i,
    input  logic                read_i,
    input  slot_t               read_slot_i,
    input  lookup_t             lookup_i,
    output entries_t            entry_o
);
  localparam int unsigned Banks = max(Lanes, 2 ** $clog2(Spread));
  localparam int unsigned BankRows = SlotRows / Banks;
  localparam int unsigned Depth = Slots * BankRows * Pitch;
  localparam int unsigned Choices = 2 ** $clog2(Width);  // of a bank, or synthesis would offer it a whole batch

  typedef logic [index_width(Banks)-1:0] bank_t;
  typedef logic [$clog2(Depth)-1:0] index_t;

  // From the bank of an entry to that of the entry below it.
  function automatic bank_t step_of(blocks_t pitch);
    return bank_t'(32'(pitch) / Blocks | 1);
  endfunction

  function automatic bank_t bank_of(place_t place, bank_t step);
    return bank_t'((32'(place.row) % Banks * 32'(step) + 32'(place.block) / Blocks) % Banks);
  endfunction

  function automatic index_t index_of(slot_t slot, place_t place, depth_t depth);
    int unsigned row = 32'(place.row) / Banks % BankRows * Pitch, entry = 32'(place.block) / Blocks;
    int unsigned inside_slot = Deep ? row << depth | entry : row | entry % Pitch;
    return index_t'(32'(slot) * BankRows * Pitch + inside_slot);
  endfunction

  // Which banks are written, where, and with which of the cycle's entries.
  logic [Banks-1:0] write_q;
  struct {word_t index[Banks], source[Banks];} route_q;

  always_ff @(posedge clk_i) begin : route
    automatic logic [Banks-1:0] write = '0;
    automatic slot_t slot = fill_slot_i;
    automatic depth_t depth = depth_i;
    automatic bank_t step = step_of(pitch_i);
    for (int unsigned i = 0; i < Width && valid_i[i]; i++) begin
      automatic bank_t bank = bank_of(place_i[i], step);
      if (write[bank]) `Q8MM_ASSERT(!rst_ni, "two entries of one cycle met at a bank")
      write |= Banks'(1) << bank;
      route_q.index[bank]  <= word_t'(index_of(slot, place_i[i], depth));
      route_q.source[bank] <= i;
    end
    write_q <= write;
  end

  // In a struct, so that synthesis takes these for the RAMs' output registers and not for a RAM.
  struct {entry_t of[Banks];} read_q;

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    // A slot is never read where it is being written.
    (* ram_style = "block", no_rw_check *) entry_t ram[Depth];

    always_ff @(posedge clk_i)
      if (write_q != 0) if (write_q[b]) ram[route_q.index[b]] <= entry_i.of[route_q.source[b]%Choices];

    always_ff @(posedge clk_i) if (read_i) read_q.of[b] <= ram[index_of(read_slot_i, lookup_i.place, lookup_i.depth)];
  end

  logic valid_q;
  bank_t first_bank_q, step_q;

  always_ff @(posedge clk_i) begin
    valid_q <= read_i;
    if (read_i) begin
      first_bank_q <= bank_of(lookup_i.place, step_of(lookup_i.blocks));
      step_q       <= step_of(lookup_i.blocks);
    end
  end

  always_ff @(posedge clk_i)
    if (valid_q)
      for (int unsigned i = 0; i < Lanes; i++)
        entry_o.of[i] <= read_q.of[bank_t'((32'(first_bank_q) + i * 32'(step_q)) % Banks)];
endmodule
