/* Attention and RotaryEmbedding. */
#include <inttypes.h>
#include <math.h>

#include "compiler/front/onnx/layers.h"
#include "ir/base/numbers.h"

enum { BATCHES, HEADS, TOKENS, WIDTH, RANK };
enum { MOST_MASK_ELEMENTS = 1 << 24 };

/* [batches, tokens, heads * width] as [batches, heads, tokens, width], which passes unchanged. */
static struct rcc_node *split_heads(struct rcc_onnx_op *op, struct rcc_node *x, const char *attribute)
{
    int64_t heads = rcc_onnx_attr_int(op, attribute, 0);
    if (!rcc_onnx_need_rank(op, x, RANK - 1, RANK))
        return NULL;
    if (x->shape.rank == RANK)
        return x;
    const int64_t *dims = x->shape.dims;
    if (heads < 1 || dims[2] % heads) {
        rcc_onnx_refuse(op, "%s must be given, and divide the %" PRId64 " columns of '%s'", attribute,
                        dims[2], x->name);
        return NULL;
    }
    x = rcc_onnx_reshape(op, x, &(struct rcc_shape){RANK, {dims[0], dims[1], heads, dims[2] / heads}});
    return rcc_onnx_swap_axes(op, x, HEADS, TOKENS);
}

/* Gives `y` the arrangement of the node's first operand. */
static struct rcc_node *join_heads(struct rcc_onnx_op *op, struct rcc_node *y)
{
    if (!y || op->failed || rcc_onnx_input(op, 0)->shape.rank == RANK)
        return y;
    const int64_t *dims = y->shape.dims;
    return rcc_onnx_reshape(op, rcc_onnx_swap_axes(op, y, HEADS, TOKENS),
                            &(struct rcc_shape){3, {dims[BATCHES], dims[TOKENS], dims[HEADS] * dims[WIDTH]}});
}

static struct rcc_node *after_past(struct rcc_onnx_op *op, struct rcc_node *past, struct rcc_node *x)
{
    if (!past || !rcc_shape_elements(&past->shape))
        return x;
    return rcc_onnx_concat(op, (struct rcc_node *[]){past, x}, 2, TOKENS);
}

/* `mask`, which may be NULL, with query i also kept from every key after `past + i`. */
static struct rcc_node *with_triangle(struct rcc_onnx_op *op, struct rcc_node *mask, int64_t queries,
                                      int64_t keys, int64_t past)
{
    if (queries > MOST_MASK_ELEMENTS / rcc_max(keys, 1)) {
        rcc_onnx_refuse(op, "its causal mask would have more than 2^24 elements, which is the limit");
        return NULL;
    }
    uint8_t *attends = RCC_NEW_ARRAY(&op->ctx->arena, uint8_t, queries * keys);
    for (int64_t i = 0; i < queries * keys; i++)
        attends[i] = i % keys <= past + i / keys;
    struct rcc_node *triangle =
        rcc_onnx_tensor(op, RCC_BOOL, &(struct rcc_shape){2, {queries, keys}}, attends);
    if (!mask)
        return triangle;
    return rcc_onnx_where(op, triangle, mask,
                          rcc_onnx_scalar(op, mask->dtype, mask->dtype == RCC_BOOL ? 0 : -INFINITY));
}

void rcc_onnx_attention(struct rcc_onnx_op *op)
{
    enum { Q, K, V, MASK, PAST_K, PAST_V };
    enum { RESULT, PRESENT_K, PRESENT_V, SCORES };
    rcc_onnx_has_attr(op, "softmax_precision"); /* always fp32 */
    rcc_onnx_has_attr(op, "qk_matmul_output_mode");
    if (rcc_onnx_attr_float(op, "softcap", 0) != 0)
        rcc_onnx_refuse(op, "softcap is not supported");
    if (rcc_onnx_wants_output(op, SCORES))
        rcc_onnx_refuse(op, "the scores are not available as an output");
    struct rcc_node *q = split_heads(op, rcc_onnx_input(op, Q), "q_num_heads");
    struct rcc_node *new_k = split_heads(op, rcc_onnx_input(op, K), "kv_num_heads");
    struct rcc_node *new_v = split_heads(op, rcc_onnx_input(op, V), "kv_num_heads");
    struct rcc_node *k = after_past(op, rcc_onnx_input(op, PAST_K), new_k);
    struct rcc_node *v = after_past(op, rcc_onnx_input(op, PAST_V), new_v);
    if (!q || !new_k || !k || !v)
        return;
    struct rcc_node *mask = rcc_onnx_input(op, MASK);
    if (mask && mask->dtype != RCC_BOOL)
        mask = rcc_onnx_cast(op, mask, q->dtype);

    /* ONNX aligns the first query with the first new key, and the graph the last with the last. */
    int64_t queries = q->shape.dims[TOKENS], keys = k->shape.dims[TOKENS],
            new_keys = new_k->shape.dims[TOKENS];
    bool is_causal = rcc_onnx_attr_int(op, "is_causal", 0);
    struct rcc_attrs attrs = {.scale =
                                  rcc_onnx_attr_float(op, "scale", 1 / sqrt((double)q->shape.dims[WIDTH])),
                              .causal = is_causal && queries == new_keys};
    if (is_causal && !attrs.causal)
        mask = with_triangle(op, mask, queries, keys, keys - new_keys);
    struct rcc_node *operands[] = {q, k, rcc_onnx_cast(op, v, q->dtype), mask};
    rcc_onnx_set_output(op, RESULT,
                        join_heads(op, rcc_onnx_add(op, RCC_OP_ATTENTION, operands, mask ? 4 : 3, &attrs)));
    if (rcc_onnx_wants_output(op, PRESENT_K))
        rcc_onnx_set_output(op, PRESENT_K, k);
    if (rcc_onnx_wants_output(op, PRESENT_V))
        rcc_onnx_set_output(op, PRESENT_V, v);
}

