// This port's part of `machine.WDT`. MicroPython's extmod/machine_wdt.c includes it.
#include "board.h"

struct _machine_wdt_obj_t {
    mp_obj_base_t base;
    uint32_t timeout_ms;
};

static machine_wdt_obj_t watchdog = {{&machine_wdt_type}};

static void mp_machine_wdt_feed(machine_wdt_obj_t *self) {
    cpu_set_watchdog(self->timeout_ms);
}

static machine_wdt_obj_t *mp_machine_wdt_make_new_instance(mp_int_t id, mp_int_t timeout_ms) {
    if (id != 0 || timeout_ms <= 0) {
        mp_raise_ValueError(MP_ERROR_TEXT("WDT needs id 0 and a positive timeout"));
    }
    watchdog.timeout_ms = timeout_ms;
    mp_machine_wdt_feed(&watchdog);
    return &watchdog;
}
