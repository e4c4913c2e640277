/* The earliest stages put the same step of all independent chains together, so the host and the cores take
 * turns. List scheduling staggers the chains: each side takes next what the other most urgently needs, and a
 * job ends early if the host would otherwise idle. The stages are replaced only if that is clearly faster. */
#include <math.h>
#include <stdlib.h>

#include "compiler/plan/planner.h"
#include "ir/base/inner_ctx.h"

/* Bounds the time of a choice when very many kernels are ready. */
enum { MOST_CANDIDATES = 128 };

/* What a kernel needs of an earlier one. */
enum tie {
    IN_TURN,    /* to come first in the same lane */
    ACROSS,     /* to end, a stage before */
    HAS_STARTED /* no more: this keeps the cores from running far ahead of the host */
};

struct link {
    struct piece *piece;
    enum tie tie;
};

struct piece {
    const struct rcc_assignment *own;
    size_t id;
    bool is_host;
    double us;         /* on the host, with the share of the CPU that the syncs of its data take */
    double handing_us; /* until the other side can read what it wrote */
    RCC_VEC(struct link) needs, followers;
    double path_us;           /* of the longest chain from its start to the end of the run */
    double host_us;           /* the same, while the chain stays on the host */
    const struct piece *goal; /* the most urgent kernel of the other side that it leads to, or NULL */

    size_t unmet, stage, least_stage;
    double ready_us, start_us, end_us;
};

typedef RCC_VEC(struct piece *) piece_list;

/* One way to run the list scheduler. */
struct manner {
    double patience;   /* how long a job waits for more kernels to be ready, in submits */
    double least_gain; /* how much the host must then do beside the next job for one to end early, likewise */
};

struct pipeline {
    struct rcc_planner *p;
    struct rcc_arena *arena;
    struct piece *pieces; /* by kernel */
    piece_list all;       /* those that are not steady, by kernel */
    size_t first_stage;
    const struct manner *manner;

    piece_list order, for_host, for_cores;
    size_t stage;
    bool stage_has_job;
    double host_free_us, cores_free_us;
};

static void tie(struct pipeline *l, struct piece *earlier, struct piece *later, enum tie kind)
{
    if (!earlier->own || !later->own || earlier == later)
        return;
    RCC_PUSH(l->arena, &later->needs, (struct link){earlier, kind});
    RCC_PUSH(l->arena, &earlier->followers, (struct link){later, kind});
}

/* Two kernels on the cores may share a stage if they did, as then each block reads what its own core wrote.
 */
static enum tie tie_between(const struct piece *a, const struct piece *b)
{
    return a->is_host == b->is_host && (a->is_host || a->own->stage == b->own->stage) ? IN_TURN : ACROSS;
}

/* A wait for a later kernel is for one that will overwrite what this one reads. */
static void tie_kernel(struct pipeline *l, const struct rcc_kernel *kernel, struct piece **host_writers)
{
    struct piece *own = &l->pieces[kernel->id];
    for (size_t i = 0; i < own->own->waits.count; i++) {
        struct piece *other = &l->pieces[own->own->waits.items[i].earlier->id];
        if (other->own)
            tie(l, other < own ? other : own, other < own ? own : other, tie_between(own, other));
    }
    for (size_t i = 0; i < kernel->host.operands.count; i++) {
        const struct rcc_host_access *access = &kernel->host.operands.items[i];
        struct piece **writer = &host_writers[access->view.storage->id];
        if (access->is_written && *writer)
            tie(l, *writer, own, IN_TURN);
        *writer = access->is_written ? own : *writer;
    }
    if (!kernel->after || kernel->after->id >= kernel->id)
        return;
    struct piece *after = &l->pieces[kernel->after->id];
    for (size_t i = 0; i < after->followers.count; i++)
        if (after->followers.items[i].piece->is_host && after->followers.items[i].piece < own)
            tie(l, after->followers.items[i].piece, own, HAS_STARTED);
    tie(l, after, own, ACROSS);
}

static bool has_longer_path(const struct piece *a, const struct piece *b)
{
    return a && (!b || a->path_us > b->path_us || (a->path_us == b->path_us && a < b));
}

/* Kernels with one goal stay together, so that the other side can start on it. */
static bool is_more_urgent(const struct piece *a, const struct piece *b)
{
    return a->goal == b->goal ? has_longer_path(a, b) : has_longer_path(a->goal, b->goal);
}

