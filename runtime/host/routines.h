/* The vector routines: one source, in vector/, compiled for each instruction set. */
#pragma once

#include "ir/host/map_pass.h"
#include "ir/host/row_pass.h"

enum {
    RCC_GROUP = 8,  /* elements that a move handles as one */
    RCC_BATCH = 16, /* that arithmetic does; a uniform value is held this many times */
    RCC_SUM_LANES =
        32 /* that a reduction does, whatever the vector width, which fixes the order of its sums */
};

/* Offsets along one direction of a blocked layout, found without dividing. A linear walk has a step of 0. */
struct rcc_walk {
    int64_t advance, jump; /* added at every move, and on entering another block */
    int64_t step, phase, block;
};

/* Returns the distance moved. */
static inline int64_t rcc_walk_next(struct rcc_walk *walk)
{
    walk->phase += walk->step;
    if (walk->phase < walk->block)
        return walk->advance;
    walk->phase -= walk->block;
    return walk->advance + walk->jump;
}

/* Lines of groups, in bytes. A group is contiguous, but for 32-bit elements, which a cube holds in fours. */
struct rcc_track {
    uint8_t *start;
    struct rcc_walk lines, groups;
    int64_t second_half;
    int64_t ahead; /* from a group to one worth prefetching, or 0 */
};

/* Conversions from f32 to a float type store one and the same NaN, as CPUs differ in the NaNs that they make.
 */
enum rcc_move {
    RCC_MOVE_NONE,
    RCC_COPY_8,
    RCC_COPY_16,
    RCC_COPY_32,
    RCC_TRANSPOSE_16, /* of a multiple of RCC_GROUP lines */
    RCC_TRANSPOSE_32,
    RCC_UNPACK_NIBBLES,
    RCC_PACK_NIBBLES,
    RCC_F16_TO_F32,
    RCC_BF16_TO_F32,
    RCC_I32_TO_F32,
    RCC_I8_TO_I32,
    RCC_I16_TO_I32,
    RCC_BOOL_TO_I32,
    RCC_U8_TO_I32,
    RCC_U8_TO_F32,
    RCC_F32_TO_F32,
    RCC_F32_TO_F16,
    RCC_F32_TO_BF16,
    RCC_F32_TO_I32,
    RCC_F32_TO_BOOL,
    RCC_I32_TO_I16,
    RCC_I32_TO_I8,
    RCC_I32_TO_I4,
    RCC_I32_TO_BOOL,
    RCC_I32_TO_U8,
    RCC_ADD_FROM_F16, /* these three add to what the destination holds */
    RCC_ADD_FROM_F32,
    RCC_ADD_FROM_I32,
    RCC_MOVE_COUNT
};

/* A value of a tile, in the workspace. Rows are stored up to a multiple of RCC_SUM_LANES; routines may write
 * the spare lanes.
 */
struct rcc_tile_value {
    uint8_t *data;
    int64_t pitch; /* in bytes; 0 if every row is the same */
    int64_t step;  /* 1, or 0 if uniform */
};

/* Fused instructions, which round like those that each replaces. */
enum {
    RCC_HOST_MUL_ADD = RCC_OPCODE_COUNT,
    RCC_HOST_ROW_ABS_MAX,
    RCC_HOST_SILU_MUL, /* a * sigmoid(a) * b */
    RCC_HOST_GELU_MUL, /* a * (erfc(a * -sqrt(1/2)) * 0.5) * b */
    RCC_FUSED_OPCODE_COUNT
};

/* Arithmetic that a store does on the way to memory. */
enum rcc_finish {
    RCC_SCALE_TO_F16,       /* value * scale */
    RCC_SCALE_TWICE_TO_F16, /* value * scale * gain */
    RCC_AFFINE_TO_F16,      /* (value - centre) * scale * gain + bias, with one centre for each row */
    RCC_QUANTISE_TO_I8,     /* round(value / scale) */
    RCC_QUANTISE_TO_I4,     /* the same, a byte for each */
    RCC_QUANTISE_WITH_ZERO, /* round(value / scale) + bias, to i8 */
    RCC_FINISH_COUNT
};

enum { RCC_TERM_VALUE, RCC_TERM_CENTRE, RCC_TERM_SCALE, RCC_TERM_GAIN, RCC_TERM_BIAS, RCC_TERMS };

/* The last pass of a softmax or a norm: (x - centre) * scale. */
struct rcc_scaling {
    float centre, scale;
};

enum rcc_host_sum { RCC_SUM_NONE, RCC_SUM_F32_TO_F16, RCC_SUM_F32, RCC_SUM_I32, RCC_SUM_COUNT };
enum { RCC_MOST_ADDENDS = 32 };

