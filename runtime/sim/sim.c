#include "runtime/sim/sim.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/sim/core.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The simulator reads the NPU's memory in the host's byte order, which must be little-endian."
#endif

struct rcc_sim {
    struct rcc_sim_pool *pool;
    struct rcc_sim_core cores[RCC_SIM_CORES];
};

static const struct rcc_sim_routines *find_routines(enum rcc_sim_isa isa)
{
    const struct rcc_sim_routines *routines = NULL;
    if (isa == RCC_SIM_ISA_BEST || isa == RCC_SIM_ISA_AVX2)
        routines = rcc_sim_avx2_routines();
    if (!routines && (isa == RCC_SIM_ISA_BEST || isa == RCC_SIM_ISA_NEON))
        routines = rcc_sim_neon_routines();
    if (!routines && (isa == RCC_SIM_ISA_BEST || isa == RCC_SIM_ISA_PORTABLE))
        routines = rcc_sim_portable_routines();
    return routines;
}

static void find_known_bits(uint32_t known_bits[RCC_REG_COUNT])
{
    for (int field = 0; field < RCC_FIELD_COUNT; field++)
        known_bits[rcc_fields[field].reg] |= rcc_field_mask(field);
    /* Programs that work let FEATURE_GRAINS and ORIG_CHANNEL overflow, and sign-extend LUT entries. */
    known_bits[CNA_CONV_CON2] |= rcc_field_mask(CNA_CONV_CON2_FEATURE_GRAINS) << 1;
    known_bits[DPU_DATA_CUBE_CHANNEL] |= rcc_field_mask(DPU_DATA_CUBE_CHANNEL_ORIG_CHANNEL) << 3;
    known_bits[DPU_LUT_ACCESS_DATA] = UINT32_MAX;
}

static void power_on(struct rcc_sim_core *core)
{
    memset(core->registers, 0, sizeof core->registers);
    memset(core->poisoned, 0, sizeof core->poisoned);
    memset(core->group, 0, sizeof core->group);
    memset(core->alternates, 0, sizeof core->alternates);
    memset(&core->lut, 0, sizeof core->lut);
    /* allbilly/rk3588 runs programs that never write these, so BS and BN start bypassed (inferred). */
    for (int group = 0; group < 2; group++)
        core->registers[group][DPU_BS_CFG] = core->registers[group][DPU_BN_CFG] = 0x53;
    /* Both drivers set these two before each start. */
    core->alternates[RCC_BLOCK_CNA] = core->alternates[RCC_BLOCK_CORE] = true;
}

struct rcc_sim *rcc_sim_create(const struct rcc_sim_options *options)
{
    struct rcc_sim_options chosen = options ? *options : (struct rcc_sim_options){0};
    const struct rcc_sim_routines *routines = find_routines(chosen.isa);
    struct rcc_sim *sim = routines ? calloc(1, sizeof *sim) : NULL;
    if (!sim)
        return NULL;
    sim->pool = rcc_sim_pool_create(chosen.threads);
    if (!sim->pool) {
        free(sim);
        return NULL;
    }
    for (struct rcc_sim_core *core = sim->cores; core < sim->cores + RCC_SIM_CORES; core++) {
        core->routines = routines;
        core->pool = sim->pool;
        find_known_bits(core->known_bits);
        power_on(core);
    }
    return sim;
}

void rcc_sim_destroy(struct rcc_sim *sim)
{
    if (!sim)
        return;
    rcc_sim_pool_destroy(sim->pool);
    for (int core = 0; core < RCC_SIM_CORES; core++) {
        free(sim->cores[core].features.memory);
        free(sim->cores[core].weights.memory);
        free(sim->cores[core].written_atoms.memory);
    }
    free(sim);
}

bool rcc_sim_run(struct rcc_sim *sim, int core, struct rcc_sim_space *space,
                 const struct rcc_sim_start *start, struct rcc_sim_result *out_result)
{
    *out_result = (struct rcc_sim_result){.stop.reg = RCC_REG_COUNT};
    struct rcc_sim_core *state = &sim->cores[core];
    state->space = space;
    state->result = out_result;
    rcc_sim_run_chain(state, start);
    bool done = rcc_sim_running(state);
    if (!done) {
        state->cbuf.filled = false;
        out_result->raw_status = 0;
    }
    out_result->interrupt_status = out_result->raw_status & start->interrupt_mask;
    return done;
}

void rcc_sim_end_job(struct rcc_sim *sim, int core, enum rcc_sim_job_end end)
{
    struct rcc_sim_core *state = &sim->cores[core];
    state->cbuf.filled = false;
    if (end != RCC_SIM_KEEP_STATE)
        power_on(state);
    if (end == RCC_SIM_POISON_STATE)
        memset(state->poisoned, true, sizeof state->poisoned);
}

struct rcc_sim_counters rcc_sim_counters(const struct rcc_sim *sim, int core)
{
    return sim->cores[core].counters;
}
