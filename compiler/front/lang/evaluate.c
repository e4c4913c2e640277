/* Expressions: ops on tensors become nodes, and ops on numbers alone are folded. */
#include <strings.h>

#include "compiler/front/lang/fold.h"
#include "compiler/front/lang/varying.h"
#include "ir/graph/infer.h"

#define FAILED ((struct rcc_value){0})

/* One use of an op. */
struct call {
    enum rcc_op op;
    struct rcc_loc loc;
    struct rcc_value *operands;
    int count;
    const struct rcc_expr *attributes; /* the first, or NULL */
    const char *name;
};

struct rcc_value rcc_tensor_value(struct rcc_node *node)
{
    return node ? (struct rcc_value){.kind = RCC_VALUE_TENSOR, .node = node, .literal.loc = node->loc}
                : FAILED;
}

static struct rcc_value literal_value(struct rcc_literal literal)
{
    return (struct rcc_value){.kind = RCC_VALUE_LITERAL, .literal = literal};
}

struct rcc_value rcc_integer_value(int64_t integer)
{
    return literal_value((struct rcc_literal){.kind = RCC_LITERAL_INTEGER, .integer = integer});
}

const char *rcc_describe(const struct rcc_value *value)
{
    static const char *const kinds[] = {[RCC_LITERAL_INTEGER] = "a number",
                                        [RCC_LITERAL_REAL] = "a number",
                                        [RCC_LITERAL_BOOL] = "true or false",
                                        [RCC_LITERAL_WORD] = "a string",
                                        [RCC_LITERAL_LIST] = "a list"};
    return value->node ? "a tensor" : kinds[value->literal.kind];
}

static bool is_number(const struct rcc_value *value)
{
    return value->kind == RCC_VALUE_LITERAL && rcc_literal_is_number(&value->literal);
}

static bool need_integer(struct rcc_elaborator *e, const struct rcc_value *value, struct rcc_loc loc,
                         const char *what, int64_t *out_value)
{
    if (value->kind == RCC_VALUE_FAILED)
        return false;
    if (!is_number(value))
        return rcc_error(e->ctx, loc, "%s must be an integer, not %s", what, rcc_describe(value));
    return rcc_literal_whole(&value->literal, out_value) ||
           rcc_error(e->ctx, loc, "%s must be a 64-bit integer, not %.15g", what, value->literal.real);
}

bool rcc_evaluate_integer(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *what,
                          int64_t *out_value)
{
    struct rcc_value value = rcc_evaluate(e, expr, NULL);
    return need_integer(e, &value, expr->loc, what, out_value);
}

bool rcc_evaluate_length(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *what,
                         struct rcc_length *out_length)
{
    struct rcc_value value = rcc_evaluate_varying(e, expr, NULL);
    *out_length = rcc_fixed(0);
    if (!need_integer(e, &value, expr->loc, what, &out_length->size))
        return false;
    *out_length = rcc_literal_length(e, &value.literal);
    return true;
}

static const struct rcc_attr_info *find_attr(struct rcc_ctx *ctx, enum rcc_op op,
                                             const struct rcc_expr *given)
{
    size_t count;
    const struct rcc_attr_info *attrs = rcc_attrs_of(op, &count);
    for (size_t i = 0; i < count; i++)
        if (!strcasecmp(attrs[i].name, given->text))
            return &attrs[i];

    struct rcc_suggestion suggestion = {.typed = given->text};
    const char *all = count ? "it takes" : "it takes none";
    for (size_t i = 0; i < count; i++) {
        rcc_suggest(&suggestion, attrs[i].name);
        all = rcc_format(&ctx->arena, "%s%s %s", all, !i ? "" : i + 1 < count ? "," : " and", attrs[i].name);
    }
    rcc_error(ctx, given->loc, "%s has no attribute '%s'", rcc_ops[op].name, given->text);
    rcc_hint_suggestion(ctx, &suggestion, all);
    return NULL;
}

static bool evaluate_literal(struct rcc_elaborator *e, const struct rcc_expr *expr,
                             struct rcc_literal *out_literal)
{
    struct rcc_value value = rcc_evaluate_varying(e, expr, NULL);
    *out_literal = value.literal;
    out_literal->loc = expr->loc;
    if (value.node) {
        rcc_error(e->ctx, expr->loc, "a tensor cannot be part of a list or an attribute");
        rcc_hint(e->ctx, "tensors come first in a call, with no brackets or names: concat(a, b, axis=0)");
    }
    return value.kind == RCC_VALUE_LITERAL;
}

