// float32 arithmetic for sums of Q4_0's terms, which are never subnormal and never overflow.
package float_pkg;
  // ±magnitude * 2^exponent, before it is rounded
  typedef struct packed {
    logic nan, infinite, sign;
    logic signed [9:0] exponent;
    logic [51:0] magnitude;
  } number_t;

  function automatic number_t from_half(logic [15:0] h);
    logic special = &h[14:10], normal = |h[14:10];
    return '{special && |h[9:0], special, h[15], 10'(h[14:10]) + 10'(!normal) - 25, 52'({normal, h[9:0]})};
  endfunction

  function automatic number_t from_float(logic [31:0] f);
    logic special = &f[30:23], normal = |f[30:23];
    return '{special && |f[22:0], special, f[31], 10'(f[30:23]) - 150, 52'({normal, f[22:0]})};
  endfunction

  function automatic logic [31:0] rounded(number_t n);
    int zeros = 0;
    logic [51:0] m = n.magnitude;
    if (n.nan || n.infinite) return {n.sign, 8'hff, n.nan, 22'b0};
    if (m == 0) return '0;
    for (int step = 32; step > 0; step /= 2)
      if (m >> (52 - step) == 0) begin
        m <<= step;
        zeros += step;
      end
    return {n.sign, 8'(int'(n.exponent) + 51 + 127 - zeros), m[50:28]} + 32'(m[27] && (m[28] || |m[26:0]));
  endfunction

  function automatic number_t times(number_t a, number_t b);
    logic [51:0] product = a.magnitude[23:0] * b.magnitude[23:0];
    logic infinite = a.infinite || b.infinite;
    return '{a.nan || b.nan || (infinite && product == 0), infinite, a.sign ^ b.sign, a.exponent + b.exponent, product};
  endfunction
endpackage
