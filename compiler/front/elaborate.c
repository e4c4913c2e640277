#include "compiler/front/elaborate.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/front/suggest.h"

/* Each search reads every name, so without a limit many errors would take quadratic time. */
enum { MOST_NAME_SEARCHES = 50 };

static struct rcc_symbol *find_symbol(const struct rcc_elaborator *e, const char *name)
{
    return rcc_map_get(&e->symbols, name, strlen(name));
}

static struct rcc_symbol *add_symbol(struct rcc_elaborator *e, const char *name,
                                     const struct rcc_statement *statement)
{
    struct rcc_symbol *symbol = RCC_NEW(&e->ctx->arena, struct rcc_symbol);
    symbol->statement = statement;
    symbol->reached = !statement;
    rcc_map_put(&e->ctx->arena, &e->symbols, name, strlen(name), symbol);
    return symbol;
}

static bool defines_name(const struct rcc_statement *statement)
{
    return statement->name &&
           (statement->kind != RCC_STATEMENT_OUTPUT || statement->value || statement->broken);
}

/* A name belongs to the first sound statement that defines it. */
static void index_names(struct rcc_elaborator *e)
{
    for (size_t i = 0; i < e->ast->statements.count; i++) {
        const struct rcc_statement *statement = &e->ast->statements.items[i];
        if (!defines_name(statement))
            continue;
        struct rcc_symbol *symbol = find_symbol(e, statement->name->text);
        if (!symbol)
            add_symbol(e, statement->name->text, statement);
        else if (symbol->statement->broken)
            symbol->statement = statement;
    }
}

static const char *place_of(const struct rcc_elaborator *e, const struct rcc_statement *statement)
{
    if (statement->name->loc.where)
        return rcc_format(&e->ctx->arena, "at %s", statement->name->loc.where);
    return rcc_format(&e->ctx->arena, "on line %zu", statement->line);
}

static struct rcc_suggestion nearest_name(struct rcc_elaborator *e, const char *name, bool dims_only)
{
    struct rcc_suggestion suggestion = {.typed = name};
    if (e->name_searches == MOST_NAME_SEARCHES)
        return suggestion;
    e->name_searches++;
    for (size_t i = 0; i < e->ast->statements.count; i++) {
        const struct rcc_statement *statement = &e->ast->statements.items[i];
        if (statement != e->statement && defines_name(statement) &&
            (!dims_only || statement->kind == RCC_STATEMENT_DIM))
            rcc_suggest(&suggestion, statement->name->text);
    }
    return suggestion;
}

struct rcc_value rcc_lookup(struct rcc_elaborator *e, const struct rcc_expr *name)
{
    struct rcc_symbol *symbol = find_symbol(e, name->text);
    if (!symbol) {
        rcc_error(e->ctx, name->loc, "'%s' is not defined", name->text);
        struct rcc_suggestion suggestion = nearest_name(e, name->text, false);
        bool is_numeral = name->text[0] && !name->text[strspn(name->text, "0123456789+-.")];
        rcc_hint_suggestion(e->ctx, &suggestion,
                            is_numeral ? "a number is written without quotes"
                                       : "declare it as a dim, an input or a weight, or compute it");
        symbol = add_symbol(e, name->text, NULL);
    } else if (!symbol->reached && symbol->statement == e->statement) {
        rcc_error(e->ctx, name->loc, "'%s' is defined in terms of itself", name->text);
    } else if (!symbol->reached) {
        rcc_error(e->ctx, name->loc, "'%s' is used before it is defined", name->text);
        rcc_hint(e->ctx, "it is defined %s; move that up", place_of(e, symbol->statement));
    }
    symbol->reached = true;
    struct rcc_value value = symbol->value;
    value.literal.loc = name->loc;
    return value;
}

const char *rcc_inner_name(struct rcc_elaborator *e)
{
    const char *name;
    do
        name = rcc_format(&e->ctx->arena, "%s.%zu", e->statement->name->text, ++e->unnamed_count);
    while (find_symbol(e, name));
    return name;
}

