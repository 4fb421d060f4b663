// How the world round the RTL behaves.
#pragma once

#include <cstdint>

#include "dram.h"

// Mirrored by _Timing in simulator.py.
struct Timing {
    uint64_t read_latency, write_latency, outstanding;
    double bandwidth;  // beats a cycle
    double stall;      // the chance that a channel pauses in a cycle
    uint64_t seed;
    DramTiming dram;
};

// Each call draws whether a channel pauses.
class Pauses {
public:
    explicit Pauses(const Timing& timing) : stall_(uint64_t(timing.stall * 0x1p32)), random_(timing.seed) {}

    bool operator()() { return stall_ && (random_ = random_ * 6364136223846793005u + 1) >> 32 < stall_; }

private:
    const uint64_t stall_;
    uint64_t random_;
};
