/* Folds batch norms, scales, shifts and zero pads into convolutions. Weights stay in their files, and their
 * products with the scales stay f32, so that packing them is the only rounding. */
#include <math.h>

#include "compiler/rewrite/forms.h"
#include "compiler/rewrite/simplify_rules.h"
#include "ir/base/numbers.h"

enum { CHANNEL_AXIS = 1, FIRST_SIDE = 2, MAP_RANK = 4, FARTHEST_LAYER = 16 };

/* With larger factors, an f32 weight might overflow where the graph's own values do not. */
#define LARGEST_FACTOR 0x1p60

/* A convolution whose weights and bias are known. */
struct layer {
    const struct rcc_node *node;
    const struct rcc_constant *weights;
    double *bias; /* NULL if it has none */
    struct rcc_attrs attrs;
};

static double *read_list(struct rcc_rewrite *r, const struct rcc_constant *constant, int64_t count)
{
    double *values = RCC_NEW_ARRAY(&r->ctx->arena, double, count);
    for (int64_t i = 0, given = rcc_shape_elements(&constant->shape); i < count; i++) {
        float value;
        rcc_constant_read_floats(constant, i % given, 1, 1, &value);
        values[i] = value;
    }
    return values;
}

static bool read_layer(struct rcc_rewrite *r, const struct rcc_node *node, const struct rcc_constant *bias,
                       struct layer *out)
{
    *out = (struct layer){node, rcc_fixed_value(r->ctx, node->inputs[1]),
                          bias ? read_list(r, bias, node->shape.dims[CHANNEL_AXIS]) : NULL, node->attrs};
    return out->weights && (!node->inputs[1]->constant || rcc_is_weight(node->inputs[1])) &&
           (bias || node->input_count < 3);
}

static struct rcc_node *add_layer(struct rcc_rewrite *r, const struct layer *layer, struct rcc_node *x)
{
    const struct rcc_node *node = layer->node, *stored = node->inputs[1];
    while (stored->input_count) /* --keep-fp16 looks for its name */
        stored = stored->inputs[0];
    struct rcc_node *inputs[] = {x, rcc_rewrite_constant(r, stored, layer->weights), NULL};
    if (layer->bias) {
        int64_t filters = node->shape.dims[CHANNEL_AXIS];
        float *bias = RCC_NEW_ARRAY(&r->ctx->arena, float, filters);
        for (int64_t k = 0; k < filters; k++)
            bias[k] = (float)layer->bias[k];
        inputs[2] = rcc_rewrite_constant(
            r, r->node,
            rcc_constant_of_tensor(&r->ctx->arena, &(struct rcc_tensor){RCC_F32, {1, {filters}}, bias}));
    }
    return rcc_rewrite_add(r, r->node, node->op, inputs, layer->bias ? 3 : 2, &layer->attrs);
}

/* `scales` has one value for each channel of the operand, or of the result. */
static bool scale_weights(struct rcc_rewrite *r, struct layer *layer, const double *scales, bool of_operand)
{
    const int64_t *dims = layer->weights->shape.dims, groups = layer->attrs.groups, taps = dims[2] * dims[3];
    struct rcc_factors factors = {scales, dims[0], dims[1] * taps};
    if (of_operand == (layer->node->op == RCC_OP_CONV)) {
        factors = (struct rcc_factors){scales, groups > 1 ? dims[0] * dims[1] : dims[1], taps};
        double *table = RCC_NEW_ARRAY(&r->ctx->arena, double, factors.count);
        for (int64_t i = 0; i < factors.count; i++)
            table[i] = scales[i / dims[1] / (dims[0] / groups) * dims[1] + i % dims[1]];
        factors.values = table;
    }
    struct rcc_constant matrix = *layer->weights;
    matrix.shape = rcc_matrix_shape(dims[0], dims[1] * taps);
    if (layer->node->dtype != RCC_F32 && !rcc_survives_fp16(r->scratch, &matrix, factors))
        return false;
    layer->weights = rcc_constant_scaled(&r->ctx->arena, layer->weights, factors, RCC_F32);
    return true;
}

/* An old node as operand * scale + shift, where only one of the two is used. */
struct affine {
    const struct rcc_node *operand;
    double *scales, *shifts; /* by channel, or NULL */
};

static bool is_for_each_channel(const struct rcc_constant *constant, const struct rcc_shape *map)
{
    int64_t count = rcc_shape_elements(&constant->shape);
    return count == 1 || (count == map->dims[CHANNEL_AXIS] && rcc_last_dim(&constant->shape, 3) == count);
}

