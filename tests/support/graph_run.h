/* Compiles graphs and runs them through the public runtime. Everything lives until ctx's arena is freed. */
#pragma once

#include "compiler/compile.h"
#include "ir/base/file.h"
#include "regcc/simulator.h"

struct test_build {
    const struct rcc_graph *graph;
    struct rcc_compilation compilation;
    struct rcc_bytes file; /* the bundle as it was written */
};

struct test_outcome {
    struct rcc_tensor *outputs;        /* in the graph's order */
    regcc_simulator_counters counters; /* zero on any other device */
};

/* These three return false after reporting to ctx. `inputs` are in the graph's order. */
bool test_try_build(struct rcc_ctx *ctx, const struct rcc_graph *graph, struct rcc_options options,
                    struct test_build *out_build);
bool test_try_build_all(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t count,
                        struct rcc_options options, struct test_build *out_build);
bool test_try_run(struct rcc_ctx *ctx, regcc_device *device, const struct test_build *build,
                  const struct rcc_tensor *inputs, struct test_outcome *out_outcome);

/* The same, but errors fail the test. `text` is in the graph language. */
struct test_build test_build_text(struct rcc_ctx *ctx, const char *text, struct rcc_options options);
struct test_outcome test_run(struct rcc_ctx *ctx, regcc_device *device, const struct test_build *build,
                             const struct rcc_tensor *inputs);

/* Scratch starts as NaN and cores finish in an order drawn from the seed. With an odd seed, each core also
 * has memory of its own. */
regcc_device *test_strict_simulator(struct rcc_ctx *ctx, uint64_t seed);

/* The strict simulator, or the driver if the environment has REGCC_TEST_DEVICE=driver. */
regcc_device *test_device(struct rcc_ctx *ctx, uint64_t seed);

/* Returns NULL after reporting. */
regcc_instance *test_try_instance(struct rcc_ctx *ctx, regcc_device *device, const struct test_build *build);

/* Floats are uniform from -1 to 1, and integers over their type's range, up to that of i16. */
struct rcc_tensor *test_random_inputs(struct rcc_ctx *ctx, const struct rcc_graph *graph, uint64_t seed);

size_t test_tensor_bytes(const struct rcc_tensor *tensor);
bool test_same_outputs(const struct rcc_graph *graph, const struct test_outcome *a,
                       const struct test_outcome *b);
