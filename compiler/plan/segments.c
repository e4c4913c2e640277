/* Shares the kernels on maps among the cores. A segment is a series of them with one split and no barrier:
 * each core computes all that its later kernels read, so neighbours both compute a halo. That is right only
 * in a map that no kernel outside the segment uses, of which each core can have a band of its own. A dynamic
 * program over the kernels in order finds the cheapest cuts into segments. */
#include <math.h>
#include <stdlib.h>

#include "compiler/plan/map_shares.h"
#include "compiler/plan/map_uses.h"
#include "ir/base/inner_ctx.h"

enum { LONGEST_SEGMENT = 48 };

/* How the results that nothing in a segment reads are cut; the other cuts follow from those. */
static const struct way {
    enum rcc_split split;
    int64_t surfaces; /* a cut through channels is at a multiple of these, to suit earlier filter groups */
    int64_t lean;     /* lines that the middle core, which has two halos, leaves to the others */
} ways[] = {{RCC_SPLIT_NONE, 1, 0}, {RCC_SPLIT_BATCHES, 1, 0}, {RCC_SPLIT_ROWS, 1, 0}, {RCC_SPLIT_ROWS, 1, 1},
            {RCC_SPLIT_ROWS, 1, 2}, {RCC_SPLIT_COLS, 2, 0},    {RCC_SPLIT_COLS, 4, 0}};

/* The cheapest plan up to a kernel that ends a segment with some split. */
struct ending {
    double us;
    size_t start;
    const struct way *way;
    enum rcc_split before;
};

struct member {
    struct rcc_kernel *kernel;
    struct rcc_map_layer *layer;
    struct rcc_share all;
    size_t earliest_start; /* what it reads from the host or a matmul is not ready before this member */
    struct ending endings[RCC_SPLIT_COUNT];
};

/* What each core reads of a map, along the split, in the kernels that a walk has passed. */
struct needs {
    size_t walk;
    struct rcc_range ranges[RCC_CORES];
};

struct segmenting {
    struct rcc_planner *p;
    RCC_VEC(struct member) members;
    const struct rcc_map_use *uses; /* by storage */
    struct needs *needs;            /* the same */
    size_t walks;
};

/* A segment, as it grows backwards from its last kernel. */
struct walk {
    const struct way *way;
    size_t last;
    size_t latest_start; /* that takes in every use of the maps that need bands */
    int busy_cores;
    double core_us[RCC_CORES];
    struct rcc_share shares[RCC_CORES]; /* of the kernel added last; a core's range may be empty */
};

/* `positions` says how many members come before each kernel. */
static size_t earliest_start(const struct rcc_kernel *kernel, const size_t *positions)
{
    size_t start = 0;
    const struct rcc_storage *operands[] = {kernel->a.storage, kernel->x.storage};
    for (size_t i = 0; i < RCC_COUNT(operands) && operands[i]; i++) {
        for (size_t w = 0; w < operands[i]->writers.count; w++) {
            const struct rcc_kernel *writer = operands[i]->writers.items[w];
            if (writer->id < kernel->id && !rcc_kernel_is_on_maps(writer) && positions[writer->id] > start)
                start = positions[writer->id];
        }
    }
    return start;
}

static bool report_no_tiling(struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    if (p->search->lacks_recipes)
        return rcc_report_ruled_out(p, kernel->node);
    return rcc_internal_error(p->ctx, kernel->node->loc, "no tiling suits '%s'", kernel->node->name);
}

/* A task keeps to one image, which may be too small for a look-up though the batch is not. */
static void leave_table_to_host(struct rcc_search *search, struct rcc_kernel *kernel)
{
    if (kernel->epilogue.lut)
        rcc_map_put(search->arena, search->host_tables, &kernel->node, sizeof(const struct rcc_node *),
                    kernel);
}

