/* Names, and the order in which the nodes of a graph, a subgraph or a function are read. */
#include "compiler/front/onnx/scope.h"

#include <string.h>

static struct rcc_onnx_value *find(const struct rcc_onnx_scope *scope, const char *name)
{
    name = rcc_onnx_text(name);
    return rcc_map_get(&scope->values, name, strlen(name));
}

static bool claim_name(struct rcc_onnx_model *model, const char *name)
{
    if (rcc_map_get(&model->names, name, strlen(name)))
        return false;
    rcc_map_put(&model->ctx->arena, &model->names, name, strlen(name), model);
    return true;
}

const char *rcc_onnx_numbered_name(struct rcc_onnx_model *model, const char *stem, int *counter)
{
    const char *name;
    do
        name = rcc_format(&model->ctx->arena, "%s.%d", stem, ++*counter);
    while (!claim_name(model, name));
    return name;
}

struct rcc_onnx_value *rcc_onnx_value(struct rcc_onnx_model *model, const char *name)
{
    struct rcc_onnx_value *value = find(model->scope, name);
    if (value)
        return value;
    value = RCC_NEW(&model->ctx->arena, struct rcc_onnx_value);
    value->name = name = rcc_onnx_text(name);
    if (!claim_name(model, name) && model->scope->depth)
        value->name = rcc_onnx_numbered_name(model, name, &(int){(int)model->names.count});
    rcc_map_put(&model->ctx->arena, &model->scope->values, name, strlen(name), value);
    return value;
}

struct rcc_onnx_value *rcc_onnx_look_up(struct rcc_onnx_model *model, const char *name)
{
    for (const struct rcc_onnx_scope *scope = model->scope; scope; scope = scope->outer) {
        struct rcc_onnx_value *value = find(scope, name);
        if (value && value->defined)
            return value->omitted ? NULL : value;
    }
    return rcc_onnx_value(model, name);
}

void rcc_onnx_assign(struct rcc_onnx_value *to, const struct rcc_onnx_value *from)
{
    struct rcc_onnx_value own = *to;
    *to = *from;
    to->name = own.name;
    to->defined = own.defined;
    to->wanted = own.wanted;
    to->needed = own.needed;
    to->declared = own.declared;
}

void rcc_onnx_set_output_value(struct rcc_onnx_op *op, int index, const struct rcc_onnx_value *value)
{
    if (!op->failed && value && rcc_onnx_wants_output(op, index))
        rcc_onnx_assign(op->state->outputs[index], value);
}

void rcc_onnx_declare_values(struct rcc_onnx_model *model)
{
    const Onnx__GraphProto *graph = model->scope->proto;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        struct rcc_onnx_value *value = rcc_onnx_value(model, graph->initializer[i]->name);
        if (value->defined)
            rcc_error(model->ctx, model->file, "two initializers are named '%s'", value->name);
        value->defined = true;
        value->initializer = graph->initializer[i];
    }
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const Onnx__TensorProto *values = graph->sparse_initializer[i]->values;
        struct rcc_onnx_value *value = rcc_onnx_value(model, values ? values->name : NULL);
        value->defined = true;
        rcc_error(model->ctx, model->file, "initializer '%s' is sparse, which is not supported", value->name);
    }
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            if (*graph->node[i]->output[j])
                rcc_onnx_value(model, graph->node[i]->output[j]);
    for (size_t i = 0; i < graph->n_value_info; i++)
        rcc_onnx_value(model, graph->value_info[i]->name)->declared = graph->value_info[i]->type;
    for (size_t i = 0; i < graph->n_output; i++)
        rcc_onnx_value(model, graph->output[i]->name)->declared = graph->output[i]->type;
}

static void want(struct rcc_onnx_scope *scope, const char *name)
{
    struct rcc_onnx_value *value = find(scope, name);
    if (value)
        value->wanted = true;
}

