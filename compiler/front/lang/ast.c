#include "compiler/front/lang/ast.h"

struct rcc_expr *rcc_expr_new(struct rcc_arena *arena, enum rcc_expr_kind kind, struct rcc_loc loc,
                              const char *text)
{
    struct rcc_expr *expr = RCC_NEW(arena, struct rcc_expr);
    *expr = (struct rcc_expr){.kind = kind, .loc = loc, .text = text};
    return expr;
}

struct rcc_expr *rcc_expr_append(struct rcc_expr *parent, struct rcc_expr *child)
{
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    return parent;
}

size_t rcc_expr_count(const struct rcc_expr *parent)
{
    size_t count = 0;
    for (const struct rcc_expr *child = parent->first; child; child = child->next)
        count++;
    return count;
}
