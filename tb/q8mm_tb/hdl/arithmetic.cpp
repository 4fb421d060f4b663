// Streams arrays through one unit of q8mm_arithmetic, a step each cycle, with a bubble now and then.
#include <cstdint>
#include <cstring>

#include "Vunits.h"

namespace {

enum Unit { kAdd, kScale, kDot };
constexpr int64_t kBubblePeriod = 61;
constexpr int64_t kMostLatency = 64;

template <class Port>
void drive(Port& port, const char* values, int64_t step) {
    std::memcpy(static_cast<void*>(&port), values + step * sizeof port, sizeof port);
}

void tick(Vunits& units) {
    units.clk_i = 0;
    units.eval();
    units.clk_i = 1;
    units.eval();
}

}  // namespace

// Returns how many steps came out.
extern "C" __attribute__((visibility("default"))) int64_t q8mm_stream(
    const char* plusarg, int unit, int round_twice, int64_t steps, const char* a, const char* b,
    const char* shared, char* out) {
    VerilatedContext context;
    context.threads(1);
    const char* argv[] = {"", plusarg};
    context.commandArgs(2, argv);
    Vunits units{&context};
    const auto& result = unit == kAdd ? units.sum_o : unit == kScale ? units.term_o : units.dot_o;
    units.round_twice_i = round_twice;
    units.rst_ni = 0;
    tick(units);
    units.rst_ni = 1;

    int64_t sent = 0, received = 0;
    for (int64_t cycle = 0; cycle < steps + steps / (kBubblePeriod - 1) + kMostLatency; cycle++) {
        units.valid_i = (sent < steps && cycle % kBubblePeriod != 0) << unit;
        if (units.valid_i) {
            if (unit == kDot) {
                drive(units.w_i, a, sent);
                drive(units.x_i, b, sent);
            } else {
                drive(units.a_i, a, sent);
                drive(units.b_i, b, sent);
                if (unit == kScale) drive(units.shared_i, shared, sent);
            }
            sent++;
        }
        tick(units);
        if (units.valid_o >> unit & 1) {
            if (received < steps) std::memcpy(out + received * sizeof result, &result, sizeof result);
            received++;
        }
    }
    return received;
}
