/* The syncs of every stage, worked out once at load so that a run only makes the calls. */
#pragma once

#include "ir/bundle/syncs.h"
#include "runtime/commands.h"

struct rcc_stage_syncs {
    struct rcc_sync *items;
    size_t *firsts; /* for each stage, and then the number of items */
};

/* Free them also after a failure. */
regcc_status rcc_list_syncs(const struct rcc_bundle *bundle, struct rcc_stage_syncs *syncs,
                            regcc_error *error);
void rcc_stage_syncs_free(struct rcc_stage_syncs *syncs);
