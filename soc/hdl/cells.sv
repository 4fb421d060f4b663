// The ECP5's cells that the system instantiates, as far as it uses them. They have no delays.

// Two outputs, with the feedback through a third. It locks at once.
module EHXPLLL #(
    parameter real CLKI_DIV = 1, CLKFB_DIV = 1,
    parameter real CLKOP_DIV = 1, CLKOP_CPHASE = 0, CLKOP_FPHASE = 0,
    parameter real CLKOS_DIV = 1, CLKOS_CPHASE = 0, CLKOS_FPHASE = 0,
    parameter real CLKOS2_DIV = 1, CLKOS2_CPHASE = 0, CLKOS2_FPHASE = 0,
    parameter string CLKOP_ENABLE = "", CLKOS_ENABLE = "", CLKOS2_ENABLE = "", FEEDBK_PATH = ""
) (
    input  logic CLKI, RST, STDBY,
    output logic CLKOP = 0, CLKOS = 0, CLKOS2 = 0, LOCK = 0
);
  real first_edge, vco_ns;

  initial begin
    @(posedge CLKI) first_edge = $realtime;
    @(posedge CLKI) vco_ns = ($realtime - first_edge) * CLKI_DIV / CLKFB_DIV / CLKOS2_DIV;
    fork
      #(vco_ns * (CLKOP_CPHASE + CLKOP_FPHASE / 8)) forever #(vco_ns * CLKOP_DIV / 2) CLKOP = !CLKOP;
      #(vco_ns * (CLKOS_CPHASE + CLKOS_FPHASE / 8)) forever #(vco_ns * CLKOS_DIV / 2) CLKOS = !CLKOS;
      #1000 LOCK = 1;
    join
  end
endmodule

module FD1S3BX (input logic CK, D, PD, output logic Q = 1);
  always_ff @(posedge CK or posedge PD) Q <= PD || D;
endmodule

module OFS1P3BX (input logic SCLK, SP, D, PD, output logic Q = 1);
  always_ff @(posedge SCLK) if (SP) Q <= D;
endmodule

module IFS1P3BX (input logic SCLK, SP, D, PD, output logic Q = 1);
  always_ff @(posedge SCLK) if (SP) Q <= D;
endmodule

// For constant inputs, which is how a clock leaves the chip.
module ODDRX1F (input logic SCLK, D0, D1, output logic Q);
  assign Q = SCLK ? D0 : D1;
endmodule

module TRELLIS_IO #(parameter string DIR = "") (inout wire B, input logic I, T, output logic O);
  assign B = T ? 1'bz : I;
  assign O = B;
endmodule
