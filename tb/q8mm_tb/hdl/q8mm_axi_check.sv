// The AXI4 and AXI4-Lite rules that the core must keep, and that done follows the last response.
// It is bound to the top's ports, so it also watches a user's core.
module q8mm_axi_check #(
    parameter int unsigned BusBytes = 64
) (
    input logic clk_i, rst_ni, irq_o,

    input logic s_axil_awvalid, s_axil_awready, s_axil_wvalid, s_axil_wready, s_axil_bvalid, s_axil_bready,
    input logic s_axil_arvalid, s_axil_arready, s_axil_rvalid, s_axil_rready,
    input logic [10:0] lite_awaddr, lite_araddr,  // A user's core may have more bits or fewer.
    input logic [1:0] s_axil_bresp, s_axil_rresp,
    input logic [31:0] s_axil_rdata,

    input logic m_axi_awvalid, m_axi_awready, m_axi_wvalid, m_axi_wready, m_axi_bvalid, m_axi_bready,
    input logic m_axi_arvalid, m_axi_arready, m_axi_rvalid, m_axi_rready, m_axi_wlast, m_axi_rlast,
    input logic [47:0] m_axi_awaddr, m_axi_araddr,
    input logic [7:0] m_axi_awlen, m_axi_arlen,
    input logic [2:0] m_axi_awsize, m_axi_arsize,
    input logic [1:0] m_axi_awburst, m_axi_arburst,
    input logic [1:0] m_axi_awid, m_axi_bid, m_axi_arid, m_axi_rid,
    input logic [8*BusBytes-1:0] m_axi_wdata,
    input logic [BusBytes-1:0] m_axi_wstrb
);
  localparam int unsigned PageBytes = 4096;
  localparam logic [1:0] Increment = 2'b01, ExclusiveOkay = 2'b01;

  // For the messages: the addresses of the oldest burst that lacks data, and of the last register accesses.
  logic [47:0] open_write_q, lite_write_q, lite_read_q;
  logic has_open_write_q, data_leads_q;

  q8mm_handshake_check #(63, "the read") u_ar (
      clk_i, rst_ni, m_axi_arvalid, m_axi_arready, {m_axi_arid, m_axi_araddr, m_axi_arlen, m_axi_arsize, m_axi_arburst},
      1'b1, m_axi_araddr);
  q8mm_handshake_check #(63, "the write") u_aw (
      clk_i, rst_ni, m_axi_awvalid, m_axi_awready, {m_axi_awid, m_axi_awaddr, m_axi_awlen, m_axi_awsize, m_axi_awburst},
      1'b1, m_axi_awaddr);
  q8mm_handshake_check #(9 * BusBytes + 1, "the data of the write") u_w (
      clk_i, rst_ni, m_axi_wvalid, m_axi_wready, {m_axi_wdata, m_axi_wstrb, m_axi_wlast},
      has_open_write_q || m_axi_awvalid && !data_leads_q, has_open_write_q ? open_write_q : m_axi_awaddr);
  q8mm_handshake_check #(2, "the response of the register") u_lite_b (
      clk_i, rst_ni, s_axil_bvalid, s_axil_bready, s_axil_bresp, 1'b1, lite_write_q);
  q8mm_handshake_check #(34, "the value of the register") u_lite_r (
      clk_i, rst_ni, s_axil_rvalid, s_axil_rready, {s_axil_rdata, s_axil_rresp}, 1'b1, lite_read_q);

  function automatic void check_burst(bit writes, logic [47:0] addr, logic [7:0] len, logic [2:0] size, logic [1:0] burst);
    assert (burst == Increment && 1 << size == BusBytes)
    else $error("AXI: the %0s at 0x%0h is not of whole, incrementing beats", writes ? "write" : "read", addr);
    assert (addr % PageBytes / BusBytes + len < PageBytes / BusBytes)
    else $error("AXI: the %0s of %0d beats at 0x%0h crosses 4 KiB", writes ? "write" : "read", len + 1, addr);
  endfunction

  // Addresses and data may come in either order, so the lengths of each wait for the other's.
  int unsigned promised[$], sent[$];
  logic [47:0] addresses[$];
  int beats, reads, writes, lite_addresses, lite_data, lite_reads;

  always @(posedge clk_i)
    if (!rst_ni) begin
      promised.delete();
      addresses.delete();
      {has_open_write_q, data_leads_q} <= '0;
      sent.delete();
      {beats, reads, writes, lite_addresses, lite_data, lite_reads} = '0;
    end else begin
      if (irq_o)
        assert (reads == 0 && writes == 0 && beats == 0 && sent.size() == 0
                && !m_axi_arvalid && !m_axi_awvalid && !m_axi_wvalid)
        else $error("the interrupt is raised with %0d reads and %0d writes unanswered, or more on offer", reads, writes);
      if (s_axil_bvalid)
        assert (lite_addresses > 0 && lite_data > 0 && s_axil_bresp != ExclusiveOkay)
        else $error("AXI-Lite: a write response is illegal, or answers no write; the last register was 0x%0h", lite_write_q);
      if (s_axil_rvalid)
        assert (lite_reads > 0 && s_axil_rresp != ExclusiveOkay)
        else $error("AXI-Lite: a read response is illegal, or answers no read; the last register was 0x%0h", lite_read_q);
      if (m_axi_arvalid) check_burst(0, m_axi_araddr, m_axi_arlen, m_axi_arsize, m_axi_arburst);
      if (m_axi_awvalid) check_burst(1, m_axi_awaddr, m_axi_awlen, m_axi_awsize, m_axi_awburst);

      if (s_axil_awvalid && s_axil_awready) lite_write_q <= 48'(lite_awaddr);
      if (s_axil_arvalid && s_axil_arready) lite_read_q <= 48'(lite_araddr);
      if (m_axi_awvalid && m_axi_awready) begin
        promised.push_back(m_axi_awlen + 1);
        addresses.push_back(m_axi_awaddr);
      end
      if (m_axi_wvalid && m_axi_wready) begin
        beats++;
        if (m_axi_wlast) begin
          sent.push_back(beats);
          beats = 0;
        end
      end
      if (promised.size() != 0 && sent.size() != 0) begin
        assert (promised[0] == sent[0])
        else $error("AXI: WLAST came on beat %0d of %0d of the write at 0x%0h", sent[0], promised[0], addresses[0]);
        void'(addresses.pop_front());
        void'(promised.pop_front());
        void'(sent.pop_front());
      end else if (promised.size() != 0)
        assert (beats < promised[0])
        else $error("AXI: WLAST is missing from beat %0d of the write at 0x%0h", beats, addresses[0]);
      has_open_write_q <= promised.size() != 0;
      data_leads_q <= sent.size() != 0;
      if (promised.size() != 0) open_write_q <= addresses[0];

      reads += int'(m_axi_arvalid && m_axi_arready) - int'(m_axi_rvalid && m_axi_rready && m_axi_rlast);
      writes += int'(m_axi_awvalid && m_axi_awready) - int'(m_axi_bvalid && m_axi_bready);
      lite_addresses += int'(s_axil_awvalid && s_axil_awready) - int'(s_axil_bvalid && s_axil_bready);
      lite_data += int'(s_axil_wvalid && s_axil_wready) - int'(s_axil_bvalid && s_axil_bready);
      lite_reads += int'(s_axil_arvalid && s_axil_arready) - int'(s_axil_rvalid && s_axil_rready);
    end

  // Responses keep their order only within an ID. These rules also keep the bench's memory honest.
  for (genvar id = 0; id < 4; id++) begin : g_id
    int unsigned owed[$];  // beats of each open read
    int open_writes;

    always @(posedge clk_i)
      if (!rst_ni) begin
        owed.delete();
        open_writes = 0;
      end else begin
        if (m_axi_rvalid && m_axi_rready && m_axi_rid == id) begin
          assert (owed.size() != 0 && m_axi_rlast == (owed[0] == 1))
          else $error("AXI: a read beat of ID %0d fits no burst of that ID", id);
          if (m_axi_rlast) void'(owed.pop_front());
          else owed[0] = owed[0] - 1;
        end
        if (m_axi_bvalid && m_axi_bready && m_axi_bid == id) begin
          assert (open_writes > 0) else $error("AXI: a response of ID %0d answers no write", id);
          open_writes--;
        end
        if (m_axi_arvalid && m_axi_arready && m_axi_arid == id) owed.push_back(m_axi_arlen + 1);
        if (m_axi_awvalid && m_axi_awready && m_axi_awid == id) open_writes++;
      end
  end
endmodule

bind q8_0_matmul q8mm_axi_check #(.BusBytes($bits(m_axi_wstrb))) u_axi_check (
    .*, .lite_awaddr(11'(s_axil_awaddr)), .lite_araddr(11'(s_axil_araddr)));
