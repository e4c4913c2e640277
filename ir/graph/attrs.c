#include "ir/graph/attrs.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "ir/base/numbers.h"

#define ATTR(op_id, text, kind_id, field, ...)                                                       \
    {                                                                                                \
        .op = RCC_OP_##op_id, .kind = RCC_ATTR_##kind_id, .name = (text),                            \
        .offset = offsetof(struct rcc_attrs, field), .size = sizeof(((struct rcc_attrs *)0)->field), \
        __VA_ARGS__                                                                                  \
    }

static const char *const resize_modes[] = {"nearest", "linear", "cubic", NULL};
static const char *const coordinate_rules[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const merges[] = {"replace", "add", "mul", "max", "min", NULL};
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};

/* The rows of one op stand together. */
static const struct rcc_attr_info table[] = {
    ATTR(MATMUL, "out", DTYPE, dtype, .preset = 0),
    ATTR(MATMUL, "zero", INTEGER, zero, .preset = 0),
    ATTR(ATTENTION, "scale", REAL, scale, .preset = 0),
    ATTR(ATTENTION, "causal", BOOL, causal, .preset = false),
    ATTR(LEAKY_RELU, "alpha", REAL, alpha, .preset = 0.01),
    ATTR(CLIP, "min", REAL, min, .preset = -INFINITY),
    ATTR(CLIP, "max", REAL, max, .preset = INFINITY),
    ATTR(GELU, "approximate", GELU_FORM, tanh_form, .preset = false),
    ATTR(ELU, "alpha", REAL, alpha, .preset = 1),
    ATTR(HARDSIGMOID, "alpha", REAL, alpha, .preset = 1.0 / 6),
    ATTR(HARDSIGMOID, "beta", REAL, beta, .preset = 0.5),
    ATTR(SOFTMAX, "axis", AXIS, axis, .preset = -1),
    ATTR(RMSNORM, "eps", REAL, eps, .preset = 1e-5),
    ATTR(LAYERNORM, "eps", REAL, eps, .preset = 1e-5),
    ATTR(REDUCE_SUM, "axis", AXIS, axis, .preset = -1),
    ATTR(REDUCE_SUM, "keepdims", BOOL, keepdims, .preset = false),
    ATTR(REDUCE_MEAN, "axis", AXIS, axis, .preset = -1),
    ATTR(REDUCE_MEAN, "keepdims", BOOL, keepdims, .preset = false),
    ATTR(REDUCE_MAX, "axis", AXIS, axis, .preset = -1),
    ATTR(REDUCE_MAX, "keepdims", BOOL, keepdims, .preset = false),
    ATTR(ARGMAX, "axis", AXIS, axis, .preset = -1),
    ATTR(ARGMAX, "keepdims", BOOL, keepdims, .preset = false),
    ATTR(EXPAND, "shape", SHAPE, shape, .required = true),
    ATTR(RESHAPE, "shape", SHAPE, shape, .required = true),
    ATTR(TRANSPOSE, "perm", PERM, perm, .preset = 0),
    ATTR(SLICE, "axis", AXIS, axis, .preset = 0),
    ATTR(SLICE, "start", INTEGER, start, .preset = (double)RCC_SLICE_OPEN),
    ATTR(SLICE, "end", INTEGER, end, .preset = (double)RCC_SLICE_OPEN),
    ATTR(SLICE, "step", INTEGER, step, .preset = 1),
    ATTR(CONCAT, "axis", AXIS, axis, .preset = 0),
    ATTR(GATHER, "axis", AXIS, axis, .preset = 0),
    ATTR(CAST, "to", DTYPE, dtype, .required = true),
    ATTR(QUANTIZE, "finite", BOOL, finite, .preset = false),
    ATTR(REQUANTIZE, "zero", INTEGER, zero, .preset = 0),
    ATTR(REQUANTIZE, "out_zero", INTEGER, out_zero, .preset = 0),
    ATTR(REQUANTIZE, "min", REAL, min, .preset = INT8_MIN),
    ATTR(REQUANTIZE, "max", REAL, max, .preset = INT8_MAX),
    ATTR(INT_ADD, "gain", REAL, gain, .preset = 1),
    ATTR(INT_ADD, "other_gain", REAL, other_gain, .preset = 1),
    ATTR(INT_ADD, "zero", INTEGER, zero, .preset = 0),
    ATTR(INT_ADD, "other_zero", INTEGER, other_zero, .preset = 0),
    ATTR(INT_ADD, "out_zero", INTEGER, out_zero, .preset = 0),
    ATTR(INT_ADD, "min", REAL, min, .preset = INT8_MIN),
    ATTR(INT_ADD, "max", REAL, max, .preset = INT8_MAX),
    ATTR(INT_MUL, "gain", REAL, gain, .preset = 1),
    ATTR(INT_MUL, "zero", INTEGER, zero, .preset = 0),
    ATTR(INT_MUL, "other_zero", INTEGER, other_zero, .preset = 0),
    ATTR(INT_MUL, "out_zero", INTEGER, out_zero, .preset = 0),
    ATTR(INT_MUL, "min", REAL, min, .preset = INT8_MIN),
    ATTR(INT_MUL, "max", REAL, max, .preset = INT8_MAX),
    ATTR(MAX_POOL, "kernel", WINDOW, window.size, .required = true),
    ATTR(MAX_POOL, "stride", WINDOW, window.stride, .preset = 0),
    ATTR(MAX_POOL, "pad", PADDING, window.pad, .preset = 0),
    ATTR(AVG_POOL, "kernel", WINDOW, window.size, .required = true),
    ATTR(AVG_POOL, "stride", WINDOW, window.stride, .preset = 0),
    ATTR(AVG_POOL, "pad", PADDING, window.pad, .preset = 0),
    ATTR(RESIZE, "size", WINDOW, resize.size, .required = true),
    ATTR(RESIZE, "mode", CHOICE, resize.mode, .choices = resize_modes),
    ATTR(RESIZE, "coordinates", CHOICE, resize.coordinates, .choices = coordinate_rules),
    ATTR(RESIZE, "rounding", CHOICE, resize.rounding, .choices = roundings),
    ATTR(RESIZE, "scales", REALS, resize.scale, .preset = 0),
    ATTR(RESIZE, "roi", REALS, resize.roi, .preset = 0),
    ATTR(RESIZE, "cubic_a", REAL, resize.cubic_a, .preset = -0.75),
    ATTR(RESIZE, "exclude_outside", BOOL, resize.exclude_outside, .preset = false),
    ATTR(RESIZE, "antialias", BOOL, resize.antialias, .preset = false),
    ATTR(CONV, "stride", WINDOW, window.stride, .preset = 1),
    ATTR(CONV, "pad", PADDING, window.pad, .preset = 0),
    ATTR(CONV, "dilation", WINDOW, window.dilation, .preset = 1),
    ATTR(CONV, "groups", INTEGER, groups, .preset = 1),
    ATTR(CONV, "zero", INTEGER, zero, .preset = 0),
    ATTR(CONV_TRANSPOSE, "stride", WINDOW, window.stride, .preset = 1),
    ATTR(CONV_TRANSPOSE, "pad", PADDING, window.pad, .preset = 0),
    ATTR(CONV_TRANSPOSE, "output_pad", MARGIN, output_pad, .preset = 0),
    ATTR(CONV_TRANSPOSE, "dilation", WINDOW, window.dilation, .preset = 1),
    ATTR(CONV_TRANSPOSE, "groups", INTEGER, groups, .preset = 1),
    ATTR(UPDATE, "axis", AXIS, axis, .preset = 0),
    ATTR(UPDATE, "length", INTEGER, end, .preset = (double)RCC_SLICE_OPEN),
    ATTR(WORD, "op", WORD, word, .required = true),
    ATTR(TOP_PLACES, "axis", AXIS, axis, .preset = -1),
    ATTR(TOP_PLACES, "count", INTEGER, end, .required = true),
    ATTR(SUPPRESS, "count", INTEGER, end, .required = true),
    ATTR(SCATTER, "axis", AXIS, axis, .preset = 0),
    ATTR(SCATTER, "merge", CHOICE, merge, .choices = merges),
};

