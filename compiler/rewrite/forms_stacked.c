/* Forms in which the host stacks shifted copies of the input as channels, so that the window shrinks. With
 * every tap stacked, a matmul is left. */
#include "compiler/rewrite/forms_builder.h"
#include "ir/schedule/task.h"

/* Along one axis, line i of copy j is the input's line first + i * step + j * shift. */
struct stacking {
    int64_t first, step, shift, lines, copies;
    /* The window that is left. Its tap t, in copy j, is the old tap first_tap + t * tap_step + j * tap_shift.
     */
    int64_t size, stride, dilation, before, after;
    int64_t first_tap, tap_step, tap_shift;
};

static struct stacking unchanged(const struct rcc_conv_layer *layer, enum rcc_map_axis axis)
{
    const struct rcc_window *w = &layer->window;
    return (struct stacking){.step = 1,
                             .lines = rcc_lines_of(layer->x, axis),
                             .copies = 1,
                             .size = w->size[axis],
                             .stride = w->stride[axis],
                             .dilation = w->dilation[axis],
                             .before = w->pad[axis],
                             .after = w->pad[RCC_MAP_AXES + axis],
                             .tap_step = 1};
}

/* A copy for each run of `size` taps. The host pads. */
static struct stacking in_runs(const struct rcc_conv_layer *layer, enum rcc_map_axis axis, int64_t size)
{
    const struct rcc_window *w = &layer->window;
    int64_t step = size == 1 ? w->stride[axis] : 1, stride = w->stride[axis] / step;
    return (struct stacking){.first = -w->pad[axis],
                             .step = step,
                             .shift = size * w->dilation[axis],
                             .lines = (rcc_result_lines(layer, axis) - 1) * stride +
                                      (size - 1) * w->dilation[axis] + 1,
                             .copies = rcc_ceil_div(w->size[axis], size),
                             .size = size,
                             .stride = stride,
                             .dilation = size == 1 ? 1 : w->dilation[axis],
                             .tap_step = 1,
                             .tap_shift = size};
}

/* A copy for each phase of the stride, which is "space to depth". Zero taps in front make the padding whole
 * lines of the copies, so that the NPU still pads. */
static struct stacking in_phases(const struct rcc_conv_layer *layer, enum rcc_map_axis axis)
{
    const struct rcc_window *w = &layer->window;
    int64_t stride = w->stride[axis], before = rcc_ceil_div(w->pad[axis], stride);
    int64_t lead = before * stride - w->pad[axis], size = rcc_ceil_div(lead + w->size[axis], stride);
    int64_t reach = rcc_result_lines(layer, axis) - 1 + size - before;
    int64_t lines = rcc_min(reach, rcc_ceil_div(rcc_lines_of(layer->x, axis), stride));
    return (struct stacking){.step = stride,
                             .shift = 1,
                             .lines = lines,
                             .copies = stride,
                             .size = size,
                             .stride = 1,
                             .dilation = 1,
                             .before = before,
                             .after = reach - lines,
                             .first_tap = -lead,
                             .tap_step = stride,
                             .tap_shift = 1};
}

/* It has no lines if the variant does not apply. */
static struct stacking stacking_for(const struct rcc_conv_layer *layer, enum rcc_map_axis axis, int variant)
{
    enum { UNCHANGED, PHASES, PADDED, FIRST_RUN };
    static const int64_t runs[RCC_STACKINGS - FIRST_RUN] = {1, 3, 5, 7, 11};
    const struct rcc_window *w = &layer->window;
    if (variant == UNCHANGED)
        return unchanged(layer, axis);
    if (variant == PHASES && w->stride[axis] > 1 && w->dilation[axis] == 1)
        return in_phases(layer, axis);
    if (variant == PADDED && (rcc_padded_lines(w, axis, 0) || (w->size[axis] == 1 && w->stride[axis] > 1)))
        return in_runs(layer, axis, w->size[axis]);
    if (variant >= FIRST_RUN && runs[variant - FIRST_RUN] < w->size[axis])
        return in_runs(layer, axis, runs[variant - FIRST_RUN]);
    return (struct stacking){0};
}

