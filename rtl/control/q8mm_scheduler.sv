// Cuts a job into passes. All tiling policy is here; the other stages do as each pass says.
//
// Loops, outermost first: tile along M, tile along N, chunk, panel. Chunks come in order, which
// keeps ggml's order of addition. It starts when reset ends, and gives a pass every few cycles.
module q8mm_scheduler
  import q8mm_pkg::*;
#(
    parameter int unsigned Rows = 8,
    parameter int unsigned Cols = 8,
    parameter int unsigned TileM = 128,
    parameter int unsigned TileN = 128,
    parameter int unsigned ChunkBlocks = 32
) (
    input  logic         clk_i,
    input  logic         rst_ni,
    input  job_t         job_i,
    input  block_bytes_t w_block_bytes_i,
    output logic         valid_o,
    input  logic         ready_i,
    output pass_t        pass_o
);
  localparam int unsigned PanelSums = PanelRows / Rows * (TileM / Cols);
  // The array idles until its first operands are in, so a job with many activation rows opens
  // with a chunk this short. Each next one is twice as long, and loads while the last is computed.
  localparam int unsigned OpeningBlocks = 4;
  // A tile with half the activation rows or fewer has sums for twice the weight rows. Taking them
  // halves the loads of its activations.
  localparam bit CanWiden = TileM > Cols && 2 * TileN < 2 ** $bits(rows_t);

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
    Cut,
    Size,
    Measure,
    Offer,
    Advance,
    Finished
  } state_e;

  state_e state_q;
  size_t m_left_q, n_left_q, k_left_q;  // from the start of this tile or chunk
  cut_e m_cut_q, n_cut_q, k_cut_q;
  rows_t cols_q, tile_rows_q, rows_left_q;  // the last counts from the start of this panel
  blocks_t blocks_q;
  row_bytes_t w_bytes_q, x_bytes_q;
  addr_t w_tile_q, w_panel_q, x_tile_q;
  panel_t tile_panel_q, panel_q;
  size_t w_offset_q, x_offset_q;  // bytes from the start of a row to this chunk
  subtile_t first_sum_q;
  rows_t rows_q, row_groups_q, col_groups_q;
  blocks_t reach_q;  // the blocks of a whole chunk, which are fewer as the job opens
  logic wide_q, first_chunk_q, first_panel_q, last_panel_q, x_resident_q;

  logic opening;
  assign opening = 32'(reach_q) != ChunkBlocks;

  always_ff @(posedge clk_i)
    if (!rst_ni) begin
      state_q       <= Cut;
      valid_o       <= 1'b0;
      m_left_q      <= job_i.m;
      n_left_q      <= job_i.n;
      k_left_q      <= job_i.blocks;
      w_tile_q      <= job_i.w.addr;
      x_tile_q      <= job_i.x.addr;
      tile_panel_q  <= '0;
      w_offset_q    <= '0;
      x_offset_q    <= '0;
      reach_q       <= blocks_t'(32'(job_i.m) > TileM / 2 ? OpeningBlocks : ChunkBlocks);
      first_chunk_q <= 1'b1;
      x_resident_q  <= 1'b0;
    end else begin
      if (ready_i) valid_o <= 1'b0;
      case (state_q)
        Cut: begin
          automatic cut_e m_cut = cut(m_left_q, TileM, Cols);
          automatic logic wide = CanWiden && (m_cut == Half || 32'(m_left_q) <= TileM / 2);
          m_cut_q <= m_cut;
          wide_q  <= wide;
          n_cut_q <= wide ? cut(n_left_q, 2 * TileN, PanelRows) : cut(n_left_q, TileN, PanelRows);
          if (opening) k_cut_q <= k_left_q <= size_t'(reach_q) << 1 ? Rest : Whole;
          else k_cut_q <= cut(k_left_q, ChunkBlocks, OpeningBlocks);
          state_q <= Size;
        end
        Size: begin
          automatic rows_t tile_rows = extent(n_cut_q, rows_t'(n_left_q), wide_q ? 2 * TileN : TileN);
          cols_q <= extent(m_cut_q, rows_t'(m_left_q), TileM);
          tile_rows_q <= tile_rows;
          rows_left_q <= tile_rows;
          blocks_q <= blocks_t'(extent(k_cut_q, rows_t'(k_left_q), 32'(reach_q)));
          w_panel_q <= w_tile_q;
          panel_q <= tile_panel_q;
          first_sum_q <= '0;
          first_panel_q <= 1'b1;
          state_q <= Measure;
        end
        Measure: begin
          w_bytes_q <= row_bytes_t'(times(32'(blocks_q), w_block_bytes_i));
          x_bytes_q <= row_bytes_t'(times(32'(blocks_q), block_bytes(job_i.x_format)));
          rows_q <= 32'(rows_left_q) > PanelRows ? rows_t'(PanelRows) : rows_left_q;
          last_panel_q <= 32'(rows_left_q) <= PanelRows;
          row_groups_q <= 32'(rows_left_q) > PanelRows
              ? rows_t'(PanelRows / Rows) : groups(rows_left_q, Rows);
          col_groups_q <= groups(cols_q, Cols);
          state_q <= Offer;
        end
        Offer:
        if (!valid_o) begin
          // Activations that fit one chunk serve every tile along N.
          automatic logic keep_x = first_chunk_q && k_cut_q == Rest && n_cut_q != Rest;
          valid_o <= 1'b1;
          pass_o  <= '{
              rows: rows_q,
              cols: cols_q,
              blocks: blocks_q,
              load: '{
                  w_addr: w_panel_q + addr_t'(w_offset_q),
                  x_addr: x_tile_q + addr_t'(x_offset_q),
                  w_bytes: w_bytes_q,
                  x_bytes: x_bytes_q,
                  load_x: first_panel_q && !x_resident_q
              },
              compute: '{
                  subtiles: subtile_t'(row_groups_q) * subtile_t'(col_groups_q),
                  first_sum: first_sum_q,
                  first_chunk: first_chunk_q,
                  last_chunk: k_cut_q == Rest,
                  free_x: last_panel_q && !keep_x
              },
              store: '{
                  panel: panel_q,
                  ends_band: last_panel_q && n_cut_q == Rest,
                  ends_job: last_panel_q && n_cut_q == Rest && m_cut_q == Rest
              }
          };
          x_resident_q  <= keep_x;
          w_panel_q     <= w_panel_q + addr_t'(job_i.w.stride) * addr_t'(PanelRows);
          panel_q       <= panel_q + 1'b1;
          rows_left_q   <= rows_left_q - rows_t'(PanelRows);
          first_sum_q   <= first_sum_q + subtile_t'(wide_q ? PanelSums / 2 : PanelSums);
          first_panel_q <= 1'b0;
          state_q       <= last_panel_q ? Advance : Measure;
        end
        Advance: begin
          first_chunk_q <= k_cut_q == Rest;
          state_q       <= Cut;
          if (opening) reach_q <= k_cut_q == Rest ? blocks_t'(ChunkBlocks) : reach_q << 1;
          if (k_cut_q != Rest) begin
            k_left_q   <= k_left_q - size_t'(blocks_q);
            w_offset_q <= w_offset_q + size_t'(w_bytes_q);
            x_offset_q <= x_offset_q + size_t'(x_bytes_q);
          end else begin
            k_left_q   <= job_i.blocks;
            w_offset_q <= '0;
            x_offset_q <= '0;
            if (n_cut_q != Rest) begin
              n_left_q     <= n_left_q - size_t'(tile_rows_q);
              w_tile_q     <= w_panel_q;
              tile_panel_q <= panel_q;
            end else begin
              automatic addr_t half_tile = addr_t'(job_i.x.stride) << $clog2(TileM / 2);
              n_left_q     <= job_i.n;
              m_left_q     <= m_left_q - size_t'(cols_q);
              w_tile_q     <= job_i.w.addr;
              x_tile_q     <= x_tile_q + (m_cut_q == Half ? half_tile : half_tile << 1);
              tile_panel_q <= '0;
              if (m_cut_q == Rest) state_q <= Finished;
            end
          end
        end
        default: ;
      endcase
    end
endmodule
