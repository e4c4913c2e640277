/* Runs the float graph on the samples, and records what its values hold. */
#include <math.h>

#include "compiler/quantize/calibrate_parts.h"
#include "compiler/quantize/samples.h"
#include "ir/base/inner_ctx.h"
#include "ir/graph/axes.h"

enum { PICKS = 1 << 14, LANES = 16, FEWEST_JUDGED = 8, MOST_JUDGED = 256 };

/* Judging runs the graph again, so a large one is judged on some of the samples. */
#define JUDGED_MACS 1e10
#define JUDGED_ELEMENTS 1e7

/* Beyond this a value is a mask, and a scale for it would leave the range of f32. */
#define LARGEST 1e30

struct observing {
    struct rcc_calibrator *c;
    int64_t run, judged; /* its place among all, and among those that are judged */
    float **expected;    /* NULL if the run is not judged */
};

int64_t rcc_pick_place(const struct rcc_value_record *record, int64_t run, int64_t pick)
{
    const struct rcc_channel_lines *channels = &record->channels;
    int64_t elements = channels->outer * channels->count * channels->inner, picks = record->picks_per_run;
    int64_t first = pick * elements / picks, end = (pick + 1) * elements / picks;
    return first + (int64_t)(rcc_random_at((uint64_t)run, (uint64_t)pick) % (uint64_t)(end - first));
}

static void record_line(const float *values, int64_t count, float *low, float *high, double *sum)
{
    int64_t i = 0;
    if (count >= LANES) {
        float lows[LANES] = {0}, highs[LANES] = {0}, sums[LANES] = {0};
        for (; i + LANES <= count; i += LANES) {
#pragma GCC unroll 4
            for (int lane = 0; lane < LANES; lane++) {
                float value = values[i + lane];
                lows[lane] = lows[lane] < value ? lows[lane] : value;
                highs[lane] = highs[lane] > value ? highs[lane] : value;
                sums[lane] += value;
            }
        }
        for (int lane = 0; lane < LANES; lane++) {
            *low = *low < lows[lane] ? *low : lows[lane];
            *high = *high > highs[lane] ? *high : highs[lane];
            *sum += sums[lane];
        }
    }
    for (; i < count; i++) {
        *low = *low < values[i] ? *low : values[i];
        *high = *high > values[i] ? *high : values[i];
        *sum += values[i];
    }
}

static void record_value(struct rcc_value_record *record, int64_t run, const float *values)
{
    for (int64_t i = 0; i < record->picks_per_run; i++)
        record->picks[run * record->picks_per_run + i] = values[rcc_pick_place(record, run, i)];
    if (!record->slots)
        return;
    const struct rcc_channel_lines *channels = &record->channels;
    int64_t slot = run % record->slots * channels->count;
    for (int64_t outer = 0; outer < channels->outer; outer++)
        for (int64_t c = 0; c < channels->count; c++, values += channels->inner)
            record_line(values, channels->inner, &record->lows[slot + c], &record->highs[slot + c],
                        &record->sums[c]);
}

void rcc_sum_by_filter(const struct rcc_node *layer, const float *values, double *sums)
{
    struct rcc_channel_lines filters = rcc_channels_along(&layer->shape, rcc_layer_axis(layer));
    for (int64_t line = 0; line < filters.outer * filters.count; line++)
        record_line(values + line * filters.inner, filters.inner, &(float){0}, &(float){0},
                    &sums[line % filters.count]);
}

/* A quiet input is known to keep its digits only if one like it was judged. */
static void record_input(struct rcc_input_range *range, const struct rcc_float_value *value, int64_t count,
                         bool is_judged)
{
    double peak = 0;
    for (int64_t i = 0; i < count; i++) {
        double x = value->reals ? value->reals[i] : (double)value->integers[i];
        range->low = x < range->low ? x : range->low;
        range->high = x > range->high ? x : range->high;
        peak = fabs(x) > peak ? fabs(x) : peak;
    }
    if (is_judged && peak > 0 && (range->least_peak == 0 || peak < range->least_peak))
        range->least_peak = peak;
}

static void on_value(void *user, const struct rcc_node *node, const struct rcc_float_value *value)
{
    const struct observing *o = user;
    struct rcc_calibrator *c = o->c;
    int64_t count = rcc_shape_elements(&node->shape);
    if (c->g->roles[node->id].record)
        record_value(c->g->roles[node->id].record, o->run, value->reals);
    if (o->expected && c->g->roles[node->id].step == RCC_STEP_LAYER && c->g->roles[node->id].record)
        rcc_sum_by_filter(node, value->reals,
                          c->g->roles[node->id].record->judged_sums +
                              o->judged * node->shape.dims[rcc_layer_axis(node)]);
    for (size_t i = 0; o->expected && i < c->judged.count; i++)
        if (c->judged.items[i].node == node)
            o->expected[i] = rcc_copy(&c->work->arena, value->reals, (size_t)count, sizeof(float));
    for (size_t i = 0; i < c->report->inputs.count; i++)
        if (c->g->graph->inputs.items[c->report->inputs.items[i].input] == node)
            record_input(&c->report->inputs.items[i], value, count, o->expected != NULL);
}

