#include "compiler/compile.h"

#include "compiler/board.h"
#include "compiler/buckets/filler.h"
#include "compiler/buckets/sizes.h"
#include "compiler/conv_forms.h"
#include "compiler/emit/emit.h"
#include "compiler/findings.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/taps.h"
#include "compiler/plan/plan.h"
#include "compiler/quantize/integer.h"
#include "compiler/quantize/samples.h"
#include "compiler/rewrite/simplify.h"
#include "ir/base/inner_ctx.h"
#include "ir/verify/verify.h"

typedef const struct rcc_graph *graph_pass(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool optimise);

static bool rewrite_each(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t count, graph_pass *pass,
                         bool optimise)
{
    for (size_t i = 0; i < count; i++) {
        graphs[i].graph = pass(ctx, graphs[i].graph, optimise);
        if (!graphs[i].graph)
            return false;
    }
    return true;
}

static int64_t count_quantizers(const struct rcc_graph *graph)
{
    int64_t count = 0;
    for (size_t id = 0; id < graph->nodes.count; id++)
        count += graph->nodes.items[id]->op == RCC_OP_QUANTIZE;
    return count;
}

static bool imply_quantizers(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t count, bool optimise,
                             int64_t *most_added)
{
    for (size_t i = 0; i < count; i++) {
        int64_t given = count_quantizers(graphs[i].graph);
        graphs[i].graph = rcc_imply_quantizers(ctx, graphs[i].graph, optimise);
        if (!graphs[i].graph)
            return false;
        *most_added = rcc_max(*most_added, count_quantizers(graphs[i].graph) - given);
    }
    return true;
}

/* Quantised layers become integer ops first, as simplifying would fold their weights into floats. */
static bool simplify(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t count, bool optimise,
                     rcc_kept_layers *unconverted)
{
    for (size_t i = 0; i < count; i++) {
        graphs[i].graph = rcc_make_integer_graph(ctx, graphs[i].graph, optimise, unconverted);
        if (!graphs[i].graph)
            return false;
    }
    return rewrite_each(ctx, graphs, count, rcc_simplify_layers, optimise);
}

static const struct rcc_named_graph *prepare_quantized(struct rcc_ctx *ctx, size_t count,
                                                       const struct rcc_options *options,
                                                       struct rcc_compilation *out)
{
    struct rcc_named_graph *graphs = rcc_copy(&ctx->arena, out->quantized, count, sizeof *graphs);
    /* Quantising takes whole layers, so forms come after it. Calibration leaves a QDQ graph. */
    if ((options->quantize.scheme == RCC_INT8 &&
         !simplify(ctx, graphs, count, options->optimise, &out->unconverted)) ||
        !rcc_form_convolutions(ctx, graphs, count, options))
        return NULL;
    return rewrite_each(ctx, graphs, count, rcc_merge_layers, options->optimise) ? graphs : NULL;
}

const struct rcc_named_graph *rcc_prepare_graphs(struct rcc_ctx *ctx, const struct rcc_named_graph *given,
                                                 size_t count, const struct rcc_options *options,
                                                 struct rcc_compilation *out)
{
    struct rcc_named_graph *graphs = rcc_copy(&ctx->arena, given, count, sizeof *given);
    *out = (struct rcc_compilation){.quantized = graphs};
    rcc_report(&ctx->progress, RCC_LOWERING, 0, 1);
    bool ok = rewrite_each(ctx, graphs, count, rcc_mask_filler, rcc_guards_convolutions(options)) &&
              imply_quantizers(ctx, graphs, count, options->optimise, &out->implied_roundings) &&
              simplify(ctx, graphs, count, options->optimise, &out->unconverted) &&
              rcc_read_samples(ctx, graphs, count, options, &out->samples) &&
              rcc_quantize(ctx, graphs, count, &options->quantize, &out->samples, &out->quantization);
    return ok ? prepare_quantized(ctx, count, options, out) : NULL;
}

static bool fuse(struct rcc_ctx *ctx, struct rcc_program *program, struct rcc_search *search)
{
    if (search->optimise) {
        rcc_fuse_epilogues(ctx, program, search);
        rcc_fuse_map_epilogues(ctx, program, search);
        if (!rcc_kernels_validate(ctx, program, "fusing epilogues"))
            return false;
    }
    rcc_attach_taps(ctx, program);
    if (search->optimise) {
        rcc_forward_copies(ctx, program);
        rcc_fuse_host_kernels(ctx, program);
        if (!rcc_has_maps(program) && rcc_share_out_arrays(ctx, program))
            rcc_fuse_host_kernels(ctx, program);
        rcc_cut_columns(ctx, program, search);
        rcc_read_joined_maps(ctx, program);
        rcc_order_host_kernels(program);
    }
    rcc_part_images(ctx, program);
    return rcc_kernels_validate(ctx, program, "fusing host kernels");
}

static struct rcc_program *lower_and_fuse(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs,
                                          size_t graph_count, struct rcc_search *search)
{
    struct rcc_program *programs = rcc_lower(ctx, graphs, graph_count, search);
    for (struct rcc_program *program = programs; program; program = program->next)
        if (!rcc_kernels_validate(ctx, program, "lowering") || !fuse(ctx, program, search))
            return NULL;
    return programs;
}

