// When a DRAM channel moves each beat. It holds no data.
//
// The controller serves whole bursts in order, reads and writes by turns, and leaves rows open. From the
// highest bits down, an address names a row, a bank and a column.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <vector>

// Mirrored by `DramTiming` in dram.py, where `Dram` explains each. Times are in cycles.
struct DramTiming {
    uint64_t banks, row_bytes, access_bytes;
    double access, latency, activate, precharge, least_open, write_recovery, turnaround, bank_switch;
    double refresh, refresh_interval;
};

class Dram {
public:
    Dram(const DramTiming& timing, uint64_t beat_bytes) : timing_(timing), beat_bytes_(beat_bytes) { restart(0); }

    // Forgets all that went before, so that a job's cycles are its own. Half an interval is the mean wait for a refresh.
    void restart(uint64_t now) {
        banks_.assign(timing_.banks, {});
        for (auto& side : sides_) side = {};
        free_ = now * kTicks, last_bank_ = kNone, last_was_write_ = false;
        next_refresh_ = free_ + ticks(timing_.refresh_interval) / 2;
    }

    void request(bool write, uint64_t address, uint32_t beats) { sides_[write].waiting.push_back({address, beats}); }

    // Starts the bursts whose turn comes in this cycle.
    void step(uint64_t now) {
        while (free_ + std::min<int64_t>(ticks(timing_.bank_switch), 0) < int64_t(now + 1) * kTicks) {
            const bool write = sides_[!last_was_write_].waiting.empty() ? last_was_write_ : !last_was_write_;
            if (sides_[write].waiting.empty()) return;
            serve(write, now * kTicks);
        }
    }

    // Takes the next read beat, or the next write's response, if it is there.
    bool take(bool write, uint64_t now) {
        auto& due = sides_[write].due;
        if (due.empty() || due.front() > int64_t(now) * kTicks) return false;
        due.pop_front();
        return true;
    }

private:
    static constexpr int64_t kTicks = 1 << 16;  // to a cycle: whole numbers round alike on every machine
    static constexpr uint64_t kNone = UINT64_MAX;

    struct Request {
        uint64_t address, beats;
    };
    struct Side {
        std::deque<Request> waiting;
        std::deque<int64_t> due;
    };
    struct Bank {
        uint64_t row = kNone;
        int64_t closable = 0;
    };

    static int64_t ticks(double cycles) { return int64_t(std::ceil(cycles * kTicks)); }

    void serve(bool write, int64_t now) {
        Side& side = sides_[write];
        auto [address, beats] = side.waiting.front();
        side.waiting.pop_front();
        for (uint64_t moved = address - address % timing_.access_bytes; beats--;) {
            for (address += beat_bytes_; moved < address; moved += timing_.access_bytes) access(write, moved, now);
            if (!write || !beats) side.due.push_back(free_ + ticks(timing_.latency));
        }
    }

    void access(bool write, uint64_t address, int64_t now) {
        const uint64_t row = address / timing_.row_bytes, index = row % timing_.banks;
        const bool switches = index != last_bank_ && last_bank_ != kNone;
        int64_t at = std::max({now, free_ + (switches ? ticks(timing_.bank_switch) : 0), refreshed(now)});
        Bank& bank = banks_[index];
        if (bank.row != row) {
            if (bank.row != kNone) at = std::max(at, bank.closable) + ticks(timing_.precharge);
            bank = {row, at + ticks(timing_.least_open)};
            at += ticks(timing_.activate);
        }
        // The bus turns to reading while a row opens, but to writing only once there is a write that can go.
        if (write != last_was_write_) free_ = (write ? std::max(at, free_) : free_) + ticks(timing_.turnaround);
        free_ = std::max(at, free_) + ticks(timing_.access);
        bank.closable = std::max(bank.closable, free_ + (write ? ticks(timing_.write_recovery) : 0));
        last_bank_ = index, last_was_write_ = write;
    }

    // If a refresh has fallen due, it closes every row. Returns when it is over.
    int64_t refreshed(int64_t now) {
        const int64_t late = std::max(now, free_) - next_refresh_, interval = ticks(timing_.refresh_interval);
        if (late < 0) return 0;
        const int64_t latest = next_refresh_ + late / interval * interval;
        next_refresh_ = latest + interval;
        banks_.assign(timing_.banks, {});
        return std::max(latest, free_) + ticks(timing_.precharge) + ticks(timing_.refresh);
    }

    const DramTiming timing_;
    const uint64_t beat_bytes_;
    std::vector<Bank> banks_;
    Side sides_[2];  // reads, then writes
    int64_t free_;   // when the data bus is
    int64_t next_refresh_;
    uint64_t last_bank_;
    bool last_was_write_;
};