static bool evaluate_type(struct rcc_elaborator *e, enum rcc_dtype *out_dtype, struct rcc_shape *out_shape)
{
    const struct rcc_expr *dtype = e->statement->dtype, *shape = e->statement->shape;
    bool sound = rcc_dtype_from_name(dtype->text, out_dtype);
    if (!sound) {
        rcc_error(e->ctx, dtype->loc, "unknown type '%s'", dtype->text);
        rcc_hint(e->ctx, "the types are f16, f32, bf16, i4, i8, i16, i32, i64 and bool");
    }
    size_t rank = rcc_expr_count(shape);
    if (rank > RCC_MAX_RANK)
        return rcc_error(e->ctx, shape->loc, "this shape has %zu axes, and the limit is %d", rank,
                         RCC_MAX_RANK);
    *out_shape = (struct rcc_shape){0};
    for (const struct rcc_expr *size = shape->first; size; size = size->next)
        sound &= rcc_evaluate_integer(e, size, "a size", &out_shape->dims[out_shape->rank++]);
    return sound && rcc_check_shape(e->ctx, shape->loc, e->statement->name->text, out_shape);
}

static struct rcc_value misshapen(const struct rcc_elaborator *e, const char *fault, const char *keyword,
                                  const char *rest)
{
    const struct rcc_expr *name = e->statement->name;
    rcc_error(e->ctx, name->loc, "'%s' %s", name->text, fault);
    rcc_hint(e->ctx, "write it like this: %s%s%s", keyword, name->text, rest);
    return (struct rcc_value){0};
}

static struct rcc_value elaborate_dim(struct rcc_elaborator *e)
{
    const struct rcc_statement *statement = e->statement;
    struct rcc_dim dim = {statement->name->text, 0};
    if (statement->dtype || !statement->value)
        return misshapen(e, "is a dim, so it has a value and no type", "dim ", " = 16");
    if (!rcc_evaluate_integer(e, statement->value, "a dim", &dim.value))
        return (struct rcc_value){0};
    for (size_t i = 0; i < e->bound_dim_count; i++)
        if (!strcmp(e->bound_dims[i].name, dim.name))
            dim.value = e->bound_dims[i].value;
    if (dim.value < 1) {
        rcc_error(e->ctx, statement->name->loc, "dim '%s' is %" PRId64 ", but a dim is at least 1", dim.name,
                  dim.value);
        return (struct rcc_value){0};
    }
    RCC_PUSH(&e->ctx->arena, &e->graph->dims, dim);
    return (struct rcc_value){.kind = RCC_VALUE_LITERAL,
                              .literal = {.kind = RCC_LITERAL_INTEGER, .integer = dim.value}};
}

static struct rcc_value elaborate_input(struct rcc_elaborator *e)
{
    const struct rcc_expr *name = e->statement->name;
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    if (!e->statement->dtype || e->statement->value)
        return misshapen(e, "is an input, so it has a type and no value", "input ", ": f16[16, 256]");
    if (!evaluate_type(e, &dtype, &shape))
        return (struct rcc_value){0};
    return rcc_tensor_value(rcc_graph_add_input(e->ctx, e->graph, name->text, name->loc, dtype, &shape));
}

static struct rcc_value elaborate_weight(struct rcc_elaborator *e)
{
    const struct rcc_expr *name = e->statement->name;
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    if (!e->statement->dtype || !e->statement->value)
        return misshapen(e, "is a weight, so it needs a type and values", "weight ",
                         ": f16[256, 64] = file(\"w.npy\")");
    if (!evaluate_type(e, &dtype, &shape))
        return (struct rcc_value){0};
    const struct rcc_constant *constant = rcc_weight_constant(e, e->statement->value, dtype, &shape);
    /* Only the type matters to its users, so they are still checked when its values are at fault. */
    if (!constant) {
        struct rcc_constant stand_in = {.kind = RCC_CONSTANT_RANDOM, .dtype = dtype, .shape = shape};
        constant = rcc_copy(&e->ctx->arena, &stand_in, 1, sizeof stand_in);
    }
    return rcc_tensor_value(rcc_graph_add_constant(e->ctx, e->graph, name->text, name->loc, constant));
}

static void check_stated_type(struct rcc_elaborator *e, const struct rcc_value *value)
{
    const struct rcc_node *node = value->node;
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    if (!e->statement->dtype || !evaluate_type(e, &dtype, &shape) || value->kind == RCC_VALUE_FAILED)
        return;
    if (!node || node->dtype != dtype || !rcc_shape_equal(&node->shape, &shape))
        rcc_error(e->ctx, e->statement->dtype->loc, "'%s' is declared as %s, but it is %s",
                  e->statement->name->text, rcc_type_text(dtype, &shape).text,
                  node ? rcc_type_text(node->dtype, &node->shape).text : rcc_describe(value));
}

