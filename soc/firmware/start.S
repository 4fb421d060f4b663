    .section .start, "ax"
    .globl _start
_start:
    la   sp, stack_top
    la   t0, on_trap
    csrw mtvec, t0
    la   t0, bss_start
    la   t1, bss_end
1:  sw   zero, (t0)
    addi t0, t0, 4
    bltu t0, t1, 1b
    j    main
