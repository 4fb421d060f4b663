// The board's MT48LC16M16 at its pins, with bursts of one word. A breach of its rules ends the simulation.
module sdram (
    input logic        clk,
    input logic        cke, cs_n, ras_n, cas_n, we_n,
    input logic [ 1:0] ba, dm,
    input logic [12:0] a,
    inout wire  [15:0] dq
);
  // In ns.
  localparam real PowerUp = 100_000, Trp = 20, Trcd = 20, Tras = 44, Trfc = 66, Twr = 15, Trefi = 7812.5;
  localparam int Postponed = 8;  // refreshes

  typedef enum logic [2:0] {LoadMode, Refresh, Precharge, Activate, Write, Read, Terminate, Nothing} command_e;

  logic [15:0] words[1 << 24];
  logic [12:0] row[4];
  logic [3:0] open = '1;  // Until the first precharge, nothing is known of a bank.
  real activated[4], written[4], closed[4], refreshed, mode_loaded;
  int refreshes = 0, latency = 0;
  struct packed {logic valid; logic [15:0] word;} reading[3] = '{default: '0};

  assign dq = reading[0].valid ? reading[0].word : 'z;

  task automatic require(bit holds, string rule);
    if (!holds) $fatal(1, "SDRAM: %s", rule);
  endtask

  task automatic close(logic [1:0] bank, real at);
    if (open[bank]) closed[bank] = at;
    open[bank] = 0;
  endtask

  always @(posedge clk) begin
    automatic command_e command = cke && !cs_n ? command_e'({ras_n, cas_n, we_n}) : Nothing;
    automatic real now = $realtime;
    automatic logic [23:0] at = {ba, row[ba], a[8:0]};
    reading <= '{reading[1], reading[2], '0};
    if (command != Nothing) require(now >= PowerUp, "a command came within 100 us of power");
    if (command != Nothing) require(now >= refreshed + Trfc, "tRFC");
    case (command)
      LoadMode, Refresh: begin
        foreach (closed[b]) require(!open[b] && now >= closed[b] + Trp, "a bank is not idle");
        if (command == Refresh) begin
          refreshes++;
          refreshed = now;
        end else begin
          // Any other mode than the standard one, with single words, leaves it unusable.
          latency     = a inside {13'h20, 13'h30} ? int'(a[6:4]) : 0;
          mode_loaded = now;
        end
      end
      Precharge:
      foreach (closed[b])
        if (a[10] || ba == 2'(b)) begin
          if (open[b]) require(now >= activated[b] + Tras && now >= written[b] + Twr, "tRAS or tWR");
          close(2'(b), now);
        end
      Activate: begin
        require(latency != 0 && refreshes >= 2, "it is not initialised");
        require(refreshes + Postponed >= (now - mode_loaded) / Trefi, "it is refreshed too seldom");
        require(!open[ba] && now >= closed[ba] + Trp, "the bank is not idle");
        {open[ba], row[ba]} = {1'b1, a};
        activated[ba] = now;
      end
      Read, Write: begin
        require(open[ba] && now >= activated[ba] + Trcd, "the row is not open");
        if (command == Read) reading[latency-1] <= '{1'b1, words[at]};
        else begin
          require(!reading[0].valid && !reading[1].valid, "a write meets a read on the data pins");
          foreach (dm[i]) if (!dm[i]) words[at][8*i+:8] = dq[8*i+:8];
          written[ba] = now;
        end
        if (a[10]) close(ba, now + Twr > activated[ba] + Tras ? now + Twr : activated[ba] + Tras);
      end
      default: ;
    endcase
  end
endmodule
