/* The schedule IR: everything is decided but the words themselves. */
#pragma once

#include "ir/base/diag.h"
#include "ir/bundle/records.h"
#include "ir/graph/constant.h"
#include "ir/schedule/task.h"

struct rcc_job {
    int core;
    bool ping_pong;
    RCC_VEC(struct rcc_task) tasks;
};

struct rcc_scheduled_step {
    struct rcc_host_step step;
    const char *node;           /* to blame when it fails */
    const char *nodes, *reason; /* as in struct rcc_step_note */
    double modelled_us;
};

/* Ordered as struct rcc_stage_record says. */
struct rcc_stage {
    RCC_VEC(struct rcc_transfer) transfers;
    RCC_VEC(struct rcc_job) jobs;
    RCC_VEC(struct rcc_scheduled_step) steps;
    struct rcc_stage_note note;
};

/* Its records are counted from its stage's first. */
struct rcc_scheduled_item {
    struct rcc_item item;
    struct rcc_item_note note;
};

struct rcc_io_tensor {
    const char *name;
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    struct rcc_place at;
    bool is_steady;
};

struct rcc_explained_node {
    const char *name, *reason, *plan, *runner_up; /* NULL for an empty one */
    struct rcc_node_note note;                    /* without its entry and names */
};

struct rcc_entry {
    const char *name;
    RCC_VEC(struct rcc_io_tensor) inputs, outputs;
    bool reads_lengths; /* from its last input, or last two if that is steady, which the runtime sets and the
                           caller does not see */
    RCC_VEC(struct rcc_stage) stages;
    RCC_VEC(struct rcc_scheduled_item) items; /* none if only the stages order it */
    size_t steady_stages;   /* as in struct rcc_steady_record; the last of them holds only transfers */
    uint32_t steady_buffer; /* where they leave their results */
    RCC_VEC(struct rcc_explained_node) nodes;
    struct rcc_entry_note note;
    int64_t int8_macs;
    double limit_us; /* that no plan of these nodes can beat */
};

/* `size` bytes of a WEIGHTS or TABLES buffer: a rows by cols matrix in `layout`, with zeros elsewhere.
 * Element (r, c) is element first + r * row_step + c * col_step of the source. In WEIGHTS, i4 is packed in
 * nibbles. */
struct rcc_packed_constant {
    struct rcc_place at;
    int64_t size;
    enum rcc_dtype dtype;
    struct rcc_layout layout;
    int64_t rows, cols;
    const struct rcc_constant *source;
    int64_t first, row_step, col_step;
    int64_t taps;             /* 0 for a matrix; see rcc_weights_by_tap */
    const int32_t *row_fills; /* with taps: what the spare int8 columns of each row hold; NULL for 0 */
};

/* The weights of a convolution on maps, from a source of [filters][channels or 1][y][x]. They lie as
 * [filter group][channel block][tap][filter][channel]. Zeros make the last group whole, and the last block is
 * short. `layer` has no spare channels or filters. The caller sets `at`. */
struct rcc_packed_constant rcc_weights_by_tap(const struct rcc_geometry *layer, enum rcc_dtype dtype,
                                              const struct rcc_constant *source);

struct rcc_schedule {
    enum rcc_target target;
    enum rcc_fit fit;
    RCC_VEC(struct rcc_buffer_record) buffers;
    RCC_VEC(struct rcc_packed_constant) constants; /* by rising offset within each buffer */
    RCC_VEC(struct rcc_scheduled_step) setup_steps;
    RCC_VEC(struct rcc_entry) entries;
};

/* Lists what must be synced or copied before each stage, and after the last.
 * Needs:  final buffers and offsets. Inputs, and state, start out with the host, and outputs end there.
 * Leaves: whoever reads a 64-byte line of IO, SCRATCH or STATE holds its latest bytes, and no line that the
 *         host dirtied is written by a core, in this run or the next, before it is written back. */
void rcc_plan_transfers(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, struct rcc_entry *entry);

/* Reports an internal error if a task rests on a recipe outside `allowed_recipes`, a reuse bit does not
 * follow from the task before it, or a task or step leaves its buffer. Races are left to the verifier. */
bool rcc_schedule_validate(struct rcc_ctx *ctx, const struct rcc_schedule *schedule,
                           uint64_t allowed_recipes);