static struct rcc_value elaborate_value(struct rcc_elaborator *e)
{
    const struct rcc_statement *statement = e->statement;
    if (!statement->value && statement->kind == RCC_STATEMENT_VALUE)
        return statement->dtype ? misshapen(e, "has a type but no value", "input ", ": f16[16, 256]")
                                : misshapen(e, "alone is not a statement", "", " = relu(x)");
    struct rcc_value value = statement->value ? rcc_evaluate(e, statement->value, statement->name->text)
                                              : rcc_lookup(e, statement->name);
    check_stated_type(e, &value);
    return value;
}

static void add_output(struct rcc_elaborator *e, struct rcc_symbol *symbol)
{
    const struct rcc_expr *name = e->statement->name;
    if (symbol->is_output)
        rcc_error(e->ctx, name->loc, "'%s' is already an output", name->text);
    else if (symbol->value.kind == RCC_VALUE_LITERAL)
        rcc_error(e->ctx, name->loc, "output '%s' is %s, not a tensor", name->text,
                  rcc_describe(&symbol->value));
    else if (symbol->value.node)
        RCC_PUSH(&e->ctx->arena, &e->graph->outputs,
                 (struct rcc_graph_output){name->text, symbol->value.node});
    symbol->is_output = true;
}

static void elaborate_statement(struct rcc_elaborator *e)
{
    static struct rcc_value (*const by_kind[])(struct rcc_elaborator *) = {
        [RCC_STATEMENT_DIM] = elaborate_dim,       [RCC_STATEMENT_INPUT] = elaborate_input,
        [RCC_STATEMENT_WEIGHT] = elaborate_weight, [RCC_STATEMENT_OUTPUT] = elaborate_value,
        [RCC_STATEMENT_VALUE] = elaborate_value,
    };
    const struct rcc_statement *statement = e->statement;
    const struct rcc_expr *name = statement->name;
    struct rcc_value value = {0};
    if (!name->text[0] || strlen(name->text) > RCC_MAX_NAME_BYTES)
        rcc_error(e->ctx, name->loc, "a name must have 1 to %d bytes", RCC_MAX_NAME_BYTES);
    else
        value = by_kind[statement->kind](e);

    struct rcc_symbol *symbol = find_symbol(e, name->text);
    if (!symbol)
        return;
    if (symbol->statement == statement) {
        symbol->value = value;
        symbol->reached = true;
    } else if (defines_name(statement)) {
        rcc_error(e->ctx, name->loc, "'%s' is defined twice", name->text);
        rcc_hint(e->ctx, "it is first defined %s; give this one another name",
                 place_of(e, symbol->statement));
        symbol->value = (struct rcc_value){0}; /* later uses may mean either */
        return;
    }
    if (statement->kind == RCC_STATEMENT_OUTPUT)
        add_output(e, symbol);
}

static void check_bound_dims(struct rcc_elaborator *e)
{
    for (size_t i = 0; i < e->bound_dim_count; i++) {
        const char *name = e->bound_dims[i].name;
        const struct rcc_symbol *symbol = find_symbol(e, name);
        if (symbol && symbol->statement &&
            (symbol->statement->kind == RCC_STATEMENT_DIM || symbol->statement->broken))
            continue;
        rcc_error(e->ctx, (struct rcc_loc){.source = e->ast->source}, "the graph has no dim '%s' to set",
                  name);
        struct rcc_suggestion suggestion = nearest_name(e, name, true);
        rcc_hint_suggestion(e->ctx, &suggestion, "only a name declared as a dim can be set from outside");
    }
}

struct rcc_graph *rcc_elaborate(struct rcc_ctx *ctx, const struct rcc_ast *ast, const struct rcc_dim *dims,
                                size_t dim_count)
{
    struct rcc_elaborator e = {.ctx = ctx,
                               .ast = ast,
                               .graph = RCC_NEW(&ctx->arena, struct rcc_graph),
                               .bound_dims = dims,
                               .bound_dim_count = dim_count};
    e.graph->source = ast->source;
    RCC_PUSH(&ctx->arena, &e.graph->files, ast->source->path);
    index_names(&e);
    check_bound_dims(&e);
    for (size_t i = 0; i < ast->statements.count && !e.graph->full; i++) {
        e.statement = &ast->statements.items[i];
        e.unnamed_count = 0;
        const struct rcc_diagnostic *fault = e.statement->fault;
        if (fault)
            rcc_error(ctx, fault->loc, "%s", fault->message);
        if (fault && fault->hint)
            rcc_hint(ctx, "%s", fault->hint);
        if (!e.statement->broken)
            elaborate_statement(&e);
        else if (e.statement->name)
            find_symbol(&e, e.statement->name->text)->reached = true;
    }
    return e.graph;
}