/* Returns false with no error if it has added to search->host_tables. */
static bool find_members(struct segmenting *s, struct rcc_arena *arena)
{
    struct rcc_planner *p = s->p;
    const rcc_kernel_list *kernels = &p->program->kernels;
    size_t *positions = RCC_NEW_ARRAY(arena, size_t, kernels->count);
    size_t host_tables = p->search->host_tables->count;
    const struct rcc_kernel *untiled = NULL;
    for (size_t i = 0; i < kernels->count; i++) {
        struct rcc_kernel *kernel = kernels->items[i];
        positions[i] = s->members.count;
        if (rcc_kernel_is_on_maps(kernel)) {
            struct member member = {.kernel = kernel, .layer = rcc_map_layer(p->search, kernel)};
            member.all = rcc_whole_map_share(member.layer, kernel);
            const struct rcc_map_tiling *tiling =
                rcc_best_map_tiling(p->search, member.layer, &member.all, 1);
            if (isinf(tiling->us)) {
                untiled = kernel;
                leave_table_to_host(p->search, kernel);
            }
            p->assignments[i].runs_alone = tiling->runs_alone;
            member.earliest_start = earliest_start(kernel, positions);
            RCC_PUSH(arena, &s->members, member);
        }
    }
    if (untiled)
        return p->search->host_tables->count == host_tables && report_no_tiling(p, untiled);
    return true;
}

static struct rcc_range *needs_of(struct segmenting *s, const struct rcc_storage *map)
{
    struct needs *needs = &s->needs[map->id];
    if (needs->walk != s->walks)
        *needs = (struct needs){.walk = s->walks};
    return needs->ranges;
}

static int64_t unit_of(const struct member *member, enum rcc_split split)
{
    return split == RCC_SPLIT_COLS   ? member->layer->filter_unit
           : split == RCC_SPLIT_ROWS ? member->layer->line_unit
                                     : 1;
}

/* The least part of a kernel that writes its share of a range of its result's map. */
static struct rcc_range part_covering(struct member *member, enum rcc_split split, struct rcc_range need)
{
    const struct rcc_view *c = &member->kernel->c;
    int64_t total = rcc_split_range(&member->all, split)->count, unit = unit_of(member, split);
    if (need.count && split == RCC_SPLIT_BATCHES && c->step[0].batch != 1)
        return (struct rcc_range){0, total};
    need.first -= split == RCC_SPLIT_BATCHES ? c->first.batch : split == RCC_SPLIT_COLS ? c->first.col : 0;
    int64_t first = rcc_max(need.first, 0), end = rcc_min(rcc_range_end(need), total);
    if (first >= end)
        return (struct rcc_range){0, 0};
    first -= first % unit;
    return (struct rcc_range){first, rcc_min(rcc_round_up(end, unit), total) - first};
}

/* The clean cut from `low` to `high` that is nearest to `wish`, or -1. */
static int64_t nearest_cut(struct member *member, enum rcc_split split, int64_t low, int64_t high,
                           int64_t wish)
{
    int64_t total = rcc_split_range(&member->all, split)->count, unit = unit_of(member, split), best = -1;
    int64_t centre = rcc_min(rcc_max(wish, low), high) / unit * unit;
    for (int64_t cut = centre - 3 * unit; cut <= centre + 4 * unit; cut += unit) {
        int64_t inside = rcc_min(rcc_max(cut, 0), total);
        if (inside >= low && inside <= high && (best < 0 || llabs(inside - wish) <= llabs(best - wish)) &&
            (inside == 0 || inside == total || rcc_cut_is_clean(member->kernel, split, inside)))
            best = inside;
    }
    return best >= 0 ? best : high == total ? total : low == 0 ? 0 : -1;
}

static int64_t wished_cut(const struct way *way, struct member *member, int core, int cores)
{
    int64_t total = rcc_split_range(&member->all, way->split)->count, unit = unit_of(member, way->split);
    if (way->split == RCC_SPLIT_COLS)
        unit = rcc_max(unit, way->surfaces * rcc_lanes(member->layer->whole.out));
    int64_t units = rcc_ceil_div(total, unit), cut = rcc_ceil_div(core * units, cores);
    if (way->lean) {
        int64_t middle = rcc_max(units / cores + 1 - way->lean, 0), first = (units - middle + 1) / 2;
        cut = core == 1 ? first : first + middle;
    }
    return rcc_min(cut * unit, total);
}

