/* Says where each node's modelled time goes, and what the next best plan would have been. It changes no plan.
 */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/plan/planner.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"

struct account {
    struct rcc_explained_node node;
    rcc_kernel_list kernels; /* those on the NPU */
    double step_bytes;       /* of its largest host step */
    size_t stage;            /* one more than the latest that has its tasks */
    double core_us[RCC_CORES][RCC_BOUND_COUNT];
    bool opens_job, reuses_data, reuses_weights;
    const struct rcc_task *largest;
};

typedef RCC_VEC(struct account *) account_list;

/* What the multipliers need, and what the DRAM does. They may work at once, for different nodes too. */
struct least_times {
    double mac_us, memory_us;
};

struct ledger {
    struct rcc_planner *p;
    struct rcc_arena *arena, *scratch;
    struct rcc_map by_name;
    account_list accounts;
    struct least_times least; /* of all nodes */
};

static struct account *account_of(struct ledger *l, const char *name)
{
    struct account *account = rcc_map_get(&l->by_name, name, strlen(name));
    if (!account) {
        account = RCC_NEW(l->scratch, struct account);
        account->node.name = name;
        rcc_map_put(l->scratch, &l->by_name, name, strlen(name), account);
        RCC_PUSH(l->scratch, &l->accounts, account);
    }
    return account;
}

static double sum_of(const double parts[RCC_BOUND_COUNT])
{
    double sum = 0;
    for (int bound = 0; bound < RCC_BOUND_COUNT; bound++)
        sum += parts[bound];
    return sum;
}

/* MACs, weights and output overlap, so their joint time goes to the slowest of them. */
static void charge_task(const struct rcc_machine *machine, const struct rcc_task *task, int busy_cores,
                        double parts[RCC_BOUND_COUNT])
{
    struct rcc_task_cost cost = rcc_task_cost(machine, task, busy_cores);
    double start_us =
        fmin(task->modelled_us, machine->next_task_us + (task->loads_lut ? machine->lut_load_us : 0));
    double input_us = fmin(task->modelled_us - start_us, cost.input_us);
    enum rcc_bound slowest = cost.output_us >= fmax(cost.mac_us, cost.weight_us) ? RCC_BOUND_OUTPUT
                             : cost.weight_us > cost.mac_us                      ? RCC_BOUND_WEIGHTS
                                                                                 : RCC_BOUND_MACS;
    parts[RCC_BOUND_OVERHEAD] += start_us;
    parts[RCC_BOUND_INPUT] += input_us;
    parts[slowest] += task->modelled_us - start_us - input_us;
}

static double task_size(const struct rcc_task *task)
{
    return (double)(rcc_m(&task->geometry) * rcc_n(&task->geometry)) *
           (task->kind == RCC_KIND_CONV ? (double)rcc_k(&task->geometry) : 1e-9);
}

static void keep_slowest_core(struct account *account)
{
    const double *slowest = account->core_us[0];
    for (int core = 1; core < RCC_CORES; core++)
        if (sum_of(account->core_us[core]) > sum_of(slowest))
            slowest = account->core_us[core];
    for (int bound = 0; bound < RCC_BOUND_COUNT; bound++)
        account->node.note.bound_us[bound] += slowest[bound];
    memset(account->core_us, 0, sizeof account->core_us);
}

static void charge_jobs(struct ledger *l, size_t index)
{
    const struct rcc_stage *stage = &l->p->entry->stages.items[index];
    unsigned busy = 0;
    for (size_t j = 0; j < stage->jobs.count; j++)
        busy |= 1U << stage->jobs.items[j].core;
    for (size_t j = 0; j < stage->jobs.count; j++) {
        const struct rcc_job *job = &stage->jobs.items[j];
        for (size_t t = 0; t < job->tasks.count; t++) {
            const struct rcc_task *task = &job->tasks.items[t];
            struct account *account = account_of(l, task->node);
            if (account->stage != index + 1)
                keep_slowest_core(account);
            account->stage = index + 1;
            charge_task(&l->p->search->machine, task, __builtin_popcount(busy), account->core_us[job->core]);
            account->core_us[job->core][RCC_BOUND_OVERHEAD] += t == 0 ? stage->note.submit_us : 0;
            account->opens_job |= t == 0;
            account->reuses_data |= task->data_reuse;
            account->reuses_weights |= task->weight_reuse;
            if (!account->largest || task_size(task) > task_size(account->largest))
                account->largest = task;
        }
    }
}

