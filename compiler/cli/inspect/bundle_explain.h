/* Where each node's modelled time goes, as `regcc inspect --explain` shows it. */
#pragma once

#include "ir/base/diag.h"
#include "ir/bundle/bundle.h"

extern const char *const rcc_bound_names[RCC_BOUND_COUNT];

/* What follows from a node's note. */
struct rcc_node_verdict {
    const struct rcc_node_note *note;
    double modelled_us;
    double distance; /* its time over its limit; 0 if it has none */
    enum rcc_bound bound;
    bool has_runner_up, is_too_close; /* the model cannot rank plans within 25% */
};

struct rcc_node_verdict rcc_node_verdict(const struct rcc_bundle *bundle, const struct rcc_node_note *note);

/* The node notes of an entry point. */
struct rcc_span rcc_entry_nodes(const struct rcc_bundle *bundle, size_t entry);

/* Needs: the bundle has notes on its stages and entry points. */
void rcc_bundle_print_explanation(struct rcc_arena *arena, const struct rcc_bundle *bundle, bool colour,
                                  FILE *out);
