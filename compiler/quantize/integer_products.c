/* Convolutions, matmuls and averages of quantised values, with the scales and shifts that follow them. */
#include <float.h>

#include "compiler/quantize/integer_parts.h"
#include "compiler/rewrite/forms.h"

/* How far rounding a bias to a whole sum may move a result, in its steps. A graph that writes the integer
 * product itself gets the result that it asks for, except beside a tie. */
#define BIAS_ERROR 0.25
#define STATED_BIAS_ERROR 1e-4

enum { CHANNEL_AXIS = 1, MAP_RANK = 4 };

/* Stands for (bytes - zeros[k]) * scales[k], where k is the filter or column. */
struct weights {
    struct rcc_node *bytes;
    double *scales, *zeros;
};

/* Stands for product * weights.scales[k] + shifts[k], where k counts along `axis` of the old value. */
struct sums {
    const struct rcc_node *origin;
    enum rcc_op op;
    struct rcc_attrs attrs;
    struct rcc_node *x;
    struct weights weights;
    double *shifts;
    int64_t count;
    int axis;
    bool is_stated; /* the old graph has the integer product */
};

static double *filled(struct rcc_rewrite *r, int64_t count, double value)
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
                         struct weights *out)
{
    const struct rcc_known_integers *known = rcc_known_of(r, old);
    int64_t count = old->shape.dims[axis];
    if (known->bytes) {
        *out = (struct weights){known->bytes, filled(r, count, known->grid.scale),
                                filled(r, count, (double)known->grid.zero)};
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

static struct sums sums_like(struct rcc_rewrite *r, const struct rcc_node *old, enum rcc_op op)
{
    int axis = op == RCC_OP_CONV ? CHANNEL_AXIS : old->shape.rank - 1;
    struct sums sums = {old, op, old->attrs, .count = old->shape.dims[axis], .axis = axis};
    sums.attrs.dtype = RCC_I32;
    sums.shifts = filled(r, sums.count, 0);
    return sums;
}

static void read_features(struct sums *sums, struct rcc_node *bytes, struct rcc_grid grid)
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

static bool read_product(struct rcc_rewrite *r, const struct rcc_node *old, struct sums *out)
{
    const struct rcc_known_integers *x = rcc_known_of(r, old->inputs[0]);
    const struct rcc_node *bias = rcc_optional_operand(old, RCC_BIAS_OPERAND);
    if (!x->bytes)
        return false;
    *out = sums_like(r, old, old->op);
    if (!read_weights(r, old->inputs[1], filter_axis(old), 0, &out->weights) ||
        (bias && !(out->shifts = rcc_values_along(r->ctx, bias, &bias->shape, 0))))
        return false;
    read_features(out, x->bytes, x->grid);
    return true;
}

/* dequantize(x @ w + bias, scale), where x and w are i8 already. */
static bool read_stated_product(struct rcc_rewrite *r, const struct rcc_node *old, struct sums *out)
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
    out->weights = (struct weights){rcc_copy_of(r, product->inputs[1]),
                                    rcc_values_along(r->ctx, old->inputs[1], &old->shape, out->axis),
                                    filled(r, out->count, 0)};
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
                         struct rcc_grid grid, struct rcc_window window, struct sums *out)
{
    enum { WEIGHT = 64 };
    *out = sums_like(r, old, RCC_OP_CONV);
    out->attrs = (struct rcc_attrs){.window = window, .groups = out->count};
    int64_t taps = rcc_window_taps(&window);
    struct rcc_shape shape = {MAP_RANK, {out->count, 1, window.size[RCC_Y], window.size[RCC_X]}};
    out->weights =
        (struct weights){rcc_listed(r, RCC_I8, shape, filled(r, out->count * taps, WEIGHT)),
                         filled(r, out->count, 1 / (double)(WEIGHT * taps)), filled(r, out->count, 0)};
    read_features(out, map, grid);
    return out->weights.bytes != NULL;
}

/* A global pool is the mean of [N, C, H * W]. */
static bool read_mean(struct rcc_rewrite *r, const struct rcc_node *old, struct sums *out)
{
    const struct rcc_known_integers *x = rcc_known_of(r, old->inputs[0]);
    if (!x->bytes || old->op == RCC_OP_AVG_POOL)
        return x->bytes && read_average(r, old, x->bytes, x->grid, old->attrs.window, out);
    struct rcc_node *map = x->bytes->op == RCC_OP_RESHAPE ? x->bytes->inputs[0] : x->bytes;
    const int64_t *dims = map->shape.dims;
    struct rcc_window window = RCC_UNIT_WINDOW;
    window.size[RCC_Y] = dims[2];
    window.size[RCC_X] = dims[3];
    return map->shape.rank == MAP_RANK && dims[0] == old->shape.dims[0] && dims[1] == old->shape.dims[1] &&
           rcc_max(dims[2], dims[3]) <= RCC_LONGEST_AVERAGE &&
           read_average(r, old, map, x->grid, window, out);
}

static bool apply_affine(struct rcc_rewrite *r, const struct rcc_shape *shape, enum rcc_op op,
                         const struct rcc_node *by, struct sums *sums)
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

static bool read_sums(struct rcc_rewrite *r, const struct rcc_node *old, int depth, struct sums *out)
{
    const struct rcc_known_integers *known = rcc_known_of(r, old);
    if (known->bytes) /* a batch norm may stand alone */
        return old->shape.rank == MAP_RANK &&
               read_average(r, old, known->bytes, known->grid, (struct rcc_window)RCC_UNIT_WINDOW, out);
    if (is_product(old))
        return read_product(r, old, out);
    if (old->op == RCC_OP_DEQUANTIZE)
        return read_stated_product(r, old, out);
    if (rcc_is_short_average(old))
        return read_mean(r, old, out);
    int place = rcc_shifted_operand(r->ctx, old);
    return place >= 0 && depth < RCC_FARTHEST_OPERAND && read_sums(r, old->inputs[place], depth + 1, out) &&
           apply_affine(r, &old->shape, old->op, old->inputs[!place], out);
}

/* The NPU multiplies by no negative gain, and -1 - w turns a filter over without leaving i8. */
static const struct rcc_constant *with_positive_gains(struct rcc_rewrite *r, struct sums *sums,
                                                      const struct rcc_constant *weights)
{
    int64_t count = rcc_shape_elements(&weights->shape),
            run = sums->op == RCC_OP_CONV ? count / sums->count : 1;
    bool has_negative = false;
    for (int64_t k = 0; k < sums->count; k++)
        has_negative |= sums->weights.scales[k] < 0;
    if (!has_negative)
        return weights;
    int8_t *bytes = RCC_NEW_ARRAY(&r->ctx->arena, int8_t, count);
    rcc_constant_read_as(weights, 0, 1, count, RCC_I8, bytes);
    for (int64_t i = 0; i < count; i++)
        if (sums->weights.scales[i / run % sums->count] < 0)
            bytes[i] = (int8_t)(-1 - bytes[i]);
    for (int64_t k = 0; k < sums->count; k++) {
        if (sums->weights.scales[k] < 0)
            sums->weights.zeros[k] = -1 - sums->weights.zeros[k];
        sums->weights.scales[k] = fabs(sums->weights.scales[k]);
    }
    return rcc_constant_of_tensor(&r->ctx->arena, &(struct rcc_tensor){RCC_I8, weights->shape, bytes});
}

/* Tasks take a convolution's weights only from the bundle. */
static bool fix_weights(struct rcc_rewrite *r, struct sums *sums)
{
    struct rcc_node **bytes = &sums->weights.bytes;
    const struct rcc_constant *fixed = sums->is_stated ? (*bytes)->constant : rcc_fixed_value(r->ctx, *bytes);
    if (!fixed)
        return sums->op == RCC_OP_MATMUL;
    fixed = sums->is_stated ? fixed : with_positive_gains(r, sums, fixed);
    if (fixed != (*bytes)->constant)
        *bytes = rcc_rewrite_constant(r, sums->origin, fixed);
    return *bytes != NULL;
}

/* What a bias may add without a sum leaving i32. */
static double room_for_bias(const struct sums *sums)
{
    const struct rcc_shape *shape = &sums->weights.bytes->shape;
    int64_t terms = sums->op == RCC_OP_CONV ? elements_after(shape, 0) : rcc_last_dim(shape, 2);
    return INT32_MAX - (double)terms * UINT8_MAX * UINT8_MAX;
}

/* Pads with the zero point, as exporters write them for windows that are not centred, become the window's. */
static void take_padding(struct sums *sums)
{
    while (sums->op == RCC_OP_CONV && sums->x->op == RCC_OP_CONCAT && sums->x->attrs.axis > CHANNEL_AXIS) {
        const struct rcc_node *x = sums->x;
        double before = NAN, after = NAN, zero = (double)sums->attrs.zero;
        int first = rcc_is_filled(x->inputs[0], &before) && before == zero;
        int last =
            x->input_count - 1 - (rcc_is_filled(x->inputs[x->input_count - 1], &after) && after == zero);
        if (first != last)
            return;
        int axis = x->attrs.axis, side = axis - CHANNEL_AXIS - 1;
        int64_t lines = first ? x->inputs[0]->shape.dims[axis] : 0;
        sums->x = x->inputs[first];
        sums->attrs.window.pad[side] += lines;
        sums->attrs.window.pad[RCC_MAP_AXES + side] +=
            x->shape.dims[axis] - lines - sums->x->shape.dims[axis];
    }
}

static bool are_all(const double *values, int64_t count, double value)
{
    for (int64_t i = 0; i < count; i++)
        if (values[i] != value)
            return false;
    return true;
}

static struct rcc_node *add_product(struct rcc_rewrite *r, struct sums *sums, const double *bias)
{
    struct rcc_shape list = {1, {sums->count}};
    bool has_zeros = !are_all(sums->weights.zeros, sums->count, 0);
    take_padding(sums);
    struct rcc_node *operands[RCC_WEIGHT_ZERO_OPERAND + 1] = {sums->x, sums->weights.bytes};
    int count = 2;
    if (has_zeros || !are_all(bias, sums->count, 0))
        operands[count++] = rcc_listed(r, RCC_I32, list, bias);
    if (has_zeros)
        operands[count++] = rcc_listed(r, RCC_I8, list, sums->weights.zeros);
    return rcc_rewrite_add(r, sums->origin, sums->op, operands, count, &sums->attrs);
}

/* A value for each filter or column, or one number if they are all equal. */
static struct rcc_node *add_list(struct rcc_rewrite *r, const struct sums *sums, const double *values)
{
    struct rcc_shape shape = {sums->op == RCC_OP_CONV ? MAP_RANK - CHANNEL_AXIS : 1, {sums->count, 1, 1}};
    return rcc_listed(r, RCC_F32, are_all(values, sums->count, values[0]) ? (struct rcc_shape){0} : shape,
                      values);
}

struct rcc_node *rcc_requantized_sums(struct rcc_rewrite *r, const struct rcc_node *old,
                                      const struct rcc_node *divisor, struct rcc_wanted_steps wanted)
{
    struct sums sums;
    if (!read_sums(r, old, 0, &sums) ||
        (divisor && !apply_affine(r, &old->shape, RCC_OP_DIV, divisor, &sums)) || !fix_weights(r, &sums))
        return NULL;
    double *gains = filled(r, sums.count, 0), *bias = filled(r, sums.count, 0);
    for (int64_t k = 0; k < sums.count; k++) {
        double exact = sums.shifts[k] == 0 ? 0 : sums.shifts[k] / sums.weights.scales[k];
        gains[k] = sums.weights.scales[k] / wanted.grid.scale;
        bias[k] = nearbyint(exact);
        /* Written so that a NaN fails. */
        if (!(gains[k] >= 0 && gains[k] <= FLT_MAX && fabs(bias[k]) <= room_for_bias(&sums) &&
              fabs(bias[k] - exact) * gains[k] <= (sums.is_stated ? STATED_BIAS_ERROR : BIAS_ERROR)))
            return NULL;
    }
    struct rcc_node *product = add_product(r, &sums, bias);
    if (product && sums.origin->op != RCC_OP_DEQUANTIZE)
        product->name = sums.origin->name;
    struct rcc_attrs attrs = rcc_attrs_giving(wanted);
    struct rcc_node *y = rcc_add_pair(r, RCC_OP_REQUANTIZE, product, add_list(r, &sums, gains), &attrs);
    if (!y || rcc_shape_equal(&y->shape, &old->shape))
        return y;
    return rcc_rewrite_add(r, old, RCC_OP_RESHAPE, &y, 1, &(struct rcc_attrs){.shape = old->shape});
}

/* A scale can wait until after the sum if all terms share it. `back` counts their axis from the end. */
static bool scales_whole_sums(const struct rcc_node *old, int back)
{
    return old->op == RCC_OP_DEQUANTIZE && old->input_count == 2 && old->inputs[0]->dtype == RCC_I8 &&
           old->shape.rank > 1 && rcc_shape_equal(&old->shape, &old->inputs[0]->shape) &&
           rcc_last_dim(&old->inputs[1]->shape, back) == 1;
}

/* Its scales may be found at run time, and differ from row to row. */
static struct rcc_node *symmetric_matmul(struct rcc_rewrite *r)
{
    const struct rcc_node *a = r->node->inputs[0], *b = r->node->inputs[1];
    if (!scales_whole_sums(a, 1) || !scales_whole_sums(b, 2) ||
        rcc_last_dim(&a->shape, 1) > INT32_MAX / (INT8_MIN * INT8_MIN))
        return NULL;
    struct rcc_node *sums =
        rcc_add_pair(r, RCC_OP_MATMUL, rcc_copy_of(r, a->inputs[0]), rcc_copy_of(r, b->inputs[0]), NULL);
    struct rcc_node *a_scale = rcc_cast_to(r, rcc_copy_of(r, a->inputs[1]), RCC_F32),
                    *b_scale = rcc_cast_to(r, rcc_copy_of(r, b->inputs[1]), RCC_F32);
    return rcc_add_pair(r, RCC_OP_DEQUANTIZE, sums, rcc_add_pair(r, RCC_OP_MUL, a_scale, b_scale, NULL),
                        NULL);
}

/* Boards have given i32 only from direct convolutions that pad with 0 and have symmetric weights. Any other
 * is faster in fp16 than on the host. */
static bool has_task_for_sums(const struct sums *sums)
{
    const struct rcc_window *window = &sums->attrs.window;
    bool is_padded = rcc_padded_lines(window, RCC_Y, 0) || rcc_padded_lines(window, RCC_X, 0);
    return sums->attrs.groups == 1 && !(is_padded && sums->attrs.zero) &&
           are_all(sums->weights.zeros, sums->count, 0);
}

/* The bias is added in floats, where nothing rounds it. */
static struct rcc_node *scaled_sums(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    struct sums sums;
    if (!is_product(node) || !read_product(r, node, &sums) || room_for_bias(&sums) < 0 ||
        (node->op == RCC_OP_CONV && !(fix_weights(r, &sums) && has_task_for_sums(&sums))))
        return NULL;
    struct rcc_node *product = add_product(r, &sums, filled(r, sums.count, 0));
    struct rcc_node *y =
        rcc_add_pair(r, RCC_OP_DEQUANTIZE, product, add_list(r, &sums, sums.weights.scales), NULL);
    return node->input_count > RCC_BIAS_OPERAND
               ? rcc_add_pair(r, RCC_OP_ADD, y, add_list(r, &sums, sums.shifts), NULL)
               : y;
}

struct rcc_node *rcc_dequantized_sums(struct rcc_rewrite *r)
{
    struct rcc_node *y = scaled_sums(r);
    return rcc_cast_to(r, !y && r->node->op == RCC_OP_MATMUL ? symmetric_matmul(r) : y, r->node->dtype);
}

const char *rcc_reason_for_floats(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    struct weights weights;
    if (!is_product(node))
        return node->op == RCC_OP_MATMUL ? "its weights are a vector"
                                         : "no int8 task transposes a convolution";
    if (!rcc_known_of(r, node->inputs[0])->bytes)
        return "its input is not quantised to 8 bits with one fixed scale";
    if (!read_weights(r, node->inputs[1], filter_axis(node), 0, &weights))
        return "its weights are not quantised to 8 bits with a fixed scale for each filter";
    return "its result is needed in floats, which no int8 task of this kind gives";
}
