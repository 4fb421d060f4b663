// The compute stage: buffers the operands, and runs each pass on the array as they come in.
`include "q8mm_assert.svh"

module q8mm_compute
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Width = 8,
    parameter int unsigned TileM = 128,
    parameter int unsigned TileN = 128,
    parameter int unsigned ChunkBlocks = 32,
    parameter bit Deep = 1'b1,
    parameter formats_t Formats = AllFormats,
    parameter bit PackProducts = 1'b0,
    parameter bit GateClocks = 1'b0,
    localparam int unsigned Supers = per_beat(supers(Formats), BusBytes)
) (
    input  logic                  clk_i,
    input  logic                  slots_clk_i,   // may stop unless working_o is high, or a slot is reserved
    input  logic                  supers_clk_i,  // may stop unless a job has superblocks
    input  logic                  test_en_i,
    input  logic                  rst_ni,
    output logic                  working_o,     // an operand buffer's slot is filled or freed
    output activity_e             activity_o,
    // Passes
    input  logic                  pass_valid_i,
    output logic                  pass_ready_o,
    input  compute_pass_t         pass_i,
    // Operands
    output logic                  w_vacant_o,
    input  logic                  w_reserve_i,
    input  logic                  w_double_i,
    input  logic      [Width-1:0] w_valid_i,
    input  batch_t                w_block_i,
    input  place_t                w_place_i[Width],
    input  arrival_t              w_arrival_i,
    input  w_header_t             w_header_i[Supers],
    output logic                  x_vacant_o,
    input  logic                  x_reserve_i,
    input  logic      [Width-1:0] x_valid_i,
    input  batch_t                x_block_i,
    input  place_t                x_place_i[Width],
    input  arrival_t              x_arrival_i,
    input  x_header_t             x_header_i[Supers],
    // Sums to continue from
    input  logic                  seeds_full_i,
    output logic                  seeds_claim_o,
    output logic                  seeds_free_o,
    input  segment_t              seeds_i[Cols],
    // Sums
    input  logic                  y_vacant_i,
    output logic                  y_reserve_o,
    output logic                  valid_o,
    output step_t                 step_o,
    output word_t                 sum_o  [Cols][Rows]
);
  localparam int unsigned SuperTileM = super_tile_m(TileM, Cols);
  localparam int unsigned PartSums = has_supers(Formats) ? super_tile_n(TileN) / Rows * (SuperTileM / Cols) : 0;
  localparam int unsigned Subtiles = max(TileN / Rows * (TileM / Cols), (SuperBlocks + 1) * PartSums);

  logic w_filled, x_filled, w_full, x_full, x_read, w_read_header, x_read_header, w_free, x_free, empty;
  term_e term;
  rows_t x_rows, unused_w_rows;
  lookup_t w_lookup, x_lookup;
  logic step_valid;
  step_t step;

  assign working_o = w_filled || x_filled || w_free || x_free;

  q8mm_sequencer #(
      .Rows(Rows),
      .Cols(Cols),
      .PartSums(PartSums)
  ) u_sequencer (
      .clk_i,
      .rst_ni,
      .valid_i    (pass_valid_i),
      .ready_o    (pass_ready_o),
      .pass_i,
      .w_full_i   (w_full),
      .x_full_i   (x_full),
      .x_rows_i   (x_rows),
      .w_lookup_o (w_lookup),
      .x_lookup_o (x_lookup),
      .x_read_o   (x_read),
      .w_header_o (w_read_header),
      .x_header_o (x_read_header),
      .w_free_o   (w_free),
      .x_free_o   (x_free),
      .seeds_full_i,
      .seeds_claim_o,
      .y_vacant_i,
      .y_reserve_o,
      .term_o (term),
      .empty_i(empty),
      .valid_o(step_valid),
      .step_o (step),
      .activity_o
  );

  batch_t w_blocks, x_blocks;
  w_header_t w_headers[Rows];
  x_header_t x_headers[Cols];

  q8mm_buffer #(
      .header_t   (w_header_t),
      .BusBytes   (BusBytes),
      .Width      (Width),
      .Lanes      (Rows),
      .Slots      (WeightSlots),
      .SlotRows   (PanelRows),
      .SuperRows  (PanelRows),
      .ChunkBlocks(ChunkBlocks),
      .Deep       (Deep),
      .Doubles    (Deep),
      .Formats    (Formats)
  ) u_weights (
      .clk_i,
      .slots_clk_i,
      .supers_clk_i,
      .rst_ni,
      .vacant_o    (w_vacant_o),
      .reserve_i   (w_reserve_i),
      .double_i    (w_double_i),
      .valid_i     (w_valid_i),
      .block_i     (w_block_i),
      .place_i     (w_place_i),
      .arrival_i   (w_arrival_i),
      .header_i    (w_header_i),
      .filled_o    (w_filled),
      .full_o      (w_full),
      .whole_rows_o(unused_w_rows),
      .read_i      (step_valid),
      .read_header_i(w_read_header),
      .lookup_i    (w_lookup),
      .free_i      (w_free),
      .block_o     (w_blocks),
      .header_o    (w_headers)
  );

  q8mm_buffer #(
      .header_t   (x_header_t),
      .BusBytes   (BusBytes),
      .Width      (Width),
      .Lanes      (Cols),
      .Slots      (ActivationSlots),
      .SlotRows   (TileM),
      .SuperRows  (SuperTileM),
      .ChunkBlocks(ChunkBlocks),
      .Deep       (Deep),
      .Formats    (Formats)
  ) u_activations (
      .clk_i,
      .slots_clk_i,
      .supers_clk_i,
      .rst_ni,
      .vacant_o    (x_vacant_o),
      .reserve_i   (x_reserve_i),
      .double_i    (1'b0),
      .valid_i     (x_valid_i),
      .block_i     (x_block_i),
      .place_i     (x_place_i),
      .arrival_i   (x_arrival_i),
      .header_i    (x_header_i),
      .filled_o    (x_filled),
      .full_o      (x_full),
      .whole_rows_o(x_rows),
      .read_i      (x_read),
      .read_header_i(x_read_header),
      .lookup_i    (x_lookup),
      .free_i      (x_free),
      .block_o     (x_blocks),
      .header_o    (x_headers)
  );

  q8mm_array #(
      .Rows    (Rows),
      .Cols    (Cols),
      .Subtiles(Subtiles),
      .Formats (Formats),
      .PackProducts(PackProducts),
      .GateClocks(GateClocks)
  ) u_array (
      .clk_i,
      .test_en_i,
      .rst_ni,
      .term_i    (term),
      .empty_o   (empty),
      .valid_i   (step_valid),
      .step_i    (step),
      .new_x_i   (x_read),
      .w_i       (w_blocks),
      .x_i       (x_blocks),
      .w_header_i(w_headers),
      .x_header_i(x_headers),
      .seeds_i,
      .seeds_free_o,
      .valid_o,
      .step_o,
      .sum_o
  );

  `Q8MM_ASSERT_WHEN(step_valid && term != NoTerm, w_full, "weights were read before they were loaded")
  `Q8MM_ASSERT_WHEN(step_valid && term != NoTerm, x_full || x_lookup.place.row + rows_t'(step.last_col) < x_rows,
                    "activations were read before they were loaded")
endmodule
