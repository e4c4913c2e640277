/* Lowers elementwise ops to standalone tasks that are an epilogue alone. */
#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/npu_operands.h"
#include "compiler/lower/placement.h"
#include "ir/base/numbers.h"
#include "ir/schedule/recipes.h"

double rcc_spare_after(const struct rcc_epilogue *epilogue, double value, double x)
{
    return isnan(value) || isnan(x) ? NAN : rcc_epilogue_result(epilogue, value, x);
}

static bool is_part_of_wider_rows(const struct rcc_view *view, enum rcc_dtype dtype)
{
    return view && rcc_is_npu_matrix(view, dtype) &&
           view->storage->stored_cols != rcc_round_up(rcc_last_dim(&view->shape, 1), RCC_K_BLOCK);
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
                           enum rcc_dtype dtype, const struct rcc_epilogue *epilogue)
{
    struct rcc_operand_needs needs = stream_needs(a, x, dtype);
    struct rcc_view first = rcc_npu_operand(l, a, &needs),
                    second = x ? rcc_npu_operand(l, x, &needs) : (struct rcc_view){0};
    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_STREAM);
    kernel->geometry = rcc_elementwise_geometry(rcc_last_dim(&a->shape, 2), rcc_last_dim(&a->shape, 1));
    kernel->a = first;
    kernel->x = second;
    kernel->epilogue = *epilogue;
    kernel->is_bounded = isfinite(l->extents[l->node->id].most);
    kernel->c = rcc_new_result(l, dtype, &a->shape, rcc_round_up(rcc_last_dim(&a->shape, 1), RCC_K_BLOCK));
    kernel->c.spare = rcc_spare_after(epilogue, first.spare, second.spare);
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

const char *rcc_stream_obstacle(const struct rcc_search *search, const struct rcc_node *node)
{
    enum rcc_dtype dtype = rcc_stream_dtype(node->dtype);
    struct rcc_curve tasks;
    if (combine_of(node->op) == RCC_ALONE && !rcc_exact_tasks(search, node, &tasks))
        return "the NPU has no recipe for the op";
    bool has_type = dtype == RCC_I8 || dtype == RCC_I16 || (dtype == RCC_I32 && node->op != RCC_OP_MUL);
    return dtype == RCC_F16 || (has_type && node->op != RCC_OP_DIV)
               ? NULL
               : "the NPU has no recipe for the op in this type";
}

bool rcc_fills_table_tasks(const struct rcc_search *search, const struct rcc_node *node)
{
    return rcc_shape_elements(&node->shape) >= RCC_MIN_LUT_ELEMENTS &&
           !rcc_map_get(search->host_tables, &node, sizeof(const struct rcc_node *));
}

/* Every epilogue takes tasks of this size. */
bool rcc_epilogue_is_allowed(const struct rcc_search *search, enum rcc_dtype dtype,
                             const struct rcc_epilogue *epilogue)
{
    struct rcc_task task = {.kind = RCC_KIND_STREAM,
                            .in = dtype,
                            .out = dtype,
                            .geometry = rcc_elementwise_geometry(1, RCC_MIN_LUT_ELEMENTS),
                            .epilogue = *epilogue,
                            .loads_lut = epilogue->lut != NULL};
    return rcc_task_is_allowed(search, &task);
}

bool rcc_curve_is_allowed(const struct rcc_search *search, enum rcc_dtype dtype,
                          const struct rcc_curve *curve)
{
    for (int i = 0; i < curve->task_count; i++)
        if (!rcc_epilogue_is_allowed(search, dtype, &curve->tasks[i].epilogue))
            return false;
    return true;
}

bool rcc_stream_is_allowed(const struct rcc_search *search, const struct rcc_node *node)
{
    enum rcc_dtype dtype = rcc_stream_dtype(node->dtype);
    struct rcc_curve tasks;
    if (rcc_exact_tasks(search, node, &tasks))
        return rcc_curve_is_allowed(search, dtype, &tasks);
    return rcc_epilogue_is_allowed(search, dtype, &(struct rcc_epilogue){.combine = combine_of(node->op)});
}

