// The layout of bitmap-sparse Q8_0 weights. docs/sparse.md describes it in full.
package q8mm_sparse_pkg;
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;

  // The quants that are not zero follow it.
  typedef struct packed {
    word_t [RecordBlocks-1:0]       bitmaps;
    logic  [RecordBlocks-1:0][15:0] scales;
    logic  [15:0]                   bytes;  // of the whole record, which is even
  } header_t;

  localparam int unsigned HeaderBytes = $bits(header_t) / 8;
  localparam int unsigned RecordBytes = HeaderBytes + RecordBlocks * BlockValues;  // at most

  // The records of one pass.
  typedef struct packed {
    logic [6:0] start;  // of the first in its beat
    run_bytes_t bytes;
    rows_t      rows;
    blocks_t    blocks;
    tag_t       tag;
  } stretch_t;

  // Counts the bytes of all stretches, far enough to tell ahead from behind in the largest ring.
  typedef logic [12:0] position_t;

  // A record that has arrived whole.
  typedef struct packed {
    logic [RecordBlocks-1:0] valid;   // the blocks that its row has
    header_t                 header;
    position_t               at;
    place_t                  place;   // of the first block
    blocks_t                 blocks;  // in each row
    logic                    last;    // of its stretch
    tag_t                    tag;
  } record_t;

  // From the cycle in which a record is found to be whole, to that in which its first quants are read.
  localparam int unsigned FetchLatency = 4;

  function automatic int unsigned ring_bytes(int unsigned bus_bytes);
    return 16 * BlockValues * record_width(bus_bytes);
  endfunction
endpackage
