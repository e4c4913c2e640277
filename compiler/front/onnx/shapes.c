/* Ops that rearrange a tensor. */
#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/model.h"
#include "ir/base/numbers.h"

static void set_reshaped(struct rcc_onnx_op *op, const struct rcc_shape *shape)
{
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, rcc_onnx_input(op, 0), shape));
}

static void convert_reshape(struct rcc_onnx_op *op)
{
    const struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_onnx_ints given = rcc_onnx_input_ints(op, 1);
    bool zero_is_a_size = rcc_onnx_attr_int(op, "allowzero", 0);
    int64_t sizes[RCC_MAX_RANK] = {0}, open = -1;
    for (int64_t i = 0; i < rcc_min(given.count, RCC_MAX_RANK); i++) {
        sizes[i] = given.items[i];
        if (!sizes[i] && !zero_is_a_size && i < x->shape.rank) {
            sizes[i] = x->shape.dims[i];
        } else if (sizes[i] == -1 && open < 0) {
            sizes[i] = 1;
            open = i;
        }
    }
    struct rcc_shape shape;
    if (!rcc_onnx_shape_of_list(op, (struct rcc_onnx_ints){sizes, given.count}, &shape))
        return;
    int64_t elements = rcc_shape_elements(&x->shape), known = rcc_shape_elements(&shape);
    bool fits = open < 0 ? known == elements : known && elements % known == 0;
    if (open >= 0)
        shape.dims[open] = fits ? elements / known : -1;
    if (!fits)
        rcc_onnx_refuse(op, "'%s' is %s, which does not make %s", x->name, RCC_ONNX_TYPE_OF(x),
                        rcc_type_text(x->dtype, &shape).text);
    set_reshaped(op, &shape);
}

static void convert_flatten(struct rcc_onnx_op *op)
{
    const struct rcc_shape *from = &rcc_onnx_input(op, 0)->shape;
    int64_t axis = rcc_onnx_attr_int(op, "axis", 1);
    if (axis != from->rank)
        axis = rcc_onnx_axis(op, axis, from->rank);
    struct rcc_shape shape = {2, {1, 1}};
    for (int i = 0; i < from->rank; i++)
        shape.dims[i >= axis] *= from->dims[i];
    set_reshaped(op, &shape);
}

/* A bit for each axis. */
static unsigned axis_set(struct rcc_onnx_op *op, struct rcc_onnx_ints axes, int rank)
{
    unsigned set = 0;
    for (int64_t i = 0; i < axes.count; i++) {
        int axis = rcc_onnx_axis(op, axes.items[i], rank);
        if (set >> axis & 1)
            rcc_onnx_refuse(op, "it names axis %d twice", axis);
        set |= 1U << axis;
    }
    return set;
}

static void convert_squeeze(struct rcc_onnx_op *op)
{
    const struct rcc_node *x = rcc_onnx_input(op, 0);
    unsigned axes = axis_set(op, rcc_onnx_input_or_attr_ints(op, 1, "axes"), x->shape.rank);
    struct rcc_shape shape = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        if (axes ? !(axes >> i & 1) : x->shape.dims[i] != 1)
            shape.dims[shape.rank++] = x->shape.dims[i];
        else if (x->shape.dims[i] != 1)
            rcc_onnx_refuse(op, "'%s' is %s, so axis %d does not have size 1", x->name, RCC_ONNX_TYPE_OF(x),
                            i);
    }
    set_reshaped(op, &shape);
}

static void convert_unsqueeze(struct rcc_onnx_op *op)
{
    const struct rcc_shape *from = &rcc_onnx_input(op, 0)->shape;
    struct rcc_onnx_ints list = rcc_onnx_input_or_attr_ints(op, 1, "axes");
    struct rcc_shape shape;
    if (!rcc_onnx_shape_of_list(
            op, (struct rcc_onnx_ints){(int64_t[RCC_MAX_RANK]){0}, from->rank + list.count}, &shape))
        return;
    unsigned axes = axis_set(op, list, shape.rank);
    for (int i = 0, taken = 0; i < shape.rank; i++)
        shape.dims[i] = axes >> i & 1 ? 1 : from->dims[taken++];
    set_reshaped(op, &shape);
}

static void convert_transpose(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_onnx_ints given = rcc_onnx_attr_ints(op, "perm");
    int perm[RCC_MAX_RANK], rank = x->shape.rank;
    if (given.count && given.count != rank) {
        rcc_onnx_refuse(op, "perm has %" PRId64 " axes, but '%s' is %s", given.count, x->name,
                        RCC_ONNX_TYPE_OF(x));
        return;
    }
    for (int i = 0; i < rank; i++)
        perm[i] = given.count ? rcc_onnx_axis(op, given.items[i], rank) : rank - 1 - i;
    rcc_onnx_set_output(op, 0, rcc_onnx_transpose(op, x, perm));
}

