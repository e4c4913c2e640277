/* Runs a prepared host step, tile by tile. */
#include <math.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "ir/host/bounds.h"
#include "runtime/host/places.h"
#include "runtime/host/plan.h"

struct tile {
    const struct rcc_host_plan *plan;
    uint8_t *const *buffers;
    uint8_t *slots;
    struct rcc_mover mover;
    int64_t origin[RCC_MAX_STEP_RANK];
    int64_t rows, cols;
    struct rcc_host_result result;
};

static int value_format(const struct rcc_host_op *op)
{
    return rcc_dtypes[op->in.dtype].is_float ? RCC_COMPUTED_F32 : op->in.dtype == RCC_I64 ? RCC_I64 : RCC_I32;
}

static const struct rcc_host_op *source(const struct tile *tile, const struct rcc_host_op *op, int number)
{
    return &tile->plan->ops[op->in.sources[number]];
}

static int64_t rows_of(const struct tile *tile, const struct rcc_host_op *op)
{
    return op->varies_down ? tile->rows : 1;
}

static int64_t cols_of(const struct tile *tile, const struct rcc_host_op *op)
{
    return op->varies_along ? tile->cols : 1;
}

static struct rcc_tile_value view_of(const struct tile *tile, const struct rcc_host_op *op)
{
    return (struct rcc_tile_value){tile->slots + op->slot, op->pitch, op->varies_along};
}

static struct rcc_side value_side(const struct tile *tile, const struct rcc_host_op *op)
{
    return rcc_workspace_side(tile->slots + op->slot, op->in.dtype == RCC_I64 ? op->pitch / 8 : op->pitch / 4,
                              value_format(op));
}

static struct rcc_side bounce_side(const struct tile *tile, int number, int format)
{
    return rcc_workspace_side(tile->mover.bounces + number * tile->mover.bounce_bytes, tile->plan->pitch,
                              format);
}

/* A value with every column present, even if it is uniform. */
static struct rcc_side whole_rows(const struct tile *tile, const struct rcc_host_op *op)
{
    struct rcc_side value = value_side(tile, op);
    if (op->varies_along)
        return value;
    struct rcc_side wide = bounce_side(tile, RCC_BOUNCE_VALUE, value.format);
    value.cols.advance = 0;
    rcc_transfer(&tile->mover, &wide, &value, rows_of(tile, op), tile->cols);
    wide.rows.advance *= op->varies_down;
    return wide;
}

static uint8_t *row_of(const struct rcc_side *value, int64_t row)
{
    return value->base + row * value->rows.advance * (value->format == RCC_I64 ? 8 : 4);
}

/* Repeats the first element of each row of a uniform value, for the vector routines. */
static void spread(const struct tile *tile, const struct rcc_host_op *op)
{
    for (int64_t row = 0; row < rows_of(tile, op) && op->in.dtype != RCC_I64; row++) {
        uint8_t *lanes = tile->slots + op->slot + row * op->pitch;
        uint32_t batch[RCC_BATCH], first;
        memcpy(&first, lanes, sizeof first);
        for (int i = 0; i < RCC_BATCH; i++)
            batch[i] = first;
        memcpy(lanes, batch, sizeof batch);
    }
}

static int64_t coordinate(const struct tile *tile, const struct rcc_axis *axis, int64_t row, int64_t col,
                          int64_t index)
{
    int rank = tile->plan->rank;
    int64_t at =
        axis->first + row * axis->step[rank - 2] + col * axis->step[rank - 1] + index * axis->index_step;
    for (int d = 0; d < rank; d++)
        at += tile->origin[d] * axis->step[d];
    return at;
}

/* Adds an axis's share to a walk. Returns whether that share depends on the place in a block. */
static bool extend_walk(struct rcc_walk *walk, const struct rcc_axis *axis, int64_t step, int64_t phase)
{
    if (!step)
        return false;
    int64_t rest = (step % axis->block + axis->block) % axis->block;
    walk->advance += (step - rest) / axis->block * axis->block_stride + rest * axis->stride;
    if (rest)
        *walk = (struct rcc_walk){walk->advance, axis->block_stride - axis->block * axis->stride, rest, phase,
                                  axis->block};
    return rest;
}

