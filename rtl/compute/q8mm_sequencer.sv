// Turns each pass into steps of the array, one a cycle, as far as operands and room allow.
//
// A sum can take its next block only SumLatency cycles after its last. So the subtiles of a pass
// are taken in rounds of that many, and a round goes through all blocks before the next begins.
// The last round takes up to twice as many, so that only a pass with too few subtiles idles.
// Subtiles are ordered rows first, which lets results leave while the last chunk is under way.
//
// The blocks of a superblock go to eight partial sums, after a step of its minimums to a ninth. So
// few subtiles need not idle, except in the last superblock, whose sums are added up as they leave.
// The kind of term changes only once the array is empty.
module q8mm_sequencer
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_accumulate_pkg::SumLatency;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned PartSums = 128  // subtiles in each of the nine parts, or 0 without superblocks
) (
    input  logic                 clk_i,
    input  logic                 rst_ni,
    input  logic                 valid_i,
    output logic                 ready_o,
    input  compute_pass_t        pass_i,
    // Operand buffers
    input  logic                 w_full_i,
    input  logic                 x_full_i,
    input  rows_t                x_rows_i,
    output lookup_t              w_lookup_o,
    output lookup_t              x_lookup_o,
    output logic                 x_read_o,
    output logic                 w_header_o,   // the reads take headers too
    output logic                 x_header_o,
    output logic                 w_free_o,
    output logic                 x_free_o,
    // Sums to continue from
    input  logic                 seeds_full_i,
    output logic                 seeds_claim_o,
    // Results
    input  logic                 y_vacant_i,
    output logic                 y_reserve_o,
    // The array
    output term_e                term_o,
    input  logic                 empty_i,
    output logic                 valid_o,
    output step_t                step_o,
    output activity_e            activity_o
);
  // With this many subtiles, eight blocks take as long as a sum does.
  localparam int unsigned PartialTurns = (SumLatency + SuperBlocks - 1) / SuperBlocks;

  typedef logic [$clog2(2*SumLatency)-1:0] turn_t;
  typedef struct packed {
    logic [4:0] row;
    rows_t      col;
    subtile_t   sum;
  } subtile_place_t;

  logic busy_q;
  compute_pass_t pass_q;
  blocks_t block_q;
  logic [4:0] last_row_q;
  subtile_place_t at_q, round_start_q;
  subtile_t left_q;  // subtiles, from the start of the round
  turn_t turn_q, last_step_q;
  logic last_round_q, first_block_q, last_block_q, first_row_q, padding_q;
  logic no_blocks_q, partial_q, ninth_q;  // of the pass; the last says that it has a ninth sum
  logic minimums_q, closing_q;

  // Whether a slot that is still filling has these columns, or the next, is found a cycle ahead.
  logic x_has_these_q, x_has_next_q, moved_on_q;

  always_ff @(posedge clk_i)
    if (x_full_i) {x_has_these_q, x_has_next_q} <= '0;
    else begin
      automatic rows_t here = x_rows_i >> $clog2(Cols), needed = at_q.col >> $clog2(Cols);
      x_has_these_q <= here > needed;
      x_has_next_q  <= here > needed + 1'b1;
    end

  logic at_last_row, first, finish, seeded, needs_seeds, operands_here, loaded, stalled, stepping;
  assign ready_o = !busy_q && pass_i.term == term_o;
  assign at_last_row = at_q.row == last_row_q;
  assign first = pass_q.first_chunk && first_block_q;
  assign finish = pass_q.last_chunk && last_block_q;
  assign seeded = pass_q.seeded && (minimums_q || !partial_q);
  assign needs_seeds = seeded && first && first_row_q;
  assign operands_here = w_full_i && (x_full_i || (moved_on_q ? x_has_next_q : x_has_these_q));
  assign loaded = (no_blocks_q || operands_here) && (seeds_full_i || !needs_seeds);
  assign stalled = finish && first_row_q && !y_vacant_i;
  assign stepping = busy_q && !padding_q && loaded && !stalled;
  assign seeds_claim_o = stepping && needs_seeds;
  assign y_reserve_o = stepping && finish && first_row_q;

  task automatic start_round(subtile_t left, blocks_t blocks, logic closes, logic ninth);
    automatic logic last = 32'(left) < 2 * SumLatency;
    left_q        <= left;
    last_round_q  <= last;
    last_step_q   <= last ? turn_t'(left - 1'b1) : turn_t'(SumLatency - 1);
    block_q       <= '0;
    first_block_q <= 1'b1;
    last_block_q  <= blocks == 1;
    minimums_q    <= ninth;
    closing_q     <= closes && 32'(blocks) == SuperBlocks;
  endtask

  task automatic next_block();
    automatic logic ends_super = 32'(block_q) % SuperBlocks == SuperBlocks - 1;
    minimums_q <= ninth_q && ends_super;
    if (!minimums_q) begin
      block_q      <= block_q + 1'b1;
      last_block_q <= block_q == pass_q.blocks - blocks_t'(2);
      if (!partial_q || ends_super) first_block_q <= 1'b0;
      if (partial_q && pass_q.last_chunk && block_q == pass_q.blocks - blocks_t'(SuperBlocks + 1))
        closing_q <= 1'b1;
    end
  endtask

  always_ff @(posedge clk_i) begin
    moved_on_q <= stepping && at_last_row;
    valid_o    <= 1'b0;
    x_read_o   <= 1'b0;
    w_header_o <= stepping && partial_q;
    x_header_o <= stepping && minimums_q;
    w_free_o   <= 1'b0;
    x_free_o   <= 1'b0;
    activity_o <= !busy_q ? NoPass : padding_q ? AwaitingSum : !loaded ? AwaitingLoad
        : stalled ? AwaitingStore : Computing;

    if (stepping) begin
      automatic logic ends_pass = last_round_q && last_block_q && turn_q == last_step_q;
      automatic rows_t cols_left = pass_q.cols - at_q.col;
      automatic int unsigned part = minimums_q ? SuperBlocks : partial_q ? 32'(block_q) % SuperBlocks : 0;
      valid_o    <= 1'b1;
      x_read_o   <= first_row_q || turn_q == 0;
      w_lookup_o <= '{place: '{row: rows_t'(at_q.row), block: block_q}, blocks: pass_q.blocks, depth: pass_q.depth};
      x_lookup_o <= '{place: '{row: at_q.col, block: block_q}, blocks: pass_q.blocks, depth: pass_q.depth};
      w_free_o   <= ends_pass && !no_blocks_q;
      x_free_o   <= ends_pass && !no_blocks_q && pass_q.free_x;
      step_o     <= '{
          sum: subtile_t'(part * PartSums) + at_q.sum,
          row: at_q.row,
          last_col: 32'(cols_left) >= Cols ? 5'(Cols - 1) : 5'(cols_left - 1'b1),
          turn: 5'(turn_q),
          first: first,
          seeded: seeded,
          minimums: minimums_q,
          close: closing_q,
          open: closing_q && (ninth_q ? minimums_q : part == 0),
          finish: finish,
          last_row: at_last_row,
          ends_pass: ends_pass,
          ends_job: ends_pass && pass_q.ends_job
      };
    end

    if (stepping || padding_q) begin
      automatic subtile_place_t next = '{
          row: at_last_row ? '0 : at_q.row + 5'(Rows),
          col: at_last_row ? at_q.col + rows_t'(Cols) : at_q.col,
          sum: at_q.sum + 1'b1
      };
      automatic logic steps_done = padding_q || turn_q == last_step_q;
      automatic logic block_done = steps_done
          && (32'(turn_q) + 1 >= SumLatency || partial_q && !closing_q && 32'(turn_q) + 1 >= PartialTurns);
      at_q        <= next;
      first_row_q <= at_last_row;
      turn_q      <= block_done ? '0 : turn_q + 1'b1;
      padding_q   <= steps_done && !block_done;
      if (block_done && !last_block_q) begin
        at_q        <= round_start_q;
        first_row_q <= round_start_q.row == 0;
        next_block();
      end else if (block_done) begin
        start_round(left_q - subtile_t'(SumLatency), pass_q.blocks, partial_q && pass_q.last_chunk, ninth_q);
        round_start_q <= next;
        busy_q        <= !last_round_q;
      end
    end

    // With no work it falls back, so that a job's cycles do not depend on the job before it.
    if (!busy_q && empty_i && !valid_o) term_o <= valid_i ? pass_i.term : Scaled;

    if (valid_i && ready_o) begin
      automatic logic partial = PartSums != 0 && is_partial(pass_i.term);
      automatic logic ninth = partial && (pass_i.term == WithMinimums || pass_i.seeded);
      start_round(pass_i.subtiles, pass_i.blocks, partial && pass_i.last_chunk, ninth);
      busy_q        <= 1'b1;
      pass_q        <= pass_i;
      no_blocks_q   <= pass_i.term == NoTerm;
      partial_q     <= partial;
      ninth_q       <= ninth;
      last_row_q    <= 5'(pass_i.rows - 1'b1) & ~5'(Rows - 1);
      turn_q        <= '0;
      first_row_q   <= 1'b1;
      at_q          <= '{row: '0, col: '0, sum: pass_i.first_sum};
      round_start_q <= '{row: '0, col: '0, sum: pass_i.first_sum};
    end

    if (!rst_ni) begin
      busy_q     <= 1'b0;
      padding_q  <= 1'b0;
      valid_o    <= 1'b0;
      w_free_o   <= 1'b0;
      x_free_o   <= 1'b0;
      activity_o <= NoPass;
      term_o     <= Scaled;
    end
  end
endmodule
