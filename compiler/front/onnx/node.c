/* Hands one ONNX node to its converter, and checks what goes in and what comes out. */
#include <string.h>

#include "compiler/front/onnx/scope.h"
#include "compiler/front/onnx/symbols.h"
#include "ir/base/numbers.h"

enum { MAX_OPERANDS = 4096, AXES_AS_OPERANDS = 13 };

void rcc_onnx_index_converters(struct rcc_onnx_model *model)
{
    static const struct rcc_onnx_converter *const tables[] = {
        rcc_onnx_control_ops,   rcc_onnx_sequence_ops, rcc_onnx_recurrent_ops,  rcc_onnx_value_ops,
        rcc_onnx_shape_ops,     rcc_onnx_index_ops,    rcc_onnx_curve_ops,      rcc_onnx_bit_ops,
        rcc_onnx_sampling_ops,  rcc_onnx_spectrum_ops, rcc_onnx_class_ops,      rcc_onnx_scatter_ops,
        rcc_onnx_selecting_ops, rcc_onnx_math_ops,     rcc_onnx_activation_ops, rcc_onnx_reduce_ops,
        rcc_onnx_layer_ops,     rcc_onnx_quantize_ops, rcc_onnx_quantized_ops,  rcc_onnx_integer_product_ops,
        rcc_onnx_fused_ops};
    for (size_t i = 0; i < RCC_COUNT(tables); i++)
        for (const struct rcc_onnx_converter *row = tables[i]; row->type; row++)
            rcc_map_put(&model->ctx->arena, &model->converters, row->type, strlen(row->type), (void *)row);
}

bool rcc_onnx_refuse(struct rcc_onnx_op *op, const char *format, ...)
{
    if (op->failed)
        return false;
    op->failed = true;
    va_list arguments;
    va_start(arguments, format);
    const char *reason = rcc_vformat(&op->ctx->arena, format, arguments);
    va_end(arguments);
    return rcc_error(op->ctx, op->loc, "%s: %s", op->type, reason);
}

static struct rcc_onnx_value **
find_values(struct rcc_onnx_model *model, char *const *names, size_t count,
            struct rcc_onnx_value *(*find)(struct rcc_onnx_model *, const char *), int *out_count)
{
    struct rcc_onnx_value **values = RCC_NEW_ARRAY(&model->ctx->arena, struct rcc_onnx_value *, count);
    *out_count = 0;
    for (size_t i = 0; i < count; i++) {
        values[i] = *names[i] ? find(model, names[i]) : NULL;
        if (values[i])
            *out_count = (int)i + 1;
    }
    return values;
}

static const struct rcc_onnx_converter *find_converter(struct rcc_onnx_op *op)
{
    const char *domain = rcc_onnx_text(op->state->proto->domain);
    bool is_standard = !*domain || !strcmp(domain, "ai.onnx");
    const char *key = is_standard ? op->type : rcc_format(&op->ctx->arena, "%s.%s", domain, op->type);
    const struct rcc_onnx_converter *converter =
        strchr(op->type, '.') ? NULL : rcc_map_get(&op->state->model->converters, key, strlen(key));
    if ((!converter || !is_standard) && rcc_onnx_find_function(op))
        converter = &rcc_onnx_call;
    if (!converter && !is_standard) {
        rcc_onnx_refuse(op, "this op of the domain '%s' is not supported", domain);
        rcc_hint(op->ctx, "export the model with standard ops, or define this one as a function in it");
    } else if (!converter) {
        rcc_onnx_refuse(op, "this op is not supported");
    } else if (op->opset < converter->since) {
        rcc_onnx_refuse(op, "it is supported from opset %d, and the model has opset %d", converter->since,
                        op->opset);
        rcc_hint(op->ctx, "export the model with a newer opset, or convert it with onnx.version_converter");
    } else if (op->input_count > rcc_min(converter->max_inputs, MAX_OPERANDS)) {
        rcc_onnx_refuse(op, "it has %d operands, and at most %d are supported", op->input_count,
                        (int)rcc_min(converter->max_inputs, MAX_OPERANDS));
    } else {
        for (int i = 0; i < converter->min_inputs; i++)
            if (i >= op->input_count || !op->state->inputs[i])
                rcc_onnx_refuse(op, "operand %d is missing", i + 1);
    }
    return op->failed ? NULL : converter;
}