/* The operand and the shape broadcast to each other. */
static void convert_expand(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_shape given;
    rcc_onnx_shape_of_list(op, rcc_onnx_input_ints(op, 1), &given);
    struct rcc_shape shape = {.rank = (int)rcc_max(given.rank, x->shape.rank)};
    for (int place = 1; place <= shape.rank; place++) {
        int64_t own = place <= x->shape.rank ? x->shape.dims[x->shape.rank - place] : 1;
        int64_t size = place <= given.rank ? given.dims[given.rank - place] : 1;
        shape.dims[shape.rank - place] = size == 1 ? own : size;
    }
    rcc_onnx_set_output(op, 0, rcc_onnx_expand(op, x, &shape));
}

/* As [before, 1, rest], where the axes from `axis` on make the rest. */
static struct rcc_shape with_gap(const struct rcc_shape *shape, int axis)
{
    struct rcc_shape gapped = {3, {1, 1, 1}};
    for (int i = 0; i < shape->rank; i++)
        gapped.dims[i < axis ? 0 : 2] *= shape->dims[i];
    return gapped;
}

static void convert_tile(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_shape repeats;
    if (rcc_onnx_shape_of_list(op, rcc_onnx_input_ints(op, 1), &repeats) && repeats.rank != x->shape.rank)
        rcc_onnx_refuse(op, "it has %d repeats, but '%s' is %s", repeats.rank, x->name, RCC_ONNX_TYPE_OF(x));
    for (int axis = 0; x && axis < repeats.rank; axis++) {
        struct rcc_shape shape = x->shape, gapped = with_gap(&shape, axis);
        if (repeats.dims[axis] == 1)
            continue;
        x = rcc_onnx_reshape(op, x, &gapped);
        gapped.dims[1] = repeats.dims[axis];
        x = rcc_onnx_expand(op, x, &gapped);
        shape.dims[axis] *= x ? repeats.dims[axis] : 1;
        x = rcc_onnx_reshape(op, x, &shape);
    }
    rcc_onnx_set_output(op, 0, x);
}

static void convert_concat(struct rcc_onnx_op *op)
{
    struct rcc_node **parts = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_node *, op->input_count);
    int rank = 0;
    for (int i = 0; i < op->input_count; i++) {
        parts[i] = rcc_onnx_input(op, i);
        rank = parts[i] ? (int)rcc_max(rank, parts[i]->shape.rank) : rank;
    }
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", 1), rank);
    rcc_onnx_set_output(op, 0, rcc_onnx_concat(op, parts, op->input_count, axis));
}

static void convert_split(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", 0), x->shape.rank);
    struct rcc_onnx_ints sizes = rcc_onnx_input_or_attr_ints(op, 1, "split");
    int64_t count = (int64_t)op->state->proto->n_output, total = x->shape.dims[axis], start = 0;
    if (sizes.count ? sizes.count != count : rcc_onnx_attr_int(op, "num_outputs", count) != count)
        rcc_onnx_refuse(op, "it does not make one part for each of its %" PRId64 " outputs", count);
    for (int i = 0; i < count && !op->failed; i++) {
        int64_t size = sizes.count ? sizes.items[i] : rcc_min(rcc_ceil_div(total, count), total - start);
        if (size < 0 || size > total - start || (i == count - 1 && size != total - start))
            rcc_onnx_refuse(op, "its parts do not add up to axis %d of '%s', %s", axis, x->name,
                            RCC_ONNX_TYPE_OF(x));
        else if (rcc_onnx_wants_output(op, i))
            rcc_onnx_set_output(op, i, rcc_onnx_slice(op, x, axis, start, size, 1));
        start += op->failed ? 0 : size;
    }
}

static struct rcc_node *slice_axis(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int64_t start,
                                   int64_t end, int64_t step)
{
    int64_t size = x->shape.dims[axis], last = step > 0 ? size : size - 1;
    if (!size)
        return x;
    start = rcc_min(rcc_max(start < 0 ? start + size : start, 0), last);
    end = rcc_min(rcc_max(end < 0 ? end + size : end, step > 0 ? 0 : -1), last);
    step = rcc_min(rcc_max(step, -size), size);
    int64_t span = rcc_max(step > 0 ? end - start : start - end, 0);
    return rcc_onnx_slice(op, x, axis, start, rcc_ceil_div(span, step > 0 ? step : -step), step);
}

static void convert_slice(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_onnx_ints starts = rcc_onnx_input_or_attr_ints(op, 1, "starts");
    struct rcc_onnx_ints ends = rcc_onnx_input_or_attr_ints(op, 2, "ends");
    struct rcc_onnx_ints axes = rcc_onnx_input_or_attr_ints(op, 3, "axes"),
                         steps = rcc_onnx_input_ints(op, 4);
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        rcc_onnx_refuse(op, "its starts, ends, axes and steps differ in length");
    axis_set(op, axes, x->shape.rank);
    for (int64_t i = 0; i < starts.count && x && !op->failed; i++) {
        int axis = rcc_onnx_axis(op, axes.count ? axes.items[i] : i, x->shape.rank);
        int64_t step = steps.count ? steps.items[i] : 1;
        if (step < 0 && (ends.items[i] == INT64_MAX || ends.items[i] == INT32_MAX))
            rcc_warning(op->ctx, op->loc,
                        "Slice: a backward slice to the largest integer is empty, as ONNX "
                        "specifies, though ONNX Runtime takes it to the start of the axis");
        if (step)
            x = slice_axis(op, x, axis, starts.items[i], ends.items[i], step);
        else
            rcc_onnx_refuse(op, "a step is 0");
    }
    rcc_onnx_set_output(op, 0, x);
}

