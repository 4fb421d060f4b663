// Types and constants that the modules of the core share.
//
// The core's words, from large to small:
//   job      one matmul y = x * w^T, with w N x K, x M x K and y M x N
//   tile     the part of y whose sums are on chip
//   chunk    the blocks along K that are on chip
//   panel    32 weight rows of a tile
//   pass     one panel times the tile's activations, over one chunk
//   segment  one row of y, one panel wide
//   step     one cycle of the array: Rows weight blocks times Cols activation blocks
// A "row" of the array is a row of w. A "column" is a row of x.
package q8mm_pkg;
  import q8mm_format_pkg::*;
  import q8mm_words_pkg::*;

  localparam int unsigned PanelRows = 32;
  localparam int unsigned AddrWidth = 48;
  localparam int unsigned MaxSize = 1 << 20;  // of M, N and K
  localparam int unsigned PageBytes = 4096;  // no AXI burst may cross one
  localparam int unsigned FloatBytes = 4;
  localparam int unsigned SegmentBytes = PanelRows * FloatBytes;

  // Cycles from reading a sum to being able to read its successor.
  localparam int unsigned SumLatency = 8;

  localparam int unsigned WeightSlots = 4;
  localparam int unsigned ActivationSlots = 2;
  localparam int unsigned ResultSlots = 4;

  typedef logic [31:0] word_t;
  typedef word_t [PanelRows-1:0] segment_t;
  typedef logic [AddrWidth-1:0] addr_t;
  typedef logic [20:0] size_t;  // up to MaxSize
  typedef logic [9:0] rows_t;  // rows of one operand in a tile
  typedef logic [6:0] blocks_t;  // blocks in a chunk
  typedef logic [11:0] row_bytes_t;  // bytes in one row of a chunk
  typedef logic [20:0] run_bytes_t;  // bytes in all rows of a chunk
  typedef logic [14:0] panel_t;  // names the panels along N
  typedef logic [14:0] subtile_t;  // counts or names the Rows x Cols parts of a tile

  // ---------------------------------------------------------------- formats

  localparam formats_t OffsetFormats = 1 << Q4_1 | 1 << Q5_1;
  localparam formats_t NibbleFormats = 1 << Q4_0 | 1 << Q5_0 | OffsetFormats;
  localparam formats_t AllFormats = 1 << Q8_0 | NibbleFormats;

  localparam int unsigned MaxBlockBytes = 36;
  typedef logic [5:0] block_bytes_t;

  function automatic block_bytes_t block_bytes(format_e format);
    return block_bytes_t'(describe(format).bytes);
  endfunction

  // The most blocks of one of `formats` that can end in one beat.
  function automatic int unsigned blocks_per_beat(formats_t formats, int unsigned bus_bytes);
    int unsigned most = 1;
    for (int unsigned f = 0; f < $bits(formats_t); f++)
      if (formats[f]) while (most * block_bytes(format_e'(f)) < bus_bytes) most++;
    return most;
  endfunction

  // A block as it lies in memory, with its last byte at the top.
  typedef logic [8*MaxBlockBytes-1:0] raw_block_t;

  // A quant, sign-extended to the width of a product.
  typedef logic [15:0] quant_t;

  // ---------------------------------------------------------------- features

  typedef logic [Modes-1:0] features_t;  // laid out as the mode register is
  localparam features_t AllFeatures = '1;
  localparam features_t StageFeatures = 1 << ModeAdd | 1 << ModeRelu | 1 << ModeLookup | 1 << ModeQuantize;
  localparam features_t FusedFeatures = StageFeatures | 1 << ModeSums;

  // A record of sparse weights holds this many neighbouring blocks of one row.
  localparam int unsigned RecordBlocks = 4;

  typedef struct packed {
    logic       valid;
    logic [7:0] word;
    word_t      data;
  } table_write_t;

  // ---------------------------------------------------------------- work

  typedef struct packed {
    addr_t addr;
    word_t stride;
  } matrix_t;

  typedef struct packed {
    matrix_t   sums;
    matrix_t   addend;
    word_t     w_size;    // in bytes, if the weights are sparse
    matrix_t   w;
    matrix_t   x;
    matrix_t   y;
    size_t     m;
    size_t     n;
    size_t     blocks;    // K / 32, or 1 if K is 0
    features_t mode;
    format_e   w_format;
    format_e   x_format;
    logic      no_blocks; // K is 0: no operand is read, and the sums stay as they start
  } job_t;

  // Why a job does not run.
  typedef struct packed {
    logic bad_size;
    logic bad_address;
    logic bad_format;
    logic bad_mode;
    logic empty;
  } verdict_t;

  typedef struct packed {
    addr_t      w_addr;
    addr_t      x_addr;
    row_bytes_t w_bytes;
    row_bytes_t x_bytes;
    logic       load_x;   // otherwise the activations are on chip already
  } pass_load_t;

  typedef struct packed {
    subtile_t subtiles;
    subtile_t first_sum;    // where the panel's sums start
    logic     first_chunk;
    logic     last_chunk;
    logic     free_x;       // no later pass needs these activations
  } pass_compute_t;

  typedef struct packed {
    panel_t panel;
    logic   ends_band;  // the next pass of this kind has other rows of y
    logic   ends_job;
  } pass_store_t;

  typedef struct packed {
    rows_t         rows;
    rows_t         cols;
    blocks_t       blocks;
    pass_load_t    load;
    pass_compute_t compute;
    pass_store_t   store;
  } pass_t;

  // The AXI ID of a read says who gets its data.
  typedef enum logic [1:0] {
    BlocksId,
    FloatsId,
    IndexId,
    RecordsId
  } read_id_e;

  typedef struct packed {
    read_id_e   id;
    addr_t      addr;
    run_bytes_t bytes;
  } range_t;

  // Whole rows of a chunk that lie back to back in memory.
  typedef struct packed {
    logic [6:0] start;    // of the first block in its beat
    rows_t      last_row;
    blocks_t    blocks;   // in each row
    logic       is_x;
    logic       last;     // of this operand in this pass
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
    logic    is_x;
    logic    last;        // the slot is full
  } arrival_t;

  // The dense blocks of one record of sparse weights.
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
  } step_t;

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
  } piece_t;

  // What the array does in a cycle.
  typedef enum logic [2:0] {
    Computing,
    AwaitingLoad,
    AwaitingStore,
    AwaitingSum,
    NoPass
  } activity_e;

  // How a job is going. Its errors stay raised until it ends.
  typedef struct packed {
    activity_e activity;
    logic      read_beat;
    logic      write_beat;
    logic      stored;        // the last result has gone to the writer
    logic      reads_quiet;   // nothing is offered or in flight
    logic      writes_quiet;
    logic      read_error;
    logic      write_error;
    logic      bad_stream;
  } report_t;

  typedef logic [47:0] count_t;

  function automatic int unsigned max(int unsigned a, int unsigned b);
    return a > b ? a : b;
  endfunction

  // Bursts end at multiples of 2^this many beats: AXI allows 256 beats, within one page.
  function automatic int unsigned burst_span_shift(int unsigned bus_bytes);
    return PageBytes / bus_bytes < 256 ? $clog2(PageBytes / bus_bytes) : 8;
  endfunction

  // By shifts and adds, so that synthesis spends no multiplier on it.
  function automatic word_t times(word_t value, logic [5:0] factor);
    times = '0;
    for (int unsigned b = 0; b < $bits(factor); b++) if (factor[b]) times += value << b;
  endfunction

  // Bits in an index into `count` things.
  function automatic int unsigned index_width(int unsigned count);
    return max($clog2(count), 1);
  endfunction
endpackage
