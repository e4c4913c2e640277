/* Pools over one to three axes. */
#include <math.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/model.h"
#include "ir/base/numbers.h"

static struct rcc_node *pool_plane(struct rcc_onnx_op *op, struct rcc_node *x,
                                   const struct rcc_onnx_side *down, const struct rcc_onnx_side *across)
{
    struct rcc_attrs attrs = {.window = {.size = {down->window.size[RCC_Y], across->window.size[RCC_Y]},
                                         .stride = {down->window.stride[RCC_Y], across->window.stride[RCC_Y]},
                                         .pad = {down->window.pad[RCC_TOP], across->window.pad[RCC_TOP],
                                                 down->overhang, across->overhang}}};
    return rcc_onnx_add(op, (enum rcc_op)op->variant, &x, 1, &attrs);
}

static struct rcc_node *pool_dilated(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                     const struct rcc_onnx_side *side)
{
    bool takes_max = op->variant == RCC_OP_MAX_POOL;
    struct rcc_node *fill = takes_max ? rcc_onnx_scalar(op, x->dtype, -INFINITY) : NULL;
    return rcc_onnx_reduce_axis(op, takes_max ? RCC_OP_REDUCE_MAX : RCC_OP_REDUCE_MEAN,
                                rcc_onnx_stack_taps(op, x, axis, side, fill), axis);
}

static struct rcc_node *pool_line(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                  const struct rcc_onnx_side *side)
{
    static const struct rcc_onnx_side unpooled = {.window = RCC_UNIT_WINDOW};
    struct rcc_shape shape = x->shape;
    struct rcc_shape planes = {
        4, {1, rcc_onnx_span(&shape, 0, axis), side->length, rcc_onnx_span(&shape, axis + 1, shape.rank)}};
    x = side->window.dilation[RCC_Y] > 1 ? pool_dilated(op, x, axis, side)
                                         : pool_plane(op, rcc_onnx_reshape(op, x, &planes), side, &unpooled);
    shape.dims[axis] = side->count;
    return rcc_onnx_reshape(op, x, &shape);
}

/* How many of a window's taps lie before `position` of the padded axis. */
static int64_t taps_before(const struct rcc_onnx_side *side, int64_t window, int64_t position)
{
    return rcc_min(side->window.size[RCC_Y],
                   rcc_ceil_div(rcc_max(0, position - window * side->window.stride[RCC_Y]),
                                side->window.dilation[RCC_Y]));
}

/* Along an axis that varies, and so has no dilation. */
static struct rcc_node *count_taps(struct rcc_onnx_op *op, const struct rcc_onnx_side *side,
                                   struct rcc_length windows, int64_t first, struct rcc_length end)
{
    int64_t stride = side->window.stride[RCC_Y];
    struct rcc_node *from = rcc_onnx_with_number(
        op, RCC_OP_MAX, rcc_onnx_range(op, rcc_fixed(0), windows, stride), (double)first);
    struct rcc_node *to = rcc_onnx_range(op, rcc_fixed(side->window.size[RCC_Y]), windows, stride);
    to = rcc_onnx_binary(op, RCC_OP_MIN, to, rcc_onnx_length_value(op, end));
    return rcc_onnx_with_number(op, RCC_OP_MAX, rcc_onnx_binary(op, RCC_OP_SUB, to, from), 1);
}

