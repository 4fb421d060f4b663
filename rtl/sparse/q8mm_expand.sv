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
  localparam int unsigned Eights = BlockValues / 8, Lanes = Width * Eights, StepBytes = Width * BlockValues;

  typedef logic [63:0] eight_t;  // bytes; they are handled together, which simulates quickly
  localparam eight_t LowBytes = {4{16'h00ff}}, Pairs = {4{16'h0001}};  // of each pair, its first byte and bit

  // Each byte comes from the row a, b, c or d that the bits `high` and `low` name, or from the next if it
  // has `wrapped`. All three are masks.
  function automatic eight_t choose(eight_t a, b, c, d, high, low, wrapped);
    eight_t odd = low ^ wrapped, upper = high ^ low & wrapped;
    return (a & ~odd | b & odd) & ~upper | (c & ~odd | d & odd) & upper;
  endfunction

  // A mask of the bytes of the e-th eight that lie before byte `start`.
  function automatic eight_t ahead_of(int unsigned start, e);
    return start / 8 == e ? ~(eight_t'('1) << 8 * (start % 8)) : {64{start / 8 > e}};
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

  // The step's quants lie within one half of the line's length, so the halves fold into one.
  eight_t [1:0][Lanes-1:0] line;

  q8mm_ring #(
      .BusBytes (BusBytes),
      .LineBytes(2 * StepBytes),
      .BankBytes(BusBytes)
  ) u_ring (
      .clk_i,
      .valid_i(beat_valid_i),
      .to_i   (tail_i),
      .beat_i,
      .from_i (starts_q[0]),
      .line_o (line)
  );

  // Lane b * Eights + e has the e-th eight elements of block b.
  typedef struct {
    eight_t bytes[Lanes];
    eight_t starts[Lanes];  // where in them its quants start; after the split, those of each pair
    eight_t bitmap[Lanes];
  } lanes_t;

  lanes_t fetched_q, split_q;

  task automatic fetch();
    eight_t folded[Lanes];
    begin
      /*verilator unroll_full*/
      for (int unsigned l = 0; l < Lanes; l++) begin
        eight_t upper = ahead_of(32'(starts_q[0]) % StepBytes, l) ^ {64{starts_q[0][$clog2(StepBytes)]}};
        folded[l] = line[0][l] & ~upper | line[1][l] & upper;
      end
      /*verilator unroll_full*/
      for (int unsigned l = 0; l < Lanes; l++) begin
        position_t start = starts_q[l/Eights];
        fetched_q.bytes[l] <= choose(
            folded[l%Eights], folded[(Eights+l%Eights)%Lanes], folded[(2*Eights+l%Eights)%Lanes], folded[(3*Eights+l%Eights)%Lanes],
            {64{start[6]}}, {64{start[5]}}, ahead_of(32'(start) % BlockValues, l % Eights)
        );
        fetched_q.starts[l] <= eight_t'(5'(5'(start) + 5'(counted_q[l/Eights][l%Eights])));
        fetched_q.bitmap[l] <= eight_t'(record_q[Fetch].header.bitmaps[l/Eights][8*(l%Eights)+:8]);
      end
    end
  endtask

  always_ff @(posedge clk_i) if (step_q[Fetch] != 0) fetch();

  // Bits 2p of the bitmap, each in the lowest bit of pair p.
  function automatic eight_t by_pair(eight_t bitmap);
    return (bitmap | bitmap << 14 | bitmap << 28 | bitmap << 42) & Pairs;
  endfunction

  // Where the quants of the next pair start.
  function automatic eight_t after_pair(eight_t start, bitmap);
    return start + (bitmap & 1) + (bitmap >> 1 & 1) & 7;
  endfunction

  task automatic split();
    for (int unsigned b = 0; b < Width; b++) begin
      eight_t first = fetched_q.bytes[Eights*b], second = fetched_q.bytes[Eights*b+1];
      eight_t third = fetched_q.bytes[Eights*b+2], fourth = fetched_q.bytes[Eights*b+3];
      for (int unsigned l = Eights * b; l < Eights * b + Eights; l++) begin
        int unsigned start = 32'(fetched_q.starts[l]);
        split_q.bytes[l] <= choose(first, second, third, fourth, {64{start[4]}}, {64{start[3]}}, ahead_of(start % 8, 0));
      end
    end
    for (int unsigned l = 0; l < Lanes; l++) begin
      eight_t bitmap = fetched_q.bitmap[l], first = fetched_q.starts[l] & 7, second = after_pair(first, bitmap);
      eight_t third = after_pair(second, bitmap >> 2), fourth = after_pair(third, bitmap >> 4);
      split_q.starts[l] <= first | second << 16 | third << 32 | fourth << 48;
      split_q.bitmap[l] <= bitmap;
    end
  endtask

  always_ff @(posedge clk_i) if (step_q[Split] != 0) split();

  // The lowest bit of each pair, in all of its first byte.
  function automatic eight_t filled(eight_t bits);
    eight_t twice = bits & Pairs | (bits & Pairs) << 1, nibble = twice | twice << 2;
    return nibble | nibble << 4;
  endfunction

  function automatic eight_t both(eight_t low_bytes);
    return low_bytes | low_bytes << 8;
  endfunction

  function automatic eight_t repeated(eight_t bytes);
    eight_t twice = bytes & 'hffff | (bytes & 'hffff) << 16;
    return twice | twice << 32;
  endfunction

  typedef struct {eight_t of[Lanes];} quants_t;

  quants_t quants_q;

  task automatic spread();
    for (int unsigned l = 0; l < Lanes; l++) begin
      eight_t bytes = split_q.bytes[l], starts = split_q.starts[l], bitmap = split_q.bitmap[l];
      eight_t has_low = filled(by_pair(bitmap)), has_high = filled(by_pair(bitmap >> 1)) << 8;
      eight_t odd = filled(starts), swap = both(odd) ^ (~has_low << 8 & ~LowBytes);
      eight_t pairs = choose(repeated(bytes), repeated(bytes >> 16), repeated(bytes >> 32), repeated(bytes >> 48),
                             both(filled(starts >> 2)), both(filled(starts >> 1)), odd);
      eight_t swapped = pairs >> 8 & LowBytes | pairs << 8 & ~LowBytes;
      quants_q.of[l] <= (pairs & ~swap | swapped & swap) & (has_low | has_high);
    end
  endtask

  always_ff @(posedge clk_i) if (step_q[Spread] != 0) spread();

  block_t [Width-1:0] blocks;

  for (genvar b = 0; b < Width; b++) begin : g_block
    logic [15:0] scale_q;

    always_ff @(posedge clk_i) scale_q <= record_q[Spread].header.scales[b];
    assign blocks[b] = '{
            quants: {quants_q.of[Eights*b+3], quants_q.of[Eights*b+2], quants_q.of[Eights*b+1], quants_q.of[Eights*b]},
            offset: '0,
            scale: scale_q
        };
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
