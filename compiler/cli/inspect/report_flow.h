/* How data moves between an entry point's nodes. A bundle stores no graph, so this is worked out from the
 * bytes that its tasks and host steps write and read. */
#pragma once

#include "compiler/cli/inspect/timeline.h"

enum rcc_flow_role { RCC_FLOW_INPUT, RCC_FLOW_COMPUTE, RCC_FLOW_OUTPUT };

struct rcc_flow_node {
    const char *name;
    enum rcc_flow_role role;
    const char *operation; /* of its first task, or else of its first host step; a tensor's type */
    int64_t tasks, host_steps;
};

struct rcc_flow_edge {
    size_t from, to;
};

/* Bytes [low, high) of a buffer, from a node's first write to them until their last use. */
struct rcc_flow_block {
    size_t node;
    uint32_t buffer;
    int64_t low, high;
    double start_us, end_us;
    bool is_read;
};

struct rcc_report_flow {
    rcc_timeline events;
    size_t *event_nodes;                 /* for each event that is a task or a host step */
    RCC_VEC(struct rcc_flow_node) nodes; /* inputs, nodes as they start, then outputs */
    RCC_VEC(struct rcc_flow_edge) edges;
    RCC_VEC(struct rcc_flow_block) blocks;
};

/* Needs: rcc_has_timeline. */
struct rcc_report_flow rcc_entry_flow(struct rcc_arena *arena, const struct rcc_bundle *bundle, size_t entry);
