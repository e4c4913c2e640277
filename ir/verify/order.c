/* Rules for an entry point's items. The other rules follow its stages; these show that the items' looser
 * order keeps all of the stages' that matters, and so gives the same result. */
#include "ir/bundle/items.h"
#include "ir/bundle/syncs.h"
#include "ir/verify/verifier.h"

static struct rcc_span records_of(const struct rcc_stage_record *stage, int kind)
{
    return kind == RCC_ITEM_JOB ? stage->jobs : kind == RCC_ITEM_STEP ? stage->steps : stage->transfers;
}

typedef RCC_VEC(uint32_t) index_list;

struct rcc_item_order {
    const struct rcc_bundle *bundle;
    const struct rcc_item *items;
    const struct rcc_stage_record *stages;
    struct rcc_moment *moments; /* by item */
    index_list *stage_items;    /* in the order of their table */
};

/* Waits pass on: what an item waits for had itself waited. */
static void find_moments(struct rcc_verifier *v, struct rcc_item_order *order, uint32_t count)
{
    RCC_VEC(const struct rcc_moment *) lanes[RCC_LANES] = {0};
    for (uint32_t i = 0; i < count; i++) {
        const struct rcc_item *item = &order->items[i];
        struct rcc_moment *own = &order->moments[i];
        own->lane = item->lane;
        for (uint32_t lane = 0; lane < RCC_LANES; lane++) {
            size_t ended = lane == item->lane ? lanes[lane].count : item->after[lane];
            for (int other = 0; ended && other < RCC_LANES; other++)
                own->seen[other] =
                    (uint32_t)rcc_max(own->seen[other], lanes[lane].items[ended - 1]->seen[other]);
        }
        own->seen[item->lane]++;
        RCC_PUSH(&v->arena, &lanes[item->lane], own);
        RCC_PUSH(&v->arena, &order->stage_items[item->stage], i);
    }
}

static bool has_each_once(struct rcc_verifier *v, const struct rcc_item_order *order, uint32_t stage,
                          int kind)
{
    struct rcc_span all = records_of(&order->stages[stage], kind);
    bool *is_listed = RCC_NEW_ARRAY(&v->arena, bool, all.count), is_twice = false;
    size_t listed = 0;
    for (size_t i = 0; i < order->stage_items[stage].count; i++) {
        const struct rcc_item *item = &order->items[order->stage_items[stage].items[i]];
        for (uint32_t r = 0; item->kind == kind && r < item->records.count && !is_twice; r++, listed++) {
            is_twice = is_listed[item->records.first + r - all.first];
            is_listed[item->records.first + r - all.first] = true;
        }
    }
    v->unit = "stage";
    v->index = stage;
    return rcc_require(v, !is_twice && listed == all.count, RCC_RULE_ITEMS,
                       "its items do not hold each of its %s once",
                       kind == RCC_ITEM_JOB    ? "jobs"
                       : kind == RCC_ITEM_STEP ? "host steps"
                                               : "transfers");
}

/* No rule follows the host's own scratch, which this order protects. */
static bool keeps_turns(struct rcc_verifier *v, const struct rcc_item_order *order, uint32_t count)
{
    const struct rcc_item *latest[RCC_LANES] = {0};
    v->unit = "item";
    for (v->index = 0; v->index < count; v->index++) {
        const struct rcc_item *item = &order->items[v->index], *before = latest[item->lane];
        if (item->kind == RCC_ITEM_TRANSFERS)
            continue;
        bool follows = !before || before->stage < item->stage ||
                       (before->stage == item->stage && before->records.first < item->records.first);
        if (!rcc_require(v, follows, RCC_RULE_ITEMS, "its lane has it out of the stages' order"))
            return false;
        latest[item->lane] = item;
    }
    return true;
}

const struct rcc_item_order *rcc_read_order(struct rcc_verifier *v, const struct rcc_bundle *bundle,
                                            size_t entry)
{
    struct rcc_span items = rcc_stored_items(bundle, entry), stages = bundle->entries.items[entry].stages;
    if (!items.count)
        return NULL;
    struct rcc_item_order *order = RCC_NEW(&v->arena, struct rcc_item_order);
    *order = (struct rcc_item_order){bundle, &bundle->items.items[items.first],
                                     &bundle->stages.items[stages.first],
                                     .moments = RCC_NEW_ARRAY(&v->arena, struct rcc_moment, items.count)};
    order->stage_items = RCC_NEW_ARRAY(&v->arena, index_list, stages.count);
    find_moments(v, order, items.count);
    v->node = NULL;
    for (uint32_t stage = 0; stage < stages.count; stage++)
        for (int kind = 0; kind < RCC_ITEM_KIND_COUNT; kind++)
            if (!has_each_once(v, order, stage, kind))
                return NULL;
    return keeps_turns(v, order, items.count) ? order : NULL;
}

const struct rcc_moment **rcc_moments_of(struct rcc_verifier *v, const struct rcc_item_order *order,
                                         uint32_t stage, enum rcc_item_kind kind)
{
    struct rcc_span all = records_of(&order->stages[stage], kind);
    const struct rcc_moment **moments = RCC_NEW_ARRAY(&v->arena, const struct rcc_moment *, all.count);
    for (size_t i = 0; i < order->stage_items[stage].count; i++) {
        uint32_t index = order->stage_items[stage].items[i];
        if (order->items[index].kind == kind)
            moments[order->items[index].records.first - all.first] = &order->moments[index];
    }
    return moments;
}

void rcc_check_transfer_order(struct rcc_verifier *v, const struct rcc_item_order *order, uint32_t stage)
{
    v->node = NULL;
    v->unit = "item";
    for (size_t i = 0; i < order->stage_items[stage].count; i++) {
        v->index = order->stage_items[stage].items[i];
        const struct rcc_item *item = &order->items[v->index];
        if (item->kind != RCC_ITEM_TRANSFERS)
            continue;
        v->moment = &order->moments[v->index];
        const struct rcc_transfer *transfers = &order->bundle->transfers.items[item->records.first];
        struct rcc_sync_walk walk = rcc_walk_syncs(transfers, item->records.count);
        for (struct rcc_sync sync; rcc_next_sync(&walk, &sync);)
            rcc_hold_region(v, &(struct rcc_region){sync.buffer, 0, sync.begin, sync.end - sync.begin, 1, 0});
        for (uint32_t t = 0; t < item->records.count; t++)
            if (transfers[t].from != RCC_HOST && !(transfers[t].to >> RCC_HOST & 1))
                rcc_hold_region(v, &transfers[t].region);
    }
}