static void find_urgency(struct piece *piece)
{
    for (size_t i = 0; i < piece->followers.count; i++) {
        const struct piece *next = piece->followers.items[i].piece;
        const struct piece *goal = next->is_host == piece->is_host ? next->goal : next;
        if (piece->followers.items[i].tie == HAS_STARTED)
            continue;
        piece->path_us = fmax(piece->path_us, next->path_us);
        piece->host_us = fmax(piece->host_us, next->host_us);
        piece->goal = has_longer_path(goal, piece->goal) ? goal : piece->goal;
    }
    piece->path_us += piece->us;
    piece->host_us = piece->is_host ? piece->host_us + piece->us : 0;
}

static double met_at_us(const struct piece *piece, const struct piece *earlier, enum tie kind)
{
    if (kind != ACROSS)
        return kind == HAS_STARTED ? earlier->start_us : 0;
    return earlier->end_us + (earlier->is_host != piece->is_host ? earlier->handing_us : 0);
}

static void release(struct pipeline *l, const struct piece *piece, bool across)
{
    for (size_t i = 0; i < piece->followers.count; i++) {
        const struct link *link = &piece->followers.items[i];
        struct piece *next = link->piece;
        if ((link->tie == ACROSS) != across)
            continue;
        next->ready_us = fmax(next->ready_us, met_at_us(next, piece, link->tie));
        next->least_stage =
            next->least_stage > piece->stage + across ? next->least_stage : piece->stage + across;
        if (!--next->unmet)
            RCC_PUSH(l->arena, next->is_host ? &l->for_host : &l->for_cores, next);
    }
}

static size_t first_candidate(const piece_list *ready)
{
    return ready->count > MOST_CANDIDATES ? ready->count - MOST_CANDIDATES : 0;
}

static double earliest_us(const piece_list *ready, double free_us)
{
    double us = INFINITY;
    for (size_t i = first_candidate(ready); i < ready->count; i++)
        us = fmin(us, ready->items[i]->ready_us);
    return fmax(us, free_us);
}

/* Of the kernels that are ready by some time. */
struct choice {
    struct piece **best; /* NULL if there are none */
    double total_us;
    size_t least_stage; /* for all of them */
};

/* Leaves out those whose weights are not in `home`, unless that is 0. */
static struct choice choose(const piece_list *ready, double by_us, unsigned home)
{
    struct choice choice = {0};
    for (size_t i = first_candidate(ready); i < ready->count; i++) {
        const struct piece *piece = ready->items[i];
        if (piece->ready_us > by_us || (home && piece->own->weights_home & ~home))
            continue;
        choice.total_us += piece->us;
        choice.least_stage =
            choice.least_stage > piece->least_stage ? choice.least_stage : piece->least_stage;
        if (!choice.best || is_more_urgent(piece, *choice.best))
            choice.best = &ready->items[i];
    }
    return choice;
}

static struct piece *take(struct pipeline *l, piece_list *ready, struct piece **chosen)
{
    struct piece *piece = *chosen;
    *chosen = ready->items[--ready->count];
    piece->stage = l->stage;
    RCC_PUSH(l->arena, &l->order, piece);
    return piece;
}

static void reach_stage(struct pipeline *l, size_t stage)
{
    l->stage_has_job &= stage <= l->stage;
    l->stage = stage > l->stage ? stage : l->stage;
}

static void run_on_host(struct pipeline *l, struct piece **chosen, double start_us)
{
    reach_stage(l, (*chosen)->least_stage);
    struct piece *piece = take(l, &l->for_host, chosen);
    piece->start_us = start_us;
    l->host_free_us = piece->end_us = start_us + piece->us;
    release(l, piece, false);
    release(l, piece, true);
}

static double add_to_cores(const struct piece *piece, double core_us[RCC_CORES])
{
    for (int b = 0; b < piece->own->block_count; b++)
        core_us[piece->own->cores[b]] += piece->us;
    return fmax(core_us[0], fmax(core_us[1], core_us[2]));
}

/* The host's work that needs no more of the cores than this kernel and earlier ones. */
static double unlocked_us(const struct pipeline *l, const struct piece *piece)
{
    double us = 0;
    for (size_t i = 0; i < piece->followers.count; i++) {
        const struct piece *next = piece->followers.items[i].piece;
        bool is_last = next->is_host && next->needs.count <= MOST_CANDIDATES;
        for (size_t n = 0; is_last && n < next->needs.count; n++)
            is_last = next->needs.items[n].piece->is_host || next->needs.items[n].piece->stage <= l->stage;
        us += is_last ? next->host_us : 0;
    }
    return us;
}

