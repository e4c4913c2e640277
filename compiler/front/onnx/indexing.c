/* Ops that pick elements by position. Most become one gather. */
#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/indexing.h"
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/symbols.h"
#include "ir/base/numbers.h"

static struct rcc_node *table_node(struct rcc_onnx_op *op, const int64_t *table, int64_t count)
{
    return rcc_onnx_tensor(op, RCC_I64, &(struct rcc_shape){1, {count}}, table);
}

static struct rcc_node *along(struct rcc_onnx_op *op, struct rcc_node *list, int axes_after)
{
    struct rcc_sizes sizes = {.rank = 1 + axes_after};
    for (int d = 0; list && d < sizes.rank; d++)
        sizes.of[d] = d ? rcc_fixed(1) : rcc_onnx_length(op, list, 0);
    return rcc_onnx_reshape_to(op, list, &sizes);
}

struct rcc_node *rcc_onnx_count_up(struct rcc_onnx_op *op, int64_t count, int axes_after)
{
    return along(op, rcc_onnx_range(op, rcc_fixed(0), rcc_fixed(count), 1), axes_after);
}

/* Whether the indices are known, inside the axis and consecutive, as are position ids and a class token. */
static bool is_run(struct rcc_onnx_op *op, struct rcc_length size, struct rcc_length *out_first)
{
    const struct rcc_node *indices = rcc_onnx_input(op, 1);
    int64_t count = rcc_shape_elements(&indices->shape);
    if (!indices->constant || rcc_dtypes[indices->dtype].is_float ||
        rcc_onnx_symbols_of(op->state->model, indices))
        return false;
    for (int axis = 0; axis < indices->shape.rank; axis++)
        if (rcc_has_filler(indices, axis) &&
            (indices->axes[axis].count > 1 || indices->shape.dims[axis] < count))
            return false;
    int64_t *list = RCC_NEW_ARRAY(&op->ctx->arena, int64_t, count);
    rcc_constant_read_integers(indices->constant, 0, 1, count, list);
    int64_t first = list[0];
    bool consecutive = true;
    for (int64_t i = 0; i < count; i++) {
        if (list[i] < -size.size || list[i] >= size.size)
            return rcc_onnx_refuse(op, "index %" PRId64 " is outside an axis of size %" PRId64, list[i],
                                   size.size);
        consecutive = consecutive && list[i] == first + i && (list[i] < 0) == (first < 0);
    }
    *out_first = rcc_length_add(rcc_onnx_graph(op), rcc_fixed(first), first < 0 ? size : rcc_fixed(0));
    return consecutive;
}

static void convert_gather(struct rcc_onnx_op *op)
{
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    struct rcc_node *x = rcc_onnx_input(op, 0), *indices = rcc_onnx_input(op, 1);
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", 0), x->shape.rank), rank = 0;
    struct rcc_sizes picked = rcc_onnx_sizes(op, indices), sizes;
    struct rcc_length items[2 * RCC_MAX_RANK] = {0}, first;
    for (int i = 0; i < x->shape.rank; i++)
        for (int j = 0; j < (i == axis ? picked.rank : 1); j++)
            items[rank++] = i == axis ? picked.of[j] : rcc_onnx_length(op, x, i);
    if (!rcc_onnx_sizes_of_list(op, (struct rcc_onnx_lengths){items, rank}, &sizes))
        return;
    struct rcc_shape shape = rcc_compiled_shape(&sizes);
    struct rcc_length size = rcc_onnx_length(op, x, axis),
                      count = rcc_sizes_product(graph, &picked, 0, picked.rank);
    if (rcc_onnx_is_empty(&shape)) {
        x = rcc_give_sizes(graph, rcc_onnx_empty(op, x->dtype, &shape), &sizes);
    } else if (is_run(op, size, &first)) {
        rcc_require_at_most(graph, rcc_fixed(0), first, rcc_onnx_who(op));
        rcc_require_at_most(graph, rcc_length_add(graph, first, count), size, rcc_onnx_who(op));
        x = rcc_onnx_slice_by(op, x, axis, first, count, 1);
    } else {
        x = rcc_onnx_gather(op, x, indices, axis);
    }
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape_to(op, x, &sizes));
}

/* Where the first `count` places along `axis` start, among the real elements of the first `end` axes of `x`.
 * The host adds i32 with vector routines, and not i64. */
