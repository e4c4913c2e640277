/* Shares a kernel among the cores, and picks the height of its row tiles. */
#pragma once

#include "compiler/cost/tiling.h"
#include "ir/kernel/kernels.h"

struct rcc_work rcc_kernel_work(const struct rcc_kernel *kernel, enum rcc_form a_form, enum rcc_form c_form);

enum rcc_split { RCC_SPLIT_NONE, RCC_SPLIT_ROWS, RCC_SPLIT_BATCHES, RCC_SPLIT_COLS, RCC_SPLIT_COUNT };

/* One core's share. */
struct rcc_share {
    struct rcc_range batches, tiles, cols;
};

/* Returns the number of blocks, or 0 if the split does not apply. No two blocks write to one cache line. */
int rcc_split_work(const struct rcc_work *work, int64_t tile_rows, enum rcc_split split, int cores,
                   struct rcc_share out_blocks[RCC_CORES]);

/* The tasks of one of `count` blocks, which share the DRAM. */
struct rcc_tiling rcc_block_tiling(const struct rcc_search *search, const struct rcc_work *work,
                                   int64_t tile_rows, const struct rcc_share *block, int count);

/* By split, the time of the slowest core; infinite if the split does not apply or no allowed recipe fits. */
const double *rcc_each_split_us(struct rcc_search *search, const struct rcc_work *work, int64_t tile_rows);

static inline double rcc_split_us(struct rcc_search *search, const struct rcc_work *work, int64_t tile_rows,
                                  enum rcc_split split)
{
    return rcc_each_split_us(search, work, tile_rows)[split];
}

/* A tile height that each fp16 kernel is made to allow, in cubes, so that any group of them has a plan.
 * Twelve rows are the fewest that a fused multiply or maximum was measured with. */
static inline int64_t rcc_common_tile_rows(int64_t rows)
{
    return rows >= 12 ? 12 : 1;
}

struct rcc_tile_choice {
    int64_t tile_rows;
    double us;
};

/* Tries heights that cut `rows` into equal tiles, from the tallest down, until they stop getting cheaper. */
struct rcc_tile_choice rcc_best_tile_rows(int64_t rows, double (*cost_us)(void *user, int64_t tile_rows),
                                          void *user);

/* The least time for works of equal rows that share a tile height and a split. `repeats` may be NULL. */
double rcc_alone_us(struct rcc_search *search, const struct rcc_work *works, const int64_t *repeats,
                    size_t count);
