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
             rcc_error(ctx, RCC_NOWHERE, "the kernel driver gives other bytes")));
}
