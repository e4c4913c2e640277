/* The earliest stage is not always the best: a matmul whose result is not needed yet can run while the host
 * packs another's, and a host step while the cores are busy. Going backwards, each kernel takes the stage, up
 * to its readers', that shortens the schedule most. */
#include <math.h>

#include "compiler/plan/planner.h"

enum { FURTHEST_MOVE = 8 };

struct load {
    double us[RCC_HOST + 1];
    int kernels[RCC_HOST + 1];
    int weight_readers;
    unsigned weights_home; /* of those */
};

static void add_load(struct load *load, const struct rcc_assignment *assignment, int sign)
{
    for (int i = 0; i < (assignment->block_count ? assignment->block_count : 1); i++) {
        int place = assignment->block_count ? assignment->cores[i] : RCC_HOST;
        load->us[place] += sign * assignment->us;
        load->kernels[place] += sign;
    }
    load->weight_readers += assignment->weights_home ? sign : 0;
    load->weights_home = load->weight_readers ? load->weights_home | assignment->weights_home : 0;
}

static double stage_us(const struct rcc_machine *machine, const struct load *load)
{
    double slowest = load->kernels[RCC_HOST] ? load->us[RCC_HOST] : 0;
    for (int core = 0; core < RCC_CORES; core++)
        slowest = fmax(slowest, load->kernels[core] ? machine->submit_us + load->us[core] : 0);
    return slowest + (load->kernels[0] || load->kernels[1] || load->kernels[2] ? machine->handoff_us : 0);
}

static double change_us(const struct rcc_machine *machine, struct load load,
                        const struct rcc_assignment *assignment, int sign)
{
    double before = stage_us(machine, &load);
    add_load(&load, assignment, sign);
    return stage_us(machine, &load) - before;
}

static void move_later(const struct rcc_machine *machine, struct load *loads, struct rcc_assignment *own,
                       size_t latest)
{
    size_t best = own->stage;
    double best_us = -change_us(machine, loads[best], own, -1) - 1; /* a move must gain a microsecond */
    for (size_t stage = own->stage + 1; stage <= latest && stage <= own->stage + FURTHEST_MOVE; stage++) {
        double us = change_us(machine, loads[stage], own, 1);
        if (us < best_us && !(own->weights_home && loads[stage].weights_home & ~own->weights_home)) {
            best_us = us;
            best = stage;
        }
    }
    add_load(&loads[own->stage], own, -1);
    add_load(&loads[best], own, 1);
    own->stage = best;
}

static void limit(size_t *latest, size_t stage)
{
    *latest = stage < *latest ? stage : *latest;
}

/* A writer may share a reader's stage if both are on the host, or if they shared one before. */
static void limit_writers(const struct rcc_planner *p, const struct rcc_kernel *kernel, size_t earlier_stage,
                          size_t *latest)
{
    const struct rcc_assignment *own = &p->assignments[kernel->id];
    size_t stage = own->stage;
    for (size_t i = 0; i < own->waits.count; i++) {
        const struct rcc_kernel *writer = own->waits.items[i].earlier;
        bool may_share = p->assignments[writer->id].stage == earlier_stage ||
                         (writer->kind == RCC_KIND_HOST && kernel->kind == RCC_KIND_HOST);
        limit(&latest[writer->id], stage - !may_share);
    }
    if (kernel->after)
        limit(&latest[kernel->after->id], stage - 1);
}

/* A stage that has lost all its kernels is dropped. */
static void renumber_stages(struct rcc_planner *p, const struct load *loads)
{
    size_t *numbers = RCC_NEW_ARRAY(&p->ctx->arena, size_t, p->entry->stages.count), kept = 0;
    for (size_t stage = 0; stage < p->entry->stages.count; stage++) {
        const int *kernels = loads[stage].kernels;
        numbers[stage] = kept;
        kept += kernels[0] || kernels[1] || kernels[2] || kernels[RCC_HOST];
    }
    for (size_t i = 0; i < p->program->kernels.count; i++)
        if (!p->program->kernels.items[i]->is_removed)
            p->assignments[i].stage = numbers[p->assignments[i].stage];
    p->entry->stages.count = kept;
}

void rcc_plan_overlap(struct rcc_planner *p)
{
    const rcc_kernel_list *kernels = &p->program->kernels;
    struct load *loads = RCC_NEW_ARRAY(&p->ctx->arena, struct load, p->entry->stages.count);
    size_t *latest = RCC_NEW_ARRAY(&p->ctx->arena, size_t, kernels->count);
    size_t steady_stages = rcc_count_steady_stages(p);
    for (size_t i = 0; i < kernels->count; i++) {
        latest[i] = (p->assignments[i].is_steady ? steady_stages : p->entry->stages.count) - 1;
        if (!kernels->items[i]->is_removed)
            add_load(&loads[p->assignments[i].stage], &p->assignments[i], 1);
    }
    for (size_t i = kernels->count; i-- > 0;) {
        size_t earlier_stage = p->assignments[i].stage;
        if (kernels->items[i]->is_removed)
            continue;
        if (!kernels->items[i]->host.keeps_its_stage)
            move_later(&p->search->machine, loads, &p->assignments[i], latest[i]);
        limit_writers(p, kernels->items[i], earlier_stage, latest);
    }
    renumber_stages(p, loads);
}
