// The wide sum of a row's magnitudes or squares, which neither overflows nor loses small terms.
// docs/fused.md defines its bits.
package q8mm_total_pkg;
  localparam int unsigned TermBits = 42;
  localparam int unsigned TotalBits = 63;  // for 2^20 terms and epsilon
  localparam int unsigned ScaleBias = 294;

  typedef logic [8:0] scale_t;

  // It is worth value * 2^(scale - ScaleBias).
  typedef struct packed {
    logic                 special;  // a term was NaN or infinite
    scale_t               scale;
    logic [TotalBits-1:0] value;
  } total_t;
endpackage
