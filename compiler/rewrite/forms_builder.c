#include "compiler/rewrite/forms_builder.h"

#include "ir/base/inner_ctx.h"

struct rcc_node *rcc_form_node(struct rcc_former *f, enum rcc_op op, struct rcc_node *const *inputs,
                               int count, const struct rcc_attrs *attrs)
{
    if (f->trial)
        return rcc_graph_add(f->trial_ctx, f->trial, op, "trial", RCC_NOWHERE, inputs, count, attrs);
    struct rcc_node *node = rcc_rewrite_add(f->r, f->r->node, op, inputs, count, attrs);
    f->macs += node ? rcc_macs_of(node) : 0;
    return node;
}

struct rcc_node *rcc_form_constant(struct rcc_former *f, const struct rcc_constant *constant)
{
    return f->trial ? rcc_graph_add_constant(f->trial_ctx, f->trial, "trial", RCC_NOWHERE, constant)
                    : rcc_rewrite_constant(f->r, f->r->node, constant);
}

struct rcc_node *rcc_form_stand_in(struct rcc_former *f, enum rcc_dtype dtype, struct rcc_shape shape)
{
    struct rcc_constant any = {.kind = RCC_CONSTANT_RANDOM, .dtype = dtype, .shape = shape};
    return rcc_form_constant(f, rcc_copy(&f->trial_ctx->arena, &any, 1, sizeof any));
}

struct rcc_node *rcc_form_filled(struct rcc_former *f, enum rcc_dtype dtype, struct rcc_shape shape,
                                 double value)
{
    if (f->trial)
        return rcc_form_stand_in(f, dtype, shape);
    struct rcc_node *scalar = rcc_form_constant(f, rcc_constant_scalar(&f->r->ctx->arena, dtype, value));
    return rcc_form_node(f, RCC_OP_EXPAND, &scalar, 1, &(struct rcc_attrs){.shape = shape});
}

struct rcc_node *rcc_form_binary(struct rcc_former *f, enum rcc_op op, struct rcc_node *a, struct rcc_node *b)
{
    return rcc_form_node(f, op, (struct rcc_node *[]){a, b}, 2, NULL);
}

struct rcc_node *rcc_form_cast(struct rcc_former *f, struct rcc_node *x, enum rcc_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return x;
    return rcc_form_node(f, RCC_OP_CAST, &x, 1, &(struct rcc_attrs){.dtype = dtype});
}

struct rcc_node *rcc_form_reshape(struct rcc_former *f, struct rcc_node *x, struct rcc_shape shape)
{
    if (!x || rcc_shape_equal(&x->shape, &shape))
        return x;
    return rcc_form_node(f, RCC_OP_RESHAPE, &x, 1, &(struct rcc_attrs){.shape = shape});
}

struct rcc_node *rcc_form_transpose(struct rcc_former *f, struct rcc_node *x, const int *perm)
{
    struct rcc_attrs attrs = {0};
    bool moves = false;
    for (int d = 0; x && d < x->shape.rank; d++) {
        attrs.perm[d] = perm[d];
        moves |= perm[d] != d;
    }
    return moves ? rcc_form_node(f, RCC_OP_TRANSPOSE, &x, 1, &attrs) : x;
}

struct rcc_node *rcc_form_slice(struct rcc_former *f, struct rcc_node *x, int axis, struct rcc_range range,
                                int64_t step)
{
    if (!x || range.count == x->shape.dims[axis])
        return x;
    struct rcc_attrs attrs = {
        .axis = axis, .start = range.first, .end = range.first + (range.count - 1) * step + 1, .step = step};
    return rcc_form_node(f, RCC_OP_SLICE, &x, 1, &attrs);
}

struct rcc_node *rcc_form_concat(struct rcc_former *f, struct rcc_node **parts, int64_t count, int axis)
{
    if (count == 1)
        return parts[0];
    if (count <= rcc_ops[RCC_OP_CONCAT].max_inputs)
        return rcc_form_node(f, RCC_OP_CONCAT, parts, (int)count, &(struct rcc_attrs){.axis = axis});
    struct rcc_node *halves[2];
    halves[0] = rcc_form_concat(f, parts, count / 2, axis);
    halves[1] = rcc_form_concat(f, parts + count / 2, count - count / 2, axis);
    return rcc_form_concat(f, halves, 2, axis);
}

static struct rcc_node *zeros_beside(struct rcc_former *f, const struct rcc_node *x, int axis, int64_t count)
{
    struct rcc_shape shape = x->shape;
    shape.dims[axis] = count;
    return rcc_form_filled(f, x->dtype, shape, (double)f->zero);
}

struct rcc_node *rcc_form_padded(struct rcc_former *f, struct rcc_node *x, int axis, struct rcc_range range)
{
    if (!x)
        return NULL;
    /* A line of x is taken even if none is read, so that its layers still count as the graph's work. */
    int64_t before = -range.first, inside = rcc_min(rcc_max(range.count - before, 1), x->shape.dims[axis]);
    int64_t after = range.count - before - inside, count = 0;
    struct rcc_node *parts[3] = {0};
    if (before)
        parts[count++] = zeros_beside(f, x, axis, before);
    parts[count++] = rcc_form_slice(f, x, axis, (struct rcc_range){0, inside}, 1);
    if (after > 0)
        parts[count++] = zeros_beside(f, x, axis, after);
    return rcc_form_slice(f, rcc_form_concat(f, parts, count, axis), axis, (struct rcc_range){0, range.count},
                          1);
}

