// The `_board` module: what only this board has.
#include "py/runtime.h"

#include "board.h"

static const mp_obj_base_t flash = {&flash_type};

// seed() gives the 32 bytes that the host chose for this board, or None.
static mp_obj_t board_seed(void) {
    return SETTINGS->has_seed ? mp_obj_new_bytes(SETTINGS->seed, sizeof(SETTINGS->seed)) : mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_0(board_seed_obj, board_seed);

// native_code_bytes() gives the size of the loaded machine code, which is outside the Python heap.
static mp_obj_t board_native_code_bytes(void) {
    return MP_OBJ_NEW_SMALL_INT(native_code_bytes);
}
static MP_DEFINE_CONST_FUN_OBJ_0(board_native_code_bytes_obj, board_native_code_bytes);

// erases() gives how many blocks of flash have been erased since power-on.
static mp_obj_t board_erases(void) {
    return MP_OBJ_NEW_SMALL_INT(flash_erases);
}
static MP_DEFINE_CONST_FUN_OBJ_0(board_erases_obj, board_erases);

// wake_radio() takes the system RAM that Wi-Fi would.
static mp_obj_t board_wake_radio(void) {
    modem_wake_radio();
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_0(board_wake_radio_obj, board_wake_radio);

static const mp_rom_map_elem_t board_globals_table[] = {
    { MP_ROM_QSTR(MP_QSTR___name__), MP_ROM_QSTR(MP_QSTR__board) },
    { MP_ROM_QSTR(MP_QSTR_erases), MP_ROM_PTR(&board_erases_obj) },
    { MP_ROM_QSTR(MP_QSTR_flash), MP_ROM_PTR(&flash) },
    { MP_ROM_QSTR(MP_QSTR_native_code_bytes), MP_ROM_PTR(&board_native_code_bytes_obj) },
    { MP_ROM_QSTR(MP_QSTR_seed), MP_ROM_PTR(&board_seed_obj) },
    { MP_ROM_QSTR(MP_QSTR_wake_radio), MP_ROM_PTR(&board_wake_radio_obj) },
    { MP_ROM_QSTR(MP_QSTR_Socket), MP_ROM_PTR(&modem_socket_type) },
};
static MP_DEFINE_CONST_DICT(board_globals, board_globals_table);

const mp_obj_module_t board_module = {.base = {&mp_type_module}, .globals = (mp_obj_dict_t *)&board_globals};
MP_REGISTER_MODULE(MP_QSTR__board, board_module);
