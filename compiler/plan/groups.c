/* NPU kernels that pass tensors to each other form a group. A cube is cut into tiles as it is written, so the
 * group shares one tile height; and the tensors of a standalone task share one form. For each group this
 * tries the ways to assign forms, the tile heights, and for each of those the best run of splits over the
 * cores. */
#include <math.h>

#include "compiler/plan/planner.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"
#include "ir/base/sets.h"
#include "ir/schedule/recipes.h"

/* Where a set of storages that share a form stands in its group. */
enum role { FED_BY_HOST, INNER, RESULT, ROLE_COUNT };

static const enum rcc_form policies[][ROLE_COUNT] = {
    {RCC_CUBE, RCC_CUBE, RCC_CUBE}, {RCC_FLAT, RCC_FLAT, RCC_FLAT}, {RCC_FLAT, RCC_CUBE, RCC_CUBE},
    {RCC_CUBE, RCC_CUBE, RCC_FLAT}, {RCC_FLAT, RCC_CUBE, RCC_FLAT},
};

struct form_class {
    bool is_fixed, is_computed, is_result;
    enum rcc_form form;
};

/* A copy that is needless if `tiled` turns out row-major. */
struct boundary {
    struct rcc_kernel *copy;
    struct rcc_storage *tiled, *plain;
};

struct member {
    struct rcc_kernel *kernel;
    struct rcc_work work;
    bool waits_for_a, waits_for_x; /* it is the first to read an operand that tasks wrote */
    enum rcc_split came_from[RCC_SPLIT_COUNT];
};

struct group {
    struct rcc_search *search;
    RCC_VEC(struct member) members;
    RCC_VEC(struct rcc_storage *) storages;
    RCC_VEC(struct boundary) boundaries;
    enum rcc_split last_split;
};

struct grouping {
    struct rcc_planner *p;
    struct rcc_arena *scratch;
    struct rcc_sets group_sets, form_sets;
    struct group *groups;       /* by the storage that names the set */
    struct form_class *classes; /* the same */
};

static struct group *group_of(struct grouping *g, const struct rcc_storage *storage)
{
    return &g->groups[rcc_sets_find(&g->group_sets, storage->id)];
}

static struct form_class *class_of(struct grouping *g, const struct rcc_storage *storage)
{
    return &g->classes[rcc_sets_find(&g->form_sets, storage->id)];
}

static void join_storages(struct grouping *g, const struct rcc_kernel *kernel)
{
    const struct rcc_storage *operands[] = {kernel->a.storage, kernel->x.storage};
    for (size_t i = 0; i < RCC_COUNT(operands) && operands[i]; i++) {
        rcc_sets_join(&g->group_sets, operands[i]->id, kernel->c.storage->id);
        if (kernel->kind == RCC_KIND_STREAM)
            rcc_sets_join(&g->form_sets, operands[i]->id, kernel->c.storage->id);
    }
}

static bool is_first_npu_read(const struct rcc_storage *storage, bool *is_read)
{
    if (!storage || is_read[storage->id])
        return false;
    is_read[storage->id] = true;
    return storage->writers.count && storage->writers.items[0]->kind != RCC_KIND_HOST;
}

static void note_boundary(struct grouping *g, struct rcc_kernel *copy)
{
    const struct rcc_host_program *host = &copy->host;
    if (host->instructions.count != 2 || host->operands.count != 2)
        return;
    const struct rcc_view *from = &host->operands.items[0].view, *to = &host->operands.items[1].view;
    bool is_input = from->storage->home == RCC_HOME_INPUT;
    struct boundary boundary = {copy, is_input ? to->storage : from->storage,
                                is_input ? from->storage : to->storage};
    const struct rcc_storage *tiled = boundary.tiled;
    bool has_same_bytes = tiled->arrangement == RCC_TILED && !tiled->is_map &&
                          tiled->dtype == boundary.plain->dtype && tiled->dtype != RCC_I4 &&
                          tiled->batches == 1 && (tiled->cols == tiled->stored_cols || tiled->rows == 1) &&
                          rcc_view_is_whole(from) && rcc_view_is_whole(to);
    if (has_same_bytes && (is_input || to->storage->home == RCC_HOME_OUTPUT)) {
        class_of(g, tiled)->is_result |= !is_input;
        RCC_PUSH(g->scratch, &group_of(g, tiled)->boundaries, boundary);
    }
}

