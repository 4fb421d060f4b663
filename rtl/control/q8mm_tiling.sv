// Chooses the sizes of a job's tiles and chunks. Latency 1 from choose_i.
//
// DRAM is quick only over long runs of addresses. So a job with few activation rows takes deep chunks,
// two or four times as long, in which a pass fills two slots of the weight buffer and the deepest
// has half a panel. That leaves one pass to load while another is computed, so a format goes only as
// deep as lets the array gain Slack cycles on the bus in each pass.
module q8mm_tiling
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_accumulate_pkg::SumLatency;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter int unsigned TileM = 128,
    parameter int unsigned ChunkBlocks = 32,
    parameter int unsigned MostDepth = 2
) (
    input  logic    clk_i,
    input  logic    choose_i,
    input  job_t    job_i,
    input  logic    alone_i,  // the array has no other job to work on
    output tiling_t tiling_o
);
  // The array idles until its first operands are in, so a job with many activation rows opens
  // with a chunk this short. Each next one is twice as long, and loads while the last is computed.
  localparam int unsigned OpeningBlocks = 4;
  localparam int unsigned Slack = 32;  // half the usual latency of memory

  // A pass of few subtiles takes SumLatency cycles for each block. Superblocks do not wait for their sums.
  function automatic logic keeps_up(format_e format, int unsigned depth);
    int unsigned blocks = ChunkBlocks << depth, rows = depth == 2 ? PanelRows / 2 : PanelRows;
    int unsigned needed = ((SumLatency * blocks + Slack) * BusBytes - 1) / (blocks * rows) + 1;
    return describe(format).is_super || 32'(describe(format).bytes) >= needed;
  endfunction

  function automatic depth_t depth_of(blocks_t chunk);
    if (32'(job_i.m) > Cols || job_i.mode[ModeSparse]) return 0;
    // A block of the quantiser is a whole panel.
    if (MostDepth >= 2 && job_i.blocks > size_t'(chunk) << 1 && keeps_up(job_i.format, 2) && !job_i.mode[ModeQuantize])
      return 2;
    return depth_t'(MostDepth >= 1 && job_i.blocks > size_t'(chunk) && keeps_up(job_i.format, 1));
  endfunction

  always_ff @(posedge clk_i)
    if (choose_i) begin
      automatic logic is_super = describe(job_i.format).is_super && !job_i.no_blocks;
      automatic logic opens = alone_i && 32'(job_i.m) > max(is_super ? TileM / 4 : TileM / 2, Cols);
      // A chunk has whole superblocks.
      automatic blocks_t least = blocks_t'(is_super ? SuperBlocks : OpeningBlocks);
      automatic blocks_t chunk = blocks_t'(is_super ? max(ChunkBlocks, SuperBlocks) : ChunkBlocks);
      tiling_o <= '{
          is_super: is_super,
          low: is_super && super_tile_m(TileM, Cols) != TileM,
          depth: depth_of(chunk),
          chunk: chunk,
          least: least,
          opens: opens,
          // For sparse weights a panel's index stands in the place of its rows, at one byte a block.
          w_size: job_i.mode[ModeSparse] ? 1 : describe(job_i.format).bytes,
          x_size: describe(describe(job_i.format).activation).bytes
      };
    end
endmodule
