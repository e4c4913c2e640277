/* Lowers int8 convolutions to kernels between maps, with their requantize and, where a recipe allows, the
 * add, look-up or second requantize after that. */
#include <math.h>

#include "compiler/cost/cost.h"
#include "compiler/lower/int_maps.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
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

static bool is_covered(const struct rcc_lowering *l, const struct rcc_geometry *layer, enum rcc_form input,
                       const struct rcc_epilogue *epilogue)
{
    return rcc_conv_kind_is_covered(layer, &(struct rcc_conv_kind){RCC_I8, RCC_I8, input, *epilogue},
                                    l->search->allowed_recipes);
}

/* Changes the layer only if it succeeds. */
static bool fit_one_pass(struct rcc_lowering *l, struct rcc_int_layer *layer,
                         const struct rcc_int8_product *numbers, double most_error)
{
    struct rcc_int8_fit fit = rcc_fit_int8_product(&l->ctx->arena, numbers);
    if (!(fit.error <= most_error) || !is_covered(l, &layer->geometry, RCC_CUBE, &fit.epilogue))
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
        if (!(fit.error <= RCC_MOST_GAIN_ERROR) || !is_covered(l, &layer->geometry, RCC_CUBE, &fit.epilogue))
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
    if (conv->op != RCC_OP_CONV)
        return false;
    layer->conv = conv;
    layer->geometry = rcc_layer_of(conv);
    if (l->placements[conv->id].user_count != 1 || !rcc_read_filters(&l->ctx->arena, conv, &layer->numbers) ||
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

/* A fused table also works through the spare filters of a group. */
static bool look_up_pays(const struct rcc_lowering *l, const struct rcc_geometry *layer)
{
    static const struct rcc_lut any;
    struct rcc_port in = {.form = RCC_CUBE, .span = rcc_input_pixels(layer), .width = layer->width},
                    out = {.form = RCC_CUBE, .span = rcc_m(layer), .width = rcc_output_width(layer)};
    struct rcc_task plain = {RCC_KIND_CONV, RCC_I8, RCC_I8, *layer, .a = in, .c = out}, fused = plain;
    struct rcc_task table = {
        RCC_KIND_STREAM,
        RCC_I8,
        RCC_I8,
        rcc_elementwise_geometry(rcc_m(layer), rcc_round_up(layer->filters, rcc_lanes(RCC_I8))),
        .a = out,
        .c = out};
    fused.epilogue.lut = table.epilogue.lut = &any;
    const struct rcc_machine *machine = &l->search->machine;
    return rcc_task_cost(machine, &fused, RCC_CORES).total_us <=
           rcc_task_cost(machine, &plain, RCC_CORES).total_us +
               rcc_task_cost(machine, &table, RCC_CORES).total_us;
}

static bool fuse_look_up(struct rcc_lowering *l, struct rcc_int_layer *layer, const struct rcc_node *gather)
{
    struct rcc_int8_product numbers = layer->numbers;
    numbers.then_table = rcc_table_values(&l->ctx->arena, gather);
    return l->search->allowed_recipes & RCC_RECIPE_BIT(I8_FUSED_LUT) &&
           rcc_fills_table_tasks(l->search, gather) && look_up_pays(l, &layer->geometry) &&
           fit_one_pass(l, layer, &numbers, RCC_MOST_GAIN_ERROR);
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
        takes_pixels &= is_covered(l, &layer->geometry, RCC_PIXELS, &layer->passes[i].epilogue);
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
