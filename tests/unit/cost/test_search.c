/* On small shapes the planner's searches find the cost of an exhaustive enumeration, which builds every task
 * itself and shares only the price and the recipes of one task with them. */
#include <math.h>

#include "compiler/cost/slicing.h"
#include "compiler/cost/work.h"
#include "ir/schedule/cbuf.h"
#include "ir/schedule/recipes.h"
#include "tests/support/campaign.h"
#include "tests/support/support.h"

enum { USUAL_SEEDS = 120, TALLEST_PADDING = 12 };

struct trial {
    struct rcc_arena arena;
    struct rcc_search search;
    uint64_t seed, draws;
};

/* One way through a core's share. */
struct way {
    int64_t height, tiles, cols, width;
    enum rcc_port_style style;
    bool cols_outer;
};

static int64_t draw(struct trial *t, int64_t count)
{
    return (int64_t)(rcc_random_at(t->seed, t->draws++) % (uint64_t)count);
}

static void start(struct trial *t, uint64_t seed)
{
    *t = (struct trial){.seed = seed};
    struct rcc_options options = {.target = draw(t, 4) ? RCC_TARGET_RKNPU : RCC_TARGET_ROCKET,
                                  .optimise = true};
    options.evidence = draw(t, 4) ? RCC_MEASURED : RCC_DERIVED;
    t->search = rcc_search_new(&t->arena, &options, draw(t, 3) ? RCC_CORES : 1);
}

static double price(const struct trial *t, const struct rcc_task *task)
{
    const struct rcc_search *s = &t->search;
    bool chains = rcc_chain_recipes(task, task, s->allowed_recipes);
    if (rcc_task_recipes(task) & ~s->allowed_recipes || (!chains && (task->data_reuse || task->weight_reuse)))
        return INFINITY;
    return rcc_task_cost(&s->machine, task, s->cores).total_us + (chains ? 0 : s->machine.submit_us);
}

static struct rcc_port port(const struct way *way, enum rcc_form form, int64_t pitch, int64_t width)
{
    if (way->style == RCC_AS_FOLD)
        return (struct rcc_port){.form = RCC_CUBE, .span = way->height};
    if ((form == RCC_CUBE) != (way->style == RCC_AS_ONE_ROW))
        return (struct rcc_port){.form = RCC_CUBE, .span = way->height};
    return (struct rcc_port){.form = RCC_FLAT, .span = way->height > 1 ? pitch : width};
}

/* A task may keep an operand of the one before it only if the two have the same sizes and banks. */
static double tasks_us(const struct trial *t, const struct rcc_work *work, const struct way *way,
                       int data_banks)
{
    int64_t across = rcc_ceil_div(way->cols, way->width), last_tile = -1, last_part = -1, last_n = 0;
    double us = 0;
    for (int64_t i = 0; i < across * way->tiles && isfinite(us); i++) {
        int64_t tile = way->cols_outer ? i % way->tiles : i / across,
                part = way->cols_outer ? i / way->tiles : i % across;
        int64_t n = rcc_min(way->width, way->cols - part * way->width);
        struct rcc_task task = {.kind = RCC_KIND_CONV,
                                .in = work->in,
                                .out = work->out,
                                .geometry = rcc_matmul_geometry(way->height, rcc_k(&work->geometry), n),
                                .epilogue = work->epilogue,
                                .a = port(way, work->a_form, work->a_pitch, rcc_k(&work->geometry)),
                                .c = port(way, work->c_form, work->c_pitch, n),
                                .x = {.form = RCC_CUBE, .span = way->height},
                                .data_banks = data_banks,
                                .weight_banks = RCC_CBUF_BANKS - data_banks};
        if (way->style == RCC_AS_FOLD) {
            task.folds = true;
            task.geometry.width = way->height;
            task.geometry.height = 1;
        }
        double plain = price(t, &task);
        task.data_reuse = tile == last_tile && n == last_n;
        task.weight_reuse = part == last_part;
        us += isinf(plain) || !(task.data_reuse || task.weight_reuse) ? plain : fmin(plain, price(t, &task));
        last_tile = tile;
        last_part = part;
        last_n = n;
    }
    return us;
}

static double share_us(const struct trial *t, const struct rcc_work *work, int64_t height, int64_t tiles,
                       int64_t cols)
{
    struct way way = {.height = height, .tiles = tiles, .cols = cols};
    int64_t group = rcc_filter_group(work->in);
    double best = INFINITY;
    for (way.style = RCC_AS_STORED; way.style <= RCC_AS_FOLD; way.style++) {
        if ((way.style == RCC_AS_ONE_ROW && height > 1) ||
            (way.style == RCC_AS_FOLD && (work->a_form != RCC_CUBE || work->c_form != RCC_CUBE)))
            continue;
        for (way.width = group; way.width <= cols; way.width += group) {
            for (int choice = 2; choice < 2 * RCC_CBUF_BANKS; choice++) {
                way.cols_outer = choice % 2;
                best = fmin(best, tasks_us(t, work, &way, choice / 2));
            }
        }
    }
    return best;
}

