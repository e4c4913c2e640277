/* The bytes that each core's job reads and writes. The linker sends the simulator's two ways to memory
 * through here (--wrap). */
#include <inttypes.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "runtime/sim/core.h"
#include "runtime/sim/space.h"
#include "runtime/virtual/internal.h"

__typeof__(rcc_sim_port_open) __real_rcc_sim_port_open, __wrap_rcc_sim_port_open;
__typeof__(rcc_sim_space_find) __real_rcc_sim_space_find, __wrap_rcc_sim_space_find;

enum { FP16_PRECISION = 2 };

static struct log {
    struct rcc_virtual_access *items;
    size_t count, capacity;
    bool wrote_dirty_lines;
} logs[RCC_SIM_CORES];

static int watched_core;
static struct rcc_virtual_space *watched_space;
static bool opening_port;

/* Walks the contiguous runs of an access. Start with only `access` set. */
struct runs {
    const struct rcc_virtual_access *access;
    int64_t surface, y, x;
    int64_t first, end; /* in the buffer */
};

static bool next_whole_run(struct runs *runs)
{
    const struct rcc_sim_port *port = &runs->access->port;
    if (runs->surface >= port->surfaces.count)
        return false;
    int64_t atoms = port->pixel_stride == RCC_SIM_ATOM ? port->width : 1;
    runs->first = rcc_sim_port_atom(port, runs->surface, runs->y, runs->x) - runs->access->buffer->device;
    runs->end = runs->first + atoms * RCC_SIM_ATOM;
    if ((runs->x += atoms) >= port->width) {
        runs->x = 0;
        if (++runs->y >= port->lines.count) {
            runs->y = 0;
            runs->surface++;
        }
    }
    return true;
}

/* An access is the part of a tensor that lies in one buffer. */
static bool next_run(struct runs *runs)
{
    while (next_whole_run(runs)) {
        runs->first = rcc_max(runs->first, runs->access->first);
        runs->end = rcc_min(runs->end, runs->access->end);
        if (runs->first < runs->end)
            return true;
    }
    return false;
}

/* Tiles of one tensor interleave, so ranges that overlap are compared atom by atom. */
static bool share_atoms(const struct rcc_virtual_access *a, const struct rcc_virtual_access *b)
{
    static uint8_t *marks;
    static size_t capacity;
    int64_t first = rcc_max(a->first, b->first), end = rcc_min(a->end, b->end);
    if (a->buffer != b->buffer || first >= end)
        return false;
    size_t atoms = (size_t)(end - first) / RCC_SIM_ATOM;
    marks = rcc_virtual_grow(marks, atoms, &capacity, 1);
    memset(marks, 0, atoms);
    for (struct runs runs = {.access = a}; next_run(&runs);)
        for (int64_t at = rcc_max(runs.first, first); at < rcc_min(runs.end, end); at += RCC_SIM_ATOM)
            marks[(at - first) / RCC_SIM_ATOM] = 1;
    for (struct runs runs = {.access = b}; next_run(&runs);)
        for (int64_t at = rcc_max(runs.first, first); at < rcc_min(runs.end, end); at += RCC_SIM_ATOM)
            if (marks[(at - first) / RCC_SIM_ATOM])
                return true;
    return false;
}

static void check_races(const struct rcc_virtual_access *access)
{
    for (int core = 0; core < RCC_SIM_CORES; core++) {
        for (size_t i = 0; core != watched_core && i < logs[core].count; i++) {
            const struct rcc_virtual_access *other = &logs[core].items[i];
            if ((access->is_write || other->is_write) && share_atoms(access, other)) {
                rcc_virtual_hazard(RCC_VIRTUAL_RACE, "core %d %s bytes near 0x%08" PRIx64 " that core %d %s",
                                   watched_core, access->is_write ? "writes" : "reads",
                                   access->buffer->iova + rcc_max(access->first, other->first), core,
                                   other->is_write ? "writes" : "reads");
                return;
            }
        }
    }
}

static void record_in(struct rcc_virtual_buffer *buffer, const struct rcc_sim_port *port, bool is_write,
                      bool is_doomed, bool is_f16_weights)
{
    struct rcc_virtual_access access = {buffer,
                                        is_write,
                                        rcc_max(port->first - buffer->iova, 0),
                                        rcc_min(port->end - buffer->iova, (int64_t)buffer->size),
                                        *port,
                                        is_doomed,
                                        is_f16_weights};
    struct log *log = &logs[watched_core];
    check_races(&access);
    if (buffer->caching != RCC_VIRTUAL_UNCACHED)
        for (struct runs runs = {.access = &access}; next_run(&runs);)
            if (rcc_virtual_device_touches(buffer, runs.first, runs.end, is_write) && is_write)
                log->wrote_dirty_lines = true;
    log->items = rcc_virtual_grow(log->items, log->count, &log->capacity, sizeof access);
    log->items[log->count++] = access;
}

