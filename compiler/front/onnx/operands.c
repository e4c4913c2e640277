/* A node's attributes and operands, as converters read them. */
#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/symbols.h"

static const Onnx__AttributeProto *find_attr(struct rcc_onnx_op *op, const char *name)
{
    const Onnx__NodeProto *node = op->state->proto;
    for (size_t i = 0; i < node->n_attribute; i++) {
        if (!strcmp(rcc_onnx_text(node->attribute[i]->name), name)) {
            op->state->attr_was_read[i] = true;
            return node->attribute[i];
        }
    }
    return NULL;
}

bool rcc_onnx_has_attr(struct rcc_onnx_op *op, const char *name)
{
    return find_attr(op, name);
}

const Onnx__AttributeProto *rcc_onnx_attr(struct rcc_onnx_op *op, const char *name,
                                          Onnx__AttributeProto__AttributeType type)
{
    const Onnx__AttributeProto *attr = find_attr(op, name);
    if (!attr || attr->type == type)
        return attr;
    rcc_onnx_refuse(
        op, "the attribute '%s' must have the type %s", name,
        protobuf_c_enum_descriptor_get_value(&onnx__attribute_proto__attribute_type__descriptor, (int)type)
            ->name);
    return NULL;
}

int64_t rcc_onnx_attr_int(struct rcc_onnx_op *op, const char *name, int64_t fallback)
{
    const Onnx__AttributeProto *attr = rcc_onnx_attr(op, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT);
    return attr ? attr->i : fallback;
}

double rcc_onnx_attr_float(struct rcc_onnx_op *op, const char *name, double fallback)
{
    const Onnx__AttributeProto *attr = rcc_onnx_attr(op, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT);
    return attr ? attr->f : fallback;
}

const char *rcc_onnx_attr_string(struct rcc_onnx_op *op, const char *name, const char *fallback)
{
    const Onnx__AttributeProto *attr = rcc_onnx_attr(op, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING);
    if (!attr)
        return fallback;
    return attr->s.len ? rcc_strndup(&op->ctx->arena, (const char *)attr->s.data, attr->s.len) : "";
}

int rcc_onnx_attr_choice(struct rcc_onnx_op *op, const char *name, const char *const *names, int fallback)
{
    const char *given = rcc_onnx_attr_string(op, name, fallback < 0 ? "" : names[fallback]);
    for (int i = 0; names[i]; i++)
        if (!strcmp(given, names[i]))
            return i;
    rcc_onnx_refuse(op, "there is no %s '%s'", name, given);
    return 0;
}

struct rcc_onnx_ints rcc_onnx_attr_ints(struct rcc_onnx_op *op, const char *name)
{
    const Onnx__AttributeProto *attr = rcc_onnx_attr(op, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS);
    return attr ? (struct rcc_onnx_ints){attr->ints, (int64_t)attr->n_ints} : (struct rcc_onnx_ints){0};
}

enum rcc_dtype rcc_onnx_attr_dtype(struct rcc_onnx_op *op, const char *name, enum rcc_dtype fallback)
{
    if (!rcc_onnx_has_attr(op, name))
        return fallback;
    const struct rcc_onnx_type *type = rcc_onnx_type(rcc_onnx_attr_int(op, name, 0));
    if (type->size && !rcc_onnx_if_unsigned(type))
        return type->dtype;
    rcc_onnx_refuse(op, "'%s' is %s, which is not supported", name, type->name);
    return fallback;
}

int rcc_onnx_axis(struct rcc_onnx_op *op, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    rcc_onnx_refuse(op, "a tensor of rank %d has no axis %" PRId64, rank, axis);
    return 0;
}

struct rcc_node *rcc_onnx_input(struct rcc_onnx_op *op, int index)
{
    return index < op->input_count && op->state->inputs[index] ? op->state->inputs[index]->node : NULL;
}

const struct rcc_onnx_type *rcc_onnx_input_type(const struct rcc_onnx_op *op, int index)
{
    const struct rcc_onnx_value *value = op->state->inputs[index];
    if (value->unsigned_type || value->as_double)
        return value->as_double ? RCC_ONNX_TYPE(DOUBLE) : value->unsigned_type;
    for (int id = 1; id <= ONNX__TENSOR_PROTO__DATA_TYPE__BFLOAT16; id++) {
        const struct rcc_onnx_type *type = rcc_onnx_type(id);
        if (type->size && type->dtype == value->node->dtype && !rcc_onnx_if_unsigned(type))
            return type;
    }
    return RCC_ONNX_TYPE(UNDEFINED);
}