/* The axes of a stacked input. An order gives the place of each, which decides how the host's copies lie. */
enum { IMAGES, GROUPS, CHANNELS, LINES, COPIES = LINES + RCC_MAP_AXES, AXES = COPIES + RCC_MAP_AXES };
typedef int axis_order[AXES];
static const axis_order as_planes = {0, 1, 4, 5, 6, 2, 3}, as_pixels = {0, 1, 6, 2, 3, 4, 5},
                        as_filters = {0, 1, 4, 2, 3, 5, 6};

static struct rcc_node *reordered(struct rcc_former *f, struct rcc_node *x, const int *from, const int *to)
{
    int perm[RCC_MAX_RANK] = {0};
    for (int axis = 0; axis < AXES; axis++)
        perm[to[axis]] = from[axis];
    return rcc_form_transpose(f, x, perm);
}

static bool is_view(const struct stacking *s)
{
    return s->copies == 1 || (s->shift == 1 && s->copies == s->step);
}

/* Copies that do not overlap are a reshape. */
static struct rcc_node *split_lines(struct rcc_former *f, struct rcc_node *x, const int *order,
                                    enum rcc_map_axis axis, int64_t copies)
{
    static const axis_order side_by_side = {0, 1, 2, 3, 5, 4, 6};
    x = reordered(f, x, order, side_by_side);
    if (!x)
        return NULL;
    struct rcc_shape shape = x->shape;
    shape.dims[side_by_side[LINES + axis]] /= copies;
    shape.dims[side_by_side[COPIES + axis]] = copies;
    return reordered(f, rcc_form_reshape(f, x, shape), side_by_side, order);
}

static struct rcc_node *stack_axis(struct rcc_former *f, struct rcc_node *x, const int *order,
                                   enum rcc_map_axis axis, const struct stacking *s)
{
    if (s->copies > 1 && is_view(s))
        return split_lines(f, x, order, axis, s->copies);
    if (s->copies > RCC_MAX_NODES) {
        rcc_error(f->trial ? f->trial_ctx : f->r->ctx, f->r->node->loc,
                  "the window of '%s' has more than %d taps in a line", f->r->node->name, RCC_MAX_NODES);
        return NULL;
    }
    struct rcc_node **copies = RCC_NEW_ARRAY(&f->trial_ctx->arena, struct rcc_node *, s->copies);
    for (int64_t j = 0; j < s->copies; j++)
        copies[j] =
            rcc_form_slice(f, x, order[LINES + axis], (struct rcc_range){j * s->shift, s->lines}, s->step);
    if (s->copies > 1 && x) /* each copy is a pass */
        f->us +=
            (double)s->copies * f->rules->prices.host_pass(f->rules->prices.model, f->dtype,
                                                           rcc_shape_elements(&x->shape) /
                                                               x->shape.dims[order[LINES + axis]] * s->lines);
    return rcc_form_concat(f, copies, s->copies, order[COPIES + axis]);
}

static struct rcc_node *stack(struct rcc_former *f, const struct rcc_conv_layer *layer,
                              const struct stacking *axes, const int *order)
{
    static const axis_order as_given = {0, 1, 2, 3, 4, 5, 6};
    const struct rcc_form_prices *prices = &f->rules->prices;
    const int64_t *dims = layer->x->shape.dims;
    struct rcc_shape apart = {AXES,
                              {dims[0], layer->groups, dims[1] / layer->groups, dims[2], dims[3], 1, 1}};
    if (!layer->is_on_host)
        f->us += prices->barrier + prices->sync(prices->model, f->dtype, rcc_shape_elements(&apart));
    struct rcc_node *x = reordered(f, rcc_form_reshape(f, layer->x, apart), as_given, order);
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        const struct stacking *s = &axes[axis];
        struct rcc_range read = {s->first, (s->lines - 1) * s->step + (s->copies - 1) * s->shift + 1};
        x = rcc_form_padded(f, x, order[LINES + axis], read);
        if (x && x->op == RCC_OP_CONCAT)
            f->us += prices->host_pass(prices->model, f->dtype, rcc_shape_elements(&x->shape));
    }
    return stack_axis(f, stack_axis(f, x, order, RCC_X, &axes[RCC_X]), order, RCC_Y, &axes[RCC_Y]);
}

