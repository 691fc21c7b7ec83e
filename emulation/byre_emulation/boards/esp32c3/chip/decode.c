// Decodes instructions, as chapters "RV32I", "M", "Zicsr" and "C" of the RISC-V manual lay them out.
#include "decode.h"

enum { ZERO = 0, RA = 1, SP = 2 };

static Instruction make(Operation operation, int rd, int rs1, int rs2, uint32_t immediate) {
    return (Instruction){.operation = operation, .rd = rd ? rd : DISCARD, .rs1 = rs1, .rs2 = rs2,
                         .immediate = immediate};
}

static Instruction plain(Operation operation) { return make(operation, ZERO, ZERO, ZERO, 0); }

// Immediates are scattered over an instruction. These take one piece of `word`, and put it at bit `to`.
#define PIECE(high, low, to) (bits(word, high, low) << (to))
#define SIGN(bit, to) (-bits(word, bit, bit) << (to))

static Instruction decode_system(uint32_t word) {
    static const Operation on_csr[] = {ILLEGAL, CSRRW, CSRRS, CSRRC, ILLEGAL, CSRRWI, CSRRSI, CSRRCI};
    switch (word) {
    case 0x00000073: return plain(ECALL);
    case 0x00100073: return plain(EBREAK);
    case 0x30200073: return plain(MRET);
    case 0x10500073: return plain(WFI);
    }
    return make(on_csr[bits(word, 14, 12)], bits(word, 11, 7), bits(word, 19, 15), ZERO, bits(word, 31, 20));
}

static Instruction decode_full(uint32_t word, uint32_t address) {
    static const Operation loads[] = {LB, LH, LW, ILLEGAL, LBU, LHU, ILLEGAL, ILLEGAL};
    static const Operation stores[] = {SB, SH, SW, ILLEGAL, ILLEGAL, ILLEGAL, ILLEGAL, ILLEGAL};
    static const Operation branches[] = {BEQ, BNE, ILLEGAL, ILLEGAL, BLT, BGE, BLTU, BGEU};
    static const Operation with_immediate[] = {ADDI, SLLI, SLTI, SLTIU, XORI, SRLI, ORI, ANDI};
    static const Operation with_register[] = {ADD, SLL, SLT, SLTU, XOR, SRL, OR, AND};
    static const Operation products[] = {MUL, MULH, MULHSU, MULHU, DIV, DIVU, REM, REMU};

    int rd = bits(word, 11, 7), rs1 = bits(word, 19, 15), rs2 = bits(word, 24, 20);
    int funct3 = bits(word, 14, 12), funct7 = bits(word, 31, 25);
    uint32_t immediate = SIGN(31, 11) | PIECE(30, 20, 0), upper = PIECE(31, 12, 12);
    switch (bits(word, 6, 0)) {
    case 0x03: return make(loads[funct3], rd, rs1, ZERO, immediate);
    case 0x0f: return plain(funct3 == 1 ? FENCE_I : ADDI); // a plain fence does nothing here
    case 0x13: return make(funct3 == 5 && funct7 ? SRAI : with_immediate[funct3], rd, rs1, ZERO, immediate);
    case 0x17: return make(SET, rd, ZERO, ZERO, address + upper);
    case 0x23: return make(stores[funct3], ZERO, rs1, rs2, SIGN(31, 11) | PIECE(30, 25, 5) | PIECE(11, 7, 0));
    case 0x33:
        if (funct7 == 0) return make(with_register[funct3], rd, rs1, rs2, 0);
        if (funct7 == 1) return make(products[funct3], rd, rs1, rs2, 0);
        if (funct7 == 0x20 && (funct3 == 0 || funct3 == 5)) return make(funct3 ? SRA : SUB, rd, rs1, rs2, 0);
        break;
    case 0x37: return make(SET, rd, ZERO, ZERO, upper);
    case 0x63:
        immediate = SIGN(31, 12) | PIECE(7, 7, 11) | PIECE(30, 25, 5) | PIECE(11, 8, 1);
        return make(branches[funct3], ZERO, rs1, rs2, address + immediate);
    case 0x67: return make(JALR, rd, rs1, ZERO, immediate);
    case 0x6f:
        immediate = SIGN(31, 20) | PIECE(19, 12, 12) | PIECE(20, 20, 11) | PIECE(30, 21, 1);
        return make(JAL, rd, ZERO, ZERO, address + immediate);
    case 0x73: return decode_system(word);
    }
    return plain(ILLEGAL);
}

// Each compressed instruction is short for a full one. They come in three quadrants.

