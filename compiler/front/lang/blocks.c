/* Functions, loops and conditions. All are unrolled here, so the graph knows nothing of them. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "compiler/front/lang/elaborate.h"

enum { MAX_ITERATIONS = 65536, MAX_STEPS = 2000000, MAX_PARAMETERS = 64, STEPS_PER_RUN = 8 };

struct function {
    const struct rcc_statement *statement;
    const char *parameters[MAX_PARAMETERS];
    size_t count;
    bool broken, running;
};

bool rcc_spend(struct rcc_elaborator *e, struct rcc_loc loc, int64_t steps)
{
    e->steps += steps;
    if (e->steps > MAX_STEPS && !e->stopped) {
        rcc_error(e->ctx, loc, "unrolling the graph takes more than %d steps, which is the limit", MAX_STEPS);
        e->stopped = true;
    }
    return !e->stopped;
}

static void note_trail(struct rcc_elaborator *e)
{
    for (const struct rcc_scope *scope = e->scope; scope->caller; scope = scope->caller) {
        if (scope->owner->kind == RCC_STATEMENT_FUNCTION)
            rcc_note(e->ctx, scope->loc, "in this call of '%s'", scope->owner->name->text);
        else if (scope->owner->kind == RCC_STATEMENT_FOR)
            rcc_note(e->ctx, scope->loc, "in this loop, with %s = %" PRId64, scope->owner->name->text,
                     scope->index);
    }
}

/* A body runs many times, so each place in it is blamed once, with the calls and loops that led there. */
static void review_diagnostics(struct rcc_elaborator *e)
{
    struct rcc_ctx *ctx = e->ctx;
    size_t count = ctx->diagnostics.count - e->reviewed;
    if (count && e->scope->caller) {
        const struct rcc_diagnostic *fresh =
            rcc_copy(&ctx->arena, ctx->diagnostics.items + e->reviewed, count, sizeof *fresh);
        ctx->diagnostics.count = e->reviewed;
        for (size_t i = 0; i < count; i++) {
            uint32_t place[] = {fresh[i].loc.offset, fresh[i].severity};
            if (rcc_map_get(&e->blamed, place, sizeof place)) {
                ctx->error_count -= fresh[i].severity == RCC_ERROR;
                continue;
            }
            rcc_map_put(&ctx->arena, &e->blamed, place, sizeof place, e);
            RCC_PUSH(&ctx->arena, &ctx->diagnostics, fresh[i]);
            note_trail(e);
        }
    }
    e->reviewed = ctx->diagnostics.count;
}

static struct rcc_scope inner_scope(struct rcc_elaborator *e, const struct rcc_statement *owner,
                                    struct rcc_loc loc, const char *prefix)
{
    return (struct rcc_scope){
        .caller = e->scope, .owner = owner, .prefix = prefix, .depth = e->scope->depth + 1, .loc = loc};
}

static void run_body(struct rcc_elaborator *e, struct rcc_scope *scope)
{
    if (scope->depth > RCC_MAX_BLOCK_DEPTH) {
        rcc_error(e->ctx, scope->loc, "calls and blocks nest more than %d deep, which is the limit",
                  RCC_MAX_BLOCK_DEPTH);
        e->stopped = true;
    }
    if (!rcc_spend(e, scope->loc, STEPS_PER_RUN + (int64_t)scope->owner->body))
        return;
    const struct rcc_statement *statement = e->statement;
    const char *name = e->name;
    size_t unnamed_count = e->unnamed_count;
    review_diagnostics(e);
    e->scope = scope;
    rcc_run_statements(e, scope->owner + 1, scope->owner->body);
    review_diagnostics(e);
    e->scope = scope->caller;
    e->statement = statement;
    e->name = name;
    e->unnamed_count = unnamed_count;
}

/* Ends each body as far out as the function's. */
static void return_value(struct rcc_elaborator *e, struct rcc_value value)
{
    for (struct rcc_scope *scope = e->scope; scope->caller; scope = scope->caller) {
        scope->returned = true;
        scope->result = value;
        if (scope->owner->kind == RCC_STATEMENT_FUNCTION)
            return;
    }
}

void rcc_run_return(struct rcc_elaborator *e)
{
    const struct rcc_scope *function = rcc_home_scope(e);
    if (!function->caller) {
        rcc_error(e->ctx, e->statement->value->loc, "only a function can return a value");
        rcc_hint(e->ctx, "a graph's result is written: output y = ..");
        return;
    }
    e->name = function->result_name;
    return_value(e, rcc_evaluate_varying(e, e->statement->value, e->name));
}

