// Turns each record into the dense blocks that it stands for.
//
// Latency 3, a record every cycle, no backpressure. A record whose bitmaps do not agree with its
// length is a fault.
module q8mm_expand
  import q8mm_format_pkg::*;
  import q8mm_pkg::*;
  import q8mm_sparse_pkg::*;
(
    input  logic                        clk_i,
    input  logic                        rst_ni,
    input  logic     [RecordBlocks-1:0] valid_i,
    input  record_t                     record_i,
    input  place_t                      place_i,
    input  arrival_t                    arrival_i,
    input  tag_t                        tag_i,
    output logic     [RecordBlocks-1:0] valid_o,
    output block_t   [RecordBlocks-1:0] block_o,
    output place_t                      place_o,
    output arrival_t                    arrival_o,
    output fault_t                      fault_o
);
  typedef logic [BlockValues-1:0][7:0] quants_t;

  function automatic word_t spaced(word_t kept, logic [3:0] present);
    spaced = '0;
    begin /*verilator unroll_full*/
      for (int unsigned j = 0; j < 4; j++) begin
        spaced[8*j+:8] = kept[7:0] & {8{present[j]}};
        kept >>= {present[j], 3'b0};
      end
    end
  endfunction

  logic [1:0][RecordBlocks-1:0] valid_q;
  place_t [1:0] place_q;
  arrival_t [1:0] arrival_q;

  always_ff @(posedge clk_i) begin
    {valid_o, valid_q}     <= rst_ni ? {valid_q, valid_i} : '0;
    {place_o, place_q}     <= {place_q, place_i};
    {arrival_o, arrival_q} <= {arrival_q, arrival_i};
  end

  record_t record_q;
  tag_t tag_q;
  logic [RecordBlocks-1:0][5:0] counts_q;

  always_ff @(posedge clk_i)
    if (valid_i[0]) begin : count
      record_q <= record_i;
      tag_q    <= tag_i;
      for (int unsigned b = 0; b < RecordBlocks; b++)
        counts_q[b] <= 6'($countones(record_i.header.bitmaps[b]));
    end

  word_t [RecordBlocks-1:0] bitmaps_q;
  logic [RecordBlocks-1:0][15:0] scales_q;
  quants_t [RecordBlocks-1:0] kept_q;

  always_ff @(posedge clk_i) begin : separate
    fault_o.valid <= 1'b0;
    if (valid_q[0][0]) begin
      automatic logic [7:0] earlier = '0;
      for (int unsigned b = 0; b < RecordBlocks; b++) begin
        kept_q[b] <= record_q.quants[7'(earlier)+:BlockValues];
        earlier += 8'(counts_q[b]);
      end
      bitmaps_q <= record_q.header.bitmaps;
      scales_q  <= record_q.header.scales;
      fault_o   <= '{valid: 32'(record_q.header.bytes) != HeaderBytes + (32'(earlier) + 1) / 2 * 2, tag: tag_q};
    end
    if (!rst_ni) fault_o.valid <= 1'b0;
  end

  always_ff @(posedge clk_i)
    if (valid_q[1][0])
      for (int unsigned b = 0; b < RecordBlocks; b++) begin : spread
        automatic word_t bitmap = bitmaps_q[b];
        automatic quants_t kept = kept_q[b];
        automatic word_t [BlockValues/4-1:0] quants;
        // Four quants at a time: take the next four that were kept, and open gaps for the zeros.
        for (int unsigned k = 0; k < BlockValues / 4; k++) begin
          automatic logic [4:0] earlier = 5'($countones(bitmap & ~(32'hffff_ffff << 4 * k)));
          quants[k] = spaced(kept[earlier+:4], bitmap[4*k+:4]);
        end
        block_o[b] <= '{quants: quants, offset: '0, scale: scales_q[b]};
      end
endmodule
