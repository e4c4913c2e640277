/* Ops that write elements to given places. */
#include <inttypes.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/indexing.h"
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/symbols.h"
#include "ir/base/numbers.h"

enum { MEAN = RCC_MERGE_MIN + 1 };

static struct rcc_node *scatter(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *places,
                                struct rcc_node *values, int merge)
{
    return rcc_onnx_add(op, RCC_OP_SCATTER, (struct rcc_node *[]){x, rcc_onnx_flat(op, places), values}, 3,
                        &(struct rcc_attrs){.merge = (enum rcc_merge)merge});
}

static struct rcc_node *filled(struct rcc_onnx_op *op, enum rcc_dtype dtype, const struct rcc_shape *shape,
                               double number)
{
    return rcc_onnx_expand(op, rcc_onnx_scalar(op, dtype, number), shape);
}

/* Rounds down. Quotients and remainders are summed apart, as the sum itself may overflow. */
static struct rcc_node *integer_mean(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *places,
                                     struct rcc_node *values, struct rcc_node *counts)
{
    struct rcc_node *terms[] = {x, values}, *divisors[] = {counts, NULL}, *shares[2], *rests[2];
    divisors[1] = rcc_onnx_gather(op, counts, rcc_onnx_flat(op, places), 0);
    for (int i = 0; i < 2; i++) {
        shares[i] = rcc_onnx_binary(op, RCC_OP_DIV, terms[i], divisors[i]);
        rests[i] = rcc_onnx_binary(op, RCC_OP_SUB, terms[i],
                                   rcc_onnx_binary(op, RCC_OP_MUL, shares[i], divisors[i]));
    }
    struct rcc_node *rest = scatter(op, rests[0], places, rests[1], RCC_MERGE_ADD);
    rest = rcc_onnx_binary(op, RCC_OP_SUB, rest, rcc_onnx_binary(op, RCC_OP_MOD, rest, counts));
    rest = rcc_onnx_binary(op, RCC_OP_DIV, rest, counts);
    return rcc_onnx_binary(op, RCC_OP_ADD, scatter(op, shares[0], places, shares[1], RCC_MERGE_ADD), rest);
}

static struct rcc_node *merged(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *places,
                               struct rcc_node *values, int merge)
{
    if (merge != MEAN || op->failed)
        return scatter(op, x, places, values, merge);
    struct rcc_node *ones = filled(op, x->dtype, &values->shape, 1);
    struct rcc_node *counts = scatter(op, filled(op, x->dtype, &x->shape, 1), places, ones, RCC_MERGE_ADD);
    return x->dtype == RCC_I64
               ? integer_mean(op, x, places, values, counts)
               : rcc_onnx_binary(op, RCC_OP_DIV, scatter(op, x, places, values, RCC_MERGE_ADD), counts);
}

/* Sets the output to the data with the updates in `places`, both seen as rows of `width`. */
static void scatter_rows(struct rcc_onnx_op *op, struct rcc_node *places, int64_t width, int merge)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *y = NULL;
    const struct rcc_onnx_type *type = rcc_onnx_input_type(op, 0);
    if (type == RCC_ONNX_TYPE(UINT64) && merge >= RCC_MERGE_MAX)
        rcc_onnx_refuse(op, "this reduction of uint64 is not supported");
    if (op->failed)
        return;
    bool is_float = rcc_dtypes[x->dtype].is_float;
    enum rcc_dtype dtype = merge == RCC_MERGE_REPLACE ? x->dtype : is_float ? RCC_F32 : RCC_I64;
    struct rcc_node *values =
        rcc_onnx_reshape(op, rcc_onnx_cast(op, rcc_onnx_input(op, 2), dtype),
                         &(struct rcc_shape){2, {rcc_shape_elements(&places->shape), width}});
    y = rcc_onnx_reshape(op, rcc_onnx_cast(op, x, dtype),
                         &(struct rcc_shape){2, {rcc_shape_elements(&x->shape) / width, width}});
    y = rcc_onnx_reshape(op, merged(op, y, places, values, merge), &x->shape);
    bool wraps = !is_float && x->dtype != RCC_BOOL && (merge == RCC_MERGE_ADD || merge == RCC_MERGE_MUL);
    op->state->result_type = type;
    rcc_onnx_set_output(op, 0, wraps ? rcc_onnx_wrap(op, y, type) : rcc_onnx_cast(op, y, x->dtype));
}