/* Cubes that differ only in where they start. Their lines are an atom apart. */
struct rcc_addends {
    struct rcc_track track;
    int count;
    const uint8_t *starts[RCC_MOST_ADDENDS];
};

enum { RCC_ROW_STREAMS = RCC_ROW_GAIN }; /* the roles that may lie in memory */

/* A tile of a row pass. Groups are evenly spaced, and those of f32 are dense. */
struct rcc_row_job {
    struct rcc_track tracks[RCC_ROW_STREAMS]; /* with no start where absent */
    int sizes[RCC_ROW_STREAMS];               /* of an element */
    struct rcc_tile_value gain, bias;         /* aligned for vectors */
    int opcode;
    float real, scale;
    int64_t rows, cols;
    float *room; /* for four rows of a tile */
    int64_t room_pitch;
};

enum { RCC_WOVEN_PIXELS = 256 };

/* What is done to each element of one channel: ADD, MUL or DIV with each value in turn, or ROUND. */
struct rcc_channel_arithmetic {
    int count;
    uint8_t opcodes[RCC_MOST_PASS_OPS];
    float values[RCC_MOST_PASS_OPS];
};

typedef void rcc_sum_routine(const struct rcc_track *to, const struct rcc_addends *from, int64_t lines,
                             int64_t groups);
typedef void rcc_move_routine(const struct rcc_track *to, const struct rcc_track *from, int64_t lines,
                              int64_t groups);
typedef void rcc_each_routine(const struct rcc_tile_value *out, const struct rcc_tile_value *in, int64_t rows,
                              int64_t cols);
typedef void rcc_row_routine(float *out, float *in, int64_t count, float real);
/* Does the other passes, in place. */
typedef struct rcc_scaling rcc_scaling_routine(float *row, int64_t count, float real);
typedef void rcc_finish_routine(const struct rcc_track *to, const struct rcc_tile_value *terms, int64_t rows,
                                int64_t groups);

typedef void rcc_pick_routine(uint8_t *to, int64_t to_step, const uint8_t *from, int64_t from_step,
                              const int64_t *starts, int count, int64_t atoms);

struct rcc_routines {
    rcc_move_routine *move[RCC_MOVE_COUNT];
    rcc_each_routine *each_f32[RCC_FUSED_OPCODE_COUNT];
    rcc_each_routine *each_i32[RCC_FUSED_OPCODE_COUNT]; /* NULL where scalar code serves */
    /* In magnitude. A NaN is not. */
    bool (*is_all_below)(const struct rcc_tile_value *in, int64_t rows, int64_t cols, float limit);
    rcc_row_routine *row_f32[RCC_FUSED_OPCODE_COUNT];
    rcc_scaling_routine *scaling[RCC_OPCODE_COUNT];
    rcc_finish_routine *finish[RCC_FINISH_COUNT];
    /* from * gain * scale + bias, for i32 sums with a gain for each column and a scale for each row. */
    void (*dequantise)(const struct rcc_tile_value *out, const struct rcc_track *from,
                       const struct rcc_tile_value *terms, int64_t rows, int64_t groups);
    rcc_sum_routine *sum[RCC_SUM_COUNT];
    void (*softmax_pass)(const struct rcc_row_job *job), (*norm_pass)(const struct rcc_row_job *job);
    /* A softmax, sum or maximum down each column. */
    void (*rows_down)(const struct rcc_instruction *instruction, const struct rcc_tile_value *out,
                      const struct rcc_tile_value *in, int64_t rows, int64_t cols);
    /* For map passes. Steps are in bytes. The first returns whether every result is finite. */
    bool (*channel_to_f16)(enum rcc_dtype dtype, uint16_t *out, const uint8_t *from, int64_t step,
                           int64_t batches, const struct rcc_channel_arithmetic *by);
    void (*weave)(uint8_t *out, int64_t pixel_bytes, uint16_t channels[RCC_GROUP][RCC_WOVEN_PIXELS],
                  int64_t groups);
    void (*channel_to_i8)(enum rcc_dtype dtype, uint8_t *out, const uint8_t *from, int64_t step,
                          int64_t batches, const struct rcc_channel_arithmetic *by);
    rcc_pick_routine *largest_f16_atoms, *largest_i8_atoms;
};

/* NEON on aarch64, and portable C elsewhere. */
extern const struct rcc_routines rcc_routines_baseline;
/* On x86-64 only. Needs AVX2, FMA and F16C. */
extern const struct rcc_routines rcc_routines_avx2;
