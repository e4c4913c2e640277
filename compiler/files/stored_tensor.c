#include "compiler/files/stored_tensor.h"

#include <inttypes.h>

#include "ir/base/fp16.h"
#include "ir/base/numbers.h"

bool rcc_stored_is_float(const struct rcc_stored_tensor *stored)
{
    return stored->kind == RCC_STORED_FLOAT || stored->kind == RCC_STORED_BFLOAT;
}

static const char *element_name(struct rcc_arena *arena, const struct rcc_stored_tensor *stored)
{
    static const char *const prefixes[] = {"f", "bf", "i", "u"};
    if (stored->kind == RCC_STORED_BOOL)
        return "bool";
    return rcc_format(arena, "%s%d", prefixes[stored->kind], 8 * stored->size);
}

bool rcc_stored_dtype(const struct rcc_stored_tensor *stored, enum rcc_dtype *out_dtype)
{
    static const struct {
        enum rcc_stored_kind kind;
        enum rcc_dtype dtype;
    } types[] = {
        {RCC_STORED_FLOAT, RCC_F16},  {RCC_STORED_FLOAT, RCC_F32},  {RCC_STORED_BFLOAT, RCC_BF16},
        {RCC_STORED_SIGNED, RCC_I8},  {RCC_STORED_SIGNED, RCC_I16}, {RCC_STORED_SIGNED, RCC_I32},
        {RCC_STORED_SIGNED, RCC_I64}, {RCC_STORED_BOOL, RCC_BOOL},  {RCC_STORED_UNSIGNED, RCC_U8},
    };
    for (size_t i = 0; i < RCC_COUNT(types); i++) {
        if (types[i].kind == stored->kind && rcc_dtypes[types[i].dtype].size == stored->size) {
            *out_dtype = types[i].dtype;
            return true;
        }
    }
    return false;
}

enum rcc_dtype rcc_stored_nearest_dtype(const struct rcc_stored_tensor *stored)
{
    enum rcc_dtype dtype;
    if (rcc_stored_dtype(stored, &dtype))
        return dtype;
    if (rcc_stored_is_float(stored))
        return RCC_F32;
    return stored->size == 2 ? RCC_I32 : RCC_I64;
}

const char *rcc_stored_text(struct rcc_arena *arena, const struct rcc_stored_tensor *stored)
{
    struct rcc_type_text type = rcc_type_text(RCC_I8, &stored->shape);
    return rcc_format(arena, "%s%s", element_name(arena, stored), strchr(type.text, '['));
}

bool rcc_stored_bytes(const struct rcc_stored_tensor *stored, int64_t *out_bytes)
{
    *out_bytes = stored->size;
    for (int i = 0; i < stored->shape.rank; i++)
        if (__builtin_mul_overflow(*out_bytes, stored->shape.dims[i], out_bytes))
            return false;
    return true;
}

/* The place in the row-major order of the element that the file keeps at `position`. */
static int64_t index_of(const struct rcc_stored_tensor *stored, int64_t position)
{
    if (!stored->column_major)
        return position;
    int64_t index = 0;
    for (int axis = 0; axis < stored->shape.rank; axis++) {
        index = index * stored->shape.dims[axis] + position % stored->shape.dims[axis];
        position /= stored->shape.dims[axis];
    }
    return index;
}

enum { WINDOW_BYTES = 32768 };

/* Up to WINDOW_BYTES of the elements from `position` on, as a tensor of one axis in `buffer`. The functions
 * that take an index read such windows. */
static struct rcc_stored_tensor window_at(const struct rcc_stored_tensor *stored, int64_t position,
                                          uint8_t *buffer)
{
    struct rcc_stored_tensor window = *stored;
    int64_t count = rcc_min(WINDOW_BYTES / stored->size, rcc_shape_elements(&stored->shape) - position);
    window.shape = (struct rcc_shape){1, {count}};
    window.elements = (struct rcc_extent){.size = (uint64_t)(count * stored->size), .data = buffer};
    rcc_read_bytes(&stored->elements, (uint64_t)(position * stored->size), window.elements.size, buffer);
    return window;
}

static uint64_t bits_at(const struct rcc_stored_tensor *stored, int64_t index)
{
    uint64_t bits = 0;
    memcpy(&bits, stored->elements.data + index * stored->size, (size_t)stored->size);
    return stored->big_endian ? __builtin_bswap64(bits) >> (64 - 8 * stored->size) : bits;
}

