/* What is behind a regcc_instance. */
#pragma once

#include "runtime/lanes.h"
#include "runtime/lengths.h"
#include "runtime/model.h"

/* Lets `regcc run --record` see memory around each stage, while nothing runs. */
struct rcc_stage_observer {
    void (*before)(void *context, const struct rcc_stage_record *stage); /* after its transfers */
    void (*after)(void *context, const struct rcc_stage_record *stage);  /* unless it failed */
    void *context;
};

/* An input or output as the caller sees it, which is without filler. */
struct rcc_own_tensor {
    regcc_tensor_info info;
    int64_t dims[RCC_MAX_RANK];
    int64_t kept_dims[RCC_MAX_RANK]; /* of an input that is left out, while an entry point is selected */
    bool is_counted;                 /* an output whose sizes the data decides. It is mapped whole */
};

/* Why a lane stopped. A run reports the weightiest: a timeout's reset fails the other cores' jobs too. */
struct rcc_failure {
    regcc_status status;
    enum { RCC_FAILED_IN_STEP, RCC_FAILED_ON_DEVICE, RCC_FAILED_BY_TIMEOUT } weight;
    regcc_error error;
};

struct regcc_instance {
    const regcc_model *model;
    struct rcc_buffers buffers; /* the model's among them are borrowed */
    struct rcc_memory *commands[RCC_CORES];
    struct rcc_queue *queue;
    struct rcc_pool *pool;
    void *workspace;
    struct rcc_lanes *lanes;
    uint64_t tenancy; /* what it has added to the device's `tenants` */

    const struct rcc_entry_record *entry;
    struct rcc_run_sizes sizes;
    struct rcc_own_tensor *tensors; /* for each of the bundle; only the selected entry point's count */
    bool *is_valid; /* for each tensor of the bundle: an input that is set, or an output that is computed */
    regcc_input *all_inputs; /* room for rcc_with_kept_inputs */
    bool has_state, state_is_lost;
    /* The steady stages have run on the present values; and the caller could change those unseen. */
    bool has_steady_results, maps_steady_input;
    bool has_checked_ranges; /* in this run */
    bool brought_non_finite; /* in this run; see rcc_steps_run */
    /* A bit for each kind of buffer in which the host may have dirty lines that no transfer expects. */
    uint32_t unclean_kinds;
    const struct rcc_order *order; /* of this run */
    struct rcc_failure failures[RCC_LANES];
    const struct rcc_stage_observer *observer;
    /* NULL, or a place for each item of the order, where a run writes CLOCK_MONOTONIC's times. */
    struct rcc_item_note *item_times;
};

static inline void rcc_mark_tensors(regcc_instance *instance, struct rcc_span tensors, bool is_valid)
{
    for (uint32_t i = 0; i < tensors.count; i++)
        instance->is_valid[tensors.first + i] = is_valid;
}

/* Sets each byte of the instance's buffers of one kind, as every place sees them. */
regcc_status rcc_fill_buffers(regcc_instance *instance, enum rcc_buffer_kind kind, int byte,
                              regcc_error *error);