/* One job for each core. */
static void run_on_cores(struct pipeline *l, double start_us)
{
    double submit_us = l->p->search->machine.submit_us, by_us = start_us + l->manner->patience * submit_us;
    double core_us[RCC_CORES] = {0}, us = 0, waiting_us = 0;
    double host_free_us = l->host_free_us + choose(&l->for_host, by_us, 0).total_us;
    struct choice choice = choose(&l->for_cores, by_us, 0);
    reach_stage(l, l->stage + l->stage_has_job);
    reach_stage(l, choice.least_stage);
    size_t first = l->order.count;
    unsigned home = 0;
    for (; choice.best && (*choice.best)->least_stage <= l->stage;
         choice = choose(&l->for_cores, by_us, home)) {
        bool host_would_idle = start_us + submit_us + us + (*choice.best)->us > host_free_us;
        if (host_would_idle && fmin(waiting_us, choice.total_us) > l->manner->least_gain * submit_us)
            break;
        struct piece *piece = take(l, &l->for_cores, choice.best);
        start_us = fmax(start_us, piece->ready_us);
        us = add_to_cores(piece, core_us);
        home |= piece->own->weights_home;
        waiting_us += unlocked_us(l, piece);
        release(l, piece, false);
    }
    l->stage_has_job = true;
    l->cores_free_us = start_us + submit_us + us;
    for (size_t i = first; i < l->order.count; i++) {
        l->order.items[i]->end_us = l->cores_free_us;
        release(l, l->order.items[i], true);
    }
}

/* Leaves: l->order, by rising stage. */
static void list_schedule(struct pipeline *l)
{
    l->order = (piece_list){0};
    l->stage = l->first_stage;
    l->stage_has_job = false;
    l->host_free_us = l->cores_free_us = 0;
    for (size_t i = l->all.count; i-- > 0;) {
        struct piece *piece = l->all.items[i];
        piece->unmet = piece->needs.count;
        piece->stage = SIZE_MAX;
        piece->least_stage = 0;
        piece->ready_us = 0;
        if (!piece->unmet)
            RCC_PUSH(l->arena, piece->is_host ? &l->for_host : &l->for_cores, piece);
    }
    while (l->order.count < l->all.count) {
        double host_us = earliest_us(&l->for_host, l->host_free_us),
               cores_us = earliest_us(&l->for_cores, l->cores_free_us);
        struct piece **step = choose(&l->for_host, host_us, 0).best;
        double patience_us = l->manner->patience * l->p->search->machine.submit_us;
        if (step && (host_us <= cores_us || host_us + (*step)->us <= cores_us + patience_us))
            run_on_host(l, step, host_us);
        else
            run_on_cores(l, cores_us);
    }
}

static double needs_met_us(const struct piece *piece)
{
    double us = 0;
    for (size_t i = 0; i < piece->needs.count; i++)
        if (piece->needs.items[i].piece->stage < piece->stage)
            us = fmax(us, met_at_us(piece, piece->needs.items[i].piece, piece->needs.items[i].tie));
    return us;
}

/* Times l->order as lanes would run it, with a thread free for each sync, and no limit from the DRAM. */
static double estimate_us(const struct pipeline *l)
{
    double host_us = 0, cores_us = 0;
    for (size_t first = 0, end = 0; first < l->order.count; first = end) {
        double core_us[RCC_CORES] = {0}, start_us = cores_us, us = 0;
        for (; end < l->order.count && l->order.items[end]->stage == l->order.items[first]->stage; end++) {
            struct piece *piece = l->order.items[end];
            if (piece->is_host) {
                piece->start_us = fmax(host_us, needs_met_us(piece));
                host_us = piece->end_us = piece->start_us + piece->us;
            } else {
                start_us = fmax(start_us, needs_met_us(piece));
                us = l->p->search->machine.submit_us + add_to_cores(piece, core_us);
            }
        }
        cores_us = start_us + us;
        for (size_t i = first; i < end; i++)
            if (!l->order.items[i]->is_host) {
                l->order.items[i]->start_us = start_us;
                l->order.items[i]->end_us = cores_us;
            }
    }
    return fmax(host_us, cores_us);
}

static int by_stage(const void *left, const void *right)
{
    const struct piece *a = *(struct piece *const *)left, *b = *(struct piece *const *)right;
    return a->stage != b->stage ? (a->stage > b->stage) - (a->stage < b->stage) : (a > b) - (a < b);
}

static void order_as_staged(struct pipeline *l)
{
    l->order = (piece_list){0};
    for (size_t i = 0; i < l->all.count; i++) {
        l->all.items[i]->stage = l->all.items[i]->own->stage;
        RCC_PUSH(l->arena, &l->order, l->all.items[i]);
    }
    qsort(l->order.items, l->order.count, sizeof(struct piece *), by_stage);
}

