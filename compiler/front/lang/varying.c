#include "compiler/front/lang/varying.h"

#include <string.h>

#include "ir/graph/infer.h"

enum { MOST_OPS = 32 };

/* A formula, or else an op on two numbers, as 1 / N is. */
struct rcc_varying {
    struct rcc_length length;
    enum rcc_op op;
    struct rcc_literal a, b;
    int op_count;
};

static const char *who(const struct rcc_elaborator *e)
{
    const struct rcc_statement *statement = e->statement;
    const char *what = statement->kind == RCC_STATEMENT_FOR ? "the loop"
                       : statement->name ? rcc_format(&e->ctx->arena, "'%s'", statement->name->text)
                                         : "the statement";
    return rcc_format(&e->ctx->arena, "%s %s", what, rcc_place_of(e, statement));
}

static const struct rcc_varying *keep(struct rcc_elaborator *e, struct rcc_varying varying)
{
    return rcc_copy(&e->ctx->arena, &varying, 1, sizeof varying);
}

struct rcc_literal rcc_length_literal(struct rcc_elaborator *e, struct rcc_length length)
{
    return (struct rcc_literal){.kind = RCC_LITERAL_INTEGER,
                                .integer = length.size,
                                .varying =
                                    length.formula ? keep(e, (struct rcc_varying){.length = length}) : NULL};
}

/* Whether it is whole at every size. */
static bool is_length(const struct rcc_literal *literal, struct rcc_length *out_length)
{
    *out_length = literal->varying ? literal->varying->length : rcc_fixed(0);
    return literal->varying ? out_length->formula != NULL
                            : rcc_literal_whole(literal, &out_length->size) &&
                                  out_length->size > -INT32_MAX && out_length->size < INT32_MAX;
}

static rcc_length_operator *const operators[RCC_OP_COUNT] = {
    [RCC_OP_ADD] = rcc_length_add, [RCC_OP_SUB] = rcc_length_sub, [RCC_OP_MUL] = rcc_length_mul,
    [RCC_OP_DIV] = rcc_length_div, [RCC_OP_MOD] = rcc_length_mod, [RCC_OP_MIN] = rcc_length_min,
    [RCC_OP_MAX] = rcc_length_max};

static bool folds_to_length(const struct rcc_graph *graph, enum rcc_op op, const struct rcc_literal *a,
                            const struct rcc_literal *b, struct rcc_length *out_length)
{
    struct rcc_length x, y;
    bool rounds = op == RCC_OP_FLOOR && a->varying && a->varying->op_count && a->varying->op == RCC_OP_DIV;
    if (!is_length(rounds ? &a->varying->a : a, &x) || !is_length(rounds ? &a->varying->b : b, &y))
        return false;
    op = rounds ? RCC_OP_DIV : op;
    if ((op == RCC_OP_DIV || op == RCC_OP_MOD) && !rcc_length_at_most(graph, rcc_fixed(1), y))
        return false;
    if (op == RCC_OP_NEG || op == RCC_OP_FLOOR)
        *out_length = op == RCC_OP_NEG ? rcc_length_sub(graph, rcc_fixed(0), x) : x;
    else if (operators[op])
        *out_length = operators[op](graph, x, y);
    else
        return false;
    return op != RCC_OP_DIV || rounds || rcc_length_equal(rcc_length_mul(graph, *out_length, y), x);
}

void rcc_follow_fold(struct rcc_elaborator *e, enum rcc_op op, const struct rcc_literal *a,
                     const struct rcc_literal *b, struct rcc_literal *result)
{
    struct rcc_length length;
    if (!a->varying && !b->varying)
        return;
    if (folds_to_length(e->graph, op, a, b, &length)) {
        result->varying = rcc_length_literal(e, length).varying;
        return;
    }
    int op_count = 1 + (a->varying ? a->varying->op_count : 0) + (b->varying ? b->varying->op_count : 0);
    result->varying = keep(e, (struct rcc_varying){.op = op, .a = *a, .b = *b, .op_count = op_count});
    if (op_count > MOST_OPS)
        rcc_pin_literal(e, result);
}

