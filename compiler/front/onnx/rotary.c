/* RotaryEmbedding, as ONNX and ONNX Runtime each define it. */
#include <inttypes.h>

#include "compiler/front/onnx/attention.h"

/* The first `pairs` columns of a cache, as [batches, 1, tokens, pairs]. */
static struct rcc_node *angles(struct rcc_onnx_op *op, struct rcc_node *cache, struct rcc_node *positions,
                               int64_t pairs)
{
    if (positions)
        cache = rcc_onnx_gather(op, cache, positions, 0);
    if (!rcc_onnx_need_rank(op, cache, 3, 3))
        return NULL;
    const int64_t *dims = cache->shape.dims;
    if (dims[2] < pairs)
        rcc_onnx_refuse(op, "its caches need %" PRId64 " columns, but have %" PRId64, pairs, dims[2]);
    return rcc_onnx_reshape(op, rcc_onnx_slice(op, cache, 2, 0, pairs, 1),
                            &(struct rcc_shape){RCC_ONNX_HEAD_RANK, {dims[0], 1, dims[1], pairs}});
}

static struct rcc_node *interleave(struct rcc_onnx_op *op, struct rcc_node *const halves[2])
{
    if (!halves[0])
        return NULL;
    struct rcc_shape column = halves[0]->shape, whole = column;
    column.dims[column.rank++] = 1;
    whole.dims[RCC_ONNX_WIDTH] *= 2;
    struct rcc_node *columns[2];
    for (int i = 0; i < 2; i++)
        columns[i] = rcc_onnx_reshape(op, halves[i], &column);
    return rcc_onnx_reshape(op, rcc_onnx_concat(op, columns, 2, RCC_ONNX_HEAD_RANK), &whole);
}

/* a * b plus or minus c * d. */
static struct rcc_node *combine_products(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *a,
                                         struct rcc_node *b, struct rcc_node *c, struct rcc_node *d)
{
    struct rcc_node *first = rcc_onnx_binary(op, RCC_OP_MUL, a, b);
    return rcc_onnx_binary(op, kind, first, rcc_onnx_binary(op, RCC_OP_MUL, c, d));
}

struct rcc_node *rcc_onnx_rotate(struct rcc_onnx_op *op, struct rcc_node *x,
                                 struct rcc_onnx_rotation rotation)
{
    if (!x || op->failed)
        return NULL;
    int64_t width = rcc_onnx_exact_size(op, x, RCC_ONNX_WIDTH),
            rotated = rotation.columns ? rotation.columns : width;
    if (rotated < 0 || rotated > width || rotated % 2) {
        rcc_onnx_refuse(op, "it must rotate an even number of a head's %" PRId64 " columns, not %" PRId64,
                        width, rotated);
        return NULL;
    }
    bool is_interleaved = rotation.is_interleaved;
    int64_t pairs = rotated / 2, step = is_interleaved ? 2 : 1;
    struct rcc_node *cosine = angles(op, rotation.cosines, rotation.positions, pairs);
    struct rcc_node *sine = angles(op, rotation.sines, rotation.positions, pairs);
    struct rcc_node *real = rcc_onnx_slice(op, x, RCC_ONNX_WIDTH, 0, pairs, step);
    struct rcc_node *imaginary =
        rcc_onnx_slice(op, x, RCC_ONNX_WIDTH, is_interleaved ? 1 : pairs, pairs, step);
    struct rcc_node *parts[3];
    int count = 0;
    parts[count++] = combine_products(op, RCC_OP_SUB, real, cosine, imaginary, sine);
    parts[count++] = combine_products(op, RCC_OP_ADD, real, sine, imaginary, cosine);
    if (is_interleaved) {
        parts[0] = interleave(op, parts);
        count = 1;
    }
    if (rotated < width)
        parts[count++] = rcc_onnx_slice(op, x, RCC_ONNX_WIDTH, rotated, width - rotated, 1);
    return rcc_onnx_concat(op, parts, count, RCC_ONNX_WIDTH);
}

static void set_rotated(struct rcc_onnx_op *op, struct rcc_node *x, int first_cache,
                        struct rcc_node *positions)
{
    struct rcc_onnx_rotation rotation = {.cosines = rcc_onnx_input(op, first_cache),
                                         .sines = rcc_onnx_input(op, first_cache + 1),
                                         .positions = positions,
                                         .columns = rcc_onnx_attr_int(op, "rotary_embedding_dim", 0),
                                         .is_interleaved = rcc_onnx_attr_int(op, "interleaved", 0)};
    rcc_onnx_set_output(op, 0, rcc_onnx_join_heads(op, rcc_onnx_rotate(op, x, rotation)));
}

void rcc_onnx_rotary_embedding(struct rcc_onnx_op *op)
{
    set_rotated(op, rcc_onnx_split_heads(op, rcc_onnx_input(op, 0), "num_heads"), 1, rcc_onnx_input(op, 3));
}

/* The caches' width can stand for the number of heads, and one position for those that follow it. */
void rcc_onnx_fused_rotary_embedding(struct rcc_onnx_op *op)
{
    enum { X, POSITIONS, COSINES };
    struct rcc_node *x = rcc_onnx_input(op, X), *positions = rcc_onnx_input(op, POSITIONS);
    struct rcc_node *cosines = rcc_onnx_input(op, COSINES);
    if (rcc_onnx_attr_int(op, "is_packed_batching", 0) || rcc_onnx_attr_float(op, "scale", 1) != 1)
        rcc_onnx_refuse(op, "packed batches and a scale are not supported");
    if (!rcc_onnx_need_rank(op, x, 3, RCC_ONNX_HEAD_RANK) || !rcc_onnx_need_rank(op, cosines, 2, 2))
        return;
    int64_t heads = rcc_onnx_attr_int(op, "num_heads", 0);
    x = rcc_onnx_split_into(op, x,
                            heads ? heads : x->shape.dims[2] / (2 * rcc_onnx_exact_size(op, cosines, 1)));
    if (positions->shape.rank < 2 && rcc_shape_elements(&positions->shape) == 1)
        positions =
            rcc_onnx_binary(op, RCC_OP_ADD, rcc_onnx_reshape(op, positions, &(struct rcc_shape){2, {1, 1}}),
                            rcc_onnx_places(op, x, RCC_ONNX_TOKENS));
    set_rotated(op, x, COSINES, positions);
}
