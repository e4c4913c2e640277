#include "ir/base/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "ir/base/fp16.h"
#include "ir/base/numbers.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "regcc needs a little-endian host");

const struct rcc_dtype_info rcc_dtypes[RCC_DTYPE_COUNT] = {
    [RCC_F16] = {"f16", 2, 16, true, 0, 0},
    [RCC_F32] = {"f32", 4, 32, true, 0, 0},
    [RCC_BF16] = {"bf16", 2, 16, true, 0, 0},
    [RCC_I4] = {"i4", 1, 4, false, -8, 7},
    [RCC_I8] = {"i8", 1, 8, false, INT8_MIN, INT8_MAX},
    [RCC_I16] = {"i16", 2, 16, false, INT16_MIN, INT16_MAX},
    [RCC_I32] = {"i32", 4, 32, false, INT32_MIN, INT32_MAX},
    [RCC_I64] = {"i64", 8, 64, false, INT64_MIN, INT64_MAX},
    [RCC_BOOL] = {"bool", 1, 8, false, 0, 1},
    [RCC_U8] = {"u8", 1, 8, false, 0, UINT8_MAX},
};

bool rcc_dtype_from_name(const char *name, enum rcc_dtype *out_dtype)
{
    for (int i = 0; i < RCC_DTYPE_COUNT; i++) {
        if (!strcasecmp(name, rcc_dtypes[i].name)) {
            *out_dtype = (enum rcc_dtype)i;
            return true;
        }
    }
    return false;
}

union element {
    uint16_t half;
    float f32;
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
};

static union element load(enum rcc_dtype dtype, const void *array, int64_t index)
{
    union element element = {.i64 = 0};
    size_t size = (size_t)rcc_dtypes[dtype].size;
    memcpy(&element, (const char *)array + index * (int64_t)size, size);
    return element;
}

static void store(enum rcc_dtype dtype, void *array, int64_t index, union element element)
{
    size_t size = (size_t)rcc_dtypes[dtype].size;
    memcpy((char *)array + index * (int64_t)size, &element, size);
}

static int64_t truncate_saturating(double value)
{
    if (isnan(value))
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

static double float_value(enum rcc_dtype dtype, union element element)
{
    return dtype == RCC_F16    ? rcc_f16_to_f32(element.half)
           : dtype == RCC_BF16 ? rcc_bf16_to_f32(element.half)
                               : element.f32;
}

static int64_t integer_value(enum rcc_dtype dtype, union element element)
{
    switch (dtype) {
    case RCC_I16:
        return element.i16;
    case RCC_I32:
        return element.i32;
    case RCC_I64:
        return element.i64;
    case RCC_BOOL:
        return element.i8 != 0;
    case RCC_U8:
        return element.u8;
    default:
        return element.i8;
    }
}

double rcc_load_real(enum rcc_dtype dtype, const void *array, int64_t index)
{
    union element element = load(dtype, array, index);
    return rcc_dtypes[dtype].is_float ? float_value(dtype, element) : (double)integer_value(dtype, element);
}

int64_t rcc_load_integer(enum rcc_dtype dtype, const void *array, int64_t index)
{
    union element element = load(dtype, array, index);
    return rcc_dtypes[dtype].is_float ? truncate_saturating(float_value(dtype, element))
                                      : integer_value(dtype, element);
}

static union element from_real(enum rcc_dtype dtype, double value)
{
    if (dtype == RCC_F32)
        return (union element){.f32 = (float)value};
    float narrow = rcc_f64_to_f32_odd(value);
    return (union element){.half = dtype == RCC_F16 ? rcc_f32_to_f16(narrow) : rcc_f32_to_bf16(narrow)};
}

static union element from_integer(enum rcc_dtype dtype, int64_t value)
{
    const struct rcc_dtype_info *info = &rcc_dtypes[dtype];
    return (union element){.i64 = dtype == RCC_BOOL ? value != 0
                                                    : rcc_max(info->min, rcc_min(info->max, value))};
}

void rcc_store_real(enum rcc_dtype dtype, void *array, int64_t index, double value)
{
    if (rcc_dtypes[dtype].is_float)
        store(dtype, array, index, from_real(dtype, value));
    else
        store(dtype, array, index,
              from_integer(dtype, dtype == RCC_BOOL ? value != 0 : truncate_saturating(value)));
}

void rcc_store_integer(enum rcc_dtype dtype, void *array, int64_t index, int64_t value)
{
    store(dtype, array, index,
          rcc_dtypes[dtype].is_float ? from_real(dtype, (double)value) : from_integer(dtype, value));
}

double rcc_round_to(enum rcc_dtype dtype, double value)
{
    union element element;
    rcc_store_real(dtype, &element, 0, value);
    return rcc_load_real(dtype, &element, 0);
}

int64_t rcc_shape_elements(const struct rcc_shape *shape)
{
    int64_t elements = 1;
    for (int i = 0; i < shape->rank; i++)
        elements *= shape->dims[i];
    return elements;
}

bool rcc_shape_equal(const struct rcc_shape *a, const struct rcc_shape *b)
{
    return a->rank == b->rank && !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]);
}

struct rcc_type_text rcc_type_text(enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    struct rcc_type_text out;
    int length = snprintf(out.text, sizeof out.text, "%s[", rcc_dtypes[dtype].name);
    for (int i = 0; i < shape->rank; i++)
        length += snprintf(out.text + length, sizeof out.text - (size_t)length, i ? ", %" PRId64 : "%" PRId64,
                           shape->dims[i]);
    snprintf(out.text + length, sizeof out.text - (size_t)length, "]");
    return out;
}

int64_t rcc_batch_count(const struct rcc_shape *shape)
{
    return rcc_shape_elements(shape) / rcc_last_dim(shape, 1) / rcc_last_dim(shape, 2);
}

struct rcc_shape rcc_matrix_shape(int64_t rows, int64_t cols)
{
    return (struct rcc_shape){2, {rows, cols}};
}

struct rcc_shape rcc_with_matrix(const struct rcc_shape *shape, int64_t rows, int64_t cols)
{
    struct rcc_shape result = *shape;
    result.dims[result.rank - 2] = rows;
    result.dims[result.rank - 1] = cols;
    return result;
}
