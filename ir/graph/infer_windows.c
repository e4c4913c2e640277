/* The type rules of pools, resizing and convolutions. */
#include <inttypes.h>
#include <math.h>

#include "ir/graph/infer_rules.h"
#include "ir/graph/integers.h"

static const char *const sides[] = {"height", "width"};

static bool need_four_axes(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x,
                           const char *form)
{
    return x->shape.rank == 4 ||
           rcc_refuse_node(ctx, node, "'%s' is %s, but it must be %s", x->name, RCC_TYPE_OF(x), form);
}

bool rcc_infer_pool(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    struct rcc_window *window = &node->attrs.window;
    if (!(node->op == RCC_OP_AVG_POOL ? rcc_need_float : rcc_need_number)(ctx, node, x))
        return false;
    if (!need_four_axes(ctx, node, x, "[N, C, H, W]"))
        return false;
    for (int i = 0; i < 2; i++) {
        int64_t size = window->size[i], before = window->pad[i], after = window->pad[i + 2];
        if (!window->stride[i])
            window->stride[i] = size;
        window->dilation[i] = 1;
        if (size < 1 || size > RCC_MAX_ELEMENTS || window->stride[i] < 1 || rcc_min(before, after) < 0)
            return rcc_refuse_node(ctx, node,
                                   "kernel and stride must be at least 1, and pad cannot be negative");
        if (node->op == RCC_OP_MAX_POOL && rcc_max(before, after) >= size)
            return rcc_refuse_node(ctx, node,
                                   "pad must be less than the kernel's %s of %" PRId64
                                   ", or a window would hold only padding",
                                   sides[i], size);
        int64_t padded = x->shape.dims[2 + i] + before + after;
        if (size > padded)
            return rcc_refuse_node(ctx, node,
                                   "the kernel's %s is %" PRId64 ", but that of '%s' is only %" PRId64
                                   " with its padding",
                                   sides[i], size, x->name, padded);
        node->shape.dims[2 + i] = rcc_output_lines(window, i, x->shape.dims[2 + i]);
    }
    return true;
}

bool rcc_infer_resize(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_resize *resize = &node->attrs.resize;
    if (!need_four_axes(ctx, node, node->inputs[0], "[N, C, H, W]") ||
        (resize->mode != RCC_RESIZE_NEAREST && !rcc_need_float(ctx, node, node->inputs[0])) ||
        !rcc_need_finite(ctx, node, "cubic_a", resize->cubic_a))
        return false;
    for (int i = 0; i < RCC_MAP_AXES; i++) {
        double lines = resize->scale[i] * (double)node->shape.dims[2 + i];
        if (resize->scale[i] != 0 && !(lines >= 0.5 && fabs(lines - (double)resize->size[i]) < 1.5))
            return rcc_refuse_node(ctx, node, "a scale of %g does not make a %s of %" PRId64 " into %" PRId64,
                                   resize->scale[i], sides[i], node->shape.dims[2 + i], resize->size[i]);
        if (!rcc_need_finite(ctx, node, "roi", resize->roi[i] - resize->roi[RCC_MAP_AXES + i]))
            return false;
        node->shape.dims[2 + i] = resize->size[i];
    }
    return true;
}

/* Weights and a bias may be f32 beside any float, as folding leaves them. */
static bool infer_filter_types(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0], *w = node->inputs[1];
    if (!rcc_check_zero_point(ctx, node))
        return false;
    if (node->op == RCC_OP_CONV && x->dtype == RCC_I8) {
        node->dtype = RCC_I32;
        return rcc_need_same_type(ctx, node, x, w) && rcc_check_offsets(ctx, node, w->shape.dims[0]);
    }
    if (!rcc_need_float(ctx, node, x))
        return false;
    if (node->input_count > RCC_WEIGHT_ZERO_OPERAND)
        return rcc_refuse_node(ctx, node, "'%s' is %s, but only i8 weights have zero points", w->name,
                               RCC_TYPE_OF(w));
    for (int i = 1; i < node->input_count; i++)
        if (node->inputs[i]->dtype != RCC_F32 && !rcc_need_same_type(ctx, node, x, node->inputs[i]))
            return false;
    return true;
}

