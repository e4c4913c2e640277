/* A transposed convolution, over a spread input or as an ordinary one with filters for each phase of the
 * stride, whose results the host interleaves. */
#include "compiler/rewrite/forms_builder.h"
#include "ir/schedule/maps.h"

struct phases {
    const struct rcc_conv_layer *layer;
    const struct rcc_window *window; /* of the ordinary convolution */
};

/* The new filters are [group][phase along y][phase along x][filter]. */
static int64_t pick_phase_weight(const void *state, const int64_t *at)
{
    const struct phases *p = state;
    const struct rcc_window *old = &p->layer->window;
    const struct rcc_node *weights = p->layer->weights;
    int64_t filters = weights->shape.dims[1], rest = at[0] / filters, taps[RCC_MAP_AXES];
    for (int axis = RCC_X; axis >= RCC_Y; rest /= old->stride[axis--]) {
        int64_t lines_back = p->window->size[axis] - 1 - at[RCC_FIRST_MAP_AXIS + axis];
        int64_t reach = rest % old->stride[axis] + lines_back * old->stride[axis];
        taps[axis] = reach / old->dilation[axis];
        if (reach % old->dilation[axis] || taps[axis] >= old->size[axis])
            return -1;
    }
    int64_t channel = rest * (weights->shape.dims[0] / p->layer->groups) + at[1];
    return rcc_place_in(weights, channel, at[0] % filters, taps[RCC_Y], taps[RCC_X]);
}

static int64_t pick_phase_bias(const void *state, const int64_t *at)
{
    const struct rcc_conv_layer *layer = state;
    int64_t filters = layer->weights->shape.dims[1],
            phases = layer->window.stride[RCC_Y] * layer->window.stride[RCC_X];
    return at[0] / (phases * filters) * filters + at[0] % filters;
}

/* With the channels last, the host copies them in runs. */
static struct rcc_node *interleave(struct rcc_former *f, const struct rcc_conv_layer *layer,
                                   struct rcc_node *y)
{
    const int64_t *stride = layer->window.stride;
    if (!y || stride[RCC_Y] * stride[RCC_X] == 1)
        return y;
    const struct rcc_form_prices *prices = &f->rules->prices;
    int64_t elements = rcc_shape_elements(&y->shape);
    f->us += prices->barrier + 2 * prices->sync(prices->model, f->dtype, elements) +
             prices->host_pass(prices->model, f->dtype, elements);
    const int64_t *dims = y->shape.dims;
    struct rcc_shape apart = {7,
                              {dims[0], layer->groups, stride[RCC_Y], stride[RCC_X], -1, dims[2], dims[3]}},
                     pixels = {4, {dims[0], dims[2] * stride[RCC_Y], dims[3] * stride[RCC_X], -1}};
    y = rcc_form_transpose(f, rcc_form_reshape(f, y, apart), (int[]){0, 5, 2, 6, 3, 1, 4});
    return rcc_form_transpose(f, rcc_form_reshape(f, y, pixels), (int[]){0, 3, 1, 2});
}

static struct rcc_node *in_phases(struct rcc_former *f, const struct rcc_conv_layer *layer, int variant)
{
    (void)variant;
    const struct rcc_window *old = &layer->window;
    struct rcc_conv_layer phased = *layer;
    struct rcc_range kept[RCC_MAP_AXES];
    phased.window = (struct rcc_window)RCC_UNIT_WINDOW;
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        int64_t stride = old->stride[axis], size = rcc_ceil_div(rcc_window_extent(old, axis), stride);
        int64_t skipped =
            rcc_min(old->pad[axis] / stride, size - 1); /* lines that `pad` takes in every phase */
        kept[axis] = (struct rcc_range){old->pad[axis] - skipped * stride, rcc_lines_of(f->r->node, axis)};
        int64_t lines = rcc_ceil_div(kept[axis].first + kept[axis].count, stride);
        phased.window.size[axis] = size;
        phased.window.pad[axis] = size - 1 - skipped;
        phased.window.pad[RCC_MAP_AXES + axis] = rcc_max(0, lines + skipped - rcc_lines_of(layer->x, axis));
    }
    int64_t phases = old->stride[RCC_Y] * old->stride[RCC_X], filters;
    if (__builtin_mul_overflow(phases, rcc_channels_of(f->r->node), &filters))
        filters = INT64_MAX; /* refused as too large */
    struct rcc_shape shape = {4,
                              {filters, rcc_channels_of(layer->x) / layer->groups, phased.window.size[RCC_Y],
                               phased.window.size[RCC_X]}};
    phased.feeds_map &= phases == 1;
    phased.weights =
        rcc_form_picked(f, layer->weights, shape, pick_phase_weight, &(struct phases){layer, &phased.window});
    phased.bias = rcc_form_picked(f, layer->bias, (struct rcc_shape){1, {filters}}, pick_phase_bias, layer);
    struct rcc_node *y = interleave(f, layer, rcc_form_layer(f, &phased));
    for (int axis = 0; axis < RCC_MAP_AXES; axis++)
        y = rcc_form_slice(f, y, RCC_FIRST_MAP_AXIS + axis, kept[axis], 1);
    return y;
}

/* Stays on the NPU, but multiplies every zero between the pixels. No board has run it with a bias. */
static struct rcc_node *over_spread_input(struct rcc_former *f, const struct rcc_conv_layer *layer,
                                          int variant)
{
    (void)variant;
    const struct rcc_node *node = f->r->node;
    struct rcc_geometry spread = {rcc_lines_of(layer->x, RCC_Y), rcc_lines_of(layer->x, RCC_X),
                                  rcc_channels_of(layer->x), rcc_channels_of(node), .window = layer->window};
    if (f->needs_matmul || layer->groups > 1 || !layer->feeds_map ||
        !rcc_spread_layer(&spread, node->attrs.output_pad) ||
        !rcc_conv_is_covered(&spread, RCC_F16, f->rules->allowed_recipes))
        return NULL;
    const struct rcc_form_prices *prices = &f->rules->prices;
    f->us += (double)node->shape.dims[RCC_IMAGE_AXIS] * prices->conv(prices->model, f->dtype, &spread) +
             (layer->bias ? prices->add(prices->model, rcc_shape_elements(&node->shape)) : 0);
    struct rcc_node *y = rcc_form_node(f, RCC_OP_CONV_TRANSPOSE,
                                       (struct rcc_node *[]){layer->x, layer->weights}, 2, &node->attrs);
    return rcc_form_biased(f, y, layer->bias, RCC_CHANNEL_AXIS, node->dtype);
}

struct rcc_node *rcc_form_transposed(struct rcc_former *f, const struct rcc_conv_layer *layer)
{
    bool spreads =
        rcc_price_of_form(f, layer, over_spread_input, 0) < rcc_price_of_form(f, layer, in_phases, 0);
    return (spreads ? over_spread_input : in_phases)(f, layer, 0);
}
