/* Measures what int8 does to the outputs, by running the float graph with rounded weights and values. */
#include <math.h>

#include "compiler/quantize/calibrate_parts.h"

enum { LANES = 8, FEWEST_TRIED = 2, FEWEST_FOR_A_MEAN = 1024 };

/* Trying the units runs half of the graph for each of them, so it takes fewer samples than judging does. */
#define TRIED_MACS 2e9

struct trial {
    struct rcc_calibrator *c;
    size_t first, end;          /* the nodes that are rounded */
    int64_t judged;             /* the sample's place among those */
    struct rcc_squares *layers; /* by id, or NULL */
    struct rcc_execution *execution;
};

static inline float rounded(float value, float scale, float inverse, float low, float high)
{
    const float past_fractions = 0x1.8p23F;
    float steps = value * inverse;
    steps = steps > low ? steps : low;
    steps = steps < high ? steps : high;
    return (steps + past_fractions - past_fractions) * scale;
}

static void round_value(const struct rcc_node_role *role, float *values)
{
    float low = (float)(INT8_MIN - role->zero), high = (float)(INT8_MAX - role->zero);
    int64_t inner = role->channels.inner;
    for (int64_t outer = 0; outer < role->channels.outer; outer++) {
        for (int64_t c = 0; c < role->channels.count; c++, values += inner) {
            float scale = role->scales[c], inverse = 1 / scale;
            int64_t i = 0;
            for (; i + LANES <= inner; i += LANES)
                for (int lane = 0; lane < LANES; lane++)
                    values[i + lane] = rounded(values[i + lane], scale, inverse, low, high);
            for (; i < inner; i++)
                values[i] = rounded(values[i], scale, inverse, low, high);
        }
    }
}

static void correct_bias(const struct rcc_node *layer, const float *correction, float *values)
{
    struct rcc_channel_lines filters = rcc_channels_along(&layer->shape, rcc_layer_axis(layer));
    for (int64_t outer = 0; outer < filters.outer; outer++)
        for (int64_t n = 0; n < filters.count; n++)
            for (int64_t i = 0; i < filters.inner; i++)
                *values++ += correction[n];
}

static void compare_picks(const struct rcc_value_record *record, int64_t run, const float *values,
                          struct rcc_squares *squares)
{
    for (int64_t i = 0; i < record->picks_per_run; i++) {
        double want = record->picks[run * record->picks_per_run + i];
        squares->difference += pow(values[rcc_pick_place(record, run, i)] - want, 2);
        squares->length += want * want;
    }
}

static void on_value(void *user, const struct rcc_node *node, const struct rcc_float_value *value)
{
    const struct trial *t = user;
    struct rcc_calibrator *c = t->c;
    const struct rcc_node_role *role = &c->g->roles[node->id];
    bool is_tried = role->is_integer && role->head->id >= t->first && role->head->id < t->end;
    if (is_tried && role->is_layer)
        correct_bias(node, t->layers ? role->int8.correction : role->int8.own_correction, value->reals);
    if (t->layers && role->is_layer && role->record)
        compare_picks(role->record, rcc_judged_run(c, t->judged), value->reals, &t->layers[node->id]);
    if (is_tried && role->is_written && role->step != RCC_STEP_MOVE)
        round_value(role, value->reals);
    for (size_t i = 0; i < c->judged.count; i++)
        if (c->judged.items[i].node == node)
            rcc_add_run(&c->judged.items[i], value->reals,
                        c->expected[(size_t)t->judged * c->judged.count + i]);
}

/* Whether the step must round its operand itself, and later readers may want it as it was. */
static bool arrives_as_floats(const struct trial *t, const struct rcc_node *head, int operand)
{
    const struct rcc_node_role *role = &t->c->g->roles[head->inputs[operand]->id];
    for (int i = 0; i < operand; i++)
        if (head->inputs[i] == head->inputs[operand])
            return false;
    return role->is_entered || role->head->id < t->first;
}

/* Leaves the step's first value as the executor made it. */
static bool run_step(struct trial *t, const struct rcc_node *head)
{
    struct rcc_execution *execution = t->execution;
    int operands = rcc_step_operands(t->c->g, head);
    if (!rcc_execute(execution, head->id, &(struct rcc_execution_observer){on_value, t}))
        return false;
    for (int restores = 0; restores < 2; restores++) {
        float *spare = t->c->spare;
        for (int i = 0; i < operands; i++) {
            if (!arrives_as_floats(t, head, i))
                continue;
            float *values = rcc_execution_value(execution, head->inputs[i])->reals;
            size_t count = (size_t)rcc_shape_elements(&head->inputs[i]->shape);
            if (values) /* or else the step was its last reader */
                memcpy(restores ? values : spare, restores ? spare : values, count * sizeof *values);
            if (!restores)
                round_value(&t->c->g->roles[head->inputs[i]->id], values);
            spare += count;
        }
        if (!restores && !rcc_execute(execution, head->id + 1, NULL))
            return false;
    }
    return true;
}

/* Rounding a value that is much the same everywhere shifts it, which no look at the weights alone can show.
 * But each sample's flat areas have shifts of their own, and undoing one sample's would put it into all other
 * inputs. So the mean shift counts only by its share of the samples' squared shifts. */
