/* Threads that share the pieces of one large task. */
#pragma once

#include <stdbool.h>

struct rcc_sim_pool;

/* `threads` counts the caller; 0 is one for each usable CPU. NULL when memory runs out. */
struct rcc_sim_pool *rcc_sim_pool_create(int threads);
void rcc_sim_pool_destroy(struct rcc_sim_pool *pool);

/* Calls work(context, i) for each i below `count`, in any order. The caller does it all when the job is not
 * `large`, or when the pool is serving another core. */
void rcc_sim_pool_run(struct rcc_sim_pool *pool, bool large, int count, void (*work)(const void *, int),
                      const void *context);
