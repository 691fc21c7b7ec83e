// The RV32IMC core.
//
// Code is decoded a block at a time, and kept. A block runs on past branches that are not taken, and ends
// at a jump. Time moves, and interrupts are taken, only between blocks.
#include "decode.h"

#define RESET_VECTOR 0x40000000

enum { MSTATUS = 0x300, MTVEC = 0x305, MEPC = 0x341, MCAUSE = 0x342, MTVAL = 0x343 };
enum { MPCCR = 0x7e2, UPCCR = 0x802 }; // Espressif's cycle counter, under both of its numbers
#define MSTATUS_MIE BIT(3)
#define MSTATUS_MPIE BIT(7)
#define MSTATUS_MPP_MACHINE (3 << 11)

enum { FETCH_FAULT = 1, ILLEGAL_INSTRUCTION = 2, BREAKPOINT = 3, LOAD_FAULT = 5, STORE_FAULT = 7, CALL = 11 };
#define INTERRUPT BIT(31)

#define MAX_BLOCK_INSTRUCTIONS 64
#define BLOCK_SLOTS 0x10000

bool cpu_asleep;
static uint32_t x[DISCARD + 1], csr[4096], next_pc;
static uint64_t counter_origin;

static Instruction decoded[0x40000];
static size_t decoded_count;
static const Instruction *blocks[BLOCK_SLOTS]; // by the low bits of their addresses

void cpu_forget_code(void) {
    if (decoded_count) memset(blocks, 0, sizeof blocks);
    decoded_count = 0;
}

void cpu_reset(void) {
    memset(csr, 0, sizeof csr);
    next_pc = RESET_VECTOR;
    cpu_asleep = false;
    cpu_forget_code();
}

static const Instruction *decode_block(uint32_t address) {
    if (decoded_count + MAX_BLOCK_INSTRUCTIONS + 1 > COUNT(decoded)) cpu_forget_code();
    const Instruction *block = &decoded[decoded_count];
    for (int place = 1; place <= MAX_BLOCK_INSTRUCTIONS; place++) {
        Instruction *instruction = &decoded[decoded_count++];
        *instruction = decode(address);
        instruction->place = place;
        if (instruction->operation >= JAL) return block;
        address += instruction->size;
    }
    // The block is full, so end it with a jump to what follows. The jump takes no time.
    decoded[decoded_count++] =
        (Instruction){.operation = JAL, .rd = DISCARD, .immediate = address, .place = MAX_BLOCK_INSTRUCTIONS};
    return block;
}

static inline const Instruction *block_at(uint32_t address) {
    const Instruction **slot = &blocks[address / 2 % BLOCK_SLOTS];
    if (__builtin_expect(!*slot || (*slot)->address != address, 0)) *slot = decode_block(address);
    return *slot;
}

// Enter a trap, and return its handler's address.
static uint32_t trap(uint32_t cause, uint32_t address, uint32_t detail) {
    uint32_t was_enabled = csr[MSTATUS] & MSTATUS_MIE ? MSTATUS_MPIE : 0;
    csr[MSTATUS] = (csr[MSTATUS] & ~(MSTATUS_MIE | MSTATUS_MPIE)) | was_enabled | MSTATUS_MPP_MACHINE;
    csr[MEPC] = address;
    csr[MCAUSE] = cause;
    csr[MTVAL] = detail;
    return (csr[MTVEC] & ~0xff) + (cause & INTERRUPT ? 4 * (cause & ~INTERRUPT) : 0);
}

static void set_status(uint32_t status) {
    csr[MSTATUS] = status;
    if (status & MSTATUS_MIE && interrupt_pending()) reschedule();
}

static uint32_t leave_trap(void) {
    set_status((csr[MSTATUS] & ~MSTATUS_MIE) | (csr[MSTATUS] & MSTATUS_MPIE ? MSTATUS_MIE : 0) | MSTATUS_MPIE);
    return csr[MEPC];
}

// Clear and set bits of a control register, and return what it held.
static uint32_t change_csr(uint32_t number, uint32_t clear, uint32_t set) {
    bool counter = number == MPCCR || number == UPCCR;
    uint32_t old = counter ? now - counter_origin : csr[number], new = (old & ~clear) | set;
    if (counter) counter_origin = now - new;
    else if (number == MSTATUS) set_status(new);
    else csr[number] = new;
    return old;
}

