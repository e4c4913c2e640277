/* Builds integer convolutions and matmuls, and the requantize or dequantize that reads their sums. */
#include <float.h>

#include "compiler/quantize/integer_sums.h"
#include "compiler/rewrite/forms.h"

/* How far rounding a bias or a faint filter may move a result, in its steps. A graph that writes the integer
 * product itself gets the result that it asks for, except beside a tie. */
#define MOST_ERROR 0.25
#define MOST_STATED_ERROR 1e-4

static int64_t terms_of(const struct rcc_sums *sums)
{
    return rcc_shape_elements(&sums->weights.bytes->shape) / sums->count /
           (sums->op == RCC_OP_CONV ? 1 : rcc_batch_count(&sums->weights.bytes->shape));
}

/* What a bias may add without a sum leaving i32. */
static double room_for_bias(const struct rcc_sums *sums)
{
    return INT32_MAX - (double)terms_of(sums) * UINT8_MAX * UINT8_MAX;
}

/* Tasks take a convolution's weights only from the bundle. */
static bool fix_weights(struct rcc_rewrite *r, struct rcc_sums *sums)
{
    struct rcc_node **bytes = &sums->weights.bytes;
    const struct rcc_constant *fixed =
        (*bytes)->constant || sums->is_stated ? NULL : rcc_fixed_value(r->ctx, *bytes);
    if (fixed)
        *bytes = rcc_rewrite_constant(r, sums->origin, fixed);
    return *bytes && ((*bytes)->constant || sums->op == RCC_OP_MATMUL);
}

/* The NPU multiplies by no negative gain. And training leaves filters that are almost nothing beside their
 * bias, which at their scale fills an i32. */
static double usable_scale(const struct rcc_sums *sums, int64_t k)
{
    return fmax(fabs(sums->weights.scales[k]), fabs(sums->shifts[k]) / (room_for_bias(sums) - 1));
}

/* Gives each filter its usable scale, and sets `errors` to the most that this changes its sum by. A filter is
 * turned over as -1 - w, which stays in i8. */
static bool rescale_filters(struct rcc_rewrite *r, struct rcc_sums *sums, double *errors)
{
    const struct rcc_constant *old = sums->weights.bytes->constant;
    double *scales = sums->weights.scales, *zeros = sums->weights.zeros;
    int8_t *bytes = NULL;
    for (int64_t k = 0; old && !sums->is_stated && k < sums->count; k++) {
        double scale = usable_scale(sums, k), zero = scales[k] < 0 ? -1 - zeros[k] : zeros[k];
        int64_t elements = rcc_shape_elements(&old->shape), length = elements / sums->count;
        if (scale == scales[k] || !(scale > 0 && isfinite(scale)))
            continue;
        if (!bytes) {
            bytes = RCC_NEW_ARRAY(&r->ctx->arena, int8_t, elements);
            rcc_constant_read_as(old, 0, 1, elements, RCC_I8, bytes);
        }
        for (int64_t i = 0; i < length; i++) {
            int8_t *weight = &bytes[sums->op == RCC_OP_CONV ? k * length + i : i * sums->count + k];
            double exact = (*weight - zeros[k]) * (scales[k] / scale);
            errors[k] += fabs(nearbyint(exact) - exact) * UINT8_MAX;
            *weight = (int8_t)(nearbyint(exact) + zero);
        }
        scales[k] = scale;
        zeros[k] = zero;
    }
    if (bytes)
        sums->weights.bytes = rcc_rewrite_constant(
            r, sums->origin,
            rcc_constant_of_tensor(&r->ctx->arena, &(struct rcc_tensor){RCC_I8, old->shape, bytes}));
    return sums->weights.bytes != NULL;
}

