// The board round the FPGA: its oscillator, its SDRAM, and a terminal that prints what the UART sends.
module board #(
    parameter int Baud = 115_200
);
  localparam real BitNs = 1e9 / Baud;

  logic clk25 = 0, serial_tx, wifi_gpio0, sdram_clock, sdram_cke, sdram_cs_n, sdram_ras_n, sdram_cas_n, sdram_we_n;
  logic [1:0] sdram_ba, sdram_dm;
  logic [12:0] sdram_a;
  wire [15:0] sdram_dq;

  always #20 clk25 = !clk25;

  q8mm_soc u_fpga (.*, .rst(1'b0), .serial_rx(1'b1));

  sdram u_sdram (
      sdram_clock, sdram_cke, sdram_cs_n, sdram_ras_n, sdram_cas_n, sdram_we_n, sdram_ba, sdram_dm, sdram_a, sdram_dq
  );

  string line;

  initial begin
    #2us;  // The reset is over.
    forever begin
      automatic byte character;
      @(negedge serial_tx) #(BitNs / 2);
      repeat (8) #(BitNs) character = {serial_tx, character[7:1]};
      if (character == "\n") begin
        $display("%s", line);
        if (line == "PASS" || line == "FAIL") $finish;
        line = "";
      end else if (character != "\r") line = {line, string'(character)};
    end
  end

  initial #1s $fatal(1, "no verdict came within a second");
endmodule
