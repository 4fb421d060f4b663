// Finds where blocks end in a stream of beats, and gives each its place in a buffer slot. To it a
// superblock is one block.
//
// Each run is described before its first beat. The ends are told in the beat's own cycle, for a
// q8mm_window to cut at, and the places a cycle later, beside the window's blocks.
// A beat every cycle, no backpressure. Width is the most blocks that can end in a beat.
`include "q8mm_assert.svh"

module q8mm_aligner
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Width = 4,
    parameter formats_t Formats = AllFormats
) (
    input  logic                 clk_i,
    input  logic                 rst_ni,
    input  logic                 run_valid_i,
    output logic                 run_ready_o,
    input  run_t                 run_i,
    input  logic                 valid_i,
    output logic     [Width-1:0] ends_o,           // a thermometer code
    output lane_t                last_o [Width],
    output stored_bytes_t        size_o,           // of the run's blocks
    output logic                 is_super_o,
    output logic     [Width-1:0] valid_o,
    output place_t               place_o[Width],
    output arrival_t             arrival_o
);
  localparam bit HasSupers = has_supers(Formats);

  // Counts bytes from the start of the beat.
  typedef logic [$clog2(BusBytes+most_bytes(Formats))-1:0] position_t;

  logic busy_q;
  arrival_t arrival_q;  // as at the run's end, but for its rows
  rows_t last_row_q;
  blocks_t last_block_q;
  position_t size_q, last_q;  // the latter is of the next block to end
  place_t place_q;

  // Walks over the blocks that end in this beat.
  place_t place[Width], next_place;
  position_t next_last;
  logic run_ends, fills;

  always_comb begin
    {ends_o, run_ends, next_last, next_place} = {Width'(0), 1'b0, last_q, place_q};
    /*verilator unroll_full*/
    for (int unsigned i = 0; i < Width; i++) begin
      last_o[i] = lane_t'(next_last);
      place[i]  = next_place;
      if (valid_i && !run_ends && 32'(next_last) < BusBytes) begin
        ends_o[i] = 1'b1;
        next_last += size_q;
        if (next_place.block == last_block_q) begin
          run_ends   = next_place.row == last_row_q;
          next_place = '{row: next_place.row + 1'b1, block: '0};
        end else next_place.block++;
      end
    end
  end

  assign size_o = stored_bytes_t'(size_q);
  assign is_super_o = arrival_q.is_super;
  assign fills = run_ends && arrival_q.last;
  assign run_ready_o = !busy_q || run_ends;

  always_ff @(posedge clk_i) begin
    valid_o <= ends_o;
    if (valid_i) begin
      place_o <= place;
      arrival_o <= arrival_q;
      arrival_o.whole_rows <= next_place.row;
      arrival_o.last <= fills;
      last_q  <= next_last - position_t'(BusBytes);
      place_q <= fills ? '0 : next_place;
    end
    if (run_ready_o) busy_q <= run_valid_i;
    if (run_ready_o && run_valid_i) begin
      // Written so that synthesis sees which formats cannot occur.
      automatic format_e format = Formats == 1 << Q8_0 ? Q8_0 : run_i.format;
      automatic position_t size = position_t'(describe(format).bytes);
      arrival_q <= '{
          whole_rows: '0,
          blocks: run_i.stored,
          depth: run_i.depth,
          format: run_i.format,
          is_super: HasSupers && describe(format).is_super,
          is_x: run_i.is_x,
          last: run_i.last
      };
      last_row_q   <= run_i.last_row;
      last_block_q <= run_i.stored - 1'b1;
      size_q       <= size;
      last_q       <= position_t'(run_i.start) + size - 1'b1;
    end
    if (!rst_ni) {busy_q, valid_o, place_q} <= '0;
    else if (valid_i) `Q8MM_ASSERT(busy_q, "a beat came for no run")
  end
endmodule