// Division never traps. By zero it gives all ones, and the one quotient that overflows wraps.
static uint32_t quotient(int64_t a, int64_t b) { return b ? a / b : -1; }
static uint32_t remainder_of(int64_t a, int64_t b) { return b ? a % b : a; }

// The operands of the instruction `i`.
#define RD x[i->rd]
#define A x[i->rs1]
#define B x[i->rs2]
#define SIGNED_A ((int32_t)A)
#define SIGNED_B ((int32_t)B)
#define IMMEDIATE (i->immediate)
#define FOLLOWING (i->address + i->size)

// Each operation ends by jumping straight to the next one's code, which the host predicts far better
// than one shared `switch`.
#define NEXT goto *operations[(++i)->operation]
#define JUMP(target)                           \
    do {                                       \
        pc = (target);                         \
        now += i->place;                       \
        executed += i->place;                  \
        if (now >= deadline) goto out_of_time; \
        i = block_at(pc);                      \
        goto *operations[i->operation];        \
    } while (0)
#define BRANCH(condition)           \
    if (condition) JUMP(IMMEDIATE); \
    NEXT

#define LOAD(type)                                                                   \
    address = A + IMMEDIATE;                                                         \
    page = readable_pages[address / PAGE_BYTES];                                     \
    if (__builtin_expect(page && address % sizeof(type) == 0, 1)) {                  \
        RD = *(type *)(page + address % PAGE_BYTES);                                 \
        NEXT;                                                                        \
    }                                                                                \
    if (!memory_load(address, sizeof(type), &value)) goto load_fault;                \
    RD = (type)value;                                                                \
    NEXT

// A store that takes the slow way may have raised an interrupt or changed code, so it leaves the block.
#define STORE(type)                                                                  \
    address = A + IMMEDIATE;                                                         \
    page = writable_pages[address / PAGE_BYTES];                                     \
    if (__builtin_expect(page && address % sizeof(type) == 0, 1)) {                  \
        *(type *)(page + address % PAGE_BYTES) = B;                                  \
        NEXT;                                                                        \
    }                                                                                \
    if (!memory_store(address, sizeof(type), B)) goto store_fault;                   \
    JUMP(FOLLOWING)

