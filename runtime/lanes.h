/* Starts each item of an order when its waits are met (see struct rcc_item). The caller's thread serves the
 * host's lane, and a core's lane may have a thread of its own. Nothing allocates after the creation. */
#pragma once

#include "runtime/order.h"

struct rcc_lane_calls {
    /* Called for one item of a lane at a time. False is a failure, after which no item starts. */
    bool (*perform)(void *context, uint32_t index);
    /* Work for the caller's thread, done once in a run, when the host's lane first has to wait. False is a
     * failure. May be NULL. */
    bool (*fill_wait)(void *context);
    /* For lanes without threads: which goes next, of those with a bit in `ready`. NULL lets the host lead. */
    uint32_t (*choose)(void *context, uint32_t ready);
    void *context;
};

struct rcc_lanes;

/* `threaded` has a bit for each core whose lane gets a thread; the caller's serves the others. NULL if
 * memory or threads run out. */
struct rcc_lanes *rcc_lanes_create(uint32_t threaded, const struct rcc_lane_calls *calls);
void rcc_lanes_destroy(struct rcc_lanes *all);

/* Begins a run in which the items before `first` count as ended. */
void rcc_lanes_begin(struct rcc_lanes *all, const struct rcc_order *order, uint32_t first);
/* Goes on through the items before `end`. Even after a failure, none is under way when it returns. */
bool rcc_lanes_run_to(struct rcc_lanes *all, uint32_t end);
