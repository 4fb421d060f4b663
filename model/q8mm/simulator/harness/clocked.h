// The model with its clock, its reset and its waves. A fault becomes an exception, never an abort.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>

#include "Vcore.h"
#include "evaluate.h"
#include "verilated.h"
#if VM_TRACE
#include "verilated_fst_c.h"
#endif

static thread_local std::string printed;

int q8mm_printf(const char* format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    const int length = std::vsnprintf(nullptr, 0, format, arguments);
    const size_t start = printed.size();
    printed.resize(start + length);
    std::vsnprintf(&printed[start], length + 1, format, again);
    va_end(again);
    va_end(arguments);
    return length;
}

void vl_fatal(const char* file, int line, const char*, const char* message) {
    throw std::runtime_error(std::string(file) + (line ? ":" + std::to_string(line) : "") + ": " + message);
}

namespace {

class Clocked {
public:
    Clocked() : context_(quiet_context()), core_(context_.get()) {
        // An asynchronous reset behind a gated clock acts only on a falling edge.
        core_.rst_ni = 1;
        core_.eval();
    }

    ~Clocked() { trace(nullptr); }

    // Verilator finds the context through the thread, and any thread may call.
    void enter() { Verilated::threadContextp(context_.get()); }

    // Starts a file of waves, or with null ends it.
    void trace([[maybe_unused]] const char* path) {
#if VM_TRACE
        if (waves_) waves_->close();
        waves_.reset();
        if (!path) return;
        waves_ = std::make_unique<VerilatedFstC>();
        core_.trace(waves_.get(), 99);
        waves_->open(path);
#endif
    }

    uint64_t now() const { return now_; }

protected:
    void hold_reset() {
        context_->gotFinish(false);
        core_.rst_ni = 0;
        core_.eval();
        for (int i = 0; i < kResetCycles; i++) fall(), rise();
        core_.rst_ni = 1;
    }

    void fall() { edge<false>(); }

    void rise() {
        edge<true>();
        context_->time(++now_);
        if (VL_UNLIKELY(context_->gotFinish())) finish();
    }

    std::unique_ptr<VerilatedContext> context_;
    Vcore core_;
    uint64_t now_ = 0;

private:
    static constexpr int kResetCycles = 4;

    static std::unique_ptr<VerilatedContext> quiet_context() {
        auto context = std::make_unique<VerilatedContext>();
        context->threads(1);  // no thread pool, which a fork would lose
        context->fatalOnError(false);
        context->commandArgs(0, static_cast<const char**>(nullptr));  // or $test$plusargs would be fatal
        context->traceEverOn(VM_TRACE);
        return context;
    }

    [[noreturn]] static void finish() {
        std::string message;
        message.swap(printed);
        throw std::runtime_error(message);
    }

    template <bool kLevel>
    void edge() {
        evaluate<kLevel>(core_);
#if VM_TRACE
        if (waves_) waves_->dump(2 * now_ + kLevel);
#endif
    }

#if VM_TRACE
    std::unique_ptr<VerilatedFstC> waves_;
#endif
};

}  // namespace
