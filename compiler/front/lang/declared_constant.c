/* The constants that a graph file spells out or points to. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "compiler/front/lang/elaborate.h"
#include "ir/base/file.h"
#include "ir/base/hash.h"

static bool store_number(struct rcc_ctx *ctx, const struct rcc_literal *number, enum rcc_dtype dtype,
                         void *array, int64_t index)
{
    const struct rcc_dtype_info *type = &rcc_dtypes[dtype];
    double real = rcc_literal_real(number);
    if (type->is_float) {
        rcc_store_real(dtype, array, index, real);
        if (!isfinite(real) || isfinite(rcc_load_real(dtype, array, index)))
            return true;
        rcc_error(ctx, number->loc, "%s cannot hold %.15g", type->name, real);
        return rcc_hint(ctx, "%s ends at %s; if infinity is meant, as in a mask, write %sinf", type->name,
                        dtype == RCC_F16 ? "65504" : "about 3.4e38", real < 0 ? "-" : "");
    }
    int64_t whole = real != 0;
    if ((number->kind == RCC_LITERAL_BOOL || rcc_literal_whole(number, &whole)) && whole >= type->min &&
        whole <= type->max) {
        rcc_store_integer(dtype, array, index, whole);
        return true;
    }
    rcc_error(ctx, number->loc, "%s cannot hold %.15g", type->name, real);
    return rcc_hint(ctx,
                    "it holds the integers from %" PRId64 " to %" PRId64
                    "; for other numbers, declare or cast the tensor to another type",
                    type->min, type->max);
}

struct rcc_constant *rcc_number_constant(struct rcc_ctx *ctx, const struct rcc_literal *number,
                                         enum rcc_dtype dtype)
{
    struct rcc_tensor scalar = {.dtype = dtype,
                                .data = rcc_alloc(&ctx->arena, 1, (size_t)rcc_dtypes[dtype].size)};
    if (!store_number(ctx, number, dtype, scalar.data, 0))
        return NULL;
    if (rcc_literal_real(number) != 0 && rcc_load_real(dtype, scalar.data, 0) == 0) {
        rcc_warning(ctx, number->loc, "%g is too small for %s, and becomes 0", rcc_literal_real(number),
                    rcc_dtypes[dtype].name);
        rcc_hint(ctx, "use a larger number, or cast the other operand to a wider type");
    }
    return rcc_constant_of_tensor(&ctx->arena, &scalar);
}

static bool check_nesting(struct rcc_elaborator *e, const struct rcc_expr *expr,
                          const struct rcc_tensor *tensor, int axis)
{
    const char *name = e->statement->name->text;
    bool is_list = expr->kind == RCC_EXPR_LIST;
    if (axis == tensor->shape.rank)
        return !is_list || rcc_error(e->ctx, expr->loc, "'%s' is %s, so a number belongs here, not a list",
                                     name, rcc_type_text(tensor->dtype, &tensor->shape).text);
    if (!is_list || (int64_t)rcc_expr_count(expr) != tensor->shape.dims[axis])
        return rcc_error(e->ctx, expr->loc, "'%s' is %s, so a list of %" PRId64 " belongs here, not %s", name,
                         rcc_type_text(tensor->dtype, &tensor->shape).text, tensor->shape.dims[axis],
                         is_list ? rcc_format(&e->ctx->arena, "one of %zu", rcc_expr_count(expr))
                                 : "a single value");
    for (const struct rcc_expr *item = expr->first; item; item = item->next)
        if (!check_nesting(e, item, tensor, axis + 1))
            return false;
    return true;
}

static bool fill(struct rcc_elaborator *e, const struct rcc_expr *expr, const struct rcc_tensor *tensor,
                 int64_t *next, double *largest)
{
    if (expr->kind == RCC_EXPR_LIST) {
        for (const struct rcc_expr *item = expr->first; item; item = item->next)
            if (!fill(e, item, tensor, next, largest))
                return false;
        return true;
    }
    struct rcc_value value = rcc_evaluate(e, expr, NULL);
    if (value.kind == RCC_VALUE_FAILED)
        return false;
    if (value.node || value.literal.kind == RCC_LITERAL_WORD || value.literal.kind == RCC_LITERAL_LIST)
        return rcc_error(e->ctx, expr->loc, "the values of a weight are numbers, but this is %s",
                         rcc_describe(&value));
    *largest = fmax(*largest, fabs(rcc_literal_real(&value.literal)));
    return store_number(e->ctx, &value.literal, tensor->dtype, tensor->data, (*next)++);
}

/* The values are nested as the shape is, or in one flat list. */
static struct rcc_constant *listed_weight(struct rcc_elaborator *e, const struct rcc_expr *values,
                                          enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    int64_t elements = rcc_shape_elements(shape), next = 0;
    struct rcc_tensor tensor = {.dtype = dtype, .shape = *shape},
                      flat = {.dtype = dtype, .shape = {1, {elements}}};
    bool is_flat = values->kind == RCC_EXPR_LIST && values->first && values->first->kind != RCC_EXPR_LIST;
    if (is_flat && (int64_t)rcc_expr_count(values) != elements) {
        rcc_error(e->ctx, values->loc, "'%s' is %s, which has %" PRId64 " values, but this list has %zu",
                  e->statement->name->text, rcc_type_text(dtype, shape).text, elements,
                  rcc_expr_count(values));
        return NULL;
    }
    if (!check_nesting(e, values, is_flat ? &flat : &tensor, 0)) {
        if (values->kind != RCC_EXPR_LIST)
            rcc_hint(e->ctx, "a weight is a list of numbers, file(\"w.npy\") or random(seed, scale)");
        return NULL;
    }
    tensor.data = rcc_alloc(&e->ctx->arena, (size_t)elements, (size_t)rcc_dtypes[dtype].size);
    double largest = 0;
    if (!fill(e, values, &tensor, &next, &largest))
        return NULL;
    if (rcc_dtypes[dtype].is_float)
        rcc_warn_if_largest_vanishes(e->ctx, values->loc, rcc_format(&e->ctx->arena, "weight '%s'", e->name),
                                     largest, dtype);
    return rcc_constant_of_tensor(&e->ctx->arena, &tensor);
}