/* The largest part of a tile that two walks can describe. */
enum reach { WHOLE_TILE, ONE_ROW, ONE_ELEMENT };

static enum reach locate(const struct tile *tile, const struct rcc_host_op *op, int64_t row, int64_t col,
                         int64_t index, struct rcc_side *side)
{
    const struct rcc_operand *operand = &tile->plan->step.operands[op->in.operand];
    const struct rcc_axis *linear = &op->axes[RCC_LINEAR_AXIS];
    int down = tile->plan->rank - 2, along = down + 1, blocked_down = 0, blocked_along = 0;
    *side = (struct rcc_side){.base = tile->buffers[operand->buffer] + operand->offset,
                              .at = coordinate(tile, linear, row, col, index),
                              .rows = {.advance = linear->step[down], .block = 1},
                              .cols = {.advance = linear->step[along], .block = 1},
                              .format = op->format};
    for (int a = 0; a < RCC_LINEAR_AXIS; a++) {
        const struct rcc_axis *axis = &op->axes[a];
        if (axis->block == 1)
            continue;
        int64_t at = coordinate(tile, axis, row, col, index), phase = at % axis->block;
        side->at += at / axis->block * axis->block_stride + phase * axis->stride;
        blocked_down |= extend_walk(&side->rows, axis, axis->step[down], phase) << a;
        blocked_along |= extend_walk(&side->cols, axis, axis->step[along], phase) << a;
    }
    return blocked_along == 3                                    ? ONE_ELEMENT
           : blocked_down == 3 || (blocked_down & blocked_along) ? ONE_ROW
                                                                 : WHOLE_TILE;
}

static bool find_index(struct tile *tile, const struct rcc_host_op *op, int64_t row, int64_t col,
                       int64_t *index)
{
    *index = 0;
    if (!rcc_opcode_is_indexed(op->in.opcode))
        return true;
    const struct rcc_host_op *value = source(tile, op, op->source_count - 1);
    int64_t given = rcc_integer_at(tile->slots + value->slot + row * value->pitch, col * value->varies_along,
                                   value->in.dtype == RCC_I64);
    int64_t bound = tile->plan->step.operands[op->in.operand].index_count;
    *index = given < 0 && op->in.opcode != RCC_HOST_STORE_AT ? given + bound : given;
    if (*index >= 0 && *index < bound)
        return true;
    tile->result = (struct rcc_host_result){RCC_HOST_BAD_INDEX, given, bound, 0};
    return false;
}

/* What to do with an operand: store `other` to it, load it to `other`, or add it to `other`. */
struct exchange {
    const struct rcc_host_op *op;
    struct rcc_side other;
    enum rcc_move add;
};

static void exchange_block(struct tile *tile, const struct exchange *job, const struct rcc_side *memory,
                           int64_t rows, int64_t cols)
{
    if (job->add)
        rcc_accumulate(&tile->mover, job->add, &job->other, memory, rows, cols);
    else if (rcc_opcode_stores(job->op->in.opcode))
        rcc_transfer(&tile->mover, memory, &job->other, rows, cols);
    else
        rcc_transfer(&tile->mover, &job->other, memory, rows, cols);
}

static void exchange_elements(struct tile *tile, const struct exchange *job, int64_t row, int64_t cols)
{
    const struct rcc_host_op *op = job->op;
    bool stores = rcc_opcode_stores(op->in.opcode);
    struct rcc_side memory,
        bounced = bounce_side(tile, RCC_BOUNCE_ELEMENTS, op->format == RCC_NIBBLES ? RCC_I4 : op->format);
    if (stores)
        exchange_block(tile, job, &bounced, 1, cols);
    for (int64_t col = 0, index; col < cols && find_index(tile, op, row, col, &index); col++) {
        locate(tile, op, row, col, index, &memory);
        if (stores)
            rcc_copy_element(&memory, memory.at, &bounced, col);
        else
            rcc_copy_element(&bounced, col, &memory, memory.at);
    }
    if (!stores)
        exchange_block(tile, job, &bounced, 1, cols);
}

