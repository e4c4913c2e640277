#include "compiler/buckets/masks.h"

#include <inttypes.h>
#include <string.h>

unsigned rcc_axes_with_filler(const struct rcc_node *old)
{
    unsigned axes = 0;
    for (int axis = 0; axis < old->shape.rank; axis++)
        axes |= (unsigned)rcc_has_filler(old, axis) << axis;
    return axes;
}

struct rcc_node *rcc_masker_op(struct rcc_masker *m, enum rcc_op op, struct rcc_node *a, struct rcc_node *b)
{
    return rcc_rewrite_add(m->r, m->r->node, op, (struct rcc_node *[]){a, b}, rcc_ops[op].min_inputs, NULL);
}

struct rcc_node *rcc_masker_number(struct rcc_masker *m, enum rcc_dtype dtype, double value)
{
    return rcc_rewrite_constant(m->r, m->r->node, rcc_constant_scalar(&m->r->ctx->arena, dtype, value));
}

struct rcc_node *rcc_masker_select(struct rcc_masker *m, struct rcc_node *mask, struct rcc_node *value,
                                   double fill)
{
    if (!value)
        return NULL;
    struct rcc_node *operands[] = {mask, value, rcc_masker_number(m, value->dtype, fill)};
    return rcc_rewrite_add(m->r, m->r->node, RCC_OP_WHERE, operands, 3, NULL);
}

static struct rcc_node *recalled(const struct rcc_masker *m, const char *key)
{
    return rcc_map_get(&m->made, key, strlen(key));
}

static struct rcc_node *kept(struct rcc_masker *m, const char *key, struct rcc_node *node)
{
    if (node)
        rcc_map_put(m->r->scratch, &m->made, key, strlen(key), node);
    return node;
}

struct rcc_node *rcc_length_node(struct rcc_masker *m, struct rcc_length length)
{
    struct rcc_rewrite *r = m->r;
    const char *key = rcc_length_text(r->scratch, length);
    if (recalled(m, key))
        return recalled(m, key);
    const char *name = rcc_format(&r->ctx->arena, "%s (for %s)", key, r->node->name);
    return kept(m, key, rcc_add_length(&(struct rcc_builder){r->ctx, r->to, name, r->node->loc}, length));
}

struct rcc_node *rcc_computed_length(struct rcc_masker *m, const struct rcc_length_formula *formula,
                                     struct rcc_node *(*value_of)(struct rcc_rewrite *r, size_t dim))
{
    static const enum rcc_op ops[] = {[RCC_LENGTH_ADD] = RCC_OP_ADD,
                                      [RCC_LENGTH_MUL] = RCC_OP_MUL,
                                      [RCC_LENGTH_DIV] = RCC_OP_DIV,
                                      [RCC_LENGTH_MIN] = RCC_OP_MIN,
                                      [RCC_LENGTH_MAX] = RCC_OP_MAX};
    struct rcc_node *stack[RCC_LENGTH_STACK] = {0};
    for (size_t i = 0, depth = 0; i < formula->step_count; i++) {
        struct rcc_length_step step = formula->steps[i];
        if (step.op == RCC_LENGTH_NUMBER) {
            stack[depth++] = rcc_masker_number(m, RCC_I64, step.operand);
        } else if (step.op == RCC_LENGTH_DIMENSION) {
            stack[depth++] = value_of(m->r, (size_t)step.operand);
        } else if (depth >= 2) {
            struct rcc_node *b = stack[--depth], *a = stack[depth - 1];
            if (step.op == RCC_LENGTH_DIV) /* it rounds down, and the graph's truncates */
                a = rcc_masker_op(m, RCC_OP_SUB, a, rcc_masker_op(m, RCC_OP_MOD, a, b));
            stack[depth - 1] = rcc_masker_op(m, ops[step.op], a, b);
        }
    }
    return stack[0];
}

static struct rcc_shape along_one_axis(int64_t count, int later_axes)
{
    struct rcc_shape shape = {later_axes + 1, {count}};
    for (int axis = 1; axis <= later_axes; axis++)
        shape.dims[axis] = 1;
    return shape;
}

/* The digit of each place that counts to `base`, and moves on every `step` places. */
static struct rcc_node *digits(struct rcc_masker *m, struct rcc_shape shape, int64_t step, int64_t base)
{
    struct rcc_arena *arena = &m->r->ctx->arena;
    int64_t *values = RCC_NEW_ARRAY(arena, int64_t, shape.dims[0]);
    for (int64_t i = 0; i < shape.dims[0]; i++)
        values[i] = i / step % base;
    return rcc_rewrite_constant(m->r, m->r->node,
                                rcc_constant_of_tensor(arena, &(struct rcc_tensor){RCC_I64, shape, values}));
}

struct rcc_node *rcc_places(struct rcc_masker *m, int64_t count, int later_axes)
{
    return digits(m, along_one_axis(count, later_axes), 1, count);
}

static struct rcc_node *both(struct rcc_masker *m, struct rcc_node *mask_or_null, struct rcc_node *other)
{
    return mask_or_null ? rcc_masker_op(m, RCC_OP_AND, mask_or_null, other) : other;
}

static const char *axis_key(struct rcc_arena *arena, struct rcc_axis_form axis)
{
    const char *key = "";
    for (int i = 0; i < axis.count; i++)
        key = rcc_format(arena, "%s<%s of %" PRId64 ">", key, rcc_length_text(arena, axis.factors[i]),
                         axis.factors[i].size);
    return key;
}

static struct rcc_node *mask_of_axis(struct rcc_masker *m, const struct rcc_node *old, int axis)
{
    struct rcc_axis_form own = rcc_axis_of(old, axis);
    const char *key = axis_key(m->r->scratch, own);
    int64_t size = old->shape.dims[axis];
    struct rcc_node *mask = recalled(m, key);
    bool is_new = !mask;
    for (int64_t i = own.count, step = 1; is_new && i-- > 0; step *= own.factors[i].size) {
        if (!own.factors[i].formula)
            continue;
        struct rcc_node *length = rcc_length_node(m, own.factors[i]);
        mask = both(m, mask,
                    rcc_masker_op(m, RCC_OP_LESS,
                                  digits(m, along_one_axis(size, 0), step, own.factors[i].size), length));
    }
    kept(m, key, mask);
    struct rcc_attrs attrs = {.shape = along_one_axis(size, old->shape.rank - 1 - axis)};
    return attrs.shape.rank == 1 ? mask : rcc_rewrite_add(m->r, m->r->node, RCC_OP_RESHAPE, &mask, 1, &attrs);
}

struct rcc_node *rcc_real_places(struct rcc_masker *m, const struct rcc_node *old, unsigned axes)
{
    axes &= rcc_axes_with_filler(old);
    const char *key = "mask";
    for (int axis = 0; axis < old->shape.rank; axis++)
        if (axes >> axis & 1)
            key = rcc_format(m->r->scratch, "%s %d%s", key, old->shape.rank - axis,
                             axis_key(m->r->scratch, rcc_axis_of(old, axis)));
    if (recalled(m, key))
        return recalled(m, key);
    struct rcc_node *mask = NULL;
    for (int axis = 0; axis < old->shape.rank; axis++)
        if (axes >> axis & 1)
            mask = both(m, mask, mask_of_axis(m, old, axis));
    return kept(m, key, mask);
}

struct rcc_node *rcc_filled(struct rcc_masker *m, struct rcc_node *value, const struct rcc_node *old,
                            unsigned axes, double fill)
{
    return axes & rcc_axes_with_filler(old) ? rcc_masker_select(m, rcc_real_places(m, old, axes), value, fill)
                                            : value;
}
