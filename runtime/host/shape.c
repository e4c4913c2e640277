/* Chooses the dimensions that a step runs over. */
#include <stdlib.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "ir/host/bounds.h"
#include "runtime/host/plan.h"

static void set_axis(struct rcc_host_op *op, const struct rcc_host_step *step, bool of_rows)
{
    const struct rcc_operand *operand = &step->operands[op->in.operand];
    const struct rcc_layout *layout = &operand->layout;
    struct rcc_axis axis =
        of_rows ? (struct rcc_axis){operand->first_row,       {0},
                                    operand->index_row_step,  layout->row_block,
                                    layout->row_block_stride, layout->row_stride}
                : (struct rcc_axis){operand->first_col,       {0}, operand->index_col_step, layout->col_block,
                                    layout->col_block_stride, 1};
    for (int d = 0; d < step->rank; d++)
        axis.step[d] = step->dims[d] == 1 ? 0 : of_rows ? operand->row_step[d] : operand->col_step[d];
    if (operand->index_count <= 1)
        axis.index_step = 0;
    struct rcc_reach span = rcc_operand_reach(step, operand, of_rows);
    bool stays_in_block = span.low / axis.block == span.high / axis.block;
    if (!stays_in_block && axis.block > 1 && axis.block_stride != axis.block * axis.stride) {
        op->axes[!of_rows] = axis;
        return;
    }
    struct rcc_axis *linear = &op->axes[RCC_LINEAR_AXIS];
    int64_t stride = axis.block == 1 ? axis.block_stride : axis.stride;
    linear->first += axis.first / axis.block * axis.block_stride + axis.first % axis.block * axis.stride;
    linear->index_step += axis.index_step * stride;
    for (int d = 0; d < step->rank; d++)
        linear->step[d] += axis.step[d] * stride;
}

static void set_axes(struct rcc_host_op *op, const struct rcc_host_step *step)
{
    for (int a = 0; a < RCC_AXES; a++)
        op->axes[a] = (struct rcc_axis){.block = 1, .block_stride = 1};
    if (op->in.opcode == RCC_HOST_POSITION)
        op->axes[RCC_LINEAR_AXIS].step[op->in.integer] = step->dims[op->in.integer] > 1;
    if (op->class != RCC_CLASS_MEMORY)
        return;
    const struct rcc_operand *operand = &step->operands[op->in.operand];
    op->format = operand->is_nibbles ? RCC_NIBBLES : operand->dtype;
    set_axis(op, step, true);
    set_axis(op, step, false);
}

/* New dimension d is old dimension order[d], or has size 1 where that is negative. */
static void permute(int64_t *values, const int *order, int rank, int64_t filler)
{
    int64_t old[RCC_MAX_STEP_RANK];
    memcpy(old, values, sizeof old);
    for (int d = 0; d < rank; d++)
        values[d] = order[d] < 0 ? filler : old[order[d]];
}

static void reorder(struct rcc_host_plan *plan, const int *order, int rank)
{
    permute(plan->dims, order, rank, 1);
    for (int i = 0; i < plan->op_count; i++) {
        for (int a = 0; a < RCC_AXES; a++)
            permute(plan->ops[i].axes[a].step, order, rank, 0);
    }
    plan->rank = rank;
}

static bool can_merge(const struct rcc_host_plan *plan, int outer, int inner)
{
    for (int i = 0; i < plan->op_count; i++) {
        for (int a = 0; a < RCC_AXES; a++) {
            const int64_t *step = plan->ops[i].axes[a].step;
            if (step[outer] != step[inner] * plan->dims[inner])
                return false;
        }
    }
    return true;
}

static void merge_dimensions(struct rcc_host_plan *plan)
{
    int order[RCC_MAX_STEP_RANK] = {0}, rank = 0;
    for (int d = 0; d < plan->rank; d++) {
        bool is_pinned = plan->needs_whole_rows && d == plan->rank - 1;
        if (plan->dims[d] == 1 && !is_pinned)
            continue;
        if (rank && !is_pinned && can_merge(plan, order[rank - 1], d))
            plan->dims[d] *= plan->dims[order[--rank]];
        order[rank++] = d;
    }
    if (rank < 2) {
        order[1] = rank ? order[0] : -1;
        order[0] = -1;
    }
    reorder(plan, order, (int)rcc_max(rank, 2));
}

