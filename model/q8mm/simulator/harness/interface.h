// The part of the C interface for simulator.py that a core and a unit share. Include it after `Simulator`.
#pragma once

#include <algorithm>

static thread_local std::string fault;

// Returns what `action` does, or -1 with the reason in q8mm_message.
template <typename Action>
static int guarded(Simulator* simulator, Action action) {
    int result = -1;
    try {
        if (simulator) simulator->enter();
        result = action();
    } catch (const std::exception& error) {
        fault = error.what();
    }
    std::fputs(printed.c_str(), stderr);  // The RTL's own $display. Standard output belongs to the program.
    printed.clear();
    return result;
}

#pragma GCC visibility push(default)
extern "C" {

const char* q8mm_message() { return fault.c_str(); }

int q8mm_open(const Timing* timing, Simulator** simulator) {
    return guarded(nullptr, [&] { return *simulator = new Simulator(*timing), 0; });
}

int q8mm_close(Simulator* s) { return guarded(s, [&] { return delete s, 0; }); }

int q8mm_reset(Simulator* s) { return guarded(s, [&] { return s->reset(), 0; }); }

// It is a hang if nothing is transferred for `patience` cycles, none of them before the cycle `since`.
int q8mm_run(Simulator* s, uint64_t cycles, uint64_t since, uint64_t patience) {
    return guarded(s, [&] {
        if (s->run(cycles)) return 1;
        const uint64_t silence = s->now() - std::max(since, s->last_transfer());
        if (silence < patience) return 0;
        throw std::runtime_error("hang: no transfer for " + std::to_string(silence) + " cycles; " + s->waiting());
    });
}

int q8mm_trace(Simulator* s, const char* path) { return guarded(s, [&] { return s->trace(path), 0; }); }

uint64_t q8mm_now(Simulator* s) { return s->now(); }

}
#pragma GCC visibility pop