/* Whatever changes a result is chosen as if for three cores, so that --cores changes no byte of one. */
static bool lower_and_plan(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t count,
                           const struct rcc_options *options, struct rcc_compilation *out)
{
    struct rcc_search search = rcc_search_new(&ctx->arena, options, RCC_CORES),
                      on_fewer = rcc_search_new(&ctx->arena, options, options->cores);
    on_fewer.host_tables = search.host_tables;
    size_t host_tables, errors = ctx->error_count;
    do { /* once more, if the planner sends a table to the host */
        host_tables = search.host_tables->count;
        struct rcc_program *programs = lower_and_fuse(ctx, graphs, count, &search);
        if (!programs)
            return false;
        out->kernels = programs;
        out->schedule =
            rcc_plan(ctx, programs, options->target, options->cores == RCC_CORES ? &search : &on_fewer);
    } while (!out->schedule && ctx->error_count == errors && search.host_tables->count > host_tables);
    rcc_report(&ctx->progress, RCC_VERIFYING, 0, 2);
    return out->schedule && rcc_schedule_validate(ctx, out->schedule, search.allowed_recipes);
}

/* Our own words must not draw even a warning. */
static bool is_safe(struct rcc_ctx *ctx, const struct rcc_bundle *bundle)
{
    rcc_report(&ctx->progress, RCC_VERIFYING, 1, 2);
    return !rcc_verify_bundle(ctx, RCC_NOWHERE, bundle).broken ||
           rcc_internal_error(ctx, RCC_NOWHERE, "the verifier refused the compiled words");
}

static bool emit(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, const struct rcc_options *options,
                 struct rcc_compilation *out)
{
    out->schedule->fit = options->fit;
    struct rcc_bundle *bundle = rcc_emit_bundle(ctx, out->schedule);
    for (const struct rcc_program *program = out->kernels; bundle && program; program = program->next)
        rcc_record_sizes(&ctx->arena, bundle, (graphs++)->graph, program);
    if (bundle && out->quantization)
        rcc_note_quantization(&ctx->arena, bundle, out->quantization);
    out->bundle = bundle;
    return bundle && is_safe(ctx, bundle);
}

bool rcc_compile(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                 const struct rcc_options *options, struct rcc_compilation *out)
{
    struct rcc_options on_board = *options;
    if (options->board_file && !rcc_board_apply(ctx, &on_board))
        return false;
    const struct rcc_named_graph *prepared = rcc_prepare_graphs(ctx, graphs, graph_count, &on_board, out);
    if (!prepared || !lower_and_plan(ctx, prepared, graph_count, &on_board, out))
        return false;
    return emit(ctx, graphs, options, out);
}

bool rcc_compile_quantized(struct rcc_ctx *ctx, const struct rcc_named_graph *quantized, size_t graph_count,
                           const struct rcc_options *options, struct rcc_compilation *out)
{
    *out = (struct rcc_compilation){.quantized = quantized};
    const struct rcc_named_graph *prepared = prepare_quantized(ctx, graph_count, options, out);
    return prepared && lower_and_plan(ctx, prepared, graph_count, options, out) &&
           emit(ctx, quantized, options, out);
}

/* NULL if the graphs do not compile in fp16. */
static const struct rcc_schedule *plan_in_fp16(struct rcc_ctx *own, const struct rcc_named_graph *graphs,
                                               size_t count, const struct rcc_options *options)
{
    struct rcc_options plain = *options;
    plain.quantize = (struct rcc_quantize_options){0};
    if (plain.board_file && !rcc_board_apply(own, &plain))
        return NULL;
    struct rcc_compilation compilation;
    const struct rcc_named_graph *prepared = rcc_prepare_graphs(own, graphs, count, &plain, &compilation);
    return prepared && lower_and_plan(own, prepared, count, &plain, &compilation) ? compilation.schedule
                                                                                  : NULL;
}

void rcc_compare_with_fp16(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                           const struct rcc_options *options, struct rcc_compilation *compilation)
{
    if (!compilation->quantization || !compilation->quantization->int8_layers)
        return;
    const struct rcc_entry *entries = compilation->schedule->entries.items;
    /* Each costs a plan, so the entry points with the least and the most work stand for all. */
    size_t ends[2] = {0};
    for (size_t i = 1; i < graph_count; i++) {
        ends[0] = entries[i].note.macs < entries[ends[0]].note.macs ? i : ends[0];
        ends[1] = entries[i].note.macs > entries[ends[1]].note.macs ? i : ends[1];
    }
    struct rcc_ctx *own = rcc_new_inner_ctx(&ctx->arena);
    const struct rcc_schedule *plain =
        plan_in_fp16(own, (struct rcc_named_graph[]){graphs[ends[0]], graphs[ends[1]]},
                     ends[0] == ends[1] ? 1 : 2, options);
    struct rcc_quantization *report = rcc_copy(&ctx->arena, compilation->quantization, 1, sizeof *report);
    for (size_t i = 0; plain && i < plain->entries.count; i++) {
        struct rcc_slower_entry times = {entries[ends[i]].name, entries[ends[i]].note.modelled_us,
                                         plain->entries.items[i].note.modelled_us};
        if (times.fp16_us < times.int8_us)
            RCC_PUSH(&ctx->arena, &report->slower, times);
    }
    compilation->quantization = report;
    rcc_reset_inner_ctx(own);
}