static bool set_attr(struct rcc_elaborator *e, const struct call *call, const struct rcc_attr_info *attr,
                     const struct rcc_expr *expr, struct rcc_attrs *attrs, struct rcc_given_sizes *sizes)
{
    struct rcc_literal value;
    if (expr->kind == RCC_EXPR_NAME && (attr->kind == RCC_ATTR_DTYPE || attr->kind == RCC_ATTR_GELU_FORM ||
                                        attr->kind == RCC_ATTR_WORD || attr->kind == RCC_ATTR_CHOICE))
        value = (struct rcc_literal){.kind = RCC_LITERAL_WORD, .loc = expr->loc, .word = expr->text};
    else if (!evaluate_literal(e, expr, &value))
        return false;
    if (rcc_given_size(sizes, attr))
        *rcc_given_size(sizes, attr) = value;
    else
        rcc_pin_literal(e, &value);
    /* Without its operand, a permutation is judged by its own length. */
    const struct rcc_node *x = call->count ? call->operands[0].node : NULL;
    int rank = x                                                               ? x->shape.rank
               : value.kind == RCC_LITERAL_LIST && value.count <= RCC_MAX_RANK ? (int)value.count
                                                                               : 0;
    return rcc_attr_set(e->ctx, attr, &value, rank, attrs);
}

static bool evaluate_attrs(struct rcc_elaborator *e, const struct call *call, struct rcc_attrs *out_attrs,
                           struct rcc_given_sizes *out_sizes)
{
    size_t count;
    const struct rcc_attr_info *attrs = rcc_attrs_of(call->op, &count);
    *out_attrs = rcc_default_attrs(call->op, call->count ? &call->operands[0].node : NULL, call->count > 0);
    unsigned seen = 0;
    bool sound = true;
    for (const struct rcc_expr *given = call->attributes; given; given = given->next) {
        const struct rcc_attr_info *attr = find_attr(e->ctx, call->op, given);
        unsigned bit = attr ? 1U << (attr - attrs) : 0;
        if (seen & bit)
            sound = rcc_error(e->ctx, given->loc, "'%s' is given twice", attr->name);
        else
            sound &= attr && set_attr(e, call, attr, given->first, out_attrs, out_sizes);
        seen |= bit;
    }
    for (size_t i = 0; sound && i < count; i++)
        if (attrs[i].required && !(seen >> i & 1))
            sound = rcc_error(e->ctx, call->loc, "%s needs the attribute '%s'", rcc_ops[call->op].name,
                              attrs[i].name);
    return sound;
}

/* The type of the number that is operand `index`. False if nothing decides it. */
static bool type_of_number(const struct call *call, int index, const struct rcc_attrs *attrs,
                           enum rcc_dtype *out_dtype)
{
    static const struct {
        enum rcc_op op;
        int index;
        enum rcc_dtype dtype;
    } fixed[] = {{RCC_OP_WHERE, 0, RCC_BOOL},     {RCC_OP_GATHER, 1, RCC_I32},
                 {RCC_OP_UPDATE, 2, RCC_I32},     {RCC_OP_QUANTIZE, 1, RCC_F32},
                 {RCC_OP_DEQUANTIZE, 0, RCC_I32}, {RCC_OP_DEQUANTIZE, 1, RCC_F32},
                 {RCC_OP_QUANTIZE, 2, RCC_I8},    {RCC_OP_REQUANTIZE, 1, RCC_F32},
                 {RCC_OP_SUPPRESS, 2, RCC_BOOL},  {RCC_OP_SUPPRESS, 3, RCC_F32}};
    for (size_t i = 0; i < sizeof fixed / sizeof fixed[0]; i++) {
        *out_dtype = fixed[i].dtype;
        if (fixed[i].op == call->op && fixed[i].index == index)
            return true;
    }
    *out_dtype = call->op == RCC_OP_CAST ? attrs->dtype : RCC_BOOL;
    if (call->op == RCC_OP_CAST || call->operands[index].literal.kind == RCC_LITERAL_BOOL)
        return true;
    for (int i = call->op == RCC_OP_WHERE; i < call->count; i++) {
        if (call->operands[i].node) {
            *out_dtype = call->operands[i].node->dtype;
            return true;
        }
    }
    return false;
}

