/* Matches layers against the globs of --keep-fp16. */
#pragma once

#include "compiler/options.h"
#include "ir/graph/graph.h"

struct rcc_kept_names {
    struct rcc_ctx *ctx;
    const struct rcc_quantize_options *options;
    bool *has_matched;   /* by glob */
    const char *example; /* of a name that would match */
};

struct rcc_kept_names rcc_new_kept_names(struct rcc_ctx *ctx, const struct rcc_quantize_options *options);

/* Without what earlier passes added. */
const char *rcc_written_name(struct rcc_arena *arena, const struct rcc_node *node);
/* Under which a file holds the constant or its source, or NULL. */
const char *rcc_key_in_file(const struct rcc_constant *constant);

/* Why the layer stays in fp16, or NULL if no glob names it or the constant `weights`. */
const char *rcc_kept_by_name(struct rcc_kept_names *names, const struct rcc_node *layer,
                             const struct rcc_node *weights);

/* Reports each glob that has matched nothing. */
bool rcc_all_globs_matched(const struct rcc_kept_names *names);
