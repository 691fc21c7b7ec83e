// The SPI controller and the flash chip behind it. An erase sets bits, and a write only clears them.
//
// The guest can do nothing else while the flash is busy, so the clock jumps by the time that it would take.
#include "chip.h"

#define SPI1 0x60002000 // for commands
#define SPI0 0x60003000 // for the cache
#define CMD 0x00
#define FSM 0x54
#define ADDR (SPI1 + 0x04)
#define USER2 (SPI1 + 0x20)
#define MOSI_DLEN (SPI1 + 0x24)
#define MISO_DLEN (SPI1 + 0x28)
#define RD_STATUS (SPI1 + 0x2c)
#define W0 (SPI1 + 0x58) // the start of the data buffer
#define BUFFER_BYTES 64

// The controller has a bit for each common command, and sends any other as a "user" command.
#define CMD_USR BIT(18)
#define CMD_FLASH_BE BIT(23)
#define CMD_FLASH_SE BIT(24)
#define CMD_FLASH_PP BIT(25)
#define CMD_FLASH_RDSR BIT(27)
#define CMD_FLASH_RDID BIT(28)
#define CMD_FLASH_WRDI BIT(29)
#define CMD_FLASH_WREN BIT(30)

// The flash chip's own commands.
enum {
    WRITE_STATUS = 0x01, PROGRAM = 0x02, READ = 0x03, WRITE_DISABLE = 0x04, READ_STATUS = 0x05,
    WRITE_ENABLE = 0x06, READ_FAST = 0x0b, ERASE_SECTOR = 0x20, WRITE_STATUS_2 = 0x31, PROGRAM_QUAD = 0x32,
    READ_STATUS_2 = 0x35, READ_DUAL = 0x3b, READ_QUAD = 0x6b, READ_ID = 0x9f, READ_DUAL_IO = 0xbb,
    ERASE_BLOCK = 0xd8, READ_QUAD_IO = 0xeb,
};
#define STATUS_WRITE_ENABLED BIT(1)
#define STATUS_2_QUAD_ENABLED BIT(1)
#define GIGADEVICE_25Q 0x40c8
#define BLOCK_BYTES 0x10000

// Typical of the 25Q32 family.
#define SECTOR_ERASE_CYCLES (45 * CYCLES_PER_MS)
#define BLOCK_ERASE_CYCLES (150 * CYCLES_PER_MS)
#define PROGRAM_BYTE_CYCLES (5 * CYCLES_PER_US / 2)

uint8_t *flash;
size_t flash_bytes;
static uint32_t status;

static void erase(uint32_t address, uint32_t size, uint64_t cycles) {
    address = address % flash_bytes / size * size;
    memset(flash + address, 0xff, size);
    for (uint32_t offset = 0; offset < size; offset += SECTOR_BYTES) panel->erases[(address + offset) / SECTOR_BYTES]++;
    now += cycles;
}

static void perform(int command, size_t sent_bytes) {
    uint32_t address = bits(REG(ADDR), 23, 0);
    uint8_t *buffer = (uint8_t *)&REG(W0);
    switch (command) {
    case WRITE_ENABLE: status |= STATUS_WRITE_ENABLED; return;
    case READ_STATUS: REG(W0) = status; return;
    case READ_STATUS_2: REG(W0) = STATUS_2_QUAD_ENABLED; return;
    case READ_ID: REG(W0) = GIGADEVICE_25Q | __builtin_ctz(flash_bytes) << 16; return;
    case READ: case READ_FAST: case READ_DUAL: case READ_DUAL_IO: case READ_QUAD: case READ_QUAD_IO:
        for (size_t i = 0; i < earlier((bits(REG(MISO_DLEN), 9, 0) + 1) / 8, BUFFER_BYTES); i++) {
            buffer[i] = flash[(address + i) & (flash_bytes - 1)];
        }
        return;
    default: REG(W0) = 0; return;

    // The rest use up the permission to write.
    case PROGRAM: case PROGRAM_QUAD:
        for (size_t i = 0; i < earlier(sent_bytes, BUFFER_BYTES); i++) {
            flash[(address + i) & (flash_bytes - 1)] &= buffer[i];
        }
        panel->programmed_bytes += sent_bytes;
        now += sent_bytes * PROGRAM_BYTE_CYCLES;
        break;
    case ERASE_SECTOR: erase(address, SECTOR_BYTES, SECTOR_ERASE_CYCLES); break;
    case ERASE_BLOCK: erase(address, BLOCK_BYTES, BLOCK_ERASE_CYCLES); break;
    case WRITE_DISABLE: case WRITE_STATUS: case WRITE_STATUS_2: break;
    }
    status &= ~STATUS_WRITE_ENABLED;
}

static void controller_write(uint32_t address, uint32_t value) {
    if (address != SPI1 + CMD) return;
    if (value & CMD_FLASH_WREN) perform(WRITE_ENABLE, 0);
    if (value & CMD_FLASH_WRDI) perform(WRITE_DISABLE, 0);
    if (value & CMD_FLASH_RDID) perform(READ_ID, 0);
    if (value & CMD_FLASH_RDSR) REG(RD_STATUS) = STATUS_2_QUAD_ENABLED << 8 | status;
    if (value & CMD_FLASH_PP) perform(PROGRAM, bits(REG(ADDR), 31, 24));
    if (value & CMD_FLASH_SE) perform(ERASE_SECTOR, 0);
    if (value & CMD_FLASH_BE) perform(ERASE_BLOCK, 0);
    if (value & CMD_USR) perform(bits(REG(USER2), 7, 0), (bits(REG(MOSI_DLEN), 9, 0) + 1) / 8);
}

// Every command has finished by the time that the guest asks.
static uint32_t controller_read(uint32_t address) {
    uint32_t offset = bits(address, 11, 0);
    return offset == CMD || offset == FSM ? 0 : REG(address);
}

const Peripheral flash_controller = {SPI1, controller_read, controller_write};
const Peripheral cache_flash_controller = {SPI0, controller_read};
