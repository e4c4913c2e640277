#include "tests/support/expected.h"

#include <math.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

#define F16_ROUNDING 0x1p-11F
#define F32_ROUNDING 0x1p-24F
#define F16_SUBNORMAL_ROUNDING 0x1p-25F

/* A sum may be rounded to its type after each slice of K, and a K of 512 may be cut in two. */
enum { TERMS_PER_ROUNDING = 256 };

struct tracker {
    struct rcc_arena *arena;
    float **values, **scales; /* by node id */
};

static float f16_rounding(float value)
{
    return F16_ROUNDING * fabsf(value) + F16_SUBNORMAL_ROUNDING;
}

/* The NPU reads an f32 value as fp16. */
static float operand_scale(const struct tracker *t, const struct rcc_node *node, int64_t i)
{
    return t->scales[node->id][i] + (node->dtype == RCC_F32 ? f16_rounding(t->values[node->id][i]) : 0);
}

/* The index in `from` that is broadcast to `index` in `to`. The last `skipped` axes of both are left out. */
static int64_t broadcast_index(const struct rcc_shape *from, const struct rcc_shape *to, int skipped,
                               int64_t index)
{
    int64_t source = 0, stride = 1;
    for (int back = skipped + 1; back <= from->rank; back++) {
        int64_t own = from->dims[from->rank - back], full = to->dims[to->rank - back];
        source += own == 1 ? 0 : index % full * stride;
        stride *= own;
        index /= full;
    }
    return source;
}

static void track_elementwise(const struct tracker *t, const struct rcc_node *node)
{
    int64_t count = rcc_shape_elements(&node->shape);
    bool is_whole[2] = {0};
    for (int j = 0; j < node->input_count; j++)
        is_whole[j] = rcc_shape_elements(&node->inputs[j]->shape) == count;
    for (int64_t i = 0; i < count; i++) {
        float size[2] = {0}, scale[2] = {0};
        for (int j = 0; j < node->input_count; j++) {
            const struct rcc_node *input = node->inputs[j];
            int64_t at = is_whole[j] ? i : broadcast_index(&input->shape, &node->shape, 0, i);
            size[j] = fabsf(t->values[input->id][at]);
            scale[j] = operand_scale(t, input, at);
        }
        float brought = node->op == RCC_OP_MUL ? size[0] * scale[1] + size[1] * scale[0] +
                                                     TEST_BOUND_SCALES * scale[0] * scale[1]
                                               : scale[0] + scale[1];
        t->scales[node->id][i] = brought + f16_rounding(t->values[node->id][i]);
    }
}

struct squares {
    float value, scale;
};

static struct squares *squares_of(const struct tracker *t, const struct rcc_node *node)
{
    int64_t count = rcc_shape_elements(&node->shape);
    struct squares *squares = RCC_NEW_ARRAY(t->arena, struct squares, count);
    for (int64_t i = 0; i < count; i++) {
        float value = t->values[node->id][i], scale = operand_scale(t, node, i);
        squares[i] = (struct squares){value * value, scale * scale};
    }
    return squares;
}

static void sum_squared_terms(const struct squares *row, const struct squares *matrix, int64_t k, int64_t n,
                              struct squares *restrict sums)
{
    for (int64_t d = 0; d < k; d++) {
        struct squares a = row[d];
        for (int64_t c = 0; c < n; c++) {
            struct squares b = matrix[d * n + c];
            sums[c].value += a.value * b.value;
            sums[c].scale += a.scale * b.value + a.value * b.scale;
        }
    }
}

