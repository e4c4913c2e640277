/* Sums the cost model over a schedule: a core's jobs are in series, and a stage is as long as its slowest
 * place, or as the DRAM needs for all of them. */
#include "compiler/cost/price.h"

#include <math.h>

#include "compiler/cost/core_copies.h"

static double syncs_us(const struct rcc_machine *machine, struct rcc_sync_counts syncs)
{
    return (double)syncs.calls * machine->sync_call_us + (double)syncs.bytes / machine->sync_bytes_per_us;
}

static double transfers_us(const struct rcc_machine *machine, const struct rcc_stage *stage,
                           const struct rcc_copy_counts *copies)
{
    if (!copies)
        return syncs_us(machine, rcc_count_syncs(stage->transfers.items, stage->transfers.count));
    return syncs_us(machine, copies->before_copies) +
           (double)copies->copied_bytes / machine->memcpy_bytes_per_us;
}

/* `copies` is NULL where cores share memory. */
static void price_stage(const struct rcc_machine *machine, struct rcc_stage *stage,
                        const struct rcc_copy_counts *copies, struct rcc_entry_note *totals)
{
    unsigned busy = 0;
    for (size_t j = 0; j < stage->jobs.count; j++)
        busy |= 1U << stage->jobs.items[j].core;
    double place_us[RCC_CORES + 1] = {0}, memory_us = 0;
    for (int core = 0; copies && core < RCC_CORES; core++) {
        place_us[core] = syncs_us(machine, copies->before_jobs[core]);
        memory_us += rcc_memory_us(machine, 0, (double)copies->before_jobs[core].bytes);
    }
    for (size_t j = 0; j < stage->jobs.count; j++) {
        struct rcc_job *job = &stage->jobs.items[j];
        place_us[job->core] += machine->submit_us;
        for (size_t t = 0; t < job->tasks.count; t++) {
            struct rcc_task_cost cost =
                rcc_task_cost(machine, &job->tasks.items[t], __builtin_popcount(busy));
            job->tasks.items[t].modelled_us = cost.total_us;
            place_us[job->core] += cost.total_us;
            memory_us += cost.memory_us;
            totals->issued_macs += cost.macs;
            totals->dram_bytes += cost.dram_bytes;
        }
    }
    for (size_t i = 0; i < stage->steps.count; i++) {
        struct rcc_step_cost cost = rcc_step_cost(machine, &stage->steps.items[i].step);
        stage->steps.items[i].modelled_us = cost.total_us;
        place_us[RCC_HOST] += cost.total_us;
        memory_us += cost.memory_us;
    }
    double slowest = memory_us;
    for (int place = 0; place <= RCC_HOST; place++)
        slowest = fmax(slowest, place_us[place]);
    stage->note.transfer_us = transfers_us(machine, stage, copies);
    stage->note.submit_us = machine->submit_us;
    stage->note.modelled_us = stage->note.transfer_us + (busy ? machine->handoff_us : 0) + slowest;
    totals->modelled_us += stage->note.modelled_us;
}

void rcc_price_stages(struct rcc_arena *arena, const struct rcc_machine *machine,
                      const struct rcc_schedule *schedule, struct rcc_entry *entry)
{
    const struct rcc_copy_counts *copies =
        machine->has_core_copies ? rcc_count_copies(arena, schedule, entry) : NULL;
    entry->note.issued_macs = entry->note.dram_bytes = 0;
    entry->note.modelled_us = 0;
    for (size_t i = 0; i < entry->stages.count; i++)
        price_stage(machine, &entry->stages.items[i], copies ? &copies[i] : NULL, &entry->note);
}