static bool belongs_to_file(enum rcc_statement_kind kind)
{
    return kind == RCC_STATEMENT_DIM || kind == RCC_STATEMENT_PARAM || kind == RCC_STATEMENT_INPUT ||
           kind == RCC_STATEMENT_OUTPUT || kind == RCC_STATEMENT_FUNCTION;
}

/* For a block that cannot run: what it might have changed fails, so that no further errors follow from it. */
static void abandon(struct rcc_elaborator *e, const struct rcc_statement *block)
{
    for (const struct rcc_statement *inner = block + 1; inner <= block + block->body; inner++) {
        struct rcc_symbol *symbol = rcc_defines_name(inner) ? rcc_nearby_symbol(e, inner->name->text) : NULL;
        if (symbol)
            symbol->value = (struct rcc_value){0};
        else if (rcc_defines_name(inner) && belongs_to_file(inner->kind))
            rcc_add_symbol(e, &e->file, inner->name->text, NULL);
        if (inner->kind == RCC_STATEMENT_RETURN && rcc_home_scope(e)->caller)
            return_value(e, (struct rcc_value){0});
    }
}

static bool run_loop(struct rcc_elaborator *e)
{
    const struct rcc_statement *loop = e->statement;
    const struct rcc_expr *index = loop->name;
    int64_t first, end;
    if (!rcc_evaluate_integer(e, loop->value->first, "a loop's start", &first) ||
        !rcc_evaluate_integer(e, loop->value->last, "a loop's end", &end))
        return false;
    if (end > first && (uint64_t)end - (uint64_t)first > MAX_ITERATIONS)
        return rcc_error(e->ctx, loop->value->loc, "this loop runs more than %d times, which is the limit",
                         MAX_ITERATIONS);
    size_t errors = e->ctx->error_count;
    for (int64_t i = first; i < end && !e->stopped && !e->graph->full && !e->scope->returned; i++) {
        const char *prefix = rcc_format(&e->ctx->arena, "%s%s%" PRId64 ".", e->scope->prefix, index->text, i);
        struct rcc_scope scope = inner_scope(e, loop, index->loc, prefix);
        scope.index = i;
        rcc_add_symbol(e, &scope, index->text, loop)->value = rcc_integer_value(i);
        rcc_spend(e, index->loc, (int64_t)strlen(prefix) / RCC_BYTES_PER_STEP);
        run_body(e, &scope);
        if (e->ctx->error_count > errors)
            return false;
    }
    return true;
}

static bool run_if(struct rcc_elaborator *e)
{
    const struct rcc_expr *condition = e->statement->value;
    struct rcc_value value = rcc_evaluate(e, condition, NULL);
    if (value.kind == RCC_VALUE_FAILED)
        return false;
    if (value.node || (!rcc_literal_is_number(&value.literal) && value.literal.kind != RCC_LITERAL_BOOL)) {
        rcc_error(e->ctx, condition->loc, "a condition is true, false or a number, not %s",
                  rcc_describe(&value));
        return rcc_hint(e->ctx, "'if' is decided at compile time; to choose at run time, use where(..)");
    }
    struct rcc_scope scope = inner_scope(e, e->statement, condition->loc, e->scope->prefix);
    if (rcc_literal_real(&value.literal) != 0)
        run_body(e, &scope);
    return true;
}

static bool read_parameters(struct rcc_ctx *ctx, struct function *function)
{
    for (const struct rcc_expr *name = function->statement->value->first; name; name = name->next) {
        if (name->kind != RCC_EXPR_NAME)
            return rcc_error(ctx, name->loc, "a parameter is a plain name, with no type or default");
        if (function->count == MAX_PARAMETERS)
            return rcc_error(ctx, name->loc, "a function has at most %d parameters", MAX_PARAMETERS);
        for (size_t i = 0; i < function->count; i++)
            if (!strcmp(function->parameters[i], name->text))
                return rcc_error(ctx, name->loc, "two parameters are called '%s'", name->text);
        function->parameters[function->count++] = name->text;
    }
    return true;
}

static void define_function(struct rcc_elaborator *e, bool sound)
{
    const struct rcc_expr *name = e->statement->name;
    const struct function *earlier = rcc_map_get(&e->functions, name->text, strlen(name->text));
    if (earlier) {
        rcc_error(e->ctx, name->loc, "the function '%s' is defined twice", name->text);
        rcc_hint(e->ctx, "it is first defined on line %zu", earlier->statement->line);
    }
    struct function *function = RCC_NEW(&e->ctx->arena, struct function);
    function->statement = e->statement;
    function->broken = earlier || !sound || !read_parameters(e->ctx, function);
    rcc_map_put(&e->ctx->arena, &e->functions, name->text, strlen(name->text), function);
}