/* A kernel lingers until the last stage of the other side that would start well before it ends. */
static void adopt_order(struct pipeline *l)
{
    size_t next[2] = {0}, reached[2] = {0};
    for (size_t i = 0; i < l->order.count; i++) {
        const struct piece *piece = l->order.items[i];
        size_t *at = &next[piece->is_host], *stage = &reached[piece->is_host];
        for (; *at < l->order.count; ++*at) {
            const struct piece *other = l->order.items[*at];
            if (other->is_host == piece->is_host)
                continue;
            if (other->start_us + l->p->search->machine.handoff_us >= piece->end_us)
                break;
            *stage = other->stage;
        }
        struct rcc_assignment *own = &l->p->assignments[piece->id];
        own->stage = piece->stage;
        own->turn = i;
        own->lingers = *stage > piece->stage ? *stage - piece->stage : 0;
    }
    while (l->p->entry->stages.count <= l->order.items[l->order.count - 1]->stage)
        RCC_PUSH(&l->p->ctx->arena, &l->p->entry->stages, (struct rcc_stage){0});
    l->p->entry->stages.count = l->order.items[l->order.count - 1]->stage + 1;
}

static double handing_us(const struct rcc_machine *machine, const struct rcc_kernel *kernel)
{
    double bytes = 0;
    bool is_written;
    const struct rcc_view *view;
    for (size_t v = 0; (view = rcc_kernel_view(kernel, v, &is_written)); v++)
        if (is_written)
            bytes += (double)rcc_shape_elements(&view->shape) * rcc_dtypes[view->storage->dtype].size;
    return machine->handoff_us / 2 + rcc_sync_us(machine, bytes);
}

static void charge_sync(const struct rcc_machine *machine, struct piece *piece)
{
    piece->us += piece->own->us;
    for (size_t i = 0; i < piece->followers.count; i++) {
        const struct link *link = &piece->followers.items[i];
        if (link->tie == ACROSS && link->piece->is_host != piece->is_host) {
            (piece->is_host ? piece : link->piece)->us += piece->handing_us / machine->host_threads;
            return;
        }
    }
}

static void tie_kernels(struct pipeline *l)
{
    const struct rcc_program *program = l->p->program;
    l->pieces = RCC_NEW_ARRAY(l->arena, struct piece, program->kernels.count);
    for (size_t i = 0; i < program->kernels.count; i++) {
        if (program->kernels.items[i]->is_removed || l->p->assignments[i].is_steady)
            continue;
        l->pieces[i] = (struct piece){&l->p->assignments[i], i,
                                      .is_host = program->kernels.items[i]->kind == RCC_KIND_HOST};
        l->pieces[i].handing_us = handing_us(&l->p->search->machine, program->kernels.items[i]);
        RCC_PUSH(l->arena, &l->all, &l->pieces[i]);
    }
    struct piece **host_writers = RCC_NEW_ARRAY(l->arena, struct piece *, program->storages.count);
    for (size_t i = 0; i < l->all.count; i++)
        tie_kernel(l, program->kernels.items[l->all.items[i]->id], host_writers);
    for (size_t i = 0; i < l->all.count; i++)
        charge_sync(&l->p->search->machine, l->all.items[i]);
    for (size_t i = l->all.count; i-- > 0;)
        find_urgency(l->all.items[i]);
}

/* More stages are slower where they are barriers, so a manner must gain 2% on the earliest stages. */
static void find_best_order(struct pipeline *l)
{
    static const struct manner manners[] = {{1, 6}, {1, 1}, {0, 1}};
    const struct manner *best = NULL;
    order_as_staged(l);
    double best_us = 0.98 * estimate_us(l);
    for (l->manner = manners; l->manner < manners + RCC_COUNT(manners); l->manner++) {
        list_schedule(l);
        double us = estimate_us(l);
        if (us < best_us) {
            best_us = us;
            best = l->manner;
        }
    }
    l->manner = best;
    (best ? list_schedule : order_as_staged)(l);
    estimate_us(l);
}

void rcc_plan_pipeline(struct rcc_planner *p)
{
    if (!p->search->optimise || p->search->machine.has_core_copies)
        return;
    struct pipeline l = {p, &rcc_new_inner_ctx(&p->ctx->arena)->arena,
                         .first_stage = rcc_count_steady_stages(p)};
    tie_kernels(&l);
    if (l.all.count) {
        find_best_order(&l);
        adopt_order(&l);
    }
    rcc_arena_free(l.arena);
}
