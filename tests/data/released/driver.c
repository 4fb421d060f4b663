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

enum { NOT_A_CORE = -1, TIMED_OUT = -2 };  // Other results are Q8MM_ERROR_*.
enum { GGML_TYPE_Q8_0 = 8, BLOCK_VALUES = 32, BLOCK_BYTES = 34 };

#define AT(name) ((uint32_t)offsetof(q8mm_regs_t, name))

#define SET_MATRIX(p, name, address, row_bytes)                        \
    do {                                                               \
        (p)->write(AT(job.name.addr_lo), (uint32_t)(address));         \
        (p)->write(AT(job.name.addr_hi), (uint32_t)((address) >> 32)); \
        (p)->write(AT(job.name.stride), row_bytes);                    \
    } while (0)

// y (m x n floats) = x (m x k) * transpose(w (n x k)), with w and x as ggml keeps Q8_0.
int q8mm_matmul(const struct platform *p, uint32_t m, uint32_t n, uint32_t k, const void *w, const void *x,
                float *y, uint64_t *cycles) {
    if (p->read(AT(id)) != Q8MM_REGS__ID__MAGIC_reset) return NOT_A_CORE;
    if ((p->read(AT(version)) & Q8MM_REGS__VERSION__MAJOR_bm) != Q8MM_REGS__VERSION__MAJOR_reset) return NOT_A_CORE;

    const uint32_t row_bytes = k / BLOCK_VALUES * BLOCK_BYTES, y_row_bytes = n * (uint32_t)sizeof *y;
    const uint64_t w_at = p->map(w, (size_t)n * row_bytes, false);
    const uint64_t x_at = p->map(x, (size_t)m * row_bytes, false);
    const uint64_t y_at = p->map(y, (size_t)m * y_row_bytes, true);

    p->write(AT(job.m), m);
    p->write(AT(job.n), n);
    p->write(AT(job.k), k);
    p->write(AT(job.format), GGML_TYPE_Q8_0);
    p->write(AT(job.mode), 0);
    SET_MATRIX(p, w_matrix, w_at, row_bytes);
    SET_MATRIX(p, x_matrix, x_at, row_bytes);
    SET_MATRIX(p, y_matrix, y_at, y_row_bytes);
    p->write(AT(status), Q8MM_REGS__STATUS__DONE_bm);
    p->write(AT(irq_enable), Q8MM_REGS__IRQ_ENABLE__DONE_bm);
    p->write(AT(control), Q8MM_REGS__CONTROL__START_bm);

    int result = TIMED_OUT;
    if (p->await_interrupt()) {
        result = (int)((p->read(AT(status)) & Q8MM_REGS__STATUS__ERROR_bm) >> Q8MM_REGS__STATUS__ERROR_bp);
        p->write(AT(status), Q8MM_REGS__STATUS__DONE_bm);
        *cycles = (uint64_t)p->read(AT(counters.cycles.hi)) << 32 | p->read(AT(counters.cycles.lo));
    }
    p->unmap(w_at);
    p->unmap(x_at);
    p->unmap(y_at);
    return result;
}