static void record(const struct rcc_sim_port *port, bool is_write, bool is_doomed, bool is_f16_weights)
{
    for (struct rcc_virtual_buffer *buffer = rcc_virtual_buffer_at(watched_space, (uint64_t)port->first);;
         buffer = buffer->next) {
        record_in(buffer, port, is_write, is_doomed, is_f16_weights);
        if (port->end <= buffer->iova + (int64_t)buffer->size)
            break;
    }
}

static int64_t field_of(const struct rcc_sim_core *core, enum rcc_field field)
{
    enum rcc_reg reg = rcc_fields[field].reg;
    return rcc_field_get(field, core->registers[core->group[rcc_regs[reg].block]][reg]);
}

static bool matches_fault(const struct rcc_sim_core *core)
{
    const struct rcc_virtual_settings *settings = rcc_virtual_settings();
    if (settings->bad_field < 1 || settings->bad_field > RCC_FIELD_COUNT)
        return false;
    enum rcc_field field = (enum rcc_field)(settings->bad_field - 1);
    /* In a standalone task these two blocks still hold the registers of the last convolution. */
    enum rcc_block block = rcc_regs[rcc_fields[field].reg].block;
    bool is_idle = (block == RCC_BLOCK_CNA || block == RCC_BLOCK_CORE) &&
                   field_of(core, DPU_FEATURE_MODE_CFG_FLYING_MODE);
    return !is_idle && field_of(core, field) == settings->bad_value;
}

bool __wrap_rcc_sim_port_open(struct rcc_sim_core *core, struct rcc_sim_port *port, bool write)
{
    opening_port = true;
    bool opened = __real_rcc_sim_port_open(core, port, write);
    opening_port = false;
    if (opened)
        record(port, write, write && matches_fault(core),
               port->reg == CNA_DCOMP_ADDR0 && field_of(core, CNA_CONV_CON1_IN_PRECISION) == FP16_PRECISION);
    return opened;
}

uint8_t *__wrap_rcc_sim_space_find(const struct rcc_sim_space *space, int64_t first, int64_t end, bool write)
{
    uint8_t *memory = __real_rcc_sim_space_find(space, first, end, write);
    if (memory && !opening_port) {
        struct rcc_sim_port port = rcc_sim_plain_port(PC_BASE_ADDRESS, end - first);
        port.address = port.first = first;
        port.end = end;
        port.memory = memory;
        record(&port, write, false, false);
    }
    return memory;
}

void rcc_virtual_watch(int core, struct rcc_virtual_space *space)
{
    watched_core = core;
    watched_space = space;
}

void rcc_virtual_corrupt_results(int core)
{
    for (size_t i = 0; i < logs[core].count; i++) {
        struct rcc_virtual_access *access = &logs[core].items[i];
        if (access->is_doomed)
            for (struct runs runs = {.access = access}; next_run(&runs);)
                memset(access->buffer->device + runs.first, 0x55, (size_t)(runs.end - runs.first));
        access->is_doomed = false;
    }
}

void rcc_virtual_evict_over_results(int core)
{
    struct log *log = &logs[core];
    for (size_t i = 0; log->wrote_dirty_lines && i < log->count; i++) {
        const struct rcc_virtual_access *access = &log->items[i];
        if (access->is_write && access->buffer && access->buffer->caching != RCC_VIRTUAL_UNCACHED)
            for (struct runs runs = {.access = access}; next_run(&runs);)
                rcc_virtual_evict(access->buffer, runs.first, runs.end);
    }
    log->wrote_dirty_lines = false;
}

const struct rcc_virtual_access *rcc_virtual_accesses(int core, size_t *out_count)
{
    *out_count = logs[core].count;
    return logs[core].items;
}

void rcc_virtual_clear_accesses(int core)
{
    logs[core].count = 0;
}

void rcc_virtual_forget_buffer(const struct rcc_virtual_buffer *buffer)
{
    for (struct log *log = logs; log < logs + RCC_SIM_CORES; log++)
        for (size_t i = 0; i < log->count; i++)
            if (log->items[i].buffer == buffer)
                log->items[i].buffer = NULL;
}

static bool touches(const struct rcc_virtual_access *access, int64_t first, int64_t end)
{
    if (access->first >= end || access->end <= first)
        return false;
    for (struct runs runs = {.access = access}; next_run(&runs);)
        if (runs.first < end && runs.end > first)
            return true;
    return false;
}

void rcc_virtual_check_unused(const struct rcc_virtual_buffer *buffer, int64_t first, int64_t end,
                              const char *action)
{
    for (int core = 0; core < RCC_SIM_CORES; core++) {
        for (size_t i = 0; i < logs[core].count; i++) {
            if (logs[core].items[i].buffer == buffer && touches(&logs[core].items[i], first, end)) {
                rcc_virtual_hazard(RCC_VIRTUAL_IN_USE,
                                   "the buffer at 0x%08" PRIx32 " is %s while a job on core %d uses it",
                                   buffer->iova, action, core);
                return;
            }
        }
    }
}
