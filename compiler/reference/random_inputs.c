#include "compiler/reference/random_inputs.h"

#include "compiler/reference/mask_inputs.h"
#include "ir/base/numbers.h"
#include "ir/graph/axes.h"

enum { CHUNK = 1024 };

struct span {
    bool is_set;
    int64_t least, most;
};

/* What the users of a value need of it. */
struct need {
    struct span valid;    /* outside it, a run fails */
    struct span compared; /* outside it, comparisons all come out alike */
    bool nonzero;
    bool is_angle;  /* it reaches sin or cos in proportion */
    bool is_factor; /* it multiplies a computed value, as a row of a rotary table does */
    bool is_more_than_factor;
    bool is_position; /* it says where in a text a token is */
};

static struct span both(struct span a, struct span b)
{
    struct span common = {true, rcc_max(a.least, b.least), rcc_min(a.most, b.most)};
    return !a.is_set ? b : b.is_set && common.least <= common.most ? common : a;
}

static void add_need(struct need *need, struct need more)
{
    need->valid = both(need->valid, more.valid);
    need->compared = both(need->compared, more.compared);
    need->nonzero |= more.nonzero;
    need->is_angle |= more.is_angle;
    need->is_factor |= more.is_factor;
    need->is_more_than_factor |= more.is_more_than_factor || !more.is_factor;
    need->is_position |= more.is_position;
}

/* Of an integer constant or a view of one. Values are cut to i32, so that sums of them cannot overflow. */
static struct span span_of_constant(const struct rcc_node *node)
{
    while (rcc_op_has(node->op, RCC_TRAIT_MOVES) && node->input_count == 1)
        node = node->inputs[0];
    if (!node->constant || rcc_dtypes[node->dtype].is_float)
        return (struct span){0};
    struct span span = {true, INT32_MAX, INT32_MIN};
    for (int64_t first = 0, count = rcc_shape_elements(&node->shape); first < count; first += CHUNK) {
        int32_t values[CHUNK];
        int64_t length = rcc_min(CHUNK, count - first);
        rcc_constant_read_as(node->constant, first, 1, length, RCC_I32, values);
        for (int64_t i = 0; i < length; i++)
            span = (struct span){true, rcc_min(span.least, values[i]), rcc_max(span.most, values[i])};
    }
    return span;
}

/* What keeps a sum inside `span`, whichever of `added` it holds. */
static struct span before_adding(struct span span, struct span added)
{
    struct span rest = {true, rcc_max(span.least - added.least, 0), span.most - added.most};
    return span.is_set && added.is_set && rest.least <= rest.most ? rest : (struct span){0};
}

static struct need need_of_term(const struct rcc_node *other, struct need own)
{
    struct span added = own.valid.is_set || own.compared.is_set ? span_of_constant(other) : (struct span){0};
    return (struct need){.valid = before_adding(own.valid, added),
                         .compared = before_adding(own.compared, added),
                         .is_angle = own.is_angle,
                         .is_position = own.is_position || added.least < added.most};
}

static struct need need_of_comparison(const struct rcc_node *other)
{
    struct span span = span_of_constant(other);
    return (struct need){.compared = {span.least < span.most, span.least + 1, span.most}};
}

static struct need need_of_operand(const struct rcc_node *node, int operand, struct need own)
{
    const struct rcc_node *other = node->inputs[operand == 0 && node->input_count > 1];
    int axis = node->attrs.axis;
    switch (node->op) {
    case RCC_OP_GATHER:
        if (operand == 0)
            return own;
        return (struct need){.valid = {true, 0, other->shape.dims[axis] - 1},
                             .is_position = own.is_factor && !own.is_more_than_factor};
    case RCC_OP_SCATTER:
        return operand == 1 ? (struct need){.valid = {true, 0, node->shape.dims[axis] - 1}} : own;
    case RCC_OP_UPDATE: {
        int64_t last = node->attrs.end - node->inputs[1]->shape.dims[axis];
        return (struct need){.valid = {operand == 2, rcc_has_filler(node, axis) ? last : 0, last},
                             .is_position = operand == 2};
    }
    case RCC_OP_SIN:
    case RCC_OP_COS:
        return (struct need){.is_angle = true};
    case RCC_OP_MUL:
    case RCC_OP_MATMUL:
        return (struct need){.is_angle = own.is_angle,
                             .is_factor = node->op == RCC_OP_MUL && !other->constant};
    case RCC_OP_DIV:
    case RCC_OP_MOD:
        return (struct need){.nonzero = operand == 1, .is_angle = own.is_angle && operand == 0};
    case RCC_OP_ADD:
        return need_of_term(other, own);
    case RCC_OP_LESS:
    case RCC_OP_LESS_EQUAL:
        return need_of_comparison(other);
    case RCC_OP_WHERE:
        return operand > 0 ? own : (struct need){0};
    default:
        return rcc_op_has(node->op, RCC_TRAIT_MOVES) || node->op == RCC_OP_CAST ? own : (struct need){0};
    }
}

static struct need *find_needs(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    struct need *needs = RCC_NEW_ARRAY(arena, struct need, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            add_need(&needs[node->inputs[i]->id], need_of_operand(node, i, needs[id]));
    }
    return needs;
}

