// TCP connections through the host's modem (boards/modem.py), as non-blocking streams.
// That file describes the protocol. The buffers are static, as lwIP's are outside the Python heap.
//
// Interrupts are off while a frame is handled, so that the watchdog cannot reset the board within one.
#include <string.h>

#include "py/mperrno.h"
#include "py/mphal.h"
#include "py/runtime.h"
#include "py/stream.h"

#include "board.h"

#define CONNECTIONS (6)
#define RECEIVE_WINDOW (16384)
#define MAX_PAYLOAD (8192)
#define UART_ID (0xffff) // of a connection that is always open, and carries the UART's input

enum { OPEN = 1, DATA, CREDIT, CLOSE, FAILED };

typedef struct {
    uint16_t kind;
    uint16_t id;
    uint32_t value; // for OPEN and DATA, the length of the payload that follows
} header_t;

typedef struct {
    uint16_t id; // 0 while the slot is free
    bool peer_closed;
    int error;
    uint32_t credit; // bytes that we may send, headers included; none until connected
    uint32_t received, taken, credited; // running totals
    uint8_t buffer[RECEIVE_WINDOW];
} connection_t;

typedef struct {
    mp_obj_base_t base;
    connection_t *connection; // NULL once closed
} socket_t;

static connection_t connections[CONNECTIONS];
static connection_t uart_line;
static enum { RADIO_OFF, RADIO_AWAKE, RADIO_JOINED } radio;
static struct { header_t header; uint8_t payload[MAX_PAYLOAD]; } outgoing;
static header_t incoming;
static size_t incoming_header_bytes;

static connection_t *find(uint16_t id) {
    if (id == UART_ID) {
        return &uart_line;
    }
    for (connection_t *connection = connections; connection < connections + CONNECTIONS; connection++) {
        if (connection->id == id) {
            return connection;
        }
    }
    return NULL;
}

static void send(uint16_t kind, uint16_t id, uint32_t value) {
    uint32_t status = interrupts_off();
    outgoing.header = (header_t) {kind, id, value};
    link_write((const uint8_t *)&outgoing, sizeof(header_t) + (kind == OPEN || kind == DATA ? value : 0));
    interrupts_restore(status);
}

// Take in some of the current frame, and return how many bytes.
static size_t receive_some(void) {
    size_t count;
    if (incoming_header_bytes < sizeof(incoming)) {
        count = link_read((uint8_t *)&incoming + incoming_header_bytes, sizeof(incoming) - incoming_header_bytes);
        incoming_header_bytes += count;
        if (incoming_header_bytes < sizeof(incoming)) {
            return count;
        }
    } else {
        // The modem sends no more than its credit, so there is room. Data for a closed connection is dropped.
        connection_t *connection = find(incoming.id);
        if (connection) {
            size_t end = connection->received % RECEIVE_WINDOW;
            count = link_read(connection->buffer + end, MIN(incoming.value, RECEIVE_WINDOW - end));
            connection->received += count;
        } else {
            uint8_t dropped[64];
            count = link_read(dropped, MIN(incoming.value, sizeof(dropped)));
        }
        incoming.value -= count;
    }
    if (incoming.kind != DATA || incoming.value == 0) {
        incoming_header_bytes = 0;
        connection_t *connection = find(incoming.id);
        if (connection && incoming.kind == CREDIT) {
            connection->credit += incoming.value;
            system_give_back(&connection->credit); // any handshake is over
        } else if (connection && incoming.kind == CLOSE) {
            connection->peer_closed = true;
        } else if (connection && incoming.kind == FAILED) {
            connection->error = incoming.value;
        }
    }
    return count;
}

void modem_receive(void) {
    uint32_t status = interrupts_off();
    while (receive_some()) {
        cpu_has_event = true; // perhaps for a socket that select has just looked at
    }
    interrupts_restore(status);
}

static void advance_radio(unsigned state, size_t cost) {
    if (radio < state && !system_take_scattered(&radio, cost)) {
        mp_raise_OSError(MP_ENOMEM);
    }
    radio = MAX(radio, state);
}

void modem_wake_radio(void) {
    advance_radio(RADIO_AWAKE, RADIO_BYTES);
}

static void give_back_ram(connection_t *connection) {
    system_give_back(connection);
    system_give_back(&connection->credit);
}

