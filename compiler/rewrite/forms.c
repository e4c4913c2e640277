#include "compiler/rewrite/forms.h"

#include "compiler/reference/reference.h"
#include "compiler/rewrite/forms_builder.h"
#include "ir/base/inner_ctx.h"
#include "ir/graph/integers.h"
#include "ir/graph/resample.h"

/* Of a value in the old graph. */
struct setting {
    bool is_fixed; /* it depends on no input */
    bool is_map, feeds_map;
};

struct forming {
    const struct rcc_form_rules *rules;
    const struct setting *settings;
    struct rcc_map choices;
};

/* Whether the node can work on maps where they lie. */
static bool keeps_maps(const struct rcc_node *node)
{
    bool takes_channels =
        (node->op == RCC_OP_SLICE || node->op == RCC_OP_CONCAT) && node->attrs.axis == RCC_CHANNEL_AXIS;
    return node->shape.rank == 4 && (takes_channels || rcc_is_elementwise(node) || rcc_lookup_table(node) ||
                                     rcc_op_has(node->op, RCC_TRAIT_WINDOW));
}

static const struct setting *survey(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    struct setting *settings = RCC_NEW_ARRAY(arena, struct setting, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        settings[id].is_fixed = node->constant || node->input_count;
        settings[id].is_map = node->op == RCC_OP_CONV;
        for (int i = 0; i < node->input_count; i++) {
            settings[id].is_fixed &= settings[node->inputs[i]->id].is_fixed;
            settings[id].is_map |= keeps_maps(node) && settings[node->inputs[i]->id].is_map;
        }
    }
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            settings[node->inputs[i]->id].feeds_map |=
                rcc_is_convolution(node) || (keeps_maps(node) && settings[id].feeds_map);
    }
    return settings;
}

/* Weights come behind a cast, a reshape or a norm, and are too large for the folding of constants. NULL if
 * that takes more than `*budget` nodes. */
