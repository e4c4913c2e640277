/* Ops that rearrange a tensor. */
#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/model.h"
#include "ir/base/numbers.h"

static void set_reshaped(struct rcc_onnx_op *op, const struct rcc_sizes *sizes)
{
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape_to(op, rcc_onnx_input(op, 0), sizes));
}

static void convert_reshape(struct rcc_onnx_op *op)
{
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    const struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_onnx_lengths given = rcc_onnx_input_lengths(op, 1);
    bool zero_is_a_size = rcc_onnx_attr_int(op, "allowzero", 0);
    struct rcc_sizes from = rcc_onnx_sizes(op, x), to = {0};
    struct rcc_length items[RCC_MAX_RANK] = {0};
    int64_t open = -1;
    for (int64_t i = 0; i < rcc_min(given.count, RCC_MAX_RANK); i++) {
        bool may_copy = !zero_is_a_size && i < from.rank;
        items[i] = given.items[i];
        /* A length that could be 0 or -1 would then mean something else. */
        if (items[i].formula && items[i].size < 1)
            rcc_onnx_make_exact(op, items[i].formula->dims, "reads its size as a sign");
        else if (items[i].formula)
            rcc_require_at_most(graph, rcc_fixed(may_copy && !rcc_length_equal(items[i], from.of[i])),
                                items[i], rcc_onnx_who(op));
        if (!items[i].size && may_copy) {
            items[i] = from.of[i];
        } else if (items[i].size == -1 && open < 0) {
            items[i] = rcc_fixed(1);
            open = i;
        }
    }
    if (!rcc_onnx_sizes_of_list(op, (struct rcc_onnx_lengths){items, given.count}, &to))
        return;
    struct rcc_length elements = rcc_sizes_product(graph, &from, 0, from.rank),
                      known = rcc_sizes_product(graph, &to, 0, to.rank);
    bool fits = open < 0 ? known.size == elements.size : known.size && elements.size % known.size == 0;
    if (open >= 0)
        to.of[open] = fits ? rcc_length_div(graph, elements, known) : rcc_fixed(-1);
    struct rcc_shape shape = rcc_compiled_shape(&to);
    if (!fits)
        rcc_onnx_refuse(op, "'%s' is %s, which does not make %s", x->name, RCC_ONNX_TYPE_OF(x),
                        rcc_type_text(x->dtype, &shape).text);
    set_reshaped(op, &to);
}

static void convert_flatten(struct rcc_onnx_op *op)
{
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    struct rcc_sizes from = rcc_onnx_sizes(op, rcc_onnx_input(op, 0));
    int64_t given = rcc_onnx_attr_int(op, "axis", 1);
    int axis = given == from.rank ? from.rank : rcc_onnx_axis(op, given, from.rank);
    set_reshaped(op, &(struct rcc_sizes){2,
                                         {rcc_sizes_product(graph, &from, 0, axis),
                                          rcc_sizes_product(graph, &from, axis, from.rank)}});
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
    struct rcc_sizes sizes = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        struct rcc_length length = rcc_onnx_length(op, x, i);
        if (!axes && length.formula && length.size > 1) /* or the rank would vary */
            rcc_require_at_most(rcc_onnx_graph(op), rcc_fixed(2), length, rcc_onnx_who(op));
        if (axes ? !(axes >> i & 1) : length.size != 1)
            sizes.of[sizes.rank++] = length;
        else if (length.size != 1)
            rcc_onnx_refuse(op, "'%s' is %s, so axis %d does not have size 1", x->name, RCC_ONNX_TYPE_OF(x),
                            i);
    }
    set_reshaped(op, &sizes);
}

static void convert_unsqueeze(struct rcc_onnx_op *op)
{
    struct rcc_sizes from = rcc_onnx_sizes(op, rcc_onnx_input(op, 0)), to;
    struct rcc_onnx_ints list = rcc_onnx_input_or_attr_ints(op, 1, "axes");
    if (!rcc_onnx_sizes_of_list(op, (struct rcc_onnx_lengths){from.of, from.rank + list.count}, &to))
        return;
    unsigned axes = axis_set(op, list, to.rank);
    for (int i = 0, taken = 0; i < to.rank && !op->failed; i++)
        to.of[i] = axes >> i & 1 ? rcc_fixed(1) : from.of[taken++];
    set_reshaped(op, &to);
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
    struct rcc_sizes given, own = rcc_onnx_sizes(op, x);
    rcc_onnx_sizes_of_list(op, rcc_onnx_input_lengths(op, 1), &given);
    struct rcc_sizes sizes = {.rank = (int)rcc_max(given.rank, own.rank)};
    for (int place = 1; place <= sizes.rank; place++) {
        struct rcc_length had = place <= own.rank ? own.of[own.rank - place] : rcc_fixed(1);
        struct rcc_length wanted = place <= given.rank ? given.of[given.rank - place] : rcc_fixed(1);
        bool stays = wanted.size == 1 && (!wanted.formula || had.size != 1);
        if (stays)
            rcc_require_equal(rcc_onnx_graph(op), wanted, rcc_fixed(1), rcc_onnx_who(op));
        sizes.of[sizes.rank - place] = stays ? had : wanted;
    }
    rcc_onnx_set_output(op, 0, rcc_onnx_expand_to(op, x, &sizes));
}

