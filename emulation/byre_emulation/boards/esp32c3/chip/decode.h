// An RV32IMC instruction, taken apart once so that it can be run many times.
#pragma once

#include "chip.h"

typedef enum {
    // After these the next instruction may follow.
    SET, // lui and auipc, whose results are known once decoded
    ADDI, SLTI, SLTIU, XORI, ORI, ANDI, SLLI, SRLI, SRAI,
    ADD, SUB, SLT, SLTU, XOR, OR, AND, SLL, SRL, SRA,
    MUL, MULH, MULHSU, MULHU, DIV, DIVU, REM, REMU,
    LB, LH, LW, LBU, LHU, SB, SH, SW,
    BEQ, BNE, BLT, BGE, BLTU, BGEU,
    // These end a block.
    JAL, JALR,
    CSRRW, CSRRS, CSRRC, CSRRWI, CSRRSI, CSRRCI,
    ECALL, EBREAK, MRET, WFI, FENCE_I, ILLEGAL, UNFETCHABLE,
} Operation;

#define DISCARD 32 // stands for x0 as a destination, so that x0 stays zero

typedef struct {
    uint8_t operation, rd, rs1, rs2;
    uint32_t immediate; // for a branch or jal, the target's address
    uint32_t address;
    uint16_t size;
    uint16_t place; // in its block, from 1
} Instruction;

Instruction decode(uint32_t address);
