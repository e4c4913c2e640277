/* Chooses how a matmul's K is cut, and where the slices are summed. Short slices leave room in the CBUF for
 * more rows, and so need fewer passes over the weights, but each one writes a partial result. */
#pragma once

#include "compiler/cost/tiling.h"

/* Its bytes are a key, so none of them is hidden. */
struct rcc_matmul {
    struct rcc_geometry geometry;
    int64_t batches;
    enum rcc_dtype in, out;
    int64_t exact_terms; /* of i4: how many terms in a row cannot saturate with these weights; 0 if unknown */
    int64_t block_k;     /* its features arrive in blocks so wide, which makes that the best slice; or 0 */
    bool needs_wide_sums; /* a partial sum might overflow fp16 where the whole does not */
    bool prefers_whole_k; /* a gather reads rows of the same weights, which are then stored once */
    bool reads_flat;      /* its left operand is row-major already, so a cube costs a copy */
    bool writes_output;   /* the same for its result */
    bool reserved[4];
};

enum rcc_sum {
    RCC_SUM_FUSED,    /* each slice adds the sum so far in its epilogue */
    RCC_SUM_STREAMED, /* standalone tasks add them */
    RCC_SUM_HOST,
    RCC_SUM_OVERLAPPED, /* the host adds each slice while the NPU computes the next */
};

struct rcc_slicing {
    int64_t k; /* of each slice but the last */
    enum rcc_sum sum;
    enum rcc_dtype partial, accumulator; /* what a slice writes, and what the host sums in */
    bool has_form;                       /* fp16 leaves its forms to the planner */
    enum rcc_form form;
    double us;
};

/* `all_rows` lists the matmul's rows in every entry point, which then get the same slices and so share packed
 * weights; it may be empty. Returns NULL if no allowed recipe gives the right result. */
const struct rcc_slicing *rcc_choose_slicing(struct rcc_search *search, const struct rcc_matmul *matmul,
                                             const int64_t *all_rows, size_t entry_count);