/* Cuts may fall only between cache lines, which rcc_split_work knows. */
static double split_us(const struct trial *t, const struct rcc_work *work, int64_t height,
                       enum rcc_split split)
{
    struct rcc_share blocks[RCC_CORES];
    int count = rcc_split_work(work, height, split, t->search.cores, blocks);
    double slowest = count ? 0 : INFINITY;
    struct trial shared = *t;
    shared.search.cores = count;
    for (int i = 0; i < count && isfinite(slowest); i++)
        slowest =
            fmax(slowest, (double)blocks[i].batches.count *
                              share_us(&shared, work, height, blocks[i].tiles.count, blocks[i].cols.count));
    return slowest;
}

static double alone_us(const struct trial *t, const struct rcc_work *work)
{
    double best = INFINITY;
    for (int64_t height = 1; height <= rcc_max(rcc_round_up(rcc_m(&work->geometry), 4), TALLEST_PADDING);
         height++)
        for (enum rcc_split split = RCC_SPLIT_NONE; split < RCC_SPLIT_COUNT; split++)
            best = fmin(best, split_us(t, work, height, split));
    return best;
}

static struct rcc_work draw_work(struct trial *t, int64_t most_rows, int64_t most_blocks)
{
    static const int64_t ks[] = {32, 96, 384, 512, 1024, 2048, 3584, 4096, 8192};
    struct rcc_work work = {.kind = RCC_KIND_CONV, .in = draw(t, 3) ? RCC_F16 : RCC_I8};
    work.out = work.in == RCC_I8 ? RCC_I32 : draw(t, 2) ? RCC_F16 : RCC_F32;
    work.a_form = draw(t, 2) ? RCC_CUBE : RCC_FLAT;
    work.c_form = draw(t, 4) ? work.a_form : RCC_CUBE;
    work.epilogue.combine = work.out == RCC_F16 && !draw(t, 3) ? RCC_PLUS_X : RCC_ALONE;
    work.batches = draw(t, 4) ? 1 : 2 + draw(t, 3);
    work.geometry = rcc_matmul_geometry(1 + draw(t, most_rows), 0, 0);
    work.geometry.channels = work.a_pitch = ks[draw(t, RCC_COUNT(ks))];
    work.geometry.filters = work.c_pitch = RCC_K_BLOCK * (1 + draw(t, most_blocks));
    return work;
}

struct tally {
    int feasible, misses;
};

static void compare(struct tally *tally, struct trial *t, const struct rcc_work *w, double found,
                    double least)
{
    tally->feasible += isfinite(least) != 0;
    if (found != least && !(isfinite(least) && fabs(found - least) <= 1e-9 * least)) {
        tally->misses++;
        print_message(
            "seed %d: %s %s to %s %s%s, %dx%dx%dx%d on %d cores, submit %g: found %.3f us, enumerated %.3f\n",
            (int)t->seed, rcc_dtypes[w->in].name, w->a_form == RCC_CUBE ? "cube" : "flat",
            rcc_dtypes[w->out].name, w->c_form == RCC_CUBE ? "cube" : "flat",
            w->epilogue.combine == RCC_ALONE ? "" : " + x", (int)w->batches, (int)rcc_m(&w->geometry),
            (int)rcc_k(&w->geometry), (int)rcc_n(&w->geometry), t->search.cores, t->search.machine.submit_us,
            found, least);
    }
    rcc_arena_free(&t->arena);
}

static void run_trials(void (*trial)(struct tally *, struct trial *), uint64_t count)
{
    struct tally tally = {0};
    for (uint64_t seed = 0; seed < count; seed++) {
        struct trial t;
        start(&t, seed);
        trial(&tally, &t);
    }
    assert_int_equal(tally.misses, 0);
    assert_true((uint64_t)tally.feasible > count / 3);
}

static void try_tiling(struct tally *tally, struct trial *t)
{
    struct rcc_work work = draw_work(t, draw(t, 4) ? 64 : 1, 32);
    work.batches = 1 + draw(t, 4); /* here, the tiles */
    compare(tally, t, &work,
            rcc_best_tiling(&t->search, &work, rcc_m(&work.geometry), work.batches, rcc_n(&work.geometry)).us,
            share_us(t, &work, rcc_m(&work.geometry), work.batches, rcc_n(&work.geometry)));
}

static void try_alone(struct tally *tally, struct trial *t)
{
    struct rcc_work work = draw_work(t, 48, 8);
    compare(tally, t, &work, rcc_alone_us(&t->search, &work, NULL, 1), alone_us(t, &work));
}