const struct rcc_attr_info *rcc_attrs_of(enum rcc_op op, size_t *out_count)
{
    size_t first = 0;
    while (first < RCC_COUNT(table) && table[first].op != op)
        first++;
    size_t end = first;
    while (end < RCC_COUNT(table) && table[end].op == op)
        end++;
    *out_count = end - first;
    return table + first;
}

bool rcc_literal_is_number(const struct rcc_literal *literal)
{
    return literal->kind == RCC_LITERAL_INTEGER || literal->kind == RCC_LITERAL_REAL;
}

double rcc_literal_real(const struct rcc_literal *literal)
{
    return literal->kind == RCC_LITERAL_REAL ? literal->real : (double)literal->integer;
}

bool rcc_literal_whole(const struct rcc_literal *literal, int64_t *out_value)
{
    if (literal->kind == RCC_LITERAL_INTEGER)
        *out_value = literal->integer;
    else if (literal->kind == RCC_LITERAL_REAL && fabs(literal->real) < 0x1p53 &&
             literal->real == trunc(literal->real))
        *out_value = (int64_t)literal->real;
    else
        return false;
    return true;
}

static void *field_in(struct rcc_attrs *attrs, const struct rcc_attr_info *attr)
{
    return (char *)attrs + attr->offset;
}

