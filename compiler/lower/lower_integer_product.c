/* Lowers any integer product with zero points or a bias to a plain i8 matmul, and work for the host round it:
 *
 *   sum((x - zx) * (w - zw)) + bias = sum(x * w) + bias - zx * sum(w) - zw * (sum(x) - terms * zx)
 *
 * It serves where no task requantises the sums as it makes them. */
#include <float.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/products.h"
#include "ir/graph/integers.h"
#include "ir/graph/scalars.h"

static const char reason[] = "no task gives i32 sums with zero points or a bias";

/* The host is fastest in f32, whose whole numbers hold short sums, and slowest in i64. In any of them only
 * the bias, added last, can make a sum saturate. */
static enum rcc_dtype exact_type(int64_t terms)
{
    return terms <= (1 << FLT_MANT_DIG) / (UINT8_MAX * UINT8_MAX) ? RCC_F32
           : terms <= INT16_MAX                                   ? RCC_I32
                                                                  : RCC_I64;
}

static bool is_all_zeros(const struct rcc_node *node)
{
    int64_t value = !node->constant;
    for (int64_t i = 0; !value && i < node->shape.dims[0]; i++)
        rcc_constant_read_integers(node->constant, i, 1, 1, &value);
    return !value;
}

/* Of the last axis, which stays with one element. */
static struct rcc_view row_sums(struct rcc_lowering *l, const struct rcc_view *x)
{
    struct rcc_shape shape = x->shape;
    shape.dims[shape.rank - 1] = 1;
    struct rcc_host_builder b = rcc_host_begin(l, &x->shape, exact_type(rcc_last_dim(&x->shape, 1)), reason);
    return rcc_host_result(&b, rcc_host_unary(&b, RCC_HOST_ROW_SUM, rcc_host_load(&b, x)), &shape);
}

/* Reads along the axis on which the elements lie closer. */
static struct rcc_view constant_column_sums(struct rcc_lowering *l, const struct rcc_view *w)
{
    struct rcc_arena *arena = &l->ctx->arena;
    int along = w->step[1].col && (!w->step[0].col || w->step[1].col < w->step[0].col);
    int64_t *line = RCC_NEW_ARRAY(arena, int64_t, w->shape.dims[along]);
    int32_t *sums = RCC_NEW_ARRAY(arena, int32_t, w->shape.dims[1]);
    for (int64_t i = 0; i < w->shape.dims[!along]; i++) {
        rcc_constant_read_integers(w->storage->constant, w->first.col + i * w->step[!along].col,
                                   w->step[along].col, w->shape.dims[along], line);
        for (int64_t j = 0; j < w->shape.dims[along]; j++)
            sums[along ? j : i] = (int32_t)rcc_saturate(RCC_I32, sums[along ? j : i] + line[j]);
    }
    return rcc_constant_view(
        l, rcc_constant_of_tensor(arena, &(struct rcc_tensor){RCC_I32, {1, {w->shape.dims[1]}}, sums}));
}

static struct rcc_view column_sums(struct rcc_lowering *l, const struct rcc_view *w)
{
    int last = w->shape.rank - 1;
    if (last == 1 && w->storage->constant && w->storage->arrangement == RCC_DENSE)
        return constant_column_sums(l, w);
    struct rcc_view columns = rcc_view_swap(w, last - 1, last), sums = row_sums(l, &columns);
    return rcc_view_swap(&sums, last - 1, last);
}

/* `sums` is x @ w. The bias and the weights' zero points broadcast to it once they have `list_shape`. */
static struct rcc_view with_offsets(struct rcc_lowering *l, const struct rcc_view *sums,
                                    const struct rcc_view *x, const struct rcc_view *w,
                                    const struct rcc_shape *list_shape)
{
    const struct rcc_node *node = l->node;
    double zero = (double)node->attrs.zero;
    struct rcc_view lists[RCC_WEIGHT_ZERO_OPERAND + 1] = {0}, of_columns = {0}, of_rows = {0};
    if (!sums->storage || (zero == 0 && node->input_count == 2))
        return *sums;
    for (int i = RCC_BIAS_OPERAND; i < node->input_count; i++) {
        struct rcc_view list = rcc_operand_value(l, i);
        lists[i] = rcc_reshaped(l, &list, list_shape);
    }
    if (zero != 0)
        of_columns = column_sums(l, w);
    if (node->input_count > RCC_WEIGHT_ZERO_OPERAND)
        of_rows = row_sums(l, x);

    struct rcc_host_builder b =
        rcc_host_begin(l, &sums->shape, exact_type(rcc_last_dim(&x->shape, 1)), reason);
    int y = rcc_host_load(&b, sums);
    if (of_columns.storage) {
        int total = rcc_host_load(&b, &of_columns);
        y = rcc_host_binary(&b, RCC_HOST_SUB, y,
                            rcc_host_binary(&b, RCC_HOST_MUL, total, rcc_host_number(&b, zero)));
    }
    if (of_rows.storage) {
        int total = rcc_host_load(&b, &of_rows);
        total = rcc_host_binary(&b, RCC_HOST_SUB, total,
                                rcc_host_number(&b, zero * (double)rcc_last_dim(&x->shape, 1)));
        total = rcc_host_binary(&b, RCC_HOST_MUL, total, rcc_host_load(&b, &lists[RCC_WEIGHT_ZERO_OPERAND]));
        y = rcc_host_binary(&b, RCC_HOST_SUB, y, total);
    }
    if (b.dtype == RCC_F32) {
        b.dtype = RCC_I32;
        y = rcc_host_cast(&b, y, RCC_I32);
    }
    if (node->input_count > RCC_BIAS_OPERAND && !is_all_zeros(node->inputs[RCC_BIAS_OPERAND]))
        y = rcc_host_binary(&b, RCC_HOST_ADD, y, rcc_host_load(&b, &lists[RCC_BIAS_OPERAND]));
    return rcc_host_result(&b, rcc_host_cast(&b, y, RCC_I32), &sums->shape);
}

