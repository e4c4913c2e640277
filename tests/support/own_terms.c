#include "tests/support/own_terms.h"

#include <float.h>
#include <math.h>

#include "compiler/reference/reference.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "tests/support/expected.h"
#include "tests/support/support.h"

/* Where many large scores nearly tie, only a long search sees each of them win. */
enum { FEW_RUNS = 9, MANY_RUNS = 401 };

#define SHARE 0x1p-9
#define F32_ROOM 0x1p120 /* so that a few hundred such terms add up in f32 */

struct experiment {
    struct rcc_arena *arena;
    struct test_own_terms *terms;
};

static double largest_finite(const struct experiment *e, const struct rcc_node *node)
{
    const double *values = e->terms->values[node->id];
    double largest = 0;
    for (int64_t i = 0; i < rcc_shape_elements(&node->shape); i++)
        largest = isfinite(values[i]) ? fmax(largest, fabs(values[i])) : largest;
    return largest;
}

static void record(struct experiment *e, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    int64_t count = rcc_shape_elements(&node->shape);
    double *values = e->terms->values[node->id] = RCC_NEW_ARRAY(e->arena, double, count);
    e->terms->moved[node->id] = RCC_NEW_ARRAY(e->arena, double, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = value->reals ? value->reals[i] : (double)value->integers[i];
    e->terms->leaves_its_type |= largest_finite(e, node) > (node->dtype == RCC_F16 ? RCC_F16_MAX : F32_ROOM);
    if (node->op == RCC_OP_RMSNORM || node->op == RCC_OP_LAYERNORM)
        e->terms->leaves_its_type |= largest_finite(e, node->inputs[0]) > sqrt(F32_ROOM);
    if (node->op == RCC_OP_ATTENTION)
        e->terms->leaves_its_type |=
            largest_finite(e, node->inputs[0]) * largest_finite(e, node->inputs[1]) > F32_ROOM;
}

/* Runs come in pairs that move in opposite directions. */
static void move(struct experiment *e, const struct rcc_node *node, double *reals)
{
    bool is_number = node->constant && node->shape.rank == 0; /* an exponent must stay whole */
    double least = node->dtype == RCC_F16 || e->terms->f32_has_f16_step ? 0x1p-24 : FLT_MIN;
    int64_t count = is_number ? 0 : rcc_shape_elements(&node->shape);
    for (int64_t i = 0; i < count; i++) {
        double first = e->terms->values[node->id][i], *moved = &e->terms->moved[node->id][i];
        if (!isfinite(reals[i]) || reals[i] == 0) {
            *moved = fmax(*moved, isfinite(first) ? fabs(reals[i] - first) : 0);
            continue;
        }
        uint64_t bits = rcc_random_at(node->id * MANY_RUNS + (uint64_t)(e->terms->runs - 1) / 2, (uint64_t)i);
        double step = (SHARE * fabs(reals[i]) + least) * (0.5 + (double)(bits >> 11) * 0x1p-54);
        *moved = fmax(*moved, fabs(reals[i] - first) + step);
        reals[i] += (bits + (uint64_t)e->terms->runs) % 2 ? step : -step;
    }
}

static void observe(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    struct experiment *e = user;
    if (!e->terms->runs)
        record(e, node, value);
    else if (value->reals)
        move(e, node, value->reals);
}

static void run_up_to(struct rcc_ctx *ctx, struct test_own_terms *terms, int runs)
{
    struct rcc_reference_observer observer = {observe, &(struct experiment){&ctx->arena, terms}};
    struct rcc_tensor *unused = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, terms->graph->outputs.count);
    for (; terms->runs < runs && !terms->leaves_its_type; terms->runs++)
        assert_true(rcc_reference_run(ctx, terms->graph, terms->inputs, &observer, unused));
}

struct test_own_terms test_find_own_terms(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                          const struct rcc_tensor *inputs)
{
    struct test_own_terms terms = {.graph = graph,
                                   .inputs = inputs,
                                   .values = RCC_NEW_ARRAY(&ctx->arena, double *, graph->nodes.count),
                                   .moved = RCC_NEW_ARRAY(&ctx->arena, double *, graph->nodes.count)};
    run_up_to(ctx, &terms, FEW_RUNS);
    return terms;
}

static double share_of_bound(double got, double wanted, double moved)
{
    if (!isfinite(got) || !isfinite(wanted))
        return got == wanted || (isnan(got) && isnan(wanted)) ? 0 : INFINITY;
    return fabs(got - wanted) / (TEST_BOUND_SCALES * moved + FLT_MIN);
}

bool test_within_own_terms(struct rcc_ctx *ctx, struct test_own_terms *terms,
                           const struct rcc_tensor *outputs)
{
    assert_false(terms->leaves_its_type);
    for (size_t o = 0; o < terms->graph->outputs.count; o++) {
        const struct rcc_graph_output *output = &terms->graph->outputs.items[o];
        const double *wanted = terms->values[output->node->id], *moved = terms->moved[output->node->id];
        int64_t worst = 0, wrong = 0, count = rcc_shape_elements(&outputs[o].shape);
        double most = 0;
        for (int64_t i = 0; i < count; i++) {
            double share =
                share_of_bound(rcc_load_real(outputs[o].dtype, outputs[o].data, i), wanted[i], moved[i]);
            wrong += share > 1;
            worst = share > most ? i : worst;
            most = fmax(most, share);
        }
        if (wrong && terms->runs < MANY_RUNS) {
            run_up_to(ctx, terms, (int)rcc_min(2 * terms->runs - 1, MANY_RUNS));
            return test_within_own_terms(ctx, terms, outputs);
        }
        if (wrong)
            return rcc_error(ctx, RCC_NOWHERE, "%lld of %lld are wrong; %s[%lld] is %g, not %g within %g",
                             (long long)wrong, (long long)count, output->name, (long long)worst,
                             rcc_load_real(outputs[o].dtype, outputs[o].data, worst), wanted[worst],
                             TEST_BOUND_SCALES * moved[worst]);
    }
    return true;
}
