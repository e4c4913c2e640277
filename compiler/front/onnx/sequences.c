/* Sequences and optional values. Both exist only while the model is read: a sequence is a list of tensors. */
#include <inttypes.h>

#include "compiler/front/onnx/scope.h"
#include "ir/base/numbers.h"

typedef struct rcc_onnx_value *values[];

const char *rcc_onnx_describe(struct rcc_arena *arena, const struct rcc_onnx_value *value)
{
    if (value->sequence)
        return rcc_format(arena, "a sequence of length %d", value->sequence->count);
    return value->node ? rcc_format(arena, "%s", RCC_ONNX_TYPE_OF(value->node)) : "an empty optional";
}

bool rcc_onnx_need_tensor(struct rcc_onnx_op *op, const struct rcc_onnx_value *value)
{
    if (!value)
        return rcc_onnx_refuse(op, "an operand is missing");
    return value->node || rcc_onnx_refuse(op, "'%s' is %s, but it must be a tensor", value->name,
                                          rcc_onnx_describe(&op->ctx->arena, value));
}

const struct rcc_onnx_sequence *rcc_onnx_need_sequence(struct rcc_onnx_op *op,
                                                       const struct rcc_onnx_value *value)
{
    if (!value->sequence)
        rcc_onnx_refuse(op, "'%s' is %s, but it must be a sequence", value->name,
                        rcc_onnx_describe(&op->ctx->arena, value));
    return value->sequence;
}

static struct rcc_onnx_value *new_value(struct rcc_onnx_op *op, struct rcc_onnx_value value)
{
    value.name = value.node ? value.node->name : op->state->name;
    value.defined = true;
    return op->failed ? NULL : rcc_copy(&op->ctx->arena, &value, 1, sizeof value);
}

struct rcc_onnx_value *rcc_onnx_value_of_node(struct rcc_onnx_op *op, struct rcc_node *node)
{
    return new_value(op, (struct rcc_onnx_value){.node = node});
}

struct rcc_onnx_value *rcc_onnx_integer_value(struct rcc_onnx_op *op, int64_t number, int rank)
{
    return rcc_onnx_value_of_node(op, rcc_onnx_tensor(op, RCC_I64,
                                                      &(struct rcc_shape){.rank = rank, .dims = {rank}},
                                                      rcc_copy(&op->ctx->arena, &number, 1, sizeof number)));
}

struct rcc_onnx_value *rcc_onnx_new_sequence(struct rcc_onnx_op *op, int64_t count)
{
    if (count > RCC_ONNX_MAX_PARTS)
        rcc_onnx_refuse(op, "it makes a list of %" PRId64 " tensors, and the limit is %d", count,
                        RCC_ONNX_MAX_PARTS);
    if (!rcc_onnx_spend(op, count / RCC_ONNX_ITEMS_IN_A_UNIT))
        return NULL;
    struct rcc_onnx_sequence *sequence = RCC_NEW(&op->ctx->arena, struct rcc_onnx_sequence);
    *sequence = (struct rcc_onnx_sequence){RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_onnx_value *, count),
                                           (int)count};
    return new_value(op, (struct rcc_onnx_value){.sequence = sequence});
}

struct rcc_onnx_value *rcc_onnx_take(struct rcc_onnx_op *op, struct rcc_onnx_value *x, int axis,
                                     int64_t index)
{
    return rcc_onnx_compute(op, "Gather", (values){x, rcc_onnx_integer_value(op, index, 0)}, 2, axis);
}

struct rcc_onnx_value *rcc_onnx_stack(struct rcc_onnx_op *op, struct rcc_onnx_value *const *parts, int count,
                                      int64_t axis)
{
    struct rcc_onnx_value **raised = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_onnx_value *, count);
    struct rcc_onnx_value *axes = rcc_onnx_integer_value(op, axis, 1);
    for (int i = 0; i < count; i++)
        raised[i] = rcc_onnx_compute(op, "Unsqueeze", (values){parts[i], axes}, 2, 0);
    return rcc_onnx_compute(op, "Concat", raised, count, axis);
}

