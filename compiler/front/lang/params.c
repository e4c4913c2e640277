/* Dims and params that are set from outside the graph file. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "compiler/front/lang/elaborate.h"

static void check_settable(struct rcc_elaborator *e, const char *name)
{
    const struct rcc_symbol *symbol = rcc_symbol_in(&e->file, name);
    if (symbol && (symbol->statement->kind == RCC_STATEMENT_DIM ||
                   symbol->statement->kind == RCC_STATEMENT_PARAM || symbol->statement->broken))
        return;
    rcc_error(e->ctx, (struct rcc_loc){.source = e->ast->source}, "the graph has no dim '%s' to set", name);
    struct rcc_suggestion suggestion = rcc_nearest_name(e, name, true);
    rcc_hint_suggestion(e->ctx, &suggestion,
                        "only a name declared as a dim or a param can be set from outside");
}

void rcc_check_bindings(struct rcc_elaborator *e)
{
    for (size_t i = 0; i < e->bindings->dim_count; i++)
        check_settable(e, e->bindings->dims[i].name);
    for (size_t i = 0; i < e->bindings->param_count; i++)
        check_settable(e, e->bindings->params[i].name);
}

bool rcc_report_bad_dim(struct rcc_ctx *ctx, struct rcc_loc loc, const struct rcc_bound_param *given)
{
    return rcc_error(ctx, loc, "in '%s=%s', each value must be a whole number from 1 to %" PRId64,
                     given->name, given->text, RCC_MAX_ELEMENTS);
}

static const struct rcc_bound_param *bound_text(const struct rcc_elaborator *e)
{
    for (size_t i = 0; i < e->bindings->param_count; i++)
        if (!strcmp(e->bindings->params[i].name, e->name))
            return &e->bindings->params[i];
    return NULL;
}

static const struct rcc_dim *bound_integer(const struct rcc_elaborator *e)
{
    for (size_t i = e->bindings->dim_count; i-- > 0;)
        if (!strcmp(e->bindings->dims[i].name, e->name))
            return &e->bindings->dims[i];
    return NULL;
}

bool rcc_bind_dim(struct rcc_elaborator *e, struct rcc_length *length)
{
    if (bound_text(e))
        return rcc_report_bad_dim(e->ctx, e->statement->name->loc, bound_text(e));
    const struct rcc_dim *bound = bound_integer(e);
    if (bound && !bound->value)
        return rcc_error(e->ctx, e->statement->name->loc,
                         "the dim '%s' cannot be 0; only an ONNX model may have empty tensors", bound->name);
    size_t index = rcc_graph_add_dim(
        e->ctx, e->graph,
        bound ? *bound : (struct rcc_dim){.name = e->statement->name->text, .value = length->size});
    if (bound)
        *length = rcc_length_of_dim(e->graph, index);
    return true;
}

bool rcc_bind_param(struct rcc_elaborator *e, struct rcc_value *value)
{
    struct rcc_literal *literal = &value->literal;
    struct rcc_loc loc = e->statement->name->loc;
    if (value->node || literal->kind == RCC_LITERAL_LIST)
        return rcc_error(e->ctx, loc, "a param is a number, a string, true or false, not %s",
                         rcc_describe(value));
    const struct rcc_dim *integer = bound_integer(e);
    const char *text = bound_text(e) ? bound_text(e)->text : NULL;
    if (integer)
        text = integer->spelling && literal->kind == RCC_LITERAL_WORD
                   ? integer->spelling
                   : rcc_format(&e->ctx->arena, "%" PRId64, integer->value);
    if (!text)
        return true;
    if (literal->kind == RCC_LITERAL_WORD) {
        literal->word = text;
        value->from_outside = true;
        return true;
    }
    if (literal->kind != RCC_LITERAL_BOOL)
        return rcc_parse_number(e->ast->c_locale, text, literal) ||
               rcc_error(e->ctx, loc, "'%s' takes a number, such as 12, 0.5 or 1e-5, not '%s'", e->name,
                         text);
    literal->integer = !strcasecmp(text, "true") || !strcmp(text, "1");
    return literal->integer || !strcasecmp(text, "false") || !strcmp(text, "0") ||
           rcc_error(e->ctx, loc, "'%s' takes true or false, not '%s'", e->name, text);
}