/* The graph's average divides by the whole window, and ONNX's only by the taps that count. */
static struct rcc_node *discount_padding(struct rcc_onnx_op *op, struct rcc_node *y, int axis,
                                         const struct rcc_onnx_side *side, bool counts_padding)
{
    if (counts_padding ? side->overhang <= side->window.pad[RCC_BOTTOM]
                       : !side->window.pad[RCC_TOP] && !side->overhang)
        return y;
    int64_t first = counts_padding ? 0 : side->window.pad[RCC_TOP];
    int64_t end =
        side->window.pad[RCC_TOP] + side->length + (counts_padding ? side->window.pad[RCC_BOTTOM] : 0);
    int64_t *taps = rcc_onnx_new_table(op, side->count);
    if (!taps)
        return NULL;
    for (int64_t i = 0; i < side->count; i++)
        taps[i] = rcc_max(1, taps_before(side, i, end) - taps_before(side, i, first));
    struct rcc_length true_end = rcc_length_add(
        rcc_onnx_graph(op), rcc_onnx_length(op, rcc_onnx_input(op, 0), axis), rcc_fixed(end - side->length));
    struct rcc_node *list = side->dims
                                ? count_taps(op, side, rcc_onnx_length(op, y, axis), first, true_end)
                                : rcc_onnx_tensor(op, RCC_I64, &(struct rcc_shape){1, {side->count}}, taps);
    list = rcc_onnx_cast(op, list, RCC_F32);
    list =
        rcc_onnx_binary(op, RCC_OP_DIV, rcc_onnx_scalar(op, RCC_F32, (double)side->window.size[RCC_Y]), list);
    return rcc_onnx_binary(op, RCC_OP_MUL, y,
                           rcc_onnx_along_axis(op, rcc_onnx_cast(op, list, y->dtype), y, axis));
}

static struct rcc_node *pool(struct rcc_onnx_op *op, struct rcc_node *x, const struct rcc_onnx_sides *axes)
{
    const struct rcc_onnx_side *sides = axes->sides;
    if (axes->rank == 2 && sides[0].window.dilation[RCC_Y] == 1 && sides[1].window.dilation[RCC_Y] == 1)
        return pool_plane(op, x, &sides[0], &sides[1]);
    for (int i = 0; x && i < axes->rank; i++)
        x = pool_line(op, x, RCC_ONNX_FIRST_SIDE + i, &sides[i]);
    return x;
}

/* What each pixel's place in its plane is called, where the first side runs fastest. */
static struct rcc_node *column_major_names(struct rcc_onnx_op *op, const struct rcc_shape *plane)
{
    struct rcc_shape reversed = {.rank = plane->rank};
    int perm[RCC_MAX_RANK] = {0};
    for (int d = 0; d < plane->rank; d++) {
        perm[d] = plane->rank - 1 - d;
        reversed.dims[d] = plane->dims[perm[d]];
    }
    struct rcc_node *names =
        rcc_onnx_reshape(op, rcc_onnx_count_up(op, rcc_shape_elements(plane), 0), &reversed);
    return rcc_onnx_flat(op, rcc_onnx_transpose(op, names, perm));
}

/* Of each window's first maximum, among all elements of `x`. Negated, the first place is the largest. */
static struct rcc_node *places_of_maxima(struct rcc_onnx_op *op, struct rcc_node *x,
                                         const struct rcc_onnx_sides *axes)
{
    rcc_onnx_make_exact(op, rcc_node_dims(x), "numbers its maxima by it");
    struct rcc_shape plane = x->shape, planes = x->shape;
    plane.dims[0] = plane.dims[1] = 1;
    for (int d = RCC_ONNX_FIRST_SIDE; d < planes.rank; d++)
        planes.dims[d] = 1;
    int64_t pixels = rcc_shape_elements(&plane);
    struct rcc_node *places =
        rcc_onnx_cast(op, rcc_onnx_reshape(op, rcc_onnx_count_up(op, pixels, 0), &plane), RCC_F32);
    struct rcc_node *none = rcc_onnx_scalar(op, RCC_F32, -INFINITY);
    places = rcc_onnx_unary(op, RCC_OP_NEG, places);
    x = rcc_onnx_in_fp32(op, rcc_onnx_cast(op, x, RCC_F32));
    for (int i = 0; i < axes->rank; i++) {
        struct rcc_attrs over_taps = {.axis = RCC_ONNX_FIRST_SIDE + i};
        struct rcc_node *taps = rcc_onnx_stack_taps(op, x, over_taps.axis, &axes->sides[i], none);
        struct rcc_node *is_less = rcc_onnx_binary(
            op, RCC_OP_LESS, taps, rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_MAX, taps, over_taps.axis));
        places = rcc_onnx_where(op, is_less, none,
                                rcc_onnx_stack_taps(op, places, over_taps.axis, &axes->sides[i], none));
        places = rcc_onnx_add(op, RCC_OP_REDUCE_MAX, &places, 1, &over_taps);
        x = rcc_onnx_add(op, RCC_OP_REDUCE_MAX, &taps, 1, &over_taps);
    }
    places = rcc_onnx_cast(op, rcc_onnx_unary(op, RCC_OP_NEG, places), RCC_I64);
    if (rcc_onnx_attr_int(op, "storage_order", 0))
        places = rcc_onnx_gather(op, column_major_names(op, &plane), places, 0);
    struct rcc_node *starts =
        rcc_onnx_reshape(op, rcc_onnx_count_up(op, rcc_shape_elements(&planes), 0), &planes);
    return rcc_onnx_binary(op, RCC_OP_ADD, places,
                           rcc_onnx_with_number(op, RCC_OP_MUL, starts, (double)pixels));
}