static struct rcc_node *starts_along(struct rcc_onnx_op *op, const struct rcc_node *x, int end, int axis,
                                     struct rcc_length count)
{
    struct rcc_sizes sizes = rcc_onnx_sizes(op, x);
    struct rcc_node *stride =
        rcc_onnx_length_value(op, rcc_sizes_product(rcc_onnx_graph(op), &sizes, axis + 1, end));
    struct rcc_node *starts =
        rcc_onnx_binary(op, RCC_OP_MUL, rcc_onnx_range(op, rcc_fixed(0), count, 1), stride);
    return rcc_onnx_cast(op, starts, rcc_shape_elements(&x->shape) <= INT32_MAX ? RCC_I32 : RCC_I64);
}

/* Indices are looked up, not multiplied, so that they count from the end and are checked against their own
 * axis. */
static struct rcc_node *offsets_along(struct rcc_onnx_op *op, const struct rcc_node *x, int end, int axis,
                                      struct rcc_node *indices)
{
    return rcc_onnx_gather(op, starts_along(op, x, end, axis, rcc_onnx_length(op, x, axis)), indices, 0);
}

/* Each offset's own place along `axis` is also its place in `x`. */
static struct rcc_node *with_own_place(struct rcc_onnx_op *op, const struct rcc_node *x, int end, int axis,
                                       struct rcc_node *offsets)
{
    if (!offsets)
        return NULL;
    struct rcc_length count = rcc_onnx_length(op, offsets, axis);
    rcc_require_at_most(rcc_onnx_graph(op), count, rcc_onnx_length(op, x, axis), rcc_onnx_who(op));
    if (count.size == 1)
        return offsets;
    struct rcc_node *starts =
        along(op, starts_along(op, x, end, axis, count), offsets->shape.rank - 1 - axis);
    return rcc_onnx_binary(op, RCC_OP_ADD, offsets, starts);
}

/* `indices` have `end` axes. */
static struct rcc_node *places_along(struct rcc_onnx_op *op, const struct rcc_node *x, int end,
                                     struct rcc_node *indices, int axis)
{
    if (op->failed || rcc_onnx_span(&x->shape, 0, end) == x->shape.dims[axis])
        return indices;
    struct rcc_node *places = offsets_along(op, x, end, axis, indices);
    for (int d = 0; d < end; d++)
        places = d == axis ? places : with_own_place(op, x, end, d, places);
    return places;
}

/* Axes [first, end) become one, or none if `drops`, for which they must have size 1. */
static struct rcc_node *merged(struct rcc_onnx_op *op, struct rcc_node *x, int first, int end, bool drops)
{
    if (!x)
        return NULL;
    struct rcc_sizes from = rcc_onnx_sizes(op, x), to = from;
    to.rank = first;
    if (!drops)
        to.of[to.rank++] = rcc_sizes_product(rcc_onnx_graph(op), &from, first, end);
    for (int d = end; d < from.rank; d++)
        to.of[to.rank++] = from.of[d];
    return rcc_onnx_reshape_to(op, x, &to);
}

static struct rcc_node *last_axis_at(struct rcc_onnx_op *op, struct rcc_node *x, int64_t place)
{
    int last = x->shape.rank - 1;
    return merged(op, rcc_onnx_slice(op, x, last, place, 1, 1), last, last + 1, true);
}

static int element_axis(struct rcc_onnx_op *op, const struct rcc_node *x, const struct rcc_node *indices)
{
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", 0), x->shape.rank);
    for (int d = 0; d < x->shape.rank; d++)
        if (indices->shape.rank != x->shape.rank || (d != axis && indices->shape.dims[d] > x->shape.dims[d]))
            rcc_onnx_refuse(op, "indices of %s do not fit '%s', %s", RCC_ONNX_TYPE_OF(indices), x->name,
                            RCC_ONNX_TYPE_OF(x));
    return axis;
}

struct rcc_node *rcc_onnx_element_places(struct rcc_onnx_op *op, const struct rcc_node *x,
                                         struct rcc_node *indices)
{
    return places_along(op, x, x->shape.rank, indices, element_axis(op, x, indices));
}

/* Whether the values are the same all along the last axis, as after torch's expand or repeat. */
static bool repeats_in_rows(const struct rcc_node *x)
{
    int64_t row = rcc_last_dim(&x->shape, 1), run = 1;
    while (x->op == RCC_OP_RESHAPE)
        x = x->inputs[0];
    for (int d = x->shape.rank, from = x->op == RCC_OP_EXPAND ? x->inputs[0]->shape.rank : 0;
         x->op == RCC_OP_EXPAND && d-- > 0 && (--from < 0 || x->inputs[0]->shape.dims[from] == 1);)
        run *= x->shape.dims[d];
    return run % row == 0;
}

