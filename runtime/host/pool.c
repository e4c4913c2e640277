#include "runtime/host/pool.h"

#include <stdlib.h>

#include "ir/base/numbers.h"
#include "runtime/host/big_cpus.h"

struct worker {
    struct rcc_pool *pool;
    pthread_t id;
    int number;
};

struct rcc_pool {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    struct worker workers[RCC_MAX_HOST_THREADS]; /* the first is the caller's place */
    int threads;
    bool is_closing;
    rcc_pool_work *work;
    void *context;
    int64_t count, taken, done;
};

/* Threads take one index at a time, so that a slow or late core holds up no more than it has begun. */
static void drain(struct rcc_pool *pool, int thread)
{
    while (pool->taken < pool->count) {
        int64_t index = pool->taken++;
        pthread_mutex_unlock(&pool->lock);
        pool->work(pool->context, index, thread);
        pthread_mutex_lock(&pool->lock);
        if (++pool->done == pool->count)
            pthread_cond_signal(&pool->finished);
    }
}

static void *serve(void *argument)
{
    struct worker *worker = argument;
    struct rcc_pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_closing) {
        if (pool->taken < pool->count)
            drain(pool, worker->number);
        else
            pthread_cond_wait(&pool->posted, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct rcc_pool *rcc_pool_create(int threads)
{
    struct rcc_pool *pool = malloc(sizeof *pool);
    if (!pool)
        return NULL;
    *pool = (struct rcc_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .posted = PTHREAD_COND_INITIALIZER,
                              .finished = PTHREAD_COND_INITIALIZER,
                              .threads = 1};
    cpu_set_t cpus = threads == 1 ? (cpu_set_t){0} : rcc_big_cpus();
    threads = (int)rcc_min(threads > 0 ? threads : CPU_COUNT(&cpus), RCC_MAX_HOST_THREADS);
    /* A caller that asks for more threads than there are big CPUs wants the small ones too. */
    if (threads > CPU_COUNT(&cpus))
        CPU_ZERO(&cpus);
    for (; pool->threads < threads; pool->threads++) {
        struct worker *worker = &pool->workers[pool->threads];
        *worker = (struct worker){.pool = pool, .number = pool->threads};
        if (!rcc_start_thread_on(&cpus, &worker->id, serve, worker)) {
            rcc_pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void rcc_pool_destroy(struct rcc_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->is_closing = true;
    pthread_cond_broadcast(&pool->posted);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 1; i < pool->threads; i++)
        pthread_join(pool->workers[i].id, NULL);
    pthread_cond_destroy(&pool->posted);
    pthread_cond_destroy(&pool->finished);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

int rcc_pool_threads(const struct rcc_pool *pool)
{
    return pool ? pool->threads : 1;
}

void rcc_pool_for(struct rcc_pool *pool, int64_t count, rcc_pool_work *work, void *context)
{
    if (rcc_pool_threads(pool) == 1 || count <= 1) {
        for (int64_t i = 0; i < count; i++)
            work(context, i, 0);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->work = work;
    pool->context = context;
    pool->count = count;
    pool->taken = pool->done = 0;
    pthread_cond_broadcast(&pool->posted);
    drain(pool, 0);
    while (pool->done < count)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
