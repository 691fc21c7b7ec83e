// This port's part of the `time` module. MicroPython's extmod/modtime.c includes it.
static mp_obj_t time_localtime(size_t n_args, const mp_obj_t *args);

static mp_obj_t mp_time_time_get(void) {
    return mp_obj_new_int_from_uint(mp_hal_time_ns() / 1000000000);
}

static mp_obj_t mp_time_localtime_get(void) {
    mp_obj_t seconds = mp_time_time_get();
    return time_localtime(1, &seconds);
}
