// Verilator's runtime, with three of its steps in forms that give the same bits in fewer instructions.
#include "verilated.h"

// Each call of a function with a wide result clears that result. This does so inline.
#define VL_ZERO_RESET_W VL_ZERO_W

inline IData q8mm_shift_signed(int obits, int lbits, int rbits, IData word, IData by) {
    if (obits != 32 || lbits != 32) return VL_SHIFTRS_III(obits, lbits, rbits, word, by);
    return int32_t(word) >> (by < 31 ? by : 31);
}
#define VL_SHIFTRS_III q8mm_shift_signed

inline IData q8mm_extend_sign(int, int bits, IData word) { return int32_t(word << (32 - bits)) >> (32 - bits); }
#define VL_EXTENDS_II q8mm_extend_sign
