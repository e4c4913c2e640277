#include "runtime/sim/pool.h"

#include <stdlib.h>

#include "ir/base/numbers.h"
#include "ir/base/threads.h"

enum { MAX_THREADS = 64 };

struct batch {
    void (*work)(const void *, int);
    const void *context;
    int count, taken, finished;
};

struct rcc_sim_pool {
    pthread_mutex_t lock;
    pthread_cond_t offered, finished;
    struct batch *batch;
    bool closing;
    int wanted, started; /* threads besides the caller */
    pthread_t threads[MAX_THREADS];
};

struct rcc_sim_pool *rcc_sim_pool_create(int threads)
{
    struct rcc_sim_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->offered, NULL);
    pthread_cond_init(&pool->finished, NULL);
    pool->wanted = (int)rcc_min(threads > 0 ? threads : rcc_usable_cpus(), MAX_THREADS) - 1;
    return pool;
}

void rcc_sim_pool_destroy(struct rcc_sim_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->offered);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->finished);
    pthread_cond_destroy(&pool->offered);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* Called and left with the lock held. */
static void take_pieces(struct rcc_sim_pool *pool)
{
    while (pool->batch && pool->batch->taken < pool->batch->count) {
        struct batch *batch = pool->batch;
        int piece = batch->taken++;
        pthread_mutex_unlock(&pool->lock);
        batch->work(batch->context, piece);
        pthread_mutex_lock(&pool->lock);
        if (++batch->finished == batch->count)
            pthread_cond_signal(&pool->finished);
    }
}

static void *serve(void *argument)
{
    struct rcc_sim_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        take_pieces(pool);
        if (!pool->closing)
            pthread_cond_wait(&pool->offered, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* If some cannot start, the rest do the work. */
static void start_threads(struct rcc_sim_pool *pool)
{
    while (pool->started < pool->wanted && rcc_start_thread(&pool->threads[pool->started], serve, pool))
        pool->started++;
    pool->wanted = pool->started;
}

static bool share(struct rcc_sim_pool *pool, struct batch *batch)
{
    pthread_mutex_lock(&pool->lock);
    bool available = pool->wanted > 0 && !pool->batch;
    if (available) {
        start_threads(pool);
        pool->batch = batch;
        pthread_cond_broadcast(&pool->offered);
        take_pieces(pool);
        while (batch->finished < batch->count)
            pthread_cond_wait(&pool->finished, &pool->lock);
        pool->batch = NULL;
    }
    pthread_mutex_unlock(&pool->lock);
    return available;
}

void rcc_sim_pool_run(struct rcc_sim_pool *pool, bool large, int count, void (*work)(const void *, int),
                      const void *context)
{
    struct batch batch = {work, context, count, 0, 0};
    if (large && count > 1 && share(pool, &batch))
        return;
    for (int piece = 0; piece < count; piece++)
        work(context, piece);
}
