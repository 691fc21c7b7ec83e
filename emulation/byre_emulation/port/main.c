// Power-on, and the life of the interpreter.
#include <stdio.h>
#include <string.h>

#include "py/cstack.h"
#include "py/gc.h"
#include "py/mphal.h"
#include "py/persistentcode.h"
#include "py/runtime.h"
#include "shared/readline/readline.h"
#include "shared/runtime/gchelper.h"
#include "shared/runtime/pyexec.h"

#include "board.h"

#define STACK_BYTES (16 * 1024)

extern char stack_top;
FILE *const stdout; // picolibc wants the symbol; nothing prints through it

// Machine code leaves the Python heap once it is loaded, as on an ESP32. It has pages of its own,
// because an emulator is slow to write to a page that holds code.
static uint8_t native_code[256 * 1024] __attribute__((aligned(4096)));
size_t native_code_bytes;

void *commit_native_code(void *code, size_t length, void *relocations) {
    if (length > sizeof(native_code) - native_code_bytes || !system_take(native_code, length + MACHINE_CODE_BYTES)) {
        m_malloc_fail(length);
    }
    uint8_t *place = native_code + native_code_bytes;
    native_code_bytes += (length + 3) & ~3;
    if (relocations) {
        mp_native_relocate(relocations, code, (uintptr_t)place);
    }
    memcpy(place, code, length);
    __asm volatile ("fence.i" : : : "memory");
    return place;
}

void power_on(void) {
    cpu_init();
    console_init();
    flash_init();
    link_init();
}

static void run_until_soft_reset(void) {
    pyexec_frozen_module("_boot.py", false);
    if (pyexec_file_if_exists("boot.py") & PYEXEC_FORCED_EXIT) {
        return;
    }
    if (pyexec_mode_kind == PYEXEC_MODE_FRIENDLY_REPL && (pyexec_file_if_exists("main.py") & PYEXEC_FORCED_EXIT)) {
        return;
    }
    while (!(pyexec_mode_kind == PYEXEC_MODE_RAW_REPL ? pyexec_raw_repl() : pyexec_friendly_repl())) {
    }
}

int main(void) {
    // A reset may have struck anywhere in the interpreter.
    memset(&mp_state_ctx, 0, sizeof(mp_state_ctx));
    pyexec_mode_kind = PYEXEC_MODE_FRIENDLY_REPL;
    mp_hal_set_interrupt_char(-1);
    __asm volatile ("csrsi mstatus, 8");

    for (;;) {
        mp_cstack_init_with_top(&stack_top, STACK_BYTES);
        modem_close_all();
        system_ram_init();
        gc_init(HEAP_BASE, HEAP_BASE + SETTINGS->heap_bytes);
        native_code_bytes = 0;
        mp_init();
        readline_init0();
        run_until_soft_reset();
        gc_sweep_all(); // closes files and sockets
        mp_hal_stdout_tx_str("MPY: soft reboot\r\n");
        mp_deinit();
        reset_cause = SOFT_RESET;
    }
}

void gc_collect(void) {
    gc_collect_start();
    gc_helper_collect_regs_and_stack();
    gc_collect_end();
}

// Only a heap too small to start the interpreter leads here, and a reset would not mend that.
void nlr_jump_fail(void *exception) {
    mp_printf(&mp_plat_print, "Fatal: %s outside Python code\n", mp_obj_get_type_str(MP_OBJ_FROM_PTR(exception)));
    cpu_power_off();
}
