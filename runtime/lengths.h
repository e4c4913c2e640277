/* The sizes of a run: an entry point's dimensions, and the lengths that are formulas of them. */
#pragma once

#include "ir/bundle/bundle.h"

struct rcc_run_sizes {
    const struct rcc_dimension_record *dimensions;
    const struct rcc_length_record *lengths;
    size_t dimension_count, length_count;
    int64_t values[RCC_MAX_DIMENSIONS];
};

/* The entry point's own, with no filler. */
void rcc_compiled_sizes(const struct rcc_bundle *bundle, size_t entry, struct rcc_run_sizes *out_sizes);

/* -1 if the formula has no value at these sizes. */
int64_t rcc_length_at(const struct rcc_bundle *bundle, const struct rcc_run_sizes *sizes,
                      const struct rcc_length_record *length);

/* NULL if the entry point has no such length. */
const struct rcc_length_record *rcc_find_length(const struct rcc_run_sizes *sizes, enum rcc_length_use use,
                                                uint32_t tensor, size_t index);

/* Puts the lengths where host steps read them. `buffers` are an instance's. */
void rcc_write_lengths(const struct rcc_bundle *bundle, const struct rcc_run_sizes *sizes,
                       uint8_t *const *buffers);
