/* Chooses the routine for a node. What has none goes through the reference's rule. */
#include "compiler/execute/executor.h"
#include "compiler/reference/evaluate.h"

static struct rcc_reference_value widened(struct rcc_executor *executor, const struct rcc_node *node,
                                          struct rcc_float_value value, struct rcc_buffer *out_buffer)
{
    *out_buffer = (struct rcc_buffer){0};
    if (value.integers)
        return (struct rcc_reference_value){.integers = value.integers};
    int64_t count = rcc_shape_elements(&node->shape);
    *out_buffer = rcc_borrow(executor, (size_t)count * sizeof(double));
    double *reals = out_buffer->data;
    for (int64_t i = 0; i < count; i++)
        reals[i] = value.reals[i];
    return (struct rcc_reference_value){.reals = reals};
}

static bool ask_reference(const struct rcc_operation *o)
{
    size_t count = (size_t)o->node->input_count;
    struct rcc_buffer list =
        rcc_borrow(o->executor, (count + 1) * (sizeof(struct rcc_reference_value) + sizeof list));
    struct rcc_reference_value *values = list.data;
    struct rcc_buffer *buffers = (struct rcc_buffer *)(values + count + 1);
    if (o->out.reals)
        memset(o->out.reals, 0, (size_t)o->count * sizeof *o->out.reals);
    else
        memset(o->out.integers, 0, (size_t)o->count * sizeof *o->out.integers);
    for (size_t i = 0; i < count; i++)
        values[i] = widened(o->executor, o->node->inputs[i], o->in[i], &buffers[i]);
    values[count] = widened(o->executor, o->node, o->out, &buffers[count]);
    bool ok = rcc_evaluate_node(
        &(struct rcc_evaluation){o->executor->ctx, o->node, values, values[count], o->count});
    for (int64_t i = 0; o->out.reals && i < o->count; i++)
        o->out.reals[i] = (float)values[count].reals[i];
    for (size_t i = 0; i <= count; i++)
        rcc_give_back(o->executor, buffers[i]);
    rcc_give_back(o->executor, list);
    return ok;
}

bool rcc_operate(const struct rcc_operation *o)
{
    return ask_reference(o);
}
