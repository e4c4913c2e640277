/* Lowers elementwise ops to standalone tasks of the output stage. */
#include <math.h>

#include "compiler/passes/lowering.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"

/* Padding columns go through the task like any others, and a later matmul must know that they stay finite. */
static double padding_after(const struct rcc_output_stage *stage, double value, double x)
{
    const struct rcc_affine *affine = &stage->affine;
    if (isnan(value) || isnan(x))
        return NAN;
    value = (value + (affine->adds ? affine->addend : 0)) * (affine->multiplies ? affine->multiplier : 1);
    value = affine->relu && value < 0 ? 0 : value;
    value = affine->limits && value > affine->limit ? affine->limit : value;
    const double results[] = {value,     value + x,      value - x,     value * x,
                              value / x, fmax(value, x), fmin(value, x)};
    return rcc_round_to(RCC_F16, results[stage->combine]);
}

static bool is_part_of_wider_rows(const struct rcc_view *view, enum rcc_dtype dtype)
{
    return view && rcc_is_npu_matrix(view, dtype) &&
           view->storage->padded_cols != rcc_round_up(rcc_last_dim(&view->shape, 1), RCC_K_BLOCK);
}

/* The planner picks the form of fp16 tensors. A task takes contiguous bytes, which a range of columns is only
 * in a cube. */
static struct rcc_operand_needs stream_needs(const struct rcc_view *a, const struct rcc_view *x,
                                             enum rcc_dtype dtype)
{
    struct rcc_operand_needs needs = {.dtype = dtype, .form = RCC_CUBE, .may_repeat_rows = true};
    needs.has_form = is_part_of_wider_rows(a, dtype) || is_part_of_wider_rows(x, dtype);
    if (dtype != RCC_F16 && !needs.has_form) {
        const struct rcc_view *resident = rcc_is_npu_matrix(a, dtype)        ? a
                                          : x && rcc_is_npu_matrix(x, dtype) ? x
                                                                             : NULL;
        needs.has_form = true;
        needs.form = resident ? resident->storage->form : RCC_FLAT;
    }
    return needs;
}

struct rcc_view rcc_stream(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *x,
                           enum rcc_dtype dtype, const struct rcc_output_stage *stage)
{
    struct rcc_operand_needs needs = stream_needs(a, x, dtype);
    struct rcc_view first = rcc_npu_operand(l, a, &needs),
                    second = x ? rcc_npu_operand(l, x, &needs) : (struct rcc_view){0};
    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KERNEL_STREAM);
    kernel->a = first;
    kernel->x = second;
    kernel->stage = *stage;
    kernel->c = rcc_new_result(l, dtype, &a->shape, rcc_round_up(rcc_last_dim(&a->shape, 1), RCC_K_BLOCK));
    kernel->c.padding = padding_after(stage, first.padding, second.padding);
    if (needs.has_form) {
        kernel->c.storage->has_fixed_form = true;
        kernel->c.storage->form = needs.form;
    }
    return kernel->c;
}

static enum rcc_combine combine_of(enum rcc_op op)
{
    switch (op) {
    case RCC_OP_ADD:
        return RCC_PLUS_X;
    case RCC_OP_SUB:
        return RCC_MINUS_X;
    case RCC_OP_MUL:
        return RCC_TIMES_X;
    case RCC_OP_DIV:
        return RCC_OVER_X;
    case RCC_OP_MAX:
        return RCC_MAX_X;
    case RCC_OP_MIN:
        return RCC_MIN_X;
    default:
        return RCC_ALONE;
    }
}

const char *rcc_stream_obstacle(const struct rcc_node *node)
{
    enum rcc_dtype dtype = node->dtype;
    if (node->op != RCC_OP_RELU && combine_of(node->op) == RCC_ALONE)
        return "the NPU has no recipe for the op";
    if (dtype == RCC_F16 || dtype == RCC_F32)
        return NULL;
    bool has_type = dtype == RCC_I8 || dtype == RCC_I16 || (dtype == RCC_I32 && node->op != RCC_OP_MUL);
    return has_type && node->op != RCC_OP_DIV ? NULL : "the NPU has no recipe for the op in this type";
}

