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

static const char *plan_look_up(struct rcc_lowering *l, const struct rcc_node *node,
                                const struct rcc_node *operand, const int8_t *values, struct stream *out)
{
    *out = (struct stream){operand, .epilogue.lut = rcc_int8_table(&l->ctx->arena, values),
                           .bounds = {0, INT8_MIN, INT8_MAX}};
    if (!rcc_fills_table_tasks(l->search, node))
        return "look-up tasks as small as this have timed out";
    return is_covered(l, &out->epilogue) ? NULL : RCC_RULED_OUT;
}

/* `out` has the operands. */
static const char *plan_pair(struct rcc_lowering *l, bool multiplies, struct rcc_int8_term a,
                             struct rcc_int8_term x, struct rcc_int8_result result, struct stream *out)
{
    for (int is_apart = 0; is_apart <= rcc_can_bound_maps(l); is_apart++) {
        struct rcc_int8_fit fit = (multiplies ? rcc_fit_int8_multiply : rcc_fit_int8_add)(
            a, x, is_apart ? rcc_unbounded(result) : result);
        out->epilogue = fit.epilogue;
        out->bounds = is_apart ? result : rcc_unbounded(result);
        if (fit.error <= RCC_MOST_GAIN_ERROR && is_covered(l, &fit.epilogue))
            return NULL;
    }
    return is_covered(l, &out->epilogue) ? "no task holds its gains closely enough" : RCC_RULED_OUT;
}

/* An add of the value to itself, with half the gain on each side. One look-up is faster than that and bounds.
 */
static const char *plan_requantize(struct rcc_lowering *l, const struct rcc_node *node, struct stream *out)
{
    double gain;
    if (!rcc_node_number(node->inputs[1], &gain))
        return "a standalone task has one gain for all its channels";
    int8_t values[RCC_INT8_VALUES];
    struct rcc_attrs unbounded = {.out_zero = node->attrs.out_zero, .min = INT8_MIN, .max = INT8_MAX};
    bool meets_bounds = false;
    for (int q = INT8_MIN; q <= INT8_MAX; q++) {
        double steps = (double)(q - node->attrs.zero) * gain;
        values[q - INT8_MIN] = (int8_t)rcc_bounded_steps(&node->attrs, steps);
        meets_bounds |= values[q - INT8_MIN] != rcc_bounded_steps(&unbounded, steps);
    }
    if (meets_bounds && !plan_look_up(l, node, node->inputs[0], values, out))
        return NULL;
    struct rcc_int8_term half = {gain / 2, (int32_t)node->attrs.zero};
    struct rcc_int8_result result = rcc_result_of(node);
    out->a = out->x = node->inputs[0];
    return plan_pair(l, false, half, half, meets_bounds ? result : rcc_unbounded(result), out);
}

static const char *plan(struct rcc_lowering *l, const struct rcc_node *node, struct stream *out)
{
    if (node->op == RCC_OP_GATHER)
        return plan_look_up(l, node, node->inputs[1], rcc_table_values(&l->ctx->arena, node), out);
    if (node->op == RCC_OP_REQUANTIZE)
        return plan_requantize(l, node, out);
    const struct rcc_attrs *attrs = &node->attrs;
    bool multiplies = node->op == RCC_OP_INT_MUL;
    struct rcc_int8_term terms[] = {{attrs->gain, (int32_t)attrs->zero},
                                    {multiplies ? 1 : attrs->other_gain, (int32_t)attrs->other_zero}};
    /* Only the second port reads a value for each channel. */
    int first = !rcc_shape_equal(&node->inputs[0]->shape, &node->shape);
    out->a = node->inputs[first];
    out->x = node->inputs[!first];
    return plan_pair(l, multiplies, terms[first], terms[!first], rcc_result_of(node), out);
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
