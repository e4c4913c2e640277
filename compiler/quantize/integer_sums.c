/* Finds convolutions, matmuls and averages of quantised values, with the scales and shifts that follow them.
 */
#include "compiler/quantize/integer_sums.h"

double *rcc_repeated(struct rcc_rewrite *r, int64_t count, double value)
{
    double *values = RCC_NEW_ARRAY(r->scratch, double, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
    return values;
}

static int64_t elements_after(const struct rcc_shape *shape, int axis)
{
    int64_t count = 1;
    for (int d = axis + 1; d < shape->rank; d++)
        count *= shape->dims[d];
    return count;
}

/* The axis of a view's operand that becomes `axis`, whole; or -1. */
static int axis_before(const struct rcc_node *view, int axis)
{
    const struct rcc_shape *before = &view->inputs[0]->shape;
    if (view->op == RCC_OP_TRANSPOSE)
        return view->attrs.perm[axis];
    if (view->op == RCC_OP_SLICE)
        return view->attrs.axis == axis ? -1 : axis;
    for (int d = 0; view->op == RCC_OP_RESHAPE && d < before->rank; d++)
        if (before->dims[d] == view->shape.dims[axis] &&
            elements_after(before, d) == elements_after(&view->shape, axis))
            return d;
    return -1;
}

static bool read_weights(struct rcc_rewrite *r, const struct rcc_node *old, int axis, int depth,
                         struct rcc_quantised_weights *out)
{
    const struct rcc_known_integers *known = rcc_known_of(r, old);
    int64_t count = old->shape.dims[axis];
    if (known->bytes) {
        *out = (struct rcc_quantised_weights){known->bytes, rcc_repeated(r, count, known->grid.scale),
                                              rcc_repeated(r, count, (double)known->grid.zero)};
    } else if (old->op == RCC_OP_DEQUANTIZE) {
        out->zeros = rcc_zeros_along(r->ctx, old, axis);
        out->scales = out->zeros ? rcc_values_along(r->ctx, old->inputs[1], &old->shape, axis) : NULL;
        out->bytes = out->scales ? rcc_bytes_of(r, old->inputs[0]) : NULL;
    } else {
        int before = rcc_is_view(old) && depth < RCC_FARTHEST_OPERAND ? axis_before(old, axis) : -1;
        if (before < 0 || !read_weights(r, old->inputs[0], before, depth + 1, out))
            return false;
        out->bytes = rcc_picked_from(r, old, &out->bytes);
    }
    return out->bytes != NULL;
}

static struct rcc_sums sums_like(struct rcc_rewrite *r, const struct rcc_node *old, enum rcc_op op)
{
    int axis = op == RCC_OP_CONV ? RCC_FILTERED_AXIS : old->shape.rank - 1;
    struct rcc_sums sums = {old, op, old->attrs, .count = old->shape.dims[axis], .axis = axis};
    sums.attrs.dtype = RCC_I32;
    sums.shifts = rcc_repeated(r, sums.count, 0);
    return sums;
}

static void read_features(struct rcc_sums *sums, struct rcc_node *bytes, struct rcc_grid grid)
{
    sums->x = bytes;
    sums->attrs.zero = grid.zero;
    for (int64_t k = 0; k < sums->count; k++)
        sums->weights.scales[k] *= grid.scale;
}

static bool is_product(const struct rcc_node *old)
{
    return old->op == RCC_OP_CONV || (old->op == RCC_OP_MATMUL && old->inputs[1]->shape.rank > 1);
}

static int filter_axis(const struct rcc_node *product)
{
    return product->op == RCC_OP_CONV ? 0 : product->inputs[1]->shape.rank - 1;
}

bool rcc_read_product(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_sums *out)
{
    const struct rcc_known_integers *x = rcc_known_of(r, old->inputs[0]);
    const struct rcc_node *bias = rcc_optional_operand(old, RCC_BIAS_OPERAND);
    if (!is_product(old) || !x->bytes)
        return false;
    *out = sums_like(r, old, old->op);
    if (!read_weights(r, old->inputs[1], filter_axis(old), 0, &out->weights) ||
        (bias && !(out->shifts = rcc_values_along(r->ctx, bias, &bias->shape, 0))))
        return false;
    read_features(out, x->bytes, x->grid);
    return true;
}

/* dequantize(x @ w + bias, scale), where x and w are i8 already. */
static bool read_stated_product(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_sums *out)
{
    const struct rcc_node *total = old->inputs[0], *product = total, *bias = NULL;
    if (total->op == RCC_OP_ADD) {
        int place = !is_product(total->inputs[0]);
        product = total->inputs[place];
        bias = total->inputs[!place];
    }
    if (!is_product(product) || product->dtype != RCC_I32 || product->inputs[0]->dtype != RCC_I8 ||
        product->input_count > 2 || old->input_count > 2 || !rcc_shape_equal(&product->shape, &old->shape) ||
        r->users[old->id] > 1 || r->users[total->id] > 1 || r->users[product->id] > 1)
        return false;
    *out = sums_like(r, product, product->op);
    out->is_stated = true;
    out->x = rcc_copy_of(r, product->inputs[0]);
    out->weights = (struct rcc_quantised_weights){
        rcc_copy_of(r, product->inputs[1]), rcc_values_along(r->ctx, old->inputs[1], &old->shape, out->axis),
        rcc_repeated(r, out->count, 0)};
    if (!out->weights.scales ||
        (bias && !(out->shifts = rcc_values_along(r->ctx, bias, &old->shape, out->axis))))
        return false;
    for (int64_t k = 0; k < out->count; k++)
        out->shifts[k] *= out->weights.scales[k];
    return true;
}

/* A depthwise convolution with equal weights. They are large, so that a bias counts in small parts of a step.
 */
static bool read_average(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_node *map,
                         struct rcc_grid grid, struct rcc_window window, struct rcc_sums *out)
{
    enum { WEIGHT = 64 };
    *out = sums_like(r, old, RCC_OP_CONV);
    out->attrs = (struct rcc_attrs){.window = window, .groups = out->count};
    int64_t taps = rcc_window_taps(&window);
    struct rcc_shape shape = {RCC_IMAGES_RANK, {out->count, 1, window.size[RCC_Y], window.size[RCC_X]}};
    out->weights = (struct rcc_quantised_weights){
        rcc_listed(r, RCC_I8, shape, rcc_repeated(r, out->count * taps, WEIGHT)),
        rcc_repeated(r, out->count, 1 / (double)(WEIGHT * taps)), rcc_repeated(r, out->count, 0)};
    read_features(out, map, grid);
    return out->weights.bytes != NULL;
}

/* A global pool is the mean of [N, C, H * W]. */
static bool read_mean(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_sums *out)
{
    const struct rcc_known_integers *x = rcc_known_of(r, old->inputs[0]);
    if (!x->bytes || old->op == RCC_OP_AVG_POOL)
        return x->bytes && read_average(r, old, x->bytes, x->grid, old->attrs.window, out);
    struct rcc_node *map = x->bytes->op == RCC_OP_RESHAPE ? x->bytes->inputs[0] : x->bytes;
    const int64_t *dims = map->shape.dims;
    struct rcc_window window = RCC_UNIT_WINDOW;
    window.size[RCC_Y] = dims[2];
    window.size[RCC_X] = dims[3];
    return map->shape.rank == RCC_IMAGES_RANK && dims[0] == old->shape.dims[0] &&
           dims[1] == old->shape.dims[1] && rcc_max(dims[2], dims[3]) <= RCC_LONGEST_AVERAGE &&
           read_average(r, old, map, x->grid, window, out);
}

bool rcc_shift_sums(struct rcc_rewrite *r, const struct rcc_shape *shape, enum rcc_op op,
                    const struct rcc_node *by, struct rcc_sums *sums)
{
    const double *values = rcc_values_along(r->ctx, by, shape, sums->axis);
    for (int64_t k = 0; values && k < sums->count; k++) {
        double factor = op == RCC_OP_MUL ? values[k] : op == RCC_OP_DIV ? 1 / values[k] : 1;
        sums->weights.scales[k] *= factor;
        sums->shifts[k] = sums->shifts[k] * factor + (op == RCC_OP_ADD   ? values[k]
                                                      : op == RCC_OP_SUB ? -values[k]
                                                                         : 0);
    }
    return values != NULL;
}

/* The list that is an integer product's optional operand, or zeros. */
static const double *list_of(struct rcc_rewrite *r, const struct rcc_node *product, int operand,
                             int64_t count)
{
    const struct rcc_node *list = rcc_optional_operand(product, operand);
    return list ? rcc_values_along(r->ctx, list, &(struct rcc_shape){1, {count}}, 0)
                : rcc_repeated(r, count, 0);
}

/* A dead filter has no variance, so its batch norm has a gain of thousands, beside which no i32 bias is fine
 * enough. But its channel always rounds to 0, and so needs no weight. */
static void drop_dead_channels(struct rcc_rewrite *r, const struct rcc_known_integers *x,
                               struct rcc_sums *sums)
{
    const struct rcc_node *steps = x->bytes;
    double zero = (double)x->grid.zero;
    if (steps->op != RCC_OP_REQUANTIZE || steps->attrs.out_zero != x->grid.zero || steps->attrs.zero ||
        steps->attrs.min > zero || steps->attrs.max < zero)
        return;
    const struct rcc_node *conv = steps->inputs[0];
    if (conv->op != RCC_OP_CONV || !conv->inputs[1]->constant ||
        !rcc_shape_equal(&conv->shape, &steps->shape))
        return;
    const double *gains = rcc_values_along(r->ctx, steps->inputs[1], &steps->shape, sums->axis),
                 *bias = list_of(r, conv, RCC_BIAS_OPERAND, sums->count),
                 *zeros = list_of(r, conv, RCC_WEIGHT_ZERO_OPERAND, sums->count);
    int64_t terms = rcc_shape_elements(&conv->inputs[1]->shape) / sums->count;
    int8_t *filter = RCC_NEW_ARRAY(r->scratch, int8_t, terms);
    for (int64_t k = 0; gains && bias && zeros && k < sums->count; k++) {
        rcc_constant_read_as(conv->inputs[1]->constant, k * terms, 1, terms, RCC_I8, filter);
        double largest_sum = fabs(bias[k]);
        for (int64_t i = 0; i < terms; i++)
            largest_sum += fabs(filter[i] - zeros[k]) * UINT8_MAX;
        if (largest_sum * fabs(gains[k]) < 0.5)
            sums->weights.scales[k] = 0;
    }
}

static bool read_channels(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_sums *out)
{
    const struct rcc_known_integers *known = rcc_known_of(r, old);
    if (old->shape.rank != RCC_IMAGES_RANK ||
        !read_average(r, old, known->bytes, known->grid, (struct rcc_window)RCC_UNIT_WINDOW, out))
        return false;
    drop_dead_channels(r, known, out);
    return true;
}

bool rcc_read_sums(struct rcc_rewrite *r, const struct rcc_node *old, int depth, struct rcc_sums *out)
{
    if (rcc_known_of(r, old)->bytes) /* a batch norm may stand alone */
        return read_channels(r, old, out);
    if (is_product(old))
        return rcc_read_product(r, old, out);
    if (old->op == RCC_OP_DEQUANTIZE)
        return read_stated_product(r, old, out);
    if (rcc_is_short_average(old))
        return read_mean(r, old, out);
    int place = rcc_shifted_operand(r->ctx, old);
    return place >= 0 && depth < RCC_FARTHEST_OPERAND &&
           rcc_read_sums(r, old->inputs[place], depth + 1, out) &&
           rcc_shift_sums(r, &old->shape, old->op, old->inputs[!place], out);
}

const char *rcc_reason_for_floats(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    struct rcc_quantised_weights weights;
    if (!is_product(node))
        return node->op == RCC_OP_MATMUL ? "its weights are a vector"
                                         : "no int8 task transposes a convolution";
    if (!rcc_known_of(r, node->inputs[0])->bytes)
        return "its input is not quantised to 8 bits with one fixed scale";
    if (!read_weights(r, node->inputs[1], filter_axis(node), 0, &weights))
        return "its weights are not quantised to 8 bits with a fixed scale for each filter";
    return "its result is needed in floats, which no int8 task of this kind gives";
}
