#include "compiler/cost/price.h"
#include "compiler/plan/planner.h"

static void price_entry(struct rcc_planner *p)
{
    p->entry->note.macs = p->program->macs;
    p->entry->note.npu_macs = p->program->npu_macs;
    p->entry->int8_macs = p->program->int8_macs;
    rcc_price_stages(&p->ctx->arena, &p->search->machine, p->schedule, p->entry);
}

static bool plan_entry(struct rcc_planner *p)
{
    p->entry->name = p->program->name;
    p->assignments = RCC_NEW_ARRAY(&p->ctx->arena, struct rcc_assignment, p->program->kernels.count);
    if (!rcc_plan_groups(p) || !rcc_plan_segments(p))
        return false;
    rcc_plan_waits(p);
    rcc_find_steady_kernels(p);
    rcc_plan_stages(p);
    rcc_plan_branches(p);
    rcc_plan_overlap(p);
    rcc_plan_pipeline(p);
    rcc_plan_bands(p);
    if (!rcc_spread_weights(p))
        return false;
    rcc_close_steady_stages(p);
    if (!rcc_plan_tasks(p))
        return false;
    rcc_place_constants(p);
    rcc_place_steady_results(p);
    if (!rcc_plan_memory(p))
        return false;
    rcc_plan_host_steps(p);
    rcc_plan_transfers(p->ctx, p->schedule, p->entry);
    price_entry(p);
    rcc_price_domains(p);
    rcc_explain_entry(p);
    return true;
}

struct rcc_schedule *rcc_plan(struct rcc_ctx *ctx, struct rcc_program *programs, enum rcc_target target,
                              struct rcc_search *search)
{
    struct rcc_planner p = {
        .ctx = ctx, .search = search, .schedule = RCC_NEW(&ctx->arena, struct rcc_schedule)};
    p.schedule->target = target;
    p.domains = (struct rcc_domains){.count = 1, .buffers = {RCC_BUFFER_WEIGHTS}};
    for (uint32_t kind = 0; kind < RCC_BUFFER_KIND_COUNT; kind++)
        RCC_PUSH(&ctx->arena, &p.schedule->buffers, (struct rcc_buffer_record){.kind = kind});
    for (p.program = programs; p.program; p.program = p.program->next) {
        RCC_PUSH(&ctx->arena, &p.schedule->entries, (struct rcc_entry){0});
        p.entry = &p.schedule->entries.items[p.schedule->entries.count - 1];
        if (!plan_entry(&p))
            return NULL;
    }
    for (size_t i = 0; i < p.schedule->entries.count; i++)
        rcc_plan_order(&p, &p.schedule->entries.items[i]);
    return p.schedule;
}
