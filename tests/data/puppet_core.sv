// No matmul core, but it has a core's ports and builds in seconds. It makes the bursts that its registers
// ask for, and notes when they are answered.
`include "word.svh"

module q8_0_matmul #(
    parameter int unsigned BusBytes = 8
) (
    input  logic clk_i, rst_ni,
    output logic irq_o,

    input  logic s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready,
    output logic s_axil_awready, s_axil_wready, s_axil_bvalid, s_axil_arready, s_axil_rvalid,
    input  logic [10:0] s_axil_awaddr, s_axil_araddr,
    input  logic [31:0] s_axil_wdata,
    input  logic [3:0] s_axil_wstrb,
    output logic [31:0] s_axil_rdata,
    output logic [1:0] s_axil_bresp, s_axil_rresp,

    output logic m_axi_arvalid, m_axi_rready, m_axi_awvalid, m_axi_wvalid, m_axi_wlast, m_axi_bready,
    input  logic m_axi_arready, m_axi_rvalid, m_axi_rlast, m_axi_awready, m_axi_wready, m_axi_bvalid,
    output logic [47:0] m_axi_araddr, m_axi_awaddr,
    output logic [7:0] m_axi_arlen, m_axi_awlen,
    output logic [2:0] m_axi_arsize, m_axi_awsize,
    output logic [1:0] m_axi_arburst, m_axi_awburst,
    output logic m_axi_arid, m_axi_awid,
    input  logic m_axi_rid, m_axi_bid,
    input  logic [1:0] m_axi_rresp, m_axi_bresp,
    input  logic [8*BusBytes-1:0] m_axi_rdata,
    output logic [8*BusBytes-1:0] m_axi_wdata,
    output logic [BusBytes-1:0] m_axi_wstrb
);
  // The registers, a word each. Writing Reads or Writes starts that many bursts, and zeroes the clock.
  typedef enum int {
    Address, Beats, Reads, Writes, Fail,
    Word, Bus, FirstAnswer, LastAnswer, LastData, MostInFlight, Responses, Count
  } register_e;

  int r[Count], now, in_flight, data_left;

  wire asked = m_axi_arvalid && m_axi_arready || m_axi_awvalid && m_axi_awready;
  wire answered = m_axi_rvalid && m_axi_rlast || m_axi_bvalid;

  assign irq_o = r[Reads] == 0 && r[Writes] == 0 && in_flight == 0;
  assign {s_axil_awready, s_axil_wready, s_axil_arready, m_axi_rready, m_axi_bready} = '1;
  assign {s_axil_bresp, s_axil_rresp, m_axi_arid, m_axi_awid} = '0;
  assign {m_axi_arvalid, m_axi_awvalid, m_axi_wvalid} = {r[Reads] != 0, r[Writes] != 0, data_left != 0};
  assign {m_axi_araddr, m_axi_awaddr} = {2{16'd1, r[Address]}};
  assign {m_axi_arlen, m_axi_awlen} = {2{8'(r[Beats] - 1)}};
  assign {m_axi_arsize, m_axi_awsize} = {2{3'($clog2(BusBytes))}};
  assign {m_axi_arburst, m_axi_awburst} = {2{2'd1}};
  assign {m_axi_wdata, m_axi_wstrb} = '1;
  assign m_axi_wlast = (data_left - 1) % r[Beats] == 0;

  always_ff @(posedge clk_i) begin
    now <= now + 1;
    in_flight <= in_flight + int'(asked) - int'(answered);
    if (in_flight > r[MostInFlight]) r[MostInFlight] <= in_flight;
    if (asked) r[m_axi_arvalid ? Reads : Writes] <= r[m_axi_arvalid ? Reads : Writes] - 1;
    if (m_axi_wvalid && m_axi_wready) {data_left, r[LastData]} <= {data_left - 1, now};
    if (m_axi_rvalid || m_axi_bvalid) begin
      if (r[FirstAnswer] == 0) r[FirstAnswer] <= now;
      r[LastAnswer] <= now;
      r[Responses] <= r[Responses] | 1 << (m_axi_rvalid ? m_axi_rresp : m_axi_bresp);
    end

    {s_axil_bvalid, s_axil_rvalid} <= {s_axil_awvalid, s_axil_arvalid};
    s_axil_rdata <= r[s_axil_araddr/4];
    if (s_axil_awvalid) begin
      r[s_axil_awaddr/4] <= s_axil_wdata;
      {now, r[FirstAnswer], r[MostInFlight], r[Responses]} <= '0;
      if (s_axil_awaddr / 4 == Writes) data_left <= s_axil_wdata * r[Beats];
    end

    if (!rst_ni) begin
      r <= '{default: 0};
      {r[Word], r[Bus], in_flight, data_left} <= {32'(`WORD), BusBytes, 64'd0};
    end else begin
      assert (r[Fail] != 1) else $error("planted assertion");
      if (r[Fail] == 2) $fatal(1, "planted fatal");
      if (r[Fail] == 3) $finish;
    end
  end
endmodule