static void exchange(struct tile *tile, struct exchange *job)
{
    const struct rcc_host_op *op = job->op;
    int64_t rows = rows_of(tile, op), cols = cols_of(tile, op), index;
    struct rcc_side memory;
    if (!find_index(tile, op, 0, 0, &index))
        return;
    enum reach reach = locate(tile, op, 0, 0, index, &memory);
    if (rcc_opcode_is_indexed(op->in.opcode)) {
        const struct rcc_host_op *value = source(tile, op, op->source_count - 1);
        reach = (enum reach)rcc_max(reach, value->varies_along  ? ONE_ELEMENT
                                           : value->varies_down ? ONE_ROW
                                                                : WHOLE_TILE);
    }
    if (reach == WHOLE_TILE) {
        exchange_block(tile, job, &memory, rows, cols);
        return;
    }
    for (int64_t row = 0; row < rows && !tile->result.status; row++) {
        if (reach == ONE_ELEMENT) {
            exchange_elements(tile, job, row, cols);
        } else if (find_index(tile, op, row, 0, &index)) {
            locate(tile, op, row, 0, index, &memory);
            exchange_block(tile, job, &memory, 1, cols);
        }
        job->other.at += rcc_walk_next(&job->other.rows);
    }
}

static void run_store(struct tile *tile, const struct rcc_host_op *op)
{
    const struct rcc_host_op *value = source(tile, op, 0);
    struct exchange job = {.op = op};
    if (op->action != RCC_FORWARD) {
        job.other = op->varies_along ? whole_rows(tile, value) : value_side(tile, value);
    } else if (locate(tile, value, 0, 0, 0, &job.other) != WHOLE_TILE) {
        struct exchange load = {.op = value, .other = bounce_side(tile, RCC_BOUNCE_VALUE, value->format)};
        job.other = load.other;
        exchange(tile, &load);
    }
    exchange(tile, &job);
}

/* Runs all but the last pass of a store's softmax or norm, and points two terms at what that pass needs. */
static void find_scalings(const struct tile *tile, const struct rcc_host_op *op, struct rcc_tile_value *terms)
{
    const struct rcc_instruction *in = &op->row_op->in;
    const struct rcc_tile_value *value = &terms[RCC_TERM_VALUE];
    float(*found)[2][RCC_GROUP] = (void *)bounce_side(tile, RCC_BOUNCE_ELEMENTS, RCC_F32).base;
    for (int64_t row = 0; row < rows_of(tile, op); row++) {
        struct rcc_scaling scaling = tile->plan->routines->scaling[in->opcode](
            (float *)(value->data + row * value->pitch), tile->cols, in->real);
        for (int i = 0; i < RCC_GROUP; i++) {
            found[row][0][i] = scaling.centre;
            found[row][1][i] = scaling.scale;
        }
    }
    terms[RCC_TERM_CENTRE] = (struct rcc_tile_value){(uint8_t *)found[0][0], sizeof *found, 0};
    terms[RCC_TERM_SCALE] = (struct rcc_tile_value){(uint8_t *)found[0][1], sizeof *found, 0};
}

/* These change no value. Adding +0 would change -0. */
static _Alignas(RCC_LINE_BYTES) const float absent_terms[RCC_TERMS][RCC_BATCH] = {
    [RCC_TERM_GAIN] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1},
    [RCC_TERM_BIAS] = {-0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F, -0.0F,
                       -0.0F, -0.0F, -0.0F, -0.0F}};

static struct rcc_tile_value term_of(const struct tile *tile, const struct rcc_host_op *op, int term)
{
    return op->terms[term] ? view_of(tile, op->terms[term])
                           : (struct rcc_tile_value){(uint8_t *)absent_terms[term], 0, 0};
}

static void run_finish(struct tile *tile, const struct rcc_host_op *op)
{
    struct rcc_tile_value terms[RCC_TERMS];
    for (int t = 0; t < RCC_TERMS; t++)
        terms[t] = term_of(tile, op, t);
    if (op->row_op)
        find_scalings(tile, op, terms);
    struct rcc_side to;
    int64_t cols = cols_of(tile, op);
    bool is_direct = op->format != RCC_NIBBLES && locate(tile, op, 0, 0, 0, &to) == WHOLE_TILE &&
                     rcc_side_suits_routine(&to, cols);
    if (!is_direct)
        to = bounce_side(tile, RCC_BOUNCE_VALUE, op->format == RCC_NIBBLES ? RCC_I4 : op->format);
    struct rcc_track track = rcc_side_track(&to);
    tile->plan->routines->finish[op->finish](&track, terms, rows_of(tile, op), rcc_ceil_div(cols, RCC_GROUP));
    if (!is_direct)
        exchange(tile, &(struct exchange){op, to, RCC_MOVE_NONE});
}

