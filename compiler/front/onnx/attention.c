/* ONNX's Attention and TensorScatter, and the parts of all attention ops. */
#include "compiler/front/onnx/attention.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/model.h"
#include "ir/base/numbers.h"

enum {
    BATCHES = RCC_ONNX_BATCHES,
    HEADS = RCC_ONNX_HEADS,
    TOKENS = RCC_ONNX_TOKENS,
    WIDTH = RCC_ONNX_WIDTH,
    RANK = RCC_ONNX_HEAD_RANK,
};

struct rcc_node *rcc_onnx_split_into(struct rcc_onnx_op *op, struct rcc_node *x, int64_t heads)
{
    if (!rcc_onnx_need_rank(op, x, RANK - 1, RANK))
        return NULL;
    if (x->shape.rank == RANK)
        return x;
    const int64_t *dims = x->shape.dims;
    if (heads < 1 || rcc_onnx_exact_size(op, x, 2) % heads) {
        rcc_onnx_refuse(
            op, "its number of heads is %" PRId64 ", which does not divide the %" PRId64 " columns of '%s'",
            heads, dims[2], x->name);
        return NULL;
    }
    x = rcc_onnx_reshape(op, x, &(struct rcc_shape){RANK, {dims[0], dims[1], heads, dims[2] / heads}});
    return rcc_onnx_swap_axes(op, x, HEADS, TOKENS);
}

struct rcc_node *rcc_onnx_split_heads(struct rcc_onnx_op *op, struct rcc_node *x, const char *attribute)
{
    return rcc_onnx_split_into(op, x, rcc_onnx_attr_int(op, attribute, 0));
}

struct rcc_node *rcc_onnx_join_heads(struct rcc_onnx_op *op, struct rcc_node *y)
{
    if (!y || op->failed || rcc_onnx_input(op, 0)->shape.rank == RANK)
        return y;
    const int64_t *dims = y->shape.dims;
    return rcc_onnx_reshape(op, rcc_onnx_swap_axes(op, y, HEADS, TOKENS),
                            &(struct rcc_shape){3, {dims[BATCHES], dims[TOKENS], dims[HEADS] * dims[WIDTH]}});
}

struct rcc_node *rcc_onnx_after_past(struct rcc_onnx_op *op, struct rcc_node *past, struct rcc_node *x)
{
    if (!past || !rcc_shape_elements(&past->shape))
        return x;
    return rcc_onnx_concat(op, (struct rcc_node *[]){past, x}, 2, TOKENS);
}

struct rcc_node *rcc_onnx_places(struct rcc_onnx_op *op, const struct rcc_node *x, int axis)
{
    return rcc_onnx_range(op, rcc_fixed(0), rcc_onnx_length(op, x, axis), 1);
}

bool rcc_onnx_same_count(struct rcc_onnx_op *op, const struct rcc_node *x, int x_axis,
                         const struct rcc_node *y, int y_axis)
{
    if (op->failed)
        return false;
    struct rcc_length a = rcc_onnx_length(op, x, x_axis), b = rcc_onnx_length(op, y, y_axis);
    if (a.size == b.size)
        rcc_require_equal(rcc_onnx_graph(op), a, b, rcc_onnx_who(op));
    else
        rcc_onnx_make_exact(op, rcc_length_dims(a) | rcc_length_dims(b), "chooses its mask by that size");
    return a.size == b.size;
}

struct rcc_node *rcc_onnx_column(struct rcc_onnx_op *op, struct rcc_node *list, int rank)
{
    if (!list || op->failed)
        return NULL;
    struct rcc_shape shape = {.rank = rank};
    for (int d = 0; d < rank; d++)
        shape.dims[d] = d ? 1 : rcc_shape_elements(&list->shape);
    return rcc_onnx_reshape(op, rcc_onnx_cast(op, list, RCC_I64), &shape);
}

