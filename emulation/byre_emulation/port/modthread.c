// As much of `_thread` as it takes to hold system RAM: a thread that only waits for a lock.
// Nothing runs. The thread's stack is taken when it starts, and given back when the lock is released.
#include "py/runtime.h"

#include "board.h"

#define LEAST_STACK_BYTES (4096)
#define DEFAULT_STACK_BYTES (5120)

typedef struct {
    mp_obj_base_t base;
    bool locked;
} lock_t;

static mp_int_t stack_bytes;
static bool in_new_thread;

static mp_obj_t lock_acquire(mp_obj_t self_in) {
    lock_t *self = MP_OBJ_TO_PTR(self_in);
    bool waits = self->locked, is_thread = in_new_thread;
    in_new_thread = false;
    if (waits != is_thread) {
        mp_raise_NotImplementedError(MP_ERROR_TEXT("only a new thread can wait for a lock here"));
    }
    size_t size = stack_bytes ? MAX(stack_bytes, LEAST_STACK_BYTES) : DEFAULT_STACK_BYTES;
    if (waits && !(system_take(self, size) && system_take(self, THREAD_BYTES))) {
        system_give_back(self);
        mp_raise_msg(&mp_type_OSError, MP_ERROR_TEXT("can't create thread"));
    }
    self->locked = true;
    return mp_const_true;
}
static MP_DEFINE_CONST_FUN_OBJ_1(lock_acquire_obj, lock_acquire);

static mp_obj_t lock_release(mp_obj_t self_in) {
    lock_t *self = MP_OBJ_TO_PTR(self_in);
    self->locked = false;
    system_give_back(self);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_1(lock_release_obj, lock_release);

static const mp_rom_map_elem_t lock_methods_table[] = {
    { MP_ROM_QSTR(MP_QSTR_acquire), MP_ROM_PTR(&lock_acquire_obj) },
    { MP_ROM_QSTR(MP_QSTR_release), MP_ROM_PTR(&lock_release_obj) },
};
static MP_DEFINE_CONST_DICT(lock_methods, lock_methods_table);
static MP_DEFINE_CONST_OBJ_TYPE(lock_type, MP_QSTR_lock, MP_TYPE_FLAG_NONE, locals_dict, &lock_methods);

static mp_obj_t thread_allocate_lock(void) {
    lock_t *lock = mp_obj_malloc(lock_t, &lock_type);
    lock->locked = false;
    return MP_OBJ_FROM_PTR(lock);
}
static MP_DEFINE_CONST_FUN_OBJ_0(thread_allocate_lock_obj, thread_allocate_lock);

static mp_obj_t thread_stack_size(size_t n_args, const mp_obj_t *args) {
    mp_obj_t before = MP_OBJ_NEW_SMALL_INT(stack_bytes);
    stack_bytes = n_args ? mp_obj_get_int(args[0]) : 0;
    return before;
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(thread_stack_size_obj, 0, 1, thread_stack_size);

// `function` must be the `acquire` of a lock that is held.
static mp_obj_t thread_start_new_thread(mp_obj_t function, mp_obj_t arguments) {
    in_new_thread = true;
    mp_call_function_0(function);
    if (in_new_thread) {
        in_new_thread = false;
        mp_raise_NotImplementedError(MP_ERROR_TEXT("a thread can only wait for a lock here"));
    }
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_2(thread_start_new_thread_obj, thread_start_new_thread);

static const mp_rom_map_elem_t thread_globals_table[] = {
    { MP_ROM_QSTR(MP_QSTR___name__), MP_ROM_QSTR(MP_QSTR__thread) },
    { MP_ROM_QSTR(MP_QSTR_allocate_lock), MP_ROM_PTR(&thread_allocate_lock_obj) },
    { MP_ROM_QSTR(MP_QSTR_stack_size), MP_ROM_PTR(&thread_stack_size_obj) },
    { MP_ROM_QSTR(MP_QSTR_start_new_thread), MP_ROM_PTR(&thread_start_new_thread_obj) },
};
static MP_DEFINE_CONST_DICT(thread_globals, thread_globals_table);

const mp_obj_module_t thread_module = {.base = {&mp_type_module}, .globals = (mp_obj_dict_t *)&thread_globals};
MP_REGISTER_MODULE(MP_QSTR__thread, thread_module);
