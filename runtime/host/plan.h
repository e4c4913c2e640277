/* A prepared host step. It runs a tile at a time: some rows along one dimension, by some columns. */
#pragma once

#include "runtime/host/host.h"
#include "runtime/host/transfer.h"

/* One coordinate of an operand. Coordinate p lies at p / block * block_stride + p % block * stride. */
struct rcc_axis {
    int64_t first, step[RCC_MAX_STEP_RANK], index_step;
    int64_t block, block_stride, stride;
};

/* Whatever moves linearly is summed in the last axis, whose block is 1. */
enum { RCC_AXES = 3, RCC_LINEAR_AXIS = RCC_AXES - 1 };

enum rcc_action {
    RCC_PERFORM,
    RCC_SKIP,       /* unused, or done by its user */
    RCC_FORWARD,    /* a store that copies straight from the operand of the load in sources[0] */
    RCC_FINISH,     /* a store that computes its value from `terms` */
    RCC_ROW_PASS,   /* the result of the plan's row pass, whose `terms` are the values that it reads */
    RCC_DEQUANTISE, /* computes its value from `terms` and the operand of the load in sources[0] */
    RCC_ACCUMULATE  /* an addition of the operand of the load in sources[1] to sources[0], in place */
};

struct rcc_host_op {
    struct rcc_instruction in; /* possibly rewritten, even to RCC_HOST_MUL_ADD */
    enum rcc_action action;
    enum rcc_opcode_class class;
    int source_count, uses;
    struct rcc_axis axes[RCC_AXES]; /* of its operand, or of a POSITION */
    int format;                     /* of its operand */
    bool varies_along, varies_down; /* within a tile */
    bool is_fixed;                  /* the same in every tile */
    int64_t slot, pitch;            /* in bytes */
    enum rcc_finish finish;
    const struct rcc_host_op *terms[RCC_TERMS]; /* NULL where absent */
    const struct rcc_host_op *row_op; /* a softmax or norm of the value, which gives centre and scale */
};

/* The last two dimensions are those of a tile. */
struct rcc_host_plan {
    struct rcc_host_step step;
    const struct rcc_routines *routines;
    int rank;
    int64_t dims[RCC_MAX_STEP_RANK];
    bool is_map_pass;
    struct rcc_map_pass map_pass;
    bool has_row_pass;
    struct rcc_row_pass row_pass;
    bool needs_whole_rows, is_serial;
    bool is_turned;        /* the step's short rows run down a tile, which holds them whole */
    enum rcc_host_sum sum; /* if the whole program stores a sum of its loads, in their order */
    const uint16_t *table; /* the result for each f16, if the whole program is looked up */
    uint16_t *own_table;   /* the same, unless it is another plan's */
    int64_t tile_rows, tile_cols, tiles, tiles_per_task;
    int64_t pitch; /* of a tile's rows, in elements */
    int64_t bounces, bounce_bytes, thread_bytes;
    int op_count;
    struct rcc_host_op ops[];
};

enum { RCC_TASK_WORK = 1 << 16 }; /* elements times instructions; about twice the cost of waking a thread */

/* After those of rcc_transfer. */
enum { RCC_BOUNCE_VALUE = RCC_TRANSFER_BOUNCES, RCC_BOUNCE_ELEMENTS, RCC_BOUNCES };

/* A row pass has more, each for two tiles of f32: one tile for each of its streams, and then its room. */
enum { RCC_ROW_PASS_BOUNCES = RCC_ROW_STREAMS / 2 + 1 };

static inline bool rcc_op_moves(const struct rcc_host_op *op, int dim)
{
    return op->axes[0].step[dim] || op->axes[1].step[dim] || op->axes[2].step[dim];
}

/* Sets each op's axes, and the plan's dimensions: as few as can be, with the best for a tile's rows next to
 * last. Also decides whether threads may share the step. */
void rcc_plan_shape(struct rcc_host_plan *plan);

/* Rewrites ops into fewer passes. Needs their uses and variation. */
void rcc_plan_fuse(struct rcc_host_plan *plan);

static inline struct rcc_host_op *rcc_op_source(struct rcc_host_plan *plan, const struct rcc_host_op *op,
                                                int number)
{
    return &plan->ops[op->in.sources[number]];
}

static inline bool rcc_ops_vary_alike(const struct rcc_host_op *a, const struct rcc_host_op *b)
{
    return a->varies_along == b->varies_along && a->varies_down == b->varies_down &&
           a->is_fixed == b->is_fixed;
}

/* How many rows a tile needs for its operands to use whole cache lines. */
int64_t rcc_plan_rows_wanted(const struct rcc_host_plan *plan);

/* False if its guard has something to judge, for which the step must run again by its ops. */
bool rcc_run_map_pass(const struct rcc_host_plan *plan, uint8_t *const *buffers, struct rcc_pool *pool);

void rcc_look_up_halves(const uint16_t *table, struct rcc_track to, struct rcc_track from, int64_t rows,
                        int64_t groups);

/* Integer instructions, an element at a time. False after a division by zero. */
bool rcc_integer_each(const struct rcc_instruction *in, const struct rcc_tile_value *out,
                      const struct rcc_tile_value *sources, int64_t rows, int64_t cols);
void rcc_integer_reduce(const struct rcc_instruction *in, uint8_t *out, const uint8_t *row, int64_t count);

static inline int64_t rcc_integer_at(const uint8_t *row, int64_t col, bool is_wide)
{
    return is_wide ? ((const int64_t *)row)[col] : ((const int32_t *)row)[col];
}
