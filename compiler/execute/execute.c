/* Walks a graph, holding each value only until its last use. */
#include <string.h>

#include "compiler/execute/executor.h"

struct held_value {
    struct rcc_float_value value;
    struct rcc_buffer buffer;
};

struct rcc_execution {
    struct rcc_executor *executor;
    size_t next;
    struct held_value *values; /* by id */
};

struct rcc_buffer rcc_borrow(struct rcc_executor *executor, size_t bytes)
{
    /* The latest is the likeliest to be in cache. One that is far too large would be missed by others. */
    struct rcc_buffer *idle = executor->idle.items;
    for (size_t i = executor->idle.count; i-- > 0;) {
        struct rcc_buffer found = idle[i];
        if (found.bytes >= bytes && found.bytes / 4 <= bytes) {
            memmove(idle + i, idle + i + 1, (--executor->idle.count - i) * sizeof *idle);
            return found;
        }
    }
    enum { CACHE_LINE = 64 };
    char *data = rcc_alloc(&executor->ctx->arena, bytes + CACHE_LINE, 1);
    return (struct rcc_buffer){data + -(uintptr_t)data % CACHE_LINE, bytes};
}

void rcc_give_back(struct rcc_executor *executor, struct rcc_buffer buffer)
{
    if (buffer.data)
        RCC_PUSH(&executor->ctx->arena, &executor->idle, buffer);
}

static size_t bytes_of(const struct rcc_node *node)
{
    return (size_t)rcc_shape_elements(&node->shape) *
           (rcc_dtypes[node->dtype].is_float ? sizeof(float) : sizeof(int64_t));
}

static struct held_value new_value(struct rcc_executor *executor, const struct rcc_node *node)
{
    struct rcc_buffer buffer = rcc_borrow(executor, bytes_of(node));
    return rcc_dtypes[node->dtype].is_float ? (struct held_value){{.reals = buffer.data}, buffer}
                                            : (struct held_value){{.integers = buffer.data}, buffer};
}

static void release(struct rcc_executor *executor, struct held_value *held)
{
    rcc_give_back(executor, held->buffer);
    *held = (struct held_value){0};
}

static void read_constant(const struct rcc_constant *constant, const struct rcc_float_value *value)
{
    int64_t count = rcc_shape_elements(&constant->shape);
    if (value->reals)
        rcc_constant_read_floats(constant, 0, 1, count, value->reals);
    else
        rcc_constant_read_integers(constant, 0, 1, count, value->integers);
}

static struct rcc_float_routines best_routines(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        struct rcc_float_routines routines = rcc_float_routines_avx2;
        if (__builtin_cpu_supports("avx512f"))
            routines.multiply = rcc_multiply_strip_avx512;
        return routines;
    }
#endif
    return rcc_float_routines_baseline;
}

struct rcc_executor *rcc_new_executor(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    struct rcc_executor *executor = RCC_NEW(&ctx->arena, struct rcc_executor);
    struct rcc_node_plan *plans = RCC_NEW_ARRAY(&ctx->arena, struct rcc_node_plan, graph->nodes.count);
    *executor =
        (struct rcc_executor){.ctx = ctx, .graph = graph, .nodes = plans, .routines = best_routines()};
    for (size_t i = 0; i < graph->outputs.count; i++)
        plans[graph->outputs.items[i].node->id].last_reader = SIZE_MAX;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        if (node->op == RCC_OP_UPDATE)
            plans[id].last_reader = SIZE_MAX;
        for (int i = 0; plans[id].last_reader && i < node->input_count; i++)
            if (!plans[node->inputs[i]->id].last_reader)
                plans[node->inputs[i]->id].last_reader = id;
    }
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        plans[id].is_fixed = node->constant || node->input_count;
        for (int i = 0; i < node->input_count; i++)
            plans[id].is_fixed &= plans[node->inputs[i]->id].is_fixed;
    }
    return executor;
}

static const struct rcc_float_value *room_for_fixed(struct rcc_executor *executor,
                                                    const struct rcc_node *node)
{
    struct rcc_node_plan *plan = &executor->nodes[node->id];
    if (!plan->fixed.reals && !plan->fixed.integers)
        plan->fixed = new_value(executor, node).value;
    return &plan->fixed;
}

void rcc_replace_constant(struct rcc_executor *executor, const struct rcc_node *node, const float *values)
{
    struct rcc_node_plan *plans = executor->nodes;
    plans[node->id].is_known = false;
    for (size_t id = node->id + 1; id < executor->graph->nodes.count; id++) {
        const struct rcc_node *reader = executor->graph->nodes.items[id];
        for (int i = 0; i < reader->input_count; i++)
            plans[id].is_known &= plans[reader->inputs[i]->id].is_known;
    }
    if (values)
        memcpy(room_for_fixed(executor, node)->reals, values, bytes_of(node));
    plans[node->id].is_known = values != NULL;
}

