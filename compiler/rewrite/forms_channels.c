/* Forms that take a layer's channels in parts. A range of a map's surfaces is an address, so nothing moves.
 */
#include "compiler/rewrite/forms_builder.h"
#include "ir/schedule/task.h"

struct diagonal {
    const struct rcc_node *weights;
    int64_t first_filter, filters; /* of the slice, and in each group */
};

static int64_t pick_diagonal(const void *state, const int64_t *at)
{
    const struct diagonal *d = state;
    int64_t channels = rcc_channels_of(d->weights), channel = at[1] - at[0] / d->filters * channels;
    if (channel < 0 || channel >= channels)
        return -1;
    return rcc_place_in(d->weights, d->first_filter + at[0], channel, at[2], at[3]);
}

static struct rcc_node *convolve_slice(struct rcc_former *f, const struct rcc_conv_layer *layer,
                                       struct rcc_range groups)
{
    int64_t channels = rcc_channels_of(layer->weights), filters = rcc_filters_of(layer) / layer->groups;
    struct rcc_range read = {groups.first * channels, groups.count * channels},
                     written = {groups.first * filters, groups.count * filters};
    struct rcc_shape shape = {
        4, {written.count, read.count, layer->window.size[RCC_Y], layer->window.size[RCC_X]}};
    struct rcc_conv_layer slice = *layer;
    slice.groups = 1;
    slice.is_arranged = true;
    slice.x = rcc_form_slice(f, layer->x, RCC_CHANNEL_AXIS, read, 1);
    slice.weight_zeros = rcc_form_part(f, layer->weight_zeros, 0, written);
    slice.gains = rcc_form_part(f, layer->gains, 0, written);
    slice.weights = rcc_form_filters(f, &slice, shape, pick_diagonal,
                                     &(struct diagonal){layer->weights, written.first, filters});
    slice.bias = rcc_form_part(f, layer->bias, 0, written);
    return rcc_form_layer(f, &slice);
}

/* Groups share a direct convolution, with zeros off the diagonal blocks of its weights. Each such slice reads
 * whole surfaces, and writes whole groups of filters. */
struct rcc_node *rcc_in_slices(struct rcc_former *f, const struct rcc_conv_layer *layer, int variant)
{
    int64_t channels = rcc_channels_of(layer->weights), filters = rcc_filters_of(layer) / layer->groups,
            each = 1;
    while (each * channels % rcc_lanes(f->dtype) || each * filters % rcc_filter_group(f->dtype))
        each *= 2;
    each <<= variant;
    if (layer->groups == 1 || (variant && each >= 2 * layer->groups))
        return NULL;
    int64_t count = rcc_ceil_div(layer->groups, each);
    struct rcc_node **slices = RCC_NEW_ARRAY(&f->trial_ctx->arena, struct rcc_node *, count);
    for (int64_t i = 0; i < count; i++)
        slices[i] =
            convolve_slice(f, layer, (struct rcc_range){i * each, rcc_min(each, layer->groups - i * each)});
    return rcc_form_concat(f, slices, count, RCC_CHANNEL_AXIS);
}

/* For more channels than the banks hold: the sum of two convolutions, each of about half. A half may
 * overflow where the whole does not. Only f32 layers are guarded against that, so an f16 one takes the
 * matmul. */
struct rcc_node *rcc_in_halves(struct rcc_former *f, const struct rcc_conv_layer *layer, int variant)
{
    (void)variant;
    int64_t channels = rcc_channels_of(layer->x),
            first = rcc_round_up(rcc_ceil_div(channels, 2), RCC_K_BLOCK);
    if (layer->groups > 1 || first >= channels || f->r->node->dtype != RCC_F32)
        return NULL;
    struct rcc_range ranges[] = {{0, first}, {first, channels - first}};
    struct rcc_node *sums[2];
    for (int i = 0; i < 2; i++) {
        struct rcc_conv_layer half = *layer;
        half.x = rcc_form_slice(f, layer->x, RCC_CHANNEL_AXIS, ranges[i], 1);
        half.weights = rcc_form_part(f, layer->weights, RCC_CHANNEL_AXIS, ranges[i]);
        half.bias = i ? NULL : layer->bias;
        half.feeds_map = half.is_arranged = true;
        sums[i] = rcc_form_layer(f, &half);
    }
    struct rcc_shape shape = rcc_result_shape(layer);
    f->us += f->rules->prices.add(f->rules->prices.model, rcc_shape_elements(&shape));
    return rcc_form_binary(f, RCC_OP_ADD, sums[0], sums[1]);
}
