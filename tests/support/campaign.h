/* What the tests of random graphs share. The checks return false after reporting to ctx. */
#pragma once

#include "tests/support/graph_run.h"

/* A number from the environment. */
uint64_t test_setting(const char *name, uint64_t usual);

/* The options as flags of `regcc compile`. */
const char *test_flags(struct rcc_arena *arena, struct rcc_options options);

/* Compiled with `options`, the graph gives the bytes of `first`. */
bool test_options_agree(struct rcc_ctx *ctx, const struct rcc_graph *graph, struct rcc_options options,
                        const struct rcc_tensor *inputs, const struct test_outcome *first);

/* The simulator did the tasks, the MACs and the DRAM traffic that the planner predicted. */
bool test_counts_agree(struct rcc_ctx *ctx, const struct test_build *build,
                       const struct test_outcome *simulated);

/* If test_device is a driver that the bundle targets, it gives the simulator's bytes. */
bool test_device_agrees(struct rcc_ctx *ctx, const struct test_build *build, const struct rcc_tensor *inputs,
                        const struct test_outcome *simulated);