static const void *field_of(const struct rcc_attrs *attrs, const struct rcc_attr_info *attr)
{
    return (const char *)attrs + attr->offset;
}

static void preset(const struct rcc_attr_info *attr, void *field)
{
    if (attr->kind == RCC_ATTR_AXIS)
        *(int *)field = (int)attr->preset;
    else if (attr->kind == RCC_ATTR_INTEGER)
        *(int64_t *)field = (int64_t)attr->preset;
    else if (attr->kind == RCC_ATTR_REAL)
        *(double *)field = attr->preset;
    else if (attr->kind == RCC_ATTR_BOOL)
        *(bool *)field = attr->preset != 0;
    else if (attr->kind == RCC_ATTR_WINDOW)
        ((int64_t *)field)[RCC_Y] = ((int64_t *)field)[RCC_X] = (int64_t)attr->preset;
}

struct rcc_attrs rcc_default_attrs(enum rcc_op op, struct rcc_node *const *inputs, int input_count)
{
    struct rcc_attrs attrs = {0};
    size_t count;
    const struct rcc_attr_info *infos = rcc_attrs_of(op, &count);
    for (size_t i = 0; i < count; i++)
        preset(&infos[i], field_in(&attrs, &infos[i]));
    if (!input_count || !inputs[0])
        return attrs;

    const struct rcc_node *x = inputs[0];
    int rank = x->shape.rank;
    if (op == RCC_OP_MATMUL)
        attrs.dtype = x->dtype == RCC_F16 ? RCC_F16 : rcc_dtypes[x->dtype].is_float ? RCC_F32 : RCC_I32;
    if (op == RCC_OP_ATTENTION && rank)
        attrs.scale = 1 / sqrt((double)x->shape.dims[rank - 1]);
    for (int i = 0; op == RCC_OP_TRANSPOSE && i < rank; i++)
        attrs.perm[i] = rank - 1 - i;
    return attrs;
}

static bool whole_in(const struct rcc_literal *value, int64_t least, int64_t most, int64_t *out_value)
{
    return rcc_literal_whole(value, out_value) && *out_value >= least && *out_value <= most;
}

static bool list_in(const struct rcc_literal *value, size_t count, int64_t least, int64_t most,
                    int64_t *out_values)
{
    if (value->kind != RCC_LITERAL_LIST || value->count != count)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!whole_in(&value->items[i], least, most, &out_values[i]))
            return false;
    return true;
}

static bool is_word(const struct rcc_literal *value, const char *word)
{
    return value->kind == RCC_LITERAL_WORD && !strcasecmp(value->word, word);
}

static bool store_reals(const struct rcc_literal *value, size_t count, double *out_values)
{
    if (value->kind != RCC_LITERAL_LIST || value->count != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!rcc_literal_is_number(&value->items[i]))
            return false;
        out_values[i] = rcc_literal_real(&value->items[i]);
    }
    return true;
}

static bool store_choice(const char *const *choices, const struct rcc_literal *value, unsigned *out_choice)
{
    for (unsigned i = 0; choices[i]; i++)
        if (is_word(value, choices[i])) {
            *out_choice = i;
            return true;
        }
    return false;
}

