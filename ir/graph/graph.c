#include "ir/graph/graph.h"

#include <inttypes.h>

#include "ir/graph/attrs.h"
#include "ir/graph/axes_rules.h"
#include "ir/graph/infer.h"

bool rcc_check_shape(struct rcc_ctx *ctx, struct rcc_loc loc, const char *name, const struct rcc_shape *shape)
{
    int64_t elements = 1;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 1) {
            rcc_error(ctx, loc, "axis %d of '%s' has size %" PRId64 ", but a size is at least 1", i, name,
                      shape->dims[i]);
            return rcc_hint(ctx, "for a size that varies, declare a dim and bind it with -D");
        }
        if (__builtin_mul_overflow(elements, shape->dims[i], &elements) || elements > RCC_MAX_ELEMENTS)
            return rcc_error(ctx, loc, "'%s' has more than 2^40 elements, the limit for one tensor", name);
    }
    return true;
}

static struct rcc_node *append(struct rcc_ctx *ctx, struct rcc_graph *graph, struct rcc_node *node)
{
    if (graph->nodes.count >= RCC_MAX_NODES) {
        if (!graph->full)
            rcc_error(ctx, node->loc, "the graph has more than %d nodes, which is the limit", RCC_MAX_NODES);
        graph->full = true;
        return NULL;
    }
    node = rcc_copy(&ctx->arena, node, 1, sizeof *node);
    node->id = graph->nodes.count;
    RCC_PUSH(&ctx->arena, &graph->nodes, node);
    return node;
}

struct rcc_node *rcc_graph_add_input(struct rcc_ctx *ctx, struct rcc_graph *graph, const char *name,
                                     struct rcc_loc loc, enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    if (!rcc_check_shape(ctx, loc, name, shape))
        return NULL;
    struct rcc_node input = {.op = RCC_OP_INPUT, .name = name, .loc = loc, .dtype = dtype, .shape = *shape};
    struct rcc_node *node = append(ctx, graph, &input);
    if (node)
        RCC_PUSH(&ctx->arena, &graph->inputs, node);
    return node;
}

struct rcc_node *rcc_graph_add_empty(struct rcc_ctx *ctx, struct rcc_graph *graph, const char *name,
                                     struct rcc_loc loc, enum rcc_dtype dtype, const struct rcc_shape *shape,
                                     const struct rcc_constant *constant)
{
    struct rcc_node empty = {.op = constant ? RCC_OP_CONSTANT : RCC_OP_INPUT,
                             .name = name,
                             .loc = loc,
                             .dtype = dtype,
                             .shape = *shape,
                             .constant = constant};
    struct rcc_node *node = append(ctx, graph, &empty);
    if (node && !constant)
        RCC_PUSH(&ctx->arena, &graph->inputs, node);
    return node;
}

struct rcc_node *rcc_graph_add_state(struct rcc_ctx *ctx, struct rcc_graph *graph, const char *name,
                                     struct rcc_loc loc, enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    struct rcc_node state = {.op = RCC_OP_STATE, .name = name, .loc = loc, .dtype = dtype, .shape = *shape};
    return rcc_check_shape(ctx, loc, name, shape) ? append(ctx, graph, &state) : NULL;
}

struct rcc_node *rcc_graph_add_constant(struct rcc_ctx *ctx, struct rcc_graph *graph, const char *name,
                                        struct rcc_loc loc, const struct rcc_constant *constant)
{
    if (!constant || !rcc_check_shape(ctx, loc, name, &constant->shape))
        return NULL;
    struct rcc_node node = {.op = RCC_OP_CONSTANT,
                            .name = name,
                            .loc = loc,
                            .dtype = constant->dtype,
                            .shape = constant->shape,
                            .constant = constant};
    return append(ctx, graph, &node);
}

struct rcc_node *rcc_add_length(const struct rcc_builder *b, struct rcc_length length)
{
    struct rcc_arena *arena = &b->ctx->arena;
    if (!length.formula) {
        struct rcc_tensor tensor = {RCC_I64, {0}, rcc_copy(arena, &length.size, 1, sizeof length.size)};
        return rcc_graph_add_constant(b->ctx, b->graph, b->name, b->loc,
                                      rcc_constant_of_tensor(arena, &tensor));
    }
    struct rcc_node node = {
        .op = RCC_OP_LENGTH, .name = b->name, .loc = b->loc, .dtype = RCC_I64, .length = length};
    return append(b->ctx, b->graph, &node);
}

struct rcc_node *rcc_add_with_axes(const struct rcc_builder *b, enum rcc_op op,
                                   struct rcc_node *const *inputs, int input_count,
                                   const struct rcc_attrs *attrs, const struct rcc_axis_form *axes)
{
    for (int i = 0; i < input_count; i++)
        if (!inputs[i])
            return NULL;
    struct rcc_node node = {.op = op, .name = b->name, .loc = b->loc, .input_count = input_count};
    node.inputs = rcc_copy(&b->ctx->arena, inputs, (size_t)input_count, sizeof(struct rcc_node *));
    struct rcc_attrs given = attrs ? *attrs : rcc_default_attrs(op, inputs, input_count);
    rcc_attrs_copy(op, &given, &node.attrs);
    if (!rcc_infer(b->ctx, &node))
        return NULL;
    if (b->graph->lengths && axes)
        rcc_set_axes(b->graph, &node, axes);
    else if (b->graph->lengths && !rcc_infer_axes(b->ctx, b->graph, &node))
        return NULL;
    return append(b->ctx, b->graph, &node);
}

struct rcc_node *rcc_graph_add(struct rcc_ctx *ctx, struct rcc_graph *graph, enum rcc_op op, const char *name,
                               struct rcc_loc loc, struct rcc_node *const *inputs, int input_count,
                               const struct rcc_attrs *attrs)
{
    return rcc_add_with_axes(&(struct rcc_builder){ctx, graph, name, loc}, op, inputs, input_count, attrs,
                             NULL);
}

int64_t rcc_macs_of(const struct rcc_node *node)
{
    if (node->op != RCC_OP_MATMUL && !rcc_is_convolution(node))
        return 0;
    const struct rcc_shape *x = &node->inputs[0]->shape, *weights = &node->inputs[1]->shape;
    int64_t each =
        node->op == RCC_OP_MATMUL ? x->dims[x->rank - 1] : rcc_shape_elements(weights) / weights->dims[0];
    int64_t macs, elements = rcc_shape_elements(node->op == RCC_OP_CONV_TRANSPOSE ? x : &node->shape);
    /* Tensors that overflow this are refused as too large. */
    return __builtin_mul_overflow(elements, each, &macs) || macs >> 56 ? 0 : macs;
}

bool rcc_report_missing_rule(struct rcc_ctx *ctx, const struct rcc_node *node, const char *rule)
{
    return rcc_internal_error(ctx, node->loc, "%s '%s': the op has no %s", rcc_ops[node->op].name, node->name,
                              rule);
}
