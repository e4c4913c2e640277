/* Time goes from one event to the next. In between, all that is running slows alike if together it asks more
 * of the DRAM than there is, and a sync on a core's thread takes a CPU from the host's step. */
#include "compiler/cost/simulate.h"

#include <math.h>
#include <string.h>

/* Bounds the time of a choice when very many transfers are ready. */
enum { MOST_CANDIDATES = 64 };

enum { HOST_LANE = 1 << RCC_HOST, CORE_LANES = HOST_LANE - 1 };

/* Bits for the lanes that sync when they have nothing else to do, and for those that do so first. */
struct policy {
    unsigned willing, eager;
};

typedef RCC_VEC(uint32_t) index_list;

struct lane {
    index_list own; /* its jobs or steps */
    size_t next;
    struct rcc_booking *running;
    double waking_us, left_us, free_since;
};

struct run {
    const struct rcc_machine *machine;
    const struct rcc_activity *activities;
    size_t count, steady_count;
    index_list *followers;
    struct policy policy;

    struct lane lanes[RCC_LANES];
    uint32_t *unmet, *ready_transfers;
    size_t ready_count, booked, ended;
    struct rcc_booking *bookings;
    double now;
};

static bool is_transfer(const struct run *r, uint32_t index)
{
    return r->activities[index].item.kind == RCC_ITEM_TRANSFERS;
}

static void meet_need(struct run *r, uint32_t index)
{
    if (!--r->unmet[index] && is_transfer(r, index))
        r->ready_transfers[r->ready_count++] = index;
}

static void open_activities(struct run *r, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        meet_need(r, (uint32_t)i);
}

/* A stage's handoff is two wakings: of the thread that submits, and of the caller. */
static double waking_us(const struct run *r, const struct lane *lane)
{
    return lane->free_since < r->now ? r->machine->handoff_us / 2 : 0;
}

static void book(struct run *r, uint32_t lane_index, uint32_t index)
{
    struct lane *lane = &r->lanes[lane_index];
    lane->waking_us = waking_us(r, lane);
    lane->left_us = r->activities[index].us;
    lane->running = &r->bookings[r->booked++];
    *lane->running = (struct rcc_booking){index, lane_index, {.start_us = r->now + lane->waking_us}};
}

/* Books the earliest ready transfer that the lane must do, or may do and that is due by `last_stage`. */
static bool book_transfer(struct run *r, uint32_t lane, bool takes_any, uint32_t last_stage)
{
    uint32_t *best = NULL, *end = r->ready_transfers + r->ready_count;
    for (uint32_t *at = r->ready_transfers; at < end && at - r->ready_transfers < MOST_CANDIDATES; at++) {
        const struct rcc_item *item = &r->activities[*at].item;
        if (item->lane == lane) {
            best = at;
            break;
        }
        if (takes_any && item->lane == RCC_ANY_LANE && item->stage <= last_stage && (!best || *at < *best))
            best = at;
    }
    if (!best)
        return false;
    book(r, lane, *best);
    memmove(best, best + 1, (size_t)(end - best - 1) * sizeof *best);
    r->ready_count--;
    return true;
}

static bool has_own_work(const struct run *r, const struct lane *lane)
{
    return lane->next < lane->own.count && !r->unmet[lane->own.items[lane->next]];
}

/* Lanes with nothing else to do get the transfers first, and of those the ones that are awake. */
static void book_free_lanes(struct run *r)
{
    for (int asleep = 0; asleep < 2; asleep++)
        for (uint32_t i = RCC_LANES; i-- > 0;)
            if (!r->lanes[i].running && !has_own_work(r, &r->lanes[i]) &&
                (r->lanes[i].free_since < r->now) == asleep)
                book_transfer(r, i, r->policy.willing >> i & 1, UINT32_MAX);
    for (uint32_t i = 0; i < RCC_LANES; i++) {
        struct lane *lane = &r->lanes[i];
        if (lane->running || !has_own_work(r, lane))
            continue;
        uint32_t next = lane->own.items[lane->next];
        if (book_transfer(r, i, r->policy.eager >> i & 1, r->activities[next].item.stage + 1))
            continue;
        book(r, i, next);
        lane->next++;
    }
}

