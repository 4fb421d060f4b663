// Holds finished sums until they are written, and turns them from subtiles into beats of y.
//
// A slot has Cols rows of y, each a panel wide. Reads have latency 1, and their result stays until
// the next. Writes are never held back: a slot is reserved before its steps start.
`include "q8mm_assert.svh"

module q8mm_results
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64
) (
    input  logic                   clk_i,
    input  logic                   rst_ni,
    output logic                   vacant_o,
    input  logic                   reserve_i,
    input  logic                   valid_i,
    input  step_t                  step_i,
    input  word_t                  sum_i[Cols][Rows],
    output logic                   full_o,
    output result_slot_t           slot_o,
    input  result_read_t           read_i,
    output logic  [8*BusBytes-1:0] beat_o
);
  localparam int unsigned BeatFloats = BusBytes / FloatBytes;
  // A line is one word of all of a column's banks. It holds whole subtile rows and whole beats.
  localparam int unsigned LineFloats = max(Rows, BeatFloats);
  localparam int unsigned Banks = LineFloats / Rows;
  localparam int unsigned SlotLines = PanelRows / LineFloats;

  typedef logic [$clog2(ResultSlots)-1:0] slot_t;
  typedef logic [$clog2(ResultSlots*SlotLines)-1:0] index_t;

  function automatic index_t index_of(slot_t slot, logic [4:0] row);
    return index_t'(32'(slot) * SlotLines + 32'(row) / LineFloats);
  endfunction

  slot_t fill_slot, read_slot;
  result_slot_t holds[ResultSlots];
  logic filled;

  assign filled = valid_i && step_i.finish && step_i.last_row;
  assign slot_o = holds[read_slot];

  always_ff @(posedge clk_i)
    if (rst_ni && read_i.read) `Q8MM_ASSERT(full_o, "results were read before they were whole")

  always_ff @(posedge clk_i)
    if (filled) holds[fill_slot] <= '{step_i.last_col, step_i.ends_pass, step_i.ends_job};

  q8mm_slots #(
      .Slots(ResultSlots)
  ) u_slots (
      .clk_i,
      .rst_ni,
      .vacant_o,
      .reserve_i,
      .fill_slot_o(fill_slot),
      .filled_i   (filled),
      .full_o,
      .read_slot_o(read_slot),
      .free_i     (read_i.free)
  );

  // Each bank gives its part of a beat, or, if the array has more rows than a beat has floats, one
  // of its beats. They are small enough for distributed RAM.
  localparam int unsigned PartFloats = BeatFloats / Banks;

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    word_t ram[ResultSlots*SlotLines][Cols][Rows];

    always_ff @(posedge clk_i)
      if (valid_i && step_i.finish && 32'(step_i.row) / Rows % Banks == b)
        ram[index_of(fill_slot, step_i.row)] <= sum_i;

    always_ff @(posedge clk_i)
      if (read_i.read) begin : read
        automatic word_t subtile[Cols][Rows] = ram[index_of(read_slot, read_i.word)];
        automatic int unsigned first = 32'(read_i.word) % Rows / PartFloats * PartFloats;
        /*verilator unroll_full*/
        for (int unsigned i = 0; i < PartFloats; i++)
          beat_o[32*(b*PartFloats+i)+:32] <= subtile[32'(read_i.col)%Cols][first+i];
      end
  end
endmodule