/* The side of a block, or 0 after refusing the node. */
static int64_t block_size(struct rcc_onnx_op *op, bool to_space)
{
    const struct rcc_node *x = rcc_onnx_input(op, 0);
    const int64_t *dims = x->shape.dims;
    int64_t b = rcc_onnx_attr_int(op, "blocksize", 0);
    if (x->shape.rank == 4 && b > 0 &&
        (to_space ? dims[1] % b == 0 && dims[1] / b % b == 0 : dims[2] % b == 0 && dims[3] % b == 0))
        return b;
    rcc_onnx_refuse(op, "'%s' is %s, which is not [N, C, H, W] in blocks of %" PRId64, x->name,
                    RCC_ONNX_TYPE_OF(x), b);
    return 0;
}

static void shuffle(struct rcc_onnx_op *op, struct rcc_shape split, const int *perm, struct rcc_shape result)
{
    struct rcc_node *x = rcc_onnx_reshape(op, rcc_onnx_input(op, 0), &split);
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, rcc_onnx_transpose(op, x, perm), &result));
}

static void convert_depth_to_space(struct rcc_onnx_op *op)
{
    const int64_t *dims = rcc_onnx_input(op, 0)->shape.dims;
    const char *mode = rcc_onnx_attr_string(op, "mode", "DCR");
    int64_t b = block_size(op, true);
    if (!b)
        return;
    int64_t n = dims[0], c = dims[1] / b / b, h = dims[2], w = dims[3];
    struct rcc_shape result = {4, {n, c, h * b, w * b}};
    if (!strcmp(mode, "DCR"))
        shuffle(op, (struct rcc_shape){6, {n, b, b, c, h, w}}, (int[RCC_MAX_RANK]){0, 3, 4, 1, 5, 2}, result);
    else if (!strcmp(mode, "CRD"))
        shuffle(op, (struct rcc_shape){6, {n, c, b, b, h, w}}, (int[RCC_MAX_RANK]){0, 1, 4, 2, 5, 3}, result);
    else
        rcc_onnx_refuse(op, "there is no mode '%s'", mode);
}

static void convert_space_to_depth(struct rcc_onnx_op *op)
{
    const int64_t *dims = rcc_onnx_input(op, 0)->shape.dims;
    int64_t b = block_size(op, false);
    if (!b)
        return;
    int64_t n = dims[0], c = dims[1], h = dims[2] / b, w = dims[3] / b;
    const char *mode = rcc_onnx_attr_string(op, "mode", "DCR");
    struct rcc_shape split = {6, {n, c, h, b, w, b}}, result = {4, {n, c * b * b, h, w}};
    if (!strcmp(mode, "DCR"))
        shuffle(op, split, (int[RCC_MAX_RANK]){0, 3, 5, 1, 2, 4}, result);
    else if (!strcmp(mode, "CRD"))
        shuffle(op, split, (int[RCC_MAX_RANK]){0, 1, 3, 5, 2, 4}, result);
    else
        rcc_onnx_refuse(op, "there is no mode '%s'", mode);
}

const struct rcc_onnx_converter rcc_onnx_shape_ops[] = {
    {"Reshape", convert_reshape, 5, 2, 2, 0, RCC_ONNX_TAKES_ANY},
    {"Flatten", convert_flatten, 1, 1, 1, 0, RCC_ONNX_TAKES_ANY},
    {"Squeeze", convert_squeeze, 1, 1, 2, 0, RCC_ONNX_TAKES_ANY},
    {"Unsqueeze", convert_unsqueeze, 1, 1, 2, 0, RCC_ONNX_TAKES_ANY},
    {"Transpose", convert_transpose, 1, 1, 1, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"Expand", convert_expand, 8, 2, 2, 0, RCC_ONNX_TAKES_ANY},
    {"Tile", convert_tile, 6, 2, 2, 0, RCC_ONNX_TAKES_ANY},
    {"Concat", convert_concat, 1, 1, 4096, 0, RCC_ONNX_TAKES_ANY},
    {"Split", convert_split, 2, 1, 2, 0, RCC_ONNX_TAKES_ANY},
    {"Slice", convert_slice, 1, 1, 5, 0, RCC_ONNX_TAKES_ANY},
    {"DepthToSpace", convert_depth_to_space, 1, 1, 1, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"SpaceToDepth", convert_space_to_depth, 1, 1, 1, 0, RCC_ONNX_TAKES_UNSIGNED},
    {0},
};