static void measure_correction(struct trial *trials, int64_t count, const struct rcc_node *layer)
{
    struct rcc_calibrator *c = trials->c;
    struct rcc_node_role *role = &c->g->roles[layer->id];
    int64_t filters = layer->shape.dims[rcc_layer_axis(layer)];
    int64_t places = rcc_shape_elements(&layer->shape) / filters;
    if (count * places < FEWEST_FOR_A_MEAN)
        return;
    double *sums = RCC_NEW_ARRAY(&c->work->arena, double, count *filters);
    for (int64_t i = 0; i < count; i++)
        rcc_sum_by_filter(layer, rcc_execution_value(trials[i].execution, layer)->reals, sums + i * filters);
    for (int64_t n = 0; n < filters; n++) {
        double known = role->int8.own_correction[n], mean = 0, square = 0;
        for (int64_t i = n; i < count * filters; i += filters) {
            double shift = (role->record->judged_sums[i] - sums[i]) / (double)places - known;
            mean += shift / (double)count;
            square += shift * shift / (double)count;
        }
        role->int8.correction[n] = (float)(known + (square > 0 ? mean * (mean * mean / square) : 0));
    }
}

/* Takes the trials through the steps together, and ends their executions. */
static bool run_trials(struct trial *trials, int64_t count, bool corrects)
{
    const struct rcc_calibrated_graph *g = trials->c->g;
    for (size_t id = trials->first; id < trials->end; id++) {
        const struct rcc_node *head = g->graph->nodes.items[id];
        if (!g->roles[id].is_integer || g->roles[id].step == RCC_STEP_NONE)
            continue;
        for (int64_t i = 0; i < count; i++)
            if (!run_step(&trials[i], head))
                return false;
        if (corrects && g->roles[id].is_layer)
            measure_correction(trials, count, head);
        for (int64_t i = 0; i < count; i++)
            on_value(&trials[i], head, rcc_execution_value(trials[i].execution, head));
    }
    for (int64_t i = 0; i < count; i++) {
        if (!rcc_execute(trials[i].execution, RCC_ALL_NODES,
                         &(struct rcc_execution_observer){on_value, &trials[i]}))
            return false;
        rcc_end_execution(trials[i].execution);
        rcc_count_run(trials->c);
    }
    return true;
}

/* Gives the executor rounded weights for the int8 layers among the nodes, or its own. */
static void set_weights(struct rcc_calibrator *c, size_t first, size_t end, bool are_rounded)
{
    for (size_t id = first; id < end; id++) {
        const struct rcc_node *node = c->g->graph->nodes.items[id];
        if (c->g->roles[id].step != RCC_STEP_LAYER || !c->g->roles[id].is_integer)
            continue;
        if (are_rounded)
            rcc_rounded_weights(c->g, node, c->spare);
        rcc_replace_constant(c->executor, node->inputs[1], are_rounded ? c->spare : NULL);
    }
}

static void take_errors(struct rcc_calibrator *c, double *errors)
{
    for (size_t i = 0; i < c->judged.count; i++)
        for (size_t p = 0; p < c->judged.items[i].parts.count; p++)
            *errors++ = rcc_take_error(&c->judged.items[i].parts.items[p]);
}

static void make_spare(struct rcc_calibrator *c)
{
    int64_t most = 0;
    for (size_t id = 0; id < c->g->graph->nodes.count; id++) {
        const struct rcc_node *node = c->g->graph->nodes.items[id];
        int64_t count = 0;
        for (int i = 0; c->g->roles[id].step != RCC_STEP_NONE && i < node->input_count; i++)
            count += rcc_shape_elements(&node->inputs[i]->shape);
        most = rcc_max(most, count);
    }
    c->spare = RCC_NEW_ARRAY(&c->work->arena, float, most);
}

bool rcc_measure_errors(struct rcc_calibrator *c, double *out_errors)
{
    size_t count = c->g->graph->nodes.count;
    struct rcc_squares *layers = RCC_NEW_ARRAY(&c->work->arena, struct rcc_squares, count);
    struct trial *trials = RCC_NEW_ARRAY(&c->work->arena, struct trial, c->report->judged_samples);
    if (!c->spare)
        make_spare(c);
    set_weights(c, 0, count, true);
    for (int64_t i = 0; i < c->report->judged_samples; i++) {
        trials[i] = (struct trial){c, 0, count, i, layers, rcc_start_sample(c, rcc_judged_run(c, i))};
        if (!trials[i].execution)
            return false;
    }
    if (!run_trials(trials, c->report->judged_samples, true))
        return false;
    set_weights(c, 0, count, false);
    take_errors(c, out_errors);
    for (size_t id = 0; id < count; id++)
        c->g->roles[id].error = rcc_relative_error(layers[id]);
    return true;
}

bool rcc_try_units(struct rcc_calibrator *c, const size_t *bounds, size_t unit_count, double *out_errors)
{
    int64_t judged = c->report->judged_samples;
    int64_t count = rcc_max(FEWEST_TRIED, (int64_t)(TRIED_MACS / (double)(c->report->macs + 1)));
    count = rcc_min(rcc_min(count, RCC_MOST_SLOTS), judged);
    c->runs_planned += (uint64_t)count * unit_count;
    struct rcc_execution *waiting[RCC_MOST_SLOTS];
    for (int64_t i = 0; i < count; i++)
        if (!(waiting[i] = rcc_start_sample(c, rcc_judged_run(c, i * judged / count))))
            return false;
    for (size_t u = 0; u < unit_count; u++) {
        for (int64_t i = 0; i < count; i++)
            if (!rcc_execute(waiting[i], bounds[u], NULL))
                return false;
        set_weights(c, bounds[u], bounds[u + 1], true);
        struct trial trials[RCC_MOST_SLOTS];
        for (int64_t i = 0; i < count; i++)
            trials[i] = (struct trial){
                c, bounds[u], bounds[u + 1], i * judged / count, NULL, rcc_fork_execution(waiting[i])};
        if (!run_trials(trials, count, false))
            return false;
        set_weights(c, bounds[u], bounds[u + 1], false);
        take_errors(c, out_errors + u * c->part_count);
    }
    for (int64_t i = 0; i < count; i++)
        rcc_end_execution(waiting[i]);
    return true;
}
