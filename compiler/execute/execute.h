/* Runs a graph in float32, fast, to see what its values are on samples. Results are the same on every host
 * and for any number of threads. As in the reference, only a cast rounds to f16, and state is zero. */
#pragma once

#include "ir/graph/graph.h"

/* A dense row-major array. Exactly one is set: `reals` for float types, `integers` for the rest. */
struct rcc_float_value {
    float *reals;
    int64_t *integers;
};

/* Holds a graph's weights, read and laid out when they are first used. It lasts as long as ctx->arena. */
struct rcc_executor *rcc_new_executor(struct rcc_ctx *ctx, const struct rcc_graph *graph);

/* From now on the float constant `node` has these elements, which are copied. NULL brings its own back. */
void rcc_replace_constant(struct rcc_executor *executor, const struct rcc_node *node, const float *values);

/* Calls work(user, i) for each i below `count`, in any order, on the executor's threads. */
void rcc_share_work(struct rcc_executor *executor, int64_t count, void (*work)(void *user, int64_t i),
                    void *user);

/* Sees each value that an output needs, in order and on the caller's thread; but not constants, nor what is
 * made from constants alone. It may change the elements, and later nodes then use what it wrote. */
struct rcc_execution_observer {
    void (*on_value)(void *user, const struct rcc_node *node, const struct rcc_float_value *value);
    void *user;
};

/* One sample on its way through the graph. It holds only the values that later nodes need, so many can wait
 * at one node. `inputs` follow graph->inputs, and are copied. */
struct rcc_execution *rcc_start_execution(struct rcc_executor *executor, const struct rcc_tensor *inputs);
/* Another that goes on from the same node, with the same values. */
struct rcc_execution *rcc_fork_execution(const struct rcc_execution *execution);
/* Gives its memory back for others to use. Without this call it is freed with the executor. */
void rcc_end_execution(struct rcc_execution *execution);

#define RCC_ALL_NODES SIZE_MAX

/* Goes on from where it stopped, through the nodes whose id is below `end`. `observer` may be NULL. Returns
 * false after reporting, as for a gather index out of range. */
bool rcc_execute(struct rcc_execution *execution, size_t end, const struct rcc_execution_observer *observer);

/* Of a node that has run, if it is an output or a node yet to run reads it. The caller may change it. */
const struct rcc_float_value *rcc_execution_value(const struct rcc_execution *execution,
                                                  const struct rcc_node *node);
