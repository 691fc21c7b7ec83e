# MicroPython for the emulated RV32IMC board: make MPY=<MicroPython 1.25 source tree>
include $(MPY)/py/mkenv.mk

CROSS_COMPILE = riscv64-unknown-elf-
MICROPY_VFS_LFS2 = 1
MICROPY_ROM_TEXT_COMPRESSION = 1
FROZEN_MANIFEST = manifest.py
# Nothing is frozen from micropython-lib, so a tree without that submodule will do.
MPY_LIB_DIR = $(TOP)

include $(TOP)/py/py.mk
include $(TOP)/extmod/extmod.mk

# Version 2.2 of the ISA counts the CSR instructions as part of "i".
ARCH = -mabi=ilp32 -march=rv32imc -misa-spec=2.2 --specs=picolibc.specs
AFLAGS += -mabi=ilp32 -march=rv32imc
CFLAGS += $(ARCH) -I. -I$(TOP) -I$(BUILD) -std=gnu99 -Wall -DNDEBUG -ffunction-sections -fdata-sections
# The ESP32 port builds everything with -O2, the VM included.
CFLAGS += -O2
CSUPEROPT = -O2

SRC_PORT = main.c cpu.c console.c entropy.c flash.c link.c modem.c modboard.c modthread.c system_ram.c uart.c
SRC_SHARED = \
	shared/libc/string0.c \
	shared/readline/readline.c \
	shared/runtime/gchelper_native.c \
	shared/runtime/interrupt_char.c \
	shared/runtime/pyexec.c \
	shared/runtime/stdout_helpers.c \
	shared/runtime/sys_stdio_mphal.c \
	shared/timeutils/timeutils.c
SRC_C = $(SRC_PORT) $(SRC_SHARED) $(SRC_LIB_LIBM_C) $(SRC_LIB_LIBM_SQRT_SW_C)
SRC_QSTR += $(SRC_PORT) $(SRC_SHARED)
OBJ = $(PY_O) $(addprefix $(BUILD)/,$(SRC_C:.c=.o) start.o shared/runtime/gchelper_rv32i.o)

all: $(BUILD)/firmware.elf

$(BUILD)/firmware.elf: $(OBJ) link.ld
	$(Q)$(CC) $(ARCH) -nostartfiles -T link.ld -Wl,--gc-sections -o $@ $(OBJ)

include $(TOP)/py/mkrules.mk
