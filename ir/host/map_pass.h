/* Steps on maps whose rows are too short for vectors, and that the runtime therefore runs along the pixels.
 * The cost model finds them in the same way. */
#pragma once

#include "ir/host/step.h"

enum rcc_map_pass_kind {
    RCC_FILL_PIXELS, /* from dense bytes, f16 or f32, through arithmetic by channel, to f16 or i8 pixels */
    RCC_PICK_ATOMS,  /* the maximum of some views of an f16 or i8 map, or a copy of one, to another map */
};

enum { RCC_MOST_PASS_SOURCES = 64, RCC_MOST_PASS_OPS = 8, RCC_BYTE_VALUES = 256 };

/* The value so far, with a constant or a load that only moves from channel to channel. */
struct rcc_channel_op {
    enum rcc_opcode opcode; /* ADD, SUB, MUL or DIV; on the way to i8 also ROUND, which has no `other` */
    const struct rcc_instruction *other;
};

/* Offsets and steps are in bytes. */
struct rcc_map_pass {
    enum rcc_map_pass_kind kind;
    const struct rcc_operand *from, *to;
    int rank; /* of the dimensions that are not channels. The routines run along the last */
    int64_t dims[RCC_MAX_STEP_RANK], from_steps[RCC_MAX_STEP_RANK], to_steps[RCC_MAX_STEP_RANK];
    int64_t from_start, to_start;
    int source_count;                       /* channels, or views */
    int64_t sources[RCC_MOST_PASS_SOURCES]; /* from from_start */
    /* Of RCC_FILL_PIXELS. It writes the zeros of spare lanes too, in place of the step's clear. */
    int64_t surface_bytes;
    bool is_guarded; /* after the last op */
    int op_count;
    struct rcc_channel_op ops[RCC_MOST_PASS_OPS];
};

/* For a step that is well formed. The pass points into it. */
bool rcc_find_map_pass(const struct rcc_host_step *step, struct rcc_map_pass *out_pass);

/* Where an operand of RCC_FILL_PIXELS has a channel of the first pixel. */
int64_t rcc_channel_offset(const struct rcc_host_step *step, const struct rcc_operand *to,
                           const struct rcc_operand *operand, int channel);

enum { RCC_MOST_SHORT_ROW = 16 };

/* The dimension of the pixels, if a softmax, sum or maximum has short rows and is faster along that.
 * Otherwise -1. */
int rcc_step_long_dim(const struct rcc_host_step *step);
