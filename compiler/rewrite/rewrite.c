#include "compiler/rewrite/rewrite.h"

#include "ir/base/inner_ctx.h"

struct rewritten {
    struct rcc_graph graph; /* first, as callers know only this */
    struct rcc_ctx *memory; /* of the nodes that were copied */
};

static struct rcc_arena *arena_of(const struct rcc_graph *rewritten)
{
    return &((const struct rewritten *)rewritten)->memory->arena;
}

void rcc_rewrite_release(const struct rcc_graph *graph)
{
    if (graph)
        rcc_arena_free(arena_of(graph));
}

static const char *part_name(struct rcc_rewrite *r, const struct rcc_node *origin)
{
    size_t part = r->to->nodes.count - r->first_added + 1;
    if (origin == r->node)
        return rcc_format(&r->ctx->arena, "%s (part %zu)", origin->name, part);
    return rcc_format(&r->ctx->arena, "%s (part %zu of %s)", origin->name, part, r->node->name);
}

struct rcc_node *rcc_rewrite_add(struct rcc_rewrite *r, const struct rcc_node *origin, enum rcc_op op,
                                 struct rcc_node *const *inputs, int input_count,
                                 const struct rcc_attrs *attrs)
{
    return rcc_graph_add(r->ctx, r->to, op, part_name(r, origin), origin->loc, inputs, input_count, attrs);
}

struct rcc_node *rcc_rewrite_constant(struct rcc_rewrite *r, const struct rcc_node *origin,
                                      const struct rcc_constant *constant)
{
    return rcc_graph_add_constant(r->ctx, r->to, part_name(r, origin), origin->loc, constant);
}

struct rcc_node *rcc_rewrite_like(struct rcc_rewrite *r, const struct rcc_node *origin,
                                  struct rcc_node *first, struct rcc_node *second)
{
    struct rcc_node *inputs[] = {first, second};
    return rcc_rewrite_add(r, origin, origin->op, inputs, origin->input_count, &origin->attrs);
}

static size_t *count_users(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    size_t *users = RCC_NEW_ARRAY(arena, size_t, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        users[graph->outputs.items[i].node->id]++;
    for (size_t id = 0; id < graph->nodes.count; id++)
        users[id] += graph->nodes.items[id]->op == RCC_OP_UPDATE;
    for (size_t id = graph->nodes.count; id-- > 0;)
        for (int i = 0; users[id] && i < graph->nodes.items[id]->input_count; i++)
            users[graph->nodes.items[id]->inputs[i]->id]++;
    return users;
}

static struct rcc_node *copy_node(struct rcc_rewrite *r)
{
    struct rcc_arena *arena = arena_of(r->to);
    struct rcc_node *copy = rcc_copy(arena, r->node, 1, sizeof *copy);
    copy->id = r->to->nodes.count;
    copy->axes = NULL;
    copy->inputs = RCC_NEW_ARRAY(arena, struct rcc_node *, copy->input_count);
    for (int i = 0; i < copy->input_count; i++)
        copy->inputs[i] = rcc_copy_of(r, r->node->inputs[i]);
    RCC_PUSH(arena, &r->to->nodes, copy);
    return copy;
}

static struct rcc_node *replace_node(struct rcc_rewrite *r, const char *pass, rcc_rule *rule)
{
    r->first_added = r->to->nodes.count;
    bool stays = r->node->op == RCC_OP_INPUT || r->node->op == RCC_OP_STATE || r->node->op == RCC_OP_UPDATE;
    struct rcc_node *result = rule && !stays ? rule(r) : NULL;
    if (!result)
        return copy_node(r);
    if (result->dtype != r->node->dtype || !rcc_shape_equal(&result->shape, &r->node->shape))
        rcc_internal_error(r->ctx, r->node->loc, "%s changed the type of '%s'", pass, r->node->name);
    if (result->id >= r->first_added && result != r->named)
        result->name = r->node->name;
    return result;
}

const struct rcc_graph *rcc_rewrite_graph(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                          const char *pass, rcc_rule *rule, void *state)
{
    if (!graph)
        return NULL;
    struct rcc_arena *arena = &ctx->arena;
    struct rcc_arena *scratch = &rcc_new_inner_ctx(arena)->arena;
    struct rewritten empty = {{.source = graph->source,
                               .dims = graph->dims,
                               .counted_axes = graph->counted_axes,
                               .files = graph->files,
                               .added_macs = graph->added_macs,
                               .has_loose_filler = graph->has_loose_filler},
                              rcc_new_inner_ctx(arena)};
    struct rcc_rewrite r = {
        .ctx = ctx,
        .from = graph,
        .to = rcc_copy(arena, &empty, 1, sizeof empty),
        .users = count_users(scratch, graph),
        .copies = RCC_NEW_ARRAY(scratch, struct rcc_node *, graph->nodes.count),
        .scratch = scratch,
        .state = state,
    };
    size_t errors_before = ctx->error_count;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        r.node = graph->nodes.items[id];
        if (r.users[id] || r.node->op == RCC_OP_INPUT)
            r.copies[id] = replace_node(&r, pass, rule);
        if (ctx->error_count != errors_before)
            return NULL;
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        RCC_PUSH(arena, &r.to->inputs, rcc_copy_of(&r, graph->inputs.items[i]));
    for (size_t i = 0; i < graph->outputs.count; i++) {
        struct rcc_graph_output output = graph->outputs.items[i];
        output.node = rcc_copy_of(&r, output.node);
        RCC_PUSH(arena, &r.to->outputs, output);
    }
    for (size_t i = 0; i < graph->tapped.count; i++)
        RCC_PUSH(arena, &r.to->tapped,
                 graph->tapped.items[i] ? rcc_copy_of(&r, graph->tapped.items[i]) : NULL);
    rcc_arena_free(scratch);
    return rcc_graph_validate(ctx, r.to, pass) ? r.to : NULL;
}
