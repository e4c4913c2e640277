#include "runtime/sim/core.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool rcc_sim_halt(struct rcc_sim_core *core, enum rcc_sim_reason reason, enum rcc_reg reg, const char *format,
                  ...)
{
    static const char *const reasons[] = {
        [RCC_SIM_UNMAPPED] = "unmapped address",   [RCC_SIM_BANK_OVERFLOW] = "overfull bank",
        [RCC_SIM_BAD_REUSE] = "bad reuse",         [RCC_SIM_BAD_PROGRAM] = "bad program",
        [RCC_SIM_UNMODELLED] = "unmodelled",       [RCC_SIM_NO_MEMORY] = "out of memory",
        [RCC_SIM_MISSING_STATE] = "missing state",
    };
    if (!rcc_sim_running(core))
        return false;
    struct rcc_sim_stop *stop = &core->result->stop;
    stop->reason = reason;
    stop->task = core->result->tasks_done;
    stop->reg = reg;
    bool named = reg != RCC_REG_COUNT;
    int length = snprintf(stop->text, sizeof stop->text, "task %" PRIu32 ": %s%s%s: ", stop->task,
                          named ? rcc_reg_name(reg) : "", named ? ": " : "", reasons[reason]);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(stop->text + length, sizeof stop->text - (size_t)length, format, arguments);
    va_end(arguments);
    return false;
}

static int64_t wide_field(struct rcc_sim_core *core, enum rcc_field field)
{
    return rcc_field_get(field, rcc_sim_reg(core, rcc_fields[field].reg));
}

bool rcc_sim_unmodelled(struct rcc_sim_core *core, enum rcc_field field)
{
    return rcc_sim_halt(core, RCC_SIM_UNMODELLED, rcc_fields[field].reg,
                        "the effect of %s = %" PRId64 " on this task is not known", rcc_field_name(field),
                        wide_field(core, field));
}

bool rcc_sim_only(struct rcc_sim_core *core, enum rcc_field field, int value)
{
    return wide_field(core, field) == value || rcc_sim_unmodelled(core, field);
}

bool rcc_sim_only_zero(struct rcc_sim_core *core, const enum rcc_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rcc_sim_only(core, fields[i], 0);
    return rcc_sim_running(core);
}

bool rcc_sim_agree(struct rcc_sim_core *core, enum rcc_field field, int64_t value)
{
    int64_t found = wide_field(core, field);
    return found == value || rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, rcc_fields[field].reg,
                                          "%s is %" PRId64 ", but the rest of the task calls for %" PRId64,
                                          rcc_field_name(field), found, value);
}

void *rcc_sim_reserve(struct rcc_sim_core *core, struct rcc_sim_scratch *scratch, size_t size)
{
    enum { CACHE_LINE = 64 };
    if (size > scratch->size) {
        free(scratch->memory);
        size = (size_t)rcc_round_up((int64_t)size, CACHE_LINE);
        scratch->memory = aligned_alloc(CACHE_LINE, size);
        scratch->size = scratch->memory ? size : 0;
        if (!scratch->memory)
            rcc_sim_halt(core, RCC_SIM_NO_MEMORY, RCC_REG_COUNT, "the host cannot give %zu bytes", size);
    }
    return scratch->memory;
}
