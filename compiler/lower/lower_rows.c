/* Lowers softmax, the norms and the reductions to host programs, which work in fp32. */
#include <float.h>
#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/placement.h"
#include "ir/host/row_pass.h"

static int norm(struct rcc_host_builder *b, int x)
{
    const struct rcc_node *node = b->l->node;
    enum rcc_opcode opcode = node->op == RCC_OP_LAYERNORM ? RCC_HOST_LAYERNORM : RCC_HOST_RMSNORM;
    int value = rcc_host_emit(b, (struct rcc_instruction){.opcode = (uint8_t)opcode,
                                                          .sources = {(uint16_t)x},
                                                          .real = (float)node->attrs.eps,
                                                          .integer = RCC_ROUND_FREELY});
    for (int i = 1; i < node->input_count; i++) {
        struct rcc_view operand = rcc_operand_value(b->l, i);
        value = rcc_host_binary(b, i == 1 ? RCC_HOST_MUL : RCC_HOST_ADD, value, rcc_host_load(b, &operand));
    }
    return value;
}

static int mean(struct rcc_host_builder *b, int x)
{
    int sum = rcc_host_unary(b, RCC_HOST_ROW_SUM, x);
    return rcc_host_binary(b, RCC_HOST_DIV, sum,
                           rcc_host_number(b, (double)rcc_last_dim(&b->host->shape, 1)));
}

/* The first of the largest elements is the one with the most elements from it to the end of the row. */
static int argmax(struct rcc_host_builder *b, int x)
{
    int is_largest = rcc_host_binary(b, RCC_HOST_EQUAL, x, rcc_host_unary(b, RCC_HOST_ROW_MAX, x));
    if (rcc_dtypes[b->dtype].is_float)
        is_largest = rcc_host_binary(b, RCC_HOST_MAX, is_largest, rcc_host_is_nan(b, x));
    const struct rcc_shape *shape = &b->host->shape;
    /* Floats have vector routines, and count exactly this far. */
    enum rcc_dtype counter = rcc_last_dim(shape, 1) <= 1 << FLT_MANT_DIG ? RCC_F32 : RCC_I64;
    if (b->dtype != counter)
        is_largest = rcc_host_cast(b, is_largest, b->dtype = counter);
    int length = rcc_host_number(b, (double)rcc_last_dim(shape, 1));
    int position =
        rcc_host_emit(b, (struct rcc_instruction){.opcode = RCC_HOST_POSITION, .integer = shape->rank - 1});
    int left =
        rcc_host_binary(b, RCC_HOST_MUL, is_largest, rcc_host_binary(b, RCC_HOST_SUB, length, position));
    return rcc_host_cast(
        b, rcc_host_binary(b, RCC_HOST_SUB, length, rcc_host_unary(b, RCC_HOST_ROW_MAX, left)), RCC_I64);
}

static int softmax(struct rcc_host_builder *b, int x)
{
    return rcc_host_emit(b, (struct rcc_instruction){.opcode = RCC_HOST_SOFTMAX,
                                                     .sources = {(uint16_t)x},
                                                     .real = NAN,
                                                     .integer = RCC_ROUND_FREELY});
}

static int row_sum(struct rcc_host_builder *b, int x)
{
    return rcc_host_unary(b, RCC_HOST_ROW_SUM, x);
}

static int row_max(struct rcc_host_builder *b, int x)
{
    return rcc_host_unary(b, RCC_HOST_ROW_MAX, x);
}

static struct rcc_view lower_rows(struct rcc_lowering *l, int (*compute)(struct rcc_host_builder *b, int x),
                                  const char *host_reason)
{
    struct rcc_view on_npu = rcc_try_npu_row_op(l);
    if (on_npu.storage)
        return on_npu;

    const struct rcc_node *node = l->node;
    struct rcc_view input = rcc_operand_value(l, 0);
    bool is_norm = rcc_op_has(node->op, RCC_TRAIT_NORM);
    int last = input.shape.rank - 1, axis = is_norm ? last : node->attrs.axis;
    struct rcc_shape shape = input.shape;
    if (!is_norm && node->op != RCC_OP_SOFTMAX)
        shape.dims[axis] = 1;

    struct rcc_view rows = rcc_view_swap(&input, axis, last);
    struct rcc_host_builder b = rcc_host_begin(l, &rows.shape, node->inputs[0]->dtype, host_reason);
    int value = compute(&b, rcc_host_load(&b, &rows));
    struct rcc_view result =
        rcc_new_dense(l, rcc_dtypes[node->dtype].is_float ? RCC_F32 : node->dtype, &shape);
    struct rcc_view result_rows = rcc_view_swap(&result, axis, last);
    rcc_host_store(&b, value, &result_rows);
    return rcc_reshaped(l, &result, &node->shape);
}

struct rcc_view rcc_lower_softmax(struct rcc_lowering *l)
{
    const char *reason = l->placements[l->node->id].host_reason;
    if (!reason)
        reason = rcc_has_softmax_recipes(l->search)
                     ? "the NPU's softmax would be slower or less accurate here"
                     : RCC_RULED_OUT;
    return lower_rows(l, softmax, reason);
}

struct rcc_view rcc_lower_norm(struct rcc_lowering *l)
{
    return lower_rows(l, norm, "a row's statistics need more range than fp16 has");
}

struct rcc_view rcc_lower_argmax(struct rcc_lowering *l)
{
    return lower_rows(l, argmax, "no task gives the place of a value");
}

static const char only_sums[] = "the NPU only sums fp16 rows that it holds already";

struct rcc_view rcc_lower_reduce_sum(struct rcc_lowering *l)
{
    return lower_rows(l, row_sum, only_sums);
}

struct rcc_view rcc_lower_reduce_mean(struct rcc_lowering *l)
{
    return lower_rows(l, mean, only_sums);
}

struct rcc_view rcc_lower_reduce_max(struct rcc_lowering *l)
{
    return lower_rows(l, row_max, only_sums);
}
