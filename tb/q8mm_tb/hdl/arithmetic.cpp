// Streams arrays through one unit of q8mm_arithmetic, a step each cycle, with a bubble now and then.
#include <cstdint>
#include <cstring>

#include "Vunits.h"

namespace {

constexpr int kFirstDot = 6, kLastDot = 8, kQuantize = 11;
constexpr int64_t kBubblePeriod = 61;
constexpr int64_t kMostLatency = 128;

template <class Port>
void drive(Port& port, const char* values, int64_t step, int64_t bytes = sizeof(Port)) {
    std::memcpy(static_cast<void*>(&port), values + step * bytes, bytes);
}

void tick(Vunits& units, int unit) {
    units.clk_i = 0;
    units.eval();
    units.clk_i = 1 << unit;
    units.eval();
}

}  // namespace

// Returns how many results came out, or -1 if an assertion failed.
// `out` has room for `results`, of `out_bytes` each.
extern "C" __attribute__((visibility("default"))) int64_t q8mm_stream(
    const char* plusarg, int64_t unit, int64_t term, int64_t steps, int64_t in_bytes, int64_t results,
    int64_t out_bytes, const char* a, const char* b, const char* shared, char* out) {
    VerilatedContext context;
    context.threads(1);
    context.fatalOnError(false);
    const char* argv[] = {"", plusarg};
    context.commandArgs(2, argv);
    Vunits units{&context};
    const void* output = &units.lanes_o[unit % kQuantize];
    if (unit == kQuantize) output = &units.block_o;
    units.term_i = term;
    units.rst_ni = 0;
    tick(units, unit);
    units.rst_ni = 1;

    int64_t sent = 0, received = 0;
    for (int64_t cycle = 0; cycle < steps + steps / (kBubblePeriod - 1) + kMostLatency; cycle++) {
        units.valid_i = (sent < steps && cycle % kBubblePeriod != 0) << unit;
        if (units.valid_i) {
            if (unit >= kFirstDot && unit <= kLastDot) {
                drive(units.w_i, a, sent);
                drive(units.x_i, b, sent);
            } else {
                drive(units.a_i, a, sent, in_bytes);
                if (b) drive(units.b_i, b, sent, in_bytes);
                if (shared) drive(units.shared_i, shared, sent);
            }
            sent++;
        }
        tick(units, unit);
        if (context.gotError()) return -1;
        if (units.valid_o >> unit & 1) {
            if (received < results) std::memcpy(out + received * out_bytes, output, out_bytes);
            received++;
        }
    }
    return received;
}
