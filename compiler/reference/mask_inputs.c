/* Follows what becomes of an input's zeros and of its ones. It is a mask if one of the two hides a score from
 * a softmax while the other leaves it alone, or if it counts the terms of a mean. */
#include "compiler/reference/mask_inputs.h"

#include <math.h>

#include "ir/graph/scalars.h"

/* Added to a score, this leaves no weight even in float64. */
#define HIDES (-1000.0)

struct trace {
    const struct rcc_node *input; /* NULL for a number, which is the same either way */
    double at[2];                 /* where that input is 0, and where it is 1 */
    bool is_known;
    bool has_met_others; /* it was added to other values, or chose among them */
    bool is_summed;
};

static double gap(const struct trace *trace)
{
    return trace->at[0] == trace->at[1] ? 0 : fabs(trace->at[0] - trace->at[1]);
}

static double apply(const struct rcc_node *node, const double *x)
{
    if (node->op == RCC_OP_CAST)
        return node->dtype == RCC_BOOL ? x[0] != 0 : x[0];
    if (node->op == RCC_OP_WHERE)
        return x[0] != 0 ? x[1] : x[2];
    return rcc_scalars[node->op].real(&node->attrs, x[0], x[1]);
}

/* Follows one operand. Scores and other masks beside it are taken to change nothing. */
static struct trace through_operand(const struct trace *traces, const struct rcc_node *node, int operand)
{
    struct trace result = traces[node->inputs[operand]->id];
    bool may_meet_others = node->op == RCC_OP_ADD || node->op == RCC_OP_SUB || node->op == RCC_OP_MIN ||
                           node->op == RCC_OP_WHERE || node->op == RCC_OP_AND || node->op == RCC_OP_OR;
    for (int bit = 0; bit < 2; bit++) {
        double x[3] = {0};
        for (int i = 0; i < node->input_count; i++) {
            const struct trace *other = &traces[node->inputs[i]->id];
            if (other->is_known && (!other->input || other->input == result.input)) {
                x[i] = other->at[bit];
                continue;
            }
            x[i] = node->op == RCC_OP_AND || (node->op == RCC_OP_WHERE && i == 0 && operand == 1);
            result.is_known &= may_meet_others && result.input;
            result.has_met_others = true;
        }
        result.at[bit] = apply(node, x);
    }
    return result;
}

/* A trace ends at any op that masks are not made with. */
static struct trace trace_of(const struct trace *traces, const struct rcc_node *node)
{
    struct trace best = {0};
    if (node->op == RCC_OP_INPUT)
        return (struct trace){.input = node, .at = {0, 1}, .is_known = true};
    if (node->constant && rcc_shape_elements(&node->shape) == 1) {
        float value;
        rcc_constant_read_floats(node->constant, 0, 1, 1, &value);
        return (struct trace){.at = {value, value}, .is_known = true};
    }
    if (node->op == RCC_OP_REDUCE_SUM && traces[node->inputs[0]->id].input) {
        best = traces[node->inputs[0]->id];
        best.is_summed = true;
    }
    int moved = node->op == RCC_OP_CONCAT ? node->input_count : rcc_op_has(node->op, RCC_TRAIT_MOVES);
    bool computes = rcc_op_has(node->op, RCC_TRAIT_ARITHMETIC | RCC_TRAIT_LOGIC | RCC_TRAIT_PIECEWISE) ||
                    node->op == RCC_OP_CAST;
    for (int i = 0; i < (computes ? node->input_count : moved); i++) {
        struct trace next = computes ? through_operand(traces, node, i) : traces[node->inputs[i]->id];
        if (next.is_known && (!best.is_known || gap(&next) > gap(&best)))
            best = next;
    }
    return best;
}

static enum rcc_mask_kind kind_of_bias(const struct trace *bias)
{
    return bias->at[1] == 0 && bias->at[0] <= HIDES   ? RCC_ONE_SHOWS
           : bias->at[0] == 0 && bias->at[1] <= HIDES ? RCC_ZERO_SHOWS
                                                      : RCC_NO_MASK;
}

static enum rcc_mask_kind kind_of_operand(const struct rcc_node *node, int operand, const struct trace *trace)
{
    enum rcc_mask_kind where_larger = trace->at[1] > trace->at[0] ? RCC_ONE_SHOWS : RCC_ZERO_SHOWS;
    if (node->op == RCC_OP_ATTENTION && operand == 3)
        return node->inputs[3]->dtype == RCC_BOOL ? where_larger : kind_of_bias(trace);
    if (node->op == RCC_OP_SOFTMAX && trace->has_met_others)
        return kind_of_bias(trace);
    bool counts = node->op == RCC_OP_DIV && operand == 1 && trace->is_summed && gap(trace) <= 1 &&
                  !rcc_dtypes[trace->input->dtype].is_float;
    return counts ? where_larger : RCC_NO_MASK;
}

enum rcc_mask_kind *rcc_find_mask_inputs(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    enum rcc_mask_kind *kinds = RCC_NEW_ARRAY(arena, enum rcc_mask_kind, graph->nodes.count);
    struct trace *traces = RCC_NEW_ARRAY(arena, struct trace, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        traces[id] = trace_of(traces, node);
        for (int i = 0; i < node->input_count; i++) {
            const struct trace *trace = &traces[node->inputs[i]->id];
            if (trace->input && gap(trace) > 0 && !kinds[trace->input->id])
                kinds[trace->input->id] = kind_of_operand(node, i, trace);
        }
    }
    return kinds;
}
