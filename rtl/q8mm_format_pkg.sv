// All that the core knows of ggml's formats. A format is one entry in `describe`, and one unpacker
// in load/.
//
// On chip every format is made of blocks of 32 int8 quants. In memory a format stores either one
// block at a time, or a superblock of eight.
package q8mm_format_pkg;
  localparam int unsigned BlockValues = 32;
  localparam int unsigned SuperBlocks = 8;  // in a superblock

  // The values are those of `enum ggml_type`.
  typedef enum logic [5:0] {
    Q4_0   = 6'd2,
    Q4_1   = 6'd3,
    Q5_0   = 6'd6,
    Q5_1   = 6'd7,
    Q8_0   = 6'd8,
    Q8_1   = 6'd9,
    Q3_K   = 6'd11,
    Q4_K   = 6'd12,
    Q5_K   = 6'd13,
    Q6_K   = 6'd14,
    Q8_K   = 6'd15,
    IQ4_NL = 6'd20,
    MXFP4  = 6'd39
  } format_e;

  typedef logic [2**$bits(format_e)-1:0] formats_t;  // one bit for each format_e

  // What a step adds to a sum. Each product and each sum is rounded to float32.
  typedef enum logic [2:0] {
    NoTerm,       // -0, which changes no float
    Scaled,       // dot * (dw * dx)
    InTurn,       // (dot * dw) * dx
    WithOffset,   // (dw * dx) * dot + m * s
    PowerOfTwo,   // (dx * 2^(e - 128)) * dot
    Partial,      // (dw * dx) * dot, to one of eight partial sums
    WithMinimums  // the same, and -(dmin * dx) * dot of the minimums to a ninth sum
  } term_e;

  typedef logic [8:0] stored_bytes_t;

  typedef struct packed {
    stored_bytes_t bytes;       // of a block or a superblock in memory; 0 if there is no such format
    logic          is_super;
    term_e         term;        // NoTerm for a format of activations alone
    format_e       activation;  // the format of the activations that meet these weights
  } format_t;

  function automatic format_t describe(format_e format);
    case (format)
      Q8_0:    return '{34, 1'b0, Scaled, Q8_0};
      Q4_0:    return '{18, 1'b0, InTurn, Q8_0};
      Q5_0:    return '{22, 1'b0, Scaled, Q8_0};
      Q4_1:    return '{20, 1'b0, WithOffset, Q8_1};
      Q5_1:    return '{24, 1'b0, WithOffset, Q8_1};
      IQ4_NL:  return '{18, 1'b0, Scaled, Q8_0};
      MXFP4:   return '{17, 1'b0, PowerOfTwo, Q8_0};
      Q3_K:    return '{110, 1'b1, Partial, Q8_K};
      Q4_K:    return '{144, 1'b1, WithMinimums, Q8_K};
      Q5_K:    return '{176, 1'b1, WithMinimums, Q8_K};
      Q6_K:    return '{210, 1'b1, Partial, Q8_K};
      Q8_1:    return '{36, 1'b0, NoTerm, Q8_1};
      Q8_K:    return '{292, 1'b1, NoTerm, Q8_K};
      default: return '{0, 1'b0, NoTerm, Q8_0};
    endcase
  endfunction

  // A block of any format, unpacked. Block l of a superblock has element 8j + l as its quant j.
  typedef struct packed {
    logic [BlockValues/4-1:0][31:0] quants;  // four int8 to a word
    logic [15:0] offset;  // fp16: m or dmin of weights, s of Q8_1
    logic [15:0] scale;   // fp16; MXFP4 has e in the low byte, and Q8_K a float32 in both halves
  } block_t;

  // The blocks that move in one cycle, from the first on. In a struct they cross ports without being
  // copied in simulation, and synthesis does not take them for a RAM.
  typedef struct {block_t of[32];} batch_t;

  // What a superblock has beside its blocks.
  typedef struct packed {
    logic [SuperBlocks-1:0][5:0]   minimums;  // one for each 32 elements
    logic [2*SuperBlocks-1:0][7:0] scales;    // int8, one for each 16 elements
  } w_header_t;

  typedef struct packed {
    logic [2*SuperBlocks-1:0][15:0] sums;  // int16, one for each 16 elements
  } x_header_t;

  function automatic logic is_partial(term_e term);
    return term == Partial || term == WithMinimums;
  endfunction

  // ---------------------------------------------------------------- sets of formats, for elaboration

  // Those of `formats` that are weights with this term.
  function automatic formats_t with_term(formats_t formats, term_e term);
    with_term = '0;
    for (int unsigned f = 0; f < $bits(formats_t); f++)
      with_term[f] = formats[f] && describe(format_e'(f)).term == term;
  endfunction

  function automatic bit has_term(formats_t formats, term_e term);
    return with_term(formats, term) != 0;
  endfunction

  function automatic formats_t supers(formats_t formats);
    return with_term(formats, Partial) | with_term(formats, WithMinimums);
  endfunction

  function automatic bit has_supers(formats_t formats);
    return supers(formats) != 0;
  endfunction

  function automatic formats_t weights(formats_t formats);
    return formats & ~with_term(formats, NoTerm);
  endfunction

  function automatic formats_t activations(formats_t formats);
    activations = '0;
    for (int unsigned f = 0; f < $bits(formats_t); f++)
      if (formats[f]) activations[describe(format_e'(f)).activation] = 1'b1;
  endfunction

  // The least and the most bytes that these formats, or their activations, store at a time.
  function automatic int unsigned least_bytes(formats_t formats);
    least_bytes = most_bytes(formats);
    for (int unsigned f = 0; f < $bits(formats_t); f++)
      if (formats[f] && 32'(describe(format_e'(f)).bytes) inside {[1 : least_bytes]})  // 0: no format
        least_bytes = 32'(describe(format_e'(f)).bytes);
  endfunction

  function automatic int unsigned most_bytes(formats_t formats);
    formats_t both = formats | activations(formats);
    most_bytes = 0;
    for (int unsigned f = 0; f < $bits(formats_t); f++)
      if (both[f] && 32'(describe(format_e'(f)).bytes) > most_bytes)
        most_bytes = 32'(describe(format_e'(f)).bytes);
  endfunction

  // Their blocks lie at multiples of this many bytes.
  function automatic int unsigned grain(formats_t formats);
    grain = 2;
    for (int unsigned f = 0; f < $bits(formats_t); f++)
      if (formats[f] && describe(format_e'(f)).bytes % 2 != 0) grain = 1;
  endfunction

  localparam formats_t AllFormats = weights('1);
endpackage