static int read_reduction(struct rcc_onnx_op *op)
{
    static const char *const names[] = {"none", "add", "mul", "max", "min", "mean", NULL};
    return rcc_onnx_attr_choice(op, "reduction", names, RCC_MERGE_REPLACE);
}

static void convert_scatter_elements(struct rcc_onnx_op *op)
{
    struct rcc_node *indices = rcc_onnx_input(op, 1), *updates = rcc_onnx_input(op, 2);
    if (!rcc_shape_equal(&indices->shape, &updates->shape))
        rcc_onnx_refuse(op, "its indices are %s, but its updates are %s", RCC_ONNX_TYPE_OF(indices),
                        RCC_ONNX_TYPE_OF(updates));
    scatter_rows(op, rcc_onnx_element_places(op, rcc_onnx_input(op, 0), indices), 1, read_reduction(op));
}

/* With known indices, each row of the result comes from a known row of the data or of the updates. */
static void replace_known_rows(struct rcc_onnx_op *op, const struct rcc_node *places, int64_t rows,
                               int64_t width)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    int64_t count = rcc_shape_elements(&places->shape), *sources = rcc_onnx_new_table(op, rows), row;
    for (int64_t i = 0; sources && i < rows; i++)
        sources[i] = i;
    for (int64_t i = 0; sources && i < count; i++) {
        rcc_constant_read_integers(places->constant, i, 1, 1, &row);
        if (row < -rows || row >= rows) {
            rcc_onnx_refuse(op, "index %" PRId64 " is outside an axis of size %" PRId64, row, rows);
            return;
        }
        sources[(row + rows) % rows] = rows + i;
    }
    struct rcc_node *parts[] = {rcc_onnx_reshape(op, x, &(struct rcc_shape){2, {rows, width}}), NULL};
    parts[1] = rcc_onnx_reshape(op, rcc_onnx_input(op, 2), &(struct rcc_shape){2, {count, width}});
    struct rcc_node *both = rcc_onnx_concat(op, parts, 2, 0);
    both =
        rcc_onnx_gather(op, both, rcc_onnx_tensor(op, RCC_I64, &(struct rcc_shape){1, {rows}}, sources), 0);
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, both, &x->shape));
}

static void convert_scatter_nd(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *indices = rcc_onnx_input(op, 1);
    int merge = read_reduction(op), last = indices->shape.rank - 1;
    if (last < 0 || indices->shape.dims[last] > x->shape.rank) {
        rcc_onnx_refuse(op, "its indices do not fit '%s', %s", x->name, RCC_ONNX_TYPE_OF(x));
        return;
    }
    int depth = (int)indices->shape.dims[last];
    int64_t width = rcc_onnx_span(&x->shape, depth, x->shape.rank);
    struct rcc_node *places = rcc_onnx_slice_places(op, x, 0, indices);
    if (places && places->constant && !rcc_onnx_symbols_of(op->state->model, places) && !places->axes &&
        !x->axes && merge == RCC_MERGE_REPLACE)
        replace_known_rows(op, places, rcc_onnx_span(&x->shape, 0, depth), width);
    else
        scatter_rows(op, places, width, merge);
}

static void convert_max_unpool(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_onnx_sides axes;
    struct rcc_shape shape = x->shape;
    if (!rcc_onnx_read_transposed_window(op, x, NULL, &axes))
        return;
    int64_t sizes[RCC_MAX_RANK] = {shape.dims[0], shape.dims[1]};
    for (int i = 0; i < axes.rank; i++) {
        const struct rcc_window *window = &axes.sides[i].window;
        sizes[RCC_ONNX_FIRST_SIDE + i] = (axes.sides[i].length - 1) * window->stride[RCC_Y] +
                                         window->size[RCC_Y] - window->pad[RCC_TOP] - window->pad[RCC_BOTTOM];
    }
    if (!rcc_onnx_shape_of_list(op,
                                rcc_onnx_input(op, 2) ? rcc_onnx_input_ints(op, 2)
                                                      : (struct rcc_onnx_ints){sizes, shape.rank},
                                &shape))
        return;
    struct rcc_node *y = filled(op, x->dtype, &(struct rcc_shape){1, {rcc_shape_elements(&shape)}}, 0);
    y = scatter(op, y, rcc_onnx_input(op, 1), rcc_onnx_flat(op, x), RCC_MERGE_REPLACE);
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, y, &shape));
}

