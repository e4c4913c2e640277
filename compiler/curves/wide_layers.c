/* A guard sees an overflow, but nothing shows that digits were lost among the subnormals. So that loss is
 * followed from channel to channel, and must be drowned wherever it can be followed no further. A dead
 * channel loses all its digits, and that matters only if a later layer makes much of it. */
#include "compiler/curves/wide_layers.h"

#include "compiler/curves/channel_sizes.h"
#include "compiler/curves/extents.h"
#include "compiler/curves/strands.h"
#include "ir/base/fp16.h"
#include "ir/base/inner_ctx.h"

/* Peaks are several times a channel's usual size, and estimates are damped. */
#define LIKELY_OVERFLOW 0x1p12

/* With a larger share of faint channels, a layer is faint itself. */
#define MOST_FAINT_SHARE 0.875

/* Each round gives up one layer. The next gives up all that have a faint channel, and the last all. */
enum { CAREFUL_ROUNDS = 4 };

struct search {
    const struct rcc_graph *graph;
    const bool *precedes_layer;
    bool *is_wide;
    struct rcc_loudness loudness;

    struct rcc_arena *arena; /* of one round, as are the rest */
    const struct rcc_node *const *strands;
    struct rcc_channels *values;
    bool *has_faint_channel; /* a layer, or its strand up to the next */
};

static bool is_drowned(const struct rcc_channels *value)
{
    for (int64_t c = 0; c < value->count; c++)
        if (rcc_is_faint(value->items[c].size, value->items[c].noise))
            return false;
    return true;
}

/* It is then no worse than any other rounding, and the pessimism of many layers would only pile up on it. */
static void forget_drowned_noise(struct rcc_channels *value)
{
    for (struct rcc_channel *c = value->items; c < value->items + value->count; c++)
        c->noise = rcc_is_faint(c->size, c->noise) ? c->noise : 0;
}

static bool may_overflow(const struct rcc_channels *value)
{
    for (int64_t c = 0; c < value->count; c++)
        if (!(value->items[c].likely <= LIKELY_OVERFLOW))
            return true;
    return false;
}

/* Adds the noise that fp16 would, and returns the share of the channels that it alone makes faint. */
static double hold_in_fp16(struct rcc_channels *value)
{
    int64_t faint = 0, used = 0;
    for (struct rcc_channel *c = value->items; c < value->items + value->count; c++) {
        double own = hypot(c->rounding, fmin(RCC_SUBNORMAL_ERROR, rcc_channel_level(c)));
        faint += rcc_is_faint(c->size, own);
        used += own > 0;
        c->noise = hypot(c->noise, own);
    }
    return faint ? (double)faint / (double)used : 0;
}

static void hold_layer(struct search *s, const struct rcc_node *node)
{
    struct rcc_channels *value = &s->values[node->id];
    struct rcc_channels held = *value;
    held.items = rcc_copy(s->arena, value->items, (size_t)value->count, sizeof *value->items);
    double faint_share = hold_in_fp16(&held);
    s->is_wide[node->id] = faint_share > MOST_FAINT_SHARE || may_overflow(value) ||
                           may_overflow(&s->values[node->inputs[0]->id]);
    if (s->is_wide[node->id])
        return;
    *value = held;
    s->has_faint_channel[node->id] = faint_share > 0;
}

static bool has_drowned_operands(const struct search *s, const struct rcc_node *node)
{
    for (int j = 0; j < node->input_count; j++)
        if (!is_drowned(&s->values[node->inputs[j]->id]))
            return false;
    return true;
}

/* Returns the first node that would show lost digits, or NULL. */
static const struct rcc_node *follow(struct search *s, bool is_loud)
{
    const struct rcc_graph *graph = s->graph;
    s->loudness.is_loud = is_loud;
    s->strands = rcc_find_strands(s->arena, graph, s->is_wide);
    s->values = RCC_NEW_ARRAY(s->arena, struct rcc_channels, graph->nodes.count);
    s->has_faint_channel = RCC_NEW_ARRAY(s->arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i], *layer = s->strands[i];
        bool is_clean = !layer && !s->precedes_layer[i] && has_drowned_operands(s, node);
        if (is_clean)
            continue;
        if (!rcc_follow_channels(s->arena, node, s->values, &s->loudness) && !has_drowned_operands(s, node))
            return node;
        if (layer == node)
            hold_layer(s, node);
        else if (layer && !s->is_wide[layer->id] && !rcc_op_has(node->op, RCC_TRAIT_MOVES))
            s->has_faint_channel[layer->id] |= hold_in_fp16(&s->values[i]) > 0;
        forget_drowned_noise(&s->values[i]);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!is_drowned(&s->values[graph->outputs.items[i].node->id]))
            return graph->outputs.items[i].node;
    return NULL;
}