static void check_operand(struct rcc_onnx_op *op, struct rcc_onnx_value *value, unsigned flags)
{
    const struct rcc_node *node = rcc_onnx_value_node(op->state->model, value);
    if (!value->defined)
        rcc_onnx_refuse(op, "'%s' is no input, initializer or output of an earlier node", value->name);
    else if (value->sequence || value->holds_nothing)
        op->failed = op->failed || !(flags & RCC_ONNX_TAKES_SEQUENCES || rcc_onnx_need_tensor(op, value));
    else if (!node)
        op->failed = true;
    else if (rcc_onnx_is_empty(&node->shape) && !(flags & RCC_ONNX_TAKES_EMPTY))
        rcc_onnx_refuse(op, "'%s' is %s, and an empty operand is not supported", value->name,
                        RCC_ONNX_TYPE_OF(node));
    else if (value->unsigned_type && !(flags & (RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_WRAPS)))
        rcc_onnx_refuse(op, "'%s' is %s, which is not supported for this op", value->name,
                        value->unsigned_type->name);
    value->defined = true;
}

static void check_result(struct rcc_onnx_op *op)
{
    const struct rcc_onnx_op_state *state = op->state;
    for (size_t i = 0; i < state->proto->n_attribute; i++)
        if (!state->attr_was_read[i])
            rcc_onnx_refuse(op, "the attribute '%s' is not supported",
                            rcc_onnx_text(state->proto->attribute[i]->name));
    for (int i = 0; i < op->output_count; i++)
        if (rcc_onnx_wants_output(op, i) && !rcc_onnx_is_set(state->outputs[i]))
            rcc_onnx_refuse(op, "output %d, '%s', is not supported", i + 1, state->outputs[i]->name);
}

/* Wrapping arithmetic is signed, so a uint8 is an i16 inside an op that has any. */
static const struct rcc_onnx_type widened_uint8 = {"uint8", 1, RCC_STORED_UNSIGNED, RCC_I16};

static void widen_bytes(struct rcc_onnx_op *op)
{
    for (int i = 0; i < op->input_count; i++) {
        struct rcc_onnx_value *value = op->state->inputs[i];
        if (value && value->unsigned_type == RCC_ONNX_TYPE(UINT8)) {
            value = op->state->inputs[i] = rcc_copy(&op->ctx->arena, value, 1, sizeof *value);
            value->unsigned_type = &widened_uint8;
            value->node = rcc_onnx_cast(op, value->node, RCC_I16);
        }
    }
}

static void run_converter(struct rcc_onnx_op *op, const struct rcc_onnx_converter *converter)
{
    for (int i = 0; !(converter->flags & RCC_ONNX_FOLLOWS_LENGTHS) && i < op->input_count; i++)
        rcc_onnx_make_exact(op, rcc_onnx_dims_of(op->state->model, rcc_onnx_input(op, i)),
                            "is compiled for one size");
    converter->convert(op);
}

