/* Gives each channel of each int8 value its scale: the base of its family times the factor of its class.
 * A family is the values that share their codes, and a class the channels whose scales no step can change
 * apart. */
#include <math.h>
#include <stdlib.h>

#include "compiler/quantize/calibrate_parts.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/sets.h"

/* A channel's codes span at least this many times what it is expected to reach, or the family's whole range.
 */
#define CHANNEL_HEADROOM 1.5
/* With fewer values than this from each channel, its largest says little. */
#define CONVINCING_VALUES 64.0
/* Gains for each channel have 14 bits between them. */
#define LEAST_FACTOR (1.0 / 256)

enum { LOWEST_CODE = -128, STEPS = 255 };

struct linking {
    struct rcc_arena *scratch;
    struct rcc_calibrated_graph *g;
    size_t *first; /* by id: the number of its channel 0 */
    size_t channel_count;
    struct rcc_sets classes, families;
};

static int64_t channels_of(const struct linking *l, const struct rcc_node *node)
{
    return l->g->roles[node->id].channels.count;
}

static size_t class_of(struct linking *l, const struct rcc_node *node, int64_t channel)
{
    return rcc_sets_find(&l->classes, l->first[node->id] + (size_t)channel);
}

static bool is_uniform(struct linking *l, const struct rcc_node *node)
{
    for (int64_t c = 1; c < channels_of(l, node); c++)
        if (class_of(l, node, c) != class_of(l, node, 0))
            return false;
    return true;
}

/* Channel c of `node` with channel first + c * step of `other`. */
static void link_channels(struct linking *l, const struct rcc_node *node, const struct rcc_node *other,
                          int64_t first, int64_t step)
{
    for (int64_t c = 0; c < channels_of(l, node); c++)
        rcc_sets_join(&l->classes, class_of(l, node, c), class_of(l, other, first + c * step));
}

static void make_uniform(struct linking *l, const struct rcc_node *node)
{
    link_channels(l, node, node, 0, 0);
}

static bool keeps_channels(const struct linking *l, const struct rcc_node *node, const struct rcc_node *x)
{
    const struct rcc_channel_lines *to = &l->g->roles[node->id].channels,
                                   *from = &l->g->roles[x->id].channels;
    if (to->axis < 0 || from->axis < 0)
        return false;
    if (node->op == RCC_OP_TRANSPOSE)
        return node->attrs.perm[to->axis] == from->axis;
    if (node->op == RCC_OP_RESHAPE)
        return to->count == from->count && to->inner == from->inner;
    return node->op != RCC_OP_EXPAND && to->axis == from->axis;
}

static void link_move(struct linking *l, const struct rcc_node *node)
{
    bool is_along_channels = node->attrs.axis == l->g->roles[node->id].channels.axis;
    int64_t offset = 0;
    for (int i = 0; i < node->input_count; i++) {
        const struct rcc_node *x = node->inputs[i];
        rcc_sets_join(&l->families, node->id, x->id);
        if (!keeps_channels(l, node, x)) {
            make_uniform(l, node);
            link_channels(l, x, node, 0, 0);
        } else if (node->op == RCC_OP_SLICE && is_along_channels) {
            link_channels(l, node, x, node->attrs.start, node->attrs.step);
        } else {
            link_channels(l, x, node, offset, 1);
            offset += node->op == RCC_OP_CONCAT && is_along_channels ? channels_of(l, x) : 0;
        }
    }
}

/* A task clamps all channels at the same codes. That serves channels of different scales where the bound is
 * 0, or where the codes end below it, which a family of one can see to. */
static bool clamp_needs_one_scale(const struct rcc_calibrated_graph *g, const struct rcc_node *node)
{
    double low, high;
    rcc_clamp_of(node, &low, &high);
    if (isinf(high))
        return low != 0 && isfinite(low);
    const struct rcc_node_role *role = &g->roles[node->id];
    return low != 0 || role->readers != 1 || !role->reader || !g->roles[role->reader->id].is_layer;
}

static void link_step(struct linking *l, const struct rcc_node *head)
{
    const struct rcc_node_role *roles = l->g->roles;
    const struct rcc_node *end = roles[head->id].end, *x = head->inputs[0];
    enum rcc_step_kind step = roles[head->id].step;
    if (step == RCC_STEP_MOVE) {
        link_move(l, head);
    } else if (step == RCC_STEP_TABLE || step == RCC_STEP_MUL) {
        make_uniform(l, end);
        for (int i = 0; i < rcc_step_operands(l->g, head); i++)
            make_uniform(l, head->inputs[i]);
    } else if (step == RCC_STEP_LAYER) {
        if (roles[x->id].channels.axis != rcc_layer_axis(head))
            make_uniform(l, x);
        if (roles[end->id].is_written && roles[end->id].channels.axis != rcc_layer_axis(head))
            make_uniform(l, end);
    }
    if (roles[end->id].is_written && clamp_needs_one_scale(l->g, end))
        make_uniform(l, end);
}

