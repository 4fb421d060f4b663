// Gathers up to a segment of words, which start at any word of a beat, from the beats that hold them.
//
// The segment is whole a cycle after last_o, and stays until the next beat. There is no backpressure.
module q8mm_gather
  import q8mm_pkg::*;
#(
    parameter int unsigned BusBytes = 64
) (
    input  logic                      clk_i,
    input  logic                      rst_ni,
    input  logic     [           6:0] start_i,      // the first word's byte in its beat
    input  logic     [           4:0] last_word_i,  // in the segment
    input  logic                      valid_i,
    input  logic     [8*BusBytes-1:0] beat_i,
    output logic                      last_o,
    output segment_t                  segment_o
);
  localparam int unsigned BeatWords = BusBytes / FloatBytes;

  int unsigned first;
  logic [5:0] beat_q;

  assign first  = 32'(start_i) % BusBytes / FloatBytes;
  assign last_o = valid_i && 32'(beat_q) == (first + 32'(last_word_i)) / BeatWords;

  // One rotation of the beat puts each of its words in the right lane of the segment.
  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      automatic word_t [BeatWords-1:0] rotated = (8 * BusBytes)'({beat_i, beat_i} >> 32 * first);
      for (int unsigned i = 0; i < PanelRows; i++)
        if ((first + i) / BeatWords == 32'(beat_q)) segment_o[i] <= rotated[i%BeatWords];
      beat_q <= last_o ? '0 : beat_q + 1'b1;
    end
    if (!rst_ni) beat_q <= '0;
  end
endmodule