// Take the system RAM that an ESP32 would need for this connection.
static void take_ram(connection_t *connection, bool tls) {
    modem_wake_radio();
    advance_radio(RADIO_JOINED, JOINED_BYTES);
    bool fits = system_take_scattered(connection, SOCKET_BYTES);
    if (fits && tls) {
        fits = system_take(connection, TLS_RECEIVE_BYTES) && system_take(connection, TLS_SEND_BYTES)
            && system_take_scattered(connection, TLS_SESSION_BYTES)
            && system_take_scattered(&connection->credit, TLS_HANDSHAKE_BYTES);
    }
    if (!fits) {
        give_back_ram(connection);
        mp_raise_OSError(MP_ENOMEM);
    }
}

static void close_connection(connection_t *connection) {
    give_back_ram(connection);
    send(CLOSE, connection->id, 0);
    connection->id = 0;
}

void modem_close_all(void) {
    radio = RADIO_OFF;
    uart_line.id = UART_ID;
    for (connection_t *connection = connections; connection < connections + CONNECTIONS; connection++) {
        if (connection->id) {
            close_connection(connection);
        }
    }
}

// Socket(host, port, name, ca) starts to connect, with TLS unless `name` and `ca` are None.
// It polls as writable once it has connected or failed.
static mp_obj_t socket_make_new(const mp_obj_type_t *type, size_t n_args, size_t n_kw, const mp_obj_t *args) {
    mp_arg_check_num(n_args, n_kw, 4, 4, false);
    socket_t *self = mp_obj_malloc_with_finaliser(socket_t, type);
    self->connection = NULL;

    // Nothing is allocated from here on, so no finaliser can send a frame over this one.
    uint16_t port = mp_obj_get_int(args[1]);
    memcpy(outgoing.payload, &port, sizeof(port));
    size_t length = sizeof(port);
    bool tls = args[2] != mp_const_none || args[3] != mp_const_none;
    const mp_obj_t texts[] = {args[0], args[2], args[3]};
    for (size_t i = 0; i < (tls ? 3 : 1); i++) {
        mp_buffer_info_t text;
        mp_get_buffer_raise(texts[i], &text, MP_BUFFER_READ);
        if (length + text.len >= MAX_PAYLOAD) {
            mp_raise_OSError(MP_ENOBUFS);
        }
        memcpy(outgoing.payload + length, text.buf, text.len);
        length += text.len;
        outgoing.payload[length++] = '\0';
    }

    connection_t *connection = find(0);
    if (!connection) {
        mp_raise_OSError(MP_ENFILE);
    }
    take_ram(connection, tls);
    // Ids are not reused soon, so a late frame cannot reach a new connection.
    static uint16_t last_id;
    do {
        last_id++;
    } while (last_id == 0 || find(last_id));
    memset(connection, 0, offsetof(connection_t, buffer));
    connection->id = last_id;
    self->connection = connection;
    send(OPEN, last_id, length);
    return MP_OBJ_FROM_PTR(self);
}

static mp_uint_t fail(int *error, int code) {
    *error = code;
    return MP_STREAM_ERROR;
}

static size_t take_received(connection_t *connection, void *buffer, size_t length) {
    size_t start = connection->taken % RECEIVE_WINDOW;
    size_t count = MIN(length, connection->received - connection->taken);
    size_t before_wrap = MIN(count, RECEIVE_WINDOW - start);
    memcpy(buffer, connection->buffer + start, before_wrap);
    memcpy((uint8_t *)buffer + before_wrap, connection->buffer, count - before_wrap);
    connection->taken += count;
    if (connection->taken - connection->credited >= RECEIVE_WINDOW / 2) {
        send(CREDIT, connection->id, connection->taken - connection->credited);
        connection->credited = connection->taken;
    }
    return count;
}

size_t modem_uart_waiting(void) {
    modem_receive();
    return uart_line.received - uart_line.taken;
}

size_t modem_uart_read(uint8_t *buffer, size_t length) {
    return take_received(&uart_line, buffer, length);
}

static mp_uint_t socket_read(mp_obj_t self_in, void *buffer, mp_uint_t length, int *error) {
    connection_t *connection = ((socket_t *)MP_OBJ_TO_PTR(self_in))->connection;
    if (!connection) {
        return fail(error, MP_EBADF);
    }
    modem_receive();
    if (connection->received == connection->taken) {
        return connection->peer_closed ? 0 : fail(error, connection->error ? connection->error : MP_EAGAIN);
    }
    return take_received(connection, buffer, length);
}

