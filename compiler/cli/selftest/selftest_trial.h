/* Compiles one probe, and runs it against the reference. Each function returns false after reporting. */
#pragma once

#include "compiler/board.h"
#include "compiler/cli/selftest/selftest_probes.h"
#include "ir/graph/graph.h"
#include "ir/schedule/schedule.h"
#include "regcc/runtime.h"

struct rcc_probe_trial {
    struct rcc_ctx *ctx;
    const char *stem; /* of its files: STEM.rcg, STEM.rcb and the folder STEM */
    const struct rcc_graph *graph;
    bool has_extreme_inputs;
    struct rcc_schedule *schedule;
    uint64_t used_recipes; /* by the tasks of the schedule */
};

struct rcc_probe_result {
    enum rcc_board_verdict verdict; /* RCC_PASSED, RCC_FAILED or RCC_HUNG */
    const char *cause;              /* of the last two */
    double median_us;               /* of a pass with timed runs */
};

/* Needs `ctx` and `stem`, and fills in the rest. */
bool rcc_probe_build(struct rcc_probe_trial *trial, const struct rcc_probe *probe);

/* Runs it once, and if that is right, `timed_runs` times more. */
bool rcc_probe_run(const struct rcc_probe_trial *trial, regcc_device *device, size_t timed_runs,
                   struct rcc_probe_result *out_result);

/* Runs it once more, and saves that run as a replay case. A NULL device is the simulator. */
bool rcc_probe_record(const struct rcc_probe_trial *trial, regcc_device *device);

void rcc_probe_remove_files(const struct rcc_probe_trial *trial);
