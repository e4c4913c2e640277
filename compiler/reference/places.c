/* Ops that find places along an axis, or write to them. */
#include <inttypes.h>
#include <stdlib.h>

#include "compiler/reference/evaluate.h"

struct ranked_row {
    const struct rcc_reference_value *values;
    int64_t first, stride;
};

static int largest_first(const void *a, const void *b, void *context)
{
    const struct ranked_row *row = context;
    int64_t i = row->first + *(const int64_t *)a * row->stride,
            j = row->first + *(const int64_t *)b * row->stride;
    const double *x = row->values->reals;
    const int64_t *n = row->values->integers;
    int order = !x                           ? (n[i] < n[j]) - (n[i] > n[j])
                : isnan(x[i]) || isnan(x[j]) ? !isnan(x[i]) - !isnan(x[j])
                                             : (x[i] < x[j]) - (x[i] > x[j]);
    return order ? order : (i > j) - (i < j);
}

static void rank(int64_t *order, int64_t length, struct ranked_row row)
{
    for (int64_t i = 0; i < length; i++)
        order[i] = i;
    qsort_r(order, (size_t)length, sizeof *order, largest_first, &row);
}

bool rcc_evaluate_top_places(const struct rcc_evaluation *e)
{
    struct rcc_axis_split from = rcc_split_at_axis(&e->node->inputs[0]->shape, e->node->attrs.axis),
                          to = rcc_split_at_axis(&e->node->shape, e->node->attrs.axis);
    int64_t *order = rcc_reference_allocate(e->ctx, e->node, from.length);
    for (int64_t row = 0; order && row < from.outer * from.inner; row++) {
        rank(order, from.length, (struct ranked_row){e->in, rcc_row_start(from, row), from.inner});
        for (int64_t i = 0; i < to.length; i++)
            e->out.integers[rcc_row_start(to, row) + i * to.inner] = order[i];
    }
    bool ok = order != NULL;
    free(order);
    return ok;
}

static const double *box_of(const struct rcc_evaluation *e, int64_t score)
{
    struct rcc_shape boxes = e->node->inputs[1]->shape;
    boxes.rank--;
    return e->in[1].reals + RCC_BOX_NUMBERS * rcc_broadcast_index(&boxes, &e->node->inputs[0]->shape, score);
}

static bool overlap_too_much(const double *a, const double *b, double most)
{
    double shared = 1, area_a = 1, area_b = 1;
    for (int i = 0; i < 2; i++) {
        shared *= fmax(0, fmin(fmax(a[i], a[i + 2]), fmax(b[i], b[i + 2])) -
                              fmax(fmin(a[i], a[i + 2]), fmin(b[i], b[i + 2])));
        area_a *= fabs(a[i] - a[i + 2]);
        area_b *= fabs(b[i] - b[i + 2]);
    }
    return shared > 0 && shared / (area_a + area_b - shared) > most;
}

bool rcc_evaluate_suppress(const struct rcc_evaluation *e)
{
    const struct rcc_shape *scores = &e->node->inputs[0]->shape;
    int64_t length = rcc_last_dim(scores, 1), wanted = e->node->attrs.end;
    int64_t *order = rcc_reference_allocate(e->ctx, e->node, length);
    for (int64_t row = 0; order && row < e->count / wanted; row++) {
        int64_t *kept = e->out.integers + row * wanted, count = 0, first = row * length;
        rank(order, length, (struct ranked_row){e->in, first, 1});
        for (int64_t i = 0; i < length && count < wanted; i++) {
            bool stays =
                e->in[2].integers[rcc_broadcast_index(&e->node->inputs[2]->shape, scores, first + order[i])];
            for (int64_t k = 0; stays && k < count; k++)
                stays = !overlap_too_much(box_of(e, first + kept[k]), box_of(e, first + order[i]),
                                          e->in[3].reals[0]);
            if (stays)
                kept[count++] = order[i];
        }
        while (count < wanted)
            kept[count++] = -1;
    }
    bool ok = order != NULL;
    free(order);
    return ok;
}

static void merge(const struct rcc_evaluation *e, int64_t to, int64_t from)
{
    static const enum rcc_op ops[] = {[RCC_MERGE_ADD] = RCC_OP_ADD,
                                      [RCC_MERGE_MUL] = RCC_OP_MUL,
                                      [RCC_MERGE_MAX] = RCC_OP_MAX,
                                      [RCC_MERGE_MIN] = RCC_OP_MIN};
    const struct rcc_attrs *attrs = &e->node->attrs;
    enum rcc_op op = ops[attrs->merge];
    if (attrs->merge == RCC_MERGE_REPLACE)
        rcc_copy_element(&e->out, to, &e->in[2], from);
    else if (e->out.reals)
        e->out.reals[to] = rcc_scalars[op].real(attrs, e->out.reals[to], e->in[2].reals[from]);
    else
        e->out.integers[to] =
            (int64_t)rcc_scalars[op].integer(attrs, e->out.integers[to], e->in[2].integers[from]);
}

bool rcc_evaluate_scatter(const struct rcc_evaluation *e)
{
    const struct rcc_node *node = e->node;
    struct rcc_axis_split to = rcc_split_at_axis(&node->shape, node->attrs.axis),
                          from = rcc_split_at_axis(&node->inputs[2]->shape, node->attrs.axis);
    rcc_evaluate_reshape(e);
    for (int64_t i = 0; i < from.length; i++) {
        int64_t place = e->in[1].integers[i];
        if (place < -to.length || place >= to.length)
            return rcc_error(e->ctx, node->loc,
                             "scatter '%s': element %" PRId64 " of '%s' is %" PRId64
                             ", which is outside '%s'",
                             node->name, i, node->inputs[1]->name, place, node->inputs[0]->name);
        place += place < 0 ? to.length : 0;
        for (int64_t row = 0; row < to.outer * to.inner; row++)
            merge(e, rcc_row_start(to, row) + place * to.inner, rcc_row_start(from, row) + i * from.inner);
    }
    return true;
}

bool rcc_evaluate_bounded(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++) {
        int64_t bound = e->in[1].integers[rcc_operand_index(e, 1, i)];
        e->out.integers[i] = e->in[0].integers[rcc_operand_index(e, 0, i)];
        if (e->out.integers[i] > bound)
            return rcc_error(e->ctx, e->node->loc, "'%s' counted %" PRId64 ", but its bound is %" PRId64,
                             e->node->name, e->out.integers[i], bound);
    }
    return true;
}
