/* The JSON form, read into the tree of the graph language. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "compiler/files/text_file.h"
#include "compiler/front/lang/ast.h"
#include "compiler/front/lang/json.h"
#include "compiler/front/lang/suggest.h"
#include "ir/base/map.h"
#include "ir/base/numbers.h"

struct reader {
    struct rcc_ctx *ctx;
    struct rcc_arena *arena;
    struct rcc_ast *ast;
};

/* A value, which may be absent, and the path to it. */
struct place {
    json_t *json;
    struct rcc_loc loc;
};

static struct place member(const struct reader *r, struct place object, const char *key)
{
    struct place place = {json_object_get(object.json, key), object.loc};
    place.loc.where = object.loc.where ? rcc_format(r->arena, "%s.%s", object.loc.where, key)
                                       : rcc_format(r->arena, "%s", key);
    return place;
}

static struct place element(const struct reader *r, struct place array, size_t index)
{
    struct place place = {json_array_get(array.json, index), array.loc};
    place.loc.where = rcc_format(r->arena, "%s[%zu]", array.loc.where, index);
    return place;
}

static bool expect(const struct reader *r, struct place place, json_type type)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "an object",   [JSON_ARRAY] = "an array",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "an integer", [JSON_REAL] = "a fraction", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",        [JSON_NULL] = "null"};
    if (!place.json)
        return rcc_error(r->ctx, place.loc, "this key is missing; it takes %s", names[type]);
    return json_typeof(place.json) == type ||
           rcc_error(r->ctx, place.loc, "expected %s, not %s", names[type], names[json_typeof(place.json)]);
}

/* Whether `object` is one, with only the given keys. A misspelt key is reported, then taken as meant, so that
 * its absence is not a second error. */
