/* Averages, and scales and offsets for each channel, as depthwise convolutions. Those share a job with their
 * neighbours and take a ReLU, which neither the PPU nor a standalone task for each channel does. */
#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "ir/schedule/maps.h"

/* Boards have run these two windows, so a smaller one is filled up with zero weights. */
enum { SMALL_SIDE = 3, LARGE_SIDE = 5 };

/* A zero weight would turn an infinity beside the window into a NaN. In an f32 map that is an overflow
 * anyway. */
static bool suits_filters(const struct rcc_lowering *l, const struct rcc_node *x)
{
    return l->search->optimise && l->placements[x->id].is_map && x->dtype != RCC_I8 &&
           (x->dtype == RCC_F32 || isfinite(l->extents[x->id].most));
}

static struct rcc_geometry grown_layer(const struct rcc_shape *in, const struct rcc_window *window)
{
    const int64_t *dims = in->dims;
    struct rcc_geometry layer = {
        dims[RCC_HEIGHT_AXIS], dims[RCC_WIDTH_AXIS], dims[RCC_CHANNEL_AXIS], dims[RCC_CHANNEL_AXIS], *window,
        .depthwise = true};
    int64_t longest = rcc_max(window->size[RCC_Y], window->size[RCC_X]);
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        layer.window.size[axis] = longest <= SMALL_SIDE ? SMALL_SIDE : rcc_max(longest, LARGE_SIDE);
        layer.window.pad[RCC_MAP_AXES + axis] += layer.window.size[axis] - window->size[axis];
    }
    return layer;
}

static bool is_covered(const struct rcc_lowering *l, const struct rcc_shape *in,
                       const struct rcc_window *window)
{
    struct rcc_geometry layer = grown_layer(in, window);
    return rcc_conv_is_covered(&layer, RCC_F16, l->search->allowed_recipes);
}

/* Each tap of the window has the weight `factor`, times its channel's scale if there are scales. */
static struct rcc_view filter(struct rcc_lowering *l, const struct rcc_view *x,
                              const struct rcc_window *window, double factor, const float *scales,
                              float *offsets)
{
    struct rcc_geometry layer = grown_layer(&x->shape, window);
    int64_t side = layer.window.size[RCC_X], taps = side * side;
    float *weights = RCC_NEW_ARRAY(&l->ctx->arena, float, layer.channels *taps);
    for (int64_t i = 0; i < layer.channels * taps; i++)
        if (i % taps / side < window->size[RCC_Y] && i % side < window->size[RCC_X])
            weights[i] = (float)factor * (scales ? scales[i / taps] : 1);
    struct rcc_shape shape = {RCC_MAP_RANK, {layer.channels, 1, side, side}}, list = {1, {layer.channels}};
    return rcc_convolve_map(l, x, &layer, rcc_constant_of_floats(l, &shape, weights),
                            offsets ? rcc_constant_of_floats(l, &list, offsets) : NULL);
}

struct rcc_view rcc_try_average_by_filters(struct rcc_lowering *l)
{
    const struct rcc_window *window = &l->node->attrs.window;
    struct rcc_view x = rcc_operand_value(l, 0);
    if (l->node->op != RCC_OP_AVG_POOL || l->placements[l->node->id].stays_fp32 ||
        !suits_filters(l, l->node->inputs[0]) || !is_covered(l, &x.shape, window))
        return (struct rcc_view){0};
    return filter(l, &x, window, 1.0 / (double)rcc_window_taps(window), NULL, NULL);
}

/* The next step towards the mean of a map: all of a small one, otherwise pairs of lines. */
static struct rcc_window step_to_mean(const struct rcc_shape *in)
{
    const int64_t *sides = in->dims + RCC_HEIGHT_AXIS;
    bool is_small = rcc_max(sides[RCC_Y], sides[RCC_X]) <= LARGE_SIDE;
    struct rcc_window window = RCC_UNIT_WINDOW;
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        window.size[axis] = is_small ? sides[axis] : rcc_min(sides[axis], 2);
        window.stride[axis] = is_small ? 1 : 2;
        window.pad[RCC_MAP_AXES + axis] = sides[axis] % window.size[axis];
    }
    return window;
}

static int64_t pixels_in(const struct rcc_shape *shape)
{
    return shape->dims[RCC_HEIGHT_AXIS] * shape->dims[RCC_WIDTH_AXIS];
}

