/* Calls that are written like ops, but become constants or several nodes. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "compiler/front/lang/varying.h"
#include "ir/base/numbers.h"

#define FAILED ((struct rcc_value){0})

enum { MAX_ARGUMENTS = 4, MAX_TABLE_ELEMENTS = 1 << 24, ELEMENTS_PER_STEP = 64 };

struct call {
    struct rcc_elaborator *e;
    struct rcc_loc loc;
    const char *name; /* of the result, or NULL */
    const struct rcc_expr *arguments[MAX_ARGUMENTS];
};

static struct rcc_node *tensor_argument(const struct call *call, int index)
{
    struct rcc_value value = rcc_evaluate(call->e, call->arguments[index], NULL);
    if (value.kind == RCC_VALUE_LITERAL)
        rcc_error(call->e->ctx, call->arguments[index]->loc, "expected a tensor, not %s",
                  rcc_describe(&value));
    return value.node;
}

static bool length_argument(const struct call *call, int index, int64_t most, struct rcc_length *out_length)
{
    const struct rcc_expr *expr = call->arguments[index];
    return rcc_evaluate_length(call->e, expr, "a length", out_length) &&
           ((out_length->size >= 1 && out_length->size <= most) ||
            rcc_error(call->e->ctx, expr->loc, "this length must be from 1 to %" PRId64 ", not %" PRId64,
                      most, out_length->size));
}

static struct rcc_node *add_table(const struct call *call, const char *name, const struct rcc_tensor *table)
{
    struct rcc_elaborator *e = call->e;
    return rcc_graph_add_constant(e->ctx, e->graph, name ? name : rcc_inner_name(e), call->loc,
                                  rcc_constant_of_tensor(&e->ctx->arena, table));
}

static struct rcc_value range(const struct call *call)
{
    struct rcc_length length;
    if (!length_argument(call, 0, MAX_TABLE_ELEMENTS, &length) ||
        !rcc_spend(call->e, call->loc, length.size / ELEMENTS_PER_STEP))
        return FAILED;
    int32_t *values = RCC_NEW_ARRAY(&call->e->ctx->arena, int32_t, length.size);
    for (int32_t i = 0; i < length.size; i++)
        values[i] = i;
    struct rcc_node *table =
        add_table(call, call->name, &(struct rcc_tensor){RCC_I32, {1, {length.size}}, values});
    return rcc_tensor_value(rcc_give_sizes(call->e->graph, table, &(struct rcc_sizes){1, {length}}));
}

static struct rcc_value size(const struct call *call)
{
    const struct rcc_node *x = tensor_argument(call, 0);
    int64_t axis;
    if (!rcc_evaluate_integer(call->e, call->arguments[1], "an axis", &axis) || !x)
        return FAILED;
    if (axis < -x->shape.rank || axis >= x->shape.rank) {
        rcc_error(call->e->ctx, call->arguments[1]->loc, "'%s' is %s, which has no axis %" PRId64, x->name,
                  rcc_type_text(x->dtype, &x->shape).text, axis);
        return FAILED;
    }
    struct rcc_length length =
        rcc_length_of(call->e->graph, x, (int)(axis < 0 ? axis + x->shape.rank : axis));
    struct rcc_value value = {.kind = RCC_VALUE_LITERAL, .literal = rcc_length_literal(call->e, length)};
    value.literal.loc = call->loc;
    return value;
}

/* The last bits of pow, sin and cos differ between C libraries. So that a bundle is the same from every host,
 * the rotary tables use only operations that IEEE 754 defines exactly. */

/* theta^(-1 / count) for theta >= 1, by bisection. */
static double inverse_root(double theta, int64_t count)
{
    double low = 0, high = 1;
    for (int step = 0; step < 64; step++) {
        double middle = (low + high) / 2, product = theta, square = middle;
        for (int64_t bits = count; bits; bits >>= 1) {
            product *= bits & 1 ? square : 1;
            square *= square;
        }
        *(product < 1 ? &low : &high) = middle;
    }
    return high;
}

/* The series of cos(x), or with `odd` that of sin(x) / x, for |x| <= pi. */
static double wave_series(double x, int odd)
{
    double sum = 1;
    for (int n = 26 + odd; n > 1; n -= 2)
        sum = fma(-x * x / (n * (n - 1)), sum, 1);
    return sum;
}

/* Rows of a cosine [1, half] and of the sines for the two halves, [2, half]. */
struct waves {
    struct rcc_node *cos, *sin;
};

