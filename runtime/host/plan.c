/* Prepares a host step: finds what varies, and sizes the tile and its slots. */
#include "runtime/host/plan.h"

#include <stdlib.h>

#include "ir/base/numbers.h"
#include "ir/host/bounds.h"

enum {
    TILE_BYTES = 16384, /* of all values that are alive at once: half of a small L1 cache */
    MOST_TILE_ROWS = 256,
    CUBE_TILE_ROWS = 64, /* a cube is contiguous down its rows, so a tall tile reads it in long runs */
};

static void find_variation(struct rcc_host_plan *plan, struct rcc_host_op *op)
{
    bool *in_row = plan->is_turned ? &op->varies_down : &op->varies_along;
    int whole_dim = plan->is_turned ? plan->rank - 2 : plan->rank - plan->needs_whole_rows;
    op->varies_along = rcc_op_moves(op, plan->rank - 1);
    op->varies_down = rcc_op_moves(op, plan->rank - 2);
    op->is_fixed = !rcc_opcode_stores(op->in.opcode);
    for (int d = 0; d < plan->rank; d++)
        op->is_fixed &= d == whole_dim || !rcc_op_moves(op, d);
    for (int i = 0; i < op->source_count; i++) {
        op->varies_along |= rcc_op_source(plan, op, i)->varies_along;
        op->varies_down |= rcc_op_source(plan, op, i)->varies_down;
        op->is_fixed &= rcc_op_source(plan, op, i)->is_fixed;
        rcc_op_source(plan, op, i)->uses++;
    }
    if (rcc_opcode_takes_rows(op->in.opcode))
        *in_row = op->class != RCC_CLASS_REDUCE;
}

static bool needs_slot(const struct rcc_host_op *op)
{
    return op->action != RCC_SKIP && !rcc_opcode_stores(op->in.opcode);
}

static int64_t value_size(const struct rcc_host_op *op)
{
    return op->in.dtype == RCC_I64 ? 8 : 4;
}

/* Sets owner[i] to the first op that used the slot of op i. A result may overwrite a source that dies there.
 */
static void share_slots(const struct rcc_host_plan *plan, int *owner)
{
    int last_use[RCC_MAX_STEP_INSTRUCTIONS] = {0}, busy_until[RCC_MAX_STEP_INSTRUCTIONS] = {0};
    for (int i = 0; i < plan->op_count; i++) {
        const struct rcc_host_op *op = &plan->ops[i];
        for (int s = 0; s < op->source_count && op->action != RCC_SKIP; s++)
            last_use[op->in.sources[s]] = i;
        for (int t = 0; t < RCC_TERMS; t++) {
            if (op->terms[t])
                last_use[op->terms[t] - plan->ops] = i;
        }
    }
    for (int i = 0; i < plan->op_count; i++) {
        const struct rcc_host_op *op = &plan->ops[i];
        owner[i] = op->action == RCC_ACCUMULATE ? owner[op->in.sources[0]] : i;
        for (int j = 0; j < i && owner[i] == i && needs_slot(op) && !op->is_fixed; j++) {
            const struct rcc_host_op *other = &plan->ops[j];
            if (owner[j] == j && needs_slot(other) && busy_until[j] <= i && rcc_ops_vary_alike(op, other) &&
                value_size(op) == value_size(other))
                owner[i] = j;
        }
        busy_until[owner[i]] = last_use[i];
    }
}

