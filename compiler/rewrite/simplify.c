#include "compiler/rewrite/simplify.h"

#include "compiler/rewrite/recognise.h"
#include "compiler/rewrite/simplify_rules.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"

struct pass {
    const char *name;
    rcc_rule *rule;
    bool reads_values, at_every_level;
    rcc_rule *survey; /* sees the whole graph first, and replaces nothing */
};

/* A view of a weight waits, so that the weight is still known by its name and to all its users. */
static struct rcc_node *fold_computed_constants(struct rcc_rewrite *r)
{
    bool only_moves = rcc_op_has(r->node->op, RCC_TRAIT_MOVES) && r->node->input_count == 1;
    return only_moves || r->node->op == RCC_OP_CAST ? NULL : rcc_fold_constants(r);
}

/* Patterns are found while their scales are still in place. Scales of products come before constant folding,
 * which would round them to fp16. */
static const struct pass layer_passes[] = {
    {"dropping identities", rcc_drop_identities, true, false, NULL},
    {"merging repeats", rcc_merge_repeats, false, false, NULL},
    {"delaying expansions", rcc_delay_expand, false, false, NULL},
    {"recognising norms", rcc_recognise_norm, true, true, NULL},
    {"recognising activations", rcc_recognise_activation, true, false, NULL},
    {"recognising attention", rcc_recognise_attention, true, true, NULL},
    {"keeping lines in maps", rcc_keep_lines_in_maps, false, false, NULL},
    {"folding into convolutions", rcc_fold_convolutions, true, false, NULL},
    {"delaying transposes", rcc_delay_transpose, false, false, NULL},
    {"distributing scales", rcc_distribute_scales, true, true, NULL},
    {"scaling weights", rcc_scale_weights, true, false, NULL},
    {"folding scales of products", rcc_fold_product_scales, true, true, rcc_find_shared_products},
    {"folding scales of left operands", rcc_fold_left_scales, true, false, NULL},
    {"folding computed constants", fold_computed_constants, true, false, NULL},
    {"lifting faint weights", rcc_lift_faint_weights, false, true, NULL},
};

static const struct pass activation_passes[] = {
    {"merging repeats", rcc_merge_repeats, false, false, NULL},
    {"recognising activations", rcc_recognise_activation, true, false, NULL},
};

static const struct pass merging_passes[] = {
    {"folding constants", rcc_fold_constants, true, false, NULL},
    {"merging repeats", rcc_merge_repeats, false, false, NULL},
    {"merging sibling matmuls", rcc_merge_siblings, false, false, NULL},
};

struct running_pass {
    struct rcc_simplifier simplifier; /* first, as rules take the state for this */
    bool reads_values;
    rcc_rule *rule;
};

static struct rcc_node *apply(struct rcc_rewrite *r)
{
    struct running_pass *running = r->state;
    if (running->reads_values)
        running->simplifier.values[r->node->id] = rcc_evaluate_small(r);
    return running->rule(r);
}

/* Releases `graph`, unless it is the caller's. */
static const struct rcc_graph *move_on(const struct rcc_graph *given, const struct rcc_graph *graph,
                                       const struct rcc_graph *next)
{
    if (graph != given)
        rcc_rewrite_release(graph);
    return next;
}

static const struct rcc_graph *run_passes(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                          const struct pass *passes, size_t count, bool optimise)
{
    const struct rcc_graph *given = graph;
    struct rcc_arena *scratch = &rcc_new_inner_ctx(&ctx->arena)->arena;
    for (size_t i = 0; graph && i < count; i++) {
        if (!optimise && !passes[i].at_every_level)
            continue;
        struct running_pass running = {{.optimise = optimise}, passes[i].reads_values, passes[i].survey};
        running.simplifier.values = RCC_NEW_ARRAY(scratch, const struct rcc_constant *, graph->nodes.count);
        running.simplifier.stays_wide = RCC_NEW_ARRAY(scratch, bool, graph->nodes.count);
        running.simplifier.wide = RCC_NEW_ARRAY(scratch, struct rcc_node *, graph->nodes.count);
        if (running.rule) {
            const struct rcc_graph *surveyed = rcc_rewrite_graph(ctx, graph, passes[i].name, apply, &running);
            if (!surveyed)
                return NULL;
            rcc_rewrite_release(surveyed);
        }
        running.rule = passes[i].rule;
        graph = move_on(given, graph, rcc_rewrite_graph(ctx, graph, passes[i].name, apply, &running));
        rcc_arena_free(scratch);
    }
    return move_on(given, graph, rcc_rewrite_graph(ctx, graph, "removing dead nodes", NULL, NULL));
}

const struct rcc_graph *rcc_recognise_activations(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                                  bool optimise)
{
    return run_passes(ctx, graph, activation_passes, RCC_COUNT(activation_passes), optimise);
}

const struct rcc_graph *rcc_simplify_layers(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool optimise)
{
    return run_passes(ctx, graph, layer_passes, RCC_COUNT(layer_passes), optimise);
}

const struct rcc_graph *rcc_merge_layers(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool optimise)
{
    return run_passes(ctx, graph, merging_passes, RCC_COUNT(merging_passes), optimise);
}
