/* Lowers the requantize of an int8 matmul into that matmul, where a task can hold its gains and that pays. */
#include <math.h>

#include "compiler/cost/slicing.h"
#include "compiler/cost/work.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/int_layer.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/npu_operands.h"
#include "compiler/lower/placement.h"
#include "ir/base/numbers.h"
#include "ir/graph/integers.h"

/* A layer with no zero points keeps each gain to 1 part in 10,000, as docs/int8.md promises. */
#define MOST_SYMMETRIC_SLIP 1e-4

struct layer {
    const struct rcc_node *matmul;
    struct rcc_matmul sizes;
    struct rcc_int8_product numbers;
};

/* One way to run the layer. */
struct way {
    enum rcc_form form;
    struct rcc_int8_fit fit;
    struct rcc_int8_result bounds; /* that are left to standalone tasks */
    double us;
};

static struct rcc_matmul sizes_of(const struct rcc_node *matmul)
{
    const struct rcc_shape *a = &matmul->inputs[0]->shape, *b = &matmul->inputs[1]->shape;
    int64_t batches = rcc_batch_count(b) == 1 ? 1 : rcc_batch_count(&matmul->shape), n = rcc_last_dim(b, 1);
    int64_t m = rcc_shape_elements(&matmul->shape) / n / batches;
    return (struct rcc_matmul){.in = RCC_I8,
                               .out = RCC_I32,
                               .batches = batches,
                               .geometry = rcc_matmul_geometry(m, rcc_last_dim(a, 1), n),
                               .reads_flat = matmul->inputs[0]->op == RCC_OP_INPUT};
}

/* Weights that are not one constant matrix count as the largest that there are. That serves as long as no
 * zero point multiplies their sum. */
static bool read_weights(struct rcc_lowering *l, struct layer *layer)
{
    struct rcc_int8_product *numbers = &layer->numbers;
    const struct rcc_view *b = &l->values[layer->matmul->inputs[1]->id];
    const struct rcc_constant *constant = layer->sizes.batches == 1 ? b->storage->constant : NULL;
    int8_t *weights = RCC_NEW_ARRAY(&l->ctx->arena, int8_t, numbers->filters * numbers->depth);
    memset(weights, INT8_MIN, (size_t)(numbers->filters * numbers->depth));
    for (int64_t n = 0; constant && n < numbers->filters; n++)
        rcc_constant_read_as(constant, b->first.col + n * b->step[b->shape.rank - 1].col,
                             b->step[b->shape.rank - 2].col, numbers->depth, RCC_I8,
                             weights + n * numbers->depth);
    numbers->weights = weights;
    return constant || (!numbers->input_zero && !numbers->weight_zeros);
}

static bool read_layer(struct rcc_lowering *l, struct layer *layer)
{
    const struct rcc_node *matmul = l->node->inputs[0];
    *layer = (struct layer){matmul, .sizes = sizes_of(matmul)};
    struct rcc_int8_product *numbers = &layer->numbers;
    int64_t n = rcc_n(&layer->sizes.geometry);
    numbers->depth = rcc_k(&layer->sizes.geometry);
    numbers->written_filters = rcc_result_cols(RCC_I8, n);
    /* A weight's zero point multiplies the sum of all features, the spare ones too. */
    return (layer->sizes.batches == 1 || matmul->inputs[0]->shape.rank > 1) &&
           rcc_read_offsets(&l->ctx->arena, matmul, n, numbers) &&
           rcc_read_gains(&l->ctx->arena, l->node, l->node->shape.rank - 1, numbers) &&
           (!numbers->weight_zeros || numbers->depth % RCC_K_BLOCK == 0) && read_weights(l, layer);
}

static double elements_of(const struct layer *layer, int64_t cols)
{
    return (double)(layer->sizes.batches * rcc_m(&layer->sizes.geometry)) * (double)cols;
}