static struct rcc_node *operand_node(struct rcc_elaborator *e, const struct call *call, int index,
                                     const struct rcc_attrs *attrs)
{
    const struct rcc_value *operand = &call->operands[index];
    const struct rcc_literal *literal = &operand->literal;
    enum rcc_dtype dtype;
    if (operand->node)
        return operand->node;
    if (literal->kind == RCC_LITERAL_LIST || literal->kind == RCC_LITERAL_WORD) {
        rcc_error(e->ctx, literal->loc, "an operand of %s must be a tensor or a number, not %s",
                  rcc_ops[call->op].name, rcc_describe(operand));
        rcc_hint(e->ctx, "%s",
                 literal->kind == RCC_LITERAL_LIST
                     ? "declare a list of values as a weight, which gives it a type"
                     : "an unusual name goes between backquotes: `my name`");
        return NULL;
    }
    if (!type_of_number(call, index, attrs, &dtype)) {
        rcc_error(e->ctx, literal->loc, "no operand of this %s gives this number a type",
                  rcc_ops[call->op].name);
        rcc_hint(e->ctx, "give it one, as in cast(%g, to=f16)", rcc_literal_real(literal));
        return NULL;
    }
    const struct rcc_constant *constant = rcc_number_constant(e->ctx, literal, dtype);
    if (constant && literal->varying)
        return rcc_compute_literal(e, literal, dtype);
    return rcc_graph_add_constant(e->ctx, e->graph, rcc_inner_name(e), literal->loc, constant);
}

static bool check_operand_count(struct rcc_ctx *ctx, const struct call *call)
{
    if (rcc_check_input_count(ctx, call->loc, call->op, (size_t)call->count))
        return true;
    size_t count;
    const struct rcc_attr_info *attrs = rcc_attrs_of(call->op, &count);
    return count && call->count > rcc_ops[call->op].max_inputs &&
           rcc_hint(ctx, "attributes are given by name, as in %s=..", attrs[0].name);
}

/* A state's name stands for what it held before the run, so a second update could not see the first. */
static bool is_first_update(struct rcc_elaborator *e, const struct rcc_node *update)
{
    const struct rcc_node *state = update->inputs[0];
    const struct rcc_statement *first = rcc_map_get(&e->updates, &state->id, sizeof state->id);
    if (!first) {
        rcc_map_put(&e->ctx->arena, &e->updates, &state->id, sizeof state->id, (void *)e->statement);
        return true;
    }
    rcc_error(e->ctx, update->loc, "update '%s': state '%s' is updated more than once", update->name,
              state->name);
    return rcc_hint(e->ctx, "it is first updated %s; concatenate the values, and update it once",
                    rcc_place_of(e, first));
}

static struct rcc_value apply(struct rcc_elaborator *e, const struct call *call)
{
    struct rcc_attrs attrs;
    struct rcc_given_sizes sizes = {0};
    bool sound = check_operand_count(e->ctx, call) && evaluate_attrs(e, call, &attrs, &sizes);
    for (int i = 0; i < call->count; i++)
        sound &= call->operands[i].kind != RCC_VALUE_FAILED;
    if (!sound || e->graph->full)
        return FAILED;
    const struct rcc_value *first = &call->operands[0], *last = &call->operands[call->count - 1];
    if (!first->node && !last->node && rcc_can_fold(call->op, &first->literal, &last->literal)) {
        struct rcc_literal result = {.loc = call->loc};
        if (!rcc_fold(e->ctx, call->op, &first->literal, &last->literal, &result))
            return FAILED;
        rcc_follow_fold(e, call->op, &first->literal, &last->literal, &result);
        return literal_value(result);
    }

    struct rcc_node **inputs = RCC_NEW_ARRAY(&e->ctx->arena, struct rcc_node *, call->count);
    for (int i = 0; i < call->count; i++) {
        inputs[i] = operand_node(e, call, i, &attrs);
        if (!inputs[i])
            return FAILED;
    }
    struct rcc_builder b = {e->ctx, e->graph, call->name ? call->name : rcc_inner_name(e), call->loc};
    struct rcc_node *node = rcc_add_with_sizes(e, &b, call->op, inputs, call->count, &attrs, &sizes);
    return node && node->op == RCC_OP_UPDATE && !is_first_update(e, node) ? FAILED : rcc_tensor_value(node);
}

static bool find_op(const struct rcc_elaborator *e, const struct rcc_expr *call, enum rcc_op *out_op)
{
    struct rcc_ctx *ctx = e->ctx;
    for (*out_op = 0; *out_op < RCC_OP_COUNT; ++*out_op)
        if (!rcc_op_has(*out_op, RCC_TRAIT_SOURCE) && !strcasecmp(rcc_ops[*out_op].name, call->text))
            return true;
    rcc_error(ctx, call->loc, "unknown op '%s'", call->text);
    if (!strcasecmp(call->text, "file") || !strcasecmp(call->text, "random"))
        return rcc_hint(ctx, "only a weight is made this way: weight w: f16[256, 64] = %s(..)", call->text);
    struct rcc_suggestion suggestion = {.typed = call->text};
    for (int op = 0; op < RCC_OP_COUNT; op++)
        if (!rcc_op_has(op, RCC_TRAIT_SOURCE))
            rcc_suggest(&suggestion, rcc_ops[op].name);
    return rcc_hint_suggestion(ctx, &suggestion,
                               e->functions.count
                                   ? "docs/language.md lists the ops; a function is defined before its use"
                                   : "docs/language.md lists the ops");
}

