/* Sums the cost model over a schedule: a core's jobs are in series, and a stage is as long as its slowest
 * place, or as the DRAM needs for all of them. */
#include "compiler/cost/price.h"

#include <math.h>

#include "ir/base/numbers.h"
#include "ir/bundle/syncs.h"

/* One core's copy of one buffer. */
struct lane {
    int64_t low, high; /* the bytes that its tasks reach; none while high is 0 */
    bool tasks_write, npu_wrote, cpu_wrote;
};

struct lanes {
    struct lane of[RCC_CORES];
};

static double region_bytes(const struct rcc_region *region)
{
    return (double)(region->length * region->count);
}

static double shared_transfers_us(const struct rcc_machine *machine, const struct rcc_stage *stage)
{
    struct rcc_sync_counts syncs = rcc_count_syncs(stage->transfers.items, stage->transfers.count);
    return (double)syncs.calls * machine->sync_call_us + (double)syncs.bytes / machine->sync_bytes_per_us;
}

static void reach(struct lane *lane, const struct rcc_region *region)
{
    lane->low = lane->high ? rcc_min(lane->low, region->offset) : region->offset;
    lane->high = rcc_max(lane->high, region->offset + (region->count - 1) * region->stride + region->length);
}

static void reach_job(struct lanes *buffers, const struct rcc_job *job)
{
    for (size_t t = 0; t < job->tasks.count; t++) {
        struct rcc_footprint footprint = rcc_task_footprint(&job->tasks.items[t]);
        for (int i = 0; i < footprint.read_count; i++)
            reach(&buffers[footprint.reads[i].buffer].of[job->core], &footprint.reads[i]);
        struct lane *written = &buffers[footprint.write.buffer].of[job->core];
        reach(written, &footprint.write);
        written->tasks_write = true;
    }
}

static double sync_lane_us(const struct rcc_machine *machine, const struct lane *lane, bool *is_due)
{
    double us = *is_due && lane->high
                    ? machine->sync_call_us + (double)(lane->high - lane->low) / machine->sync_bytes_per_us
                    : 0;
    *is_due = false;
    return us;
}

/* These two follow the rocket back end, which syncs a lane only when it changes hands. */
static double lane_transfer_us(const struct rcc_machine *machine, struct lanes *buffer,
                               const struct rcc_transfer *transfer)
{
    int copies = __builtin_popcount(transfer->to & ~(1U << transfer->from));
    double us = copies * region_bytes(&transfer->region) / machine->memcpy_bytes_per_us;
    for (uint32_t core = 0; core < RCC_CORES; core++) {
        struct lane *lane = &buffer->of[core];
        bool is_target = transfer->to >> core & 1;
        if (is_target || core == transfer->from)
            us += sync_lane_us(machine, lane, &lane->npu_wrote);
        lane->cpu_wrote |= is_target;
    }
    return us;
}

static double lane_stage_us(const struct rcc_machine *machine, struct lanes *buffers, size_t buffer_count,
                            const struct rcc_stage *stage)
{
    double us = 0;
    for (size_t i = 0; i < stage->transfers.count; i++) {
        const struct rcc_transfer *transfer = &stage->transfers.items[i];
        us += lane_transfer_us(machine, &buffers[transfer->region.buffer], transfer);
    }
    for (size_t j = 0; j < stage->jobs.count; j++)
        for (size_t b = 0; b < buffer_count; b++) {
            struct lane *lane = &buffers[b].of[stage->jobs.items[j].core];
            us += sync_lane_us(machine, lane, &lane->cpu_wrote);
            lane->npu_wrote |= lane->tasks_write;
        }
    return us;
}

/* Rocket syncs a lane before the next job that reaches it, which only a run of the steady stages pays for. */
static double steady_lanes_us(const struct rcc_machine *machine, struct lanes *buffer)
{
    double us = 0;
    for (int core = 0; core < RCC_CORES; core++)
        us += sync_lane_us(machine, &buffer->of[core], &buffer->of[core].cpu_wrote);
    return us;
}

/* The lanes as a run leaves them for the next. */
static struct lanes *warm_lanes(struct rcc_arena *arena, const struct rcc_machine *machine,
                                size_t buffer_count, const struct rcc_entry *entry)
{
    struct lanes *buffers = RCC_NEW_ARRAY(arena, struct lanes, buffer_count);
    const struct rcc_stage *stages = entry->stages.items;
    for (size_t s = 0; s < entry->stages.count; s++)
        for (size_t j = 0; j < stages[s].jobs.count; j++)
            reach_job(buffers, &stages[s].jobs.items[j]);
    for (size_t s = 0; s < entry->stages.count; s++)
        lane_stage_us(machine, buffers, buffer_count, &stages[s]);
    return buffers;
}

static void price_stage(const struct rcc_machine *machine, struct rcc_stage *stage,
                        struct rcc_entry_note *totals)
{
    unsigned busy = 0;
    for (size_t j = 0; j < stage->jobs.count; j++)
        busy |= 1U << stage->jobs.items[j].core;
    double place_us[RCC_CORES + 1] = {0}, memory_us = 0;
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
    stage->note.submit_us = machine->submit_us;
    stage->note.modelled_us = stage->note.transfer_us + (busy ? machine->handoff_us : 0) + slowest;
    totals->modelled_us += stage->note.modelled_us;
}

void rcc_price_stages(struct rcc_arena *arena, const struct rcc_machine *machine, size_t buffer_count,
                      struct rcc_entry *entry)
{
    struct lanes *lanes = machine->has_lanes ? warm_lanes(arena, machine, buffer_count, entry) : NULL;
    entry->note.issued_macs = entry->note.dram_bytes = 0;
    entry->note.modelled_us = 0;
    for (size_t i = 0; i < entry->stages.count; i++) {
        struct rcc_stage *stage = &entry->stages.items[i];
        stage->note.transfer_us =
            lanes ? lane_stage_us(machine, lanes, buffer_count, stage) : shared_transfers_us(machine, stage);
        if (lanes && i + 1 == entry->steady_stages)
            stage->note.transfer_us += steady_lanes_us(machine, &lanes[entry->steady_buffer]);
        price_stage(machine, stage, &entry->note);
    }
}
