// Turns each pass into the byte ranges that hold its operands: weights first, then activations.
//
// It reserves buffer slots before it asks for anything, so read data never has to wait.
// Rows that lie back to back become one range, which saves the beat that each would share.
// Slots must fill in order, so weights take another path only once all slots so far are full.
module q8mm_fetch
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic       clk_i,
    input  logic       rst_ni,
    output logic       working_o,   // otherwise only a filled slot or a taken range changes anything
    input  logic       valid_i,
    output logic       ready_o,
    input  load_pass_t pass_i,
    // The buffers
    input  logic       w_vacant_i,
    input  logic       x_vacant_i,
    output logic       w_reserve_o,
    output logic       x_reserve_o,
    input  logic       w_filled_i,
    input  logic       x_filled_i,
    output logic       records_o,   // the slot just reserved is for sparse weights, which are asked for elsewhere
    // Ranges
    output logic       valid_o,
    input  logic       ready_i,
    output range_t     range_o,
    output run_t       run_o
);
  typedef enum logic [1:0] {
    Idle,
    Measure,
    Merge,
    Request
  } state_e;

  state_e state_q;
  path_e path_q;
  logic [$clog2(WeightSlots+ActivationSlots+1)-1:0] filling_q;
  logic adjacent_q;
  rows_t rows_q;
  word_t stride_q;
  row_bytes_t row_bytes_q;
  run_bytes_t all_bytes_q;

  // The pass stays on offer until its last operand has been started.
  logic x_next_q, reserve;
  assign w_reserve_o = state_q == Idle && valid_i && !x_next_q && w_vacant_i
      && (pass_i.path == path_q || filling_q == 0);
  assign x_reserve_o = state_q == Idle && x_next_q && x_vacant_i;
  assign reserve = w_reserve_o || x_reserve_o;
  assign records_o = w_reserve_o && pass_i.path == AsRecords;
  assign ready_o = x_reserve_o || w_reserve_o && !pass_i.load_x;
  assign valid_o = state_q == Request;
  assign working_o = reserve || state_q inside {Measure, Merge};

  task automatic start_at(addr_t addr);
    range_o.addr <= addr;
    run_o.start  <= 7'(addr % addr_t'(BusBytes));
  endtask

  always_ff @(posedge clk_i) begin
    if (reserve || w_filled_i || x_filled_i)
      filling_q <= filling_q + $bits(filling_q)'(reserve) - $bits(filling_q)'(w_filled_i)
          - $bits(filling_q)'(x_filled_i);
    case (state_q)
      Idle:
      if (reserve) begin
        automatic strip_t strip = x_next_q ? pass_i.x : pass_i.w;
        start_at(strip.matrix.addr);
        state_q       <= records_o ? Idle : Measure;
        x_next_q      <= !ready_o;
        path_q        <= pass_i.path;
        rows_q        <= strip.rows;
        row_bytes_q   <= strip.bytes;
        stride_q      <= strip.matrix.stride;
        range_o.owner <= '{reader: ForBlocks, tag: pass_i.tag};
        run_o.stored  <= pass_i.stored;
        run_o.depth   <= pass_i.depth;
        run_o.format  <= strip.format;
        run_o.is_x    <= x_next_q;
      end
      Measure: begin
        state_q     <= Merge;
        adjacent_q  <= stride_q == word_t'(row_bytes_q);
        all_bytes_q <= run_bytes_t'(rows_q) * run_bytes_t'(row_bytes_q);
      end
      Merge: begin
        state_q        <= Request;
        run_o.last_row <= adjacent_q ? rows_q - 1'b1 : '0;
        run_o.last     <= adjacent_q || rows_q == 1;
        range_o.bytes  <= adjacent_q ? all_bytes_q : run_bytes_t'(row_bytes_q);
      end
      default:
      if (ready_i) begin
        start_at(range_o.addr + addr_t'(stride_q));
        run_o.last_row <= run_o.last_row + 1'b1;
        run_o.last     <= run_o.last_row + rows_t'(2) == rows_q;
        if (run_o.last) state_q <= Idle;
      end
    endcase
    if (!rst_ni) begin
      state_q   <= Idle;
      x_next_q  <= 1'b0;
      filling_q <= '0;
    end
  end
endmodule
