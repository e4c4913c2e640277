/* Runs a map pass. Threads share pieces of its last dimension. */
#include <stdatomic.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "runtime/host/plan.h"

enum { PIECE_PIXELS = 8 * RCC_WOVEN_PIXELS };

static struct rcc_channel_arithmetic arithmetic_of(const struct rcc_host_plan *plan, uint8_t *const *buffers,
                                                   int channel)
{
    const struct rcc_map_pass *pass = &plan->map_pass;
    struct rcc_channel_arithmetic by = {.count = pass->op_count};
    for (int i = 0; i < by.count; i++) {
        const struct rcc_instruction *other = pass->ops[i].other;
        float value = other ? other->real : 0;
        if (other && other->opcode == RCC_HOST_LOAD) {
            const struct rcc_operand *operand = &plan->step.operands[other->operand];
            int64_t offset = rcc_channel_offset(&plan->step, pass->to, operand, channel);
            value = (float)rcc_load_real(operand->dtype, buffers[operand->buffer] + offset, 0);
        }
        bool subtracts = pass->ops[i].opcode == RCC_HOST_SUB;
        by.opcodes[i] = subtracts ? RCC_HOST_ADD : pass->ops[i].opcode;
        by.values[i] = subtracts ? -value : value;
    }
    return by;
}

/* The last pixels are copied out first, as a whole batch could reach beyond the buffer. */
static bool convert_channel(const struct rcc_host_plan *plan, uint16_t *out, const uint8_t *from,
                            int64_t pixels, const struct rcc_channel_arithmetic *by)
{
    const struct rcc_map_pass *pass = &plan->map_pass;
    enum rcc_dtype dtype = pass->from->dtype;
    int64_t step = pass->from_steps[pass->rank - 1], whole = pixels / RCC_BATCH * RCC_BATCH;
    bool is_finite = plan->routines->channel_to_f16(dtype, out, from, step, pixels / RCC_BATCH, by);
    if (whole == pixels)
        return is_finite;
    float rest[RCC_BATCH] = {0};
    for (int64_t at = whole; at < pixels; at++)
        memcpy(&rest[at - whole], from + at * step, (size_t)rcc_dtypes[dtype].size);
    return plan->routines->channel_to_f16(dtype, out + whole, (const uint8_t *)rest, sizeof *rest, 1, by) &&
           is_finite;
}

/* Returns whether every result is finite. */
static bool fill_surface(const struct rcc_host_plan *plan, uint8_t *to, const uint8_t *from, int64_t pixels,
                         int first, const struct rcc_channel_arithmetic *by)
{
    const struct rcc_map_pass *pass = &plan->map_pass;
    int64_t pixel_bytes = pass->to_steps[pass->rank - 1],
            count = rcc_min(pass->source_count - first, RCC_GROUP);
    _Alignas(RCC_LINE_BYTES) uint16_t channels[RCC_GROUP][RCC_WOVEN_PIXELS];
    _Alignas(RCC_LINE_BYTES) uint8_t woven[RCC_WOVEN_PIXELS * RCC_ATOM_BYTES];
    bool is_finite = true;
    memset(channels + count, 0, (size_t)(RCC_GROUP - count) * sizeof *channels);
    for (int64_t at = 0; at < pixels; at += RCC_WOVEN_PIXELS) {
        int64_t length = rcc_min(pixels - at, RCC_WOVEN_PIXELS), groups = rcc_ceil_div(length, RCC_GROUP);
        for (int c = 0; c < count; c++)
            is_finite &= convert_channel(
                plan, channels[c], from + pass->sources[first + c] + at * pass->from_steps[pass->rank - 1],
                length, &by[first + c]);
        /* Pixels of the same piece are still to be written over whatever goes too far. */
        bool has_room =
            (groups * RCC_GROUP - 1) * pixel_bytes + RCC_ATOM_BYTES <= (pixels - at) * pixel_bytes;
        plan->routines->weave(has_room ? to + at * pixel_bytes : woven, pixel_bytes, channels, groups);
        if (!has_room)
            memcpy(to + at * pixel_bytes, woven, (size_t)(length * pixel_bytes));
    }
    return is_finite;
}

struct run {
    const struct rcc_host_plan *plan;
    uint8_t *const *buffers;
    int64_t pieces_in_run, pieces, pieces_per_task;
    atomic_bool has_non_finite;
    struct rcc_channel_arithmetic by[RCC_MOST_PASS_SOURCES];
    uint8_t tables[RCC_MOST_PASS_SOURCES][RCC_BYTE_VALUES]; /* from bytes to i8: the result of each */
};

static bool looks_up(const struct rcc_map_pass *pass)
{
    return pass->kind == RCC_FILL_PIXELS && pass->to->dtype == RCC_I8 &&
           !rcc_dtypes[pass->from->dtype].is_float;
}

static void fill_tables(struct run *run)
{
    const struct rcc_map_pass *pass = &run->plan->map_pass;
    int wraps_at = pass->from->dtype == RCC_I8 ? INT8_MAX : UINT8_MAX;
    float values[RCC_BYTE_VALUES];
    for (int i = 0; i < RCC_BYTE_VALUES; i++)
        values[i] = (float)(i > wraps_at ? i - RCC_BYTE_VALUES : i);
    for (int c = 0; c < pass->source_count; c++)
        run->plan->routines->channel_to_i8(RCC_F32, run->tables[c], (const uint8_t *)values, sizeof *values,
                                           RCC_BYTE_VALUES / RCC_BATCH, &run->by[c]);
}

static void look_up_channel(uint8_t *restrict to, int64_t to_step, const uint8_t *restrict from,
                            int64_t from_step, int64_t pixels, const uint8_t *restrict table)
{
    _Pragma("GCC unroll 8") for (int64_t i = 0; i < pixels; i++) to[i * to_step] = table[from[i * from_step]];
}

