/* Fits the core of a form with a line, or with the knots of a table. */
#include "compiler/curves/curve_parts.h"
#include "ir/base/numbers.h"

enum { SAMPLES_PER_SEGMENT = 4 };

/* An error that only the rounding of `wanted` explains. */
#define EXACT 1e-6

/* What a line or a table should give at one sample. */
struct target {
    double value;
    double weight; /* the result's error for each unit of the core's */
};

static inline struct target core_at(const struct rcc_curve_samples *samples,
                                    const struct rcc_curve_form *form, int i)
{
    /* Any gate is right at zero, so it follows a neighbour. */
    while (form->shape == RCC_CURVE_GATE && samples->x[i] == 0 && i + 1 < samples->count)
        i++;
    while (form->shape == RCC_CURVE_GATE && samples->x[i] == 0 && i > 0)
        i--;
    double x = samples->x[i], y = samples->y[i], weight = samples->weight[i];
    switch (form->shape) {
    case RCC_CURVE_GATE:
        x = rcc_within(x, form->low, form->high);
        return (struct target){x == 0 ? 0 : y / x, weight * fabs(x)};
    case RCC_CURVE_RAMP:
        return (struct target){y - form->slopes[x > 0] * x, weight};
    default:
        return (struct target){y, weight};
    }
}

static inline struct target target_at(const struct rcc_curve_samples *samples,
                                      const struct rcc_curve_form *form, int i)
{
    struct target core = core_at(samples, form, i);
    if (!form->is_squared)
        return core;
    double root = sqrt(fabs(core.value));
    return (struct target){root, core.weight * (2 * root + 0x1p-15)};
}

/* Whether a maximum or minimum can take this result from x, whatever the core gives. */
static bool x_suffices(const struct rcc_curve_samples *samples, const struct rcc_curve_form *form, int i,
                       double slack)
{
    return (form->shape == RCC_CURVE_MAX || form->shape == RCC_CURVE_MIN) &&
           fabs(samples->y[i] - samples->x[i]) * samples->weight[i] <= slack;
}

/* The innermost sample of the tail that starts at `end`. */
static int tail_end(const struct rcc_curve_samples *samples, const struct rcc_curve_form *form, int end,
                    int step, double slack)
{
    double held = target_at(samples, form, end).value;
    bool follows_x = x_suffices(samples, form, end, slack);
    int i = end;
    while (step != 0) {
        int next = i + step;
        bool in_tail = next >= 0 && next < samples->count;
        if (in_tail) {
            struct target target = target_at(samples, form, next);
            in_tail = follows_x ? x_suffices(samples, form, next, slack)
                                : fabs(target.value - held) * target.weight <= slack;
        }
        if (in_tail)
            i = next;
        else
            step /= 2;
    }
    return i;
}

struct rcc_curve_span rcc_moving_span(const struct rcc_curve_samples *samples,
                                      const struct rcc_curve_form *form, double slack)
{
    int first = tail_end(samples, form, 0, samples->stride, slack);
    int last = tail_end(samples, form, samples->count - 1, -samples->stride, slack);
    return first <= last ? (struct rcc_curve_span){first, last} : (struct rcc_curve_span){last, first};
}

static bool line_matches(const struct rcc_curve_samples *samples, const struct rcc_curve_form *form,
                         const struct rcc_line *line)
{
    for (int i = 0; i < samples->count; i = rcc_next_sample(samples, i)) {
        struct target target = target_at(samples, form, i);
        double value = rcc_within(line->slope * samples->x[i] + line->intercept, line->low, line->high);
        if (!(fabs(value - target.value) * target.weight <= EXACT) && !x_suffices(samples, form, i, 0))
            return false;
    }
    return true;
}