/* Points a stream at its operand. Returns false if the routine cannot reach that, and points it at `copy`. */
static bool find_stream(const struct tile *tile, const struct rcc_host_op *op, const struct rcc_side *copy,
                        struct rcc_track *track)
{
    struct rcc_side side;
    if (locate(tile, op, 0, 0, 0, &side) == WHOLE_TILE && rcc_side_suits_routine(&side, RCC_GROUP)) {
        *track = rcc_side_track(&side);
        if (!track->groups.step && (op->format == RCC_F16 || !side.cols.step))
            return true;
    }
    *track = rcc_side_track(copy);
    return false;
}

static struct rcc_side stream_copy(const struct tile *tile, int role, int format)
{
    struct rcc_side side = bounce_side(tile, RCC_BOUNCES, format);
    side.base += role * tile->mover.bounce_bytes / 2;
    return side;
}

static void run_row_pass(struct tile *tile, const struct rcc_host_op *op)
{
    const struct rcc_host_plan *plan = tile->plan;
    const struct rcc_row_pass *pass = &plan->row_pass;
    const struct rcc_instruction *function = &plan->step.instructions[pass->function];
    struct rcc_row_job job = {.gain = term_of(tile, op, RCC_TERM_GAIN),
                              .bias = term_of(tile, op, RCC_TERM_BIAS),
                              .opcode = function->opcode,
                              .real = function->real,
                              .scale = pass->scale,
                              .rows = tile->rows,
                              .cols = tile->cols,
                              .room = (float *)stream_copy(tile, RCC_ROW_STREAMS, RCC_F32).base,
                              .room_pitch = plan->pitch};
    struct exchange stores[RCC_ROW_STREAMS];
    int store_count = 0;
    for (int role = 0; role < RCC_ROW_STREAMS; role++) {
        const struct rcc_host_op *access = pass->roles[role] < 0 ? NULL : &plan->ops[pass->roles[role]];
        const struct rcc_host_op *value = role == RCC_ROW_ADDEND ? op->terms[RCC_TERM_VALUE]
                                          : role == RCC_ROW_FLOAT_STORE && pass->keeps_result ? op
                                                                                              : NULL;
        job.sizes[role] = access && !value && access->format == RCC_F16 ? 2 : 4;
        if (value) {
            struct rcc_side side = value_side(tile, value);
            job.tracks[role] = rcc_side_track(&side);
        } else if (access) {
            struct exchange copy = {access, stream_copy(tile, role, access->format), RCC_MOVE_NONE};
            if (find_stream(tile, access, &copy.other, &job.tracks[role]))
                continue;
            if (access->in.opcode == RCC_HOST_LOAD)
                exchange(tile, &copy);
            else
                stores[store_count++] = copy;
        } else if (role == RCC_ROW_ADDEND && pass->scale != 1) {
            job.tracks[role] = (struct rcc_track){(uint8_t *)absent_terms[RCC_TERM_BIAS], .lines.block = 1};
        }
    }
    (job.opcode == RCC_HOST_SOFTMAX ? plan->routines->softmax_pass : plan->routines->norm_pass)(&job);
    for (int i = 0; i < store_count; i++)
        exchange(tile, &stores[i]);
}

static void run_dequantise(struct tile *tile, const struct rcc_host_op *op)
{
    const struct rcc_host_op *load = source(tile, op, 0);
    struct rcc_tile_value out = view_of(tile, op), terms[RCC_TERMS];
    for (int t = RCC_TERM_SCALE; t < RCC_TERMS; t++)
        terms[t] = term_of(tile, op, t);
    struct rcc_side from;
    if (locate(tile, load, 0, 0, 0, &from) != WHOLE_TILE || !rcc_side_suits_routine(&from, tile->cols)) {
        from = bounce_side(tile, RCC_BOUNCE_VALUE, RCC_I32);
        exchange(tile, &(struct exchange){load, from, RCC_MOVE_NONE});
    }
    struct rcc_track track = rcc_side_track(&from);
    tile->plan->routines->dequantise(&out, &track, terms, rows_of(tile, op),
                                     rcc_ceil_div(tile->cols, RCC_GROUP));
}