static Instruction decode_quadrant_0(uint32_t word) {
    int base = 8 + bits(word, 9, 7), other = 8 + bits(word, 4, 2);
    uint32_t offset = PIECE(5, 5, 6) | PIECE(12, 10, 3) | PIECE(6, 6, 2);
    switch (bits(word, 15, 13)) {
    case 0: // c.addi4spn
        offset = PIECE(10, 7, 6) | PIECE(12, 11, 4) | PIECE(5, 5, 3) | PIECE(6, 6, 2);
        return make(offset ? ADDI : ILLEGAL, other, SP, ZERO, offset);
    case 2: return make(LW, other, base, ZERO, offset);
    case 6: return make(SW, ZERO, base, other, offset);
    }
    return plain(ILLEGAL);
}

static Instruction decode_quadrant_1(uint32_t word, uint32_t address) {
    static const Operation with_immediate[] = {SRLI, SRAI, ANDI}, with_register[] = {SUB, XOR, OR, AND};

    int rd = bits(word, 11, 7), first = 8 + bits(word, 9, 7), second = 8 + bits(word, 4, 2);
    uint32_t immediate = SIGN(12, 5) | PIECE(6, 2, 0);
    uint32_t jump = SIGN(12, 11) | PIECE(8, 8, 10) | PIECE(10, 9, 8) | PIECE(6, 6, 7) | PIECE(7, 7, 6) |
                    PIECE(2, 2, 5) | PIECE(11, 11, 4) | PIECE(5, 3, 1);
    uint32_t branch = SIGN(12, 8) | PIECE(6, 5, 6) | PIECE(2, 2, 5) | PIECE(11, 10, 3) | PIECE(4, 3, 1);
    switch (bits(word, 15, 13)) {
    case 0: return make(ADDI, rd, rd, ZERO, immediate);
    case 1: return make(JAL, RA, ZERO, ZERO, address + jump);
    case 2: return make(SET, rd, ZERO, ZERO, immediate);
    case 3:
        if (rd != SP) return make(SET, rd, ZERO, ZERO, immediate << 12);
        immediate = SIGN(12, 9) | PIECE(4, 3, 7) | PIECE(5, 5, 6) | PIECE(2, 2, 5) | PIECE(6, 6, 4);
        return make(ADDI, SP, SP, ZERO, immediate);
    case 4:
        if (bits(word, 11, 10) < 3) return make(with_immediate[bits(word, 11, 10)], first, first, ZERO, immediate);
        return make(word & BIT(12) ? ILLEGAL : with_register[bits(word, 6, 5)], first, first, second, 0);
    case 5: return make(JAL, ZERO, ZERO, ZERO, address + jump);
    case 6: return make(BEQ, ZERO, first, ZERO, address + branch);
    default: return make(BNE, ZERO, first, ZERO, address + branch);
    }
}

static Instruction decode_quadrant_2(uint32_t word) {
    int rd = bits(word, 11, 7), rs2 = bits(word, 6, 2);
    bool variant = word & BIT(12);
    switch (bits(word, 15, 13)) {
    case 0: return make(SLLI, rd, rd, ZERO, rs2);
    case 2: return make(LW, rd, SP, ZERO, PIECE(3, 2, 6) | PIECE(12, 12, 5) | PIECE(6, 4, 2));
    case 4:
        if (rs2) return make(ADD, rd, variant ? rd : ZERO, rs2, 0);  // c.add or c.mv
        if (rd) return make(JALR, variant ? RA : ZERO, rd, ZERO, 0); // c.jalr or c.jr
        return plain(variant ? EBREAK : ILLEGAL);
    case 6: return make(SW, ZERO, SP, rs2, PIECE(8, 7, 6) | PIECE(12, 9, 2));
    }
    return plain(ILLEGAL);
}

Instruction decode(uint32_t address) {
    uint16_t low = 0, high = 0;
    bool fetched = memory_fetch(address, &low);
    int quadrant = bits(low, 1, 0);
    if (quadrant == 3) fetched = memory_fetch(address + 2, &high);

    Instruction instruction = !fetched        ? plain(UNFETCHABLE)
                              : quadrant == 0 ? decode_quadrant_0(low)
                              : quadrant == 1 ? decode_quadrant_1(low, address)
                              : quadrant == 2 ? decode_quadrant_2(low)
                                              : decode_full((uint32_t)high << 16 | low, address);
    instruction.address = address;
    instruction.size = quadrant == 3 ? 4 : 2;
    return instruction;
}
