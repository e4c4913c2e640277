#include "compiler/cost/work.h"

#include <math.h>

#include "ir/base/numbers.h"

enum { MAX_TILE_ROWS = 1020, PATIENCE = 12 };

struct rcc_work rcc_kernel_work(const struct rcc_kernel *kernel, enum rcc_form a_form, enum rcc_form c_form)
{
    struct rcc_geometry stored = kernel->geometry;
    stored.filters = rcc_result_cols(kernel->a.storage->dtype, stored.filters);
    stored.channels = stored.depthwise ? stored.filters : rcc_round_up(stored.channels, RCC_K_BLOCK);
    return (struct rcc_work){
        .geometry = stored,
        .kind = kernel->kind,
        .x_per_channel = kernel->x_per_channel,
        .takes_max = kernel->takes_max,
        .in = kernel->a.storage->dtype,
        .out = kernel->c.storage->dtype,
        .epilogue = kernel->epilogue,
        .a_form = a_form,
        .c_form = c_form,
        .a_pitch = kernel->a.storage->stored_cols,
        .c_pitch = kernel->c.storage->stored_cols,
        .batches = rcc_batch_count(&kernel->c.shape),
        .one_group_a_task =
            kernel->kind == RCC_KIND_CONV && rcc_k(&stored) != kernel->weights.storage->stored_cols,
    };
}

static bool fills_lines(const struct rcc_work *work, int64_t elements)
{
    return rcc_npu_bytes(work->out, elements) % RCC_LINE_BYTES == 0;
}

static bool keeps_lines_apart(const struct rcc_work *work, int64_t tile_rows, enum rcc_split split)
{
    if (split == RCC_SPLIT_COLS && work->c_form == RCC_FLAT && tile_rows > 1)
        return fills_lines(work, work->c_pitch);
    return fills_lines(work, tile_rows * work->c_pitch) ||
           (work->batches == 1 && rcc_m(&work->geometry) <= tile_rows);
}

int rcc_split_work(const struct rcc_work *work, int64_t tile_rows, enum rcc_split split, int cores,
                   struct rcc_share out_blocks[RCC_CORES])
{
    struct rcc_share whole = {{0, work->batches},
                              {0, rcc_ceil_div(rcc_m(&work->geometry), tile_rows)},
                              {0, rcc_n(&work->geometry)}};
    out_blocks[0] = whole;
    if (split == RCC_SPLIT_NONE)
        return 1;
    int64_t total = split == RCC_SPLIT_ROWS      ? whole.tiles.count
                    : split == RCC_SPLIT_BATCHES ? work->batches
                                                 : rcc_n(&work->geometry);
    int64_t unit = split == RCC_SPLIT_COLS
                       ? rcc_max(rcc_result_cols(work->in, 1), RCC_LINE_BYTES / rcc_dtypes[work->out].size)
                       : 1;
    int64_t units = rcc_ceil_div(total, unit), parts = rcc_min(cores, units);
    if (parts < 2 || !keeps_lines_apart(work, tile_rows, split))
        return 0;
    for (int64_t i = 0; i < parts; i++) {
        struct rcc_share *block = &out_blocks[i];
        *block = whole;
        struct rcc_range *range = split == RCC_SPLIT_ROWS      ? &block->tiles
                                  : split == RCC_SPLIT_BATCHES ? &block->batches
                                                               : &block->cols;
        range->first = rcc_ceil_div(i * units, parts) * unit;
        range->count = rcc_min(total, rcc_ceil_div((i + 1) * units, parts) * unit) - range->first;
    }
    return (int)parts;
}

struct rcc_tiling rcc_block_tiling(const struct rcc_search *search, const struct rcc_work *work,
                                   int64_t tile_rows, const struct rcc_share *block, int count)
{
    struct rcc_search shared = *search;
    shared.cores = count;
    return rcc_best_tiling(&shared, work, tile_rows, block->tiles.count, block->cols.count);
}

