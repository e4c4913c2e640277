/* Lowers quantize(relu(dequantize(a @ w + bias) + bias)) to one matmul from int8 to int8. The biases and the
 * relu are optional. */
#include <math.h>

#include "compiler/cost/slicing.h"
#include "compiler/cost/work.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/npu_operands.h"
#include "compiler/lower/placement.h"
#include "ir/base/numbers.h"

/* How far a multiplier may lie from its ratio of scales, as a share of it, and a bias from its value, in
 * steps of the result. Only a value this near to a tie can round the other way. */
#define MAX_ERROR 1e-4

enum { MULTIPLIER_BITS = 15, MAX_SHIFT = 31, LARGEST_PRODUCT = 128 * 128 };

struct column_group {
    int32_t biases[8];
    int16_t weight_offsets[8], multipliers[8];
};

_Static_assert(sizeof(struct column_group) == 8 * (size_t)RCC_COLUMN_TABLE_BYTES, "the table's layout");

struct layer {
    const struct rcc_node *matmul;
    const struct rcc_constant *integer_bias, *in_scale, *float_bias, *out_scale;
    bool has_relu;
    RCC_VEC(const struct rcc_node *) absorbed;

    struct rcc_matmul sizes;
    struct column_group *groups;
    int shift;
    bool is_uniform; /* one multiplier and no bias */
    enum rcc_form form;
};

/* Steps from `*node` to its operand, if it is an `op` that nothing else reads and that broadcasts nothing but
 * a constant with one value, or one for each column. */
static bool peel(const struct rcc_lowering *l, struct layer *layer, const struct rcc_node **node,
                 enum rcc_op op, const struct rcc_constant **out_constant)
{
    const struct rcc_node *top = *node;
    if (top->op != op || top->input_count > 2 ||
        (op != RCC_OP_QUANTIZE && l->placements[top->id].user_count != 1))
        return false;
    int inner = op == RCC_OP_ADD && top->inputs[0]->constant;
    if (!rcc_shape_equal(&top->shape, &top->inputs[inner]->shape))
        return false;
    if (out_constant) {
        const struct rcc_constant *constant = top->inputs[1 - inner]->constant;
        if (!constant || rcc_shape_elements(&constant->shape) != rcc_last_dim(&constant->shape, 1))
            return false;
        *out_constant = constant;
    }
    *node = top->inputs[inner];
    RCC_PUSH(&l->ctx->arena, &layer->absorbed, *node);
    return true;
}

static bool match(const struct rcc_lowering *l, const struct rcc_node *node, struct layer *layer)
{
    if (!peel(l, layer, &node, RCC_OP_QUANTIZE, &layer->out_scale))
        return false;
    layer->has_relu = peel(l, layer, &node, RCC_OP_RELU, NULL);
    peel(l, layer, &node, RCC_OP_ADD, &layer->float_bias);
    if (!peel(l, layer, &node, RCC_OP_DEQUANTIZE, &layer->in_scale))
        return false;
    peel(l, layer, &node, RCC_OP_ADD, &layer->integer_bias);
    if (node->op != RCC_OP_MATMUL || node->input_count > 2 || node->attrs.zero || node->dtype != RCC_I32 ||
        node->inputs[0]->dtype != RCC_I8 || l->placements[node->id].user_count != 1)
        return false;
    const struct rcc_shape *a = &node->inputs[0]->shape, *b = &node->inputs[1]->shape;
    int64_t batches = rcc_batch_count(b) == 1 ? 1 : rcc_batch_count(&node->shape), n = rcc_last_dim(b, 1);
    layer->matmul = node;
    layer->sizes =
        (struct rcc_matmul){.in = RCC_I8,
                            .out = RCC_I32,
                            .batches = batches,
                            .geometry = rcc_matmul_geometry(rcc_shape_elements(&node->shape) / n / batches,
                                                            rcc_last_dim(a, 1), n),
                            .reads_flat = node->inputs[0]->op == RCC_OP_INPUT};
    return b->rank > 1 && (batches == 1 || a->rank > 1);
}

static double at_column(const struct rcc_constant *constant, int64_t col)
{
    if (!constant)
        return 0;
    int64_t element;
    rcc_constant_read_as(constant, col % rcc_last_dim(&constant->shape, 1), 1, 1, constant->dtype, &element);
    return rcc_load_real(constant->dtype, &element, 0);
}

static double ratio_at(const struct layer *layer, int64_t col)
{
    return at_column(layer->in_scale, col) / at_column(layer->out_scale, col);
}

