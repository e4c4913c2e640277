/* A context for repeated work whose memory and diagnostics must not pile up in the caller's. */
#pragma once

#include "ir/base/diag.h"

static inline void rcc_reset_inner_ctx(void *inner)
{
    struct rcc_ctx *ctx = inner;
    rcc_arena_free(&ctx->arena);
    *ctx = (struct rcc_ctx){.arena.on_exhausted = ctx->arena.on_exhausted};
}

/* It is freed with `outer` at the latest, so running out of memory in it loses nothing. */
static inline struct rcc_ctx *rcc_new_inner_ctx(struct rcc_arena *outer)
{
    struct rcc_ctx *inner = RCC_NEW(outer, struct rcc_ctx);
    inner->arena.on_exhausted = outer->on_exhausted;
    rcc_defer(outer, rcc_reset_inner_ctx, inner);
    return inner;
}
