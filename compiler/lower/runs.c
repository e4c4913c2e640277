#include "compiler/lower/runs.h"

#include <math.h>

#include "compiler/lower/placement.h"
#include "ir/base/fp16.h"
#include "ir/graph/attrs.h"
#include "ir/graph/scalars.h"

static bool is_float(const struct rcc_node *node)
{
    return rcc_stream_dtype(node->dtype) == RCC_F16;
}

static bool is_number(const struct rcc_node *node)
{
    double number;
    return rcc_node_number(node, &number);
}

static bool can_join(const struct rcc_placement *placement, const struct rcc_node *node)
{
    if (!rcc_scalars[node->op].real || placement->is_absorbed || placement->host_reason || !is_float(node) ||
        !is_float(node->inputs[0]))
        return false;
    return !is_number(node->inputs[0]) || !is_number(node->inputs[node->input_count - 1]);
}

/* The operands that the ops found so far take from outside, once for each use. */
struct frontier {
    const struct rcc_node *uses[2 * RCC_MAX_RUN];
    int count;
};

/* Removes the latest node, and returns it with the number of its uses. */
static const struct rcc_node *take_latest(struct frontier *frontier, int *out_uses)
{
    const struct rcc_node *latest = frontier->uses[0];
    for (int i = 1; i < frontier->count; i++)
        latest = frontier->uses[i]->id > latest->id ? frontier->uses[i] : latest;
    int kept = 0;
    for (int i = 0; i < frontier->count; i++)
        if (frontier->uses[i] != latest)
            frontier->uses[kept++] = frontier->uses[i];
    *out_uses = frontier->count - kept;
    frontier->count = kept;
    return latest;
}

/* Walks back in the graph's order, so that a node is met after all of its users in the run. Wherever one node
 * alone is left to meet, it is the source of a run. */
bool rcc_find_run(const struct rcc_placement *placements, const struct rcc_node *end, int limit,
                  struct rcc_run *out_run)
{
    struct frontier frontier = {0};
    const struct rcc_node *node = end;
    out_run->count = 0;
    for (int count = 0; count < limit && can_join(&placements[node->id], node);) {
        out_run->nodes[count++] = node;
        for (int i = 0; i < node->input_count; i++)
            if (!is_number(node->inputs[i]))
                frontier.uses[frontier.count++] = node->inputs[i];
        int uses;
        node = take_latest(&frontier, &uses);
        if (frontier.count == 0) {
            out_run->source = node;
            out_run->count = count;
        }
        if (uses != placements[node->id].user_count)
            break;
    }
    return out_run->count > 0;
}

static int value_index(const struct rcc_run *run, const struct rcc_node *node)
{
    for (int i = 0; i < run->count; i++)
        if (run->nodes[i] == node)
            return run->count - i;
    return 0;
}

void rcc_run_formula(const struct rcc_run *run, struct rcc_formula *out_formula)
{
    *out_formula = (struct rcc_formula){.count = run->count};
    for (int i = 0; i < run->count; i++) {
        const struct rcc_node *node = run->nodes[run->count - 1 - i];
        struct rcc_formula_step *step = &out_formula->steps[i];
        step->op = node->op;
        rcc_attrs_copy(node->op, &node->attrs, &step->attrs);
        for (int j = 0; j < node->input_count; j++)
            step->operands[j] = rcc_node_number(node->inputs[j], &step->number)
                                    ? RCC_CURVE_NUMBER
                                    : value_index(run, node->inputs[j]);
    }
}

double rcc_formula_result(const struct rcc_formula *formula, double x, enum rcc_step_storage storage,
                          double *out_peak)
{
    double values[RCC_MAX_RUN + 1];
    values[0] = x;
    *out_peak = 0;
    for (int i = 0; i < formula->count; i++) {
        const struct rcc_formula_step *step = &formula->steps[i];
        double a = step->operands[0] == RCC_CURVE_NUMBER ? step->number : values[step->operands[0]];
        double b = step->operands[1] == RCC_CURVE_NUMBER ? step->number : values[step->operands[1]];
        x = rcc_scalars[step->op].real(&step->attrs, a, b);
        *out_peak = fabs(x) > *out_peak ? fabs(x) : *out_peak;
        bool rounds = storage == RCC_STEPS_ROUND || (storage == RCC_STEPS_OVERFLOW && fabs(x) > RCC_F16_MAX);
        values[i + 1] = rounds ? rcc_round_to(RCC_F16, x) : x;
    }
    return values[formula->count];
}
