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

static int64_t extent(const struct rcc_onnx_side *side)
{
    return (side->kernel - 1) * side->dilation + 1;
}

static void apply_auto_pad(struct rcc_onnx_op *op, struct rcc_onnx_side *side)
{
    const char *mode = rcc_onnx_attr_string(op, "auto_pad", "NOTSET");
    bool is_upper = !strcmp(mode, "SAME_UPPER");
    if (is_upper || !strcmp(mode, "SAME_LOWER")) {
        int64_t reach = (rcc_ceil_div(side->size, side->stride) - 1) * side->stride + extent(side);
        int64_t total = rcc_max(0, reach - side->size);
        side->before = is_upper ? total / 2 : total - total / 2;
        side->after = total - side->before;
    } else if (!strcmp(mode, "VALID")) {
        side->before = side->after = 0;
    } else if (*mode && strcmp(mode, "NOTSET") != 0) {
        rcc_onnx_refuse(op, "auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
    }
}

static void count_windows(struct rcc_onnx_op *op, struct rcc_onnx_side *side, bool rounds_up)
{
    int64_t padded = side->before + side->size + side->after, room = padded - extent(side);
    if (room < 0) {
        rcc_onnx_refuse(op,
                        "the kernel spans %" PRId64 " elements of an axis that has %" PRId64 " with padding",
                        extent(side), padded);
        return;
    }
    side->count = room / side->stride + 1;
    /* A window that would start in the trailing padding is left out. */
    if (rounds_up && room % side->stride && side->count * side->stride < side->before + side->size)
        side->count++;
    side->overhang = rcc_max(0, (side->count - 1) * side->stride + extent(side) - side->before - side->size);
}

bool rcc_onnx_read_window(struct rcc_onnx_op *op, const struct rcc_node *x, const struct rcc_node *weights,
                          bool rounds_up, struct rcc_onnx_window *out_window)
{
    if (!rcc_onnx_need_rank(op, x, RCC_ONNX_FIRST_SIDE + 1, RCC_ONNX_FIRST_SIDE + RCC_ONNX_MAX_SIDES) ||
        (weights && !rcc_onnx_need_rank(op, weights, x->shape.rank, x->shape.rank)))
        return false;
    bool has_kernel = rcc_onnx_attr_ints(op, "kernel_shape").count > 0;
    if (!has_kernel && !weights)
        return rcc_onnx_refuse(op, "kernel_shape is missing");
    int rank = out_window->rank = x->shape.rank - RCC_ONNX_FIRST_SIDE;
    for (int i = 0; i < rank; i++) {
        struct rcc_onnx_side *side = &out_window->sides[i];
        int axis = RCC_ONNX_FIRST_SIDE + i;
        *side = (struct rcc_onnx_side){.size = x->shape.dims[axis],
                                       .kernel = has_kernel ? listed(op, "kernel_shape", i, rank, 1)
                                                            : weights->shape.dims[axis],
                                       .stride = listed(op, "strides", i, rank, 1),
                                       .dilation = listed(op, "dilations", i, rank, 1),
                                       .before = listed(op, "pads", i, 2 * rank, 0),
                                       .after = listed(op, "pads", rank + i, 2 * rank, 0)};
        if (weights && side->kernel != weights->shape.dims[axis])
            return rcc_onnx_refuse(op, "kernel_shape differs from the shape of '%s'", weights->name);
        apply_auto_pad(op, side);
        count_windows(op, side, rounds_up);
    }
    return !op->failed;
}

struct rcc_node *rcc_onnx_stack_taps(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                     const struct rcc_onnx_side *side, struct rcc_node *fill)
{
    if (side->kernel > MAX_STACKED_TAPS)
        rcc_onnx_refuse(op, "the kernel has %" PRId64 " taps, and the limit is %d", side->kernel,
                        MAX_STACKED_TAPS);
    x = rcc_onnx_pad(op, x, axis, side->before, side->overhang, fill);
    if (!x || op->failed)
        return NULL;
    struct rcc_shape shape = {.rank = x->shape.rank + 1};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d == axis ? 1 : x->shape.dims[d < axis ? d : d - 1];
    x = rcc_onnx_reshape(op, x, &shape);
    struct rcc_node **taps = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_node *, side->kernel);
    for (int64_t i = 0; i < side->kernel; i++)
        taps[i] = rcc_onnx_slice(op, x, axis + 1, i * side->dilation, side->count, side->stride);
    return rcc_onnx_concat(op, taps, (int)side->kernel, axis);
}