/* Finds the one or two arguments of file() or random(). */
static bool match_arguments(struct rcc_ctx *ctx, const struct rcc_expr *call, const char *const names[2],
                            const struct rcc_expr *out_arguments[2])
{
    if (rcc_match_arguments(call, names, 2, 1, out_arguments))
        return true;
    rcc_error(ctx, call->loc, "expected %s(%s) or %s(%s, %s)", call->text, names[0], call->text, names[0],
              names[1]);
    return false;
}

static const char *evaluate_string(struct rcc_elaborator *e, const struct rcc_expr *expr, bool is_path)
{
    struct rcc_value value = rcc_evaluate(e, expr, NULL);
    if (value.kind == RCC_VALUE_LITERAL && value.literal.kind == RCC_LITERAL_WORD)
        return is_path && !value.from_outside
                   ? rcc_path_beside(&e->ctx->arena, e->ast->source->path, value.literal.word)
                   : value.literal.word;
    if (value.kind != RCC_VALUE_FAILED)
        rcc_error(e->ctx, expr->loc, "expected a string, not %s", rcc_describe(&value));
    else if (expr->kind == RCC_EXPR_NAME && e->ctx->diagnostics.count &&
             e->ctx->diagnostics.items[e->ctx->diagnostics.count - 1].loc.offset == expr->loc.offset)
        rcc_hint(e->ctx, "a path or a key goes in quotes: \"%s\"", expr->text);
    return NULL;
}