static bool expect_object(const struct reader *r, struct place object, const char *const *keys)
{
    if (!expect(r, object, JSON_OBJECT))
        return false;
    for (void *at = json_object_iter(object.json); at; at = json_object_iter_next(object.json, at)) {
        struct rcc_suggestion suggestion = {.typed = json_object_iter_key(at)};
        const char *const *key = keys;
        while (*key && strcmp(*key, suggestion.typed) != 0)
            key++;
        if (*key)
            continue;
        const char *all = "the keys here are";
        for (key = keys; *key; key++) {
            rcc_suggest(&suggestion, *key);
            all = rcc_format(r->arena, "%s%s %s", all, key == keys ? "" : key[1] ? "," : " and", *key);
        }
        rcc_error(r->ctx, object.loc, "unknown key '%s'", suggestion.typed);
        rcc_hint_suggestion(r->ctx, &suggestion, all);
        if (suggestion.best && !json_object_get(object.json, suggestion.best))
            json_object_set(object.json, suggestion.best, json_object_iter_value(at));
    }
    return true;
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The readers of expressions return NULL after reporting. */
static struct rcc_expr *read_text(const struct reader *r, struct place place, enum rcc_expr_kind kind)
{
    if (!expect(r, place, JSON_STRING))
        return NULL;
    return rcc_expr_new(r->arena, kind, place.loc,
                        rcc_strndup(r->arena, json_string_value(place.json), json_string_length(place.json)));
}

/* JSON has no infinity or NaN, so they travel as strings. */
static struct rcc_expr *name_to_non_finite(struct rcc_expr *name)
{
    const char *text = name->text + (name->text[0] == '-');
    if (!strcasecmp(text, "inf") || !strcasecmp(text, "nan")) {
        double magnitude = strcasecmp(text, "inf") ? NAN : INFINITY;
        name->real = name->text[0] == '-' ? -magnitude : magnitude;
        name->kind = RCC_EXPR_REAL;
    }
    return name;
}

/* The items of an array share its path, since a weight may have millions. */
static struct rcc_expr *read_value(const struct reader *r, struct place place, int depth)
{
    if (json_is_string(place.json))
        return name_to_non_finite(read_text(r, place, RCC_EXPR_NAME));
    struct rcc_expr *expr = rcc_expr_new(r->arena, RCC_EXPR_LIST, place.loc, NULL);
    if (json_is_real(place.json)) {
        expr->kind = RCC_EXPR_REAL;
        expr->real = json_real_value(place.json);
    } else if (json_is_integer(place.json) || json_is_boolean(place.json)) {
        expr->kind = json_is_integer(place.json) ? RCC_EXPR_INTEGER : RCC_EXPR_BOOL;
        expr->integer = json_is_true(place.json) ? 1 : json_integer_value(place.json);
    } else if (!json_is_array(place.json)) {
        rcc_error(r->ctx, place.loc, "expected a number, a name or an array of them");
        return NULL;
    } else if (depth == RCC_MAX_NESTING) {
        rcc_error(r->ctx, place.loc, "arrays nest more than %d deep, which is the limit", RCC_MAX_NESTING);
        return NULL;
    }
    for (size_t i = 0; i < json_array_size(place.json); i++) {
        struct rcc_expr *item =
            read_value(r, (struct place){json_array_get(place.json, i), place.loc}, depth + 1);
        if (!item)
            return NULL;
        rcc_expr_append(expr, item);
    }
    return expr;
}

/* Passes on a NULL from either side. */
static struct rcc_expr *with(struct rcc_expr *parent, struct rcc_expr *child)
{
    return parent && child ? rcc_expr_append(parent, child) : NULL;
}

static struct rcc_expr *with_attributes(const struct reader *r, struct rcc_expr *call, struct place object)
{
    if (!expect(r, object, JSON_OBJECT))
        return NULL;
    for (void *at = json_object_iter(object.json); at; at = json_object_iter_next(object.json, at)) {
        const char *key = rcc_format(r->arena, "%s", json_object_iter_key(at));
        struct place value = member(r, object, key);
        call = with(
            call, with(rcc_expr_new(r->arena, RCC_EXPR_ATTRIBUTE, value.loc, key), read_value(r, value, 0)));
    }
    return call;
}

static void add(const struct reader *r, struct rcc_statement statement, bool sound)
{
    statement.broken = !sound || !statement.name;
    RCC_PUSH(r->arena, &r->ast->statements, statement);
}

static void read_dims(const struct reader *r, struct place dims)
{
    if (!dims.json || !expect(r, dims, JSON_OBJECT))
        return;
    for (void *at = json_object_iter(dims.json); at; at = json_object_iter_next(dims.json, at)) {
        const char *name = rcc_format(r->arena, "%s", json_object_iter_key(at));
        struct place value = member(r, dims, name);
        struct rcc_statement dim = {.kind = RCC_STATEMENT_DIM,
                                    .name = rcc_expr_new(r->arena, RCC_EXPR_NAME, value.loc, name)};
        dim.value =
            json_is_real(value.json) || expect(r, value, JSON_INTEGER) ? read_value(r, value, 0) : NULL;
        add(r, dim, dim.value != NULL);
    }
}

static struct rcc_statement read_declaration(const struct reader *r, struct place object,
                                             enum rcc_statement_kind kind)
{
    struct rcc_statement statement = {.kind = kind,
                                      .name = read_text(r, member(r, object, "name"), RCC_EXPR_NAME)};
    statement.dtype = read_text(r, member(r, object, "dtype"), RCC_EXPR_NAME);
    struct place shape = member(r, object, "shape");
    statement.shape = expect(r, shape, JSON_ARRAY) ? read_value(r, shape, 0) : NULL;
    return statement;
}

static void read_typed_name(const struct reader *r, struct place object, enum rcc_statement_kind kind)
{
    if (!expect_object(r, object, KEYS("name", "dtype", "shape")))
        return;
    struct rcc_statement statement = read_declaration(r, object, kind);
    add(r, statement, statement.dtype && statement.shape);
}

static void read_input(const struct reader *r, struct place object)
{
    read_typed_name(r, object, RCC_STATEMENT_INPUT);
}

static void read_state(const struct reader *r, struct place object)
{
    read_typed_name(r, object, RCC_STATEMENT_STATE);
}

static struct rcc_expr *read_weight_source(const struct reader *r, struct place object)
{
    struct place file = member(r, object, "file"), key = member(r, object, "key");
    struct place values = member(r, object, "values"), random = member(r, object, "random");
    if (!!file.json + !!values.json + !!random.json != 1 || (key.json && !file.json)) {
        rcc_error(r->ctx, object.loc,
                  "a weight has exactly one of 'file' (perhaps with 'key'), 'values' and 'random'");
        return NULL;
    }
    if (values.json)
        return read_value(r, values, 0);
    if (random.json)
        return with_attributes(r, rcc_expr_new(r->arena, RCC_EXPR_CALL, random.loc, "random"), random);
    struct rcc_expr *call =
        with(rcc_expr_new(r->arena, RCC_EXPR_CALL, file.loc, "file"), read_text(r, file, RCC_EXPR_STRING));
    return key.json ? with(call, read_text(r, key, RCC_EXPR_STRING)) : call;
}

static void read_weight(const struct reader *r, struct place object)
{
    if (!expect_object(r, object, KEYS("name", "dtype", "shape", "file", "key", "values", "random")))
        return;
    struct rcc_statement weight = read_declaration(r, object, RCC_STATEMENT_WEIGHT);
    weight.value = read_weight_source(r, object);
    add(r, weight, weight.dtype && weight.shape && weight.value);
}

static void read_node(const struct reader *r, struct place object)
{
    if (!expect_object(r, object, KEYS("op", "inputs", "attrs", "output")))
        return;
    struct place inputs = member(r, object, "inputs"), attrs = member(r, object, "attrs");
    struct rcc_expr *call = read_text(r, member(r, object, "op"), RCC_EXPR_CALL);
    if (call)
        call->loc = object.loc;
    if (!expect(r, inputs, JSON_ARRAY))
        call = NULL;
    for (size_t i = 0; i < json_array_size(inputs.json); i++) {
        struct place input = element(r, inputs, i);
        call = with(call, json_is_string(input.json) ? read_text(r, input, RCC_EXPR_NAME)
                                                     : read_value(r, input, 0));
    }
    if (attrs.json)
        call = with_attributes(r, call, attrs);
    struct rcc_expr *name = read_text(r, member(r, object, "output"), RCC_EXPR_NAME);
    add(r, (struct rcc_statement){.kind = RCC_STATEMENT_VALUE, .name = name, .value = call}, call != NULL);
}

static void read_output(const struct reader *r, struct place place)
{
    struct rcc_statement output = {.kind = RCC_STATEMENT_OUTPUT};
    if (!json_is_object(place.json)) {
        output.name = read_text(r, place, RCC_EXPR_NAME);
        add(r, output, true);
        return;
    }
    expect_object(r, place, KEYS("name", "value"));
    output.name = read_text(r, member(r, place, "name"), RCC_EXPR_NAME);
    output.value = read_text(r, member(r, place, "value"), RCC_EXPR_NAME);
    bool sound = output.value != NULL;
    if (output.name && output.value && !strcmp(output.name->text, output.value->text))
        output.value = NULL;
    add(r, output, sound);
}

static void read_each(const struct reader *r, struct place array,
                      void (*read)(const struct reader *, struct place))
{
    if (array.json && expect(r, array, JSON_ARRAY))
        for (size_t i = 0; i < json_array_size(array.json); i++)
            read(r, element(r, array, i));
}

/* A statement on its way to its place. */
struct pending {
    struct rcc_statement statement;
    struct rcc_expr *operand; /* the next to follow */
    struct pending *user;     /* below it on the stack */
    enum { WAITING, ON_STACK, PLACED } state;
};

static void place_after_operands(const struct reader *r, const struct rcc_map *by_name, struct pending *top)
{
    while (top && top->state != PLACED) {
        struct rcc_expr *operand = top->operand;
        top->state = operand ? ON_STACK : PLACED;
        if (!operand) {
            RCC_PUSH(r->arena, &r->ast->statements, top->statement);
            top = top->user;
            continue;
        }
        top->operand = operand->next;
        if (operand->kind != RCC_EXPR_NAME)
            continue;
        struct pending *source = rcc_map_get(by_name, operand->text, strlen(operand->text));
        if (!source) {
            name_to_non_finite(operand);
        } else if (source->state == WAITING) {
            source->user = top;
            top = source;
        } else if (source->state == ON_STACK) {
            rcc_error(r->ctx, operand->loc, "the nodes form a cycle: '%s' reads '%s', which depends on it",
                      top->statement.name->text, operand->text);
            top->statement.broken = true;
            top->operand = NULL;
        }
    }
}

static void sort_statements(const struct reader *r)
{
    size_t count = r->ast->statements.count;
    struct pending *all = RCC_NEW_ARRAY(r->arena, struct pending, count);
    struct rcc_map by_name = {0};
    for (size_t i = count; i-- > 0;) {
        const struct rcc_statement *statement = &r->ast->statements.items[i];
        all[i].statement = *statement;
        if (statement->kind == RCC_STATEMENT_VALUE && !statement->broken)
            all[i].operand = statement->value->first;
        if (statement->name)
            rcc_map_put(r->arena, &by_name, statement->name->text, strlen(statement->name->text), &all[i]);
    }
    r->ast->statements.count = 0;
    for (size_t i = 0; i < count; i++)
        place_after_operands(r, &by_name, &all[i]);
}

/* Checked first, since a later format may have keys that this one lacks. */
static bool is_later_format(const struct reader *r, struct place format)
{
    if (json_number_value(format.json) <= RCC_JSON_FORMAT)
        return false;
    rcc_error(r->ctx, format.loc, "this graph is in format %g, but this regcc reads format %d",
              json_number_value(format.json), RCC_JSON_FORMAT);
    rcc_hint(r->ctx, "use a newer regcc, or write the graph in format %d", RCC_JSON_FORMAT);
    return true;
}

static void report_syntax(struct rcc_ctx *ctx, const struct rcc_source *source, const json_error_t *error)
{
    /* Jansson gives the end of the token that it refused. */
    uint32_t end = (uint32_t)rcc_max(error->position, 0);
    rcc_error(ctx, (struct rcc_loc){source, end - (end > 0), 1, NULL}, "this is not valid JSON: %s",
              error->text);
    if (json_error_code(error) == json_error_invalid_utf8)
        rcc_hint(ctx, "save the file as UTF-8");
    else if (strstr(error->text, "'Infinity'") || strstr(error->text, "'NaN'") ||
             strstr(error->text, "near '-'"))
        rcc_hint(ctx, "write a number that is not finite as the string \"inf\", \"-inf\" or \"nan\"");
}

struct rcc_ast *rcc_parse_json(struct rcc_ctx *ctx, const struct rcc_source *source)
{
    json_error_t error;
    struct rcc_bytes text = {(const uint8_t *)source->text, source->size};
    struct place root = {rcc_load_json(&ctx->arena, text, &error), {.source = source}};
    if (!root.json) {
        report_syntax(ctx, source, &error);
        return NULL;
    }
    struct reader r = {ctx, &ctx->arena, RCC_NEW(&ctx->arena, struct rcc_ast)};
    r.ast->source = source;
    if (is_later_format(&r, member(&r, root, "format")) ||
        !expect_object(&r, root,
                       KEYS("format", "dims", "inputs", "states", "weights", "nodes", "outputs", "$schema")))
        return NULL;
    struct place format = member(&r, root, "format"), outputs = member(&r, root, "outputs");
    if (json_number_value(format.json) != RCC_JSON_FORMAT)
        rcc_error(ctx, format.loc, "a graph must say \"format\": %d", RCC_JSON_FORMAT);
    if (!outputs.json || (json_is_array(outputs.json) && !json_array_size(outputs.json)))
        rcc_error(ctx, outputs.loc, "a graph must name its outputs, as in \"outputs\": [\"y\"]");

    read_dims(&r, member(&r, root, "dims"));
    read_each(&r, member(&r, root, "inputs"), read_input);
    read_each(&r, member(&r, root, "states"), read_state);
    read_each(&r, member(&r, root, "weights"), read_weight);
    read_each(&r, member(&r, root, "nodes"), read_node);
    sort_statements(&r);
    read_each(&r, outputs, read_output);
    json_object_clear(root.json);
    return r.ast;
}
