/* A few persistent threads that share loops with their caller. */
#pragma once

#include <stdint.h>

enum { RCC_MAX_HOST_THREADS = 4 };

struct rcc_pool;

/* `threads` counts the caller; 0 asks for one for each big CPU. There are at most RCC_MAX_HOST_THREADS.
 * The new threads block every signal. NULL if memory or threads run out. */
struct rcc_pool *rcc_pool_create(int threads);
void rcc_pool_destroy(struct rcc_pool *pool);

/* Here and below, a NULL pool is the caller alone. */
int rcc_pool_threads(const struct rcc_pool *pool);

/* `thread` is below rcc_pool_threads, and differs between calls that overlap in time. */
typedef void rcc_pool_work(void *context, int64_t index, int thread);

/* Calls `work` once for each index in [0, count), and returns when all are done. One caller at a time. */
void rcc_pool_for(struct rcc_pool *pool, int64_t count, rcc_pool_work *work, void *context);