static void find_groups(struct grouping *g)
{
    struct rcc_arena *arena = g->scratch;
    const struct rcc_program *program = g->p->program;
    for (size_t i = 0; i < program->kernels.count; i++)
        if (program->kernels.items[i]->kind != RCC_KIND_HOST &&
            !rcc_kernel_is_on_maps(program->kernels.items[i]))
            join_storages(g, program->kernels.items[i]);
    bool *is_read = RCC_NEW_ARRAY(arena, bool, program->storages.count);
    for (size_t i = 0; i < program->kernels.count; i++) {
        struct rcc_kernel *kernel = program->kernels.items[i];
        if (kernel->kind == RCC_KIND_HOST) {
            note_boundary(g, kernel);
            continue;
        }
        if (rcc_kernel_is_on_maps(kernel))
            continue;
        class_of(g, kernel->c.storage)->is_computed |= kernel->kind == RCC_KIND_CONV;
        struct member member = {.kernel = kernel,
                                .waits_for_a = is_first_npu_read(kernel->a.storage, is_read)};
        member.waits_for_x = is_first_npu_read(kernel->x.storage, is_read);
        RCC_PUSH(arena, &group_of(g, kernel->c.storage)->members, member);
    }
    for (size_t i = 0; i < program->storages.count; i++) {
        struct rcc_storage *storage = program->storages.items[i];
        if (storage->arrangement != RCC_TILED || storage->is_map)
            continue;
        RCC_PUSH(arena, &group_of(g, storage)->storages, storage);
        if (storage->has_fixed_form) {
            class_of(g, storage)->is_fixed = true;
            class_of(g, storage)->form = storage->form;
        }
    }
}

static void apply_policy(struct grouping *g, struct group *group, const enum rcc_form *policy)
{
    for (size_t i = 0; i < group->storages.count; i++) {
        const struct form_class *class = class_of(g, group->storages.items[i]);
        enum role role = !class->is_computed ? FED_BY_HOST : class->is_result ? RESULT : INNER;
        group->storages.items[i]->form = class->is_fixed ? class->form : policy[role];
    }
    for (size_t i = 0; i < group->members.count; i++)
        group->members.items[i].work = rcc_planned_work(group->members.items[i].kernel);
}

/* True if each core can go on from the kernel before with what it wrote itself. */
static bool needs_no_barrier(const struct member *before, enum rcc_split earlier, const struct member *member,
                             enum rcc_split split)
{
    if (!member->waits_for_a && !member->waits_for_x)
        return true;
    if (split != earlier)
        return false;
    if (split == RCC_SPLIT_COLS)
        return rcc_n(&member->work.geometry) == rcc_n(&before->work.geometry) &&
               (member->work.kind == RCC_KIND_STREAM || !member->waits_for_a);
    return split != RCC_SPLIT_BATCHES || member->work.batches == before->work.batches;
}

static bool is_in_place(const struct boundary *boundary, int64_t tile_rows)
{
    return boundary->tiled->form == RCC_FLAT || tile_rows == 1;
}

/* The Viterbi algorithm over the members in order, with each barrier charged. */
static double group_us(void *user, int64_t tile_rows)
{
    struct group *group = user;
    const struct rcc_machine *machine = &group->search->machine;
    double so_far[RCC_SPLIT_COUNT] = {0}, least = 0;
    for (size_t i = 0; i < group->members.count && isfinite(least); i++) {
        struct member *member = &group->members.items[i];
        const double *own_us = rcc_each_split_us(group->search, &member->work, tile_rows);
        double next[RCC_SPLIT_COUNT];
        for (enum rcc_split split = RCC_SPLIT_NONE; split < RCC_SPLIT_COUNT; split++) {
            next[split] = INFINITY;
            for (enum rcc_split earlier = RCC_SPLIT_NONE; earlier < RCC_SPLIT_COUNT; earlier++) {
                double us = so_far[earlier] + (i == 0 || needs_no_barrier(member - 1, earlier, member, split)
                                                   ? 0
                                                   : rcc_barrier_us(machine));
                if (us < next[split]) {
                    next[split] = us;
                    member->came_from[split] = earlier;
                }
            }
            next[split] += own_us[split];
        }
        least = INFINITY;
        for (enum rcc_split split = RCC_SPLIT_NONE; split < RCC_SPLIT_COUNT; split++) {
            so_far[split] = next[split];
            if (next[split] < least) {
                least = next[split];
                group->last_split = split;
            }
        }
    }
    for (size_t i = 0; i < group->boundaries.count; i++) {
        const struct rcc_storage *plain = group->boundaries.items[i].plain;
        if (!is_in_place(&group->boundaries.items[i], tile_rows))
            least += rcc_host_copy_us(machine, plain->dtype,
                                      (double)rcc_storage_bytes(plain) / rcc_dtypes[plain->dtype].size);
    }
    return least;
}

/* A multiply can read one value for each column, in place of a tile that repeats them, but in narrower tasks.
 */
static void try_per_channel(struct rcc_search *search, struct member *member, int64_t tile_rows,
                            enum rcc_split split)
{
    struct rcc_storage *x = member->kernel->x.storage;
    struct rcc_work narrow = member->work;
    narrow.x_per_channel = true;
    if (member->kernel->kind != RCC_KIND_STREAM || !x || !x->repeats_rows || x->reader_count != 1 ||
        tile_rows == 1 ||
        rcc_split_us(search, &narrow, tile_rows, split) >
            1.05 * rcc_split_us(search, &member->work, tile_rows, split))
        return;
    member->kernel->x_per_channel = true;
    x->tile_rows = x->stored_rows = 1;
}