/* The slices' own costs come from rcc_alone_us, which the trials above check. */
static double sliced_us(struct trial *t, const struct rcc_work *whole, int64_t k, enum rcc_sum sum,
                        enum rcc_form form)
{
    int64_t slices = rcc_ceil_div(rcc_k(&whole->geometry), k);
    struct rcc_work first = *whole;
    first.geometry.channels = k;
    first.a_form = form;
    first.c_form = sum == RCC_SUM_FUSED ? RCC_CUBE : form;
    first.out = sum == RCC_SUM_HOST && whole->in == RCC_F16 ? RCC_F32 : whole->out;
    struct rcc_work middle = first, add = first;
    middle.epilogue.combine = sum == RCC_SUM_FUSED ? RCC_PLUS_X : RCC_ALONE;
    struct rcc_work last = middle;
    last.geometry.channels = rcc_k(&whole->geometry) - (slices - 1) * k;
    add.kind = RCC_KIND_STREAM;
    add.in = add.out;
    add.geometry = rcc_elementwise_geometry(rcc_m(&whole->geometry), rcc_n(&whole->geometry));
    add.epilogue.combine = RCC_PLUS_X;
    const struct rcc_work works[] = {first, middle, last, add};
    const int64_t repeats[] = {1, rcc_max(slices - 2, 0), slices > 1,
                               sum == RCC_SUM_STREAMED ? slices - 1 : 0};
    /* So that any group has a plan, an fp16 kernel must also run in cubes of the common height. */
    for (size_t i = 0; whole->in == RCC_F16 && i < RCC_COUNT(works); i++) {
        struct rcc_work cubes = works[i];
        cubes.a_form = cubes.c_form = RCC_CUBE;
        if (repeats[i] && isinf(rcc_split_us(&t->search, &cubes, rcc_common_tile_rows(rcc_m(&cubes.geometry)),
                                             RCC_SPLIT_NONE)))
            return INFINITY;
    }
    double us = rcc_alone_us(&t->search, works, repeats, RCC_COUNT(works));
    if (sum != RCC_SUM_HOST)
        return us;
    const struct rcc_machine *machine = &t->search.machine;
    double result = (double)rcc_npu_bytes(whole->out, rcc_m(&whole->geometry) * rcc_n(&whole->geometry));
    double partial = (double)rcc_npu_bytes(first.out, rcc_m(&whole->geometry) * rcc_n(&whole->geometry));
    double detour_us = whole->out == RCC_F16 ? rcc_barrier_us(machine) + 2 * rcc_sync_us(machine, result) : 0;
    struct rcc_host_pass pass = {(double)rcc_m(&whole->geometry), (double)rcc_n(&whole->geometry), first.out,
                                 whole->out, .terms = slices};
    return us + detour_us + (double)slices * rcc_sync_us(machine, partial) - rcc_sync_us(machine, result) +
           rcc_host_pass_us(machine, pass);
}

static void try_slicing(struct tally *tally, struct trial *t)
{
    struct rcc_work work = draw_work(t, 96, 8);
    work.batches = 1;
    work.epilogue.combine = RCC_ALONE;
    work.geometry.channels = work.a_pitch = RCC_K_BLOCK * (1 + draw(t, 128));
    double least = fmin(sliced_us(t, &work, rcc_k(&work.geometry), RCC_SUM_STREAMED, RCC_FLAT),
                        sliced_us(t, &work, rcc_k(&work.geometry), RCC_SUM_STREAMED, RCC_CUBE));
    for (int64_t k = RCC_K_BLOCK; k < rcc_k(&work.geometry); k += RCC_K_BLOCK)
        for (enum rcc_sum sum = RCC_SUM_FUSED; sum <= RCC_SUM_HOST; sum++)
            least = fmin(least,
                         fmin(sliced_us(t, &work, k, sum, RCC_FLAT), sliced_us(t, &work, k, sum, RCC_CUBE)));
    struct rcc_matmul matmul = {.in = work.in, .out = work.out, .batches = 1, .geometry = work.geometry};
    const struct rcc_slicing *found = rcc_choose_slicing(&t->search, &matmul, NULL, 0);
    compare(tally, t, &work, found ? found->us : INFINITY, least);
}

static void slices_are_the_cheapest(void **state)
{
    (void)state;
    run_trials(try_slicing, test_setting("REGCC_SEEDS", USUAL_SEEDS) / 2);
}

static void tilings_are_the_cheapest(void **state)
{
    (void)state;
    run_trials(try_tiling, 4 * test_setting("REGCC_SEEDS", USUAL_SEEDS));
}

static void heights_and_splits_are_the_cheapest(void **state)
{
    (void)state;
    run_trials(try_alone, test_setting("REGCC_SEEDS", USUAL_SEEDS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(tilings_are_the_cheapest),
                                       cmocka_unit_test(heights_and_splits_are_the_cheapest),
                                       cmocka_unit_test(slices_are_the_cheapest)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
