#include "compiler/front/lang/elaborate.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/front/lang/varying.h"

/* A list among the sizes stands for its items, so that a function can take a shape. */
static bool append_sizes(struct rcc_elaborator *e, const struct rcc_expr *size, struct rcc_sizes *shape)
{
    struct rcc_value value = size->kind == RCC_EXPR_NAME ? rcc_lookup(e, size) : (struct rcc_value){0};
    if (size->kind == RCC_EXPR_NAME && value.kind == RCC_VALUE_FAILED)
        return false;
    bool is_list = value.kind == RCC_VALUE_LITERAL && value.literal.kind == RCC_LITERAL_LIST;
    if ((size_t)shape->rank + (is_list ? value.literal.count : 1) > RCC_MAX_RANK)
        return rcc_error(e->ctx, size->loc, "this shape has more than %d axes, the limit", RCC_MAX_RANK);
    if (!is_list)
        return rcc_evaluate_length(e, size, "a size", &shape->of[shape->rank++]);
    for (size_t i = 0; i < value.literal.count; i++) {
        int64_t whole;
        if (!rcc_literal_whole(&value.literal.items[i], &whole))
            return rcc_error(e->ctx, size->loc, "the sizes in '%s' must be integers", size->text);
        shape->of[shape->rank++] = rcc_literal_length(e, &value.literal.items[i]);
    }
    return true;
}

static bool evaluate_sizes(struct rcc_elaborator *e, enum rcc_dtype *out_dtype, struct rcc_shape *out_shape,
                           struct rcc_sizes *out_sizes)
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
    *out_sizes = (struct rcc_sizes){0};
    for (const struct rcc_expr *size = shape->first; size; size = size->next)
        sound &= append_sizes(e, size, out_sizes);
    *out_shape = rcc_compiled_shape(out_sizes);
    return sound && rcc_check_shape(e->ctx, shape->loc, e->statement->name->text, out_shape);
}

/* Of a weight or a state. */
static bool evaluate_type(struct rcc_elaborator *e, enum rcc_dtype *out_dtype, struct rcc_shape *out_shape)
{
    struct rcc_sizes sizes;
    if (!evaluate_sizes(e, out_dtype, out_shape, &sizes))
        return false;
    for (int i = 0; i < sizes.rank; i++) {
        struct rcc_literal size = rcc_length_literal(e, sizes.of[i]);
        rcc_pin_literal(e, &size);
    }
    return true;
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
    struct rcc_length length;
    if (statement->dtype || !statement->value)
        return misshapen(e, "is a dim, so it has a value and no type", "dim ", " = 16");
    if (!rcc_evaluate_length(e, statement->value, "a dim", &length) || !rcc_bind_dim(e, &length))
        return (struct rcc_value){0};
    if (length.size < 1) {
        rcc_error(e->ctx, statement->name->loc, "dim '%s' is %" PRId64 ", but a dim is at least 1",
                  statement->name->text, length.size);
        return (struct rcc_value){0};
    }
    return (struct rcc_value){.kind = RCC_VALUE_LITERAL, .literal = rcc_length_literal(e, length)};
}

static struct rcc_value elaborate_param(struct rcc_elaborator *e)
{
    if (e->statement->dtype || !e->statement->value)
        return misshapen(e, "is a param, so it has a value and no type", "param ", " = 1e-5");
    struct rcc_value value = rcc_evaluate(e, e->statement->value, NULL);
    return value.kind != RCC_VALUE_FAILED && rcc_bind_param(e, &value) ? value : (struct rcc_value){0};
}

static struct rcc_value elaborate_state(struct rcc_elaborator *e)
{
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    if (!e->statement->dtype || e->statement->value)
        return misshapen(e, "is a state, so it has a type and no value", "state ", ": f16[512, 64]");
    if (!evaluate_type(e, &dtype, &shape))
        return (struct rcc_value){0};
    return rcc_tensor_value(
        rcc_graph_add_state(e->ctx, e->graph, e->name, e->statement->name->loc, dtype, &shape));
}

static struct rcc_value elaborate_input(struct rcc_elaborator *e)
{
    const struct rcc_expr *name = e->statement->name;
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    if (!e->statement->dtype || e->statement->value)
        return misshapen(e, "is an input, so it has a type and no value", "input ", ": f16[16, 256]");
    struct rcc_sizes sizes;
    if (!evaluate_sizes(e, &dtype, &shape, &sizes))
        return (struct rcc_value){0};
    struct rcc_node *input = rcc_graph_add_input(e->ctx, e->graph, name->text, name->loc, dtype, &shape);
    return rcc_tensor_value(rcc_give_sizes(e->graph, input, &sizes));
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
    return rcc_tensor_value(rcc_graph_add_constant(e->ctx, e->graph, e->name, name->loc, constant));
}