/* A task has one shift, so the largest ratio sets it and the others get fewer bits. */
static int common_shift(const struct layer *layer)
{
    double largest = 0;
    for (int64_t col = 0; col < rcc_n(&layer->sizes.geometry); col++)
        largest = fmax(largest, ratio_at(layer, col));
    int shift = MAX_SHIFT;
    while (shift > 0 && nearbyint(ldexp(largest, shift)) >= 1 << MULTIPLIER_BITS)
        shift--;
    return shift;
}

/* The tests are written so that a NaN fails them. */
static bool fit_column(struct layer *layer, int64_t col)
{
    double ratio = ratio_at(layer, col), wanted = ldexp(ratio, layer->shift), multiplier = nearbyint(wanted);
    double float_bias = at_column(layer->float_bias, col), integer_bias = at_column(layer->integer_bias, col);
    double steps = float_bias == 0 ? 0 : float_bias / at_column(layer->in_scale, col);
    bool scales = at_column(layer->out_scale, col) > 0 && multiplier < 1 << MULTIPLIER_BITS &&
                  fabs(multiplier - wanted) <= wanted * MAX_ERROR;
    bool adds = fabs(steps - nearbyint(steps)) * ratio <= MAX_ERROR &&
                fabs(integer_bias) + fabs(steps) + (double)rcc_k(&layer->sizes.geometry) * LARGEST_PRODUCT <
                    INT32_MAX;
    if (!scales || !adds)
        return false;
    int32_t bias = (int32_t)(integer_bias + nearbyint(steps));
    layer->groups[col / 8].biases[col % 8] = bias;
    layer->groups[col / 8].multipliers[col % 8] = (int16_t)multiplier;
    layer->is_uniform &= !bias && multiplier > 0 && multiplier == layer->groups->multipliers[0];
    return true;
}

static bool fit_columns(struct rcc_arena *arena, struct layer *layer)
{
    layer->groups =
        RCC_NEW_ARRAY(arena, struct column_group, rcc_result_cols(RCC_I8, rcc_n(&layer->sizes.geometry)) / 8);
    layer->shift = common_shift(layer);
    layer->is_uniform = true;
    for (int64_t col = 0; col < rcc_n(&layer->sizes.geometry); col++)
        if (!fit_column(layer, col))
            return false;
    return true;
}

/* Boards ran cubes only with a table. Its shift then does all the narrowing, so a result is rounded once. */
static struct rcc_requant requant_in(const struct layer *layer, enum rcc_form form)
{
    if (form == RCC_FLAT)
        return (struct rcc_requant){.multiplier = layer->groups->multipliers[0], .shift = layer->shift};
    return (struct rcc_requant){.multiplier = 1 << (MULTIPLIER_BITS - 1),
                                .shift = MULTIPLIER_BITS - 1,
                                .has_columns = true,
                                .column_shift = layer->shift};
}

static double elements_of(const struct layer *layer, int64_t cols)
{
    return (double)(layer->sizes.batches * rcc_m(&layer->sizes.geometry)) * (double)cols;
}

static double fused_us(struct rcc_search *search, const struct layer *layer, enum rcc_form form)
{
    const struct rcc_matmul *sizes = &layer->sizes;
    int64_t k = rcc_round_up(rcc_k(&sizes->geometry), RCC_K_BLOCK),
            cols = rcc_result_cols(RCC_I8, rcc_n(&sizes->geometry));
    struct rcc_work product = {.kind = RCC_KIND_CONV,
                               .in = RCC_I8,
                               .out = RCC_I8,
                               .epilogue.requant = requant_in(layer, form),
                               .a_form = form,
                               .c_form = form,
                               .a_pitch = k,
                               .c_pitch = cols,
                               .batches = sizes->batches,
                               .geometry = rcc_matmul_geometry(rcc_m(&sizes->geometry), k, cols)};
    struct rcc_work relu = product;
    relu.kind = RCC_KIND_STREAM;
    relu.epilogue = (struct rcc_epilogue){.combine = RCC_MAX_X};
    relu.a_pitch = cols;
    relu.geometry = rcc_elementwise_geometry(rcc_m(&sizes->geometry), cols);
    double us = rcc_alone_us(search, (struct rcc_work[]){product, relu}, NULL, layer->has_relu ? 2 : 1);
    if (form == RCC_FLAT || rcc_m(&sizes->geometry) == 1)
        return us;
    double repacked =
        elements_of(layer, rcc_n(&sizes->geometry) + (sizes->reads_flat ? rcc_k(&sizes->geometry) : 0));
    return us + rcc_host_copy_us(&search->machine, RCC_I8, repacked);
}