static void convert_construct(struct rcc_onnx_op *op)
{
    rcc_onnx_has_attr(op, "dtype");
    struct rcc_onnx_value *made = rcc_onnx_new_sequence(op, op->input_count);
    for (int i = 0; made && i < op->input_count && rcc_onnx_need_tensor(op, op->state->inputs[i]); i++)
        made->sequence->items[i] = op->state->inputs[i];
    rcc_onnx_set_output_value(op, 0, made);
}

/* The operand `index` as a place from 0 to `last`, which is also its default. */
static int position(struct rcc_onnx_op *op, int index, int count, int last)
{
    if (index < op->input_count && !rcc_onnx_need_tensor(op, op->state->inputs[index]))
        return 0;
    int64_t given = rcc_onnx_input_int(op, index, last);
    if (given >= -count && given <= last)
        return (int)(given < 0 ? given + count : given);
    rcc_onnx_refuse(op, "position %" PRId64 " is outside a sequence of length %d", given, count);
    return 0;
}

static void convert_insert(struct rcc_onnx_op *op)
{
    const struct rcc_onnx_sequence *old = rcc_onnx_need_sequence(op, op->state->inputs[0]);
    if (!old || !rcc_onnx_need_tensor(op, op->state->inputs[1]))
        return;
    int at = position(op, 2, old->count, old->count);
    struct rcc_onnx_value *made = rcc_onnx_new_sequence(op, old->count + 1);
    for (int i = 0; made && i <= old->count; i++)
        made->sequence->items[i] = i == at ? op->state->inputs[1] : old->items[i - (i > at)];
    rcc_onnx_set_output_value(op, 0, made);
}

static void convert_erase(struct rcc_onnx_op *op)
{
    const struct rcc_onnx_sequence *old = rcc_onnx_need_sequence(op, op->state->inputs[0]);
    if (!old)
        return;
    int at = position(op, 1, old->count, old->count - 1);
    struct rcc_onnx_value *made = rcc_onnx_new_sequence(op, old->count - 1);
    for (int i = 0; made && i < old->count - 1; i++)
        made->sequence->items[i] = old->items[i + (i >= at)];
    rcc_onnx_set_output_value(op, 0, made);
}

/* A position that is known only at run time picks from tensors of one shape. */
static void convert_at(struct rcc_onnx_op *op)
{
    const struct rcc_onnx_sequence *sequence = rcc_onnx_need_sequence(op, op->state->inputs[0]);
    if (!sequence || !rcc_onnx_need_tensor(op, op->state->inputs[1]))
        return;
    const struct rcc_node *index = rcc_onnx_input(op, 1);
    bool gathers = !index->constant && !index->shape.rank && sequence->count;
    for (int i = 1; gathers && i < sequence->count; i++)
        gathers = rcc_shape_equal(&sequence->items[i]->node->shape, &sequence->items[0]->node->shape);
    if (gathers) {
        struct rcc_onnx_value *all = rcc_onnx_stack(op, sequence->items, sequence->count, 0);
        rcc_onnx_set_output_value(op, 0,
                                  rcc_onnx_compute(op, "Gather", (values){all, op->state->inputs[1]}, 2, 0));
        return;
    }
    int at = position(op, 1, sequence->count, sequence->count - 1);
    rcc_onnx_set_output_value(op, 0, op->failed ? NULL : sequence->items[at]);
}

static void convert_length(struct rcc_onnx_op *op)
{
    const struct rcc_onnx_sequence *sequence = rcc_onnx_need_sequence(op, op->state->inputs[0]);
    if (sequence)
        rcc_onnx_set_output_value(op, 0, rcc_onnx_integer_value(op, sequence->count, 0));
}

