#include "ir/schedule/gains.h"

#include <math.h>

#include "ir/base/numbers.h"

enum { MULTIPLIER_BITS = 15, UNIT_SHIFT = MULTIPLIER_BITS - 1, LARGEST_MULTIPLIER = INT16_MAX };

/* A product has 47 bits, so nothing is left after a longer shift. */
enum { LARGEST_SHIFT = 47 };

/* The bits below a step at which a residual meets sums that have a gain for each filter. */
enum { RESIDUAL_BITS = 8 };

/* Each int8 value falls on a point of the tables, so nothing is interpolated. */
enum { INDEX_GAIN = 4 * RCC_LUT_STEP };

struct column_group {
    int32_t biases[8];
    int16_t weight_offsets[8], multipliers[8];
};

_Static_assert(sizeof(struct column_group) == 8 * (size_t)RCC_COLUMN_TABLE_BYTES, "the table's layout");

struct rcc_multiplier rcc_multiplier_for(double gain)
{
    int shift = LARGEST_SHIFT;
    while (shift > 0 && nearbyint(ldexp(gain, shift)) > LARGEST_MULTIPLIER)
        shift--;
    return (struct rcc_multiplier){(int32_t)fmax(1, fmin(nearbyint(ldexp(gain, shift)), LARGEST_MULTIPLIER)),
                                   shift};
}

/* Returns the gain that the converter then has. */
static double set_output_gain(struct rcc_requant *requant, double gain)
{
    struct rcc_multiplier m = rcc_multiplier_for(gain);
    requant->multiplier = m.value;
    requant->shift = m.shift;
    return ldexp(m.value, -m.shift);
}

static double farthest_from(int32_t zero)
{
    return fmax(INT8_MAX - zero, zero - INT8_MIN);
}

/* `unit` is the steps that a 1 in the pipeline stands for. Returns the error. */
static double set_operand(struct rcc_requant *requant, struct rcc_int8_term x, double unit)
{
    struct rcc_multiplier m = rcc_multiplier_for(x.gain / unit);
    requant->x_zero = x.zero;
    requant->x_multiplier = m.value;
    requant->x_shift = m.shift;
    return fabs(ldexp(m.value, -m.shift) * unit - x.gain) * farthest_from(x.zero) + (m.shift ? unit / 2 : 0);
}

static bool needs_clamp(struct rcc_int8_result result)
{
    return result.low > INT8_MIN || result.high < INT8_MAX;
}

/* The hardware clamps from 0 up, so a clamped result counts from its lower bound. Returns the error. */
static double set_bounds(struct rcc_requant *requant, struct rcc_int8_result result, double unit)
{
    requant->clamps = needs_clamp(result);
    requant->output_zero = requant->clamps ? result.low : result.zero;
    if (result.high == INT8_MAX)
        return 0;
    if (requant->x_multiplier) /* the unit that has a limit comes before the second operand */
        return INFINITY;
    double range = result.high - result.low;
    requant->limits = true;
    requant->limit = (int32_t)fmin(nearbyint(range / unit), INT32_MAX);
    return fabs(requant->limit * unit - range) < 0.5 ? 0 : INFINITY;
}

static bool is_gain(double gain)
{
    return isfinite(gain) && gain >= 0;
}

static struct rcc_int8_fit finish_standalone(struct rcc_int8_fit fit, struct rcc_int8_term a,
                                             struct rcc_int8_term x, struct rcc_int8_result result,
                                             double unit)
{
    fit.epilogue.requant.input_zero = a.zero;
    fit.error += set_bounds(&fit.epilogue.requant, result, unit);
    /* No bias can move the origin to another lower bound. */
    if (!is_gain(a.gain) || !is_gain(x.gain) || fit.epilogue.requant.output_zero != result.zero)
        fit.error = INFINITY;
    return fit;
}

struct rcc_int8_fit rcc_fit_int8_add(struct rcc_int8_term a, struct rcc_int8_term x,
                                     struct rcc_int8_result result)
{
    struct rcc_int8_fit fit = {.epilogue.combine = RCC_PLUS_X};
    struct rcc_requant *requant = &fit.epilogue.requant;
    requant->input_multiplier = 1 << UNIT_SHIFT;
    while (requant->input_multiplier > 1 && x.gain * requant->input_multiplier > a.gain * LARGEST_MULTIPLIER)
        requant->input_multiplier /= 2;
    double unit =
        set_output_gain(requant, fmax(a.gain / requant->input_multiplier, x.gain / LARGEST_MULTIPLIER));
    fit.error = fabs(unit * requant->input_multiplier - a.gain) * farthest_from(a.zero) +
                set_operand(requant, x, unit);
    return finish_standalone(fit, a, x, result, unit);
}

