/* Gives a test a struct rcc_ctx of its own as its state. */
#pragma once

#include <stdlib.h>

#include "ir/base/diag.h"

static inline int test_new_context(void **state)
{
    *state = calloc(1, sizeof(struct rcc_ctx));
    return !*state;
}

static inline int test_free_context(void **state)
{
    struct rcc_ctx *ctx = *state;
    rcc_arena_free(&ctx->arena);
    free(ctx);
    return 0;
}

#define TEST_WITH_CTX(function) cmocka_unit_test_setup_teardown(function, test_new_context, test_free_context)
