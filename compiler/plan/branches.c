/* Kernels on maps that share a stage but no data are branches. A branch that is spread over the cores pays on
 * each for its tasks, weights, tables and halos, so small ones can finish sooner side by side, a core each.
 */
#include <math.h>
#include <stdlib.h>

#include "compiler/plan/map_shares.h"
#include "compiler/plan/planner.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/sets.h"

struct branch {
    size_t order;
    rcc_kernel_list kernels;
    bool is_pinned; /* its bands serve another stage too, or a kernel may not move */
    double spread_us[RCC_CORES], alone_us;
    int core; /* if it runs alone */
};

struct stage_work {
    RCC_VEC(struct branch *) branches;
    double core_us[RCC_CORES];
};

static double share_us(struct rcc_planner *p, const struct rcc_kernel *kernel, const struct rcc_share *share)
{
    return rcc_best_map_tiling(p->search, rcc_map_layer(p->search, kernel), share, p->search->cores)->us;
}

static struct rcc_share whole_share(struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    return rcc_whole_map_share(rcc_map_layer(p->search, kernel), kernel);
}

/* A kernel in bands may leave out what nothing reads. Made whole, it would read more than it waited for. */
static bool may_move(struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    if (!rcc_kernel_is_on_maps(kernel))
        return false;
    struct rcc_assignment *own = &p->assignments[kernel->id];
    struct rcc_share whole = whole_share(p, kernel);
    int64_t reach = 0;
    for (int i = 0; i < own->block_count; i++) {
        struct rcc_range range = *rcc_split_range(&own->blocks[i], own->split);
        reach = range.first <= reach ? rcc_max(reach, rcc_range_end(range)) : reach;
    }
    return reach == rcc_split_range(&whole, own->split)->count;
}

static void add_kernel(struct rcc_planner *p, struct branch *branch, const struct rcc_kernel *kernel)
{
    const struct rcc_assignment *own = &p->assignments[kernel->id];
    struct rcc_share whole = whole_share(p, kernel);
    branch->alone_us += share_us(p, kernel, &whole);
    for (int i = 0; i < own->block_count; i++)
        branch->spread_us[own->cores[i]] += share_us(p, kernel, &own->blocks[i]);
}

static int by_rising_time(const void *left, const void *right)
{
    const struct branch *a = *(struct branch *const *)left, *b = *(struct branch *const *)right;
    int by_time = rcc_compare_doubles(&a->alone_us, &b->alone_us);
    return by_time ? by_time : (a->order > b->order) - (a->order < b->order);
}

/* The stage's time if its `count` shortest branches each go, the longest first, to the least busy core. */
static double side_by_side_us(const struct stage_work *stage, size_t count, int cores)
{
    double us[RCC_CORES];
    for (int core = 0; core < RCC_CORES; core++) {
        us[core] = stage->core_us[core];
        for (size_t i = count; i < stage->branches.count; i++)
            us[core] += stage->branches.items[i]->spread_us[core];
    }
    for (size_t i = count; i-- > 0;) {
        struct branch *branch = stage->branches.items[i];
        branch->core = 0;
        for (int core = 1; core < cores; core++)
            branch->core = us[core] < us[branch->core] ? core : branch->core;
        us[branch->core] += branch->alone_us;
    }
    return fmax(us[0], fmax(us[1], us[2]));
}

static void give_one_core(struct rcc_planner *p, const struct branch *branch)
{
    for (size_t i = 0; i < branch->kernels.count; i++) {
        const struct rcc_kernel *kernel = branch->kernels.items[i];
        struct rcc_share shares[RCC_CORES] = {0};
        shares[branch->core] = whole_share(p, kernel);
        rcc_assign_map_shares(p, kernel, RCC_SPLIT_NONE, shares);
        p->bands[kernel->c.storage->id].is_banded = false;
    }
}

static void balance(struct rcc_planner *p, struct stage_work *stage)
{
    enum { MOST_BRANCHES = 64 };
    if (stage->branches.count < 2)
        return;
    qsort(stage->branches.items, stage->branches.count, sizeof(struct branch *), by_rising_time);
    size_t best = 0;
    double best_us = side_by_side_us(stage, 0, p->search->cores) - 1; /* a change must gain a microsecond */
    for (size_t count = 1; count <= stage->branches.count && count <= MOST_BRANCHES; count++) {
        double us = side_by_side_us(stage, count, p->search->cores);
        if (us < best_us) {
            best_us = us;
            best = count;
        }
    }
    side_by_side_us(stage, best, p->search->cores);
    for (size_t i = 0; i < best; i++)
        give_one_core(p, stage->branches.items[i]);
}

/* Joins each kernel to those of its stage that it waits for, and to all that use the same bands. */
static struct rcc_sets join_kernels(const struct rcc_planner *p, struct rcc_arena *arena)
{
    struct rcc_sets sets = rcc_sets_new(arena, p->program->kernels.count);
    for (size_t i = 0; i < p->program->kernels.count; i++) {
        const struct rcc_kernel *kernel = p->program->kernels.items[i];
        const struct rcc_assignment *own = &p->assignments[i];
        if (!rcc_kernel_is_on_maps(kernel))
            continue;
        for (size_t w = 0; w < own->waits.count; w++)
            if (p->assignments[own->waits.items[w].earlier->id].stage == own->stage)
                rcc_sets_join(&sets, i, own->waits.items[w].earlier->id);
        const struct rcc_storage *maps[] = {kernel->a.storage, kernel->x.storage, kernel->c.storage};
        for (size_t m = 0; m < RCC_COUNT(maps); m++)
            if (maps[m] && p->bands[maps[m]->id].is_banded)
                rcc_sets_join(&sets, i, maps[m]->writers.items[0]->id);
    }
    return sets;
}

void rcc_plan_branches(struct rcc_planner *p)
{
    /* Where cores have their own copies, a move changes what is copied, which is not weighed here. */
    if (p->search->cores == 1 || p->search->machine.has_core_copies)
        return;
    struct rcc_arena *arena = &rcc_new_inner_ctx(&p->ctx->arena)->arena;
    const rcc_kernel_list *kernels = &p->program->kernels;
    struct rcc_sets sets = join_kernels(p, arena);
    struct branch *branches = RCC_NEW_ARRAY(arena, struct branch, kernels->count);
    struct stage_work *stages = RCC_NEW_ARRAY(arena, struct stage_work, p->entry->stages.count);
    for (size_t i = 0; i < kernels->count; i++) {
        size_t first = rcc_sets_find(&sets, i);
        branches[first].is_pinned |=
            !may_move(p, kernels->items[i]) || p->assignments[i].stage != p->assignments[first].stage;
    }
    for (size_t i = 0; i < kernels->count; i++) {
        const struct rcc_assignment *own = &p->assignments[i];
        struct branch *branch = &branches[rcc_sets_find(&sets, i)];
        for (int b = 0; branch->is_pinned && b < own->block_count; b++)
            stages[own->stage].core_us[own->cores[b]] += own->us;
        if (branch->is_pinned)
            continue;
        if (branch == &branches[i]) {
            branch->order = i;
            RCC_PUSH(arena, &stages[own->stage].branches, branch);
        }
        RCC_PUSH(arena, &branch->kernels, kernels->items[i]);
        add_kernel(p, branch, kernels->items[i]);
    }
    for (size_t s = 0; s < p->entry->stages.count; s++)
        balance(p, &stages[s]);
    rcc_arena_free(arena);
}