static struct rcc_value evaluate_call(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *name)
{
    struct rcc_value result;
    if (rcc_call_function(e, expr, name, &result) || rcc_call_builtin(e, expr, name, &result))
        return result;
    struct call call = {.loc = expr->loc, .name = name};
    bool sound = find_op(e, expr, &call.op);
    call.operands = RCC_NEW_ARRAY(&e->ctx->arena, struct rcc_value, rcc_expr_count(expr));
    for (const struct rcc_expr *argument = expr->first; argument; argument = argument->next) {
        if (argument->kind == RCC_EXPR_ATTRIBUTE)
            call.attributes = call.attributes ? call.attributes : argument;
        else if (call.attributes)
            sound =
                rcc_error(e->ctx, argument->loc, "operands come first in a call, then attributes by name");
        else
            call.operands[call.count++] = rcc_evaluate_varying(e, argument, NULL);
    }
    return sound ? apply(e, &call) : FAILED;
}

static struct rcc_value evaluate_chain(struct rcc_elaborator *e, const struct rcc_expr *chain,
                                       const char *name)
{
    struct rcc_value operands[2] = {rcc_evaluate_varying(e, chain->first, NULL)};
    for (const struct rcc_expr *step = chain->first->next; step; step = step->next) {
        operands[1] = rcc_evaluate_varying(e, step->first, NULL);
        struct call call = {.op = step->op,
                            .loc = step->loc,
                            .operands = operands,
                            .count = 2,
                            .name = step->next ? NULL : name};
        operands[0] = apply(e, &call);
    }
    return operands[0];
}

static struct rcc_value evaluate_list(struct rcc_elaborator *e, const struct rcc_expr *expr)
{
    struct rcc_literal list = {.kind = RCC_LITERAL_LIST, .loc = expr->loc, .count = 0};
    list.items = RCC_NEW_ARRAY(&e->ctx->arena, struct rcc_literal, rcc_expr_count(expr));
    for (const struct rcc_expr *item = expr->first; item; item = item->next)
        if (!evaluate_literal(e, item, &list.items[list.count++]))
            return FAILED;
    return literal_value(list);
}

struct rcc_value rcc_evaluate(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *name)
{
    struct rcc_value value = rcc_evaluate_varying(e, expr, name);
    if (value.kind == RCC_VALUE_LITERAL)
        rcc_pin_literal(e, &value.literal);
    return value;
}

struct rcc_value rcc_evaluate_varying(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *name)
{
    if (e->stopped || (e->scope->caller && !rcc_spend(e, expr->loc, 1)))
        return FAILED;
    switch (expr->kind) {
    case RCC_EXPR_INTEGER:
        return literal_value(
            (struct rcc_literal){.kind = RCC_LITERAL_INTEGER, .loc = expr->loc, .integer = expr->integer});
    case RCC_EXPR_REAL:
        return literal_value(
            (struct rcc_literal){.kind = RCC_LITERAL_REAL, .loc = expr->loc, .real = expr->real});
    case RCC_EXPR_BOOL:
        return literal_value(
            (struct rcc_literal){.kind = RCC_LITERAL_BOOL, .loc = expr->loc, .integer = expr->integer});
    case RCC_EXPR_STRING:
        if (e->scope->caller)
            return rcc_interpolate(e, expr);
        return literal_value(
            (struct rcc_literal){.kind = RCC_LITERAL_WORD, .loc = expr->loc, .word = expr->text});
    case RCC_EXPR_NAME:
        return rcc_lookup(e, expr);
    case RCC_EXPR_LIST:
        return evaluate_list(e, expr);
    case RCC_EXPR_CALL:
        return evaluate_call(e, expr, name);
    case RCC_EXPR_CHAIN:
        return evaluate_chain(e, expr, name);
    case RCC_EXPR_ATTRIBUTE:
    case RCC_EXPR_STEP:
        break;
    }
    rcc_internal_error(e->ctx, expr->loc, "a part of an expression stands alone");
    return FAILED;
}
