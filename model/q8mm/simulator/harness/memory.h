// A timed AXI4 memory made of the host's own arrays. It answers in order, and DECERR outside them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "Vcore.h"
#include "timing.h"

class Memory {
public:
    Memory(Vcore& core, const Timing& timing)
        : core_(core),
          timing_(timing),
          beat_ticks_(uint64_t(kTicks / timing.bandwidth)),
          paused_(timing),
          dram_(timing.dram.banks ? std::make_unique<Dram>(timing.dram, kBeat) : nullptr) {}

    void attach(uint64_t address, uint8_t* data, uint64_t size, bool writable) {
        regions_[address] = {address, address + size, data, writable};
    }

    void detach(uint64_t address) {
        regions_.erase(address);
        recent_ = {};
    }

    void reset() {
        reads_.clear(), addresses_.clear(), writes_.clear(), beats_.clear();
        reading_ = writing_ = claimed_ = whole_bursts_ = 0;
        core_.m_axi_rvalid = core_.m_axi_bvalid = 0;
        good_reads_ = good_writes_ = kForever;
        rest(last_transfer_);
    }

    // A job must not wait off the bandwidth that the one before it used.
    void rest(uint64_t now) {
        if (reading_ || writing_ || !beats_.empty()) return;
        next_read_ = next_write_ = 0;
        if (dram_) dram_->restart(now);
    }

    // After this many more beats, the next is answered with SLVERR.
    void inject_error(bool write, uint64_t beats) { (write ? good_writes_ : good_reads_) = beats; }

    // Sets the core's inputs for the coming edge.
    void drive(uint64_t now) {
        core_.m_axi_arready = reading_ < timing_.outstanding && !paused_();
        core_.m_axi_awready = writing_ < timing_.outstanding && !paused_();
        core_.m_axi_wready = now >= next_write_ / kTicks && whole_bursts_ < timing_.outstanding && !paused_();
        if (dram_) dram_->step(now);
        if (r_done_) core_.m_axi_rvalid = r_done_ = false;
        if (b_done_) core_.m_axi_bvalid = b_done_ = false;
        if (!core_.m_axi_rvalid && !reads_.empty() && now >= std::max(reads_.front().due, next_read_ / kTicks)
            && !paused_() && (!dram_ || dram_->take(false, now)))
            offer_beat(reads_.front());
        if (!core_.m_axi_bvalid && !writes_.empty() && now >= writes_.front().due && !paused_()
            && (!dram_ || dram_->take(true, now)))
            commit(writes_.front());
    }

    // Takes the transfers of that edge.
    void sample(uint64_t now) {
        if (core_.m_axi_rvalid && core_.m_axi_rready) {
            Burst& burst = reads_.front();
            burst.address += kBeat;
            if (--burst.beats == 0) reads_.pop_front(), reading_--;
            next_read_ = std::max(next_read_, now * kTicks) + beat_ticks_;
            r_done_ = true, last_transfer_ = now;
        }
        if (core_.m_axi_arvalid && core_.m_axi_arready) {
            reads_.push_back(checked("AR", {core_.m_axi_araddr, core_.m_axi_arlen + 1u, core_.m_axi_arid,
                                            now + timing_.read_latency},
                                     core_.m_axi_arsize, core_.m_axi_arburst));
            if (dram_) dram_->request(false, reads_.back().address, reads_.back().beats);
            reading_++, last_transfer_ = now;
        }
        if (core_.m_axi_bvalid && core_.m_axi_bready) {
            writes_.pop_front(), writing_--;
            b_done_ = true, last_transfer_ = now;
        }
        if (core_.m_axi_awvalid && core_.m_axi_awready) {
            addresses_.push_back(checked("AW", {core_.m_axi_awaddr, core_.m_axi_awlen + 1u, core_.m_axi_awid, 0},
                                         core_.m_axi_awsize, core_.m_axi_awburst));
            writing_++, last_transfer_ = now;
        }
        if (core_.m_axi_wvalid && core_.m_axi_wready) {
            Beat& beat = beats_.emplace_back();
            std::memcpy(beat.data.data(), &core_.m_axi_wdata, kBeat);
            std::memcpy(beat.strobe.data(), &core_.m_axi_wstrb, beat.strobe.size());
            beat.last = core_.m_axi_wlast;
            whole_bursts_ += beat.last;
            next_write_ = std::max(next_write_, now * kTicks) + beat_ticks_;
            last_transfer_ = now;
        }
        if (whole_bursts_ && !addresses_.empty()) pair_address_with_data(now);
    }

    uint64_t last_transfer() const { return last_transfer_; }

    // Who waits for whom, for the report of a hang.
    std::string waiting() const {
        std::string text;
        const auto note = [&](bool holds, const char* what) {
            if (holds) text += (text.empty() ? "" : "; ") + std::string(what);
        };
        note(core_.m_axi_arvalid && !core_.m_axi_arready, "the AR channel waits for ARREADY");
        note(!reads_.empty(), core_.m_axi_rvalid ? "the R channel waits for RREADY" : "the R channel waits for data");
        note(core_.m_axi_awvalid && !core_.m_axi_awready, "the AW channel waits for AWREADY");
        note(core_.m_axi_wvalid && !core_.m_axi_wready, "the W channel waits for WREADY");
        note(!addresses_.empty() && !core_.m_axi_wvalid, "the W channel waits for the core's data");
        note(whole_bursts_ && !core_.m_axi_awvalid, "the AW channel waits for the core's address");
        note(!writes_.empty(), core_.m_axi_bvalid ? "the B channel waits for BREADY" : "the B channel waits for a response");
        return text.empty() ? "no channel is waiting, so the core itself is stuck" : text;
    }

private:
    static constexpr uint64_t kBeat = sizeof(Vcore::m_axi_rdata), kPage = 4096, kPrefetchBytes = 256;
    static constexpr uint64_t kTicks = 1 << 16;  // to a cycle, for fractions of a beat
    static constexpr uint8_t kOkay = 0, kSlaveError = 2, kDecodeError = 3, kIncrement = 1;
    static constexpr uint64_t kForever = UINT64_MAX;  // which is also what a count of 0 wraps to
    static constexpr uint8_t kPoison = 0xff;  // a NaN as a scale, so that it cannot go unnoticed

