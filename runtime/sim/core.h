/* One core's state, and what every unit uses to read its registers and to stop. */
#pragma once

#include "ir/base/numbers.h"
#include "runtime/sim/cbuf.h"
#include "runtime/sim/lut.h"
#include "runtime/sim/pool.h"
#include "runtime/sim/routines.h"

/* Precision codes, as the registers hold them. */
enum rcc_sim_type {
    RCC_SIM_I8,
    RCC_SIM_I16,
    RCC_SIM_F16,
    RCC_SIM_BF16,
    RCC_SIM_I32,
    RCC_SIM_F32,
    RCC_SIM_I4,
    RCC_SIM_TF32
};

static inline int rcc_sim_type_bits(enum rcc_sim_type type)
{
    static const uint8_t bits[] = {8, 16, 16, 16, 32, 32, 4, 32};
    return bits[type];
}

static inline bool rcc_sim_type_is_float(enum rcc_sim_type type)
{
    return type == RCC_SIM_F16 || type == RCC_SIM_BF16 || type == RCC_SIM_F32 || type == RCC_SIM_TF32;
}

/* Host memory that grows and is kept for the next task. */
struct rcc_sim_scratch {
    void *memory;
    size_t size;
};

struct rcc_sim_core {
    const struct rcc_sim_routines *routines;
    struct rcc_sim_pool *pool;
    uint32_t known_bits[RCC_REG_COUNT]; /* that a write may set */

    uint32_t registers[2][RCC_REG_COUNT];
    bool poisoned[2][RCC_REG_COUNT];
    uint8_t group[RCC_BLOCK_COUNT];
    bool alternates[RCC_BLOCK_COUNT];
    struct rcc_sim_lut lut;
    struct rcc_sim_cbuf cbuf;
    struct rcc_sim_scratch features; /* what the data banks hold, as lanes */
    struct rcc_sim_scratch weights;  /* of a depthwise task, as lanes */
    struct rcc_sim_scratch written_atoms;
    struct rcc_sim_counters counters;

    /* During a run. */
    struct rcc_sim_space *space;
    struct rcc_sim_result *result;
};

/* Runs a chain, reporting to core->result. */
void rcc_sim_run_chain(struct rcc_sim_core *core, const struct rcc_sim_start *start);

/* The three kinds of task. Each returns false at a stop, before it has written anything. */
bool rcc_sim_run_convolution(struct rcc_sim_core *core, bool with_rdma);
bool rcc_sim_run_standalone(struct rcc_sim_core *core);
bool rcc_sim_run_pooling(struct rcc_sim_core *core);

/* Only the first stop of a run is kept, so a unit can make many checks and then ask once. Returns false. */
bool rcc_sim_halt(struct rcc_sim_core *core, enum rcc_sim_reason reason, enum rcc_reg reg, const char *format,
                  ...) __attribute__((format(printf, 4, 5), cold));

static inline bool rcc_sim_running(const struct rcc_sim_core *core)
{
    return core->result->stop.reason == RCC_SIM_DONE;
}

/* From the block's current group. Reading a poisoned register is a stop. */
static inline uint32_t rcc_sim_reg(struct rcc_sim_core *core, enum rcc_reg reg)
{
    int group = core->group[rcc_regs[reg].block];
    if (core->poisoned[group][reg])
        rcc_sim_halt(core, RCC_SIM_MISSING_STATE, reg, "this job has not written it in register group %d",
                     group);
    return core->registers[group][reg];
}

/* For fields of up to 31 bits, and signed ones. */
static inline int rcc_sim_get(struct rcc_sim_core *core, enum rcc_field field)
{
    return (int)rcc_field_get(field, rcc_sim_reg(core, rcc_fields[field].reg));
}

/* Stops, as unmodelled, at the value that `field` has. Returns false. */
bool rcc_sim_unmodelled(struct rcc_sim_core *core, enum rcc_field field);
/* Stops as unmodelled unless the field has the one value whose effect is known. */
bool rcc_sim_only(struct rcc_sim_core *core, enum rcc_field field, int value);
bool rcc_sim_only_zero(struct rcc_sim_core *core, const enum rcc_field *fields, size_t count);
/* Stops as a bad program unless the field has the value that the rest of the task calls for. */
bool rcc_sim_agree(struct rcc_sim_core *core, enum rcc_field field, int64_t value);

/* At least `size` bytes, with unspecified contents; NULL after a stop. */
void *rcc_sim_reserve(struct rcc_sim_core *core, struct rcc_sim_scratch *scratch, size_t size);
