/* Lowers int8 convolutions to kernels between maps, with their requantize and, where a recipe allows, the
 * add, look-up or second requantize after that. */
#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/int_maps.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "ir/graph/integers.h"
#include "ir/schedule/maps.h"
#include "ir/schedule/recipes.h"

/* The filters of a task share a shift. Those whose gains are too far below the rest take another pass. */
enum { MOST_PASSES = 3 };

struct rcc_int_layer {
    const struct rcc_node *conv, *residual;
    struct rcc_geometry geometry;
    struct rcc_int8_product numbers;
    int pass_count;
    struct rcc_int8_fit passes[MOST_PASSES];
    struct rcc_int8_result bounds; /* that the passes leave to standalone tasks */
};

static bool read_layer(struct rcc_arena *arena, const struct rcc_node *conv, struct rcc_int_layer *layer)
{
    const struct rcc_constant *weights = conv->inputs[1]->constant;
    *layer = (struct rcc_int_layer){.conv = conv, .geometry = rcc_layer_of(conv)};
    const struct rcc_geometry *g = &layer->geometry;
    if (!weights || (g->depthwise && conv->attrs.groups != g->channels) ||
        !rcc_read_offsets(arena, conv, g->filters, &layer->numbers))
        return false;
    int64_t count = rcc_shape_elements(&weights->shape);
    int8_t *values = RCC_NEW_ARRAY(arena, int8_t, count);
    rcc_constant_read_as(weights, 0, 1, count, RCC_I8, values);
    layer->numbers.weights = values;
    layer->numbers.depth = count / g->filters;
    layer->numbers.written_filters = rcc_written_channels(g, RCC_I8);
    return true;
}

static bool is_covered(const struct rcc_lowering *l, const struct rcc_geometry *layer, enum rcc_dtype out,
                       enum rcc_form input, const struct rcc_epilogue *epilogue)
{
    return rcc_conv_kind_is_covered(layer, &(struct rcc_conv_kind){RCC_I8, out, input, *epilogue},
                                    l->search->allowed_recipes);
}

/* Changes the layer only if it succeeds. */
static bool fit_one_pass(struct rcc_lowering *l, struct rcc_int_layer *layer,
                         const struct rcc_int8_product *numbers, double most_error)
{
    struct rcc_int8_fit fit = rcc_fit_int8_product(&l->ctx->arena, numbers);
    if (!(fit.error <= most_error) || !is_covered(l, &layer->geometry, RCC_I8, RCC_CUBE, &fit.epilogue))
        return false;
    layer->passes[0] = fit;
    layer->pass_count = 1;
    layer->bounds = rcc_unbounded(numbers->result);
    return true;
}

/* A filter with a gain of 0 gives the zero point, so this sum of two passes is exact. */
static struct rcc_epilogue sum_of_passes(const struct rcc_int_layer *layer)
{
    struct rcc_int8_term whole = {1, layer->bounds.zero};
    return rcc_fit_int8_add(whole, whole, rcc_unbounded(layer->bounds)).epilogue;
}

static bool fit_passes(struct rcc_lowering *l, struct rcc_int_layer *layer)
{
    struct rcc_arena *arena = &l->ctx->arena;
    struct rcc_int8_product pass = layer->numbers;
    double *left = rcc_copy(arena, pass.gains, (size_t)pass.filters, sizeof *left);
    layer->bounds = pass.result;
    pass.result = rcc_unbounded(pass.result);
    struct rcc_epilogue sum = sum_of_passes(layer);
    int most = rcc_stream_is_covered(RCC_I8, &sum, false, l->search->allowed_recipes) ? MOST_PASSES : 1;
    for (layer->pass_count = 0; layer->pass_count < most;) {
        double *served = rcc_copy(arena, left, (size_t)pass.filters, sizeof *left);
        pass.gains = served;
        const double *errors = rcc_fit_int8_product(arena, &pass).filter_errors;
        bool is_last = true;
        for (int64_t n = 0; n < pass.filters; n++) {
            bool fits = errors[n] <= RCC_MOST_GAIN_ERROR;
            (fits ? left : served)[n] = 0;
            is_last &= fits;
        }
        struct rcc_int8_fit fit = layer->passes[layer->pass_count++] = rcc_fit_int8_product(arena, &pass);
        if (!(fit.error <= RCC_MOST_GAIN_ERROR) ||
            !is_covered(l, &layer->geometry, RCC_I8, RCC_CUBE, &fit.epilogue))
            return false;
        if (is_last)
            return true;
    }
    return false;
}

