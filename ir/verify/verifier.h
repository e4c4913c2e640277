/* What the files of the verifier share. */
#pragma once

#include "ir/base/line_notes.h"
#include "ir/base/numbers.h"
#include "ir/hw/regs.h"
#include "ir/verify/verify.h"

enum rcc_precision {
    RCC_INT8,
    RCC_INT16,
    RCC_FP16,
    RCC_BFLOAT16,
    RCC_INT32,
    RCC_FP32,
    RCC_INT4,
    RCC_TF32,
    RCC_ANY_PRECISION
};

/* DPU_RDMA's COMB_USE when the main engine reads the even surfaces of an operand, and the EW engine the odd.
 */
enum { RCC_ENGINES_SHARE_OPERAND = 5 };

/* The bytes that a task moves through one address register: runs of `length` at the address plus `offset`,
 * repeated over up to three dimensions. */
struct rcc_dma {
    enum rcc_reg reg;
    bool writes;
    enum rcc_precision precision;
    int64_t offset, length, counts[3], strides[3];
};

struct rcc_dma_list {
    struct rcc_dma items[9];
    int count;
};

/* Where an address register points, and the bytes of that buffer which may be reached through it. */
struct rcc_binding {
    bool is_bound;
    size_t buffer;
    int64_t offset, low, high;
};

enum { RCC_LUT_ENTRIES = 513 };

/* The registers as a task finds them. In a bundle an address is its buffer and offset. */
struct rcc_task_state {
    uint32_t enable;
    uint64_t values[RCC_REG_COUNT];
};

/* An item's place in the order: how many of each lane's items have ended before it starts, with itself. */
struct rcc_moment {
    uint32_t lane, seen[RCC_LANES];
};

/* The buffers that a core's weights came from in one stage. */
struct rcc_weight_fetch {
    uint32_t stage;
    uint64_t buffer; /* the first */
    bool has_others;
};

/* Numbers in a core's lane: of its latest job with weights, and of the latest with some from another buffer.
 */
struct rcc_fetching_items {
    uint64_t buffer;
    uint32_t latest, other;
};

struct rcc_core_state {
    uint64_t groups[2][RCC_REG_COUNT];
    bool is_written[2][RCC_REG_COUNT]; /* in this job */
    bool group[RCC_BLOCK_COUNT], alternates[RCC_BLOCK_COUNT];
    int16_t lut[2][RCC_LUT_ENTRIES];
    int lut_filled[2]; /* entries written from the first on, in this job */
    uint32_t lut_access;
    bool loads_lut; /* in the words of the present task */
    size_t tasks_in_job;
    struct rcc_weight_fetch f16_weights;
    struct rcc_task_state task, before;
};

struct rcc_tracked_buffer {
    const char *name;
    int64_t size;
    bool starts_written;
    bool starts_with_host;        /* no core holds its bytes before a transfer */
    struct rcc_line_notes *notes; /* NULL if nothing writes to it */
};

/* What the tables of fields say of a whole register. */
struct rcc_reg_facts {
    uint32_t field_bits;
    uint32_t fixed_bits, fixed_value; /* the fields that take one value in all programs from boards */
    bool is_address;
};

struct rcc_verifier {
    struct rcc_ctx *ctx;
    struct rcc_arena arena;
    struct rcc_loc file;
    struct rcc_verdict verdict;
    int findings[RCC_RULE_COUNT];
    struct rcc_reg_facts regs[RCC_REG_COUNT];

    const char *node; /* or NULL */
    const char *unit; /* "task" or "host step" */
    size_t index;

    struct rcc_core_state cores[RCC_CORES], *core;
    bool knows_history; /* false in a bare list of words, which may begin anywhere */
    bool ping_pong_chain;
    enum rcc_target drivers; /* that may run a bundle */
    void *fetched;           /* room for the words of one task of a case */
    int64_t fetch_room;

    struct rcc_tracked_buffer *buffers;
    uint32_t stage, first_stage; /* notes from before the first stage are of another run */
    int place;
    const struct rcc_moment *moment; /* NULL where only stages give the order */
    struct rcc_fetching_items f16_fetches[RCC_CORES];
    bool tracks_copies;
};

/* report.c */
struct rcc_verifier *rcc_verifier_start(struct rcc_ctx *ctx, struct rcc_loc file);
struct rcc_verdict rcc_verifier_end(struct rcc_verifier *v);
/* Reports unless `holds`, and returns it. */
bool rcc_require(struct rcc_verifier *v, bool holds, enum rcc_rule rule, const char *format, ...)
    RCC_PRINTF(4);
