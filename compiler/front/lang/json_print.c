/* Writes the JSON form, one declaration or node to a line. */
#include <inttypes.h>
#include <jansson.h>

#include "compiler/front/lang/json.h"
#include "ir/graph/spelling.h"

static void write_string(const struct rcc_printer *p, const char *text)
{
    json_t *string = json_string(text);
    if (!string)
        rcc_error(p->ctx, RCC_NOWHERE, "'%s' is not UTF-8, so JSON cannot hold it", text);
    json_dumpf(string, p->out, JSON_ENCODE_ANY);
    json_decref(string);
}

static void write_member(const struct rcc_printer *p, const char *before, const char *key, const char *text)
{
    fprintf(p->out, "%s\"%s\": ", before, key);
    write_string(p, text);
}

static void write_source(const struct rcc_printer *p, const struct rcc_constant *constant)
{
    if (constant->kind == RCC_CONSTANT_RANDOM) {
        fprintf(p->out, ", \"random\": {\"seed\": %" PRId64 ", \"scale\": ", (int64_t)constant->seed);
        rcc_spell_real(p, constant->scale);
        fputc('}', p->out);
    } else if (constant->path) {
        write_member(p, ", ", "file", rcc_absolute_path(p, constant->path));
        if (constant->key)
            write_member(p, ", ", "key", constant->key);
    } else {
        fputs(", \"values\": ", p->out);
        rcc_spell_values(p, constant);
    }
}

static void write_declaration(const struct rcc_printer *p, const struct rcc_node *node)
{
    write_member(p, "{", "name", p->names[node->id]);
    fprintf(p->out, ", \"dtype\": \"%s\", \"shape\": [", rcc_dtypes[node->dtype].name);
    for (int i = 0; i < node->shape.rank; i++)
        fprintf(p->out, "%s%" PRId64, i ? ", " : "", node->shape.dims[i]);
    fputc(']', p->out);
    if (node->constant)
        write_source(p, node->constant);
    if (node->op == RCC_OP_LENGTH)
        fprintf(p->out, ", \"values\": %" PRId64, node->length.size);
    fputc('}', p->out);
}

static void write_node(const struct rcc_printer *p, const struct rcc_node *node)
{
    fprintf(p->out, "{\"op\": \"%s\", \"inputs\": [", rcc_ops[node->op].name);
    for (int i = 0; i < node->input_count; i++) {
        fputs(i ? ", " : "", p->out);
        write_string(p, p->names[node->inputs[i]->id]);
    }
    fputc(']', p->out);
    size_t count, written = 0;
    const struct rcc_attr_info *attrs = rcc_attrs_of(node->op, &count);
    for (size_t i = 0; i < count; i++) {
        if (rcc_attr_is_implied(&attrs[i], node))
            continue;
        fprintf(p->out, "%s\"%s\": ", written++ ? ", " : ", \"attrs\": {", attrs[i].name);
        rcc_spell_attr(p, &attrs[i], node);
    }
    write_member(p, written ? "}, " : ", ", "output", p->names[node->id]);
    fputc('}', p->out);
}

static void write_output(const struct rcc_printer *p, const struct rcc_graph_output *output)
{
    if (!rcc_output_is_alias(p, output)) {
        write_string(p, output->name);
        return;
    }
    write_member(p, "{", "name", output->name);
    write_member(p, ", ", "value", p->names[output->node->id]);
    fputc('}', p->out);
}

static void begin_item(const struct rcc_printer *p, size_t index)
{
    fputs(index ? ",\n  " : "\n  ", p->out);
}

void rcc_graph_print_json(struct rcc_ctx *ctx, const struct rcc_graph *graph, FILE *out)
{
    struct rcc_printer p = rcc_printer_start(ctx, graph, out, true);
    fprintf(out, "{\"format\": %d,\n \"inputs\": [", RCC_JSON_FORMAT);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        begin_item(&p, i);
        write_declaration(&p, graph->inputs.items[i]);
    }
    for (size_t i = 0, written = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.items[i]->op == RCC_OP_STATE) {
            fputs(written ? "" : "],\n \"states\": [", out);
            begin_item(&p, written++);
            write_declaration(&p, graph->nodes.items[i]);
        }
    }
    fputs("],\n \"weights\": [", out);
    for (size_t i = 0, written = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.items[i]->constant || graph->nodes.items[i]->op == RCC_OP_LENGTH) {
            begin_item(&p, written++);
            write_declaration(&p, graph->nodes.items[i]);
        }
    }
    fputs("],\n \"nodes\": [", out);
    for (size_t i = 0, written = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.items[i]->input_count) {
            begin_item(&p, written++);
            write_node(&p, graph->nodes.items[i]);
        }
    }
    fputs("],\n \"outputs\": [", out);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        begin_item(&p, i);
        write_output(&p, &graph->outputs.items[i]);
    }
    fputs("]}\n", out);
}