static const struct rcc_constant *evaluate(struct rcc_ctx *ctx, const struct rcc_node *node, int *budget)
{
    if (node->constant || --*budget < 0)
        return node->constant;
    if (!node->input_count)
        return NULL;
    const struct rcc_constant **operands =
        RCC_NEW_ARRAY(&ctx->arena, const struct rcc_constant *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (!(operands[i] = evaluate(ctx, node->inputs[i], budget)))
            return NULL;
    if (node->op == RCC_OP_RESHAPE && operands[0]->kind == RCC_CONSTANT_ARRAY) {
        struct rcc_constant *reshaped = rcc_copy(&ctx->arena, operands[0], 1, sizeof *reshaped);
        reshaped->shape = node->shape;
        return reshaped;
    }
    struct rcc_node wide = *node;
    if (rcc_dtypes[node->dtype].is_float && node->op != RCC_OP_CAST && !rcc_op_has(node->op, RCC_TRAIT_MOVES))
        wide.dtype = RCC_F32;
    return rcc_reference_fold(ctx, &wide, operands);
}

const struct rcc_constant *rcc_fixed_value(struct rcc_ctx *ctx, const struct rcc_node *node)
{
    return evaluate(ctx, node, &(int){64});
}

static struct rcc_node *as_constant_if_fixed(struct rcc_former *f, const struct setting *settings,
                                             const struct rcc_node *old)
{
    const struct rcc_constant *value =
        settings[old->id].is_fixed && !old->constant ? rcc_fixed_value(f->r->ctx, old) : NULL;
    return value ? rcc_form_constant(f, value) : rcc_copy_of(f->r, old);
}

static struct rcc_node *form_convolution(struct rcc_former *f, const struct setting *settings)
{
    const struct rcc_node *node = f->r->node;
    struct rcc_conv_layer layer = {.x = rcc_copy_of(f->r, node->inputs[0]),
                                   .weights = as_constant_if_fixed(f, settings, node->inputs[1]),
                                   .window = node->attrs.window,
                                   .groups = node->attrs.groups,
                                   .is_on_host = !settings[node->inputs[0]->id].is_map,
                                   .feeds_map = settings[node->id].feeds_map};
    struct rcc_node *bias = node->input_count > 2 ? as_constant_if_fixed(f, settings, node->inputs[2]) : NULL;
    if (!layer.weights)
        return NULL;
    f->needs_matmul = !layer.weights->constant || (bias && !bias->constant) || node->dtype == RCC_BF16 ||
                      (f->rules->needs_range && f->rules->needs_range[node->id]);
    layer.bias = bias;
    return node->op == RCC_OP_CONV ? rcc_form_layer(f, &layer) : rcc_form_transposed(f, &layer);
}

/* An int8 convolution of constants, whose sums only this requantize reads. */
static bool ends_an_int_layer(const struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    if (node->op != RCC_OP_REQUANTIZE || node->inputs[0]->op != RCC_OP_CONV ||
        r->users[node->inputs[0]->id] != 1)
        return false;
    for (int i = 1; i < node->inputs[0]->input_count; i++)
        if (!node->inputs[0]->inputs[i]->constant)
            return false;
    return rcc_gains_along(node, RCC_CHANNEL_AXIS);
}

static int64_t pick_gain(const void *count, const int64_t *at)
{
    return at[0] % *(const int64_t *)count;
}

static struct rcc_node *form_int_layer(struct rcc_former *f, const struct setting *settings)
{
    const struct rcc_node *node = f->r->node, *conv = node->inputs[0];
    struct rcc_node *operands[RCC_WEIGHT_ZERO_OPERAND + 1] = {0};
    for (int i = 0; i < conv->input_count; i++)
        operands[i] = rcc_copy_of(f->r, conv->inputs[i]);
    int64_t gain_count = rcc_shape_elements(&node->inputs[1]->shape);
    struct rcc_shape by_filter = {3, {rcc_channels_of(node), 1, 1}};
    struct rcc_conv_layer layer = {
        .x = operands[0],
        .weights = operands[1],
        .bias = operands[RCC_BIAS_OPERAND],
        .weight_zeros = operands[RCC_WEIGHT_ZERO_OPERAND],
        .gains = rcc_form_picked(f, rcc_copy_of(f->r, node->inputs[1]), by_filter, pick_gain, &gain_count),
        .window = conv->attrs.window,
        .groups = conv->attrs.groups,
        .is_on_host = !settings[conv->inputs[0]->id].is_map,
        .feeds_map = settings[node->id].feeds_map};
    f->dtype = RCC_I8;
    f->zero = conv->attrs.zero;
    f->macs -= rcc_macs_of(conv);
    return rcc_form_layer(f, &layer);
}

/* Identity weights spread an infinity over their block of channels, which in f32 is an overflow anyway. */
static struct rcc_node *form_resize(struct rcc_former *f, const struct setting *settings)
{
    const struct rcc_node *node = f->r->node, *x = node->inputs[0];
    if (node->dtype == RCC_I8 && settings[x->id].is_map && rcc_resize_repeats(&f->trial_ctx->arena, node) > 1)
        return NULL;
    bool may_use_npu = node->dtype == RCC_F32 && settings[x->id].is_map && settings[node->id].feeds_map &&
                       !(f->rules->needs_range && f->rules->needs_range[node->id]);
    struct rcc_node *result = may_use_npu ? rcc_resize_on_npu(f, rcc_copy_of(f->r, x)) : NULL;
    return result ? result : rcc_resize_on_host(f, rcc_copy_of(f->r, x));
}

static struct rcc_node *form_node(struct rcc_rewrite *r)
{
    struct forming *forming = r->state;
    bool is_int_layer = ends_an_int_layer(r);
    if (!is_int_layer && (!rcc_has_forms(r->node) || rcc_is_offset_product(r->node)))
        return NULL;
    if (!forming->settings)
        forming->settings = survey(r->scratch, r->from);
    struct rcc_former f = {.r = r,
                           .rules = forming->rules,
                           .choices = &forming->choices,
                           .dtype = RCC_F16,
                           .trial_ctx = rcc_new_inner_ctx(&r->ctx->arena)};
    struct rcc_node *result = (is_int_layer                   ? form_int_layer
                               : r->node->op == RCC_OP_RESIZE ? form_resize
                                                              : form_convolution)(&f, forming->settings);
    r->to->added_macs += f.macs - rcc_macs_of(r->node);
    rcc_arena_free(&f.trial_ctx->arena);
    return result;
}

const struct rcc_graph *rcc_choose_forms(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                         const struct rcc_form_rules *rules)
{
    return rcc_rewrite_graph(ctx, graph, "choosing forms", form_node, &(struct forming){.rules = rules});
}