static struct rcc_view mean_of(struct rcc_lowering *l, struct rcc_view x)
{
    for (double divisor = (double)pixels_in(&x.shape); pixels_in(&x.shape) > 1;) {
        struct rcc_window window = step_to_mean(&x.shape);
        double share = window.stride[RCC_X] == 1 ? divisor : (double)rcc_window_taps(&window);
        x = filter(l, &x, &window, 1 / share, NULL, NULL);
        divisor /= share;
    }
    return rcc_reshaped(l, &x, &l->node->shape);
}

static bool is_private(const struct rcc_lowering *l, const struct rcc_node *node, enum rcc_op op)
{
    const struct rcc_placement *placement = &l->placements[node->id];
    return node->op == op && placement->user_count == 1 && !placement->host_reason && !placement->curve &&
           !placement->is_absorbed;
}

/* Squeeze-and-excite spells the mean of each channel as a pool, over a reshape, or an axis at a time. */
static const struct rcc_node *averaged_map(const struct rcc_lowering *l, const struct rcc_node *node)
{
    const struct rcc_node *operand = node->inputs[0];
    if (node->op == RCC_OP_AVG_POOL) {
        const struct rcc_window *window = &node->attrs.window;
        bool is_whole = !window->pad[RCC_TOP] && !window->pad[RCC_LEFT] && pixels_in(&node->shape) == 1 &&
                        !memcmp(window->size, operand->shape.dims + RCC_HEIGHT_AXIS, sizeof window->size);
        return is_whole ? operand : NULL;
    }
    if (node->op != RCC_OP_REDUCE_MEAN || node->attrs.axis != RCC_HEIGHT_AXIS)
        return NULL;
    bool ends_the_axes = is_private(l, operand, RCC_OP_REDUCE_MEAN) && operand->attrs.axis == RCC_WIDTH_AXIS;
    const struct rcc_node *map =
        ends_the_axes || operand->op == RCC_OP_RESHAPE ? operand->inputs[0] : operand;
    const int64_t *dims = map->shape.dims;
    return map->shape.rank == RCC_MAP_RANK && node->shape.dims[0] == dims[0] &&
                   node->shape.dims[1] == dims[1] && rcc_shape_elements(&node->shape) == dims[0] * dims[1]
               ? map
               : NULL;
}

static void place_mean(struct rcc_lowering *l, const struct rcc_node *node)
{
    struct rcc_placement *placement = &l->placements[node->id];
    const struct rcc_node *map = placement->feeds_maps ? averaged_map(l, node) : NULL;
    if (!map || !suits_filters(l, map))
        return;
    struct rcc_window window = step_to_mean(&map->shape);
    if (!is_covered(l, &map->shape, &window))
        return;
    placement->filters = (struct rcc_channel_work){.map = map, .takes_mean = true};
    if (node->inputs[0] != map && node->inputs[0]->op == RCC_OP_REDUCE_MEAN)
        l->placements[node->inputs[0]->id].is_absorbed = true;
}

/* The operand of `op` that is a constant with a value for each channel, or -1. */
static int channel_operand(const struct rcc_node *node, enum rcc_op op)
{
    for (int j = 0; node->op == op && j < 2; j++) {
        const struct rcc_shape *shape = &node->inputs[j]->shape;
        int64_t channels = node->shape.dims[RCC_CHANNEL_AXIS];
        if (node->inputs[j]->constant && channels > 1 && rcc_last_dim(shape, 3) == channels &&
            rcc_shape_elements(shape) == channels)
            return j;
    }
    return -1;
}

static float *values_of(struct rcc_lowering *l, const struct rcc_node *constant)
{
    int64_t count = rcc_shape_elements(&constant->shape);
    float *values = RCC_NEW_ARRAY(&l->ctx->arena, float, count);
    rcc_constant_read_floats(constant->constant, 0, 1, count, values);
    return values;
}

static bool can_scale(const struct rcc_lowering *l, const struct rcc_node *x)
{
    return suits_filters(l, x) && is_covered(l, &x->shape, &(struct rcc_window)RCC_UNIT_WINDOW);
}

/* The operand that a product, a sum or a difference takes for each channel, or -1. */
static int affine_operand(const struct rcc_node *node)
{
    bool is_affine = node->op == RCC_OP_MUL || node->op == RCC_OP_ADD || node->op == RCC_OP_SUB;
    return is_affine ? channel_operand(node, node->op) : -1;
}

