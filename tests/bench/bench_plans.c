/* Our plans beside hand-written ones and beside the limit, all priced by one cost model. Nothing is timed. */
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
    printf("%-6s %s: %.3f (%s %.2f)\n", is_met ? "met" : "MISSED", what, figure, relation, target);
    return is_met;
}

bool at_most(const char *what, double figure, double target)
{
    return verdict(what, figure, "at most", target, figure <= target);
}

static double limit_us(const struct rcc_machine *machine, const struct layer *layer)
{
    double bytes = (double)rcc_npu_bytes(layer->in, (layer->m + layer->n) * layer->k);
    return machine->submit_us + fmax(peak_us(machine, layer->in, layer->m * layer->k * layer->n),
                                     bytes / machine->memory_bytes_per_us);
}

static void print_figures(struct summary *summary, double theirs, double ours, double on_all_cores,
                          double limit)
{
    printf(" | %7.0f %7.0f %5.2f %6.2f", theirs, ours, theirs / ours, on_all_cores / limit);
    note_ratio(&summary->gain, theirs / ours);
    note_ratio(&summary->over_limit, on_all_cores / limit);
}

static bool report_layer(struct rcc_ctx *ctx, const struct rcc_machine *machine, const struct stack *stack,
                         const struct test_row *row, struct summary *bare, struct summary *whole)
{
    struct baseline theirs;
    struct times ours, on_all_cores;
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
    print_figures(bare, theirs.times.bare, ours.bare, on_all_cores.bare, limit);
    print_figures(whole, theirs.times.whole, ours.whole, on_all_cores.whole, limit);
    printf("\n");
    return true;
}

static bool report_stack(struct rcc_ctx *ctx, const struct rcc_machine *machine, const struct stack *stack)
{
    test_rows rows = test_read_table(ctx, SILICON_DIR, stack->table);
    struct summary bare = {0}, whole = {0};
    bool ok = rows.count > 0;
    printf("\n%s, against ours with --cores %d. '/limit' is ours on three cores.\n", stack->name,
           stack->cores);
    printf("%54s | %-28s | %s\n", "", "NPU and K-slice sums", "with layout changes and syncs");
    printf("%-22s %-4s %-3s %3s %5s %5s %6s", "layer", "in", "out", "M", "K", "N", "limit");
    for (int i = 0; i < 2; i++)
        printf(" | %7s %7s %5s %6s", "theirs", "ours", "gain", "/limit");
    printf("\n");
    for (size_t i = 0; i < rows.count; i++)
        if (!stack->filter || test_cell_is(&rows.items[i], stack->filter, "yes"))
            ok &= report_layer(ctx, machine, stack, &rows.items[i], &bare, &whole);
    printf("%-54s | %21.2f %6.2f | %21.2f %6.2f\n", "geometric mean", mean(&bare.gain),
           mean(&bare.over_limit), mean(&whole.gain), mean(&whole.over_limit));
    printf("%-54s | %21.2f %6.2f | %21.2f %6.2f\n", "worst", bare.gain.least, bare.over_limit.most,
           whole.gain.least, whole.over_limit.most);
    ok &= verdict("mean gain", mean(&bare.gain), "at least", stack->mean_gain,
                  mean(&bare.gain) >= stack->mean_gain);
    ok &= at_most("ours / theirs, at worst", 1 / bare.gain.least, stack->worst_loss);
    ok &= at_most("mean of ours / limit", mean(&bare.over_limit), LIMIT_TARGET);
    return ok;
}

static bool report_model(struct rcc_ctx *ctx)
{
    struct test_model_errors errors = test_model_errors(ctx, SILICON_DIR);
    printf("\nThe model against %zu published board timings; the worst error is %.2f\n", errors.rows,
           errors.worst);
    bool ok = errors.rows > 0;
    ok &= at_most("median error", errors.median, TEST_MEDIAN_ERROR_TARGET);
    ok &= at_most("error that nine in ten are within", errors.ninth_decile, TEST_NINTH_DECILE_ERROR_TARGET);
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
