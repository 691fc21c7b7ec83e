// The serial line to the modem: a 16550 on Renode, and a virtio console on QEMU, whose 16550
// costs the host a system call for each byte.
#include <string.h>

#include "board.h"

#define UART ((volatile uint8_t *)LINK_BASE)

// Registers of a legacy virtio-mmio device, by byte offset.
#define VIRTIO(offset) (*(volatile uint32_t *)(LINK_BASE + (offset)))
enum {
    PAGE_SIZE = 0x28, QUEUE_SELECT = 0x30, QUEUE_LENGTH = 0x38, QUEUE_ALIGN = 0x3c, QUEUE_PAGE = 0x40,
    QUEUE_NOTIFY = 0x50, INTERRUPT_ACK = 0x64, STATUS = 0x70,
};
enum { ACKNOWLEDGE = 1, DRIVER = 2, DRIVER_OK = 4 };
enum { DEVICE_WRITES = 2, NO_INTERRUPT = 1 };
enum { RECEIVE, TRANSMIT };

#define PAGE_BYTES (4096)

// A virtqueue of one buffer.
typedef struct {
    struct { uint64_t address; uint32_t length; uint16_t flags, next; } buffer;
    struct { uint16_t flags, count, ring[1], event; } offered;
    struct { uint16_t flags, count; uint32_t id, length; } used __attribute__((aligned(PAGE_BYTES)));
} queue_t;

static volatile queue_t queues[2];
static uint8_t received[4096];
static size_t received_taken;

static void offer(int index, const uint8_t *data, size_t length) {
    volatile queue_t *queue = &queues[index];
    queue->buffer.address = (uintptr_t)data;
    queue->buffer.length = length;
    __sync_synchronize();
    queue->offered.count++;
    __sync_synchronize();
    VIRTIO(QUEUE_NOTIFY) = index;
}

static bool is_back(int index) {
    bool back = queues[index].used.count == queues[index].offered.count;
    __sync_synchronize();
    return back;
}

void link_init(void) {
    if (SETTINGS->on_renode) {
        uart_init(UART);
        return;
    }
    VIRTIO(STATUS) = ACKNOWLEDGE | DRIVER;
    VIRTIO(PAGE_SIZE) = PAGE_BYTES;
    for (int index = RECEIVE; index <= TRANSMIT; index++) {
        queues[index].offered.flags = NO_INTERRUPT;
        VIRTIO(QUEUE_SELECT) = index;
        VIRTIO(QUEUE_LENGTH) = 1;
        VIRTIO(QUEUE_ALIGN) = PAGE_BYTES;
        VIRTIO(QUEUE_PAGE) = (uintptr_t)&queues[index] / PAGE_BYTES;
    }
    VIRTIO(STATUS) = ACKNOWLEDGE | DRIVER | DRIVER_OK;
    queues[RECEIVE].buffer.flags = DEVICE_WRITES;
    offer(RECEIVE, received, sizeof(received));
}

// Take what has arrived, up to `length` bytes.
size_t link_read(uint8_t *buffer, size_t length) {
    size_t count = 0;
    if (SETTINGS->on_renode) {
        while (count < length && uart_readable(UART)) {
            buffer[count++] = UART[UART_DATA];
        }
    } else if (is_back(RECEIVE)) {
        count = MIN(length, queues[RECEIVE].used.length - received_taken);
        memcpy(buffer, received + received_taken, count);
        received_taken += count;
        if (received_taken == queues[RECEIVE].used.length) {
            received_taken = 0;
            offer(RECEIVE, received, sizeof(received));
        }
    }
    return count;
}

void link_write(const uint8_t *data, size_t length) {
    if (SETTINGS->on_renode) {
        uart_write(UART, data, length);
        return;
    }
    offer(TRANSMIT, data, length);
    while (!is_back(TRANSMIT)) {
    }
}

// Whether arriving bytes wake the CPU.
void link_set_interrupt(bool enabled) {
    if (SETTINGS->on_renode) {
        UART[UART_INTERRUPTS] = enabled;
        return;
    }
    VIRTIO(INTERRUPT_ACK) = 3;
    queues[RECEIVE].offered.flags = enabled ? 0 : NO_INTERRUPT;
    __sync_synchronize();
}