bool rcc_place_int_layer(struct rcc_lowering *l, const struct rcc_node *node)
{
    const struct rcc_node *conv = node->inputs[0];
    struct rcc_int_layer *layer = RCC_NEW(&l->ctx->arena, struct rcc_int_layer);
    if (conv->op != RCC_OP_CONV || l->placements[conv->id].user_count != 1 ||
        !read_layer(&l->ctx->arena, conv, layer) ||
        !rcc_read_gains(&l->ctx->arena, node, RCC_CHANNEL_AXIS, &layer->numbers) ||
        !(fit_one_pass(l, layer, &layer->numbers, RCC_MOST_GAIN_ERROR) ||
          (rcc_can_bound_maps(l) && fit_passes(l, layer))))
        return false;
    l->placements[conv->id].is_absorbed = true;
    l->placements[node->id].int_layer = layer;
    return true;
}

/* Whether a term at either of its bounds takes the sum to its own, whatever the other term is. */
static bool saturates_the_sum(struct rcc_int8_result own, const struct rcc_int8_sum *sum)
{
    struct rcc_int8_term x = sum->x;
    return (own.low - own.zero) * sum->gain + (INT8_MAX - x.zero) * x.gain <=
               sum->result.low - sum->result.zero &&
           (own.high - own.zero) * sum->gain + (INT8_MIN - x.zero) * x.gain >=
               sum->result.high - sum->result.zero;
}

/* The measured residual neither rounds nor saturates the layer's own result. That saturation is often a ReLU,
 * which quantisers leave to it, so it may go only where it cannot show. */
static bool fuse_add(struct rcc_lowering *l, struct rcc_int_layer *layer, const struct rcc_node *add,
                     int side)
{
    const struct rcc_attrs *attrs = &add->attrs;
    struct rcc_int8_term terms[] = {{attrs->gain, (int32_t)attrs->zero},
                                    {attrs->other_gain, (int32_t)attrs->other_zero}};
    struct rcc_int8_sum sum = {terms[side].gain, terms[!side], rcc_result_of(add)};
    struct rcc_int8_product exact = layer->numbers, direct = exact;
    /* The task reads the other term in whole groups, and past its last surface nothing may be written yet. */
    bool reads_beyond = rcc_round_up(exact.filters, rcc_lanes(RCC_I8)) < exact.written_filters;
    if (reads_beyond || terms[side].zero != exact.result.zero || !(sum.gain > 0 && sum.x.gain > 0) ||
        !(l->search->allowed_recipes & RCC_RECIPE_BIT(I8_RESIDUAL)))
        return false;
    exact.then_add = &sum;
    double *gains = RCC_NEW_ARRAY(&l->ctx->arena, double, direct.filters);
    for (int64_t n = 0; n < direct.filters; n++)
        gains[n] = direct.gains[n] * sum.gain;
    direct.gains = gains;
    direct.residual = sum.x;
    direct.result = sum.result;
    if (!(saturates_the_sum(exact.result, &sum) &&
          fit_one_pass(l, layer, &direct, fmin(1 - sum.gain / 2, RCC_MOST_GAIN_ERROR))) &&
        !(l->search->allowed_recipes & RCC_RECIPE_BIT(I8_OTHER_EPILOGUE) &&
          fit_one_pass(l, layer, &exact, RCC_MOST_GAIN_ERROR)))
        return false;
    layer->residual = add->inputs[!side];
    return true;
}

