/* The geometry that convolutions and pools share. */
#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/layers.h"
#include "ir/base/numbers.h"

enum { MAX_WINDOW_VALUE = 1 << 20, MAX_STACKED_TAPS = 4096 };

/* Item `index` of a list of `count` values, none less than `least`, which is also the default. */
static int64_t listed(struct rcc_onnx_op *op, const char *name, int index, int count, int64_t least)
{
    struct rcc_onnx_ints list = rcc_onnx_attr_ints(op, name);
    if (!list.count)
        return least;
    if (list.count == count && list.items[index] >= least && list.items[index] <= MAX_WINDOW_VALUE)
        return list.items[index];
    rcc_onnx_refuse(op, "%s must be %d values from %" PRId64 " to %d", name, count, least, MAX_WINDOW_VALUE);
    return least;
}

static void apply_auto_pad(struct rcc_onnx_op *op, struct rcc_onnx_side *side)
{
    const char *mode = rcc_onnx_attr_string(op, "auto_pad", "NOTSET");
    bool is_upper = !strcmp(mode, "SAME_UPPER");
    if (is_upper || !strcmp(mode, "SAME_LOWER")) {
        int64_t reach =
            (rcc_ceil_div(side->length, side->window.stride[RCC_Y]) - 1) * side->window.stride[RCC_Y] +
            rcc_window_extent(&side->window, RCC_Y);
        int64_t total = rcc_max(0, reach - side->length);
        side->window.pad[RCC_TOP] = is_upper ? total / 2 : total - total / 2;
        side->window.pad[RCC_BOTTOM] = total - side->window.pad[RCC_TOP];
    } else if (!strcmp(mode, "VALID")) {
        side->window.pad[RCC_TOP] = side->window.pad[RCC_BOTTOM] = 0;
    } else if (*mode && strcmp(mode, "NOTSET") != 0) {
        rcc_onnx_refuse(op, "auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
    }
}

static void count_windows(struct rcc_onnx_op *op, struct rcc_onnx_side *side, bool rounds_up)
{
    int64_t padded = rcc_padded_lines(&side->window, RCC_Y, side->length),
            room = padded - rcc_window_extent(&side->window, RCC_Y);
    if (room < 0) {
        rcc_onnx_refuse(op,
                        "the kernel spans %" PRId64 " elements of an axis that has %" PRId64 " with padding",
                        rcc_window_extent(&side->window, RCC_Y), padded);
        return;
    }
    side->count = rcc_output_lines(&side->window, RCC_Y, side->length);
    /* A window that would start in the trailing padding is left out. */
    if (rounds_up && room % side->window.stride[RCC_Y] &&
        side->count * side->window.stride[RCC_Y] < side->window.pad[RCC_TOP] + side->length)
        side->count++;
    side->overhang =
        rcc_input_lines(&side->window, RCC_Y, side->length, (struct rcc_range){0, side->count}).after;
}

bool rcc_onnx_read_window(struct rcc_onnx_op *op, const struct rcc_node *x, const struct rcc_node *weights,
                          bool rounds_up, struct rcc_onnx_sides *out_axes)
{
    if (!rcc_onnx_need_rank(op, x, RCC_ONNX_FIRST_SIDE + 1, RCC_ONNX_FIRST_SIDE + RCC_ONNX_MAX_SIDES) ||
        (weights && !rcc_onnx_need_rank(op, weights, x->shape.rank, x->shape.rank)))
        return false;
    bool has_size = rcc_onnx_attr_ints(op, "kernel_shape").count > 0;
    if (!has_size && !weights)
        return rcc_onnx_refuse(op, "kernel_shape is missing");
    int rank = out_axes->rank = x->shape.rank - RCC_ONNX_FIRST_SIDE;
    for (int i = 0; i < rank; i++) {
        struct rcc_onnx_side *side = &out_axes->sides[i];
        int axis = RCC_ONNX_FIRST_SIDE + i;
        *side = (struct rcc_onnx_side){.length = x->shape.dims[axis], .window = RCC_UNIT_WINDOW};
        side->window.size[RCC_Y] =
            has_size ? listed(op, "kernel_shape", i, rank, 1) : weights->shape.dims[axis];
        side->window.stride[RCC_Y] = listed(op, "strides", i, rank, 1);
        side->window.dilation[RCC_Y] = listed(op, "dilations", i, rank, 1);
        side->window.pad[RCC_TOP] = listed(op, "pads", i, 2 * rank, 0);
        side->window.pad[RCC_BOTTOM] = listed(op, "pads", rank + i, 2 * rank, 0);
        if (weights && side->window.size[RCC_Y] != weights->shape.dims[axis])
            return rcc_onnx_refuse(op, "kernel_shape differs from the shape of '%s'", weights->name);
        apply_auto_pad(op, side);
        count_windows(op, side, rounds_up);
    }
    return !op->failed;
}

struct rcc_node *rcc_onnx_stack_taps(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                     const struct rcc_onnx_side *side, struct rcc_node *fill)
{
    if (side->window.size[RCC_Y] > MAX_STACKED_TAPS)
        rcc_onnx_refuse(op, "the kernel has %" PRId64 " taps, and the limit is %d", side->window.size[RCC_Y],
                        MAX_STACKED_TAPS);
    x = rcc_onnx_pad(op, x, axis, side->window.pad[RCC_TOP], side->overhang, fill);
    if (!x || op->failed)
        return NULL;
    struct rcc_shape shape = {.rank = x->shape.rank + 1};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d == axis ? 1 : x->shape.dims[d < axis ? d : d - 1];
    x = rcc_onnx_reshape(op, x, &shape);
    struct rcc_node **taps = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_node *, side->window.size[RCC_Y]);
    for (int64_t i = 0; i < side->window.size[RCC_Y]; i++)
        taps[i] = rcc_onnx_slice(op, x, axis + 1, i * side->window.dilation[RCC_Y], side->count,
                                 side->window.stride[RCC_Y]);
    return rcc_onnx_concat(op, taps, (int)side->window.size[RCC_Y], axis);
}