/* Widens the cores' ranges until they make up the whole result, each cache line once. False if they cannot.
 */
static bool make_partition(const struct way *way, struct member *member, int cores, struct rcc_range *ranges)
{
    int64_t cuts[RCC_CORES + 1] = {0};
    cuts[cores] = rcc_split_range(&member->all, way->split)->count;
    for (int core = 1; core < cores; core++) {
        int64_t low = rcc_max(cuts[core - 1], rcc_range_end(ranges[core - 1])), high = cuts[cores];
        for (int later = core; later < cores; later++)
            high = ranges[later].count ? rcc_min(high, ranges[later].first) : high;
        cuts[core] = low > high
                         ? -1
                         : nearest_cut(member, way->split, low, high, wished_cut(way, member, core, cores));
        if (cuts[core] < 0)
            return false;
    }
    for (int core = 0; core < cores; core++)
        ranges[core] = (struct rcc_range){cuts[core], cuts[core + 1] - cuts[core]};
    return true;
}

static bool runs_alone(const struct segmenting *s, size_t index)
{
    return s->p->assignments[s->members.items[index].kernel->id].runs_alone;
}

/* A task that runs alone ends its job, so the next one is submitted apart. */
static double resubmit_us(const struct segmenting *s, size_t index)
{
    return index && runs_alone(s, index - 1) && !runs_alone(s, index) ? s->p->search->machine.submit_us : 0;
}

static void note_needs(struct segmenting *s, const struct walk *walk, const struct rcc_kernel *kernel,
                       int core)
{
    const struct rcc_view *operands[] = {&kernel->a, &kernel->x};
    for (size_t i = 0; i < RCC_COUNT(operands) && operands[i]->storage; i++) {
        struct rcc_share box = rcc_touched_box(kernel, operands[i], &walk->shares[core]);
        struct rcc_range *need = &needs_of(s, operands[i]->storage)[core];
        *need = rcc_range_hull(*need, *rcc_split_range(&box, walk->way->split));
    }
}

/* Puts a kernel in front of the segment. False if it cannot be there. */
static bool prepend(struct segmenting *s, struct walk *walk, size_t index)
{
    struct member *member = &s->members.items[index];
    enum rcc_split split = walk->way->split;
    int cores = split == RCC_SPLIT_NONE ? 1 : s->p->search->cores, busy = 0;
    const struct rcc_storage *result = member->kernel->c.storage;
    struct rcc_range ranges[RCC_CORES] = {0};
    for (int core = 0; core < cores; core++)
        ranges[core] = part_covering(member, split, needs_of(s, result)[core]);
    if (!make_partition(walk->way, member, cores, ranges)) {
        const struct rcc_map_use *use = &s->uses[result->id];
        if (use->is_fixed || use->last > walk->last)
            return false;
        walk->latest_start = use->first < walk->latest_start ? use->first : walk->latest_start;
    }
    for (int core = 0; core < cores; core++)
        busy += ranges[core].count > 0;
    walk->busy_cores = busy > walk->busy_cores ? busy : walk->busy_cores;
    double start_us = resubmit_us(s, index);
    for (int core = 0; core < RCC_CORES; core++) {
        walk->shares[core] = member->all;
        *rcc_split_range(&walk->shares[core], split) = ranges[core];
        if (!ranges[core].count)
            continue;
        walk->core_us[core] +=
            start_us +
            rcc_best_map_tiling(s->p->search, member->layer, &walk->shares[core], walk->busy_cores)->us;
        if (isinf(walk->core_us[core]))
            return false;
        note_needs(s, walk, member->kernel, core);
    }
    return true;
}

static struct walk start_walk(struct segmenting *s, const struct way *way, size_t last)
{
    s->walks++;
    return (struct walk){.way = way, .last = last, .latest_start = last};
}

static double walk_us(const struct walk *walk)
{
    return fmax(walk->core_us[0], fmax(walk->core_us[1], walk->core_us[2]));
}

