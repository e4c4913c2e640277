/* Ops that choose elements by their values. */
#include <inttypes.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/indexing.h"
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/model.h"

static struct rcc_node *top_places(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int64_t count)
{
    return rcc_onnx_add(op, RCC_OP_TOP_PLACES, &x, 1, &(struct rcc_attrs){.axis = axis, .end = count});
}

static void convert_top_k(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *keys = x;
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", -1), x->shape.rank);
    int64_t count = op->opset < 10 ? rcc_onnx_attr_int(op, "k", 0) : rcc_onnx_input_int(op, 1, 0);
    rcc_onnx_has_attr(op, "sorted"); /* it always is */
    if (rcc_onnx_input_type(op, 0) == RCC_ONNX_TYPE(UINT64))
        keys = rcc_onnx_word(op, RCC_WORD_BIT_XOR, x, rcc_onnx_number_like(op, x, (double)INT64_MIN));
    if (!rcc_onnx_attr_int(op, "largest", 1))
        keys = rcc_onnx_mirrored(op, rcc_onnx_cast(op, keys, x->dtype == RCC_U8 ? RCC_I16 : x->dtype));
    struct rcc_node *places = top_places(op, keys, axis, count);
    rcc_onnx_set_output(op, 0, rcc_onnx_take_along(op, x, places, axis));
    op->state->result_type = RCC_ONNX_TYPE(INT64);
    rcc_onnx_set_output(op, 1, rcc_onnx_cast(op, places, RCC_I64));
}

const struct rcc_onnx_converter rcc_onnx_selecting_ops[] = {
    {"TopK", convert_top_k, 1, 1, 2, 0, RCC_ONNX_TAKES_UNSIGNED},
    {0},
};