// Take any interrupt, and then run until the deadline.
void cpu_run(void) {
#define AT(operation) [operation] = &&operation
    static const void *const operations[] = {
        AT(SET), AT(ADDI), AT(SLTI), AT(SLTIU), AT(XORI), AT(ORI), AT(ANDI), AT(SLLI), AT(SRLI), AT(SRAI),
        AT(ADD), AT(SUB), AT(SLT), AT(SLTU), AT(XOR), AT(OR), AT(AND), AT(SLL), AT(SRL), AT(SRA),
        AT(MUL), AT(MULH), AT(MULHSU), AT(MULHU), AT(DIV), AT(DIVU), AT(REM), AT(REMU),
        AT(LB), AT(LH), AT(LW), AT(LBU), AT(LHU), AT(SB), AT(SH), AT(SW),
        AT(BEQ), AT(BNE), AT(BLT), AT(BGE), AT(BLTU), AT(BGEU), AT(JAL), AT(JALR),
        AT(CSRRW), AT(CSRRS), AT(CSRRC), AT(CSRRWI), AT(CSRRSI), AT(CSRRCI),
        AT(ECALL), AT(EBREAK), AT(MRET), AT(WFI), AT(FENCE_I), AT(ILLEGAL), AT(UNFETCHABLE),
    };
    uint32_t pc = next_pc, address = 0, value;
    uint64_t executed = 0;
    uint8_t *page;

    cpu_asleep = false;
    int interrupt = csr[MSTATUS] & MSTATUS_MIE ? interrupt_pending() : 0;
    if (interrupt) pc = trap(INTERRUPT | interrupt, pc, 0);
    const Instruction *i = block_at(pc);
    goto *operations[i->operation];

SET:    RD = IMMEDIATE; NEXT;
ADDI:   RD = A + IMMEDIATE; NEXT;
SLTI:   RD = SIGNED_A < (int32_t)IMMEDIATE; NEXT;
SLTIU:  RD = A < IMMEDIATE; NEXT;
XORI:   RD = A ^ IMMEDIATE; NEXT;
ORI:    RD = A | IMMEDIATE; NEXT;
ANDI:   RD = A & IMMEDIATE; NEXT;
SLLI:   RD = A << IMMEDIATE % 32; NEXT;
SRLI:   RD = A >> IMMEDIATE % 32; NEXT;
SRAI:   RD = SIGNED_A >> IMMEDIATE % 32; NEXT;

ADD:    RD = A + B; NEXT;
SUB:    RD = A - B; NEXT;
SLT:    RD = SIGNED_A < SIGNED_B; NEXT;
SLTU:   RD = A < B; NEXT;
XOR:    RD = A ^ B; NEXT;
OR:     RD = A | B; NEXT;
AND:    RD = A & B; NEXT;
SLL:    RD = A << B % 32; NEXT;
SRL:    RD = A >> B % 32; NEXT;
SRA:    RD = SIGNED_A >> B % 32; NEXT;

MUL:    RD = A * B; NEXT;
MULH:   RD = (int64_t)SIGNED_A * SIGNED_B >> 32; NEXT;
MULHSU: RD = (int64_t)SIGNED_A * B >> 32; NEXT;
MULHU:  RD = (uint64_t)A * B >> 32; NEXT;
DIV:    RD = quotient(SIGNED_A, SIGNED_B); NEXT;
DIVU:   RD = quotient(A, B); NEXT;
REM:    RD = remainder_of(SIGNED_A, SIGNED_B); NEXT;
REMU:   RD = remainder_of(A, B); NEXT;

LB:     LOAD(int8_t);
LH:     LOAD(int16_t);
LW:     LOAD(uint32_t);
LBU:    LOAD(uint8_t);
LHU:    LOAD(uint16_t);
SB:     STORE(uint8_t);
SH:     STORE(uint16_t);
SW:     STORE(uint32_t);

BEQ:    BRANCH(A == B);
BNE:    BRANCH(A != B);
BLT:    BRANCH(SIGNED_A < SIGNED_B);
BGE:    BRANCH(SIGNED_A >= SIGNED_B);
BLTU:   BRANCH(A < B);
BGEU:   BRANCH(A >= B);
JAL:    RD = FOLLOWING; JUMP(IMMEDIATE);
JALR:   address = (A + IMMEDIATE) & ~1; RD = FOLLOWING; JUMP(address);

CSRRW:  RD = change_csr(IMMEDIATE, UINT32_MAX, A); JUMP(FOLLOWING);
CSRRS:  RD = change_csr(IMMEDIATE, 0, A); JUMP(FOLLOWING);
CSRRC:  RD = change_csr(IMMEDIATE, A, 0); JUMP(FOLLOWING);
CSRRWI: RD = change_csr(IMMEDIATE, UINT32_MAX, i->rs1); JUMP(FOLLOWING);
CSRRSI: RD = change_csr(IMMEDIATE, 0, i->rs1); JUMP(FOLLOWING);
CSRRCI: RD = change_csr(IMMEDIATE, i->rs1, 0); JUMP(FOLLOWING);

MRET:        JUMP(leave_trap());
WFI:         cpu_asleep = true; reschedule(); JUMP(FOLLOWING);
FENCE_I:     cpu_forget_code(); JUMP(FOLLOWING);
ECALL:       JUMP(trap(CALL, i->address, 0));
EBREAK:      JUMP(trap(BREAKPOINT, i->address, 0));
ILLEGAL:     JUMP(trap(ILLEGAL_INSTRUCTION, i->address, 0));
UNFETCHABLE: JUMP(trap(FETCH_FAULT, i->address, i->address));
load_fault:  JUMP(trap(LOAD_FAULT, i->address, address));
store_fault: JUMP(trap(STORE_FAULT, i->address, address));

out_of_time:
    next_pc = pc;
    panel->instructions += executed;
}