/* An estimate of the transfers at a barrier before a member, where cores share no memory. The maps that it
 * reads are synced out and in. Between rows only halos are copied, but those lie all over a map. */
static double exchange_us(const struct segmenting *s, size_t index, enum rcc_split before,
                          enum rcc_split split)
{
    const struct rcc_machine *machine = &s->p->search->machine;
    const struct rcc_kernel *kernel = s->members.items[index].kernel;
    if (!machine->has_core_copies || (before == RCC_SPLIT_NONE && split == RCC_SPLIT_NONE))
        return 0;
    int cores = s->p->search->cores;
    double bytes = (double)(rcc_storage_bytes(kernel->a.storage) +
                            (kernel->x.storage ? rcc_storage_bytes(kernel->x.storage) : 0));
    double copies = split == RCC_SPLIT_COLS ? cores - 1 : split != before;
    return 2 * (cores * machine->sync_call_us + bytes / machine->sync_bytes_per_us) +
           copies * bytes / machine->memcpy_bytes_per_us;
}

/* What it costs to start a segment at a member, after one that ended as `before` says. */
static double barrier_us(const struct segmenting *s, size_t start, enum rcc_split before,
                         enum rcc_split split)
{
    const struct member *member = &s->members.items[start];
    const struct rcc_machine *machine = &s->p->search->machine;
    bool keeps_to_itself = split == before && (split == RCC_SPLIT_NONE || split == RCC_SPLIT_BATCHES);
    if (start && keeps_to_itself && member->earliest_start < start)
        return 0;
    bool submits_anyway = runs_alone(s, start) || (start && runs_alone(s, start - 1));
    return exchange_us(s, start, before, split) +
           (submits_anyway ? machine->handoff_us : rcc_barrier_us(machine));
}

static void try_way(struct segmenting *s, const struct way *way, size_t last)
{
    static const struct ending nothing[RCC_SPLIT_COUNT] = {
        {0}, {.us = INFINITY}, {.us = INFINITY}, {.us = INFINITY}};
    struct ending *best = &s->members.items[last].endings[way->split];
    struct walk walk = start_walk(s, way, last);
    size_t earliest = way->split == RCC_SPLIT_NONE ? last
                      : last < LONGEST_SEGMENT     ? 0
                                                   : last - LONGEST_SEGMENT;
    for (size_t start = last + 1; start-- > earliest && prepend(s, &walk, start);) {
        const struct member *member = &s->members.items[start];
        const struct ending *endings = start ? member[-1].endings : nothing;
        earliest = member->earliest_start > earliest ? member->earliest_start : earliest;
        double own_us = walk_us(&walk), floor_us = INFINITY;
        for (enum rcc_split before = RCC_SPLIT_NONE; before < RCC_SPLIT_COUNT; before++) {
            double us = endings[before].us + barrier_us(s, start, before, way->split) + own_us;
            if (us < best->us && start <= walk.latest_start)
                *best = (struct ending){us, start, way, before};
            floor_us = fmin(floor_us, endings[before].us + own_us);
        }
        /* A longer segment can save this barrier, but no more. */
        if (floor_us >= best->us)
            break;
    }
}

static bool applies(const struct segmenting *s, const struct way *way, struct member *last)
{
    int cores = s->p->search->cores;
    return way->split == RCC_SPLIT_NONE ||
           (cores > 1 && (!way->lean || cores == 3) && rcc_split_range(&last->all, way->split)->count > 1);
}

static void find_endings(struct segmenting *s, size_t last)
{
    struct member *member = &s->members.items[last];
    for (enum rcc_split split = RCC_SPLIT_NONE; split < RCC_SPLIT_COUNT; split++)
        member->endings[split].us = INFINITY;
    for (const struct way *way = ways; way < ways + RCC_COUNT(ways); way++)
        if (applies(s, way, member))
            try_way(s, way, last);
}

