/* The simulated chip, and which of its stops are hazards. */
#include "ir/base/numbers.h"
#include "runtime/virtual/internal.h"

static struct rcc_sim *sim;
static uint64_t jobs_ended[RCC_SIM_CORES];

/* The simulator's threads do not survive a fork. */
void rcc_virtual_forget_cores(void)
{
    sim = NULL;
    for (int core = 0; core < RCC_SIM_CORES; core++)
        rcc_virtual_clear_accesses(core);
}

bool rcc_virtual_begin_job(void)
{
    return ++rcc_virtual_counts.jobs != rcc_virtual_settings()->hang_job;
}

static void leave_state(int core, bool reset)
{
    enum rcc_sim_job_end tolerant = reset ? RCC_SIM_RESET_STATE : RCC_SIM_KEEP_STATE;
    rcc_sim_end_job(sim, core, rcc_virtual_settings()->strict ? RCC_SIM_POISON_STATE : tolerant);
}

static bool power_on(void)
{
    sim = rcc_sim_create(NULL);
    for (int core = 0; sim && core < RCC_SIM_CORES; core++)
        leave_state(core, true);
    return sim;
}

/* RCC_VIRTUAL_HAZARD_COUNT for a fault of the task itself. */
static enum rcc_virtual_hazard hazard_of(const struct rcc_sim_stop *stop)
{
    if (stop->reason == RCC_SIM_UNMAPPED)
        return RCC_VIRTUAL_BAD_ADDRESS;
    if (stop->reason == RCC_SIM_MISSING_STATE || (stop->reason == RCC_SIM_BAD_REUSE && stop->task == 0))
        return RCC_VIRTUAL_STALE_STATE;
    if (stop->reg == PC_BASE_ADDRESS || stop->reg == PC_REGISTER_AMOUNTS)
        return RCC_VIRTUAL_BAD_CHAIN;
    if (stop->reg == CNA_S_POINTER || stop->reg == CORE_S_POINTER)
        return RCC_VIRTUAL_POINTER;
    if (stop->reason == RCC_SIM_BAD_PROGRAM && stop->reg == DPU_LUT_ACCESS_DATA)
        return RCC_VIRTUAL_LUT_PING_PONG;
    return RCC_VIRTUAL_HAZARD_COUNT;
}

bool rcc_virtual_run(int core, struct rcc_virtual_space *space, const struct rcc_sim_start *start,
                     struct rcc_sim_result *out_result)
{
    if (!sim && !power_on()) {
        *out_result = (struct rcc_sim_result){.stop = {RCC_SIM_NO_MEMORY, 0, RCC_REG_COUNT, "out of memory"}};
        rcc_virtual_log("no memory for the simulator");
        return false;
    }
    rcc_virtual_counts.starts[core]++;
    rcc_virtual_watch(core, space);
    bool done = rcc_sim_run(sim, core, rcc_virtual_sim_space(space), start, out_result);
    rcc_virtual_corrupt_results(core);
    rcc_virtual_evict_over_results(core);
    if (done)
        return true;
    rcc_virtual_log("core %d stopped: %s", core, out_result->stop.text);
    enum rcc_virtual_hazard hazard = hazard_of(&out_result->stop);
    if (hazard != RCC_VIRTUAL_HAZARD_COUNT)
        rcc_virtual_hazard(hazard, "%s", out_result->stop.text);
    return false;
}

struct rcc_sim_counters rcc_virtual_counters(int core)
{
    return sim ? rcc_sim_counters(sim, core) : (struct rcc_sim_counters){0};
}

/* Fetching, arithmetic and writing overlap, so the slowest of them sets the time. */
int64_t rcc_virtual_cycles_since(int core, struct rcc_sim_counters before, bool is_f16)
{
    enum { INT8_MACS_PER_CYCLE = 1024, READ_BYTES_PER_CYCLE = 10, WRITTEN_BYTES_PER_CYCLE = 8 };
    struct rcc_sim_counters after = rcc_virtual_counters(core);
    int64_t macs = (int64_t)(after.macs - before.macs) * (is_f16 ? 2 : 1);
    int64_t written = (int64_t)(after.written_bytes - before.written_bytes);
    int64_t read = (int64_t)(after.feature_bytes - before.feature_bytes + after.weight_bytes -
                             before.weight_bytes + after.operand_bytes - before.operand_bytes);
    return rcc_max(macs / INT8_MACS_PER_CYCLE,
                   rcc_max(read / READ_BYTES_PER_CYCLE, written / WRITTEN_BYTES_PER_CYCLE));
}

void rcc_virtual_end_job(int core, bool reset)
{
    if (sim)
        leave_state(core, reset);
    rcc_virtual_clear_accesses(core);
    jobs_ended[core]++;
}

uint64_t rcc_virtual_core_random(int core)
{
    return rcc_random_at(~(uint64_t)rcc_virtual_settings()->seed,
                         jobs_ended[core] * RCC_SIM_CORES + (uint64_t)core);
}
