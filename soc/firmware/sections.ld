ENTRY(_start)

/* Nothing copies data from the ROM, so every variable starts at 0. */
SECTIONS {
    .text : { KEEP(*(.start)) *(.text .text.* .rodata .rodata.* .srodata .srodata.*) } > rom
    .bss (NOLOAD) : ALIGN(4) { bss_start = .; *(.sbss .sbss.* .bss .bss.*) . = ALIGN(4); bss_end = .; } > sram
    .data : { *(.sdata .sdata.* .data .data.*) } > sram
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}

ASSERT(SIZEOF(.data) == 0, "a variable has an initial value")
stack_top = ORIGIN(sram) + LENGTH(sram);
