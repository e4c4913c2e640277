/* Ops that choose elements by their values. */
#include <float.h>
#include <string.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/indexing.h"
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/scope.h"
#include "compiler/front/onnx/symbols.h"
#include "ir/base/numbers.h"

static struct rcc_node *top_places(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int64_t count)
{
    return rcc_onnx_add(op, RCC_OP_TOP_PLACES, &x, 1, &(struct rcc_attrs){.axis = axis, .end = count});
}

static void convert_top_k(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *keys = x;
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", -1), x->shape.rank);
    struct rcc_length count =
        op->opset < 10 ? rcc_fixed(rcc_onnx_attr_int(op, "k", 0)) : rcc_onnx_input_length(op, 1, 0);
    rcc_onnx_has_attr(op, "sorted"); /* it always is */
    if (rcc_onnx_input_type(op, 0) == RCC_ONNX_TYPE(UINT64))
        keys = rcc_onnx_word(op, RCC_WORD_BIT_XOR, x, rcc_onnx_number_like(op, x, (double)INT64_MIN));
    if (!rcc_onnx_attr_int(op, "largest", 1))
        keys = rcc_onnx_mirrored(op, rcc_onnx_cast(op, keys, x->dtype == RCC_U8 ? RCC_I16 : x->dtype));
    if (keys)
        rcc_require_at_most(rcc_onnx_graph(op), count, rcc_onnx_length(op, keys, axis), rcc_onnx_who(op));
    struct rcc_node *places =
        rcc_onnx_slice_by(op, top_places(op, keys, axis, count.size), axis, rcc_fixed(0), count, 1);
    rcc_onnx_set_output(op, 0, rcc_onnx_take_along(op, x, places, axis));
    op->state->result_type = RCC_ONNX_TYPE(INT64);
    rcc_onnx_set_output(op, 1, rcc_onnx_cast(op, places, RCC_I64));
}

/* The bound that -D gives the node's count, or `most` if that is less. */
static int64_t bound_of(const struct rcc_onnx_op *op, int64_t most)
{
    const struct rcc_bindings *bindings = op->state->model->bindings;
    const char *name = rcc_format(&op->ctx->arena, "%s" RCC_ONNX_COUNT, op->state->name);
    for (size_t i = bindings->dim_count; i-- > 0;)
        if (!strcmp(bindings->dims[i].name, name))
            return rcc_min(rcc_max(bindings->dims[i].value, 1), most);
    return most;
}

/* How many of a vector of bools are true, up to `most`. More than the node's bound fail the run. */
static struct rcc_length count_of(struct rcc_onnx_op *op, struct rcc_node *mask, int64_t most)
{
    if (op->failed)
        return rcc_fixed(1);
    int64_t bound = bound_of(op, most), size = mask->shape.dims[0];
    /* Floats have vector routines, and count exactly this far. */
    struct rcc_node *count = rcc_onnx_cast(op, mask, size <= 1 << FLT_MANT_DIG ? RCC_F32 : RCC_I64);
    count = rcc_onnx_cast(op, rcc_onnx_unary(op, RCC_OP_REDUCE_SUM, count), RCC_I64);
    if (most < size)
        count = rcc_onnx_with_number(op, RCC_OP_MIN, count, (double)most);
    if (bound < most)
        count = rcc_onnx_with_number(op, RCC_OP_BOUNDED, count, (double)bound);
    count = count ? rcc_onnx_at_run_time(op->state->model, count) : NULL;
    int64_t known = 1;
    if (count && count->constant)
        rcc_constant_read_integers(count->constant, 0, 1, 1, &known);
    struct rcc_graph *graph = op->state->model->graph;
    if (graph->dims.count >= RCC_MAX_VARYING_DIMS && count && !count->constant)
        rcc_onnx_refuse(op, "a model may have at most %d dimensions, with the sizes that its data decides",
                        RCC_MAX_VARYING_DIMS);
    if (op->failed || count->constant)
        return rcc_fixed(known);
    count->name = rcc_format(&op->ctx->arena, "%s" RCC_ONNX_COUNT, op->state->name);
    struct rcc_dim dim = {.name = count->name,
                          .value = bound,
                          .varies = true,
                          .may_be_empty = true,
                          .is_count = true,
                          .count = count};
    return rcc_length_of_dim(graph, rcc_graph_add_dim(op->ctx, graph, dim));
}

