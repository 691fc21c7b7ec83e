// Time, sleep, traps and reset.
//
// There is no periodic interrupt. Running code is interrupted only by console input and by the
// watchdog's end, so the instruction count of a computation is exact and an idle board costs nothing.
#include "py/mphal.h"
#include "py/runtime.h"

#include "board.h"

#define MTIME ((volatile uint32_t *)(CLINT_BASE + 0xbff8))
#define MTIMECMP ((volatile uint32_t *)(CLINT_BASE + 0x4000))
#define MTIME_PER_US (10)
#define MTIME_PER_MS (10000)
#define NEVER (UINT64_MAX)
#define LONGEST_SLEEP_MS (60000)

#define PLIC_PRIORITY ((volatile uint32_t *)PLIC_BASE)
#define PLIC_ENABLE (*(volatile uint32_t *)(PLIC_BASE + 0x2000))
#define PLIC_CLAIM (*(volatile uint32_t *)(PLIC_BASE + 0x200004))

#define INTERRUPT (0x80000000)
#define TIMER (7)
#define EXTERNAL (11)

#define READ_CSR(name) ({ uint32_t value; __asm volatile ("csrr %0, " #name : "=r" (value)); value; })

NORETURN void restart(void);

reset_cause_t reset_cause = PWRON_RESET;
volatile bool cpu_has_event;
static uint64_t reset_time;
static uint64_t watchdog_time = NEVER;
static uint32_t counted_while_asleep;

static uint64_t now(void) {
    uint32_t high, low;
    do {
        high = MTIME[1];
        low = MTIME[0];
    } while (high != MTIME[1]);
    return (uint64_t)high << 32 | low;
}

static void set_alarm(uint64_t time) {
    // "Never" is an hour away, which keeps the emulators' timer arithmetic from overflowing.
    time = MIN(time, now() + 3600000ull * MTIME_PER_MS);
    MTIMECMP[1] = time >> 32;
    MTIMECMP[0] = time;
}

__attribute__((interrupt("machine"), aligned(4))) static void trap(void) {
    uint32_t cause = READ_CSR(mcause);
    if (cause == (INTERRUPT | EXTERNAL)) {
        // The link's interrupt only ends a sleep, and is off again by now.
        uint32_t source = PLIC_CLAIM;
        if (source == CONSOLE_IRQ) {
            console_interrupt();
        }
        if (source) {
            PLIC_CLAIM = source;
        }
    } else if (cause == (INTERRUPT | TIMER)) {
        if (now() >= watchdog_time) {
            mp_hal_stdout_tx_str("Watchdog reset\r\n");
            cpu_reset(WDT_RESET);
        }
        set_alarm(watchdog_time);
    } else {
        // An ESP32 also reports a fault, such as a wild viper pointer, and resets.
        mp_printf(&mp_plat_print, "CPU fault %u at %08x, address %08x\n",
            (unsigned)cause, (unsigned)READ_CSR(mepc), (unsigned)READ_CSR(mtval));
        cpu_reset(HARD_RESET);
    }
}

void cpu_init(void) {
    reset_time = now();
    set_alarm(NEVER);
    PLIC_PRIORITY[LINK_IRQ] = PLIC_PRIORITY[CONSOLE_IRQ] = 1;
    PLIC_ENABLE = 1 << LINK_IRQ | 1 << CONSOLE_IRQ;
    __asm volatile ("csrw mtvec, %0" : : "r" (trap));
    __asm volatile ("csrw mie, %0" : : "r" (1 << TIMER | 1 << EXTERNAL));
}

void cpu_sleep(uint32_t timeout_ms) {
    // With interrupts off, one that comes after the check still ends the wfi.
    uint32_t status = interrupts_off();
    link_set_interrupt(true);
    modem_receive();
    if (!cpu_has_event) {
        uint64_t end = now() + (uint64_t)MIN(timeout_ms, LONGEST_SLEEP_MS) * MTIME_PER_MS;
        set_alarm(MIN(end, watchdog_time));
        uint32_t before = READ_CSR(minstret);
        __asm volatile ("wfi" : : : "memory");
        counted_while_asleep += READ_CSR(minstret) - before; // QEMU's counter is a clock
        set_alarm(watchdog_time);
    }
    cpu_has_event = false;
    link_set_interrupt(false);
    interrupts_restore(status);
}

void cpu_set_watchdog(uint32_t timeout_ms) {
    uint32_t status = interrupts_off();
    watchdog_time = now() + (uint64_t)timeout_ms * MTIME_PER_MS;
    set_alarm(watchdog_time);
    interrupts_restore(status);
}

// The drivers keep their state, so the link stays in step and the entropy does not repeat.
void cpu_reset(reset_cause_t cause) {
    interrupts_off();
    reset_cause = cause;
    reset_time = now();
    watchdog_time = NEVER;
    restart();
}

void cpu_power_off(void) {
    interrupts_off();
    *POWER_CONTROL = 0x5555;
    for (;;) {
        __asm volatile ("wfi");
    }
}

mp_uint_t mp_hal_ticks_ms(void) {
    return (now() - reset_time) / MTIME_PER_MS + SETTINGS->ticks_start_ms;
}

mp_uint_t mp_hal_ticks_us(void) {
    return (now() - reset_time) / MTIME_PER_US + SETTINGS->ticks_start_ms * 1000;
}

mp_uint_t mp_hal_ticks_cpu(void) {
    return READ_CSR(minstret) - counted_while_asleep;
}

// As on a board that nobody has told the time, power-on is the start of the year 2000.
uint64_t mp_hal_time_ns(void) {
    return now() * (1000 / MTIME_PER_US);
}

void mp_hal_delay_us(mp_uint_t us) {
    uint64_t end = now() + (uint64_t)us * MTIME_PER_US;
    while (now() < end) {
    }
}

void mp_hal_delay_ms(mp_uint_t ms) {
    uint64_t end = now() + (uint64_t)ms * MTIME_PER_MS;
    for (uint64_t time = now(); time < end; time = now()) {
        mp_event_wait_ms((end - time + MTIME_PER_MS - 1) / MTIME_PER_MS);
    }
    mp_event_handle_nowait();
}
