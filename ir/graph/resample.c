#include "ir/graph/resample.h"

#include <math.h>

struct axis {
    const struct rcc_resize *resize;
    double from, to; /* lines */
    double scale;
    double roi_start, roi_end;
};

/* The place in the operand of a place in the result. A ratio of sizes is applied so that ties stay exact. */
static double unscaled(const struct axis *a, double place)
{
    if (a->scale == a->to / a->from)
        return place * a->from / a->to;
    /* A stated scale has only fp32's digits, which must not decide a tie. */
    return a->resize->mode == RCC_RESIZE_NEAREST ? (float)(place / a->scale) : place / a->scale;
}

static double source_place(const struct axis *a, double line)
{
    double last = a->from - 1;
    switch (a->resize->coordinates) {
    case RCC_HALF_PIXEL:
        break;
    case RCC_HALF_PIXEL_SYMMETRIC:
        return (a->from - unscaled(a, a->to)) / 2 + unscaled(a, line + 0.5) - 0.5;
    case RCC_PYTORCH_HALF_PIXEL:
        if (a->to == 1)
            return 0;
        break;
    case RCC_ALIGN_CORNERS:
        return a->to == 1 ? 0 : line * last / (a->to - 1);
    case RCC_ASYMMETRIC:
        return unscaled(a, line);
    case RCC_TF_HALF_PIXEL_FOR_NN:
        return a->scale == 1 ? line : unscaled(a, line + 0.5);
    case RCC_TF_CROP_AND_RESIZE:
        if (a->to == 1)
            return (a->roi_start + a->roi_end) / 2 * last;
        return a->roi_start * last + line * (a->roi_end - a->roi_start) * last / (a->to - 1);
    }
    return unscaled(a, line + 0.5) - 0.5;
}

static double nearest(enum rcc_nearest_rule rounding, double place)
{
    switch (rounding) {
    case RCC_ROUND_PREFER_FLOOR:
        return ceil(place - 0.5);
    case RCC_ROUND_PREFER_CEIL:
        return floor(place + 0.5);
    case RCC_ROUND_FLOOR:
        return floor(place);
    case RCC_ROUND_CEIL:
        break;
    }
    return ceil(place);
}

static double weight_at(const struct rcc_resize *resize, double distance)
{
    double a = resize->cubic_a, d = fabs(distance);
    if (resize->mode == RCC_RESIZE_LINEAR)
        return fmax(1 - d, 0);
    if (d == 1 || d >= 2)
        return 0;
    return d < 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

static int64_t inside(const struct axis *a, double line)
{
    return (int64_t)fmin(fmax(line, 0), a->from - 1);
}

static struct rcc_resampled_line resample_line(struct rcc_arena *arena, const struct axis *a, int64_t line)
{
    static const double whole = 1;
    const struct rcc_resize *resize = a->resize;
    double place = source_place(a, (double)line), sum = 0;
    struct rcc_resampled_line out = {{inside(a, nearest(resize->rounding, place)), 1},
                                     &whole,
                                     resize->coordinates == RCC_TF_CROP_AND_RESIZE &&
                                         !(place >= 0 && place <= a->from - 1)};
    if (resize->mode == RCC_RESIZE_NEAREST || out.is_outside)
        return out;
    double widening = resize->antialias ? fmax(1 / a->scale, 1) : 1;
    double reach = (resize->mode == RCC_RESIZE_LINEAR ? 1 : 2) * widening;
    int64_t first = inside(a, ceil(place - reach)), count = inside(a, floor(place + reach)) - first + 1;
    double *weights = RCC_NEW_ARRAY(arena, double, count);
    for (int64_t at = (int64_t)ceil(place - reach); (double)at <= place + reach; at++) {
        if (resize->exclude_outside && inside(a, (double)at) != at)
            continue;
        double weight = weight_at(resize, ((double)at - place) / widening);
        weights[inside(a, (double)at) - first] += weight;
        sum += weight;
    }
    if (sum == 0)
        return out;
    for (int64_t i = 0; i < count; i++)
        weights[i] /= sum;
    for (; count > 1 && weights[0] == 0; first++, count--)
        weights++;
    while (count > 1 && weights[count - 1] == 0)
        count--;
    return (struct rcc_resampled_line){{first, count}, weights, false};
}

const struct rcc_resampled_line *rcc_resample(struct rcc_arena *arena, const struct rcc_node *node,
                                              enum rcc_map_axis axis)
{
    const struct rcc_resize *resize = &node->attrs.resize;
    struct axis a = {resize,
                     (double)node->inputs[0]->shape.dims[2 + axis],
                     (double)resize->size[axis],
                     resize->scale[axis],
                     resize->roi[axis],
                     resize->roi[RCC_MAP_AXES + axis]};
    if (a.scale == 0)
        a.scale = a.to / a.from;
    struct rcc_resampled_line *lines = RCC_NEW_ARRAY(arena, struct rcc_resampled_line, resize->size[axis]);
    for (int64_t line = 0; line < resize->size[axis]; line++)
        lines[line] = resample_line(arena, &a, line);
    return lines;
}

double rcc_resize_gain(struct rcc_arena *arena, const struct rcc_node *node)
{
    double gain = 1;
    for (int axis = 0; node->attrs.resize.mode == RCC_RESIZE_CUBIC && axis < RCC_MAP_AXES; axis++) {
        const struct rcc_resampled_line *lines = rcc_resample(arena, node, axis);
        double most = 1;
        for (int64_t line = 0; line < node->shape.dims[2 + axis]; line++) {
            double sum = 0;
            for (int64_t i = 0; i < lines[line].lines.count; i++)
                sum += fabs(lines[line].weights[i]);
            most = fmax(most, sum);
        }
        gain *= most;
    }
    return gain;
}

int64_t rcc_resize_repeats(struct rcc_arena *arena, const struct rcc_node *node)
{
    const int64_t *from = node->inputs[0]->shape.dims + 2, *to = node->shape.dims + 2;
    int64_t factor = to[RCC_Y] / from[RCC_Y];
    for (enum rcc_map_axis axis = RCC_Y; axis < RCC_MAP_AXES; axis++) {
        if (to[axis] != factor * from[axis])
            return 0;
        const struct rcc_resampled_line *lines = rcc_resample(arena, node, axis);
        for (int64_t i = 0; i < to[axis]; i++)
            if (lines[i].lines.first != i / factor || lines[i].lines.count != 1 || lines[i].is_outside)
                return 0;
    }
    return factor;
}