static void convert_tile(struct rcc_onnx_op *op)
{
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_sizes repeats;
    if (rcc_onnx_sizes_of_list(op, rcc_onnx_input_lengths(op, 1), &repeats) && repeats.rank != x->shape.rank)
        rcc_onnx_refuse(op, "it has %d repeats, but '%s' is %s", repeats.rank, x->name, RCC_ONNX_TYPE_OF(x));
    for (int axis = 0; x && !op->failed && axis < repeats.rank; axis++) {
        if (rcc_length_equal(repeats.of[axis], rcc_fixed(1)))
            continue;
        struct rcc_sizes sizes = rcc_onnx_sizes(op, x);
        struct rcc_sizes gapped = {3,
                                   {rcc_sizes_product(graph, &sizes, 0, axis), rcc_fixed(1),
                                    rcc_sizes_product(graph, &sizes, axis, sizes.rank)}};
        x = rcc_onnx_reshape_to(op, x, &gapped);
        gapped.of[1] = repeats.of[axis];
        x = rcc_onnx_expand_to(op, x, &gapped);
        sizes.of[axis] = rcc_length_mul(graph, sizes.of[axis], repeats.of[axis]);
        x = rcc_onnx_reshape_to(op, x, &sizes);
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
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    struct rcc_node *x = rcc_onnx_input(op, 0);
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", 0), x->shape.rank);
    struct rcc_onnx_lengths sizes = rcc_onnx_input_or_attr_lengths(op, 1, "split");
    int64_t count = (int64_t)op->state->proto->n_output;
    struct rcc_length total = rcc_onnx_length(op, x, axis), start = rcc_fixed(0);
    struct rcc_length share =
        rcc_length_div(graph, rcc_length_add(graph, total, rcc_fixed(count - 1)), rcc_fixed(count));
    if (sizes.count ? sizes.count != count : rcc_onnx_attr_int(op, "num_outputs", count) != count)
        rcc_onnx_refuse(op, "it does not make one part for each of its %" PRId64 " outputs", count);
    for (int i = 0; i < count && !op->failed; i++) {
        struct rcc_length left = rcc_length_sub(graph, total, start);
        struct rcc_length size = sizes.count ? sizes.items[i] : rcc_length_min(graph, share, left);
        if (size.size < 0 || size.size > left.size || (i == count - 1 && size.size != left.size)) {
            rcc_onnx_refuse(op, "its parts do not add up to axis %d of '%s', %s", axis, x->name,
                            RCC_ONNX_TYPE_OF(x));
            return;
        }
        (i == count - 1 ? rcc_require_equal : rcc_require_at_most)(graph, size, left, rcc_onnx_who(op));
        if (rcc_onnx_wants_output(op, i))
            rcc_onnx_set_output(op, i, rcc_onnx_slice_by(op, x, axis, start, size, 1));
        start = rcc_length_add(graph, start, size);
    }
}

/* Unlike Python, a backward slice that starts before the axis takes its first element. */
static struct rcc_node *slice_axis(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                   struct rcc_length start, struct rcc_length end, int64_t step)
{
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    struct rcc_length size = rcc_onnx_length(op, x, axis);
    if (!size.size)
        return x;
    if (step < 0 && start.size < 0) {
        rcc_require_at_most(graph, rcc_fixed(1), size, rcc_onnx_who(op));
        start = rcc_length_max(graph, start, rcc_length_sub(graph, rcc_fixed(0), size));
    }
    struct rcc_taken taken = rcc_slice_span(graph, size, start, end, step, rcc_onnx_who(op));
    return rcc_onnx_slice_by(op, x, axis, taken.start, taken.count, taken.step);
}

static void convert_slice(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_onnx_lengths starts = rcc_onnx_input_or_attr_lengths(op, 1, "starts");
    struct rcc_onnx_lengths ends = rcc_onnx_input_or_attr_lengths(op, 2, "ends");
    struct rcc_onnx_ints axes = rcc_onnx_input_or_attr_ints(op, 3, "axes"),
                         steps = rcc_onnx_input_ints(op, 4);
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        rcc_onnx_refuse(op, "its starts, ends, axes and steps differ in length");
    axis_set(op, axes, x->shape.rank);
    for (int64_t i = 0; i < starts.count && x && !op->failed; i++) {
        int axis = rcc_onnx_axis(op, axes.count ? axes.items[i] : i, x->shape.rank);
        int64_t step = steps.count ? steps.items[i] : 1;
        if (step < 0 && (ends.items[i].size == INT64_MAX || ends.items[i].size == INT32_MAX))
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
    {"Reshape", convert_reshape, 5, 2, 2, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Flatten", convert_flatten, 1, 1, 1, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Squeeze", convert_squeeze, 1, 1, 2, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Unsqueeze", convert_unsqueeze, 1, 1, 2, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Transpose", convert_transpose, 1, 1, 1, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Expand", convert_expand, 8, 2, 2, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Tile", convert_tile, 6, 2, 2, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Concat", convert_concat, 1, 1, 4096, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Split", convert_split, 2, 1, 2, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Slice", convert_slice, 1, 1, 5, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"DepthToSpace", convert_depth_to_space, 1, 1, 1, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"SpaceToDepth", convert_space_to_depth, 1, 1, 1, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