/* Pads with the zero point, as exporters write them for windows that are not centred, become the window's. */
static void take_padding(struct rcc_ctx *ctx, struct rcc_sums *sums)
{
    while (sums->op == RCC_OP_CONV && sums->x->op == RCC_OP_CONCAT &&
           sums->x->attrs.axis > RCC_FILTERED_AXIS) {
        const struct rcc_node *x = sums->x;
        double before = NAN, after = NAN, zero = (double)sums->attrs.zero;
        int first = rcc_is_filled(ctx, x->inputs[0], &before) && before == zero;
        int last =
            x->input_count - 1 - (rcc_is_filled(ctx, x->inputs[x->input_count - 1], &after) && after == zero);
        if (first != last)
            return;
        int axis = x->attrs.axis, side = axis - RCC_FILTERED_AXIS - 1;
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

static struct rcc_node *add_product(struct rcc_rewrite *r, struct rcc_sums *sums, const double *bias)
{
    struct rcc_shape list = {1, {sums->count}};
    bool has_zeros = !are_all(sums->weights.zeros, sums->count, 0);
    take_padding(r->ctx, sums);
    struct rcc_node *operands[RCC_WEIGHT_ZERO_OPERAND + 1] = {sums->x, sums->weights.bytes};
    int count = 2;
    if (has_zeros || !are_all(bias, sums->count, 0))
        operands[count++] = rcc_listed(r, RCC_I32, list, bias);
    if (has_zeros)
        operands[count++] = rcc_listed(r, RCC_I8, list, sums->weights.zeros);
    return rcc_rewrite_add(r, sums->origin, sums->op, operands, count, &sums->attrs);
}

/* A value for each filter or column, or one number if they are all equal. */
static struct rcc_node *add_list(struct rcc_rewrite *r, const struct rcc_sums *sums, const double *values)
{
    struct rcc_shape shape = {sums->op == RCC_OP_CONV ? RCC_IMAGES_RANK - RCC_FILTERED_AXIS : 1,
                              {sums->count, 1, 1}};
    return rcc_listed(r, RCC_F32, are_all(values, sums->count, values[0]) ? (struct rcc_shape){0} : shape,
                      values);
}

struct rcc_node *rcc_requantized_sums(struct rcc_rewrite *r, const struct rcc_node *old,
                                      const struct rcc_node *divisor, struct rcc_wanted_steps wanted)
{
    struct rcc_sums sums;
    if (!rcc_read_sums(r, old, 0, &sums) ||
        (divisor && !rcc_shift_sums(r, &old->shape, RCC_OP_DIV, divisor, &sums)) || !fix_weights(r, &sums))
        return NULL;
    double *gains = rcc_repeated(r, sums.count, 0), *bias = rcc_repeated(r, sums.count, 0),
           *errors = rcc_repeated(r, sums.count, 0);
    if (room_for_bias(&sums) <= 1 || !rescale_filters(r, &sums, errors))
        return NULL;
    for (int64_t k = 0; k < sums.count; k++) {
        double exact = sums.shifts[k] == 0 ? 0 : sums.shifts[k] / sums.weights.scales[k];
        gains[k] = sums.weights.scales[k] / wanted.grid.scale;
        bias[k] = nearbyint(exact);
        /* Written so that a NaN fails. */
        if (!(gains[k] >= 0 && gains[k] <= FLT_MAX && fabs(bias[k]) <= room_for_bias(&sums) &&
              (fabs(bias[k] - exact) + errors[k]) * gains[k] <=
                  (sums.is_stated ? MOST_STATED_ERROR : MOST_ERROR)))
            return NULL;
    }
    struct rcc_node *product = add_product(r, &sums, bias);
    if (product)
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
static bool has_task_for_sums(const struct rcc_sums *sums)
{
    const struct rcc_window *window = &sums->attrs.window;
    bool is_padded = rcc_padded_lines(window, RCC_Y, 0) || rcc_padded_lines(window, RCC_X, 0);
    return sums->attrs.groups == 1 && !(is_padded && sums->attrs.zero) &&
           are_all(sums->weights.zeros, sums->count, 0);
}

/* A classifier reads one pixel that a convolution wrote. As a 1x1 convolution it reads that where it lies,
 * and follows in the same job. Returns NULL for any other product. */
static struct rcc_node *add_product_of_pixel(struct rcc_rewrite *r, const struct rcc_sums *sums)
{
    struct rcc_node *map = sums->x, *weights = sums->weights.bytes;
    while (map->op == RCC_OP_RESHAPE)
        map = map->inputs[0];
    struct rcc_shape shape = {RCC_IMAGES_RANK, {1, terms_of(sums), 1, 1}};
    if (sums->op != RCC_OP_MATMUL || weights->shape.rank != 2 || !rcc_shape_equal(&map->shape, &shape) ||
        map->op != RCC_OP_REQUANTIZE || map->inputs[0]->op != RCC_OP_CONV)
        return NULL;
    shape.dims[0] = sums->count;
    weights =
        rcc_rewrite_add(r, sums->origin, RCC_OP_TRANSPOSE, &weights, 1, &(struct rcc_attrs){.perm = {1, 0}});
    struct rcc_sums pixel = *sums;
    pixel.op = RCC_OP_CONV;
    pixel.x = map;
    pixel.attrs.window = (struct rcc_window)RCC_UNIT_WINDOW;
    pixel.attrs.groups = 1;
    pixel.weights.bytes =
        rcc_rewrite_add(r, sums->origin, RCC_OP_RESHAPE, &weights, 1, &(struct rcc_attrs){.shape = shape});
    if (!pixel.weights.bytes || !has_task_for_sums(&pixel) || !fix_weights(r, &pixel))
        return NULL;
    struct rcc_node *y = add_product(r, &pixel, rcc_repeated(r, sums->count, 0));
    return rcc_rewrite_add(r, sums->origin, RCC_OP_RESHAPE, &y, 1,
                           &(struct rcc_attrs){.shape = sums->origin->shape});
}

/* The bias is added in floats, where nothing rounds it. */
static struct rcc_node *scaled_sums(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    struct rcc_sums sums;
    if (!rcc_read_product(r, node, &sums) || room_for_bias(&sums) < 0 ||
        (node->op == RCC_OP_CONV && !(fix_weights(r, &sums) && has_task_for_sums(&sums))))
        return NULL;
    struct rcc_node *product = add_product_of_pixel(r, &sums);
    if (!product)
        product = add_product(r, &sums, rcc_repeated(r, sums.count, 0));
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
