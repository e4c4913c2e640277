/* One NPU task, fully decided. The emitter turns it into words. */
#pragma once

#include "ir/base/dtype.h"
#include "ir/base/geometry.h"
#include "ir/base/layout.h"

struct rcc_place {
    uint32_t buffer;
    int64_t offset; /* bytes */
};

static inline bool rcc_same_place(struct rcc_place a, struct rcc_place b)
{
    return a.buffer == b.buffer && a.offset == b.offset;
}

enum rcc_form {
    RCC_FLAT,   /* row-major; `span` is the row pitch in elements */
    RCC_CUBE,   /* [channels / lanes][span][lanes]: a row is a pixel, and `span` those of the whole map */
    RCC_PIXELS, /* [span][channels] of a map with 1 to 4 channels: the packed input of a first layer */
};

/* Where a tile lies. `at` is its first element. */
struct rcc_port {
    struct rcc_place at;
    enum rcc_form form;
    int64_t span;
    int64_t width; /* of the whole map, whose height is span / width; 0 for a matrix */
};

/* Of a kernel, and of the tasks that it becomes. */
enum rcc_kind {
    RCC_KIND_CONV,   /* c = a convolved with the weights, through the epilogue; for a matmul, a[m, k] x
                        weights[n, k] */
    RCC_KIND_STREAM, /* the epilogue alone, over an m by n tile that is laid out alike at each port: a
                        contiguous one, or on maps any run of pixels in each of n / lanes surfaces */
    RCC_KIND_POOL,   /* the PPU, from one whole cube to another, or between tiles of maps */
    RCC_KIND_HOST,   /* a kernel only */
};

/* What the EW unit does with the second operand x. */
enum rcc_combine { RCC_ALONE, RCC_PLUS_X, RCC_MINUS_X, RCC_TIMES_X, RCC_OVER_X, RCC_MAX_X, RCC_MIN_X };

/* The BS unit on floats: min(relu((v + addend) * multiplier), limit), each part only if it is switched on.
 */
struct rcc_affine {
    bool adds, multiplies, relu, limits; /* `limits` needs `relu` */
    float addend, multiplier, limit;     /* the multiplier is an fp16 value */
};

/* Integer narrowing: saturate(round(v * multiplier / 2^shift) + output_zero), with ties to even. All zero
 * means a scale of one. With columns, v is first round((v + bias[n]) * scale[n] / 2^column_shift). gains.h
 * finds these numbers. */
struct rcc_requant {
    int32_t multiplier, shift;
    bool has_columns;
    bool has_weight_zeros; /* the columns hold one for each filter, in place of weight_zero */
    bool clamps,
        limits; /* last of all, v is kept at 0 or more; and also at `limit` or less, but not after x */
    int32_t column_shift, limit;
    int32_t input_zero; /* what a convolution's padding reads; a standalone task subtracts it */
    int32_t weight_zero, output_zero;
    int32_t input_multiplier;              /* of a standalone add */
    int32_t x_zero, x_multiplier, x_shift; /* x enters as round((x - x_zero) * x_multiplier / 2^x_shift) */
    /* If not 0, a convolution's v is first kept from 0 to this. It then meets x as a standalone add's input
     * would, with inner_zero for its zero point. */
    int32_t inner_limit, inner_zero;
};

/* For each 8 columns: int32 biases at byte 0, negated int16 weight zero points at byte 32, and int16 scales
 * at byte 48. */
enum { RCC_COLUMN_TABLE_BYTES = 8 };

enum { RCC_LUT_POINTS = 513, RCC_LUT_STEP = 32 };

/* The look-up on fp16. The index is round(v * gain + bias), and the two tables hold the values at every
 * 32nd index from -16384 to 0 and from 0 to 16384; beyond them the end values hold. The result is
 * fp16(entry + offset) * 2^-minus_exp, unless entry + offset is 0 while minus_exp is not. On int8 it is the
 * entry itself, and the gain has 15 bits. */