static double step_bytes(const struct rcc_host_step *step)
{
    double bytes = 0;
    for (size_t i = 0; i < step->operand_count; i++) {
        const struct rcc_operand *operand = &step->operands[i];
        double size = rcc_dtypes[operand->dtype].bits / 8.0;
        for (int d = 0; d < step->rank; d++)
            size *= operand->row_step[d] || operand->col_step[d] ? (double)step->dims[d] : 1;
        bytes += size;
    }
    return bytes;
}

static void charge_step(struct ledger *l, const struct rcc_scheduled_step *step)
{
    struct account *account = account_of(l, step->node);
    struct rcc_explained_node *node = &account->node;
    const char *reason = *step->reason ? step->reason : "layout change";
    if (strcmp(step->nodes, step->node) != 0)
        reason = rcc_format(l->arena, "%s (one pass for %s)", reason, step->nodes);
    if (!node->reason)
        node->reason = reason;
    else if (!strstr(node->reason, reason))
        node->reason = rcc_format(l->arena, "%s; %s", node->reason, reason);
    node->note.bound_us[RCC_BOUND_HOST] += step->modelled_us;
    account->step_bytes = fmax(account->step_bytes, step_bytes(&step->step));
}

/* Without spare elements, and with repeated elements counted once. */
static double view_bytes(const struct rcc_view *view)
{
    if (!view->storage)
        return 0;
    double bytes = rcc_dtypes[view->storage->dtype].bits / 8.0;
    for (int d = 0; d < view->shape.rank; d++)
        if (view->step[d].batch || view->step[d].row || view->step[d].col)
            bytes *= (double)view->shape.dims[d];
    return bytes;
}

static struct least_times least_times(const struct rcc_machine *machine, const struct account *account)
{
    double mac_us = 0, matmul_bytes = 0, pass_bytes = account->step_bytes;
    for (size_t i = 0; i < account->kernels.count; i++) {
        const struct rcc_kernel *kernel = account->kernels.items[i];
        if (kernel->kind != RCC_KIND_CONV) {
            pass_bytes =
                fmax(pass_bytes, view_bytes(&kernel->a) + view_bytes(&kernel->x) + view_bytes(&kernel->c));
            continue;
        }
        /* A depthwise filter uses one multiplier for each tap. */
        const struct rcc_geometry *g = &kernel->geometry;
        double macs = (double)rcc_shape_elements(&kernel->c.shape) * (double)rcc_k(g);
        int64_t macs_per_cycle =
            rcc_output_group(g, kernel->a.storage->dtype) * (g->depthwise ? 1 : RCC_K_BLOCK) * RCC_CORES;
        mac_us += macs / ((double)macs_per_cycle * machine->mhz);
        matmul_bytes +=
            view_bytes(&kernel->a) + view_bytes(&kernel->weights) * (double)rcc_window_taps(&g->window);
    }
    return (struct least_times){mac_us,
                                (mac_us > 0 ? matmul_bytes : pass_bytes) / machine->memory_bytes_per_us};
}

/* A node's main kernel and those that share its rows, which any other plan would have to change together. */
struct contest {
    struct rcc_search *search;
    RCC_VEC(struct rcc_work) works; /* the main kernel's is the first */
    int64_t tile_rows, slices;
    enum rcc_split split, rival_split;
    double chosen_us;
};

static const char *split_text(struct rcc_arena *arena, const struct contest *c, int64_t tile_rows,
                              enum rcc_split split)
{
    static const char *const names[RCC_SPLIT_COUNT] = {
        [RCC_SPLIT_ROWS] = "rows", [RCC_SPLIT_BATCHES] = "batches", [RCC_SPLIT_COLS] = "columns"};
    struct rcc_share blocks[RCC_CORES];
    int cores = rcc_split_work(&c->works.items[0], tile_rows, split, c->search->cores, blocks);
    return cores > 1 ? rcc_format(arena, "%s on %d cores", names[split], cores) : "1 core";
}

static size_t main_kernel(const struct account *account)
{
    const rcc_kernel_list *kernels = &account->kernels;
    size_t first = 0;
    for (size_t i = kernels->count; i-- > 0;)
        first = kernels->items[i]->kind == RCC_KIND_CONV ? i : first;
    return first;
}

