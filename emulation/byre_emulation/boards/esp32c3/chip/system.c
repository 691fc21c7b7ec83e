// The small parts: resets, the slow clock, fuses and entropy, and those that need only say "ready".
#include <stdlib.h>
#include <sys/random.h>

#include "chip.h"

// System control

#define SYSTEM 0x600c0000
#define CPU_INTR_FROM_CPU(n) (SYSTEM + 0x28 + 4 * (n)) // FreeRTOS switches tasks with these
#define SYSCLK_CONF (SYSTEM + 0x58)
#define CLK_XTAL_FREQ_40_MHZ (40 << 12)

static void system_write(uint32_t address, uint32_t value) {
    for (int n = 0; n < 4; n++) {
        if (address == CPU_INTR_FROM_CPU(n)) interrupt_set(SOURCE_SOFTWARE_0 + n, value & 1);
    }
}

static void system_reset(void) { REG(SYSCLK_CONF) = CLK_XTAL_FREQ_40_MHZ; }

const Peripheral system_control = {SYSTEM, .write = system_write, .reset = system_reset};

// The low-power controller, and the fuses beside it

#define RTC_CNTL 0x60008000
#define OPTIONS0 (RTC_CNTL + 0x00)
#define SW_PROCPU_RST BIT(5)
#define SW_SYS_RST BIT(31)
#define TIME_UPDATE (RTC_CNTL + 0x0c)
#define TIME_LOW0 (RTC_CNTL + 0x10)
#define TIME_HIGH0 (RTC_CNTL + 0x14)
#define RESET_STATE (RTC_CNTL + 0x38)
#define EFUSE 0x60008800
#define RD_MAC_SPI_SYS(n) (EFUSE + 0x44 + 4 * (n))
#define WAFER_VERSION_0_3 (3 << 18)
#define EFUSE_STATUS (EFUSE + 0x1d0)
#define EFUSE_IDLE 1
#define EFUSE_CMD (EFUSE + 0x1d4)
#define EFUSE_INT_RAW (EFUSE + 0x1d8)
#define EFUSE_READ_AND_PROGRAM_DONE 3

static uint32_t rtc_read(uint32_t address) {
    switch (address) {
    case OPTIONS0: return REG(address) & ~(SW_PROCPU_RST | SW_SYS_RST);
    case RESET_STATE: return last_reset | last_reset << 6;
    case RD_MAC_SPI_SYS(0): return 0x12345678; // every board has a network of its own, so one address does
    case RD_MAC_SPI_SYS(1): return 0x60a4;
    case RD_MAC_SPI_SYS(3): return WAFER_VERSION_0_3;
    case EFUSE_STATUS: return EFUSE_IDLE;
    case EFUSE_CMD: return 0;
    case EFUSE_INT_RAW: return EFUSE_READ_AND_PROGRAM_DONE;
    default: return REG(address);
    }
}

static void rtc_write(uint32_t address, uint32_t value) {
    if (address == OPTIONS0 && value & SW_PROCPU_RST) request_reset(RESET_SOFTWARE_CPU);
    if (address == OPTIONS0 && value & SW_SYS_RST) request_reset(RESET_SOFTWARE_SYSTEM);
    if (address == TIME_UPDATE) {
        uint64_t count = now / CYCLES_PER_US * SLOW_CLOCK_HZ / 1000000;
        REG(TIME_LOW0) = count;
        REG(TIME_HIGH0) = count >> 32;
    }
}

const Peripheral rtc_and_fuses = {RTC_CNTL, rtc_read, rtc_write};

// Entropy. It is always the host's, whatever the seed.

#define SYSCON 0x60026000
#define RND_DATA (SYSCON + 0xb0)

static uint32_t random_read(uint32_t address) {
    uint32_t value = REG(address);
    if (address == RND_DATA && getentropy(&value, sizeof value) != 0) abort();
    return value;
}

const Peripheral random_source = {SYSCON, random_read};

// The seed of a repeatable run: a mark, and then eight words. A real chip has nothing at this address.

#define SEED_WINDOW 0x600ff000
#define SEED_MARK 0x5eed

static uint32_t seed_read(uint32_t address) {
    uint32_t index = (address - SEED_WINDOW) / 4;
    if (!panel->seeded || index > COUNT(panel->seed)) return 0;
    return index ? panel->seed[index - 1] : SEED_MARK;
}

