#include "runtime/order.h"

#include <stdlib.h>
#include <string.h>

#include "ir/bundle/items.h"
#include "runtime/backend/backend.h"
#include "runtime/error.h"

static bool list_syncs(const struct rcc_bundle *bundle, struct rcc_order *order)
{
    order->first_syncs = calloc((size_t)order->count + 1, sizeof *order->first_syncs);
    if (!order->first_syncs)
        return false;
    size_t count = 0, capacity = 0;
    for (size_t i = 0; i < order->count; order->first_syncs[++i] = count) {
        struct rcc_span span = order->items[i].records;
        if (order->items[i].kind != RCC_ITEM_TRANSFERS)
            continue;
        struct rcc_sync_walk walk = rcc_walk_syncs(&bundle->transfers.items[span.first], span.count);
        for (struct rcc_sync sync; rcc_next_sync(&walk, &sync); order->syncs[count++] = sync) {
            if (count < capacity)
                continue;
            capacity = 2 * capacity + order->count;
            struct rcc_sync *grown = realloc(order->syncs, capacity * sizeof *grown);
            if (!grown)
                return false;
            order->syncs = grown;
        }
    }
    return true;
}

static bool make_room(struct rcc_order *order, size_t count)
{
    order->count = (uint32_t)count;
    order->items = calloc(count + 1, sizeof *order->items);
    return order->items;
}

regcc_status rcc_list_orders(const regcc_device *device, const struct rcc_bundle *bundle, size_t entry,
                             struct rcc_entry_orders *orders, regcc_error *error)
{
    struct rcc_span stored = device->overlaps ? rcc_stored_items(bundle, entry) : (struct rcc_span){0, 0};
    if (!make_room(&orders->by_stages, rcc_stages_as_items(bundle, entry, NULL)) ||
        !make_room(&orders->overlapped, stored.count))
        return rcc_no_memory(error);
    rcc_stages_as_items(bundle, entry, orders->by_stages.items);
    if (stored.count)
        memcpy(orders->overlapped.items, &bundle->items.items[stored.first],
               stored.count * sizeof(struct rcc_item));
    if (device->backend->sync &&
        (!list_syncs(bundle, &orders->by_stages) || !list_syncs(bundle, &orders->overlapped)))
        return rcc_no_memory(error);
    return REGCC_OK;
}

static void free_order(struct rcc_order *order)
{
    free(order->items);
    free(order->syncs);
    free(order->first_syncs);
}

void rcc_entry_orders_free(struct rcc_entry_orders *orders)
{
    free_order(&orders->by_stages);
    free_order(&orders->overlapped);
}
