/* Decides which elementwise ops run on the NPU. */
#include <math.h>

#include "compiler/cost/work.h"
#include "compiler/lower/guards.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/placement.h"
#include "ir/base/numbers.h"
#include "ir/base/sets.h"

static void mark_live(const struct rcc_graph *graph, struct rcc_placement *placements)
{
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct rcc_node *node = graph->outputs.items[i].node;
        placements[node->id].is_live = true;
        placements[node->id].user_count++;
        for (; rcc_is_view(node) && !placements[node->id].is_output; node = node->inputs[0])
            placements[node->id].is_output = true;
        placements[node->id].is_output = true;
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.items[i]->op == RCC_OP_UPDATE) {
            placements[i].is_live = true;
            placements[graph->nodes.items[i]->inputs[0]->id].update_count++;
        }
    }
    for (size_t i = graph->nodes.count; i-- > 0;)
        for (int j = 0; placements[i].is_live && j < graph->nodes.items[i]->input_count; j++) {
            struct rcc_placement *operand = &placements[graph->nodes.items[i]->inputs[j]->id];
            operand->is_live = true;
            operand->user_count++;
        }
}

/* This comes before the search for tables, which samples a function and would miss its jumps. */
static void place_host_only_ops(const struct rcc_graph *graph, struct rcc_placement *placements)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        enum rcc_op op = graph->nodes.items[i]->op;
        if (rcc_op_has(op, RCC_TRAIT_LOGIC))
            placements[i].host_reason = "no task gives a bool";
        else if (op == RCC_OP_CELL)
            placements[i].host_reason = "no task gives an index";
        else if (op == RCC_OP_WORD)
            placements[i].host_reason = "no task wraps around or computes in doubles";
        else if (rcc_op_has(op, RCC_TRAIT_PERIODIC))
            placements[i].host_reason = "no table holds steps or waves without end";
    }
}

static void place_masks(struct rcc_lowering *l)
{
    bool *reads_length = RCC_NEW_ARRAY(&l->ctx->arena, bool, l->graph->nodes.count);
    for (size_t i = 0; i < l->graph->nodes.count; i++) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        reads_length[i] = node->op == RCC_OP_LENGTH;
        for (int j = 0; (node->dtype == RCC_BOOL || rcc_is_view(node)) && j < node->input_count; j++)
            reads_length[i] |= reads_length[node->inputs[j]->id];
        if (rcc_is_elementwise(node) && reads_length[node->op == RCC_OP_WHERE ? node->inputs[0]->id : i])
            l->placements[i].host_reason = "it masks the filler of shorter inputs";
    }
}

/* A table that is looked up is rounded as weights are, and so is an addend where the sum may be. */
static void mark_whole_reads(const struct rcc_graph *graph, struct rcc_placement *placements)
{
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[i];
        struct rcc_placement *placement = &placements[i];
        placement->is_read_whole |= placement->is_output;
        bool rounds = node->op == RCC_OP_GATHER || node->op == RCC_OP_MATMUL ||
                      (node->op == RCC_OP_ADD && !placement->stays_fp32);
        for (int j = 0; placement->is_live && j < node->input_count; j++)
            placements[node->inputs[j]->id].is_read_whole |=
                rcc_is_view(node) ? placement->is_read_whole : !rounds;
    }
}

/* A variance or a sum of exponentials spans more than fp16, and there is only one for each row. */
static void place_statistics(struct rcc_lowering *l)
{
    bool *is_statistic = RCC_NEW_ARRAY(&l->ctx->arena, bool, l->graph->nodes.count);
    for (size_t i = 0; i < l->graph->nodes.count; i++) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        bool any = false, all = rcc_is_elementwise(node) || rcc_is_view(node);
        for (int j = 0; all && j < node->input_count; j++) {
            any |= is_statistic[node->inputs[j]->id];
            all = is_statistic[node->inputs[j]->id] || node->inputs[j]->constant;
        }
        is_statistic[i] = rcc_op_has(node->op, RCC_TRAIT_REDUCTION) || (any && all);
        if (is_statistic[i] && rcc_is_elementwise(node) && !l->placements[i].host_reason)
            l->placements[i].host_reason = "it works on the result of a reduction, in fp32";
    }
}

