// The layout of bitmap-sparse Q8_0 weights. docs/sparse.md describes it in full.
package q8mm_sparse_pkg;
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;

  typedef struct packed {
    word_t [RecordBlocks-1:0]       bitmaps;
    logic  [RecordBlocks-1:0][15:0] scales;
    logic  [15:0]                   bytes;  // of the whole record, which is even
  } header_t;

  typedef struct packed {
    logic [RecordBlocks*BlockValues-1:0][7:0] quants;  // those that are not zero, and then other data
    header_t header;
  } record_t;

  localparam int unsigned HeaderBytes = $bits(header_t) / 8;
  localparam int unsigned RecordBytes = $bits(record_t) / 8;  // at most

  // The records of one pass.
  typedef struct packed {
    logic [6:0] start;  // of the first in its beat
    run_bytes_t bytes;
    rows_t      rows;
    blocks_t    blocks;
    tag_t       tag;
  } stretch_t;
endpackage