static void give_record(struct rcc_calibrator *c, const struct rcc_node *node, bool may_be_rounded)
{
    struct rcc_arena *arena = &c->work->arena;
    struct rcc_node_role *role = &c->g->roles[node->id];
    int64_t runs = c->samples->runs;
    if (!role->record) {
        int64_t picks = rcc_min(rcc_ceil_div(PICKS, runs), rcc_shape_elements(&node->shape));
        role->record = RCC_NEW(arena, struct rcc_value_record);
        *role->record = (struct rcc_value_record){.channels = role->channels,
                                                  .runs = runs,
                                                  .picks_per_run = picks,
                                                  .picks = RCC_NEW_ARRAY(arena, float, runs *picks)};
    }
    struct rcc_value_record *record = role->record;
    if (role->step == RCC_STEP_LAYER && !record->judged_sums)
        record->judged_sums =
            RCC_NEW_ARRAY(arena, double, c->report->judged_samples * node->shape.dims[rcc_layer_axis(node)]);
    if (!may_be_rounded || record->slots)
        return;
    record->slots = rcc_min(runs, RCC_MOST_SLOTS);
    record->lows = RCC_NEW_ARRAY(arena, float, record->slots * role->channels.count);
    record->highs = RCC_NEW_ARRAY(arena, float, record->slots * role->channels.count);
    record->sums = RCC_NEW_ARRAY(arena, double, role->channels.count);
}

/* Of the graph's values, those that follow from the marked ones. */
static void spread_marks(const struct rcc_graph *graph, bool *marks)
{
    for (size_t id = 0; id < graph->nodes.count; id++)
        for (int i = 0; i < graph->nodes.items[id]->input_count; i++)
            marks[id] |= marks[graph->nodes.items[id]->inputs[i]->id];
}

static bool *find_needed(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    bool *is_needed = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        is_needed[graph->outputs.items[i].node->id] = true;
    for (size_t id = graph->nodes.count; id-- > 0;)
        for (int i = 0; i < graph->nodes.items[id]->input_count; i++)
            is_needed[graph->nodes.items[id]->inputs[i]->id] |= is_needed[id];
    return is_needed;
}

/* State is zero in every sample, so they show nothing of what follows from it, nor of what goes only into it.
 */
static void give_records(struct rcc_calibrator *c)
{
    const struct rcc_graph *graph = c->g->graph;
    bool *follows_state = RCC_NEW_ARRAY(&c->work->arena, bool, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++)
        follows_state[id] = graph->nodes.items[id]->op == RCC_OP_STATE;
    spread_marks(graph, follows_state);
    const bool *is_needed = find_needed(&c->work->arena, graph);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        struct rcc_node_role *role = &c->g->roles[id];
        if (follows_state[id] || !is_needed[id]) {
            if (role->is_layer && !role->kept_reason)
                role->kept_reason = "its values come from state or go only to it, which samples do not show";
            continue;
        }
        if (role->is_layer)
            give_record(c, node, false);
        if (role->step == RCC_STEP_NONE || (role->step != RCC_STEP_LAYER && !role->leads_to_layer))
            continue;
        give_record(c, role->end, true);
        for (int i = 0; i < rcc_step_operands(c->g, node); i++)
            give_record(c, node->inputs[i], true);
    }
}

static void check_finite(struct rcc_value_record *record)
{
    record->is_finite = record->slots > 0 && record->picks;
    for (int64_t i = 0; i < record->slots * record->channels.count; i++)
        record->is_finite &= record->highs[i] - record->lows[i] < LARGEST &&
                             isfinite(record->sums[i % record->channels.count]);
}

/* A class or a mask is judged by the floats that it was found from. */
static void judge(struct rcc_calibrator *c, const char *output, const struct rcc_node *node, bool *is_seen)
{
    if (is_seen[node->id] || c->g->roles[node->id].is_fixed)
        return;
    is_seen[node->id] = true;
    if (rcc_dtypes[node->dtype].is_float) {
        RCC_PUSH(&c->work->arena, &c->judged, rcc_split_into_parts(&c->work->arena, output, node));
        c->part_count += c->judged.items[c->judged.count - 1].parts.count;
        return;
    }
    for (int i = 0; i < node->input_count; i++)
        judge(c, output, node->inputs[i], is_seen);
}