struct rcc_node *rcc_form_biased(struct rcc_former *f, struct rcc_node *x, struct rcc_node *bias, int axis,
                                 enum rcc_dtype dtype)
{
    if (x && bias) {
        struct rcc_shape along = {x->shape.rank - axis, {bias->shape.dims[0], 1, 1, 1}};
        enum rcc_dtype sum = x->dtype == bias->dtype ? x->dtype : RCC_F32;
        x = rcc_form_cast(f, x, sum);
        x = rcc_form_binary(f, RCC_OP_ADD, x, rcc_form_reshape(f, rcc_form_cast(f, bias, sum), along));
    }
    return rcc_form_cast(f, x, dtype);
}

/* Moves `at` on in row-major order. */
static void advance(const struct rcc_shape *shape, int64_t *at)
{
    for (int d = shape->rank - 1; d >= 0 && ++at[d] == shape->dims[d]; d--)
        at[d] = 0;
}

static struct rcc_node *picked_now(struct rcc_former *f, const struct rcc_constant *old,
                                   const struct rcc_constant *zeros, struct rcc_shape shape,
                                   rcc_picker *picker, const void *state)
{
    struct rcc_arena *arena = &f->r->ctx->arena;
    int64_t size = rcc_dtypes[old->dtype].size, count = rcc_shape_elements(&shape);
    int64_t at[RCC_MAX_RANK] = {0}, least = INT64_MAX, most = -1;
    for (int64_t i = 0; i < count; i++, advance(&shape, at)) {
        int64_t place = picker(state, at);
        least = place < 0 ? least : rcc_min(least, place);
        most = rcc_max(most, place);
    }
    char *values = rcc_alloc(arena, (size_t)count, (size_t)size);
    for (int64_t n = 0, each = count / shape.dims[0]; zeros && n < shape.dims[0]; n++) {
        int64_t zero;
        rcc_constant_read_integers(zeros, n, 1, 1, &zero);
        memset(values + n * each, (int)zero, (size_t)each);
    }
    if (most >= 0) {
        struct rcc_arena *scratch = &rcc_new_inner_ctx(arena)->arena;
        char *span = rcc_alloc(scratch, (size_t)(most - least + 1), (size_t)size);
        rcc_constant_read_as(old, least, 1, most - least + 1, old->dtype, span);
        for (int64_t i = 0; i < count; i++, advance(&shape, at)) {
            int64_t place = picker(state, at);
            if (place >= 0)
                memcpy(values + i * size, span + (place - least) * size, (size_t)size);
        }
        rcc_arena_free(scratch);
    }
    return rcc_form_constant(f,
                             rcc_constant_of_tensor(arena, &(struct rcc_tensor){old->dtype, shape, values}));
}

static struct rcc_node *picked_at_run_time(struct rcc_former *f, struct rcc_node *old, struct rcc_shape shape,
                                           rcc_picker *picker, const void *state)
{
    struct rcc_arena *arena = &f->r->ctx->arena;
    int64_t at[RCC_MAX_RANK] = {0}, count = rcc_shape_elements(&shape),
            zero = rcc_shape_elements(&old->shape);
    int32_t *places = RCC_NEW_ARRAY(arena, int32_t, count);
    for (int64_t i = 0; i < count; i++, advance(&shape, at)) {
        int64_t place = picker(state, at);
        places[i] = (int32_t)(place < 0 ? zero : place);
    }
    struct rcc_node *operands[2];
    operands[0] = rcc_form_padded(f, rcc_form_reshape(f, old, (struct rcc_shape){1, {zero}}), 0,
                                  (struct rcc_range){0, zero + 1});
    operands[1] =
        rcc_form_constant(f, rcc_constant_of_tensor(arena, &(struct rcc_tensor){RCC_I32, shape, places}));
    return rcc_form_node(f, RCC_OP_GATHER, operands, 2, &(struct rcc_attrs){.axis = 0});
}

static struct rcc_node *picked(struct rcc_former *f, struct rcc_node *old, const struct rcc_node *zeros,
                               struct rcc_shape shape, rcc_picker *picker, const void *state)
{
    if (!old)
        return NULL;
    if (f->trial)
        return rcc_form_stand_in(f, old->dtype, shape);
    if (!rcc_check_shape(f->r->ctx, old->loc, old->name, &shape))
        return NULL;
    return old->constant ? picked_now(f, old->constant, zeros ? zeros->constant : NULL, shape, picker, state)
                         : picked_at_run_time(f, old, shape, picker, state);
}

struct rcc_node *rcc_form_picked(struct rcc_former *f, struct rcc_node *old, struct rcc_shape shape,
                                 rcc_picker *picker, const void *state)
{
    return picked(f, old, NULL, shape, picker, state);
}

struct rcc_node *rcc_form_filters(struct rcc_former *f, const struct rcc_conv_layer *layer,
                                  struct rcc_shape shape, rcc_picker *picker, const void *state)
{
    return picked(f, layer->weights, layer->weight_zeros, shape, picker, state);
}

struct part {
    const struct rcc_shape *whole;
    int axis;
    int64_t first;
};

static int64_t pick_part(const void *state, const int64_t *at)
{
    const struct part *part = state;
    int64_t place = 0;
    for (int d = 0; d < part->whole->rank; d++)
        place = place * part->whole->dims[d] + at[d] + (d == part->axis ? part->first : 0);
    return place;
}

struct rcc_node *rcc_form_part(struct rcc_former *f, struct rcc_node *old, int axis, struct rcc_range range)
{
    if (!old || range.count == old->shape.dims[axis])
        return old;
    struct rcc_shape shape = old->shape;
    shape.dims[axis] = range.count;
    return rcc_form_picked(f, old, shape, pick_part, &(struct part){&old->shape, axis, range.first});
}