static void run_accumulate(struct tile *tile, const struct rcc_host_op *op)
{
    const struct rcc_host_op *load = source(tile, op, 1);
    enum rcc_move add = load->format == RCC_F16   ? RCC_ADD_FROM_F16
                        : load->format == RCC_F32 ? RCC_ADD_FROM_F32
                                                  : RCC_ADD_FROM_I32;
    exchange(tile, &(struct exchange){load, value_side(tile, op), add});
}

static void run_source(const struct tile *tile, const struct rcc_host_op *op)
{
    const struct rcc_axis *axis = &op->axes[RCC_LINEAR_AXIS];
    for (int64_t row = 0; row < rows_of(tile, op); row++) {
        uint8_t *out = tile->slots + op->slot + row * op->pitch;
        int64_t value =
            op->in.opcode == RCC_HOST_CONSTANT ? op->in.integer : coordinate(tile, axis, row, 0, 0);
        for (int64_t col = 0; col < cols_of(tile, op); col++, value += axis->step[tile->plan->rank - 1]) {
            if (op->in.dtype == RCC_I64)
                ((int64_t *)out)[col] = value;
            else if (rcc_dtypes[op->in.dtype].is_float)
                ((float *)out)[col] = op->in.opcode == RCC_HOST_CONSTANT ? op->in.real : (float)value;
            else
                ((int32_t *)out)[col] = (int32_t)rcc_max(INT32_MIN, rcc_min(INT32_MAX, value));
        }
    }
}

static void run_cast(const struct tile *tile, const struct rcc_host_op *op)
{
    struct rcc_side from = value_side(tile, source(tile, op, 0)), to = value_side(tile, op);
    if (op->in.dtype != RCC_F32 && op->in.dtype != to.format) {
        struct rcc_side stored = bounce_side(tile, RCC_BOUNCE_VALUE, op->in.dtype);
        rcc_transfer(&tile->mover, &stored, &from, rows_of(tile, op), cols_of(tile, op));
        from = stored;
    }
    if (from.base != to.base || from.format != to.format)
        rcc_transfer(&tile->mover, &to, &from, rows_of(tile, op), cols_of(tile, op));
}

static void run_rows(const struct tile *tile, const struct rcc_host_op *op)
{
    struct rcc_side in = whole_rows(tile, source(tile, op, 0)), out = value_side(tile, op);
    for (int64_t row = 0; row < rows_of(tile, op); row++) {
        if (rcc_dtypes[op->in.dtype].is_float)
            tile->plan->routines->row_f32[op->in.opcode]((float *)row_of(&out, row),
                                                         (float *)row_of(&in, row), tile->cols, op->in.real);
        else
            rcc_integer_reduce(&op->in, row_of(&out, row), row_of(&in, row), tile->cols);
    }
}

static void run_guard(struct tile *tile, const struct rcc_host_op *op, const struct rcc_tile_value *in)
{
    enum rcc_guard_kind kind = (enum rcc_guard_kind)op->in.integer;
    float limit = kind == RCC_GUARD_STRAND_START ? 65520 : INFINITY; /* from which fp16 is infinite */
    int64_t rows = rows_of(tile, op), cols = cols_of(tile, op);
    if (tile->plan->routines->is_all_below(in, rows, cols, limit))
        return;
    for (int64_t i = 0; i < rows * cols; i++) {
        float size = fabsf(((const float *)(in->data + i / cols * in->pitch))[i % cols]);
        if (kind != RCC_GUARD_INFINITY && !isfinite(size))
            tile->result.non_finite |= 1U << kind;
        else if (size >= limit)
            tile->result.status = RCC_HOST_OVERFLOW;
    }
}

