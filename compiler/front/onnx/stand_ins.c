/* Inputs that take the place of values which the importer could not make, so that their users are checked. */
#include <string.h>

#include "compiler/front/onnx/model.h"

/* Most networks take a batch of 1, and sequences and pictures of this size. */
enum { GUESSED_SIZE = 64 };

static int64_t size_of_axis(struct rcc_onnx_model *model, struct rcc_onnx_value *value,
                            const Onnx__TensorShapeProto *shape, size_t axis)
{
    const char *name = rcc_onnx_dim_name(&model->ctx->arena, value->name, shape, axis);
    if (!name)
        return shape->dim[axis]->dim_value;
    for (size_t i = 0; i < model->graph->dims.count; i++)
        if (!strcmp(model->graph->dims.items[i].name, name))
            return model->graph->dims.items[i].value;
    value->guess = RCC_ONNX_GUESSED_SIZES;
    return axis ? GUESSED_SIZE : 1;
}

/* Whether the declared type is enough for one. */
static bool stand_in_as_declared(struct rcc_onnx_model *model, struct rcc_onnx_value *value,
                                 const Onnx__TypeProto *declared)
{
    const Onnx__TypeProto__Tensor *tensor = rcc_onnx_tensor_type(declared);
    if (!tensor || !rcc_onnx_type(tensor->elem_type)->size || !tensor->shape ||
        tensor->shape->n_dim > RCC_MAX_RANK)
        return false;
    struct rcc_shape shape = {.rank = (int)tensor->shape->n_dim};
    int64_t room = RCC_MAX_ELEMENTS;
    value->guess = RCC_ONNX_SURE;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = size_of_axis(model, value, tensor->shape, (size_t)axis);
        if (shape.dims[axis] < 1 || shape.dims[axis] > room)
            return false;
        room /= shape.dims[axis];
    }
    const struct rcc_onnx_type *type = rcc_onnx_type(tensor->elem_type);
    value->unsigned_type = rcc_onnx_if_unsigned(type);
    value->node =
        rcc_graph_add_input(model->ctx, model->graph, value->name, model->file, type->dtype, &shape);
    return true;
}

void rcc_onnx_stand_in_for_inputs(struct rcc_onnx_model *model)
{
    for (size_t i = 0; i < model->proto->n_input; i++) {
        struct rcc_onnx_value *value = rcc_onnx_value(model, model->proto->input[i]->name);
        if (!value->node && !value->initializer && !rcc_onnx_bound_path(model->bindings, value->name))
            stand_in_as_declared(model, value, model->proto->input[i]->type);
    }
}

enum rcc_onnx_guess rcc_onnx_guess_in_operands(const struct rcc_onnx_op *op)
{
    enum rcc_onnx_guess guess = RCC_ONNX_SURE;
    for (int i = 0; i < op->input_count; i++)
        if (op->state->inputs[i] && op->state->inputs[i]->guess > guess)
            guess = op->state->inputs[i]->guess;
    return guess;
}

/* The first operand that makes the results depend on the graph's inputs, or NULL. */
static const struct rcc_node *varying_operand(const struct rcc_onnx_op *op)
{
    if (!strcmp(op->type, "Shape") || !strcmp(op->type, "Size"))
        return NULL;
    for (int i = 0; i < op->input_count; i++) {
        const struct rcc_onnx_value *value = op->state->inputs[i];
        if (value && value->node && !rcc_onnx_is_constant(op, value->node))
            return value->node;
    }
    return NULL;
}

/* Most ops keep the rank and the type of their first operand. */
void rcc_onnx_stand_in_for_output(struct rcc_onnx_op *op, int index)
{
    struct rcc_onnx_model *model = op->state->model;
    struct rcc_onnx_value *value = op->state->outputs[index];
    const struct rcc_node *like = varying_operand(op);
    value->node = NULL;
    if (!like || stand_in_as_declared(model, value, value->declared))
        return;
    value->guess = RCC_ONNX_GUESSED_TYPE;
    value->node =
        rcc_graph_add_input(op->ctx, model->graph, value->name, model->file, like->dtype, &like->shape);
}