static bool lies_as(const struct rcc_view *view, const struct rcc_shape *shape, enum rcc_dtype dtype)
{
    struct rcc_view reshaped;
    return rcc_view_reshape(view, shape, &reshaped) && rcc_is_npu_matrix(&reshaped, dtype);
}

/* Follows an operand that is on the NPU already. Otherwise short rows are joined, to save their spare
 * columns. */
static struct rcc_shape stream_shape(const struct rcc_lowering *l, const struct rcc_view *operands, int count,
                                     enum rcc_dtype dtype)
{
    const struct rcc_shape *shape = &l->node->shape;
    if (rcc_streams_on_maps(l))
        return *shape;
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

static struct rcc_view repeated_number(struct rcc_lowering *l, enum rcc_dtype dtype, double number,
                                       const struct rcc_shape *shape)
{
    struct rcc_view view = rcc_constant_view(l, rcc_constant_scalar(&l->ctx->arena, dtype, number));
    return rcc_view_broadcast(&view, shape);
}

static struct rcc_view stream(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *x,
                              const struct rcc_epilogue *epilogue)
{
    return rcc_streams_on_maps(l) ? rcc_stream_maps(l, a, x, epilogue)
                                  : rcc_stream(l, a, x, rcc_stream_dtype(l->node->dtype), epilogue);
}

static struct rcc_view stream_curve(struct rcc_lowering *l, const struct rcc_node *source,
                                    const struct rcc_curve *curve)
{
    enum rcc_dtype dtype = rcc_stream_dtype(l->node->dtype);
    struct rcc_view values[RCC_MAX_CURVE_TASKS + 1];
    struct rcc_view input = rcc_view_broadcast(&l->values[source->id], &l->node->shape);
    struct rcc_shape shape = stream_shape(l, &input, 1, dtype);
    values[0] = rcc_reshaped(l, &input, &shape);
    for (int i = 0; i < curve->task_count; i++) {
        const struct rcc_curve_task *task = &curve->tasks[i];
        bool combines = task->epilogue.combine != RCC_ALONE;
        struct rcc_view a =
            task->a == RCC_CURVE_NUMBER ? repeated_number(l, dtype, task->number, &shape) : values[task->a];
        struct rcc_view x = !combines                     ? a
                            : task->x == RCC_CURVE_NUMBER ? repeated_number(l, dtype, task->number, &shape)
                                                          : values[task->x];
        values[i + 1] = stream(l, &a, combines ? &x : NULL, &task->epilogue);
    }
    return values[curve->task_count];
}

static bool repeats_a_row(const struct rcc_view *view)
{
    return rcc_last_dim(&view->shape, 2) > 1 && rcc_position_is_zero(view->step[view->shape.rank - 2]);
}

/* Only the second port can read one row for all rows. */
static struct rcc_view stream_pair(struct rcc_lowering *l)
{
    enum rcc_dtype dtype = rcc_stream_dtype(l->node->dtype);
    struct rcc_epilogue epilogue = {.combine = combine_of(l->node->op)};
    struct rcc_view operands[2];
    for (int i = 0; i < 2; i++) {
        struct rcc_view value = rcc_operand_value(l, i);
        operands[i] = rcc_view_broadcast(&value, &l->node->shape);
    }
    struct rcc_shape shape = stream_shape(l, operands, 2, dtype);
    for (int i = 0; i < 2; i++)
        operands[i] = rcc_reshaped(l, &operands[i], &shape);
    bool commutes = epilogue.combine != RCC_MINUS_X && epilogue.combine != RCC_OVER_X;
    bool swaps = commutes && repeats_a_row(&operands[0]) && !repeats_a_row(&operands[1]);
    return stream(l, &operands[swaps], &operands[!swaps], &epilogue);
}

struct rcc_view rcc_lower_stream(struct rcc_lowering *l)
{
    const struct rcc_placement *placement = &l->placements[l->node->id];
    struct rcc_curve exact;
    const struct rcc_node *source =
        placement->curve ? placement->source : rcc_exact_tasks(l->search, l->node, &exact);
    struct rcc_view result =
        source ? stream_curve(l, source, placement->curve ? placement->curve : &exact) : stream_pair(l);
    return rcc_reshaped(l, &result, &l->node->shape);
}