static bool has_one_gain(const struct rcc_node_role *role)
{
    return role->is_integer && (role->step == RCC_STEP_ADD || role->step == RCC_STEP_AVERAGE);
}

/* If one value of a sum has a single scale, all have, and each may choose it alone. Returns whether that
 * changed anything. */
static bool spread_uniformity(struct linking *l, const struct rcc_node *head)
{
    const struct rcc_node *end = l->g->roles[head->id].end;
    int uniform = is_uniform(l, end);
    bool is_aligned = true;
    for (int i = 0; i < head->input_count; i++) {
        uniform += is_uniform(l, head->inputs[i]);
        is_aligned &= l->g->roles[head->inputs[i]->id].channels.axis == l->g->roles[end->id].channels.axis;
    }
    if (uniform > head->input_count || (!uniform && is_aligned))
        return false;
    make_uniform(l, end);
    for (int i = 0; i < head->input_count; i++)
        make_uniform(l, head->inputs[i]);
    return true;
}

static void link_all(struct linking *l)
{
    const struct rcc_graph *graph = l->g->graph;
    const struct rcc_node_role *roles = l->g->roles;
    l->first = RCC_NEW_ARRAY(l->scratch, size_t, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        l->first[id] = l->channel_count;
        l->channel_count += rcc_is_coded(&roles[id]) ? (size_t)roles[id].channels.count : 0;
    }
    l->classes = rcc_sets_new(l->scratch, l->channel_count);
    l->families = rcc_sets_new(l->scratch, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        if (roles[id].is_integer && roles[id].head == node)
            link_step(l, node);
        if (roles[id].is_entered && rcc_is_given(node)) /* a run checks an input as a whole */
            make_uniform(l, node);
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t id = 0; id < graph->nodes.count; id++)
            changed |= has_one_gain(&roles[id]) && spread_uniformity(l, graph->nodes.items[id]);
    }
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        if (!has_one_gain(&roles[id]))
            continue;
        bool is_free = is_uniform(l, roles[id].end);
        for (int i = 0; i < node->input_count; i++)
            is_free &= is_uniform(l, node->inputs[i]);
        for (int i = 0; !is_free && i < node->input_count; i++)
            link_channels(l, node->inputs[i], roles[id].end, 0, 1);
    }
}

/* Whether rounding makes its codes, rather than a move. */
static bool is_rounded(const struct rcc_node_role *role)
{
    return role->is_entered || (role->is_written && role->step != RCC_STEP_MOVE);
}

/* How far each channel may be expected to reach. The more its peak stands out among the samples, the further
 * other inputs may take it; and one that most samples did not wake counts as a typical channel at least. */
static void find_reaches(struct rcc_arena *scratch, const struct rcc_value_record *record, double *reaches)
{
    int64_t count = record->channels.count, live = 0;
    double *peaks = RCC_NEW_ARRAY(scratch, double, count), largest = 0;
    bool *is_rare = RCC_NEW_ARRAY(scratch, bool, count);
    for (int64_t c = 0; c < count; c++) {
        double peak = 0, sum = 0;
        int64_t awake = 0;
        for (int64_t i = c; i < record->slots * count; i += count) {
            double reach = fmaxf(record->highs[i], -record->lows[i]);
            peak = fmax(peak, reach);
            sum += reach;
            awake += reach > 0;
        }
        is_rare[c] = 2 * awake <= record->slots;
        largest = fmax(largest, peak);
        if (awake) {
            peaks[live++] = peak;
            reaches[c] = peak * sqrt(peak * (double)record->slots / sum);
        }
    }
    qsort(peaks, (size_t)live, sizeof *peaks, rcc_compare_doubles);
    for (int64_t c = 0; c < count; c++)
        reaches[c] = fmin(is_rare[c] ? fmax(reaches[c], peaks[live / 2]) : reaches[c], largest);
}

/* What a channel gains in steps, the weights that read it lose. Its factor is the geometric mean that shares
 * the loss, as in cross-layer equalisation (Nagel and others, 2019), so far as the samples can be trusted.
 * Replaces each reach by the span that the channel's codes should have, and returns the largest. */
