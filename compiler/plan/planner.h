/* What the files of the planner share. The steps are declared in the order that they run. */
#pragma once

#include "compiler/cost/map_tiling.h"
#include "compiler/plan/plan.h"
#include "ir/base/file.h"

/* A kernel that another must follow. Bit RCC_CORES * i + j is set if the later one's block i shares memory
 * with its block j. */
struct rcc_wait {
    const struct rcc_kernel *earlier;
    unsigned meetings;
};

/* A kernel on maps under some split, with the barriers that it would add. */
struct rcc_map_rival {
    int cores; /* 0 if it cannot be split so */
    double us;
};

/* What is decided for a kernel. */
struct rcc_assignment {
    enum rcc_split split;
    int64_t task_rows; /* of the result, in each of the tiles that its blocks count */
    size_t stage;
    size_t turn;           /* orders the host kernels of a stage, and then their numbers do */
    size_t lingers;        /* how many later stages are likely to start before it ends */
    bool is_steady;        /* it depends on steady inputs and constants alone */
    uint32_t domain;       /* of its constants, if it is on the NPU */
    unsigned weights_home; /* a bit for the home of its weights, if its stage may read no other; or 0 */
    int block_count;
    struct rcc_share blocks[RCC_CORES];
    int cores[RCC_CORES];
    double us;       /* on each of its cores, or on the host */
    bool runs_alone; /* on maps: each of its tasks is a job */
    RCC_VEC(struct rcc_wait) waits;
    struct rcc_map_rival rivals[RCC_SPLIT_COUNT];
};

/* A banded map is never whole: each core keeps the part that it uses in a storage of its own. */
struct rcc_bands {
    bool is_banded;
    struct rcc_share boxes[RCC_CORES];
    struct rcc_storage *storages[RCC_CORES];
};

/* The address spaces that weights have filled so far. */
struct rcc_domains {
    uint32_t count, buffers[RCC_MAX_DOMAINS];
    int64_t bytes[RCC_MAX_DOMAINS];
    struct rcc_map holders;
    RCC_VEC(uint32_t) claims; /* by storage of this entry: 1 plus the domain whose tasks read it, or 0 */
};

struct rcc_planner {
    struct rcc_ctx *ctx;
    struct rcc_search *search;
    struct rcc_schedule *schedule;
    struct rcc_map placed_constants, placed_states, placed_inputs;
    struct rcc_domains domains;
    uint32_t steady_buffer; /* or 0 */

    struct rcc_program *program;
    struct rcc_entry *entry;
    struct rcc_assignment *assignments; /* by kernel */
    struct rcc_bands *bands;            /* by storage that the lowering made */
};

/* The first buffers are one of each kind, in the order of the kinds. */
static inline struct rcc_buffer_record *rcc_buffer(const struct rcc_planner *p, enum rcc_buffer_kind kind)
{
    return &p->schedule->buffers.items[kind];
}

static inline struct rcc_work rcc_planned_work(const struct rcc_kernel *kernel)
{
    return rcc_kernel_work(kernel, kernel->a.storage->form, kernel->c.storage->form);
}

/* groups.c. Leaves: each TILED matrix has a form and a tile height, and each NPU kernel on matrices a split
 * and its task_rows. Copies between an input or output and a storage with the same bytes are removed, though
 * the kernels keep their numbers. Returns false with no error if it has added to search->host_tables. */
bool rcc_plan_groups(struct rcc_planner *p);

/* Reports that the board file leaves the node no recipe. Returns false. */
bool rcc_report_ruled_out(struct rcc_planner *p, const struct rcc_node *node);

/* segments.c. Leaves: each kernel on maps has its blocks and their cores, and it is known which maps are
 * banded. */
bool rcc_plan_segments(struct rcc_planner *p);
/* `shares` are by core, and may be empty. */
void rcc_assign_map_shares(struct rcc_planner *p, const struct rcc_kernel *kernel, enum rcc_split split,
                           const struct rcc_share shares[RCC_CORES]);

/* waits.c. Leaves: each kernel has its blocks, its time and the kernels that it waits for. */
void rcc_plan_waits(struct rcc_planner *p);