static struct rcc_constant *file_weight(struct rcc_elaborator *e, const struct rcc_expr *call,
                                        enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    const struct rcc_expr *arguments[2] = {0};
    if (!match_arguments(e->ctx, call, (const char *const[]){"path", "key"}, arguments))
        return NULL;
    const char *path = evaluate_string(e, arguments[0], true),
               *key = arguments[1] ? evaluate_string(e, arguments[1], false) : NULL;
    if (!path || (arguments[1] && !key))
        return NULL;
    return rcc_load_weight(e->ctx, &e->files, arguments[0]->loc, e->name, path, key, dtype, shape);
}

/* A string is hashed, so that a weight's key can be its seed. */
static bool evaluate_seed(struct rcc_elaborator *e, const struct rcc_expr *expr, int64_t *out_seed)
{
    struct rcc_value seed = rcc_evaluate(e, expr, NULL);
    if (seed.kind == RCC_VALUE_FAILED)
        return false;
    if (seed.node || seed.literal.kind != RCC_LITERAL_WORD)
        return (!seed.node && rcc_literal_whole(&seed.literal, out_seed)) ||
               rcc_error(e->ctx, expr->loc, "a seed must be an integer or a string");
    *out_seed = (int64_t)(rcc_hash(seed.literal.word, strlen(seed.literal.word)) >> 1);
    return true;
}

static bool evaluate_scale(struct rcc_elaborator *e, const struct rcc_expr *expr, enum rcc_dtype dtype,
                           double *out_scale)
{
    const struct rcc_dtype_info *type = &rcc_dtypes[dtype];
    struct rcc_value scale = rcc_evaluate(e, expr, NULL);
    if (scale.kind == RCC_VALUE_FAILED)
        return false;
    *out_scale =
        !scale.node && rcc_literal_is_number(&scale.literal) ? rcc_literal_real(&scale.literal) : NAN;
    if (!isfinite(*out_scale) || *out_scale < 0)
        return rcc_error(e->ctx, expr->loc, "a scale must be a finite number, and not negative");
    if (type->is_float && isinf(rcc_round_to(dtype, *out_scale)))
        return rcc_error(e->ctx, expr->loc, "%s cannot hold values up to %g", type->name, *out_scale);
    if (*out_scale > 0 && (type->is_float ? rcc_round_to(dtype, *out_scale) == 0 : *out_scale < 1)) {
        rcc_warning(e->ctx, expr->loc, "a scale of %g is too small for %s, so every value is 0", *out_scale,
                    type->name);
        rcc_hint(e->ctx, "the values lie from -scale to scale");
    }
    return true;
}

static struct rcc_constant *random_weight(struct rcc_elaborator *e, const struct rcc_expr *call,
                                          enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    const struct rcc_expr *arguments[2] = {0};
    int64_t seed;
    if (!match_arguments(e->ctx, call, (const char *const[]){"seed", "scale"}, arguments) ||
        !evaluate_seed(e, arguments[0], &seed))
        return NULL;
    struct rcc_constant constant = {.kind = RCC_CONSTANT_RANDOM,
                                    .dtype = dtype,
                                    .stored_dtype = dtype,
                                    .shape = *shape,
                                    .seed = (uint64_t)seed,
                                    .scale = 1};
    if (arguments[1] && !evaluate_scale(e, arguments[1], dtype, &constant.scale))
        return NULL;
    return rcc_copy(&e->ctx->arena, &constant, 1, sizeof constant);
}

struct rcc_constant *rcc_weight_constant(struct rcc_elaborator *e, const struct rcc_expr *source,
                                         enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    if (source->kind == RCC_EXPR_CALL && !strcasecmp(source->text, "file"))
        return file_weight(e, source, dtype, shape);
    if (source->kind == RCC_EXPR_CALL && !strcasecmp(source->text, "random"))
        return random_weight(e, source, dtype, shape);
    return listed_weight(e, source, dtype, shape);
}