static bool store(const struct rcc_attr_info *attr, const struct rcc_literal *value, int rank, void *field)
{
    int64_t whole[RCC_MAX_RANK] = {0};
    switch (attr->kind) {
    case RCC_ATTR_AXIS:
        if (!whole_in(value, INT32_MIN, INT32_MAX, whole))
            return false;
        *(int *)field = (int)whole[0];
        return true;
    case RCC_ATTR_INTEGER:
        return rcc_literal_whole(value, field);
    case RCC_ATTR_REAL:
        if (!rcc_literal_is_number(value))
            return false;
        *(double *)field = rcc_literal_real(value);
        return true;
    case RCC_ATTR_BOOL:
        if (value->kind != RCC_LITERAL_BOOL && !whole_in(value, 0, 1, whole))
            return false;
        *(bool *)field = rcc_literal_real(value) != 0;
        return true;
    case RCC_ATTR_DTYPE:
        return value->kind == RCC_LITERAL_WORD && rcc_dtype_from_name(value->word, field);
    case RCC_ATTR_GELU_FORM:
        *(bool *)field = is_word(value, "tanh");
        return is_word(value, "tanh") || is_word(value, "none") || is_word(value, "erf");
    case RCC_ATTR_WORD:
        while (whole[0] < RCC_WORD_COUNT && !is_word(value, rcc_words[whole[0]].name))
            whole[0]++;
        *(enum rcc_word *)field = (enum rcc_word)(whole[0] % RCC_WORD_COUNT);
        return whole[0] < RCC_WORD_COUNT;
    case RCC_ATTR_SHAPE: {
        struct rcc_shape *shape = field;
        if (value->kind != RCC_LITERAL_LIST || value->count > RCC_MAX_RANK)
            return false;
        shape->rank = (int)value->count;
        return list_in(value, value->count, INT64_MIN, INT64_MAX, shape->dims);
    }
    case RCC_ATTR_PERM:
        if (!list_in(value, (size_t)rank, INT32_MIN, INT32_MAX, whole))
            return false;
        for (int i = 0; i < rank; i++)
            ((int *)field)[i] = (int)whole[i];
        return true;
    case RCC_ATTR_WINDOW:
        return list_in(value, 2, 1, RCC_MAX_ELEMENTS, field);
    case RCC_ATTR_PADDING:
        return list_in(value, 4, 0, RCC_MAX_ELEMENTS, field);
    case RCC_ATTR_MARGIN:
        return list_in(value, 2, 0, RCC_MAX_ELEMENTS, field);
    case RCC_ATTR_REALS:
        return store_reals(value, attr->size / sizeof(double), field);
    case RCC_ATTR_CHOICE:
        return store_choice(attr->choices, value, field);
    }
    return false;
}

bool rcc_attr_set(struct rcc_ctx *ctx, const struct rcc_attr_info *attr, const struct rcc_literal *value,
                  int rank, struct rcc_attrs *attrs)
{
    static const char *const expected[] = {
        [RCC_ATTR_AXIS] = "the number of an axis",
        [RCC_ATTR_INTEGER] = "an integer",
        [RCC_ATTR_REAL] = "a number",
        [RCC_ATTR_BOOL] = "true or false",
        [RCC_ATTR_DTYPE] = "a type: f16, f32, bf16, i4, i8, i16, i32, i64 or bool",
        [RCC_ATTR_GELU_FORM] = "\"tanh\" or \"none\"",
        [RCC_ATTR_WORD] = "one of the names in docs/language.md, such as \"wrap_add\"",
        [RCC_ATTR_SHAPE] = "a list of at most 8 integers",
        [RCC_ATTR_PERM] = "a list that names each axis of the operand once",
        [RCC_ATTR_WINDOW] = "[height, width], each at least 1",
        [RCC_ATTR_PADDING] = "[top, left, bottom, right], none negative",
        [RCC_ATTR_MARGIN] = "[height, width], neither negative",
        [RCC_ATTR_CHOICE] = "one of",
    };
    if (store(attr, value, rank, field_in(attrs, attr)))
        return true;
    const char *wanted = attr->kind == RCC_ATTR_REALS
                             ? rcc_format(&ctx->arena, "a list of %zu numbers", attr->size / sizeof(double))
                             : expected[attr->kind];
    for (int i = 0; attr->choices && attr->choices[i]; i++)
        wanted = rcc_format(&ctx->arena, "%s%s \"%s\"", wanted, i ? "," : "", attr->choices[i]);
    return rcc_error(ctx, value->loc, "'%s' of %s must be %s", attr->name, rcc_ops[attr->op].name, wanted);
}

