#include "ir/bundle/items.h"

#include <string.h>

struct listing {
    struct rcc_item *out, next;
    size_t count;
    uint32_t listed[RCC_LANES];
};

static void list(struct listing *l, enum rcc_item_kind kind, uint32_t lane, struct rcc_span records)
{
    l->next.kind = (uint16_t)kind;
    l->next.lane = (uint16_t)lane;
    l->next.records = records;
    if (l->out)
        l->out[l->count] = l->next;
    l->count++;
    l->listed[lane]++;
}

size_t rcc_stages_as_items(const struct rcc_bundle *bundle, size_t entry, struct rcc_item *out)
{
    struct rcc_span stages = bundle->entries.items[entry].stages;
    struct listing l = {.out = out};
    for (; l.next.stage < stages.count; l.next.stage++) {
        const struct rcc_stage_record *stage = &bundle->stages.items[stages.first + l.next.stage];
        memcpy(l.next.after, l.listed, sizeof l.listed);
        if (stage->transfers.count)
            list(&l, RCC_ITEM_TRANSFERS, RCC_HOST, stage->transfers);
        l.next.after[RCC_HOST] = l.listed[RCC_HOST];
        for (uint32_t job = stage->jobs.first; job - stage->jobs.first < stage->jobs.count; job++)
            list(&l, RCC_ITEM_JOB, bundle->jobs.items[job].core, (struct rcc_span){job, 1});
        for (uint32_t i = 0; i < stage->steps.count; i++)
            list(&l, RCC_ITEM_STEP, RCC_HOST, (struct rcc_span){stage->steps.first + i, 1});
    }
    return l.count;
}