/* Marks what the node or its subgraphs might read. Returns the units of work. */
static int64_t want_operands(struct rcc_onnx_scope *scope, const Onnx__NodeProto *node)
{
    size_t units = 1 + node->n_input + node->n_attribute;
    for (size_t i = 0; i < node->n_input; i++)
        want(scope, node->input[i]);
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__GraphProto *graph = node->attribute[i]->g;
        for (size_t j = 0; graph && j < graph->n_node; j++)
            units += (size_t)want_operands(scope, graph->node[j]);
        for (size_t j = 0; graph && j < graph->n_output; j++, units++)
            want(scope, graph->output[j]->name);
    }
    return (int64_t)units;
}

/* Marks the name in each scope that has it, up to the one that has defined it. */
static void need(struct rcc_onnx_scope *scope, const char *name)
{
    for (; scope; scope = scope->outer) {
        struct rcc_onnx_value *value = find(scope, name);
        if (value && value->defined)
            return;
        if (value && !value->needed)
            value->needed = scope->has_new_needs = true;
    }
}

static bool has_subgraph(const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g)
            return true;
    return false;
}

static bool has_output(const struct rcc_onnx_scope *scope, const Onnx__NodeProto *node, bool must_be_needed)
{
    for (size_t i = 0; i < node->n_output; i++) {
        const struct rcc_onnx_value *value = *node->output[i] ? find(scope, node->output[i]) : NULL;
        if (value && (must_be_needed ? value->needed : value->wanted))
            return true;
    }
    return false;
}

/* A node that only subgraphs read waits until one of those is read, so that a branch that is not taken cannot
 * have it refused. Nodes with subgraphs do not wait, or a row of them would recurse as deep as it is long. */
static bool is_due(const struct rcc_onnx_scope *scope, size_t index)
{
    const Onnx__NodeProto *node = scope->proto->node[index];
    return !scope->imported[index] && has_output(scope, node, !has_subgraph(node));
}

/* Reads the nodes before `end` that are due, after those of the outer scopes. */
static void import_due(struct rcc_onnx_model *model, struct rcc_onnx_scope *scope, size_t end)
{
    Onnx__NodeProto *const *nodes = scope->proto->node;
    end = scope->has_new_needs ? end : 0;
    for (size_t i = end; i-- > 0;)
        for (size_t j = is_due(scope, i) ? nodes[i]->n_input : 0; j-- > 0;)
            need(scope, nodes[i]->input[j]);
    scope->has_new_needs = false;
    if (scope->outer)
        import_due(model, scope->outer, scope->outer->position);
    struct rcc_onnx_scope *reading = model->scope;
    size_t position = scope->position;
    model->scope = scope;
    for (size_t i = 0; i < end && !model->graph->full; i++) {
        if (is_due(scope, i)) {
            scope->imported[i] = true;
            scope->position = i;
            rcc_onnx_import_node(model, i);
        }
    }
    scope->position = position;
    model->scope = reading;
}

/* Nodes that no output needs are left out, so they cannot be refused either. */
void rcc_onnx_import_nodes(struct rcc_onnx_model *model, const bool *wanted)
{
    struct rcc_onnx_scope *scope = model->scope;
    const Onnx__GraphProto *graph = scope->proto;
    for (size_t i = 0; i < graph->n_output; i++) {
        if (!wanted || wanted[i]) {
            want(scope, graph->output[i]->name);
            need(scope, graph->output[i]->name);
        }
    }
    for (size_t i = graph->n_node; i-- > 0;) {
        const Onnx__NodeProto *node = graph->node[i];
        scope->units +=
            (int64_t)node->n_output + (has_output(scope, node, false) ? want_operands(scope, node) : 1);
    }
    scope->imported = RCC_NEW_ARRAY(&model->ctx->arena, bool, graph->n_node);
    scope->has_new_needs = true;
    import_due(model, scope, graph->n_node);
}

static bool spend(struct rcc_onnx_op *op, int64_t units)
{
    struct rcc_onnx_model *model = op->state->model;
    if (model->unrolled > RCC_ONNX_MAX_UNROLLED || model->graph->full)
        op->failed = true;
    if (!op->failed && (model->unrolled += units) > RCC_ONNX_MAX_UNROLLED)
        rcc_onnx_refuse(op,
                        "written out, the model's loops and functions have more than %d nodes and operands, "
                        "which is the limit; make fewer passes in one run",
                        RCC_ONNX_MAX_UNROLLED);
    return !op->failed;
}

