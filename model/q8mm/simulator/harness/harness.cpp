// The cycle loop, behind the C interface that simulator.py calls. A fault becomes a message, never an abort.
#include <cstdarg>
#include <cstdio>
#include <memory>

#include "Vcore.h"
#include "evaluate.h"
#include "memory.h"
#include "verilated.h"
#if VM_TRACE
#include "verilated_fst_c.h"
#endif

static thread_local std::string printed, fault;

int q8mm_printf(const char* format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    const int length = std::vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    printed += line;
    return length;
}

void vl_fatal(const char* file, int line, const char*, const char* message) {
    throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": " + message);
}

namespace {

class Simulator {
public:
    explicit Simulator(const Timing& timing) : context_(quiet_context()), core_(context_.get()), memory(core_, timing) {}

    ~Simulator() { trace(nullptr); }

    // Verilator finds the context through the thread, and any thread may call.
    void enter() { Verilated::threadContextp(context_.get()); }

    void reset() {
        context_->gotFinish(false);
        core_.s_axil_awvalid = core_.s_axil_wvalid = core_.s_axil_arvalid = 0;
        core_.s_axil_bready = core_.s_axil_rready = 1;
        core_.s_axil_wstrb = 0xf;
        core_.rst_ni = 0;
        core_.eval();
        for (int i = 0; i < kResetCycles; i++) {
            memory.reset();
            fall(), rise();
        }
        core_.rst_ni = 1;
    }

    // Returns the response code.
    int access(uint32_t offset, bool write, uint32_t& value) {
        if (write) memory.rest();
        core_.s_axil_awaddr = core_.s_axil_araddr = offset;
        core_.s_axil_wdata = value;
        core_.s_axil_awvalid = core_.s_axil_wvalid = write;
        core_.s_axil_arvalid = !write;
        for (int i = 0; i < kRegisterPatience; i++) {
            start_cycle();
            const bool aw = core_.s_axil_awready, w = core_.s_axil_wready, ar = core_.s_axil_arready;
            const bool answered = write ? core_.s_axil_bvalid : core_.s_axil_rvalid;
            const int response = write ? core_.s_axil_bresp : core_.s_axil_rresp;
            value = core_.s_axil_rdata;
            rise();
            core_.s_axil_awvalid &= !aw, core_.s_axil_wvalid &= !w, core_.s_axil_arvalid &= !ar;
            if (answered) return response;
        }
        throw std::runtime_error("the register port does not answer");
    }

    // Returns whether the interrupt is raised.
    bool run(uint64_t cycles) {
        for (const uint64_t end = now_ + cycles; now_ < end && !core_.irq_o;) start_cycle(), rise();
        return core_.irq_o;
    }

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

private:
    static constexpr int kResetCycles = 4, kRegisterPatience = 10000;

    static std::unique_ptr<VerilatedContext> quiet_context() {
        auto context = std::make_unique<VerilatedContext>();
        context->threads(1);  // no thread pool, which a fork would lose
        context->fatalOnError(false);
        context->traceEverOn(VM_TRACE);
        return context;
    }

    void start_cycle() {
        memory.drive(now_);
        fall();
        memory.sample(now_);
    }

    void fall() { edge(0); }

    void rise() {
        edge(1);
        context_->time(++now_);
        if (VL_UNLIKELY(context_->gotFinish())) throw std::runtime_error(printed);
    }

    void edge(int level) {
        core_.clk_i = level;
        evaluate(core_);
#if VM_TRACE
        if (waves_) waves_->dump(2 * now_ + level);
#endif
    }

    std::unique_ptr<VerilatedContext> context_;
    Vcore core_;
    uint64_t now_ = 0;
#if VM_TRACE
    std::unique_ptr<VerilatedFstC> waves_;
#endif

public:
    Memory memory;
};

// Returns what `action` does, or -1 with the reason in q8mm_message.
template <typename Action>
int guarded(Simulator* simulator, Action action) {
    try {
        if (simulator) simulator->enter();
        printed.clear();
        const int result = action();
        std::fputs(printed.c_str(), stdout);  // the RTL's own $display
        return result;
    } catch (const std::exception& error) {
        fault = error.what();
        return -1;
    }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* q8mm_message() { return fault.c_str(); }

int q8mm_open(const Timing* timing, Simulator** simulator) {
    return guarded(nullptr, [&] { return *simulator = new Simulator(*timing), 0; });
}

int q8mm_close(Simulator* s) { return guarded(s, [&] { return delete s, 0; }); }

int q8mm_reset(Simulator* s) { return guarded(s, [&] { return s->reset(), 0; }); }

int q8mm_attach(Simulator* s, uint64_t address, uint8_t* data, uint64_t size, int writable) {
    return guarded(s, [&] { return s->memory.attach(address, data, size, writable), 0; });
}

int q8mm_detach(Simulator* s, uint64_t address) { return guarded(s, [&] { return s->memory.detach(address), 0; }); }

int q8mm_inject_error(Simulator* s, int write, uint64_t beats) {
    return guarded(s, [&] { return s->memory.inject_error(write, beats), 0; });
}

int q8mm_access(Simulator* s, uint32_t offset, int write, uint32_t* value) {
    return guarded(s, [&] { return s->access(offset, write, *value); });
}

// It is a hang if the bus is silent for `patience` cycles, none of them before the cycle `since`.
int q8mm_run(Simulator* s, uint64_t cycles, uint64_t since, uint64_t patience) {
    return guarded(s, [&] {
        if (s->run(cycles)) return 1;
        const uint64_t silence = s->now() - std::max(since, s->memory.last_transfer());
        if (silence < patience) return 0;
        throw std::runtime_error("hang: no transfer for " + std::to_string(silence) + " cycles; " + s->memory.waiting());
    });
}

int q8mm_trace(Simulator* s, const char* path) { return guarded(s, [&] { return s->trace(path), 0; }); }

uint64_t q8mm_now(Simulator* s) { return s->now(); }

}
#pragma GCC visibility pop
