/* What to compile a file with: options, and the dimensions that make its entry points. */
#pragma once

#include "compiler/compile.h"
#include "compiler/front/front.h"

enum { RCC_MAX_ENTRY_POINTS = 256 };

struct rcc_dim_list {
    const char *name;
    RCC_VEC(int64_t) values;
    RCC_VEC(const char *) spellings;
    bool is_range; /* from `least` to its one value; its sizes are chosen once all are known */
    int64_t least;
};

struct rcc_request {
    struct rcc_options options;
    RCC_VEC(struct rcc_dim_list) dims;
    RCC_VEC(struct rcc_bound_input) bound_inputs;
    RCC_VEC(struct rcc_bound_param) params;
    RCC_VEC(struct rcc_image_input) images;
    bool has_state; /* then RCC_STATE_DIM is among the dims */
};

#define RCC_DEFAULT_REQUEST ((struct rcc_request){.options = RCC_DEFAULT_OPTIONS})

/* Reads the file once for each combination of the dimensions' values; the last dimension moves fastest. An
 * entry point is named by the dimensions that have several values, as in "M=32", or else is "main".
 * Where clearing filler is costly, that entry point has none, and one more after all the others, as in "below
 * M=32", does. The first graph's `files` are all that the request reads. Returns NULL after reporting. */
struct rcc_named_graph *rcc_request_graphs(struct rcc_ctx *ctx, const struct rcc_request *given,
                                           const char *path, size_t *out_count);
