// The address space: ROM, RAM, the windows onto flash, and the peripherals' registers.
//
// The CPU reads and writes most pages directly, through the two tables. Where a table has no entry it
// calls memory_load or memory_store.
#include "chip.h"

#define PAGE(address) ((address) / PAGE_BYTES)

#define ROM_CODE 0x40000000
#define ROM_DATA 0x3ff00000 // the ROM's last 128 KiB again
#define ROM_DATA_BYTES 0x20000
#define RAM_CODE 0x4037c000
#define RAM_DATA 0x3fc80000 // the same RAM, less its first 16 KiB, which are the cache
#define RAM_BYTES 0x64000
#define CACHE_BYTES 0x4000
#define RTC_RAM 0x50000000
#define RTC_RAM_BYTES 0x2000
#define FLASH_CODE 0x42000000
#define FLASH_DATA 0x3c000000

#define MMU_TABLE 0x600c5000 // which page of flash each page of the two windows shows
#define MMU_ENTRIES 128
#define MMU_INVALID BIT(8)

#define RTC_REGISTERS 0x60008000 // these outlast a reset
#define RTC_REGISTERS_BYTES 0x800

#define PERIPHERAL_BYTES 0x1000
#define CODE_LINE_BYTES 64

uint8_t *readable_pages[0x10000], *writable_pages[0x10000];
uint32_t registers[REGISTERS_BYTES / 4];

// RTC RAM follows the main RAM here, padded to a page.
static uint8_t ram[RAM_BYTES + PAGE_BYTES];
// Which parts of it the CPU has decoded, and must decode again if they change.
static bool holds_code[(RAM_BYTES + RTC_RAM_BYTES) / CODE_LINE_BYTES];

static void mmu_write(uint32_t address, uint32_t entry) {
    static uint8_t nothing[PAGE_BYTES];
    uint32_t index = (address - MMU_TABLE) / 4;
    if (index >= MMU_ENTRIES) return;
    uint8_t *page = entry & MMU_INVALID ? nothing : flash + bits(entry, 7, 0) * PAGE_BYTES % flash_bytes;
    readable_pages[PAGE(FLASH_CODE) + index] = readable_pages[PAGE(FLASH_DATA) + index] = page;
    cpu_forget_code();
}

static void mmu_reset(void) {
    for (uint32_t address = MMU_TABLE; address < MMU_TABLE + 4 * MMU_ENTRIES; address += 4) {
        mmu_write(address, REG(address) = MMU_INVALID);
    }
}

static const Peripheral mmu = {MMU_TABLE, .write = mmu_write, .reset = mmu_reset};

static const Peripheral *const peripherals[] = {
    &mmu,
    &interrupt_matrix,                          // interrupts.c
    &system_timer,                              // timers.c
    &timer_group_0, &timer_group_1,             // watchdogs.c
    &uart_0, &uart_1,                           // uart.c
    &flash_controller, &cache_flash_controller, // flash.c
    &sha_unit, &aes_unit, &rsa_unit,            // crypto.c
    &wifi_mac, &wifi_clock,                     // radio.c
    // system.c
    &system_control, &rtc_and_fuses, &random_source, &seed_window, &i2c,
    &gpio, &analog_bus, &radio_front_end, &adc, &usb_serial, &cache_control,
};
static const Peripheral *peripheral_at[REGISTERS_BYTES / PERIPHERAL_BYTES];
#define PERIPHERAL_AT(address) peripheral_at[((address) - REGISTERS_BASE) / PERIPHERAL_BYTES]

static void map(uint8_t **pages, uint32_t address, uint8_t *memory, size_t size) {
    for (size_t offset = 0; offset < size; offset += PAGE_BYTES) pages[PAGE(address + offset)] = memory + offset;
}

void memory_init(uint8_t *rom) {
    map(readable_pages, ROM_CODE, rom, ROM_BYTES);
    map(readable_pages, ROM_DATA, rom + ROM_BYTES - ROM_DATA_BYTES, ROM_DATA_BYTES);
    map(readable_pages, RAM_CODE + CACHE_BYTES, ram + CACHE_BYTES, RAM_BYTES - CACHE_BYTES);
    map(readable_pages, RAM_DATA, ram + CACHE_BYTES, RAM_BYTES - CACHE_BYTES);
    map(readable_pages, RTC_RAM, ram + RAM_BYTES, RTC_RAM_BYTES);
    // Code is written through the addresses that it runs at, so those are left to memory_store.
    map(writable_pages, RAM_DATA, ram + CACHE_BYTES, RAM_BYTES - CACHE_BYTES);
    for (size_t i = 0; i < COUNT(peripherals); i++) PERIPHERAL_AT(peripherals[i]->base) = peripherals[i];
}

