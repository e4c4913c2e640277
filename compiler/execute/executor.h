/* What the executor's routines share. */
#pragma once

#include "compiler/execute/execute.h"
#include "compiler/execute/routines.h"

/* Memory that is used again and again, as fresh pages cost more than most ops. */
struct rcc_buffer {
    void *data;
    size_t bytes;
};

/* What the executor knows of a node. */
struct rcc_node_plan {
    size_t last_reader;           /* 0 if no output needs it, and SIZE_MAX for an output */
    bool is_fixed;                /* made from constants alone */
    struct rcc_float_value fixed; /* once it has been asked for */
    bool is_known;                /* `fixed` is up to date */
    const struct rcc_resampled_line *lines[RCC_MAP_AXES]; /* of a resize that has run */
};

struct rcc_executor {
    struct rcc_ctx *ctx;
    const struct rcc_graph *graph;
    struct rcc_node_plan *nodes; /* by id */
    RCC_VEC(struct rcc_buffer) idle;
    RCC_VEC(struct rcc_execution *) ended;
    struct rcc_crew *crew;
    struct rcc_float_routines routines;
};

/* Its contents are arbitrary. */
struct rcc_buffer rcc_borrow(struct rcc_executor *executor, size_t bytes);
void rcc_give_back(struct rcc_executor *executor, struct rcc_buffer buffer);

/* One node to compute. */
struct rcc_operation {
    struct rcc_executor *executor;
    const struct rcc_node *node;
    const struct rcc_float_value *in; /* one for each operand */
    struct rcc_float_value out;       /* allocated, and not zeroed */
    int64_t count;                    /* elements of `out` */
};

/* Fills `out`, or returns false after reporting. */
bool rcc_operate(const struct rcc_operation *o);

/* The routines, for nodes whose operands and result are all floats. */
void rcc_operate_conv(const struct rcc_operation *o);
void rcc_operate_conv_transpose(const struct rcc_operation *o);
void rcc_operate_matmul(const struct rcc_operation *o);
void rcc_operate_each(const struct rcc_operation *o);
void rcc_operate_reshape(const struct rcc_operation *o);
void rcc_operate_transpose(const struct rcc_operation *o);
void rcc_operate_slice(const struct rcc_operation *o);
void rcc_operate_concat(const struct rcc_operation *o);
void rcc_operate_pool(const struct rcc_operation *o);
void rcc_operate_resize(const struct rcc_operation *o);