/* A table's error is absolute below 1, which these ops would magnify without bound. */
static bool magnifies_small_values(const struct rcc_node *node, int operand)
{
    return rcc_op_has(node->op, RCC_TRAIT_STEEP_AT_ZERO) && operand == node->input_count - 1;
}

static void mark_relative_accuracy(const struct rcc_graph *graph, struct rcc_placement *placements)
{
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[i];
        bool passes_on = rcc_is_view(node) || rcc_op_has(node->op, RCC_TRAIT_REDUCTION) ||
                         node->op == RCC_OP_ADD || node->op == RCC_OP_CAST ||
                         (node->op == RCC_OP_MUL && node->inputs[0] != node->inputs[1]);
        for (int j = 0; placements[i].is_live && j < node->input_count; j++)
            placements[node->inputs[j]->id].needs_relative_accuracy |=
                magnifies_small_values(node, j) || (passes_on && placements[i].needs_relative_accuracy);
    }
}

static void place_without_recipe(struct rcc_lowering *l)
{
    for (size_t i = 0; i < l->graph->nodes.count; i++) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        struct rcc_placement *p = &l->placements[i];
        if (!p->is_live || p->is_absorbed || p->curve || p->host_reason || !rcc_is_elementwise(node))
            continue;
        p->host_reason = rcc_stream_obstacle(l->search, node);
        if (!p->host_reason && !rcc_stream_is_allowed(l->search, node))
            p->host_reason = RCC_RULED_OUT;
    }
}

/* What lies on either side of a node. Views and cheap ops pass these on. */
struct neighbours {
    bool after_host, after_npu; /* an input or a constant is neither */
    bool after_small_curve;     /* an op on so few values is not worth a return to the NPU */
    bool host_reads;
    bool host_must_read; /* the reader has no choice of place */
};

static bool must_run_on_host(const struct rcc_node *node, const struct rcc_placement *placement)
{
    return placement->host_reason || node->op == RCC_OP_UPDATE ||
           (rcc_op_has(node->op, RCC_TRAIT_ROW) && !placement->suits_chain);
}

static struct neighbours *find_producers(struct rcc_lowering *l)
{
    struct neighbours *all = RCC_NEW_ARRAY(&l->ctx->arena, struct neighbours, l->graph->nodes.count);
    for (size_t i = 0; i < l->graph->nodes.count; i++) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        if (must_run_on_host(node, &l->placements[i])) {
            all[i].after_host = true;
        } else if (l->placements[i].is_map) {
            all[i].after_npu = true;
        } else if (rcc_is_elementwise(node) || rcc_is_view(node)) {
            for (int j = 0; j < node->input_count; j++) {
                const struct rcc_node *input = node->inputs[j];
                bool is_table = l->placements[input->id].curve;
                all[i].after_small_curve |= l->placements[input->id].misses_table;
                all[i].after_host |= all[input->id].after_host && !is_table;
                all[i].after_npu |= all[input->id].after_npu || (is_table && all[input->id].after_host);
            }
        } else {
            all[i].after_npu = rcc_op_has(node->op, RCC_TRAIT_PRODUCT) || l->placements[i].suits_chain;
        }
    }
    return all;
}

/* In a pass that the host makes anyway an op costs little, and is done in fp32. But only the last cheap op of
 * a chain on the NPU may move, or the host would end up with the whole chain. */
static const char *reason_to_join_host(const struct rcc_placement *placement, struct neighbours n)
{
    bool is_cheap = !placement->curve;
    if (n.host_reads && (n.after_host || !n.after_npu || (is_cheap && n.host_must_read)))
        return "the host reads its result anyway";
    if (is_cheap && n.after_host && (placement->is_output || !n.after_npu || n.after_small_curve))
        return "the host computes its operand anyway";
    return NULL;
}