/* In bits, between neighbours along a dimension that lie in one block. */
static int64_t distance(const struct rcc_host_op *op, int dim)
{
    int64_t elements = 0;
    for (int a = 0; a < RCC_AXES; a++) {
        const struct rcc_axis *axis = &op->axes[a];
        elements +=
            axis->step[dim] / axis->block * axis->block_stride + axis->step[dim] % axis->block * axis->stride;
    }
    return llabs(elements) * rcc_format_bits(op->format);
}

static int64_t rows_wanted(const struct rcc_host_plan *plan, int dim)
{
    int64_t wanted = 1;
    for (int i = 0; i < plan->op_count; i++) {
        const struct rcc_host_op *op = &plan->ops[i];
        int64_t bits = op->class == RCC_CLASS_MEMORY ? distance(op, dim) : 0;
        if (bits && rcc_op_moves(op, plan->rank - 1))
            wanted = rcc_max(wanted, 8 * RCC_LINE_BYTES / bits);
    }
    return wanted;
}

int64_t rcc_plan_rows_wanted(const struct rcc_host_plan *plan)
{
    return rows_wanted(plan, plan->rank - 2);
}

static void choose_tile_rows(struct rcc_host_plan *plan)
{
    int order[RCC_MAX_STEP_RANK], best = 0, down = plan->rank - 2;
    int64_t best_score = 0;
    for (int d = 0; d <= down; d++) {
        int64_t score = rcc_min(rows_wanted(plan, d), plan->dims[d]) * 16 + rcc_min(plan->dims[d], 16);
        if (score >= best_score) {
            best = d;
            best_score = score;
        }
    }
    for (int d = 0; d < plan->rank; d++)
        order[d] = d == down ? best : d >= best && d < down ? d + 1 : d;
    reorder(plan, order, plan->rank);
}

/* Whether every row starts at an even nibble and runs on from there, so that tiles own whole bytes. */
static bool fills_whole_bytes(const struct rcc_host_plan *plan, const struct rcc_host_op *op)
{
    int last = plan->rank - 1;
    int64_t odd = 0;
    for (int a = 0; a < RCC_AXES; a++) {
        const struct rcc_axis *axis = &op->axes[a];
        if (axis->block > 1 && !((axis->stride | axis->block_stride) & 1) && !axis->step[last])
            continue;
        odd |= axis->first | (axis->block > 1 ? axis->block | axis->block_stride : 0);
        for (int d = 0; d < last; d++)
            odd |= axis->step[d];
    }
    return !(odd & 1) && distance(op, last) == 4;
}

/* Where stores may land on one element, the last must win. */
static bool needs_order(const struct rcc_host_plan *plan, const struct rcc_host_op *op)
{
    if (op->in.opcode != RCC_HOST_STORE)
        return rcc_opcode_stores(op->in.opcode);
    for (int d = 0; d < plan->rank - plan->needs_whole_rows; d++) {
        if (plan->dims[d] > 1 && !rcc_op_moves(op, d))
            return true;
    }
    return false;
}

static void turn(struct rcc_host_plan *plan, int long_dim)
{
    int order[RCC_MAX_STEP_RANK];
    for (int d = 0; d < plan->rank; d++)
        order[d] = d == plan->rank - 1 ? long_dim : d + (d >= long_dim);
    reorder(plan, order, plan->rank);
    plan->is_turned = true;
    plan->needs_whole_rows = false;
}

void rcc_plan_shape(struct rcc_host_plan *plan)
{
    plan->rank = plan->step.rank;
    memcpy(plan->dims, plan->step.dims, sizeof plan->dims);
    for (int i = 0; i < plan->op_count; i++)
        set_axes(&plan->ops[i], &plan->step);
    int long_dim = rcc_step_long_dim(&plan->step);
    if (long_dim < 0)
        merge_dimensions(plan);
    for (int i = 0; i < plan->op_count; i++)
        plan->is_serial |= needs_order(plan, &plan->ops[i]);
    if (long_dim >= 0 && !plan->is_serial)
        turn(plan, long_dim);
    else if (!plan->is_serial)
        choose_tile_rows(plan);
    for (int i = 0; i < plan->op_count; i++) {
        const struct rcc_host_op *op = &plan->ops[i];
        plan->is_serial |=
            op->in.opcode == RCC_HOST_STORE && op->format == RCC_NIBBLES && !fills_whole_bytes(plan, op);
    }
}