/* The pixel of each tap of each window, or `pixels` for one in the padding. */
static struct rcc_node *tap_places(struct rcc_onnx_op *op, const struct rcc_onnx_sides *axes, int64_t taps,
                                   int64_t windows, int64_t pixels)
{
    int64_t *places = rcc_onnx_new_table(op, taps * windows);
    for (int64_t i = 0; places && i < taps * windows; i++) {
        int64_t tap = i / windows, window = i % windows, stride = 1;
        for (int d = axes->rank; d-- > 0 && places[i] < pixels;) {
            const struct rcc_onnx_side *side = &axes->sides[d];
            int64_t line = window % side->count * side->window.stride[RCC_Y] +
                           tap % side->window.size[RCC_Y] * side->window.dilation[RCC_Y] -
                           side->window.pad[RCC_TOP];
            places[i] = line < 0 || line >= side->length ? pixels : places[i] + line * stride;
            stride *= side->length;
            tap /= side->window.size[RCC_Y];
            window /= side->count;
        }
    }
    return rcc_onnx_tensor(op, RCC_I64, &(struct rcc_shape){1, {taps * windows}}, places);
}

static void convert_col2im(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_shape image, block;
    struct rcc_onnx_sides axes;
    if (!rcc_onnx_need_rank(op, x, 3, 3) || !rcc_onnx_need_floats(op, x) ||
        !rcc_onnx_shape_of_list(op, rcc_onnx_input_ints(op, 1), &image) ||
        !rcc_onnx_shape_of_list(op, rcc_onnx_input_ints(op, 2), &block) ||
        !rcc_onnx_read_blocks(op, &image, &block, &axes))
        return;
    int64_t taps = rcc_shape_elements(&block), pixels = rcc_shape_elements(&image),
            windows = x->shape.dims[2];
    double wanted = 1;
    struct rcc_shape result = {2, {x->shape.dims[0], x->shape.dims[1] / taps}};
    for (int i = 0; i < axes.rank; i++) {
        wanted *= (double)axes.sides[i].count;
        result.dims[result.rank++] = image.dims[i];
    }
    if (x->shape.dims[1] % taps || wanted != (double)windows) {
        rcc_onnx_refuse(op, "'%s' is %s, but there are %.0f blocks of %" PRId64, x->name, RCC_ONNX_TYPE_OF(x),
                        wanted, taps);
        return;
    }
    int64_t planes = result.dims[0] * result.dims[1];
    struct rcc_node *values = rcc_onnx_reshape(op, x, &(struct rcc_shape){2, {planes, taps * windows}});
    struct rcc_node *y = filled(op, x->dtype, &(struct rcc_shape){2, {pixels + 1, planes}}, 0);
    struct rcc_node *places = tap_places(op, &axes, taps, windows, pixels);
    y = scatter(op, y, places, rcc_onnx_swap_axes(op, values, 0, 1), RCC_MERGE_ADD);
    y = rcc_onnx_swap_axes(op, rcc_onnx_slice(op, y, 0, 0, pixels, 1), 0, 1);
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, y, &result));
}

const struct rcc_onnx_converter rcc_onnx_scatter_ops[] = {
    {"Scatter", convert_scatter_elements, 9, 3, 3, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"ScatterElements", convert_scatter_elements, 11, 3, 3, 0,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ScatterND", convert_scatter_nd, 11, 3, 3, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"MaxUnpool", convert_max_unpool, 9, 2, 3, 0, 0},
    {"Col2Im", convert_col2im, 18, 3, 3, 0, 0},
    {0},
};
