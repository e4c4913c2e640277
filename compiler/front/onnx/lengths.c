/* What converters do with sizes that may follow a dimension. */
#include <inttypes.h>

#include "compiler/front/onnx/symbols.h"
#include "ir/base/numbers.h"

const struct rcc_graph *rcc_onnx_graph(const struct rcc_onnx_op *op)
{
    return op->state->model->graph;
}

const char *rcc_onnx_who(const struct rcc_onnx_op *op)
{
    return rcc_format(&op->ctx->arena, "%s '%s'", op->type, op->state->name);
}

void rcc_onnx_make_exact(struct rcc_onnx_op *op, uint64_t dims, const char *what)
{
    if (dims)
        rcc_make_exact(rcc_onnx_graph(op), dims, "%s %s", rcc_onnx_who(op), what);
}

struct rcc_length rcc_onnx_length(const struct rcc_onnx_op *op, const struct rcc_node *x, int axis)
{
    return x ? rcc_length_of(rcc_onnx_graph(op), x, axis) : rcc_fixed(1);
}

struct rcc_sizes rcc_onnx_sizes(const struct rcc_onnx_op *op, const struct rcc_node *x)
{
    return x ? rcc_sizes_of(rcc_onnx_graph(op), x) : (struct rcc_sizes){0};
}

int64_t rcc_onnx_exact_size(struct rcc_onnx_op *op, const struct rcc_node *x, int axis)
{
    rcc_onnx_make_exact(op, x ? rcc_axis_dims(x, axis) : 0, "needs its size when compiling");
    return x ? x->shape.dims[axis] : 1;
}

struct rcc_onnx_lengths rcc_onnx_lengths_of_ints(struct rcc_onnx_op *op, struct rcc_onnx_ints ints)
{
    struct rcc_length *items = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_length, ints.count);
    for (int64_t i = 0; i < ints.count; i++)
        items[i] = rcc_fixed(ints.items[i]);
    return (struct rcc_onnx_lengths){items, ints.count};
}

struct rcc_onnx_lengths rcc_onnx_input_lengths(struct rcc_onnx_op *op, int index)
{
    const struct rcc_node *node = rcc_onnx_input(op, index);
    const struct rcc_onnx_symbol *symbols = rcc_onnx_symbols_of(op->state->model, node);
    if (!symbols || op->failed || rcc_dtypes[node->dtype].is_float)
        return rcc_onnx_lengths_of_ints(op, rcc_onnx_input_ints(op, index));
    int64_t count = rcc_shape_elements(&node->shape);
    struct rcc_length *items = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_length, count);
    for (int64_t i = 0; i < count; i++)
        items[i] = symbols[i].length;
    return (struct rcc_onnx_lengths){items, count};
}

struct rcc_onnx_lengths rcc_onnx_input_or_attr_lengths(struct rcc_onnx_op *op, int index, const char *name)
{
    return rcc_onnx_input(op, index) ? rcc_onnx_input_lengths(op, index)
                                     : rcc_onnx_lengths_of_ints(op, rcc_onnx_attr_ints(op, name));
}

struct rcc_length rcc_onnx_input_length(struct rcc_onnx_op *op, int index, int64_t fallback)
{
    const struct rcc_node *node = rcc_onnx_input(op, index);
    const struct rcc_onnx_symbol *symbols = rcc_onnx_symbols_of(op->state->model, node);
    if (symbols && rcc_shape_elements(&node->shape) == 1 && !rcc_dtypes[node->dtype].is_float)
        return symbols->length;
    return rcc_fixed(rcc_onnx_input_int(op, index, fallback));
}

bool rcc_onnx_sizes_of_list(struct rcc_onnx_op *op, struct rcc_onnx_lengths list, struct rcc_sizes *out_sizes)
{
    struct rcc_shape shape;
    int64_t numbers[RCC_MAX_RANK] = {0};
    for (int64_t i = 0; i < rcc_min(list.count, RCC_MAX_RANK); i++)
        numbers[i] = list.items[i].size;
    bool is_sound = rcc_onnx_shape_of_list(op, (struct rcc_onnx_ints){numbers, list.count}, &shape);
    *out_sizes = (struct rcc_sizes){.rank = shape.rank};
    for (int i = 0; i < shape.rank; i++)
        out_sizes->of[i] = list.items[i];
    return is_sound;
}

struct rcc_node *rcc_onnx_length_list(struct rcc_onnx_op *op, const struct rcc_length *lengths,
                                      const struct rcc_shape *shape)
{
    int64_t count = rcc_shape_elements(shape), *numbers = RCC_NEW_ARRAY(&op->ctx->arena, int64_t, count);
    struct rcc_onnx_symbol *symbols = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_onnx_symbol, count);
    for (int64_t i = 0; i < count; i++) {
        numbers[i] = lengths[i].size;
        symbols[i] = (struct rcc_onnx_symbol){lengths[i], 1};
    }
    struct rcc_node *node = rcc_onnx_tensor(op, RCC_I64, shape, numbers);
    rcc_onnx_keep_symbols(op->state->model, node, symbols);
    return node;
}

struct rcc_node *rcc_onnx_length_value(struct rcc_onnx_op *op, struct rcc_length length)
{
    return rcc_onnx_length_list(op, &length, &(struct rcc_shape){0});
}

static uint64_t dims_of_sizes(const struct rcc_sizes *sizes)
{
    uint64_t dims = 0;
    for (int i = 0; i < sizes->rank; i++)
        dims |= rcc_length_dims(sizes->of[i]);
    return dims;
}

/* False where the result is to be made from plain numbers. `dims` are those of the sizes that are asked for.
 */