/* Of the elements that are not 0, among all of them. A model often takes several tensors by one mask, and
 * joins the results, so those must be known to have one length. */
static struct rcc_node *true_places(struct rcc_onnx_op *op, struct rcc_node *x)
{
    struct rcc_onnx_model *model = op->state->model;
    uintptr_t key[] = {(uintptr_t)x, (uintptr_t)model->scope->guard};
    struct rcc_node *places = rcc_map_get(&model->true_places, key, sizeof key);
    if (places || !x)
        return places;
    struct rcc_node *mask = rcc_onnx_flat(op, rcc_onnx_cast(op, x, RCC_BOOL));
    struct rcc_length count = count_of(op, mask, rcc_shape_elements(&x->shape));
    places = top_places(op, mask, 0, rcc_max(count.size, 1));
    places = rcc_onnx_slice_by(op, places, 0, rcc_fixed(0), count, 1);
    if (places)
        rcc_map_put(&op->ctx->arena, &model->true_places, key, sizeof key, places);
    return places;
}

static void convert_non_zero(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *rows[RCC_MAX_RANK];
    struct rcc_node *places = rcc_onnx_need_rank(op, x, 1, RCC_MAX_RANK) ? true_places(op, x) : NULL;
    if (!places)
        return;
    op->state->result_type = RCC_ONNX_TYPE(INT64);
    if (rcc_onnx_is_empty(&places->shape)) {
        rcc_onnx_set_output(op, 0, rcc_onnx_empty(op, RCC_I64, &(struct rcc_shape){2, {x->shape.rank, 0}}));
        return;
    }
    struct rcc_sizes sizes = rcc_onnx_sizes(op, x);
    places = rcc_onnx_reshape_to(op, rcc_onnx_cast(op, places, RCC_I64),
                                 &(struct rcc_sizes){2, {rcc_fixed(1), rcc_onnx_length(op, places, 0)}});
    for (int d = sizes.rank - 1; d > 0; d--) {
        struct rcc_node *size =
            rcc_onnx_length_value(op, rcc_length_max(rcc_onnx_graph(op), sizes.of[d], rcc_fixed(1)));
        rows[d] = rcc_onnx_binary(op, RCC_OP_MOD, places, size);
        places = rcc_onnx_binary(op, RCC_OP_DIV, places, size);
    }
    rows[0] = places;
    rcc_onnx_set_output(op, 0, rcc_onnx_concat(op, rows, sizes.rank, 0));
}

static void convert_compress(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *condition = rcc_onnx_input(op, 1);
    int axis = rcc_onnx_has_attr(op, "axis")
                   ? rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", 0), x->shape.rank)
                   : 0;
    x = rcc_onnx_has_attr(op, "axis") ? x : rcc_onnx_flat(op, x);
    struct rcc_node *places = rcc_onnx_need_rank(op, condition, 1, 1) ? true_places(op, condition) : NULL;
    op->state->result_type = rcc_onnx_input_type(op, 0);
    if (places)
        rcc_onnx_set_output(op, 0,
                            rcc_onnx_is_empty(&places->shape) ? rcc_onnx_slice(op, x, axis, 0, 0, 1)
                                                              : rcc_onnx_gather(op, x, places, axis));
}

static struct rcc_node *corners_from_centres(struct rcc_onnx_op *op, struct rcc_node *boxes)
{
    boxes = rcc_onnx_in_fp32(op, boxes);
    struct rcc_node *centres = rcc_onnx_slice(op, boxes, 2, 0, 2, 1), *corners[2];
    struct rcc_node *halves =
        rcc_onnx_with_number(op, RCC_OP_MUL, rcc_onnx_slice(op, boxes, 2, 2, 2, 1), 0.5);
    for (int i = 0; i < 2; i++)
        corners[i] = rcc_onnx_binary(op, i ? RCC_OP_ADD : RCC_OP_SUB, centres, halves);
    return rcc_onnx_concat(op, corners, 2, 2);
}

/* NULL if it is omitted or empty. */
static struct rcc_node *threshold(struct rcc_onnx_op *op, int index)
{
    struct rcc_node *x = rcc_onnx_input(op, index);
    return x && !rcc_onnx_is_empty(&x->shape) ? rcc_onnx_reshape(op, x, &(struct rcc_shape){0}) : NULL;
}