static void convert_split(struct rcc_onnx_op *op)
{
    struct rcc_onnx_value *x = op->state->inputs[0];
    const struct rcc_node *split = rcc_onnx_input(op, 1);
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", 0), x->node->shape.rank);
    bool keeps_axis = rcc_onnx_attr_int(op, "keepdims", 1) || split, is_list = split && split->shape.rank;
    struct rcc_onnx_ints sizes = rcc_onnx_input_ints(op, 1);
    int64_t total = rcc_onnx_exact_size(op, x->node, axis),
            each = is_list || !sizes.count ? 1 : sizes.items[0], start = 0;
    if (each < 1) {
        rcc_onnx_refuse(op, "a part cannot have the size %" PRId64, each);
        return;
    }
    struct rcc_onnx_value *made =
        rcc_onnx_new_sequence(op, is_list ? sizes.count : total / each + (total % each > 0));
    struct rcc_onnx_value *axes = keeps_axis ? rcc_onnx_integer_value(op, axis, 1) : NULL;
    for (int i = 0; made && i < made->sequence->count && start >= 0; i++) {
        int64_t size = is_list ? sizes.items[i] : rcc_min(each, total - start);
        int64_t end = size >= 0 && size <= total - start ? start + size : -1;
        made->sequence->items[i] = keeps_axis
                                       ? rcc_onnx_compute(op, "Slice",
                                                          (values){x, rcc_onnx_integer_value(op, start, 1),
                                                                   rcc_onnx_integer_value(op, end, 1), axes},
                                                          4, 0)
                                       : rcc_onnx_take(op, x, axis, start);
        start = end;
    }
    if (start != total)
        rcc_onnx_refuse(op, "its parts do not add up to axis %d of '%s', %s", axis, x->name,
                        RCC_ONNX_TYPE_OF(x->node));
    rcc_onnx_set_output_value(op, 0, made);
}

static void convert_concat(struct rcc_onnx_op *op)
{
    const struct rcc_onnx_sequence *parts = rcc_onnx_need_sequence(op, op->state->inputs[0]);
    int64_t axis = rcc_onnx_attr_int(op, "axis", 0);
    if (!parts || !parts->count)
        rcc_onnx_refuse(op, "the sequence is empty, so the result has no shape");
    else if (rcc_onnx_attr_int(op, "new_axis", 0))
        rcc_onnx_set_output_value(op, 0, rcc_onnx_stack(op, parts->items, parts->count, axis));
    else
        rcc_onnx_set_output_value(op, 0, rcc_onnx_compute(op, "Concat", parts->items, parts->count, axis));
}

static void convert_identity(struct rcc_onnx_op *op)
{
    rcc_onnx_set_output_value(op, 0, op->state->inputs[0]);
}

static void convert_optional(struct rcc_onnx_op *op)
{
    rcc_onnx_has_attr(op, "type");
    rcc_onnx_set_output_value(
        op, 0, op->input_count ? op->state->inputs[0] : &(struct rcc_onnx_value){.holds_nothing = true});
}

static void convert_has_element(struct rcc_onnx_op *op)
{
    rcc_onnx_set_output(
        op, 0, rcc_onnx_scalar(op, RCC_BOOL, op->input_count && !op->state->inputs[0]->holds_nothing));
}

static void convert_get_element(struct rcc_onnx_op *op)
{
    if (op->state->inputs[0]->holds_nothing)
        rcc_onnx_refuse(op, "'%s' holds nothing", op->state->inputs[0]->name);
    convert_identity(op);
}

const struct rcc_onnx_converter rcc_onnx_sequence_ops[] = {
    {"Identity", convert_identity, 1, 1, 1, 0, RCC_ONNX_TAKES_ALL | RCC_ONNX_FOLLOWS_LENGTHS},
    {"SequenceEmpty", convert_construct, 11, 0, 0, 0, 0},
    {"SequenceConstruct", convert_construct, 11, 1, RCC_ONNX_MAX_PARTS, 0, RCC_ONNX_TAKES_TENSORS},
    {"SequenceInsert", convert_insert, 11, 2, 3, 0, RCC_ONNX_TAKES_ALL},
    {"SequenceErase", convert_erase, 11, 1, 2, 0, RCC_ONNX_TAKES_ALL},
    {"SequenceAt", convert_at, 11, 2, 2, 0, RCC_ONNX_TAKES_ALL},
    {"SequenceLength", convert_length, 11, 1, 1, 0, RCC_ONNX_TAKES_ALL},
    {"SplitToSequence", convert_split, 11, 1, 2, 0, RCC_ONNX_TAKES_TENSORS},
    {"ConcatFromSequence", convert_concat, 11, 1, 1, 0, RCC_ONNX_TAKES_ALL},
    {"Optional", convert_optional, 15, 0, 1, 0, RCC_ONNX_TAKES_ALL},
    {"OptionalHasElement", convert_has_element, 15, 0, 1, 0, RCC_ONNX_TAKES_ALL},
    {"OptionalGetElement", convert_get_element, 15, 1, 1, 0, RCC_ONNX_TAKES_ALL},
    {0},
};