static struct rcc_view lower_matmul(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    struct rcc_view sums = rcc_lower_matmul(l), x = rcc_operand_value(l, 0), w = rcc_operand_value(l, 1);
    if (!sums.storage)
        return sums;
    struct rcc_shape shape = node->shape;
    if (x.shape.rank == 1) { /* the one row gets its axis back */
        shape.dims[shape.rank] = shape.dims[shape.rank - 1];
        shape.dims[shape.rank++ - 1] = 1;
    }
    sums = rcc_reshaped(l, &sums, &shape);
    sums = with_offsets(l, &sums, &x, &w, &(struct rcc_shape){1, {rcc_last_dim(&shape, 1)}});
    return rcc_reshaped(l, &sums, &node->shape);
}

static void fill_with_zero_point(struct rcc_lowering *l, const struct rcc_view *view, int axis,
                                 struct rcc_range lines)
{
    if (!lines.count)
        return;
    struct rcc_view place = rcc_view_slice(view, axis, lines.first, lines.count, 1);
    struct rcc_host_builder b = rcc_host_begin(l, &place.shape, RCC_I8, NULL);
    rcc_host_store(&b, rcc_host_number(&b, (double)l->node->attrs.zero), &place);
}

/* A dense copy of the convolution's input, inside its padding. */
static struct rcc_view padded_input(struct rcc_lowering *l, const struct rcc_shape *shape)
{
    const int64_t *pad = l->node->attrs.window.pad;
    struct rcc_view x = rcc_operand_value(l, 0), padded = rcc_new_dense(l, RCC_I8, shape), inner = padded;
    for (int side = 0; side < RCC_MAP_AXES; side++) {
        int axis = 2 + side;
        fill_with_zero_point(l, &inner, axis, (struct rcc_range){0, pad[side]});
        fill_with_zero_point(l, &inner, axis,
                             (struct rcc_range){pad[side] + x.shape.dims[axis], pad[RCC_MAP_AXES + side]});
        inner = rcc_view_slice(&inner, axis, pad[side], x.shape.dims[axis], 1);
    }
    rcc_host_copy(l, &x, &inner);
    return padded;
}

/* [image, group, pixel, term]. Has no storage after an error. */
static struct rcc_view windows_of(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    const struct rcc_window *window = &node->attrs.window;
    const int64_t *in = node->inputs[0]->shape.dims, *out = node->shape.dims, groups = node->attrs.groups;
    int64_t height = rcc_padded_lines(window, RCC_Y, in[2]), width = rcc_padded_lines(window, RCC_X, in[3]);
    double pixels =
        fmax((double)height * (double)width, (double)(out[2] * out[3]) * (double)rcc_window_taps(window));
    if (pixels * (double)(in[0] * in[1]) > UINT32_MAX) {
        rcc_error(l->ctx, node->loc, "conv '%s': the windows of '%s' take more than 4 GiB", node->name,
                  node->inputs[0]->name);
        rcc_hint(l->ctx, "use smaller dimensions, or less padding");
        return (struct rcc_view){0};
    }
    int64_t channels = in[1] / groups, plane = height * width;
    struct rcc_view view = padded_input(l, &(struct rcc_shape){4, {in[0], in[1], height, width}});
    view.shape = (struct rcc_shape){
        7, {in[0], groups, out[2], out[3], channels, window->size[RCC_Y], window->size[RCC_X]}};
    const int64_t steps[] = {in[1] * plane,
                             channels * plane,
                             window->stride[RCC_Y] * width,
                             window->stride[RCC_X],
                             plane,
                             window->dilation[RCC_Y] * width,
                             window->dilation[RCC_X]};
    for (int d = 0; d < view.shape.rank; d++)
        view.step[d] = (struct rcc_position){.col = view.shape.dims[d] > 1 ? steps[d] : 0};
    return rcc_reshaped(
        l, &view,
        &(struct rcc_shape){4, {in[0], groups, out[2] * out[3], channels * rcc_window_taps(window)}});
}

static struct rcc_view lower_conv(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    struct rcc_view x = windows_of(l), w = rcc_operand_value(l, 1);
    if (!x.storage)
        return x;
    int64_t groups = node->attrs.groups, filters = w.shape.dims[0] / groups,
            terms = rcc_last_dim(&x.shape, 1);
    w = rcc_reshaped(l, &w, &(struct rcc_shape){3, {groups, filters, terms}});
    w = rcc_view_swap(&w, 1, 2);
    struct rcc_view each =
        rcc_view_broadcast(&w, &(struct rcc_shape){4, {x.shape.dims[0], groups, terms, filters}});
    struct rcc_view sums = groups > 1 ? rcc_multiply_on_host(l, &x, &each, RCC_I8, RCC_I32, reason)
                                      : rcc_multiply(l, &x, &each, RCC_I8, RCC_I32, true);
    if (groups == 1)
        w = rcc_reshaped(l, &w, &(struct rcc_shape){2, {terms, filters}});
    sums = with_offsets(l, &sums, &x, &w, &(struct rcc_shape){3, {groups, 1, filters}});
    if (!sums.storage)
        return sums;
    sums = rcc_view_swap(&sums, 2, 3);
    return rcc_reshaped(l, &sums, &node->shape);
}

struct rcc_view rcc_lower_offset_product(struct rcc_lowering *l)
{
    return l->node->op == RCC_OP_CONV ? lower_conv(l) : lower_matmul(l);
}
