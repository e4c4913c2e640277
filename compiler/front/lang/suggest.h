/* Finds the word that a misspelt one was meant to be. */
#pragma once

#include "ir/base/diag.h"

/* Set `typed`, offer each candidate, then read `best`, which stays NULL if none is close. */
struct rcc_suggestion {
    const char *typed, *best;
    int distance;
};

void rcc_suggest(struct rcc_suggestion *suggestion, const char *candidate);

/* Adds "did you mean" to the latest diagnostic, or else `otherwise` unless that is NULL. Returns false. */
bool rcc_hint_suggestion(struct rcc_ctx *ctx, const struct rcc_suggestion *suggestion, const char *otherwise);
