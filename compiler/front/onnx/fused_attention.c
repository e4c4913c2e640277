/* ONNX Runtime's Attention, MultiHeadAttention and GroupQueryAttention, as it computes them on a CPU. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "compiler/front/onnx/attention.h"
#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/model.h"

enum { QUERIES, KEYS, VALUES, PARTS };

static void refuse_setting(struct rcc_onnx_op *op, const char *name)
{
    if (rcc_onnx_attr_int(op, name, 0) > 0)
        rcc_onnx_refuse(op, "the attribute '%s' is not supported, unless it is off", name);
}

/* A scale of 0 stands for the default. */
static double scale_of(struct rcc_onnx_op *op, const struct rcc_node *q)
{
    double scale = rcc_onnx_attr_float(op, "scale", 0);
    return scale != 0 ? scale : 1 / sqrt((double)rcc_onnx_exact_size(op, q, RCC_ONNX_WIDTH));
}

/* A list holds the end of each batch's keys, and may go on with their starts. */
static struct rcc_node *keys_within(struct rcc_onnx_op *op, struct rcc_node *list, const struct rcc_node *k)
{
    struct rcc_node *keys = rcc_onnx_places(op, k, RCC_ONNX_TOKENS);
    if (rcc_onnx_same_count(op, list, 0, k, RCC_ONNX_BATCHES))
        return rcc_onnx_binary(op, RCC_OP_LESS, keys, rcc_onnx_column(op, list, RCC_ONNX_HEAD_RANK));
    int64_t batches = k->shape.dims[RCC_ONNX_BATCHES];
    if (list->shape.dims[0] != 2 * batches)
        rcc_onnx_refuse(op, "its mask is %s, but a list must have one or two values for each batch",
                        RCC_ONNX_TYPE_OF(list));
    struct rcc_node *ends =
        rcc_onnx_column(op, rcc_onnx_slice(op, list, 0, 0, batches, 1), RCC_ONNX_HEAD_RANK);
    struct rcc_node *starts =
        rcc_onnx_column(op, rcc_onnx_slice(op, list, 0, batches, batches, 1), RCC_ONNX_HEAD_RANK);
    struct rcc_node *has_begun = rcc_onnx_binary(op, RCC_OP_LESS_EQUAL, starts, keys);
    return rcc_onnx_binary(op, RCC_OP_AND, has_begun, rcc_onnx_binary(op, RCC_OP_LESS, keys, ends));
}

/* Any other mask is above 0 for the keys of a batch, or of a batch and a query. */
static struct rcc_node *keys_seen(struct rcc_onnx_op *op, struct rcc_node *mask, const struct rcc_node *k)
{
    if (!rcc_onnx_need_rank(op, mask, 1, 3))
        return NULL;
    if (mask->shape.rank == 1)
        return keys_within(op, mask, k);
    const int64_t *dims = mask->shape.dims;
    struct rcc_shape shape = {RCC_ONNX_HEAD_RANK,
                              {dims[0], 1, mask->shape.rank == 3 ? dims[1] : 1, dims[mask->shape.rank - 1]}};
    return rcc_onnx_number_with(op, RCC_OP_LESS, 0, rcc_onnx_reshape(op, mask, &shape));
}

/* A hidden key gets a finite number, so a row with no other keys still has weights. */
static void attend_with_masks(struct rcc_onnx_op *op, struct rcc_onnx_attention a,
                              const struct rcc_node *new_keys, struct rcc_node *mask, struct rcc_node *addend)
{
    double filter = rcc_onnx_attr_float(op, "mask_filter_value", -10000);
    bool is_causal = rcc_onnx_attr_int(op, "unidirectional", 0);
    if (op->failed)
        return;
    a.scale = scale_of(op, a.q);
    a.mask = rcc_onnx_cast(op, addend, RCC_F32);
    if (mask) {
        struct rcc_node *is_seen = keys_seen(op, mask, a.k), *zero = rcc_onnx_scalar(op, RCC_F32, 0);
        mask = rcc_onnx_where(op, is_seen, zero, rcc_onnx_scalar(op, RCC_F32, filter));
        a.mask = addend ? rcc_onnx_binary(op, RCC_OP_ADD, mask, a.mask) : mask;
    }
    if (is_causal && !rcc_onnx_same_count(op, a.q, RCC_ONNX_TOKENS, new_keys, RCC_ONNX_TOKENS)) {
        if (a.q->shape.dims[RCC_ONNX_TOKENS] > 1) /* a lone query sees every key */
            rcc_onnx_refuse(op, "unidirectional needs a new key for each query");
    } else if (is_causal && mask && filter <= -FLT_MAX) {
        /* Later keys get this very number, so they share the weight of a row that sees no key. */
        struct rcc_onnx_attention triangle = {.q = a.q, .k = a.k};
        rcc_onnx_keep_band(op, &triangle, rcc_onnx_count_before(op, a.k, a.q), -1, 0);
        a.mask = rcc_onnx_where(op, triangle.mask, a.mask, rcc_onnx_scalar(op, RCC_F32, -FLT_MAX));
    } else {
        a.causal = is_causal;
    }
    rcc_onnx_attend(op, a);
}

