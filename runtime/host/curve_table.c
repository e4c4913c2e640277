#include "runtime/host/curve_table.h"

#include <stdlib.h>
#include <string.h>

#include "ir/host/half_curve.h"
#include "runtime/host/plan.h"

enum { MOST_TABLES = 16 };

/* Between the load and the store, and in what is stored. */
static bool is_same_curve(const struct rcc_host_step *a, const struct rcc_host_step *b)
{
    size_t last = a->instruction_count - 1;
    return a->instruction_count == b->instruction_count &&
           a->instructions[last].sources[0] == b->instructions[last].sources[0] &&
           !memcmp(a->instructions + 1, b->instructions + 1, (last - 1) * sizeof *a->instructions);
}

static uint16_t *new_table(const struct rcc_host_step *curve)
{
    struct rcc_operand operands[2] = {{.dtype = RCC_F16,
                                       .layout = rcc_blocked_layout(1, RCC_HALF_VALUES, RCC_HALF_VALUES),
                                       .col_step = {1}}};
    operands[1] = operands[0];
    operands[1].buffer = operands[1].is_written = 1;
    struct rcc_instruction instructions[RCC_MAX_STEP_INSTRUCTIONS];
    memcpy(instructions, curve->instructions, curve->instruction_count * sizeof *instructions);
    instructions[0].operand = 0;
    instructions[curve->instruction_count - 1].operand = 1;
    struct rcc_host_step step = {.rank = 1,
                                 .dims = {RCC_HALF_VALUES},
                                 .operands = operands,
                                 .instructions = instructions,
                                 .operand_count = 2,
                                 .instruction_count = curve->instruction_count};
    struct rcc_host_plan *plan = rcc_host_prepare(&step, RCC_HOST_ISA_BEST);
    void *workspace = plan ? malloc(rcc_host_workspace_size(plan, NULL)) : NULL;
    uint16_t *values = malloc(RCC_HALF_VALUES * sizeof *values),
             *table = workspace && values ? malloc(RCC_HALF_VALUES * sizeof *table) : NULL;
    if (table) {
        for (int i = 0; i < RCC_HALF_VALUES; i++)
            values[i] = (uint16_t)i;
        rcc_host_run(plan, (uint8_t *[]){(uint8_t *)values, (uint8_t *)table}, NULL, workspace);
    }
    free(values);
    free(workspace);
    rcc_host_plan_destroy(plan);
    return table;
}

void rcc_host_tabulate(struct rcc_host_plan *const *plans, size_t count)
{
    const struct rcc_host_plan *owners[MOST_TABLES];
    size_t tables = 0;
    for (size_t i = 0; i < count; i++) {
        struct rcc_host_plan *plan = plans[i];
        if (!rcc_is_half_curve(&plan->step))
            continue;
        for (size_t t = 0; t < tables && !plan->table; t++)
            plan->table = is_same_curve(&owners[t]->step, &plan->step) ? owners[t]->table : NULL;
        if (plan->table || tables == MOST_TABLES)
            continue;
        plan->table = plan->own_table = new_table(&plan->step);
        owners[tables++] = plan;
    }
}

/* Four halves go in and out as one word, as the CPU has fewer ports to memory than units for shifts. */
static inline uint64_t look_up_four(const uint16_t *table, uint64_t four)
{
    return table[four & UINT16_MAX] | (uint64_t)table[four >> 16 & UINT16_MAX] << 16 |
           (uint64_t)table[four >> 32 & UINT16_MAX] << 32 | (uint64_t)table[four >> 48] << 48;
}

void rcc_look_up_halves(const uint16_t *table, struct rcc_track to, struct rcc_track from, int64_t rows,
                        int64_t groups)
{
    for (int64_t group = 0; group < groups; group++) {
        struct rcc_walk to_lines = to.lines, from_lines = from.lines;
        for (int64_t row = 0, to_at = 0, from_at = 0; row < rows; row++) {
            uint64_t atom[2];
            memcpy(atom, from.start + from_at, sizeof atom);
            memcpy(to.start + to_at, (uint64_t[]){look_up_four(table, atom[0]), look_up_four(table, atom[1])},
                   sizeof atom);
            to_at += rcc_walk_next(&to_lines);
            from_at += rcc_walk_next(&from_lines);
        }
        to.start += rcc_walk_next(&to.groups);
        from.start += rcc_walk_next(&from.groups);
    }
}
