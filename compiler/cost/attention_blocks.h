/* Chooses the blocks that attention is cut into. More blocks hide more of the NPU's time behind the host's
 * softmax, or the reverse, but each adds a stage. */
#pragma once

#include "compiler/cost/tiling.h"

struct rcc_attention_sizes {
    enum rcc_dtype dtype;          /* of the matmuls' operands */
    int64_t batches, heads, group; /* key heads, and queries to each */
    int64_t rows, keys, key_width, value_width;
};

struct rcc_attention_block {
    int64_t heads, rows;
};

/* With fewer rows than this, a matmul waits for its weights, so heads that share keys become one matmul. */
enum { RCC_MOST_FOLDED_ROWS = 96 };

/* Whether the host alone is faster with fp16 keys and values that it has written itself. */
bool rcc_is_attention_for_host(struct rcc_search *search, const struct rcc_attention_sizes *sizes);

struct rcc_attention_block rcc_choose_attention_block(struct rcc_search *search,
                                                      const struct rcc_attention_sizes *sizes);