static void track_matmul(const struct tracker *t, const struct rcc_node *node)
{
    const struct rcc_node *a = node->inputs[0], *b = node->inputs[1];
    assert_true(a->shape.rank >= 2 && b->shape.rank >= 2);
    int64_t m = a->shape.dims[a->shape.rank - 2], k = a->shape.dims[a->shape.rank - 1];
    int64_t n = b->shape.dims[b->shape.rank - 1], count = rcc_shape_elements(&node->shape);
    const struct squares *left = squares_of(t, a), *right = squares_of(t, b);
    struct squares *sums = RCC_NEW_ARRAY(t->arena, struct squares, count);
    for (int64_t row = 0; row < count / n; row++)
        sum_squared_terms(left + (broadcast_index(&a->shape, &node->shape, 2, row / m) * m + row % m) * k,
                          right + broadcast_index(&b->shape, &node->shape, 2, row / m) * k * n, k, n,
                          sums + row * n);

    /* A partial sum is about as large as the root of the terms' squares, or as the result. */
    bool stays_wide = node->dtype == RCC_F32 && a->dtype != RCC_F32;
    int64_t earlier_slices = rcc_ceil_div(k, TERMS_PER_ROUNDING) - 1;
    float rounding = stays_wide ? F32_ROUNDING : F16_ROUNDING;
    float per_partial = F32_ROUNDING * sqrtf((float)k) + rounding * sqrtf((float)earlier_slices);
    for (int64_t i = 0; i < count; i++) {
        float size = fabsf(t->values[node->id][i]);
        t->scales[node->id][i] = sqrtf(sums[i].scale) + per_partial * (sqrtf(sums[i].value) + size) +
                                 (stays_wide ? rounding * size : f16_rounding(size));
    }
}

static void track(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    const struct tracker *t = user;
    if (!value->reals)
        return;
    int64_t count = rcc_shape_elements(&node->shape);
    t->values[node->id] = RCC_NEW_ARRAY(t->arena, float, count);
    t->scales[node->id] = RCC_NEW_ARRAY(t->arena, float, count);
    for (int64_t i = 0; i < count; i++)
        t->values[node->id][i] = (float)value->reals[i];
    switch (node->op) {
    case RCC_OP_INPUT:
    case RCC_OP_CONSTANT:
        break;
    case RCC_OP_MATMUL:
        track_matmul(t, node);
        break;
    case RCC_OP_ADD:
    case RCC_OP_SUB:
    case RCC_OP_MUL:
    case RCC_OP_RELU:
    case RCC_OP_CLIP:
        track_elementwise(t, node);
        break;
    default:
        fail_msg("%s has no error rule", rcc_ops[node->op].name);
    }
}

struct test_expected test_expect(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                 const struct rcc_tensor *inputs)
{
    struct tracker t = {&ctx->arena, RCC_NEW_ARRAY(&ctx->arena, float *, graph->nodes.count),
                        RCC_NEW_ARRAY(&ctx->arena, float *, graph->nodes.count)};
    struct rcc_tensor *outputs = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, graph->outputs.count);
    if (!rcc_reference_run(ctx, graph, inputs, &(struct rcc_reference_observer){track, &t}, outputs))
        fail_msg("%s", test_printed_diagnostics(ctx, false));
    return (struct test_expected){graph, outputs, t.scales};
}

bool test_matches(struct rcc_ctx *ctx, const struct test_expected *expected, const struct rcc_tensor *outputs,
                  double *worst)
{
    for (size_t o = 0; o < expected->graph->outputs.count; o++) {
        const struct rcc_graph_output *output = &expected->graph->outputs.items[o];
        const float *scales = expected->error_scales[output->node->id];
        enum rcc_dtype dtype = output->node->dtype;
        int64_t count = rcc_shape_elements(&output->node->shape);
        for (int64_t i = 0; i < count; i++) {
            double want = rcc_load_real(dtype, expected->outputs[o].data, i);
            double got = rcc_load_real(dtype, outputs[o].data, i), error = fabs(got - want);
            double bound = scales ? TEST_BOUND_SCALES * (double)scales[i] : 0;
            if (!(error <= bound))
                return rcc_error(ctx, output->node->loc, "element %lld of '%s' is %.10g, not %.10g within %g",
                                 (long long)i, output->name, got, want, bound);
            if (worst && error > *worst * bound)
                *worst = error / bound;
        }
    }
    return true;
}