static void check_bound(struct tile *tile, const struct rcc_host_op *op, const struct rcc_tile_value *in)
{
    for (int64_t i = 0, cols = cols_of(tile, op); i < rows_of(tile, op) * cols && !tile->result.status; i++) {
        int64_t x[2];
        for (int s = 0; s < 2; s++)
            x[s] = rcc_integer_at(in[s].data + i / cols * in[s].pitch, i % cols * in[s].step,
                                  op->in.dtype == RCC_I64);
        if (x[0] > x[1])
            tile->result = (struct rcc_host_result){RCC_HOST_TOO_MANY, x[0], x[1], 0};
    }
}

static void run_rows_down(const struct tile *tile, const struct rcc_host_op *op)
{
    struct rcc_tile_value out = view_of(tile, op), in = view_of(tile, source(tile, op, 0));
    tile->plan->routines->rows_down(&op->in, &out, &in, tile->rows, cols_of(tile, op));
}

static void run_each(struct tile *tile, const struct rcc_host_op *op)
{
    const struct rcc_routines *routines = tile->plan->routines;
    struct rcc_tile_value out = view_of(tile, op), in[3];
    for (int i = 0; i < 3; i++)
        in[i] = view_of(tile, source(tile, op, i < op->source_count ? i : 0));
    if (op->in.opcode == RCC_HOST_SILU_MUL || op->in.opcode == RCC_HOST_GELU_MUL)
        in[1] = term_of(tile, op, RCC_TERM_GAIN);
    if (op->in.opcode == RCC_HOST_BOUNDED)
        check_bound(tile, op, in);
    if (op->in.opcode == RCC_HOST_GUARD) {
        run_guard(tile, op, in);
        if (out.data == in->data)
            return;
    }
    rcc_each_routine *routine = rcc_dtypes[op->in.dtype].is_float ? routines->each_f32[op->in.opcode]
                                : op->in.dtype == RCC_I32         ? routines->each_i32[op->in.opcode]
                                                                  : NULL;
    if (routine)
        routine(&out, in, rows_of(tile, op), cols_of(tile, op));
    else if (!rcc_integer_each(&op->in, &out, in, rows_of(tile, op), cols_of(tile, op)))
        tile->result.status = RCC_HOST_DIVISION_BY_ZERO;
}

static struct rcc_row source_row(const struct tile *tile, const struct rcc_host_op *op, int number,
                                 int64_t row)
{
    struct rcc_tile_value value = view_of(tile, source(tile, op, number));
    return (struct rcc_row){value.data + row * value.pitch, value.step};
}

struct row_of_boxes {
    const struct tile *tile;
    const struct rcc_host_op *op;
    int64_t row;
};

static float corner_of(const void *context, int64_t box, int number)
{
    const struct row_of_boxes *boxes = context;
    struct rcc_side side;
    locate(boxes->tile, boxes->op, boxes->row, box, number, &side);
    return ((const float *)side.base)[side.at];
}

static void run_places(const struct tile *tile, const struct rcc_host_op *op)
{
    _Static_assert(RCC_BOUNCES * sizeof(int64_t) >= RCC_PLACES_ROOM, "the bounces are the work space");
    for (int64_t row = 0; row < rows_of(tile, op); row++) {
        struct rcc_places places = {(int32_t *)(tile->slots + op->slot + row * op->pitch), tile->cols,
                                    op->in.integer, tile->mover.bounces};
        struct rcc_row values = source_row(tile, op, 0, row);
        if (op->in.opcode == RCC_HOST_TOP_PLACES)
            rcc_find_top_places(places, values, rcc_domain_of(source(tile, op, 0)->in.dtype));
        else
            rcc_suppress_boxes(places, &(struct rcc_boxes){values, source_row(tile, op, 1, row),
                                                           *(const float *)source_row(tile, op, 2, row).data,
                                                           corner_of, &(struct row_of_boxes){tile, op, row}});
    }
}

