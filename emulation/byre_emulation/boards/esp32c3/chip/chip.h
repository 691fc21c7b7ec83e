// An ESP32-C3: enough of it to run Espressif's mask ROM and an unmodified MicroPython image.
//
// Registers have the names that Espressif's technical reference manual gives them. One that no file
// here names is plain storage. The chip's time is counted in cycles, and an instruction takes one.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define BIT(n) (1u << (n))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Bits `high` down to `low` of `word`.
static inline uint32_t bits(uint32_t word, int high, int low) {
    return word >> low & (UINT32_MAX >> (31 - high + low));
}

static inline uint64_t earlier(uint64_t a, uint64_t b) { return a < b ? a : b; }

// main.c: time, resets and the host

#define CYCLES_PER_US 160ull
#define CYCLES_PER_MS (1000 * CYCLES_PER_US)
#define CYCLES_PER_S (1000 * CYCLES_PER_MS)
#define NEVER UINT64_MAX
#define SLOW_CLOCK_HZ 150000

#define SECTOR_BYTES 4096
#define MAX_SECTORS 4096

// A file that the host maps too. panel.py has the same layout.
typedef struct {
    // Set by the host.
    double idle_speed; // how many times faster than the host's clock idle time passes
    uint32_t seeded;
    uint32_t seed[8];
    // Counted by the chip.
    uint32_t resets;
    uint64_t cycles;
    uint64_t instructions;
    uint64_t programmed_bytes;
    uint64_t uart_bytes; // that have come down UART1's line
    uint64_t uart_lost_bytes;
    uint32_t erases[MAX_SECTORS];
} Panel;

typedef enum {
    RESET_NONE = 0,
    RESET_POWER_ON = 1,
    RESET_SOFTWARE_SYSTEM = 3,
    RESET_WATCHDOG_0 = 7,
    RESET_WATCHDOG_1 = 8,
    RESET_SOFTWARE_CPU = 12,
} ResetCause;

// A socket to the host. `readable` is set when it has input, and cleared by whoever finds it empty.
typedef struct {
    int fd;
    bool readable;
} Line;

extern Panel *panel;
extern Line console_line, uart1_line, air_line;
extern ResetCause last_reset;
extern uint64_t now;      // cycles since power-on
extern uint64_t deadline; // the CPU runs until then, and then the peripherals have their turn

// Give the peripherals their turn as soon as the CPU can stop.
static inline void reschedule(void) { deadline = 0; }

void request_reset(ResetCause cause);
void expect_answer(void);
size_t line_read(Line *line, void *buffer, size_t size);
void line_write(Line *line, const void *data, size_t size);

// memory.c: the address space

#define PAGE_BYTES 0x10000
#define ROM_BYTES 0x60000
#define REGISTERS_BASE 0x60000000
#define REGISTERS_BYTES 0x100000

// The peripheral at `base` has 4 KiB of registers. Any of its functions may be missing.
typedef struct {
    uint32_t base;
    uint32_t (*read)(uint32_t address);
    void (*write)(uint32_t address, uint32_t value); // REG(address) already holds the value
    void (*reset)(void);
    uint64_t (*advance)(void); // catch up with `now`, and return when there is next something to do
} Peripheral;

extern uint8_t *readable_pages[], *writable_pages[];
extern uint32_t registers[];
#define REG(address) registers[((address) - REGISTERS_BASE) / 4]

void memory_init(uint8_t *rom);
void memory_reset(void);
bool memory_fetch(uint32_t address, uint16_t *half);
bool memory_load(uint32_t address, int size, uint32_t *value);
bool memory_store(uint32_t address, int size, uint32_t value);
uint64_t peripherals_advance(void);

// One link in a chain of buffers, as both the DMA controller and the radio use them.
typedef struct {
    uint32_t size : 12, length : 12, : 6, last : 1, owned_by_hardware : 1;
    uint32_t buffer;
    uint32_t next;
} Descriptor;

// Hardware names RAM by the low 20 bits of its data address. Outside RAM, these give NULL.
void *dma_memory(uint32_t address, size_t size);
static inline Descriptor *dma_descriptor(uint32_t address) { return dma_memory(address, sizeof(Descriptor)); }

// cpu.c

extern bool cpu_asleep;
void cpu_reset(void);
void cpu_run(void);
void cpu_forget_code(void);

// interrupts.c

enum {
    SOURCE_WIFI_MAC = 0,
    SOURCE_UART0 = 21,
    SOURCE_UART1 = 22,
    SOURCE_I2C = 29,
    SOURCE_WATCHDOG_0 = 33,
    SOURCE_WATCHDOG_1 = 35,
    SOURCE_SYSTIMER_0 = 37, // the first of three
    SOURCE_RSA = 47,
    SOURCE_AES = 48,
    SOURCE_SOFTWARE_0 = 50, // the first of four
};

void interrupt_set(int source, bool raised);
int interrupt_pending(void);

// flash.c

extern uint8_t *flash;
extern size_t flash_bytes;

// The peripherals, in the files of their kinds.
extern const Peripheral interrupt_matrix, system_control, system_timer, timer_group_0, timer_group_1, uart_0,
    uart_1, flash_controller, cache_flash_controller, sha_unit, aes_unit, rsa_unit, wifi_mac, wifi_clock,
    rtc_and_fuses, random_source, seed_window, gpio, analog_bus, adc, i2c, usb_serial, cache_control, radio_front_end;