/* What the two convolutions share. */
static bool infer_filters(struct rcc_ctx *ctx, struct rcc_node *node)
{
    /* Products of two such numbers, and sums of a few of those, do not overflow. */
    enum { LONGEST = 1 << 30 };
    const struct rcc_node *x = node->inputs[0], *w = node->inputs[1],
                          *b = node->input_count > 2 ? node->inputs[2] : NULL;
    struct rcc_window *window = &node->attrs.window;
    bool is_transposed = node->op == RCC_OP_CONV_TRANSPOSE;
    int64_t groups = node->attrs.groups;
    if (!infer_filter_types(ctx, node) || !need_four_axes(ctx, node, x, "[N, C, H, W]") ||
        !need_four_axes(ctx, node, w, is_transposed ? "[C, K / groups, KH, KW]" : "[K, C / groups, KH, KW]"))
        return false;
    if (groups < 1 || x->shape.dims[1] % groups || w->shape.dims[0] % groups)
        return rcc_refuse_node(ctx, node,
                               "'%s' is %s and '%s' is %s, which do not divide into %" PRId64 " groups",
                               x->name, RCC_TYPE_OF(x), w->name, RCC_TYPE_OF(w), groups);
    if (w->shape.dims[!is_transposed] != x->shape.dims[1] / (is_transposed ? 1 : groups))
        return rcc_refuse_node(
            ctx, node, "'%s' has %" PRId64 " channels in %" PRId64 " group%s, but '%s' is %s", x->name,
            x->shape.dims[1], groups, groups == 1 ? "" : "s", w->name, RCC_TYPE_OF(w));
    node->shape.dims[1] = is_transposed ? w->shape.dims[1] * groups : w->shape.dims[0];
    if (b && (b->shape.rank != 1 || b->shape.dims[0] != node->shape.dims[1]))
        return rcc_refuse_node(ctx, node, "the bias '%s' is %s, but there are %" PRId64 " filters", b->name,
                               RCC_TYPE_OF(b), node->shape.dims[1]);
    for (int i = 0; i < RCC_MAP_AXES; i++) {
        window->size[i] = w->shape.dims[2 + i];
        int64_t before = window->pad[i], after = window->pad[RCC_MAP_AXES + i],
                extra = node->attrs.output_pad[i];
        if (rcc_min(window->stride[i], window->dilation[i]) < 1 || rcc_min(rcc_min(before, after), extra) < 0)
            return rcc_refuse_node(ctx, node,
                                   "stride and dilation must be at least 1, and pad cannot be negative");
        if (rcc_max(rcc_max(window->stride[i], window->dilation[i]),
                    rcc_max(window->size[i], x->shape.dims[2 + i])) > LONGEST ||
            rcc_max(rcc_max(before, after), extra) > LONGEST)
            return rcc_refuse_node(ctx, node, "no size, stride, dilation or pad may be above %d", LONGEST);
    }
    return true;
}

bool rcc_infer_conv(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    const struct rcc_window *window = &node->attrs.window;
    if (!infer_filters(ctx, node))
        return false;
    for (int i = 0; i < RCC_MAP_AXES; i++) {
        node->shape.dims[2 + i] = rcc_output_lines(window, i, x->shape.dims[2 + i]);
        if (!node->shape.dims[2 + i])
            return rcc_refuse_node(ctx, node,
                                   "the window's %s is %" PRId64 ", but that of '%s' is only %" PRId64
                                   " with its padding",
                                   sides[i], rcc_window_extent(window, i), x->name,
                                   rcc_padded_lines(window, i, x->shape.dims[2 + i]));
    }
    return true;
}

bool rcc_infer_conv_transpose(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_window *window = &node->attrs.window;
    if (!infer_filters(ctx, node))
        return false;
    for (int i = 0; i < RCC_MAP_AXES; i++) {
        int64_t *lines = &node->shape.dims[2 + i];
        int64_t whole =
            (*lines - 1) * window->stride[i] + rcc_window_extent(window, i) + node->attrs.output_pad[i];
        *lines = whole - rcc_padded_lines(window, i, 0);
        if (*lines < 1)
            return rcc_refuse_node(ctx, node, "pad takes away all of the result's %s of %" PRId64, sides[i],
                                   whole);
    }
    return true;
}
