// The host's side of the core: the register block, job control, counters and the interrupt.
//
// The counters restart with each job. Every busy cycle counts towards exactly one activity.
module q8mm_host
  import q8mm_pkg::*;
  import q8mm_regs_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter int unsigned TileM = 128,
    parameter int unsigned TileN = 128,
    parameter int unsigned ChunkBlocks = 32,
    parameter formats_t Formats = AllFormats
) (
    input  logic            clk_i,
    input  logic            rst_ni,
    input  q8mm_regs__out_t regs_i,
    output q8mm_regs__in_t  regs_o,
    output logic            irq_o,
    output job_t            job_o,
    output logic            run_o,
    output logic            halt_o,
    input  logic            stored_i,
    input  logic            quiet_i,
    input  logic            read_error_i,
    input  logic            write_error_i,
    input  activity_e       activity_i,
    input  logic            read_beat_i,
    input  logic            write_beat_i
);
  logic started, busy, done;
  q8mm_regs__error_e_e error;

  q8mm_control #(
      .Formats(Formats)
  ) u_control (
      .clk_i,
      .rst_ni,
      .regs_i,
      .job_o,
      .run_o,
      .halt_o,
      .stored_i,
      .quiet_i,
      .read_error_i,
      .write_error_i,
      .started_o(started),
      .busy_o   (busy),
      .done_o   (done),
      .error_o  (error)
  );

  count_t cycles_q, compute_q, load_q, store_q, sum_q, idle_q, read_q, write_q;

  always_ff @(posedge clk_i)
    if (!rst_ni || started) {cycles_q, compute_q, load_q, store_q, sum_q, idle_q, read_q, write_q} <= '0;
    else if (busy) begin
      cycles_q <= cycles_q + 1'b1;
      case (activity_i)
        Computing:     compute_q <= compute_q + 1'b1;
        AwaitingLoad:  load_q <= load_q + 1'b1;
        AwaitingStore: store_q <= store_q + 1'b1;
        AwaitingSum:   sum_q <= sum_q + 1'b1;
        default:       idle_q <= idle_q + 1'b1;
      endcase
      if (read_beat_i) read_q <= read_q + 1'b1;
      if (write_beat_i) write_q <= write_q + 1'b1;
    end

  assign irq_o = regs_i.status.done.value && regs_i.irq_enable.done.value;

  assign regs_o.geometry.rows.next = 8'(Rows);
  assign regs_o.geometry.cols.next = 8'(Cols);
  assign regs_o.geometry.bus_bytes.next = 8'(BusBytes);
  assign regs_o.tiling.tile_m.next = 10'(TileM);
  assign regs_o.tiling.tile_n.next = 10'(TileN);
  assign regs_o.tiling.chunk_blocks.next = 7'(ChunkBlocks);
  assign regs_o.capability.formats.next = Formats;

  assign regs_o.status.busy.next = busy;
  assign regs_o.status.done.hwset = done;
  assign regs_o.status.done.hwclr = started;
  assign regs_o.status.error.next = 4'(error);

  assign {regs_o.cycles.hi.value.next, regs_o.cycles.lo.value.next} = cycles_q;
  assign {regs_o.compute_cycles.hi.value.next, regs_o.compute_cycles.lo.value.next} = compute_q;
  assign {regs_o.load_stalls.hi.value.next, regs_o.load_stalls.lo.value.next} = load_q;
  assign {regs_o.store_stalls.hi.value.next, regs_o.store_stalls.lo.value.next} = store_q;
  assign {regs_o.sum_stalls.hi.value.next, regs_o.sum_stalls.lo.value.next} = sum_q;
  assign {regs_o.idle_cycles.hi.value.next, regs_o.idle_cycles.lo.value.next} = idle_q;
  assign {regs_o.read_beats.hi.value.next, regs_o.read_beats.lo.value.next} = read_q;
  assign {regs_o.write_beats.hi.value.next, regs_o.write_beats.lo.value.next} = write_q;
endmodule