static struct contest open_contest(struct ledger *l, const struct account *account)
{
    const rcc_kernel_list *kernels = &account->kernels;
    size_t first = main_kernel(account);
    const struct rcc_kernel *lead = kernels->items[first];
    struct contest c = {.search = l->p->search,
                        .tile_rows = l->p->assignments[lead->id].task_rows,
                        .split = l->p->assignments[lead->id].split,
                        .slices = 1};
    for (size_t i = first; i < kernels->count; i++) {
        const struct rcc_kernel *kernel = kernels->items[i];
        struct rcc_work work = rcc_planned_work(kernel);
        if (i > first &&
            (rcc_m(&work.geometry) != rcc_m(&c.works.items[0].geometry) || rcc_kernel_is_on_maps(kernel) ||
             (kernel->kind == RCC_KIND_CONV && !kernel->first_k)))
            break;
        RCC_PUSH(l->scratch, &c.works, work);
        c.slices += kernel->kind == RCC_KIND_CONV && kernel->first_k;
        c.chosen_us += rcc_split_us(c.search, &work, l->p->assignments[kernel->id].task_rows,
                                    l->p->assignments[kernel->id].split);
    }
    return c;
}

/* A plan is really different if it has another split or another number of tiles. */
static double rival_us(void *user, int64_t tile_rows)
{
    struct contest *c = user;
    int64_t rows = rcc_m(&c->works.items[0].geometry);
    bool same_tiles = rcc_ceil_div(rows, tile_rows) == rcc_ceil_div(rows, c->tile_rows);
    double best = INFINITY;
    for (enum rcc_split split = RCC_SPLIT_NONE; split < RCC_SPLIT_COUNT; split++) {
        double us = same_tiles && split == c->split ? INFINITY : 0;
        for (size_t i = 0; i < c->works.count && isfinite(us); i++)
            us += rcc_split_us(c->search, &c->works.items[i], tile_rows, split);
        if (us < best) {
            best = us;
            c->rival_split = split;
        }
    }
    return best;
}

static double host_sum_us(const struct rcc_machine *machine, const struct rcc_work *slice, int64_t slices)
{
    struct rcc_host_pass sum = {(double)(slice->batches * rcc_m(&slice->geometry)),
                                (double)rcc_n(&slice->geometry), slice->out, slice->out, .terms = slices};
    double sync_us = rcc_sync_us(machine, sum.rows * sum.cols * rcc_dtypes[slice->out].size);
    return slices == 1 ? 0 : (double)(slices - 1) * sync_us + rcc_host_pass_us(machine, sum);
}

/* What cutting K into `slices` would add. Wide partial results are summed on the host, and fp16 ones on the
 * NPU. A fused epilogue is right only on the whole sum, so a matmul with one is left alone. */
static double reslicing_us(const struct contest *c, int64_t slices)
{
    struct rcc_work first = c->works.items[0], later = first, add = first;
    int64_t k = 0;
    for (size_t i = 0; i < c->works.count; i++)
        k += c->works.items[i].kind == RCC_KIND_CONV ? c->works.items[i].geometry.channels : 0;
    bool on_host = first.out == RCC_F32 || (first.in == RCC_I8 && first.out == RCC_I32);
    bool is_streamed = (int64_t)c->works.count == 2 * c->slices - 1 && c->slices > 1;
    if (first.kind != RCC_KIND_CONV || slices < 1 || rcc_epilogue_signature(&first.epilogue) ||
        !(on_host || first.out == RCC_F16) || !(is_streamed || (int64_t)c->works.count == c->slices))
        return INFINITY;
    first.geometry.channels = later.geometry.channels = rcc_round_up(rcc_ceil_div(k, slices), RCC_K_BLOCK);
    if (rcc_ceil_div(k, first.geometry.channels) != slices)
        return INFINITY;
    later.epilogue.combine = on_host || is_streamed ? RCC_ALONE : RCC_PLUS_X;
    if (is_streamed)
        add = c->works.items[c->works.count - 1];
    const struct rcc_work works[] = {first, later, add};
    const int64_t repeats[] = {1, slices - 1, is_streamed ? slices - 1 : 0};
    double us = rcc_alone_us(c->search, works, repeats, RCC_COUNT(works)) - c->chosen_us;
    if (on_host && !is_streamed)
        us += host_sum_us(&c->search->machine, &first, slices) -
              host_sum_us(&c->search->machine, &first, c->slices);
    return us;
}

