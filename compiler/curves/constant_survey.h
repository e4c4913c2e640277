/* What one pass over a constant finds out about the sizes of its values. */
#pragma once

#include "ir/graph/constant.h"

/* Of the rows, or of the columns. A line's size is its root mean square, rounded down to three bits. The
 * three sizes leave out lines of zeros, and are infinite if there are no others. */
struct rcc_line_sizes {
    double quietest, median, loudest;
    double longest; /* the greatest Euclidean length */
    double zero_share;
};

/* With a larger share of zeros, many of a product's results miss the largest activation. */
#define RCC_SPARSE_SHARE 0.25

struct rcc_survey {
    double low, high;
    bool is_finite;
    bool is_sparse;                      /* it has many zeros, apart from whole rows and columns of them */
    double length;                       /* Euclidean, of all its elements */
    struct rcc_line_sizes rows, columns; /* along the last axis, and along the one before */
};

/* `known` keeps each survey, so that entry points which share a constant read it once. */
const struct rcc_survey *rcc_survey_constant(struct rcc_arena *arena, struct rcc_map *known,
                                             const struct rcc_constant *constant);