/* As in convert_channel, the last pixels are copied out first. */
static void quantise_channel(const struct run *run, uint8_t *to, const uint8_t *from, int64_t pixels,
                             int channel)
{
    const struct rcc_map_pass *pass = &run->plan->map_pass;
    enum rcc_dtype dtype = pass->from->dtype;
    int64_t step = pass->from_steps[pass->rank - 1], to_step = pass->to_steps[pass->rank - 1];
    int64_t whole = pixels / RCC_BATCH * RCC_BATCH;
    uint8_t line[RCC_WOVEN_PIXELS];
    float rest[RCC_BATCH] = {0};
    for (int64_t at = whole; at < pixels; at++)
        memcpy(&rest[at - whole], from + at * step, (size_t)rcc_dtypes[dtype].size);
    run->plan->routines->channel_to_i8(dtype, line, from, step, whole / RCC_BATCH, &run->by[channel]);
    run->plan->routines->channel_to_i8(dtype, line + whole, (const uint8_t *)rest, sizeof *rest,
                                       whole < pixels, &run->by[channel]);
    _Pragma("GCC unroll 8") for (int64_t i = 0; i < pixels; i++) to[i * to_step] = line[i];
}

/* A few pixels at a time, so that they stay in the cache for all their channels. */
static void fill_i8_pixels(const struct run *run, uint8_t *to, const uint8_t *from, int64_t pixels)
{
    const struct rcc_map_pass *pass = &run->plan->map_pass;
    int64_t step = pass->from_steps[pass->rank - 1], lanes = pass->to_steps[pass->rank - 1];
    for (int64_t at = 0; at < pixels; at += RCC_WOVEN_PIXELS) {
        int64_t length = rcc_min(pixels - at, RCC_WOVEN_PIXELS);
        if (pass->source_count % lanes)
            memset(to + pass->source_count / lanes * pass->surface_bytes + at * lanes, 0,
                   (size_t)(length * lanes));
        for (int c = 0; c < pass->source_count; c++) {
            uint8_t *lane = to + c / lanes * pass->surface_bytes + at * lanes + c % lanes;
            const uint8_t *source = from + pass->sources[c] + at * step;
            if (looks_up(pass))
                look_up_channel(lane, lanes, source, step, length, run->tables[c]);
            else
                quantise_channel(run, lane, source, length, c);
        }
    }
}

static void run_piece(struct run *run, int64_t piece)
{
    const struct rcc_map_pass *pass = &run->plan->map_pass;
    int last = pass->rank - 1;
    int64_t at = piece % run->pieces_in_run * PIECE_PIXELS,
            pixels = rcc_min(pass->dims[last] - at, PIECE_PIXELS);
    int64_t from_at = at * pass->from_steps[last], to_at = pass->to_start + at * pass->to_steps[last];
    for (int64_t d = last - 1, rest = piece / run->pieces_in_run; d >= 0; rest /= pass->dims[d--]) {
        from_at += rest % pass->dims[d] * pass->from_steps[d];
        to_at += rest % pass->dims[d] * pass->to_steps[d];
    }
    const uint8_t *from = run->buffers[pass->from->buffer] + pass->from_start + from_at;
    uint8_t *to = run->buffers[pass->to->buffer] + to_at;
    const struct rcc_routines *routines = run->plan->routines;
    if (pass->kind == RCC_PICK_ATOMS) {
        (pass->to->dtype == RCC_I8 ? routines->largest_i8_atoms : routines->largest_f16_atoms)(
            to, pass->to_steps[last], from, pass->from_steps[last], pass->sources, pass->source_count,
            pixels);
    } else if (pass->to->dtype == RCC_I8) {
        fill_i8_pixels(run, to, from, pixels);
    } else {
        for (int first = 0; first < pass->source_count; first += RCC_GROUP)
            if (!fill_surface(run->plan, to + first / RCC_GROUP * pass->surface_bytes, from, pixels, first,
                              run->by))
                run->has_non_finite = true;
    }
}

static void run_task(void *context, int64_t task, int thread)
{
    (void)thread;
    struct run *run = context;
    int64_t first = task * run->pieces_per_task;
    for (int64_t piece = first; piece < rcc_min(run->pieces, first + run->pieces_per_task); piece++)
        run_piece(run, piece);
}

bool rcc_run_map_pass(const struct rcc_host_plan *plan, uint8_t *const *buffers, struct rcc_pool *pool)
{
    const struct rcc_map_pass *pass = &plan->map_pass;
    int64_t length = pass->dims[pass->rank - 1];
    int64_t lanes = pass->kind == RCC_FILL_PIXELS ? pass->source_count : pass->to->layout.col_block;
    struct run run;
    run.plan = plan;
    run.buffers = buffers;
    run.pieces = run.pieces_in_run = rcc_ceil_div(length, PIECE_PIXELS);
    for (int d = 0; d < pass->rank - 1; d++)
        run.pieces *= pass->dims[d];
    run.pieces_per_task = rcc_ceil_div(RCC_TASK_WORK, rcc_min(length, PIECE_PIXELS) * lanes * plan->op_count);
    atomic_init(&run.has_non_finite, false);
    for (int c = 0; pass->kind == RCC_FILL_PIXELS && c < pass->source_count; c++)
        run.by[c] = arithmetic_of(plan, buffers, c);
    if (looks_up(pass))
        fill_tables(&run);
    rcc_pool_for(run.pieces >= 2 * run.pieces_per_task ? pool : NULL,
                 rcc_ceil_div(run.pieces, run.pieces_per_task), run_task, &run);
    return !pass->is_guarded || !run.has_non_finite;
}