static int64_t row_length(const struct rcc_node *input)
{
    return input->shape.rank ? input->shape.dims[input->shape.rank - 1] : 1;
}

/* Of the tables that the inputs of one shape index, the longest holds the tokens. Another that has a row for
 * each token of the text holds their positions. */
static bool is_position(const struct rcc_graph *graph, const struct need *needs, const struct rcc_node *input)
{
    const struct need *need = &needs[input->id];
    if (need->valid.is_set && need->valid.most - need->valid.least + 1 < row_length(input))
        return false;
    bool found = need->is_position || (need->is_angle && rcc_dtypes[input->dtype].size >= 4);
    for (size_t i = 0; need->valid.is_set && !found && i < graph->inputs.count; i++) {
        const struct rcc_node *other = graph->inputs.items[i];
        found = rcc_shape_equal(&other->shape, &input->shape) && needs[other->id].valid.is_set &&
                needs[other->id].valid.most > need->valid.most;
    }
    return found && !rcc_dtypes[input->dtype].is_float;
}

static int64_t draw_integer(int64_t least, int64_t most, uint64_t bits)
{
    return least + (int64_t)(bits % (uint64_t)(rcc_max(most - least, 0) + 1));
}

static struct span span_to_draw(enum rcc_dtype dtype, struct span wanted, int64_t usual_least)
{
    struct span of_type = {true, rcc_dtypes[dtype].min, rcc_dtypes[dtype].max};
    return both(of_type, wanted.is_set ? wanted : (struct span){true, usual_least, INT8_MAX});
}

static void fill_at_random(const struct rcc_tensor *tensor, const struct need *need, uint64_t stream)
{
    struct span span =
        span_to_draw(tensor->dtype, need->valid.is_set ? need->valid : need->compared, INT8_MIN);
    for (int64_t i = 0, count = rcc_shape_elements(&tensor->shape); i < count; i++) {
        uint64_t bits = rcc_random_at(stream, (uint64_t)i);
        double value = rcc_dtypes[tensor->dtype].is_float ? (double)(bits >> 11) * 0x1p-52 - 1
                                                          : (double)draw_integer(span.least, span.most, bits);
        rcc_store_real(tensor->dtype, tensor->data, i, value == 0 && need->nonzero ? 1 : value);
    }
}

/* In these two, `choice` picks the start or the tail. 0 gives the least. */
static void fill_positions(const struct rcc_tensor *tensor, int64_t length, const struct need *need,
                           uint64_t choice)
{
    struct span span = span_to_draw(tensor->dtype, need->valid, 0);
    int64_t start = draw_integer(rcc_max(span.least, need->nonzero), span.most - length + 1, choice);
    for (int64_t i = 0, count = rcc_shape_elements(&tensor->shape); i < count; i++)
        rcc_store_integer(tensor->dtype, tensor->data, i, start + i % length);
}

static void fill_mask(const struct rcc_tensor *tensor, int64_t length, enum rcc_mask_kind kind,
                      uint64_t choice)
{
    int64_t shown = length - draw_integer(0, length / 4, choice);
    for (int64_t i = 0, count = rcc_shape_elements(&tensor->shape); i < count; i++)
        rcc_store_real(tensor->dtype, tensor->data, i, (i % length < shown) == (kind == RCC_ONE_SHOWS));
}

static struct rcc_tensor *make_inputs(struct rcc_arena *arena, const struct rcc_graph *graph, uint64_t seed,
                                      uint64_t start, uint64_t tail)
{
    const struct need *needs = find_needs(arena, graph);
    const enum rcc_mask_kind *masks = rcc_find_mask_inputs(arena, graph);
    struct rcc_tensor *inputs = RCC_NEW_ARRAY(arena, struct rcc_tensor, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        const struct need *need = &needs[node->id];
        void *data =
            rcc_alloc(arena, (size_t)rcc_shape_elements(&node->shape), (size_t)rcc_dtypes[node->dtype].size);
        inputs[i] = (struct rcc_tensor){node->dtype, node->shape, data};
        /* Token ids hide their filler too, and are no mask for that. */
        if (masks[node->id] && !need->valid.is_set)
            fill_mask(&inputs[i], row_length(node), masks[node->id], tail);
        else if (is_position(graph, needs, node))
            fill_positions(&inputs[i], row_length(node), need, start);
        else
            fill_at_random(&inputs[i], need, rcc_random_at(seed, i));
    }
    return inputs;
}

struct rcc_tensor *rcc_random_inputs(struct rcc_arena *arena, const struct rcc_graph *graph, uint64_t seed)
{
    /* One choice for all inputs, so that positions agree with each other, and so do masks. */
    uint64_t choice = rcc_random_at(seed, graph->inputs.count);
    return make_inputs(arena, graph, seed, choice, choice);
}

struct rcc_tensor *rcc_random_inputs_at(struct rcc_arena *arena, const struct rcc_graph *graph, uint64_t seed,
                                        int64_t position)
{
    return make_inputs(arena, graph, seed, (uint64_t)position, 0);
}