static void keep_only(struct rcc_onnx_op *op, struct rcc_onnx_attention *a, struct rcc_node *is_seen)
{
    if (!a->mask)
        a->mask = is_seen;
    else if (a->mask->dtype == RCC_BOOL)
        a->mask = rcc_onnx_binary(op, RCC_OP_AND, is_seen, a->mask);
    else
        a->mask = rcc_onnx_where(op, is_seen, a->mask, rcc_onnx_number_like(op, a->mask, -INFINITY));
}

void rcc_onnx_keep_band(struct rcc_onnx_op *op, struct rcc_onnx_attention *a, struct rcc_node *first,
                        int64_t before, int64_t after)
{
    struct rcc_node *keys = rcc_onnx_places(op, a->k, TOKENS);
    struct rcc_node *queries =
        rcc_onnx_binary(op, RCC_OP_ADD, rcc_onnx_column(op, rcc_onnx_places(op, a->q, TOKENS), 2), first);
    if (before >= 0) {
        double reach = (double)rcc_min(before, RCC_MAX_ELEMENTS);
        keep_only(op, a,
                  rcc_onnx_binary(op, RCC_OP_LESS_EQUAL, rcc_onnx_with_number(op, RCC_OP_SUB, queries, reach),
                                  keys));
    }
    if (after >= 0) {
        double reach = (double)rcc_min(after, RCC_MAX_ELEMENTS);
        keep_only(op, a,
                  rcc_onnx_binary(op, RCC_OP_LESS_EQUAL, keys,
                                  rcc_onnx_with_number(op, RCC_OP_ADD, queries, reach)));
    }
}

struct rcc_node *rcc_onnx_count_before(struct rcc_onnx_op *op, const struct rcc_node *keys,
                                       const struct rcc_node *last)
{
    struct rcc_length all = rcc_onnx_length(op, keys, TOKENS);
    return rcc_onnx_length_value(op,
                                 rcc_length_sub(rcc_onnx_graph(op), all, rcc_onnx_length(op, last, TOKENS)));
}

/* Puts query i at the place of key i of `new_keys`, which end the keys, and hides those after it. */
static void hide_future(struct rcc_onnx_op *op, struct rcc_onnx_attention *a, const struct rcc_node *new_keys)
{
    if (rcc_length_equal(rcc_onnx_length(op, a->q, TOKENS), rcc_onnx_length(op, new_keys, TOKENS)))
        a->causal = true;
    else
        rcc_onnx_keep_band(op, a, rcc_onnx_count_before(op, a->k, new_keys), -1, 0);
}

/* Each head of `x` serves that many neighbouring heads of the queries. */
static struct rcc_node *repeat_heads(struct rcc_onnx_op *op, struct rcc_node *x, int64_t heads)
{
    int64_t own = rcc_onnx_exact_size(op, x, HEADS);
    if (own == heads)
        return x;
    if (heads % own)
        rcc_onnx_refuse(op, "its %" PRId64 " query heads are no multiple of the %" PRId64 " of '%s'", heads,
                        own, x->name);
    int64_t *sources = rcc_onnx_new_table(op, heads);
    for (int64_t i = 0; sources && i < heads; i++)
        sources[i] = i / (heads / own);
    return rcc_onnx_gather(op, x, rcc_onnx_tensor(op, RCC_I64, &(struct rcc_shape){1, {heads}}, sources),
                           HEADS);
}

static struct rcc_node *as_addend(struct rcc_onnx_op *op, struct rcc_node *mask)
{
    if (mask->dtype != RCC_BOOL)
        return rcc_onnx_cast(op, mask, RCC_F32);
    struct rcc_node *zero = rcc_onnx_scalar(op, RCC_F32, 0);
    return rcc_onnx_where(op, mask, zero, rcc_onnx_scalar(op, RCC_F32, -INFINITY));
}