/* `kept` is [batches, classes, places], with -1 where there is no box. Gives ONNX's rows of those three. */
static struct rcc_node *list_boxes(struct rcc_onnx_op *op, struct rcc_node *kept, int64_t most)
{
    int64_t classes = kept->shape.dims[1], each = kept->shape.dims[2], all = rcc_shape_elements(&kept->shape);
    kept = rcc_onnx_flat(op, kept);
    struct rcc_node *is_box = rcc_onnx_number_with(op, RCC_OP_LESS_EQUAL, 0, kept);
    struct rcc_length count = count_of(op, is_box, rcc_min(most, all));
    struct rcc_shape column = {2, {count.size, 1}};
    if (!count.size)
        return rcc_onnx_empty(op, RCC_I64, &(struct rcc_shape){2, {0, 3}});
    struct rcc_node *places = rcc_onnx_cast(
        op, all == each ? rcc_onnx_count_up(op, count.size, 0) : top_places(op, is_box, 0, count.size),
        RCC_I64);
    places = rcc_onnx_reshape(op, places, &column);
    struct rcc_node *row = rcc_onnx_with_number(op, RCC_OP_DIV, places, (double)each), *columns[3];
    columns[0] = rcc_onnx_with_number(op, RCC_OP_DIV, row, (double)classes);
    columns[1] = rcc_onnx_with_number(op, RCC_OP_MOD, row, (double)classes);
    columns[2] = rcc_onnx_cast(op, rcc_onnx_gather(op, kept, places, 0), RCC_I64);
    return rcc_onnx_slice_by(op, rcc_onnx_concat(op, columns, 3, 1), 0, rcc_fixed(0), count, 1);
}

static void convert_suppression(struct rcc_onnx_op *op)
{
    enum { BOXES, SCORES, MOST_FOR_A_CLASS, OVERLAP, LEAST_SCORE };
    struct rcc_node *boxes = rcc_onnx_input(op, BOXES), *scores = rcc_onnx_input(op, SCORES);
    bool has_centres = rcc_onnx_attr_int(op, "center_point_box", 0) != 0;
    if (!rcc_onnx_need_rank(op, boxes, 3, 3) || !rcc_onnx_need_rank(op, scores, 3, 3))
        return;
    int64_t each = threshold(op, MOST_FOR_A_CLASS) ? rcc_onnx_input_int(op, MOST_FOR_A_CLASS, 0) : 0;
    if (each < 1 || rcc_onnx_is_empty(&scores->shape)) {
        rcc_onnx_set_output(op, 0, rcc_onnx_empty(op, RCC_I64, &(struct rcc_shape){2, {0, 3}}));
        return;
    }
    /* One box past a bound that the user gave shows that it was too small. */
    int64_t most = rcc_onnx_rows_read(op);
    each = rcc_min(rcc_min(each, scores->shape.dims[2]), rcc_min(most, bound_of(op, most) + 1));
    for (int axis = 0; axis < 2; axis++)
        rcc_onnx_exact_size(op, scores, axis);
    struct rcc_sizes by_class = {4,
                                 {rcc_onnx_length(op, boxes, 0), rcc_fixed(1), rcc_onnx_length(op, boxes, 1),
                                  rcc_fixed(RCC_BOX_NUMBERS)}};
    boxes = rcc_onnx_reshape_to(op, has_centres ? corners_from_centres(op, boxes) : boxes, &by_class);
    struct rcc_node *least = threshold(op, LEAST_SCORE), *overlap = threshold(op, OVERLAP);
    struct rcc_node *allowed =
        least ? rcc_onnx_binary(op, RCC_OP_LESS, least, scores) : rcc_onnx_scalar(op, RCC_BOOL, 1);
    overlap = overlap ? overlap : rcc_onnx_scalar(op, RCC_F32, 0);
    struct rcc_node *kept =
        rcc_onnx_add(op, RCC_OP_SUPPRESS, (struct rcc_node *[]){scores, boxes, allowed, overlap}, 4,
                     &(struct rcc_attrs){.end = each});
    if (kept)
        rcc_onnx_set_output(op, 0, list_boxes(op, kept, most));
}

const struct rcc_onnx_converter rcc_onnx_selecting_ops[] = {
    {"TopK", convert_top_k, 1, 1, 2, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"NonZero", convert_non_zero, 9, 1, 1, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Compress", convert_compress, 9, 2, 2, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"NonMaxSuppression", convert_suppression, 10, 2, 5, 0, RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
