// The Wi-Fi MAC. It trades whole 802.11 frames with the host's access point, one in each message.
//
// Espressif does not document this part, so the names are ours, for what its driver is seen to do.
// The real MAC encrypts and decrypts frames on their way. Here the air carries them as the driver sees
// them: with their encryption headers, but in plain text.
#include "chip.h"

#define MAC 0x60033000
#define RX_CONTROL (MAC + 0x084)
#define RX_CONTROL_RELOAD BIT(0) // the driver has added buffers to the chain
#define RX_FIRST (MAC + 0x088)   // these three hold descriptors' addresses
#define RX_NEXT (MAC + 0x08c)
#define RX_LAST (MAC + 0x090)
#define EVENTS (MAC + 0xc3c)
#define EVENTS_CLEAR (MAC + 0xc40)
#define EVENT_SENT BIT(7)
#define EVENT_RECEIVED (BIT(14) | BIT(24))
#define TX_DONE_CLEAR (MAC + 0xcac)
#define TX_DONE (MAC + 0xcb0) // a bit for each queue
#define TX_QUEUES 5
#define TX_QUEUE(n) (MAC + 0xd08 - 8 * (n))
#define TX_QUEUE_START (BIT(31) | BIT(30))
#define MAC_STATE (MAC + 0xd14)
#define MAC_READY BIT(0)
#define WIFI_CLOCK 0x60035000 // microseconds

#define CHECKSUM_BYTES 4
#define MAX_FRAME_BYTES 1600
#define FRAME_GAP_CYCLES (500 * CYCLES_PER_US)
#define BEACON 0x80 // a frame's first byte
#define BEACON_TIMESTAMP_OFFSET 24
#define BEACON_CYCLES (102400 * CYCLES_PER_US)
#define PATIENCE_CYCLES (100 * CYCLES_PER_MS) // a frame that finds no buffer for so long is lost

// What the MAC puts before each frame. ESP-IDF's wifi_pkt_rx_ctrl_t shows most of it.
typedef struct {
    int8_t signal_dbm;
    uint8_t rate;
    uint16_t matches; // which of the address filters the frame passed
    uint16_t legacy_length;
    uint8_t unused_6[4], channel, unused_11;
    uint32_t time_us;
    uint8_t unused_16[4];
    int8_t noise_dbm;
    uint8_t unused_21[23];
    uint32_t length : 12, length_again : 12, error : 8;
} Reception;
#define RATE_6_MBPS 11
#define MATCHES_STATION (BIT(12) | BIT(14))

typedef struct {
    uint8_t bytes[MAX_FRAME_BYTES];
    size_t size;
} Frame;

static Frame waiting;
static uint64_t waiting_since, next_reception;
// The host sends its beacon once, and it is repeated here in the chip's time. A beacon of one byte ends that.
static Frame beacon;
static uint64_t next_beacon;

static void set_events(uint32_t events) {
    REG(EVENTS) = events;
    interrupt_set(SOURCE_WIFI_MAC, events);
}

static void transmit(int queue) {
    Descriptor *link = dma_descriptor(REG(TX_QUEUE(queue)));
    void *frame = link ? dma_memory(link->buffer, link->length) : NULL;
    if (frame && link->length) line_write(&air_line, frame, link->length);
    expect_answer();
    REG(TX_QUEUE(queue)) &= ~TX_QUEUE_START;
    REG(TX_DONE) |= BIT(queue);
    set_events(REG(EVENTS) | EVENT_SENT);
}

// Put a frame in the driver's next buffer, if it is ready for one.
static bool deliver(const Frame *frame) {
    Descriptor *link = dma_descriptor(REG(RX_NEXT));
    if (!link || !link->owned_by_hardware || link->last || REG(EVENTS) & EVENT_RECEIVED) return false;
    size_t length = frame->size + CHECKSUM_BYTES, padded = (sizeof(Reception) + length + 3) & ~3;
    uint8_t *buffer = dma_memory(link->buffer, padded);
    if (!buffer || padded > link->size) return false;

    Reception reception = {.signal_dbm = -55, .noise_dbm = -97, .rate = RATE_6_MBPS, .channel = 1,
                           .matches = MATCHES_STATION, .time_us = now / CYCLES_PER_US,
                           .legacy_length = length, .length = length, .length_again = length};
    memset(buffer, 0, padded);
    memcpy(buffer, &reception, sizeof reception);
    memcpy(buffer + sizeof reception, frame->bytes, frame->size);
    link->length = padded;
    link->last = true;
    REG(RX_LAST) = REG(RX_NEXT);
    REG(RX_NEXT) = link->next;
    set_events(REG(EVENTS) | EVENT_RECEIVED);
    return true;
}

static uint64_t mac_advance(void) {
    if (now < next_reception) return next_reception;
    if (!waiting.size && (waiting.size = line_read(&air_line, waiting.bytes, sizeof waiting.bytes))) {
        waiting_since = now;
    }
    if (waiting.size) {
        if (waiting.bytes[0] == BEACON) beacon = waiting;
        if (waiting.bytes[0] == BEACON || deliver(&waiting) || now > waiting_since + PATIENCE_CYCLES) waiting.size = 0;
        return next_reception = now + FRAME_GAP_CYCLES;
    }
    if (beacon.size <= 1) return NEVER;
    if (now >= next_beacon) {
        uint64_t time_us = now / CYCLES_PER_US;
        memcpy(beacon.bytes + BEACON_TIMESTAMP_OFFSET, &time_us, sizeof time_us);
        if (deliver(&beacon)) next_reception = now + FRAME_GAP_CYCLES;
        next_beacon = now + BEACON_CYCLES - now % BEACON_CYCLES;
    }
    return next_beacon;
}

static uint32_t mac_read(uint32_t address) {
    switch (address) {
    case RX_CONTROL: return REG(address) & ~RX_CONTROL_RELOAD;
    case EVENTS_CLEAR: return REG(EVENTS);
    case MAC_STATE: return MAC_READY;
    default: return REG(address);
    }
}

static void mac_write(uint32_t address, uint32_t value) {
    for (int queue = 0; queue < TX_QUEUES; queue++) {
        if (address == TX_QUEUE(queue) && value & TX_QUEUE_START) transmit(queue);
    }
    Descriptor *last = dma_descriptor(REG(RX_LAST));
    switch (address) {
    case RX_FIRST: REG(RX_NEXT) = value; break;
    case RX_CONTROL:
        if (value & RX_CONTROL_RELOAD && !REG(RX_NEXT) && last) REG(RX_NEXT) = last->next;
        break;
    case EVENTS_CLEAR: set_events(REG(EVENTS) & ~value); break;
    case TX_DONE_CLEAR: REG(TX_DONE) &= ~value; break;
    }
}

static uint32_t clock_read(uint32_t address) { return address == WIFI_CLOCK ? now / CYCLES_PER_US : REG(address); }

const Peripheral wifi_mac = {MAC, mac_read, mac_write, .advance = mac_advance};
const Peripheral wifi_clock = {WIFI_CLOCK, clock_read};
