// A techmap rule: an unsigned comparison with a constant is a few LUTs, and needs no carry chain.
// Yosys's own cmp2softlogic.v takes < for <= when the constant is on the left.
(* techmap_celltype = "$lt $le $gt $ge" *)
module q8mm_compare (A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  parameter _TECHMAP_CELLTYPE_ = "", _TECHMAP_CONSTMSK_A_ = 0, _TECHMAP_CONSTMSK_B_ = 0;

  input [A_WIDTH-1:0] A;
  input [B_WIDTH-1:0] B;
  output [Y_WIDTH-1:0] Y;

  localparam Width = A_WIDTH > B_WIDTH ? A_WIDTH : B_WIDTH;
  localparam Less = _TECHMAP_CELLTYPE_ == "$lt" || _TECHMAP_CELLTYPE_ == "$le";

  wire _TECHMAP_FAIL_ = A_SIGNED || B_SIGNED || !(&_TECHMAP_CONSTMSK_A_ || &_TECHMAP_CONSTMSK_B_);
  wire [Width-1:0] low = Less ? A : B, high = Less ? B : A;
  wire [Width:0] holds;  // of the bits below

  assign holds[0] = _TECHMAP_CELLTYPE_ == "$le" || _TECHMAP_CELLTYPE_ == "$ge";
  assign Y = holds[Width];

  genvar i;
  for (i = 0; i < Width; i = i + 1) assign holds[i+1] = ~low[i] & high[i] | (~low[i] | high[i]) & holds[i];
endmodule