struct rotation {
    double theta;
    int64_t half, length;
};

static struct waves make_tables(const struct call *call, const struct rotation *r)
{
    struct rcc_elaborator *e = call->e;
    if (!rcc_spend(e, call->loc, 3 * r->length * r->half / ELEMENTS_PER_STEP))
        return (struct waves){0};
    float *cosines = RCC_NEW_ARRAY(&e->ctx->arena, float, r->length * r->half);
    float *sines = RCC_NEW_ARRAY(&e->ctx->arena, float, 2 * r->length * r->half);
    double ratio = inverse_root(r->theta, r->half), frequency = 1;
    for (int64_t i = 0; i < r->half; i++) {
        for (int64_t position = 0; position < r->length; position++) {
            /* Models are trained with the angle rounded to fp32. */
            float angle = (float)position * (float)frequency;
            double x = remainder(angle, 2 * M_PI);
            float sine = (float)(x * wave_series(x, 1));
            cosines[position * r->half + i] = (float)wave_series(x, 0);
            sines[2 * position * r->half + i] = -sine;
            sines[(2 * position + 1) * r->half + i] = sine;
        }
        frequency *= ratio;
    }
    struct waves tables;
    tables.cos = add_table(call, rcc_unique_name(e, "rotary.cos"),
                           &(struct rcc_tensor){RCC_F32, {3, {r->length, 1, r->half}}, cosines});
    tables.sin = add_table(call, rcc_unique_name(e, "rotary.sin"),
                           &(struct rcc_tensor){RCC_F32, {3, {r->length, 2, r->half}}, sines});
    return tables;
}

/* `b` is NULL for an op of one operand. A missing operand gives NULL. */
static struct rcc_node *add(const struct call *call, enum rcc_op op, struct rcc_node *a, struct rcc_node *b,
                            struct rcc_attrs attrs)
{
    struct rcc_elaborator *e = call->e;
    return rcc_graph_add(e->ctx, e->graph, op, rcc_inner_name(e), call->loc, (struct rcc_node *[]){a, b},
                         rcc_ops[op].min_inputs, &attrs);
}

/* Every layer of a model shares the tables, and the rows picked from them. */
static struct waves waves_of(const struct call *call, struct rotation r, struct rcc_node *positions)
{
    struct rcc_elaborator *e = call->e;
    const char *key = rcc_format(&e->ctx->arena, "%a %" PRId64 " %" PRId64 " %p", r.theta, r.half, r.length,
                                 (void *)positions);
    const struct waves *known = rcc_map_get(&e->tables, key, strlen(key));
    if (known)
        return *known;
    struct waves waves = positions ? waves_of(call, r, NULL) : make_tables(call, &r);
    if (positions) {
        waves.cos = add(call, RCC_OP_GATHER, waves.cos, positions, (struct rcc_attrs){0});
        waves.sin = add(call, RCC_OP_GATHER, waves.sin, positions, (struct rcc_attrs){0});
    }
    rcc_map_put(&e->ctx->arena, &e->tables, key, strlen(key),
                rcc_copy(&e->ctx->arena, &waves, 1, sizeof waves));
    return waves;
}

static struct rcc_node *as_type(const struct call *call, struct rcc_node *x, enum rcc_dtype dtype)
{
    return x && x->dtype != dtype ? add(call, RCC_OP_CAST, x, NULL, (struct rcc_attrs){.dtype = dtype}) : x;
}

/* With the halves on an axis of their own, swapping them is a view, and the rest is one elementwise pass. */
static struct rcc_node *rotate(const struct call *call, struct rcc_node *x, struct waves waves)
{
    struct rcc_elaborator *e = call->e;
    const struct rcc_attrs none = {0};
    int last = x->shape.rank - 1;
    struct rcc_attrs split = {.shape = x->shape};
    split.shape.dims[split.shape.rank++] = x->shape.dims[last] / 2;
    split.shape.dims[last] = 2;
    struct rcc_node *halves = add(call, RCC_OP_RESHAPE, x, NULL, split);
    struct rcc_node *swapped =
        add(call, RCC_OP_SLICE, halves, NULL,
            (struct rcc_attrs){.axis = last, .start = RCC_SLICE_OPEN, .end = RCC_SLICE_OPEN, .step = -1});
    struct rcc_node *along = add(call, RCC_OP_MUL, as_type(call, halves, RCC_F32), waves.cos, none);
    struct rcc_node *across = add(call, RCC_OP_MUL, as_type(call, swapped, RCC_F32), waves.sin, none);
    struct rcc_node *sum = as_type(call, add(call, RCC_OP_ADD, along, across, none), x->dtype);
    return rcc_graph_add(e->ctx, e->graph, RCC_OP_RESHAPE, call->name ? call->name : rcc_inner_name(e),
                         call->loc, &sum, 1, &(struct rcc_attrs){.shape = x->shape});
}

