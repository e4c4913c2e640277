/* The ops that ONNX Runtime's optimisers write, and ONNX's own gated and stateful layers. */
#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/attention.h"
#include "compiler/front/onnx/formula.h"

static struct rcc_node *plus(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *optional)
{
    return optional ? rcc_onnx_binary(op, RCC_OP_ADD, x, optional) : x;
}

/* Its variant is true for the form with tanh. */
static void convert_gelu(struct rcc_onnx_op *op)
{
    struct rcc_node *x = plus(op, rcc_onnx_input(op, 0), rcc_onnx_input(op, 1));
    rcc_onnx_set_output(op, 0,
                        rcc_onnx_add(op, RCC_OP_GELU, &x, 1, &(struct rcc_attrs){.tanh_form = op->variant}));
}

static void convert_quick_gelu(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_node *scaled =
        rcc_onnx_with_number(op, RCC_OP_MUL, x, rcc_onnx_attr_float(op, "alpha", 1.702));
    rcc_onnx_set_output(op, 0,
                        rcc_onnx_binary(op, RCC_OP_MUL, x, rcc_onnx_unary(op, RCC_OP_SIGMOID, scaled)));
}

enum { GELU_GATE, SWISH_GATE };

static void convert_gated(struct rcc_onnx_op *op)
{
    struct rcc_node *gate = rcc_onnx_input(op, 0);
    gate = rcc_onnx_apply(op, op->variant == GELU_GATE ? "Gelu" : "Swish", &gate, 1);
    rcc_onnx_set_output(op, 0, rcc_onnx_binary(op, RCC_OP_MUL, gate, rcc_onnx_input(op, 1)));
}

static struct rcc_node *normalised(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x,
                                   struct rcc_node *gain, struct rcc_node *bias)
{
    return rcc_onnx_add(op, kind, (struct rcc_node *[]){x, gain, bias}, bias ? 3 : 2,
                        &(struct rcc_attrs){.eps = rcc_onnx_attr_float(op, "epsilon", 1e-12)});
}

/* The simplified form has no bias behind the norm. */
static void convert_skip_norm(struct rcc_onnx_op *op)
{
    enum { X, SKIP, GAIN, AFTER_GAIN };
    enum { RESULT, SUM = 3 };
    bool is_centred = op->variant == RCC_OP_LAYERNORM;
    struct rcc_node *sum = plus(op, rcc_onnx_input(op, X), rcc_onnx_input(op, AFTER_GAIN + is_centred));
    sum = plus(op, sum, rcc_onnx_input(op, SKIP));
    rcc_onnx_set_output(op, RESULT,
                        normalised(op, (enum rcc_op)op->variant, sum, rcc_onnx_input(op, GAIN),
                                   is_centred ? rcc_onnx_input(op, AFTER_GAIN) : NULL));
    rcc_onnx_set_output(op, SUM, sum);
}

/* Its second output counts the ones in each row of the mask, which it takes to come first. */
static void convert_embedding_norm(struct rcc_onnx_op *op)
{
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAIN, BIAS, MASK, POSITION_IDS };
    enum { RESULT, ENDS, SUM };
    struct rcc_node *in[POSITION_IDS + 1];
    for (int i = 0; i <= POSITION_IDS; i++)
        in[i] = rcc_onnx_input(op, i);
    rcc_onnx_has_attr(op, "mask_index_type"); /* only for inferring shapes */
    if (!in[WORDS] || !in[POSITIONS] || !in[GAIN] || !in[SEGMENT_IDS] != !in[SEGMENTS])
        rcc_onnx_refuse(op, "an operand is missing");
    if (!rcc_onnx_need_rank(op, in[IDS], 2, 2) || !rcc_onnx_need_rank(op, in[POSITIONS], 2, 2))
        return;
    if (!in[POSITION_IDS] && in[IDS]->shape.dims[1] > in[POSITIONS]->shape.dims[0])
        rcc_onnx_refuse(op, "it has %" PRId64 " tokens, but only %" PRId64 " positions",
                        in[IDS]->shape.dims[1], in[POSITIONS]->shape.dims[0]);
    struct rcc_node *sum = rcc_onnx_gather(op, in[WORDS], in[IDS], 0);
    if (in[SEGMENTS])
        sum = plus(op, sum, rcc_onnx_gather(op, in[SEGMENTS], in[SEGMENT_IDS], 0));
    sum = plus(op, sum,
               in[POSITION_IDS] ? rcc_onnx_gather(op, in[POSITIONS], in[POSITION_IDS], 0)
                                : rcc_onnx_slice_by(op, in[POSITIONS], 0, rcc_fixed(0),
                                                    rcc_onnx_length(op, in[IDS], 1), 1));
    rcc_onnx_set_output(op, RESULT, normalised(op, RCC_OP_LAYERNORM, sum, in[GAIN], in[BIAS]));
    rcc_onnx_set_output(op, SUM, sum);
    if (!rcc_onnx_wants_output(op, ENDS))
        return;
    struct rcc_node *mask = in[MASK] ? in[MASK] : rcc_onnx_with_number(op, RCC_OP_MUL, in[IDS], 0);
    struct rcc_node *ones = rcc_onnx_cast(op, rcc_onnx_with_number(op, RCC_OP_EQUAL, mask, 1), RCC_I32);
    rcc_onnx_set_output(op, ENDS,
                        rcc_onnx_add(op, RCC_OP_REDUCE_SUM, &ones, 1, &(struct rcc_attrs){.axis = 1}));
}

