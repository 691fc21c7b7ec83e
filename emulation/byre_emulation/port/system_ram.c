// The system RAM of an ESP32-C3, for a board with a growing heap. Python's heap grows out of it, and
// machine code, Wi-Fi, TLS, UARTs and threads draw on it too.
//
// This keeps the accounts as ESP-IDF's allocator would. Only Python's heap uses the bytes themselves.
#include <string.h>

#include "py/runtime.h"

#include "board.h"

#define HEADER_BYTES (4) // the allocator's own, for each block
#define MAX_BLOCKS (512)

// What the official MicroPython 1.28 has free when main.py starts, in the order in which it is used.
static const uint32_t region_bytes[] = {25840, 10160, 115624, 5664};
#define REGIONS MP_ARRAY_SIZE(region_bytes)

typedef struct {
    uint32_t start, size; // the regions lie end to end
    const void *owner;
} block_t;

static block_t blocks[MAX_BLOCKS]; // in order of their starts
static size_t block_count;
static uint32_t least_free[REGIONS];

// A free stretch within one region. `place` is where in `blocks` a block that filled it would go.
typedef struct {
    uint32_t start, size, region, place;
} gap_t;

// Move on to the next gap, starting from one that is all zeros.
static bool next_gap(gap_t *gap) {
    uint32_t at = gap->start + gap->size, region_end = 0;
    while (gap->place < block_count && blocks[gap->place].start == at) {
        at += blocks[gap->place++].size;
    }
    for (gap->region = 0; gap->region < REGIONS; gap->region++) {
        region_end += region_bytes[gap->region];
        if (at < region_end) {
            gap->start = at;
            gap->size = (gap->place < block_count ? MIN(blocks[gap->place].start, region_end) : region_end) - at;
            return true;
        }
    }
    return false;
}

// The largest request that a gap satisfies. The allocator sorts gaps into 8 or 16 classes for each power of
// two, and goes by the class.
static uint32_t usable_bytes(const gap_t *gap) {
    if (gap->size < 32) {
        return 0;
    }
    uint32_t size = gap->size - HEADER_BYTES;
    uint32_t class_bytes = (1u << (31 - __builtin_clz(size))) / (region_bytes[gap->region] > 16384 ? 16 : 8);
    return size - size % class_bytes;
}

static void measure(size_t region, uint32_t *free, uint32_t *largest) {
    *free = *largest = 0;
    for (gap_t gap = {0}; next_gap(&gap);) {
        if (gap.region == region) {
            *free += gap.size;
            *largest = MAX(*largest, usable_bytes(&gap));
        }
    }
    least_free[region] = MIN(least_free[region], *free);
}

static void fill(const gap_t *gap, uint32_t size, const void *owner) {
    block_t *block = blocks + gap->place;
    if (gap->place && block[-1].owner == owner && block[-1].start + block[-1].size == gap->start) {
        block[-1].size += size;
    } else {
        memmove(block + 1, block, (block_count++ - gap->place) * sizeof(block_t));
        *block = (block_t) {gap->start, size, owner};
    }
    uint32_t free, largest;
    measure(gap->region, &free, &largest);
}

// Find the smallest gap that will do, in the first region that has one.
static bool find_gap(size_t size, gap_t *best) {
    best->size = 0;
    for (gap_t gap = {0}; next_gap(&gap) && !(best->size && gap.region > best->region);) {
        if (usable_bytes(&gap) >= size && (!best->size || gap.size < best->size)) {
            *best = gap;
        }
    }
    return best->size && block_count < MAX_BLOCKS;
}

static uint32_t with_header(size_t size) {
    return (size + HEADER_BYTES + 3) & ~3;
}

bool system_take(const void *owner, size_t size) {
    gap_t gap;
    if (!SETTINGS->heap_grows) {
        return true;
    }
    if (!find_gap(size, &gap)) {
        return false;
    }
    fill(&gap, MIN(with_header(size), gap.size), owner);
    return true;
}

