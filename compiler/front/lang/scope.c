/* What names mean in a graph file, and what its nodes are called. */
#include <inttypes.h>
#include <string.h>

#include "compiler/front/lang/varying.h"

/* Each search reads every name, so without a limit many errors would take quadratic time. */
enum { MOST_NAME_SEARCHES = 50 };
enum { MAX_STRING_BYTES = 4096 };

struct rcc_scope *rcc_home_scope(const struct rcc_elaborator *e)
{
    struct rcc_scope *scope = e->scope;
    while (scope->caller && scope->owner->kind != RCC_STATEMENT_FUNCTION)
        scope = scope->caller;
    return scope;
}

struct rcc_symbol *rcc_symbol_in(const struct rcc_scope *scope, const char *name)
{
    return rcc_map_get(&scope->symbols, name, strlen(name));
}

struct rcc_symbol *rcc_nearby_symbol(const struct rcc_elaborator *e, const char *name)
{
    for (const struct rcc_scope *scope = e->scope;; scope = scope->caller) {
        struct rcc_symbol *symbol = rcc_symbol_in(scope, name);
        if (symbol || !scope->caller || scope->owner->kind == RCC_STATEMENT_FUNCTION)
            return symbol;
    }
}

struct rcc_symbol *rcc_add_symbol(struct rcc_elaborator *e, struct rcc_scope *scope, const char *name,
                                  const struct rcc_statement *statement)
{
    struct rcc_symbol *symbol = RCC_NEW(&e->ctx->arena, struct rcc_symbol);
    symbol->statement = statement;
    symbol->reached = !statement || scope->caller;
    rcc_map_put(&e->ctx->arena, &scope->symbols, name, strlen(name), symbol);
    return symbol;
}

bool rcc_defines_name(const struct rcc_statement *statement)
{
    return statement->name && statement->kind <= RCC_STATEMENT_VALUE &&
           (statement->kind != RCC_STATEMENT_OUTPUT || statement->value || statement->broken);
}

/* A name of the file belongs to the first sound statement that defines it. */
void rcc_index_names(struct rcc_elaborator *e)
{
    for (size_t i = 0; i < e->ast->statements.count; i += 1 + e->ast->statements.items[i].body) {
        const struct rcc_statement *statement = &e->ast->statements.items[i];
        if (!rcc_defines_name(statement))
            continue;
        struct rcc_symbol *symbol = rcc_symbol_in(&e->file, statement->name->text);
        if (!symbol)
            rcc_add_symbol(e, &e->file, statement->name->text, statement);
        else if (symbol->statement->broken)
            symbol->statement = statement;
    }
}

const char *rcc_place_of(const struct rcc_elaborator *e, const struct rcc_statement *statement)
{
    if (statement->name && statement->name->loc.where)
        return rcc_format(&e->ctx->arena, "at %s", statement->name->loc.where);
    return rcc_format(&e->ctx->arena, "on line %zu", statement->line);
}

struct rcc_suggestion rcc_nearest_name(struct rcc_elaborator *e, const char *name, bool settable_only)
{
    struct rcc_suggestion suggestion = {.typed = name};
    if (e->name_searches == MOST_NAME_SEARCHES)
        return suggestion;
    e->name_searches++;
    for (size_t i = 0; i < e->ast->statements.count; i++) {
        const struct rcc_statement *statement = &e->ast->statements.items[i];
        if (statement == e->statement || !rcc_defines_name(statement))
            continue;
        const char *candidate = statement->name->text;
        if (settable_only ? statement->kind == RCC_STATEMENT_DIM || statement->kind == RCC_STATEMENT_PARAM
                          : rcc_nearby_symbol(e, candidate) || rcc_symbol_in(&e->file, candidate))
            rcc_suggest(&suggestion, candidate);
    }
    return suggestion;
}

