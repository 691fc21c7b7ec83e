// `machine.UART`, for input only. Every UART reads the one line that the host feeds through the modem.
// It has no baud rate and loses nothing: the host sends only as fast as the guest reads.
#include "py/mperrno.h"
#include "py/runtime.h"
#include "py/stream.h"

#include "board.h"

#define UARTS (3)

typedef struct {
    mp_obj_base_t base;
    size_t buffer_bytes;
} uart_t;

static uart_t uarts[UARTS];

// UART(id, baudrate, rxbuf=256). Other keywords, such as the pins, are ignored.
static mp_obj_t uart_make_new(const mp_obj_type_t *type, size_t n_args, size_t n_kw, const mp_obj_t *args) {
    mp_arg_check_num(n_args, n_kw, 1, 2, true);
    mp_uint_t id = mp_obj_get_int(args[0]);
    if (id >= UARTS) {
        mp_raise_ValueError(MP_ERROR_TEXT("no such UART"));
    }
    uart_t *self = &uarts[id];
    *self = (uart_t) {{type}, 256};
    for (const mp_obj_t *keyword = args + n_args; keyword < args + n_args + 2 * n_kw; keyword += 2) {
        if (keyword[0] == MP_OBJ_NEW_QSTR(MP_QSTR_rxbuf)) {
            self->buffer_bytes = mp_obj_get_int(keyword[1]);
        }
    }
    system_give_back(self);
    if (!system_take(self, self->buffer_bytes) || !system_take_scattered(self, UART_DRIVER_BYTES)) {
        system_give_back(self);
        mp_raise_OSError(MP_ENOMEM);
    }
    return MP_OBJ_FROM_PTR(self);
}

// Half the buffer at most, since a driver takes a full one to mean that bytes were lost.
static mp_obj_t uart_any(mp_obj_t self_in) {
    uart_t *self = MP_OBJ_TO_PTR(self_in);
    return MP_OBJ_NEW_SMALL_INT(MIN(modem_uart_waiting(), self->buffer_bytes / 2));
}
static MP_DEFINE_CONST_FUN_OBJ_1(uart_any_obj, uart_any);

static mp_uint_t uart_read(mp_obj_t self_in, void *buffer, mp_uint_t length, int *error) {
    if (modem_uart_waiting()) {
        return modem_uart_read(buffer, length);
    }
    *error = MP_EAGAIN;
    return MP_STREAM_ERROR;
}

static mp_uint_t uart_ioctl(mp_obj_t self_in, mp_uint_t request, uintptr_t argument, int *error) {
    if (request == MP_STREAM_POLL) {
        return modem_uart_waiting() ? argument & MP_STREAM_POLL_RD : 0;
    }
    *error = MP_EINVAL;
    return MP_STREAM_ERROR;
}

static const mp_rom_map_elem_t uart_methods_table[] = {
    { MP_ROM_QSTR(MP_QSTR_any), MP_ROM_PTR(&uart_any_obj) },
    { MP_ROM_QSTR(MP_QSTR_read), MP_ROM_PTR(&mp_stream_read_obj) },
    { MP_ROM_QSTR(MP_QSTR_readinto), MP_ROM_PTR(&mp_stream_readinto_obj) },
};
static MP_DEFINE_CONST_DICT(uart_methods, uart_methods_table);

static const mp_stream_p_t uart_stream = {.read = uart_read, .ioctl = uart_ioctl};

MP_DEFINE_CONST_OBJ_TYPE(
    uart_type, MP_QSTR_UART, MP_TYPE_FLAG_NONE,
    make_new, uart_make_new,
    protocol, &uart_stream,
    locals_dict, &uart_methods
    );
