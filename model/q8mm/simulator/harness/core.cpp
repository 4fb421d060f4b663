// The cycle loop of a whole core, with its memory and its register port.
#include "clocked.h"
#include "memory.h"

namespace {

class Simulator : public Clocked {
public:
    Memory memory;

    explicit Simulator(const Timing& timing) : memory(core_, timing) {}

    void reset() {
        core_.s_axil_awvalid = core_.s_axil_wvalid = core_.s_axil_arvalid = 0;
        core_.s_axil_bready = core_.s_axil_rready = 1;
        core_.s_axil_wstrb = 0xf;
        memory.reset();
        hold_reset();
    }

    // Returns the response code.
    int access(uint32_t offset, bool write, uint32_t& value) {
        if (write) memory.rest(now_);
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

    uint64_t last_transfer() const { return memory.last_transfer(); }

    std::string waiting() const { return memory.waiting(); }

private:
    static constexpr int kRegisterPatience = 10000;

    void start_cycle() {
        memory.drive(now_);
        fall();
        memory.sample(now_);
    }
};

}  // namespace

#include "interface.h"

#pragma GCC visibility push(default)
extern "C" {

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

}
#pragma GCC visibility pop