static double find_spans(struct linking *l, const struct rcc_node *node, const double *influences,
                         double *reaches)
{
    const struct rcc_value_record *record = l->g->roles[node->id].record;
    double largest = 0, effect = 0, energy = 0;
    for (int64_t c = 0; c < record->channels.count; c++) {
        largest = fmax(largest, reaches[c]);
        energy += pow(reaches[c], 4);
        effect += pow(reaches[c], 4) * influences[class_of(l, node, c)];
    }
    double runs = (double)record->runs,
           seen = runs * (double)(record->channels.outer * record->channels.inner);
    double trust = fmin(1, (seen - 1) / CONVINCING_VALUES) * (runs - 1) / runs;
    for (int64_t c = 0; largest > 0 && c < record->channels.count; c++) {
        double share = reaches[c] / largest, influence = influences[class_of(l, node, c)];
        double weight = influence > 0 && effect > 0 ? sqrt(influence * energy / effect) : 1;
        reaches[c] = largest * pow(fmin(1, fmax(sqrt(share / weight), CHANNEL_HEADROOM * share)), trust);
    }
    return largest;
}

/* By class: how much the layers that read it make of an error in it. */
static double *find_influences(struct linking *l, const double *reaches)
{
    double *influences = RCC_NEW_ARRAY(l->scratch, double, l->channel_count);
    for (size_t i = 0; i < l->g->layers.count; i++) {
        const struct rcc_node *layer = l->g->layers.items[i], *x = layer->inputs[0];
        if (!l->g->roles[layer->id].is_integer || is_uniform(l, x))
            continue;
        const double *own = rcc_influence_of_channels(l->scratch, l->g, layer, reaches + l->first[x->id]);
        for (int64_t c = 0; c < channels_of(l, x); c++)
            influences[class_of(l, x, c)] += own[c];
    }
    return influences;
}

/* By channel number. */
static double *find_factors(struct linking *l)
{
    const struct rcc_graph *graph = l->g->graph;
    double *reaches = RCC_NEW_ARRAY(l->scratch, double, l->channel_count);
    double *factors = RCC_NEW_ARRAY(l->scratch, double, l->channel_count);
    double *family_reaches = RCC_NEW_ARRAY(l->scratch, double, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (rcc_is_coded(&l->g->roles[id]))
            find_reaches(l->scratch, l->g->roles[id].record, reaches + l->first[id]);
    const double *influences = find_influences(l, reaches);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        double *reach = &family_reaches[rcc_sets_find(&l->families, id)];
        if (is_rounded(&l->g->roles[id]))
            *reach = fmax(*reach, find_spans(l, graph->nodes.items[id], influences, reaches + l->first[id]));
    }
    for (size_t id = 0; id < graph->nodes.count; id++) {
        double whole = family_reaches[rcc_sets_find(&l->families, id)];
        for (int64_t c = 0; is_rounded(&l->g->roles[id]) && c < l->g->roles[id].channels.count; c++) {
            double *factor = &factors[class_of(l, graph->nodes.items[id], c)];
            double reach = reaches[l->first[id] + (size_t)c];
            *factor = fmax(*factor, reach > 0 ? fmax(reach / whole, LEAST_FACTOR) : 1);
        }
    }
    for (size_t i = 0; i < l->channel_count; i++)
        factors[i] = factors[rcc_sets_find(&l->classes, i)];
    return factors;
}

void rcc_choose_scales(struct rcc_arena *arena, struct rcc_calibrated_graph *g)
{
    struct linking l = {.scratch = &rcc_new_inner_ctx(arena)->arena, .g = g};
    link_all(&l);
    const double *factors = find_factors(&l);
    size_t count = g->graph->nodes.count;
    RCC_VEC(struct rcc_family_member) *members = rcc_alloc(l.scratch, count, sizeof *members);
    for (size_t id = 0; id < count; id++) {
        size_t family = rcc_sets_find(&l.families, id);
        if (!rcc_is_coded(&g->roles[id]))
            continue;
        g->roles[id].is_uniform = is_uniform(&l, g->graph->nodes.items[id]);
        if (is_rounded(&g->roles[id]))
            RCC_PUSH(l.scratch, &members[family],
                     (struct rcc_family_member){g->graph->nodes.items[id], factors + l.first[id]});
    }
    for (size_t id = 0; id < count; id++) {
        struct rcc_node_role *role = &g->roles[id], *eldest = &g->roles[rcc_sets_find(&l.families, id)];
        if (!rcc_is_coded(role))
            continue;
        if (role == eldest) {
            struct rcc_coded_range range = rcc_least_error_range(g, members[id].items, members[id].count);
            role->base = (float)((range.high - range.low) / STEPS);
            role->zero = LOWEST_CODE + (int)lrint(-range.low / role->base);
        }
        role->base = eldest->base;
        role->zero = eldest->zero;
        role->scales = RCC_NEW_ARRAY(arena, float, role->channels.count);
        for (int64_t c = 0; c < role->channels.count; c++)
            role->scales[c] = (float)(role->base * factors[l.first[id] + (size_t)c]);
    }
    rcc_arena_free(l.scratch);
}
