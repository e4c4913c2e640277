/* A resize, one axis at a time, as weighted sums of gathered lines. */
#include "compiler/rewrite/forms_builder.h"
#include "ir/graph/resample.h"
#include "ir/schedule/task.h"

struct resampling {
    const struct rcc_resampled_line *lines;
    int64_t count, terms;
    int axis; /* of the value that is being built */
};

static struct rcc_node *gather_term(struct rcc_former *f, struct rcc_node *x, const struct resampling *r,
                                    int64_t term)
{
    struct rcc_arena *arena = &f->r->ctx->arena;
    int32_t *sources = RCC_NEW_ARRAY(arena, int32_t, r->count);
    bool is_identity = r->count == x->shape.dims[r->axis];
    for (int64_t i = 0; i < r->count; i++) {
        sources[i] = (int32_t)(r->lines[i].lines.first + rcc_min(term, r->lines[i].lines.count - 1));
        is_identity &= sources[i] == i;
    }
    if (is_identity)
        return x;
    struct rcc_tensor tensor = {RCC_I32, {1, {r->count}}, sources};
    struct rcc_node *operands[] = {x, rcc_form_constant(f, rcc_constant_of_tensor(arena, &tensor))};
    return rcc_form_node(f, RCC_OP_GATHER, operands, 2, &(struct rcc_attrs){.axis = r->axis});
}

/* Where a line has fewer terms than others, its last is shared out: a weight of 0 would make NaN of infinity.
 */
static struct rcc_node *weights_of_term(struct rcc_former *f, const struct resampling *r, int64_t term)
{
    struct rcc_arena *arena = &f->r->ctx->arena;
    float *weights = RCC_NEW_ARRAY(arena, float, r->count);
    for (int64_t i = 0; i < r->count; i++) {
        int64_t last = r->lines[i].lines.count - 1;
        weights[i] = (float)(term < last ? r->lines[i].weights[term]
                                         : r->lines[i].weights[last] / (double)(r->terms - last));
    }
    struct rcc_tensor tensor = {RCC_F32, {4 - r->axis, {r->count, 1, 1}}, weights};
    return rcc_form_constant(f, rcc_constant_of_tensor(arena, &tensor));
}

static struct rcc_node *resize_axis(struct rcc_former *f, struct rcc_node *x, enum rcc_map_axis axis,
                                    int first_axis)
{
    const struct rcc_node *node = f->r->node;
    struct resampling r = {rcc_resample(&f->trial_ctx->arena, node, axis), rcc_lines_of(node, axis), 1,
                           first_axis + (int)axis};
    for (int64_t i = 0; i < r.count; i++)
        r.terms = rcc_max(r.terms, r.lines[i].lines.count);
    if (!x || r.terms == 1)
        return x ? gather_term(f, x, &r, 0) : NULL;
    struct rcc_node *sum = NULL;
    for (int64_t term = 0; term < r.terms && (sum || !term); term++) {
        struct rcc_node *lines = rcc_form_cast(f, gather_term(f, x, &r, term), RCC_F32);
        struct rcc_node *weighted = rcc_form_binary(f, RCC_OP_MUL, lines, weights_of_term(f, &r, term));
        sum = term ? rcc_form_binary(f, RCC_OP_ADD, sum, weighted) : weighted;
    }
    return sum;
}

/* With the channels last, both axes gather runs. Otherwise the columns are gathered one element at a time, so
 * that is done where there are fewer rows. */
struct rcc_node *rcc_resize_on_host(struct rcc_former *f, struct rcc_node *x)
{
    const struct rcc_node *node = f->r->node;
    bool has_channels_last = rcc_channels_of(x) >= rcc_lanes(RCC_F16);
    int first_axis = has_channels_last ? 1 : RCC_FIRST_MAP_AXIS;
    bool starts_with_x = rcc_lines_of(node, RCC_Y) > rcc_lines_of(x, RCC_Y);
    if (has_channels_last)
        x = rcc_form_transpose(f, x, (int[]){0, 2, 3, 1});
    x = resize_axis(f, x, starts_with_x ? RCC_X : RCC_Y, first_axis);
    x = rcc_form_cast(f, resize_axis(f, x, starts_with_x ? RCC_Y : RCC_X, first_axis), node->dtype);
    return has_channels_last ? rcc_form_transpose(f, x, (int[]){0, 3, 1, 2}) : x;
}
