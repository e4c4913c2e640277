#include "compiler/lower/lower.h"

#include "compiler/lower/guards.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/int_maps.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "compiler/lower/products.h"
#include "compiler/lower/steady_inputs.h"
#include "compiler/lower/taps.h"
#include "ir/graph/integers.h"

static struct rcc_program_tensor new_tensor(struct rcc_lowering *l, const char *name, enum rcc_home home)
{
    struct rcc_storage *storage = rcc_new_dense(l, l->node->dtype, &l->node->shape).storage;
    storage->name = name;
    storage->home = home;
    return (struct rcc_program_tensor){name, l->node->shape, storage};
}

static struct rcc_view lower_constant(struct rcc_lowering *l)
{
    struct rcc_view view = rcc_constant_view(l, l->node->constant);
    const struct rcc_placement *placement = &l->placements[l->node->id];
    view.storage->may_narrow = l->node->dtype == RCC_F32 && !placement->is_read_whole &&
                               !placement->is_exact && rcc_fits_unscaled(l->extents[l->node->id]);
    return view;
}

/* Inputs get their places first, in the order of their declarations. */
static struct rcc_view lower_input(struct rcc_lowering *l)
{
    return l->values[l->node->id];
}

static struct rcc_view lower_elementwise(struct rcc_lowering *l)
{
    const char *host_reason = l->placements[l->node->id].host_reason;
    return host_reason ? rcc_lower_host_elementwise(l, host_reason) : rcc_lower_stream(l);
}

static struct rcc_view lower_steps(struct rcc_lowering *l)
{
    const struct rcc_placement *placement = &l->placements[l->node->id];
    if (placement->is_map)
        return placement->int_layer ? rcc_lower_int_layer(l) : rcc_lower_int_stream(l);
    return l->placements[l->node->inputs[0]->id].is_absorbed ? rcc_lower_requantisation(l)
                                                             : lower_elementwise(l);
}

static struct rcc_view lower_gather(struct rcc_lowering *l)
{
    return rcc_lookup_table(l->node) && l->placements[l->node->id].is_map ? lower_steps(l)
                                                                          : rcc_lower_gather(l);
}

static struct rcc_view lower_matmul(struct rcc_lowering *l)
{
    return rcc_is_offset_product(l->node) ? rcc_lower_offset_product(l) : rcc_lower_matmul(l);
}

static struct rcc_view lower_conv(struct rcc_lowering *l)
{
    return rcc_is_offset_product(l->node) ? rcc_lower_int_sums(l) : rcc_lower_conv(l);
}

/* An op with a host form in lower_host.c needs no slot. */
static struct rcc_view (*const lowerings[RCC_OP_COUNT])(struct rcc_lowering *l) = {
    [RCC_OP_INPUT] = lower_input,
    [RCC_OP_CONSTANT] = lower_constant,
    [RCC_OP_LENGTH] = rcc_lower_length,
    [RCC_OP_STATE] = rcc_lower_state,
    [RCC_OP_UPDATE] = rcc_lower_update,
    [RCC_OP_MATMUL] = lower_matmul,
    [RCC_OP_ATTENTION] = rcc_lower_attention,
    [RCC_OP_REQUANTIZE] = lower_steps,
    [RCC_OP_INT_ADD] = lower_steps,
    [RCC_OP_INT_MUL] = lower_steps,
    [RCC_OP_SOFTMAX] = rcc_lower_softmax,
    [RCC_OP_RMSNORM] = rcc_lower_norm,
    [RCC_OP_LAYERNORM] = rcc_lower_norm,
    [RCC_OP_REDUCE_SUM] = rcc_lower_reduce_sum,
    [RCC_OP_REDUCE_MEAN] = rcc_lower_reduce_mean,
    [RCC_OP_REDUCE_MAX] = rcc_lower_reduce_max,
    [RCC_OP_ARGMAX] = rcc_lower_argmax,
    [RCC_OP_TOP_PLACES] = rcc_lower_top_places,
    [RCC_OP_SUPPRESS] = rcc_lower_suppress,
    [RCC_OP_BOUNDED] = rcc_lower_bounded,
    [RCC_OP_SCATTER] = rcc_lower_scatter,
    [RCC_OP_RESHAPE] = rcc_lower_reshape,
    [RCC_OP_EXPAND] = rcc_lower_expand,
    [RCC_OP_TRANSPOSE] = rcc_lower_transpose,
    [RCC_OP_SLICE] = rcc_lower_slice,
    [RCC_OP_CONCAT] = rcc_lower_concat,
    [RCC_OP_GATHER] = lower_gather,
    [RCC_OP_MAX_POOL] = rcc_lower_pool,
    [RCC_OP_AVG_POOL] = rcc_lower_pool,
    [RCC_OP_CONV] = lower_conv,
    [RCC_OP_CONV_TRANSPOSE] = rcc_lower_conv,
    [RCC_OP_RESIZE] = rcc_lower_resize,
};

bool rcc_has_lowering(enum rcc_op op)
{
    return lowerings[op] || rcc_has_host_form(op);
}

static bool has_rules(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (!rcc_has_interval_rule(node->op))
            return rcc_report_missing_rule(ctx, node, "rule for its interval");
        if (!rcc_has_extent_rule(node->op))
            return rcc_report_missing_rule(ctx, node, "rule for its extent");
        if (!rcc_has_lowering(node->op))
            return rcc_report_missing_rule(ctx, node, "lowering or host form");
    }
    return true;
}

