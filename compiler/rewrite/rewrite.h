/* Copies a graph in order, and lets a rule replace each node by others. */
#pragma once

#include "ir/graph/graph.h"

/* Rules match on the old graph, whose user counts are complete, and build in the new one. */
struct rcc_rewrite {
    struct rcc_ctx *ctx;
    const struct rcc_graph *from;
    struct rcc_graph *to;
    const struct rcc_node *node;  /* the old node that is being replaced */
    size_t *users;                /* by old id: outputs, and operands of the nodes that outputs need */
    struct rcc_node **copies;     /* by old id: the new node with the same value */
    size_t first_added;           /* the id of the first new node that was made for `node` */
    const struct rcc_node *named; /* a new node that keeps its name even if the rule returns it */
    struct rcc_arena *scratch;    /* for what is not needed after this rewrite */
    void *state;                  /* the rule's own */
};

/* Returns a new node with the type and value of r->node, or NULL to have it copied. */
typedef struct rcc_node *rcc_rule(struct rcc_rewrite *r);

/* Leaves out the nodes that no output needs, except inputs. Those that the rule itself leaves unused go in
 * the next rewrite. `rule` may be NULL. Returns NULL after reporting, or silently if `graph` is NULL. */
const struct rcc_graph *rcc_rewrite_graph(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                          const char *pass, rcc_rule *rule, void *state);

/* Frees a graph that rcc_rewrite_graph returned, so that a series of passes holds two graphs and not all of
 * them. Its names and constants stay. `graph` may be NULL. */
void rcc_rewrite_release(const struct rcc_graph *graph);

/* These add a node at the location of the old node `origin`, and name it after that. The one that a rule
 * returns takes the name of r->node. As with rcc_graph_add, a NULL operand gives NULL. */
struct rcc_node *rcc_rewrite_add(struct rcc_rewrite *r, const struct rcc_node *origin, enum rcc_op op,
                                 struct rcc_node *const *inputs, int input_count,
                                 const struct rcc_attrs *attrs);
struct rcc_node *rcc_rewrite_constant(struct rcc_rewrite *r, const struct rcc_node *origin,
                                      const struct rcc_constant *constant);
/* The op and attributes of `origin` on other operands. `second` is ignored if it has only one. */
struct rcc_node *rcc_rewrite_like(struct rcc_rewrite *r, const struct rcc_node *origin,
                                  struct rcc_node *first, struct rcc_node *second);

static inline struct rcc_node *rcc_copy_of(const struct rcc_rewrite *r, const struct rcc_node *old)
{
    return r->copies[old->id];
}
