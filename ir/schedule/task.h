/* One NPU task, fully decided. The emitter turns it into words. */
#pragma once

#include "ir/base/dtype.h"
#include "ir/base/layout.h"

struct rcc_place {
    uint32_t buffer;
    int64_t offset; /* bytes */
};

enum rcc_form {
    RCC_FLAT, /* row-major; `span` is the row pitch in elements */
    RCC_CUBE, /* [columns / lanes][span][lanes], with rows as lines; `span` is normally the task's m */
    RCC_FOLD, /* the same memory, with rows along the width */
};

/* Where a tile lies. `at` is its first element. */
struct rcc_port {
    struct rcc_place at;
    enum rcc_form form;
    int64_t span;
};

enum rcc_task_kind {
    RCC_TASK_MATMUL, /* c[m, n] = a[m, k] x weights[n, k], through the output stage */
    RCC_TASK_STREAM, /* the output stage alone, over an m by n tile that is contiguous and laid out alike at
                        each port */
};

/* What the EW stage does with the second operand x. */
enum rcc_combine { RCC_ALONE, RCC_PLUS_X, RCC_MINUS_X, RCC_TIMES_X, RCC_OVER_X, RCC_MAX_X, RCC_MIN_X };

/* The BS stage on floats: min(relu((v + addend) * multiplier), limit), each part only if it is switched on.
 */
struct rcc_affine {
    bool adds, multiplies, relu, limits; /* `limits` needs `relu` */
    float addend, multiplier, limit;     /* the multiplier is an fp16 value */
};

/* Integer narrowing: saturate(round_half_even(v * multiplier / 2^shift)). All zero means a scale of one. */
struct rcc_requant {
    int32_t multiplier, shift;
};

/* Everything between the accumulator, or the input, and memory. All zero passes values through. */
struct rcc_output_stage {
    struct rcc_affine affine;
    enum rcc_combine combine;
    struct rcc_requant requant;
};

static inline bool rcc_has_affine(const struct rcc_output_stage *stage)
{
    return stage->affine.adds || stage->affine.multiplies || stage->affine.relu;
}

/* Equal for stages that differ only in their numbers, and so rest on the same recipes and cost the same. */
static inline int64_t rcc_stage_signature(const struct rcc_output_stage *stage)
{
    return 4 * (int64_t)stage->combine + 2 * (int64_t)rcc_has_affine(stage) +
           (stage->requant.multiplier != 0);
}

struct rcc_task {
    enum rcc_task_kind kind;
    enum rcc_dtype in, out;
    int64_t m, k, n; /* with padding */
    struct rcc_port a, c;
    struct rcc_place weights;
    int data_banks, weight_banks;
    bool data_reuse, weight_reuse;

    struct rcc_output_stage stage;
    struct rcc_port x;  /* behind a matmul always a cube */
    bool x_per_channel; /* a stream over a cube only: x is n plain values */

    /* The rest changes no word. */
    const char *node;
    uint64_t recipes; /* a bit for each enum rcc_recipe that it rests on */
    int64_t first_row, first_k, first_col, valid_rows, valid_cols;
    double modelled_us;
};

enum { RCC_MAX_TASK_READS = 4 };

/* The bytes that a task depends on, whether or not a reuse bit skips their fetch, and the bytes that it
 * writes. */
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

/* Weights come in blocks of a kernel group by RCC_K_BLOCK, 1024 bytes for every type. */
enum { RCC_K_BLOCK = 32 };

static inline int64_t rcc_kernel_group(enum rcc_dtype dtype)
{
    return 256 / rcc_dtypes[dtype].bits;
}
