/* What a built graph of one output runs, and how near to the reference it comes. */
#pragma once

#include "compiler/reference/accuracy.h"
#include "tests/support/graph_run.h"

/* The first task of that kind, or NULL. */
const struct rcc_task *test_first_task(const struct test_build *build, enum rcc_kind kind);

/* Runs on the strict simulator. */
struct rcc_distance test_distance_from_reference(struct rcc_ctx *ctx, const struct test_build *build,
                                                 const struct rcc_tensor *inputs);
