#include "compiler/cli/inspect/model_survey.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "compiler/cli/common/table.h"
#include "ir/base/map.h"

enum { USES_SHOWN = 4, AXES_SHOWN = 32 };

struct use {
    const char *input;
    size_t axis;
};

struct free_dim {
    const char *name;
    RCC_VEC(struct use) uses;
};

struct free_dims {
    RCC_VEC(struct free_dim *) list;
};

static struct free_dims find_free_dims(struct rcc_arena *arena, const struct rcc_onnx_survey *survey)
{
    struct free_dims dims = {0};
    struct rcc_map by_name = {0};
    for (size_t i = 0; i < survey->inputs.count; i++) {
        const struct rcc_onnx_port *input = &survey->inputs.items[i];
        for (size_t axis = 0; axis < input->axes.count; axis++) {
            const char *name = input->axes.items[axis].name;
            if (!name)
                continue;
            struct free_dim *dim = rcc_map_get(&by_name, name, strlen(name));
            if (!dim) {
                dim = RCC_NEW(arena, struct free_dim);
                dim->name = name;
                rcc_map_put(arena, &by_name, name, strlen(name), dim);
                RCC_PUSH(arena, &dims.list, dim);
            }
            RCC_PUSH(arena, &dim->uses, (struct use){input->name, axis});
        }
    }
    return dims;
}

static const char *type_text(struct rcc_arena *arena, const struct rcc_onnx_port *port)
{
    const char *sizes = "";
    for (size_t i = 0; i < port->axes.count && i < AXES_SHOWN; i++) {
        const struct rcc_onnx_port_axis *axis = &port->axes.items[i];
        sizes = rcc_format(arena, "%s%s%s", sizes, i ? ", " : "",
                           axis->name ? rcc_printable(arena, axis->name)
                                      : rcc_format(arena, "%" PRId64, axis->size));
    }
    const char *rest = port->axes.count > AXES_SHOWN ? ", .." : "";
    return port->has_shape ? rcc_format(arena, "%s[%s%s]", port->type, sizes, rest) : port->type;
}

static const char *uses_text(struct rcc_arena *arena, const struct free_dim *dim)
{
    const char *text = "";
    for (size_t i = 0; i < dim->uses.count && i < USES_SHOWN; i++)
        text = rcc_format(arena, "%s%saxis %zu of %s", text, i ? ", " : "", dim->uses.items[i].axis,
                          rcc_printable(arena, dim->uses.items[i].input));
    return dim->uses.count > USES_SHOWN
               ? rcc_format(arena, "%s and %zu more", text, dim->uses.count - USES_SHOWN)
               : text;
}

static void add_line(struct rcc_arena *arena, struct rcc_table *table, int indent, enum rcc_ink ink,
                     const char *line)
{
    RCC_PUSH(arena, &table->rows,
             (struct rcc_table_row){.indent = indent, .ink = ink, .line = rcc_printable(arena, line)});
}

static void add_named_row(struct rcc_arena *arena, struct rcc_table *table, const char *name,
                          const char *text)
{
    RCC_PUSH(arena, &table->rows,
             (struct rcc_table_row){.indent = 2, .cells = {rcc_printable(arena, name), text}});
}

static struct rcc_table interface_table(struct rcc_arena *arena, const struct rcc_onnx_survey *survey)
{
    struct rcc_table table = {.alignment = "ll"};
    add_line(arena, &table, 0, RCC_BOLD, "inputs");
    for (size_t i = 0; i < survey->inputs.count; i++)
        add_named_row(arena, &table, survey->inputs.items[i].name,
                      type_text(arena, &survey->inputs.items[i]));
    add_line(arena, &table, 0, RCC_BOLD, "outputs");
    for (size_t i = 0; i < survey->outputs.count; i++)
        add_named_row(arena, &table, survey->outputs.items[i].name,
                      type_text(arena, &survey->outputs.items[i]));
    struct free_dims dims = find_free_dims(arena, survey);
    add_line(arena, &table, 0, RCC_BOLD, dims.list.count ? "free dimensions, for -D" : "no free dimensions");
    for (size_t i = 0; i < dims.list.count; i++)
        add_named_row(arena, &table, dims.list.items[i]->name, uses_text(arena, dims.list.items[i]));
    return table;
}

static const char *count_text(struct rcc_arena *arena, size_t count, const char *what)
{
    return count ? rcc_format(arena, "%zu%s", count, what) : NULL;
}

