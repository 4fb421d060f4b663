// Turns each pass into the byte ranges that hold its operands: weights first, then activations.
//
// It reserves buffer slots before it asks for anything, so read data never has to wait.
// Rows that lie back to back become one range, which saves the beat that each would share.
module q8mm_fetch
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic       clk_i,
    input  logic       rst_ni,
    input  job_t       job_i,
    input  logic       valid_i,
    output logic       ready_o,
    input  pass_t      pass_i,
    input  logic       room_i,       // the compute stage can queue the pass
    output logic       taken_o,
    input  logic       w_vacant_i,
    input  logic       x_vacant_i,
    output logic       w_reserve_o,
    output logic       x_reserve_o,
    output logic       valid_o,
    input  logic       ready_i,
    output addr_t      addr_o,
    output run_bytes_t bytes_o,
    output run_t       run_o
);
  typedef enum logic [1:0] {
    Idle,
    Measure,
    Merge,
    Request
  } state_e;

  state_e state_q;
  logic is_x_q, last_q, adjacent_q;
  rows_t rows_q, row_q;  // the last of a range
  blocks_t blocks_q;
  word_t stride_q;
  row_bytes_t row_bytes_q;
  run_bytes_t all_bytes_q;

  // The pass stays on offer until its last operand has been started.
  logic x_next_q, start_w;
  assign start_w = state_q == Idle && valid_i && !x_next_q && room_i && w_vacant_i;
  assign x_reserve_o = state_q == Idle && x_next_q && x_vacant_i;
  assign w_reserve_o = start_w && !job_i.no_blocks;
  assign taken_o = start_w;
  assign ready_o = x_reserve_o || start_w && (job_i.no_blocks || !pass_i.load.load_x);

  assign valid_o = state_q == Request;
  assign run_o = '{
          start: 7'(addr_o % addr_t'(BusBytes)),
          last_row: row_q,
          blocks: blocks_q,
          is_x: is_x_q,
          last: last_q
      };

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      state_q  <= Idle;
      x_next_q <= 1'b0;
    end else
      case (state_q)
        Idle:
        if (w_reserve_o || x_reserve_o) begin
          // Sparse weights are asked for elsewhere, once their slot is reserved.
          state_q     <= x_next_q || !job_i.mode[ModeSparse] ? Measure : Idle;
          x_next_q    <= !ready_o;
          is_x_q      <= x_next_q;
          blocks_q    <= pass_i.blocks;
          rows_q      <= x_next_q ? pass_i.cols : pass_i.rows;
          addr_o      <= x_next_q ? pass_i.load.x_addr : pass_i.load.w_addr;
          row_bytes_q <= x_next_q ? pass_i.load.x_bytes : pass_i.load.w_bytes;
          stride_q    <= x_next_q ? job_i.x.stride : job_i.w.stride;
        end
        Measure: begin
          state_q     <= Merge;
          adjacent_q  <= stride_q == word_t'(row_bytes_q);
          all_bytes_q <= run_bytes_t'(rows_q) * run_bytes_t'(row_bytes_q);
        end
        Merge: begin
          state_q <= Request;
          row_q   <= adjacent_q ? rows_q - 1'b1 : '0;
          last_q  <= adjacent_q || rows_q == 1;
          bytes_o <= adjacent_q ? all_bytes_q : run_bytes_t'(row_bytes_q);
        end
        default:
        if (ready_i) begin
          addr_o <= addr_o + addr_t'(stride_q);
          row_q  <= row_q + 1'b1;
          last_q <= row_q + rows_t'(2) == rows_q;
          if (last_q) state_q <= Idle;
        end
      endcase
endmodule