static mp_uint_t socket_write(mp_obj_t self_in, const void *data, mp_uint_t length, int *error) {
    connection_t *connection = ((socket_t *)MP_OBJ_TO_PTR(self_in))->connection;
    if (!connection) {
        return fail(error, MP_EBADF);
    }
    modem_receive();
    if (connection->error) {
        return fail(error, connection->error);
    }
    if (connection->credit <= sizeof(header_t)) {
        return fail(error, MP_EAGAIN);
    }
    size_t count = MIN(MIN(length, MAX_PAYLOAD), connection->credit - sizeof(header_t));
    memcpy(outgoing.payload, data, count);
    send(DATA, connection->id, count);
    connection->credit -= sizeof(header_t) + count;
    return count;
}

static mp_uint_t socket_ioctl(mp_obj_t self_in, mp_uint_t request, uintptr_t argument, int *error) {
    socket_t *self = MP_OBJ_TO_PTR(self_in);
    connection_t *connection = self->connection;
    if (request == MP_STREAM_CLOSE) {
        if (connection) {
            close_connection(connection);
            self->connection = NULL;
        }
        return 0;
    }
    if (request != MP_STREAM_POLL) {
        return fail(error, MP_EINVAL);
    }
    if (!connection) {
        return MP_STREAM_POLL_NVAL;
    }
    modem_receive();
    bool readable = connection->error || connection->peer_closed || connection->received != connection->taken;
    bool writable = connection->error || connection->credit > sizeof(header_t);
    return argument & ((readable ? MP_STREAM_POLL_RD : 0) | (writable ? MP_STREAM_POLL_WR : 0));
}

// MicroPython's own readinto reads on until the buffer is full, and so would lose the last bytes
// before a reset to the error that follows them.
static mp_obj_t socket_readinto(mp_obj_t self_in, mp_obj_t buffer_in) {
    mp_buffer_info_t buffer;
    mp_get_buffer_raise(buffer_in, &buffer, MP_BUFFER_WRITE);
    int error;
    mp_uint_t count = socket_read(self_in, buffer.buf, buffer.len, &error);
    if (count != MP_STREAM_ERROR) {
        return MP_OBJ_NEW_SMALL_INT(count);
    }
    if (error != MP_EAGAIN) {
        mp_raise_OSError(error);
    }
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_2(socket_readinto_obj, socket_readinto);

// Raise the reason if the connection was never made. The modem's first credit is its "connected".
static mp_obj_t socket_check_connected(mp_obj_t self_in) {
    connection_t *connection = ((socket_t *)MP_OBJ_TO_PTR(self_in))->connection;
    if (!connection || !connection->credit) {
        mp_raise_OSError(connection && connection->error ? connection->error : MP_ENOTCONN);
    }
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(socket_check_connected_obj, socket_check_connected);

static const mp_rom_map_elem_t socket_methods_table[] = {
    { MP_ROM_QSTR(MP_QSTR___del__), MP_ROM_PTR(&mp_stream_close_obj) },
    { MP_ROM_QSTR(MP_QSTR_close), MP_ROM_PTR(&mp_stream_close_obj) },
    { MP_ROM_QSTR(MP_QSTR_read), MP_ROM_PTR(&mp_stream_read1_obj) },
    { MP_ROM_QSTR(MP_QSTR_readinto), MP_ROM_PTR(&socket_readinto_obj) },
    { MP_ROM_QSTR(MP_QSTR_readline), MP_ROM_PTR(&mp_stream_unbuffered_readline_obj) },
    { MP_ROM_QSTR(MP_QSTR_write), MP_ROM_PTR(&mp_stream_write1_obj) },
    { MP_ROM_QSTR(MP_QSTR_check_connected), MP_ROM_PTR(&socket_check_connected_obj) },
};
static MP_DEFINE_CONST_DICT(socket_methods, socket_methods_table);

static const mp_stream_p_t socket_stream = {.read = socket_read, .write = socket_write, .ioctl = socket_ioctl};

MP_DEFINE_CONST_OBJ_TYPE(
    modem_socket_type, MP_QSTR_Socket, MP_TYPE_FLAG_NONE,
    make_new, socket_make_new,
    protocol, &socket_stream,
    locals_dict, &socket_methods
    );
