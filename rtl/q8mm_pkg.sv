// Types and constants that the modules of the core share.
//
// The core's words, from large to small:
//   queue    jobs that lie in memory as descriptors, and overlap as they run
//   job      one matmul y = x * w^T, with w N x K, x M x K and y M x N
//   tile     the part of y whose sums are on chip
//   chunk    the blocks along K that are on chip
//   panel    32 weight rows of a tile
//   pass     one panel times the tile's activations, over one chunk
//   segment  one row of y, one panel wide
//   stream   a job with no matmul, whose floats go row by row through the fused stages
//   step     one cycle of the array: Rows weight blocks times Cols activation blocks
// A "row" of the array is a row of w. A "column" is a row of x.
package q8mm_pkg;
  import q8mm_format_pkg::*;
  import q8mm_words_pkg::*;

  localparam int unsigned PanelRows = 32;
  localparam int unsigned AddrWidth = 48;
  localparam int unsigned MaxSize = 1 << 20;  // of M, N and K
  localparam int unsigned PageBytes = 4096;  // no AXI burst may cross one
  localparam int unsigned MostBursts = 64;  // in flight each way
  localparam int unsigned FloatBytes = 4;
  localparam int unsigned SegmentBytes = PanelRows * FloatBytes;

  localparam int unsigned WeightSlots = 4;
  localparam int unsigned ActivationSlots = 2;
  localparam int unsigned ResultSlots = 4;

  typedef logic [31:0] word_t;
  typedef word_t [PanelRows-1:0] segment_t;
  typedef logic [AddrWidth-1:0] addr_t;
  typedef logic [20:0] size_t;  // up to MaxSize
  typedef logic [9:0] rows_t;  // rows of one operand in a tile
  typedef logic [8:0] blocks_t;  // blocks in a chunk
  typedef logic [1:0] depth_t;  // how many times a chunk has been doubled
  typedef logic [6:0] lane_t;  // a byte of a beat
  typedef logic [13:0] row_bytes_t;  // bytes in one row of a chunk
  typedef logic [20:0] run_bytes_t;  // bytes in all rows of a chunk
  typedef logic [14:0] subtile_t;  // counts or names the Rows x Cols parts of a tile

  // ---------------------------------------------------------------- geometry

  // The most blocks of one of `formats` that can end in one beat.
  function automatic int unsigned per_beat(formats_t formats, int unsigned bus_bytes);
    return formats == 0 ? 1 : (bus_bytes + least_bytes(formats) - 1) / least_bytes(formats);
  endfunction

  // And the most bytes that they, or those of their activations, make together.
  function automatic int unsigned bytes_per_beat(formats_t formats, int unsigned bus_bytes);
    formats_t both = formats | activations(formats);
    bytes_per_beat = 0;
    for (int unsigned f = 0; f < $bits(formats_t); f++)
      if (both[f])
        bytes_per_beat = max(bytes_per_beat, per_beat(1 << f, bus_bytes) * 32'(describe(format_e'(f)).bytes));
  endfunction

  // How many blocks of superblocks must be unpacked in a cycle to keep up with the bus.
  function automatic int unsigned super_width(formats_t formats, int unsigned bus_bytes);
    int unsigned beats = least_bytes(supers(formats)) / bus_bytes;  // between two superblocks, at least
    if (!has_supers(formats)) return 1;
    if (beats == 0) return SuperBlocks * per_beat(supers(formats), bus_bytes);
    return 2 ** $clog2((SuperBlocks + beats - 1) / beats);
  endfunction

  // A tile of superblocks has nine sums for each output, and so is smaller.
  function automatic int unsigned super_tile_m(int unsigned tile_m, int unsigned cols);
    return max(tile_m / 2, cols);
  endfunction

  function automatic int unsigned super_tile_n(int unsigned tile_n);
    return tile_n >= 4 * PanelRows ? tile_n / 4 * 3 : tile_n;
  endfunction

  // How many counts of a buffer slot the blocks of one cycle can span. They skip one at the end of each
  // row, which for single blocks is every other block at worst.
  function automatic int unsigned spread(formats_t formats, int unsigned bus_bytes, int unsigned width);
    return max(per_beat(formats, bus_bytes) * 3 / 2, width + per_beat(supers(formats), bus_bytes) - 1);
  endfunction

  // ---------------------------------------------------------------- features

  typedef logic [Modes-1:0] modes_t;  // laid out as the mode register is
  localparam int unsigned ReduceBits = $bits(reduce_e), YFormatBits = $bits(y_format_e);

  // A feature's bit is that of its first field in the mode register. The queue has no field.
  localparam int unsigned FeatureQueue = 6;
  localparam int unsigned AllFeatures = (1 << ModeReduce + 1) - 1;

  // The bits that `mode` may have in a core with these features.
  function automatic modes_t modes_of(int unsigned features);
    modes_of = modes_t'(features & (1 << FeatureQueue) - 1);
    {modes_of[ModeMul], modes_of[ModeAddendColumn], modes_of[ModeFactorColumn]} = {3{features[ModeMul]}};
    {modes_of[ModeStream], modes_of[ModeYFormat+:YFormatBits]} = {1 + YFormatBits{features[ModeStream]}};
    {modes_of[ModeReduce+:ReduceBits], modes_of[ModeScale], modes_of[ModeExp]} = {ReduceBits + 2{features[ModeReduce]}};
  endfunction

  localparam modes_t AllModes = modes_of(AllFeatures);
  localparam modes_t FusedModes = AllModes & ~modes_t'(1 << ModeSparse);
  localparam modes_t StageModes = FusedModes & ~modes_t'(1 << ModeSums);

  function automatic reduce_e reduction(modes_t mode);
    return reduce_e'(mode >> ModeReduce);
  endfunction

  function automatic logic is_scan(modes_t mode);
    return reduction(mode) inside {ReduceSum, ReduceCumsum};
  endfunction

  // A row of y is one float.
  function automatic logic has_one_float(modes_t mode);
    return !(reduction(mode) inside {ReduceNone, ReduceCumsum});
  endfunction

  function automatic format_e y_format(modes_t mode);
    case (y_format_e'(mode >> ModeYFormat))
      YFormatQ81: return Q8_1;
      YFormatQ8K: return Q8_K;
      default: return Q8_0;
    endcase
  endfunction

  // Floats that the fused stages take in a cycle. Beside the array four keep up, but nothing hides a stream.
  function automatic int unsigned stage_lanes(modes_t features, int unsigned bus_bytes);
    int unsigned most = (features & 1 << ModeStream) != 0 && bus_bytes >= 64 ? 8 : 4;
    return bus_bytes / FloatBytes < most ? bus_bytes / FloatBytes : most;
  endfunction

  localparam int unsigned StreamSegments = SuperBlocks;  // in a pass of a stream

  // The float matrices that a job can read. A stream reads its floats as `sums`.
  typedef enum int unsigned {
    FromSums,
    FromAddend,
    FromFactor,
    Sources
  } source_e;

  // What goes with a segment of one of them.
  typedef struct packed {
    logic [4:0] last_word;
    logic       once;       // it serves a whole pass
    logic       stream;
    logic       ends_cols;  // it is the last for the array's columns
    logic       ends_pass;
    logic       ends_row;   // of a stream
    logic       ends_job;
  } note_t;

  // Their segments are read in lines of this many words, which is twice as fast as the bus brings them.
  function automatic int unsigned line_words(int unsigned bus_bytes);
    return 2 * bus_bytes < SegmentBytes ? 2 * bus_bytes / FloatBytes : PanelRows;
  endfunction

  // A read of the line that has `word`.
  typedef struct packed {
    logic       read;
    logic [4:0] word;
    logic       free;  // the segment is done with
  } floats_read_t;

  // A record of sparse weights holds this many neighbouring blocks of one row.
  localparam int unsigned RecordBlocks = 4;

  // How many of them are expanded in a cycle: about twice as many as the bus could bring if they were dense.
  function automatic int unsigned record_width(int unsigned bus_bytes);
    return bus_bytes >= 16 * RecordBlocks ? RecordBlocks : max(bus_bytes / 16, 1);
  endfunction

  typedef struct packed {
    logic       valid;
    logic [7:0] word;
    logic [3:0] strobe;
    word_t      data;
  } table_write_t;

  // ---------------------------------------------------------------- work

  typedef struct packed {
    addr_t addr;
    word_t stride;
  } matrix_t;

  // Tells apart the jobs that are under way: the low bits of a job's index.
  typedef logic [2:0] tag_t;

  typedef struct packed {
    logic valid;
    tag_t tag;
  } fault_t;

  typedef struct packed {
    matrix_t [Sources-1:0] floats;
    word_t   epsilon;
    word_t   w_size;     // in bytes, if the weights are sparse
    matrix_t w;
    matrix_t x;
    matrix_t y;
    size_t   m;
    size_t   n;
    size_t   blocks;     // K / 32, or 1 if K is 0
    modes_t  mode;
    format_e format;
    logic    no_blocks;  // K is 0: no operand is read, and the sums stay as they start
    tag_t    tag;
  } job_t;

  // The parts of the core that sleep unless a job under way needs them.
  typedef struct packed {
    logic sparse;
    logic supers;
  } needs_t;

  typedef struct packed {
    logic          is_super;
    logic          low;     // tiles are half as high
    depth_t        depth;
    blocks_t       chunk;   // before it is deepened
    blocks_t       least;   // of a chunk that is not a row's last
    logic          opens;   // with the least chunk
    stored_bytes_t w_size;
    stored_bytes_t x_size;
  } tiling_t;

  // The scheduler tells each stage of a pass in that stage's own terms.
  typedef enum int unsigned {
    ToLoad,
    ToCompute,
    ToStore,
    ToFloats,
    ToIndex,
    Consumers
  } consumer_e;

  // One operand's rows of a chunk.
  typedef struct packed {
    matrix_t    matrix;  // from the first of them
    rows_t      rows;
    row_bytes_t bytes;   // in each
    format_e    format;
  } strip_t;

  // The ways by which weights reach their buffer.
  typedef enum logic [1:0] {
    AsBlocks,
    AsSuperblocks,
    AsRecords
  } path_e;

  typedef struct packed {
    strip_t  w;
    strip_t  x;
    blocks_t stored;  // blocks or superblocks in each row
    depth_t  depth;
    path_e   path;
    logic    load_x;  // otherwise the activations are on chip already
    tag_t    tag;
  } load_pass_t;

  typedef struct packed {
    rows_t    rows;
    rows_t    cols;
    blocks_t  blocks;
    depth_t   depth;
    subtile_t subtiles;
    subtile_t first_sum;    // where the panel's sums start
    term_e    term;
    logic     seeded;
    logic     first_chunk;
    logic     last_chunk;
    logic     free_x;       // no later pass needs these activations
    logic     ends_job;     // if it is of the last chunk
  } compute_pass_t;

  // What happens to a job's results on their way out.
  typedef struct packed {
    modes_t mode;
    size_t  n;
    word_t  epsilon;
  } stages_t;

  // Only passes of the last chunk have one.
  typedef struct packed {
    matrix_t    y;           // the first segment, and the way to the next
    rows_t      last_segment;
    logic [7:0] bytes;       // in each segment
    logic [7:0] tail_bytes;  // but the last
    stages_t    stages;
    logic       ends_job;
  } store_pass_t;

  typedef struct packed {
    matrix_t [Sources-1:0] matrix;  // the first segment, and the way to the next
    logic [Sources-1:0]    read;
    logic [Sources-1:0]    column;     // a segment is one float
    rows_t                 last_segment;
    logic [4:0]            last_word;  // of each segment
    logic [4:0]            tail_word;  // but the last
    logic                  stream;
    logic                  ends_row;
    logic                  ends_job;
    tag_t                  tag;
  } floats_pass_t;

  typedef struct packed {
    addr_t   tensor;
    word_t   size;
    addr_t   entry;  // the pass's first, in the index
    rows_t   rows;
    blocks_t blocks;
    tag_t    tag;
  } index_pass_t;

  // Who gets the data of a read. The two low bits are its AXI ID.
  typedef enum logic [2:0] {
    ForBlocks  = 3'd0,
    ForFloats  = 3'd1,
    ForIndex   = 3'd2,
    ForRecords = 3'd3,
    ForQueue   = 3'd6
  } reader_e;

  typedef logic [2**$bits(reader_e)-1:0] readers_t;  // one bit for each

  typedef struct packed {
    reader_e reader;
    tag_t    tag;
  } owner_t;

  typedef struct packed {
    owner_t     owner;
    addr_t      addr;
    run_bytes_t bytes;
  } range_t;

  // Whole rows of a chunk that lie back to back in memory.
  typedef struct packed {
    lane_t      start;     // of the first block in its beat
    rows_t      last_row;
    blocks_t    stored;    // blocks or superblocks in each row
    depth_t     depth;
    format_e    format;
    logic       is_x;
    logic       last;      // of this operand in this pass
  } run_t;

  // Where a block belongs in a buffer slot.
  typedef struct packed {
    rows_t   row;
    blocks_t block;
  } place_t;

  // What a beat brought, apart from its blocks.
  typedef struct packed {
    rows_t   whole_rows;  // so far in this slot
    blocks_t blocks;      // in each row
    depth_t  depth;
    format_e format;
    logic    is_super;
    logic    is_x;
    logic    last;        // the slot is full
  } arrival_t;

  // Dense blocks of one record of sparse weights.
  typedef struct packed {
    logic     [RecordBlocks-1:0] valid;
    place_t                      place;    // of the first
    arrival_t                    arrival;
    block_t   [RecordBlocks-1:0] blocks;
  } expanded_t;

  // A read of one block from each of several rows of a buffer slot.
  typedef struct packed {
    place_t  place;   // of the first
    blocks_t blocks;  // in each row
    depth_t  depth;
  } lookup_t;

  // What to do with the products of a step.
  typedef struct packed {
    subtile_t   sum;
    logic [4:0] row;        // of the array's first row in the panel
    logic [4:0] last_col;   // of those that take part
    logic [4:0] turn;       // of the subtile in its round
    logic       first;      // the sums start here, at +0
    logic       seeded;     // or at their seeds
    logic       minimums;   // it is the step of a superblock's minimums, whose sums take the seeds
    logic       close;      // the sums are partial and complete, and are to be added up
    logic       open;       // and they are the first of those
    logic       finish;     // the outcome is a result
    logic       last_row;   // no subtile of these columns follows
    logic       ends_pass;  // and no other columns do
    logic       ends_job;   // and no other pass
  } step_t;

  // What a slot of results holds.
  typedef struct packed {
    logic [4:0] last_col;
    logic       ends_pass;
    logic       ends_job;
  } result_slot_t;

  // A read of a beat from a slot of results.
  typedef struct packed {
    logic       read;
    logic [4:0] col;
    logic [4:0] word;  // in the segment
    logic       free;  // the slot is done with
  } result_read_t;

  // Up to a beat of output. The pieces of one segment lie back to back and share its bursts.
  typedef struct packed {
    addr_t      addr;           // of the segment
    logic [7:0] bytes;
    logic [7:0] segment_bytes;
    logic       first;
    logic       last;
    logic       ends_job;       // the segment is its job's last
  } piece_t;

  // What the array does in a cycle.
  typedef enum logic [2:0] {
    Computing,
    AwaitingLoad,
    AwaitingStore,
    AwaitingSum,
    NoPass
  } activity_e;

  // How the jobs are going. Each event lasts one cycle.
  typedef struct packed {
    logic   quiet;        // no burst is offered or in flight
    logic   written;      // the oldest job's last write has been answered
    logic   write_error;  // in the oldest job
    fault_t read_error;
    fault_t bad_stream;
  } report_t;

  typedef logic [47:0] count_t;

  function automatic int unsigned max(int unsigned a, int unsigned b);
    return a > b ? a : b;
  endfunction

  function automatic logic oversize(word_t size);
    return size / MaxSize != 0 && size != MaxSize;
  endfunction

  // Whether an address with this high half is beyond the bus.
  function automatic logic too_high(word_t high_half);
    return high_half >> (AddrWidth - 32) != 0;
  endfunction

  // Bursts end at multiples of 2^this many beats: AXI allows 256 beats, within one page.
  function automatic int unsigned burst_span_shift(int unsigned bus_bytes);
    return PageBytes / bus_bytes < 256 ? $clog2(PageBytes / bus_bytes) : 8;
  endfunction

  // Bits in an index into `count` things.
  function automatic int unsigned index_width(int unsigned count);
    return max($clog2(count), 1);
  endfunction
endpackage