static void convert(struct rcc_onnx_op *op)
{
    const struct rcc_onnx_converter *converter = find_converter(op);
    for (int i = 0; i < op->output_count; i++)
        if (op->state->outputs[i] && op->state->outputs[i]->defined)
            rcc_onnx_refuse(op, "'%s' is defined twice", op->state->outputs[i]->name);
    if (!op->failed)
        op->state->guess = rcc_onnx_guess_in_operands(op);
    for (int i = 0; converter && i < op->input_count; i++)
        if (op->state->inputs[i])
            check_operand(op, op->state->inputs[i], converter->flags);
    if (converter && !op->failed && converter->flags & RCC_ONNX_WRAPS)
        widen_bytes(op);
    if (!converter || op->failed)
        return;
    op->variant = converter->variant;
    op->state->first_id = op->state->model->graph->nodes.count;
    for (int i = 0; i < op->input_count; i++)
        if (op->state->inputs[i] && op->state->inputs[i]->node)
            rcc_onnx_note_double(op, op->state->inputs[i]->node, op->state->inputs[i]->as_double);
    const struct rcc_onnx_type *type = converter->flags & RCC_ONNX_WRAPS ? rcc_onnx_input_type(op, 0) : NULL;
    if (type && (type->kind == RCC_STORED_SIGNED || type->kind == RCC_STORED_UNSIGNED))
        op->state->wrapping_type = type;
    run_converter(op, converter);
    if (!op->failed)
        op->state->guess = RCC_ONNX_SURE;
    check_result(op);
}

struct rcc_node *rcc_onnx_apply(struct rcc_onnx_op *op, const char *type, struct rcc_node *const *operands,
                                int count)
{
    if (op->failed)
        return NULL;
    struct rcc_onnx_op_state *state = op->state;
    struct rcc_onnx_value **inputs = state->inputs, **outputs = state->outputs;
    struct rcc_onnx_value result = {.name = rcc_onnx_inner_name(op), .wanted = true}, *results = &result;
    state->outputs = &results;
    state->inputs = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_onnx_value *, count);
    for (int i = 0; i < count; i++) {
        state->inputs[i] = RCC_NEW(&op->ctx->arena, struct rcc_onnx_value);
        *state->inputs[i] = (struct rcc_onnx_value){.name = operands[i]->name, .node = operands[i]};
    }
    const struct rcc_onnx_converter *converter = rcc_map_get(&state->model->converters, type, strlen(type));
    struct rcc_onnx_op inner = *op;
    inner.variant = converter->variant;
    inner.input_count = count;
    inner.output_count = 1;
    run_converter(&inner, converter);
    op->failed = inner.failed;
    state->inputs = inputs;
    state->outputs = outputs;
    return result.node;
}

struct rcc_onnx_value *rcc_onnx_compute(struct rcc_onnx_op *op, const char *type,
                                        struct rcc_onnx_value *const *operands, int count, int64_t axis)
{
    if (op->failed || !rcc_onnx_spend(op, count))
        return NULL;
    struct rcc_onnx_value *result = RCC_NEW(&op->ctx->arena, struct rcc_onnx_value);
    *result = (struct rcc_onnx_value){.name = rcc_onnx_inner_name(op), .wanted = true};
    Onnx__AttributeProto attr = {
        .name = (char[]){"axis"}, .type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT, .i = axis};
    Onnx__NodeProto proto = {.n_output = 1, .n_attribute = 1, .attribute = &(Onnx__AttributeProto *){&attr}};
    struct rcc_onnx_op_state state = {
        .model = op->state->model,
        .proto = &proto,
        .name = result->name,
        .inputs = rcc_copy(&op->ctx->arena, operands, (size_t)count, sizeof(struct rcc_onnx_value *)),
        .outputs = &result,
        .attr_was_read = &(bool){true}};
    struct rcc_onnx_op inner = {.ctx = op->ctx,
                                .type = type,
                                .opset = (int)rcc_max(op->opset, AXES_AS_OPERANDS),
                                .input_count = count,
                                .output_count = 1,
                                .loc = op->loc,
                                .state = &state};
    convert(&inner);
    op->failed = inner.failed;
    result->defined = true;
    return op->failed ? NULL : result;
}

static void define_outputs(struct rcc_onnx_op *op)
{
    for (int i = 0; i < op->output_count; i++) {
        struct rcc_onnx_value *value = op->state->outputs[i];
        if (!value || value->defined)
            continue;
        value->defined = true;
        if (op->failed)
            rcc_onnx_assign(value, &(struct rcc_onnx_value){0});
        value->guess = (enum rcc_onnx_guess)rcc_max(value->guess, rcc_onnx_guess_in_operands(op));
        if (op->failed)
            rcc_onnx_stand_in_for_output(op, i);
    }
}

