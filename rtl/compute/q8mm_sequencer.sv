// Turns each pass into steps of the array, one a cycle, as far as operands and room allow.
//
// A sum can take its next block only SumLatency cycles after its last. So the subtiles of a pass
// are taken in rounds of that many, and a round goes through all blocks before the next begins.
// The last round takes up to twice as many, so that only a pass with too few subtiles idles.
// Subtiles are ordered rows first, which lets results leave while the last chunk is under way.
module q8mm_sequencer
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8
) (
    input  logic                 clk_i,
    input  logic                 rst_ni,
    input  logic                 no_blocks_i,
    input  logic                 valid_i,
    output logic                 ready_o,
    input  pass_t                pass_i,
    // Operand buffers
    input  logic                 w_full_i,
    input  logic                 x_full_i,
    input  rows_t                x_rows_i,
    output lookup_t              w_lookup_o,
    output lookup_t              x_lookup_o,
    output logic                 x_read_o,
    output logic                 w_free_o,
    output logic                 x_free_o,
    // Sums to continue from
    input  logic                 seeded_i,
    input  logic                 seeds_full_i,
    output logic                 seeds_claim_o,
    // Results
    input  logic                 y_vacant_i,
    output logic                 y_reserve_o,
    // The array
    output logic      [Cols-1:0] valid_o,      // the columns that take part
    output step_t                step_o,
    output activity_e            activity_o
);
  typedef logic [$clog2(2*SumLatency)-1:0] turn_t;
  typedef struct packed {
    logic [4:0] row;
    rows_t      col;
    subtile_t   sum;
  } subtile_place_t;

  logic busy_q;
  pass_compute_t pass_q;
  blocks_t blocks_q, block_q;
  logic [4:0] last_row_q;
  rows_t cols_q;
  subtile_place_t at_q, round_start_q;
  subtile_t left_q;  // subtiles, from the start of the round
  turn_t turn_q, last_step_q;
  logic last_round_q, first_block_q, last_block_q, first_row_q, padding_q;

  // Whether a slot that is still filling has these columns, or the next, is found a cycle ahead.
  logic x_has_these_q, x_has_next_q, moved_on_q;

  always_ff @(posedge clk_i)
    if (x_full_i) {x_has_these_q, x_has_next_q} <= '0;
    else begin
      automatic rows_t here = x_rows_i >> $clog2(Cols), needed = at_q.col >> $clog2(Cols);
      x_has_these_q <= here > needed;
      x_has_next_q  <= here > needed + 1'b1;
    end

  logic first, finish, needs_seeds, operands_here, loaded, stalled, stepping;
  assign ready_o = !busy_q;
  assign first = pass_q.first_chunk && first_block_q;
  assign finish = pass_q.last_chunk && last_block_q;
  assign needs_seeds = seeded_i && first && first_row_q;
  assign operands_here = w_full_i && (x_full_i || (moved_on_q ? x_has_next_q : x_has_these_q));
  assign loaded = (no_blocks_i || operands_here) && (seeds_full_i || !needs_seeds);
  assign stalled = finish && first_row_q && !y_vacant_i;
  assign stepping = busy_q && !padding_q && loaded && !stalled;
  assign seeds_claim_o = stepping && needs_seeds;
  assign y_reserve_o = stepping && finish && first_row_q;

  task automatic start_round(subtile_t left);
    automatic logic last = 32'(left) < 2 * SumLatency;
    left_q        <= left;
    last_round_q  <= last;
    last_step_q   <= last ? turn_t'(left - 1'b1) : turn_t'(SumLatency - 1);
    block_q       <= '0;
    first_block_q <= 1'b1;
  endtask

  always_ff @(posedge clk_i) begin
    moved_on_q <= stepping && at_q.row == last_row_q;
    valid_o    <= '0;
    x_read_o   <= 1'b0;
    w_free_o   <= 1'b0;
    x_free_o   <= 1'b0;
    activity_o <= !busy_q ? NoPass : padding_q ? AwaitingSum : !loaded ? AwaitingLoad
        : stalled ? AwaitingStore : Computing;

    if (stepping) begin
      automatic logic ends_pass = last_round_q && last_block_q && turn_q == last_step_q;
      automatic rows_t cols_left = cols_q - at_q.col;
      valid_o    <= 32'(cols_left) >= Cols ? '1 : ~({Cols{1'b1}} << cols_left % rows_t'(Cols));
      x_read_o   <= first_row_q || turn_q == 0;
      w_lookup_o <= '{place: '{row: rows_t'(at_q.row), block: block_q}, blocks: blocks_q};
      x_lookup_o <= '{place: '{row: at_q.col, block: block_q}, blocks: blocks_q};
      w_free_o   <= ends_pass && !no_blocks_i;
      x_free_o   <= ends_pass && !no_blocks_i && pass_q.free_x;
      step_o     <= '{
          sum: at_q.sum,
          row: at_q.row,
          last_col: 32'(cols_left) >= Cols ? 5'(Cols - 1) : 5'(cols_left - 1'b1),
          turn: 5'(turn_q),
          first: first,
          seeded: seeded_i,
          minimums: 1'b0,
          close: 1'b0,
          open: 1'b0,
          finish: finish,
          last_row: at_q.row == last_row_q,
          ends_pass: ends_pass
      };
    end

    if (stepping || padding_q) begin
      automatic subtile_place_t next = '{
          row: at_q.row == last_row_q ? '0 : at_q.row + 5'(Rows),
          col: at_q.row == last_row_q ? at_q.col + rows_t'(Cols) : at_q.col,
          sum: at_q.sum + 1'b1
      };
      automatic logic steps_done = padding_q || turn_q == last_step_q;
      automatic logic block_done = steps_done && 32'(turn_q) >= SumLatency - 1;
      at_q        <= next;
      first_row_q <= at_q.row == last_row_q;
      turn_q      <= block_done ? '0 : turn_q + 1'b1;
      padding_q   <= steps_done && !block_done;
      if (block_done && !last_block_q) begin
        at_q          <= round_start_q;
        first_row_q   <= round_start_q.row == 0;
        first_block_q <= 1'b0;
        block_q       <= block_q + 1'b1;
        last_block_q  <= block_q == blocks_q - blocks_t'(2);
      end else if (block_done) begin
        start_round(left_q - subtile_t'(SumLatency));
        round_start_q <= next;
        last_block_q  <= blocks_q == 1;
        busy_q        <= !last_round_q;
      end
    end

    if (valid_i && ready_o) begin
      start_round(pass_i.compute.subtiles);
      busy_q        <= 1'b1;
      pass_q        <= pass_i.compute;
      blocks_q      <= pass_i.blocks;
      cols_q        <= pass_i.cols;
      last_row_q    <= 5'(pass_i.rows - 1'b1) & ~5'(Rows - 1);
      last_block_q  <= pass_i.blocks == 1;
      turn_q        <= '0;
      first_row_q   <= 1'b1;
      at_q          <= '{row: '0, col: '0, sum: pass_i.compute.first_sum};
      round_start_q <= '{row: '0, col: '0, sum: pass_i.compute.first_sum};
    end

    if (!rst_ni) begin
      busy_q     <= 1'b0;
      padding_q  <= 1'b0;
      valid_o    <= '0;
      w_free_o   <= 1'b0;
      x_free_o   <= 1'b0;
      activity_o <= NoPass;
    end
  end
endmodule