/* The graph's op has no cap and keeps its scores to itself, so this spells it out. */
static struct rcc_node *attend_in_parts(struct rcc_onnx_op *op, struct rcc_onnx_attention a)
{
    struct rcc_node *scores[RCC_ONNX_SCORE_KINDS];
    if (a.causal)
        rcc_onnx_keep_band(op, &a, rcc_onnx_count_before(op, a.k, a.q), -1, 0);
    struct rcc_node *k =
        rcc_onnx_swap_axes(op, repeat_heads(op, a.k, rcc_onnx_exact_size(op, a.q, HEADS)), TOKENS, WIDTH);
    struct rcc_node *x =
        rcc_onnx_binary(op, RCC_OP_MATMUL, rcc_onnx_with_number(op, RCC_OP_MUL, a.q, a.scale), k);
    x = scores[RCC_ONNX_SCALED] = rcc_onnx_in_fp32(op, x);
    if (a.softcap > 0) {
        x = rcc_onnx_unary(op, RCC_OP_TANH, rcc_onnx_with_number(op, RCC_OP_DIV, x, a.softcap));
        x = rcc_onnx_with_number(op, RCC_OP_MUL, x, a.softcap);
    }
    scores[RCC_ONNX_CAPPED] = x;
    struct rcc_node *addend = a.mask ? as_addend(op, a.mask) : NULL;
    x = scores[RCC_ONNX_MASKED] = addend ? rcc_onnx_binary(op, RCC_OP_ADD, x, addend) : x;
    x = rcc_onnx_add(op, RCC_OP_SOFTMAX, &x, 1, &(struct rcc_attrs){.axis = RANK - 1});
    if (addend) {
        int last = addend->shape.rank - 1;
        struct rcc_node *most = last < 0 ? addend : rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_MAX, addend, last);
        struct rcc_node *sees_nothing = rcc_onnx_with_number(op, RCC_OP_EQUAL, most, -INFINITY);
        x = rcc_onnx_where(op, sees_nothing, rcc_onnx_number_like(op, x, 0), x);
    }
    x = scores[RCC_ONNX_PROBABILITIES] = rcc_onnx_cast(op, x, a.q->dtype);
    if (a.scores_output)
        rcc_onnx_set_output(op, a.scores_output, rcc_onnx_cast(op, scores[a.scores], a.q->dtype));
    x = rcc_onnx_binary(op, RCC_OP_MATMUL, x, repeat_heads(op, a.v, rcc_onnx_exact_size(op, a.q, HEADS)));
    return rcc_onnx_cast(op, x, a.q->dtype);
}

void rcc_onnx_attend(struct rcc_onnx_op *op, struct rcc_onnx_attention a)
{
    if (op->failed)
        return;
    a.v = rcc_onnx_cast(op, a.v, a.q->dtype);
    /* Built in any case, as it checks the operands against each other. */
    struct rcc_node *y =
        rcc_onnx_add(op, RCC_OP_ATTENTION, (struct rcc_node *[]){a.q, a.k, a.v, a.mask}, a.mask ? 4 : 3,
                     &(struct rcc_attrs){.scale = a.scale, .causal = a.causal});
    if (y && (a.softcap > 0 || (a.scores_output && rcc_onnx_wants_output(op, a.scores_output))))
        y = attend_in_parts(op, a);
    rcc_onnx_set_output(op, 0, rcc_onnx_join_heads(op, y));
}

/* From opset 24 the keys past a mask's end are hidden, and yet a mask of one column still broadcasts. */
static struct rcc_node *mask_for_all_keys(struct rcc_onnx_op *op, struct rcc_node *mask,
                                          const struct rcc_node *k)
{
    enum { FIRST_OPSET_THAT_PADS = 24 };
    int last = mask->shape.rank - 1;
    if (last < 0 || op->opset < FIRST_OPSET_THAT_PADS || rcc_onnx_same_count(op, mask, last, k, TOKENS))
        return mask;
    int64_t columns = mask->shape.dims[last], keys = k->shape.dims[TOKENS];
    if (columns == 1 && !op->failed) {
        rcc_onnx_refuse(op,
                        "its mask has one column for %" PRId64
                        " keys, which may mean that it holds for all of "
                        "them or that it hides all but the first",
                        keys);
        rcc_hint(op->ctx, "expand the mask to a column for each key");
    }
    struct rcc_node *hidden = rcc_onnx_number_like(op, mask, mask->dtype == RCC_BOOL ? 0 : -INFINITY);
    return rcc_onnx_pad(op, mask, last, 0, rcc_max(keys - columns, 0), hidden);
}