static struct rcc_literal integer_list(struct rcc_arena *arena, const int64_t *values, size_t count)
{
    struct rcc_literal list = {.kind = RCC_LITERAL_LIST};
    list.items = RCC_NEW_ARRAY(arena, struct rcc_literal, count);
    list.count = count;
    for (size_t i = 0; i < count; i++)
        list.items[i] = (struct rcc_literal){.kind = RCC_LITERAL_INTEGER, .integer = values[i]};
    return list;
}

struct rcc_literal rcc_attr_get(struct rcc_arena *arena, const struct rcc_attr_info *attr,
                                const struct rcc_node *node)
{
    const void *field = field_of(&node->attrs, attr);
    switch (attr->kind) {
    case RCC_ATTR_AXIS:
        return (struct rcc_literal){.kind = RCC_LITERAL_INTEGER, .integer = *(const int *)field};
    case RCC_ATTR_INTEGER:
        return (struct rcc_literal){.kind = RCC_LITERAL_INTEGER, .integer = *(const int64_t *)field};
    case RCC_ATTR_REAL:
        return (struct rcc_literal){.kind = RCC_LITERAL_REAL, .real = *(const double *)field};
    case RCC_ATTR_BOOL:
        return (struct rcc_literal){.kind = RCC_LITERAL_BOOL, .integer = *(const bool *)field};
    case RCC_ATTR_DTYPE:
        return (struct rcc_literal){.kind = RCC_LITERAL_WORD,
                                    .word = rcc_dtypes[*(const enum rcc_dtype *)field].name};
    case RCC_ATTR_GELU_FORM:
        return (struct rcc_literal){.kind = RCC_LITERAL_WORD, .word = *(const bool *)field ? "tanh" : "none"};
    case RCC_ATTR_WORD:
        return (struct rcc_literal){.kind = RCC_LITERAL_WORD,
                                    .word = rcc_words[*(const enum rcc_word *)field].name};
    case RCC_ATTR_SHAPE: {
        const struct rcc_shape *shape = field;
        return integer_list(arena, shape->dims, (size_t)shape->rank);
    }
    case RCC_ATTR_PERM: {
        int64_t axes[RCC_MAX_RANK] = {0};
        for (int i = 0; i < node->shape.rank; i++)
            axes[i] = ((const int *)field)[i];
        return integer_list(arena, axes, (size_t)node->shape.rank);
    }
    case RCC_ATTR_CHOICE:
        return (struct rcc_literal){.kind = RCC_LITERAL_WORD,
                                    .word = attr->choices[*(const unsigned *)field]};
    case RCC_ATTR_REALS: {
        struct rcc_literal list = {.kind = RCC_LITERAL_LIST};
        list.count = attr->size / sizeof(double);
        list.items = RCC_NEW_ARRAY(arena, struct rcc_literal, list.count);
        for (size_t i = 0; i < list.count; i++)
            list.items[i] =
                (struct rcc_literal){.kind = RCC_LITERAL_REAL, .real = ((const double *)field)[i]};
        return list;
    }
    case RCC_ATTR_WINDOW:
    case RCC_ATTR_PADDING:
    case RCC_ATTR_MARGIN:
        break;
    }
    return integer_list(arena, field, attr->size / sizeof(int64_t));
}

bool rcc_attr_equal(const struct rcc_attr_info *attr, const struct rcc_attrs *a, const struct rcc_attrs *b)
{
    if (attr->kind == RCC_ATTR_SHAPE)
        return rcc_shape_equal(field_of(a, attr), field_of(b, attr));
    return !memcmp(field_of(a, attr), field_of(b, attr), attr->size);
}

bool rcc_attrs_equal(enum rcc_op op, const struct rcc_attrs *a, const struct rcc_attrs *b)
{
    size_t count;
    const struct rcc_attr_info *infos = rcc_attrs_of(op, &count);
    for (size_t i = 0; i < count; i++)
        if (!rcc_attr_equal(&infos[i], a, b))
            return false;
    return true;
}

void rcc_attrs_copy(enum rcc_op op, const struct rcc_attrs *from, struct rcc_attrs *to)
{
    size_t count;
    const struct rcc_attr_info *infos = rcc_attrs_of(op, &count);
    memset(to, 0, sizeof *to);
    for (size_t i = 0; i < count; i++)
        memcpy(field_in(to, &infos[i]), field_of(from, &infos[i]), infos[i].size);
}