struct rcc_int8_fit rcc_fit_int8_multiply(struct rcc_int8_term a, struct rcc_int8_term x,
                                          struct rcc_int8_result result)
{
    struct rcc_int8_fit fit = {
        .epilogue = {.combine = RCC_TIMES_X, .requant = {.x_zero = x.zero, .x_multiplier = 1}}};
    double gain = a.gain * x.gain, unit = set_output_gain(&fit.epilogue.requant, gain);
    fit.error =
        fabs(unit - gain) * fmin(farthest_from(a.zero) * farthest_from(x.zero), RCC_INT8_VALUES / gain);
    return finish_standalone(fit, a, x, result, unit);
}

/* The index is of q - result.zero. */
static const struct rcc_lut *table_after(struct rcc_arena *arena, const int8_t *values,
                                         struct rcc_int8_result result)
{
    struct rcc_lut *lut = RCC_NEW(arena, struct rcc_lut);
    for (int half = 0; half < 2; half++)
        for (int i = 0; i < RCC_LUT_POINTS; i++) {
            int q = INT8_MIN + (half * (RCC_LUT_POINTS - 1) + i) * RCC_LUT_STEP / INDEX_GAIN;
            lut->tables[half][i] = (int16_t)values[rcc_min(rcc_max(q, result.low), result.high) - INT8_MIN];
        }
    lut->gain = INDEX_GAIN;
    lut->bias = (float)(INDEX_GAIN * result.zero);
    return lut;
}

const struct rcc_lut *rcc_int8_table(struct rcc_arena *arena, const int8_t values[RCC_INT8_VALUES])
{
    return table_after(arena, values, (struct rcc_int8_result){0, INT8_MIN, INT8_MAX});
}

static int32_t weight_zero(const struct rcc_int8_product *p, int64_t filter)
{
    return p->weight_zeros ? p->weight_zeros[filter] : 0;
}

struct filter_fit {
    int32_t bias;
    double error;
};

struct span {
    double low, high;
};

/* Beyond these steps the result is saturated, whatever the residual is. */
static struct span unsaturated_steps(const struct rcc_int8_product *p)
{
    struct rcc_int8_term x = p->residual;
    return (struct span){p->result.low - p->result.zero - x.gain * (INT8_MAX - x.zero),
                         p->result.high - p->result.zero - x.gain * (INT8_MIN - x.zero)};
}

/* For a filter that runs with the gain `actual`, and whose result is lifted by `lift` steps. Its error grows
 * in a straight line with the sum. So where that is not small, the bias moves to put the zero of that line in
 * the middle of the sums that matter. */
static struct filter_fit fit_filter(const struct rcc_int8_product *p, int64_t filter, double actual,
                                    double lift)
{
    double gain = p->gains[filter], bias = p->bias ? p->bias[filter] : 0;
    if (!is_gain(gain) || actual == 0)
        return (struct filter_fit){0, gain == 0 && lift == 0 ? 0 : INFINITY};
    int64_t sum = 0, magnitude = 0;
    for (int64_t i = 0; i < p->depth; i++) {
        int weight = p->weights[filter * p->depth + i] - weight_zero(p, filter);
        sum += weight;
        magnitude += weight < 0 ? -weight : weight;
    }
    /* An int8 is -0.5, give or take 127.5. */
    double middle = bias - (p->input_zero + 0.5) * (double)sum, reach = 127.5 * (double)magnitude;
    struct span steps = unsaturated_steps(p);
    double low = fmin(fmax(middle - reach, steps.low / gain), steps.high / gain);
    double high = fmin(fmax(middle + reach, steps.low / gain), steps.high / gain);
    double spread = fabs(actual - gain) * (high - low) / 2,
           wanted = lift + (gain - actual) * (low + high) / 2;
    double added = nearbyint(lift / actual);
    if (spread + fabs(added * actual - wanted) > RCC_MOST_GAIN_ERROR / 8)
        added = nearbyint(wanted / actual);
    double folded = bias + added - (double)(p->input_zero * sum);
    if (!(fmax(fabs(folded), fabs(middle + added) + reach) <= INT32_MAX))
        return (struct filter_fit){0, INFINITY};
    return (struct filter_fit){(int32_t)folded, spread + fabs(added * actual - wanted)};
}