static struct affine affine_of(struct rcc_rewrite *r, const struct rcc_node *old)
{
    bool scales = old->op == RCC_OP_MUL || old->op == RCC_OP_DIV,
         commutes = old->op == RCC_OP_MUL || old->op == RCC_OP_ADD;
    if (old->shape.rank != MAP_RANK || !(scales || commutes || old->op == RCC_OP_SUB))
        return (struct affine){0};
    int place = commutes && rcc_known_value(r, old->inputs[0]);
    const struct rcc_node *operand = old->inputs[place];
    const struct rcc_constant *by = rcc_known_value(r, old->inputs[!place]);
    if (!by || !is_for_each_channel(by, &old->shape) || !rcc_shape_equal(&operand->shape, &old->shape))
        return (struct affine){0};
    double *values = read_list(r, by, old->shape.dims[CHANNEL_AXIS]);
    for (int64_t c = 0; c < old->shape.dims[CHANNEL_AXIS]; c++) {
        values[c] = old->op == RCC_OP_DIV ? 1 / values[c] : old->op == RCC_OP_SUB ? -values[c] : values[c];
        if (!(fabs(values[c]) <= LARGEST_FACTOR))
            return (struct affine){0};
    }
    return (struct affine){operand, scales ? values : NULL, scales ? NULL : values};
}

static struct rcc_node *fold_into_result(struct rcc_rewrite *r)
{
    bool follows_layer = false;
    for (int j = 0; j < r->node->input_count; j++)
        follows_layer |= rcc_is_convolution(rcc_copy_of(r, r->node->inputs[j]));
    struct affine after = follows_layer ? affine_of(r, r->node) : (struct affine){0};
    if (!after.operand || r->users[after.operand->id] > 1)
        return NULL;
    const struct rcc_node *node = rcc_copy_of(r, after.operand);
    struct layer layer;
    if (!rcc_is_convolution(node) ||
        !read_layer(r, node, node->input_count > 2 ? node->inputs[2]->constant : NULL, &layer) ||
        (after.scales && !scale_weights(r, &layer, after.scales, false)))
        return NULL;
    for (int64_t k = 0; layer.bias && k < node->shape.dims[CHANNEL_AXIS]; k++)
        layer.bias[k] = after.scales ? layer.bias[k] * after.scales[k] : layer.bias[k] + after.shifts[k];
    layer.bias = layer.bias ? layer.bias : after.shifts;
    return add_layer(r, &layer, node->inputs[0]);
}

/* Whether elementwise ops alone lead to the node from a convolution. */
static bool follows_a_layer(const struct rcc_node *node)
{
    for (int i = 0; i < FARTHEST_LAYER && rcc_is_elementwise(node); i++) {
        const struct rcc_node *first = node->inputs[0];
        node = rcc_shape_equal(&first->shape, &node->shape) ? first : node->inputs[node->input_count - 1];
    }
    return rcc_is_convolution(node);
}

static bool is_line_of_map(const struct rcc_node *line, const struct rcc_node *map)
{
    return line->shape.rank == MAP_RANK - 1 && map->shape.rank == MAP_RANK &&
           map->shape.dims[MAP_RANK - 1] == 1 &&
           !memcmp(line->shape.dims, map->shape.dims, (MAP_RANK - 1) * sizeof line->shape.dims[0]);
}

static struct rcc_node *reshaped(struct rcc_rewrite *r, struct rcc_node *x, const struct rcc_shape *shape)
{
    if (x->op == RCC_OP_RESHAPE && rcc_shape_equal(&x->inputs[0]->shape, shape))
        return x->inputs[0];
    return rcc_rewrite_add(r, r->node, RCC_OP_RESHAPE, &x, 1, &(struct rcc_attrs){.shape = *shape});
}

static struct rcc_node *as_map(struct rcc_rewrite *r, struct rcc_node *x)
{
    struct rcc_shape shape = x->shape;
    shape.dims[shape.rank++] = 1;
    return x->shape.rank && x->shape.rank < MAP_RANK ? reshaped(r, x, &shape) : x;
}

static bool is_zeros(const struct rcc_node *old)
{
    while (rcc_is_view(old))
        old = old->inputs[0];
    if (!old->constant)
        return false;
    struct rcc_magnitudes sizes = rcc_magnitudes_of(old->constant);
    return sizes.all_finite && sizes.largest == 0;
}

