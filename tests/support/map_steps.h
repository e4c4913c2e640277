/* The host steps of convolutional networks, for their tests and for the cost model's constants. */
#pragma once

#include "ir/host/map_pass.h"
#include "tests/support/host_builder.h"

/* Frames become a map of `height` by `width` pixels, each with the channels of `phases` by `phases` of
 * theirs. */
struct frame_step {
    int dtype;
    int64_t images, height, width, channels, phases;
    bool has_planes, is_reversed, is_packed, is_guarded, gives_i8;
    int opcodes[RCC_MOST_PASS_OPS], op_count; /* each but ROUND with a load by channel */
};

static inline struct rcc_operand dense_array(int dtype)
{
    return (struct rcc_operand){.dtype = dtype, .layout = rcc_blocked_layout(1, 1 << 24, 1 << 24)};
}

static inline struct builder *build_frame_step(const struct frame_step *f)
{
    int64_t p = f->phases, lanes = p * p * f->channels, pixels = f->height * f->width;
    int64_t x = f->has_planes ? 1 : f->channels, y = x * f->width * p, c = f->has_planes ? pixels * p * p : 1;
    int64_t size = f->gives_i8 ? 1 : 2, atom = 16 / size;
    int64_t block = f->is_packed ? lanes : atom, stored = (lanes + block - 1) / block * block;
    struct builder *b = build_begin(6, (int64_t[]){f->images, f->height, f->width, p, p, f->channels});
    struct rcc_operand from = dense_array(f->dtype), by = dense_array(RCC_F32);
    const int64_t steps[] = {pixels * lanes, p * y, p * x, y, x, f->is_reversed ? -c : c};
    for (int d = 0; d < 6; d++)
        from.col_step[d] = steps[d];
    from.first_col = f->is_reversed ? (f->channels - 1) * c : 0;
    by.col_step[5] = 1;
    int value = build_op(b, RCC_HOST_CAST, RCC_F32, build_load(b, from), 0);
    for (int i = 0; i < f->op_count; i++)
        value = build_op(b, f->opcodes[i], RCC_F32, value,
                         f->opcodes[i] == RCC_HOST_ROUND ? 0 : build_load(b, by));
    if (f->is_guarded)
        value = build(b, (struct rcc_instruction){.opcode = RCC_HOST_GUARD,
                                                  .dtype = RCC_F32,
                                                  .sources = {value},
                                                  .integer = RCC_GUARD_STRAND_START});
    if (f->gives_i8)
        value = build_op(b, RCC_HOST_CAST, RCC_I8, value, 0);
    build_store(b,
                (struct rcc_operand){.dtype = f->gives_i8 ? RCC_I8 : RCC_F16,
                                     .layout = rcc_blocked_layout(pixels, block, stored),
                                     .row_step = {pixels, f->width, 1},
                                     .col_step = {0, 0, 0, p * f->channels, f->channels, 1}},
                value);
    if (stored == lanes)
        return b;
    uint32_t last = (uint32_t)b->step.operand_count - 1;
    b->clear = (struct rcc_region){last,        0,         (stored - atom) * pixels * size,
                                   pixels * 16, f->images, stored * pixels * size};
    b->step.clears = &b->clear;
    b->step.clear_count = 1;
    b->sizes[last] = f->images * stored * pixels * size;
    b->buffers[last] = realloc(b->buffers[last], (size_t)b->sizes[last]);
    return b;
}

/* The maxima of windows without padding. Operand 0 is the last tap, whose buffer holds the whole map. */
static inline struct builder *build_pool_step(int dtype, int64_t surfaces, int64_t height, int64_t width,
                                              int size, int stride)
{
    int64_t lanes = 16 / rcc_dtypes[dtype].size;
    int64_t wide = (width - 1) * stride + size, tall = (height - 1) * stride + size;
    struct builder *b = build_begin(4, (int64_t[]){surfaces, height, width, lanes});
    struct rcc_operand map = {.dtype = dtype,
                              .layout = rcc_blocked_layout(tall * wide, lanes, lanes * surfaces),
                              .row_step = {0, stride * wide, stride},
                              .col_step = {lanes, 0, 0, 1}};
    int value = 0;
    for (int tap = size * size - 1; tap >= 0; tap--) {
        map.first_row = tap / size * wide + tap % size;
        int loaded = build_load(b, map);
        b->operands[b->step.operand_count - 1].buffer = 0;
        value = loaded ? build_op(b, RCC_HOST_MAX, dtype, value, loaded) : loaded;
    }
    map.layout = rcc_blocked_layout(height * width, lanes, lanes * surfaces);
    map.row_step[1] = width;
    map.row_step[2] = 1;
    build_store(b, map, value);
    return b;
}

/* Rows of `bins` that lie a plane apart. A reduction that is not last is subtracted from its row. */
static inline struct builder *build_bins_step(int64_t bins, int64_t places, const int *opcodes, int count)
{
    struct builder *b = build_begin(2, (int64_t[]){places, bins});
    struct rcc_operand planes = dense_array(RCC_F32);
    planes.col_step[0] = 1;
    planes.col_step[1] = places;
    int value = build_load(b, planes);
    for (int i = 0; i < count; i++) {
        int result = build_op(b, opcodes[i], RCC_F32, value, 0);
        bool reduces = rcc_opcodes[opcodes[i]].class == RCC_CLASS_REDUCE;
        value = reduces && i + 1 < count ? build_op(b, RCC_HOST_SUB, RCC_F32, value, result) : result;
        planes.col_step[1] = reduces ? 0 : places;
    }
    build_store(b, planes, value);
    return b;
}
