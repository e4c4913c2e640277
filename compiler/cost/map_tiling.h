/* Cuts one core's share of a kernel on maps into tasks. In such a share, a tile is one line of the result. */
#pragma once

#include "compiler/cost/work.h"

/* The axes along which a share is cut. A stream's pixels are all rows. */
enum rcc_cut { RCC_CUT_ROWS, RCC_CUT_COLS, RCC_CUT_FILTERS, RCC_CUT_COUNT };

struct rcc_map_tiling {
    int64_t parts[RCC_CUT_COUNT]; /* as equal as they can be, the larger first */
    bool filters_outer;           /* each tile of filters goes over all pixels, to keep its weights */
    bool runs_alone;              /* each task is a job, and `us` has its submit */
    double us;                    /* infinite if no allowed recipe fits */
};

/* What kernels that cost the same have in common, and the tilings found for them. */
struct rcc_map_layer {
    struct rcc_task whole;
    struct rcc_share all;           /* of one image */
    int64_t line_unit, filter_unit; /* shares and tiles start at multiples of these */
    bool skips_lines;               /* its tasks fetch only the lines that windows read */
    struct rcc_map tilings;
};

struct rcc_map_layer *rcc_map_layer(struct rcc_search *search, const struct rcc_kernel *kernel);

static inline struct rcc_share rcc_whole_map_share(const struct rcc_map_layer *layer,
                                                   const struct rcc_kernel *kernel)
{
    return (struct rcc_share){{0, rcc_batch_count(&kernel->c.shape)}, layer->all.tiles, layer->all.cols};
}

/* The cheapest way through the share while `busy_cores` use the DRAM. */
const struct rcc_map_tiling *rcc_best_map_tiling(struct rcc_search *search, struct rcc_map_layer *layer,
                                                 const struct rcc_share *share, int busy_cores);

/* The cheapest with one more part along some axis. */
struct rcc_map_tiling rcc_finer_map_tiling(const struct rcc_search *search, const struct rcc_map_layer *layer,
                                           const struct rcc_share *share, int busy_cores,
                                           const struct rcc_map_tiling *tiling);

static inline int64_t rcc_map_task_count(const struct rcc_share *share, const struct rcc_map_tiling *tiling)
{
    return share->batches.count * tiling->parts[RCC_CUT_ROWS] * tiling->parts[RCC_CUT_COLS] *
           tiling->parts[RCC_CUT_FILTERS];
}

/* A task with its sizes and banks, and where it starts in the kernel's views. It has no addresses. */
struct rcc_map_task {
    struct rcc_task task;
    struct rcc_position input, output;
};

struct rcc_map_task rcc_map_task_at(const struct rcc_map_layer *layer, const struct rcc_share *share,
                                    const struct rcc_map_tiling *tiling, int64_t index);
