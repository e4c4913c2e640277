/* Compiles one probe, and runs it against the reference. Each function returns false after reporting. */
#pragma once

#include "compiler/board.h"
#include "compiler/cli/selftest_probes.h"
#include "ir/graph/graph.h"
#include "regcc/runtime.h"

struct rcc_probe_trial {
    struct rcc_ctx *ctx;
    const char *stem; /* of its files: STEM.rcg, STEM.rcb and the folder STEM */
    const struct rcc_graph *graph;
    const struct rcc_tensor *inputs;
    uint64_t used_recipes; /* by the tasks of its schedule */
};

/* Needs `ctx` and `stem`, and fills in the rest. */
bool rcc_probe_build(struct rcc_probe_trial *trial, const struct rcc_probe *probe, enum rcc_target target);

/* The verdict is RCC_PASSED, RCC_FAILED or RCC_HUNG, with the cause of the last two. */
bool rcc_probe_run(const struct rcc_probe_trial *trial, regcc_device *device, enum rcc_verdict *out_verdict,
                   const char **out_cause);

/* Runs it once more, and saves that run as a replay case. A NULL device is the simulator. */
bool rcc_probe_record(const struct rcc_probe_trial *trial, regcc_device *device);

void rcc_probe_remove_files(const struct rcc_probe_trial *trial);
