#include "ir/graph/spelling.h"

#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ir/base/map.h"

/* False if the name belongs to another node. */
static bool claim(struct rcc_arena *arena, struct rcc_map *owners, const char *name, struct rcc_node *node)
{
    const struct rcc_node *owner = rcc_map_get(owners, name, strlen(name));
    if (!owner)
        rcc_map_put(arena, owners, name, strlen(name), node);
    return name[0] && (!owner || owner == node);
}

struct rcc_printer rcc_printer_start(struct rcc_ctx *ctx, const struct rcc_graph *graph, FILE *out, bool json)
{
    struct rcc_printer p = {ctx, out, json, RCC_NEW_ARRAY(&ctx->arena, const char *, graph->nodes.count)};
    struct rcc_map owners = {0};
    for (size_t i = 0; i < graph->inputs.count; i++)
        claim(&ctx->arena, &owners, graph->inputs.items[i]->name, graph->inputs.items[i]);
    for (size_t i = 0; i < graph->outputs.count; i++)
        claim(&ctx->arena, &owners, graph->outputs.items[i].name, graph->outputs.items[i].node);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        struct rcc_node *node = graph->nodes.items[i];
        p.names[i] = node->name;
        for (size_t suffix = i; !claim(&ctx->arena, &owners, p.names[i], node); suffix += graph->nodes.count)
            p.names[i] = rcc_format(&ctx->arena, "%s_%zu", node->name, suffix);
    }
    return p;
}

bool rcc_output_is_alias(const struct rcc_printer *p, const struct rcc_graph_output *output)
{
    return strcmp(output->name, p->names[output->node->id]) != 0;
}

bool rcc_attr_is_implied(const struct rcc_attr_info *attr, const struct rcc_node *node)
{
    struct rcc_attrs defaults = rcc_default_attrs(node->op, node->inputs, node->input_count);
    bool orients = attr->kind == RCC_ATTR_AXIS || attr->kind == RCC_ATTR_PERM; /* clearer when written */
    return !attr->required && !orients && rcc_attr_equal(attr, &defaults, &node->attrs);
}

const char *rcc_absolute_path(const struct rcc_printer *p, const char *path)
{
    char folder[PATH_MAX];
    return path[0] == '/' || !getcwd(folder, sizeof folder)
               ? path
               : rcc_format(&p->ctx->arena, "%s/%s", folder, path);
}

/* The fewest digits that give `value` again, once rounded to `*dtype` if there is one. */
static void spell_shortest(const struct rcc_printer *p, double value, const enum rcc_dtype *dtype)
{
    if (!isfinite(value)) {
        const char *quote = p->json ? "\"" : "";
        fprintf(p->out, "%s%s%s%s", quote, signbit(value) ? "-" : "", isnan(value) ? "nan" : "inf", quote);
        return;
    }
    char text[32];
    /* Whole numbers of ordinary size are written in full. */
    int digits = fabs(value) >= 1 && fabs(value) < 1e6 ? (int)log10(fabs(value)) + 1 : 1;
    for (; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        double read = strtod(text, NULL);
        if ((dtype ? rcc_round_to(*dtype, read) : read) == value)
            break;
    }
    fputs(strcmp(text, "-0") ? text : "-0.0", p->out);
}

void rcc_spell_real(const struct rcc_printer *p, double value)
{
    spell_shortest(p, value, NULL);
}

static void spell_integer(const struct rcc_printer *p, int64_t value)
{
    /* In the graph language the sign is an operator, and 2^63 is not an integer. */
    if (value == INT64_MIN && !p->json)
        fprintf(p->out, "%" PRId64 " - 1", value + 1);
    else
        fprintf(p->out, "%" PRId64, value);
}

static void spell_literal(const struct rcc_printer *p, const struct rcc_literal *literal, bool quote_words)
{
    switch (literal->kind) {
    case RCC_LITERAL_INTEGER:
        spell_integer(p, literal->integer);
        break;
    case RCC_LITERAL_REAL:
        rcc_spell_real(p, literal->real);
        break;
    case RCC_LITERAL_BOOL:
        fputs(literal->integer ? "true" : "false", p->out);
        break;
    case RCC_LITERAL_WORD:
        fprintf(p->out, quote_words ? "\"%s\"" : "%s", literal->word);
        break;
    case RCC_LITERAL_LIST:
        fputc('[', p->out);
        for (size_t i = 0; i < literal->count; i++) {
            fputs(i ? ", " : "", p->out);
            spell_literal(p, &literal->items[i], quote_words);
        }
        fputc(']', p->out);
        break;
    }
}

void rcc_spell_attr(const struct rcc_printer *p, const struct rcc_attr_info *attr,
                    const struct rcc_node *node)
{
    struct rcc_literal value = rcc_attr_get(&p->ctx->arena, attr, node);
    spell_literal(p, &value, p->json || attr->kind != RCC_ATTR_DTYPE);
}

static void spell_element(const struct rcc_printer *p, const struct rcc_constant *constant, int64_t index)
{
    if (rcc_dtypes[constant->dtype].is_float) {
        float value;
        rcc_constant_read_floats(constant, index, 1, 1, &value);
        spell_shortest(p, value, &constant->dtype);
        return;
    }
    struct rcc_literal value = {.kind = constant->dtype == RCC_BOOL ? RCC_LITERAL_BOOL : RCC_LITERAL_INTEGER};
    rcc_constant_read_integers(constant, index, 1, 1, &value.integer);
    spell_literal(p, &value, false);
}

static void spell_axis(const struct rcc_printer *p, const struct rcc_constant *constant, int axis,
                       int64_t *next)
{
    if (axis == constant->shape.rank) {
        spell_element(p, constant, (*next)++);
        return;
    }
    fputc('[', p->out);
    for (int64_t i = 0; i < constant->shape.dims[axis]; i++) {
        if (i)
            fputs(axis + 1 < constant->shape.rank ? ",\n    " : ", ", p->out);
        spell_axis(p, constant, axis + 1, next);
    }
    fputc(']', p->out);
}

void rcc_spell_values(const struct rcc_printer *p, const struct rcc_constant *constant)
{
    int64_t next = 0;
    spell_axis(p, constant, 0, &next);
}