static bool fuse_look_up(struct rcc_lowering *l, struct rcc_int_layer *layer, const struct rcc_node *gather)
{
    struct rcc_int8_product numbers = layer->numbers;
    numbers.then_table = rcc_table_values(&l->ctx->arena, gather);
    return l->search->allowed_recipes & RCC_RECIPE_BIT(I8_FUSED_LUT) &&
           rcc_fills_table_tasks(l->search, gather) && fit_one_pass(l, layer, &numbers, RCC_MOST_GAIN_ERROR);
}

/* A ReLU with a finer grid of its own, as where a model quantises only round its convolutions. */
static bool fuse_rescale(struct rcc_lowering *l, struct rcc_int_layer *layer,
                         const struct rcc_node *requantize)
{
    struct rcc_int8_product numbers = layer->numbers, then = {.filters = 1};
    if (rcc_shape_elements(&requantize->inputs[1]->shape) > 1 ||
        !rcc_read_gains(&l->ctx->arena, requantize, RCC_CHANNEL_AXIS, &then) || !(*then.gains > 0) ||
        requantize->attrs.zero != numbers.result.zero || numbers.result.low > numbers.result.zero ||
        numbers.result.high <= numbers.result.zero || then.result.low != then.result.zero ||
        then.result.high < INT8_MAX)
        return false;
    numbers.result.low = numbers.result.zero;
    numbers.then_rescale = (struct rcc_int8_term){*then.gains, then.result.zero};
    return fit_one_pass(l, layer, &numbers, RCC_MOST_GAIN_ERROR);
}

bool rcc_fuse_into_int_layer(struct rcc_lowering *l, const struct rcc_node *node)
{
    for (int side = 0; l->search->optimise && side < 2; side++) {
        const struct rcc_node *operand = node->inputs[side];
        struct rcc_placement *placement = &l->placements[operand->id];
        if (operand->op != RCC_OP_REQUANTIZE || operand->inputs[0]->op != RCC_OP_CONV ||
            !placement->int_layer || placement->user_count != 1 ||
            !rcc_shape_equal(&operand->shape, &node->shape))
            continue;
        if (node->op == RCC_OP_INT_ADD ? fuse_add(l, placement->int_layer, node, side)
            : node->op == RCC_OP_REQUANTIZE
                ? fuse_rescale(l, placement->int_layer, node)
                : node->op == RCC_OP_GATHER && fuse_look_up(l, placement->int_layer, node)) {
            placement->is_absorbed = true;
            l->placements[node->id].int_layer = placement->int_layer;
            return true;
        }
    }
    return false;
}

static struct rcc_view features_for(struct rcc_lowering *l, const struct rcc_int_layer *layer)
{
    bool takes_pixels = true;
    for (int i = 0; i < layer->pass_count; i++)
        takes_pixels &= is_covered(l, &layer->geometry, RCC_I8, RCC_PIXELS, &layer->passes[i].epilogue);
    return rcc_conv_features(l, &l->values[layer->conv->inputs[0]->id], RCC_I8, takes_pixels);
}

struct rcc_view rcc_lower_int_layer(struct rcc_lowering *l)
{
    const struct rcc_int_layer *layer = l->placements[l->node->id].int_layer;
    struct rcc_view features = features_for(l, layer), residual = {0}, result = {0};
    if (layer->residual) {
        residual = rcc_view_broadcast(&l->values[layer->residual->id], &l->node->shape);
        residual = rcc_as_map(l, &residual, RCC_I8);
    }
    for (int i = 0; i < layer->pass_count; i++) {
        struct rcc_kernel *kernel =
            rcc_new_convolution(l, &features, &layer->geometry, layer->conv->inputs[1]->constant, RCC_I8);
        kernel->weights.storage->weight_zeros = layer->numbers.weight_zeros;
        kernel->x = residual.storage ? rcc_pixels_of(&residual) : residual;
        rcc_apply_fit(l, kernel, &layer->passes[i]);
        struct rcc_view part = rcc_map_planes(&kernel->c);
        struct rcc_epilogue sum = sum_of_passes(layer);
        result = i ? rcc_stream_maps(l, &result, &part, &sum) : part;
    }
    rcc_count_npu_macs(l, layer->conv);
    return rcc_bound_map(l, result, layer->bounds);
}

