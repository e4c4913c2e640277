/* Memory on rocket. An open file runs one job at a time and shares no buffer, so each of the bundle's cores
 * has a file, with its own copy of the pages that its tasks touch. The host has a whole copy apart. */
#pragma once

#include <pthread.h>

#include "runtime/backend/rocket_bo.h"

/* One core's copy, laid out as ir/bundle/pieces.h says. */
struct rcc_rocket_copy {
    struct rcc_page *pages;
    struct rcc_rocket_bo *pieces;
    uint32_t piece_count;
    pthread_mutex_t lock; /* for the pieces' flags, and the CPU's stores and syncs */
    pthread_cond_t job_ended;
};

struct rcc_rocket_memory {
    struct rcc_memory base;
    struct rcc_rocket_copy copies[RCC_CORES];
    bool is_constant;     /* it is sent once, and may then serve several instances */
    bool drops_host_copy; /* once it is sent */
};

struct rcc_rocket_device {
    regcc_device base;
    struct rcc_device_node node;
    struct rcc_rocket_bo guards[RCC_CORES]; /* they also hold the cores' files */
    pthread_mutex_t placing;                /* held to make buffers, so that a copy's pieces adjoin */
    atomic_bool has_timed_out;
};

/* A piece that a job lists, and that changes hands. */
struct rcc_rocket_use {
    struct rcc_rocket_copy *copy;
    struct rcc_rocket_bo *piece;
    bool writes;
};

/* Around a job. End every use, also after a failure. */
regcc_status rcc_rocket_begin_use(const struct rcc_rocket_use *use, regcc_error *error);
void rcc_rocket_end_use(const struct rcc_rocket_use *use);

/* For struct rcc_backend. A transfer may run beside jobs and other transfers that touch none of its lines. */
regcc_status rcc_rocket_create_memory(regcc_device *device, const struct rcc_memory_request *request,
                                      struct rcc_memory **out_memory, regcc_error *error);
void rcc_rocket_destroy_memory(regcc_device *device, struct rcc_memory *base);
uint32_t rcc_rocket_address(const struct rcc_memory *base, uint32_t core, uint32_t offset);
regcc_status rcc_rocket_transfer(regcc_device *device, struct rcc_memory *base,
                                 const struct rcc_transfer *transfer, regcc_error *error);
