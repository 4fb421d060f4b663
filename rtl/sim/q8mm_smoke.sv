// FuseSoC's simulation target: one Q8_0 job through the registers, in SystemVerilog alone.
//
// It shows that a tool has built a working core. The cocotb benches are what verifies it.
module q8mm_smoke #(
    parameter int unsigned Rows = 2,
    parameter int unsigned Cols = 1,
    parameter int unsigned BusBytes = 8,
    parameter int unsigned TileM = 32,
    parameter int unsigned TileN = 32,
    parameter int unsigned ChunkBlocks = 8,
    parameter longint unsigned Formats = 1 << q8mm_format_pkg::Q8_0,
    parameter int unsigned Features = 0,
    parameter int unsigned PackProducts = 0,
    parameter int unsigned GateClocks = 0
);
  localparam int M = 5, N = 37, Blocks = 11, BlockBytes = 34, RowBytes = Blocks * BlockBytes;
  localparam int WAt = 'h0f02, XAt = 'h8006, YAt = 'hcffc;
  localparam logic [15:0] One = 16'h3c00;  // With such scales every sum is a whole number, and exact.
  localparam int Control = 'h020, Status = 'h024, IrqEnable = 'h028, Job = 'h080;

  logic clk_i = 0, rst_ni = 0, test_en_i = 0, irq_o;
  logic s_axil_awvalid = 0, s_axil_wvalid = 0, s_axil_arvalid = 0, s_axil_bready = 1, s_axil_rready = 1;
  logic s_axil_awready, s_axil_wready, s_axil_arready, s_axil_bvalid, s_axil_rvalid;
  logic [10:0] s_axil_awaddr, s_axil_araddr = 11'(Status);
  logic [31:0] s_axil_wdata, s_axil_rdata;
  logic [3:0] s_axil_wstrb = '1, m_axi_awcache, m_axi_arcache;
  logic [2:0] s_axil_awprot = 0, s_axil_arprot = 0, m_axi_awsize, m_axi_arsize, m_axi_awprot, m_axi_arprot;
  logic [1:0] s_axil_bresp, s_axil_rresp, m_axi_bresp = 0, m_axi_rresp = 0, m_axi_awburst, m_axi_arburst;
  logic m_axi_awvalid, m_axi_wvalid, m_axi_wlast, m_axi_bready, m_axi_arvalid, m_axi_rready;
  logic m_axi_awready, m_axi_wready = 0, m_axi_bvalid = 0, m_axi_arready, m_axi_rvalid = 0, m_axi_rlast;
  logic [1:0] m_axi_awid, m_axi_bid = 0, m_axi_arid, m_axi_rid;
  logic [47:0] m_axi_awaddr, m_axi_araddr;
  logic [7:0] m_axi_awlen, m_axi_arlen;
  logic [8*BusBytes-1:0] m_axi_wdata, m_axi_rdata;
  logic [BusBytes-1:0] m_axi_wstrb;

  q8_0_matmul #(Rows, Cols, BusBytes, TileM, TileN, ChunkBlocks, Formats, Features, PackProducts, GateClocks) u_core (.*);

  always #5 clk_i = !clk_i;

  // A memory that takes one burst at a time each way.
  byte memory[1 << 16];
  int read_at, reads_left, write_at;

  assign {m_axi_arready, m_axi_awready, m_axi_rlast} = {!m_axi_rvalid, !m_axi_wready, reads_left == 0};
  always_comb for (int i = 0; i < BusBytes; i++) m_axi_rdata[8*i+:8] = memory[read_at+i];

  always @(posedge clk_i)
    if (rst_ni) begin
      if (m_axi_arvalid && m_axi_arready)
        {m_axi_rvalid, m_axi_rid, read_at, reads_left} <= {1'b1, m_axi_arid, 32'(m_axi_araddr), 32'(m_axi_arlen)};
      if (m_axi_rvalid && m_axi_rready)
        {m_axi_rvalid, read_at, reads_left} <= {!m_axi_rlast, read_at + BusBytes, reads_left - 32'd1};
      if (m_axi_awvalid && m_axi_awready) {m_axi_wready, write_at} <= {1'b1, 32'(m_axi_awaddr)};
      if (m_axi_wvalid && m_axi_wready) begin
        for (int i = 0; i < BusBytes; i++) if (m_axi_wstrb[i]) memory[write_at+i] = m_axi_wdata[8*i+:8];
        {m_axi_wready, write_at} <= {!m_axi_wlast, write_at + BusBytes};
      end
      m_axi_bvalid <= m_axi_wvalid && m_axi_wready && m_axi_wlast;
    end

  always @(posedge clk_i) begin
    if (s_axil_awready) s_axil_awvalid <= 0;
    if (s_axil_wready) s_axil_wvalid <= 0;
    if (s_axil_arready) s_axil_arvalid <= 0;
  end

  task automatic write(int offset, int value);
    @(negedge clk_i) {s_axil_awvalid, s_axil_wvalid, s_axil_awaddr, s_axil_wdata} = {2'b11, 11'(offset), value};
    wait (s_axil_bvalid) wait (!s_axil_bvalid);
  endtask

  function automatic void fill(int at, int rows);
    for (int i = 0; i < rows * RowBytes; i++)
      memory[at+i] = i % BlockBytes < 2 ? One[8*(i%BlockBytes)+:8] : 8'($urandom);
  endfunction

  function automatic logic [31:0] expected(int m, int n);
    int dot = 0;
    logic [63:0] double;
    for (int i = 0; i < RowBytes; i++)
      if (i % BlockBytes >= 2) dot += int'(memory[XAt+m*RowBytes+i]) * int'(memory[WAt+n*RowBytes+i]);
    double = $realtobits(real'(dot));
    return dot == 0 ? '0 : {double[63], 8'(double[62:52] - 11'(1023 - 127)), double[51-:23]};
  endfunction

  // The registers from `m` to `mode`.
  localparam int JobWords[14] = '{M, N, 32 * Blocks, 8, WAt, 0, RowBytes, XAt, 0, RowBytes, YAt, 0, 4 * N, 0};

  initial begin
    fill(WAt, N);
    fill(XAt, M);
    repeat (2) @(negedge clk_i);
    rst_ni = 1;
    foreach (JobWords[i]) write(Job + 4 * i, JobWords[i]);
    write(IrqEnable, 1);
    write(Control, 1);
    wait (irq_o) @(negedge clk_i) s_axil_arvalid = 1;
    wait (s_axil_rvalid) @(negedge clk_i);
    if (s_axil_rdata != 2) $fatal(1, "the status is %h, and not done alone", s_axil_rdata);
    for (int i = 0; i < M * N; i++) begin
      automatic logic [31:0] y = {memory[YAt+4*i+3], memory[YAt+4*i+2], memory[YAt+4*i+1], memory[YAt+4*i]};
      if (y !== expected(i / N, i % N)) $fatal(1, "output %0d is %h, not %h", i, y, expected(i / N, i % N));
    end
    $display("PASS: %0d outputs are exact", M * N);
    $finish;
  end

  initial #10_000_000 $fatal(1, "the job never ended");
endmodule
