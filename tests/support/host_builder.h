/* Writes host steps by hand, and owns their buffers. Each operand has a buffer of its own. */
#pragma once

#include <stdlib.h>

#include "runtime/host/host.h"

enum { BUILDER_ROOM = 64 };

struct builder {
    struct rcc_host_step step;
    struct rcc_operand operands[BUILDER_ROOM];
    struct rcc_instruction instructions[RCC_MAX_STEP_INSTRUCTIONS];
    uint8_t *buffers[BUILDER_ROOM];
    int64_t sizes[BUILDER_ROOM];
    struct rcc_region clear; /* for a step that has one */
};

static inline struct builder *build_begin(int rank, const int64_t *dims)
{
    struct builder *b = calloc(1, sizeof *b);
    b->step = (struct rcc_host_step){.rank = rank, .operands = b->operands, .instructions = b->instructions};
    for (int d = 0; d < rank; d++)
        b->step.dims[d] = dims[d];
    return b;
}

static inline void build_end(struct builder *b)
{
    for (size_t i = 0; i < b->step.operand_count; i++)
        free(b->buffers[i]);
    free(b);
}

/* The buffer is left unset, and ends where the operand does. */
static inline int build_operand(struct builder *b, struct rcc_operand operand)
{
    uint32_t number = operand.buffer = (uint32_t)b->step.operand_count++;
    struct rcc_region extent = rcc_operand_extent(&b->step, &operand);
    void *buffer;
    b->operands[number] = operand;
    b->sizes[number] = extent.offset + extent.length;
    if (posix_memalign(&buffer, RCC_LINE_BYTES, (size_t)b->sizes[number]))
        abort();
    b->buffers[number] = buffer;
    return (int)number;
}

static inline int build(struct builder *b, struct rcc_instruction instruction)
{
    b->instructions[b->step.instruction_count] = instruction;
    return (int)b->step.instruction_count++;
}

static inline int build_op(struct builder *b, int opcode, int dtype, int x, int y)
{
    return build(b, (struct rcc_instruction){.opcode = opcode, .dtype = dtype, .sources = {x, y}});
}

static inline int build_load(struct builder *b, struct rcc_operand operand)
{
    return build(b, (struct rcc_instruction){.opcode = RCC_HOST_LOAD,
                                             .dtype = operand.dtype,
                                             .operand = build_operand(b, operand)});
}

/* Returns the buffer. */
static inline void *build_store(struct builder *b, struct rcc_operand operand, int value)
{
    operand.is_written = true;
    int number = build_operand(b, operand);
    build(b, (struct rcc_instruction){.opcode = RCC_HOST_STORE,
                                      .dtype = b->instructions[value].dtype,
                                      .operand = number,
                                      .sources = {value}});
    return b->buffers[number];
}

/* For a step of rank 2: its shape, in blocks of the given size. */
static inline struct rcc_operand build_blocked(const struct builder *b, int dtype, int64_t rows, int64_t cols)
{
    int64_t stored_cols = (b->step.dims[1] + cols - 1) / cols * cols;
    return (struct rcc_operand){.dtype = dtype,
                                .layout = rcc_blocked_layout(rows, cols, stored_cols),
                                .row_step = {1, 0},
                                .col_step = {0, 1}};
}

static inline struct rcc_operand build_dense(const struct builder *b, int dtype)
{
    return build_blocked(b, dtype, 1, b->step.dims[1]);
}

static inline struct rcc_host_result build_run(const struct builder *b, enum rcc_host_isa isa,
                                               struct rcc_pool *pool)
{
    struct rcc_host_plan *plan = rcc_host_prepare(&b->step, isa);
    void *workspace = malloc(rcc_host_workspace_size(plan, pool));
    struct rcc_host_result result = rcc_host_run(plan, b->buffers, pool, workspace);
    free(workspace);
    rcc_host_plan_destroy(plan);
    return result;
}