bool rcc_onnx_spend(struct rcc_onnx_op *op, int64_t units)
{
    return op->state->model->scope->depth ? spend(op, units) : !op->failed;
}

struct rcc_onnx_scope rcc_onnx_subgraph(struct rcc_onnx_op *op, const char *attr, int input_count)
{
    static const Onnx__GraphProto no_graph;
    struct rcc_onnx_scope *outer = op->state->model->scope;
    const Onnx__AttributeProto *found = rcc_onnx_attr(op, attr, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH);
    if (!found || !found->g)
        rcc_onnx_refuse(op, "it has no %s", attr);
    else if (found->g->n_input != (size_t)input_count)
        rcc_onnx_refuse(op, "its %s has %zu inputs, but it is given %d", attr, found->g->n_input,
                        input_count);
    return (struct rcc_onnx_scope){.proto = found && found->g ? found->g : &no_graph,
                                   .outer = outer,
                                   .opset = outer->opset,
                                   .where =
                                       rcc_format(&op->ctx->arena, "the %s of '%s'", attr, op->state->name),
                                   .function = outer->function,
                                   .call = outer->call,
                                   .guard = outer->guard};
}

bool *rcc_onnx_wanted_outputs(struct rcc_onnx_op *op, size_t count)
{
    bool *wanted = RCC_NEW_ARRAY(&op->ctx->arena, bool, count);
    for (size_t i = 0; i < count; i++)
        wanted[i] = rcc_onnx_wants_output(op, (int)i);
    return wanted;
}

static struct rcc_onnx_value *body_output(struct rcc_onnx_op *op, const char *name)
{
    struct rcc_onnx_model *model = op->state->model;
    struct rcc_onnx_value *value = rcc_onnx_look_up(model, name);
    if (!value || !value->defined)
        rcc_onnx_refuse(op, "nothing computes the output '%s' of %s", rcc_onnx_text(name),
                        model->scope->where);
    else if (!rcc_onnx_value_node(model, value) && !rcc_onnx_is_set(value))
        op->failed = true;
    return value;
}

struct rcc_onnx_value **rcc_onnx_read_body(struct rcc_onnx_op *op, struct rcc_onnx_scope scope,
                                           struct rcc_onnx_value *const *inputs, const bool *wanted)
{
    struct rcc_onnx_model *model = op->state->model;
    struct rcc_onnx_scope *reading = model->scope;
    const Onnx__GraphProto *graph = scope.proto;
    size_t earlier_errors = op->ctx->error_count;
    scope.depth = reading->depth + 1;
    if (scope.depth > RCC_ONNX_MAX_NESTING && !op->failed && model->unrolled <= RCC_ONNX_MAX_UNROLLED) {
        rcc_onnx_refuse(op,
                        "subgraphs and functions nest more than %d deep, which is the limit; a function "
                        "cannot call itself",
                        RCC_ONNX_MAX_NESTING);
        model->unrolled = RCC_ONNX_MAX_UNROLLED + 1; /* or a function that calls itself twice would go on */
    }
    if (!spend(op,
               1 + (int64_t)(graph->n_input + graph->n_output + graph->n_initializer + graph->n_value_info)))
        return NULL;
    model->scope = &scope;
    rcc_onnx_declare_values(model);
    for (size_t i = 0; i < graph->n_input; i++) {
        struct rcc_onnx_value *value = rcc_onnx_value(model, graph->input[i]->name);
        rcc_onnx_assign(value, inputs[i] ? inputs[i] : &(struct rcc_onnx_value){.omitted = true});
        value->defined = true;
    }
    rcc_onnx_import_nodes(model, wanted);
    op->failed = scope.failed || op->ctx->error_count > earlier_errors;
    spend(op, scope.units);
    struct rcc_onnx_value **outputs =
        RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_onnx_value *, graph->n_output);
    for (size_t i = 0; i < graph->n_output && !op->failed; i++)
        if (!wanted || wanted[i])
            outputs[i] = body_output(op, graph->output[i]->name);
    model->scope = reading;
    return op->failed ? NULL : outputs;
}
