/* Ops that make values or change their type. */
#include <inttypes.h>
#include <math.h>

#include "compiler/front/onnx/scope.h"
#include "compiler/front/onnx/symbols.h"
#include "ir/base/numbers.h"

enum { MAX_TABLE = 1 << 24 };

int64_t *rcc_onnx_new_table(struct rcc_onnx_op *op, int64_t count)
{
    if (count > MAX_TABLE)
        rcc_onnx_refuse(op, "it needs a table of more than 2^24 elements, which is the limit");
    rcc_onnx_spend(op, count / RCC_ONNX_ITEMS_IN_A_UNIT);
    return op->failed ? NULL : RCC_NEW_ARRAY(&op->ctx->arena, int64_t, count);
}

static struct rcc_node *tensor_attr(struct rcc_onnx_op *op)
{
    const Onnx__AttributeProto *attr =
        rcc_onnx_attr(op, "value", ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR);
    if (!attr || !attr->t) {
        rcc_onnx_refuse(op, "its value must be a dense tensor of numbers");
        return NULL;
    }
    op->state->result_type = rcc_onnx_type(attr->t->data_type);
    struct rcc_onnx_double *as_double = NULL;
    struct rcc_node *value = rcc_onnx_constant(
        op, rcc_onnx_proto_constant(op->state->model, op->loc, op->state->name, attr->t, &as_double));
    return rcc_onnx_note_double(op, value, as_double);
}

static struct rcc_node *list(struct rcc_onnx_op *op, enum rcc_dtype dtype, const void *items, int64_t count)
{
    return rcc_onnx_tensor(op, dtype, &(struct rcc_shape){1, {count}}, items);
}

static void convert_constant(struct rcc_onnx_op *op)
{
    const Onnx__AttributeProto *floats =
        rcc_onnx_attr(op, "value_floats", ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS);
    struct rcc_onnx_ints ints = rcc_onnx_attr_ints(op, "value_ints");
    struct rcc_node *value;
    if (floats)
        value = list(op, RCC_F32, floats->floats, (int64_t)floats->n_floats);
    else if (rcc_onnx_has_attr(op, "value_ints"))
        value = list(op, RCC_I64, ints.items, ints.count);
    else if (rcc_onnx_has_attr(op, "value_float"))
        value = rcc_onnx_scalar(op, RCC_F32, rcc_onnx_attr_float(op, "value_float", 0));
    else if (rcc_onnx_has_attr(op, "value_int"))
        value = rcc_onnx_length_value(op, rcc_fixed(rcc_onnx_attr_int(op, "value_int", 0)));
    else
        value = tensor_attr(op);
    rcc_onnx_set_output(op, 0, value);
}

static void convert_constant_of_shape(struct rcc_onnx_op *op)
{
    struct rcc_sizes sizes;
    rcc_onnx_sizes_of_list(op, rcc_onnx_input_lengths(op, 0), &sizes);
    struct rcc_node *fill =
        rcc_onnx_has_attr(op, "value") ? tensor_attr(op) : rcc_onnx_scalar(op, RCC_F32, 0);
    rcc_onnx_set_output(op, 0,
                        rcc_onnx_expand_to(op, rcc_onnx_reshape(op, fill, &(struct rcc_shape){0}), &sizes));
}

static int64_t clamp_axis(int64_t axis, int rank)
{
    return rcc_min(rcc_max(axis < 0 ? axis + rank : axis, 0), rank);
}

static void convert_shape(struct rcc_onnx_op *op)
{
    const struct rcc_shape *shape = &rcc_onnx_input(op, 0)->shape;
    int64_t start = clamp_axis(rcc_onnx_attr_int(op, "start", 0), shape->rank);
    int64_t end = clamp_axis(rcc_onnx_attr_int(op, "end", shape->rank), shape->rank);
    struct rcc_sizes sizes = rcc_onnx_sizes(op, rcc_onnx_input(op, 0));
    op->state->result_type = rcc_onnx_type(ONNX__TENSOR_PROTO__DATA_TYPE__INT64);
    rcc_onnx_set_output(
        op, 0, rcc_onnx_length_list(op, sizes.of + start, &(struct rcc_shape){1, {rcc_max(end - start, 0)}}));
}

static void convert_size(struct rcc_onnx_op *op)
{
    op->state->result_type = rcc_onnx_type(ONNX__TENSOR_PROTO__DATA_TYPE__INT64);
    struct rcc_sizes sizes = rcc_onnx_sizes(op, rcc_onnx_input(op, 0));
    rcc_onnx_set_output(
        op, 0, rcc_onnx_length_value(op, rcc_sizes_product(rcc_onnx_graph(op), &sizes, 0, sizes.rank)));
}