struct stacked_weights {
    const struct rcc_conv_layer *layer;
    const struct stacking *axes;
};

/* The new channels of a group are [copy along y][copy along x][channel]. */
static int64_t pick_stacked(const void *state, const int64_t *at)
{
    const struct stacked_weights *w = state;
    int64_t channels = rcc_channels_of(w->layer->weights), copy = at[1] / channels, taps[RCC_MAP_AXES];
    int64_t copies[] = {copy / w->axes[RCC_X].copies, copy % w->axes[RCC_X].copies};
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        const struct stacking *s = &w->axes[axis];
        taps[axis] = s->first_tap + at[RCC_FIRST_MAP_AXIS + axis] * s->tap_step + copies[axis] * s->tap_shift;
        if (taps[axis] < 0 || taps[axis] >= w->layer->window.size[axis])
            return -1;
    }
    return rcc_place_in(w->layer->weights, at[0], at[1] % channels, taps[RCC_Y], taps[RCC_X]);
}

static struct rcc_node *stack_weights(struct rcc_former *f, const struct rcc_conv_layer *layer,
                                      const struct stacking *axes)
{
    int64_t copies = axes[RCC_Y].copies * axes[RCC_X].copies;
    struct rcc_shape shape = {4,
                              {rcc_filters_of(layer), copies * rcc_channels_of(layer->weights),
                               axes[RCC_Y].size, axes[RCC_X].size}};
    return copies == 1
               ? layer->weights
               : rcc_form_filters(f, layer, shape, pick_stacked, &(struct stacked_weights){layer, axes});
}

/* The host copies fastest along the longest runs. */
static const int *order_by_tap(const struct rcc_conv_layer *layer)
{
    return rcc_channels_of(layer->weights) >= rcc_lanes(RCC_F16) ? as_pixels : as_planes;
}

/* A variant is a stacking for each axis. */
struct rcc_node *rcc_with_stacked_taps(struct rcc_former *f, const struct rcc_conv_layer *layer, int variant)
{
    struct stacking axes[] = {stacking_for(layer, RCC_Y, variant / RCC_STACKINGS),
                              stacking_for(layer, RCC_X, variant % RCC_STACKINGS)};
    if (layer->is_arranged || !variant || axes[RCC_Y].lines < 1 || axes[RCC_X].lines < 1)
        return NULL;
    static const axis_order as_map = {0, 3, 6, 1, 2, 4, 5};
    const int *order = order_by_tap(layer);
    struct rcc_conv_layer stacked = *layer;
    stacked.is_on_host = stacked.is_arranged = true;
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        stacked.window.size[axis] = axes[axis].size;
        stacked.window.stride[axis] = axes[axis].stride;
        stacked.window.dilation[axis] = axes[axis].dilation;
        stacked.window.pad[axis] = axes[axis].before;
        stacked.window.pad[RCC_MAP_AXES + axis] = axes[axis].after;
    }
    struct rcc_shape pixels = {
        4, {layer->x->shape.dims[RCC_IMAGE_AXIS], axes[RCC_Y].lines, axes[RCC_X].lines, -1}};
    struct rcc_node *x = reordered(f, stack(f, layer, axes, order), order, as_map);
    stacked.x = rcc_form_transpose(f, rcc_form_reshape(f, x, pixels), (int[]){0, 3, 1, 2});
    stacked.weights = stack_weights(f, layer, axes);
    return rcc_form_layer(f, &stacked);
}