static void check_stated_type(struct rcc_elaborator *e, const struct rcc_value *value)
{
    const struct rcc_node *node = value->node;
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    struct rcc_sizes sizes;
    if (!e->statement->dtype || !evaluate_sizes(e, &dtype, &shape, &sizes) || value->kind == RCC_VALUE_FAILED)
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
    struct rcc_value value = statement->value ? rcc_evaluate_varying(e, statement->value, e->name)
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

static void elaborate_definition(struct rcc_elaborator *e)
{
    static struct rcc_value (*const by_kind[])(struct rcc_elaborator *) = {
        [RCC_STATEMENT_DIM] = elaborate_dim,       [RCC_STATEMENT_INPUT] = elaborate_input,
        [RCC_STATEMENT_WEIGHT] = elaborate_weight, [RCC_STATEMENT_OUTPUT] = elaborate_value,
        [RCC_STATEMENT_PARAM] = elaborate_param,   [RCC_STATEMENT_STATE] = elaborate_state,
        [RCC_STATEMENT_VALUE] = elaborate_value,
    };
    const struct rcc_expr *name = e->statement->name;
    struct rcc_value value = {0};
    if (!name->text[0] || strlen(name->text) > RCC_MAX_NAME_BYTES)
        rcc_error(e->ctx, name->loc, "a name must have 1 to %d bytes", RCC_MAX_NAME_BYTES);
    else
        value = by_kind[e->statement->kind](e);
    struct rcc_symbol *symbol = rcc_define(e, value);
    if (symbol && e->statement->kind == RCC_STATEMENT_OUTPUT)
        add_output(e, symbol);
}

static void elaborate_call(struct rcc_elaborator *e)
{
    const struct rcc_expr *call = e->statement->value;
    if (rcc_call_function(e, call, e->name, NULL))
        return;
    struct rcc_value value = rcc_evaluate(e, call, e->name);
    if (value.kind == RCC_VALUE_FAILED || (value.node && value.node->op == RCC_OP_UPDATE))
        return;
    rcc_error(e->ctx, call->loc, "the result of this %s is lost", call->text);
    rcc_hint(e->ctx, "give it a name: y = %s(..)", call->text);
}

static void elaborate_statement(struct rcc_elaborator *e)
{
    const struct rcc_statement *statement = e->statement;
    if (statement->kind == RCC_STATEMENT_RETURN) {
        rcc_run_return(e);
        return;
    }
    bool is_call = statement->kind == RCC_STATEMENT_CALL;
    e->name = statement->name->text;
    if (e->scope->caller || is_call)
        e->name = rcc_unique_name(e, rcc_format(&e->ctx->arena, "%s%s", e->scope->prefix, e->name));
    (is_call ? elaborate_call : elaborate_definition)(e);
}

void rcc_run_statements(struct rcc_elaborator *e, const struct rcc_statement *first, size_t count)
{
    for (size_t i = 0; i < count && !e->graph->full && !e->stopped && !e->scope->returned;
         i += 1 + first[i].body) {
        const struct rcc_statement *statement = e->statement = &first[i];
        e->name = statement->name ? statement->name->text : "if";
        e->unnamed_count = 0;
        if (statement->body || statement->broken || statement->kind >= RCC_STATEMENT_FUNCTION)
            rcc_run_block(e);
        else
            elaborate_statement(e);
    }
}

struct rcc_graph *rcc_elaborate(struct rcc_ctx *ctx, const struct rcc_ast *ast,
                                const struct rcc_bindings *bindings)
{
    struct rcc_elaborator e = {.ctx = ctx,
                               .ast = ast,
                               .graph = RCC_NEW(&ctx->arena, struct rcc_graph),
                               .bindings = bindings,
                               .file.prefix = ""};
    e.scope = &e.file;
    e.graph->source = ast->source;
    rcc_index_names(&e);
    rcc_check_bindings(&e);
    rcc_run_statements(&e, ast->statements.items, ast->statements.count);
    RCC_PUSH(&ctx->arena, &e.graph->files, ast->source->path);
    for (size_t i = 0; i < e.files.paths.count; i++)
        RCC_PUSH(&ctx->arena, &e.graph->files, e.files.paths.items[i]);
    return e.graph;
}
