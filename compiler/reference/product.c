/* Matmul and attention. */
#include <stdlib.h>

#include "compiler/reference/evaluate.h"

/* This many rows of the right operand stay in cache while every row of the left one passes over them. */
enum { K_BLOCK = 32, LANES = 8 };

struct rcc_matmul_sizes rcc_matmul_sizes_of(const struct rcc_node *node)
{
    const struct rcc_shape *a = &node->inputs[0]->shape, *b = &node->inputs[1]->shape;
    struct rcc_matmul_sizes p = {.m = a->rank > 1 ? a->dims[a->rank - 2] : 1,
                                 .k = a->dims[a->rank - 1],
                                 .n = b->rank > 1 ? b->dims[b->rank - 1] : 1,
                                 .a_batch = *a,
                                 .b_batch = *b,
                                 .batch = node->shape};
    p.a_batch.rank = (int)rcc_max(a->rank - 2, 0);
    p.b_batch.rank = (int)rcc_max(b->rank - 2, 0);
    p.batch.rank = (int)rcc_max(p.a_batch.rank, p.b_batch.rank);
    return p;
}

static int64_t left_offset(const struct rcc_matmul_sizes *p, int64_t item)
{
    return rcc_broadcast_index(&p->a_batch, &p->batch, item) * p->m * p->k;
}

static int64_t right_offset(const struct rcc_matmul_sizes *p, int64_t item)
{
    return rcc_broadcast_index(&p->b_batch, &p->batch, item) * p->k * p->n;
}

/* sums += a @ b, for one row of `a` and `k` rows of `b`. Every sum is taken in the order of k. */
static void add_products(double *restrict sums, const double *a, const double *b, int64_t k, int64_t n)
{
    int64_t col = 0;
    for (; col + LANES <= n; col += LANES) {
        double lanes[LANES];
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] = sums[col + lane];
        for (int64_t i = 0; i < k; i++)
#pragma GCC unroll 8
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] += a[i] * b[i * n + col + lane];
        for (int lane = 0; lane < LANES; lane++)
            sums[col + lane] = lanes[lane];
    }
    for (; col < n; col++)
        for (int64_t i = 0; i < k; i++)
            sums[col] += a[i] * b[i * n + col];
}

void rcc_reference_multiply(const double *a, const double *b, double *out, int64_t m, int64_t k, int64_t n)
{
    for (int64_t first = 0; first < k; first += K_BLOCK)
        for (int64_t row = 0; row < m; row++)
            add_products(out + row * n, a + row * k + first, b + first * n, rcc_min(K_BLOCK, k - first), n);
}

/* Operands have at most 16 bits, so no K that fits in memory overflows a sum. */
static void multiply_integers(const struct rcc_matmul_sizes *p, const int64_t *a, const int64_t *b,
                              int64_t *restrict out)
{
    int64_t n = p->n;
    for (int64_t first = 0; first < p->k; first += K_BLOCK)
        for (int64_t row = 0; row < p->m; row++)
            for (int64_t i = first; i < rcc_min(first + K_BLOCK, p->k); i++)
                for (int64_t col = 0; col < n; col++)
                    out[row * n + col] += a[row * p->k + i] * b[i * n + col];
}

bool rcc_evaluate_matmul(const struct rcc_evaluation *e)
{
    struct rcc_matmul_sizes p = rcc_matmul_sizes_of(e->node);
    for (int64_t item = 0; item < rcc_shape_elements(&p.batch); item++) {
        int64_t a = left_offset(&p, item), b = right_offset(&p, item), out = item * p.m * p.n;
        if (e->out.reals)
            rcc_reference_multiply(e->in[0].reals + a, e->in[1].reals + b, e->out.reals + out, p.m, p.k, p.n);
        else
            multiply_integers(&p, e->in[0].integers + a, e->in[1].integers + b, e->out.integers + out);
    }
    for (int64_t i = 0; e->out.integers && i < e->count; i++)
        e->out.integers[i] = rcc_saturate(e->node->dtype, e->out.integers[i]);
    return true;
}

struct attention {
    int64_t queries, keys, width, value_width;
    int64_t group; /* query heads that share one head of keys and values */
    struct rcc_shape scores;
};

static struct attention attention_of(const struct rcc_node *node)
{
    int last = node->shape.rank - 1;
    const int64_t *q = node->inputs[0]->shape.dims, *k = node->inputs[1]->shape.dims;
    struct attention a = {.queries = q[last - 1],
                          .keys = k[last - 1],
                          .width = q[last],
                          .value_width = node->shape.dims[last],
                          .group = q[last - 2] / k[last - 2],
                          .scores = node->shape};
    a.scores.dims[last] = a.keys;
    return a;
}

/* `row` counts queries over all heads and batches. */
static int64_t first_key(const struct attention *a, int64_t row)
{
    return row / a->queries / a->group * a->keys;
}

static double score(const struct rcc_evaluation *e, const struct attention *a, int64_t row, int64_t key)
{
    if (e->node->attrs.causal && key > row % a->queries + a->keys - a->queries)
        return -INFINITY;
    double bias = 0, sum = 0;
    if (e->node->input_count == 4) {
        int64_t at = rcc_broadcast_index(&e->node->inputs[3]->shape, &a->scores, row * a->keys + key);
        if (e->in[3].reals)
            bias = e->in[3].reals[at];
        else if (!e->in[3].integers[at])
            return -INFINITY;
    }
    const double *q = e->in[0].reals + row * a->width;
    const double *k = e->in[1].reals + (first_key(a, row) + key) * a->width;
    for (int64_t i = 0; i < a->width; i++)
        sum += q[i] * k[i];
    return sum * e->node->attrs.scale + bias;
}

bool rcc_evaluate_attention(const struct rcc_evaluation *e)
{
    struct attention a = attention_of(e->node);
    double *weights = rcc_reference_allocate(e->ctx, e->node, a.keys);
    if (!weights)
        return false;
    for (int64_t row = 0; row < e->count / a.value_width; row++) {
        bool attends = false;
        for (int64_t key = 0; key < a.keys; key++) {
            weights[key] = score(e, &a, row, key);
            attends |= weights[key] != -INFINITY;
        }
        if (!attends)
            continue;
        rcc_reference_softmax(weights, a.keys, 1);
        add_products(e->out.reals + row * a.value_width, weights,
                     e->in[2].reals + first_key(&a, row) * a.value_width, a.keys, a.value_width);
    }
    free(weights);
    return true;
}
