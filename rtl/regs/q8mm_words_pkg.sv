// Generated from rtl/regs/q8mm_regs.rdl by `make regs`. Do not edit.
package q8mm_words_pkg;
  localparam int unsigned JobWords = 26;
  localparam int unsigned JobM = 0;
  localparam int unsigned JobN = 1;
  localparam int unsigned JobK = 2;
  localparam int unsigned JobFormat = 3;
  localparam int unsigned JobWMatrix = 4;
  localparam int unsigned JobXMatrix = 7;
  localparam int unsigned JobYMatrix = 10;
  localparam int unsigned JobMode = 13;
  localparam int unsigned JobWSize = 14;
  localparam int unsigned JobSumsMatrix = 15;
  localparam int unsigned JobAddendMatrix = 18;
  localparam int unsigned JobAfter = 21;
  localparam int unsigned JobFactorMatrix = 22;
  localparam int unsigned JobEpsilon = 25;
  localparam int unsigned Counters = 8;
  localparam int unsigned CounterCycles = 0;
  localparam int unsigned CounterComputeCycles = 1;
  localparam int unsigned CounterLoadStalls = 2;
  localparam int unsigned CounterStoreStalls = 3;
  localparam int unsigned CounterSumStalls = 4;
  localparam int unsigned CounterIdleCycles = 5;
  localparam int unsigned CounterReadBeats = 6;
  localparam int unsigned CounterWriteBeats = 7;
  localparam int unsigned DescriptorBytes = 128;
  localparam int unsigned Modes = 18;
  localparam int unsigned ModeSparse = 0;
  localparam int unsigned ModeSums = 1;
  localparam int unsigned ModeAdd = 2;
  localparam int unsigned ModeRelu = 3;
  localparam int unsigned ModeLookup = 4;
  localparam int unsigned ModeQuantize = 5;
  localparam int unsigned ModeMul = 7;
  localparam int unsigned ModeStream = 8;
  localparam int unsigned ModeReduce = 9;
  localparam int unsigned ModeScale = 12;
  localparam int unsigned ModeExp = 13;
  localparam int unsigned ModeAddendColumn = 14;
  localparam int unsigned ModeFactorColumn = 15;
  localparam int unsigned ModeYFormat = 16;
  typedef enum logic [2:0] {
    ReduceNone = 0,
    ReduceSum = 1,
    ReduceCumsum = 2,
    ReduceMax = 3,
    ReduceNegatedMax = 4,
    ReduceInverseSum = 5,
    ReduceInverseRms = 6
  } reduce_e;
  typedef enum logic [1:0] {
    YFormatQ80 = 0,
    YFormatQ81 = 1,
    YFormatQ8K = 2
  } y_format_e;
endpackage
