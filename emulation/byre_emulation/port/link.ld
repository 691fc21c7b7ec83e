/* Code and data have pages of their own: a write to a page that holds code is slow in an emulator.
   The Python heap and the settings follow RAM; board.h has their addresses. */
ENTRY(start)

MEMORY {
    ROM (rx) : ORIGIN = 0x80000000, LENGTH = 1M
    RAM (rw) : ORIGIN = 0x80100000, LENGTH = 1M
}

SECTIONS {
    .text : {
        KEEP(*(.start))
        *(.text* .rodata* .srodata*)
    } > ROM

    .data : { *(.data* .sdata*) } > RAM

    /* Both emulators start with zeroed memory, so nothing clears this. */
    .bss (NOLOAD) : {
        *(.sbss* .bss* COMMON)
        . = ALIGN(16);
        /* MicroPython may use 16K, as on an ESP32. The rest is for traps. */
        . += 20K;
        stack_top = .;
    } > RAM
}