/* The first `pairs` columns of a cache, as [batches, 1, tokens, pairs]. */
static struct rcc_node *angles(struct rcc_onnx_op *op, int index, int64_t pairs)
{
    enum { POSITIONS = 3 };
    struct rcc_node *cache = rcc_onnx_input(op, index), *positions = rcc_onnx_input(op, POSITIONS);
    if (positions)
        cache = rcc_onnx_gather(op, cache, positions, 0);
    if (!rcc_onnx_need_rank(op, cache, 3, 3))
        return NULL;
    const int64_t *dims = cache->shape.dims;
    if (dims[2] < pairs)
        rcc_onnx_refuse(op, "its caches need %" PRId64 " columns, but have %" PRId64, pairs, dims[2]);
    return rcc_onnx_reshape(op, rcc_onnx_slice(op, cache, 2, 0, pairs, 1),
                            &(struct rcc_shape){RANK, {dims[0], 1, dims[1], pairs}});
}

static struct rcc_node *interleave(struct rcc_onnx_op *op, struct rcc_node *const halves[2])
{
    if (!halves[0])
        return NULL;
    struct rcc_shape column = halves[0]->shape, whole = column;
    column.dims[column.rank++] = 1;
    whole.dims[WIDTH] *= 2;
    struct rcc_node *columns[2];
    for (int i = 0; i < 2; i++)
        columns[i] = rcc_onnx_reshape(op, halves[i], &column);
    return rcc_onnx_reshape(op, rcc_onnx_concat(op, columns, 2, RANK), &whole);
}

/* a * b plus or minus c * d. */
static struct rcc_node *combine_products(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *a,
                                         struct rcc_node *b, struct rcc_node *c, struct rcc_node *d)
{
    struct rcc_node *first = rcc_onnx_binary(op, RCC_OP_MUL, a, b);
    return rcc_onnx_binary(op, kind, first, rcc_onnx_binary(op, RCC_OP_MUL, c, d));
}

void rcc_onnx_rotary_embedding(struct rcc_onnx_op *op)
{
    struct rcc_node *x = split_heads(op, rcc_onnx_input(op, 0), "num_heads");
    if (!x)
        return;
    int64_t width = x->shape.dims[WIDTH], rotated = rcc_onnx_attr_int(op, "rotary_embedding_dim", 0);
    rotated = rotated ? rotated : width;
    if (rotated < 0 || rotated > width || rotated % 2) {
        rcc_onnx_refuse(op, "it must rotate an even number of a head's %" PRId64 " columns, not %" PRId64,
                        width, rotated);
        return;
    }
    bool is_interleaved = rcc_onnx_attr_int(op, "interleaved", 0);
    int64_t pairs = rotated / 2, step = is_interleaved ? 2 : 1;
    struct rcc_node *cosine = angles(op, 1, pairs), *sine = angles(op, 2, pairs);
    struct rcc_node *real = rcc_onnx_slice(op, x, WIDTH, 0, pairs, step);
    struct rcc_node *imaginary = rcc_onnx_slice(op, x, WIDTH, is_interleaved ? 1 : pairs, pairs, step);
    struct rcc_node *parts[3];
    int count = 0;
    parts[count++] = combine_products(op, RCC_OP_SUB, real, cosine, imaginary, sine);
    parts[count++] = combine_products(op, RCC_OP_ADD, real, sine, imaginary, cosine);
    if (is_interleaved) {
        parts[0] = interleave(op, parts);
        count = 1;
    }
    if (rotated < width)
        parts[count++] = rcc_onnx_slice(op, x, WIDTH, rotated, width - rotated, 1);
    rcc_onnx_set_output(op, 0, join_heads(op, rcc_onnx_concat(op, parts, count, WIDTH)));
}
