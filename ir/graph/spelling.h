/* What the printers of the two text forms share: names, and numbers that read back exactly. */
#pragma once

#include "ir/graph/attrs.h"

struct rcc_printer {
    struct rcc_ctx *ctx;
    FILE *out;
    bool json;
    const char **names; /* by id: distinct, and clear of the names of other nodes' outputs */
};

struct rcc_printer rcc_printer_start(struct rcc_ctx *ctx, const struct rcc_graph *graph, FILE *out,
                                     bool json);

/* Whether the output's name differs from its node's. */
bool rcc_output_is_alias(const struct rcc_printer *p, const struct rcc_graph_output *output);
/* Whether leaving the attribute out gives the same node. */
bool rcc_attr_is_implied(const struct rcc_attr_info *attr, const struct rcc_node *node);
const char *rcc_absolute_path(const struct rcc_printer *p, const char *path);

void rcc_spell_real(const struct rcc_printer *p, double value);
void rcc_spell_attr(const struct rcc_printer *p, const struct rcc_attr_info *attr,
                    const struct rcc_node *node);
/* As lists nested like the shape. */
void rcc_spell_values(const struct rcc_printer *p, const struct rcc_constant *constant);
