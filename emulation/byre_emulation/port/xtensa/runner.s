# Calls viper functions on an ESP32 core, in place of MicroPython. boards/xtensa.py lays out the calls.
# Objects are plain words here, so converting one changes nothing.

# Debian's assembler is for the LX106, which lacks these instructions.
.macro op_entry                 # entry a1, 32
    .byte 0x36, 0x41, 0x00
.endm
.macro op_retw
    .byte 0x90, 0x00, 0x00
.endm
.macro op_callx8 s
    .byte 0xe0, \s, 0x00
.endm
.macro op_quos r, s, t
    .byte \t << 4, \r << 4 | \s, 0xd2
.endm
.macro op_rems r, s, t
    .byte \t << 4, \r << 4 | \s, 0xf2
.endm
.macro op_wsr t, register
    .byte \t << 4, \register, 0x13
.endm
.set WINDOWBASE, 72
.set WINDOWSTART, 73
.set VECBASE, 231

# A call's record. One with no code ends the list.
.set CODE, 0
.set FUNCTION, 4
.set ARGUMENT_COUNT, 8
.set ARGUMENTS, 12
.set RESULT, 16
.set RESULT_TYPE, 20
.set FAULT, 24                  # 0x100 + the CPU's exception cause, or 0x200 for a call into the runtime
.set RECORD_BYTES, 28

.text
.begin no-transform
origin:
    j start

.org 0x10
finished:                       # the host stops here
    j finished

.org 0x20
# The part of MicroPython's mp_fun_table that a leaf function uses (py/nativeglue.h).
    .word 0, 0, 1               # None, False, True
    .word from_object, to_object, swap_globals
    .rept 40
    .word unsupported
    .endr
    .word floor_divide, modulo
    .rept 32
    .word unsupported
    .endr

.align 4
origin_address: .word origin
window_mode: .word 0x40000
stack_top: .word STACK_TOP
current_address: .word STACK_TOP  # the word above the stack points at the current record
first_record: .word RECORDS

# The kernel, user and double exception vectors.
.org 0x300
    j exception
.org 0x340
    j exception
.org 0x3c0
    j exception

start:
    l32r a2, origin_address
    op_wsr 2, VECBASE
    l32r a2, first_record
    l32r a3, current_address
    s32i a2, a3, 0
next:
    # Start each call with one register window, whatever the last call left.
    movi a2, 0
    op_wsr 2, WINDOWBASE
    rsync
    movi a2, 1
    op_wsr 2, WINDOWSTART
    l32r a2, window_mode
    wsr a2, ps
    rsync
    l32r a1, stack_top
    l32r a3, current_address
    l32i a2, a3, 0
    l32i a8, a2, CODE
    bnez a8, 1f
    j finished
1:  l32i a10, a2, FUNCTION
    l32i a11, a2, ARGUMENT_COUNT
    movi a12, 0                 # no keyword arguments
    l32i a13, a2, ARGUMENTS
    op_callx8 8
    s32i a10, a2, RESULT
advance:
    addi a2, a2, RECORD_BYTES
    s32i a2, a3, 0
    j next

exception:
    rsr a0, exccause
    addmi a0, a0, 0x100
fault:
    l32r a3, current_address
    l32i a2, a3, 0
    s32i a0, a2, FAULT
    j advance

.align 4
unsupported:
    movi a0, 0x200
    j fault

.align 4
to_object:
    op_entry
    l32r a4, current_address
    l32i a4, a4, 0
    s32i a3, a4, RESULT_TYPE    # a leaf function makes an object only to return it
    op_retw

.align 4
from_object:
    op_entry
    op_retw

.align 4
swap_globals:
    op_entry
    movi a2, 0                  # "they were the same"
    op_retw

# These two follow py/smallint.c, overflow included.
.align 4
floor_divide:
    op_entry
    xor a4, a2, a3
    bgez a4, 2f
    sub a2, a2, a3
    addi a2, a2, 1
    bgez a3, 2f
    addi a2, a2, -2
2:  op_quos 2, 2, 3
    op_retw

.align 4
modulo:
    op_entry
    op_rems 2, 2, 3
    beqz a2, 3f
    xor a4, a2, a3
    bgez a4, 3f
    add a2, a2, a3
3:  op_retw
.end no-transform
