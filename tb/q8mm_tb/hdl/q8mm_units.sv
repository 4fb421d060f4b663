// The aligner and the bus engines side by side, with their structs opened into ports for benches/units.py.
module q8mm_units
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    localparam int unsigned Width = blocks_per_beat(AllFormats, BusBytes)
) (
    input logic clk_i,
    input logic rst_ni,

    input  block_bytes_t                  w_block_bytes,
    input  block_bytes_t                  x_block_bytes,
    input  logic                          run_valid,
    output logic                          run_ready,
    input  logic         [           6:0] run_start,
    input  rows_t                         run_last_row,
    input  blocks_t                       run_blocks,
    input  logic                          run_is_x,
    input  logic                          run_last,
    input  logic                          beat_valid,
    input  logic         [8*BusBytes-1:0] beat_data,
    output logic         [     Width-1:0] block_valid,
    output raw_block_t   [     Width-1:0] block_data,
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
  raw_block_t block[Width];
  place_t place[Width];

  assign run = '{
          start: run_start, last_row: run_last_row, blocks: run_blocks, is_x: run_is_x, last: run_last, default: '0
      };
  for (genvar i = 0; i < Width; i++) begin : g_blocks
    assign block_data[i]  = block[i];
    assign block_row[i]   = 16'(place[i].row);
    assign block_index[i] = 16'(place[i].block);
  end

  q8mm_aligner #(.BusBytes(BusBytes), .Width(Width)) u_aligner (
      .clk_i, .rst_ni, .w_block_bytes_i(w_block_bytes), .x_block_bytes_i(x_block_bytes),
      .run_valid_i(run_valid), .run_ready_o(run_ready), .run_i(run), .valid_i(beat_valid), .beat_i(beat_data),
      .valid_o(block_valid), .block_o(block), .place_o(place), .arrival_o());

  q8mm_bursts #(.BusBytes(BusBytes)) u_bursts (
      .clk_i, .rst_ni, .halt_i(1'b0),
      .valid_i(range_valid), .ready_o(range_ready), .id_i(range_id), .addr_i(range_addr), .bytes_i(range_bytes),
      .valid_o(ar_valid), .ready_i(ar_ready), .id_o(ar_id), .addr_o(ar_addr), .len_o(ar_len),
      .retire_i(retire), .quiet_o(reader_quiet));

  piece_t piece;
  assign piece = '{
          addr: piece_addr, bytes: piece_bytes, segment_bytes: piece_segment_bytes,
          first: piece_first, last: piece_last, default: '0
      };

  q8mm_writer #(.BusBytes(BusBytes)) u_writer (
      .clk_i, .rst_ni, .valid_i(piece_valid), .ready_o(piece_ready), .piece_i(piece), .data_i(piece_data),
      .aw_valid_o(aw_valid), .aw_ready_i(aw_ready), .aw_addr_o(aw_addr), .aw_len_o(aw_len),
      .w_valid_o(w_valid), .w_ready_i(w_ready), .w_data_o(w_data), .w_strobe_o(w_strobe), .w_last_o(w_last),
      .b_valid_i(b_valid), .b_error_i(1'b0), .error_o(), .quiet_o(writer_quiet));

  q8mm_handshake_check #(AddrWidth + 10) u_ar (clk_i, rst_ni, ar_valid, ar_ready, {ar_id, ar_addr, ar_len});
  q8mm_handshake_check #(AddrWidth + 8) u_aw (clk_i, rst_ni, aw_valid, aw_ready, {aw_addr, aw_len});
  q8mm_handshake_check #(9 * BusBytes + 1) u_w (clk_i, rst_ni, w_valid, w_ready, {w_data, w_strobe, w_last});
endmodule