static void price_matmul(struct rcc_former *f, const struct rcc_conv_layer *layer,
                         const struct rcc_shape *rows)
{
    const struct rcc_form_prices *prices = &f->rules->prices;
    int64_t m = rows->dims[2], k = rcc_round_up(rows->dims[3], RCC_K_BLOCK), batches = rcc_batch_count(rows);
    int64_t results = rows->dims[0] * m * rcc_filters_of(layer);
    struct rcc_geometry product =
        rcc_matmul_geometry(m, k, rcc_round_up(rcc_filters_of(layer) / layer->groups, RCC_K_BLOCK));
    f->us += prices->host_pass(prices->model, f->dtype, batches * m * k) +
             prices->sync(prices->model, f->dtype, batches * m * k) +
             (double)batches * prices->conv(prices->model, f->dtype, &product);
    if (layer->feeds_map)
        f->us += prices->barrier + 2 * prices->sync(prices->model, f->dtype, results) +
                 prices->host_pass(prices->model, f->dtype, results);
}

/* A row for each window, and a batch for each group. This takes any layer. */
struct rcc_node *rcc_as_matmul(struct rcc_former *f, const struct rcc_conv_layer *layer, int variant)
{
    (void)variant;
    struct stacking axes[] = {in_runs(layer, RCC_Y, 1), in_runs(layer, RCC_X, 1)};
    /* Weights stay as they are stored, unless that would scatter the host's copies. */
    bool is_by_tap = layer->weights->constant && !(is_view(&axes[RCC_Y]) && is_view(&axes[RCC_X]));
    static const axis_order as_filter_planes = {0, 1, 2, 5, 6, 3, 4};
    const int *order = is_by_tap ? order_by_tap(layer) : as_filter_planes;
    struct rcc_shape result = rcc_result_shape(layer);
    int64_t filters = rcc_filters_of(layer) / layer->groups, pixels = result.dims[2] * result.dims[3];
    int64_t terms = rcc_channels_of(layer->weights) * rcc_window_taps(&layer->window);
    struct rcc_shape rows = {4, {result.dims[0], layer->groups, pixels, terms}};
    price_matmul(f, layer, &rows);
    if (layer->gains) /* the lowering gathers an int8 layer's windows itself */
        return rcc_form_unchanged(f, layer);

    enum rcc_dtype dtype = layer->x->dtype == layer->weights->dtype ? layer->x->dtype : RCC_F32;
    struct rcc_node *a =
        reordered(f, stack(f, layer, axes, order), order, is_by_tap ? as_pixels : as_filters);
    a = rcc_form_cast(f, rcc_form_reshape(f, a, rows), dtype);
    struct rcc_node *b = is_by_tap ? stack_weights(f, layer, axes) : layer->weights;
    if (layer->groups == 1)
        b = rcc_form_transpose(f, rcc_form_reshape(f, b, (struct rcc_shape){2, {filters, terms}}),
                               (int[]){1, 0});
    else
        b = rcc_form_transpose(f,
                               rcc_form_reshape(f, b, (struct rcc_shape){3, {layer->groups, filters, terms}}),
                               (int[]){0, 2, 1});
    struct rcc_node *y = rcc_form_transpose(f, rcc_form_binary(f, RCC_OP_MATMUL, a, b), (int[]){0, 2, 1, 3});
    y = rcc_form_reshape(f, y, (struct rcc_shape){3, {result.dims[0], pixels, rcc_filters_of(layer)}});
    y = rcc_form_biased(f, y, layer->bias, 2, layer->x->dtype);
    return rcc_form_reshape(f, rcc_form_transpose(f, y, (int[]){0, 2, 1}), result);
}