void rcc_onnx_import_node(struct rcc_onnx_model *model, size_t index)
{
    struct rcc_arena *arena = &model->ctx->arena;
    const Onnx__NodeProto *proto = model->scope->proto->node[index];
    struct rcc_onnx_op_state state = {.model = model, .proto = proto};
    struct rcc_onnx_op op = {.ctx = model->ctx,
                             .type = rcc_onnx_text(proto->op_type),
                             .opset = model->scope->opset,
                             .loc = model->file,
                             .state = &state};
    state.inputs = find_values(model, proto->input, proto->n_input, rcc_onnx_look_up, &op.input_count);
    state.outputs = find_values(model, proto->output, proto->n_output, rcc_onnx_value, &op.output_count);
    for (int i = op.output_count; i-- > 0;)
        if (state.outputs[i])
            state.name = state.outputs[i]->name;
    op.loc.where = *rcc_onnx_text(proto->name)
                       ? rcc_format(arena, "node '%s'", proto->name)
                       : rcc_format(arena, "node %zu (output '%s')", index, state.name);
    if (model->scope->where)
        op.loc.where = rcc_format(arena, "%s in %s", op.loc.where, model->scope->where);
    rcc_onnx_resolve_attrs(&op);
    state.attr_was_read = RCC_NEW_ARRAY(arena, bool, state.proto->n_attribute);
    convert(&op);
    state.proto = proto;
    rcc_onnx_note_verdict(&op);
    define_outputs(&op);
    model->scope->failed = model->scope->failed || op.failed;
}

bool rcc_onnx_wants_output(const struct rcc_onnx_op *op, int index)
{
    return index < op->output_count && op->state->outputs[index] && op->state->outputs[index]->wanted;
}

/* Unless the op says otherwise, a result in the type that holds an unsigned operand is unsigned too. */
static const struct rcc_onnx_type *unsigned_type_of(const struct rcc_onnx_op *op, const struct rcc_node *node)
{
    if (node->dtype == RCC_U8)
        return RCC_ONNX_TYPE(UINT8);
    if (op->state->result_type)
        return rcc_onnx_if_unsigned(op->state->result_type);
    for (int i = 0; i < op->input_count; i++) {
        const struct rcc_onnx_value *operand = op->state->inputs[i];
        if (operand && operand->unsigned_type && operand->node && operand->node->dtype == node->dtype)
            return operand->unsigned_type;
    }
    return NULL;
}

void rcc_onnx_set_output(struct rcc_onnx_op *op, int index, struct rcc_node *node)
{
    if (node && unsigned_type_of(op, node) == &widened_uint8)
        node = rcc_onnx_cast(op, node, RCC_U8);
    if (op->failed || !node || !rcc_onnx_wants_output(op, index))
        return;
    for (int i = 0;
         node->shape.rank > 1 && !node->axes && rcc_onnx_is_empty(&node->shape) && i < op->input_count; i++)
        if (rcc_onnx_input(op, i))
            rcc_onnx_make_exact(op, rcc_node_dims(rcc_onnx_input(op, i)), "gives an empty tensor");
    struct rcc_onnx_value *value = op->state->outputs[index];
    const struct rcc_onnx_type *stated = op->state->result_type;
    struct rcc_onnx_double *as_double = rcc_onnx_double_of(op, node);
    if (as_double && !rcc_dtypes[node->dtype].is_float)
        rcc_onnx_refuse_rounded(op, as_double);
    value->node = node;
    value->as_double = !stated || stated == RCC_ONNX_TYPE(DOUBLE) ? as_double : NULL;
    value->unsigned_type = unsigned_type_of(op, node);
    if (node->id >= op->state->first_id)
        node->name = value->name;
}