static void choose_judged(struct rcc_calibrator *c)
{
    const struct rcc_graph *graph = c->g->graph;
    bool *is_seen = RCC_NEW_ARRAY(&c->work->arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        judge(c, graph->outputs.items[i].name, graph->outputs.items[i].node, is_seen);
    double elements = 1;
    for (size_t i = 0; i < c->judged.count; i++)
        elements += (double)rcc_shape_elements(&c->judged.items[i].node->shape);
    double affordable = fmin(JUDGED_MACS / (double)(c->report->macs + 1), JUDGED_ELEMENTS / elements);
    c->report->judged_samples = rcc_min(c->samples->runs, rcc_max(FEWEST_JUDGED, (int64_t)affordable));
    c->report->judged_samples =
        rcc_min(c->report->judged_samples, MOST_JUDGED); /* all are under way at once */
    c->expected =
        RCC_NEW_ARRAY(&c->work->arena, float *, (size_t)c->report->judged_samples * c->judged.count);
}

void rcc_count_run(struct rcc_calibrator *c)
{
    rcc_report(&c->ctx->progress, RCC_CALIBRATING, ++c->runs_done, c->runs_planned);
}

struct rcc_execution *rcc_start_sample(struct rcc_calibrator *c, int64_t run)
{
    struct rcc_arena *arena = &rcc_new_inner_ctx(&c->work->arena)->arena;
    const struct rcc_tensor *inputs = rcc_read_sample(c->ctx, arena, c->samples, run);
    struct rcc_execution *execution = inputs ? rcc_start_execution(c->executor, inputs) : NULL;
    rcc_arena_free(arena);
    return execution;
}

bool rcc_observe_samples(struct rcc_calibrator *c)
{
    choose_judged(c);
    give_records(c);
    c->runs_planned = (uint64_t)(c->samples->runs + c->report->judged_samples);
    for (int64_t run = 0, judged = 0; run < c->samples->runs; run++) {
        struct observing o = {c, run, judged, NULL};
        if (judged < c->report->judged_samples && run == rcc_judged_run(c, judged))
            o.expected = c->expected + (size_t)judged++ * c->judged.count;
        struct rcc_execution *execution = rcc_start_sample(c, run);
        if (!execution ||
            !rcc_execute(execution, RCC_ALL_NODES, &(struct rcc_execution_observer){on_value, &o}))
            return false;
        rcc_end_execution(execution);
        rcc_count_run(c);
    }
    for (size_t id = 0; id < c->g->graph->nodes.count; id++)
        if (c->g->roles[id].record)
            check_finite(c->g->roles[id].record);
    return true;
}

/* How many terms each element is the plain sum of, as a sum's size grows with that. */
static int64_t terms_of(const struct rcc_node *node)
{
    if (node->op == RCC_OP_REDUCE_SUM)
        return node->inputs[0]->shape.dims[node->attrs.axis];
    return rcc_macs_of(node) / rcc_shape_elements(&node->shape);
}

/* Entry points clear filler in different places. Samples have none, so there clearing changes nothing. */
static const struct rcc_node *before_clearing(const struct rcc_node *node)
{
    while (node->op == RCC_OP_WHERE && node->inputs[2]->constant && rcc_reads_length(node->inputs[0]))
        node = node->inputs[1];
    return node;
}

static bool is_part_of_mean(const struct rcc_node *node, const struct rcc_node *reader)
{
    return node->op == RCC_OP_REDUCE_SUM && reader && reader->op == RCC_OP_DIV &&
           rcc_reads_length(reader->inputs[1]);
}

void rcc_share_records(struct rcc_arena *arena, const struct rcc_calibrated_graph *from,
                       struct rcc_calibrated_graph *to)
{
    struct rcc_map by_name = {0};
    for (size_t id = 0; id < from->graph->nodes.count; id++) {
        struct rcc_node *node = from->graph->nodes.items[id];
        const char *name = before_clearing(node)->name;
        const struct rcc_node *known = rcc_map_get(&by_name, name, strlen(name));
        if (!known || !from->roles[known->id].record)
            rcc_map_put(arena, &by_name, name, strlen(name), node);
    }
    bool *is_unlike = RCC_NEW_ARRAY(arena, bool, to->graph->nodes.count);
    for (size_t id = 0; id < to->graph->nodes.count; id++) {
        const struct rcc_node *node = before_clearing(to->graph->nodes.items[id]);
        const struct rcc_node *twin = rcc_map_get(&by_name, node->name, strlen(node->name));
        struct rcc_node_role *role = &to->roles[id];
        bool is_same_op = twin && before_clearing(twin)->op == node->op;
        is_unlike[id] = is_same_op && terms_of(before_clearing(twin)) != terms_of(node) &&
                        !is_part_of_mean(node, role->reader);
        if (!is_same_op || from->roles[twin->id].channels.count != role->channels.count ||
            from->roles[twin->id].channels.axis != role->channels.axis)
            twin = NULL;
        role->record = twin ? from->roles[twin->id].record : NULL;
        if (twin && role->is_layer && !role->kept_reason)
            role->kept_reason = from->roles[twin->id].kept_reason;
    }
    spread_marks(to->graph, is_unlike);
    for (size_t id = 0; id < to->graph->nodes.count; id++)
        if (is_unlike[id])
            to->roles[id].record = NULL;
}