static struct rcc_table ops_table(struct rcc_arena *arena, const struct rcc_onnx_survey *survey)
{
    struct rcc_table table = {.alignment = "lrrr"};
    add_line(arena, &table, 0, RCC_BOLD, rcc_format(arena, "ops, of opset %d", survey->opset));
    for (size_t i = 0; i < survey->ops.count; i++) {
        const struct rcc_onnx_op_count *op = &survey->ops.items[i];
        RCC_PUSH(
            arena, &table.rows,
            (struct rcc_table_row){.indent = 2,
                                   .ink = op->refused ? RCC_YELLOW : RCC_PLAIN,
                                   .cells = {rcc_printable(arena, op->name), count_text(arena, op->nodes, ""),
                                             count_text(arena, op->refused, " refused"),
                                             count_text(arena, op->unchecked, " not checked")}});
    }
    add_line(arena, &table, 0, RCC_BOLD,
             survey->refusals.count ? "would be refused" : "no refusal was found");
    for (size_t i = 0; i < survey->refusals.count; i++) {
        const struct rcc_diagnostic *refusal = &survey->refusals.items[i];
        const char *where = refusal->loc.where;
        add_line(arena, &table, 2, RCC_PLAIN,
                 where ? rcc_format(arena, "%s: %s", where, refusal->message) : refusal->message);
        if (refusal->hint)
            add_line(arena, &table, 4, RCC_CYAN, rcc_format(arena, "hint: %s", refusal->hint));
    }
    if (survey->way_out)
        add_line(arena, &table, 2, RCC_CYAN, rcc_format(arena, "hint: %s", survey->way_out));
    return table;
}

void rcc_survey_print(struct rcc_arena *arena, const struct rcc_onnx_survey *survey, bool colour, FILE *out)
{
    struct rcc_table interface = interface_table(arena, survey), ops = ops_table(arena, survey);
    rcc_table_print(&interface, colour, out);
    rcc_table_print(&ops, colour, out);
}

/* JSON holds only UTF-8, so other bytes are spelled out as in the text. */
static json_t *pack_text(struct rcc_arena *arena, const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    return string ? string : json_string(rcc_printable(arena, text));
}

static json_t *pack_ports(struct rcc_arena *arena, const struct rcc_onnx_port *ports, size_t count)
{
    json_t *array = json_array();
    for (const struct rcc_onnx_port *port = ports; count--; port++) {
        json_t *shape = port->has_shape ? json_array() : json_null();
        for (size_t i = 0; i < port->axes.count; i++) {
            const struct rcc_onnx_port_axis *axis = &port->axes.items[i];
            json_array_append_new(shape,
                                  axis->name ? pack_text(arena, axis->name) : json_integer(axis->size));
        }
        json_array_append_new(array, json_pack("{so ss so}", "name", pack_text(arena, port->name), "type",
                                               port->type, "shape", shape));
    }
    return array;
}

static json_t *pack_free_dims(struct rcc_arena *arena, struct free_dims dims)
{
    json_t *array = json_array();
    for (size_t i = 0; i < dims.list.count; i++) {
        const struct free_dim *dim = dims.list.items[i];
        json_t *axes = json_array();
        for (size_t k = 0; k < dim->uses.count; k++)
            json_array_append_new(axes,
                                  json_pack("{so sI}", "input", pack_text(arena, dim->uses.items[k].input),
                                            "axis", (json_int_t)dim->uses.items[k].axis));
        json_array_append_new(array, json_pack("{so so}", "name", pack_text(arena, dim->name), "axes", axes));
    }
    return array;
}

bool rcc_survey_print_json(struct rcc_ctx *ctx, const struct rcc_onnx_survey *survey, FILE *out)
{
    struct rcc_arena *arena = &ctx->arena;
    json_t *ops = json_array(), *refusals = json_array();
    for (size_t i = 0; i < survey->ops.count; i++) {
        const struct rcc_onnx_op_count *op = &survey->ops.items[i];
        json_array_append_new(ops, json_pack("{so sI sI sI}", "op", pack_text(arena, op->name), "nodes",
                                             (json_int_t)op->nodes, "refused", (json_int_t)op->refused,
                                             "not_checked", (json_int_t)op->unchecked));
    }
    for (size_t i = 0; i < survey->refusals.count; i++) {
        const struct rcc_diagnostic *refusal = &survey->refusals.items[i];
        json_array_append_new(refusals, json_pack("{so so so}", "where", pack_text(arena, refusal->loc.where),
                                                  "reason", pack_text(arena, refusal->message), "hint",
                                                  pack_text(arena, refusal->hint)));
    }
    json_t *root =
        json_pack("{si so so so so so}", "opset", survey->opset, "inputs",
                  pack_ports(arena, survey->inputs.items, survey->inputs.count), "outputs",
                  pack_ports(arena, survey->outputs.items, survey->outputs.count), "dimensions",
                  pack_free_dims(arena, find_free_dims(arena, survey)), "ops", ops, "refusals", refusals);
    if (!root)
        return rcc_error(ctx, RCC_NOWHERE, "out of memory");
    json_dumpf(root, out, JSON_INDENT(1));
    fputc('\n', out);
    json_decref(root);
    return true;
}