static void commit(struct grouping *g, struct group *group, int64_t tile_rows)
{
    group_us(group, tile_rows);
    for (size_t i = 0; i < group->storages.count; i++) {
        struct rcc_storage *storage = group->storages.items[i];
        storage->tile_rows = tile_rows;
        storage->stored_rows = storage->repeats_rows ? tile_rows : rcc_round_up(storage->rows, tile_rows);
    }
    enum rcc_split split = group->last_split;
    for (size_t i = group->members.count; i-- > 0;) {
        struct rcc_assignment *assignment = &g->p->assignments[group->members.items[i].kernel->id];
        assignment->split = split;
        assignment->task_rows = tile_rows;
        try_per_channel(group->search, &group->members.items[i], tile_rows, split);
        split = group->members.items[i].came_from[split];
    }
    for (size_t i = 0; i < group->boundaries.count; i++) {
        const struct boundary *boundary = &group->boundaries.items[i];
        if (is_in_place(boundary, tile_rows) && !boundary->tiled->alias && !boundary->plain->is_steady) {
            boundary->tiled->alias = boundary->plain;
            boundary->copy->is_removed = true;
        }
    }
}

bool rcc_report_ruled_out(struct rcc_planner *p, const struct rcc_node *node)
{
    rcc_error(p->ctx, node->loc, "no recipe that the board file allows can run '%s'", node->name);
    return rcc_hint(p->ctx,
                    "see which recipes it lists as failed or hung, and rewrite the node without them");
}

/* Blames the first member that has no plan even alone, or else the first of all. */
static bool report_ruled_out(struct grouping *g, const struct group *group)
{
    const struct rcc_node *node = group->members.items[0].kernel->node;
    for (size_t i = group->members.count; i-- > 0;)
        if (isinf(rcc_alone_us(group->search, &group->members.items[i].work, NULL, 1)))
            node = group->members.items[i].kernel->node;
    return rcc_report_ruled_out(g->p, node);
}

/* A narrow table needs tall tiles to fill a task, and its group may allow none. True if there is such a
 * table.
 */
static bool leave_tables_to_host(const struct group *group)
{
    struct rcc_map *tables = group->search->host_tables;
    size_t before = tables->count;
    for (size_t i = 0; i < group->members.count; i++) {
        struct rcc_kernel *kernel = group->members.items[i].kernel;
        const struct rcc_work *work = &group->members.items[i].work;
        if (kernel->kind == RCC_KIND_STREAM && kernel->epilogue.lut &&
            rcc_common_tile_rows(rcc_m(&work->geometry)) * rcc_n(&work->geometry) < RCC_MIN_LUT_ELEMENTS)
            rcc_map_put(group->search->arena, tables, &kernel->node, sizeof(const struct rcc_node *), kernel);
    }
    return tables->count > before;
}

static bool plan_group(struct grouping *g, struct group *group)
{
    const struct rcc_kernel *first = group->members.items[0].kernel;
    struct rcc_tile_choice best = {.us = INFINITY};
    size_t best_policy = 0;
    group->search = g->p->search;
    for (size_t i = 0; i < RCC_COUNT(policies); i++) {
        apply_policy(g, group, policies[i]);
        struct rcc_tile_choice choice = rcc_best_tile_rows(first->c.storage->rows, group_us, group);
        if (choice.us < best.us) {
            best = choice;
            best_policy = i;
        }
    }
    if (isinf(best.us) && leave_tables_to_host(group))
        return true;
    if (isinf(best.us) && group->search->lacks_recipes)
        return report_ruled_out(g, group);
    if (isinf(best.us))
        return rcc_internal_error(g->p->ctx, first->node->loc,
                                  "no tile height suits '%s' and the nodes that follow it",
                                  first->node->name);
    apply_policy(g, group, policies[best_policy]);
    commit(g, group, best.tile_rows);
    return true;
}

bool rcc_plan_groups(struct rcc_planner *p)
{
    struct rcc_arena *arena = &rcc_new_inner_ctx(&p->ctx->arena)->arena;
    size_t count = p->program->storages.count, host_tables = p->search->host_tables->count;
    struct grouping g = {p,
                         arena,
                         rcc_sets_new(arena, count),
                         rcc_sets_new(arena, count),
                         RCC_NEW_ARRAY(arena, struct group, count),
                         RCC_NEW_ARRAY(arena, struct form_class, count)};
    find_groups(&g);
    for (size_t i = 0; i < count; i++) {
        rcc_report(&p->ctx->progress, RCC_PLANNING, i, count);
        if (g.groups[i].members.count && !plan_group(&g, &g.groups[i]))
            return false;
    }
    rcc_arena_free(arena);
    return p->search->host_tables->count == host_tables;
}