/* transBatch moves the first axis to just before the last. */
static struct rcc_node *arranged(struct rcc_onnx_op *op, int index, const char *batch_flag, const char *flag)
{
    struct rcc_node *x = rcc_onnx_input(op, index);
    int last = x->shape.rank - 1, perm[RCC_MAX_RANK];
    for (int d = 0; d <= last; d++)
        perm[d] = d == last ? d : (d + 1) % last;
    if (rcc_onnx_attr_int(op, batch_flag, 0))
        x = rcc_onnx_transpose(op, x, perm);
    return rcc_onnx_attr_int(op, flag, 0) && last > 0 ? rcc_onnx_swap_axes(op, x, last - 1, last) : x;
}

static void convert_fused_matmul(struct rcc_onnx_op *op)
{
    struct rcc_node *a = arranged(op, 0, "transBatchA", "transA"),
                    *b = arranged(op, 1, "transBatchB", "transB");
    struct rcc_node *y =
        rcc_onnx_cast(op, rcc_onnx_binary(op, RCC_OP_MATMUL, a, b), rcc_onnx_input(op, 0)->dtype);
    double alpha = rcc_onnx_attr_float(op, "alpha", 1);
    rcc_onnx_set_output(op, 0, alpha == 1 ? y : rcc_onnx_with_number(op, RCC_OP_MUL, y, alpha));
}

static void convert_causal_conv(struct rcc_onnx_op *op)
{
    enum { X, WEIGHTS, BIAS, PAST };
    struct rcc_node *x = rcc_onnx_input(op, X), *weights = rcc_onnx_input(op, WEIGHTS);
    struct rcc_node *bias = rcc_onnx_input(op, BIAS), *past = rcc_onnx_input(op, PAST);
    const char *activation = rcc_onnx_attr_string(op, "activation", "none");
    bool has_silu = !strcmp(activation, "silu") || !strcmp(activation, "swish");
    if (!has_silu && strcmp(activation, "none") != 0)
        rcc_onnx_refuse(op, "there is no activation '%s'", activation);
    if (!rcc_onnx_need_rank(op, x, 3, 3) || !rcc_onnx_need_rank(op, weights, 3, 3))
        return;
    const int64_t *dims = x->shape.dims, *w = weights->shape.dims,
                  dilation = rcc_onnx_attr_int(op, "dilation", 1);
    if (dilation < 1 || w[2] < 1 || dilation > RCC_MAX_ELEMENTS / w[2]) {
        rcc_onnx_refuse(op, "it cannot have %" PRId64 " taps that are %" PRId64 " apart", w[2], dilation);
        return;
    }
    int64_t kept = (rcc_onnx_exact_size(op, weights, 2) - 1) * dilation;
    if (past && !rcc_shape_equal(&past->shape, &(struct rcc_shape){3, {dims[0], dims[1], kept}}))
        rcc_onnx_refuse(op, "'%s' must hold %" PRId64 " samples of each channel", past->name, kept);
    struct rcc_node *all = past ? rcc_onnx_concat(op, (struct rcc_node *[]){past, x}, 2, 2)
                                : rcc_onnx_pad(op, x, 2, kept, 0, NULL);
    rcc_onnx_set_output(op, 1, rcc_onnx_slice_by(op, all, 2, rcc_onnx_length(op, x, 2), rcc_fixed(kept), 1));
    struct rcc_attrs attrs = {.window = RCC_UNIT_WINDOW, .groups = rcc_onnx_exact_size(op, x, 1)};
    attrs.window.dilation[RCC_Y] = dilation;
    struct rcc_node *operands[] = {
        rcc_onnx_reshape(op, all, &(struct rcc_shape){4, {dims[0], dims[1], kept + dims[2], 1}}), NULL, bias};
    operands[1] = rcc_onnx_reshape(op, weights, &(struct rcc_shape){4, {w[0], w[1], w[2], 1}});
    struct rcc_node *y =
        rcc_onnx_reshape(op, rcc_onnx_add(op, RCC_OP_CONV, operands, bias ? 3 : 2, &attrs), &x->shape);
    rcc_onnx_set_output(op, 0, has_silu ? rcc_onnx_unary(op, RCC_OP_SILU, y) : y);
}