static double fused_us(struct rcc_search *search, const struct layer *layer, const struct way *way)
{
    enum rcc_form form = way->form;
    const struct rcc_matmul *sizes = &layer->sizes;
    int64_t k = rcc_round_up(rcc_k(&sizes->geometry), RCC_K_BLOCK),
            cols = rcc_result_cols(RCC_I8, rcc_n(&sizes->geometry));
    struct rcc_work product = {.kind = RCC_KIND_CONV,
                               .in = RCC_I8,
                               .out = RCC_I8,
                               .epilogue = way->fit.epilogue,
                               .a_form = form,
                               .c_form = form,
                               .a_pitch = k,
                               .c_pitch = cols,
                               .batches = sizes->batches,
                               .geometry = rcc_matmul_geometry(rcc_m(&sizes->geometry), k, cols)};
    struct rcc_work bound = product;
    bound.kind = RCC_KIND_STREAM;
    bound.epilogue = (struct rcc_epilogue){.combine = RCC_MAX_X};
    bound.a_pitch = cols;
    bound.geometry = rcc_elementwise_geometry(rcc_m(&sizes->geometry), cols);
    size_t count = 1 + (way->bounds.low > INT8_MIN) + (way->bounds.high < INT8_MAX);
    double us = rcc_alone_us(search, (struct rcc_work[]){product, bound, bound}, NULL, count);
    if (form == RCC_FLAT || rcc_m(&sizes->geometry) == 1)
        return us;
    double repacked =
        elements_of(layer, rcc_n(&sizes->geometry) + (sizes->reads_flat ? rcc_k(&sizes->geometry) : 0));
    return us + rcc_host_copy_us(&search->machine, RCC_I8, repacked);
}

/* The host would fetch four bytes for each sum and write one. */
static double unfused_us(struct rcc_search *search, const struct layer *layer)
{
    enum { INSTRUCTIONS = 4 }; /* the bias, the gain, rounding and the zero point */
    const struct rcc_slicing *slicing = rcc_choose_slicing(search, &layer->sizes, NULL, 0);
    double results = elements_of(layer, rcc_n(&layer->sizes.geometry));
    struct rcc_host_pass pass = {1, results, RCC_I32, RCC_I8, 1, RCC_HOST_MUL, INSTRUCTIONS};
    return !slicing ? INFINITY
                    : slicing->us + rcc_sync_us(&search->machine, 3 * results) +
                          rcc_host_pass_us(&search->machine, pass);
}

static bool keeps_gains_closely(const struct rcc_int8_product *numbers)
{
    double largest = 0;
    for (int64_t n = 0; n < numbers->filters; n++)
        largest = fmax(largest, numbers->gains[n]);
    int shift = rcc_multiplier_for(largest).shift;
    for (int64_t n = 0; n < numbers->filters; n++) {
        double wanted = ldexp(numbers->gains[n], shift);
        if (!(fabs(nearbyint(wanted) - wanted) <= wanted * MOST_SYMMETRIC_SLIP))
            return false;
    }
    return true;
}

/* Boards have run row-major results with one gain and nothing else. */
static struct way cheapest_way(struct rcc_lowering *l, const struct layer *layer)
{
    struct rcc_int8_product numbers = layer->numbers;
    bool is_symmetric = !numbers.input_zero && !numbers.weight_zeros && !numbers.result.zero;
    struct way best = {.us = INFINITY};
    if (is_symmetric && !keeps_gains_closely(&numbers))
        return best;
    for (int i = 0; i < 3; i++) {
        struct way way = {.form = i == 2 ? RCC_FLAT : RCC_CUBE,
                          .bounds = i ? layer->numbers.result : rcc_unbounded(numbers.result)};
        numbers.result = i ? rcc_unbounded(numbers.result) : numbers.result;
        way.fit = rcc_fit_int8_product(&l->ctx->arena, &numbers);
        if (way.form == RCC_FLAT && (!is_symmetric || numbers.bias || way.fit.epilogue.requant.has_columns))
            continue;
        way.fit.epilogue.has_bias &= way.form == RCC_CUBE;
        way.us = way.fit.error <= RCC_MOST_GAIN_ERROR ? fused_us(l->search, layer, &way) : INFINITY;
        if (way.us < best.us || (way.form == RCC_FLAT && way.us == best.us))
            best = way;
    }
    return best;
}

