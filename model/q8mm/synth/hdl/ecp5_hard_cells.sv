// Models of the ECP5's multiplier and block RAM, which Yosys ships as black boxes.
//
// They cover only the modes that our netlists use. Any other pin or parameter stops the build.

// These cells have a pin for each bit.
`define PINS14(p) p``13, p``12, p``11, p``10, p``9, p``8, p``7, p``6, p``5, p``4, p``3, p``2, p``1, p``0
`define PINS18(p) p``17, p``16, p``15, p``14, `PINS14(p)
`define PINS36(p) p``35, p``34, p``33, p``32, p``31, p``30, p``29, p``28, p``27, p``26, p``25, p``24, \
    p``23, p``22, p``21, p``20, p``19, p``18, `PINS18(p)
`define SIXTEEN(p, s) p``F s, p``E s, p``D s, p``C s, p``B s, p``A s, p``9 s, p``8 s, \
    p``7 s, p``6 s, p``5 s, p``4 s, p``3 s, p``2 s, p``1 s, p``0 s
`define INITVALS(s) `SIXTEEN(INITVAL_3, s), `SIXTEEN(INITVAL_2, s), `SIXTEEN(INITVAL_1, s), `SIXTEEN(INITVAL_0, s)

// With no register in use, or only that of the product.
module MULT18X18D #(
    parameter string REG_OUTPUT_CLK = "NONE"
) (
    input  logic `PINS18(A), `PINS18(B), `PINS18(C), SIGNEDA, SIGNEDB, SOURCEA, SOURCEB,
    input  logic CLK0 = 1'b0, CE0 = 1'b1, RST0 = 1'b0,
    output logic `PINS36(P)
);
  logic [35:0] product, product_q = '0;
  assign product = {{18{SIGNEDA && A17}}, `PINS18(A)} * {{18{SIGNEDB && B17}}, `PINS18(B)};
  always @(posedge CLK0) if (RST0 || CE0) product_q <= RST0 ? '0 : product;
  assign {`PINS36(P)} = REG_OUTPUT_CLK == "CLK0" ? product_q : product;
endmodule

// 1024 words of 18 bits, with both ports on one clock, and no output register.
module DP16KD #(
    parameter int DATA_WIDTH_A = 18, DATA_WIDTH_B = 18,
    parameter string REGMODE_A = "NOREG", REGMODE_B = "NOREG", RESETMODE = "SYNC", ASYNC_RESET_RELEASE = "SYNC",
    parameter string CSDECODE_A = "0b000", CSDECODE_B = "0b000", CLKAMUX = "CLKA", CLKBMUX = "CLKB",
    parameter string WRITEMODE_A = "NORMAL", WRITEMODE_B = "NORMAL", GSR = "AUTO",
    parameter logic [319:0] `INITVALS(= 0)
) (
    input  logic CLKA, CEA, OCEA, WEA, RSTA, CSA2, CSA1, CSA0, `PINS14(ADA), `PINS18(DIA),
    input  logic CLKB, CEB, OCEB, WEB, RSTB, CSB2, CSB1, CSB0, `PINS14(ADB), `PINS18(DIB),
    output logic `PINS18(DOA), `PINS18(DOB)
);
  localparam int Words = 1024;
  localparam logic [20*Words-1:0] Initial = {`INITVALS()};
  // At 36 bits, A only writes and B only reads, and each has the data pins of both.
  localparam bit WideRead = DATA_WIDTH_B == 36;

  initial
    if (REGMODE_A != "NOREG" || REGMODE_B != "NOREG" || CLKAMUX != "CLKA" || CLKBMUX != "CLKB")
      $fatal(1, "%m: this mode of DP16KD has no model");

  logic bits[18*Words];
  initial for (int i = 0; i < 18 * Words; i++) bits[i] = Initial[i/18*20+i%18];

  // Where a port's lowest bit lies. Ports narrower than a byte of nine bits skip each ninth bit.
  function automatic int first_bit(int width, logic [13:0] address);
    int unit = width < 9 ? width : width / 9 * 8;
    int at = int'(address) / unit * unit;
    return at / 8 * 9 + at % 8;
  endfunction

  // From 18 bits up, the low address pins enable the bytes.
  function automatic logic enabled(int width, logic [13:0] address, int index);
    return width < 18 || address[index/9];
  endfunction

  logic [13:0] address[2];
  logic [35:0] data[2], read_q[2], read[2];
  logic [1:0] selected, write, reset;

  assign address = '{{`PINS14(ADA)}, {`PINS14(ADB)}};
  assign data = '{{`PINS18(DIB), `PINS18(DIA)}, {18'b0, `PINS18(DIB)}};
  assign selected = {CEB && {CSB2, CSB1, CSB0} == 0, CEA && {CSA2, CSA1, CSA0} == 0};
  assign write = {WEB, WEA};
  assign reset = {RSTB, RSTA};
  assign read[0] = RESETMODE == "ASYNC" && RSTA ? 0 : read_q[0];
  assign read[1] = RESETMODE == "ASYNC" && RSTB ? 0 : read_q[1];
  assign {`PINS18(DOB), `PINS18(DOA)} = WideRead ? read[1] : {read[1][17:0], read[0][17:0]};
  initial read_q = '{default: 0};

  // A read of bits that the other port is writing gives noise, as it may in the part.
  always @(posedge CLKA) begin
    automatic int width[2] = '{DATA_WIDTH_A, DATA_WIDTH_B};
    automatic int first[2] = '{first_bit(width[0], address[0]), first_bit(width[1], address[1])};
    automatic logic [1:0] keeps = {WRITEMODE_B == "NORMAL", WRITEMODE_A == "NORMAL"} & write;
    automatic logic [1:0] passes = {WRITEMODE_B == "WRITETHROUGH", WRITEMODE_A == "WRITETHROUGH"} & write;
    for (int p = 0; p < 2; p++) begin
      automatic logic [35:0] word = read_q[p];
      if (selected[p] && !keeps[p])
        for (int i = 0; i < width[p]; i++) begin
          automatic int other = first[p] + i - first[1-p];
          word[i] = passes[p] && enabled(width[p], address[p], i) ? data[p][i] : bits[first[p]+i];
          if (selected[1-p] && write[1-p] && other >= 0 && other < width[1-p])
            if (enabled(width[1-p], address[1-p], other)) word[i] = 1'($urandom);
        end
      read_q[p] <= reset[p] ? 0 : word;
    end
    for (int p = 0; p < 2; p++)
      if (selected[p] && write[p])
        for (int i = 0; i < width[p]; i++) if (enabled(width[p], address[p], i)) bits[first[p]+i] = data[p][i];
  end
endmodule
