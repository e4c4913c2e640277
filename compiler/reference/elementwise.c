/* Ops that make each element from the matching elements of their operands. */
#include "compiler/reference/evaluate.h"

bool rcc_evaluate_where(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++) {
        int chosen = e->in[0].integers[rcc_operand_index(e, 0, i)] ? 1 : 2;
        rcc_copy_element(&e->out, i, &e->in[chosen], rcc_operand_index(e, chosen, i));
    }
    return true;
}

static bool evaluate_reals(const struct rcc_evaluation *e)
{
    int last = e->node->input_count - 1;
    for (int64_t i = 0; i < e->count; i++) {
        double result =
            rcc_scalars[e->node->op].real(&e->node->attrs, e->in[0].reals[rcc_operand_index(e, 0, i)],
                                          e->in[last].reals[rcc_operand_index(e, last, i)]);
        if (e->out.reals)
            e->out.reals[i] = result;
        else
            e->out.integers[i] = rcc_to_integer(e->node->dtype, result);
    }
    return true;
}

static bool evaluate_integers(const struct rcc_evaluation *e)
{
    const struct rcc_node *node = e->node;
    int last = node->input_count - 1;
    for (int64_t i = 0; i < e->count; i++) {
        int64_t right = rcc_operand_index(e, last, i);
        int64_t a = e->in[0].integers[rcc_operand_index(e, 0, i)], b = e->in[last].integers[right];
        if (b == 0 && rcc_divides_integers(node)) {
            rcc_error(e->ctx, node->loc, "%s '%s': integer division by zero at element %lld of '%s'",
                      rcc_ops[node->op].name, node->name, (long long)right, node->inputs[last]->name);
            return rcc_hint(e->ctx, "replace the zeros first, as with where(), or divide floats");
        }
        __int128 result = node->op == RCC_OP_WORD ? rcc_word_apply(node->attrs.word, node->dtype, a, b)
                                                  : rcc_scalars[node->op].integer(&node->attrs, a, b);
        e->out.integers[i] = rcc_saturate(node->dtype, result);
    }
    return true;
}

bool rcc_evaluate_scalars(const struct rcc_evaluation *e)
{
    if (e->in[0].reals)
        return evaluate_reals(e);
    if (!rcc_scalars[e->node->op].integer)
        return rcc_report_missing_rule(e->ctx, e->node, "function on integers");
    return evaluate_integers(e);
}

bool rcc_evaluate_word(const struct rcc_evaluation *e)
{
    if (e->in[0].integers && e->out.integers)
        return evaluate_integers(e);
    /* The words that lead from f32 to doubles and back. */
    for (int64_t i = 0; i < e->count; i++) {
        if (e->in[0].integers)
            e->out.reals[i] = (float)(union rcc_double_bits){.bits = e->in[0].integers[i]}.real;
        else
            e->out.integers[i] = (union rcc_double_bits){.real = (float)e->in[0].reals[i]}.bits;
    }
    return true;
}

static void cast_element(const struct rcc_evaluation *e, int64_t i)
{
    enum rcc_dtype to = e->node->dtype;
    const struct rcc_reference_value *x = &e->in[0];
    if (e->out.reals)
        e->out.reals[i] = rcc_round_to(to, x->reals ? x->reals[i] : (double)x->integers[i]);
    else if (x->reals)
        e->out.integers[i] = rcc_to_integer(to, x->reals[i]);
    else
        e->out.integers[i] = to == RCC_BOOL ? x->integers[i] != 0 : rcc_saturate(to, x->integers[i]);
}

bool rcc_evaluate_cast(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++)
        cast_element(e, i);
    return true;
}
