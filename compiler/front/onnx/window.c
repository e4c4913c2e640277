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

enum auto_pad { AS_GIVEN, VALID, SAME_UPPER, SAME_LOWER };

static enum auto_pad read_auto_pad(struct rcc_onnx_op *op)
{
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"};
    const char *given = rcc_onnx_attr_string(op, "auto_pad", "");
    for (size_t i = 0; i < RCC_COUNT(names); i++)
        if (!strcmp(given, names[i]))
            return (enum auto_pad)i;
    if (*given)
        rcc_onnx_refuse(op, "auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
    return AS_GIVEN;
}

static void share_padding(struct rcc_window *window, enum auto_pad mode, int64_t total)
{
    total = rcc_max(total, 0);
    window->pad[RCC_TOP] = mode == SAME_UPPER ? total / 2 : total - total / 2;
    window->pad[RCC_BOTTOM] = total - window->pad[RCC_TOP];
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
    /* At some length the last window reaches this far, and at none does that add a window. */
    int64_t after = side->window.pad[RCC_BOTTOM];
    if (side->dims)
        side->overhang = !rounds_up ? after
                                    : rcc_max(after, rcc_min(after + side->window.stride[RCC_Y],
                                                             rcc_window_extent(&side->window, RCC_Y)) -
                                                         1);
}

static struct rcc_onnx_side read_side(struct rcc_onnx_op *op, int i, int rank, int64_t length, int64_t size)
{
    struct rcc_onnx_side side = {.length = length, .window = RCC_UNIT_WINDOW};
    side.window.size[RCC_Y] = size;
    side.window.stride[RCC_Y] = listed(op, "strides", i, rank, 1);
    side.window.dilation[RCC_Y] = listed(op, "dilations", i, rank, 1);
    side.window.pad[RCC_TOP] = listed(op, "pads", i, 2 * rank, 0);
    side.window.pad[RCC_BOTTOM] = listed(op, "pads", rank + i, 2 * rank, 0);
    return side;
}

bool rcc_onnx_read_blocks(struct rcc_onnx_op *op, const struct rcc_shape *image,
                          const struct rcc_shape *block, struct rcc_onnx_sides *out_axes)
{
    if (image->rank != block->rank || image->rank > RCC_ONNX_MAX_SIDES || !rcc_shape_elements(image) ||
        !rcc_shape_elements(block))
        return rcc_onnx_refuse(op,
                               "its image and its block need as many sizes, at most %d, and none may be 0",
                               RCC_ONNX_MAX_SIDES);
    out_axes->rank = image->rank;
    for (int i = 0; i < image->rank; i++) {
        out_axes->sides[i] = read_side(op, i, image->rank, image->dims[i], block->dims[i]);
        count_windows(op, &out_axes->sides[i], false);
    }
    return !op->failed;
}

static bool read_sides(struct rcc_onnx_op *op, const struct rcc_node *x, const struct rcc_node *weights,
                       struct rcc_onnx_sides *out_axes)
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
        *side = read_side(op, i, rank, x->shape.dims[axis],
                          has_size ? listed(op, "kernel_shape", i, rank, 1) : weights->shape.dims[axis]);
        side->dims = rcc_axis_dims(x, axis);
        if (weights && side->window.size[RCC_Y] != weights->shape.dims[axis])
            return rcc_onnx_refuse(op, "kernel_shape differs from the shape of '%s'", weights->name);
    }
    return !op->failed;
}

bool rcc_onnx_read_window(struct rcc_onnx_op *op, const struct rcc_node *x, const struct rcc_node *weights,
                          bool rounds_up, struct rcc_onnx_sides *out_axes)
{
    if (!read_sides(op, x, weights, out_axes))
        return false;
    enum auto_pad mode = read_auto_pad(op);
    for (struct rcc_onnx_side *side = out_axes->sides; side < out_axes->sides + out_axes->rank; side++) {
        int64_t stride = side->window.stride[RCC_Y];
        int64_t reach =
            (rcc_ceil_div(side->length, stride) - 1) * stride + rcc_window_extent(&side->window, RCC_Y);
        if (mode > VALID && stride > 1)
            rcc_onnx_make_exact(op, side->dims, "pads by its size");
        if (mode != AS_GIVEN)
            share_padding(&side->window, mode, mode == VALID ? 0 : reach - side->length);
        count_windows(op, side, rounds_up);
    }
    return !op->failed;
}

bool rcc_onnx_read_transposed_window(struct rcc_onnx_op *op, const struct rcc_node *x,
                                     const struct rcc_node *weights, struct rcc_onnx_sides *out_axes)
{
    if (!read_sides(op, x, weights, out_axes))
        return false;
    enum auto_pad mode = read_auto_pad(op);
    int rank = out_axes->rank, stated = (int)rcc_onnx_attr_ints(op, "output_shape").count;
    int skipped = stated == x->shape.rank ? RCC_ONNX_FIRST_SIDE : 0;
    for (int i = 0; i < rank; i++) {
        struct rcc_onnx_side *side = &out_axes->sides[i];
        side->output_pad = listed(op, "output_padding", i, rank, 0);
        int64_t stride = side->window.stride[RCC_Y];
        int64_t whole =
            (side->length - 1) * stride + rcc_window_extent(&side->window, RCC_Y) + side->output_pad;
        int64_t wanted = stated          ? listed(op, "output_shape", skipped + i, skipped + rank, 1)
                         : mode == VALID ? whole
                                         : side->length * stride;
        if (stated)
            rcc_onnx_make_exact(op, side->dims, "states the size of its result");
        if (stated || mode != AS_GIVEN) {
            share_padding(&side->window, mode, whole - wanted);
            side->output_pad += rcc_max(wanted - whole, 0);
        }
    }
    return !op->failed;
}

struct rcc_node *rcc_onnx_stack_taps(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                     const struct rcc_onnx_side *side, struct rcc_node *fill)
{
    if (side->window.size[RCC_Y] > MAX_STACKED_TAPS)
        rcc_onnx_refuse(op, "the kernel has %" PRId64 " taps, and the limit is %d", side->window.size[RCC_Y],
                        MAX_STACKED_TAPS);
    rcc_onnx_make_exact(op, side->dims, "has a window that is written out along it");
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