/* The columns of the last axis that belong to one of the parts. */
static struct rcc_node *part_of(struct rcc_onnx_op *op, struct rcc_node *x, const int64_t widths[PARTS],
                                int part)
{
    if (!rcc_onnx_need_rank(op, x, 1, 3))
        return NULL;
    int last = x->shape.rank - 1;
    int64_t start = 0, left = rcc_onnx_exact_size(op, x, last);
    for (int i = 0; i < PARTS && left >= 0; i++) {
        bool fits = widths[i] > 0 && widths[i] <= left;
        start += fits && i < part ? widths[i] : 0;
        left = fits ? left - widths[i] : -1;
    }
    if (left)
        rcc_onnx_refuse(op,
                        "'%s' is %s, which does not make queries, keys and values of %" PRId64 ", %" PRId64
                        " and %" PRId64 " columns",
                        x->name, RCC_ONNX_TYPE_OF(x), widths[QUERIES], widths[KEYS], widths[VALUES]);
    return rcc_onnx_slice(op, x, last, start, widths[part], 1);
}

static struct rcc_node *heads_with_bias(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *bias,
                                        const int64_t widths[PARTS], int part)
{
    if (bias)
        x = rcc_onnx_binary(op, RCC_OP_ADD, x, part_of(op, bias, widths, part));
    return rcc_onnx_split_heads(op, x, "num_heads");
}

/* Past keys and values are the two halves of one tensor. */
static struct rcc_node *half_of(struct rcc_onnx_op *op, struct rcc_node *pair, int half)
{
    if (!pair || !rcc_onnx_need_rank(op, pair, 5, 5))
        return NULL;
    const int64_t *dims = pair->shape.dims;
    return rcc_onnx_reshape(op, rcc_onnx_slice(op, pair, 0, half, 1, 1),
                            &(struct rcc_shape){RCC_ONNX_HEAD_RANK, {dims[1], dims[2], dims[3], dims[4]}});
}

static struct rcc_node *as_half(struct rcc_onnx_op *op, struct rcc_node *x)
{
    const int64_t *dims = x->shape.dims;
    return rcc_onnx_reshape(op, x, &(struct rcc_shape){5, {1, dims[0], dims[1], dims[2], dims[3]}});
}

void rcc_onnx_fused_attention(struct rcc_onnx_op *op)
{
    enum { X, WEIGHTS, BIAS, MASK, PAST, ADDEND };
    enum { RESULT, PRESENT };
    struct rcc_node *x = rcc_onnx_input(op, X), *weights = rcc_onnx_input(op, WEIGHTS), *parts[PARTS];
    refuse_setting(op, "do_rotary");
    refuse_setting(op, "past_present_share_buffer");
    rcc_onnx_has_attr(op, "rotary_embedding_dim"); /* only with do_rotary */
    struct rcc_onnx_ints given = rcc_onnx_attr_ints(op, "qkv_hidden_sizes");
    if (given.count && given.count != PARTS)
        rcc_onnx_refuse(op, "qkv_hidden_sizes must have three sizes");
    if (!rcc_onnx_need_rank(op, x, 3, 3) || !rcc_onnx_need_rank(op, weights, 2, 2))
        return;
    int64_t third = weights->shape.dims[1] / PARTS, thirds[PARTS] = {third, third, third};
    const int64_t *widths = given.count ? given.items : thirds;
    for (int i = 0; i < PARTS; i++) {
        struct rcc_node *product = rcc_onnx_binary(op, RCC_OP_MATMUL, x, part_of(op, weights, widths, i));
        parts[i] =
            heads_with_bias(op, rcc_onnx_cast(op, product, x->dtype), rcc_onnx_input(op, BIAS), widths, i);
    }
    struct rcc_node *past = rcc_onnx_input(op, PAST), *mask = rcc_onnx_input(op, MASK);
    struct rcc_onnx_attention a = {.q = parts[QUERIES]};
    a.k = rcc_onnx_after_past(op, half_of(op, past, 0), parts[KEYS]);
    a.v = rcc_onnx_after_past(op, half_of(op, past, 1), parts[VALUES]);
    /* A mask of one column is there only to fill the operand's place. */
    if (mask && mask->shape.rank == 2 && mask->shape.dims[1] == 1)
        mask = NULL;
    attend_with_masks(op, a, parts[KEYS], mask, rcc_onnx_input(op, ADDEND));
    if (!op->failed && rcc_onnx_wants_output(op, PRESENT)) {
        struct rcc_node *halves[2] = {as_half(op, a.k)};
        halves[1] = as_half(op, a.v);
        rcc_onnx_set_output(op, PRESENT, rcc_onnx_concat(op, halves, 2, 0));
    }
}