    struct Region {
        uint64_t begin, end;
        uint8_t* data;
        bool writable;
    };
    struct Burst {
        uint64_t address;
        uint32_t beats, id;
        uint64_t due;
    };
    struct Beat {
        std::array<uint8_t, kBeat> data;
        std::array<uint8_t, (kBeat + 7) / 8> strobe;
        bool last;

        bool whole() const { return std::all_of(strobe.begin(), strobe.end(), [](uint8_t bits) { return bits == 0xff; }); }
    };

    [[noreturn]] static void refuse(const char* channel, const char* fault, const Burst& burst) {
        char address[32];
        std::snprintf(address, sizeof address, " at 0x%llx", static_cast<unsigned long long>(burst.address));
        throw std::runtime_error(std::string(channel) + ": " + fault + address);
    }

    static Burst checked(const char* channel, Burst burst, unsigned size, unsigned type) {
        if (uint64_t(1) << size != kBeat || type != kIncrement)
            refuse(channel, "this memory takes only INCR bursts of whole beats", burst);
        burst.address -= burst.address % kBeat;
        if (burst.address % kPage + burst.beats * kBeat > kPage)
            refuse(channel, "a burst crosses a 4 KiB boundary", burst);
        return burst;
    }

    // The region that has a byte of this beat, if any.
    const Region* find(uint64_t address) {
        if (address >= recent_.end || address + kBeat <= recent_.begin) {
            auto after = regions_.lower_bound(address + kBeat);
            if (after == regions_.begin() || address >= (--after)->second.end) return nullptr;
            recent_ = after->second;
        }
        return &recent_;
    }

    void offer_beat(const Burst& burst) {
        const uint64_t address = burst.address;
        auto* beat = reinterpret_cast<uint8_t*>(&core_.m_axi_rdata);
        const Region* region = find(address);
        if (region && address >= region->begin && address + kBeat <= region->end) {
            const uint8_t* from = region->data + (address - region->begin);
            __builtin_prefetch(from + kPrefetchBytes);
            std::memcpy(beat, from, kBeat);
        } else {
            std::memset(beat, kPoison, kBeat);
            if (region) {
                const uint64_t from = std::max(address, region->begin), to = std::min(address + kBeat, region->end);
                std::memcpy(beat + (from - address), region->data + (from - region->begin), to - from);
            }
        }
        core_.m_axi_rvalid = 1;
        core_.m_axi_rid = burst.id;
        core_.m_axi_rresp = good_reads_-- == 0 ? kSlaveError : region ? kOkay : kDecodeError;
        core_.m_axi_rlast = burst.beats == 1;
    }

    void pair_address_with_data(uint64_t now) {
        Burst burst = addresses_.front();
        const auto first = beats_.begin() + claimed_;
        if (std::find_if(first, beats_.end(), [](const Beat& b) { return b.last; }) - first + 1 != burst.beats)
            refuse("W", "WLAST does not agree with AWLEN", burst);
        burst.due = now + timing_.write_latency;
        writes_.push_back(burst);
        if (dram_) dram_->request(true, burst.address, burst.beats);
        addresses_.pop_front();
        claimed_ += burst.beats;
        whole_bursts_--;
    }

    // Data lands only with its response, so a core that reports done too early is caught.
    void commit(const Burst& burst) {
        bool okay = true;
        for (uint64_t i = 0, address = burst.address; i < burst.beats; i++, address += kBeat) {
            const Beat& beat = beats_.front();
            const Region* found = find(address);
            const Region region = found && found->writable ? *found : Region{};
            if (address >= region.begin && address + kBeat <= region.end && beat.whole())
                std::memcpy(region.data + (address - region.begin), beat.data.data(), kBeat);
            else
                for (uint64_t lane = 0; lane < kBeat; lane++) {
                    if (!(beat.strobe[lane / 8] >> lane % 8 & 1)) continue;
                    const bool inside = address + lane >= region.begin && address + lane < region.end;
                    if (inside) region.data[address + lane - region.begin] = beat.data[lane];
                    okay &= inside;
                }
            beats_.pop_front();
        }
        claimed_ -= burst.beats;
        core_.m_axi_bvalid = 1;
        core_.m_axi_bid = burst.id;
        core_.m_axi_bresp = good_writes_ < burst.beats ? kSlaveError : okay ? kOkay : kDecodeError;
        good_writes_ -= burst.beats;
    }

    Vcore& core_;
    const Timing timing_;
    const uint64_t beat_ticks_;
    Pauses paused_;
    const std::unique_ptr<Dram> dram_;  // if there is one, it decides when answers are due

    std::map<uint64_t, Region> regions_;
    Region recent_{};
    std::deque<Burst> reads_;
    std::deque<Burst> addresses_;  // of writes whose data is not all here
    std::deque<Burst> writes_;     // whose data is the first `claimed_` of `beats_`
    std::deque<Beat> beats_;
    uint64_t reading_ = 0, writing_ = 0;  // bursts in flight
    uint64_t claimed_ = 0, whole_bursts_ = 0;
    uint64_t next_read_ = 0, next_write_ = 0, last_transfer_ = 0;
    uint64_t good_reads_ = kForever, good_writes_ = kForever;  // beats before an injected error
    bool r_done_ = false, b_done_ = false;
};
