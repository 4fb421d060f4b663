// The cycle loop of a bare unit: it feeds a job's blocks, collects the results and checks the handshake.
#include <cstring>

#include "clocked.h"
#include "shape.h"  // The build writes it, so that every copy has a fixed size.
#include "timing.h"

// Mirrored by _Matrix in simulator.py.
struct Matrix {
    uint8_t* data;
    int64_t rows, stride;
};

namespace {

// The first outputs of a group. Groups go along N first, and those past the end of M are padding.
struct Group {
    int64_t m = 0, n = 0;

    void advance(int64_t columns) {
        if ((n += kRows) >= columns) n = 0, m += kCols;
    }
};

class Simulator : public Clocked {
public:
    // In the order of the driver's counters.
    enum Count { kCycles, kTaken, kNotOffered, kResultHeld, kNotReady, kDraining, kCounts };
    uint64_t counts[kCounts] = {};

    explicit Simulator(const Timing& timing) : paused_(timing) {}

    void reset() {
        core_.in_valid_i = core_.out_ready_i = offered_ = held_ = false;
        groups_ = finished_ = collected_ = 0;
        hold_reset();
    }

    void feed(const Matrix& w, const Matrix& x, const Matrix& y, int64_t blocks) {
        w_ = w, x_ = x, y_ = y, blocks_ = blocks;
        const int64_t needed = (w.rows + kRows - 1) / kRows * ((x.rows + kCols - 1) / kCols);
        groups_ = (needed + kTurns - 1) / kTurns * kTurns;
        finished_ = collected_ = block_ = turn_ = 0;
        first_ = next_ = result_ = {};
        std::memset(counts, 0, sizeof counts);
        last_transfer_ = now_;
    }

    // Returns whether every result has been taken.
    bool run(uint64_t cycles) {
        for (const uint64_t end = now_ + cycles; now_ < end && !done();) cycle();
        return done();
    }

    uint64_t last_transfer() const { return last_transfer_; }

    std::string waiting() const {
        const std::string due = std::to_string(finished_ - collected_) + " results are due";
        return offered_ ? "in_ready_o stays low, and " + due : "out_valid_o stays low, and " + due;
    }

private:
    bool done() const { return collected_ == groups_ && finished_ == groups_; }

    void cycle() {
        if (!offered_ && finished_ < groups_ && !paused_()) offer();
        core_.in_valid_i = offered_;
        core_.out_ready_i = !paused_();
        fall();
        const bool taken = offered_ && core_.in_ready_o;
        if (core_.out_valid_o | held_) collect();
        counts[kCycles]++;
        counts[taken ? kTaken : held_ ? kResultHeld : offered_ ? kNotReady : finished_ < groups_ ? kNotOffered : kDraining]++;
        if (taken) advance();
        rise();
    }

    void offer() {
        load<kRows, kWeightBytes>(&core_.in_w_i, w_, next_.n);
        load<kCols, kActivationBytes>(&core_.in_x_i, x_, next_.m);
        core_.in_last_i = block_ == blocks_ - 1;
        offered_ = true;
    }

    // Rows past the matrix's edge are blocks of zeros.
    template <int64_t Count, int64_t Bytes>
    void load(void* port, const Matrix& matrix, int64_t first) const {
        uint8_t* to = static_cast<uint8_t*>(port);
        for (int64_t row = first; row < first + Count; row++, to += Bytes) {
            if (VL_LIKELY(row < matrix.rows)) std::memcpy(to, matrix.data + row * matrix.stride + block_ * Bytes, Bytes);
            else std::memset(to, 0, Bytes);
        }
    }

    void advance() {
        offered_ = false, last_transfer_ = now_;
        finished_ += core_.in_last_i;
        next_.advance(w_.rows);
        if (++turn_ < kTurns) return;
        turn_ = 0;
        if (++block_ < blocks_) next_ = first_;
        else block_ = 0, first_ = next_;
    }

    void collect() {
        if (!core_.out_valid_o) throw std::runtime_error("handshake: out_valid_o fell before out_ready_i");
        if (collected_ >= finished_ + (offered_ && core_.in_last_i))
            throw std::runtime_error("handshake: out_valid_o is high, but no result is due");
        if (held_ && std::memcmp(words_, &core_.out_y_o, sizeof words_))
            throw std::runtime_error("handshake: out_y_o changed before out_ready_i");
        std::memcpy(words_, &core_.out_y_o, sizeof words_);
        if ((held_ = !core_.out_ready_i)) return;
        for (int64_t c = 0; c < kCols && result_.m + c < x_.rows; c++)
            for (int64_t r = 0; r < kRows && result_.n + r < w_.rows; r++)
                std::memcpy(y_.data + (result_.m + c) * y_.stride + (result_.n + r) * sizeof(float), &words_[c][r], sizeof(float));
        result_.advance(w_.rows);
        collected_++, last_transfer_ = now_;
    }

    Pauses paused_;
    Matrix w_{}, x_{}, y_{};
    int64_t blocks_ = 0, block_ = 0, turn_ = 0;
    int64_t groups_ = 0, finished_ = 0, collected_ = 0;  // in the job; whose last block is taken; whose result is
    Group first_, next_, result_;                        // of those that take turns; to be fed; to be collected
    bool offered_ = false, held_ = false;                // a block, and a result, wait for their ready
    uint32_t words_[kCols][kRows];
    uint64_t last_transfer_ = 0;
};

}  // namespace

#include "interface.h"

#pragma GCC visibility push(default)
extern "C" {

extern const int64_t q8mm_unit[] = {kRows, kCols, kTurns, kGgmlType};

int q8mm_feed(Simulator* s, const Matrix* w, const Matrix* x, const Matrix* y, int64_t blocks) {
    return guarded(s, [&] { return s->feed(*w, *x, *y, blocks), 0; });
}

int q8mm_counts(Simulator* s, uint64_t* counts) { return std::memcpy(counts, s->counts, sizeof s->counts), 0; }

}
#pragma GCC visibility pop