static void give_up_layers(struct search *s, const struct rcc_node *shown_by, int round)
{
    bool *is_before = RCC_NEW_ARRAY(s->arena, bool, s->graph->nodes.count);
    is_before[shown_by->id] = true;
    for (size_t i = s->graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = s->graph->nodes.items[i];
        for (int j = 0; is_before[i] && j < node->input_count; j++)
            is_before[node->inputs[j]->id] = true;
        s->is_wide[i] |= round > CAREFUL_ROUNDS || (is_before[i] && s->has_faint_channel[i]);
        if (round < CAREFUL_ROUNDS && is_before[i] && s->has_faint_channel[i])
            return;
    }
}

static bool has_constant_filters(const struct rcc_node *node)
{
    return rcc_constant_in_order(node->inputs[1]) &&
           (node->input_count < 3 || rcc_constant_in_order(node->inputs[2]));
}

static bool fits(const struct rcc_interval *intervals, const struct rcc_node *node)
{
    return rcc_largest_magnitude(&intervals[node->id]) <= RCC_F16_MAX;
}

/* Returns the number of f32 convolutions that are left. */
static size_t rule_out_layers(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool avoids_overflow,
                              bool *is_wide, bool *precedes_layer)
{
    struct rcc_range_facts facts = {0};
    const struct rcc_interval *intervals = NULL;
    bool *is_exact = RCC_NEW_ARRAY(&ctx->arena, bool, graph->nodes.count);
    size_t left = 0;
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[i];
        bool is_layer = rcc_is_convolution(node) && node->dtype == RCC_F32;
        if (avoids_overflow && is_layer && !intervals)
            intervals = rcc_find_intervals(ctx, graph, &facts);
        is_wide[i] = is_exact[i] || (is_layer && !has_constant_filters(node)) ||
                     ((is_layer || node->op == RCC_OP_RESIZE) && intervals &&
                      !(fits(intervals, node) && fits(intervals, node->inputs[0])));
        left += is_layer && !is_wide[i];
        for (int j = 0; j < node->input_count; j++) {
            const struct rcc_node *operand = node->inputs[j];
            is_exact[operand->id] |=
                operand->dtype == RCC_F32 && (is_exact[i] || rcc_needs_every_digit(node));
            precedes_layer[operand->id] |= precedes_layer[i] || (is_layer && j == 0);
        }
    }
    return left;
}

const bool *rcc_find_wide_layers(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool avoids_overflow)
{
    size_t count = graph->nodes.count;
    bool *precedes_layer = RCC_NEW_ARRAY(&ctx->arena, bool, count);
    struct search s = {graph, precedes_layer, RCC_NEW_ARRAY(&ctx->arena, bool, count),
                       .arena = &rcc_new_inner_ctx(&ctx->arena)->arena};
    bool is_settled = !rule_out_layers(ctx, graph, avoids_overflow, s.is_wide, precedes_layer);
    for (int round = 0; !is_settled && round <= CAREFUL_ROUNDS + 1; round++) {
        const struct rcc_node *shown_by = follow(&s, false);
        if (!shown_by && s.loudness.has_tiny_filter)
            shown_by = follow(&s, true);
        is_settled = !shown_by;
        if (shown_by)
            give_up_layers(&s, shown_by, round);
        rcc_arena_free(s.arena);
    }
    const struct rcc_node *const *strands = rcc_find_strands(s.arena, graph, s.is_wide);
    for (size_t i = 0; i < count; i++)
        s.is_wide[i] = (s.is_wide[i] || !strands[i]) && graph->nodes.items[i]->dtype != RCC_F16;
    rcc_arena_free(s.arena);
    return s.is_wide;
}