/* Going on to the file's name instead would lose the block's value in silence. */
static bool report_ended_name(struct rcc_elaborator *e, const struct rcc_expr *name)
{
    struct rcc_scope *home = rcc_home_scope(e);
    const struct rcc_statement *inner = rcc_map_get(&home->block_names, name->text, strlen(name->text));
    if (!inner)
        return false;
    rcc_error(e->ctx, name->loc, "'%s' is not defined here: the value that it got %s ended with its block",
              name->text, rcc_place_of(e, inner));
    rcc_hint(e->ctx, "to keep it, give '%s' a value before the block%s", name->text,
             home->caller ? ", in the same function" : "");
    rcc_add_symbol(e, home, name->text, NULL);
    return true;
}

struct rcc_value rcc_lookup(struct rcc_elaborator *e, const struct rcc_expr *name)
{
    struct rcc_symbol *symbol = rcc_nearby_symbol(e, name->text);
    if (!symbol && report_ended_name(e, name))
        return (struct rcc_value){0};
    if (!symbol)
        symbol = rcc_symbol_in(&e->file, name->text);
    if (!symbol) {
        rcc_error(e->ctx, name->loc, "'%s' is not defined", name->text);
        struct rcc_suggestion suggestion = rcc_nearest_name(e, name->text, false);
        bool is_numeral = name->text[0] && !name->text[strspn(name->text, "0123456789+-.")];
        rcc_hint_suggestion(e->ctx, &suggestion,
                            is_numeral ? "a number is written without quotes"
                                       : "declare it as a dim, an input or a weight, or compute it");
        symbol = rcc_add_symbol(e, &e->file, name->text, NULL);
    } else if (!symbol->reached && symbol->statement == e->statement) {
        rcc_error(e->ctx, name->loc, "'%s' is defined in terms of itself", name->text);
    } else if (!symbol->reached) {
        rcc_error(e->ctx, name->loc, "'%s' is used before it is defined", name->text);
        rcc_hint(e->ctx, "it is defined %s; move that up", rcc_place_of(e, symbol->statement));
    }
    symbol->reached = true;
    struct rcc_value value = symbol->value;
    value.literal.loc = name->loc;
    return value;
}

/* Inside a block, a computed value or a function's parameter can be given a new value. */
static bool is_reassignment(const struct rcc_elaborator *e, const struct rcc_symbol *symbol)
{
    enum rcc_statement_kind kind = symbol->statement->kind;
    return e->scope->caller && e->statement->kind == RCC_STATEMENT_VALUE && !symbol->is_output &&
           (kind == RCC_STATEMENT_VALUE || kind == RCC_STATEMENT_FUNCTION);
}

struct rcc_symbol *rcc_define(struct rcc_elaborator *e, struct rcc_value value)
{
    const struct rcc_expr *name = e->statement->name;
    struct rcc_symbol *symbol = rcc_nearby_symbol(e, name->text);
    if (!rcc_defines_name(e->statement))
        return symbol;
    if (e->scope->caller && (!symbol || !symbol->reached || !symbol->statement)) {
        symbol = rcc_add_symbol(e, e->scope, name->text, e->statement);
        if (e->scope != rcc_home_scope(e))
            rcc_map_put(&e->ctx->arena, &rcc_home_scope(e)->block_names, name->text, strlen(name->text),
                        (void *)e->statement);
    }
    if (symbol->statement != e->statement && !is_reassignment(e, symbol)) {
        rcc_error(e->ctx, name->loc, "'%s' is defined twice", name->text);
        rcc_hint(e->ctx, "it is first defined %s; give this one another name",
                 rcc_place_of(e, symbol->statement));
        symbol->value = (struct rcc_value){0}; /* later uses may mean either */
        return NULL;
    }
    symbol->value = value;
    symbol->reached = true;
    return symbol;
}

/* Returns the count of the nodes that have asked for the name. */
static size_t *claim(struct rcc_elaborator *e, const char *name)
{
    size_t *uses = RCC_NEW(&e->ctx->arena, size_t);
    *uses = 1;
    rcc_map_put(&e->ctx->arena, &e->node_names, name, strlen(name), uses);
    return uses;
}