void rcc_onnx_multi_head_attention(struct rcc_onnx_op *op)
{
    enum { BIAS = PARTS, MASK, ADDEND, PAST_K, PAST_V };
    enum { RESULT, PRESENT_K, PRESENT_V, SCORES };
    struct rcc_node *parts[PARTS];
    int64_t widths[PARTS];
    for (int i = 0; i < PARTS; i++) {
        parts[i] = rcc_onnx_input(op, i);
        if (!parts[i])
            rcc_onnx_refuse(op, "queries, keys and values that are packed in one operand are not supported");
        if (!rcc_onnx_need_rank(op, parts[i], 3, i == QUERIES ? 3 : RCC_ONNX_HEAD_RANK))
            return;
        const int64_t *dims = parts[i]->shape.dims;
        widths[i] = parts[i]->shape.rank == 3 ? dims[2] : dims[RCC_ONNX_HEADS] * dims[RCC_ONNX_WIDTH];
    }
    /* Keys and values whose heads are apart come from a cache, and have had their bias. */
    for (int i = 0; i < PARTS; i++)
        if (parts[i]->shape.rank == 3)
            parts[i] = heads_with_bias(op, parts[i], rcc_onnx_input(op, BIAS), widths, i);
    struct rcc_onnx_attention a = {.q = parts[QUERIES], .scores_output = SCORES, .scores = RCC_ONNX_MASKED};
    a.k = rcc_onnx_after_past(op, rcc_onnx_input(op, PAST_K), parts[KEYS]);
    a.v = rcc_onnx_after_past(op, rcc_onnx_input(op, PAST_V), parts[VALUES]);
    attend_with_masks(op, a, parts[KEYS], rcc_onnx_input(op, MASK), rcc_onnx_input(op, ADDEND));
    rcc_onnx_set_output(op, PRESENT_K, a.k);
    rcc_onnx_set_output(op, PRESENT_V, a.v);
}

enum {
    GROUPED_PAST_K = PARTS,
    GROUPED_PAST_V,
    GROUPED_LAST_PLACES,
    GROUPED_TOTAL,
    GROUPED_COSINES,
    GROUPED_SINES,
};

static void read_grouped_parts(struct rcc_onnx_op *op, struct rcc_node *parts[PARTS])
{
    struct rcc_node *packed = rcc_onnx_input(op, QUERIES);
    int64_t heads[PARTS] = {rcc_onnx_attr_int(op, "num_heads", 0), rcc_onnx_attr_int(op, "kv_num_heads", 0)};
    heads[VALUES] = heads[KEYS];
    if (!rcc_onnx_need_rank(op, packed, 3, 3))
        return;
    int64_t columns = packed->shape.dims[2], widths[PARTS];
    if (heads[KEYS] < 1 || heads[KEYS] > heads[QUERIES] || heads[QUERIES] > columns) {
        rcc_onnx_refuse(op, "its numbers of heads do not fit '%s', %s", packed->name,
                        RCC_ONNX_TYPE_OF(packed));
        return;
    }
    for (int i = 0; i < PARTS; i++)
        widths[i] = heads[i] * (columns / (heads[QUERIES] + 2 * heads[KEYS]));
    bool is_packed = !rcc_onnx_input(op, KEYS) || !rcc_onnx_input(op, VALUES);
    for (int i = 0; i < PARTS; i++)
        parts[i] = rcc_onnx_split_into(op, is_packed ? part_of(op, packed, widths, i) : rcc_onnx_input(op, i),
                                       heads[i]);
}