/* Makes `work` start one op earlier. */
static void take_in(struct rcc_lowering *l, struct rcc_channel_work *work)
{
    const struct rcc_node *node = work->map;
    int operand = affine_operand(node);
    const float *values = values_of(l, node->inputs[operand]);
    for (int64_t i = 0; i < node->shape.dims[RCC_CHANNEL_AXIS]; i++) {
        float term = work->scales[i] * values[i];
        if (node->op == RCC_OP_MUL)
            work->scales[i] = term;
        else
            work->offsets[i] += node->op == RCC_OP_SUB && operand ? -term : term;
        if (node->op == RCC_OP_SUB && !operand)
            work->scales[i] = -work->scales[i];
    }
    work->map = node->inputs[!operand];
}

/* A batch norm that no convolution could take is a difference, a product and a sum. Two products stay apart,
 * as together they might not fit fp16. */
static void place_affine(struct rcc_lowering *l, const struct rcc_node *node)
{
    int operand = affine_operand(node);
    if (operand < 0 || !can_scale(l, node->inputs[!operand]))
        return;
    int64_t channels = node->shape.dims[RCC_CHANNEL_AXIS];
    struct rcc_channel_work work = {.map = node,
                                    .scales = RCC_NEW_ARRAY(&l->ctx->arena, float, channels),
                                    .offsets = RCC_NEW_ARRAY(&l->ctx->arena, float, channels)};
    for (int64_t i = 0; i < channels; i++)
        work.scales[i] = 1;
    for (int products = node->op == RCC_OP_MUL;;) {
        take_in(l, &work);
        const struct rcc_node *next = work.map;
        products += next->op == RCC_OP_MUL;
        operand = affine_operand(next);
        if (operand < 0 || products > 1 || !is_private(l, next, next->op) ||
            !can_scale(l, next->inputs[!operand]))
            break;
        l->placements[next->id].is_absorbed = true;
    }
    l->placements[node->id].filters = work;
}

/* With no slope above 1, relu(x) + min(x, 0) * slopes is the larger of x and x * slopes. */
static void place_prelu(struct rcc_lowering *l, const struct rcc_node *sum, int side)
{
    const struct rcc_node *above = sum->inputs[side], *below = sum->inputs[!side];
    int slope = is_private(l, below, RCC_OP_MUL) ? channel_operand(below, RCC_OP_MUL) : -1;
    if (slope < 0 || !is_private(l, above, RCC_OP_RELU))
        return;
    const struct rcc_node *x = above->inputs[0], *negative = below->inputs[!slope];
    double bound;
    if (!is_private(l, negative, RCC_OP_MIN) || negative->inputs[0] != x ||
        !rcc_node_number(negative->inputs[1], &bound) || bound != 0 || !can_scale(l, x))
        return;
    float *slopes = values_of(l, below->inputs[slope]);
    for (int64_t i = 0; i < x->shape.dims[RCC_CHANNEL_AXIS]; i++)
        if (!(slopes[i] <= 1))
            return;
    l->placements[sum->id].filters =
        (struct rcc_channel_work){.map = x, .scales = slopes, .keeps_larger = true};
    l->placements[above->id].is_absorbed = l->placements[below->id].is_absorbed = true;
    l->placements[negative->id].is_absorbed = true;
}

void rcc_place_channel_filters(struct rcc_lowering *l)
{
    for (size_t i = l->graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        const struct rcc_placement *placement = &l->placements[i];
        if (!placement->is_live || placement->is_absorbed || placement->host_reason || placement->curve)
            continue;
        if (node->op == RCC_OP_AVG_POOL || node->op == RCC_OP_REDUCE_MEAN)
            place_mean(l, node);
        else if (placement->is_map)
            place_affine(l, node);
        for (int side = 0; placement->is_map && node->op == RCC_OP_ADD && side < 2; side++)
            place_prelu(l, node, side);
    }
}

struct rcc_view rcc_lower_channel_filters(struct rcc_lowering *l)
{
    const struct rcc_channel_work *work = &l->placements[l->node->id].filters;
    const struct rcc_view *x = &l->values[work->map->id];
    if (work->takes_mean)
        return mean_of(l, *x);
    struct rcc_view y = filter(l, x, &(struct rcc_window)RCC_UNIT_WINDOW, 1, work->scales, work->offsets);
    return work->keeps_larger ? rcc_stream_maps(l, &y, x, &(struct rcc_epilogue){.combine = RCC_MAX_X}) : y;
}
