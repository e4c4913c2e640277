/* Our plans beside hand-written ones and beside the limit, as whole runs priced by one cost model. Nothing is
 * timed. */
#include <math.h>

#include "compiler/options.h"
#include "tests/bench/plans/plans.h"
#include "tests/support/timings.h"

#define SILICON_DIR REGCC_SOURCE_DIR "/../shared/silicon"
#define LIMIT_TARGET 1.3

static const struct stack {
    const char *name, *table, *filter, *model_column;
    bool (*price)(struct rcc_ctx *, const struct rcc_machine *, const struct test_row *, struct baseline *);
    int cores;
    double mean_gain, worst_loss; /* targets */
} stacks[] = {
    {"ork-driver", "ork-plans.tsv", "in_envelope", NULL, price_ork_plan, RCC_CORES, 2.3, 1.05},
    {"rocket-userspace", "rocket-plans.tsv", NULL, "model", price_rocket_plan, 1, 1, 1},
};

struct ratios {
    int count;
    double log_sum, least, most;
};

struct summary {
    struct ratios gain, over_limit;
};

static void note_ratio(struct ratios *ratios, double ratio)
{
    ratios->least = ratios->count++ ? fmin(ratios->least, ratio) : ratio;
    ratios->most = fmax(ratios->most, ratio);
    ratios->log_sum += log(ratio);
}

static double mean(const struct ratios *ratios)
{
    return exp(ratios->log_sum / ratios->count);
}

static bool verdict(const char *what, double figure, const char *relation, double target, bool is_met)
{
    printf("| %s | %.3f | %s %g | %s |\n", what, figure, relation, target, is_met ? "Met" : "**Missed**");
    return is_met;
}

bool at_most(const char *what, double figure, double target)
{
    return verdict(what, figure, "At most", target, figure <= target);
}

static double limit_us(const struct rcc_machine *machine, const struct layer *layer)
{
    double bytes = (double)rcc_npu_bytes(layer->in, (layer->m + layer->n) * layer->k);
    return machine->submit_us + fmax(peak_us(machine, layer->in, layer->m * layer->k * layer->n),
                                     bytes / machine->memory_bytes_per_us);
}

static bool report_layer(struct rcc_ctx *ctx, const struct rcc_machine *machine, const struct stack *stack,
                         const struct test_row *row, struct summary *summary)
{
    struct baseline theirs;
    double ours, on_all_cores;
    const struct layer *layer = &theirs.layer;
    if (!stack->price(ctx, machine, row, &theirs) || !price_our_plan(ctx, layer, stack->cores, &ours) ||
        !price_our_plan(ctx, layer, RCC_CORES, &on_all_cores))
        return false;
    const char *name = test_cell(row, "layer");
    if (stack->model_column)
        name = rcc_format(&ctx->arena, "%s %s", test_cell(row, stack->model_column), name);
    double limit = limit_us(machine, layer);
    printf("%-22s %-4s %-3s %3d %5d %5d %6.0f", name, rcc_dtypes[layer->in].name, rcc_dtypes[layer->out].name,
           (int)layer->m, (int)layer->k, (int)layer->n, limit);
    printf(" %7.0f %7.0f %5.2f %6.2f\n", theirs.us, ours, theirs.us / ours, on_all_cores / limit);
    note_ratio(&summary->gain, theirs.us / ours);
    note_ratio(&summary->over_limit, on_all_cores / limit);
    return true;
}

static bool report_stack(struct rcc_ctx *ctx, const struct rcc_machine *machine, const struct stack *stack)
{
    test_rows rows = test_read_table(ctx, SILICON_DIR, stack->table);
    struct summary summary = {0};
    bool ok = rows.count > 0;
    printf("\n%s, against ours with --cores %d. '/limit' is ours on three cores.\n", stack->name,
           stack->cores);
    printf("%-22s %-4s %-3s %3s %5s %5s %6s %7s %7s %5s %6s\n", "layer", "in", "out", "M", "K", "N", "limit",
           "theirs", "ours", "gain", "/limit");
    for (size_t i = 0; i < rows.count; i++)
        if (!stack->filter || test_cell_is(&rows.items[i], stack->filter, "yes"))
            ok &= report_layer(ctx, machine, stack, &rows.items[i], &summary);
    const char *what = rcc_format(&ctx->arena, "Speed over %s's plans, %d layers on %s: mean", stack->name,
                                  summary.gain.count, stack->cores == 1 ? "one core" : "three cores");
    ok &= verdict(what, mean(&summary.gain), "At least", stack->mean_gain,
                  mean(&summary.gain) >= stack->mean_gain);
    ok &= at_most("Our time over theirs, on the worst layer", 1 / summary.gain.least, stack->worst_loss);
    ok &= at_most("Our time on three cores over the limit: mean", mean(&summary.over_limit), LIMIT_TARGET);
    return ok;
}

static bool report_model(struct rcc_ctx *ctx)
{
    struct test_model_errors errors = test_model_errors(ctx, SILICON_DIR);
    bool ok = errors.rows > 0;
    ok &= at_most(rcc_format(&ctx->arena, "The model's error on %zu published timings: median", errors.rows),
                  errors.median, TEST_MEDIAN_ERROR_TARGET);
    ok &=
        at_most("The same: what nine in ten are within", errors.ninth_decile, TEST_NINTH_DECILE_ERROR_TARGET);
    printf("| The same: worst | %.3f | | |\n", errors.worst);
    return ok;
}

int main(void)
{
    struct rcc_ctx ctx = {0};
    struct rcc_machine machine = rcc_machine_for(RCC_DEFAULT_OPTIONS.target);
    printf("Modelled microseconds, for rknpu at %.0f MHz.\n", machine.mhz);
    bool ok = true;
    for (size_t i = 0; i < sizeof stacks / sizeof *stacks; i++)
        ok &= report_stack(&ctx, &machine, &stacks[i]);
    ok &= report_encoder_layer(&ctx, &machine);
    ok &= report_model(&ctx);
    fflush(stdout);
    rcc_print_diagnostics(&ctx, stderr, false);
    rcc_arena_free(&ctx.arena);
    return !ok;
}