static int64_t window_side(struct rcc_onnx_op *op, const char *name)
{
    int64_t size = rcc_onnx_attr_int(op, name, -1);
    if (size < -1)
        rcc_onnx_refuse(op, "%s is %" PRId64 ", but it must be -1 or more", name, size);
    return size;
}

void rcc_onnx_attention(struct rcc_onnx_op *op)
{
    enum { Q, K, V, MASK, PAST_K, PAST_V, KEY_COUNTS };
    enum { RESULT, PRESENT_K, PRESENT_V, SCORES };
    rcc_onnx_has_attr(op, "softmax_precision"); /* always fp32 */
    int64_t scores = rcc_onnx_attr_int(op, "qk_matmul_output_mode", RCC_ONNX_SCALED);
    if (scores < 0 || scores >= RCC_ONNX_SCORE_KINDS)
        rcc_onnx_refuse(op, "there is no qk_matmul_output_mode %" PRId64, scores);
    struct rcc_onnx_attention a = {.mask = rcc_onnx_input(op, MASK),
                                   .softcap = rcc_onnx_attr_float(op, "softcap", 0),
                                   .scores_output = SCORES,
                                   .scores = (enum rcc_onnx_scores)scores};
    a.q = rcc_onnx_split_heads(op, rcc_onnx_input(op, Q), "q_num_heads");
    struct rcc_node *new_k = rcc_onnx_split_heads(op, rcc_onnx_input(op, K), "kv_num_heads");
    struct rcc_node *new_v = rcc_onnx_split_heads(op, rcc_onnx_input(op, V), "kv_num_heads");
    a.k = rcc_onnx_after_past(op, rcc_onnx_input(op, PAST_K), new_k);
    a.v = rcc_onnx_after_past(op, rcc_onnx_input(op, PAST_V), new_v);
    struct rcc_node *key_counts = rcc_onnx_column(op, rcc_onnx_input(op, KEY_COUNTS), RANK);
    if (key_counts && rcc_onnx_input(op, PAST_K))
        rcc_onnx_refuse(op, "nonpad_kv_seqlen does not go with past keys");
    if (op->failed)
        return;
    a.scale = rcc_onnx_attr_float(op, "scale", 1 / sqrt((double)rcc_onnx_exact_size(op, a.q, WIDTH)));
    if (a.mask && a.mask->dtype != RCC_BOOL)
        a.mask = rcc_onnx_cast(op, a.mask, a.q->dtype);
    if (a.mask)
        a.mask = mask_for_all_keys(op, a.mask, a.k);

    int64_t before = window_side(op, "left_window_size"), after = window_side(op, "right_window_size");
    bool is_causal = rcc_onnx_attr_int(op, "is_causal", 0);
    if (key_counts) {
        keep_only(op, &a, rcc_onnx_binary(op, RCC_OP_LESS, rcc_onnx_places(op, a.k, TOKENS), key_counts));
        struct rcc_node *first = rcc_onnx_binary(op, RCC_OP_SUB, key_counts,
                                                 rcc_onnx_length_value(op, rcc_onnx_length(op, a.q, TOKENS)));
        rcc_onnx_keep_band(op, &a, first, before, is_causal ? 0 : after);
    } else {
        if (is_causal)
            hide_future(op, &a, new_k);
        if (before >= 0 || after >= 0)
            rcc_onnx_keep_band(op, &a, rcc_onnx_count_before(op, a.k, new_k), before, after);
    }
    rcc_onnx_attend(op, a);
    rcc_onnx_set_output(op, PRESENT_K, a.k);
    rcc_onnx_set_output(op, PRESENT_V, a.v);
}

/* Looking a start up among those that fit fails the run if there is none. A gather would count a negative
 * one from the end, so that moves further down. */
