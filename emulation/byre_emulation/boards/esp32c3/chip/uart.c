// The two UARTs. UART0 is the console, and UART1 is for the farm's equipment.
//
// Bytes from the host arrive at the baud rate that the guest has set. They wait until its driver listens,
// so that the host need not know when that is. Bytes to the host leave at once.
#include "chip.h"

// Offsets within a UART.
#define FIFO 0x00
#define INT_RAW 0x04
#define INT_ST 0x08
#define INT_ENA 0x0c
#define INT_CLR 0x10
#define CLKDIV 0x14
#define STATUS 0x1c
#define CONF0 0x20
#define CONF0_RXFIFO_RST BIT(17)
#define CONF1 0x24
#define CONF1_RX_TOUT_EN BIT(21)
#define MEM_CONF 0x60
#define FSM_STATUS 0x6c
#define CLK_CONF 0x78
#define ID 0x80
#define ID_REG_UPDATE BIT(31)

#define INT_RXFIFO_FULL BIT(0)
#define INT_TXFIFO_EMPTY BIT(1)
#define INT_RXFIFO_OVF BIT(4)
#define INT_RXFIFO_TOUT BIT(8)
#define INT_TX_DONE BIT(14)

#define FIFO_BYTES 128
#define BITS_PER_BYTE 10 // with the start and stop bits

typedef struct {
    uint32_t base;
    int source;
    Line *line;
    bool patient; // the console waits for room in the FIFO, where a real line would overrun it

    uint8_t fifo[FIFO_BYTES];
    unsigned first, count;
    bool overrun;

    uint8_t coming[256]; // from the host, and not yet down the line
    size_t coming_next, coming_count;
    uint64_t last_arrival;

    uint8_t leaving[256];
    size_t leaving_count;
} Uart;

static Uart uarts[] = {{0x60000000, SOURCE_UART0, &console_line, true}, {0x60010000, SOURCE_UART1, &uart1_line}};
#define UART_REG(offset) REG(uart->base + (offset))

static uint64_t bit_cycles(const Uart *uart) {
    static const uint64_t source_hz[] = {40000000, 80000000, 17500000, 40000000};
    uint32_t clock = UART_REG(CLK_CONF), divider = UART_REG(CLKDIV);
    uint64_t sixteenths = (16 * bits(divider, 11, 0) + bits(divider, 23, 20)) * (bits(clock, 19, 12) + 1);
    return 1 + sixteenths * CYCLES_PER_S / (16 * source_hz[bits(clock, 21, 20)]);
}

// When the line will have been quiet for long enough to tell the guest of what is in the FIFO.
static uint64_t timeout(const Uart *uart) {
    if (!uart->count || !(UART_REG(CONF1) & CONF1_RX_TOUT_EN)) return NEVER;
    return uart->last_arrival + (BITS_PER_BYTE + bits(UART_REG(MEM_CONF), 25, 16)) * bit_cycles(uart);
}

static uint32_t raw_interrupts(const Uart *uart) {
    bool full = uart->count && uart->count >= bits(UART_REG(CONF1), 8, 0);
    return INT_TXFIFO_EMPTY | INT_TX_DONE | (full ? INT_RXFIFO_FULL : 0) | (uart->overrun ? INT_RXFIFO_OVF : 0) |
           (now >= timeout(uart) ? INT_RXFIFO_TOUT : 0);
}

static void update_interrupt(const Uart *uart) {
    interrupt_set(uart->source, raw_interrupts(uart) & UART_REG(INT_ENA));
}

static void send_to_host(Uart *uart) {
    if (uart->leaving_count) line_write(uart->line, uart->leaving, uart->leaving_count);
    uart->leaving_count = 0;
}

static bool more_is_coming(Uart *uart) {
    if (uart->coming_next == uart->coming_count) {
        uart->coming_next = 0;
        uart->coming_count = line_read(uart->line, uart->coming, sizeof uart->coming);
    }
    return uart->coming_next < uart->coming_count;
}

// Move what has arrived by now into the FIFO, and return when the next byte will.
static uint64_t receive(Uart *uart) {
    bool was_idle = uart->coming_next == uart->coming_count;
    bool listening = UART_REG(INT_ENA) & INT_RXFIFO_FULL;
    if (!more_is_coming(uart)) return NEVER;
    if (was_idle || !listening) uart->last_arrival = now;
    if (!listening) return NEVER;
    uint64_t byte_cycles = BITS_PER_BYTE * bit_cycles(uart);
    while (uart->last_arrival + byte_cycles <= now) {
        if (uart->count == FIFO_BYTES && uart->patient) {
            uart->last_arrival = now;
            break;
        }
        uart->last_arrival += byte_cycles;
        uint8_t byte = uart->coming[uart->coming_next++];
        if (uart->count < FIFO_BYTES) {
            uart->fifo[(uart->first + uart->count++) % FIFO_BYTES] = byte;
        } else {
            uart->overrun = true;
            panel->uart_lost_bytes++;
        }
        panel->uart_bytes += uart->line == &uart1_line;
        if (!more_is_coming(uart)) return NEVER;
    }
    return uart->last_arrival + byte_cycles;
}

static uint64_t uarts_advance(void) {
    uint64_t next = NEVER;
    for (Uart *uart = uarts; uart < uarts + COUNT(uarts); uart++) {
        send_to_host(uart);
        next = earlier(next, receive(uart));
        if (timeout(uart) > now) next = earlier(next, timeout(uart));
        update_interrupt(uart);
    }
    return next;
}

static uint8_t take_byte(Uart *uart) {
    if (!uart->count) return 0;
    uint8_t byte = uart->fifo[uart->first++ % FIFO_BYTES];
    uart->count--;
    update_interrupt(uart);
    return byte;
}

static uint32_t uart_read(uint32_t address) {
    Uart *uart = &uarts[address >= uarts[1].base];
    switch (address - uart->base) {
    case FIFO: return take_byte(uart);
    case INT_RAW: return raw_interrupts(uart);
    case INT_ST: return raw_interrupts(uart) & UART_REG(INT_ENA);
    case STATUS: return uart->count;
    case FSM_STATUS: return 0; // nothing is being sent
    case ID: return REG(address) & ~ID_REG_UPDATE;
    default: return REG(address);
    }
}

static void uart_write(uint32_t address, uint32_t value) {
    Uart *uart = &uarts[address >= uarts[1].base];
    switch (address - uart->base) {
    case FIFO:
        uart->leaving[uart->leaving_count++] = value;
        if (uart->leaving_count == sizeof uart->leaving) send_to_host(uart);
        return;
    case INT_CLR:
        if (value & INT_RXFIFO_OVF) uart->overrun = false;
        break;
    case CONF0:
        if (value & CONF0_RXFIFO_RST) uart->count = 0;
        break;
    }
    update_interrupt(uart);
}

static void uarts_reset(void) {
    for (Uart *uart = uarts; uart < uarts + COUNT(uarts); uart++) {
        uart->count = 0;
        uart->overrun = false;
        // The manual's values at reset.
        UART_REG(CLKDIV) = 0x2b6;
        UART_REG(CLK_CONF) = 0x3701000;
        UART_REG(CONF1) = 0xc060;
        UART_REG(MEM_CONF) = 0xa0012;
    }
}

const Peripheral uart_0 = {0x60000000, uart_read, uart_write, uarts_reset, uarts_advance};
const Peripheral uart_1 = {0x60010000, uart_read, uart_write};