struct rcc_node *rcc_onnx_take_along(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *indices,
                                     int axis)
{
    if (op->failed)
        return NULL;
    int end = x->shape.rank, last = end - 1;
    if (axis < last && indices->shape.dims[last] == x->shape.dims[last] && !rcc_has_filler(indices, last) &&
        !rcc_has_filler(x, last) && repeats_in_rows(indices)) {
        indices = last_axis_at(op, indices, 0);
        end--;
    }
    struct rcc_node *places = places_along(op, x, end, indices, axis);
    return rcc_onnx_gather(op, merged(op, x, 0, end, false), places, 0);
}

static void convert_gather_elements(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *indices = rcc_onnx_input(op, 1);
    rcc_onnx_set_output(op, 0, rcc_onnx_take_along(op, x, indices, element_axis(op, x, indices)));
}

struct rcc_node *rcc_onnx_slice_places(struct rcc_onnx_op *op, const struct rcc_node *x, int first,
                                       struct rcc_node *indices)
{
    int end = first + (int)rcc_onnx_exact_size(op, indices, indices->shape.rank - 1);
    if (end == first + 1 && rcc_onnx_span(&x->shape, 0, first) == 1)
        return last_axis_at(op, indices, 0);
    struct rcc_node *places = NULL;
    for (int d = first; d < end; d++) {
        struct rcc_node *part = offsets_along(op, x, end, d, last_axis_at(op, indices, d - first));
        places = places ? rcc_onnx_binary(op, RCC_OP_ADD, places, part) : part;
    }
    for (int d = 0; d < first; d++)
        places = with_own_place(op, x, end, d, places);
    return places;
}

static bool tuples_fit(const struct rcc_shape *data, const struct rcc_shape *indices, int64_t batch_dims)
{
    int last = indices->rank - 1;
    if (batch_dims < 0 || batch_dims > last || batch_dims + indices->dims[last] > data->rank)
        return false;
    for (int d = 0; d < batch_dims; d++)
        if (data->dims[d] != indices->dims[d])
            return false;
    return last + data->rank - batch_dims - indices->dims[last] <= RCC_MAX_RANK;
}

static void convert_gather_nd(struct rcc_onnx_op *op)
{
    struct rcc_node *data = rcc_onnx_input(op, 0), *indices = rcc_onnx_input(op, 1);
    int64_t batch_dims = rcc_onnx_attr_int(op, "batch_dims", 0);
    if (!tuples_fit(&data->shape, &indices->shape, batch_dims)) {
        rcc_onnx_refuse(op, "indices of %s do not fit data of %s with batch_dims=%" PRId64,
                        RCC_ONNX_TYPE_OF(indices), RCC_ONNX_TYPE_OF(data), batch_dims);
        return;
    }
    struct rcc_sizes sizes = rcc_onnx_sizes(op, indices);
    int end = (int)(batch_dims + sizes.of[--sizes.rank].size);
    for (int d = end; d < data->shape.rank; d++)
        sizes.of[sizes.rank++] = rcc_onnx_length(op, data, d);
    struct rcc_shape result = rcc_compiled_shape(&sizes);
    if (rcc_onnx_is_empty(&result)) {
        rcc_onnx_set_output(
            op, 0, rcc_give_sizes(rcc_onnx_graph(op), rcc_onnx_empty(op, data->dtype, &result), &sizes));
        return;
    }
    struct rcc_node *places = rcc_onnx_slice_places(op, data, (int)batch_dims, indices);
    rcc_onnx_set_output(op, 0, rcc_onnx_gather(op, merged(op, data, 0, end, false), places, 0));
}

static void convert_reverse_sequence(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *lengths = rcc_onnx_input(op, 1);
    int time = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "time_axis", 0), 2);
    if (rcc_onnx_attr_int(op, "batch_axis", 1) != !time)
        rcc_onnx_refuse(op, "its batch and time axes must be 0 and 1, in either order");
    if (!rcc_onnx_need_rank(op, x, 2, RCC_MAX_RANK))
        return;
    struct rcc_shape rows = {
        3, {x->shape.dims[0], x->shape.dims[1], rcc_onnx_span(&x->shape, 2, x->shape.rank)}};
    lengths = along(op, rcc_onnx_reshape(op, lengths, &(struct rcc_shape){1, {rows.dims[!time]}}), 1 + time);
    struct rcc_node *steps = rcc_onnx_count_up(op, rows.dims[time], 2 - time);
    struct rcc_node *back =
        rcc_onnx_binary(op, RCC_OP_SUB, rcc_onnx_with_number(op, RCC_OP_SUB, lengths, 1), steps);
    steps = rcc_onnx_expand(
        op, rcc_onnx_where(op, rcc_onnx_binary(op, RCC_OP_LESS, steps, lengths), back, steps), &rows);
    rcc_onnx_set_output(op, 0,
                        rcc_onnx_reshape(op,
                                         rcc_onnx_take_along(op, rcc_onnx_reshape(op, x, &rows), steps, time),
                                         &x->shape));
}

