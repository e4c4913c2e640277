#include "tests/support/campaign.h"

#include <stdlib.h>

uint64_t test_setting(const char *name, uint64_t usual)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

const char *test_flags(struct rcc_arena *arena, struct rcc_options options)
{
    static const char *const targets[] = {
        [RCC_TARGET_ANY] = "any", [RCC_TARGET_RKNPU] = "rknpu", [RCC_TARGET_ROCKET] = "rocket"};
    return rcc_format(arena, "--cores %d --target %s --evidence %s%s", options.cores, targets[options.target],
                      options.evidence == RCC_DERIVED ? "derived" : "measured",
                      options.optimise ? "" : " -O0");
}

bool test_options_agree(struct rcc_ctx *ctx, const struct rcc_graph *graph, struct rcc_options options,
                        const struct rcc_tensor *inputs, const struct test_outcome *first)
{
    struct test_build build;
    struct test_outcome second;
    return test_try_build(ctx, graph, options, &build) &&
           test_try_run(ctx, test_strict_simulator(ctx, 1), &build, inputs, &second) &&
           (test_same_outputs(graph, first, &second) ||
            rcc_error(ctx, RCC_NOWHERE, "%s gives other bytes", test_flags(&ctx->arena, options)));
}

bool test_device_agrees(struct rcc_ctx *ctx, const struct test_build *build, const struct rcc_tensor *inputs,
                        const struct test_outcome *simulated)
{
    regcc_device *device = test_device(ctx, 0);
    regcc_driver driver = regcc_device_driver(device);
    enum rcc_target other = driver == REGCC_DRIVER_RKNPU ? RCC_TARGET_ROCKET : RCC_TARGET_RKNPU;
    struct test_outcome outcome;
    return driver == REGCC_DRIVER_SIMULATOR || build->compilation.bundle->target == other ||
           (test_try_run(ctx, device, build, inputs, &outcome) &&
            (test_same_outputs(build->graph, simulated, &outcome) ||
             rcc_error(ctx, RCC_NOWHERE, "the driver gives other bytes")));
}

static bool same_count(struct rcc_ctx *ctx, const char *what, int64_t planned, uint64_t counted)
{
    return (uint64_t)planned == counted ||
           rcc_error(ctx, RCC_NOWHERE, "the planner predicts %lld %s, and the simulator counts %llu",
                     (long long)planned, what, (unsigned long long)counted);
}

bool test_counts_agree(struct rcc_ctx *ctx, const struct test_build *build,
                       const struct test_outcome *simulated)
{
    const struct rcc_entry *entry = build->compilation.schedule->entries.items;
    const struct rcc_entry_note *note = build->compilation.bundle->entry_notes.items;
    const regcc_simulator_counters *counters = &simulated->counters;
    int64_t tasks = 0;
    for (size_t s = 0; s < entry->stages.count; s++)
        for (size_t j = 0; j < entry->stages.items[s].jobs.count; j++)
            tasks += (int64_t)entry->stages.items[s].jobs.items[j].tasks.count;
    return same_count(ctx, "tasks", tasks, counters->tasks) &&
           same_count(ctx, "MACs", note->issued_macs, counters->macs) &&
           same_count(ctx, "DRAM bytes", note->dram_bytes, counters->read_bytes + counters->written_bytes);
}
