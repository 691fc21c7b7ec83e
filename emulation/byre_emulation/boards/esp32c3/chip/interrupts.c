// The interrupt matrix, which routes each peripheral's signal to one of the CPU's 31 interrupts.
#include "chip.h"

#define MATRIX 0x600c2000
#define SOURCE_MAP(source) (MATRIX + 4 * (source))
#define INTR_STATUS_0 (MATRIX + 0xf8)
#define INTR_STATUS_1 (MATRIX + 0xfc)
#define CPU_INT_ENABLE (MATRIX + 0x104)
#define CPU_INT_EIP_STATUS (MATRIX + 0x110)
#define CPU_INT_PRI(number) (MATRIX + 0x114 + 4 * (number))
#define CPU_INT_THRESH (MATRIX + 0x194)

static uint64_t raised_sources;

void interrupt_set(int source, bool raised) {
    uint64_t bit = 1ull << source;
    if (raised && !(raised_sources & bit)) reschedule();
    raised_sources = raised ? raised_sources | bit : raised_sources & ~bit;
}

// A bit for each of the CPU's interrupts that is raised and enabled. Number 0 means "routed nowhere".
static uint32_t waiting(void) {
    uint32_t numbers = 0;
    for (uint64_t rest = raised_sources; rest; rest &= rest - 1) {
        numbers |= BIT(REG(SOURCE_MAP(__builtin_ctzll(rest))) % 32);
    }
    return numbers & REG(CPU_INT_ENABLE) & ~BIT(0);
}

// The most urgent interrupt that reaches the threshold, or 0.
int interrupt_pending(void) {
    uint32_t best = 0, best_priority = 0;
    for (uint32_t rest = waiting(); rest; rest &= rest - 1) {
        uint32_t number = __builtin_ctz(rest), priority = bits(REG(CPU_INT_PRI(number)), 3, 0);
        if (priority > best_priority) best = number, best_priority = priority;
    }
    return best_priority >= bits(REG(CPU_INT_THRESH), 3, 0) ? best : 0;
}

static uint32_t matrix_read(uint32_t address) {
    switch (address) {
    case INTR_STATUS_0: return raised_sources;
    case INTR_STATUS_1: return raised_sources >> 32;
    case CPU_INT_EIP_STATUS: return waiting();
    default: return REG(address);
    }
}

static void matrix_write(uint32_t address, uint32_t value) {
    if (interrupt_pending()) reschedule();
}

static void matrix_reset(void) { raised_sources = 0; }

const Peripheral interrupt_matrix = {MATRIX, matrix_read, matrix_write, matrix_reset};
