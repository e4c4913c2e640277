/* The hazard rules, applied to words and submits alone: nothing here knows how they were planned. */
#pragma once

#include "ir/base/diag.h"
#include "ir/bundle/bundle.h"
#include "ir/verify/case.h"

enum rcc_rule {
#define RCC_RULE(id, ...) RCC_RULE_##id,
#include "ir/verify/rules.def"
#undef RCC_RULE
    RCC_RULE_COUNT
};

struct rcc_rule_info {
    const char *name;
    enum rcc_severity severity;
    const char *consequence;
};

extern const struct rcc_rule_info rcc_rules[RCC_RULE_COUNT];

struct rcc_verdict {
    size_t tasks, errors, warnings;
    uint64_t broken; /* a bit for each rule */
};

/* Each reports the first few findings of every rule at `file`, and counts them all. */

/* The records must be within their tables, as rcc_bundle_open and the emitter leave them. */
struct rcc_verdict rcc_verify_bundle(struct rcc_ctx *ctx, struct rcc_loc file,
                                     const struct rcc_bundle *bundle);
struct rcc_verdict rcc_verify_case(struct rcc_ctx *ctx, struct rcc_loc file, const struct rcc_case *submits);
/* Tasks one after another. Rules that need buffers, a submit or a task before the first are skipped. */
struct rcc_verdict rcc_verify_words(struct rcc_ctx *ctx, struct rcc_loc file, const uint64_t *words,
                                    size_t count);