struct rcc_lut {
    int16_t tables[2][RCC_LUT_POINTS];
    float gain, bias; /* the gain is an fp16 value */
    int32_t offset, minus_exp;
};

static inline bool rcc_lut_is_signed(const struct rcc_lut *lut)
{
    int signs = 0;
    for (int i = 0; i < RCC_LUT_POINTS; i++)
        signs |= lut->tables[0][i] | lut->tables[1][i];
    return signs < 0;
}

/* Everything between the accumulator, or the input, and memory, in order. All zero passes values through. */
struct rcc_epilogue {
    bool has_bias;             /* a convolution on maps adds an f32 or an i32 for each filter */
    struct rcc_affine affine;  /* behind a convolution on maps, only its ReLU and limit */
    const struct rcc_lut *lut; /* never with a second operand */
    enum rcc_combine combine;
    bool ends_in_relu; /* only after a standalone add */
    struct rcc_requant requant;
};

static inline bool rcc_has_affine(const struct rcc_epilogue *epilogue)
{
    return epilogue->affine.adds || epilogue->affine.multiplies || epilogue->affine.relu;
}

/* What a task reads from its `columns` for each filter. */
static inline int64_t rcc_column_bytes(const struct rcc_epilogue *epilogue)
{
    return epilogue->requant.has_columns ? RCC_COLUMN_TABLE_BYTES : epilogue->has_bias ? 4 : 0;
}

/* Equal for epilogues that differ only in their numbers, and so rest on the same recipes and cost the same.
 */
static inline int64_t rcc_epilogue_signature(const struct rcc_epilogue *epilogue)
{
    const struct rcc_requant *requant = &epilogue->requant;
    return (requant->inner_limit != 0) << 13 | (requant->weight_zero || requant->output_zero) << 12 |
           (requant->input_zero != 0) << 11 | requant->clamps << 10 | epilogue->has_bias << 9 |
           epilogue->ends_in_relu << 8 | (int64_t)epilogue->combine << 5 |
           (epilogue->lut && epilogue->lut->minus_exp) << 4 | rcc_has_affine(epilogue) << 3 |
           (epilogue->lut != NULL) << 2 | requant->has_columns << 1 | (requant->multiplier != 0);
}

struct rcc_task {
    enum rcc_kind kind;
    enum rcc_dtype in, out;
    struct rcc_geometry geometry; /* of this tile alone, with its spare rows and channels */
    struct rcc_port a, c;
    struct rcc_place weights;
    int data_banks, weight_banks;
    bool data_reuse, weight_reuse;
    bool folds; /* a matmul whose cubes are one line, `span` pixels wide, under the vendor's register program
                 */
    bool takes_max; /* a pool; otherwise the average, in which padding counts */

    struct rcc_epilogue epilogue;
    struct rcc_port x;               /* behind a matmul always a cube */
    bool x_per_channel;              /* a stream over a cube only: x is n plain values */
    struct rcc_place columns;        /* the table of epilogue.requant, or the bias; of whole filter groups */
    bool loads_lut;                  /* otherwise an earlier task of its job has loaded the same tables */
    const struct rcc_lut *later_lut; /* what a task with no look-up loads */

    /* The rest changes no word. */
    const char *node;
    uint64_t recipes; /* a bit for each enum rcc_recipe that it rests on */
    int64_t first_row, first_k, first_col, valid_rows, valid_cols;
    double modelled_us;
};

/* Then every port has its map's width, and tiles are read and written in place: see maps.h. */
static inline bool rcc_is_on_maps(const struct rcc_task *task)
{
    return task->a.width != 0;
}

/* It reads a run of pixels as lines of a.width, and writes those c.width apart. */
static inline bool rcc_is_notched_copy(const struct rcc_task *task)
{
    return task->kind == RCC_KIND_STREAM && rcc_is_on_maps(task) && task->c.width > task->a.width;
}

/* Row-major features and folds run the vendor's register program instead. */
static inline bool rcc_runs_cube_program(const struct rcc_task *task)
{
    return task->a.form != RCC_FLAT && !task->folds;
}

