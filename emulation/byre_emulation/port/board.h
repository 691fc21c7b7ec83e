// The board's memory map, and what its drivers offer each other.
// The addresses are those of QEMU's "virt" machine; renode/board.repl repeats them.
#pragma once

#include "py/obj.h"

#define POWER_CONTROL ((volatile uint32_t *)0x00100000)
#define CLINT_BASE (0x02000000)
#define PLIC_BASE (0x0c000000)
#define CONSOLE_UART ((volatile uint8_t *)0x10000000)
#define LINK_BASE (0x10001000)
#define FLASH_BASE (0x40000000)
#define HEAP_BASE ((char *)0x80200000)
#define SETTINGS ((const settings_t *)0x80300000)

#define LINK_IRQ (1)
#define CONSOLE_IRQ (10)

// What the host chooses at each power-on. boards/rv32.py packs it.
typedef struct {
    uint32_t on_renode;
    uint32_t heap_bytes;
    uint32_t heap_grows; // as on an ESP32-C3, out of the system's RAM
    uint32_t ticks_start_ms;
    uint32_t cut_at_flash_operation; // counts from 1; 0 is never
    uint32_t has_seed;
    uint8_t seed[32];
    uint8_t entropy_key[32];
} settings_t;

// A 16550 UART.
enum { UART_DATA = 0, UART_INTERRUPTS = 1, UART_FIFO = 2, UART_FORMAT = 3, UART_STATUS = 5 };

static inline void uart_init(volatile uint8_t *uart) {
    // Renode paces input by the baud rate, so choose the highest: a divisor of 1.
    uart[UART_FORMAT] = 0x80;
    uart[UART_DATA] = 1;
    uart[UART_INTERRUPTS] = 0;
    uart[UART_FORMAT] = 3; // 8N1
    uart[UART_FIFO] = 1;
}

static inline bool uart_readable(volatile uint8_t *uart) {
    return uart[UART_STATUS] & 1;
}

static inline void uart_write(volatile uint8_t *uart, const uint8_t *data, size_t length) {
    while (length--) {
        while (!(uart[UART_STATUS] & 0x20)) {
        }
        uart[UART_DATA] = *data++;
    }
}

// cpu.c. The causes have the numbers that they have on an ESP32.
typedef enum { PWRON_RESET = 1, HARD_RESET, WDT_RESET, DEEPSLEEP_RESET, SOFT_RESET } reset_cause_t;
extern reset_cause_t reset_cause;
extern volatile bool cpu_has_event; // makes the next cpu_sleep return at once
void cpu_init(void);
void cpu_set_watchdog(uint32_t timeout_ms);
NORETURN void cpu_reset(reset_cause_t cause);
NORETURN void cpu_power_off(void);

// console.c
void console_init(void);
void console_interrupt(void);

// entropy.c
void entropy_fill(uint8_t *buffer, size_t length);

// flash.c
extern const mp_obj_type_t flash_type;
extern uint32_t flash_erases; // since power-on
void flash_init(void);

// link.c
void link_init(void);
size_t link_read(uint8_t *buffer, size_t length);
void link_write(const uint8_t *data, size_t length);
void link_set_interrupt(bool enabled);

// main.c
extern size_t native_code_bytes;

// modem.c
extern const mp_obj_type_t modem_socket_type;
void modem_receive(void);
void modem_close_all(void);
void modem_wake_radio(void);
size_t modem_uart_waiting(void);
size_t modem_uart_read(uint8_t *buffer, size_t length);

// system_ram.c. With a fixed heap, taking always succeeds. `owner` is any address that names the taker.
void system_ram_init(void);
bool system_take(const void *owner, size_t size); // as one block
bool system_take_scattered(const void *owner, size_t size); // as many small ones

// What things take of the system's RAM, measured on the emulated ESP32-C3 with MicroPython 1.28.
// tests/emulation/boards/test_system_ram.py compares the two boards.
#define RADIO_BYTES (40848) // once it is awake
#define JOINED_BYTES (6460) // more, once it has joined a network with WPA2
#define SOCKET_BYTES (300)
#define TLS_RECEIVE_BYTES (16717)
#define TLS_SEND_BYTES (4429)
#define TLS_SESSION_BYTES (5170) // the rest of a session
#define TLS_HANDSHAKE_BYTES (5340) // more, until the handshake is over
#define UART_DRIVER_BYTES (1924) // besides its buffer
#define THREAD_BYTES (1790) // besides its stack
#define MACHINE_CODE_BYTES (4) // for each function, besides its code

// uart.c
extern const mp_obj_type_t uart_type;