static struct rcc_node *checked_starts(struct rcc_onnx_op *op, struct rcc_node *starts, int64_t choices)
{
    starts = rcc_onnx_cast(op, starts, RCC_I64);
    struct rcc_node *places =
        rcc_onnx_where(op, rcc_onnx_with_number(op, RCC_OP_LESS, starts, 0),
                       rcc_onnx_with_number(op, RCC_OP_MIN, starts, (double)(-choices - 1)), starts);
    return rcc_onnx_gather(op, rcc_onnx_range(op, rcc_fixed(0), rcc_fixed(choices), 1), places, 0);
}

/* Each place of the cache looks up its row in the update, so that no scatter is needed. */
struct rcc_node *rcc_onnx_write_rows(struct rcc_onnx_op *op, struct rcc_node *cache, struct rcc_node *update,
                                     int axis, struct rcc_node *starts, bool wraps)
{
    if (op->failed)
        return NULL;
    struct rcc_shape whole = update->shape;
    int64_t rows = whole.dims[axis], room = whole.dims[axis] = cache->shape.dims[axis];
    if (!rcc_shape_equal(&whole, &cache->shape) || rows > room) {
        rcc_onnx_refuse(op, "'%s' is %s, which does not fit along axis %d of '%s', %s", update->name,
                        RCC_ONNX_TYPE_OF(update), axis, cache->name, RCC_ONNX_TYPE_OF(cache));
        return NULL;
    }
    if (!wraps)
        starts = checked_starts(op, starts, room - rows + 1);
    struct rcc_node *row =
        rcc_onnx_binary(op, RCC_OP_SUB, rcc_onnx_places(op, cache, axis), rcc_onnx_column(op, starts, 2));
    if (wraps)
        row = rcc_onnx_with_number(op, RCC_OP_MOD, row, (double)room);
    struct rcc_node *nearest = rcc_onnx_with_number(
        op, RCC_OP_MIN, rcc_onnx_with_number(op, RCC_OP_MAX, row, 0), (double)(rows - 1));
    struct rcc_node *is_written = rcc_onnx_binary(op, RCC_OP_EQUAL, row, nearest);
    struct rcc_node *first_rows = rcc_onnx_with_number(
        op, RCC_OP_MUL, rcc_onnx_column(op, rcc_onnx_places(op, cache, 0), 2), (double)rows);
    update = rcc_onnx_swap_axes(op, update, 1, axis);
    if (op->failed)
        return NULL;
    struct rcc_shape joined = {.rank = whole.rank - 1}, marks = {.rank = whole.rank};
    for (int d = 0; d < joined.rank; d++)
        joined.dims[d] = d ? update->shape.dims[d + 1] : whole.dims[0] * rows;
    for (int d = 0; d < marks.rank; d++)
        marks.dims[d] = !d ? is_written->shape.dims[0] : d == axis ? room : 1;
    struct rcc_node *sources = rcc_onnx_binary(op, RCC_OP_ADD, first_rows, nearest);
    update = rcc_onnx_swap_axes(op, rcc_onnx_gather(op, rcc_onnx_reshape(op, update, &joined), sources, 0), 1,
                                axis);
    return rcc_onnx_where(op, rcc_onnx_reshape(op, is_written, &marks), update, cache);
}

void rcc_onnx_tensor_scatter(struct rcc_onnx_op *op)
{
    struct rcc_node *cache = rcc_onnx_input(op, 0), *starts = rcc_onnx_input(op, 2);
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", -2), cache->shape.rank);
    const char *mode = rcc_onnx_attr_string(op, "mode", "linear");
    bool wraps = !strcmp(mode, "circular");
    if (!wraps && strcmp(mode, "linear") != 0)
        rcc_onnx_refuse(op, "there is no mode '%s'", mode);
    if (!axis)
        rcc_onnx_refuse(op, "it cannot write along the axis of batches");
    starts = starts ? starts : rcc_onnx_scalar(op, RCC_I64, 0);
    rcc_onnx_set_output(op, 0, rcc_onnx_write_rows(op, cache, rcc_onnx_input(op, 1), axis, starts, wraps));
}
