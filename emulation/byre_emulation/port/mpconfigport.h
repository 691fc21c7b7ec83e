// The options that bear on speed and heap are those of MicroPython's ESP32 port.
#include <alloca.h>
#include <stddef.h>
#include <stdint.h>

// This level brings the map lookup cache, the attribute fast path, asyncio and most modules.
#define MICROPY_CONFIG_ROM_LEVEL (MICROPY_CONFIG_ROM_LEVEL_EXTRA_FEATURES)
#define MICROPY_OPT_COMPUTED_GOTO (1)
#define MICROPY_EMIT_RV32 (1)
#define MICROPY_PERSISTENT_CODE_LOAD (1)
#define MICROPY_ALLOC_PATH_MAX (128)
#define MICROPY_ENABLE_GC (1)
#define MICROPY_GC_SPLIT_HEAP (1)
#define MICROPY_GC_SPLIT_HEAP_AUTO (1)
#define MICROPY_MODULE_BUILTIN_INIT (1)
#define MICROPY_ENABLE_EMERGENCY_EXCEPTION_BUF (1)
#define MICROPY_STACK_CHECK_MARGIN (1024)
#define MICROPY_SCHEDULER_DEPTH (8)
#define MICROPY_LONGINT_IMPL (MICROPY_LONGINT_IMPL_MPZ)
#define MICROPY_FLOAT_IMPL (MICROPY_FLOAT_IMPL_FLOAT)
#define MICROPY_ERROR_REPORTING (MICROPY_ERROR_REPORTING_NORMAL)
#define MICROPY_WARNINGS (1)
#define MICROPY_USE_INTERNAL_ERRNO (0) // newlib's numbers, not Linux's: ETIMEDOUT is 116
#define MICROPY_VFS (1)
#define MICROPY_READER_VFS (1)

#define MICROPY_PY_ALL_INPLACE_SPECIAL_METHODS (1)
#define MICROPY_PY_STR_BYTES_CMP_WARN (1)
#define MICROPY_PY_IO_BUFFEREDWRITER (1)
#define MICROPY_PY_MACHINE (1)
#define MICROPY_PY_MACHINE_INCLUDEFILE "board_machine.h"
#define MICROPY_PY_MACHINE_RESET (1)
#define MICROPY_PY_MACHINE_WDT (1)
#define MICROPY_PY_MACHINE_WDT_INCLUDEFILE "board_wdt.h"
#define MICROPY_PY_MACHINE_PIN_BASE (1)
#define MICROPY_PY_OS_INCLUDEFILE "board_os.h"
#define MICROPY_PY_OS_SYNC (1)
#define MICROPY_PY_OS_UNAME (1)
#define MICROPY_PY_OS_URANDOM (1)
#define MICROPY_PY_RANDOM_SEED_INIT_FUNC (entropy_word())
#define MICROPY_PY_TIME (1)
#define MICROPY_PY_TIME_INCLUDEFILE "board_time.h"
#define MICROPY_PY_TIME_GMTIME_LOCALTIME_MKTIME (1)
#define MICROPY_PY_TIME_TIME_TIME_NS (1)

#define MICROPY_PY_SYS_PLATFORM "rv32emu"
#define MICROPY_HW_BOARD_NAME "Byre emulated board"
#define MICROPY_HW_MCU_NAME "RV32IMC"

typedef int32_t mp_int_t;
typedef uint32_t mp_uint_t;
typedef long mp_off_t;
#define INT_FMT "%ld"
#define UINT_FMT "%lu"
#define MP_SSIZE_MAX (0x7fffffff)
#define MP_NEED_LOG2 (1)
#define MP_STATE_PORT MP_STATE_VM

void *commit_native_code(void *code, size_t length, void *relocations);
#define MP_PLAT_COMMIT_EXEC(code, length, relocations) commit_native_code(code, length, relocations)

void *system_take_heap_area(size_t size);
void system_give_back(const void *owner);
#define MP_PLAT_ALLOC_HEAP(size) system_take_heap_area(size)
#define MP_PLAT_FREE_HEAP(area) system_give_back(area)

uint32_t entropy_word(void);
void cpu_sleep(uint32_t timeout_ms);
#define MICROPY_INTERNAL_WFE(timeout_ms) cpu_sleep(timeout_ms)

// Interrupts off, and back to what they were.
static inline uint32_t interrupts_off(void) {
    uint32_t status;
    __asm volatile ("csrrci %0, mstatus, 8" : "=r" (status) : : "memory");
    return status & 8;
}

static inline void interrupts_restore(uint32_t status) {
    __asm volatile ("csrs mstatus, %0" : : "r" (status) : "memory");
}

#define MICROPY_BEGIN_ATOMIC_SECTION() interrupts_off()
#define MICROPY_END_ATOMIC_SECTION(status) interrupts_restore(status)