static bool check_rotary(const struct call *call, const struct rcc_node *x, const struct rcc_node *positions)
{
    struct rcc_ctx *ctx = call->e->ctx;
    int rank = x->shape.rank;
    if (!rcc_dtypes[x->dtype].is_float || rank < 2 || rank == RCC_MAX_RANK || x->shape.dims[rank - 1] % 2 ||
        x->shape.dims[rank - 1] > MAX_TABLE_ELEMENTS)
        return rcc_error(
            ctx, call->loc,
            "rotary takes floats [.., tokens, width] of an even width and up to %d axes, but '%s' is %s",
            RCC_MAX_RANK - 1, x->name, rcc_type_text(x->dtype, &x->shape).text);
    struct rcc_shape tokens = {1, {x->shape.dims[rank - 2]}};
    if ((positions->dtype != RCC_I32 && positions->dtype != RCC_I64) ||
        !rcc_shape_equal(&positions->shape, &tokens))
        return rcc_error(ctx, call->loc, "rotary needs a position for each token, %s, but '%s' is %s",
                         rcc_type_text(RCC_I32, &tokens).text, positions->name,
                         rcc_type_text(positions->dtype, &positions->shape).text);
    return true;
}

static bool theta_argument(const struct call *call, double *out_theta)
{
    const struct rcc_expr *expr = call->arguments[3];
    *out_theta = 10000;
    if (!expr)
        return true;
    struct rcc_value value = rcc_evaluate(call->e, expr, NULL);
    if (value.kind == RCC_VALUE_FAILED)
        return false;
    *out_theta =
        !value.node && rcc_literal_is_number(&value.literal) ? rcc_literal_real(&value.literal) : NAN;
    return (isfinite(*out_theta) && *out_theta >= 1) ||
           rcc_error(call->e->ctx, expr->loc, "theta must be a finite number of at least 1");
}

static struct rcc_value rotary(const struct call *call)
{
    struct rcc_node *x = tensor_argument(call, 0), *positions = tensor_argument(call, 1);
    struct rotation rotation;
    if (!theta_argument(call, &rotation.theta) || !x || !positions || !check_rotary(call, x, positions))
        return FAILED;
    rotation.half = x->shape.dims[x->shape.rank - 1] / 2;
    rcc_make_exact(call->e->graph, rcc_axis_dims(x, x->shape.rank - 1), "it is the width of a rotary");
    struct rcc_length rows;
    if (!length_argument(call, 2, MAX_TABLE_ELEMENTS / (2 * rotation.half), &rows))
        return FAILED;
    rcc_require_room(call->e->graph, rows, "a rotary");
    rotation.length = rows.size;
    return rcc_tensor_value(rotate(call, x, waves_of(call, rotation, positions)));
}

bool rcc_call_builtin(struct rcc_elaborator *e, const struct rcc_expr *call, const char *name,
                      struct rcc_value *out_value)
{
    static const struct {
        const char *name, *usage, *parameters[MAX_ARGUMENTS];
        size_t count, required;
        struct rcc_value (*evaluate)(const struct call *);
    } builtins[] = {
        {"range", "n", {"n"}, 1, 1, range},
        {"size", "x, axis", {"x", "axis"}, 2, 2, size},
        {"rotary",
         "x, positions, length=N, theta=10000",
         {"x", "positions", "length", "theta"},
         4,
         3,
         rotary},
    };
    for (size_t i = 0; i < RCC_COUNT(builtins); i++) {
        if (strcasecmp(call->text, builtins[i].name) != 0)
            continue;
        struct call matched = {.e = e, .loc = call->loc, .name = name};
        *out_value = FAILED;
        if (rcc_match_arguments(call, builtins[i].parameters, builtins[i].count, builtins[i].required,
                                matched.arguments))
            *out_value = builtins[i].evaluate(&matched);
        else
            rcc_error(e->ctx, call->loc, "expected %s(%s)", builtins[i].name, builtins[i].usage);
        return true;
    }
    return false;
}