/* The NPU's weights are chosen when compiling, so every group's product is computed, and the host picks. */
static void convert_grouped_matmul(struct rcc_onnx_op *op)
{
    enum { X, WEIGHTS, GROUPS, BIAS };
    struct rcc_node *x = rcc_onnx_input(op, X), *weights = rcc_onnx_input(op, WEIGHTS);
    struct rcc_node *groups = rcc_onnx_input(op, GROUPS), *bias = rcc_onnx_input(op, BIAS);
    if (!rcc_onnx_need_rank(op, x, 2, 2) || !rcc_onnx_need_rank(op, weights, 3, 3) ||
        !rcc_onnx_need_rank(op, groups, 2, 2))
        return;
    if (rcc_onnx_attr_int(op, "transB", 0))
        weights = rcc_onnx_swap_axes(op, weights, 1, 2);
    struct rcc_node *all = rcc_onnx_cast(op, rcc_onnx_binary(op, RCC_OP_MATMUL, x, weights), x->dtype);
    if (!all)
        return;
    const int64_t *dims = all->shape.dims;
    struct rcc_node *firsts =
        rcc_onnx_with_number(op, RCC_OP_MUL, rcc_onnx_cast(op, groups, RCC_I64), (double)dims[1]);
    struct rcc_node *rows =
        rcc_onnx_binary(op, RCC_OP_ADD, firsts, rcc_onnx_column(op, rcc_onnx_places(op, x, 0), 2));
    struct rcc_node *y = rcc_onnx_gather(
        op, rcc_onnx_reshape(op, all, &(struct rcc_shape){2, {dims[0] * dims[1], dims[2]}}), rows, 0);
    rcc_onnx_set_output(op, 0, bias ? plus(op, y, rcc_onnx_gather(op, bias, groups, 0)) : y);
}

#define MICROSOFT "com.microsoft."

const struct rcc_onnx_converter rcc_onnx_fused_ops[] = {
    {"GeGLU", convert_gated, 29, 2, 2, GELU_GATE, RCC_ONNX_FOLLOWS_LENGTHS},
    {"SwiGLU", convert_gated, 28, 2, 2, SWISH_GATE, RCC_ONNX_FOLLOWS_LENGTHS},
    {"CausalConvWithState", convert_causal_conv, 27, 2, 4, 0,
     RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"GroupedMatMul", convert_grouped_matmul, 29, 3, 4, 0, 0},
    {"TensorScatter", rcc_onnx_tensor_scatter, 24, 2, 3, 0, RCC_ONNX_TAKES_UNSIGNED},
    {MICROSOFT "Gelu", convert_gelu, 0, 1, 1, false, RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "BiasGelu", convert_gelu, 0, 2, 2, false, RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "FastGelu", convert_gelu, 0, 1, 2, true, RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "QuickGelu", convert_quick_gelu, 0, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "FusedMatMul", convert_fused_matmul, 0, 2, 2, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "SkipLayerNormalization", convert_skip_norm, 0, 3, 5, RCC_OP_LAYERNORM,
     RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "SkipSimplifiedLayerNormalization", convert_skip_norm, 0, 3, 4, RCC_OP_RMSNORM,
     RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "EmbedLayerNormalization", convert_embedding_norm, 0, 1, 9, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "RotaryEmbedding", rcc_onnx_fused_rotary_embedding, 0, 4, 4, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "Attention", rcc_onnx_fused_attention, 0, 2, 6, 0,
     RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "MultiHeadAttention", rcc_onnx_multi_head_attention, 0, 1, 8, 0,
     RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {MICROSOFT "GroupQueryAttention", rcc_onnx_grouped_attention, 0, 1, 9, 0, RCC_ONNX_TAKES_EMPTY},
    {0},
};
