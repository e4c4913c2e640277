#include "compiler/cli/common/run_times.h"

#include <stdlib.h>
#include <time.h>

#include "ir/base/numbers.h"

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

regcc_status rcc_time_runs(struct rcc_arena *arena, regcc_instance *instance, size_t count,
                           struct rcc_run_times *out_times, regcc_error *error)
{
    double *times = RCC_NEW_ARRAY(arena, double, count);
    for (size_t i = 0; i < count; i++) {
        regcc_status status = regcc_reset_state(instance, error);
        double start = now_us();
        if (status == REGCC_OK)
            status = regcc_run(instance, error);
        if (status != REGCC_OK)
            return status;
        times[i] = now_us() - start;
    }
    qsort(times, count, sizeof *times, rcc_compare_doubles);
    *out_times =
        (struct rcc_run_times){times[0], (times[(count - 1) / 2] + times[count / 2]) / 2, times[count - 1]};
    return REGCC_OK;
}
