// The scheduler's arithmetic for the matrices that are shaped like y: where each pass's segments lie.
//
// A matmul's pass has a segment in each of its rows of y. A stream's pass has neighbouring segments of
// one row. Latency 1 from offer_i.
module q8mm_segments
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned TileM = 128
) (
    input  logic               clk_i,
    input  logic               start_i,        // of a job
    input  job_t               job_i,
    input  logic               offer_i,        // of this pass:
    input  logic               half_panel_i,
    input  rows_t              width_i,        // floats in each of its rows of y
    input  rows_t              cols_i,
    input  logic         [1:0] halvings_i,     // of TileM, which give the height of its tile
    input  logic               first_chunk_i,
    input  logic               last_chunk_i,
    input  logic               ends_band_i,    // the next of its kind has other rows of y
    input  logic               last_band_i,
    output logic               stores_o,
    output logic               reads_o,
    output store_pass_t        store_o,
    output floats_pass_t       floats_o
);
  typedef logic [$bits(size_t)+1:0] offset_t;  // bytes along a row

  addr_t y_band_q;
  addr_t [Sources-1:0] band_q;
  offset_t y_offset_q, first_offset_q, last_offset_q;  // the latter of floats, in the first and the last chunk
  logic starts_row_q;

  logic streams;
  logic [Sources-1:0] read, column;
  logic [7:0] y_bytes_q, y_tail_q;  // of a whole segment of y, and of a superblock's extra one
  logic is_super_q;

  assign streams = job_i.mode[ModeStream];
  assign column = {job_i.mode[ModeFactorColumn], job_i.mode[ModeAddendColumn], 1'b0};
  assign read = {
    job_i.mode[ModeMul] && last_chunk_i,
    (job_i.mode[ModeAdd] || job_i.mode[ModeScale]) && last_chunk_i,
    (job_i.mode[ModeSums] || streams) && first_chunk_i
  };
  assign reads_o = read != 0;
  // The stages open only once the drain has a pass of their job, so a row's one float goes with its first.
  assign stores_o = last_chunk_i && (starts_row_q || !has_one_float(job_i.mode));

  // From one tile's first row to the next tile's.
  function automatic addr_t band(word_t stride);
    return streams ? addr_t'(stride) : addr_t'(stride) << $clog2(TileM) >> halvings_i;
  endfunction

  function automatic offset_t further(offset_t offset, logic [7:0] segment_bytes, logic [7:0] extra_bytes);
    if (ends_band_i) return '0;
    return offset + (streams ? offset_t'(32'(segment_bytes) * StreamSegments + 32'(extra_bytes)) : offset_t'(segment_bytes) >> half_panel_i);
  endfunction

  always_ff @(posedge clk_i)
    if (start_i) begin
      automatic logic is_super = y_format(job_i.mode) == Q8_K;
      y_band_q <= job_i.y.addr;
      for (int unsigned s = 0; s < Sources; s++) band_q[s] <= job_i.floats[s].addr;
      {y_offset_q, first_offset_q, last_offset_q} <= '0;
      starts_row_q <= 1'b1;
      is_super_q <= is_super;
      y_bytes_q <= !job_i.mode[ModeQuantize] ? 8'(SegmentBytes)
          : is_super ? 8'(BlockValues) : 8'(describe(y_format(job_i.mode)).bytes);
      y_tail_q <= is_super ? 8'(32'(describe(Q8_K).bytes) - SuperBlocks * BlockValues) : '0;
    end else if (offer_i) begin
      automatic logic [4:0] tail_word = 5'(width_i - 1'b1);
      automatic rows_t last_segment = streams ? (width_i - 1'b1) / rows_t'(PanelRows) : cols_i - 1'b1;
      automatic logic [7:0] tail_bytes = has_one_float(job_i.mode) ? 8'(FloatBytes) : is_super_q ? y_tail_q
          : job_i.mode[ModeQuantize] ? y_bytes_q : 8'((32'(tail_word) + 1) * FloatBytes);

      store_o <= '{
          y: '{y_band_q + addr_t'(y_offset_q), streams ? 32'(y_bytes_q) : job_i.y.stride},
          last_segment: has_one_float(job_i.mode) ? '0 : last_segment + rows_t'(is_super_q),
          bytes: streams ? y_bytes_q : tail_bytes,
          tail_bytes: tail_bytes,
          stages: '{mode: job_i.mode & StageModes, n: job_i.n, epsilon: job_i.epsilon},
          ends_job: last_band_i && (ends_band_i || has_one_float(job_i.mode))
      };

      for (int unsigned s = 0; s < Sources; s++) begin
        automatic offset_t offset = column[s] ? '0 : s == FromSums ? first_offset_q : last_offset_q;
        floats_o.matrix[s] <= '{
            addr: band_q[s] + addr_t'(offset),
            stride: !streams ? job_i.floats[s].stride : column[s] ? 0 : SegmentBytes
        };
        if (last_chunk_i && ends_band_i) band_q[s] <= band_q[s] + band(job_i.floats[s].stride);
      end
      {floats_o.read, floats_o.column, floats_o.last_segment} <= {read, column, last_segment};
      {floats_o.last_word, floats_o.tail_word} <= {streams ? 5'(PanelRows - 1) : tail_word, tail_word};
      {floats_o.stream, floats_o.ends_row, floats_o.ends_job} <= {streams, ends_band_i, ends_band_i && last_band_i};
      floats_o.tag <= job_i.tag;

      if (first_chunk_i) first_offset_q <= further(first_offset_q, 8'(SegmentBytes), '0);
      if (last_chunk_i) begin
        last_offset_q <= further(last_offset_q, 8'(SegmentBytes), '0);
        y_offset_q    <= further(y_offset_q, y_bytes_q, y_tail_q);
        starts_row_q  <= ends_band_i;
        if (ends_band_i) y_band_q <= y_band_q + band(job_i.y.stride);
      end
    end
endmodule
