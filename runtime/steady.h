/* Steady inputs: see struct rcc_steady_record. */
#pragma once

#include "runtime/instance.h"

/* Before `next` is selected in place of another entry point: gives it the steady inputs that both have. */
void rcc_hand_over_steady_inputs(regcc_instance *instance, const struct rcc_entry_record *next);

/* The caller's inputs, and then the steady ones that it has left out and that have a value. The `data` of
 * those is where that value lies. The list lasts until the next call. */
const regcc_input *rcc_with_kept_inputs(regcc_instance *instance, const regcc_input *inputs, size_t *count);

/* Forgets the steady results if the next sizes change a length that they depend on. */
void rcc_compare_steady_lengths(regcc_instance *instance, const struct rcc_run_sizes *next);