bool system_take_scattered(const void *owner, size_t size) {
    while (SETTINGS->heap_grows && size) {
        gap_t gap = {0};
        if (!next_gap(&gap) || block_count == MAX_BLOCKS) {
            return false;
        }
        fill(&gap, MIN(size, gap.size), owner);
        size -= MIN(size, gap.size);
    }
    return true;
}

void system_give_back(const void *owner) {
    size_t kept = 0;
    for (size_t i = 0; i < block_count; i++) {
        if (blocks[i].owner != owner) {
            blocks[kept++] = blocks[i];
        }
    }
    block_count = kept;
}

void system_ram_init(void) {
    block_count = 0;
    memcpy(least_free, region_bytes, sizeof(least_free));
    if (SETTINGS->heap_grows) {
        mp_printf(&mp_plat_print, "board: the heap starts afresh\n");
    }
}

// What py/gc.c asks for. An area of the heap is its own owner.

size_t gc_get_max_new_split(void) {
    uint32_t largest = 0;
    for (gap_t gap = {0}; SETTINGS->heap_grows && next_gap(&gap);) {
        largest = MAX(largest, usable_bytes(&gap));
    }
    return largest;
}

void *system_take_heap_area(size_t size) {
    gap_t gap;
    if (!SETTINGS->heap_grows || !find_gap(size, &gap)) {
        return NULL;
    }
    void *area = HEAP_BASE + SETTINGS->heap_bytes + gap.start;
    fill(&gap, MIN(with_header(size), gap.size), area);
    mp_printf(&mp_plat_print, "board: the heap grows by %u bytes\n", (unsigned)size);
    return area;
}

// The `esp32` module. A board with a fixed heap has none.

static mp_obj_t esp32_init(void) {
    if (!SETTINGS->heap_grows) {
        mp_raise_type(&mp_type_ImportError);
    }
    return mp_const_none;
}
static MP_DEFINE_CONST_FUN_OBJ_0(esp32_init_obj, esp32_init);

// For each region: its size, what is free, its largest block, and the least that has been free.
static mp_obj_t esp32_idf_heap_info(mp_obj_t capabilities) {
    mp_obj_t regions = mp_obj_new_list(0, NULL);
    for (size_t region = 0; region < REGIONS; region++) {
        uint32_t free, largest;
        measure(region, &free, &largest);
        mp_obj_t figures[] = {
            MP_OBJ_NEW_SMALL_INT(region_bytes[region]), MP_OBJ_NEW_SMALL_INT(free),
            MP_OBJ_NEW_SMALL_INT(largest), MP_OBJ_NEW_SMALL_INT(least_free[region]),
        };
        mp_obj_list_append(regions, mp_obj_new_tuple(MP_ARRAY_SIZE(figures), figures));
    }
    return regions;
}
static MP_DEFINE_CONST_FUN_OBJ_1(esp32_idf_heap_info_obj, esp32_idf_heap_info);

static const mp_rom_map_elem_t esp32_globals_table[] = {
    { MP_ROM_QSTR(MP_QSTR___name__), MP_ROM_QSTR(MP_QSTR_esp32) },
    { MP_ROM_QSTR(MP_QSTR___init__), MP_ROM_PTR(&esp32_init_obj) },
    { MP_ROM_QSTR(MP_QSTR_idf_heap_info), MP_ROM_PTR(&esp32_idf_heap_info_obj) },
    { MP_ROM_QSTR(MP_QSTR_HEAP_EXEC), MP_ROM_INT(1) },
    { MP_ROM_QSTR(MP_QSTR_HEAP_DATA), MP_ROM_INT(4) },
};
static MP_DEFINE_CONST_DICT(esp32_globals, esp32_globals_table);

const mp_obj_module_t esp32_module = {.base = {&mp_type_module}, .globals = (mp_obj_dict_t *)&esp32_globals};
MP_REGISTER_MODULE(MP_QSTR_esp32, esp32_module);