/* Returns the error of the add. */
static double fuse_add(struct rcc_epilogue *epilogue, const struct rcc_int8_product *p)
{
    const struct rcc_int8_sum *sum = p->then_add;
    struct rcc_int8_fit add =
        rcc_fit_int8_add((struct rcc_int8_term){sum->gain, p->result.zero}, sum->x, sum->result);
    struct rcc_requant own = epilogue->requant, *requant = &epilogue->requant;
    *epilogue = add.epilogue;
    requant->has_columns = true;
    requant->has_weight_zeros = own.has_weight_zeros;
    requant->column_shift = own.column_shift;
    requant->input_zero = own.input_zero;
    requant->weight_zero = own.weight_zero;
    requant->inner_limit = p->result.high - p->result.low;
    requant->inner_zero = p->result.zero - p->result.low;
    return requant->inner_limit > 0 ? add.error : INFINITY;
}

/* The columns' shift has rounded to the product's own steps, which leaves the converter free for a second
 * gain. Returns its error. */
static double fuse_rescale(struct rcc_requant *requant, const struct rcc_int8_product *p)
{
    struct rcc_int8_term then = p->then_rescale;
    int32_t steps = p->result.high - p->result.low;
    double unit = set_output_gain(requant, then.gain);
    requant->output_zero = then.zero;
    requant->limits = nearbyint(steps * unit) + then.zero < INT8_MAX;
    requant->limit = requant->limits ? steps : 0;
    requant->clamps = requant->limits || then.zero > INT8_MIN;
    return is_gain(then.gain) && p->result.low == p->result.zero ? fabs(unit - then.gain) * steps : INFINITY;
}

struct rcc_int8_fit rcc_fit_int8_product(struct rcc_arena *arena, const struct rcc_int8_product *p)
{
    struct rcc_int8_fit fit = {0};
    struct rcc_requant *requant = &fit.epilogue.requant;
    bool has_residual = p->residual.gain != 0;
    double largest = 0;
    for (int64_t n = 0; n < p->filters; n++) {
        largest = fmax(largest, p->gains[n]);
        requant->has_columns |= p->gains[n] != p->gains[0];
        requant->has_weight_zeros |= weight_zero(p, n) != weight_zero(p, 0);
    }
    /* A table's index, a limit and a residual need units that only the columns' own shift can give. */
    requant->has_columns |= requant->has_weight_zeros || p->then_table || p->then_add ||
                            p->then_rescale.gain != 0 || largest == 0 ||
                            (largest > 0.25 && (has_residual || needs_clamp(p->result)));
    requant->input_zero = p->input_zero;
    requant->weight_zero = requant->has_weight_zeros ? 0 : weight_zero(p, 0);

    int shift = rcc_multiplier_for(largest).shift,
        fraction = has_residual ? (int)rcc_min(shift, RESIDUAL_BITS) : 0;
    double unit = set_output_gain(requant, requant->has_columns ? ldexp(1, -fraction) : largest);
    requant->column_shift = requant->has_columns ? shift - fraction : 0;
    double shared_error = is_gain(p->residual.gain) ? 0 : INFINITY;
    if (has_residual) {
        fit.epilogue.combine = RCC_PLUS_X;
        shared_error += set_operand(requant, p->residual, unit) + (requant->has_columns ? unit / 2 : 0);
    }
    if (p->then_table)
        fit.epilogue.lut = table_after(arena, p->then_table, p->result);
    else if (p->then_add)
        shared_error += fuse_add(&fit.epilogue, p);
    else if (p->then_rescale.gain != 0)
        shared_error += fuse_rescale(requant, p);
    else
        shared_error += set_bounds(requant, p->result, unit);

    fit.epilogue.has_bias = !requant->has_columns;
    fit.table_bytes =
        p->written_filters * (requant->has_columns ? RCC_COLUMN_TABLE_BYTES : (int)sizeof(int32_t));
    fit.table = RCC_NEW_ARRAY(arena, int32_t, fit.table_bytes / (int)sizeof(int32_t));
    double *errors = RCC_NEW_ARRAY(arena, double, p->filters);
    for (int64_t n = 0; n < p->filters; n++) {
        double multiplier =
            fmin(fmax(nearbyint(ldexp(p->gains[n], shift)), p->gains[n] > 0), LARGEST_MULTIPLIER);
        struct filter_fit filter =
            fit_filter(p, n, ldexp(multiplier, -shift),
                       requant->clamps || p->then_add ? p->result.zero - p->result.low : 0);
        errors[n] = filter.error + shared_error;
        fit.error = fmax(fit.error, errors[n]);
        if (requant->has_columns) {
            struct column_group *group = (struct column_group *)fit.table + n / 8;
            group->biases[n % 8] = filter.bias;
            group->weight_offsets[n % 8] = (int16_t)-weight_zero(p, n);
            group->multipliers[n % 8] = (int16_t)multiplier;
        } else {
            ((int32_t *)fit.table)[n] = filter.bias;
        }
    }
    fit.filter_errors = errors;
    return fit;
}