/* Each of the next two returns the old node that the layer now reads in place of `x`, or NULL. */
static const struct rcc_node *take_padding(struct layer *layer, const struct rcc_node *x)
{
    if (x->op == RCC_OP_RESHAPE && is_line_of_map(x->inputs[0], x))
        x = x->inputs[0];
    if (layer->node->op != RCC_OP_CONV || x->op != RCC_OP_CONCAT || x->attrs.axis < FIRST_SIDE)
        return NULL;
    int axis = x->attrs.axis, first = is_zeros(x->inputs[0]),
        last = x->input_count - 1 - is_zeros(x->inputs[x->input_count - 1]);
    if (first != last)
        return NULL;
    int64_t before = first ? x->inputs[0]->shape.dims[axis] : 0;
    layer->attrs.window.pad[axis - FIRST_SIDE] += before;
    layer->attrs.window.pad[RCC_MAP_AXES + axis - FIRST_SIDE] +=
        x->shape.dims[axis] - before - x->inputs[first]->shape.dims[axis];
    return x->inputs[first];
}

static void shift_bias(struct rcc_rewrite *r, struct layer *layer, const double *shifts)
{
    const int64_t *dims = layer->weights->shape.dims, taps = dims[2] * dims[3], terms = dims[1] * taps;
    float *filter = RCC_NEW_ARRAY(r->scratch, float, terms);
    layer->bias = layer->bias ? layer->bias : RCC_NEW_ARRAY(&r->ctx->arena, double, dims[0]);
    for (int64_t k = 0; k < dims[0]; k++) {
        rcc_constant_read_floats(layer->weights, k * terms, 1, terms, filter);
        for (int64_t i = 0, first = k / (dims[0] / layer->attrs.groups) * dims[1]; i < terms; i++)
            layer->bias[k] += filter[i] * shifts[first + i / taps];
    }
}

/* What the host computes before the first layer costs little there, and may be what brings it into fp16. */
static const struct rcc_node *take_affine(struct rcc_rewrite *r, struct layer *layer,
                                          const struct rcc_node *x)
{
    const struct rcc_node *copy = rcc_copy_of(r, x);
    struct affine before = r->users[x->id] == 1 && copy->op == x->op && follows_a_layer(copy)
                               ? affine_of(r, x)
                               : (struct affine){0};
    if (before.scales)
        return scale_weights(r, layer, before.scales, true) ? before.operand : NULL;
    const struct rcc_window *window = &layer->attrs.window;
    if (!before.shifts || layer->node->op != RCC_OP_CONV || rcc_padded_lines(window, RCC_Y, 0) ||
        rcc_padded_lines(window, RCC_X, 0))
        return NULL;
    shift_bias(r, layer, before.shifts);
    return before.operand;
}

/* One weighted sum of probabilities, as in decoding boxes, is cheapest in the softmax's own pass. */
static struct rcc_node *sum_on_host(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node, *x = node->inputs[0];
    while (rcc_is_view(x))
        x = x->inputs[0];
    if (node->op != RCC_OP_CONV || x->op != RCC_OP_SOFTMAX || node->shape.dims[CHANNEL_AXIS] > 1 ||
        node->input_count > 2 || !rcc_is_unit_window(&node->attrs.window) ||
        node->inputs[1]->dtype != node->dtype || node->dtype != RCC_F32)
        return NULL;
    struct rcc_node *factors[] = {rcc_copy_of(r, node->inputs[0]), rcc_copy_of(r, node->inputs[1])};
    struct rcc_node *terms = rcc_rewrite_add(r, node, RCC_OP_MUL, factors, 2, NULL);
    return rcc_rewrite_add(r, node, RCC_OP_REDUCE_SUM, &terms, 1,
                           &(struct rcc_attrs){.axis = CHANNEL_AXIS, .keepdims = true});
}

static struct rcc_node *fold_into_operand(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node, *x = node->inputs[0];
    struct rcc_node *sum = sum_on_host(r);
    struct layer layer;
    if (sum ||
        !read_layer(r, node, node->input_count > 2 ? rcc_known_value(r, node->inputs[2]) : NULL, &layer))
        return sum;
    for (int i = 0; i < FARTHEST_LAYER; i++) {
        const struct rcc_node *before = take_padding(&layer, x);
        before = before ? before : take_affine(r, &layer, x);
        if (!before)
            break;
        x = before;
    }
    return add_layer(r, &layer, as_map(r, rcc_copy_of(r, x)));
}

