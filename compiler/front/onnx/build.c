/* Adds graph nodes for a converter, and folds those whose operands are small constants. */
#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/scope.h"
#include "compiler/front/onnx/symbols.h"
#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"

/* Products and windows take more than linear time. The budget bounds the memory of a whole model's folds;
 * what is past it is left to the passes. */
enum { SLOW_FOLD_LIMIT = 1 << 16, FOLD_BUDGET = 1 << 25, ALWAYS_FOLDED = 64 };

bool rcc_onnx_is_empty(const struct rcc_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (!shape->dims[i])
            return true;
    return false;
}

bool rcc_onnx_shape_of_list(struct rcc_onnx_op *op, struct rcc_onnx_ints list, struct rcc_shape *out_shape)
{
    *out_shape = (struct rcc_shape){0};
    if (list.count > RCC_MAX_RANK)
        return rcc_onnx_refuse(op, "the result would have %" PRId64 " axes, and the limit is %d", list.count,
                               RCC_MAX_RANK);
    int64_t room = RCC_MAX_ELEMENTS;
    for (int64_t i = 0; i < list.count; i++) {
        if (list.items[i] < 0)
            return rcc_onnx_refuse(op, "a size cannot be %" PRId64, list.items[i]);
        if (list.items[i] > room)
            return rcc_onnx_refuse(op, "the result would have more than 2^40 elements, which is the limit");
        room /= rcc_max(list.items[i], 1);
        out_shape->dims[out_shape->rank++] = list.items[i];
    }
    return !op->failed;
}

const char *rcc_onnx_inner_name(struct rcc_onnx_op *op)
{
    return rcc_onnx_numbered_name(op->state->model, op->state->name, &op->state->inner_count);
}

bool rcc_onnx_is_constant(const struct rcc_onnx_op *op, const struct rcc_node *node)
{
    const struct rcc_onnx_model *model = op->state->model;
    return node &&
           (node->constant || (node->id < model->is_constant.count && model->is_constant.items[node->id]));
}

struct rcc_node *rcc_onnx_constant_node(struct rcc_onnx_model *model, const char *name, struct rcc_loc loc,
                                        const struct rcc_constant *constant)
{
    if (!constant || !rcc_onnx_is_empty(&constant->shape))
        return rcc_graph_add_constant(model->ctx, model->graph, name, loc, constant);
    struct rcc_node empty = {.op = RCC_OP_CONSTANT,
                             .name = name,
                             .loc = loc,
                             .dtype = constant->dtype,
                             .shape = constant->shape,
                             .constant = constant};
    return rcc_copy(&model->ctx->arena, &empty, 1, sizeof empty);
}

struct rcc_node *rcc_onnx_constant(struct rcc_onnx_op *op, const struct rcc_constant *constant)
{
    struct rcc_node *node =
        op->failed ? NULL
                   : rcc_onnx_constant_node(op->state->model, rcc_onnx_inner_name(op), op->loc, constant);
    op->failed = !node;
    return node;
}

struct rcc_node *rcc_onnx_scalar(struct rcc_onnx_op *op, enum rcc_dtype dtype, double value)
{
    return rcc_onnx_constant(op, rcc_constant_scalar(&op->ctx->arena, dtype, value));
}

struct rcc_node *rcc_onnx_tensor(struct rcc_onnx_op *op, enum rcc_dtype dtype, const struct rcc_shape *shape,
                                 const void *data)
{
    struct rcc_tensor tensor = {dtype, *shape, (void *)data};
    return rcc_onnx_constant(op, rcc_constant_of_tensor(&op->ctx->arena, &tensor));
}

struct rcc_node *rcc_onnx_empty(struct rcc_onnx_op *op, enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    struct rcc_shape checked;
    rcc_onnx_shape_of_list(op, (struct rcc_onnx_ints){shape->dims, shape->rank}, &checked);
    return rcc_onnx_tensor(op, dtype, &checked, "");
}

