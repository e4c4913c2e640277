/* The order in which an entry point's work may run: see struct rcc_item. */
#pragma once

#include "ir/bundle/bundle.h"

/* Its span of the table of items. It is empty if the entry point has only stages. */
static inline struct rcc_span rcc_stored_items(const struct rcc_bundle *bundle, size_t entry)
{
    return entry < bundle->orders.count ? bundle->orders.items[entry] : (struct rcc_span){0, 0};
}

/* The stages as items that wait for all of the stage before, with each stage's transfers as one item of the
 * host. Returns how many there are. `out` may be NULL. */
size_t rcc_stages_as_items(const struct rcc_bundle *bundle, size_t entry, struct rcc_item *out);
