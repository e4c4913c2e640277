#include "compiler/cli/selftest/selftest_costs.h"

/* The model cannot rank plans that are closer than this. */
#define POOR_FIT 0.25

const struct rcc_machine *rcc_report_fitted_costs(struct rcc_ctx *ctx, const struct rcc_board *board,
                                                  const struct rcc_timing *timings, size_t count)
{
    const struct rcc_machine defaults = rcc_machine_for(board->driver);
    struct rcc_machine *costs = rcc_copy(&ctx->arena, &defaults, 1, sizeof defaults);
    double error = rcc_fit_costs(&ctx->arena, costs, timings, count);
    printf("\n%-24s %10s %10s\n", "Cost", "default", "fitted");
    for (int i = 0; i < RCC_COST_CONSTANT_COUNT; i++)
        printf("%-24s %10.1f %10.1f\n", rcc_cost_constants[i].name, rcc_cost_constant(&defaults, i),
               rcc_cost_constant(costs, i));
    printf("The fit's median error is %.1f%% over %zu times%s.\n", 100 * error, count,
           board->is_simulated ? ", which are the simulator's and not an NPU's" : "");
    if (error > POOR_FIT && !board->is_simulated) {
        rcc_warning(ctx, RCC_NOWHERE, "the fitted costs explain this board's times poorly");
        rcc_hint(ctx, "stop other programs, fix the CPU, NPU and memory clocks, and run this again");
    }
    return costs;
}
