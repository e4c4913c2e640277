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

static void widen_bytes(const struct rcc_operation *o)
{
    for (int64_t i = 0; i < o->count; i++)
        o->out.reals[i] = (float)o->in[0].integers[i];
}

typedef void operator_routine(const struct rcc_operation *o);

static operator_routine *const routines[RCC_OP_COUNT] = {
    [RCC_OP_CONV] = rcc_operate_conv,     [RCC_OP_CONV_TRANSPOSE] = rcc_operate_conv_transpose,
    [RCC_OP_MATMUL] = rcc_operate_matmul, [RCC_OP_RESHAPE] = rcc_operate_reshape,
    [RCC_OP_EXPAND] = rcc_operate_each,   [RCC_OP_TRANSPOSE] = rcc_operate_transpose,
    [RCC_OP_SLICE] = rcc_operate_slice,   [RCC_OP_CONCAT] = rcc_operate_concat,
    [RCC_OP_MAX_POOL] = rcc_operate_pool, [RCC_OP_AVG_POOL] = rcc_operate_pool,
    [RCC_OP_RESIZE] = rcc_operate_resize,
};

static operator_routine *routine_for(const struct rcc_operation *o)
{
    const struct rcc_node *node = o->node;
    bool is_float = o->out.reals;
    if (is_float && node->op == RCC_OP_CAST && node->inputs[0]->dtype == RCC_U8)
        return widen_bytes;
    for (int i = 0; i < node->input_count; i++)
        is_float &= o->in[i].reals != NULL;
    if (!is_float)
        return NULL;
    if (node->op == RCC_OP_CAST && node->dtype == RCC_F32)
        return rcc_operate_reshape;
    return o->executor->routines.each[node->op] ? rcc_operate_each : routines[node->op];
}

bool rcc_operate(const struct rcc_operation *o)
{
    operator_routine *routine = routine_for(o);
    if (routine)
        routine(o);
    return routine || ask_reference(o);
}