static void convert_center_crop_pad(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_onnx_ints axes = rcc_onnx_attr_ints(op, "axes");
    struct rcc_shape sizes;
    if (rcc_onnx_shape_of_list(op, rcc_onnx_input_ints(op, 1), &sizes) &&
        sizes.rank != (axes.count ? axes.count : x->shape.rank))
        rcc_onnx_refuse(op, "it needs one size for each axis");
    for (int i = 0; x && !op->failed && i < sizes.rank; i++) {
        int axis = rcc_onnx_axis(op, axes.count ? axes.items[i] : i, x->shape.rank);
        int64_t more = sizes.dims[i] - x->shape.dims[axis];
        x = more < 0 ? rcc_onnx_slice(op, x, axis, -more / 2, sizes.dims[i], 1)
                     : rcc_onnx_pad(op, x, axis, more / 2, more - more / 2, NULL);
    }
    rcc_onnx_set_output(op, 0, x);
}

static void convert_trilu(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    if (x->shape.rank < 2) {
        rcc_onnx_refuse(op, "'%s' is %s, but it must be at least a matrix", x->name, RCC_ONNX_TYPE_OF(x));
        return;
    }
    struct rcc_length rows = rcc_onnx_length(op, x, x->shape.rank - 2),
                      columns = rcc_onnx_length(op, x, x->shape.rank - 1);
    struct rcc_length k = rcc_onnx_input_length(op, 1, 0);
    if (!k.formula)
        k.size = rcc_min(rcc_max(k.size, -rows.size), columns.size);
    struct rcc_node *diagonal =
        rcc_onnx_reshape_to(op, rcc_onnx_range(op, k, rows, 1), &(struct rcc_sizes){2, {rows, rcc_fixed(1)}});
    struct rcc_node *column = rcc_onnx_range(op, rcc_fixed(0), columns, 1);
    struct rcc_node *kept = rcc_onnx_attr_int(op, "upper", 1)
                                ? rcc_onnx_binary(op, RCC_OP_LESS_EQUAL, diagonal, column)
                                : rcc_onnx_binary(op, RCC_OP_LESS_EQUAL, column, diagonal);
    rcc_onnx_set_output(op, 0, rcc_onnx_where(op, kept, x, rcc_onnx_scalar(op, x->dtype, 0)));
}

enum pad_mode { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP };

static enum pad_mode pad_mode(struct rcc_onnx_op *op)
{
    static const char *const names[] = {"constant", "edge", "reflect", "wrap"};
    const char *name = rcc_onnx_attr_string(op, "mode", names[PAD_CONSTANT]);
    for (size_t i = 0; i < RCC_COUNT(names); i++)
        if (!strcmp(name, names[i]))
            return (enum pad_mode)i;
    rcc_onnx_refuse(op, "there is no mode '%s'", name);
    return PAD_CONSTANT;
}

/* The element that stands at `place`, which may lie outside the axis. */
static int64_t pad_source(enum pad_mode mode, int64_t place, int64_t size)
{
    if (mode == PAD_EDGE || size == 1)
        return rcc_min(rcc_max(place, 0), size - 1);
    int64_t period = mode == PAD_WRAP ? size : 2 * (size - 1);
    place = (place % period + period) % period;
    return place < size ? place : period - place;
}

/* The margins are slices of the axis, which must be long enough to give each at once. */
static struct rcc_node *pad_free_axis(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                      const struct rcc_length amounts[2], enum pad_mode mode)
{
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    struct rcc_length size = rcc_onnx_length(op, x, axis), last = rcc_length_sub(graph, size, rcc_fixed(1));
    struct rcc_length starts[][2] = {
        [PAD_EDGE] = {rcc_fixed(0), last},
        [PAD_REFLECT] = {amounts[0], rcc_length_sub(graph, size, rcc_fixed(2))},
        [PAD_WRAP] = {rcc_length_sub(graph, size, amounts[0]), rcc_fixed(0)},
    };
    struct rcc_node *margins[2];
    for (int i = 0; i < 2; i++) {
        struct rcc_length count = mode == PAD_EDGE ? rcc_fixed(1) : amounts[i];
        rcc_require_at_most(graph, count, mode == PAD_REFLECT ? last : size, rcc_onnx_who(op));
        struct rcc_sizes sizes = rcc_onnx_sizes(op, x);
        sizes.of[axis] = amounts[i];
        margins[i] = rcc_onnx_expand_to(
            op, rcc_onnx_slice_by(op, x, axis, starts[mode][i], count, mode == PAD_REFLECT ? -1 : 1), &sizes);
    }
    return rcc_onnx_concat(op, (struct rcc_node *[]){margins[0], x, margins[1]}, 3, axis);
}

