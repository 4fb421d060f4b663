// Holds finished sums until they are written, and turns them from subtiles into beats of y.
//
// A slot has Cols rows of y, each a panel wide. Reads have latency 1, and their result stays until
// the next. Writes are never held back: a slot is reserved before its steps start.
module q8mm_results
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Slots = 4
) (
    input  logic                   clk_i,
    input  logic                   rst_ni,
    output logic                   vacant_o,
    input  logic                   reserve_i,
    input  logic                   valid_i,
    input  step_t                  step_i,
    input  word_t                  sum_i[Cols][Rows],
    output logic                   full_o,
    input  logic                   read_i,
    input  rows_t                  col_i,
    input  logic  [           4:0] row_i,              // of the beat's first float in the panel
    input  logic                   free_i,
    output logic  [8*BusBytes-1:0] beat_o
);
  localparam int unsigned BeatFloats = BusBytes / FloatBytes;
  // A line is one word of all of a column's banks. It holds whole subtile rows and whole beats.
  localparam int unsigned LineFloats = max(Rows, BeatFloats);
  localparam int unsigned Banks = LineFloats / Rows;
  localparam int unsigned SlotLines = PanelRows / LineFloats;

  typedef logic [$clog2(Slots)-1:0] slot_t;
  typedef logic [$clog2(Slots*SlotLines)-1:0] index_t;

  function automatic index_t index_of(slot_t slot, logic [4:0] row);
    return index_t'(32'(slot) * SlotLines + 32'(row) / LineFloats);
  endfunction

  slot_t fill_slot, read_slot;

  q8mm_slots #(
      .Slots(Slots)
  ) u_slots (
      .clk_i,
      .rst_ni,
      .vacant_o,
      .reserve_i,
      .fill_slot_o(fill_slot),
      .filled_i   (valid_i && step_i.close),
      .full_o,
      .read_slot_o(read_slot),
      .free_i
  );

  // Small enough for distributed RAM, which is read in the same cycle.
  word_t ram[Banks][Slots*SlotLines][Cols][Rows];

  always_ff @(posedge clk_i)
    if (valid_i && step_i.finish) ram[32'(step_i.row)/Rows%Banks][index_of(fill_slot, step_i.row)] <= sum_i;

  always_ff @(posedge clk_i)
    if (read_i)
      for (int unsigned i = 0; i < BeatFloats; i++) begin
        automatic int unsigned float = 32'(row_i) % LineFloats / BeatFloats * BeatFloats + i;
        beat_o[32*i+:32] <= ram[float/Rows][index_of(read_slot, row_i)][32'(col_i)%Cols][float%Rows];
      end
endmodule
