#include "runtime/syncs.h"

#include <stdlib.h>

#include "runtime/error.h"

regcc_status rcc_list_syncs(const struct rcc_bundle *bundle, struct rcc_stage_syncs *syncs,
                            regcc_error *error)
{
    syncs->firsts = calloc(bundle->stages.count + 1, sizeof *syncs->firsts);
    if (!syncs->firsts)
        return rcc_no_memory(error);
    size_t count = 0, capacity = 0;
    for (size_t s = 0; s < bundle->stages.count; syncs->firsts[++s] = count) {
        struct rcc_span span = bundle->stages.items[s].transfers;
        if (!span.count)
            continue;
        struct rcc_sync_walk walk = rcc_walk_syncs(&bundle->transfers.items[span.first], span.count);
        for (struct rcc_sync sync; rcc_next_sync(&walk, &sync); syncs->items[count++] = sync) {
            if (count < capacity)
                continue;
            capacity = 2 * capacity + bundle->stages.count;
            struct rcc_sync *grown = realloc(syncs->items, capacity * sizeof *grown);
            if (!grown)
                return rcc_no_memory(error);
            syncs->items = grown;
        }
    }
    return REGCC_OK;
}

void rcc_stage_syncs_free(struct rcc_stage_syncs *syncs)
{
    free(syncs->items);
    free(syncs->firsts);
}