void memory_reset(void) {
    uint8_t kept[RTC_REGISTERS_BYTES];
    memcpy(kept, &REG(RTC_REGISTERS), sizeof kept);
    memset(registers, 0, sizeof registers);
    memcpy(&REG(RTC_REGISTERS), kept, sizeof kept);
    for (size_t i = 0; i < COUNT(peripherals); i++) {
        if (peripherals[i]->reset) peripherals[i]->reset();
    }
}

uint64_t peripherals_advance(void) {
    uint64_t next = NEVER;
    for (size_t i = 0; i < COUNT(peripherals); i++) {
        if (peripherals[i]->advance) next = earlier(next, peripherals[i]->advance());
    }
    return next;
}

static bool within(uint32_t address, uint32_t base, uint32_t size) { return address - base < size; }

// The RAM at an address from which code can run, or NULL.
static uint8_t *code_ram(uint32_t address) {
    if (within(address, RAM_CODE, RAM_BYTES)) return ram + (address - RAM_CODE);
    if (within(address, RTC_RAM, RTC_RAM_BYTES)) return ram + RAM_BYTES + (address - RTC_RAM);
    return NULL;
}

bool memory_fetch(uint32_t address, uint16_t *half) {
    uint8_t *memory = code_ram(address);
    if (memory) {
        holds_code[(memory - ram) / CODE_LINE_BYTES] = true;
    } else if (within(address, ROM_CODE, ROM_BYTES) || within(address, FLASH_CODE, MMU_ENTRIES * PAGE_BYTES)) {
        memory = readable_pages[PAGE(address)] + address % PAGE_BYTES;
    } else {
        return false;
    }
    memcpy(half, memory, sizeof *half);
    return true;
}

static uint32_t register_read(uint32_t address) {
    const Peripheral *peripheral = PERIPHERAL_AT(address);
    return peripheral && peripheral->read ? peripheral->read(address) : REG(address);
}

static void register_write(uint32_t address, int size, uint32_t value) {
    memcpy((uint8_t *)&REG(address) + address % 4, &value, size);
    const Peripheral *peripheral = PERIPHERAL_AT(address);
    if (peripheral && peripheral->write) peripheral->write(address & ~3, REG(address));
}

bool memory_load(uint32_t address, int size, uint32_t *value) {
    if (within(address, REGISTERS_BASE, REGISTERS_BYTES) && address % size == 0) {
        *value = register_read(address & ~3) >> 8 * (address % 4);
        return true;
    }
    *value = 0;
    for (int i = 0; i < size; i++, address++) {
        uint8_t *page = readable_pages[PAGE(address)];
        uint8_t *byte = page ? page + address % PAGE_BYTES : code_ram(address);
        if (!byte) return false;
        *value |= (uint32_t)*byte << 8 * i;
    }
    return true;
}

bool memory_store(uint32_t address, int size, uint32_t value) {
    if (within(address, REGISTERS_BASE, REGISTERS_BYTES) && address % size == 0) {
        register_write(address, size, value);
        return true;
    }
    for (int i = 0; i < size; i++, address++) {
        uint8_t *page = writable_pages[PAGE(address)];
        uint8_t *byte = page ? page + address % PAGE_BYTES : code_ram(address);
        if (!byte) return false;
        *byte = value >> 8 * i;
        if (!page && holds_code[(byte - ram) / CODE_LINE_BYTES]) {
            memset(holds_code, 0, sizeof holds_code);
            cpu_forget_code();
        }
    }
    return true;
}

void *dma_memory(uint32_t address, size_t size) {
    uint32_t offset = bits(address, 19, 0) - bits(RAM_DATA, 19, 0);
    return offset + size <= RAM_BYTES - CACHE_BYTES ? ram + CACHE_BYTES + offset : NULL;
}
