/* Searches the ways to build a function from a core, which is a line or a table, and the tasks around it. */
#include "compiler/curves/curve_parts.h"

enum { MAX_FORMS = 12, MAX_CANDIDATES = 4 * MAX_FORMS };

struct candidate {
    struct rcc_curve curve; /* task_count may pass the limit, and then the tasks beyond it are dropped */
    struct rcc_lut lut;
    bool rounds_down; /* its multipliers, so that a result just inside fp16 does not overflow */
    bool is_tried;
    double rank;
};

struct search {
    struct rcc_curve_samples samples;
    struct rcc_curve_form forms[MAX_FORMS];
    int form_count;
    struct candidate candidates[MAX_CANDIDATES];
    int candidate_count;
};

/* Each of these returns the value that it makes. */

static int add_task(struct candidate *c, struct rcc_curve_task task)
{
    if (c->curve.task_count < RCC_MAX_CURVE_TASKS)
        c->curve.tasks[c->curve.task_count] = task;
    return ++c->curve.task_count;
}

static int add_combine(struct candidate *c, int a, enum rcc_combine how, int x)
{
    return add_task(c, (struct rcc_curve_task){.epilogue.combine = how, .a = a, .x = x});
}

static int add_limits(struct candidate *c, int a, double low, double high)
{
    for (int side = 0; side < 2; side++) {
        struct rcc_curve_task task = {.epilogue.combine = side ? RCC_MIN_X : RCC_MAX_X,
                                      .a = a,
                                      .x = RCC_CURVE_NUMBER,
                                      .number = rcc_nearest_f16(side ? high : low)};
        if (isfinite(task.number))
            a = add_task(c, task);
    }
    return a;
}

static int add_line(struct candidate *c, int a, struct rcc_line line)
{
    /* A slope that is an fp16 value but for the error of its fit must not round down to the next. */
    double slope =
        c->rounds_down ? rcc_f16_toward_zero(line.slope * (1 + 1e-9)) : rcc_nearest_f16(line.slope);
    struct rcc_affine affine = {.adds = line.intercept != 0, .multiplies = slope != 1, .relu = line.low == 0};
    affine.addend = affine.adds ? (float)(line.intercept / line.slope) : 0;
    affine.multiplier = affine.multiplies ? (float)slope : 0;
    affine.limits = affine.relu && isfinite(line.high);
    affine.limit = affine.limits ? (float)line.high : 0;
    if (affine.adds || affine.multiplies || affine.relu)
        a = add_task(c, (struct rcc_curve_task){.epilogue.affine = affine, .a = a});
    return affine.relu ? a : add_limits(c, a, line.low, line.high);
}

static int add_scale(struct candidate *c, int a, double scale)
{
    return add_line(c, a, (struct rcc_line){scale, 0, -INFINITY, INFINITY});
}

static int add_ramp(struct candidate *c, int core, const double *slopes)
{
    if (slopes[0] == slopes[1])
        return add_combine(c, core, slopes[0] < 0 ? RCC_MINUS_X : RCC_PLUS_X,
                           add_scale(c, 0, fabs(slopes[0])));
    if (slopes[0] == -slopes[1] && fabs(slopes[0]) == 1) {
        int magnitude = add_combine(c, add_scale(c, 0, -1), RCC_MAX_X, 0);
        return add_combine(c, core, slopes[1] < 0 ? RCC_MINUS_X : RCC_PLUS_X, magnitude);
    }
    for (int side = 0; side < 2; side++) {
        if (slopes[side] == 0)
            continue;
        double outward = side ? slopes[side] : -slopes[side];
        int ramp = add_line(c, 0, (struct rcc_line){side ? fabs(outward) : -fabs(outward), 0, 0, INFINITY});
        core = add_combine(c, core, outward < 0 ? RCC_MINUS_X : RCC_PLUS_X, ramp);
    }
    return core;
}

