// Finds the blocks in a stream of beats, and gives each its place in a buffer slot.
//
// A beat yields the blocks that end in it; what they need of earlier beats is kept. Each run is
// described before its first beat. Blocks start at even addresses.
// Latency 1, a beat every cycle, no backpressure. Width is the most blocks that can end in a beat.
`include "q8mm_assert.svh"

module q8mm_aligner
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Width = 4
) (
    input  logic                          clk_i,
    input  logic                          rst_ni,
    input  block_bytes_t                  w_block_bytes_i,
    input  block_bytes_t                  x_block_bytes_i,
    input  logic                          run_valid_i,
    output logic                          run_ready_o,
    input  run_t                          run_i,
    input  logic                          valid_i,
    input  logic         [8*BusBytes-1:0] beat_i,
    output logic         [     Width-1:0] valid_o,          // a thermometer code
    output raw_block_t                    block_o[Width],
    output place_t                        place_o[Width],
    output arrival_t                      arrival_o
);
  localparam int unsigned KeptBits = 8 * MaxBlockBytes;
  localparam int unsigned BeatHalves = BusBytes / 2;
  localparam int unsigned WindowIndexWidth = $clog2(8 * BusBytes + KeptBits);

  // Positions count halfwords from the start of the beat.
  typedef logic [$clog2(BeatHalves+MaxBlockBytes)-1:0] position_t;
  typedef struct packed {
    position_t block_end;
    place_t    place;
  } cursor_t;

  logic busy_q;
  run_t run_q;
  blocks_t last_block_q;
  position_t stride_q;
  cursor_t cursor_q;
  logic [KeptBits-1:0] kept_q;

  // Walks over the blocks that end in this beat.
  cursor_t cursor[Width+1];
  logic [Width-1:0] found;
  logic run_ends;

  always_comb begin
    automatic cursor_t at = cursor_q;
    found = '0;
    run_ends = 1'b0;
    for (int unsigned i = 0; i < Width; i++) begin
      cursor[i] = at;
      if (valid_i && !run_ends && at.block_end <= position_t'(BeatHalves)) begin
        found[i] = 1'b1;
        at.block_end += stride_q;
        if (at.place.block == last_block_q) begin
          run_ends = at.place.row == run_q.last_row;
          at.place = '{row: at.place.row + 1'b1, block: '0};
        end else at.place.block++;
      end
    end
    cursor[Width] = at;
  end

  assign run_ready_o = !busy_q || run_ends;

  always_ff @(posedge clk_i) begin
    valid_o <= found;
    if (valid_i) begin
      automatic logic [8*BusBytes+KeptBits-1:0] window = {beat_i, kept_q};
      for (int unsigned i = 0; i < Width; i++)
        if (found[i]) begin
          block_o[i] <= window[WindowIndexWidth'({cursor[i].block_end, 4'b0})+:KeptBits];
          place_o[i] <= cursor[i].place;
        end
      arrival_o <= '{
          whole_rows: cursor[Width].place.row,
          blocks: run_q.blocks,
          is_x: run_q.is_x,
          last: run_ends && run_q.last
      };
      kept_q             <= window[8*BusBytes+:KeptBits];
      cursor_q.block_end <= cursor[Width].block_end - position_t'(BeatHalves);
      cursor_q.place     <= run_ends && run_q.last ? '0 : cursor[Width].place;
    end
    if (run_ready_o) busy_q <= run_valid_i;
    if (run_ready_o && run_valid_i) begin
      automatic position_t stride = (run_i.is_x
          ? position_t'(x_block_bytes_i) : position_t'(w_block_bytes_i)) >> 1;
      run_q              <= run_i;
      last_block_q       <= run_i.blocks - 1'b1;
      stride_q           <= stride;
      cursor_q.block_end <= position_t'(run_i.start >> 1) + stride;
    end
    if (!rst_ni) begin
      busy_q         <= 1'b0;
      valid_o        <= '0;
      block_o        <= '{default: '0};
      place_o        <= '{default: '0};
      cursor_q.place <= '0;
    end else if (valid_i) `Q8MM_ASSERT(busy_q, "a beat came for no run")
  end
endmodule
