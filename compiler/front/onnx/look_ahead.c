/* Looks at the nodes that are still to be read, for a bound that the model states only there. */
#include <string.h>

#include "compiler/front/onnx/indexing.h"
#include "compiler/front/onnx/scope.h"
#include "compiler/front/onnx/symbols.h"

/* NULL unless just one node reads the value, as its first operand. A subgraph might read anything. */
static const Onnx__NodeProto *only_reader(const Onnx__GraphProto *graph, const char *name)
{
    const Onnx__NodeProto *reader = NULL;
    for (size_t i = 0; i < graph->n_output; i++)
        if (!strcmp(rcc_onnx_text(graph->output[i]->name), name))
            return NULL;
    for (size_t n = 0; n < graph->n_node; n++) {
        const Onnx__NodeProto *node = graph->node[n];
        for (size_t i = 0; i < node->n_attribute; i++)
            if (node->attribute[i]->g || node->attribute[i]->n_graphs)
                return NULL;
        for (size_t i = 0; i < node->n_input; i++) {
            if (strcmp(node->input[i], name) != 0)
                continue;
            if (reader || i)
                return NULL;
            reader = node;
        }
    }
    return reader && !*rcc_onnx_text(reader->domain) && reader->n_output == 1 ? reader : NULL;
}

static const Onnx__AttributeProto *attr_named(const Onnx__NodeProto *node, const char *name)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (!strcmp(rcc_onnx_text(node->attribute[i]->name), name))
            return node->attribute[i];
    return NULL;
}

static bool is_op(const Onnx__NodeProto *node, const char *type)
{
    return node && !strcmp(rcc_onnx_text(node->op_type), type);
}

/* The one integer of a constant operand, `omitted` if there is no such operand, and otherwise -1. */
static int64_t number_at(struct rcc_onnx_op *op, const Onnx__NodeProto *node, size_t operand, int64_t omitted)
{
    struct rcc_onnx_model *model = op->state->model;
    if (operand >= node->n_input || !*node->input[operand])
        return omitted;
    const char *name = node->input[operand];
    const struct rcc_node *known = rcc_onnx_value_node(model, rcc_onnx_value(model, name));
    const struct rcc_constant *constant =
        known && !rcc_onnx_symbols_of(model, known) ? known->constant : NULL;
    for (size_t n = 0; !constant && n < model->proto->n_node; n++) {
        const Onnx__NodeProto *maker = model->proto->node[n];
        const Onnx__AttributeProto *value = attr_named(maker, "value");
        if (is_op(maker, "Constant") && maker->n_output == 1 && !strcmp(maker->output[0], name) && value &&
            value->t)
            constant =
                rcc_onnx_proto_constant(model, op->loc, name, value->t, &(struct rcc_onnx_double *){NULL});
    }
    int64_t number = -1;
    if (constant && !rcc_dtypes[constant->dtype].is_float && rcc_shape_elements(&constant->shape) == 1)
        rcc_constant_read_integers(constant, 0, 1, 1, &number);
    return number;
}

static bool keeps_rows(struct rcc_onnx_op *op, const Onnx__NodeProto *node)
{
    if (is_op(node, "Gather"))
        return attr_named(node, "axis") && attr_named(node, "axis")->i > 0;
    if (!is_op(node, "Squeeze"))
        return is_op(node, "Cast") || is_op(node, "Identity");
    const Onnx__AttributeProto *axes = attr_named(node, "axes");
    return axes ? axes->n_ints == 1 && axes->ints[0] > 0 : number_at(op, node, 1, 0) > 0;
}

int64_t rcc_onnx_rows_read(struct rcc_onnx_op *op)
{
    enum { STARTS = 1, ENDS, AXES, STEPS, MOST_HOPS = 8 };
    const struct rcc_onnx_model *model = op->state->model;
    const Onnx__NodeProto *node =
        model->scope->proto == model->proto ? only_reader(model->proto, op->state->proto->output[0]) : NULL;
    for (int hops = 0; hops < MOST_HOPS && keeps_rows(op, node); hops++)
        node = only_reader(model->proto, node->output[0]);
    if (!is_op(node, "Slice") || number_at(op, node, STARTS, -1) < 0 || number_at(op, node, AXES, 0) ||
        number_at(op, node, STEPS, 1) < 1)
        return RCC_MAX_ELEMENTS;
    int64_t end = number_at(op, node, ENDS, -1);
    return end > 0 && end < RCC_MAX_ELEMENTS ? end : RCC_MAX_ELEMENTS;
}
