// Cuts each job into passes. All tiling policy is here and in q8mm_tiling; the other stages do as each
// pass says.
//
// Loops, outermost first: tile along M, tile along N, chunk, panel. Chunks come in order, which
// keeps ggml's order of addition. A job stays on offer until its last pass has been made. Each pass
// is offered to the stages that it concerns, and the next comes a few cycles after all have taken it.
// A stream's tile is one pass, of a few segments of one row.
`include "q8mm_assert.svh"

module q8mm_scheduler
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_words_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned BusBytes = 64,
    parameter int unsigned TileM = 128,
    parameter int unsigned TileN = 128,
    parameter int unsigned ChunkBlocks = 32,
    parameter int unsigned MostDepth = 2
) (
    input  logic                          clk_i,
    input  logic                          rst_ni,
    output logic                          working_o,  // otherwise nothing changes in this cycle
    input  logic                          valid_i,
    output logic                          ready_o,
    input  job_t                          job_i,
    input  logic                          alone_i,  // the array has no other job to work on
    output logic          [Consumers-1:0] valid_o,
    input  logic          [Consumers-1:0] ready_i,
    output load_pass_t                    load_o,
    output compute_pass_t                 compute_o,
    output store_pass_t                   store_o,
    output floats_pass_t                  floats_o,
    output index_pass_t                   index_o
);
  localparam int unsigned PanelSums = PanelRows / Rows * (TileM / Cols);
  localparam int unsigned SuperTileN = super_tile_n(TileN);
  localparam int unsigned StreamFloats = StreamSegments * PanelRows;
  localparam bit CanWiden = 2 * TileN < 2 ** $bits(rows_t);

  // A tile or chunk is whole, or half of one if that keeps the next from being a sliver, whose
  // loads or stores would outlast its steps.
  typedef enum logic [1:0] {
    Whole,
    Half,
    Rest
  } cut_e;

  function automatic cut_e cut(size_t left, int unsigned whole, int unsigned least);
    if (32'(left) <= whole) return Rest;
    return whole > least && 32'(left) < whole + whole / 2 ? Half : Whole;
  endfunction

  function automatic rows_t extent(cut_e how, rows_t left, int unsigned whole);
    return how == Rest ? left : how == Half ? rows_t'(whole / 2) : rows_t'(whole);
  endfunction

  function automatic rows_t groups(rows_t rows, int unsigned group);
    return (rows + rows_t'(group - 1)) >> $clog2(group);
  endfunction

  typedef enum logic [2:0] {
    Idle,
    Start,
    Cut,
    Size,
    Measure,
    Offer,
    Advance,
    Finished
  } state_e;

  state_e state_q;
  tiling_t tiling;
  size_t m_left_q, n_left_q, k_left_q;  // from the start of this tile or chunk
  cut_e m_cut_q, n_cut_q, k_cut_q;
  rows_t cols_q, tile_rows_q, rows_left_q;  // the last counts from the start of this panel
  blocks_t blocks_q, stored_q;
  blocks_t reach_q;  // the blocks of a whole chunk, which are fewer as the job opens
  row_bytes_t w_bytes_q, x_bytes_q;
  addr_t w_tile_q, w_panel_q, x_band_q;
  size_t w_offset_q, x_offset_q;  // bytes from the start of a row to this chunk
  subtile_t first_sum_q;
  rows_t rows_q, row_groups_q, col_groups_q;
  logic opening_q, wide_q, first_chunk_q, first_panel_q, last_panel_q, x_resident_q;

  assign working_o = (valid_o & ready_i) != 0 || (state_q == Idle ? valid_i : state_q != Offer || valid_o == 0);
  assign ready_o = state_q == Finished;

  q8mm_tiling #(
      .Cols       (Cols),
      .BusBytes   (BusBytes),
      .TileM      (TileM),
      .ChunkBlocks(ChunkBlocks),
      .MostDepth  (MostDepth)
  ) u_tiling (
      .clk_i,
      .choose_i(state_q == Idle),
      .job_i,
      .alone_i,
      .tiling_o(tiling)
  );

  logic streams, half_panels, offers, stores, reads_floats, ends_band;
  logic [1:0] halvings;

  assign streams = job_i.mode[ModeStream];
  assign half_panels = tiling.depth == 2;
  assign offers = state_q == Offer && valid_o == 0;
  assign ends_band = last_panel_q && n_cut_q == Rest;
  assign halvings = 2'(tiling.low) + 2'(m_cut_q == Half);

  q8mm_segments #(
      .TileM(TileM)
  ) u_segments (
      .clk_i,
      .start_i      (state_q == Idle),
      .job_i,
      .offer_i      (offers),
      .half_panel_i (half_panels),
      .width_i      (rows_q),
      .cols_i       (cols_q),
      .halvings_i   (halvings),
      .first_chunk_i(first_chunk_q),
      .last_chunk_i (k_cut_q == Rest),
      .ends_band_i  (ends_band),
      .last_band_i  (m_cut_q == Rest),
      .stores_o     (stores),
      .reads_o      (reads_floats),
      .store_o,
      .floats_o
  );

  task automatic start_job();
    reach_q <= tiling.opens ? tiling.least : tiling.chunk << tiling.depth;
    opening_q <= tiling.opens && tiling.least != tiling.chunk;
    {m_left_q, n_left_q, k_left_q} <= {job_i.m, job_i.n, job_i.blocks};
    {w_tile_q, x_band_q} <= {job_i.w.addr, job_i.x.addr};
    {w_offset_q, x_offset_q, x_resident_q} <= '0;
    first_chunk_q <= 1'b1;
  endtask

  task automatic cut_tile();
    automatic cut_e m_cut = tiling.low ? cut(m_left_q, TileM / 2, Cols) : cut(m_left_q, TileM, Cols);
    // A tile with half the activation rows or fewer has sums for twice the weight rows. Taking
    // them halves the loads of its activations.
    automatic int unsigned half = tiling.low ? TileM / 4 : TileM / 2;
    automatic logic wide = CanWiden && half >= Cols && (m_cut == Half || 32'(m_left_q) <= half);
    m_cut_q <= m_cut;
    wide_q  <= wide;
    if (tiling.is_super) n_cut_q <= wide ? cut(n_left_q, 2 * SuperTileN, PanelRows) : cut(n_left_q, SuperTileN, PanelRows);
    else n_cut_q <= wide ? cut(n_left_q, 2 * TileN, PanelRows) : cut(n_left_q, TileN, PanelRows);
    if (streams) begin
      m_cut_q <= cut(m_left_q, 1, 1);
      n_cut_q <= cut(n_left_q, StreamFloats, StreamFloats);
    end
    if (opening_q) k_cut_q <= k_left_q <= size_t'(reach_q) << 1 ? Rest : Whole;
    else k_cut_q <= cut(k_left_q, 32'(reach_q), 32'(tiling.least));
  endtask

  task automatic size_tile();
    // Half a tile of superblocks is as wide as any other half, which keeps it to whole panels.
    automatic int unsigned tile_n = tiling.is_super && n_cut_q == Whole ? SuperTileN : TileN;
    automatic rows_t tile_rows = extent(n_cut_q, rows_t'(n_left_q), streams ? StreamFloats : tile_n << wide_q);
    automatic blocks_t blocks = blocks_t'(extent(k_cut_q, rows_t'(k_left_q), 32'(reach_q)));
    cols_q        <= extent(m_cut_q, rows_t'(m_left_q), streams ? 1 : TileM >> tiling.low);
    tile_rows_q   <= tile_rows;
    rows_left_q   <= tile_rows;
    blocks_q      <= blocks;
    stored_q      <= tiling.is_super ? blocks / blocks_t'(SuperBlocks) : blocks;
    w_panel_q     <= w_tile_q;
    first_sum_q   <= '0;
    first_panel_q <= 1'b1;
  endtask

  // One sum of masked shifts, which synthesis makes a tree of adders, and not a chain or a multiplier.
  function automatic row_bytes_t row_bytes(stored_bytes_t size);
    row_bytes = '0;
    for (int unsigned b = 0; b < $bits(stored_q); b++)
      row_bytes += row_bytes_t'(size) << b & {$bits(row_bytes_t) {stored_q[b]}};
  endfunction

  task automatic measure_panel();
    automatic rows_t panel = rows_t'(PanelRows >> half_panels);
    automatic logic last = streams || rows_left_q <= panel;
    w_bytes_q    <= row_bytes(tiling.w_size);
    x_bytes_q    <= row_bytes(tiling.x_size);
    rows_q       <= last ? rows_left_q : panel;
    last_panel_q <= last;
    row_groups_q <= last ? groups(rows_left_q, Rows) : panel >> $clog2(Rows);
    col_groups_q <= groups(cols_q, Cols);
  endtask

  task automatic offer_pass();
    automatic logic last_chunk = k_cut_q == Rest;
    // Activations that fit one chunk serve every tile along N.
    automatic logic keep_x = first_chunk_q && last_chunk && n_cut_q != Rest;
    automatic addr_t w_addr = w_panel_q + addr_t'(w_offset_q);

    valid_o[ToLoad] <= !job_i.no_blocks;
    load_o <= '{
        w: '{'{w_addr, job_i.w.stride}, rows_q, w_bytes_q, job_i.format},
        x: '{'{x_band_q + addr_t'(x_offset_q), job_i.x.stride}, cols_q, x_bytes_q, describe(job_i.format).activation},
        stored: stored_q,
        depth: tiling.depth,
        path: job_i.mode[ModeSparse] ? AsRecords : tiling.is_super ? AsSuperblocks : AsBlocks,
        load_x: first_panel_q && !x_resident_q,
        tag: job_i.tag
    };

    valid_o[ToCompute] <= !streams;
    compute_o <= '{
        rows: rows_q,
        cols: cols_q,
        blocks: blocks_q,
        depth: tiling.depth,
        subtiles: subtile_t'(row_groups_q) * subtile_t'(col_groups_q),
        first_sum: first_sum_q,
        term: job_i.no_blocks ? NoTerm : describe(job_i.format).term,
        seeded: job_i.mode[ModeSums],
        first_chunk: first_chunk_q,
        last_chunk: last_chunk,
        free_x: last_panel_q && !keep_x,
        ends_job: ends_band && m_cut_q == Rest
    };

    valid_o[ToStore]  <= stores;
    valid_o[ToFloats] <= reads_floats;

    valid_o[ToIndex] <= job_i.mode[ModeSparse];
    index_o <= '{
        tensor: job_i.w.addr,
        size: job_i.w_size,
        entry: w_addr,
        rows: rows_q,
        blocks: blocks_q,
        tag: job_i.tag
    };

    x_resident_q  <= keep_x;
    w_panel_q     <= w_panel_q + (addr_t'(job_i.w.stride) * addr_t'(PanelRows) >> half_panels);
    rows_left_q   <= rows_left_q - rows_q;
    first_sum_q   <= first_sum_q + subtile_t'(PanelSums >> tiling.low >> wide_q >> half_panels);
    first_panel_q <= 1'b0;
  endtask

  // To the next chunk, or else the next tile.
  task automatic advance();
    first_chunk_q <= k_cut_q == Rest;
    if (opening_q) begin
      reach_q   <= k_cut_q == Rest ? tiling.chunk : reach_q << 1;
      opening_q <= k_cut_q != Rest && reach_q << 1 != tiling.chunk;
    end
    if (k_cut_q != Rest) begin
      k_left_q   <= k_left_q - size_t'(blocks_q);
      w_offset_q <= w_offset_q + size_t'(w_bytes_q);
      x_offset_q <= x_offset_q + size_t'(x_bytes_q);
    end else begin
      k_left_q <= job_i.blocks;
      {w_offset_q, x_offset_q} <= '0;
      if (n_cut_q != Rest) begin
        n_left_q <= n_left_q - size_t'(tile_rows_q);
        w_tile_q <= w_panel_q;
      end else begin
        n_left_q <= job_i.n;
        m_left_q <= m_left_q - size_t'(cols_q);
        w_tile_q <= job_i.w.addr;
        x_band_q <= x_band_q + (addr_t'(job_i.x.stride) << $clog2(TileM) >> halvings);
      end
    end
  endtask

  always_ff @(posedge clk_i) begin
    valid_o <= valid_o & ~ready_i;
    case (state_q)
      Offer:
      if (offers) begin
        offer_pass();
        state_q <= last_panel_q ? Advance : Measure;
      end
      Idle: if (valid_i) state_q <= Start;
      Start: begin
        start_job();
        state_q <= Cut;
      end
      Cut: begin
        cut_tile();
        state_q <= Size;
      end
      Size: begin
        size_tile();
        state_q <= Measure;
      end
      Measure: begin
        measure_panel();
        state_q <= Offer;
      end
      Advance: begin
        advance();
        state_q <= k_cut_q == Rest && n_cut_q == Rest && m_cut_q == Rest ? Finished : Cut;
      end
      default: state_q <= Idle;
    endcase
    if (!rst_ni) begin
      state_q <= Idle;
      valid_o <= '0;
    end
  end

  `Q8MM_ASSERT_OFFER(valid_o[ToLoad], ready_i[ToLoad], load_o, "a pass changed before the load took it")
  `Q8MM_ASSERT_OFFER(valid_o[ToCompute], ready_i[ToCompute], compute_o, "a pass changed before compute took it")
  `Q8MM_ASSERT_OFFER(valid_o[ToStore], ready_i[ToStore], store_o, "a pass changed before the store took it")
  `Q8MM_ASSERT_OFFER(valid_o[ToFloats], ready_i[ToFloats], floats_o, "a pass changed before the floats took it")
  `Q8MM_ASSERT_OFFER(valid_o[ToIndex], ready_i[ToIndex], index_o, "a pass changed before the index took it")
  `Q8MM_ASSERT_WHEN(offers, rows_q != 0 && cols_q != 0 && blocks_q != 0, "a pass was empty")
endmodule
