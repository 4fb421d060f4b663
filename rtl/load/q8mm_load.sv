// The load stage: asks for the operands of each pass, and gives them out as unpacked blocks.
//
//   passes -> fetch -> ranges         beats -> window -------------------> unpack w, unpack x
//               |                       |                                    ^
//               +---> runs -> aligner   +---> window -> superblocks ---------+
//
// Room is reserved before each request, so nothing here holds back read data.
module q8mm_load
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64,
    parameter int unsigned Width = 8,
    parameter formats_t Formats = AllFormats,
    parameter bit Sparse = 1'b1,
    localparam int unsigned Supers = per_beat(supers(Formats), BusBytes)
) (
    input  logic                       clk_i,
    input  logic                       reads_clk_i,   // may stop unless working_o is high, a slot fills or a range is taken
    input  logic                       supers_clk_i,  // may stop unless a job has superblocks
    input  logic                       rst_ni,
    output logic                       working_o,
    // The scheduler
    input  logic                       pass_valid_i,
    output logic                       pass_ready_o,
    input  load_pass_t                 pass_i,
    // The reader
    output logic                       range_valid_o,
    input  logic                       range_ready_i,
    output range_t                     range_o,
    input  logic                       bus_valid_i,
    input  logic      [8*BusBytes-1:0] bus_i,
    // Sparse weights
    output logic                       records_o,
    input  expanded_t                  expanded_i,
    // Operand buffers
    input  logic                       w_vacant_i,
    output logic                       w_reserve_o,
    output logic                       w_double_o,    // the next pass takes two slots
    output logic      [     Width-1:0] w_valid_o,
    output batch_t                     w_block_o,
    output place_t                     w_place_o [ Width],
    output arrival_t                   w_arrival_o,
    output w_header_t                  w_header_o[Supers],
    input  logic                       x_vacant_i,
    output logic                       x_reserve_o,
    output logic      [     Width-1:0] x_valid_o,
    output batch_t                     x_block_o,
    output place_t                     x_place_o [ Width],
    output arrival_t                   x_arrival_o,
    output x_header_t                  x_header_o[Supers]
);
  // Enough runs of one beat each to cover the latency of memory.
  localparam int unsigned RunsInFlight = 32;
  localparam formats_t Singles = Formats & ~supers(Formats);
  localparam int unsigned RawWidth = per_beat(Singles, BusBytes);
  localparam int unsigned RawBytes = bytes_per_beat(Singles, BusBytes);
  localparam int unsigned XWidth = per_beat(activations(Singles), BusBytes);
  localparam int unsigned SuperWidth = super_width(Formats, BusBytes);

  logic fetching, range_valid, runs_ready;
  run_t range_run;

  q8mm_fetch #(
      .BusBytes(BusBytes)
  ) u_fetch (
      .clk_i     (reads_clk_i),
      .rst_ni,
      .working_o (fetching),
      .valid_i   (pass_valid_i),
      .ready_o   (pass_ready_o),
      .pass_i,
      .w_vacant_i,
      .x_vacant_i,
      .w_reserve_o,
      .x_reserve_o,
      .w_filled_i(w_valid_o[0] && w_arrival_o.last),
      .x_filled_i(x_valid_o[0] && x_arrival_o.last),
      .records_o,
      .valid_o   (range_valid),
      .ready_i   (range_ready_i && runs_ready),
      .range_o,
      .run_o     (range_run)
  );

  assign w_double_o = pass_i.depth != 0;
  assign range_valid_o = range_valid && runs_ready;

  logic run_valid, run_ready;
  run_t run;

  q8mm_fifo #(
      .data_t(run_t),
      .Depth (RunsInFlight)
  ) u_runs (
      .clk_i  (reads_clk_i),
      .rst_ni,
      .valid_i(range_valid && range_ready_i),
      .ready_o(runs_ready),
      .data_i (range_run),
      .valid_o(run_valid),
      .ready_i(run_ready),
      .data_o (run)
  );

  assign working_o = fetching || run_valid && run_ready;

  logic beat_valid_q, is_super, unused_ends;
  logic [RawWidth-1:0] ends, valid;
  lane_t last[RawWidth];
  place_t place[RawWidth];
  arrival_t arrival;
  stored_bytes_t size;
  logic [8*RawBytes-1:0] raw;

  always_ff @(posedge clk_i) beat_valid_q <= rst_ni && bus_valid_i;

  q8mm_aligner #(
      .BusBytes(BusBytes),
      .Width   (RawWidth),
      .Formats (Formats)
  ) u_aligner (
      .clk_i,
      .rst_ni,
      .run_valid_i(run_valid),
      .run_ready_o(run_ready),
      .run_i      (run),
      .valid_i    (beat_valid_q),
      .ends_o     (ends),
      .last_o     (last),
      .size_o     (size),
      .is_super_o (is_super),
      .valid_o    (valid),
      .place_o    (place),
      .arrival_o  (arrival)
  );

  assign unused_ends = ^ends;

  // A beat's blocks lie back to back, so one cut from the start of the first holds them all.
  localparam int unsigned Kept = (most_bytes(Singles) + 2) / FloatBytes * FloatBytes;
  localparam int unsigned Reach = Kept + BusBytes - least_bytes(Singles) + 1;

  q8mm_window #(
      .BusBytes(BusBytes),
      .Kept    (Kept),
      .Reach   (Reach),
      .Grain   (grain(Singles)),
      .Bytes   (RawBytes)
  ) u_window (
      .clk_i,
      .valid_i(bus_valid_i),
      .beat_i (bus_i),
      .cut_i  (ends[0] && !is_super),
      .from_i ($clog2(Reach)'(Kept + 32'(last[0]) % BusBytes + 1 - 32'(size))),
      .bytes_o(raw)
  );

  logic [SuperWidth-1:0] super_valid;
  batch_t super_block;
  place_t super_place[SuperWidth];
  arrival_t super_arrival;

  if (has_supers(Formats)) begin : g_supers
    localparam int unsigned Bytes = most_bytes(supers(Formats));
    localparam int unsigned Grain = grain(supers(Formats));
    logic [Supers-1:0][8*Bytes-1:0] whole;
    logic [Supers-1:0][$clog2(BusBytes)-1:0] whole_last;
    place_t whole_place[Supers];

    for (genvar s = 0; s < Supers; s++) begin : g_super
      assign {whole_last[s], whole_place[s]} = {$clog2(BusBytes)'(last[s]), place[s]};
    end

    // A superblock is cut so that its last byte is at the top, which takes the fewest shifts.
    q8mm_window #(
        .BusBytes(BusBytes),
        .Kept    (Bytes - Grain),
        .Reach   (BusBytes),
        .Grain   (Grain),
        .Bytes   (Bytes),
        .Width   (Supers)
    ) u_window (
        .clk_i  (supers_clk_i),
        .valid_i(bus_valid_i),
        .beat_i (bus_i),
        .cut_i  (is_super ? ends[Supers-1:0] : '0),
        .from_i (whole_last),
        .bytes_o(whole)
    );

    q8mm_superblocks #(
        .Width  (SuperWidth),
        .Formats(Formats)
    ) u_superblocks (
        .clk_i    (supers_clk_i),
        .rst_ni,
        .valid_i  (arrival.is_super ? valid[Supers-1:0] : '0),
        .raw_i    (whole),
        .place_i  (whole_place),
        .arrival_i(arrival),
        .valid_o  (super_valid),
        .block_o  (super_block),
        .place_o  (super_place),
        .arrival_o(super_arrival),
        .w_header_o,
        .x_header_o
    );
  end else begin : g_no_supers
    logic unused;
    assign unused = supers_clk_i;
    assign {super_valid, super_block.of[0], super_place[0], super_arrival, w_header_o[0], x_header_o[0]} = '0;
  end

  q8mm_unpack #(
      .Width     (Width),
      .RawWidth  (RawWidth),
      .RawBytes  (RawBytes),
      .SuperWidth(SuperWidth),
      .Formats   (Formats),
      .Sparse    (Sparse)
  ) u_unpack_w (
      .clk_i,
      .rst_ni,
      .raw_valid_i    (arrival.is_x || arrival.is_super ? '0 : valid),
      .raw_i          (raw),
      .raw_place_i    (place),
      .raw_arrival_i  (arrival),
      .super_valid_i  (super_arrival.is_x ? '0 : super_valid),
      .super_i        (super_block),
      .super_place_i  (super_place),
      .super_arrival_i(super_arrival),
      .expanded_i,
      .valid_o        (w_valid_o),
      .block_o        (w_block_o),
      .place_o        (w_place_o),
      .arrival_o      (w_arrival_o)
  );

  q8mm_unpack #(
      .Width     (Width),
      .RawWidth  (XWidth),
      .Places    (RawWidth),
      .RawBytes  (RawBytes),
      .SuperWidth(SuperWidth),
      .Formats   (activations(Formats))
  ) u_unpack_x (
      .clk_i,
      .rst_ni,
      .raw_valid_i    (arrival.is_x && !arrival.is_super ? valid[XWidth-1:0] : '0),
      .raw_i          (raw),
      .raw_place_i    (place),
      .raw_arrival_i  (arrival),
      .super_valid_i  (super_arrival.is_x ? super_valid : '0),
      .super_i        (super_block),
      .super_place_i  (super_place),
      .super_arrival_i(super_arrival),
      .expanded_i     ('0),
      .valid_o        (x_valid_o),
      .block_o        (x_block_o),
      .place_o        (x_place_o),
      .arrival_o      (x_arrival_o)
  );
endmodule