/* A negative amount crops. A constant margin is added first, as a crop may reach into it. */
static struct rcc_node *pad_axis(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                 struct rcc_length before, struct rcc_length after, enum pad_mode mode,
                                 struct rcc_node *fill)
{
    const struct rcc_graph *graph = rcc_onnx_graph(op);
    struct rcc_length size = rcc_onnx_length(op, x, axis), zero = rcc_fixed(0);
    struct rcc_length crops[] = {rcc_length_min(graph, before, zero), rcc_length_min(graph, after, zero)};
    int64_t margin = rcc_max(rcc_max(before.size, after.size), 0);
    int64_t most_cropped = size.size + (mode == PAD_CONSTANT ? rcc_min(margin, RCC_MAX_ELEMENTS) : 0);
    if (margin > RCC_MAX_ELEMENTS || rcc_min(before.size, after.size) < -most_cropped ||
        most_cropped + crops[0].size + crops[1].size < 1) {
        rcc_onnx_refuse(op, "pads of %" PRId64 " and %" PRId64 " do not fit axis %d of '%s', %s", before.size,
                        after.size, axis, x->name, RCC_ONNX_TYPE_OF(x));
        return NULL;
    }
    before = rcc_length_max(graph, before, zero);
    after = rcc_length_max(graph, after, zero);
    if (mode == PAD_CONSTANT) {
        x = rcc_onnx_pad_by(op, x, axis, before, after, fill);
        size = rcc_length_add(graph, size, rcc_length_add(graph, before, after));
    }
    size = rcc_length_add(graph, size, rcc_length_add(graph, crops[0], crops[1]));
    x = rcc_onnx_slice_by(op, x, axis, rcc_length_sub(graph, zero, crops[0]), size, 1);
    uint64_t dims = rcc_length_dims(before) | rcc_length_dims(after);
    if (mode == PAD_CONSTANT || (!dims && !before.size && !after.size))
        return x;
    dims |= rcc_length_dims(size);
    if (dims && (mode == PAD_EDGE || rcc_max(before.size, after.size) < size.size))
        return pad_free_axis(op, x, axis, (struct rcc_length[]){before, after}, mode);
    rcc_onnx_make_exact(op, dims, "pads by more than its size");
    int64_t count = before.size + size.size + after.size, *sources = rcc_onnx_new_table(op, count);
    for (int64_t i = 0; sources && i < count; i++)
        sources[i] = pad_source(mode, i - before.size, size.size);
    return rcc_onnx_gather(op, x, table_node(op, sources, count), axis);
}

static void convert_pad(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *fill = rcc_onnx_input(op, 2);
    struct rcc_onnx_lengths pads = rcc_onnx_input_or_attr_lengths(op, 1, "pads");
    struct rcc_onnx_ints axes = rcc_onnx_input_ints(op, 3);
    enum pad_mode mode = pad_mode(op);
    if (!fill || rcc_onnx_is_empty(&fill->shape))
        fill = rcc_onnx_scalar(op, x->dtype, rcc_onnx_attr_float(op, "value", 0));
    int64_t count = rcc_onnx_input(op, 3) ? axes.count : x->shape.rank;
    if (pads.count != 2 * count || count > x->shape.rank)
        rcc_onnx_refuse(op, "it has %" PRId64 " pads for %" PRId64 " axes of '%s', %s", pads.count, count,
                        x->name, RCC_ONNX_TYPE_OF(x));
    for (int64_t i = 0; i < count && x && !op->failed; i++) {
        int axis = rcc_onnx_axis(op, axes.count ? axes.items[i] : i, x->shape.rank);
        x = pad_axis(op, x, axis, pads.items[i], pads.items[count + i], mode, fill);
    }
    rcc_onnx_set_output(op, 0, x);
}

const struct rcc_onnx_converter rcc_onnx_index_ops[] = {
    {"Gather", convert_gather, 1, 2, 2, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"GatherElements", convert_gather_elements, 11, 2, 2, 0,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"GatherND", convert_gather_nd, 11, 2, 2, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReverseSequence", convert_reverse_sequence, 10, 2, 2, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"CenterCropPad", convert_center_crop_pad, 18, 2, 2, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"Trilu", convert_trilu, 14, 1, 2, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Pad", convert_pad, 2, 1, 4, 0, RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