static int add_shape(struct candidate *c, const struct rcc_curve_form *form, int core)
{
    if (form->is_squared)
        core = add_combine(c, core, RCC_TIMES_X, core);
    switch (form->shape) {
    case RCC_CURVE_GATE:
        return add_combine(c, core, RCC_TIMES_X, add_limits(c, 0, form->low, form->high));
    case RCC_CURVE_MAX:
        return add_combine(c, core, RCC_MAX_X, 0);
    case RCC_CURVE_MIN:
        return add_combine(c, core, RCC_MIN_X, 0);
    case RCC_CURVE_RAMP:
        return add_ramp(c, core, form->slopes);
    case RCC_CURVE_CORE:
        break;
    }
    return core;
}

static int tasks_around_core(const struct rcc_curve_form *form)
{
    struct candidate dry_run = {0};
    add_shape(&dry_run, form, 0);
    return dry_run.curve.task_count;
}

/* The slope between two samples, with the noise of their rounding taken off a whole number. */
static double slope_between(const struct rcc_curve_samples *samples, int a, int b)
{
    double run = (double)samples->x[b] - samples->x[a];
    double slope = run == 0 ? 0 : (samples->y[b] - samples->y[a]) / run;
    return fabs(slope - rint(slope)) < 1e-7 ? rint(slope) : slope;
}

static void add_form(struct search *search, struct rcc_curve_form form)
{
    search->forms[search->form_count++] = form;
}

static bool has_sign_of_input(const struct rcc_curve_samples *samples)
{
    for (int i = 0; i < samples->count; i = rcc_next_sample(samples, i))
        if (samples->x[i] * samples->y[i] < 0)
            return false;
    return true;
}

/* Only a product with x keeps the digits of a result next to the origin. */
static void list_gates(struct search *search)
{
    const struct rcc_curve_samples *samples = &search->samples;
    struct rcc_curve_form gate = {.shape = RCC_CURVE_GATE, .low = -INFINITY, .high = INFINITY},
                          squared = gate;
    add_form(search, gate);
    squared.is_squared = true;
    if (has_sign_of_input(samples))
        add_form(search, squared);

    /* Where the function levels off other than at 0, x must stop. */
    const struct rcc_curve_form plain = {.shape = RCC_CURVE_CORE};
    struct rcc_curve_span span = rcc_moving_span(samples, &plain, RCC_CURVE_TOLERANCE / 16);
    double low = samples->x[span.first], high = samples->x[span.last];
    bool stops_below = span.first > 0 && low < 0 && rcc_nearest_f16(samples->y[0]) != 0;
    bool stops_above =
        span.last < samples->count - 1 && high > 0 && rcc_nearest_f16(samples->y[samples->count - 1]) != 0;
    if (stops_below)
        add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_GATE, .low = low, .high = INFINITY});
    if (stops_above)
        add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_GATE, .low = -INFINITY, .high = high});
    if (stops_below && stops_above)
        add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_GATE, .low = low, .high = high});
}

static void list_forms(struct search *search)
{
    const struct rcc_curve_samples *samples = &search->samples;
    int last = samples->count - 1, inset = last ? samples->stride : 0;
    add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_CORE});
    add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_MAX});
    add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_MIN});
    list_gates(search);

    double left = slope_between(samples, 0, inset), right = slope_between(samples, last - inset, last);
    if (left != 0 || right != 0)
        add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_RAMP, .slopes = {left, right}});
    /* On a bounded range the tails are not yet straight, but taking out the trend still shrinks the table. */
    double trend = rcc_nearest_f16(slope_between(samples, 0, last));
    if (trend != 0 && isfinite(trend) && left != right)
        add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_RAMP, .slopes = {trend, trend}});
    if (samples->lowest >= 0) {
        add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_CORE, .is_squared = true});
        add_form(search, (struct rcc_curve_form){.shape = RCC_CURVE_MAX, .is_squared = true});
    }
}