/* The host would fetch four bytes for each sum and write one. */
static double unfused_us(struct rcc_search *search, const struct layer *layer)
{
    const struct rcc_slicing *slicing = rcc_choose_slicing(search, &layer->sizes, NULL, 0);
    double results = elements_of(layer, rcc_n(&layer->sizes.geometry));
    struct rcc_host_pass pass = {
        1, results, RCC_I32, RCC_I8, 1, RCC_HOST_MUL, (int64_t)layer->absorbed.count};
    return !slicing ? INFINITY
                    : slicing->us + rcc_sync_us(&search->machine, 3 * results) +
                          rcc_host_pass_us(&search->machine, pass);
}

static bool plan_layer(const struct rcc_lowering *l, const struct rcc_node *quantize, struct layer *out_layer)
{
    *out_layer = (struct layer){0};
    if (!match(l, quantize, out_layer) || !fit_columns(&l->ctx->arena, out_layer))
        return false;
    double flat_us = out_layer->is_uniform ? fused_us(l->search, out_layer, RCC_FLAT) : INFINITY;
    double cube_us = fused_us(l->search, out_layer, RCC_CUBE);
    out_layer->form = flat_us <= cube_us ? RCC_FLAT : RCC_CUBE;
    return fmin(flat_us, cube_us) < unfused_us(l->search, out_layer);
}

void rcc_absorb_requantisations(struct rcc_lowering *l)
{
    for (size_t i = 0; l->search->optimise && i < l->graph->nodes.count; i++) {
        struct layer layer;
        if (l->placements[i].is_live && plan_layer(l, l->graph->nodes.items[i], &layer))
            for (size_t j = 0; j < layer.absorbed.count; j++)
                l->placements[layer.absorbed.items[j]->id].is_absorbed = true;
    }
}

static struct rcc_view column_table(struct rcc_lowering *l, const struct layer *layer)
{
    struct rcc_tensor table = {
        RCC_I8,
        {1, {rcc_result_cols(RCC_I8, rcc_n(&layer->sizes.geometry)) * RCC_COLUMN_TABLE_BYTES}},
        layer->groups};
    return rcc_constant_view(l, rcc_constant_of_tensor(&l->ctx->arena, &table));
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

static struct rcc_view multiply(struct rcc_lowering *l, const struct layer *layer)
{
    const struct rcc_matmul *sizes = &layer->sizes;
    struct rcc_view a = operand_matrices(l, layer, 0, rcc_m(&sizes->geometry), rcc_k(&sizes->geometry));
    struct rcc_view b = operand_matrices(l, layer, 1, rcc_k(&sizes->geometry), rcc_n(&sizes->geometry));
    struct rcc_view features = rcc_npu_operand(
        l, &a, &(struct rcc_operand_needs){.dtype = RCC_I8, .has_form = true, .form = layer->form});
    struct rcc_view filters = rcc_view_swap(&b, b.shape.rank - 2, b.shape.rank - 1);
    struct rcc_view weights = rcc_npu_weights(l, &filters, RCC_I8);
    struct rcc_shape shape = rcc_with_matrix(&a.shape, rcc_m(&sizes->geometry), rcc_n(&sizes->geometry));

    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_CONV);
    kernel->geometry = sizes->geometry;
    kernel->a = features;
    kernel->weights = weights;
    kernel->epilogue.requant = requant_in(layer, layer->form);
    if (kernel->epilogue.requant.has_columns)
        kernel->columns = column_table(l, layer);
    kernel->c = rcc_new_result(l, RCC_I8, &shape, weights.storage->stored_rows);
    kernel->c.storage->has_fixed_form = true;
    kernel->c.storage->form = layer->form;
    int64_t macs = rcc_shape_elements(&shape) * rcc_k(&sizes->geometry);
    l->program->macs += macs;
    l->program->npu_macs += macs;
    return kernel->c;
}

struct rcc_view rcc_lower_requantisation(struct rcc_lowering *l)
{
    struct layer layer;
    plan_layer(l, l->node, &layer);
    struct rcc_view result = multiply(l, &layer);
    /* Rounding keeps order and zero, so the relu may come after it. */
    if (layer.has_relu) {
        struct rcc_view zero = rcc_constant_view(l, rcc_constant_scalar(&l->ctx->arena, RCC_I8, 0));
        struct rcc_view zeros = rcc_view_broadcast(&zero, &result.shape);
        result = rcc_stream(l, &result, &zeros, RCC_I8, &(struct rcc_epilogue){.combine = RCC_MAX_X});
    }
    return rcc_reshaped(l, &result, &l->node->shape);
}
