/* Puts each kernel in a stage. Only the end of a stage orders the cores and the host against each other, so a
 * kernel joins its producer's stage only if each of its blocks reads what its own core wrote. */
#include <math.h>

#include "compiler/plan/planner.h"
#include "ir/base/numbers.h"

struct stage_load {
    double core_us[RCC_CORES];
    unsigned weights_home;
};

struct staging {
    struct rcc_planner *p;
    RCC_VEC(struct stage_load) loads;
    size_t first_stage; /* that is open */
};

/* Raises earliest[turn], where turn is how far the kernel's blocks are rotated over the cores. */
static void wait_for(const struct rcc_planner *p, const struct rcc_kernel *kernel,
                     const struct rcc_wait *wait, size_t *earliest)
{
    const struct rcc_assignment *own = &p->assignments[kernel->id],
                                *theirs = &p->assignments[wait->earlier->id];
    int cores = p->search->cores;
    bool has_host = kernel->kind == RCC_KIND_HOST || wait->earlier->kind == RCC_KIND_HOST;
    for (int turn = 0; turn < cores && (has_host || wait->meetings); turn++) {
        bool crosses = has_host && kernel->kind != wait->earlier->kind;
        for (int bit = 0; !has_host && bit < RCC_CORES * RCC_CORES; bit++)
            crosses |= wait->meetings >> bit & 1 &&
                       (own->cores[bit / RCC_CORES] + turn) % cores != theirs->cores[bit % RCC_CORES];
        size_t stage = theirs->stage + crosses;
        earliest[turn] = earliest[turn] > stage ? earliest[turn] : stage;
    }
}

static struct stage_load *load_of(struct staging *s, size_t stage)
{
    while (s->loads.count <= stage)
        RCC_PUSH(&s->p->ctx->arena, &s->loads, (struct stage_load){0});
    return &s->loads.items[stage];
}

static double busiest_core_us(struct staging *s, size_t stage, int block_count, int turn)
{
    double busiest = 0;
    for (int i = 0; i < block_count; i++)
        busiest = fmax(busiest, load_of(s, stage)->core_us[(i + turn) % s->p->search->cores]);
    return busiest;
}

/* On rknpu, cores that fetched weights from different buffers at once gave wrong results and crashed
 * Linux (oRKLLM/ork-driver). Only the end of a stage keeps them from drifting apart. */
static unsigned weights_home(const struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    bool matters = kernel->kind == RCC_KIND_CONV && p->schedule->target & RCC_TARGET_RKNPU;
    if (!matters)
        return 0;
    /* No weights are an input, so that bit is free for the buffer of steady results. */
    return 1U << (kernel->weights.storage->is_steady ? RCC_HOME_INPUT : kernel->weights.storage->home);
}

static void assign(struct staging *s, const struct rcc_kernel *kernel)
{
    struct rcc_planner *p = s->p;
    struct rcc_assignment *own = &p->assignments[kernel->id];
    int cores = p->search->cores;
    /* The shares of a segment belong to their cores. Where each has its own copies, a map would also have to
     * follow its kernel.
     */
    bool stays =
        rcc_kernel_is_on_maps(kernel) && (own->split != RCC_SPLIT_NONE || p->search->machine.has_core_copies);
    int turns = stays ? 1 : cores;
    size_t floor = kernel->after ? p->assignments[kernel->after->id].stage + 1 : 0;
    floor = floor > s->first_stage ? floor : s->first_stage;
    size_t earliest[RCC_CORES] = {floor, floor, floor};
    for (size_t i = 0; i < own->waits.count; i++)
        wait_for(p, kernel, &own->waits.items[i], earliest);

    own->weights_home = weights_home(p, kernel);
    for (int turn = 0; own->weights_home && turn < cores; turn++)
        while (load_of(s, earliest[turn])->weights_home & ~own->weights_home)
            earliest[turn]++;

    int best = 0;
    for (int turn = 1; turn < turns; turn++)
        if (earliest[turn] < earliest[best] ||
            (earliest[turn] == earliest[best] &&
             busiest_core_us(s, earliest[turn], own->block_count, turn) <
                 busiest_core_us(s, earliest[best], own->block_count, best)))
            best = turn;
    own->stage = earliest[best];
    struct stage_load *load = load_of(s, own->stage);
    load->weights_home |= own->weights_home;
    for (int i = 0; i < own->block_count; i++) {
        own->cores[i] = (own->cores[i] + best) % cores;
        load->core_us[own->cores[i]] += own->us;
    }
}

void rcc_plan_stages(struct rcc_planner *p)
{
    struct staging s = {.p = p};
    for (size_t i = 0; i < p->program->kernels.count; i++)
        if (p->assignments[i].is_steady)
            assign(&s, p->program->kernels.items[i]);
    s.first_stage = rcc_count_steady_stages(p);
    for (size_t i = 0; i < p->program->kernels.count; i++)
        if (!p->program->kernels.items[i]->is_removed && !p->assignments[i].is_steady)
            assign(&s, p->program->kernels.items[i]);
    for (size_t i = 0; i < s.loads.count; i++)
        RCC_PUSH(&p->ctx->arena, &p->entry->stages, (struct rcc_stage){0});
}
