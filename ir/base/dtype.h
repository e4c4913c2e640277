/* Element types and shapes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bundles store these numbers: only append. */
enum rcc_dtype {
    RCC_F16,
    RCC_F32,
    RCC_BF16,
    RCC_I4,
    RCC_I8,
    RCC_I16,
    RCC_I32,
    RCC_I64,
    RCC_BOOL,
    RCC_U8,
    RCC_DTYPE_COUNT
};

struct rcc_dtype_info {
    const char *name;
    int size; /* bytes in a plain array, where i4 takes a whole byte; only the NPU's layouts pack it */
    int bits; /* in the NPU's layouts */
    bool is_float;
    int64_t min, max; /* of an integer type */
};

extern const struct rcc_dtype_info rcc_dtypes[RCC_DTYPE_COUNT];

/* Ignores letter case. */
bool rcc_dtype_from_name(const char *name, enum rcc_dtype *out_dtype);

/* Element `index` of a plain array, which need not be aligned. */
double rcc_load_real(enum rcc_dtype dtype, const void *array, int64_t index);
/* Exact for integer types. A float is rounded toward zero and saturated; NaN gives 0. */
int64_t rcc_load_integer(enum rcc_dtype dtype, const void *array, int64_t index);
/* Float types round to nearest even; integer types round toward zero and saturate; bool is value != 0. */
void rcc_store_real(enum rcc_dtype dtype, void *array, int64_t index, double value);
void rcc_store_integer(enum rcc_dtype dtype, void *array, int64_t index, int64_t value);
/* What `value` becomes when stored as `dtype`. */
double rcc_round_to(enum rcc_dtype dtype, double value);

enum { RCC_MAX_RANK = 8 };

struct rcc_shape {
    int rank;
    int64_t dims[RCC_MAX_RANK];
};

int64_t rcc_shape_elements(const struct rcc_shape *shape);
bool rcc_shape_equal(const struct rcc_shape *a, const struct rcc_shape *b);

/* Dimension `back` from the end: 1 is the columns and 2 the rows. */
static inline int64_t rcc_last_dim(const struct rcc_shape *shape, int back)
{
    return back <= shape->rank ? shape->dims[shape->rank - back] : 1;
}

/* The product of all dimensions but the last two. */
int64_t rcc_batch_count(const struct rcc_shape *shape);
struct rcc_shape rcc_matrix_shape(int64_t rows, int64_t cols);
/* `shape` with other rows and columns. */
struct rcc_shape rcc_with_matrix(const struct rcc_shape *shape, int64_t rows, int64_t cols);

struct rcc_type_text {
    char text[8 + 22 * RCC_MAX_RANK];
};

/* As in "f16[16, 256]". Use: printf("%s", rcc_type_text(dtype, &shape).text). */
struct rcc_type_text rcc_type_text(enum rcc_dtype dtype, const struct rcc_shape *shape);