/* Every element counts, even where neither the value nor the index varies. */
static void run_merge(struct tile *tile, const struct rcc_host_op *op)
{
    for (int64_t row = 0; row < tile->rows; row++) {
        struct rcc_row values = source_row(tile, op, 0, row);
        for (int64_t col = 0, index, count; col < tile->cols; col += count) {
            struct rcc_side to;
            if (!find_index(tile, op, row, col, &index))
                return;
            bool is_walk = locate(tile, op, row, col, index, &to) != ONE_ELEMENT;
            count = is_walk && !source(tile, op, 1)->varies_along ? tile->cols : 1;
            for (int64_t i = col; i < col + count; i++, to.at += rcc_walk_next(&to.cols))
                rcc_merge_element((enum rcc_merge)op->in.integer, &to, values.data, i * values.step);
        }
    }
}

static void run_op(struct tile *tile, const struct rcc_host_op *op)
{
    if (op->action == RCC_ROW_PASS) {
        run_row_pass(tile, op);
        return;
    }
    if (op->in.opcode == RCC_HOST_SCATTER && op->in.integer != RCC_MERGE_REPLACE) {
        run_merge(tile, op);
        return;
    }
    if (rcc_opcode_stores(op->in.opcode)) {
        (op->action == RCC_FINISH ? run_finish : run_store)(tile, op);
        return;
    }
    if (op->action == RCC_ACCUMULATE)
        run_accumulate(tile, op);
    else if (op->action == RCC_DEQUANTISE)
        run_dequantise(tile, op);
    else if (rcc_opcode_finds_places(op->in.opcode))
        run_places(tile, op);
    else if (op->class == RCC_CLASS_MEMORY)
        exchange(tile, &(struct exchange){op, value_side(tile, op), RCC_MOVE_NONE});
    else if (op->class == RCC_CLASS_SOURCE)
        run_source(tile, op);
    else if (op->in.opcode == RCC_HOST_CAST)
        run_cast(tile, op);
    else if (op->class == RCC_CLASS_EACH)
        run_each(tile, op);
    else
        (tile->plan->is_turned ? run_rows_down : run_rows)(tile, op);
    if (!op->varies_along)
        spread(tile, op);
}

static bool find_track(const struct tile *tile, const struct rcc_host_op *op, struct rcc_track *track)
{
    struct rcc_side side;
    if (locate(tile, op, 0, 0, 0, &side) != WHOLE_TILE || !rcc_side_suits_routine(&side, tile->cols))
        return false;
    *track = rcc_side_track(&side);
    return track->lines.step <= 1;
}

/* Does a whole program that is a sum, unless the tile's operands do not suit the routine. */
static bool run_sum(const struct tile *tile)
{
    const struct rcc_host_plan *plan = tile->plan;
    struct rcc_addends from = {0};
    struct rcc_track track;
    for (const struct rcc_host_op *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        if (op->in.opcode != RCC_HOST_LOAD)
            continue;
        if (!find_track(tile, op, &track) || track.lines.advance != RCC_ATOM_BYTES)
            return false;
        from.starts[from.count++] = track.start;
        track.start = NULL;
        if (from.count > 1 && memcmp(&track, &from.track, sizeof track) != 0)
            return false;
        from.track = track;
    }
    if (!find_track(tile, &plan->ops[plan->op_count - 1], &track))
        return false;
    plan->routines->sum[plan->sum](&track, &from, tile->rows, tile->cols / RCC_GROUP);
    return true;
}

static bool find_atoms(const struct tile *tile, const struct rcc_host_op *op, struct rcc_track *track)
{
    struct rcc_side side;
    if (locate(tile, op, 0, 0, 0, &side) != WHOLE_TILE || side.cols.advance != 1 ||
        !rcc_side_suits_routine(&side, tile->cols))
        return false;
    *track = rcc_side_track(&side);
    return true;
}

/* Does a whole program by its table, unless the tile's operands do not suit the routine. */
static bool run_table(const struct tile *tile)
{
    const struct rcc_host_plan *plan = tile->plan;
    struct rcc_track to, from;
    if (!find_atoms(tile, plan->ops, &from) || !find_atoms(tile, &plan->ops[plan->op_count - 1], &to))
        return false;
    rcc_look_up_halves(plan->table, to, from, tile->rows, tile->cols / RCC_GROUP);
    return true;
}

