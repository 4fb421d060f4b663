// Under four states: after the first reset no handshake of the core is X, nor any payload that it offers.
// That includes write data without a strobe.
module q8mm_known_check;
  `define CORE q8_0_matmul
  reg was_reset = 1'b0;

  `define KNOWN(name, when, bits) \
    if ((when) && ^{bits} === 1'bx) begin \
      $display("%%Error: %0s is unknown at %0t ns: %h", name, $time, {bits}); \
      $finish; \
    end

  always @(posedge `CORE.clk_i) begin
    if (was_reset && `CORE.rst_ni) begin
      `KNOWN("the interrupt", 1'b1, `CORE.irq_o)
      `KNOWN("a handshake of the master", 1'b1,
             {`CORE.m_axi_arvalid, `CORE.m_axi_rready, `CORE.m_axi_awvalid, `CORE.m_axi_wvalid, `CORE.m_axi_bready})
      `KNOWN("a handshake of the slave", 1'b1,
             {`CORE.s_axil_arready, `CORE.s_axil_rvalid, `CORE.s_axil_awready, `CORE.s_axil_wready, `CORE.s_axil_bvalid})
      `KNOWN("a read burst", `CORE.m_axi_arvalid,
             {`CORE.m_axi_arid, `CORE.m_axi_araddr, `CORE.m_axi_arlen, `CORE.m_axi_arsize, `CORE.m_axi_arburst})
      `KNOWN("a write burst", `CORE.m_axi_awvalid,
             {`CORE.m_axi_awid, `CORE.m_axi_awaddr, `CORE.m_axi_awlen, `CORE.m_axi_awsize, `CORE.m_axi_awburst})
      `KNOWN("write data", `CORE.m_axi_wvalid, {`CORE.m_axi_wlast, `CORE.m_axi_wstrb, `CORE.m_axi_wdata})
      `KNOWN("a register's value", `CORE.s_axil_rvalid, {`CORE.s_axil_rresp, `CORE.s_axil_rdata})
      `KNOWN("a register's response", `CORE.s_axil_bvalid, `CORE.s_axil_bresp)
    end
    if (`CORE.rst_ni === 1'b0) was_reset <= 1'b1;
  end
endmodule
