/* The records of a bundle. Each is stored as it is here: little-endian, with no hidden gaps.
 * A name is an offset into the string table. */
#pragma once

#include "ir/base/length_code.h"
#include "ir/host/step.h"

/* Elements [first, first + count) of another table. */
struct rcc_span {
    uint32_t first, count;
};

/* A bit for each driver that may run the bundle. */
enum rcc_target { RCC_TARGET_RKNPU = 1, RCC_TARGET_ROCKET = 2, RCC_TARGET_ANY = 3 };

enum rcc_buffer_kind {
    RCC_BUFFER_WEIGHTS,      /* in the file; read by tasks, and by host steps from the file's own bytes */
    RCC_BUFFER_TABLES,       /* in the file; read by host steps only, so never on the device */
    RCC_BUFFER_PREPARED,     /* zeroed, then filled by the set-up steps at load; read by tasks only */
    RCC_BUFFER_IO,           /* of an instance: inputs and outputs, zeroed at first */
    RCC_BUFFER_SCRATCH,      /* of an instance: undefined at the start of a run */
    RCC_BUFFER_HOST_SCRATCH, /* the same, but never on the device */
    RCC_BUFFER_STATE,        /* of an instance: zeroed at first and at a reset, kept between runs */
    RCC_BUFFER_KIND_COUNT
};

/* Each WEIGHTS buffer that is not empty has an address space, or domain, of its own, and a stage's tasks read
 * only one of them. On rknpu, up to half of the submits within 1 ms of a switch of domain never start
 * (measured: oRKLLM/ork-driver). */
enum { RCC_MAX_DOMAINS = 16, RCC_DOMAIN_SWITCH_US = 1200 };

/* A buffer may be empty. */
struct rcc_buffer_record {
    uint32_t kind, reserved;
    int64_t size;
};

/* A row-major input or output, at a multiple of 64 bytes. */
struct rcc_tensor_record {
    uint32_t name, dtype, rank, buffer;
    int64_t offset;
    int64_t dims[RCC_MAX_RANK];
};

/* One for each entry point, or none at all: the sizes that it takes below its own. */
struct rcc_sizing_record {
    struct rcc_span dimensions, lengths;
};

enum { RCC_MAX_DIMENSIONS = 64 }; /* of an entry point */

/* Unless `least` is `most`, its value in a run is the caller's size for an axis of an input. */
struct rcc_dimension_record {
    uint32_t name, refusal; /* names; the second is empty, or says why it cannot be smaller */
    uint32_t tensor, axis;
    int64_t least, most;
};

enum rcc_length_use {
    RCC_USE_AXIS,      /* the caller's size for axis `index` of the tensor */
    RCC_USE_VALUE,     /* element `index` of an i64 tensor, which the runtime sets and host steps read */
    RCC_USE_POSITION,  /* the largest value of an input that is the position of an update */
    RCC_USE_CONDITION, /* sizes for which it is negative are refused */
    RCC_USE_SIZE, /* the tensor is an output, whose size for axis `index` a run writes to the i64 output that
                     the formula numbers */
    RCC_USE_STEADY_VALUE, /* a value that steady stages read, so that they must run again when it changes */
    RCC_USE_COUNT
};

/* A formula of its entry point's dimensions. */
struct rcc_length_record {
    struct rcc_span steps;
    uint32_t use, text; /* `text` is a name: the formula as people write it, or what a condition is for */
    uint32_t tensor, index;
};

/* What format 1 has in place of those three: one for each tensor, or none at all. */
struct rcc_bucket_record {
    int64_t largest_value; /* of an input that is the position of an update; otherwise INT64_MAX */
    /* Names, for each axis, with 0 for none. Axes of one dimension are filled up, and cropped, in proportion.
     */
    uint32_t dimensions[RCC_MAX_RANK];
    uint32_t refusals[RCC_MAX_RANK]; /* why an axis that differs between entry points may not be filled up */
};

/* What an input held in the samples that fixed the scales. A run fails on values far from that. */
struct rcc_range_record {
    uint32_t tensor;
    float low, high;
    float least_peak; /* the largest magnitude in the quietest sample */
};

/* An input that is likely to keep its value between runs. The first `stages` stages of its entry point depend
 * on such inputs alone, and a run may skip them if they ran last and none of those has changed. Entry points
 * that have the input at one offset share its value. */
struct rcc_steady_record {
    uint32_t entry, tensor, stages;
};

enum rcc_access { RCC_READS = 1, RCC_WRITES = 2 };

/* The address register at `word` of the body gets the buffer's address plus `offset`. Through it the task
 * touches only [offset, offset + extent). */
struct rcc_relocation {
    uint16_t word, access;
    uint32_t buffer, offset, extent;
};

enum rcc_task_flags {
    RCC_TASK_MAY_CHAIN = 1,      /* it may share a hardware chain with other tasks */
    RCC_TASK_PING_PONG_SAFE = 2, /* it loads no LUT */
    RCC_TASK_NEEDS_PREVIOUS =
        4, /* it uses CBUF or LUT contents from earlier in its job: do not split before it */
};

/* A body is words without a trailer, with 0 in each address. Equal bodies are stored once. */
struct rcc_task_record {
    struct rcc_span body, relocations;
    uint16_t enable, flags;
    float modelled_us; /* so that a runtime can keep jobs short of a driver's time limit */
};

/* A chain of tasks on one core. */
struct rcc_job_record {
    struct rcc_span tasks;
    uint32_t core, ping_pong;
};

struct rcc_step_record {
    struct rcc_span clears, operands, instructions;
    uint32_t rank, name; /* the node to blame when the step fails */
    int64_t dims[RCC_MAX_STEP_RANK];
};

