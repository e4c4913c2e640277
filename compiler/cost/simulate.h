/* Runs an entry point's items on a model of the lanes, the CPU and the DRAM. */
#pragma once

#include "compiler/cost/cost.h"
#include "ir/base/arena.h"

enum { RCC_ANY_LANE = RCC_LANES };

struct rcc_activity {
    struct rcc_item item;    /* without its waits; transfers may have RCC_ANY_LANE */
    double us, memory_us;    /* with the machine to itself, and as for a task */
    RCC_VEC(uint32_t) needs; /* earlier activities that must have ended */
};

struct rcc_booking {
    uint32_t activity, lane;
    struct rcc_item_note note;
};

struct rcc_simulation {
    struct rcc_booking *bookings; /* one for each activity, in the order that lanes took them */
    double us;
};

/* The shortest of a few ways to share the transfers among the lanes. Jobs and steps keep their order in each
 * lane, and the first `steady_count` activities end before any other starts. */
struct rcc_simulation rcc_simulate(struct rcc_arena *arena, const struct rcc_machine *machine,
                                   const struct rcc_activity *activities, size_t count, size_t steady_count);