static double find_split_us(const struct rcc_search *search, const struct rcc_work *work, int64_t tile_rows,
                            enum rcc_split split)
{
    struct rcc_share blocks[RCC_CORES];
    int count = rcc_split_work(work, tile_rows, split, search->cores, blocks);
    double slowest = count ? 0 : INFINITY;
    for (int i = 0; i < count; i++) {
        const struct rcc_share *block = &blocks[i];
        /* The first block has the most tiles and batches, so only a different width needs a search. */
        if (i == 0 || block->cols.count != blocks[i - 1].cols.count)
            slowest = fmax(slowest, (double)block->batches.count *
                                        rcc_block_tiling(search, work, tile_rows, block, count).us);
    }
    return slowest;
}

const double *rcc_each_split_us(struct rcc_search *search, const struct rcc_work *work, int64_t tile_rows)
{
    struct {
        char work[offsetof(struct rcc_work, epilogue)];
        int64_t epilogue, tile_rows;
    } key = {.epilogue = rcc_epilogue_signature(&work->epilogue), .tile_rows = tile_rows};
    memcpy(key.work, work, sizeof key.work);
    double *costs = rcc_map_get(&search->split_costs, &key, sizeof key);
    if (!costs) {
        costs = RCC_NEW_ARRAY(search->arena, double, RCC_SPLIT_COUNT);
        for (enum rcc_split each = RCC_SPLIT_NONE; each < RCC_SPLIT_COUNT; each++)
            costs[each] = find_split_us(search, work, tile_rows, each);
        rcc_map_put(search->arena, &search->split_costs, &key, sizeof key, costs);
    }
    return costs;
}

struct rcc_tile_choice rcc_best_tile_rows(int64_t rows, double (*cost_us)(void *user, int64_t tile_rows),
                                          void *user)
{
    struct rcc_tile_choice best = {1, INFINITY};
    int patience = PATIENCE;
    for (int64_t height = rcc_min(rows, MAX_TILE_ROWS); height > 0 && patience > 0; height--) {
        height = rcc_ceil_div(rows, rcc_ceil_div(rows, height));
        struct rcc_tile_choice choice = {height, cost_us(user, height)};
        if (isinf(choice.us) && height % 4) /* a fused add has run on multiples of 4 */
            choice =
                (struct rcc_tile_choice){rcc_round_up(height, 4), cost_us(user, rcc_round_up(height, 4))};
        patience = choice.us < best.us ? PATIENCE : patience - isfinite(choice.us);
        if (choice.us < best.us)
            best = choice;
    }
    /* Spare rows can reach a recipe that the exact height misses: most types never ran on two or three rows.
     */
    const int64_t taller[] = {4, rcc_common_tile_rows(rows)};
    for (size_t i = 0; i < RCC_COUNT(taller); i++) {
        double us = cost_us(user, taller[i]);
        if (us < best.us)
            best = (struct rcc_tile_choice){taller[i], us};
    }
    return best;
}

struct together {
    struct rcc_search *search;
    const struct rcc_work *works;
    const int64_t *repeats;
    size_t count;
};

static double together_us(void *user, int64_t tile_rows)
{
    const struct together *t = user;
    double best = INFINITY;
    for (enum rcc_split split = RCC_SPLIT_NONE; split < RCC_SPLIT_COUNT; split++) {
        double us = 0;
        for (size_t i = 0; i < t->count && isfinite(us); i++)
            if (!t->repeats || t->repeats[i])
                us += (double)(t->repeats ? t->repeats[i] : 1) *
                      rcc_split_us(t->search, &t->works[i], tile_rows, split);
        best = fmin(best, us);
    }
    return best;
}

double rcc_alone_us(struct rcc_search *search, const struct rcc_work *works, const int64_t *repeats,
                    size_t count)
{
    return rcc_best_tile_rows(rcc_m(&works[0].geometry), together_us,
                              &(struct together){search, works, repeats, count})
        .us;
}