/* Shares the MACs that a node has given the NPU among the kernels that it made, from `first` on. */
static void count_int8_macs(struct rcc_program *program, size_t first, int64_t macs)
{
    double all = 0, narrow = 0;
    for (size_t i = first; macs && i < program->kernels.count; i++) {
        const struct rcc_kernel *kernel = program->kernels.items[i];
        if (!kernel->weights.storage)
            continue;
        double work = (double)rcc_shape_elements(&kernel->c.shape) * (double)rcc_k(&kernel->geometry);
        enum rcc_dtype dtype = kernel->a.storage->dtype;
        all += work;
        narrow += dtype == RCC_I8 || dtype == RCC_I4 ? work : 0;
    }
    program->int8_macs += narrow == 0 ? 0 : (int64_t)((double)macs * (narrow / all));
}

static void lower_graph(struct rcc_lowering *l)
{
    struct rcc_arena *arena = &l->ctx->arena;
    const struct rcc_graph *graph = l->graph;
    const bool *is_steady = rcc_find_steady_inputs(arena, graph);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        l->node = graph->inputs.items[i];
        struct rcc_program_tensor input = new_tensor(l, l->node->name, RCC_HOME_INPUT);
        input.storage->is_steady = l->search->optimise && is_steady[l->node->id];
        RCC_PUSH(arena, &l->program->inputs, input);
        l->values[l->node->id] = rcc_dense_view(input.storage, &input.shape);
    }
    rcc_add_length_inputs(l, is_steady);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        rcc_report(&l->ctx->progress, RCC_LOWERING, i, graph->nodes.count);
        l->node = graph->nodes.items[i];
        if (!l->placements[i].is_live || l->placements[i].is_absorbed)
            continue;
        size_t kernels = l->program->kernels.count;
        int64_t npu_macs = l->program->npu_macs;
        l->values[i] = rcc_lower_guarded(l, l->placements[i].filters.map ? rcc_lower_channel_filters
                                            : lowerings[l->node->op]     ? lowerings[l->node->op]
                                                                         : lower_elementwise);
        count_int8_macs(l->program, kernels, l->program->npu_macs - npu_macs);
        if (rcc_has_too_many_kernels(l))
            return;
        /* A stand-in for a failed node lets the same compile report the nodes after it. */
        if (!l->values[i].storage)
            l->values[i] = rcc_new_dense(l, l->node->dtype, &l->node->shape);
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        l->node = graph->outputs.items[i].node;
        struct rcc_program_tensor output = new_tensor(l, graph->outputs.items[i].name, RCC_HOME_OUTPUT);
        RCC_PUSH(arena, &l->program->outputs, output);
        struct rcc_view place = rcc_dense_view(output.storage, &output.shape);
        struct rcc_view value = rcc_guarded_output(l, l->node);
        if (rcc_shape_elements(&output.shape))
            rcc_host_copy(l, &value, &place);
    }
}

static bool has_addressable_tensors(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (rcc_shape_elements(&node->shape) * rcc_dtypes[node->dtype].size >= INT64_C(1) << 32) {
            rcc_error(ctx, node->loc, "'%s' is %s, and the NPU addresses only 4 GiB", node->name,
                      rcc_type_text(node->dtype, &node->shape).text);
            return rcc_hint(ctx, "use smaller dimensions, or split the tensor");
        }
    }
    return true;
}

/* The host, the NPU and int8 keep their shares. */
static void count_own_macs(struct rcc_program *program, int64_t added)
{
    if (!added || !program->macs)
        return;
    double on_host = (double)(program->macs - program->npu_macs) / (double)program->macs;
    double in_floats = (double)(program->macs - program->int8_macs) / (double)program->macs;
    program->macs -= added;
    program->int8_macs = program->macs - (int64_t)(in_floats * (double)program->macs);
    program->npu_macs = program->macs - (int64_t)(on_host * (double)program->macs);
}

struct rcc_program *rcc_lower(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                              struct rcc_search *search)
{
    struct rcc_lowering l = {.ctx = ctx, .search = search};
    for (size_t i = 0; graph_count > 1 && i < graph_count; i++)
        rcc_note_row_counts(&l, graphs[i].graph);
    for (size_t i = 0; i < graph_count; i++) {
        if (!has_rules(ctx, graphs[i].graph))
            return NULL;
        rcc_note_caches(&l, graphs[i].graph);
        rcc_note_tables(&l, graphs[i].graph);
    }
    rcc_bound_states(ctx, graphs, graph_count, &l.facts);
    size_t errors_before = ctx->error_count;
    struct rcc_program *programs = RCC_NEW_ARRAY(&ctx->arena, struct rcc_program, graph_count);
    for (size_t i = 0; i < graph_count; i++) {
        if (!has_addressable_tensors(ctx, graphs[i].graph))
            return NULL;
        programs[i].name = graphs[i].name;
        programs[i].next = i + 1 < graph_count ? &programs[i + 1] : NULL;
        l.graph = graphs[i].graph;
        l.program = &programs[i];
        l.intervals = rcc_find_intervals(ctx, l.graph, &l.facts);
        l.extents = rcc_find_extents(&ctx->arena, l.graph, l.intervals);
        rcc_place_nodes(&l);
        rcc_absorb_requantisations(&l);
        rcc_place_guards(&l);
        l.values = RCC_NEW_ARRAY(&ctx->arena, struct rcc_view, l.graph->nodes.count);
        l.copies = (struct rcc_map){0};
        lower_graph(&l);
        if (ctx->error_count != errors_before)
            return NULL;
        rcc_settle_maps(&l);
        count_own_macs(l.program, l.graph->added_macs);
        rcc_prepare_taps(&l);
        rcc_tie_weights(&l);
        rcc_link_kernels(ctx, l.program);
    }
    return programs;
}
