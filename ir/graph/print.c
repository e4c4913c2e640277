/* Writes a graph in the graph language, one node to a line. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "ir/base/numbers.h"
#include "ir/graph/spelling.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static void write_quoted(FILE *out, const char *text, char quote)
{
    fputc(quote, out);
    for (const char *end = text + strlen(text); text < end;) {
        size_t bytes = rcc_next_glyph(text, (size_t)(end - text)).bytes;
        if (bytes)
            fprintf(out, "%s%.*s", *text == quote || *text == '\\' ? "\\" : "", (int)bytes, text);
        else
            fprintf(out, "\\x%02x", (unsigned char)*text);
        text += bytes ? bytes : 1;
    }
    fputc(quote, out);
}

static bool needs_quotes(const char *name)
{
    static const char *const literals[] = {"true", "false", "inf", "nan"};
    for (size_t i = 0; i < RCC_COUNT(literals); i++)
        if (!strcasecmp(name, literals[i]))
            return true;
    size_t length = strspn(name, LETTERS "0123456789.");
    return !strspn(name, LETTERS) || name[length] || name[length - 1] == '.' || strstr(name, "..");
}

static void write_name(FILE *out, const char *before, const char *name)
{
    fputs(before, out);
    if (needs_quotes(name))
        write_quoted(out, name, '`');
    else
        fputs(name, out);
}

static void write_source(const struct rcc_printer *p, const struct rcc_constant *constant)
{
    if (constant->kind == RCC_CONSTANT_RANDOM) {
        fprintf(p->out, "random(%" PRId64 ", ", (int64_t)constant->seed);
        rcc_spell_real(p, constant->scale);
        fputc(')', p->out);
    } else if (constant->path) {
        fputs("file(", p->out);
        write_quoted(p->out, rcc_absolute_path(p, constant->path), '"');
        if (constant->key) {
            fputs(", ", p->out);
            write_quoted(p->out, constant->key, '"');
        }
        fputc(')', p->out);
    } else {
        rcc_spell_values(p, constant);
    }
}

/* Says where the values come from, as a model's weights would fill gigabytes of text. */
static void write_origin(const struct rcc_printer *p, const struct rcc_constant *constant)
{
    enum { MOST_VALUES = 16 };
    bool is_computed = constant->source || constant->part_count;
    if (rcc_shape_elements(&constant->shape) <= MOST_VALUES || constant->path ||
        constant->kind == RCC_CONSTANT_RANDOM) {
        write_source(p, constant);
    } else if (!is_computed) {
        fputs("[..]", p->out);
    } else {
        fputs(constant->part_count                    ? "joined("
              : constant->kind == RCC_CONSTANT_SCALED ? "scaled("
                                                      : "quantized(",
              p->out);
        if (constant->source)
            write_origin(p, constant->source);
        for (size_t i = 0; i < constant->part_count; i++) {
            fputs(i ? ", " : "", p->out);
            write_origin(p, constant->parts[i].source);
        }
        fputc(')', p->out);
    }
}

static void write_declaration(const struct rcc_printer *p, const struct rcc_node *node, bool is_outline)
{
    write_name(p->out,
               node->constant             ? "weight "
               : node->op == RCC_OP_STATE ? "state "
                                          : "input ",
               p->names[node->id]);
    fprintf(p->out, ": %s%s", rcc_type_text(node->dtype, &node->shape).text, node->constant ? " = " : "");
    if (node->constant)
        (is_outline ? write_origin : write_source)(p, node->constant);
    fputc('\n', p->out);
}

static void write_node(const struct rcc_printer *p, const struct rcc_node *node)
{
    write_name(p->out, "", p->names[node->id]);
    fprintf(p->out, " = %s(", rcc_ops[node->op].name);
    for (int i = 0; i < node->input_count; i++)
        write_name(p->out, i ? ", " : "", p->names[node->inputs[i]->id]);
    size_t count;
    const struct rcc_attr_info *attrs = rcc_attrs_of(node->op, &count);
    for (size_t i = 0; i < count; i++) {
        if (rcc_attr_is_implied(&attrs[i], node))
            continue;
        fprintf(p->out, ", %s=", attrs[i].name);
        rcc_spell_attr(p, &attrs[i], node);
    }
    fprintf(p->out, ")  # %s\n", rcc_type_text(node->dtype, &node->shape).text);
}

static void write_length(const struct rcc_printer *p, const struct rcc_node *node)
{
    write_name(p->out, "weight ", p->names[node->id]);
    fprintf(p->out, ": i64[] = %" PRId64 "  # ", node->length.size);
    write_quoted(p->out, node->length.formula->text, '"');
    fputs(" at run time\n", p->out);
}

static void write_graph(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool is_outline, FILE *out)
{
    struct rcc_printer p = rcc_printer_start(ctx, graph, out, false);
    /* The shapes below are numbers, so a dim that could still be set would have no effect. */
    for (size_t i = 0; i < graph->dims.count; i++) {
        write_name(out, "# with ", graph->dims.items[i].name);
        fprintf(out, " = %" PRId64 "\n", graph->dims.items[i].value);
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        write_declaration(&p, graph->inputs.items[i], is_outline);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (node->input_count)
            write_node(&p, node);
        else if (node->op == RCC_OP_LENGTH)
            write_length(&p, node);
        else if (node->op != RCC_OP_INPUT)
            write_declaration(&p, node, is_outline);
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct rcc_graph_output *output = &graph->outputs.items[i];
        write_name(out, "output ", output->name);
        if (rcc_output_is_alias(&p, output))
            write_name(out, " = ", p.names[output->node->id]);
        fputc('\n', out);
    }
}

void rcc_graph_print(struct rcc_ctx *ctx, const struct rcc_graph *graph, FILE *out)
{
    write_graph(ctx, graph, false, out);
}

void rcc_graph_print_outline(struct rcc_ctx *ctx, const struct rcc_graph *graph, FILE *out)
{
    write_graph(ctx, graph, true, out);
}