void rcc_onnx_pool(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    bool counts_padding = rcc_onnx_attr_int(op, "count_include_pad", 0);
    struct rcc_onnx_sides axes;
    rcc_onnx_has_attr(op, "storage_order"); /* only of the indices */
    if (!rcc_onnx_read_window(op, x, NULL, rcc_onnx_attr_int(op, "ceil_mode", 0), &axes))
        return;
    struct rcc_node *y = pool(op, x, &axes);
    for (int i = 0; y && op->variant == RCC_OP_AVG_POOL && i < axes.rank; i++)
        y = discount_padding(op, y, RCC_ONNX_FIRST_SIDE + i, &axes.sides[i], counts_padding);
    rcc_onnx_set_output(op, 0, y);
    if (op->variant == RCC_OP_MAX_POOL && rcc_onnx_wants_output(op, 1))
        rcc_onnx_set_output(op, 1, places_of_maxima(op, x, &axes));
}

static struct rcc_node *pool_globally(struct rcc_onnx_op *op, struct rcc_node *x)
{
    if (!rcc_onnx_need_rank(op, x, RCC_ONNX_FIRST_SIDE, RCC_MAX_RANK))
        return NULL;
    struct rcc_shape shape = x->shape;
    struct rcc_shape rows = {3, {shape.dims[0], shape.dims[1], rcc_onnx_span(&shape, 2, shape.rank)}};
    for (int d = RCC_ONNX_FIRST_SIDE; d < shape.rank; d++)
        shape.dims[d] = 1;
    x = rcc_onnx_reduce_axis(op, (enum rcc_op)op->variant, rcc_onnx_reshape(op, x, &rows), 2);
    return rcc_onnx_reshape(op, x, &shape);
}

void rcc_onnx_global_pool(struct rcc_onnx_op *op)
{
    rcc_onnx_set_output(op, 0, pool_globally(op, rcc_onnx_input(op, 0)));
}

static struct rcc_node *powers(struct rcc_onnx_op *op)
{
    struct rcc_node *sizes = rcc_onnx_unary(op, RCC_OP_ABS, rcc_onnx_in_fp32(op, rcc_onnx_input(op, 0)));
    return rcc_onnx_with_number(op, RCC_OP_POW, sizes, (double)rcc_onnx_attr_int(op, "p", 2));
}

static void set_root(struct rcc_onnx_op *op, struct rcc_node *sums)
{
    sums = rcc_onnx_with_number(op, RCC_OP_POW, sums, 1 / (double)rcc_onnx_attr_int(op, "p", 2));
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, sums, rcc_onnx_input(op, 0)->dtype));
}

void rcc_onnx_lp_pool(struct rcc_onnx_op *op)
{
    struct rcc_onnx_sides axes;
    if (!rcc_onnx_read_window(op, rcc_onnx_input(op, 0), NULL, rcc_onnx_attr_int(op, "ceil_mode", 0), &axes))
        return;
    double taps = 1;
    for (int i = 0; i < axes.rank; i++)
        taps *= (double)axes.sides[i].window.size[RCC_Y];
    set_root(op, rcc_onnx_with_number(op, RCC_OP_MUL, pool(op, powers(op), &axes), taps));
}

void rcc_onnx_global_lp_pool(struct rcc_onnx_op *op)
{
    set_root(op, pool_globally(op, powers(op)));
}
