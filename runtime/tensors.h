/* What tensors.c lends to the picking of buckets. */
#pragma once

#include "runtime/instance.h"

/* NULL if none of `tensors` has that name. */
const regcc_tensor_info *rcc_tensor_named(const regcc_model *model, struct rcc_span tensors,
                                          const char *name);

void rcc_append_shape(regcc_error *error, const char *name, size_t rank, const int64_t *dims);

/* Ends a message with the shapes that the entry points take, and returns REGCC_BAD_ARGUMENT. */
regcc_status rcc_offer_entries(const regcc_model *model, regcc_error *error);

/* Sets an input from data in the caller's shape, filling it up. */
void rcc_write_input(regcc_instance *instance, size_t tensor, const void *data);

/* Refuses a NULL name, or NULL for the sizes of a shape that has any. */
regcc_status rcc_check_given_shape(const char *name, size_t rank, const int64_t *dims, regcc_error *error);

/* An i4 has a byte to itself, so not every byte is a value. A bool is true for any byte but 0. */
regcc_status rcc_check_values(const char *name, regcc_dtype dtype, const void *data, size_t count,
                              regcc_error *error);
/* The same for the inputs as they lie in the instance, where a caller may have written to a mapped one. */
regcc_status rcc_check_held_inputs(const regcc_instance *instance, regcc_error *error);

/* After a run, gives outputs the sizes that its data decided. */
void rcc_take_output_sizes(regcc_instance *instance);