enum { RCC_HOST = RCC_CORES }; /* beside cores 0 to 2, the fourth place that can hold bytes */

/* Bytes that were last written by `from` and are about to be needed elsewhere. Where memory is shared this is
 * a cache sync, or nothing between two cores; where each core has its own buffers it is a copy. With `to` 0
 * the host's dirty cache lines are only written back, so that they cannot later land on the NPU's results. */
struct rcc_transfer {
    struct rcc_region region;
    uint32_t from, to; /* `to` has a bit for each place */
};

/* The transfers come first. Then the jobs run, in order on each core, beside the host steps, which run in
 * order. Only the end of a stage orders one place against another. The last stage may hold transfers alone.
 */
struct rcc_stage_record {
    struct rcc_span transfers, jobs, steps;
};

enum { RCC_LANES = RCC_HOST + 1 };

enum rcc_item_kind { RCC_ITEM_TRANSFERS, RCC_ITEM_JOB, RCC_ITEM_STEP, RCC_ITEM_KIND_COUNT };

/* A looser order for the same work as the stages'. Each core has a lane, and so has the host. A lane does its
 * items one at a time, in the order of their table, and an item starts once `after[l]` of the entry point's
 * items in each lane l have ended. Those all come earlier in the table, so nothing can deadlock. A run ends
 * when all have. The items of the steady stages come first.
 *
 * A job is in its core's lane, and a step in the host's, in the stages' order. Transfers may be in any: the
 * CPU thread that serves the lane does them, as the syncs that rcc_walk_syncs gives for that item alone. No
 * sync may be wider than that. */
struct rcc_item {
    uint16_t kind, lane;
    uint32_t stage;          /* that has the records, counted from the entry point's first */
    struct rcc_span records; /* one job, one step, or some transfers */
    uint32_t after[RCC_LANES];
};

/* How the tool brings a picture file to the size of an input. */
enum rcc_fit { RCC_FIT_STRETCH, RCC_FIT_CROP, RCC_FIT_LETTERBOX, RCC_FIT_COUNT };

struct rcc_entry_record {
    uint32_t name, fit;
    struct rcc_span inputs, outputs, stages;
};

/* The notes below are optional. They explain a bundle and never change what it does. */

enum rcc_grade { RCC_MEASURED, RCC_DERIVED, RCC_NEVER };

/* One for each task. Element (r, c) of its m by n result lies at the written address plus
 * r * row_bytes + (c / lanes) * surface_bytes + (c % lanes) * size, where an atom has `lanes` elements. */
struct rcc_task_note {
    uint32_t node, recipes, operation; /* names; `operation` is as in "matmul+add" */
    uint8_t grade, in_dtype, out_dtype, reserved;
    uint32_t m, k, n;                /* k is 0 without a matmul */
    uint32_t valid_rows, valid_cols; /* the rest is spare */
    uint32_t row_bytes, surface_bytes;
    uint32_t layouts;                      /* a name, as in "cube>cube" */
    int64_t first_row, first_k, first_col; /* of this tile in the node */
};

/* One for each host step. */
struct rcc_step_note {
    uint32_t nodes;  /* a name: the nodes that it computes, with commas */
    uint32_t reason; /* a name: why they are on the host; empty for a layout change */
    double modelled_us;
};

/* One for each stage. */
struct rcc_stage_note {
    double transfer_us, modelled_us; /* the second includes the first */
    double submit_us;                /* for each job */
};

/* One for each item: when it is modelled to run, from the start of the run. */
struct rcc_item_note {
    double start_us, end_us;
};

/* One for each entry point. */
struct rcc_entry_note {
    int64_t macs, npu_macs; /* of the graph */
    int64_t issued_macs;    /* of the tasks, with spare rows and columns */
    int64_t dram_bytes;     /* that the tasks read and write */
    int64_t scratch_bytes, live_bytes;
    double modelled_us;
};

enum rcc_bound {
    RCC_BOUND_MACS,
    RCC_BOUND_WEIGHTS,
    RCC_BOUND_INPUT,
    RCC_BOUND_OUTPUT,
    RCC_BOUND_OVERHEAD, /* submits, the starts of tasks and LUT loads */
    RCC_BOUND_HOST,
    RCC_BOUND_COUNT
};

/* One for each node that has a task or a host step of its own, by entry point and in the order that they
 * start. */
struct rcc_node_note {
    uint32_t entry;
    uint32_t name, reason, plan, runner_up; /* names; all but the first may be empty */
    uint32_t reserved;
    double bound_us[RCC_BOUND_COUNT]; /* its host steps, and its slowest core in each stage */
    double limit_us, runner_up_us;
    double shared_submit_us; /* in format 1, a submit that the limit counts and the node does not pay */
};

/* What an error is a measure of. */
enum rcc_error_basis {
    RCC_ERROR_ON_SAMPLES,  /* against the float graph, with all that earlier layers lost */
    RCC_ERROR_ESTIMATED,   /* the layer's own, by w8a8 */
    RCC_ERROR_IN_CHECK,    /* as on the samples, but in a run by `regcc check` */
    RCC_ERROR_OF_ROUNDING, /* what such a run lost in the layer's own quantize, where no float graph is known
                            */
    RCC_ERROR_BASIS_COUNT
};

/* One for each layer whose error is known, in the graph's order. An error is the length of a difference over
 * the length of the right values. Figures that are not known are 0. */
struct rcc_error_note {
    uint32_t name;
    uint16_t basis, is_int8;
    float error;
    float cost;      /* the error that it alone is estimated to give the outputs when in int8 */
    float saturated; /* a share of its values */
};
