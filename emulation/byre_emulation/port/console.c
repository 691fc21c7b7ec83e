// The REPL's UART. Input comes by interrupt, so that Ctrl-C stops running code.
#include "py/mphal.h"
#include "py/ringbuf.h"
#include "py/runtime.h"
#include "py/stream.h"

#include "board.h"

// Generous, because no baud rate slows the sender. What does not fit is lost.
static uint8_t input_bytes[16384];
static ringbuf_t input = {input_bytes, sizeof(input_bytes)};

void console_init(void) {
    uart_init(CONSOLE_UART);
    CONSOLE_UART[UART_INTERRUPTS] = 1;
}

void console_interrupt(void) {
    while (uart_readable(CONSOLE_UART)) {
        uint8_t character = CONSOLE_UART[UART_DATA];
        if (character == mp_interrupt_char) {
            mp_sched_keyboard_interrupt();
        } else {
            ringbuf_put(&input, character);
        }
    }
    cpu_has_event = true;
}

int mp_hal_stdin_rx_chr(void) {
    int character;
    while ((character = ringbuf_get(&input)) < 0) {
        mp_event_wait_indefinite();
    }
    return character;
}

uintptr_t mp_hal_stdio_poll(uintptr_t wanted) {
    return wanted & (MP_STREAM_POLL_WR | (ringbuf_avail(&input) ? MP_STREAM_POLL_RD : 0));
}

mp_uint_t mp_hal_stdout_tx_strn(const char *text, size_t length) {
    uart_write(CONSOLE_UART, (const uint8_t *)text, length);
    return length;
}
