#include "compiler/front/onnx/survey.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/front/onnx/scope.h"

static const char *type_name(const Onnx__TypeProto *type)
{
    switch (type ? type->value_case : ONNX__TYPE_PROTO__VALUE__NOT_SET) {
    case ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE:
        return rcc_onnx_type(type->tensor_type->elem_type)->name;
    case ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE:
        return "sequence";
    case ONNX__TYPE_PROTO__VALUE_MAP_TYPE:
        return "map";
    case ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE:
        return "optional";
    default:
        return "unknown";
    }
}

static struct rcc_onnx_port port_of(struct rcc_arena *arena, const Onnx__ValueInfoProto *info)
{
    const Onnx__TypeProto__Tensor *tensor = rcc_onnx_tensor_type(info->type);
    struct rcc_onnx_port port = {.name = rcc_onnx_text(info->name),
                                 .type = type_name(info->type),
                                 .has_shape = tensor && tensor->shape};
    for (size_t axis = 0; port.has_shape && axis < tensor->shape->n_dim; axis++) {
        const char *name = rcc_onnx_dim_name(arena, port.name, tensor->shape, axis);
        RCC_PUSH(arena, &port.axes,
                 (struct rcc_onnx_port_axis){name, name ? 0 : tensor->shape->dim[axis]->dim_value});
    }
    return port;
}

/* Older models list their weights as inputs too. */
static void list_ports(struct rcc_arena *arena, const Onnx__GraphProto *graph, struct rcc_onnx_survey *survey)
{
    struct rcc_map weights = {0};
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const char *name = rcc_onnx_text(graph->initializer[i]->name);
        rcc_map_put(arena, &weights, name, strlen(name), survey);
    }
    for (size_t i = 0; i < graph->n_input; i++) {
        struct rcc_onnx_port port = port_of(arena, graph->input[i]);
        if (!rcc_map_get(&weights, port.name, strlen(port.name)))
            RCC_PUSH(arena, &survey->inputs, port);
    }
    for (size_t i = 0; i < graph->n_output; i++)
        RCC_PUSH(arena, &survey->outputs, port_of(arena, graph->output[i]));
}

static int by_op_name(const void *a, const void *b)
{
    return strcmp((*(struct rcc_onnx_verdict *const *)a)->op, (*(struct rcc_onnx_verdict *const *)b)->op);
}

static void count_ops(struct rcc_arena *arena, struct rcc_onnx_verdicts *verdicts,
                      struct rcc_onnx_survey *survey)
{
    if (verdicts->nodes.count)
        qsort(verdicts->nodes.items, verdicts->nodes.count, sizeof(struct rcc_onnx_verdict *), by_op_name);
    for (size_t i = 0; i < verdicts->nodes.count; i++) {
        const struct rcc_onnx_verdict *verdict = verdicts->nodes.items[i];
        if (!i || strcmp(verdict->op, verdicts->nodes.items[i - 1]->op) != 0)
            RCC_PUSH(arena, &survey->ops, (struct rcc_onnx_op_count){.name = verdict->op});
        struct rcc_onnx_op_count *count = &survey->ops.items[survey->ops.count - 1];
        count->nodes++;
        count->refused += verdict->is_refused;
        count->unchecked += verdict->has_failed && !verdict->is_refused;
    }
}

const struct rcc_onnx_survey *rcc_survey_onnx(struct rcc_ctx *ctx, struct rcc_loc file)
{
    size_t first = ctx->diagnostics.count, earlier_errors = ctx->error_count;
    struct rcc_onnx_model model = {
        .ctx = ctx, .file = file, .bindings = &(struct rcc_bindings){0}, .is_survey = true};
    if (!rcc_onnx_import(&model))
        return NULL;
    struct rcc_onnx_survey *survey = RCC_NEW(&ctx->arena, struct rcc_onnx_survey);
    survey->opset = model.scope->opset;
    list_ports(&ctx->arena, model.proto, survey);
    count_ops(&ctx->arena, &model.verdicts, survey);
    for (size_t i = first; i < ctx->diagnostics.count; i++) {
        if (ctx->diagnostics.items[i].severity == RCC_ERROR)
            RCC_PUSH(&ctx->arena, &survey->refusals, ctx->diagnostics.items[i]);
        else if (ctx->diagnostics.items[i].severity == RCC_NOTE)
            survey->way_out = ctx->diagnostics.items[i].hint;
    }
    ctx->diagnostics.count = first;
    ctx->error_count = earlier_errors;
    return survey;
}
