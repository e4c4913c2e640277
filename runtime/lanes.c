#include "runtime/lanes.h"

#include <stdlib.h>

#include "runtime/host/big_cpus.h"

enum { NO_LANE = RCC_LANES };

struct lane {
    struct rcc_lanes *all;
    pthread_t thread;
    pthread_cond_t posted;
    bool has_thread, is_busy;
    uint32_t next, ended; /* the index of its first item that has not ended, and how many have */
};

struct rcc_lanes {
    struct rcc_lane_calls calls;
    pthread_mutex_t lock; /* of all below */
    struct lane lanes[RCC_LANES];
    const struct rcc_order *order;
    uint32_t end;
    bool has_failed, has_filled_wait, is_closing;
};

static void seek(struct rcc_lanes *all, uint32_t lane, uint32_t index)
{
    while (index < all->order->count && all->order->items[index].lane != lane)
        index++;
    all->lanes[lane].next = index;
}

static bool has_work(const struct rcc_lanes *all, uint32_t lane)
{
    return !all->has_failed && all->lanes[lane].next < all->end;
}

/* A bit for each lane that the next item of `lane` still waits for. */
static uint32_t awaited_by(const struct rcc_lanes *all, uint32_t lane)
{
    const struct rcc_item *item = &all->order->items[all->lanes[lane].next];
    uint32_t awaited = 0;
    for (uint32_t other = 0; other < RCC_LANES; other++)
        awaited |= (uint32_t)(all->lanes[other].ended < item->after[other]) << other;
    return awaited;
}

static uint32_t ready_lanes(const struct rcc_lanes *all)
{
    uint32_t ready = 0;
    for (uint32_t lane = 0; lane < RCC_LANES; lane++)
        ready |= (uint32_t)(has_work(all, lane) && !all->lanes[lane].is_busy && !awaited_by(all, lane))
                 << lane;
    return ready;
}

static bool is_over(const struct rcc_lanes *all)
{
    for (uint32_t lane = 0; lane < RCC_LANES; lane++)
        if (all->lanes[lane].is_busy || has_work(all, lane))
            return false;
    return true;
}

static void wake(struct rcc_lanes *all)
{
    uint32_t ready = is_over(all) ? 1U << RCC_HOST : ready_lanes(all);
    for (uint32_t lane = 0; lane < RCC_LANES; lane++)
        if (ready >> lane & 1)
            pthread_cond_signal(&all->lanes[all->lanes[lane].has_thread ? lane : RCC_HOST].posted);
}

/* The others are woken only once this lane is taken, so that its own thread sleeps on. */
static void perform_next(struct rcc_lanes *all, uint32_t number)
{
    struct lane *lane = &all->lanes[number];
    uint32_t index = lane->next;
    lane->is_busy = true;
    wake(all);
    pthread_mutex_unlock(&all->lock);
    bool succeeded = all->calls.perform(all->calls.context, index);
    pthread_mutex_lock(&all->lock);
    all->has_failed |= !succeeded;
    lane->is_busy = false;
    lane->ended++;
    seek(all, number, index + 1);
}

static void wait_for_post(struct rcc_lanes *all, uint32_t lane)
{
    wake(all);
    pthread_cond_wait(&all->lanes[lane].posted, &all->lock);
}

static void *serve(void *argument)
{
    struct lane *lane = argument;
    struct rcc_lanes *all = lane->all;
    uint32_t number = (uint32_t)(lane - all->lanes);
    pthread_mutex_lock(&all->lock);
    while (!all->is_closing) {
        if (ready_lanes(all) >> number & 1)
            perform_next(all, number);
        else
            wait_for_post(all, number);
    }
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

static void fill_wait(struct rcc_lanes *all)
{
    all->has_filled_wait = true;
    wake(all);
    pthread_mutex_unlock(&all->lock);
    bool succeeded = all->calls.fill_wait(all->calls.context);
    pthread_mutex_lock(&all->lock);
    all->has_failed |= !succeeded;
}

/* The caller takes a core's item if it would otherwise sleep until that one has ended. This saves waking the
 * lane's thread, and then being woken by it. */
static uint32_t lane_for_caller(const struct rcc_lanes *all, uint32_t ready)
{
    if (ready && all->calls.choose)
        return all->calls.choose(all->calls.context, ready);
    if (ready >> RCC_HOST & 1)
        return RCC_HOST;
    uint32_t needed = has_work(all, RCC_HOST) ? awaited_by(all, RCC_HOST) : ready;
    for (uint32_t lane = 0; lane < RCC_CORES; lane++)
        if (ready >> lane & 1 && (needed >> lane & 1 || !all->lanes[lane].has_thread))
            return lane;
    return NO_LANE;
}

bool rcc_lanes_run_to(struct rcc_lanes *all, uint32_t end)
{
    pthread_mutex_lock(&all->lock);
    all->end = end;
    while (!is_over(all)) {
        uint32_t ready = ready_lanes(all);
        if (!(ready >> RCC_HOST & 1) && !all->has_filled_wait) {
            fill_wait(all);
            continue;
        }
        uint32_t lane = lane_for_caller(all, ready);
        if (lane == NO_LANE)
            wait_for_post(all, RCC_HOST);
        else
            perform_next(all, lane);
    }
    all->end = 0;
    bool succeeded = !all->has_failed;
    pthread_mutex_unlock(&all->lock);
    return succeeded;
}

void rcc_lanes_begin(struct rcc_lanes *all, const struct rcc_order *order, uint32_t first)
{
    pthread_mutex_lock(&all->lock);
    all->order = order;
    all->has_failed = false;
    all->has_filled_wait = !all->calls.fill_wait;
    for (uint32_t lane = 0; lane < RCC_LANES; lane++) {
        all->lanes[lane].ended = 0;
        seek(all, lane, first);
    }
    for (uint32_t i = 0; i < first; i++)
        all->lanes[order->items[i].lane].ended++;
    pthread_mutex_unlock(&all->lock);
}

struct rcc_lanes *rcc_lanes_create(uint32_t threaded, const struct rcc_lane_calls *calls)
{
    struct rcc_lanes *all = malloc(sizeof *all);
    if (!all)
        return NULL;
    *all = (struct rcc_lanes){.calls = *calls, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (uint32_t lane = 0; lane < RCC_LANES; lane++)
        all->lanes[lane] = (struct lane){.all = all, .posted = PTHREAD_COND_INITIALIZER};
    cpu_set_t cpus = threaded ? rcc_big_cpus() : (cpu_set_t){0};
    for (uint32_t core = 0; core < RCC_CORES; core++) {
        struct lane *lane = &all->lanes[core];
        if (!(threaded >> core & 1))
            continue;
        lane->has_thread = rcc_start_thread_on(&cpus, &lane->thread, serve, lane);
        if (!lane->has_thread) {
            rcc_lanes_destroy(all);
            return NULL;
        }
    }
    return all;
}

void rcc_lanes_destroy(struct rcc_lanes *all)
{
    if (!all)
        return;
    pthread_mutex_lock(&all->lock);
    all->is_closing = true;
    pthread_mutex_unlock(&all->lock);
    for (struct lane *lane = all->lanes; lane < all->lanes + RCC_LANES; lane++) {
        pthread_cond_signal(&lane->posted);
        if (lane->has_thread)
            pthread_join(lane->thread, NULL);
    }
    for (struct lane *lane = all->lanes; lane < all->lanes + RCC_LANES; lane++)
        pthread_cond_destroy(&lane->posted);
    pthread_mutex_destroy(&all->lock);
    free(all);
}
