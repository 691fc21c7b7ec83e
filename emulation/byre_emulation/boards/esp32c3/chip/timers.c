// The system timer: two 16 MHz counters and three alarms. It gives FreeRTOS its tick and ESP-IDF its clock.
#include "chip.h"

#define SYSTIMER 0x60023000
#define CONF (SYSTIMER + 0x00)
#define CONF_TARGET_WORK_EN(alarm) BIT(24 - (alarm))
#define UNIT_OP(unit) (SYSTIMER + 0x04 + 4 * (unit))
#define UNIT_OP_VALUE_VALID BIT(29)
#define UNIT_LOAD_HI(unit) (SYSTIMER + 0x0c + 8 * (unit)) // each _HI register is followed by its _LO
#define TARGET_HI(alarm) (SYSTIMER + 0x1c + 8 * (alarm))
#define TARGET_CONF(alarm) (SYSTIMER + 0x34 + 4 * (alarm))
#define TARGET_PERIOD_MODE BIT(30)
#define UNIT_VALUE_HI(unit) (SYSTIMER + 0x40 + 8 * (unit))
#define COMP_LOAD(alarm) (SYSTIMER + 0x50 + 4 * (alarm))
#define UNIT_LOAD(unit) (SYSTIMER + 0x5c + 4 * (unit))
#define INT_ENA (SYSTIMER + 0x64)
#define INT_RAW (SYSTIMER + 0x68)
#define INT_CLR (SYSTIMER + 0x6c)
#define INT_ST (SYSTIMER + 0x70)

#define CYCLES_PER_COUNT 10
#define UNITS 2
#define ALARMS 3

static uint64_t origins[UNITS];
static struct {
    uint64_t target; // in counts
    uint32_t period;
    bool armed;
} alarms[ALARMS];

static uint64_t count_of(int unit) { return now / CYCLES_PER_COUNT - origins[unit]; }
static uint64_t count_for(int alarm) { return count_of(bits(REG(TARGET_CONF(alarm)), 31, 31)); }
static uint64_t wide(uint32_t high_address) { return (uint64_t)REG(high_address) << 32 | REG(high_address + 4); }

static uint64_t timer_advance(void) {
    uint64_t next = NEVER;
    for (int n = 0; n < ALARMS; n++) {
        bool periodic = REG(TARGET_CONF(n)) & TARGET_PERIOD_MODE && alarms[n].period;
        if (REG(CONF) & CONF_TARGET_WORK_EN(n) && (periodic || alarms[n].armed)) {
            uint64_t count = count_for(n);
            if (count >= alarms[n].target) {
                REG(INT_RAW) |= BIT(n);
                alarms[n].armed = false;
                while (periodic && alarms[n].target <= count) alarms[n].target += alarms[n].period;
            }
            if (count < alarms[n].target) next = earlier(next, now + (alarms[n].target - count) * CYCLES_PER_COUNT);
        }
        interrupt_set(SOURCE_SYSTIMER_0 + n, REG(INT_RAW) & REG(INT_ENA) & BIT(n));
    }
    return next;
}

static uint32_t timer_read(uint32_t address) {
    switch (address) {
    case UNIT_OP(0):
    case UNIT_OP(1): return UNIT_OP_VALUE_VALID;
    case INT_CLR: return 0;
    case INT_ST: return REG(INT_RAW) & REG(INT_ENA);
    default: return REG(address);
    }
}

static void timer_write(uint32_t address, uint32_t value) {
    for (int unit = 0; unit < UNITS; unit++) {
        if (address == UNIT_OP(unit)) { // a snapshot of the count
            REG(UNIT_VALUE_HI(unit)) = count_of(unit) >> 32;
            REG(UNIT_VALUE_HI(unit) + 4) = count_of(unit);
            return;
        }
        if (address == UNIT_LOAD(unit)) origins[unit] = now / CYCLES_PER_COUNT - wide(UNIT_LOAD_HI(unit));
    }
    for (int n = 0; n < ALARMS; n++) {
        if (address == COMP_LOAD(n)) {
            alarms[n].period = bits(REG(TARGET_CONF(n)), 25, 0);
            alarms[n].target = alarms[n].period ? count_for(n) + alarms[n].period : wide(TARGET_HI(n));
            alarms[n].armed = true;
        }
    }
    if (address == INT_CLR) REG(INT_RAW) &= ~value;
    reschedule();
}

static void timer_reset(void) {
    origins[0] = origins[1] = now / CYCLES_PER_COUNT;
    memset(alarms, 0, sizeof alarms);
}

const Peripheral system_timer = {SYSTIMER, timer_read, timer_write, timer_reset, timer_advance};
