// The two timer groups. Group 0's watchdog is behind `machine.WDT`, and group 1's catches stuck interrupts.
// Group 0 also measures the slow clocks. The groups' general timers (`machine.Timer`) are left out.
#include "chip.h"

#define GROUP(n) (0x6001f000 + 0x1000 * (n))
// Offsets within a group.
#define WDTCONFIG0 0x48
#define WDT_EN BIT(31)
#define WDT_USE_XTAL BIT(21)
#define WDTCONFIG1 0x4c
#define WDT_HOLD(stage) (0x50 + 4 * (stage))
#define WDTFEED 0x60
#define RTCCALICFG 0x68
#define RTC_CALI_RDY BIT(15)
#define RTCCALICFG1 0x6c
#define INT_ENA 0x70
#define INT_RAW 0x74
#define INT_ST 0x78
#define INT_CLR 0x7c
#define INT_WDT BIT(1)
#define RTCCALICFG2 0x80
#define RTC_CALI_TIMEOUT BIT(0)

#define CRYSTAL_HZ 40000000
#define APB_HZ 80000000

// A watchdog that is not fed goes through four stages, each with its own length and action.
#define STAGES 4
enum { DO_NOTHING, INTERRUPT, RESET_CPU, RESET_SYSTEM };

static struct {
    int stage;
    uint64_t since;
} dogs[2];

static uint64_t stage_end(int n) {
    uint64_t cycles_per_count = CYCLES_PER_S / (REG(GROUP(n) + WDTCONFIG0) & WDT_USE_XTAL ? CRYSTAL_HZ : APB_HZ);
    uint64_t prescale = bits(REG(GROUP(n) + WDTCONFIG1), 31, 16);
    return dogs[n].since + cycles_per_count * prescale * REG(GROUP(n) + WDT_HOLD(dogs[n].stage));
}

static uint64_t advance(int n) {
    uint32_t config = REG(GROUP(n) + WDTCONFIG0);
    if (!(config & WDT_EN)) {
        dogs[n].since = now;
    } else if (now >= stage_end(n)) {
        int action = bits(config, 30 - 2 * dogs[n].stage, 29 - 2 * dogs[n].stage);
        if (action == INTERRUPT) REG(GROUP(n) + INT_RAW) |= INT_WDT;
        if (action >= RESET_CPU) request_reset(n ? RESET_WATCHDOG_1 : RESET_WATCHDOG_0);
        dogs[n].stage = (dogs[n].stage + 1) % STAGES;
        dogs[n].since = now;
    }
    bool raised = REG(GROUP(n) + INT_RAW) & REG(GROUP(n) + INT_ENA) & INT_WDT;
    interrupt_set(n ? SOURCE_WATCHDOG_1 : SOURCE_WATCHDOG_0, raised);
    return config & WDT_EN ? stage_end(n) : NEVER;
}

// How many periods of the crystal fit in the chosen number of periods of a slow clock.
static uint32_t calibration(uint32_t config) {
    static const uint32_t slow_hz[] = {SLOW_CLOCK_HZ, 17500000 / 256, 32768, 32768};
    return (uint64_t)bits(config, 30, 16) * CRYSTAL_HZ / slow_hz[bits(config, 14, 13)];
}

static uint32_t group_read(uint32_t address) {
    uint32_t group = address & ~0xfff;
    switch (address - group) {
    case RTCCALICFG: return REG(address) | RTC_CALI_RDY;
    case RTCCALICFG1: return calibration(REG(group + RTCCALICFG)) << 7;
    case RTCCALICFG2: return REG(address) & ~RTC_CALI_TIMEOUT;
    case INT_ST: return REG(group + INT_RAW) & REG(group + INT_ENA);
    case INT_CLR: return 0;
    default: return REG(address);
    }
}

static void group_write(uint32_t address, uint32_t value) {
    int n = address >= GROUP(1);
    if (address == GROUP(n) + WDTFEED) dogs[n].stage = 0, dogs[n].since = now;
    if (address == GROUP(n) + INT_CLR) REG(GROUP(n) + INT_RAW) &= ~value;
    deadline = earlier(deadline, advance(n));
}

static void groups_reset(void) { dogs[0].stage = dogs[1].stage = 0; }
static uint64_t groups_advance(void) { return earlier(advance(0), advance(1)); }

const Peripheral timer_group_0 = {GROUP(0), group_read, group_write, groups_reset, groups_advance};
const Peripheral timer_group_1 = {GROUP(1), group_read, group_write};