/* How many times longer than alone each lane's work takes just now. A step is taken to want every thread. */
static void find_slowdowns(const struct run *r, double slowdowns[RCC_LANES])
{
    double threads = 0, memory = 0;
    const struct rcc_activity *working[RCC_LANES] = {0};
    for (int i = 0; i < RCC_LANES; i++) {
        const struct lane *lane = &r->lanes[i];
        if (!lane->running || lane->waking_us > 0 || lane->left_us <= 0)
            continue;
        working[i] = &r->activities[lane->running->activity];
        threads += working[i]->item.kind == RCC_ITEM_STEP ? r->machine->host_threads
                                                          : working[i]->item.kind == RCC_ITEM_TRANSFERS;
    }
    for (int i = 0; i < RCC_LANES; i++) {
        bool needs_cpu = working[i] && working[i]->item.kind != RCC_ITEM_JOB;
        slowdowns[i] = needs_cpu ? fmax(1, threads / r->machine->host_threads) : 1;
        memory += working[i] ? working[i]->memory_us / (working[i]->us * slowdowns[i]) : 0;
    }
    for (int i = 0; i < RCC_LANES; i++)
        slowdowns[i] *= working[i] ? fmax(1, memory) : 1;
}

static void end_work(struct run *r, struct lane *lane)
{
    const index_list *followers = &r->followers[lane->running->activity];
    lane->running->note.end_us = fmax(r->now, lane->running->note.start_us);
    lane->running = NULL;
    lane->free_since = r->now;
    for (size_t i = 0; i < followers->count; i++)
        meet_need(r, followers->items[i]);
    if (++r->ended == r->steady_count)
        open_activities(r, r->steady_count, r->count);
}

static void go_to_next_event(struct run *r)
{
    double slowdowns[RCC_LANES], due[RCC_LANES], us = INFINITY;
    find_slowdowns(r, slowdowns);
    for (int i = 0; i < RCC_LANES; i++) {
        const struct lane *lane = &r->lanes[i];
        due[i] = !lane->running        ? INFINITY
                 : lane->waking_us > 0 ? lane->waking_us
                                       : lane->left_us * slowdowns[i];
        us = fmin(us, due[i]);
    }
    r->now += us;
    for (int i = 0; i < RCC_LANES; i++) {
        struct lane *lane = &r->lanes[i];
        if (!lane->running)
            continue;
        if (lane->waking_us > 0)
            lane->waking_us -= us;
        else if (due[i] > us)
            lane->left_us = (due[i] - us) / slowdowns[i];
        else
            end_work(r, lane);
    }
}

static struct rcc_simulation play(struct rcc_arena *arena, struct run r)
{
    r.bookings = RCC_NEW_ARRAY(arena, struct rcc_booking, r.count);
    for (int core = 0; core < RCC_CORES; core++)
        r.lanes[core].free_since = -1;
    for (size_t i = 0; i < r.count; i++)
        r.unmet[i] = (uint32_t)r.activities[i].needs.count + 1;
    open_activities(&r, 0, r.steady_count ? r.steady_count : r.count);
    while (r.ended < r.count) {
        book_free_lanes(&r);
        go_to_next_event(&r);
    }
    return (struct rcc_simulation){r.bookings, r.now + waking_us(&r, &r.lanes[RCC_HOST])};
}

struct rcc_simulation rcc_simulate(struct rcc_arena *arena, const struct rcc_machine *machine,
                                   const struct rcc_activity *activities, size_t count, size_t steady_count)
{
    struct run r = {machine,
                    activities,
                    count,
                    steady_count,
                    .followers = RCC_NEW_ARRAY(arena, index_list, count),
                    .unmet = RCC_NEW_ARRAY(arena, uint32_t, count),
                    .ready_transfers = RCC_NEW_ARRAY(arena, uint32_t, count)};
    unsigned used = HOST_LANE; /* a core with no job has no thread */
    for (uint32_t i = 0; i < count; i++) {
        for (size_t n = 0; n < activities[i].needs.count; n++)
            RCC_PUSH(arena, &r.followers[activities[i].needs.items[n]], i);
        if (is_transfer(&r, i))
            continue;
        RCC_PUSH(arena, &r.lanes[activities[i].item.lane].own, i);
        used |= 1U << activities[i].item.lane;
    }
    const struct policy policies[] = {
        {HOST_LANE, HOST_LANE}, {used, HOST_LANE}, {used, used & CORE_LANES}, {used, used}};
    struct rcc_simulation best = {.us = INFINITY};
    for (size_t i = 0; i < RCC_COUNT(policies); i++) {
        r.policy = policies[i];
        struct rcc_simulation tried = play(arena, r);
        best = tried.us < best.us ? tried : best;
    }
    return best;
}