/* A comparison keeps its answer as long as the two sides keep their order. */
static void pin_order(struct rcc_elaborator *e, enum rcc_op op, struct rcc_length a, struct rcc_length b)
{
    bool rises = a.size < b.size || (a.size == b.size && op == RCC_OP_LESS_EQUAL);
    bool is_strict = op == RCC_OP_EQUAL || rises == (op == RCC_OP_LESS);
    if (op == RCC_OP_EQUAL && a.size == b.size)
        rcc_require_equal(e->graph, a, b, who(e));
    else
        rcc_require_at_most(e->graph, rcc_length_add(e->graph, rises ? a : b, rcc_fixed(is_strict)),
                            rises ? b : a, who(e));
}

static void pin(struct rcc_elaborator *e, const struct rcc_literal *literal)
{
    for (size_t i = 0; literal->kind == RCC_LITERAL_LIST && e->graph->lengths && i < literal->count; i++)
        pin(e, &literal->items[i]);
    if (!literal->varying)
        return;
    struct rcc_varying made = *literal->varying;
    struct rcc_length a, b;
    if (made.length.formula) {
        rcc_require_equal(e->graph, made.length, rcc_fixed(made.length.size), who(e));
    } else if (rcc_op_has(made.op, RCC_TRAIT_LOGIC) && made.a.kind != RCC_LITERAL_BOOL &&
               is_length(&made.a, &a) && is_length(&made.b, &b)) {
        pin_order(e, made.op, a, b);
    } else {
        pin(e, &made.a);
        pin(e, &made.b);
    }
}

void rcc_pin_literal(struct rcc_elaborator *e, struct rcc_literal *literal)
{
    pin(e, literal);
    literal->varying = NULL;
}

struct rcc_length rcc_literal_length(struct rcc_elaborator *e, const struct rcc_literal *literal)
{
    const struct rcc_varying *made = literal->varying;
    int64_t whole = 0, first, second;
    rcc_literal_whole(literal, &whole);
    if (!made || made->length.formula)
        return made ? made->length : rcc_fixed(whole);
    if (!operators[made->op] || !rcc_literal_whole(&made->a, &first) ||
        !rcc_literal_whole(&made->b, &second) ||
        ((made->op == RCC_OP_DIV || made->op == RCC_OP_MOD) && second < 1)) {
        pin(e, literal);
        return rcc_fixed(whole);
    }
    struct rcc_length a = rcc_literal_length(e, &made->a), b = rcc_literal_length(e, &made->b);
    struct rcc_length result = operators[made->op](e->graph, a, b);
    if (made->op == RCC_OP_DIV)
        rcc_require_equal(e->graph, a, rcc_length_mul(e->graph, result, b), who(e));
    return result;
}

static struct rcc_node *as_type(struct rcc_elaborator *e, struct rcc_node *x, enum rcc_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return x;
    return rcc_graph_add(e->ctx, e->graph, RCC_OP_CAST, rcc_inner_name(e), x->loc, &x, 1,
                         &(struct rcc_attrs){.dtype = dtype});
}

struct rcc_node *rcc_compute_literal(struct rcc_elaborator *e, const struct rcc_literal *literal,
                                     enum rcc_dtype dtype)
{
    const struct rcc_varying *made = literal->varying;
    struct rcc_builder b = {e->ctx, e->graph, rcc_inner_name(e), literal->loc};
    if (!made)
        return rcc_graph_add_constant(b.ctx, b.graph, b.name, b.loc,
                                      rcc_constant_scalar(&b.ctx->arena, dtype, rcc_literal_real(literal)));
    if (made->length.formula || (!rcc_dtypes[dtype].is_float && literal->kind != RCC_LITERAL_BOOL))
        return as_type(e, rcc_add_length(&b, rcc_literal_length(e, literal)), dtype);
    enum rcc_dtype working = made->a.kind == RCC_LITERAL_BOOL ? RCC_BOOL : RCC_F32;
    int count = rcc_ops[made->op].min_inputs;
    struct rcc_node *operands[2] = {rcc_compute_literal(e, &made->a, working)};
    operands[1] = count > 1 ? rcc_compute_literal(e, &made->b, working) : NULL;
    return as_type(e, rcc_graph_add(b.ctx, b.graph, made->op, b.name, b.loc, operands, count, NULL), dtype);
}