static void convert_dropout(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    rcc_onnx_has_attr(op, "ratio");
    rcc_onnx_has_attr(op, "seed");
    if (rcc_onnx_input_int(op, 2, 0) && rcc_onnx_input_real(op, 1, 0.5) != 0)
        rcc_onnx_refuse(op, "it is in training mode; export the model for inference");
    rcc_onnx_set_output(op, 0, x);
    struct rcc_sizes sizes = rcc_onnx_sizes(op, x);
    if (rcc_onnx_wants_output(op, 1) && op->opset >= 10)
        rcc_onnx_set_output(op, 1, rcc_onnx_expand_to(op, rcc_onnx_scalar(op, RCC_BOOL, 1), &sizes));
}

static struct rcc_node *real_range(struct rcc_onnx_op *op, enum rcc_dtype dtype)
{
    double start = rcc_onnx_input_real(op, 0, 0), limit = rcc_onnx_input_real(op, 1, 0);
    double delta = rcc_onnx_input_real(op, 2, 1), steps = ceil((limit - start) / delta);
    if (!isfinite(steps))
        rcc_onnx_refuse(op, "steps of %g do not lead from %g to %g", delta, start, limit);
    int64_t count = (int64_t)fmin(fmax(steps, 0), 0x1p62);
    void *items = rcc_onnx_new_table(op, count);
    bool is_double = count && rcc_onnx_double_of(op, rcc_onnx_input(op, 0));
    for (int i = 0; is_double && i < op->input_count; i++)
        rcc_onnx_double_bits(op, rcc_onnx_input(op, i));
    for (int64_t i = 0; items && i < count; i++) {
        if (is_double)
            ((double *)items)[i] = start + (double)i * delta;
        else
            rcc_store_real(dtype, items, i, start + (double)i * delta);
    }
    return is_double ? rcc_onnx_double_from_bits(op, list(op, RCC_I64, items, count))
                     : list(op, dtype, items, count);
}

static struct rcc_node *integer_range(struct rcc_onnx_op *op, enum rcc_dtype dtype)
{
    __int128 start = rcc_onnx_input_int(op, 0, 0), limit = rcc_onnx_input_int(op, 1, 0);
    __int128 delta = rcc_onnx_input_int(op, 2, 1);
    if (!delta)
        rcc_onnx_refuse(op, "its step is 0");
    __int128 steps = delta ? (limit - start + delta - (delta > 0 ? 1 : -1)) / delta : 0;
    int64_t count = steps < 0 ? 0 : steps > INT64_MAX ? INT64_MAX : (int64_t)steps;
    void *items = rcc_onnx_new_table(op, count);
    for (int64_t i = 0; items && i < count; i++)
        rcc_store_integer(dtype, items, i, (int64_t)(start + i * delta));
    return list(op, dtype, items, count);
}

/* NULL unless it runs between whole numbers, of which one follows a dimension, by a fixed step. */
static struct rcc_node *range_of_lengths(struct rcc_onnx_op *op, enum rcc_dtype dtype)
{
    enum { START, LIMIT, DELTA, OPERANDS };
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    struct rcc_onnx_symbol given[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        const struct rcc_node *x = rcc_onnx_input(op, i);
        if (!x->constant || x->axes || rcc_shape_elements(&x->shape) != 1 || rcc_onnx_double_of(op, x) ||
            !rcc_onnx_symbol_at(op->state->model, x, 0, &given[i]) || given[i].divisor != 1 ||
            !rcc_onnx_length_fits(given[i].length, INT32_MIN, INT32_MAX))
            return NULL;
    }
    struct rcc_length start = given[START].length, limit = given[LIMIT].length, delta = given[DELTA].length;
    if ((!start.formula && !limit.formula) || delta.formula || !delta.size)
        return NULL;
    int64_t stride = imaxabs(delta.size);
    struct rcc_length span =
        delta.size > 0 ? rcc_length_sub(graph, limit, start) : rcc_length_sub(graph, start, limit);
    span = rcc_length_add(graph, rcc_length_max(graph, span, rcc_fixed(0)), rcc_fixed(stride - 1));
    return rcc_onnx_cast(
        op, rcc_onnx_range(op, start, rcc_length_div(graph, span, rcc_fixed(stride)), delta.size), dtype);
}

static void convert_range(struct rcc_onnx_op *op)
{
    enum rcc_dtype dtype = rcc_onnx_input(op, 0)->dtype;
    rcc_onnx_has_attr(op, "stash_type"); /* each element is rounded once, from a double */
    struct rcc_node *y = range_of_lengths(op, dtype);
    rcc_onnx_set_output(op, 0, y ? y : (rcc_dtypes[dtype].is_float ? real_range : integer_range)(op, dtype));
}

