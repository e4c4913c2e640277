/* Conv and ConvTranspose. The graph's convolutions slide over two axes, so a line is a map one pixel wide. */
#include "compiler/front/onnx/layers.h"

/* The window of the last two sides, or of the only one. */
static struct rcc_attrs attrs_of(struct rcc_onnx_op *op, const struct rcc_onnx_sides *axes)
{
    struct rcc_attrs attrs = {.window = RCC_UNIT_WINDOW, .groups = rcc_onnx_attr_int(op, "group", 1)};
    for (int axis = 0; axis < RCC_MAP_AXES && axis < axes->rank; axis++) {
        const struct rcc_onnx_side *side = &axes->sides[axis + (axes->rank > RCC_MAP_AXES)];
        attrs.window.stride[axis] = side->window.stride[RCC_Y];
        attrs.window.dilation[axis] = side->window.dilation[RCC_Y];
        attrs.window.pad[axis] = side->window.pad[RCC_TOP];
        attrs.window.pad[RCC_MAP_AXES + axis] = side->window.pad[RCC_BOTTOM];
        attrs.output_pad[axis] = side->output_pad;
    }
    return attrs;
}

/* With an axis of one element added at the end, or taken from there. */
static struct rcc_node *with_rank(struct rcc_onnx_op *op, struct rcc_node *x, int rank)
{
    if (!x || x->shape.rank == rank)
        return x;
    struct rcc_shape shape = {rank, {x->shape.dims[0], x->shape.dims[1], x->shape.dims[2], rank > 3}};
    return rcc_onnx_reshape(op, x, &shape);
}

static struct rcc_node *convolve_map(struct rcc_onnx_op *op, struct rcc_onnx_conv conv,
                                     const struct rcc_onnx_sides *axes)
{
    struct rcc_attrs attrs = attrs_of(op, axes);
    attrs.zero = conv.zero;
    struct rcc_node *inputs[] = {with_rank(op, conv.x, 4), with_rank(op, conv.weights, 4), conv.bias};
    struct rcc_node *y = rcc_onnx_add(op, conv.kind, inputs, conv.bias ? 3 : 2, &attrs);
    return axes->rank == 1 ? with_rank(op, y, 3) : y;
}

/* Each plane of the result is an image, whose channels are those of all the planes under the window. */
static struct rcc_node *convolve_volume(struct rcc_onnx_op *op, struct rcc_onnx_conv conv,
                                        const struct rcc_onnx_sides *axes)
{
    const int64_t *in = conv.x->shape.dims, *w = conv.weights->shape.dims, planes = axes->sides[0].count;
    struct rcc_node *fill = rcc_onnx_scalar(op, conv.x->dtype, (double)conv.zero);
    struct rcc_node *taps = rcc_onnx_stack_taps(op, conv.x, RCC_ONNX_FIRST_SIDE, axes->sides, fill);
    taps = rcc_onnx_transpose(op, taps, (int[]){0, 3, 1, 2, 4, 5});
    conv.x = rcc_onnx_reshape(op, taps, &(struct rcc_shape){4, {in[0] * planes, in[1] * w[2], in[3], in[4]}});
    conv.weights =
        rcc_onnx_reshape(op, conv.weights, &(struct rcc_shape){4, {w[0], w[1] * w[2], w[3], w[4]}});
    struct rcc_shape shape = {5, {in[0], planes, w[0], axes->sides[1].count, axes->sides[2].count}};
    return rcc_onnx_swap_axes(op, rcc_onnx_reshape(op, convolve_map(op, conv, axes), &shape), 1, 2);
}

struct rcc_node *rcc_onnx_convolve(struct rcc_onnx_op *op, struct rcc_onnx_conv conv,
                                   const struct rcc_onnx_sides *axes)
{
    return op->failed ? NULL : (axes->rank > RCC_MAP_AXES ? convolve_volume : convolve_map)(op, conv, axes);
}

static struct rcc_onnx_conv read_operands(struct rcc_onnx_op *op)
{
    return (struct rcc_onnx_conv){.kind = (enum rcc_op)op->variant,
                                  .x = rcc_onnx_input(op, 0),
                                  .weights = rcc_onnx_input(op, 1),
                                  .bias = rcc_onnx_input(op, 2)};
}

void rcc_onnx_conv(struct rcc_onnx_op *op)
{
    struct rcc_onnx_conv conv = read_operands(op);
    struct rcc_onnx_sides axes;
    if (!rcc_dtypes[conv.x->dtype].is_float)
        rcc_onnx_refuse(op, "'%s' must hold floats", conv.x->name);
    else if (rcc_onnx_read_window(op, conv.x, conv.weights, false, &axes))
        rcc_onnx_set_output(op, 0, rcc_onnx_convolve(op, conv, &axes));
}

void rcc_onnx_conv_transpose(struct rcc_onnx_op *op)
{
    struct rcc_onnx_conv conv = read_operands(op);
    struct rcc_onnx_sides axes;
    if (conv.x->shape.rank > RCC_ONNX_FIRST_SIDE + RCC_MAP_AXES)
        rcc_onnx_refuse(op, "only windows of one or two axes are supported");
    else if (rcc_onnx_read_transposed_window(op, conv.x, conv.weights, &axes))
        rcc_onnx_set_output(op, 0, rcc_onnx_convolve(op, conv, &axes));
}
