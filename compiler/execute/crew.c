/* The executor's threads. */
#include <stdatomic.h>

#include "compiler/execute/executor.h"
#include "ir/base/threads.h"

enum { MOST_HELPERS = 15, HANDFULS_EACH = 8 };

/* The caller works too, and waits only for helpers that have joined in: on a busy machine one that is not
 * given a CPU holds nothing up. */
struct rcc_crew {
    pthread_mutex_t lock;
    pthread_cond_t has_work, is_done;
    pthread_t helpers[MOST_HELPERS];
    int helper_count, working;
    bool is_dismissed;
    void (*work)(void *user, int64_t i);
    void *user;
    int64_t count;
    _Atomic int64_t next;
};

static void take_items(struct rcc_crew *crew)
{
    int64_t handful = 1 + crew->count / (HANDFULS_EACH * (crew->helper_count + 1));
    for (int64_t first; (first = atomic_fetch_add(&crew->next, handful)) < crew->count;)
        for (int64_t i = first; i < rcc_min(first + handful, crew->count); i++)
            crew->work(crew->user, i);
}

static void *help(void *argument)
{
    struct rcc_crew *crew = argument;
    pthread_mutex_lock(&crew->lock);
    while (!crew->is_dismissed) {
        if (crew->next >= crew->count) {
            pthread_cond_wait(&crew->has_work, &crew->lock);
            continue;
        }
        crew->working++;
        pthread_mutex_unlock(&crew->lock);
        take_items(crew);
        pthread_mutex_lock(&crew->lock);
        if (!--crew->working)
            pthread_cond_signal(&crew->is_done);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

static void dismiss(void *object)
{
    struct rcc_crew *crew = object;
    pthread_mutex_lock(&crew->lock);
    crew->is_dismissed = true;
    pthread_cond_broadcast(&crew->has_work);
    pthread_mutex_unlock(&crew->lock);
    for (int i = 0; i < crew->helper_count; i++)
        pthread_join(crew->helpers[i], NULL);
}

static struct rcc_crew *hire(struct rcc_arena *arena)
{
    struct rcc_crew *crew = RCC_NEW(arena, struct rcc_crew);
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->has_work, NULL);
    pthread_cond_init(&crew->is_done, NULL);
    rcc_defer(arena, dismiss, crew);
    int64_t wanted = rcc_min(rcc_usable_cpus() - 1, MOST_HELPERS);
    while (crew->helper_count < wanted && rcc_start_thread(&crew->helpers[crew->helper_count], help, crew))
        crew->helper_count++;
    return crew;
}

void rcc_share_work(struct rcc_executor *executor, int64_t count, void (*work)(void *user, int64_t i),
                    void *user)
{
    if (count == 1) {
        work(user, 0);
        return;
    }
    if (!executor->crew)
        executor->crew = hire(&executor->ctx->arena);
    struct rcc_crew *crew = executor->crew;
    pthread_mutex_lock(&crew->lock);
    crew->work = work;
    crew->user = user;
    crew->count = count;
    crew->next = 0;
    pthread_cond_broadcast(&crew->has_work);
    pthread_mutex_unlock(&crew->lock);
    take_items(crew);
    pthread_mutex_lock(&crew->lock);
    while (crew->working)
        pthread_cond_wait(&crew->is_done, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}
