// A driver for Q8_0 matmuls, written against the generated register header alone.
// run_driver.py runs it on the simulator. On a board, supply your own `struct platform`.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "q8mm_regs.h"

// A register write must not pass the memory writes before it, nor a memory read the register read before it.
struct platform {
    uint32_t (*read)(uint32_t offset);
    void (*write)(uint32_t offset, uint32_t value);
    uint64_t (*map)(const void *data, size_t bytes, bool writable);  // gives the bus address
    void (*unmap)(uint64_t address);
    bool (*await_interrupt)(void);  // false if it gave up, and has reset the core
};

enum { NOT_A_CORE = -1, TIMED_OUT = -2, NO_QUEUE = -3 };  // Other results are Q8MM_ERROR_*.
enum { GGML_TYPE_Q8_0 = 8, BLOCK_VALUES = 32, BLOCK_BYTES = 34 };
enum { FEATURE_QUEUE = 1 << 6 };

// y (m x n floats) = x (m x k) * transpose(w (n x k)), with w and x as ggml keeps Q8_0.
struct matmul {
    uint32_t m, n, k;
    const void *w, *x;
    float *y;
};

// An entry of the queue is an image of the job registers, then zeros.
union descriptor {
    uint32_t words[Q8MM_DESCRIPTOR_BYTES / sizeof(uint32_t)];
    q8mm_regs__job_t job;
};

#define AT(name) ((uint32_t)offsetof(q8mm_regs_t, name))

#define MAP(p, matrix, data, rows, row_bytes, writable)                             \
    do {                                                                            \
        const uint64_t at = (p)->map(data, (size_t)(rows) * (row_bytes), writable); \
        (matrix).addr_lo = (uint32_t)at;                                            \
        (matrix).addr_hi = (uint32_t)(at >> 32);                                    \
        (matrix).stride = row_bytes;                                                \
    } while (0)

#define UNMAP(p, matrix) (p)->unmap((uint64_t)(matrix).addr_hi << 32 | (matrix).addr_lo)

static union descriptor map_job(const struct platform *p, struct matmul job) {
    const uint32_t row_bytes = job.k / BLOCK_VALUES * BLOCK_BYTES, y_row_bytes = job.n * (uint32_t)sizeof(float);
    union descriptor d = {{0}};
    d.job.m = job.m;
    d.job.n = job.n;
    d.job.k = job.k;
    d.job.format = GGML_TYPE_Q8_0;
    MAP(p, d.job.w_matrix, job.w, job.n, row_bytes, false);
    MAP(p, d.job.x_matrix, job.x, job.m, row_bytes, false);
    MAP(p, d.job.y_matrix, job.y, job.m, y_row_bytes, true);
    return d;
}

static void unmap_job(const struct platform *p, const union descriptor *d) {
    UNMAP(p, d->job.w_matrix);
    UNMAP(p, d->job.x_matrix);
    UNMAP(p, d->job.y_matrix);
}

static bool is_a_core(const struct platform *p) {
    return p->read(AT(id)) == Q8MM_REGS__ID__MAGIC_reset &&
           (p->read(AT(version)) & Q8MM_REGS__VERSION__MAJOR_bm) == Q8MM_REGS__VERSION__MAJOR_reset;
}

static int run(const struct platform *p, uint32_t command, uint64_t *cycles) {
    p->write(AT(status), Q8MM_REGS__STATUS__DONE_bm);
    p->write(AT(irq_enable), Q8MM_REGS__IRQ_ENABLE__DONE_bm);
    p->write(AT(control), command);
    if (!p->await_interrupt()) return TIMED_OUT;

    const uint32_t status = p->read(AT(status));
    p->write(AT(status), Q8MM_REGS__STATUS__DONE_bm);
    *cycles = (uint64_t)p->read(AT(counters.cycles.hi)) << 32 | p->read(AT(counters.cycles.lo));
    return (int)((status & Q8MM_REGS__STATUS__ERROR_bm) >> Q8MM_REGS__STATUS__ERROR_bp);
}

// One job, through the job registers. Every core can do this.
int q8mm_matmul(const struct platform *p, uint32_t m, uint32_t n, uint32_t k, const void *w, const void *x,
                float *y, uint64_t *cycles) {
    if (!is_a_core(p)) return NOT_A_CORE;

    const union descriptor d = map_job(p, (struct matmul){m, n, k, w, x, y});
    for (uint32_t offset = AT(job); offset <= AT(job.mode); offset += sizeof(uint32_t))
        p->write(offset, d.words[(offset - AT(job)) / sizeof(uint32_t)]);
    const int result = run(p, Q8MM_REGS__CONTROL__START_bm, cycles);
    unmap_job(p, &d);
    return result;
}

// Several jobs that overlap, through the queue. `queue` has room for `count` descriptors.
// The first `*done` jobs are good, so after an error that is the index of the job that failed.
int q8mm_matmuls(const struct platform *p, const struct matmul *jobs, uint32_t count, union descriptor *queue,
                 uint32_t *done, uint64_t *cycles) {
    *done = 0;
    if (!is_a_core(p)) return NOT_A_CORE;
    if (!(p->read(AT(capability)) >> Q8MM_REGS__CAPABILITY__FEATURES_bp & FEATURE_QUEUE)) return NO_QUEUE;

    // These jobs are independent. One that read the output of job i would set `job.after` to i + 1.
    for (uint32_t i = 0; i < count; i++) queue[i] = map_job(p, jobs[i]);
    const uint64_t queue_at = p->map(queue, count * sizeof *queue, false);
    p->write(AT(queue_addr_lo), (uint32_t)queue_at);
    p->write(AT(queue_addr_hi), (uint32_t)(queue_at >> 32));
    p->write(AT(queue_count), count);
    const int result = run(p, Q8MM_REGS__CONTROL__START_QUEUE_bm, cycles);
    *done = p->read(AT(jobs_done));
    p->unmap(queue_at);
    for (uint32_t i = 0; i < count; i++) unmap_job(p, &queue[i]);
    return result;
}
