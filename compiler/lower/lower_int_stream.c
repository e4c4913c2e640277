/* Lowers adds, multiplies, changes of scale and look-ups on int8 maps to standalone tasks. */
#include "compiler/lower/int_maps.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "ir/graph/integers.h"
#include "ir/schedule/maps.h"

struct stream {
    const struct rcc_node *a, *x; /* a look-up has no x */
    struct rcc_epilogue epilogue;
    struct rcc_int8_result bounds; /* that are still to be applied */
};

static bool is_covered(const struct rcc_lowering *l, const struct rcc_epilogue *epilogue)
{
    return rcc_stream_is_covered(RCC_I8, epilogue, false, l->search->allowed_recipes);
}

bool rcc_can_bound_maps(const struct rcc_lowering *l)
{
    return is_covered(l, &(struct rcc_epilogue){.combine = RCC_MAX_X});
}

static struct rcc_view with_number(struct rcc_lowering *l, const struct rcc_view *map,
                                   enum rcc_combine combine, int32_t number)
{
    struct rcc_view one = rcc_constant_view(l, rcc_constant_scalar(&l->ctx->arena, RCC_I8, number));
    struct rcc_view filled = rcc_view_broadcast(&one, &map->shape);
    return rcc_stream_maps(l, map, &filled, &(struct rcc_epilogue){.combine = combine});
}

struct rcc_view rcc_bound_map(struct rcc_lowering *l, struct rcc_view map, struct rcc_int8_result bounds)
{
    if (bounds.low > INT8_MIN)
        map = with_number(l, &map, RCC_MAX_X, bounds.low);
    return bounds.high < INT8_MAX ? with_number(l, &map, RCC_MIN_X, bounds.high) : map;
}

const int8_t *rcc_table_values(struct rcc_arena *arena, const struct rcc_node *gather)
{
    enum { HALF = RCC_TABLE_ENTRIES / 2 };
    int8_t *values = RCC_NEW_ARRAY(arena, int8_t, RCC_TABLE_ENTRIES);
    rcc_constant_read_as(rcc_lookup_table(gather), HALF, 1, HALF, RCC_I8, values);
    rcc_constant_read_as(rcc_lookup_table(gather), 0, 1, HALF, RCC_I8, values + HALF);
    return values;
}

static const char *plan_look_up(struct rcc_lowering *l, const struct rcc_node *node, struct stream *out)
{
    out->a = node->inputs[1];
    out->epilogue.lut = rcc_int8_table(&l->ctx->arena, rcc_table_values(&l->ctx->arena, node));
    if (!rcc_fills_table_tasks(l->search, node))
        return "look-up tasks as small as this have timed out";
    return is_covered(l, &out->epilogue) ? NULL : RCC_RULED_OUT;
}

static const char *plan_pair(struct rcc_lowering *l, const struct rcc_node *node, struct stream *out)
{
    const struct rcc_attrs *attrs = &node->attrs;
    const struct rcc_node *operands[] = {node->inputs[0], node->inputs[1]};
    struct rcc_int8_term terms[] = {
        {attrs->gain, (int32_t)attrs->zero},
        {node->op == RCC_OP_INT_MUL ? 1 : attrs->other_gain, (int32_t)attrs->other_zero}};
    if (node->op == RCC_OP_REQUANTIZE) { /* each side gives half */
        double gain;
        if (!rcc_node_number(node->inputs[1], &gain))
            return "a standalone task has one gain for all its channels";
        operands[1] = operands[0];
        terms[0] = terms[1] = (struct rcc_int8_term){gain / 2, (int32_t)attrs->zero};
    }
    /* Only the second port reads a value for each channel. */
    int first = !rcc_shape_equal(&operands[0]->shape, &node->shape);
    out->a = operands[first];
    out->x = operands[!first];
    struct rcc_int8_result result = rcc_result_of(node);
    for (int is_apart = 0; is_apart <= rcc_can_bound_maps(l); is_apart++) {
        struct rcc_int8_fit fit = (node->op == RCC_OP_INT_MUL ? rcc_fit_int8_multiply : rcc_fit_int8_add)(
            terms[first], terms[!first], is_apart ? rcc_unbounded(result) : result);
        out->epilogue = fit.epilogue;
        out->bounds = is_apart ? result : rcc_unbounded(result);
        if (fit.error <= RCC_MOST_GAIN_ERROR && is_covered(l, &fit.epilogue))
            return NULL;
    }
    return is_covered(l, &out->epilogue) ? "no task holds its gains closely enough" : RCC_RULED_OUT;
}

static const char *plan(struct rcc_lowering *l, const struct rcc_node *node, struct stream *out)
{
    *out = (struct stream){.bounds = {0, INT8_MIN, INT8_MAX}};
    return (node->op == RCC_OP_GATHER ? plan_look_up : plan_pair)(l, node, out);
}

const char *rcc_int_stream_obstacle(struct rcc_lowering *l, const struct rcc_node *node)
{
    return plan(l, node, &(struct stream){0});
}

struct rcc_view rcc_lower_int_stream(struct rcc_lowering *l)
{
    struct stream stream;
    plan(l, l->node, &stream);
    struct rcc_view a = rcc_view_broadcast(&l->values[stream.a->id], &l->node->shape);
    struct rcc_view x = stream.x ? rcc_view_broadcast(&l->values[stream.x->id], &l->node->shape) : a;
    return rcc_bound_map(l, rcc_stream_maps(l, &a, stream.x ? &x : NULL, &stream.epilogue), stream.bounds);
}