void rcc_absorb_requantisations(struct rcc_lowering *l)
{
    for (size_t i = 0; l->search->optimise && i < l->graph->nodes.count; i++) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        if (!l->placements[i].is_live || node->op != RCC_OP_REQUANTIZE)
            continue;
        const struct rcc_node *sums = node->inputs[0];
        if (sums->op == RCC_OP_MATMUL && sums->dtype == RCC_I32 && sums->inputs[0]->dtype == RCC_I8 &&
            sums->inputs[1]->shape.rank > 1 && l->placements[sums->id].user_count == 1)
            l->placements[sums->id].is_absorbed = true;
    }
}

/* With one matrix on the right, all rows on the left make one matrix too. */
static struct rcc_view operand_matrices(struct rcc_lowering *l, const struct layer *layer, int index,
                                        int64_t rows, int64_t cols)
{
    const struct rcc_view *value = &l->values[layer->matmul->inputs[index]->id];
    struct rcc_shape matrix = rcc_matrix_shape(rows, cols);
    if (layer->sizes.batches == 1)
        return rcc_reshaped(l, value, &matrix);
    struct rcc_shape matrices = rcc_with_matrix(&layer->matmul->shape, rows, cols);
    return rcc_view_broadcast(value, &matrices);
}

static struct rcc_view multiply(struct rcc_lowering *l, const struct layer *layer, const struct way *way)
{
    const struct rcc_matmul *sizes = &layer->sizes;
    struct rcc_view a = operand_matrices(l, layer, 0, rcc_m(&sizes->geometry), rcc_k(&sizes->geometry));
    struct rcc_view b = operand_matrices(l, layer, 1, rcc_k(&sizes->geometry), rcc_n(&sizes->geometry));
    struct rcc_view features = rcc_npu_operand(
        l, &a, &(struct rcc_operand_needs){.dtype = RCC_I8, .has_form = true, .form = way->form});
    struct rcc_view filters = rcc_view_swap(&b, b.shape.rank - 2, b.shape.rank - 1);
    struct rcc_view weights = rcc_npu_weights(l, &filters, RCC_I8);
    struct rcc_shape shape = rcc_with_matrix(&a.shape, rcc_m(&sizes->geometry), rcc_n(&sizes->geometry));

    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_CONV);
    kernel->geometry = sizes->geometry;
    kernel->a = features;
    kernel->weights = weights;
    rcc_apply_fit(l, kernel, &way->fit);
    kernel->c = rcc_new_result(l, RCC_I8, &shape, weights.storage->stored_rows);
    kernel->c.storage->has_fixed_form = true;
    kernel->c.storage->form = way->form;
    rcc_count_npu_macs(l, layer->matmul);
    return kernel->c;
}

static struct rcc_view with_number(struct rcc_lowering *l, const struct rcc_view *x, enum rcc_combine combine,
                                   int32_t number)
{
    struct rcc_view one = rcc_constant_view(l, rcc_constant_scalar(&l->ctx->arena, RCC_I8, number));
    struct rcc_view filled = rcc_view_broadcast(&one, &x->shape);
    return rcc_stream(l, x, &filled, RCC_I8, &(struct rcc_epilogue){.combine = combine});
}

static struct rcc_view narrow_on_host(struct rcc_lowering *l, const char *reason)
{
    const struct rcc_node *node = l->node;
    l->node = node->inputs[0];
    struct rcc_view sums = l->values[l->node->id] =
        rcc_is_offset_product(l->node) ? rcc_lower_offset_product(l) : rcc_lower_matmul(l);
    l->node = node;
    return sums.storage ? rcc_lower_host_elementwise(l, reason) : sums;
}

struct rcc_view rcc_lower_requantisation(struct rcc_lowering *l)
{
    struct layer layer;
    struct way way = read_layer(l, &layer) ? cheapest_way(l, &layer) : (struct way){.us = INFINITY};
    if (!isfinite(way.us))
        return narrow_on_host(l, "no allowed task narrows these sums");
    if (way.us >= unfused_us(l->search, &layer))
        return narrow_on_host(l, "that is modelled faster than a task that narrows its sums");
    struct rcc_view result = multiply(l, &layer, &way);
    if (way.bounds.low > INT8_MIN)
        result = with_number(l, &result, RCC_MAX_X, way.bounds.low);
    if (way.bounds.high < INT8_MAX)
        result = with_number(l, &result, RCC_MIN_X, way.bounds.high);
    return rcc_reshaped(l, &result, &l->node->shape);
}
