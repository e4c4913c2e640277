#pragma once

#include "compiler/cost/cost.h"
#include "ir/schedule/schedule.h"

/* Needs:  transfers and host steps.
 * Leaves: the times of the entry, its stages, tasks and steps, and the entry's issued MACs and DRAM bytes. */
void rcc_price_stages(struct rcc_arena *arena, const struct rcc_machine *machine,
                      const struct rcc_schedule *schedule, struct rcc_entry *entry);
