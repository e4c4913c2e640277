#include "compiler/compile.h"

#include "compiler/board.h"
#include "compiler/buckets/padding.h"
#include "compiler/emit/emit.h"
#include "compiler/front/front.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/taps.h"
#include "compiler/plan/plan.h"
#include "compiler/quantize/samples.h"
#include "compiler/rewrite/simplify.h"
#include "ir/verify/verify.h"

/* Our own words must not draw even a warning. */
static bool is_safe(struct rcc_ctx *ctx, const struct rcc_bundle *bundle)
{
    return !rcc_verify_bundle(ctx, RCC_NOWHERE, bundle).broken ||
           rcc_internal_error(ctx, RCC_NOWHERE, "the verifier refused the compiled words");
}

static struct rcc_program *lower_and_fuse(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs,
                                          size_t graph_count, struct rcc_search *search)
{
    struct rcc_program *programs = rcc_lower(ctx, graphs, graph_count, search);
    for (struct rcc_program *program = programs; program; program = program->next) {
        if (search->optimise)
            rcc_fuse_epilogues(ctx, program, search);
        rcc_attach_taps(ctx, program);
        if (search->optimise)
            rcc_fuse_host_kernels(ctx, program);
    }
    return programs;
}

bool rcc_compile(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                 const struct rcc_options *options, struct rcc_compilation *out_compilation)
{
    struct rcc_options on_board = *options;
    if (options->board_file && !rcc_board_apply(ctx, &on_board))
        return false;
    options = &on_board;
    struct rcc_named_graph *simplified = rcc_copy(&ctx->arena, graphs, graph_count, sizeof *graphs);
    rcc_report(&ctx->progress, RCC_LOWERING, 0, 1);
    for (size_t i = 0; i < graph_count; i++) {
        simplified[i].graph = rcc_simplify_layers(ctx, graphs[i].graph, options->optimise);
        if (!simplified[i].graph)
            return false;
    }
    const struct rcc_quantization *quantization;
    struct rcc_samples samples;
    if (!rcc_read_samples(ctx, simplified, graph_count, &options->quantize, &samples) ||
        !rcc_quantize(ctx, simplified, graph_count, &options->quantize, &samples, &quantization))
        return false;
    for (size_t i = 0; i < graph_count; i++) {
        simplified[i].graph = rcc_merge_layers(ctx, simplified[i].graph, options->optimise);
        if (!simplified[i].graph)
            return false;
    }
    /* Whatever changes a result is chosen as if for three cores, so that --cores changes no byte of one. */
    struct rcc_search search = rcc_search_new(&ctx->arena, options, RCC_CORES),
                      on_fewer = rcc_search_new(&ctx->arena, options, options->cores);
    on_fewer.host_tables = search.host_tables;
    struct rcc_program *programs;
    struct rcc_schedule *schedule;
    size_t host_tables, errors = ctx->error_count;
    do { /* once more, if the planner sends a table to the host */
        host_tables = search.host_tables->count;
        programs = lower_and_fuse(ctx, simplified, graph_count, &search);
        if (!programs)
            return false;
        schedule =
            rcc_plan(ctx, programs, options->target, options->cores == RCC_CORES ? &search : &on_fewer);
    } while (!schedule && ctx->error_count == errors && search.host_tables->count > host_tables);
    rcc_report(&ctx->progress, RCC_VERIFYING, 0, 2);
    if (!schedule || !rcc_schedule_validate(ctx, schedule, search.allowed_recipes))
        return false;
    if (!programs->tap_count) /* nothing is known of how padding reaches a tap */
        rcc_find_buckets(ctx, graphs, rcc_reread_graph, schedule);
    *out_compilation =
        (struct rcc_compilation){programs, schedule, rcc_emit_bundle(ctx, schedule), quantization};
    rcc_report(&ctx->progress, RCC_VERIFYING, 1, 2);
    return out_compilation->bundle && is_safe(ctx, out_compilation->bundle);
}
