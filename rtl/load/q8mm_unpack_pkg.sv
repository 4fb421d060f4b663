// ggml's layouts of single blocks, each with its unpacker, and the steps that unpackers share.
//
// A struct lists its last bytes first. Quants are handled four to a word, which also simulates quickly.
package q8mm_unpack_pkg;
  import q8mm_format_pkg::*;
  import q8mm_pkg::word_t;

  typedef logic [15:0] half_t;
  typedef word_t [BlockValues/4-1:0] quants_t;
  // Element j is the low nibble of byte j, and element j + 16 its high nibble.
  typedef word_t [BlockValues/8-1:0] nibbles_t;

  // The same field of each of four bytes.
  function automatic word_t field(word_t bytes, int unsigned lsb, int unsigned bits);
    return bytes >> lsb & {4{8'((1 << bits) - 1)}};
  endfunction

  // Four codes below 128, less the code that stands for 0. Each borrows from its own top bit.
  function automatic word_t centred(word_t codes, logic [7:0] zero);
    return ((codes | {4{8'h80}}) - {4{zero}}) ^ {4{8'h80}};
  endfunction

  function automatic quants_t from_codes(nibbles_t nibbles, word_t fifth_bits, logic [7:0] zero);
    begin /*verilator unroll_full*/
      for (int unsigned j = 0; j < BlockValues / 4; j++) begin
        logic [3:0] fifth = fifth_bits[4*j+:4];
        word_t fifths = {3'b0, fifth[3], 7'b0, fifth[2], 7'b0, fifth[1], 7'b0, fifth[0], 4'b0};
        from_codes[j] = centred(field(nibbles[j%4], j / 4 * 4, 4) | fifths, zero);
      end
    end
  endfunction

  typedef logic [7:0] values_t[16];  // the int8 that each code stands for

  function automatic quants_t from_table(nibbles_t nibbles, values_t values);
    begin /*verilator unroll_full*/
      for (int unsigned j = 0; j < BlockValues / 4; j++) begin
        /*verilator unroll_full*/
        for (int unsigned b = 0; b < 4; b++) begin
          from_table[j][8*b+:8] = values[nibbles[j%4][8*b+j/4*4+:4]];
        end
      end
    end
  endfunction

  function automatic block_t block_of(quants_t quants, half_t offset, half_t scale);
    return '{quants: quants, offset: offset, scale: scale};
  endfunction

  // It needs no unpacker.
  typedef struct packed {quants_t qs; half_t d;} q8_0_t;

  typedef struct packed {quants_t qs; half_t s, d;} q8_1_t;

  function automatic block_t q8_1(q8_1_t raw);
    return block_of(raw.qs, raw.s, raw.d);
  endfunction

  typedef struct packed {nibbles_t qs; half_t d;} q4_0_t;

  function automatic block_t q4_0(q4_0_t raw);
    return block_of(from_codes(raw.qs, '0, 8), '0, raw.d);
  endfunction

  typedef struct packed {nibbles_t qs; half_t m, d;} q4_1_t;

  function automatic block_t q4_1(q4_1_t raw);
    return block_of(from_codes(raw.qs, '0, 0), raw.m, raw.d);
  endfunction

  typedef struct packed {nibbles_t qs; word_t qh; half_t d;} q5_0_t;

  function automatic block_t q5_0(q5_0_t raw);
    return block_of(from_codes(raw.qs, raw.qh, 16), '0, raw.d);
  endfunction

  typedef struct packed {nibbles_t qs; word_t qh; half_t m, d;} q5_1_t;

  function automatic block_t q5_1(q5_1_t raw);
    return block_of(from_codes(raw.qs, raw.qh, 0), raw.m, raw.d);
  endfunction

  typedef struct packed {nibbles_t qs; half_t d;} iq4_nl_t;
  localparam values_t Iq4NlValues = '{
      -8'd127, -8'd104, -8'd83, -8'd65, -8'd49, -8'd35, -8'd22, -8'd10, 1, 13, 25, 38, 53, 69, 89, 113
  };

  function automatic block_t iq4_nl(iq4_nl_t raw);
    return block_of(from_table(raw.qs, Iq4NlValues), '0, raw.d);
  endfunction

  typedef struct packed {nibbles_t qs; logic [7:0] e;} mxfp4_t;
  // Twice the values of E2M1. The term halves them again.
  localparam values_t Mxfp4Values = '{0, 1, 2, 3, 4, 6, 8, 12, 0, -8'd1, -8'd2, -8'd3, -8'd4, -8'd6, -8'd8, -8'd12};

  function automatic block_t mxfp4(mxfp4_t raw);
    return block_of(from_table(raw.qs, Mxfp4Values), '0, 16'(raw.e));
  endfunction
endpackage