bool rcc_fit_line(const struct rcc_curve_samples *samples, const struct rcc_curve_form *form,
                  struct rcc_line *out)
{
    struct rcc_curve_span span = rcc_moving_span(samples, form, 0x1p-40);
    int first = span.first + 1, last = span.last - 1;
    if (first >= last || samples->x[first] == samples->x[last])
        return false;
    double slope = (target_at(samples, form, last).value - target_at(samples, form, first).value) /
                   ((double)samples->x[last] - samples->x[first]);
    int central = (int)rcc_within(samples->rank[0], first, last);
    double intercept = target_at(samples, form, central).value - slope * samples->x[central];
    *out = (struct rcc_line){slope, fabs(intercept) < EXACT ? 0 : intercept, -INFINITY, INFINITY};
    for (int side = 0; side < 2; side++) {
        int end = side ? samples->count - 1 : 0;
        struct target target = target_at(samples, form, end);
        double excess = (slope * samples->x[end] + intercept - target.value) * target.weight;
        if (fabs(excess) > EXACT && !x_suffices(samples, form, end, 0))
            *(excess > 0 ? &out->high : &out->low) = target.value;
    }
    return slope != 0 && line_matches(samples, form, out);
}

/* One attempt at a table. */
struct fit {
    const struct rcc_curve_samples *samples;
    const struct rcc_curve_form *form;
    struct rcc_knots *knots;
    int first, last; /* the knots that cover the span */
};

static double knot_x(const struct rcc_knots *knots, int j)
{
    return (j * RCC_LUT_STEP - RCC_LUT_HALF - (double)knots->bias) / knots->gain;
}

/* In segments from the table's start. */
static double position_of(const struct rcc_knots *knots, double index)
{
    return rcc_within((index + knots->bias + RCC_LUT_HALF) / RCC_LUT_STEP, 0, RCC_LUT_SEGMENTS);
}

/* How many samples lie below x. */
static int samples_below(const struct rcc_curve_samples *samples, double x)
{
    int i = samples->rank[rcc_f32_to_f16((float)rcc_within(x, -RCC_F16_MAX, RCC_F16_MAX))];
    return i + (i < samples->count && samples->x[i] < x);
}

/* The core at knot j, from the samples around it; `above` is the first sample that is not below it. */
static double knot_value(const struct fit *fit, int j, int above)
{
    const struct rcc_curve_samples *samples = fit->samples;
    int end = j == fit->first ? 0 : samples->count - 1;
    bool is_inside = above > 0 && above < samples->count;
    /* A tail holds its limit, so that a sigmoid ends at 1 and a gate at 0. */
    if (samples->count == 1 || ((j == fit->first || j == fit->last) && is_inside &&
                                !x_suffices(samples, fit->form, end, RCC_CURVE_TOLERANCE)))
        return target_at(samples, fit->form, end).value;
    int right = (int)rcc_within(above, 1, samples->count - 1);
    double from = target_at(samples, fit->form, right - 1).value,
           to = target_at(samples, fit->form, right).value;
    double width = (double)samples->x[right] - samples->x[right - 1];
    return width == 0 ? to : from + (to - from) * (knot_x(fit->knots, j) - samples->x[right - 1]) / width;
}

/* Returns the shift that centres the error of segment j, and notes the error that would remain. */
static double centre_segment(const struct fit *fit, int j, int begin, int end)
{
    struct rcc_knots *knots = fit->knots;
    double from = knots->values[j], rise = knots->values[j + 1] - from;
    double least = 0, most = 0, weight = 0, worst_x = 0;
    int step = (end - begin) / SAMPLES_PER_SEGMENT + 1, seen = 0;
    for (int i = begin + step / 2; i < end; i += step, seen++) {
        struct target target = target_at(fit->samples, fit->form, i);
        double x = fit->samples->x[i];
        double residual = target.value - from - rise * (position_of(knots, x * knots->gain) - j);
        if (fabs(residual) >= rcc_larger(most, -least))
            worst_x = x;
        least = residual < least ? residual : least;
        most = rcc_larger(most, residual);
        weight += target.weight;
    }
    /* The index is an integer, which moves an input by up to half of one. */
    double error = seen ? ((most - least) / 2 + fabs(rise) / (2 * RCC_LUT_STEP)) * weight / seen : 0;
    if (error > knots->error) {
        knots->error = error;
        knots->worst_x = worst_x;
    }
    return (least + most) / 2;
}