void rcc_move_run_to_host(struct rcc_placement *placements, const struct rcc_node *node,
                          const struct rcc_node *source, const char *reason)
{
    struct rcc_placement *placement = &placements[node->id];
    placement->is_absorbed = false;
    placement->curve = NULL;
    placement->host_reason = reason;
    for (int j = 0; source && j < node->input_count; j++)
        if (node->inputs[j] != source && placements[node->inputs[j]->id].is_absorbed)
            rcc_move_run_to_host(placements, node->inputs[j], source, reason);
}

/* Behind a matmul a bias costs nothing, which no host pass can match. */
static bool is_fusable_bias(const struct rcc_lowering *l, const struct rcc_node *node)
{
    int64_t rows = rcc_shape_elements(&node->shape) / rcc_last_dim(&node->shape, 1);
    for (int j = 0; node->op == RCC_OP_ADD && rcc_dtypes[node->dtype].is_float &&
                    rcc_common_tile_rows(rows) > 1 && j < 2;
         j++) {
        const struct rcc_node *product = node->inputs[j];
        if (product->op == RCC_OP_MATMUL && l->placements[product->id].user_count == 1 &&
            node->inputs[1 - j]->constant)
            return l->search->optimise;
    }
    return false;
}

static void place_beside_host_ops(struct rcc_lowering *l)
{
    struct neighbours *all = find_producers(l);
    for (size_t i = l->graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        struct rcc_placement *placement = &l->placements[i];
        if (!placement->is_live || placement->is_absorbed)
            continue;
        bool must = must_run_on_host(node, placement);
        const char *reason = rcc_is_elementwise(node) && !placement->host_reason && !placement->is_map &&
                                     !is_fusable_bias(l, node)
                                 ? reason_to_join_host(placement, all[i])
                                 : NULL;
        if (reason)
            rcc_move_run_to_host(l->placements, node, placement->source, reason);
        for (int j = 0; j < node->input_count; j++) {
            struct neighbours *operand = &all[node->inputs[j]->id];
            /* The host packs a product's right operands as weights, and applies attention's mask. */
            bool must_read = must || (rcc_op_has(node->op, RCC_TRAIT_PRODUCT) && j > 0) ||
                             (rcc_is_view(node) && all[i].host_must_read);
            operand->host_must_read |= must_read;
            bool is_bias = node->op == RCC_OP_ADD && node->inputs[!j]->constant;
            l->placements[node->inputs[j]->id].meets_host |=
                (must_read || placement->host_reason) && !is_bias;
            operand->host_reads |=
                must_read || placement->host_reason || (rcc_is_view(node) && all[i].host_reads);
        }
    }
}

static void mark_near_matmuls(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                              struct rcc_placement *placements)
{
    struct rcc_sets runs = rcc_sets_new(&ctx->arena, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        int joined = node->op == RCC_OP_MATMUL ? 1 : rcc_is_elementwise(node) ? node->input_count : 0;
        for (int j = 0; j < joined; j++)
            if (!node->inputs[j]->constant)
                rcc_sets_join(&runs, i, node->inputs[j]->id);
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        placements[rcc_sets_find(&runs, i)].is_near_matmul |= graph->nodes.items[i]->op == RCC_OP_MATMUL;
    for (size_t i = 0; i < graph->nodes.count; i++)
        placements[i].is_near_matmul = placements[rcc_sets_find(&runs, i)].is_near_matmul;
}

void rcc_place_nodes(struct rcc_lowering *l)
{
    struct rcc_ctx *ctx = l->ctx;
    const struct rcc_graph *graph = l->graph;
    struct rcc_placement *placements = RCC_NEW_ARRAY(&ctx->arena, struct rcc_placement, graph->nodes.count);
    l->placements = placements;
    mark_live(graph, placements);
    rcc_hold_strands(l);
    rcc_place_precision(l);
    mark_whole_reads(graph, placements);
    place_host_only_ops(graph, placements);
    place_masks(l);
    place_statistics(l);
    rcc_place_softmaxes(l);
    mark_relative_accuracy(graph, placements);
    rcc_place_curves(l);
    place_without_recipe(l);
    rcc_find_maps(l);
    rcc_place_curves_beside_matmuls(l);
    place_beside_host_ops(l);
    rcc_find_map_feeders(l);
    rcc_place_channel_filters(l);
    mark_near_matmuls(ctx, graph, placements);
}