static bool takes_lengths(struct rcc_onnx_op *op, const struct rcc_node *x, uint64_t dims)
{
    if (!x || op->failed)
        return false;
    dims |= rcc_node_dims(x);
    if (rcc_onnx_double_of(op, x))
        rcc_onnx_make_exact(op, dims, "moves doubles along it");
    return dims && !rcc_onnx_double_of(op, x) && !rcc_onnx_is_empty(&x->shape);
}

/* An empty tensor has nothing but its sizes. */
static struct rcc_node *with_sizes_if_empty(struct rcc_onnx_op *op, struct rcc_node *x,
                                            const struct rcc_sizes *sizes)
{
    if (!x || !dims_of_sizes(sizes) || !rcc_onnx_is_empty(&x->shape))
        return x;
    return rcc_give_sizes(rcc_onnx_graph(op), rcc_onnx_empty(op, x->dtype, &x->shape), sizes);
}

static struct rcc_builder builder_of(struct rcc_onnx_op *op)
{
    return (struct rcc_builder){op->ctx, op->state->model->graph, rcc_onnx_inner_name(op), op->loc};
}

static struct rcc_node *change_sizes(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x,
                                     const struct rcc_sizes *sizes)
{
    struct rcc_shape shape = rcc_compiled_shape(sizes);
    if (!takes_lengths(op, x, dims_of_sizes(sizes)) || rcc_onnx_is_empty(&shape))
        return with_sizes_if_empty(
            op, (kind == RCC_OP_RESHAPE ? rcc_onnx_reshape : rcc_onnx_expand)(op, x, &shape), sizes);
    bool is_same = x->shape.rank == sizes->rank;
    for (int i = 0; is_same && i < sizes->rank; i++)
        is_same = rcc_length_equal(rcc_onnx_length(op, x, i), sizes->of[i]);
    if (is_same)
        return x;
    size_t first_diagnostic = op->ctx->diagnostics.count;
    struct rcc_builder b = builder_of(op);
    x = rcc_onnx_at_run_time(op->state->model, x);
    return rcc_onnx_adopt(op, (kind == RCC_OP_RESHAPE ? rcc_add_reshape : rcc_add_expand)(&b, x, sizes),
                          first_diagnostic);
}

struct rcc_node *rcc_onnx_reshape_to(struct rcc_onnx_op *op, struct rcc_node *x,
                                     const struct rcc_sizes *sizes)
{
    return change_sizes(op, RCC_OP_RESHAPE, x, sizes);
}

struct rcc_node *rcc_onnx_expand_to(struct rcc_onnx_op *op, struct rcc_node *x, const struct rcc_sizes *sizes)
{
    return change_sizes(op, RCC_OP_EXPAND, x, sizes);
}

struct rcc_node *rcc_onnx_slice_by(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                   struct rcc_length start, struct rcc_length count, int64_t step)
{
    struct rcc_sizes sizes = rcc_onnx_sizes(op, x);
    struct rcc_length whole = sizes.of[axis];
    sizes.of[axis] = count;
    if (!takes_lengths(op, x, rcc_length_dims(start) | rcc_length_dims(count)) || count.size < 1 ||
        !(start.formula || count.formula || whole.formula))
        return with_sizes_if_empty(op, rcc_onnx_slice(op, x, axis, start.size, count.size, step), &sizes);
    if (step == 1 && rcc_length_equal(start, rcc_fixed(0)) && rcc_length_equal(count, whole))
        return x;
    size_t first_diagnostic = op->ctx->diagnostics.count;
    struct rcc_builder b = builder_of(op);
    x = rcc_onnx_at_run_time(op->state->model, x);
    return rcc_onnx_adopt(op, rcc_add_slice(&b, x, axis, start, count, step), first_diagnostic);
}

struct rcc_node *rcc_onnx_range(struct rcc_onnx_op *op, struct rcc_length start, struct rcc_length count,
                                int64_t step)
{
    if (op->failed)
        return NULL;
    if (count.size < 1)
        return rcc_give_sizes(rcc_onnx_graph(op), rcc_onnx_empty(op, RCC_I64, &(struct rcc_shape){1, {0}}),
                              &(struct rcc_sizes){1, {count}});
    size_t first_diagnostic = op->ctx->diagnostics.count;
    struct rcc_builder b = builder_of(op);
    return rcc_onnx_adopt(op, rcc_add_range(&b, start, count, step), first_diagnostic);
}

struct rcc_node *rcc_onnx_pad_by(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                 struct rcc_length before, struct rcc_length after, struct rcc_node *fill)
{
    if (!x || (!before.size && !after.size && !before.formula && !after.formula))
        return x;
    fill = fill ? rcc_onnx_reshape(op, fill, &(struct rcc_shape){0}) : rcc_onnx_scalar(op, x->dtype, 0);
    struct rcc_sizes front = rcc_onnx_sizes(op, x), back = front;
    front.of[axis] = before;
    back.of[axis] = after;
    /* An amount that grows as the axis shrinks fills it up to a size, or to a multiple of one. */
    struct rcc_length lines = rcc_length_add(rcc_onnx_graph(op), before, rcc_onnx_length(op, x, axis));
    int64_t room = after.formula ? rcc_max(after.formula->most, 1) : after.size;
    if (after.formula)
        back.of[axis] = rcc_fixed(room);
    struct rcc_node *parts[] = {rcc_onnx_expand_to(op, fill, &front), x, NULL};
    parts[2] = rcc_onnx_expand_to(op, fill, &back);
    x = rcc_onnx_concat(op, parts, 3, axis);
    if (!after.formula)
        return x;
    return rcc_onnx_slice_by(op, x, axis, rcc_fixed(0), rcc_length_add(rcc_onnx_graph(op), lines, after), 1);
}
