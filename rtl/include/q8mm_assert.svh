// An immediate assertion that is live in every simulator and that formal tools prove.
// Under Verilator each `assert` costs a call into the runtime each cycle, so there it is an `if`.
`ifndef Q8MM_ASSERT
`ifdef VERILATOR
`define Q8MM_ASSERT(holds, message) begin if (!(holds)) $error(message); end
`else
`define Q8MM_ASSERT(holds, message) begin assert (holds) else $error(message); end
`endif

// Two more, which stand among a module's items and hold at each edge of clk_i outside reset. They take
// time in every cycle, so they exist only where Q8MM_BENCH is defined, as in the cocotb benches.
// The second is the rule of a handshake: an offer stands, unchanged, until it is taken.
`ifdef Q8MM_BENCH
`define Q8MM_ASSERT_WHEN(when, holds, message) always @(posedge clk_i) if (rst_ni && (when)) `Q8MM_ASSERT(holds, message)
`define Q8MM_ASSERT_OFFER(valid, ready, payload, message) \
  if (1) begin \
    logic [$bits(payload):0] _waiting; \
    always @(posedge clk_i) _waiting <= {payload, rst_ni && (valid) && !(ready)}; \
    `Q8MM_ASSERT_WHEN(_waiting[0], {payload, valid} == _waiting, message) \
  end
`else
`define Q8MM_ASSERT_WHEN(when, holds, message)
`define Q8MM_ASSERT_OFFER(valid, ready, payload, message)
`endif
`endif
