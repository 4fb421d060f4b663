// In a run of any format from any start, each block is found once, in the beat and at the byte where
// it ends, and gets the next place. The run ends with its last block.
module q8mm_aligner_proof
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 32
) (
    input  logic       clk_i,
    input  logic       run_valid_i,
    input  lane_t      start_i,
    input  format_e    format_i,
    input  logic [1:0] rows_i,    // less one
    input  logic [1:0] blocks_i,  // less one
    input  logic       offer_i,
    output logic [2:0] cover_o
);
  localparam int unsigned Width = per_beat(AllFormats, BusBytes);

  logic rst_ni = 1'b0, run_ready_o, valid_i, busy_q, ended, overlooked;
  logic [Width-1:0] ends_o, valid_o, found, found_q;
  lane_t last_o[Width];
  place_t place_o[Width];
  run_t run_i;

  assign run_i = '{
          start: start_i % BusBytes, last_row: rows_i, stored: blocks_i + 1,
          format: describe(format_i).bytes == 0 ? Q8_0 : format_i, depth: '0, is_x: 1'b0, last: 1'b1
      };
  assign valid_i = offer_i && busy_q && rst_ni;

  q8mm_aligner #(.BusBytes(BusBytes), .Width(Width)) dut (.*, .size_o(), .is_super_o(), .arrival_o());

  // The model counts in wide integers, which cannot wrap as the aligner's might.
  typedef struct packed {
    stored_bytes_t missing;  // bytes of this block, and of the gap before the run, after the next byte
    logic [1:0]    row;
    logic [1:0]    block;
  } cursor_t;

  stored_bytes_t size_q;
  logic [1:0] rows_q, blocks_q;
  cursor_t at_q, at;
  logic [Width-1:0][3:0] places, places_q;
  lane_t [Width-1:0] lasts;

  always_comb begin
    automatic logic [11:0] last = at_q.missing;
    {at, ended, found, places, lasts} = {at_q, 1'b0, Width'(0), $bits(places)'(0), $bits(lasts)'(0)};
    for (int unsigned i = 0; i < Width; i++)
      if (valid_i && !ended && last < BusBytes) begin
        {found[i], places[i], lasts[i]} = {1'b1, at.row, at.block, lane_t'(last)};
        ended = at.row == rows_q && at.block == blocks_q;
        {at.row, at.block} = at.block == blocks_q ? {at.row + 1'b1, 2'b0} : {at.row, at.block + 1'b1};
        last += size_q;
      end
    if (valid_i) at.missing = last - BusBytes;
    overlooked = valid_i && !ended && last < BusBytes;
  end

  always_ff @(posedge clk_i) begin
    {at_q, found_q, places_q} <= {at, found, places};
    if (run_ready_o) busy_q <= run_valid_i;
    if (run_ready_o && run_valid_i) begin
      {size_q, rows_q, blocks_q} <= {describe(run_i.format).bytes, rows_i, blocks_i};
      at_q <= '{run_i.start + describe(run_i.format).bytes - 1, '0, '0};
    end
    rst_ni <= 1'b1;
    if (!rst_ni) {busy_q, found_q} <= '0;
  end

  always_comb
    if (rst_ni) begin
      assert (!overlooked && ends_o == found && valid_o == found_q);
      assert (run_ready_o == (!busy_q || ended));
      for (int unsigned i = 0; i < Width; i++) begin
        if (found[i]) assert (last_o[i] == lasts[i]);
        if (found_q[i]) assert (place_o[i].row == places_q[i][3:2] && place_o[i].block == places_q[i][1:0]);
      end
      // Lemmas about the aligner's own state, which make the above provable by induction.
      assert (dut.busy_q == busy_q);
      assert (dut.place_q.row == (busy_q ? at_q.row : 0) && dut.place_q.block == (busy_q ? at_q.block : 0));
      if (busy_q) begin
        assert (dut.last_q == at_q.missing && dut.size_q == size_q && dut.arrival_q.last);
        assert (dut.last_block_q == blocks_q && dut.last_row_q == rows_q);
        assert (at_q.row <= rows_q && at_q.block <= blocks_q);
        assert (size_q >= least_bytes(AllFormats) && size_q <= most_bytes(AllFormats));
      end
    end

  assign cover_o = rst_ni ? {&found, ended && run_valid_i, valid_i && found == 0} : '0;
endmodule
