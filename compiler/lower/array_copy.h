/* Host kernels that copy between a dense array and another place, and how to do without them. */
#pragma once

#include "ir/kernel/kernels.h"

/* `size` elements that lie `stride` apart in the array, and `step` apart in the other place. */
struct rcc_copy_axis {
    int64_t size, stride;
    struct rcc_position step;
};

struct rcc_array_copy {
    int64_t first;                           /* in the array */
    struct rcc_copy_axis axes[RCC_MAX_RANK]; /* by rising stride */
    int count;
    struct rcc_view other;
};

/* True if it stores operand 0 in operand 1, and nothing ties it to its place. */
bool rcc_is_plain_copy(const struct rcc_host_program *host);

static inline bool rcc_is_scratch_array(const struct rcc_storage *storage)
{
    return storage->arrangement == RCC_DENSE && storage->home == RCC_HOME_SCRATCH;
}

/* It leaves out the axes that repeat elements of the array, or run backward. */
struct rcc_array_copy rcc_describe_copy(const struct rcc_view *array, const struct rcc_view *other);

/* The same elements in the other place. False unless all are copied, and steps can name them there. */
bool rcc_follow_copy(const struct rcc_array_copy *copy, const struct rcc_view *view,
                     struct rcc_view *out_view);

/* Each step that writes spare elements clears them, and with them what other steps wrote. */
bool rcc_takes_several_writers(const struct rcc_view *view);
