#include "compiler/buckets/counts.h"

#include <string.h>

#include "compiler/buckets/filler.h"
#include "compiler/buckets/masks.h"

/* The state is the place of the first count among the outputs, where one for each count keeps it alive. */
static struct rcc_node *value_of_dim(struct rcc_rewrite *r, size_t dim)
{
    const struct rcc_dim *dims = r->from->dims.items;
    if (!dims[dim].is_count)
        return rcc_masker_number(&(struct rcc_masker){.r = r}, RCC_I64, (double)dims[dim].value);
    size_t output = *(const size_t *)r->state;
    for (size_t i = 0; i < dim; i++)
        output += dims[i].is_count;
    return rcc_copy_of(r, r->from->outputs.items[output].node);
}

static struct rcc_node *compute_length(struct rcc_rewrite *r)
{
    return r->node->op == RCC_OP_LENGTH && r->node->length.formula
               ? rcc_computed_length(&(struct rcc_masker){.r = r}, r->node->length.formula, value_of_dim)
               : NULL;
}

/* Nothing checks a condition on a count as the graph runs. */
static bool follows_counts(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    rcc_refuse_unmaskable_dims(graph);
    for (size_t i = 0; i < graph->dims.count; i++) {
        const struct rcc_dim *dim = &graph->dims.items[i];
        const char *reason = dim->exact ? dim->exact : dim->why_least;
        for (size_t c = 0; !reason && c < graph->lengths->conditions.count; c++)
            if (graph->lengths->conditions.items[c].formula->dims >> i & 1)
                reason = graph->lengths->conditions.items[c].reason;
        if (dim->is_count && reason) {
            rcc_error(ctx, dim->count->loc, "the data decides the size '%s', which may be 0, but %s",
                      dim->name, reason);
            return rcc_hint(ctx, "end the model before that node, or pad its operand to a fixed size");
        }
    }
    return true;
}

static void add_size_outputs(struct rcc_ctx *ctx, struct rcc_graph *graph)
{
    for (size_t i = 0, count = graph->outputs.count; i < count; i++) {
        const struct rcc_graph_output output = graph->outputs.items[i];
        for (int axis = 0; axis < output.node->shape.rank; axis++) {
            if (!rcc_has_filler(output.node, axis))
                continue;
            const char *name = rcc_format(&ctx->arena, "%s.size%d", output.name, axis);
            struct rcc_builder b = {ctx, graph, name, output.node->loc};
            struct rcc_graph_output size = {name,
                                            rcc_add_length(&b, rcc_length_of(graph, output.node, axis))};
            RCC_PUSH(&ctx->arena, &graph->outputs, size);
            RCC_PUSH(&ctx->arena, &graph->counted_axes, (struct rcc_counted_axis){output.name, name, axis});
        }
    }
}

static size_t output_named(const struct rcc_graph *graph, const char *name)
{
    size_t i = 0;
    while (strcmp(graph->outputs.items[i].name, name) != 0)
        i++;
    return i;
}

/* `graph` is a plain copy, which may grow. */
static bool clear_filler(struct rcc_ctx *ctx, struct rcc_graph *graph, const struct rcc_counted_axis *counted)
{
    struct rcc_node **value = &graph->outputs.items[output_named(graph, counted->output)].node;
    struct rcc_node *size = graph->outputs.items[output_named(graph, counted->size)].node;
    struct rcc_shape column = {.rank = (*value)->shape.rank - counted->axis};
    for (int d = 0; d < column.rank; d++)
        column.dims[d] = d ? 1 : (*value)->shape.dims[counted->axis];
    const char *names[5];
    for (int i = 0; i < 5; i++)
        names[i] = rcc_format(&ctx->arena, "%s (clearing, step %d)", counted->size, i);
    struct rcc_loc loc = (*value)->loc;
    struct rcc_node *places = rcc_add_range(&(struct rcc_builder){ctx, graph, names[0], loc}, rcc_fixed(0),
                                            rcc_fixed(column.dims[0]), 1);
    places = rcc_graph_add(ctx, graph, RCC_OP_RESHAPE, names[1], loc, &places, 1,
                           &(struct rcc_attrs){.shape = column});
    struct rcc_node *is_real =
        rcc_graph_add(ctx, graph, RCC_OP_LESS, names[2], loc, (struct rcc_node *[]){places, size}, 2, NULL);
    struct rcc_node *zero = rcc_graph_add_constant(ctx, graph, names[3], loc,
                                                   rcc_constant_scalar(&ctx->arena, (*value)->dtype, 0));
    *value = rcc_graph_add(ctx, graph, RCC_OP_WHERE, names[4], loc,
                           (struct rcc_node *[]){is_real, *value, zero}, 3, NULL);
    return *value != NULL;
}

struct rcc_graph *rcc_resolve_counts(struct rcc_ctx *ctx, struct rcc_graph *graph)
{
    const char *count = NULL;
    uint64_t others = 0;
    for (size_t i = 0; i < graph->dims.count; i++) {
        const struct rcc_dim *dim = &graph->dims.items[i];
        count = dim->is_count && !count ? dim->name : count;
        others |= !dim->is_count && dim->least < dim->value ? UINT64_C(1) << i : 0;
    }
    if (!count)
        return graph;
    rcc_make_exact(graph, others, "the data decides the size '%s'", count);
    if (graph->lengths->is_stale)
        return graph;
    if (!follows_counts(ctx, graph))
        return NULL;
    add_size_outputs(ctx, graph);
    size_t first_count = graph->outputs.count;
    for (struct rcc_dim *dim = graph->dims.items; dim < graph->dims.items + graph->dims.count; dim++)
        if (dim->is_count)
            RCC_PUSH(&ctx->arena, &graph->outputs, (struct rcc_graph_output){dim->name, dim->count});
    const struct rcc_graph *resolved =
        rcc_rewrite_graph(ctx, rcc_mask_filler(ctx, graph, true), "counting", compute_length, &first_count);
    if (!resolved)
        return NULL;
    struct rcc_graph *result = rcc_copy(&ctx->arena, resolved, 1, sizeof *resolved);
    result->bindings = graph->bindings;
    result->outputs.count = first_count;
    for (size_t i = 0; i < result->counted_axes.count; i++)
        if (!clear_filler(ctx, result, &result->counted_axes.items[i]))
            return NULL;
    return result;
}

void rcc_crop_counted_outputs(const struct rcc_graph *graph, struct rcc_tensor *results)
{
    for (size_t i = 0; i < graph->counted_axes.count; i++) {
        const struct rcc_counted_axis *counted = &graph->counted_axes.items[i];
        struct rcc_tensor *y = &results[output_named(graph, counted->output)];
        int64_t size = rcc_load_integer(RCC_I64, results[output_named(graph, counted->size)].data, 0);
        int64_t *most = &y->shape.dims[counted->axis], runs = 1, bytes = rcc_dtypes[y->dtype].size;
        for (int d = 0; d < y->shape.rank; d++)
            *(d < counted->axis ? &runs : &bytes) *= d == counted->axis ? 1 : y->shape.dims[d];
        for (int64_t run = 0; run < runs; run++)
            memmove((char *)y->data + run * size * bytes, (char *)y->data + run * *most * bytes,
                    (size_t)(size * bytes));
        *most = size;
    }
}
