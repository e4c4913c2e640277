/* Sums the cost model over a schedule: a core's jobs are in series, and a stage is as long as its slowest
 * place. */
#include <math.h>

#include "compiler/plan/planner.h"

static double transfers_us(const struct rcc_machine *machine, const struct rcc_stage *stage)
{
    double bytes = 0;
    for (size_t i = 0; i < stage->transfers.count; i++) {
        const struct rcc_transfer *transfer = &stage->transfers.items[i];
        if (transfer->from == RCC_HOST || transfer->to & 1U << RCC_HOST)
            bytes += (double)(transfer->region.length * transfer->region.count);
    }
    return rcc_sync_us(machine, bytes);
}

static void price_stage(const struct rcc_machine *machine, struct rcc_stage *stage,
                        struct rcc_entry_note *totals)
{
    unsigned busy = 0;
    for (size_t j = 0; j < stage->jobs.count; j++)
        busy |= 1U << stage->jobs.items[j].core;
    double place_us[RCC_CORES + 1] = {0}, slowest = 0;
    for (size_t j = 0; j < stage->jobs.count; j++) {
        struct rcc_job *job = &stage->jobs.items[j];
        place_us[job->core] += machine->submit_us;
        for (size_t t = 0; t < job->tasks.count; t++) {
            struct rcc_task_cost cost =
                rcc_task_cost(machine, &job->tasks.items[t], __builtin_popcount(busy));
            job->tasks.items[t].modelled_us = cost.total_us;
            place_us[job->core] += cost.total_us;
            totals->issued_macs += cost.macs;
            totals->dram_bytes += cost.dram_bytes;
        }
    }
    for (size_t i = 0; i < stage->steps.count; i++)
        place_us[RCC_HOST] += stage->steps.items[i].modelled_us;
    for (int place = 0; place <= RCC_HOST; place++)
        slowest = fmax(slowest, place_us[place]);
    stage->note.submit_us = machine->submit_us;
    stage->note.transfer_us = transfers_us(machine, stage);
    stage->note.modelled_us = stage->note.transfer_us + slowest;
    totals->modelled_us += stage->note.modelled_us;
}

void rcc_price_entry(struct rcc_planner *p)
{
    p->entry->note.macs = p->program->macs;
    p->entry->note.npu_macs = p->program->npu_macs;
    for (size_t i = 0; i < p->entry->stages.count; i++)
        price_stage(&p->search->machine, &p->entry->stages.items[i], &p->entry->note);
}