/* NULL if the operand is omitted, or after refusing the node. */
static const struct rcc_constant *known_input(struct rcc_onnx_op *op, int index)
{
    const struct rcc_node *node = rcc_onnx_input(op, index);
    if (!node || op->failed)
        return NULL;
    rcc_onnx_make_exact(op, rcc_onnx_dims_behind(op->state->model, node), "needs it when compiling");
    if (node->constant)
        return node->constant;
    const char *name = op->state->inputs[index]->name;
    if (rcc_onnx_is_constant(op, node)) {
        rcc_onnx_refuse(op, "'%s' must be known when compiling, but it comes from tensors too large to fold",
                        name);
        return NULL;
    }
    rcc_onnx_refuse(op, "'%s' must be known when compiling, but it depends on the model's inputs", name);
    if (node->op == RCC_OP_INPUT)
        rcc_hint(op->ctx, "make the input '%s' a constant with --bind NAME=FILE", node->name);
    return NULL;
}

struct rcc_onnx_ints rcc_onnx_input_ints(struct rcc_onnx_op *op, int index)
{
    const struct rcc_constant *constant = known_input(op, index);
    int64_t count = constant ? rcc_shape_elements(&constant->shape) : 0;
    if (count && rcc_dtypes[constant->dtype].is_float)
        rcc_onnx_refuse(op, "'%s' must hold integers", op->state->inputs[index]->name);
    if (!count || op->failed)
        return (struct rcc_onnx_ints){0};
    int64_t *items = RCC_NEW_ARRAY(&op->ctx->arena, int64_t, count);
    rcc_constant_read_integers(constant, 0, 1, count, items);
    return (struct rcc_onnx_ints){items, count};
}

struct rcc_onnx_reals rcc_onnx_input_reals(struct rcc_onnx_op *op, int index)
{
    const struct rcc_constant *constant = known_input(op, index);
    int64_t count = constant ? rcc_shape_elements(&constant->shape) : 0;
    if (!count)
        return (struct rcc_onnx_reals){0};
    float *items = RCC_NEW_ARRAY(&op->ctx->arena, float, count);
    rcc_constant_read_floats(constant, 0, 1, count, items);
    return (struct rcc_onnx_reals){items, count};
}

static const struct rcc_constant *known_scalar(struct rcc_onnx_op *op, int index)
{
    const struct rcc_constant *constant = known_input(op, index);
    if (!constant || rcc_shape_elements(&constant->shape) == 1)
        return constant;
    rcc_onnx_refuse(op, "'%s' is %s, but it must have one element", op->state->inputs[index]->name,
                    rcc_type_text(constant->dtype, &constant->shape).text);
    return NULL;
}

int64_t rcc_onnx_input_int(struct rcc_onnx_op *op, int index, int64_t fallback)
{
    struct rcc_onnx_ints list =
        known_scalar(op, index) ? rcc_onnx_input_ints(op, index) : (struct rcc_onnx_ints){0};
    return list.count ? list.items[0] : fallback;
}

double rcc_onnx_input_real(struct rcc_onnx_op *op, int index, double fallback)
{
    const struct rcc_constant *constant = known_scalar(op, index);
    if (!constant)
        return fallback;
    int64_t element;
    const struct rcc_onnx_double *as_double = rcc_onnx_double_of(op, rcc_onnx_input(op, index));
    if (as_double && as_double->bits && as_double->bits->constant) {
        rcc_constant_read_integers(as_double->bits->constant, 0, 1, 1, &element);
        return (union rcc_double_bits){.bits = element}.real;
    }
    rcc_constant_read_as(constant, 0, 1, 1, constant->dtype, &element);
    return rcc_load_real(constant->dtype, &element, 0);
}

struct rcc_onnx_ints rcc_onnx_input_or_attr_ints(struct rcc_onnx_op *op, int index, const char *name)
{
    return rcc_onnx_input(op, index) ? rcc_onnx_input_ints(op, index) : rcc_onnx_attr_ints(op, name);
}
