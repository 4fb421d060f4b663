// The AXI4-Lite slave: passes one access at a time to the register block.
//
// Reads and writes have a response register each, so neither waits for the other's ready. A write
// with no strobe answers OKAY and goes nowhere. Any other reaches the registers one cycle after its
// last handshake, which is what lets the counters start from there.
module q8mm_axil
  import q8mm_pkg::*;
(
    input logic clk_i,
    input logic rst_ni,
    input logic awake_i,  // clk_i runs in this cycle

    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [10:0] s_axil_awaddr,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    input  logic [31:0] s_axil_wdata,
    input  logic [ 3:0] s_axil_wstrb,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,
    output logic [ 1:0] s_axil_bresp,
    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    input  logic [10:0] s_axil_araddr,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,
    output logic [31:0] s_axil_rdata,
    output logic [ 1:0] s_axil_rresp,

    output logic        s_cpuif_req,
    output logic        s_cpuif_req_is_wr,
    output logic [10:0] s_cpuif_addr,
    output word_t       s_cpuif_wr_data,
    output word_t       s_cpuif_wr_biten,
    input  logic        s_cpuif_rd_ack,
    input  logic        s_cpuif_rd_err,
    input  word_t       s_cpuif_rd_data,
    input  logic        s_cpuif_wr_ack,
    input  logic        s_cpuif_wr_err
);
  localparam logic [1:0] Okay = 2'b00, SlaveError = 2'b10;
  localparam logic [10:0] WordAddress = ~11'(FloatBytes - 1);

  logic aw_q, w_q, ar_q;  // the channel's transfer waits here
  logic pending_q;  // the register block has yet to answer
  logic [10:0] aw_addr_q, ar_addr_q;
  logic [3:0] strobe_q;
  logic may_write, write_coming, writes, reads;

  assign may_write = !pending_q && !s_axil_bvalid;
  assign write_coming = may_write && (aw_q || s_axil_awvalid) && (w_q || s_axil_wvalid);
  assign writes = aw_q && w_q;
  assign reads = ar_q && !pending_q && !s_axil_rvalid && !write_coming;

  assign s_axil_awready = awake_i && may_write && !aw_q;
  assign s_axil_wready = awake_i && may_write && !w_q;
  assign s_axil_arready = awake_i && !ar_q;
  assign s_cpuif_wr_biten = {{8{strobe_q[3]}}, {8{strobe_q[2]}}, {8{strobe_q[1]}}, {8{strobe_q[0]}}};

  always_ff @(posedge clk_i) begin
    s_cpuif_req <= writes && strobe_q != 0 || reads;
    if (s_axil_awvalid && s_axil_awready) {aw_q, aw_addr_q} <= {1'b1, s_axil_awaddr};
    if (s_axil_wvalid && s_axil_wready) {w_q, s_cpuif_wr_data, strobe_q} <= {1'b1, s_axil_wdata, s_axil_wstrb};
    if (s_axil_arvalid && s_axil_arready) {ar_q, ar_addr_q} <= {1'b1, s_axil_araddr};
    if (s_axil_bvalid && s_axil_bready) s_axil_bvalid <= 1'b0;
    if (s_axil_rvalid && s_axil_rready) s_axil_rvalid <= 1'b0;

    if (writes || reads) begin
      s_cpuif_req_is_wr <= writes;
      s_cpuif_addr      <= (writes ? aw_addr_q : ar_addr_q) & WordAddress;
    end
    if (writes) begin
      {aw_q, w_q} <= '0;
      if (strobe_q != 0) pending_q <= 1'b1;
      else {s_axil_bvalid, s_axil_bresp} <= {1'b1, Okay};
    end
    if (reads) {ar_q, pending_q} <= 2'b01;

    if (s_cpuif_wr_ack) begin
      pending_q     <= 1'b0;
      s_axil_bvalid <= 1'b1;
      s_axil_bresp  <= s_cpuif_wr_err ? SlaveError : Okay;
    end
    if (s_cpuif_rd_ack) begin
      pending_q     <= 1'b0;
      s_axil_rvalid <= 1'b1;
      s_axil_rresp  <= s_cpuif_rd_err ? SlaveError : Okay;
      s_axil_rdata  <= s_cpuif_rd_data;
    end
    if (!rst_ni) {aw_q, w_q, ar_q, pending_q, s_cpuif_req, s_axil_bvalid, s_axil_rvalid} <= '0;
  end
endmodule
