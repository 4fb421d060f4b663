// Turns each record into the dense blocks that it stands for, record_width of them in a step.
//
// The quants of any n neighbouring elements lie side by side in the record, so their positions differ
// mod n. Each stage keeps them by that remainder, for a quarter as many elements as the stage before.
// That takes a choice of one in four for each byte, where a shifter would take many more.
//
//   Stage   Does
//   step    Holds the record, with the step's blocks first
//   count   Counts each block's quants, up to each eighth element
//   locate  Finds where each block's quants start
//   fetch   Takes them from the ring
//   split   Takes those of each eight elements
//   spread  Takes those of each two, and opens gaps for the zeros
//
// A step every cycle, no backpressure. A record whose bitmaps do not agree with its length is a fault.
`include "q8mm_assert.svh"

module q8mm_expand
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_sparse_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic                       clk_i,
    input  logic                       rst_ni,
    input  logic                       beat_valid_i,
    input  logic      [8*BusBytes-1:0] beat_i,
    input  position_t                  tail_i,
    input  record_t                    record_i,
    output expanded_t                  expanded_o,
    output fault_t                     fault_o
);
  // Stage s works on record_q[s].
  typedef enum {
    Count,
    Locate,
    Fetch = FetchLatency - 2,
    Split,
    Spread
  } stage_e;

  localparam int unsigned Width = record_width(BusBytes), Steps = RecordBlocks / Width;
  localparam int unsigned Eights = BlockValues / 8;

  typedef logic [63:0] eight_t;  // bytes; they are handled together, which simulates quickly
  localparam eight_t LowBytes = {4{16'h00ff}};  // of each pair

  // Each byte comes from the row a, b, c or d that the bits `high` and `low` name, or from the next if it
  // has `wrapped`. All three are masks.
  function automatic eight_t choose(eight_t a, b, c, d, high, low, wrapped);
    eight_t odd = low ^ wrapped, upper = high ^ low & wrapped;
    return (a & ~odd | b & odd) & ~upper | (c & ~odd | d & odd) & upper;
  endfunction

  // A mask of the bytes of the e-th eight that lie before byte `start`.
  function automatic eight_t ahead_of(logic [4:0] start, logic [1:0] e);
    return start[4:3] == e ? ~(eight_t'('1) << {start[2:0], 3'b0}) : {64{start[4:3] > e}};
  endfunction

  function automatic eight_t by_pair(logic [3:0] bits);
    return {{16{bits[3]}}, {16{bits[2]}}, {16{bits[1]}}, {16{bits[0]}}};
  endfunction

  record_t record_q[Spread+1];
  logic [Spread:Count][Steps-1:0] step_q;  // one-hot

  always_ff @(posedge clk_i) begin : step
    step_q <= rst_ni ? {step_q[Split:Count], Steps'({step_q[Count], record_i.valid[0]})} : '0;
    /*verilator unroll_full*/
    for (int unsigned s = Locate; s <= Spread; s++) record_q[s] <= record_q[s-1];
    if (Steps == 1 || record_i.valid[0]) begin
      if (rst_ni) `Q8MM_ASSERT(Steps'(step_q[Count] << 1) == 0, "a record came before the last was expanded")
      record_q[Count] <= record_i;
    end else begin
      record_q[Count].valid          <= record_q[Count].valid >> Width;
      record_q[Count].header.bitmaps <= record_q[Count].header.bitmaps >> 32 * Width;
      record_q[Count].header.scales  <= record_q[Count].header.scales >> 16 * Width;
      record_q[Count].place.block    <= record_q[Count].place.block + blocks_t'(Width);
    end
  end

  logic [Width-1:0][Eights:0][5:0] counts_q, counted_q;

  always_ff @(posedge clk_i)
    if (step_q[Count] != 0) begin : count
      /*verilator unroll_full*/
      for (int unsigned b = 0; b < Width; b++) begin
        automatic logic [Eights:0][5:0] counts = '0;
        /*verilator unroll_full*/
        for (int unsigned e = 0; e < Eights; e++) begin
          counts[e+1] = counts[e] + 6'($countones(record_q[Count].header.bitmaps[b][8*e+:8]));
        end
        counts_q[b] <= counts;
      end
    end

  position_t [Width:0] starts_q;  // the last is where the step's quants end

  always_ff @(posedge clk_i)
    if (step_q[Locate] != 0) begin : locate
      automatic position_t [Width:0] starts;
      starts[0] = Steps == 1 || step_q[Locate][0] ? record_q[Locate].at + position_t'(HeaderBytes) : starts_q[Width];
      /*verilator unroll_full*/
      for (int unsigned b = 0; b < Width; b++) begin
        starts[b+1] = starts[b] + position_t'(counts_q[b][Eights]);
      end
      {starts_q, counted_q} <= {starts, counts_q};
    end

  always_ff @(posedge clk_i) begin : check
    automatic position_t spare = record_q[Fetch].at + position_t'(record_q[Fetch].header.bytes[7:0]) - starts_q[Width];
    fault_o <= '{valid: rst_ni && step_q[Fetch][Steps-1] && spare > 1, tag: record_q[Fetch].tag};
  end

  eight_t [Width-1:0][Eights-1:0] line;

  q8mm_ring #(
      .BusBytes (BusBytes),
      .LineBytes(Width * BlockValues),
      .Grain    (Steps == 1 ? 2 : 1)
  ) u_ring (
      .clk_i,
      .valid_i(beat_valid_i),
      .to_i   (tail_i),
      .beat_i,
      .from_i (starts_q[0]),
      .line_o (line)
  );

  block_t [Width-1:0] blocks;

  for (genvar b = 0; b < Width; b++) begin : g_block
    eight_t [Eights-1:0] block_q, quants_q;
    logic [15:0] scale_q;

    for (genvar e = 0; e < Eights; e++) begin : g_eight
      logic [4:0] start_q;
      eight_t eight_q;
      logic [2:0][3:0] pair_starts_q;  // each bit, of each pair

      always_ff @(posedge clk_i)
        if (step_q[Fetch] != 0) begin : fetch
          block_q[e] <= choose(line[0][e], line[1%Width][e], line[2%Width][e], line[3%Width][e],
                               {64{starts_q[b][6]}}, {64{starts_q[b][5]}}, ahead_of(starts_q[b][4:0], 2'(e)));
          start_q    <= 5'(starts_q[b]) + 5'(counted_q[b][e]);
        end

      always_ff @(posedge clk_i)
        if (step_q[Split] != 0) begin : split
          automatic logic [7:0] bitmap = record_q[Split].header.bitmaps[b][8*e+:8];
          automatic logic [2:0] start = start_q[2:0];
          eight_q <= choose(block_q[0], block_q[1], block_q[2], block_q[3],
                            {64{start_q[4]}}, {64{start_q[3]}}, ahead_of(5'(start), '0));
          /*verilator unroll_full*/
          for (int unsigned p = 0; p < 4; p++) begin
            {pair_starts_q[2][p], pair_starts_q[1][p], pair_starts_q[0][p]} <= start;
            start += 3'(bitmap[2*p]) + 3'(bitmap[2*p+1]);
          end
        end

      always_ff @(posedge clk_i)
        if (step_q[Spread] != 0) begin : spread
          automatic logic [7:0] bitmap = record_q[Spread].header.bitmaps[b][8*e+:8];
          automatic eight_t has_low = by_pair({bitmap[6], bitmap[4], bitmap[2], bitmap[0]}) & LowBytes;
          automatic eight_t has_high = by_pair({bitmap[7], bitmap[5], bitmap[3], bitmap[1]}) & ~LowBytes;
          automatic eight_t odd = by_pair(pair_starts_q[0]), swap = odd ^ (~has_low << 8 & ~LowBytes);
          automatic eight_t pairs = choose(
              {4{eight_q[15:0]}}, {4{eight_q[31:16]}}, {4{eight_q[47:32]}}, {4{eight_q[63:48]}},
              by_pair(pair_starts_q[2]), by_pair(pair_starts_q[1]), odd & LowBytes
          );
          automatic eight_t swapped = pairs >> 8 & LowBytes | pairs << 8 & ~LowBytes;
          quants_q[e] <= (pairs & ~swap | swapped & swap) & (has_low | has_high);
        end
    end

    always_ff @(posedge clk_i) scale_q <= record_q[Spread].header.scales[b];
    assign blocks[b] = '{quants: quants_q, offset: '0, scale: scale_q};
  end

  logic [Width-1:0] valid_q;
  place_t place_q;
  arrival_t arrival_q;

  assign expanded_o = '{
          valid: RecordBlocks'(valid_q),
          place: place_q,
          arrival: arrival_q,
          blocks: $bits(expanded_o.blocks)'(blocks)
      };

  always_ff @(posedge clk_i) begin
    automatic logic last = record_q[Spread].last && record_q[Spread].valid >> Width == 0;
    valid_q   <= rst_ni && step_q[Spread] != 0 ? Width'(record_q[Spread].valid) : '0;
    place_q   <= record_q[Spread].place;
    arrival_q <= '{blocks: record_q[Spread].blocks, format: Q8_0, last: last, default: '0};
  end
endmodule
