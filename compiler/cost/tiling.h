/* Cuts one core's share of a kernel into tasks. */
#pragma once

#include "compiler/cost/cost.h"
#include "compiler/options.h"
#include "ir/base/map.h"

/* The rules of a search, and what it has found so far. */
struct rcc_search {
    struct rcc_arena *arena;
    struct rcc_machine machine;
    uint64_t allowed_recipes;
    bool lacks_recipes; /* a board file has ruled some out, so a kernel may have no plan */
    bool optimise, avoids_overflow;
    int cores;
    int64_t domain_bytes;
    struct rcc_map split_costs, slicings, map_layers;
    struct rcc_map *host_tables; /* by node: no tile of its group is large enough for a look-up task */
};

struct rcc_search rcc_search_new(struct rcc_arena *arena, const struct rcc_options *options, int cores);

/* An NPU kernel, as far as its cost and its recipes depend on it. The bytes before its epilogue are a key, so
 * none of them is hidden. */
struct rcc_work {
    struct rcc_geometry geometry; /* with spare channels, but no spare rows */
    int64_t batches;
    int64_t a_pitch, c_pitch; /* each storage's stored_cols */
    enum rcc_kind kind;
    enum rcc_dtype in, out;
    enum rcc_form a_form, c_form;
    bool x_per_channel, takes_max;
    bool one_group_a_task; /* its K is part of longer filters, of which only each group is contiguous */
    bool reserved;
    struct rcc_epilogue epilogue;
};

/* Ways to describe the same memory to a matmul task. */
enum rcc_port_style {
    RCC_AS_STORED,
    RCC_AS_ONE_ROW, /* a cube of one row is also a row-major array, and the other way round */
    RCC_AS_FOLD,
};

struct rcc_tiling {
    int64_t rows, cols; /* of a task; only a stream's rows can be fewer than a tile's */
    enum rcc_port_style style;
    bool cols_outer; /* each range of columns goes down all the tiles, which keeps its weights in the CBUF */
    double us;       /* infinite if no allowed recipe fits */
};

/* A task with its sizes, forms and banks, but no addresses or reuse bits. `rows` are the result's. */
struct rcc_task rcc_work_task(const struct rcc_work *work, int64_t tile_rows, enum rcc_port_style style,
                              struct rcc_range rows, int64_t cols);

bool rcc_task_is_allowed(const struct rcc_search *search, const struct rcc_task *task);

/* False if the task must be a job of its own. */
bool rcc_may_chain(const struct rcc_search *search, const struct rcc_task *task);

/* With its submit, if it is a job of its own. */
double rcc_task_us(const struct rcc_search *search, const struct rcc_task *task);

/* Leaves the load of the task's table to a task before it, where that is allowed. */
void rcc_spare_table_load(const struct rcc_search *search, struct rcc_task *task);

/* The cheapest way through `tiles` tiles of `cols` columns on one core. */
struct rcc_tiling rcc_best_tiling(const struct rcc_search *search, const struct rcc_work *work,
                                  int64_t tile_rows, int64_t tiles, int64_t cols);

/* Weights come in whole filter groups, and a result must serve as the next matmul's K. */
static inline int64_t rcc_result_cols(enum rcc_dtype in, int64_t n)
{
    int64_t multiple = in == RCC_I4 ? rcc_filter_group(in) : RCC_K_BLOCK;
    return (n + multiple - 1) / multiple * multiple;
}