const char *rcc_unique_name(struct rcc_elaborator *e, const char *wanted)
{
    struct rcc_arena *arena = &e->ctx->arena;
    size_t length = strlen(wanted), *uses = rcc_map_get(&e->node_names, wanted, length);
    struct rcc_loc loc = e->statement->name ? e->statement->name->loc : e->statement->value->loc;
    if (rcc_spend(e, loc, 1 + (int64_t)length / RCC_BYTES_PER_STEP) && length > RCC_MAX_NAME_BYTES) {
        rcc_error(e->ctx, loc, "with the calls and loops around it, this name passes %d bytes, the limit",
                  RCC_MAX_NAME_BYTES);
        e->stopped = true;
    }
    if (!uses) {
        uses = claim(e, wanted);
        if (!rcc_symbol_in(&e->file, wanted))
            return wanted;
    }
    const char *name;
    do
        name = rcc_format(arena, "%s_%zu", wanted, ++*uses);
    while (rcc_symbol_in(&e->file, name) || rcc_map_get(&e->node_names, name, strlen(name)));
    return rcc_unique_name(e, name);
}

const char *rcc_inner_name(struct rcc_elaborator *e)
{
    const char *name;
    do
        name = rcc_format(&e->ctx->arena, "%s.%zu", e->name, ++e->unnamed_count);
    while (rcc_symbol_in(&e->file, name) || rcc_map_get(&e->node_names, name, strlen(name)));
    if (e->scope->caller)
        return rcc_unique_name(e, name);
    claim(e, name);
    return name;
}

/* The text for the {name} at `*at`, which is moved past it. NULL after reporting. */
static const char *placeholder_text(struct rcc_elaborator *e, struct rcc_loc loc, const char **at,
                                    bool *out_from_outside)
{
    size_t length = strcspn(*at + 1, "{}");
    if (**at == '}' || !length || (*at)[1 + length] != '}') {
        rcc_error(e->ctx, loc, "the braces in this string do not enclose a name");
        rcc_hint(e->ctx, "write {i} for the value of i, and {{ or }} for a brace itself");
        return NULL;
    }
    struct rcc_expr name = {
        .kind = RCC_EXPR_NAME, .loc = loc, .text = rcc_strndup(&e->ctx->arena, *at + 1, length)};
    *at += length + 2;
    struct rcc_value value = rcc_lookup(e, &name);
    rcc_pin_literal(e, &value.literal);
    int64_t whole;
    *out_from_outside = value.from_outside;
    if (value.kind == RCC_VALUE_LITERAL && value.literal.kind == RCC_LITERAL_WORD)
        return value.literal.word;
    if (value.kind == RCC_VALUE_LITERAL && rcc_literal_whole(&value.literal, &whole))
        return rcc_format(&e->ctx->arena, "%" PRId64, whole);
    if (value.kind != RCC_VALUE_FAILED)
        rcc_error(e->ctx, loc, "'%s' goes into a string, so it must be an integer or a string", name.text);
    return NULL;
}

struct rcc_value rcc_interpolate(struct rcc_elaborator *e, const struct rcc_expr *string)
{
    struct rcc_value result = {.kind = RCC_VALUE_LITERAL,
                               .literal = {.kind = RCC_LITERAL_WORD, .loc = string->loc}};
    char text[MAX_STRING_BYTES];
    size_t length = 0;
    for (const char *at = string->text; *at;) {
        const char *piece = at;
        size_t size = strcspn(at, "{}");
        bool from_outside = false;
        if (size) {
            at += size;
        } else if (at[1] == at[0]) {
            size = 1;
            at += 2;
        } else {
            piece = placeholder_text(e, string->loc, &at, &from_outside);
            size = piece ? strlen(piece) : 0;
        }
        if (!piece || !rcc_spend(e, string->loc, 1 + (int64_t)size / RCC_BYTES_PER_STEP))
            return (struct rcc_value){0};
        if (length + size > sizeof text) {
            rcc_error(e->ctx, string->loc, "this string passes %d bytes, the limit", MAX_STRING_BYTES);
            return (struct rcc_value){0};
        }
        result.from_outside |= !length && from_outside;
        memcpy(text + length, piece, size);
        length += size;
    }
    result.literal.word = rcc_strndup(&e->ctx->arena, text, length);
    return result;
}