static struct rcc_execution *new_execution(struct rcc_executor *executor, size_t next)
{
    struct rcc_arena *arena = &executor->ctx->arena;
    struct rcc_execution *execution;
    if (executor->ended.count) {
        execution = executor->ended.items[--executor->ended.count];
    } else {
        execution = RCC_NEW(arena, struct rcc_execution);
        execution->executor = executor;
        execution->values = RCC_NEW_ARRAY(arena, struct held_value, executor->graph->nodes.count);
    }
    execution->next = next;
    return execution;
}

struct rcc_execution *rcc_start_execution(struct rcc_executor *executor, const struct rcc_tensor *inputs)
{
    struct rcc_execution *execution = new_execution(executor, 0);
    for (size_t i = 0; i < executor->graph->inputs.count; i++) {
        const struct rcc_node *node = executor->graph->inputs.items[i];
        execution->values[node->id] = new_value(executor, node);
        read_constant(rcc_constant_of_tensor(&executor->ctx->arena, &inputs[i]),
                      &execution->values[node->id].value);
    }
    return execution;
}

struct rcc_execution *rcc_fork_execution(const struct rcc_execution *execution)
{
    struct rcc_executor *executor = execution->executor;
    struct rcc_execution *fork = new_execution(executor, execution->next);
    for (size_t id = 0; id < executor->graph->nodes.count; id++) {
        if (!execution->values[id].buffer.data)
            continue;
        const struct rcc_node *node = executor->graph->nodes.items[id];
        fork->values[id] = new_value(executor, node);
        memcpy(fork->values[id].buffer.data, execution->values[id].buffer.data, bytes_of(node));
    }
    return fork;
}

void rcc_end_execution(struct rcc_execution *execution)
{
    struct rcc_executor *executor = execution->executor;
    for (size_t id = 0; id < executor->graph->nodes.count; id++)
        release(executor, &execution->values[id]);
    RCC_PUSH(&executor->ctx->arena, &executor->ended, execution);
}

static bool make_fixed(const struct rcc_execution *execution, const struct rcc_node *node);

static bool compute(const struct rcc_execution *execution, const struct rcc_node *node,
                    struct rcc_float_value out)
{
    struct rcc_executor *executor = execution->executor;
    for (int i = 0; i < node->input_count; i++)
        if (!make_fixed(execution, node->inputs[i]))
            return false;
    struct rcc_buffer list = rcc_borrow(executor, (size_t)(node->input_count + 1) * sizeof out);
    struct rcc_float_value *operands = list.data;
    for (int i = 0; i < node->input_count; i++)
        operands[i] = *rcc_execution_value(execution, node->inputs[i]);
    bool ok =
        rcc_operate(&(struct rcc_operation){executor, node, operands, out, rcc_shape_elements(&node->shape)});
    rcc_give_back(executor, list);
    return ok;
}

/* Each reader asks, so that weights are read only when a run gets as far as them. */
static bool make_fixed(const struct rcc_execution *execution, const struct rcc_node *node)
{
    struct rcc_node_plan *plan = &execution->executor->nodes[node->id];
    if (!plan->is_fixed || plan->is_known)
        return true;
    const struct rcc_float_value *value = room_for_fixed(execution->executor, node);
    if (node->constant)
        read_constant(node->constant, value);
    plan->is_known = node->constant || compute(execution, node, *value);
    return plan->is_known;
}

const struct rcc_float_value *rcc_execution_value(const struct rcc_execution *execution,
                                                  const struct rcc_node *node)
{
    const struct rcc_node_plan *plan = &execution->executor->nodes[node->id];
    make_fixed(execution, node);
    return plan->is_fixed ? &plan->fixed : &execution->values[node->id].value;
}

static bool run_node(struct rcc_execution *execution, const struct rcc_node *node,
                     const struct rcc_execution_observer *observer)
{
    struct rcc_executor *executor = execution->executor;
    struct held_value *held = &execution->values[node->id];
    if (node->op != RCC_OP_INPUT) {
        *held = new_value(executor, node);
        if (!compute(execution, node, held->value))
            return false;
    }
    if (observer)
        observer->on_value(observer->user, node, &held->value);
    for (int i = 0; i < node->input_count; i++)
        if (executor->nodes[node->inputs[i]->id].last_reader == node->id)
            release(executor, &execution->values[node->inputs[i]->id]);
    return true;
}

bool rcc_execute(struct rcc_execution *execution, size_t end, const struct rcc_execution_observer *observer)
{
    const struct rcc_graph *graph = execution->executor->graph;
    for (; execution->next < end && execution->next < graph->nodes.count; execution->next++) {
        const struct rcc_node *node = graph->nodes.items[execution->next];
        const struct rcc_node_plan *plan = &execution->executor->nodes[node->id];
        if (plan->last_reader && !plan->is_fixed && !run_node(execution, node, observer))
            return false;
    }
    return true;
}