/* Reports the faults of a statement of the file and of all in its body, whether or not that ever runs. */
static bool check_syntax(struct rcc_ctx *ctx, const struct rcc_statement *block)
{
    bool sound = true;
    for (const struct rcc_statement *inner = block; inner <= block + block->body; inner++) {
        sound &= !inner->broken;
        if (inner->fault)
            rcc_error(ctx, inner->fault->loc, "%s", inner->fault->message);
        if (inner->fault && inner->fault->hint)
            rcc_hint(ctx, "%s", inner->fault->hint);
        if (inner != block && !inner->broken && belongs_to_file(inner->kind)) {
            rcc_error(ctx, inner->name->loc, "'%s' cannot be declared inside a block", inner->name->text);
            sound = rcc_hint(ctx, "dims, params, inputs, outputs and functions stand outside all braces");
        }
    }
    return sound;
}

void rcc_run_block(struct rcc_elaborator *e)
{
    const struct rcc_statement *block = e->statement;
    bool sound = e->scope->caller || check_syntax(e->ctx, block);
    if (block->kind == RCC_STATEMENT_FUNCTION)
        define_function(e, sound);
    else if (!sound || !(block->kind == RCC_STATEMENT_FOR ? run_loop : run_if)(e))
        abandon(e, block);
    if (rcc_defines_name(block))
        rcc_symbol_in(&e->file, block->name->text)->reached = true;
}

/* Exact case first, since a function's parameters may differ in nothing else. */
static size_t slot_named(const char *name, const char *const *names, size_t count)
{
    size_t slot = count;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(name, names[i]) || (slot == count && !strcasecmp(name, names[i])))
            slot = i;
    return slot;
}

bool rcc_match_arguments(const struct rcc_expr *call, const char *const *names, size_t count, size_t required,
                         const struct rcc_expr **out_arguments)
{
    size_t place = 0;
    for (const struct rcc_expr *given = call->first; given; given = given->next, place++) {
        bool named = given->kind == RCC_EXPR_ATTRIBUTE;
        size_t slot = named ? slot_named(given->text, names, count) : place;
        if (slot >= count || out_arguments[slot])
            return false;
        out_arguments[slot] = named ? given->first : given;
    }
    for (size_t i = 0; i < required; i++)
        if (!out_arguments[i])
            return false;
    return true;
}

static bool pass_arguments(struct rcc_elaborator *e, const struct rcc_expr *call,
                           const struct function *function, struct rcc_scope *scope)
{
    const struct rcc_expr **arguments =
        RCC_NEW_ARRAY(&e->ctx->arena, const struct rcc_expr *, function->count);
    if (!rcc_match_arguments(call, function->parameters, function->count, function->count, arguments)) {
        const char *list = "";
        for (size_t i = 0; i < function->count; i++)
            list = rcc_format(&e->ctx->arena, "%s%s%s", list, i ? ", " : "", function->parameters[i]);
        return rcc_error(e->ctx, call->loc, "expected %s(%s)", call->text, list);
    }
    for (size_t i = 0; i < function->count; i++) {
        struct rcc_value value = rcc_evaluate_varying(e, arguments[i], NULL);
        rcc_add_symbol(e, scope, function->parameters[i], function->statement)->value = value;
    }
    return true;
}

bool rcc_call_function(struct rcc_elaborator *e, const struct rcc_expr *call, const char *name,
                       struct rcc_value *out_value)
{
    struct function *function = rcc_map_get(&e->functions, call->text, strlen(call->text));
    if (!function)
        return false;
    if (!name)
        name = rcc_unique_name(e, rcc_format(&e->ctx->arena, "%s.%s", e->name, call->text));
    struct rcc_scope scope =
        inner_scope(e, function->statement, call->loc, rcc_format(&e->ctx->arena, "%s.", name));
    scope.result_name = name;
    if (function->running) {
        rcc_error(e->ctx, call->loc, "'%s' calls itself", call->text);
        rcc_hint(e->ctx, "functions cannot recurse; use a loop");
    } else if (!function->broken && pass_arguments(e, call, function, &scope)) {
        function->running = true;
        run_body(e, &scope);
        function->running = false;
        if (out_value && !scope.returned && !e->stopped && !e->graph->full)
            rcc_error(e->ctx, call->loc, "'%s' ends without returning a value", call->text);
    }
    scope.result.literal.loc = call->loc;
    if (out_value)
        *out_value = scope.result;
    return true;
}