const Peripheral seed_window = {SEED_WINDOW, seed_read};

// An I2C bus with nothing on it: no address is acknowledged.

#define I2C 0x60013000
#define I2C_CTR (I2C + 0x04)
#define I2C_TRANS_START BIT(5)
#define I2C_INT_RAW (I2C + 0x20)
#define I2C_INT_CLR (I2C + 0x24)
#define I2C_INT_ENA (I2C + 0x28)
#define I2C_INT_STATUS (I2C + 0x2c)
#define I2C_INT_NACK BIT(10)
#define I2C_SCL_SP_CONF (I2C + 0x80)

static void i2c_write(uint32_t address, uint32_t value) {
    if (address == I2C_CTR && value & I2C_TRANS_START) REG(I2C_INT_RAW) |= I2C_INT_NACK;
    if (address == I2C_INT_CLR) REG(I2C_INT_RAW) &= ~value;
    REG(I2C_CTR) &= ~I2C_TRANS_START;
    REG(I2C_SCL_SP_CONF) = 0; // clearing the bus takes no time
    REG(I2C_INT_STATUS) = REG(I2C_INT_RAW) & REG(I2C_INT_ENA);
    interrupt_set(SOURCE_I2C, REG(I2C_INT_STATUS));
}

const Peripheral i2c = {I2C, .write = i2c_write};

// Parts whose work is done as soon as it is asked for. Some of their bits always read as 1, or as 0.

static const struct {
    uint32_t address, ones, zeros;
} fixed_bits[] = {
    {0x60004038, 0xc, UINT32_MAX},      // GPIO_STRAP: boot from flash
    {0x6000403c, 0x3fffff, UINT32_MAX}, // GPIO_IN: every pin is pulled up
    {0x6000e000, 0xff << 16, BIT(25)},  // the bus to the analogue parts is idle, and calibrations are done
    {0x6000e004, 0xff << 16, BIT(25)},  // the same for its second master
    {0x6000e040, BIT(24), 0},           // the PLL is calibrated
    {0x6000e04c, UINT32_MAX, 0},        // the radio's calibrations have all finished
    {0x6000e050, UINT32_MAX, 0},
    {0x60006174, UINT32_MAX, 0},
    {0x60040044, BIT(31) | BIT(30), 0}, // APB_SARADC_INT_RAW: both converters have a sample, of 0
    {0x60043004, BIT(1), UINT32_MAX},   // USB_SERIAL_JTAG_EP1_CONF: room to send, and nothing received
    {0x60043008, 0, UINT32_MAX},        // USB_SERIAL_JTAG_INT_RAW: no computer is plugged in
    {0x6004300c, 0, UINT32_MAX},        // USB_SERIAL_JTAG_INT_ST
    {0x600c401c, BIT(2), 3},            // EXTMEM_ICACHE_LOCK_CTRL: done
    {0x600c4028, BIT(1), BIT(0)},       // EXTMEM_ICACHE_SYNC_CTRL: done
    {0x600c4034, BIT(1), BIT(0)},       // EXTMEM_ICACHE_PRELOAD_CTRL: done
    {0x600c4040, BIT(3), 0},            // EXTMEM_ICACHE_AUTOLOAD_CTRL: done
    {0x600c40b0, 1, UINT32_MAX},        // EXTMEM_CACHE_STATE: idle
};

#define ICACHE_FREEZE 0x600c40cc
#define ICACHE_FREEZE_ENA BIT(0)
#define ICACHE_FREEZE_DONE BIT(2)

static uint32_t ready_read(uint32_t address) {
    uint32_t value = REG(address);
    for (size_t i = 0; i < COUNT(fixed_bits); i++) {
        if (address == fixed_bits[i].address) return (value & ~fixed_bits[i].zeros) | fixed_bits[i].ones;
    }
    if (address != ICACHE_FREEZE) return value;
    return value & ICACHE_FREEZE_ENA ? value | ICACHE_FREEZE_DONE : value & ~ICACHE_FREEZE_DONE;
}

const Peripheral gpio = {0x60004000, ready_read};
const Peripheral analog_bus = {0x6000e000, ready_read};
const Peripheral radio_front_end = {0x60006000, ready_read};
const Peripheral adc = {0x60040000, ready_read};
const Peripheral usb_serial = {0x60043000, ready_read};
const Peripheral cache_control = {0x600c4000, ready_read};
