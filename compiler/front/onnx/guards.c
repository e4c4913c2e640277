/* A branch that is not taken runs all the same, and so do the passes of a loop after its exit. `where` drops
 * their results, NaNs included, but three things would still fail the run: an index outside its axis, an
 * integer divisor of 0, and an overflow of fp16. So while the condition is false, indices are 0, divisors
 * are 1, and floats from outside are 0. A product then sees nothing but what the weights make of zeros. */
#include "compiler/front/onnx/scope.h"
#include "compiler/front/onnx/symbols.h"

struct fact {
    bool is_inside;          /* computed under the guard, and not just moved */
    bool is_calm;            /* no larger than the weights make it, while the condition is false */
    struct rcc_node *zeroed; /* or NULL */
};

struct rcc_onnx_guard *rcc_onnx_new_guard(struct rcc_onnx_op *op, const struct rcc_onnx_guard *outer,
                                          struct rcc_node *condition)
{
    struct rcc_onnx_guard *guard = RCC_NEW(&op->ctx->arena, struct rcc_onnx_guard);
    guard->condition = outer ? rcc_onnx_binary(op, RCC_OP_AND, outer->condition, condition) : condition;
    return guard;
}

static struct fact *fact_of(struct rcc_onnx_op *op, struct rcc_onnx_guard *guard, const struct rcc_node *node)
{
    uintptr_t address = (uintptr_t)node;
    struct fact *fact = rcc_map_get(&guard->nodes, &address, sizeof address);
    if (!fact) {
        fact = RCC_NEW(&op->ctx->arena, struct fact);
        fact->is_inside = fact->is_calm = rcc_onnx_is_constant(op, node);
        rcc_map_put(&op->ctx->arena, &guard->nodes, &address, sizeof address, fact);
    }
    return fact;
}

static struct rcc_node *or_else(struct rcc_onnx_op *op, struct rcc_node *x, double harmless)
{
    struct rcc_onnx_scope *scope = op->state->model->scope;
    struct rcc_onnx_guard *guard = scope->guard;
    struct rcc_node *operands[] = {guard->condition, x, rcc_onnx_scalar(op, x->dtype, harmless)};
    scope->guard = NULL;
    struct rcc_node *chosen = rcc_onnx_add_plain(op, RCC_OP_WHERE, operands, 3, NULL);
    scope->guard = guard;
    if (chosen)
        *fact_of(op, guard, chosen) = (struct fact){.is_inside = true, .is_calm = true};
    return chosen;
}

/* A loop that takes a row in each pass should not clear the whole tensor each time. */
static bool only_picks(enum rcc_op kind)
{
    return rcc_op_has(kind, RCC_TRAIT_VIEW) || kind == RCC_OP_GATHER;
}

struct rcc_node *const *rcc_onnx_guard_operands(struct rcc_onnx_op *op, enum rcc_op kind,
                                                struct rcc_node *const *inputs, int count,
                                                const struct rcc_attrs *attrs)
{
    struct rcc_onnx_guard *guard = op->state->model->scope->guard;
    if (!guard)
        return inputs;
    struct rcc_node **safe = rcc_copy(&op->ctx->arena, inputs, (size_t)count, sizeof(struct rcc_node *));
    struct rcc_node like = {.op = kind, .dtype = inputs[0]->dtype, .attrs.word = attrs ? attrs->word : 0};
    if (count == 2 && rcc_divides_integers(&like))
        safe[1] = or_else(op, inputs[1], 1);
    if (kind == RCC_OP_BOUNDED)
        safe[0] = or_else(op, inputs[0], 0);
    if (count >= 2 && (kind == RCC_OP_GATHER || kind == RCC_OP_SCATTER) &&
        (!inputs[1]->constant || rcc_onnx_symbols_of(op->state->model, inputs[1])))
        safe[1] = or_else(op, inputs[1], 0);
    for (int i = 0; i < count && !only_picks(kind); i++) {
        struct fact *fact = fact_of(op, guard, inputs[i]);
        if (!rcc_dtypes[inputs[i]->dtype].is_float ||
            (rcc_op_has(kind, RCC_TRAIT_PRODUCT) ? fact->is_calm : fact->is_inside))
            continue;
        if (!fact->zeroed)
            fact->zeroed = or_else(op, inputs[i], 0);
        safe[i] = fact->zeroed;
    }
    return safe;
}

static bool magnifies(const struct rcc_node *node)
{
    if (node->op == RCC_OP_DIV)
        return !node->inputs[1]->constant;
    return rcc_op_has(node->op, RCC_TRAIT_STEEP_AT_ZERO) || node->op == RCC_OP_EXP || node->op == RCC_OP_POW;
}

void rcc_onnx_note_guarded(struct rcc_onnx_op *op, struct rcc_node *node)
{
    struct rcc_onnx_guard *guard = op->state->model->scope->guard;
    if (!guard || rcc_onnx_is_constant(op, node))
        return;
    struct fact *fact = fact_of(op, guard, node);
    if (only_picks(node->op)) {
        *fact = *fact_of(op, guard, node->inputs[0]);
        fact->zeroed = NULL;
        return;
    }
    bool is_calm = !magnifies(node);
    for (int i = 0; i < node->input_count; i++)
        is_calm = is_calm && fact_of(op, guard, node->inputs[i])->is_calm;
    *fact = (struct fact){.is_inside = true, .is_calm = is_calm || node->op == RCC_OP_SOFTMAX};
}
