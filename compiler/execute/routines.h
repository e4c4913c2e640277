/* The executor's inner loops, once for each instruction set. All sets give the same bits. */
#pragma once

#include "ir/graph/graph.h"

enum { RCC_STRIP_ROWS = 6, RCC_STRIP_COLS = 256, RCC_WIDEST_VECTOR = 16 };

/* sums[row][col] = starts[row] + the sum over k of left[row][k * left_step] * right[places[k] + col], taken
 * in the order of k. Columns are rounded up to whole vectors, so `right` needs room after its end. */
struct rcc_strip {
    const float *left[RCC_STRIP_ROWS]; /* all are valid, whatever `rows` is */
    float starts[RCC_STRIP_ROWS];
    const float *right;
    const int64_t *places;
    int64_t left_step, terms, rows, cols;
};

typedef void rcc_strip_routine(const struct rcc_strip *strip, float (*sums)[RCC_STRIP_COLS]);

/* `count` results of an elementwise op. An operand that does not move is one value for all of them. */
struct rcc_float_span {
    const struct rcc_attrs *attrs;
    const float *a, *b;
    bool a_moves, b_moves;
    float *out;
    int64_t count;
};

typedef void rcc_span_routine(const struct rcc_float_span *span);

struct rcc_float_routines {
    rcc_strip_routine *multiply;
    rcc_span_routine *each[RCC_OP_COUNT]; /* NULL for an op that has none */
};

extern const struct rcc_float_routines rcc_float_routines_baseline, rcc_float_routines_avx2;
rcc_strip_routine rcc_multiply_strip_avx512;
