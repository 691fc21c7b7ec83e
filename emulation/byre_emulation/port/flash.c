// 2 MiB of NOR flash as a block device: an erase sets every bit, and programming only clears bits.
//
// QEMU maps the host's file as the memory of a PCI device. On Renode a controller copies each change
// to the file. Either way a power cut keeps what was done before it, even part of an operation.
#include <string.h>

#include "extmod/vfs.h"
#include "py/mperrno.h"
#include "py/runtime.h"

#include "board.h"

#define FLASH ((uint8_t *)FLASH_BASE)
#define BLOCK_BYTES (4096)
#define BLOCKS (512)

#define PCI_SLOT_1 ((volatile uint32_t *)0x30008000)
enum { PCI_COMMAND = 1, PCI_BAR2 = 6 };

#define RENODE_CONTROLLER (POWER_CONTROL + 1)
enum { SAVE_OFFSET, SAVE_LENGTH };

uint32_t flash_erases;

void flash_init(void) {
    if (!SETTINGS->on_renode) {
        PCI_SLOT_1[PCI_BAR2] = FLASH_BASE;
        PCI_SLOT_1[PCI_COMMAND] = 2; // answer memory accesses
    }
}

// Program `data`, or erase if it is NULL.
static void change(size_t offset, const uint8_t *data, size_t length) {
    static uint32_t operations;
    bool cut = ++operations == SETTINGS->cut_at_flash_operation;
    if (cut && length) {
        length = (length - 1) * (operations % 7 + 1) / 8; // the same operation always tears alike
    }
    if (data) {
        for (size_t i = 0; i < length; i++) {
            FLASH[offset + i] &= data[i];
        }
    } else {
        memset(FLASH + offset, 0xff, length);
        flash_erases++;
    }
    if (SETTINGS->on_renode) {
        __sync_synchronize();
        RENODE_CONTROLLER[SAVE_OFFSET] = offset;
        RENODE_CONTROLLER[SAVE_LENGTH] = length;
    }
    if (cut) {
        cpu_power_off();
    }
}

static size_t locate(mp_obj_t block_in, mp_obj_t offset_in, size_t length) {
    size_t block = mp_obj_get_int(block_in);
    size_t offset = mp_obj_get_int(offset_in);
    if (block >= BLOCKS || offset >= BLOCKS * BLOCK_BYTES || offset + length > (BLOCKS - block) * BLOCK_BYTES) {
        mp_raise_OSError(MP_EINVAL);
    }
    return block * BLOCK_BYTES + offset;
}

// readblocks(block, buffer[, offset])
static mp_obj_t flash_readblocks(size_t n_args, const mp_obj_t *args) {
    mp_buffer_info_t buffer;
    mp_get_buffer_raise(args[2], &buffer, MP_BUFFER_WRITE);
    size_t offset = locate(args[1], n_args == 4 ? args[3] : MP_OBJ_NEW_SMALL_INT(0), buffer.len);
    memcpy(buffer.buf, FLASH + offset, buffer.len);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(flash_readblocks_obj, 3, 4, flash_readblocks);

// writeblocks(block, buffer[, offset]) erases first only when it has no offset.
static mp_obj_t flash_writeblocks(size_t n_args, const mp_obj_t *args) {
    mp_buffer_info_t buffer;
    mp_get_buffer_raise(args[2], &buffer, MP_BUFFER_READ);
    size_t offset = locate(args[1], n_args == 4 ? args[3] : MP_OBJ_NEW_SMALL_INT(0), buffer.len);
    for (size_t done = 0; n_args == 3 && done < buffer.len; done += BLOCK_BYTES) {
        change(offset + done, NULL, BLOCK_BYTES);
    }
    change(offset, buffer.buf, buffer.len);
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(flash_writeblocks_obj, 3, 4, flash_writeblocks);

static mp_obj_t flash_ioctl(mp_obj_t self, mp_obj_t request, mp_obj_t argument) {
    switch (mp_obj_get_int(request)) {
        case MP_BLOCKDEV_IOCTL_BLOCK_COUNT:
            return MP_OBJ_NEW_SMALL_INT(BLOCKS);
        case MP_BLOCKDEV_IOCTL_BLOCK_SIZE:
            return MP_OBJ_NEW_SMALL_INT(BLOCK_BYTES);
        case MP_BLOCKDEV_IOCTL_BLOCK_ERASE:
            change(locate(argument, MP_OBJ_NEW_SMALL_INT(0), BLOCK_BYTES), NULL, BLOCK_BYTES);
            break;
    }
    return MP_OBJ_NEW_SMALL_INT(0);
}
static MP_DEFINE_CONST_FUN_OBJ_3(flash_ioctl_obj, flash_ioctl);

static const mp_rom_map_elem_t flash_methods_table[] = {
    { MP_ROM_QSTR(MP_QSTR_readblocks), MP_ROM_PTR(&flash_readblocks_obj) },
    { MP_ROM_QSTR(MP_QSTR_writeblocks), MP_ROM_PTR(&flash_writeblocks_obj) },
    { MP_ROM_QSTR(MP_QSTR_ioctl), MP_ROM_PTR(&flash_ioctl_obj) },
};
static MP_DEFINE_CONST_DICT(flash_methods, flash_methods_table);

MP_DEFINE_CONST_OBJ_TYPE(flash_type, MP_QSTR_Flash, MP_TYPE_FLAG_NONE, locals_dict, &flash_methods);
