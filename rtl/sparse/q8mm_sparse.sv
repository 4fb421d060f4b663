// Reads bitmap-sparse weights, and gives them to the weight buffer as dense blocks.
module q8mm_sparse
  import q8mm_pkg::*;
  import q8mm_sparse_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic                      clk_i,
    input  logic                      rst_ni,
    output fault_t                    fault_o,
    input  logic                      pass_valid_i,
    output logic                      pass_ready_o,
    input  index_pass_t               pass_i,
    input  logic                      reserved_i,     // a slot of the weight buffer
    output logic                      range_valid_o,
    input  logic                      range_ready_i,
    output range_t                    range_o,
    input  logic                      index_valid_i,
    input  logic                      records_valid_i,
    input  logic     [8*BusBytes-1:0] beat_i,
    output logic                      room_o,
    output expanded_t                 expanded_o
);
  logic asked, unused_room, stretch_valid, stretch_ready;
  fault_t bad_index, bad_length, bad_bitmaps;
  stretch_t asked_stretch, stretch;

  q8mm_index #(
      .BusBytes(BusBytes)
  ) u_index (
      .clk_i,
      .rst_ni,
      .pass_valid_i,
      .pass_ready_o,
      .pass_i,
      .reserved_i,
      .range_valid_o,
      .range_ready_i,
      .range_o,
      .beat_valid_i(index_valid_i),
      .beat_i,
      .valid_o  (asked),
      .stretch_o(asked_stretch),
      .fault_o  (bad_index)
  );

  q8mm_fifo #(
      .data_t(stretch_t),
      .Depth (WeightSlots),
      .Reserved(1'b1)
  ) u_stretches (
      .clk_i,
      .rst_ni,
      .valid_i(asked),
      .ready_o(unused_room),
      .data_i (asked_stretch),
      .valid_o(stretch_valid),
      .ready_i(stretch_ready),
      .data_o (stretch)
  );

  record_t record;
  position_t tail;

  q8mm_records #(
      .BusBytes(BusBytes)
  ) u_records (
      .clk_i,
      .rst_ni,
      .stretch_valid_i(stretch_valid),
      .stretch_ready_o(stretch_ready),
      .stretch_i      (stretch),
      .beat_valid_i   (records_valid_i),
      .beat_i,
      .tail_o         (tail),
      .room_o,
      .record_o       (record),
      .fault_o        (bad_length)
  );

  q8mm_expand #(
      .BusBytes(BusBytes)
  ) u_expand (
      .clk_i,
      .rst_ni,
      .beat_valid_i(records_valid_i),
      .beat_i,
      .tail_i      (tail),
      .record_i    (record),
      .expanded_o,
      .fault_o     (bad_bitmaps)
  );

  // The further on a fault is, the earlier is its job.
  assign fault_o = bad_bitmaps.valid ? bad_bitmaps : bad_length.valid ? bad_length : bad_index;
endmodule
