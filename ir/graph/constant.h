/* Constant tensors. Their values are read on demand, so that weights stream from their files. */
#pragma once

#include "ir/base/arena.h"
#include "ir/base/dtype.h"
#include "ir/base/input_file.h"
#include "ir/base/map.h"

/* A plain row-major array. */
struct rcc_tensor {
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    void *data;
};

/* Element i of the row-major order has the factor values[i / stride % count]. A scalar has a count of 1. */
struct rcc_factors {
    const double *values;
    int64_t count, stride;
};

/* Only passes make scaled, joined and quantized constants, and no graph file can spell one. */
enum rcc_constant_kind {
    RCC_CONSTANT_ARRAY,
    RCC_CONSTANT_RANDOM,
    RCC_CONSTANT_SCALED,
    RCC_CONSTANT_JOINED,
    RCC_CONSTANT_QUANTIZED
};

/* A joined constant is lines of equal length. Each part fills elements [first, first + length) of every line,
 * and zeros fill the rest up to `end`. */
struct rcc_constant_part {
    const struct rcc_constant *source;
    int64_t first, length, end;
};

struct rcc_constant {
    enum rcc_constant_kind kind;
    enum rcc_dtype dtype; /* declared: reading rounds each value to it */
    struct rcc_shape shape;

    enum rcc_dtype stored_dtype; /* of `data`, which is row-major and need not be aligned */
    const void *data;            /* NULL if the elements are `in_file` */
    struct rcc_extent in_file;
    const char *path, *key; /* where `data` came from, for printing; NULL for literal values */

    uint64_t seed; /* random: the same values on every host */
    double scale;

    const struct rcc_constant *source; /* scaled and quantized: its values times `factors` */
    struct rcc_factors factors;

    const struct rcc_constant_part *parts; /* joined */
    size_t part_count;
};

/* These read elements first, first + step, .. of the row-major order. They are safe on several threads. */
void rcc_constant_read_floats(const struct rcc_constant *constant, int64_t first, int64_t step, int64_t count,
                              float *out);
void rcc_constant_read_integers(const struct rcc_constant *constant, int64_t first, int64_t step,
                                int64_t count, int64_t *out);
/* The same as a plain array of `dtype`, converted as rcc_store_real does. Weights are packed through this. */
void rcc_constant_read_as(const struct rcc_constant *constant, int64_t first, int64_t step, int64_t count,
                          enum rcc_dtype dtype, void *out);

/* Serves a pass through a constant in order from long reads, as each read of a file is a system call. */
struct rcc_read_ahead {
    const struct rcc_constant *constant;
    int64_t next, first, end; /* where the last request ended, and the elements held */
    float values[8192];
};

void rcc_start_read_ahead(struct rcc_read_ahead *ahead, const struct rcc_constant *constant);
void rcc_read_ahead_floats(struct rcc_read_ahead *ahead, int64_t first, int64_t count, float *out);

/* A constant over `tensor->data`, which must outlive it. */
struct rcc_constant *rcc_constant_of_tensor(struct rcc_arena *arena, const struct rcc_tensor *tensor);
/* Brings the elements of an array into memory, if they are in a file. */
void rcc_constant_hold(struct rcc_arena *arena, struct rcc_constant *constant);
/* A constant of rank 0. */
struct rcc_constant *rcc_constant_scalar(struct rcc_arena *arena, enum rcc_dtype dtype, double value);
/* Both types are floats. However often a constant is scaled, only the last result is rounded to its type. */
struct rcc_constant *rcc_constant_scaled(struct rcc_arena *arena, const struct rcc_constant *source,
                                         struct rcc_factors factors, enum rcc_dtype dtype);
/* The i8 values nearest to a float source times `factors`. Those products must be finite and about within
 * the range of i8; they saturate at -127 and 127. */
struct rcc_constant *rcc_constant_quantized(struct rcc_arena *arena, const struct rcc_constant *source,
                                            struct rcc_factors factors);
/* The sources side by side along `axis`, each with spare zeros there up to a multiple of `multiple`. They
 * have one type, and differ in no other dimension. */
struct rcc_constant *rcc_constant_joined(struct rcc_arena *arena, const struct rcc_constant *const *sources,
                                         size_t count, int axis, int64_t multiple);

/* The first constant put in `known` that is the same as this one. A file's tensor is known by its origin, so
 * that weights are not read just to be compared. */
const struct rcc_constant *rcc_constant_intern(struct rcc_arena *arena, struct rcc_map *known,
                                               const struct rcc_constant *constant);