static bool should_fold(struct rcc_onnx_model *model, const struct rcc_node *node)
{
    if (!node->input_count || node->op == RCC_OP_DEQUANTIZE) /* a matmul may take the latter's int8 operand */
        return false;
    int64_t elements = rcc_shape_elements(&node->shape), read = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]->constant || node->inputs[i]->constant->path)
            return false;
        /* Any other op could mix filler in, or move it. */
        if (node->inputs[i]->axes && !rcc_is_elementwise(node) && !rcc_is_view(node))
            return false;
        read += rcc_shape_elements(&node->inputs[i]->shape);
    }
    bool is_slow = rcc_op_has(node->op, RCC_TRAIT_PRODUCT | RCC_TRAIT_WINDOW);
    int64_t limit = is_slow ? SLOW_FOLD_LIMIT : RCC_ONNX_FOLD_LIMIT, cost = rcc_max(elements, read / 3);
    if (cost > limit || (cost > ALWAYS_FOLDED && model->folded_elements > FOLD_BUDGET))
        return false;
    model->folded_elements += cost;
    return true;
}

static bool fold(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_constant **operands =
        RCC_NEW_ARRAY(&ctx->arena, const struct rcc_constant *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        operands[i] = node->inputs[i]->constant;
    const struct rcc_constant *constant = rcc_reference_fold(ctx, node, operands);
    if (!constant)
        return false;
    node->op = RCC_OP_CONSTANT;
    node->constant = constant;
    node->input_count = 0;
    memset(&node->attrs, 0, sizeof node->attrs);
    return true;
}

struct rcc_node *rcc_onnx_adopt(struct rcc_onnx_op *op, struct rcc_node *node, size_t first_diagnostic)
{
    struct rcc_onnx_model *model = op->state->model;
    struct rcc_ctx *ctx = op->ctx;
    if (!node || (should_fold(model, node) && !fold(ctx, node))) {
        /* The graph's hints are written for the graph language. */
        for (size_t i = first_diagnostic; i < ctx->diagnostics.count; i++) {
            struct rcc_diagnostic *diagnostic = &ctx->diagnostics.items[i];
            diagnostic->message = rcc_format(&ctx->arena, "%s: %s", op->type, diagnostic->message);
            diagnostic->hint = NULL;
        }
        op->failed = true;
        return NULL;
    }
    bool is_constant = true;
    for (int i = 0; i < node->input_count; i++)
        is_constant = is_constant && rcc_onnx_is_constant(op, node->inputs[i]);
    while (model->is_constant.count <= node->id)
        RCC_PUSH(&ctx->arena, &model->is_constant, false);
    model->is_constant.items[node->id] = is_constant;
    rcc_onnx_note_guarded(op, node);
    return node;
}

struct rcc_node *rcc_onnx_add_plain(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *const *inputs,
                                    int input_count, const struct rcc_attrs *attrs)
{
    struct rcc_onnx_model *model = op->state->model;
    struct rcc_ctx *ctx = op->ctx;
    bool is_constant = true, has_symbols = false, are_plain_constants = true;
    for (int i = 0; i < input_count; i++) {
        if (!inputs[i])
            rcc_onnx_refuse(op, "an operand is missing");
        else if (rcc_onnx_is_empty(&inputs[i]->shape))
            rcc_onnx_refuse(op, "'%s' is empty, which is not supported here", inputs[i]->name);
        is_constant = is_constant && rcc_onnx_is_constant(op, inputs[i]);
        has_symbols = has_symbols || rcc_onnx_symbols_of(model, inputs[i]);
        are_plain_constants = are_plain_constants && inputs[i] && inputs[i]->constant && !inputs[i]->axes;
    }
    if (!op->failed && !is_constant)
        inputs = rcc_onnx_guard_operands(op, kind, inputs, input_count, attrs);
    if (op->failed)
        return NULL;
    size_t first_diagnostic = ctx->diagnostics.count;
    const char *name = rcc_onnx_inner_name(op);
    if (has_symbols && are_plain_constants) {
        struct rcc_node *node =
            rcc_graph_add(ctx, model->graph, kind, name, op->loc, inputs, input_count, attrs);
        const struct rcc_onnx_symbol *symbols = node ? rcc_onnx_follow_symbols(model, node) : NULL;
        if (!node || symbols || ctx->diagnostics.count > first_diagnostic) {
            node = rcc_onnx_adopt(op, symbols && fold(ctx, node) ? node : NULL, first_diagnostic);
            rcc_onnx_keep_symbols(model, node, symbols);
            return node;
        }
    }
    struct rcc_node **operands =
        rcc_copy(&ctx->arena, inputs, (size_t)input_count, sizeof(struct rcc_node *));
    for (int i = 0; has_symbols && i < input_count; i++)
        operands[i] = rcc_onnx_at_run_time(model, inputs[i]);
    return rcc_onnx_adopt(op,
                          rcc_graph_add(ctx, model->graph, kind, name, op->loc, operands, input_count, attrs),
                          first_diagnostic);
}

struct rcc_node *rcc_onnx_add(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *const *inputs,
                              int input_count, const struct rcc_attrs *attrs)
{
    for (int i = 0; i < input_count; i++)
        if (rcc_onnx_double_of(op, inputs[i]))
            return rcc_onnx_add_on_doubles(op, kind, inputs, input_count, attrs);
    const struct rcc_onnx_type *type = op->state->wrapping_type;
    bool wraps = type && inputs[0] && inputs[0]->dtype == type->dtype;
    return (wraps ? rcc_onnx_add_wrapping : rcc_onnx_add_plain)(op, kind, inputs, input_count, attrs);
}

struct rcc_node *rcc_onnx_word(struct rcc_onnx_op *op, enum rcc_word word, struct rcc_node *a,
                               struct rcc_node *b)
{
    return rcc_onnx_add_plain(op, RCC_OP_WORD, (struct rcc_node *[]){a, b}, rcc_words[word].operands,
                              &(struct rcc_attrs){.word = word});
}

struct rcc_node *rcc_onnx_unary(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x)
{
    return rcc_onnx_add(op, kind, &x, 1, NULL);
}

struct rcc_node *rcc_onnx_binary(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *a,
                                 struct rcc_node *b)
{
    return rcc_onnx_add(op, kind, (struct rcc_node *[]){a, b}, 2, NULL);
}

struct rcc_node *rcc_onnx_where(struct rcc_onnx_op *op, struct rcc_node *condition, struct rcc_node *a,
                                struct rcc_node *b)
{
    return rcc_onnx_add(op, RCC_OP_WHERE, (struct rcc_node *[]){condition, a, b}, 3, NULL);
}

static struct rcc_node *empty_like(struct rcc_onnx_op *op, enum rcc_dtype dtype, const struct rcc_node *x)
{
    struct rcc_sizes sizes = rcc_onnx_sizes(op, x);
    return rcc_give_sizes(rcc_onnx_graph(op), rcc_onnx_empty(op, dtype, &x->shape), &sizes);
}

struct rcc_node *rcc_onnx_cast(struct rcc_onnx_op *op, struct rcc_node *x, enum rcc_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return x;
    if (rcc_onnx_is_empty(&x->shape))
        return empty_like(op, dtype, x);
    return rcc_onnx_add(op, RCC_OP_CAST, &x, 1, &(struct rcc_attrs){.dtype = dtype});
}

struct rcc_node *rcc_onnx_reshape(struct rcc_onnx_op *op, struct rcc_node *x, const struct rcc_shape *shape)
{
    if (!x || rcc_shape_equal(&x->shape, shape))
        return x;
    if (rcc_onnx_is_empty(&x->shape) && rcc_onnx_is_empty(shape))
        return rcc_onnx_empty(op, x->dtype, shape);
    return rcc_onnx_add(op, RCC_OP_RESHAPE, &x, 1, &(struct rcc_attrs){.shape = *shape});
}

struct rcc_node *rcc_onnx_flat(struct rcc_onnx_op *op, struct rcc_node *x)
{
    return x ? rcc_onnx_reshape(op, x, &(struct rcc_shape){1, {rcc_shape_elements(&x->shape)}}) : NULL;
}

struct rcc_node *rcc_onnx_expand(struct rcc_onnx_op *op, struct rcc_node *x, const struct rcc_shape *shape)
{
    if (!x || rcc_shape_equal(&x->shape, shape))
        return x;
    if (rcc_onnx_is_empty(shape))
        return rcc_onnx_empty(op, x->dtype, shape);
    return rcc_onnx_add(op, RCC_OP_EXPAND, &x, 1, &(struct rcc_attrs){.shape = *shape});
}

struct rcc_node *rcc_onnx_transpose(struct rcc_onnx_op *op, struct rcc_node *x, const int *perm)
{
    struct rcc_attrs attrs = {0};
    bool moves = false;
    for (int i = 0; x && i < x->shape.rank; i++) {
        attrs.perm[i] = perm[i];
        moves = moves || perm[i] != i;
    }
    return moves ? rcc_onnx_add(op, RCC_OP_TRANSPOSE, &x, 1, &attrs) : x;
}

struct rcc_node *rcc_onnx_slice(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int64_t start,
                                int64_t count, int64_t step)
{
    if (!x || op->failed)
        return NULL;
    struct rcc_shape shape = x->shape;
    if (!start && count == shape.dims[axis] && (step == 1 || count == 1))
        return x;
    shape.dims[axis] = count;
    if (rcc_onnx_is_empty(&shape))
        return rcc_onnx_empty(op, x->dtype, &shape);
    step = count == 1 ? 1 : step;
    int64_t last = start + (count - 1) * step;
    if (count < 0 || rcc_min(start, last) < 0 || rcc_max(start, last) >= x->shape.dims[axis]) {
        rcc_onnx_refuse(op, "it would read outside axis %d of '%s', %s", axis, x->name, RCC_ONNX_TYPE_OF(x));
        return NULL;
    }
    int64_t end = step > 0 ? last + 1 : last ? last - 1 : RCC_SLICE_OPEN;
    return rcc_onnx_add(op, RCC_OP_SLICE, &x, 1,
                        &(struct rcc_attrs){.axis = axis, .start = start, .end = end, .step = step});
}

/* PyTorch joins a cache of shape [0] to tensors of any rank. */
static bool adds_nothing(const struct rcc_shape *shape, int axis)
{
    return shape->rank == 1 ? !shape->dims[0] : axis < shape->rank && !shape->dims[axis];
}

struct rcc_node *rcc_onnx_concat(struct rcc_onnx_op *op, struct rcc_node *const *parts, int count, int axis)
{
    struct rcc_node **full = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_node *, count);
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (!parts[i] || !adds_nothing(&parts[i]->shape, axis))
            full[kept++] = parts[i];
    if (kept < 2)
        return kept ? full[0] : parts[0];
    return rcc_onnx_add(op, RCC_OP_CONCAT, full, kept, &(struct rcc_attrs){.axis = axis});
}

struct rcc_node *rcc_onnx_pad(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int64_t before,
                              int64_t after, struct rcc_node *fill)
{
    return rcc_onnx_pad_by(op, x, axis, rcc_fixed(before), rcc_fixed(after), fill);
}

struct rcc_node *rcc_onnx_gather(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *indices,
                                 int axis)
{
    return rcc_onnx_add(op, RCC_OP_GATHER, (struct rcc_node *[]){x, indices}, 2,
                        &(struct rcc_attrs){.axis = axis});
}
