/* Softmax, norms and reductions. */
#include <string.h>

#include "compiler/reference/evaluate.h"

static double row_sum(const double *row, int64_t count, int64_t stride)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += row[i * stride];
    return sum;
}

static double row_max(const double *row, int64_t count, int64_t stride)
{
    double largest = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        largest = rcc_larger(largest, row[i * stride]);
    return largest;
}

void rcc_reference_softmax(double *row, int64_t count, int64_t stride)
{
    double largest = row_max(row, count, stride);
    for (int64_t i = 0; i < count; i++)
        row[i * stride] = exp(row[i * stride] - largest);
    double sum = row_sum(row, count, stride);
    for (int64_t i = 0; i < count; i++)
        row[i * stride] /= sum;
}

static void normalise(const struct rcc_evaluation *e, int64_t first, int64_t count)
{
    const double *x = e->in[0].reals;
    double mean = e->node->op == RCC_OP_LAYERNORM ? row_sum(x + first, count, 1) / (double)count : 0;
    double squares = 0;
    for (int64_t i = first; i < first + count; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    double deviation = sqrt(squares / (double)count + e->node->attrs.eps);
    for (int64_t i = first; i < first + count; i++) {
        double y = (x[i] - mean) / deviation;
        if (e->node->input_count > 1)
            y *= e->in[1].reals[rcc_operand_index(e, 1, i)];
        if (e->node->input_count > 2)
            y += e->in[2].reals[rcc_operand_index(e, 2, i)];
        e->out.reals[i] = y;
    }
}

static double reduce_reals(enum rcc_op op, const double *row, int64_t count, int64_t stride)
{
    if (op == RCC_OP_REDUCE_MAX)
        return row_max(row, count, stride);
    return row_sum(row, count, stride) / (op == RCC_OP_REDUCE_MEAN ? (double)count : 1);
}

/* A sum saturates once, at its end. */
static int64_t reduce_integers(const struct rcc_node *node, const int64_t *row, int64_t count, int64_t stride)
{
    __int128 sum = 0;
    int64_t largest = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        sum += row[i * stride];
        largest = rcc_max(largest, row[i * stride]);
    }
    return node->op == RCC_OP_REDUCE_MAX ? largest : rcc_saturate(node->dtype, sum);
}

/* NaN is the largest value, as it is for reduce_max. */
static int64_t first_maximum(const struct rcc_reference_value *x, int64_t first, int64_t count,
                             int64_t stride)
{
    int64_t best = first;
    for (int64_t at = first; at < first + count * stride; at += stride)
        if (x->reals ? !isnan(x->reals[best]) && !(x->reals[at] <= x->reals[best])
                     : x->integers[at] > x->integers[best])
            best = at;
    return (best - first) / stride;
}

static struct rcc_axis_split rows_of(const struct rcc_evaluation *e)
{
    return rcc_split_at_axis(&e->node->inputs[0]->shape, e->node->attrs.axis);
}

bool rcc_evaluate_softmax(const struct rcc_evaluation *e)
{
    struct rcc_axis_split split = rows_of(e);
    memcpy(e->out.reals, e->in[0].reals, (size_t)e->count * sizeof(double));
    for (int64_t row = 0; row < split.outer * split.inner; row++)
        rcc_reference_softmax(e->out.reals + rcc_row_start(split, row), split.length, split.inner);
    return true;
}

bool rcc_evaluate_norm(const struct rcc_evaluation *e)
{
    int64_t length = rcc_last_dim(&e->node->shape, 1);
    for (int64_t first = 0; first < e->count; first += length)
        normalise(e, first, length);
    return true;
}

bool rcc_evaluate_reduction(const struct rcc_evaluation *e)
{
    struct rcc_axis_split split = rows_of(e);
    for (int64_t row = 0; row < e->count; row++) {
        int64_t first = rcc_row_start(split, row);
        if (e->out.reals)
            e->out.reals[row] = reduce_reals(e->node->op, e->in[0].reals + first, split.length, split.inner);
        else
            e->out.integers[row] =
                reduce_integers(e->node, e->in[0].integers + first, split.length, split.inner);
    }
    return true;
}

bool rcc_evaluate_argmax(const struct rcc_evaluation *e)
{
    struct rcc_axis_split split = rows_of(e);
    for (int64_t row = 0; row < e->count; row++)
        e->out.integers[row] = first_maximum(&e->in[0], rcc_row_start(split, row), split.length, split.inner);
    return true;
}