/* Whether every value of the integer or bool type `from` keeps its bits in `to`. */
static bool fits_in(const struct rcc_onnx_type *from, const struct rcc_onnx_type *to)
{
    if (from->kind == RCC_STORED_BOOL || to->size == 8)
        return true;
    if (from->kind == to->kind)
        return from->size <= to->size;
    return from->kind == RCC_STORED_UNSIGNED && from->size < to->size;
}

static struct rcc_node *to_double(struct rcc_onnx_op *op, struct rcc_node *x,
                                  const struct rcc_onnx_type *from)
{
    if (rcc_dtypes[from->dtype].is_float)
        return rcc_onnx_note_double(op, rcc_onnx_cast(op, x, RCC_F32),
                                    RCC_NEW(&op->ctx->arena, struct rcc_onnx_double));
    enum rcc_word word = from == RCC_ONNX_TYPE(UINT64) ? RCC_WORD_F64_FROM_U64 : RCC_WORD_F64_FROM_I64;
    return rcc_onnx_double_from_bits(op, rcc_onnx_word(op, word, rcc_onnx_cast(op, x, RCC_I64), NULL));
}

/* ONNX leaves a float beyond the type open. ONNX Runtime takes it through a wide integer and keeps the low
 * bits, and for int32 and int64 it does as the processor does: an Arm saturates. */
static struct rcc_node *float_to_integer(struct rcc_onnx_op *op, struct rcc_node *x,
                                         const struct rcc_onnx_type *to)
{
    if (to == RCC_ONNX_TYPE(UINT64))
        return rcc_onnx_word(op, RCC_WORD_F64_TO_U64, rcc_onnx_double_bits(op, x), NULL);
    if (to->kind == RCC_STORED_SIGNED && to->size >= 4)
        return rcc_onnx_cast(op, x, to->dtype);
    return rcc_onnx_wrap(op, rcc_onnx_cast(op, x, RCC_I64), to);
}

struct rcc_node *rcc_onnx_convert(struct rcc_onnx_op *op, struct rcc_node *x,
                                  const struct rcc_onnx_type *from, const struct rcc_onnx_type *to)
{
    if (!x || from == to || rcc_onnx_is_empty(&x->shape) || to->kind == RCC_STORED_BOOL)
        return rcc_onnx_cast(op, x, to->dtype);
    if (to == RCC_ONNX_TYPE(DOUBLE))
        return to_double(op, x, from);
    if (rcc_dtypes[to->dtype].is_float)
        return rcc_onnx_cast(op, from == RCC_ONNX_TYPE(UINT64) ? to_double(op, x, from) : x, to->dtype);
    if (rcc_dtypes[from->dtype].is_float)
        return float_to_integer(op, x, to);
    return fits_in(from, to) ? rcc_onnx_cast(op, x, to->dtype) : rcc_onnx_wrap(op, x, to);
}

static void cast_to(struct rcc_onnx_op *op, const struct rcc_onnx_type *to)
{
    const struct rcc_onnx_type *from = rcc_onnx_input_type(op, 0);
    rcc_onnx_has_attr(op, "saturate"); /* these two concern only 8-bit floats */
    rcc_onnx_has_attr(op, "round_mode");
    op->state->result_type = to;
    if (to == RCC_ONNX_TYPE(FLOAT) && op->state->inputs[0]->in_f32)
        rcc_onnx_set_output(op, 0, op->state->inputs[0]->in_f32);
    else if (to->size)
        rcc_onnx_set_output(op, 0, rcc_onnx_convert(op, rcc_onnx_input(op, 0), from, to));
    else
        rcc_onnx_refuse(op, "a cast of %s to %s is not supported", from->name, to->name);
}

static void convert_cast(struct rcc_onnx_op *op)
{
    cast_to(op, rcc_onnx_type(rcc_onnx_attr_int(op, "to", 0)));
}

static void convert_cast_like(struct rcc_onnx_op *op)
{
    cast_to(op, rcc_onnx_input_type(op, 1));
}

const struct rcc_onnx_converter rcc_onnx_value_ops[] = {
    {"Constant", convert_constant, 1, 0, 0, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"ConstantOfShape", convert_constant_of_shape, 9, 1, 1, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Shape", convert_shape, 1, 1, 1, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Size", convert_size, 1, 1, 1, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Dropout", convert_dropout, 7, 1, 3, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Range", convert_range, 11, 3, 3, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Cast", convert_cast, 6, 1, 1, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"CastLike", convert_cast_like, 15, 2, 2, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
