#include "tests/support/disturbed.h"

#include <math.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/support.h"

enum { RUNS = 12 };

struct experiment {
    struct rcc_arena *arena;
    int run;         /* the first is left alone */
    double **values; /* these three by node id: from the first run, */
    double *largest; /* the largest finite magnitude among them, */
    float **moved;   /* and the furthest that each has moved since */
    const bool *may_be_table;
};

static double rounding_of(const struct rcc_node *node)
{
    return node->dtype == RCC_BF16 ? 0x1p-8 : 0x1p-11;
}

static double largest_term(const struct experiment *e, const struct rcc_node *node)
{
    switch (node->op) {
    case RCC_OP_ATTENTION:
        return e->largest[node->inputs[2]->id];
    case RCC_OP_AVG_POOL:
    case RCC_OP_REDUCE_MEAN:
        return e->largest[node->inputs[0]->id] / 4;
    case RCC_OP_LAYERNORM:
        return 1;
    default:
        return 0;
    }
}

static double allowance(const struct experiment *e, const struct rcc_node *node, double value)
{
    bool is_number = node->op == RCC_OP_CONSTANT && node->shape.rank == 0; /* an exponent must stay whole */
    if (!isfinite(value) || is_number || rcc_op_has(node->op, RCC_TRAIT_MOVES) ||
        (node->op == RCC_OP_INPUT && node->dtype != RCC_F32))
        return 0;
    double rounding = 2 * rounding_of(node) * (fabs(value) + largest_term(e, node)) + 0x1p-24;
    return e->may_be_table[node->id] ? fmax(rounding, 2e-3 * fmax(1, fabs(value))) : rounding;
}

/* Runs come in pairs that move in opposite directions. */
static double push(const struct experiment *e, const struct rcc_node *node, int64_t index)
{
    uint64_t bits = rcc_random_at(node->id * RUNS + (uint64_t)(e->run - 1) / 2, (uint64_t)index);
    double size = 0.5 + (double)(bits >> 11) * 0x1p-54;
    return (bits + (uint64_t)e->run) % 2 ? size : -size;
}

static void disturb(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    struct experiment *e = user;
    int64_t count = rcc_shape_elements(&node->shape);
    if (!e->run) {
        e->values[node->id] = RCC_NEW_ARRAY(e->arena, double, count);
        e->moved[node->id] = RCC_NEW_ARRAY(e->arena, float, count);
    }
    for (int64_t i = 0; i < count; i++) {
        if (e->run && value->reals)
            value->reals[i] += push(e, node, i) * allowance(e, node, value->reals[i]);
        double now = value->reals ? value->reals[i] : (double)value->integers[i];
        if (!e->run) {
            e->values[node->id][i] = now;
            e->largest[node->id] = fmax(e->largest[node->id], isfinite(now) ? fabs(now) : 0);
        }
        /* Pushes can cancel in every run, so a float that moves at all counts as moving by one rounding. */
        double distance = fabs(now - e->values[node->id][i]);
        if (value->reals && distance > 0)
            distance = fmax(distance, rounding_of(node) * fabs(now));
        e->moved[node->id][i] = fmaxf(e->moved[node->id][i], (float)distance);
    }
}

/* By node id: the curves, and the ops behind one that are still a function of the same single tensor. */
static const bool *possible_tables(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    bool *is_table = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    size_t *argument = RCC_NEW_ARRAY(arena, size_t, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        bool is_unary = rcc_op_has(node->op, RCC_TRAIT_ARITHMETIC | RCC_TRAIT_PIECEWISE | RCC_TRAIT_CURVE);
        bool bends = rcc_op_has(node->op, RCC_TRAIT_CURVE) || node->op == RCC_OP_LEAKY_RELU;
        size_t first = i;
        for (int j = 0; is_unary && j < node->input_count; j++) {
            const struct rcc_node *input = node->inputs[j];
            if (input->constant && rcc_shape_elements(&input->shape) == 1)
                continue;
            first = first == i ? argument[input->id] : first;
            is_unary = argument[input->id] == first;
            bends |= is_table[input->id];
        }
        argument[i] = is_unary ? first : i;
        is_table[i] = is_unary && bends;
    }
    return is_table;
}

struct test_expected test_expect_by_disturbing(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                               const struct rcc_tensor *inputs)
{
    struct rcc_arena *arena = &ctx->arena;
    size_t nodes = graph->nodes.count;
    struct experiment e = {arena,
                           0,
                           RCC_NEW_ARRAY(arena, double *, nodes),
                           RCC_NEW_ARRAY(arena, double, nodes),
                           RCC_NEW_ARRAY(arena, float *, nodes),
                           possible_tables(arena, graph)};
    struct rcc_tensor *outputs = RCC_NEW_ARRAY(arena, struct rcc_tensor, graph->outputs.count);
    struct rcc_tensor *unused = RCC_NEW_ARRAY(arena, struct rcc_tensor, graph->outputs.count);
    for (; e.run <= RUNS; e.run++)
        assert_true(rcc_reference_run(ctx, graph, inputs, &(struct rcc_reference_observer){disturb, &e},
                                      e.run ? unused : outputs));
    return (struct test_expected){graph, outputs, e.moved};
}
