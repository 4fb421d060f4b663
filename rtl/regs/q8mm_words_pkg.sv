// Generated from rtl/regs/q8mm_regs.rdl by `make regs`. Do not edit.
package q8mm_words_pkg;
  localparam int unsigned JobWords = 13;
  localparam int unsigned JobM = 0;
  localparam int unsigned JobN = 1;
  localparam int unsigned JobK = 2;
  localparam int unsigned JobFormat = 3;
  localparam int unsigned JobWMatrix = 4;
  localparam int unsigned JobXMatrix = 7;
  localparam int unsigned JobYMatrix = 10;
  localparam int unsigned Counters = 8;
  localparam int unsigned CounterCycles = 0;
  localparam int unsigned CounterComputeCycles = 1;
  localparam int unsigned CounterLoadStalls = 2;
  localparam int unsigned CounterStoreStalls = 3;
  localparam int unsigned CounterSumStalls = 4;
  localparam int unsigned CounterIdleCycles = 5;
  localparam int unsigned CounterReadBeats = 6;
  localparam int unsigned CounterWriteBeats = 7;
endpackage
