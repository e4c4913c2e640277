/* Lowers an int8 convolution whose sums the host reads to a kernel that writes them as an i32 map. */
#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/int_maps.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "ir/schedule/maps.h"

/* What the host adds to each filter's sums: its bias, less what the input's zero point has put into them. */
struct corrections {
    int32_t *values;
    double reach; /* no sum is larger, corrected or not */
};

static struct corrections find_corrections(struct rcc_arena *arena, const struct rcc_int8_product *numbers)
{
    struct corrections c = {RCC_NEW_ARRAY(arena, int32_t, numbers->filters), 0};
    for (int64_t n = 0; n < numbers->filters; n++) {
        int64_t value = numbers->bias ? numbers->bias[n] : 0, most = 0;
        for (const int8_t *w = numbers->weights + n * numbers->depth, *end = w + numbers->depth; w < end;
             w++) {
            value -= (int64_t)numbers->input_zero * *w;
            most += (int64_t)INT8_MIN * (*w < 0 ? *w : -*w);
        }
        c.values[n] = (int32_t)value;
        c.reach = fmax(c.reach, fabs((double)value) + (double)most);
    }
    return c;
}

static bool is_only_scaled(const struct rcc_lowering *l)
{
    for (size_t i = l->node->id + 1; l->placements[l->node->id].user_count == 1 && i < l->graph->nodes.count;
         i++) {
        const struct rcc_node *user = l->graph->nodes.items[i];
        if (l->placements[i].is_live && (user->op == RCC_OP_DEQUANTIZE || user->op == RCC_OP_REQUANTIZE) &&
            user->inputs[0] == l->node)
            return true;
    }
    return false;
}

/* Sums that become floats anyway do so as they are loaded, which is faster, if f32 holds each of them. */
static struct rcc_view corrected(struct rcc_lowering *l, const struct rcc_view *sums, struct corrections c)
{
    struct rcc_tensor tensor = {RCC_I32, {3, {sums->shape.dims[RCC_CHANNEL_AXIS], 1, 1}}, c.values};
    struct rcc_view offsets = rcc_constant_view(l, rcc_constant_of_tensor(&l->ctx->arena, &tensor));
    struct rcc_host_builder b =
        rcc_host_begin(l, &sums->shape, c.reach <= 0x1p24 && is_only_scaled(l) ? RCC_F32 : RCC_I32,
                       "no task adds a bias to sums that stay in i32");
    int loaded = rcc_host_load(&b, sums);
    return rcc_host_result(&b, rcc_host_binary(&b, RCC_HOST_ADD, loaded, rcc_host_load(&b, &offsets)),
                           &sums->shape);
}

/* With zeros for the filters and channels that `layer` has gained. */
static const struct rcc_constant *widened_weights(struct rcc_arena *arena, const struct rcc_geometry *layer,
                                                  const struct rcc_int8_product *numbers)
{
    int64_t depth = layer->channels * rcc_window_taps(&layer->window);
    int8_t *values = RCC_NEW_ARRAY(arena, int8_t, layer->filters * depth);
    for (int64_t n = 0; n < numbers->filters; n++)
        memcpy(values + n * depth, numbers->weights + n * numbers->depth, (size_t)numbers->depth);
    struct rcc_shape shape = {
        RCC_MAP_RANK,
        {layer->filters, layer->channels, layer->window.size[RCC_Y], layer->window.size[RCC_X]}};
    return rcc_constant_of_tensor(arena, &(struct rcc_tensor){RCC_I8, shape, values});
}

/* The added channels meet zero weights, so any bytes serve that have been written: here the first surface's.
 */
static struct rcc_view widened_features(struct rcc_lowering *l, int64_t channels)
{
    struct rcc_view x = rcc_operand_value(l, 0), map = rcc_as_map(l, &x, RCC_I8);
    struct rcc_view parts[] = {rcc_whole_surfaces(map),
                               rcc_view_slice(&map, RCC_CHANNEL_AXIS, 0, rcc_lanes(RCC_I8), 1)};
    if (map.shape.dims[RCC_CHANNEL_AXIS] == channels)
        return map;
    if (parts[0].shape.dims[RCC_CHANNEL_AXIS] == channels)
        return parts[0];
    parts[1].step[RCC_CHANNEL_AXIS] = parts[0].step[RCC_CHANNEL_AXIS];
    return rcc_join_maps(l, parts, RCC_COUNT(parts), RCC_I8);
}

static bool is_covered(const struct rcc_lowering *l, const struct rcc_geometry *layer,
                       const struct rcc_epilogue *epilogue)
{
    return rcc_conv_kind_is_covered(layer, &(struct rcc_conv_kind){RCC_I8, RCC_I32, RCC_CUBE, *epilogue},
                                    l->search->allowed_recipes);
}

struct rcc_view rcc_lower_int_sums(struct rcc_lowering *l)
{
    struct rcc_arena *arena = &l->ctx->arena;
    struct rcc_int8_product numbers = {0};
    struct rcc_geometry layer = rcc_layer_of(l->node);
    if (layer.depthwise || !rcc_read_filters(arena, l->node, &numbers) || numbers.weight_zeros)
        return rcc_lower_offset_product(l);
    bool is_padded = rcc_padded_lines(&layer.window, RCC_Y, 0) || rcc_padded_lines(&layer.window, RCC_X, 0);
    struct rcc_epilogue epilogue = {.requant.input_zero = is_padded ? numbers.input_zero : 0};
    /* Boards have written sums only for whole groups of filters, and whole blocks of channels. */
    layer.filters = numbers.written_filters;
    if (!is_covered(l, &layer, &epilogue))
        layer.channels = rcc_round_up(layer.channels, RCC_K_BLOCK);
    struct corrections corrections = find_corrections(arena, &numbers);
    if (corrections.reach > INT32_MAX || !is_covered(l, &layer, &epilogue))
        return rcc_lower_offset_product(l);
    struct rcc_view features = widened_features(l, layer.channels);
    struct rcc_kernel *kernel =
        rcc_new_convolution(l, &features, &layer, widened_weights(arena, &layer, &numbers), RCC_I32);
    kernel->epilogue = epilogue;
    rcc_count_npu_macs(l, l->node);
    struct rcc_view all = rcc_map_planes(&kernel->c),
                    sums = rcc_view_slice(&all, RCC_CHANNEL_AXIS, 0, numbers.filters, 1);
    return numbers.bias || numbers.input_zero ? corrected(l, &sums, corrections) : sums;
}
