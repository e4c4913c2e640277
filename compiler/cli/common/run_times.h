/* Times runs of an instance by the clock. */
#pragma once

#include "ir/base/arena.h"
#include "regcc/runtime.h"

enum { RCC_MAX_TIMED_RUNS = 1000000 };

struct rcc_run_times {
    double fastest_us, median_us, slowest_us;
};

/* `count` is at least 1. Each run starts from zeroed state, so that a position cannot run off its end. */
regcc_status rcc_time_runs(struct rcc_arena *arena, regcc_instance *instance, size_t count,
                           struct rcc_run_times *out_times, regcc_error *error);