static struct candidate *start_candidate(struct search *search, bool rounds_down)
{
    struct candidate *c = &search->candidates[search->candidate_count];
    *c = (struct candidate){.rounds_down = rounds_down};
    return c;
}

/* Puts the form's tasks around the core, and keeps the candidate if it looks right. */
static bool finish_candidate(struct search *search, struct candidate *c, const struct rcc_curve_form *form,
                             int core)
{
    if (add_shape(c, form, core) == 0)
        add_task(c, (struct rcc_curve_task){.epilogue.affine = {.multiplies = true, .multiplier = 1}});
    if (c->curve.task_count > RCC_MAX_CURVE_TASKS || search->candidate_count == MAX_CANDIDATES - 1)
        return false;
    c->rank = rcc_estimate_curve(&search->samples, &c->curve);
    search->candidate_count += c->rank <= RCC_CURVE_TOLERANCE;
    return c->rank <= RCC_CURVE_TOLERANCE;
}

static void propose(struct search *search, const struct rcc_curve_form *form)
{
    struct rcc_line line;
    struct rcc_knots knots;
    bool is_line = rcc_fit_line(&search->samples, form, &line);
    bool has_knots = rcc_fit_knots(&search->samples, form, &knots);
    for (int rounds_down = 0; rounds_down <= search->samples.overflows; rounds_down++) {
        if (is_line) {
            struct candidate *c = start_candidate(search, rounds_down);
            /* A line is exact but for rounding, and loads no table: it goes first among its equals. */
            if (finish_candidate(search, c, form, add_line(c, 0, line)))
                c->rank = 0;
        }
        for (int scaled = 0; has_knots && scaled < 2; scaled++) {
            struct candidate *c = start_candidate(search, rounds_down);
            float scale = 1;
            if (!rcc_round_knots(&knots, &c->lut, scaled ? &scale : NULL))
                continue;
            int table = add_task(c, (struct rcc_curve_task){.epilogue.lut = &c->lut});
            finish_candidate(search, c, form, add_scale(c, table, scale));
        }
    }
}

static struct candidate *best_untried(struct search *search, int most_tasks)
{
    struct candidate *best = NULL;
    for (int i = 0; i < search->candidate_count; i++) {
        struct candidate *c = &search->candidates[i];
        if (!c->is_tried && c->curve.task_count <= most_tasks && (!best || c->rank < best->rank))
            best = c;
    }
    return best;
}

/* The shortest design that keeps the bound. */
static const struct candidate *find_design(struct search *search)
{
    list_forms(search);
    for (int tasks = 1; tasks <= RCC_MAX_CURVE_TASKS; tasks++) {
        for (int i = 0; i < search->form_count; i++)
            if (tasks_around_core(&search->forms[i]) + 1 == tasks)
                propose(search, &search->forms[i]);
        for (struct candidate *c; (c = best_untried(search, tasks));) {
            c->is_tried = true;
            if (rcc_prove_curve(&search->samples, &c->curve) <= RCC_CURVE_TOLERANCE)
                return c;
        }
    }
    return NULL;
}

bool rcc_design_curve(struct rcc_arena *arena, const double *wanted, struct rcc_curve *out_curve)
{
    /* The search needs a megabyte that the result does not. Nothing can jump while it is held. */
    struct rcc_arena scratch = {.on_exhausted = arena->on_exhausted};
    struct search *search = RCC_NEW(&scratch, struct search);
    rcc_collect_samples(&search->samples, wanted);
    const struct candidate *found = search->samples.count ? find_design(search) : NULL;
    bool is_found = found != NULL;
    struct candidate design = is_found ? *found : (struct candidate){0};
    rcc_arena_free(&scratch);

    *out_curve = design.curve;
    for (int i = 0; i < out_curve->task_count; i++)
        if (out_curve->tasks[i].epilogue.lut)
            out_curve->tasks[i].epilogue.lut = rcc_copy(arena, &design.lut, 1, sizeof design.lut);
    return is_found;
}
