// Turns each superblock into its eight blocks and its header: ggml's layouts of the K-quants.
//
// ggml sums the elements of a superblock by their index mod 8, so block l gets the elements 8j + l.
// Width blocks come out a cycle, from a cycle after their superblock, which must stay until the last.
// A header comes a cycle after the first. There is no backpressure: the bus brings superblocks no faster.
`include "q8mm_assert.svh"

module q8mm_superblocks
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_unpack_pkg::*;
#(
    parameter int unsigned Width = 8,
    parameter formats_t Formats = AllFormats,
    localparam int unsigned Supers = max(Width / SuperBlocks, 1),  // that can end in a beat
    localparam int unsigned RawBits = 8 * describe(Q8_K).bytes
) (
    input  logic                    clk_i,
    input  logic                    rst_ni,
    input  logic      [ Supers-1:0] valid_i,
    input  logic [Supers-1:0][RawBits-1:0] raw_i,  // with the last byte at the top
    input  place_t                  place_i   [Supers],  // counting superblocks
    input  arrival_t                arrival_i,
    output logic      [  Width-1:0] valid_o,
    output batch_t                  block_o,
    output place_t                  place_o   [ Width],
    output arrival_t                arrival_o,
    output w_header_t               w_header_o[Supers],
    output x_header_t               x_header_o[Supers]
);
  localparam int unsigned Each = Width / Supers;  // blocks of one superblock in a cycle
  localparam int unsigned Groups = SuperBlocks;  // of 32 neighbouring elements, each a word of every block

  // A byte for each element of a group.
  typedef logic [3:0][SuperBlocks-1:0][7:0] group_t;
  typedef logic [2:0] index_t;  // of a block in its superblock

  typedef struct packed {half_t d; logic [11:0][7:0] scales; group_t [1:0] qs; group_t hmask;} q3_k_t;
  typedef struct packed {group_t [3:0] qs; logic [11:0][7:0] scales; half_t dmin, d;} q4_k_t;
  typedef struct packed {group_t [3:0] qs; group_t qh; logic [11:0][7:0] scales; half_t dmin, d;} q5_k_t;
  typedef struct packed {half_t d; logic [15:0][7:0] scales; group_t [1:0] qh; group_t [3:0] ql;} q6_k_t;
  typedef struct packed {x_header_t bsums; group_t [Groups-1:0] qs; word_t d;} q8_k_t;

  // The four bytes of a group that belong to block l.
  function automatic word_t column(group_t group, index_t l);
    return {group[3][l], group[2][l], group[1][l], group[0][l]};
  endfunction

  // Eight scales and eight minimums of six bits. The last four of each keep their top bits with the first four.
  function automatic w_header_t scales_and_minimums(logic [11:0][7:0] bytes);
    w_header_t header;
    begin /*verilator unroll_full*/
      for (int unsigned g = 0; g < Groups; g++) begin
        logic [5:0] scale = g < 4 ? bytes[g][5:0] : {bytes[g%4][7:6], bytes[g+4][3:0]};
        header.minimums[g] = g < 4 ? bytes[g+4][5:0] : {bytes[g][7:6], bytes[g+4][7:4]};
        header.scales[2*g+:2] = {2{8'(scale)}};
      end
    end
    return header;
  endfunction

  struct {
    place_t    places[Width];
    w_header_t w_headers[Supers];
    x_header_t x_headers[Supers];
  } out_q;

  assign place_o = out_q.places;

  // Each unpacker gives the blocks from `first` on, of superblock s.
  task automatic q3_k(q3_k_t raw, int unsigned s, index_t first);
    automatic word_t [3:0] scales;
    begin /*verilator unroll_full*/
      for (int unsigned i = 0; i < Each; i++) begin
        automatic index_t l = first | index_t'(i);
        automatic word_t high = column(raw.hmask, l);
        automatic word_t [1:0] low = {column(raw.qs[1], l), column(raw.qs[0], l)};
        automatic quants_t quants;
        /*verilator unroll_full*/
        for (int unsigned g = 0; g < Groups; g++) begin
          quants[g] = centred(field(low[g/4], g % 4 * 2, 2) | field(high, g, 1) << 2, 4);
        end
        block_o.of[s*Each+i] <= '{quants: quants, offset: '0, scale: raw.d};
      end
    end
    begin /*verilator unroll_full*/
      for (int unsigned j = 0; j < 4; j++) begin
        scales[j] = centred(field(raw.scales[j%2*4+:4], j / 2 * 4, 4) | field(raw.scales[8+:4], 2 * j, 2) << 4, 32);
      end
    end
    out_q.w_headers[s] <= '{minimums: '0, scales: scales};
  endtask

  // Q4_K is Q5_K with no fifth bits.
  task automatic q5_k(q5_k_t raw, int unsigned s, index_t first);
    begin /*verilator unroll_full*/
      for (int unsigned i = 0; i < Each; i++) begin
        automatic index_t l = first | index_t'(i);
        automatic word_t high = column(raw.qh, l);
        automatic quants_t quants;
        /*verilator unroll_full*/
        for (int unsigned g = 0; g < Groups; g++) begin
          quants[g] = field(column(raw.qs[g/2], l), g % 2 * 4, 4) | field(high, g, 1) << 4;
        end
        block_o.of[s*Each+i] <= '{quants: quants, offset: raw.dmin, scale: raw.d};
      end
    end
    out_q.w_headers[s] <= scales_and_minimums(raw.scales);
  endtask

  function automatic q5_k_t as_q5_k(q4_k_t raw);
    return '{qs: raw.qs, qh: '0, scales: raw.scales, dmin: raw.dmin, d: raw.d};
  endfunction

  task automatic q6_k(q6_k_t raw, int unsigned s, index_t first);
    begin /*verilator unroll_full*/
      for (int unsigned i = 0; i < Each; i++) begin
        automatic index_t l = first | index_t'(i);
        automatic quants_t quants;
        /*verilator unroll_full*/
        for (int unsigned g = 0; g < Groups; g++) begin
          automatic word_t low = column(raw.ql[g/4*2+g%2], l), high = column(raw.qh[g/4], l);
          quants[g] = centred(field(low, g % 4 / 2 * 4, 4) | field(high, g % 4 * 2, 2) << 4, 32);
        end
        block_o.of[s*Each+i] <= '{quants: quants, offset: '0, scale: raw.d};
      end
    end
    out_q.w_headers[s] <= '{minimums: '0, scales: raw.scales};
  endtask

  task automatic q8_k(q8_k_t raw, int unsigned s, index_t first);
    begin /*verilator unroll_full*/
      for (int unsigned i = 0; i < Each; i++) begin
        automatic quants_t quants;
        /*verilator unroll_full*/
        for (int unsigned g = 0; g < Groups; g++) begin
          quants[g] = column(raw.qs[g], first | index_t'(i));
        end
        block_o.of[s*Each+i] <= {quants, raw.d};
      end
    end
    out_q.x_headers[s] <= raw.bsums;
  endtask

  // A superblock that takes several cycles is described here from its second on.
  index_t next_q;
  place_t place_q;
  arrival_t arrival_q;
  index_t first;
  logic goes_on_q, goes_on, is_last;

  assign first = Each == SuperBlocks ? '0 : next_q;
  assign goes_on = Each != SuperBlocks && goes_on_q;
  assign is_last = 32'(first) + Each == SuperBlocks;

  always_ff @(posedge clk_i) begin
    valid_o <= '0;
    if (valid_i[0] || goes_on) begin
      automatic arrival_t arrival = goes_on ? arrival_q : arrival_i;
      `Q8MM_ASSERT(!(valid_i[0] && goes_on && rst_ni), "a superblock came before the last was unpacked")
      /*verilator unroll_full*/
      for (int unsigned s = 0; s < Supers; s++) begin
        automatic place_t place = goes_on ? place_q : place_i[s];
        if (arrival.is_x) q8_k(raw_i[s], s, first);
        else if (Formats[Q3_K] && arrival.format == Q3_K) q3_k(raw_i[s][RawBits-1-:$bits(q3_k_t)], s, first);
        else if (Formats[Q6_K] && arrival.format == Q6_K) q6_k(raw_i[s][RawBits-1-:$bits(q6_k_t)], s, first);
        else if (Formats[Q4_K] || Formats[Q5_K])
          q5_k(Formats[Q5_K] && arrival.format == Q5_K
              ? raw_i[s][RawBits-1-:$bits(q5_k_t)] : as_q5_k(raw_i[s][RawBits-1-:$bits(q4_k_t)]), s, first);
        valid_o[s*Each+:Each] <= {Each{valid_i[s] || goes_on}};
        for (int unsigned i = 0; i < Each; i++)
          out_q.places[s*Each+i] <= '{row: place.row, block: blocks_t'({place.block, first | index_t'(i)})};
        place_q <= place;
      end
      arrival_q <= arrival;
      arrival_o <= arrival;
      arrival_o.blocks <= arrival.blocks * blocks_t'(SuperBlocks);
      // A row is whole, and a slot full, only with the last block.
      if (!is_last) {arrival_o.whole_rows, arrival_o.last} <= {goes_on ? place_q.row : place_i[0].row, 1'b0};
      {next_q, goes_on_q} <= {first + index_t'(Each), !is_last};
    end
    if (!rst_ni) {valid_o, next_q, goes_on_q} <= '0;
  end

  always_ff @(posedge clk_i)
    if (valid_o[0]) begin
      w_header_o <= out_q.w_headers;
      x_header_o <= out_q.x_headers;
    end
endmodule