static void size_tile(struct rcc_host_plan *plan, int64_t bytes_per_element)
{
    int64_t rows = plan->dims[plan->rank - 2], cols = plan->dims[plan->rank - 1];
    int64_t elements = bytes_per_element ? rcc_max(TILE_BYTES / bytes_per_element, 1024) : TILE_BYTES;
    int64_t together = rcc_plan_rows_wanted(plan);
    together = together > 4 ? 32 : together > 1 ? 4 : 1;
    together = plan->has_row_pass ? rcc_max(together, 4) : together;
    together = plan->is_turned ? rows : together;
    plan->tile_cols = cols;
    if (!plan->needs_whole_rows) {
        int64_t most =
            rcc_round_up(elements / rcc_min(rows, together > 1 ? CUBE_TILE_ROWS : 4), RCC_SUM_LANES);
        plan->tile_cols =
            rcc_min(cols, rcc_round_up(rcc_ceil_div(cols, rcc_ceil_div(cols, most)), RCC_SUM_LANES));
    } else if (cols > 4 * TILE_BYTES) {
        together = 1;
    }
    /* The extra line keeps rows from falling in the same cache sets. */
    plan->pitch = rcc_round_up(plan->tile_cols, RCC_SUM_LANES);
    int64_t fit = rcc_min(elements / plan->pitch, MOST_TILE_ROWS),
            unit = fit >= 4 ? rcc_max(together, 4) : together;
    plan->pitch += plan->pitch % 256 ? 0 : RCC_BATCH;
    plan->tile_rows = rcc_min(rows, rcc_max(fit / unit, 1) * unit);
    plan->tiles = rcc_ceil_div(rows, plan->tile_rows) * rcc_ceil_div(cols, plan->tile_cols);
    for (int d = 0; d < plan->rank - 2; d++)
        plan->tiles *= plan->dims[d];
    plan->tiles_per_task =
        rcc_ceil_div(RCC_TASK_WORK, plan->tile_rows * plan->tile_cols * rcc_max(plan->op_count, 1));
}

static void lay_out_workspace(struct rcc_host_plan *plan)
{
    int owner[RCC_MAX_STEP_INSTRUCTIONS];
    share_slots(plan, owner);
    int64_t bytes_per_element = 0, end = 0;
    for (int i = 0; i < plan->op_count; i++) {
        const struct rcc_host_op *op = &plan->ops[i];
        bool is_unused = op->action == RCC_ROW_PASS && !plan->row_pass.keeps_result;
        if (needs_slot(op) && !is_unused && owner[i] == i && op->varies_along &&
            (op->varies_down || plan->dims[plan->rank - 2] == 1))
            bytes_per_element += value_size(op);
    }
    size_tile(plan, bytes_per_element);
    for (int i = 0; i < plan->op_count; i++) {
        struct rcc_host_op *op = &plan->ops[i];
        int64_t row_bytes = (op->varies_along ? plan->pitch : RCC_BATCH) * value_size(op);
        op->pitch = op->varies_down ? row_bytes : 0;
        op->slot = owner[i] == i ? end : plan->ops[owner[i]].slot;
        if (needs_slot(op) && owner[i] == i)
            end += row_bytes * (op->varies_down ? plan->tile_rows : 1);
    }
    plan->bounces = end;
    plan->bounce_bytes = plan->tile_rows * plan->pitch * (int64_t)sizeof(int64_t);
    plan->thread_bytes = end + (RCC_BOUNCES + plan->has_row_pass * RCC_ROW_PASS_BOUNCES) * plan->bounce_bytes;
}

static const struct rcc_routines *choose_routines(enum rcc_host_isa isa)
{
#ifdef __x86_64__
    /* Every CPU with these two has F16C. */
    if (isa == RCC_HOST_ISA_BEST && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &rcc_routines_avx2;
#endif
    (void)isa;
    return &rcc_routines_baseline;
}

struct rcc_host_plan *rcc_host_prepare(const struct rcc_host_step *step, enum rcc_host_isa isa)
{
    struct rcc_host_plan *plan = calloc(1, sizeof *plan + step->instruction_count * sizeof plan->ops[0]);
    if (!plan)
        return NULL;
    plan->step = *step;
    plan->routines = choose_routines(isa);
    plan->op_count = (int)step->instruction_count;
    plan->is_map_pass = rcc_find_map_pass(step, &plan->map_pass);
    for (int i = 0; i < plan->op_count; i++) {
        const struct rcc_opcode_info *info = &rcc_opcodes[step->instructions[i].opcode];
        plan->ops[i] = (struct rcc_host_op){
            .in = step->instructions[i], .class = info->class, .source_count = info->sources};
        plan->needs_whole_rows |= rcc_opcode_takes_rows(step->instructions[i].opcode);
    }
    rcc_plan_shape(plan);
    for (int i = 0; i < plan->op_count; i++)
        find_variation(plan, &plan->ops[i]);
    rcc_plan_fuse(plan);
    lay_out_workspace(plan);
    return plan;
}

void rcc_host_plan_destroy(struct rcc_host_plan *plan)
{
    free(plan ? plan->own_table : NULL);
    free(plan);
}
