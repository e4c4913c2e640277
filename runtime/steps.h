/* A table of a bundle's host steps, prepared for running. */
#pragma once

#include "ir/bundle/bundle.h"
#include "regcc/runtime.h"
#include "runtime/host/host.h"

struct rcc_steps {
    const struct rcc_bundle *bundle;
    const struct rcc_step_record *records;
    struct rcc_host_plan **plans;
    size_t count;
};

/* Free the result even after a failure. */
regcc_status rcc_steps_prepare(const struct rcc_bundle *bundle, const struct rcc_step_record *records,
                               size_t count, struct rcc_steps *out_steps, regcc_error *error);
void rcc_steps_free(struct rcc_steps *steps);

/* Enough for any of the steps on `pool`, from malloc. */
void *rcc_steps_workspace(const struct rcc_steps *steps, const struct rcc_pool *pool);

/* Stops at the first step that fails. `brought_non_finite` is false before the first step of a run, and notes
 * that an infinity or a NaN has entered a strand, after which none that leaves one is an overflow. */
regcc_status rcc_steps_run(const struct rcc_steps *steps, struct rcc_span which, uint8_t *const *buffers,
                           struct rcc_pool *pool, void *workspace, bool *brought_non_finite,
                           regcc_error *error);
