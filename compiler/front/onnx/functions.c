/* The functions that a model defines. A call is replaced by the function's nodes. */
#include <string.h>

#include "compiler/front/onnx/scope.h"

struct rcc_onnx_function {
    const Onnx__FunctionProto *proto;
    Onnx__GraphProto body;
    bool is_defined_twice;
};

static const char *function_key(struct rcc_arena *arena, const char *domain, const char *name,
                                const char *overload)
{
    domain = strcmp(rcc_onnx_text(domain), "ai.onnx") ? rcc_onnx_text(domain) : "";
    name = rcc_onnx_text(name);
    return rcc_format(arena, "%zu %zu %s%s%s", strlen(domain), strlen(name), domain, name,
                      rcc_onnx_text(overload));
}

static Onnx__ValueInfoProto **untyped(struct rcc_arena *arena, char *const *names, size_t count)
{
    Onnx__ValueInfoProto **infos = RCC_NEW_ARRAY(arena, Onnx__ValueInfoProto *, count);
    for (size_t i = 0; i < count; i++) {
        infos[i] = RCC_NEW(arena, Onnx__ValueInfoProto);
        infos[i]->name = names[i];
    }
    return infos;
}

void rcc_onnx_index_functions(struct rcc_onnx_model *model, const Onnx__ModelProto *proto)
{
    struct rcc_arena *arena = &model->ctx->arena;
    for (size_t i = 0; i < proto->n_functions; i++) {
        const Onnx__FunctionProto *given = proto->functions[i];
        const char *key = function_key(arena, given->domain, given->name, given->overload);
        struct rcc_onnx_function function = {
            .proto = given,
            .body = {.n_node = given->n_node,
                     .node = given->node,
                     .n_input = given->n_input,
                     .input = untyped(arena, given->input, given->n_input),
                     .n_output = given->n_output,
                     .output = untyped(arena, given->output, given->n_output)},
            .is_defined_twice = rcc_map_get(&model->functions, key, strlen(key))};
        rcc_map_put(arena, &model->functions, key, strlen(key),
                    rcc_copy(arena, &function, 1, sizeof function));
    }
}

const struct rcc_onnx_function *rcc_onnx_find_function(struct rcc_onnx_op *op)
{
    const Onnx__NodeProto *node = op->state->proto;
    const char *key = function_key(&op->ctx->arena, node->domain, node->op_type, node->overload);
    return rcc_map_get(&op->state->model->functions, key, strlen(key));
}

static const Onnx__AttributeProto *attr_named(Onnx__AttributeProto *const *attrs, size_t count,
                                              const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (!strcmp(rcc_onnx_text(attrs[i]->name), name))
            return attrs[i];
    return NULL;
}

/* NULL if the call gives none and there is no default, which leaves the node without the attribute. */
static Onnx__AttributeProto *resolved(struct rcc_onnx_op *op, Onnx__AttributeProto *attr)
{
    const struct rcc_onnx_scope *scope = op->state->model->scope;
    const char *name = rcc_onnx_text(attr->ref_attr_name);
    if (!*name)
        return attr;
    if (!scope->function) {
        rcc_onnx_refuse(op, "it refers to the attribute '%s', but it is not in a function", name);
        return NULL;
    }
    const Onnx__AttributeProto *value = attr_named(scope->call->attribute, scope->call->n_attribute, name);
    if (!value)
        value = attr_named(scope->function->attribute_proto, scope->function->n_attribute_proto, name);
    if (value && value->g)
        rcc_onnx_refuse(op,
                        "its function is passed the graph '%s', which is not supported; inline the function "
                        "with onnx.inliner",
                        name);
    if (!value || op->failed)
        return NULL;
    Onnx__AttributeProto *renamed = rcc_copy(&op->ctx->arena, value, 1, sizeof *value);
    renamed->name = attr->name;
    return renamed;
}

void rcc_onnx_resolve_attrs(struct rcc_onnx_op *op)
{
    const Onnx__NodeProto *given = op->state->proto;
    bool refers = false;
    for (size_t i = 0; i < given->n_attribute; i++)
        refers = refers || *rcc_onnx_text(given->attribute[i]->ref_attr_name);
    if (!refers)
        return;
    Onnx__NodeProto *node = rcc_copy(&op->ctx->arena, given, 1, sizeof *given);
    node->attribute = RCC_NEW_ARRAY(&op->ctx->arena, Onnx__AttributeProto *, given->n_attribute);
    node->n_attribute = 0;
    for (size_t i = 0; i < given->n_attribute; i++) {
        Onnx__AttributeProto *attr = resolved(op, given->attribute[i]);
        if (attr)
            node->attribute[node->n_attribute++] = attr;
    }
    op->state->proto = node;
}

static void convert_call(struct rcc_onnx_op *op)
{
    struct rcc_onnx_model *model = op->state->model;
    const struct rcc_onnx_function *function = rcc_onnx_find_function(op);
    const Onnx__FunctionProto *proto = function->proto;
    if (function->is_defined_twice)
        rcc_onnx_refuse(op, "the model defines this function twice");
    if ((size_t)op->input_count > proto->n_input || (size_t)op->output_count > proto->n_output)
        rcc_onnx_refuse(op, "it has %d operands and %d results, but its function has %zu and %zu",
                        op->input_count, op->output_count, proto->n_input, proto->n_output);
    struct rcc_onnx_scope scope = {
        .proto = &function->body,
        .opset = rcc_onnx_read_opset(model, proto->opset_import, proto->n_opset_import, op->opset),
        .where = rcc_format(&op->ctx->arena, "the function '%s' for '%s'", op->type, op->state->name),
        .function = proto,
        .call = op->state->proto,
        .guard = model->scope->guard};
    op->failed = op->failed || scope.opset < 0;
    if (op->failed)
        return;
    for (size_t i = 0; i < scope.call->n_attribute; i++)
        op->state->attr_was_read[i] = true;
    struct rcc_onnx_value **inputs = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_onnx_value *, proto->n_input);
    for (int i = 0; i < op->input_count; i++)
        inputs[i] = op->state->inputs[i];
    struct rcc_onnx_value **outputs =
        rcc_onnx_read_body(op, scope, inputs, rcc_onnx_wanted_outputs(op, proto->n_output));
    for (int i = 0; outputs && i < op->output_count; i++)
        rcc_onnx_set_output_value(op, i, outputs[i]);
}

const struct rcc_onnx_converter rcc_onnx_call = {"", convert_call,      0, 0, RCC_ONNX_MAX_PARTS,
                                                 0,  RCC_ONNX_TAKES_ALL};