static void place_tile(struct tile *tile, int64_t number)
{
    const struct rcc_host_plan *plan = tile->plan;
    int along = plan->rank - 1, down = along - 1;
    for (int d = along; d >= 0; d--) {
        int64_t size = d == along ? plan->tile_cols : d == down ? plan->tile_rows : 1;
        int64_t count = rcc_ceil_div(plan->dims[d], size);
        tile->origin[d] = number % count * size;
        number /= count;
    }
    tile->rows = rcc_min(plan->tile_rows, plan->dims[down] - tile->origin[down]);
    tile->cols = rcc_min(plan->tile_cols, plan->dims[along] - tile->origin[along]);
}

struct run {
    const struct rcc_host_plan *plan;
    uint8_t *const *buffers;
    uint8_t *workspace;
    struct thread {
        bool has_fixed_values;
        int64_t failed_task;
        struct rcc_host_result result;
    } threads[RCC_MAX_HOST_THREADS];
};

static void run_task(void *context, int64_t task, int number)
{
    struct run *run = context;
    struct thread *thread = &run->threads[number];
    const struct rcc_host_plan *plan = run->plan;
    uint8_t *slots = run->workspace + number * plan->thread_bytes;
    struct tile tile = {.plan = plan,
                        .buffers = run->buffers,
                        .slots = slots,
                        .mover = {plan->routines, slots + plan->bounces, plan->bounce_bytes, plan->pitch}};
    if (thread->result.status)
        return;
    bool has_fixed_values = thread->has_fixed_values;
    int64_t end = rcc_min(plan->tiles, (task + 1) * plan->tiles_per_task);
    for (int64_t at = task * plan->tiles_per_task; at < end && !tile.result.status; at++) {
        place_tile(&tile, at);
        if ((plan->sum && run_sum(&tile)) || (plan->table && run_table(&tile)))
            continue;
        for (const struct rcc_host_op *op = plan->ops; op < plan->ops + plan->op_count && !tile.result.status;
             op++) {
            if (op->action != RCC_SKIP && !(op->is_fixed && has_fixed_values))
                run_op(&tile, op);
        }
        has_fixed_values = true;
    }
    tile.result.non_finite |= thread->result.non_finite;
    *thread = (struct thread){true, task, tile.result};
}

static void clear(const struct rcc_region *region, uint8_t *const *buffers)
{
    for (int64_t i = 0; i < region->count && region->length; i++)
        memset(buffers[region->buffer] + region->offset + i * region->stride, 0, (size_t)region->length);
}

static bool is_worth_sharing(const struct rcc_host_plan *plan)
{
    return !plan->is_serial && plan->tiles >= 2 * plan->tiles_per_task;
}

size_t rcc_host_workspace_size(const struct rcc_host_plan *plan, const struct rcc_pool *pool)
{
    return (size_t)(plan->thread_bytes * (is_worth_sharing(plan) ? rcc_pool_threads(pool) : 1) +
                    RCC_LINE_BYTES);
}

struct rcc_host_result rcc_host_run(const struct rcc_host_plan *plan, uint8_t *const *buffers,
                                    struct rcc_pool *pool, void *workspace)
{
    if (plan->is_map_pass && rcc_run_map_pass(plan, buffers, pool))
        return (struct rcc_host_result){0};
    for (size_t i = 0; i < plan->step.clear_count; i++)
        clear(&plan->step.clears[i], buffers);
    struct run run = {.plan = plan,
                      .buffers = buffers,
                      .workspace = (uint8_t *)workspace + -(uintptr_t)workspace % RCC_LINE_BYTES};
    if (plan->op_count)
        rcc_pool_for(is_worth_sharing(plan) ? pool : NULL, rcc_ceil_div(plan->tiles, plan->tiles_per_task),
                     run_task, &run);
    /* The earliest failure is the one that a single thread would have met. */
    const struct thread *first = run.threads;
    for (const struct thread *thread = first + 1; thread < run.threads + RCC_MAX_HOST_THREADS; thread++) {
        if (thread->result.status && (!first->result.status || thread->failed_task < first->failed_task))
            first = thread;
    }
    struct rcc_host_result result = first->result;
    for (int i = 0; i < RCC_MAX_HOST_THREADS; i++)
        result.non_finite |= run.threads[i].result.non_finite;
    return result;
}