void rcc_require_equal_fields(struct rcc_verifier *v, const struct rcc_task_state *task,
                              const enum rcc_field (*pairs)[2], size_t count);

/* registers.c */
void rcc_begin_job(struct rcc_verifier *v, int core, bool ping_pong_chain);
/* One word of a body. `address` replaces the word's value unless it is NULL. */
void rcc_apply_word(struct rcc_verifier *v, uint64_t word, const uint64_t *address);
/* Applies every rule that needs no memory. Returns false if the task is too broken to say what it moves. */
bool rcc_start_task(struct rcc_verifier *v, uint32_t enable);

static inline int64_t rcc_task_field(const struct rcc_task_state *task, enum rcc_field field)
{
    return rcc_field_get(field, (uint32_t)task->values[rcc_fields[field].reg]);
}

/* ports.c: what a task is, and what it reads and writes. */
int64_t rcc_precision_bits(int64_t precision);
bool rcc_is_float(int64_t precision);
bool rcc_is_written_through(enum rcc_reg reg);
bool rcc_is_convolution(const struct rcc_task_state *task);
bool rcc_is_depthwise(const struct rcc_task_state *task);
/* 0 unless the input is packed pixels. */
int64_t rcc_packed_channels(const struct rcc_task_state *task);
int64_t rcc_tap_count(const struct rcc_task_state *task);
/* The room that a pixel takes there: three atoms take that of four. */
int64_t rcc_atoms_in_cbuf(const struct rcc_task_state *task);
bool rcc_is_standalone_f16(const struct rcc_task_state *task);
bool rcc_uses_lut(const struct rcc_task_state *task);
bool rcc_takes_ew_operand(const struct rcc_task_state *task);
int64_t rcc_filters_in_group(const struct rcc_task_state *task);
/* Reads come before writes. */
struct rcc_dma_list rcc_task_dma(const struct rcc_task_state *task);

/* cbuf_rules.c, cna_rules.c, dpu_rules.c, lut_rules.c */
void rcc_check_cbuf(struct rcc_verifier *v, const struct rcc_task_state *task);
void rcc_check_cna(struct rcc_verifier *v, const struct rcc_task_state *task);
void rcc_check_dpu(struct rcc_verifier *v, const struct rcc_task_state *task);
void rcc_check_ppu(struct rcc_verifier *v, const struct rcc_task_state *task);
void rcc_check_lut(struct rcc_verifier *v, const struct rcc_task_state *task);

/* untried.c */
void rcc_learn_fixed_fields(struct rcc_reg_facts *regs);
void rcc_check_fixed_fields(struct rcc_verifier *v, enum rcc_reg reg, uint32_t value);
void rcc_check_idle_fields(struct rcc_verifier *v, const struct rcc_task_state *task);

/* unshown.c: for the task just started. `bindings` is indexed by register. */
void rcc_check_unshown(struct rcc_verifier *v, const struct rcc_binding *bindings);

/* memory.c */
void rcc_track_writes(struct rcc_verifier *v, struct rcc_tracked_buffer *buffer);
/* The rules of memory for the task just started. `bindings` is indexed by register. */
void rcc_check_task_memory(struct rcc_verifier *v, const struct rcc_binding *bindings);
/* A read or write by v->place, inside its buffer. */
void rcc_touch_region(struct rcc_verifier *v, const struct rcc_region *region, enum rcc_precision precision,
                      bool writes);
void rcc_apply_transfer(struct rcc_verifier *v, const struct rcc_transfer *transfer);
/* For v->moment, as a write that changes no byte. */
void rcc_hold_region(struct rcc_verifier *v, const struct rcc_region *region);

/* order.c. Stages are counted from the entry point's first. */
struct rcc_item_order;
/* NULL if the entry point has no items, or after reporting that they are not its stages' work. */
const struct rcc_item_order *rcc_read_order(struct rcc_verifier *v, const struct rcc_bundle *bundle,
                                            size_t entry);
/* One for each of the stage's jobs, or steps. */
const struct rcc_moment **rcc_moments_of(struct rcc_verifier *v, const struct rcc_item_order *order,
                                         uint32_t stage, enum rcc_item_kind kind);
void rcc_check_transfer_order(struct rcc_verifier *v, const struct rcc_item_order *order, uint32_t stage);