/* Another split would take the kernel out of its segment. */
static void note_rivals(struct segmenting *s, size_t index, int barriers)
{
    struct member *member = &s->members.items[index];
    for (const struct way *way = ways; way < ways + RCC_COUNT(ways); way++) {
        struct rcc_map_rival *rival = &s->p->assignments[member->kernel->id].rivals[way->split];
        struct walk walk = start_walk(s, way, index);
        if (!applies(s, way, member) || !prepend(s, &walk, index))
            continue;
        double us = walk_us(&walk) - resubmit_us(s, index) +
                    barriers * (rcc_barrier_us(&s->p->search->machine) +
                                exchange_us(s, index, RCC_SPLIT_NONE, way->split));
        if (!rival->cores || us < rival->us)
            *rival = (struct rcc_map_rival){walk.busy_cores, us};
    }
}

static void commit_segment(struct segmenting *s, const struct ending *ending, size_t last)
{
    struct walk walk = start_walk(s, ending->way, last);
    for (size_t index = last + 1; index-- > ending->start;) {
        const struct rcc_kernel *kernel = s->members.items[index].kernel;
        prepend(s, &walk, index);
        rcc_assign_map_shares(s->p, kernel, ending->way->split, walk.shares);
        const struct rcc_map_use *use = &s->uses[kernel->c.storage->id];
        s->p->bands[kernel->c.storage->id].is_banded = ending->way->split != RCC_SPLIT_NONE &&
                                                       !use->is_fixed && use->first >= ending->start &&
                                                       use->last <= last;
    }
    for (size_t index = ending->start; index <= last; index++) {
        bool follows = index > ending->start ||
                       (index && ending->way->split == RCC_SPLIT_NONE && ending->before == RCC_SPLIT_NONE);
        note_rivals(s, index, follows + (index < last));
    }
}

static void commit_segments(struct segmenting *s)
{
    enum rcc_split split = RCC_SPLIT_NONE;
    double least = INFINITY;
    for (enum rcc_split each = RCC_SPLIT_NONE; s->members.count && each < RCC_SPLIT_COUNT; each++) {
        double us = s->members.items[s->members.count - 1].endings[each].us;
        split = us < least ? each : split;
        least = fmin(least, us);
    }
    for (size_t end = s->members.count; end > 0;) {
        const struct ending *ending = &s->members.items[end - 1].endings[split];
        commit_segment(s, ending, end - 1);
        end = ending->start;
        split = ending->before;
    }
}

void rcc_assign_map_shares(struct rcc_planner *p, const struct rcc_kernel *kernel, enum rcc_split split,
                           const struct rcc_share shares[RCC_CORES])
{
    struct rcc_assignment *own = &p->assignments[kernel->id];
    own->split = split;
    own->block_count = 0;
    for (int core = 0; core < RCC_CORES; core++) {
        if (shares[core].batches.count && shares[core].tiles.count && shares[core].cols.count) {
            own->cores[own->block_count] = core;
            own->blocks[own->block_count++] = shares[core];
        }
    }
    struct rcc_map_layer *layer = rcc_map_layer(p->search, kernel);
    own->us = 0;
    for (int i = 0; i < own->block_count; i++)
        own->us = fmax(own->us, rcc_best_map_tiling(p->search, layer, &own->blocks[i], own->block_count)->us);
}

bool rcc_plan_segments(struct rcc_planner *p)
{
    struct rcc_arena *arena = &rcc_new_inner_ctx(&p->ctx->arena)->arena;
    struct segmenting s = {.p = p,
                           .uses = rcc_find_map_uses(arena, p->program),
                           .needs = RCC_NEW_ARRAY(arena, struct needs, p->program->storages.count)};
    rcc_add_spare_lines(p, s.uses);
    p->bands = RCC_NEW_ARRAY(&p->ctx->arena, struct rcc_bands, p->program->storages.count);
    if (!find_members(&s, arena))
        return false;
    for (size_t last = 0; last < s.members.count; last++) {
        rcc_report(&p->ctx->progress, RCC_PLANNING, last, s.members.count);
        find_endings(&s, last);
    }
    commit_segments(&s);
    rcc_arena_free(arena);
    return true;
}
