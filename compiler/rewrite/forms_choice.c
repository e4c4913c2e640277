/* Finds the cheapest form of a convolution. A form leaves simpler layers, whose forms are found in turn. */
#include <math.h>

#include "compiler/rewrite/forms_builder.h"
#include "ir/base/inner_ctx.h"
#include "ir/schedule/maps.h"

static struct rcc_geometry geometry_of(const struct rcc_conv_layer *layer)
{
    return (struct rcc_geometry){rcc_lines_of(layer->x, RCC_Y),
                                 rcc_lines_of(layer->x, RCC_X),
                                 rcc_channels_of(layer->x),
                                 rcc_filters_of(layer),
                                 layer->window,
                                 .depthwise = layer->groups > 1};
}

static bool is_covered(const struct rcc_former *f, const struct rcc_conv_layer *layer)
{
    struct rcc_geometry geometry = geometry_of(layer);
    return (layer->groups == 1 || layer->groups == geometry.channels) &&
           rcc_conv_is_covered(&geometry, f->dtype, f->rules->allowed_recipes);
}

/* What the host writes for a map that it fills. */
static int64_t stored_elements(const struct rcc_former *f, const struct rcc_geometry *g)
{
    struct rcc_conv_kind packed = {f->dtype, f->dtype, RCC_PIXELS, {.requant.input_zero = (int32_t)f->zero}};
    bool is_packed = rcc_conv_kind_is_covered(g, &packed, f->rules->allowed_recipes);
    return rcc_input_pixels(g) * rcc_round_up(g->channels, is_packed ? 1 : rcc_lanes(f->dtype));
}

struct rcc_node *rcc_form_unchanged(struct rcc_former *f, const struct rcc_conv_layer *layer)
{
    struct rcc_node *operands[] = {layer->x, layer->weights, layer->bias, layer->weight_zeros};
    struct rcc_node *sums =
        rcc_form_node(f, RCC_OP_CONV, operands,
                      layer->weight_zeros ? 4
                      : layer->bias       ? 3
                                          : 2,
                      &(struct rcc_attrs){.window = layer->window, .groups = layer->groups, .zero = f->zero});
    return layer->gains ? rcc_form_node(f, RCC_OP_REQUANTIZE, (struct rcc_node *[]){sums, layer->gains}, 2,
                                        &f->r->node->attrs)
                        : sums;
}

static struct rcc_node *as_it_is(struct rcc_former *f, const struct rcc_conv_layer *layer, int variant)
{
    (void)variant;
    if (!is_covered(f, layer))
        return NULL;
    const struct rcc_form_prices *prices = &f->rules->prices;
    struct rcc_geometry geometry = geometry_of(layer);
    int64_t images = layer->x->shape.dims[RCC_IMAGE_AXIS], stored = images * stored_elements(f, &geometry);
    f->us += (double)images * prices->conv(prices->model, f->dtype, &geometry);
    if (layer->is_on_host)
        f->us += prices->host_pass(prices->model, f->dtype, stored) +
                 prices->sync(prices->model, f->dtype, stored);
    return rcc_form_unchanged(f, layer);
}

/* Of two at one price, the earlier is taken. */
static const struct form {
    rcc_layer_form *build;
    int variants;
} forms[] = {
    {as_it_is, 1},
    {rcc_as_matmul, 1},
    {rcc_without_idle_taps, 1},
    {rcc_with_zero_taps, 2},
    {rcc_in_slices, RCC_SLICE_WIDTHS},
    {rcc_in_halves, 1},
    {rcc_with_stride_last, 1},
    {rcc_with_stacked_taps, RCC_STACKINGS *RCC_STACKINGS},
};

struct choice {
    rcc_layer_form *build;
    int variant;
    double us;
};

double rcc_price_of_form(const struct rcc_former *f, const struct rcc_conv_layer *layer,
                         rcc_layer_form *build, int variant)
{
    struct rcc_former trying = *f;
    trying.trial_ctx = rcc_new_inner_ctx(&f->trial_ctx->arena);
    trying.trial = &(struct rcc_graph){0};
    trying.us = 0;
    bool applies = build(&trying, layer, variant);
    rcc_arena_free(&trying.trial_ctx->arena);
    return applies ? trying.us : INFINITY;
}

/* A first layer fills few of the lanes, and the host has to arrange its input anyway. */
static bool may_gain(const struct rcc_conv_layer *layer)
{
    return layer->is_on_host && !layer->is_arranged && layer->groups == 1 &&
           rcc_channels_of(layer->x) <= RCC_MAX_PACKED_CHANNELS;
}

static const struct choice *choose(struct rcc_former *f, const struct rcc_conv_layer *layer)
{
    const struct {
        struct rcc_geometry geometry;
        int64_t images, groups, is_on_host, feeds_map, is_arranged, dtype, has_zero;
    } key = {geometry_of(layer), layer->x->shape.dims[RCC_IMAGE_AXIS],
             layer->groups,      layer->is_on_host,
             layer->feeds_map,   layer->is_arranged,
             f->dtype,           f->zero != 0};
    struct choice *best = rcc_map_get(f->choices, &key, sizeof key);
    if (best)
        return best;
    best = RCC_NEW(f->r->scratch, struct choice);
    *best = (struct choice){rcc_as_matmul, 0, INFINITY};
    /* A form that leads back to this layer finds it here, at a price that it cannot beat. */
    rcc_map_put(f->r->scratch, f->choices, &key, sizeof key, best);
    size_t count = is_covered(f, layer) && !may_gain(layer) ? 1 : RCC_COUNT(forms);
    struct choice found = *best;
    for (const struct form *form = forms; form < forms + count; form++)
        for (int variant = 0; variant < form->variants; variant++) {
            double us = rcc_price_of_form(f, layer, form->build, variant);
            if (us < found.us)
                found = (struct choice){form->build, variant, us};
        }
    *best = found;
    return best;
}

struct rcc_node *rcc_form_layer(struct rcc_former *f, const struct rcc_conv_layer *layer)
{
    if (!layer->x || !layer->weights)
        return NULL;
    if (f->needs_matmul)
        return rcc_as_matmul(f, layer, 0);
    const struct choice *best = choose(f, layer);
    if (!f->trial)
        return best->build(f, layer, best->variant);
    f->us += best->us;
    return rcc_form_stand_in(f, layer->x->dtype, rcc_result_shape(layer));
}
