// Reads the float matrices of the jobs, segment by segment, in the order that they are needed:
// for each pass, the sums to start from if its chunk is the first, and the addend if it is the last.
//
// It runs ahead of the array as far as its queues allow. Read data is never held back. Each matrix has
// a queue of its own: in a pass that needs both, neither may wait behind the other.
module q8mm_floats
  import q8mm_pkg::*;
#(
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64
) (
    input  logic                    clk_i,
    input  logic                    rst_ni,
    input  logic                    pass_valid_i,
    output logic                    pass_ready_o,
    input  floats_pass_t            pass_i,
    output logic                    range_valid_o,
    input  logic                    range_ready_i,
    output range_t                  range_o,
    input  logic                    beat_valid_i,
    input  logic   [8*BusBytes-1:0] beat_i,
    output logic                    sums_valid_o,
    input  logic                    sums_ready_i,
    output segment_t                sums_o,
    output logic                    ends_cols_o,  // the last of the array's columns, or of a pass
    output logic                    addend_valid_o,
    input  logic                    addend_ready_i,
    output segment_t                addend_o
);
  localparam int unsigned SumsSegments = 8;
  localparam int unsigned AddendSegments = 16;

  typedef struct packed {
    logic       is_sums;
    logic       ends_cols;
    logic [6:0] start;  // in its beat
    logic [4:0] last_word;
  } asked_t;

  // ---------------------------------------------------------------- asking

  logic sums_q, addend_q;  // what is still to be asked for in this pass
  rows_t sums_col_q, addend_col_q, last_col_q;
  logic [4:0] last_row_q;
  logic sums_room, addend_room, free, ask_sums, ask_addend, last_sums, last_addend;
  matrix_t sums_matrix_q, addend_matrix_q;  // from the next segment
  tag_t tag_q;

  assign pass_ready_o = !sums_q && !addend_q;
  assign free = !range_valid_o || range_ready_i;
  assign ask_sums = free && sums_q && sums_room;
  assign ask_addend = free && addend_q && addend_room && !ask_sums;
  assign last_sums = sums_col_q == last_col_q;
  assign last_addend = addend_col_q == last_col_q || addend_matrix_q.stride == 0;

  logic is_sums_q, ends_cols_q;

  always_ff @(posedge clk_i) begin
    if (range_ready_i) range_valid_o <= 1'b0;
    if (ask_sums || ask_addend) begin
      range_valid_o <= 1'b1;
      range_o       <= '{
          owner: '{reader: ForFloats, tag: tag_q},
          addr: ask_sums ? sums_matrix_q.addr : addend_matrix_q.addr,
          bytes: run_bytes_t'((32'(last_row_q) + 1) * FloatBytes)
      };
      is_sums_q <= ask_sums;
    end
    if (ask_sums) begin
      ends_cols_q <= last_sums || 32'(sums_col_q) % Cols == Cols - 1;
      sums_col_q  <= last_sums ? '0 : sums_col_q + 1'b1;
      sums_q      <= !last_sums;
      sums_matrix_q.addr <= sums_matrix_q.addr + addr_t'(sums_matrix_q.stride);
    end
    if (ask_addend) begin
      addend_col_q <= last_addend ? '0 : addend_col_q + 1'b1;
      addend_q     <= !last_addend;
      addend_matrix_q.addr <= addend_matrix_q.addr + addr_t'(addend_matrix_q.stride);
    end
    if (pass_valid_i && pass_ready_o) begin
      sums_q          <= pass_i.read_sums;
      addend_q        <= pass_i.read_addend;
      sums_matrix_q   <= pass_i.sums;
      addend_matrix_q <= pass_i.addend;
      tag_q           <= pass_i.tag;
      last_col_q      <= pass_i.cols - 1'b1;
      last_row_q      <= 5'(pass_i.rows - 1'b1);
    end
    if (!rst_ni) {range_valid_o, sums_q, addend_q, sums_col_q, addend_col_q} <= '0;
  end

  q8mm_credits #(
      .Most(SumsSegments)
  ) u_sums_room (
      .clk_i,
      .rst_ni,
      .take_i(ask_sums),
      .give_i(sums_valid_o && sums_ready_i),
      .any_o (sums_room)
  );

  q8mm_credits #(
      .Most(AddendSegments)
  ) u_addend_room (
      .clk_i,
      .rst_ni,
      .take_i(ask_addend),
      .give_i(addend_valid_o && addend_ready_i),
      .any_o (addend_room)
  );

  // ---------------------------------------------------------------- landing

  asked_t asked;
  logic lands, landed_q, landed_sums_q, landed_ends_cols_q, unused_sums_room, unused_addend_room;
  segment_t segment;

  q8mm_delay #(
      .data_t(asked_t),
      .Depth (2 * AddendSegments)
  ) u_asked (
      .clk_i,
      .rst_ni,
      .push_i(range_valid_o && range_ready_i),
      .data_i(asked_t'{
          is_sums: is_sums_q,
          ends_cols: ends_cols_q,
          start: 7'(range_o.addr % addr_t'(BusBytes)),
          last_word: 5'(32'(range_o.bytes) / FloatBytes - 1)
      }),
      .pop_i (lands),
      .data_o(asked)
  );

  q8mm_gather #(
      .BusBytes(BusBytes)
  ) u_gather (
      .clk_i,
      .rst_ni,
      .start_i    (asked.start),
      .last_word_i(asked.last_word),
      .valid_i    (beat_valid_i),
      .beat_i,
      .last_o     (lands),
      .segment_o  (segment)
  );

  always_ff @(posedge clk_i) begin
    landed_q <= rst_ni && lands;
    if (lands) {landed_sums_q, landed_ends_cols_q} <= {asked.is_sums, asked.ends_cols};
  end

  q8mm_fifo #(
      .data_t(logic [$bits(segment_t):0]),
      .Depth (SumsSegments)
  ) u_sums_segments (
      .clk_i,
      .rst_ni,
      .valid_i(landed_q && landed_sums_q),
      .ready_o(unused_sums_room),
      .data_i ({landed_ends_cols_q, segment}),
      .valid_o(sums_valid_o),
      .ready_i(sums_ready_i),
      .data_o ({ends_cols_o, sums_o})
  );

  q8mm_fifo #(
      .data_t(segment_t),
      .Depth (AddendSegments)
  ) u_addend_segments (
      .clk_i,
      .rst_ni,
      .valid_i(landed_q && !landed_sums_q),
      .ready_o(unused_addend_room),
      .data_i (segment),
      .valid_o(addend_valid_o),
      .ready_i(addend_ready_i),
      .data_o (addend_o)
  );
endmodule