struct rcc_literal *rcc_given_size(struct rcc_given_sizes *given, const struct rcc_attr_info *attr)
{
    if (attr->op == RCC_OP_RESHAPE || attr->op == RCC_OP_EXPAND)
        return &given->shape;
    return attr->op != RCC_OP_SLICE       ? NULL
           : !strcmp(attr->name, "start") ? &given->start
           : !strcmp(attr->name, "end")   ? &given->end
                                          : NULL;
}

static struct rcc_sizes sizes_of(struct rcc_elaborator *e, const struct rcc_literal *shape,
                                 const struct rcc_node *x)
{
    struct rcc_sizes sizes = {.rank = (int)shape->count}, from = rcc_sizes_of(e->graph, x);
    int open = -1;
    for (int i = 0; i < sizes.rank; i++) {
        sizes.of[i] = rcc_literal_length(e, &shape->items[i]);
        if (sizes.of[i].size != -1)
            continue;
        rcc_require_equal(e->graph, sizes.of[i], rcc_fixed(-1), who(e));
        sizes.of[open = i] = rcc_fixed(1);
    }
    if (open >= 0)
        sizes.of[open] = rcc_length_div(e->graph, rcc_sizes_product(e->graph, &from, 0, from.rank),
                                        rcc_sizes_product(e->graph, &sizes, 0, sizes.rank));
    return sizes;
}

/* `beyond` is a number past the end at which an open bound lies. */
static struct rcc_length slice_bound(struct rcc_elaborator *e, const struct rcc_literal *given,
                                     int64_t number, int64_t beyond)
{
    return given->varying ? rcc_literal_length(e, given)
                          : rcc_fixed(number == RCC_SLICE_OPEN ? beyond : number);
}

struct rcc_node *rcc_add_with_sizes(struct rcc_elaborator *e, const struct rcc_builder *b, enum rcc_op op,
                                    struct rcc_node **inputs, int input_count, const struct rcc_attrs *attrs,
                                    const struct rcc_given_sizes *given)
{
    if (!e->graph->lengths || (op != RCC_OP_RESHAPE && op != RCC_OP_EXPAND && op != RCC_OP_SLICE))
        return rcc_graph_add(b->ctx, b->graph, op, b->name, b->loc, inputs, input_count, attrs);
    struct rcc_node checked = {.op = op,
                               .name = b->name,
                               .loc = b->loc,
                               .inputs = inputs,
                               .input_count = input_count,
                               .attrs = *attrs};
    if (!rcc_infer(b->ctx, &checked))
        return NULL;
    if (op != RCC_OP_SLICE) {
        struct rcc_sizes sizes = sizes_of(e, &given->shape, inputs[0]);
        return (op == RCC_OP_RESHAPE ? rcc_add_reshape : rcc_add_expand)(b, inputs[0], &sizes);
    }
    int axis = checked.attrs.axis;
    bool forward = attrs->step > 0;
    struct rcc_length start = slice_bound(e, &given->start, attrs->start, forward ? 0 : INT64_MAX),
                      end = slice_bound(e, &given->end, attrs->end, forward ? INT64_MAX : -INT64_MAX);
    struct rcc_taken taken =
        rcc_slice_span(e->graph, rcc_length_of(e->graph, inputs[0], axis), start, end, attrs->step, who(e));
    rcc_require_at_most(e->graph, rcc_fixed(1), taken.count, who(e));
    return rcc_add_slice(b, inputs[0], axis, taken.start, taken.count, taken.step);
}