/* The result has room for `total` tokens at least, and is zero after the new ones. */
static struct rcc_node *updated_cache(struct rcc_onnx_op *op, struct rcc_node *past, struct rcc_node *x,
                                      struct rcc_node *starts, int64_t total)
{
    struct rcc_node *zero = rcc_onnx_number_like(op, x, 0);
    if (op->failed || (past && !rcc_onnx_need_rank(op, past, RCC_ONNX_HEAD_RANK, RCC_ONNX_HEAD_RANK)))
        return NULL;
    if (!past || rcc_onnx_is_empty(&past->shape))
        return rcc_onnx_pad(op, x, RCC_ONNX_TOKENS, 0, total - x->shape.dims[RCC_ONNX_TOKENS], zero);
    int64_t room = past->shape.dims[RCC_ONNX_TOKENS];
    past = rcc_onnx_pad(op, past, RCC_ONNX_TOKENS, 0, total > room ? total - room : 0, zero);
    struct rcc_node *places = rcc_onnx_column(op, rcc_onnx_places(op, past, RCC_ONNX_TOKENS), 2);
    past = rcc_onnx_where(op, rcc_onnx_binary(op, RCC_OP_LESS, places, starts), past, zero);
    return rcc_onnx_write_rows(op, past, x, RCC_ONNX_TOKENS, starts, false);
}

/* Each batch says where its last token lies. Only a first prompt may have tokens after that. */
void rcc_onnx_grouped_attention(struct rcc_onnx_op *op)
{
    enum { RESULT, PRESENT_K, PRESENT_V };
    struct rcc_node *parts[PARTS] = {0};
    refuse_setting(op, "smooth_softmax");
    refuse_setting(op, "qk_output");
    if (!rcc_onnx_input(op, GROUPED_LAST_PLACES) || !rcc_onnx_input(op, GROUPED_TOTAL))
        rcc_onnx_refuse(op, "it needs seqlens_k and total_sequence_length");
    read_grouped_parts(op, parts);
    int64_t total = rcc_onnx_input_int(op, GROUPED_TOTAL, 0);
    struct rcc_node *lasts = rcc_onnx_column(op, rcc_onnx_input(op, GROUPED_LAST_PLACES), RCC_ONNX_HEAD_RANK);
    if (op->failed)
        return;
    int64_t tokens = parts[QUERIES]->shape.dims[RCC_ONNX_TOKENS];
    if (total < tokens || total > RCC_MAX_ELEMENTS)
        rcc_onnx_refuse(op, "a total of %" PRId64 " tokens does not go with %" PRId64 " new ones", total,
                        tokens);
    struct rcc_node *starts = total == tokens
                                  ? rcc_onnx_scalar(op, RCC_I64, 0)
                                  : rcc_onnx_with_number(op, RCC_OP_SUB, lasts, (double)(tokens - 1));
    struct rcc_onnx_rotation rotation = {.cosines = rcc_onnx_input(op, GROUPED_COSINES),
                                         .sines = rcc_onnx_input(op, GROUPED_SINES),
                                         .is_interleaved = rcc_onnx_attr_int(op, "rotary_interleaved", 0)};
    if (rcc_onnx_attr_int(op, "do_rotary", 0)) {
        if (!rotation.cosines || !rotation.sines)
            rcc_onnx_refuse(op, "do_rotary needs both caches");
        if (!rcc_onnx_need_rank(op, rotation.cosines, 2, 2))
            return;
        rotation.columns = 2 * rotation.cosines->shape.dims[1];
        struct rcc_node *places = rcc_onnx_places(op, parts[QUERIES], RCC_ONNX_TOKENS);
        rotation.positions = rcc_onnx_binary(op, RCC_OP_ADD, rcc_onnx_column(op, starts, 2), places);
        for (int i = QUERIES; i <= KEYS; i++)
            parts[i] = rcc_onnx_rotate(op, parts[i], rotation);
    }
    struct rcc_onnx_attention a = {.q = parts[QUERIES], .softcap = rcc_onnx_attr_float(op, "softcap", 0)};
    a.k = updated_cache(op, rcc_onnx_input(op, GROUPED_PAST_K), parts[KEYS], starts, total);
    a.v = updated_cache(op, rcc_onnx_input(op, GROUPED_PAST_V), parts[VALUES], starts, total);
    int64_t window = rcc_onnx_attr_int(op, "local_window_size", -1);
    if (!rcc_onnx_attr_int(op, "causal", 1))
        rcc_onnx_refuse(op, "only causal attention is supported");
    if (op->failed)
        return;
    a.scale = scale_of(op, a.q);
    a.mask = rcc_onnx_binary(op, RCC_OP_LESS_EQUAL, rcc_onnx_places(op, a.k, RCC_ONNX_TOKENS), lasts);
    rcc_onnx_keep_band(op, &a, starts, window > 0 ? window - 1 : -1, 0);
    rcc_onnx_attend(op, a);
    rcc_onnx_set_output(op, PRESENT_K, a.k);
    rcc_onnx_set_output(op, PRESENT_V, a.v);
}