struct rcc_node *rcc_fold_convolutions(struct rcc_rewrite *r)
{
    if (r->node->op != RCC_OP_RESIZE && !rcc_dtypes[r->node->dtype].is_float)
        return NULL;
    const struct rcc_constant *resized =
        r->node->op == RCC_OP_RESIZE ? rcc_fixed_value(r->ctx, r->node) : NULL;
    if (resized) {
        struct rcc_constant *declared = rcc_copy(&r->ctx->arena, resized, 1, sizeof *resized);
        declared->dtype = r->node->dtype;
        return rcc_rewrite_constant(r, r->node, declared);
    }
    return rcc_is_convolution(r->node) ? fold_into_operand(r) : fold_into_result(r);
}

/* Of the loudest line of weights, or of the first that reaches `enough`. */
static double loudest_line(struct rcc_rewrite *r, const struct rcc_constant *weights, double enough)
{
    int64_t lines = weights->shape.dims[0], length = rcc_shape_elements(&weights->shape) / lines;
    float *line = RCC_NEW_ARRAY(r->scratch, float, length);
    double loudest = 0;
    for (int64_t i = 0; i < lines && loudest < enough; i++) {
        rcc_constant_read_floats(weights, i * length, 1, length, line);
        double squares = 0;
        for (int64_t j = 0; j < length; j++)
            squares += (double)line[j] * line[j];
        loudest = fmax(loudest, sqrt(squares / (double)length));
    }
    return loudest;
}

/* Large activations meet weights among fp16's subnormals, as in text detectors. A power of two lifts those,
 * and one more task takes it out again. Neither the lifted weights nor the bias come near making an overflow.
 */
struct rcc_node *rcc_lift_faint_weights(struct rcc_rewrite *r)
{
    enum { FAINT = -12, LIFTED = -9, LIFTED_BIAS = 10, MOST_BINADES = 24 };
    const struct rcc_node *node = r->node;
    struct layer layer;
    if (!rcc_is_convolution(node) || node->dtype != RCC_F32 || !node->inputs[1]->constant ||
        !read_layer(r, node, node->input_count > 2 ? node->inputs[2]->constant : NULL, &layer))
        return NULL;
    int64_t filters = node->shape.dims[CHANNEL_AXIS];
    double loudest = loudest_line(r, layer.weights, ldexp(1, FAINT)), room = ldexp(1, MOST_BINADES);
    for (int64_t k = 0; layer.bias && k < filters; k++)
        room = fmin(room, ldexp(1, LIFTED_BIAS) / fabs(layer.bias[k]));
    if (loudest == 0 || loudest >= ldexp(1, FAINT) || room < 2)
        return NULL;
    double *lift = RCC_NEW(&r->ctx->arena, double);
    *lift = ldexp(1, ilogb(fmin(room, ldexp(1, LIFTED) / loudest)));
    layer.weights =
        rcc_constant_scaled(&r->ctx->arena, layer.weights, (struct rcc_factors){lift, 1, 1}, RCC_F32);
    for (int64_t k = 0; layer.bias && k < filters; k++)
        layer.bias[k] *= *lift;
    struct rcc_node *factors[] = {add_layer(r, &layer, rcc_copy_of(r, node->inputs[0])), NULL};
    factors[1] = rcc_rewrite_constant(r, node, rcc_constant_scalar(&r->ctx->arena, RCC_F32, 1 / *lift));
    return rcc_rewrite_add(r, node, RCC_OP_MUL, factors, 2, NULL);
}

/* ONNX's 1-D convolutions are maps one pixel wide, and so should be the values between them. */
struct rcc_node *rcc_keep_lines_in_maps(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    if (node->op == RCC_OP_RESHAPE && is_line_of_map(node->inputs[0], node)) {
        struct rcc_node *line = rcc_copy_of(r, node->inputs[0]);
        return line->op == RCC_OP_RESHAPE && is_line_of_map(line, line->inputs[0]) ? line->inputs[0] : NULL;
    }
    bool has_map = false;
    for (int j = 0; rcc_is_elementwise(node) && node->shape.rank == MAP_RANK - 1 && j < node->input_count;
         j++) {
        const struct rcc_node *x = rcc_copy_of(r, node->inputs[j]);
        has_map |=
            x->op == RCC_OP_RESHAPE && is_line_of_map(x, x->inputs[0]) && follows_a_layer(x->inputs[0]);
    }
    if (!has_map)
        return NULL;
    struct rcc_node **maps = RCC_NEW_ARRAY(r->scratch, struct rcc_node *, node->input_count);
    for (int j = 0; j < node->input_count; j++)
        maps[j] = as_map(r, rcc_copy_of(r, node->inputs[j]));
    struct rcc_node *y = rcc_rewrite_add(r, node, node->op, maps, node->input_count, &node->attrs);
    return y ? reshaped(r, y, &node->shape) : NULL;
}