/* steady.c. Leaves: the steady kernels are marked, as are the storages in which they leave their results. */
void rcc_find_steady_kernels(struct rcc_planner *p);
/* Once kernels have their last stages. Leaves: an empty stage follows the steady ones, for their transfers.
 */
void rcc_close_steady_stages(struct rcc_planner *p);
/* How many stages it takes to hold the steady kernels. */
size_t rcc_count_steady_stages(const struct rcc_planner *p);
/* Gives those storages their places. */
void rcc_place_steady_results(struct rcc_planner *p);

/* stages.c. Leaves: each kernel is in the earliest stage that its inputs and the source of its weights allow,
 * with a core for each block. Steady kernels have the first stages to themselves. */
void rcc_plan_stages(struct rcc_planner *p);

/* branches.c. Leaves: independent kernels on maps have a core each, where that shortens their stage. */
void rcc_plan_branches(struct rcc_planner *p);

/* overlap.c. Leaves: kernels that can wait have moved to later stages where their place would be idle. */
void rcc_plan_overlap(struct rcc_planner *p);

/* pipeline.c. Leaves: independent chains of kernels are staggered over the stages, if the host and the cores
 * then work at once, and each kernel has its turn and knows how long it lingers. */
void rcc_plan_pipeline(struct rcc_planner *p);

/* bands.c. Leaves: each band is a storage. */
void rcc_plan_bands(struct rcc_planner *p);
struct rcc_task rcc_place_map_task(const struct rcc_planner *p, const struct rcc_kernel *kernel, int core,
                                   const struct rcc_map_task *cut);

/* spread.c. Leaves: each NPU kernel has a domain for its constants, and no stage reads from two. */
bool rcc_spread_weights(struct rcc_planner *p);
uint32_t rcc_weights_buffer(struct rcc_planner *p, const struct rcc_storage *storage);
/* Once the stages are priced: adds what moving between address spaces costs. */
void rcc_price_domains(struct rcc_planner *p);

/* tasks.c. Leaves: the stages hold jobs, whose tasks name storages in place of buffers. */
bool rcc_plan_tasks(struct rcc_planner *p);

/* constants.c. Leaves: constant and prepared storages that are read have a place, shared where they are
 * equal. */
void rcc_place_constants(struct rcc_planner *p);
/* A new storage of zeros, one cache line long, that tasks may read. */
const struct rcc_storage *rcc_place_zeros(struct rcc_planner *p);
/* Equal for storages that would put the same bytes in `buffer`. */
struct rcc_bytes rcc_constant_key(struct rcc_planner *p, const struct rcc_storage *storage, uint32_t buffer);

/* memory.c. Leaves: every storage and task has its final place. Two storages share bytes only if every use of
 * one happens before every use of the other. */
bool rcc_plan_memory(struct rcc_planner *p);

/* host_steps.c. Leaves: the stages hold host steps, and the schedule this entry's set-up steps. */
void rcc_plan_host_steps(struct rcc_planner *p);
/* In the order that they run. */
rcc_kernel_list rcc_host_kernels_in_turn(struct rcc_planner *p);
/* Needs only the layouts. */
double rcc_host_kernel_us(struct rcc_planner *p, const struct rcc_kernel *kernel);

/* explain.c. Leaves: the entry lists its nodes, with their times, limits and runners-up. */
void rcc_explain_entry(struct rcc_planner *p);

/* order.c, once all entries are planned. Leaves: the entry has items, and their time, if they beat its
 * stages. It has none where a sync takes a whole buffer, or a switch of address space must stop every core.
 */
void rcc_plan_order(struct rcc_planner *p, struct rcc_entry *entry);

/* explain_maps.c, for a kernel on maps. There may be no runner-up. */
const char *rcc_map_plan_text(struct rcc_planner *p, const struct rcc_kernel *kernel);
const char *rcc_map_runner_up(struct rcc_planner *p, const struct rcc_kernel *kernel, double *out_extra_us);

/* Where a task that starts at this filter finds its bias, or its table of columns. */
struct rcc_place rcc_columns_place(const struct rcc_kernel *kernel, int64_t filter);