static bool lies_as(const struct rcc_view *view, const struct rcc_shape *shape, enum rcc_dtype dtype)
{
    struct rcc_view reshaped;
    return rcc_view_reshape(view, shape, &reshaped) && rcc_is_npu_matrix(&reshaped, dtype);
}

/* Follows an operand that is on the NPU already. Otherwise short rows are joined, to spare their padding. */
static struct rcc_shape stream_shape(const struct rcc_lowering *l, const struct rcc_view *operands, int count,
                                     enum rcc_dtype dtype)
{
    const struct rcc_shape *shape = &l->node->shape;
    int64_t elements = rcc_shape_elements(shape), cols = rcc_last_dim(shape, 1);
    struct rcc_shape rows = rcc_matrix_shape(elements / cols, cols), line = rcc_matrix_shape(1, elements);
    for (int i = 0; i < count; i++) {
        const struct rcc_storage *storage = operands[i].storage;
        if (lies_as(&operands[i], &rows, dtype))
            return rows;
        if (shape->rank > 2 && lies_as(&operands[i], shape, dtype))
            return *shape;
        if (storage->batches == 1 && storage->rows * storage->cols == elements &&
            lies_as(&operands[i], &(struct rcc_shape){2, {storage->rows, storage->cols}}, dtype))
            return rcc_matrix_shape(storage->rows, storage->cols);
    }
    return cols % RCC_K_BLOCK == 0 || l->placements[l->node->id].is_near_matmul ? rows : line;
}

/* The BS stage takes an fp32 addend and an fp16 multiplier. */
static bool as_affine(enum rcc_op op, double number, bool number_is_first, struct rcc_affine *out_affine)
{
    bool is_half = rcc_round_to(RCC_F16, number) == number;
    if (!isfinite(number))
        return false;
    if (op == RCC_OP_ADD || op == RCC_OP_SUB)
        *out_affine = (struct rcc_affine){.adds = true,
                                          .addend = (float)(op == RCC_OP_ADD ? number : -number),
                                          .multiplies = op == RCC_OP_SUB && number_is_first,
                                          .multiplier = -1};
    else if (op == RCC_OP_MUL && (is_half || fabs(number) >= 0x1p-14))
        *out_affine =
            (struct rcc_affine){.multiplies = true, .multiplier = (float)rcc_round_to(RCC_F16, number)};
    else
        return false;
    return true;
}

struct rcc_view rcc_lower_stream(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    enum rcc_dtype dtype = node->dtype == RCC_F32 ? RCC_F16 : node->dtype;
    struct rcc_view operands[2];
    int count = node->input_count;
    for (int i = 0; i < count; i++) {
        struct rcc_view value = rcc_operand_value(l, i);
        operands[i] = rcc_view_broadcast(&value, &node->shape);
    }
    struct rcc_output_stage stage = {.combine = combine_of(node->op)};
    if (node->op == RCC_OP_RELU && dtype == RCC_F16) {
        stage.affine.relu = true;
    } else if (node->op == RCC_OP_RELU) {
        struct rcc_view zero = rcc_constant_view(l, rcc_constant_scalar(&l->ctx->arena, dtype, 0));
        operands[count++] = rcc_view_broadcast(&zero, &node->shape);
        stage.combine = RCC_MAX_X;
    }
    for (int i = 1; i >= 0 && count == 2 && dtype == RCC_F16; i--) {
        double number;
        if (rcc_view_scalar(&operands[i], &number) && as_affine(node->op, number, i == 0, &stage.affine)) {
            operands[0] = operands[1 - i];
            count = 1;
            stage.combine = RCC_ALONE;
        }
    }
    struct rcc_shape shape = stream_shape(l, operands, count, dtype);
    for (int i = 0; i < count; i++)
        operands[i] = rcc_reshaped(l, &operands[i], &shape);
    struct rcc_view result = rcc_stream(l, &operands[0], count == 2 ? &operands[1] : NULL, dtype, &stage);
    return rcc_reshaped(l, &result, &node->shape);
}
