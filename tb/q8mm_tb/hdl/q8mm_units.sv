// The aligner with a window, the bus engines and the clock gate side by side, for benches/units.py.
// Their structs are opened into ports.
module q8mm_units
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    localparam formats_t Formats = weights('1),
    localparam int unsigned Width = per_beat(Formats, BusBytes),
    localparam int unsigned Bytes = most_bytes(Formats)
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic gate_en,
    input  logic gate_test_en,
    output logic gated_clk,

    input  logic                          run_valid,
    output logic                          run_ready,
    input  logic         [           6:0] run_start,
    input  rows_t                         run_last_row,
    input  blocks_t                       run_blocks,
    input  logic         [           5:0] run_format,
    input  logic                          run_last,
    input  logic                          beat_valid,
    input  logic         [8*BusBytes-1:0] beat_data,
    output logic         [     Width-1:0] block_valid,
    output logic [Width-1:0][8*Bytes-1:0] block_data,
    output logic [Width-1:0][15:0]        block_row,
    output logic [Width-1:0][15:0]        block_index,

    input  logic             range_valid,
    output logic             range_ready,
    input  logic       [1:0] range_id,
    input  addr_t            range_addr,
    input  run_bytes_t       range_bytes,
    output logic             ar_valid,
    input  logic             ar_ready,
    output logic       [1:0] ar_id,
    output addr_t            ar_addr,
    output logic       [7:0] ar_len,
    input  logic             retire,
    output logic             reader_quiet,

    input  logic                   piece_valid,
    output logic                   piece_ready,
    input  addr_t                  piece_addr,
    input  logic  [           7:0] piece_bytes,
    input  logic  [           7:0] piece_segment_bytes,
    input  logic                   piece_first,
    input  logic                   piece_last,
    input  logic  [8*BusBytes-1:0] piece_data,
    output logic                   aw_valid,
    input  logic                   aw_ready,
    output addr_t                  aw_addr,
    output logic  [           7:0] aw_len,
    output logic                   w_valid,
    input  logic                   w_ready,
    output logic  [8*BusBytes-1:0] w_data,
    output logic  [  BusBytes-1:0] w_strobe,
    output logic                   w_last,
    input  logic                   b_valid,
    output logic                   writer_quiet
);
  run_t run;
  logic beat_q;
  logic [Width-1:0] ends;
  lane_t last[Width];
  logic [Width-1:0][$clog2(BusBytes)-1:0] from;
  place_t place[Width];

  assign run = '{
          start: run_start, last_row: run_last_row, stored: run_blocks, depth: '0, format: format_e'(run_format), is_x: 1'b0,
          last: run_last
      };
  for (genvar i = 0; i < Width; i++) begin : g_blocks
    assign from[i]        = $clog2(BusBytes)'(last[i]);
    assign block_row[i]   = 16'(place[i].row);
    assign block_index[i] = 16'(place[i].block);
  end

  always_ff @(posedge clk_i) beat_q <= beat_valid;

  q8mm_aligner #(.BusBytes(BusBytes), .Width(Width), .Formats(Formats)) u_aligner (
      .clk_i, .rst_ni, .run_valid_i(run_valid), .run_ready_o(run_ready), .run_i(run), .valid_i(beat_q),
      .ends_o(ends), .last_o(last), .size_o(), .is_super_o(), .valid_o(block_valid), .place_o(place), .arrival_o());

  q8mm_window #(.BusBytes(BusBytes), .Kept(Bytes - 1), .Reach(BusBytes), .Grain(1), .Bytes(Bytes), .Width(Width)) u_window (
      .clk_i, .valid_i(beat_valid), .beat_i(beat_data), .cut_i(ends), .from_i(from), .bytes_o(block_data));

  q8mm_bursts #(.BusBytes(BusBytes)) u_bursts (
      .clk_i, .rst_ni, .halt_i(1'b0),
      .valid_i(range_valid), .ready_o(range_ready), .label_i(range_id), .addr_i(range_addr), .bytes_i(range_bytes),
      .valid_o(ar_valid), .ready_i(ar_ready), .label_o(ar_id), .addr_o(ar_addr), .len_o(ar_len),
      .last_o(), .retire_i(retire), .quiet_o(reader_quiet));

  piece_t piece;
  assign piece = '{
          addr: piece_addr, bytes: piece_bytes, segment_bytes: piece_segment_bytes,
          first: piece_first, last: piece_last, default: '0
      };

  q8mm_writer #(.BusBytes(BusBytes)) u_writer (
      .clk_i, .rst_ni, .valid_i(piece_valid), .ready_o(piece_ready), .piece_i(piece), .data_i(piece_data),
      .aw_valid_o(aw_valid), .aw_ready_i(aw_ready), .aw_addr_o(aw_addr), .aw_len_o(aw_len),
      .w_valid_o(w_valid), .w_ready_i(w_ready), .w_data_o(w_data), .w_strobe_o(w_strobe), .w_last_o(w_last),
      .b_valid_i(b_valid), .b_error_i(1'b0), .beat_o(), .error_o(), .written_o(), .quiet_o(writer_quiet));

  q8mm_clock_gate #(.Gate(1'b1)) u_gate (.clk_i, .en_i(gate_en), .test_en_i(gate_test_en), .clk_o(gated_clk));

  q8mm_handshake_check #(AddrWidth + 10, "the read") u_ar (
      clk_i, rst_ni, ar_valid, ar_ready, {ar_id, ar_addr, ar_len}, 1'b1, ar_addr);
  q8mm_handshake_check #(AddrWidth + 8, "the write") u_aw (
      clk_i, rst_ni, aw_valid, aw_ready, {aw_addr, aw_len}, 1'b1, aw_addr);
  q8mm_handshake_check #(9 * BusBytes + 1, "the data of the write") u_w (
      clk_i, rst_ni, w_valid, w_ready, {w_data, w_strobe, w_last}, 1'b0, '0);
endmodule
