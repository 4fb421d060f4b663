// An immediate assertion that is live in every simulator and that formal tools prove.
// Under Verilator each `assert` costs a call into the runtime each cycle, so there it is an `if`.
`ifndef Q8MM_ASSERT
`ifdef VERILATOR
`define Q8MM_ASSERT(holds, message) begin if (!(holds)) $error(message); end
`else
`define Q8MM_ASSERT(holds, message) begin assert (holds) else $error(message); end
`endif
`endif
