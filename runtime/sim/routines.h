/* The inner loops, once for each instruction set. Every version gives the same values. */
#pragma once

#include "ir/base/numbers.h"
#include "runtime/sim/lut.h"
#include "runtime/sim/port.h"

/* The loops work on 32-bit lanes: one float, or two int16 values that are neighbours along K. */
enum rcc_sim_format {
    RCC_SIM_FROM_F16,
    RCC_SIM_FROM_BF16,
    RCC_SIM_FROM_TF32,
    RCC_SIM_FROM_I16,
    RCC_SIM_FROM_I8,
    RCC_SIM_FROM_I4
};

/* Bytes of memory that become one lane. */
static inline int rcc_sim_lane_bytes(enum rcc_sim_format format)
{
    return format == RCC_SIM_FROM_I4 ? 1 : format == RCC_SIM_FROM_TF32 || format == RCC_SIM_FROM_I16 ? 4 : 2;
}

/* A panel holds the weights of 16 filters, as lanes [step][filter]. */
enum { RCC_SIM_PANEL_FILTERS = 16 };

struct rcc_sim_product {
    uint32_t *sums; /* [row][16]: floats or int32 */
    const uint32_t *features, *panel;
    const size_t *row_starts, *block_starts; /* a block of a row's features is at the sum of the two */
    size_t sum_stride;                       /* lanes from row to row */
    int rows, steps;
    int block; /* steps that are summed apart, then added to `sums` */
};

enum rcc_sim_op {
    RCC_SIM_MAX,
    RCC_SIM_MIN,
    RCC_SIM_ADD,
    RCC_SIM_SUBTRACT,
    RCC_SIM_MULTIPLY,
    RCC_SIM_DIVIDE,
    RCC_SIM_BY_SIGN, /* one factor or shift for values from 0 up, another for negative ones */
    RCC_SIM_LOOK_UP
};

/* round((x + before) * scale / 2^shift + after) */
struct rcc_sim_converter {
    int32_t before, scale, after;
    int shift;
    bool ties_away;
};

/* Counts are of lanes, and multiples of 8. Nothing need be aligned. */
struct rcc_sim_routines {
    void (*expand)(enum rcc_sim_format format, void *lanes, const uint8_t *bytes, int count);
    void (*pack)(enum rcc_sim_format format, uint32_t *panel, const uint8_t *weights, size_t filter_stride,
                 int steps);
    /* Not for RCC_SIM_FROM_I16, whose sums need more than 32 bits. */
    void (*multiply)(enum rcc_sim_format format, const struct rcc_sim_product *product);
    /* values = values op operands, or op `constant` if there are none. Maximum and minimum keep a NaN. */
    void (*apply)(enum rcc_sim_op op, float *values, const float *operands, float constant, int count);
    void (*scale_by_sign)(float *values, float positive, float negative, int count);
    /* Both write every NaN as the same one: instruction sets differ in which they produce. */
    void (*store_f16)(uint8_t *bytes, const float *values, int count);
    void (*store_f32)(uint8_t *bytes, const float *values, int count);
    /* The exponent field wraps, so a zero comes out as a large number: the LUT's "zero fault". */
    void (*lower_exponents)(uint16_t *halves, int by, int count);
    /* The index is the nearest integer; a NaN stays one. */
    void (*look_up_floats)(const struct rcc_sim_lookup *lookup, float *values, int count);

    /* Integers are held in doubles, since neither AVX2 nor NEON multiplies 64-bit integers. That is exact: a
     * result has at most 49 bits, but for the EW product, which saturates at once. Counts are whole atoms. */
    void (*widen)(int bits, double *values, const uint8_t *bytes, int count);
    void (*narrow)(int bits, uint8_t *bytes, const double *values, int count); /* saturates */
    /* The operands repeat after `period` values. */
    void (*apply_integers)(enum rcc_sim_op op, double *values, const double *operands, int period, int count);
    /* Ties go to even, and the result saturates to int32. */
    void (*shift_by_sign)(double *values, int positive, int negative, int count);
    void (*convert)(const struct rcc_sim_converter *converter, double *values, int count);
    void (*look_up_integers)(const struct rcc_sim_lookup *lookup, double *values, int count);
};

/* NULL where this machine cannot run them. */
const struct rcc_sim_routines *rcc_sim_portable_routines(void);
const struct rcc_sim_routines *rcc_sim_avx2_routines(void);
const struct rcc_sim_routines *rcc_sim_neon_routines(void);