/* The task takes no bias, so the host adds that, less what the input's zero point has put into each sum.
 * Has no storage if that could overflow. */
static struct rcc_view corrections(struct rcc_lowering *l, const struct rcc_int8_product *numbers)
{
    int32_t *values = RCC_NEW_ARRAY(&l->ctx->arena, int32_t, numbers->filters);
    for (int64_t n = 0; n < numbers->filters; n++) {
        int64_t value = numbers->bias ? numbers->bias[n] : 0;
        for (int64_t i = 0; i < numbers->depth; i++)
            value -= (int64_t)numbers->input_zero * numbers->weights[n * numbers->depth + i];
        if (value < INT32_MIN || value > INT32_MAX)
            return (struct rcc_view){0};
        values[n] = (int32_t)value;
    }
    struct rcc_tensor tensor = {RCC_I32, {3, {numbers->filters, 1, 1}}, values};
    return rcc_constant_view(l, rcc_constant_of_tensor(&l->ctx->arena, &tensor));
}

/* Boards have written sums only in whole groups of filters. */
static const struct rcc_constant *in_whole_groups(struct rcc_arena *arena, const struct rcc_int_layer *layer)
{
    const struct rcc_int8_product *numbers = &layer->numbers;
    struct rcc_tensor tensor = {RCC_I8, layer->conv->inputs[1]->shape,
                                RCC_NEW_ARRAY(arena, int8_t, numbers->written_filters * numbers->depth)};
    tensor.shape.dims[0] = numbers->written_filters;
    memcpy(tensor.data, numbers->weights, (size_t)(numbers->filters * numbers->depth));
    return rcc_constant_of_tensor(arena, &tensor);
}

struct rcc_view rcc_lower_int_sums(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    struct rcc_int_layer layer;
    if (!read_layer(&l->ctx->arena, node, &layer) || layer.numbers.weight_zeros || layer.geometry.depthwise)
        return rcc_lower_offset_product(l);
    struct rcc_geometry *g = &layer.geometry;
    bool is_padded = rcc_padded_lines(&g->window, RCC_Y, 0) || rcc_padded_lines(&g->window, RCC_X, 0);
    struct rcc_epilogue epilogue = {.requant.input_zero = is_padded ? layer.numbers.input_zero : 0};
    g->filters = layer.numbers.written_filters;
    struct rcc_view offsets = is_covered(l, g, RCC_I32, RCC_CUBE, &epilogue) ? corrections(l, &layer.numbers)
                                                                             : (struct rcc_view){0};
    if (!offsets.storage)
        return rcc_lower_offset_product(l);
    struct rcc_view features = rcc_conv_features(l, &l->values[node->inputs[0]->id], RCC_I8, false);
    struct rcc_kernel *kernel =
        rcc_new_convolution(l, &features, g, in_whole_groups(&l->ctx->arena, &layer), RCC_I32);
    kernel->epilogue = epilogue;
    rcc_count_npu_macs(l, node);
    struct rcc_view all = rcc_map_planes(&kernel->c);
    struct rcc_view sums = rcc_view_slice(&all, RCC_CHANNEL_AXIS, 0, layer.numbers.filters, 1);
    if (!layer.numbers.bias && !layer.numbers.input_zero)
        return sums;
    struct rcc_host_builder b =
        rcc_host_begin(l, &node->shape, RCC_I32, "no task adds a bias to sums that stay in i32");
    int loaded = rcc_host_load(&b, &sums);
    return rcc_host_result(&b, rcc_host_binary(&b, RCC_HOST_ADD, loaded, rcc_host_load(&b, &offsets)),
                           &node->shape);
}
