// Initialises the SDRAM, runs the jobs through the core's queue, and gives its verdict on the UART.
#include <generated/csr.h>
#include <generated/mem.h>
#include <generated/sdram_phy.h>
#include <irq.h>

#include "driver.c"

struct stored {
    const uint32_t *words;
    uint32_t count;
};

static const struct {
    uint32_t m, n, k;
    struct stored w, x, golden;
} stored_jobs[] = {
#include "jobs.h"
};

enum { JOBS = sizeof stored_jobs / sizeof *stored_jobs };
enum { PATIENCE = 1000000 };  // Turns of the loop that waits for the interrupt.
enum { EXTERNAL_INTERRUPT = 11 };  // Its bit in mie, and its code in mcause.

static volatile bool interrupted;

static void print(const char *text) {
    for (; *text; text++) {
        while (uart_txfull_read()) {}
        uart_rxtx_write(*text);
    }
}

static void print_value(const char *name, uint32_t value) {
    char digits[] = " 0x00000000\r\n";
    for (int i = 10; i > 2; i--, value >>= 4) digits[i] = "0123456789abcdef"[value % 16];
    print(name);
    print(digits);
}

[[noreturn]] static void finish(bool passed) {
    print(passed ? "PASS\r\n" : "FAIL\r\n");
    for (;;) {}
}

// The line stays high until the driver clears `done`, so it is masked here.
[[gnu::interrupt("machine"), gnu::aligned(4)]] void on_trap(void) {
    if (csrr(mcause) != (1u << 31 | EXTERNAL_INTERRUPT)) {
        print_value("trap", csrr(mcause));
        finish(false);
    }
    irq_setmask(0);
    interrupted = true;
}

// The CPU has no cache and keeps its accesses in order, so only the compiler needs a barrier.
static uint32_t read_register(uint32_t offset) {
    const uint32_t value = MMPTR(Q8MM_BASE + offset);
    asm volatile("" ::: "memory");
    return value;
}

static void write_register(uint32_t offset, uint32_t value) {
    asm volatile("" ::: "memory");
    MMPTR(Q8MM_BASE + offset) = value;
}

// The core sees the SDRAM alone, from address 0.
static uint64_t map(const void *data, size_t, bool) { return (uintptr_t)data - MAIN_RAM_BASE; }

static void unmap(uint64_t) {}

static bool await_interrupt(void) {
    interrupted = false;
    irq_setmask(1u << Q8MM_INTERRUPT);
    for (int turn = 0; !interrupted; turn++)
        if (turn == PATIENCE) {
            print("no interrupt\r\n");
            finish(false);
        }
    return true;
}

// Copies to the next free words of the SDRAM, with each word XORed with `flip`.
static void *place(uint32_t **next, struct stored from, uint32_t flip) {
    uint32_t *const start = *next;
    for (uint32_t i = 0; i < from.count; i++) start[i] = from.words[i] ^ flip;
    *next += from.count;
    return start;
}

// zlib's CRC-32, without its inversions.
static uint32_t add_to_crc(uint32_t crc, uint32_t word) {
    crc ^= word;
    for (int bit = 0; bit < 32; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    return crc;
}

int main(void) {
    static const struct platform platform = {read_register, write_register, map, unmap, await_interrupt};
    print("q8mm\r\n");
    init_sequence();
    sdram_dfii_control_write(DFII_CONTROL_SEL);
    csrs(mie, 1u << EXTERNAL_INTERRUPT);
    irq_setie(true);

    union descriptor *const queue = (union descriptor *)MAIN_RAM_BASE;
    uint32_t *next = (uint32_t *)(queue + JOBS);
    struct matmul jobs[JOBS];
    for (int j = 0; j < JOBS; j++) {
        const auto from = &stored_jobs[j];
        // y starts wrong in every bit, since a reset leaves an earlier run's results in the SDRAM.
        jobs[j] = (struct matmul){from->m, from->n, from->k, place(&next, from->w, 0), place(&next, from->x, 0),
                                  place(&next, from->golden, ~0u)};
    }

    uint32_t done, wrong = 0, crc = ~0u;
    uint64_t cycles = 0;
    const int error = q8mm_matmuls(&platform, jobs, JOBS, queue, &done, &cycles);
    for (int j = 0; j < JOBS; j++)
        for (uint32_t i = 0; i < stored_jobs[j].golden.count; i++) {
            const uint32_t bits = ((const volatile uint32_t *)jobs[j].y)[i];
            wrong += bits != stored_jobs[j].golden.words[i];
            crc = add_to_crc(crc, bits);
        }

    print_value("error", error);
    print_value("jobs", done);
    print_value("cycles", cycles);
    print_value("wrong", wrong);
    print_value("crc32", ~crc);
    finish(!error && done == JOBS && !wrong);
}