static double real_at(const struct rcc_stored_tensor *stored, int64_t index)
{
    uint64_t bits = bits_at(stored, index);
    enum rcc_dtype dtype;
    if (rcc_stored_dtype(stored, &dtype))
        return rcc_load_real(dtype, &bits, 0);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static __int128 integer_at(const struct rcc_stored_tensor *stored, int64_t index)
{
    uint64_t bits = bits_at(stored, index);
    int spare = 64 - 8 * stored->size;
    if (stored->kind == RCC_STORED_SIGNED)
        return (int64_t)(bits << spare) >> spare;
    return stored->kind == RCC_STORED_BOOL ? bits != 0 : bits;
}

static bool element_fits(const struct rcc_stored_tensor *stored, int64_t index, enum rcc_dtype dtype)
{
    if (rcc_dtypes[dtype].is_float) {
        double value = real_at(stored, index);
        return fabs(value) <= RCC_F16_MAX || !isfinite(value) || isfinite(rcc_round_to(dtype, value));
    }
    __int128 value = integer_at(stored, index);
    return value >= rcc_dtypes[dtype].min && value <= rcc_dtypes[dtype].max;
}

static bool report_misfit(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                          const struct rcc_stored_tensor *stored, int64_t index, int64_t place,
                          enum rcc_dtype dtype)
{
    const struct rcc_dtype_info *info = &rcc_dtypes[dtype];
    const char *value;
    if (info->is_float)
        value = rcc_format(&ctx->arena, "%g", real_at(stored, index));
    else if (stored->kind == RCC_STORED_SIGNED)
        value = rcc_format(&ctx->arena, "%" PRId64, (int64_t)integer_at(stored, index));
    else
        value = rcc_format(&ctx->arena, "%" PRIu64, (uint64_t)integer_at(stored, index));
    rcc_error(ctx, blame, "%s: element %" PRId64 " of '%s' is %s, which does not fit %s", subject, place,
              stored->path, value, info->name);
    if (!info->is_float)
        return rcc_hint(ctx, "%s holds %" PRId64 " to %" PRId64 "; declare a wider type", info->name,
                        info->min, info->max);
    return rcc_hint(ctx, "%s",
                    dtype == RCC_F16 ? "f16 ends at 65504; scale or clip the tensor, or declare it f32"
                                     : "scale or clip the tensor");
}

enum { SCAN_BLOCK = 256 };

static bool is_finite_above_f16(uint32_t bits)
{
    const uint32_t f16_max = 0x477fe000, infinity = 0x7f800000;
    return (bits & 0x7fffffff) - f16_max < infinity - f16_max;
}

/* A vectorised first look at SCAN_BLOCK elements in the host's layout, for the conversions that large models
 * make. False means that all of them fit. */
static bool block_needs_look(enum rcc_dtype from, const uint8_t *block, enum rcc_dtype to)
{
    uint32_t found = 0;
    if (from == RCC_F32) {
        for (size_t i = 0; i < SCAN_BLOCK; i++) {
            uint32_t bits;
            memcpy(&bits, block + 4 * i, sizeof bits);
            found |= is_finite_above_f16(bits);
        }
    } else if (from == RCC_BF16) {
        for (size_t i = 0; i < SCAN_BLOCK; i++) {
            uint16_t bits;
            memcpy(&bits, block + 2 * i, sizeof bits);
            found |= is_finite_above_f16((uint32_t)bits << 16);
        }
    } else if (from == RCC_I8 && to == RCC_I4) {
        for (size_t i = 0; i < SCAN_BLOCK; i++)
            found |= (block[i] + 8U) & 0xf0;
    } else {
        return true;
    }
    return found;
}

static bool always_fits(enum rcc_dtype from, enum rcc_dtype to)
{
    if (rcc_dtypes[to].is_float)
        return from == to || from == RCC_F16 || to == RCC_F32;
    return rcc_dtypes[from].min >= rcc_dtypes[to].min && rcc_dtypes[from].max <= rcc_dtypes[to].max;
}

/* The first element of a window in the host's layout that does not fit, or -1. */
static int64_t find_misfit(const struct rcc_stored_tensor *stored, enum rcc_dtype from, enum rcc_dtype to)
{
    int64_t count = rcc_shape_elements(&stored->shape);
    for (int64_t start = 0; start < count; start += SCAN_BLOCK) {
        int64_t end = rcc_min(start + SCAN_BLOCK, count);
        if (end - start == SCAN_BLOCK &&
            !block_needs_look(from, stored->elements.data + start * stored->size, to))
            continue;
        for (int64_t i = start; i < end; i++)
            if (!element_fits(stored, i, to))
                return i;
    }
    return -1;
}

void rcc_warn_if_largest_vanishes(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                                  double largest, enum rcc_dtype dtype)
{
    if (largest == 0 || rcc_round_to(dtype, largest) != 0)
        return;
    rcc_warning(ctx, blame, "%s: its largest magnitude, %g, is too small for %s, so every value is 0",
                subject, largest, rcc_dtypes[dtype].name);
    rcc_hint(ctx, "%s", dtype == RCC_F16 ? "scale the tensor, or declare it f32" : "scale the tensor");
}

void rcc_warn_if_all_vanish(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                            const struct rcc_stored_tensor *stored, enum rcc_dtype dtype)
{
    enum rcc_dtype from;
    if (!rcc_stored_is_float(stored) || (rcc_stored_dtype(stored, &from) && always_fits(from, dtype)))
        return;
    double largest = 0;
    for (int64_t position = 0, count = rcc_shape_elements(&stored->shape); position < count;) {
        uint8_t buffer[WINDOW_BYTES];
        struct rcc_stored_tensor window = window_at(stored, position, buffer);
        for (int64_t i = 0; i < window.shape.dims[0]; i++, position++) {
            double size = bits_at(&window, i) ? fabs(real_at(&window, i)) : 0;
            if (size <= largest)
                continue;
            if (rcc_round_to(dtype, size) != 0)
                return;
            largest = size;
        }
    }
    rcc_warn_if_largest_vanishes(ctx, blame, subject, largest, dtype);
}

/* Puts the window at `position` into `tensor`, and returns its first element that does not fit, or -1. */
static int64_t copy_elements(const struct rcc_stored_tensor *stored, const struct rcc_stored_tensor *window,
                             int64_t position, const struct rcc_tensor *tensor)
{
    for (int64_t i = 0; i < window->shape.dims[0]; i++) {
        if (!element_fits(window, i, tensor->dtype))
            return i;
        int64_t index = index_of(stored, position + i);
        if (rcc_dtypes[tensor->dtype].is_float)
            rcc_store_real(tensor->dtype, tensor->data, index, real_at(window, i));
        else
            rcc_store_integer(tensor->dtype, tensor->data, index, (int64_t)integer_at(window, i));
    }
    return -1;
}

struct rcc_constant *rcc_stored_to_constant(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                                            const struct rcc_stored_tensor *stored, enum rcc_dtype dtype)
{
    int64_t count = rcc_shape_elements(&stored->shape);
    struct rcc_tensor tensor = {.shape = stored->shape, .data = (void *)stored->elements.data};
    bool stays = !stored->big_endian && !stored->column_major && rcc_stored_dtype(stored, &tensor.dtype);
    if (!stays) {
        tensor.dtype = dtype;
        tensor.data = rcc_alloc(&ctx->arena, (size_t)count, (size_t)rcc_dtypes[dtype].size);
    }
    for (int64_t position = stays && always_fits(tensor.dtype, dtype) ? count : 0; position < count;) {
        uint8_t buffer[WINDOW_BYTES];
        struct rcc_stored_tensor window = window_at(stored, position, buffer);
        int64_t misfit = stays ? find_misfit(&window, tensor.dtype, dtype)
                               : copy_elements(stored, &window, position, &tensor);
        if (misfit >= 0) {
            report_misfit(ctx, blame, subject, &window, misfit, index_of(stored, position + misfit), dtype);
            return NULL;
        }
        position += window.shape.dims[0];
    }
    if (tensor.dtype == RCC_I8 && dtype == RCC_I4)
        tensor.dtype = RCC_I4;
    struct rcc_constant *constant = rcc_constant_of_tensor(&ctx->arena, &tensor);
    constant->dtype = dtype;
    if (stays)
        constant->in_file = stored->elements;
    if (stored->elements.size <= RCC_ONE_READ_BYTES)
        rcc_constant_hold(&ctx->arena, constant);
    return constant;
}
