/* An entry point's items with their syncs, worked out once at load so that a run only makes the calls. */
#pragma once

#include "ir/bundle/syncs.h"
#include "runtime/commands.h"

struct rcc_order {
    struct rcc_item *items;
    uint32_t count;
    struct rcc_sync *syncs; /* if the back end has `sync` */
    size_t *first_syncs;    /* for each item, and then the number of syncs */
};

struct rcc_entry_orders {
    struct rcc_order by_stages;
    struct rcc_order overlapped; /* empty if the bundle or the device allows only the other */
};

/* Free them also after a failure. */
regcc_status rcc_list_orders(const regcc_device *device, const struct rcc_bundle *bundle, size_t entry,
                             struct rcc_entry_orders *orders, regcc_error *error);
void rcc_entry_orders_free(struct rcc_entry_orders *orders);