/* A reuse bit needs this of a task and the one before it. */
static inline bool rcc_fills_cbuf_alike(const struct rcc_task *before, const struct rcc_task *task)
{
    return before->kind == RCC_KIND_CONV && task->kind == RCC_KIND_CONV && before->in == task->in &&
           !memcmp(&before->geometry, &task->geometry, sizeof task->geometry);
}

static inline bool rcc_reads_same_features(const struct rcc_task *before, const struct rcc_task *task)
{
    return rcc_same_place(before->a.at, task->a.at) && before->a.form == task->a.form &&
           before->a.span == task->a.span && before->a.width == task->a.width && before->folds == task->folds;
}

enum { RCC_MAX_TASK_READS = 4 };

/* The bytes that a task depends on, whether or not a reuse bit skips their fetch, and the bytes that it
 * writes. A column tile counts the rest of each of its lines but the last. */
struct rcc_footprint {
    struct rcc_region reads[RCC_MAX_TASK_READS];
    int read_count;
    struct rcc_region write;
};

struct rcc_footprint rcc_task_footprint(const struct rcc_task *task);

/* Elements in an atom. */
static inline int64_t rcc_lanes(enum rcc_dtype dtype)
{
    return RCC_ATOM_BYTES * 8 / rcc_dtypes[dtype].bits;
}

static inline int64_t rcc_npu_bytes(enum rcc_dtype dtype, int64_t elements)
{
    return elements * rcc_dtypes[dtype].bits / 8;
}

/* Weights come in blocks of a filter group by RCC_K_BLOCK, 1024 bytes for every type. */
enum { RCC_K_BLOCK = 32 };

static inline int64_t rcc_filter_group(enum rcc_dtype dtype)
{
    return 256 / rcc_dtypes[dtype].bits;
}

/* A convolution writes whole groups of this many channels, whatever it has filters for. */
static inline int64_t rcc_output_group(const struct rcc_geometry *geometry, enum rcc_dtype dtype)
{
    return rcc_filter_group(dtype) * (geometry->depthwise ? 2 : 1);
}

static inline int64_t rcc_written_channels(const struct rcc_geometry *geometry, enum rcc_dtype dtype)
{
    return rcc_round_up(geometry->filters, rcc_output_group(geometry, dtype));
}

/* In the convolution buffer, the last three atoms of a pixel take the room of four. */
static inline int64_t rcc_buffered_atoms(enum rcc_dtype dtype, int64_t channels)
{
    int64_t atoms = rcc_ceil_div(rcc_npu_bytes(dtype, channels), RCC_ATOM_BYTES);
    return atoms + (atoms % 4 == 3);
}

/* The channels that weights hold for each tap. Those past the input's hold the weights' zero point. */
static inline int64_t rcc_weight_channels(const struct rcc_geometry *geometry, enum rcc_dtype dtype)
{
    if (dtype != RCC_F16 && !geometry->depthwise)
        return rcc_round_up(geometry->channels, rcc_lanes(dtype));
    return rcc_buffered_atoms(dtype, geometry->channels) * rcc_lanes(dtype);
}

/* The elements of one filter. To the hardware, depthwise weights are a single filter. */
static inline int64_t rcc_filter_elements(const struct rcc_geometry *geometry, enum rcc_dtype dtype)
{
    return rcc_window_taps(&geometry->window) * rcc_weight_channels(geometry, dtype);
}

/* With an odd count of int8 filters, the first is a little off (boydjohnson/iree-rocket). */
static inline int64_t rcc_fetched_filters(const struct rcc_geometry *geometry, enum rcc_dtype dtype)
{
    return geometry->depthwise ? 1 : rcc_round_up(geometry->filters, dtype == RCC_I8 ? 2 : 1);
}

static inline int64_t rcc_weight_bytes(const struct rcc_geometry *geometry, enum rcc_dtype dtype)
{
    return rcc_npu_bytes(dtype, rcc_filter_elements(geometry, dtype) * rcc_fetched_filters(geometry, dtype));
}