static void find_runner_up(struct rcc_arena *arena, struct contest *c, struct rcc_explained_node *node)
{
    const struct rcc_work *lead = &c->works.items[0];
    int64_t tile_rows = rcc_best_tile_rows(rcc_m(&lead->geometry), rival_us, c).tile_rows;
    double extra_us = rival_us(c, tile_rows) - c->chosen_us;
    if (isfinite(extra_us))
        node->runner_up = rcc_format(arena, "%" PRId64 "-row tiles, %s", tile_rows,
                                     split_text(arena, c, tile_rows, c->rival_split));
    for (int64_t slices = c->slices - 1; slices <= c->slices + 1; slices += 2) {
        double us = reslicing_us(c, slices);
        if (isfinite(us) && us < extra_us) {
            extra_us = us;
            node->runner_up = rcc_format(arena, "%" PRId64 " K slice%s", slices, slices == 1 ? "" : "s");
        }
    }
    if (node->runner_up)
        node->note.runner_up_us = fmax(0, sum_of(node->note.bound_us) + extra_us);
}

static const char *reuse_text(const struct account *account)
{
    static const char *const reuses[] = {"", ", reuses input", ", reuses weights", ", reuses both"};
    return reuses[account->reuses_data + 2 * account->reuses_weights];
}

static const char *plan_text(struct rcc_arena *arena, const struct account *account, const struct contest *c)
{
    const struct rcc_task *task = account->largest;
    const char *k =
        task->kind == RCC_KIND_CONV ? rcc_format(arena, "%" PRId64 "x", rcc_k(&task->geometry)) : "";
    const char *slices = c->slices > 1 ? rcc_format(arena, ", %" PRId64 " K slices", c->slices) : "";
    return rcc_format(arena, "%" PRId64 "x%s%" PRId64 " tiles%s, %s%s", rcc_m(&task->geometry), k,
                      rcc_n(&task->geometry), slices, split_text(arena, c, c->tile_rows, c->split),
                      reuse_text(account));
}

static void explain_plan(struct ledger *l, struct account *account)
{
    struct rcc_explained_node *node = &account->node;
    const struct rcc_kernel *lead = account->kernels.items[main_kernel(account)];
    if (!rcc_kernel_is_on_maps(lead)) {
        struct contest contest = open_contest(l, account);
        node->plan = plan_text(l->arena, account, &contest);
        find_runner_up(l->arena, &contest, node);
        return;
    }
    double extra_us;
    node->plan = rcc_format(l->arena, "%s%s", rcc_map_plan_text(l->p, lead), reuse_text(account));
    node->runner_up = rcc_map_runner_up(l->p, lead, &extra_us);
    if (node->runner_up)
        node->note.runner_up_us = fmax(0, sum_of(node->note.bound_us) + extra_us);
}

static void close_account(struct ledger *l, struct account *account)
{
    const struct rcc_machine *machine = &l->p->search->machine;
    struct rcc_explained_node *node = &account->node;
    keep_slowest_core(account);
    struct least_times least = least_times(machine, account);
    node->note.limit_us = (account->opens_job ? machine->submit_us : 0) + fmax(least.mac_us, least.memory_us);
    l->least.mac_us += least.mac_us;
    l->least.memory_us += least.memory_us;
    if (account->largest && account->kernels.count)
        explain_plan(l, account);
    RCC_PUSH(l->arena, &l->p->entry->nodes, *node);
}

void rcc_explain_entry(struct rcc_planner *p)
{
    struct ledger l = {.p = p, .arena = &p->ctx->arena, .scratch = &rcc_new_inner_ctx(&p->ctx->arena)->arena};
    for (size_t s = 0; s < p->entry->stages.count; s++) {
        const struct rcc_stage *stage = &p->entry->stages.items[s];
        for (size_t i = 0; i < stage->steps.count; i++)
            charge_step(&l, &stage->steps.items[i]);
        charge_jobs(&l, s);
    }
    for (size_t i = 0; i < p->program->kernels.count; i++) {
        struct rcc_kernel *kernel = p->program->kernels.items[i];
        if (kernel->kind == RCC_KIND_HOST || kernel->is_removed)
            continue;
        struct account *account = account_of(&l, kernel->node->name);
        RCC_PUSH(l.scratch, &account->kernels, kernel);
    }
    for (size_t i = 0; i < l.accounts.count; i++)
        close_account(&l, l.accounts.items[i]);
    p->entry->limit_us = fmax(l.least.mac_us, l.least.memory_us);
    rcc_arena_free(l.scratch);
}