/* Gives up once the error is past `limit`. */
static void fit_grid(const struct fit *fit, double limit)
{
    struct rcc_knots *knots = fit->knots;
    double shifts[RCC_LUT_SEGMENTS];
    int segments = fit->last - fit->first;
    /* The tolerance is usually tightest at zero, so a hopeless grid shows soonest from there. */
    int start = (int)rcc_within(position_of(knots, 0) - 1, fit->first, fit->last - 1) - fit->first, end = 0;
    for (int n = 0; n < segments; n++) {
        int j = fit->first + (start + n) % segments, begin = end;
        if (n == 0 || j == fit->first) {
            begin = samples_below(fit->samples, knot_x(knots, j));
            knots->values[j] = knot_value(fit, j, begin);
        }
        end = samples_below(fit->samples, knot_x(knots, j + 1));
        knots->values[j + 1] = knot_value(fit, j + 1, end);
        shifts[j] = centre_segment(fit, j, begin, end);
        if (knots->error > limit)
            return;
    }
    for (int j = fit->first + 1; j < fit->last; j++)
        knots->values[j] += (shifts[j - 1] + shifts[j]) / 2;
    if (knot_x(knots, fit->first) <= fit->samples->x[0])
        knots->values[fit->first] += shifts[fit->first];
    if (knot_x(knots, fit->last) >= fit->samples->x[fit->samples->count - 1])
        knots->values[fit->last] += shifts[fit->last - 1];
    for (int j = 0; j <= RCC_LUT_SEGMENTS; j++)
        knots->values[j] = knots->values[rcc_min(rcc_max(j, fit->first), fit->last)];
}

/* Fits a grid over [low, high] that has a knot at `anchor`, and keeps it if it beats `best`. Returns where
 * its error is worst. */
static double try_grid(struct fit fit, double low, double high, double gain, double anchor, double slack)
{
    struct rcc_knots *best = fit.knots, knots;
    knots.gain = (float)gain;
    knots.bias =
        (float)(RCC_LUT_STEP * rint((anchor - (low + high) / 2) * gain / RCC_LUT_STEP) - anchor * gain);
    knots.error = knots.worst_x = 0;
    fit.knots = &knots;
    fit.first = (int)rcc_min((int)position_of(&knots, low * gain), RCC_LUT_SEGMENTS - 1);
    fit.last = (int)rcc_max((int)ceil(position_of(&knots, high * gain)), fit.first + 1);
    fit_grid(&fit, best->error - slack);
    knots.error += slack;
    if (knots.error < best->error)
        *best = knots;
    return knots.worst_x;
}

bool rcc_fit_knots(const struct rcc_curve_samples *samples, const struct rcc_curve_form *form,
                   struct rcc_knots *out)
{
    /* What is given up in the tails buys a finer grid. */
    static const double slacks[] = {RCC_CURVE_TOLERANCE / 64, RCC_CURVE_TOLERANCE / 16,
                                    RCC_CURVE_TOLERANCE / 4};
    const double hopeless = 4 * RCC_CURVE_TOLERANCE;
    struct fit fit = {.samples = samples, .form = form, .knots = out};
    out->error = hopeless;
    for (size_t i = 0; i < RCC_COUNT(slacks) && slacks[i] < out->error; i++) {
        struct rcc_curve_span span = rcc_moving_span(samples, form, slacks[i]);
        double low = samples->x[span.first], high = samples->x[span.last];
        /* One segment is spare, so that the grid can slide to its anchor. */
        double gain =
            rcc_f16_toward_zero((RCC_LUT_SEGMENTS - 1) * RCC_LUT_STEP / rcc_larger(high - low, 0.5));
        double worst_x = try_grid(fit, low, high, gain, rcc_within(0, low, high), slacks[i]);
        if (out->error < RCC_CURVE_TOLERANCE / 8)
            continue;
        /* A kink needs a knot. A power of two puts one on every round number; failing that, move one to it.
         */
        int exponent;
        frexp(gain, &exponent);
        try_grid(fit, low, high, ldexp(0.5, exponent), 0, slacks[i]);
        try_grid(fit, low, high, gain, worst_x, slacks[i]);
    }
    return out->error < hopeless;
}
