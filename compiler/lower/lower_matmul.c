/* Lowers a matmul to a kernel for each slice of K, and the kernels that sum them. */
#include <math.h>
#include <string.h>

#include "compiler/cost/slicing.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/npu_operands.h"
#include "compiler/lower/placement.h"
#include "compiler/lower/products.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"

typedef RCC_VEC(int64_t) row_count_list;

static bool shares_one_matrix(const struct rcc_node *node)
{
    return node->op == RCC_OP_MATMUL && rcc_batch_count(&node->inputs[1]->shape) == 1;
}

void rcc_note_row_counts(struct rcc_lowering *l, const struct rcc_graph *graph)
{
    struct rcc_arena *arena = &l->ctx->arena;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (!shares_one_matrix(node))
            continue;
        row_count_list *counts = rcc_map_get(&l->row_counts, node->name, strlen(node->name));
        if (!counts) {
            counts = RCC_NEW(arena, row_count_list);
            rcc_map_put(arena, &l->row_counts, node->name, strlen(node->name), counts);
        }
        const struct rcc_shape *a = &node->inputs[0]->shape;
        RCC_PUSH(arena, counts, rcc_shape_elements(a) / rcc_last_dim(a, 1));
    }
}

static bool is_input_in_place(const struct rcc_view *a, enum rcc_dtype in)
{
    return a->storage->home == RCC_HOME_INPUT && a->storage->dtype == in && in != RCC_I4 &&
           rcc_view_is_whole(a) && rcc_batch_count(&a->shape) == 1 &&
           rcc_last_dim(&a->shape, 1) % RCC_K_BLOCK == 0;
}

static const struct rcc_slicing *choose_slicing(struct rcc_lowering *l, const struct rcc_view *a,
                                                const struct rcc_view *b, enum rcc_dtype in,
                                                enum rcc_dtype out, bool sums_fit)
{
    struct rcc_matmul matmul = {
        .needs_wide_sums = !sums_fit && out == RCC_F16,
        .in = in,
        .out = out,
        .batches = rcc_batch_count(&a->shape),
        .geometry = rcc_matmul_geometry(rcc_last_dim(&a->shape, 2), rcc_last_dim(&a->shape, 1),
                                        rcc_last_dim(&b->shape, 1)),
        .exact_terms = in == RCC_I4 ? rcc_exact_int4_terms(l->ctx, b) : 0,
        .block_k = l->placements[l->node->id].block_k,
        .prefers_whole_k = rcc_is_table(l, b->storage->constant),
        .reads_flat = is_input_in_place(a, in) || (rcc_is_npu_matrix(a, in) && a->storage->has_fixed_form &&
                                                   a->storage->form == RCC_FLAT),
        .writes_output = l->placements[l->node->id].is_output && l->node->dtype == out,
    };
    const row_count_list *counts =
        b->storage->constant ? rcc_map_get(&l->row_counts, l->node->name, strlen(l->node->name)) : NULL;
    return rcc_choose_slicing(l->search, &matmul, counts ? counts->items : NULL, counts ? counts->count : 0);
}

static struct rcc_kernel *add_slice(struct rcc_lowering *l, const struct rcc_view *a,
                                    const struct rcc_view *b, const struct rcc_slicing *slicing,
                                    int64_t first_k)
{
    int last = a->shape.rank - 1;
    enum rcc_dtype in = a->storage->dtype;
    int64_t k = rcc_min(slicing->k, a->shape.dims[last] - first_k), n = b->shape.dims[last];
    struct rcc_view rows_of_b = rcc_view_slice(b, last - 1, first_k, k, 1);
    struct rcc_view filters = rcc_view_swap(&rows_of_b, last - 1, last);
    struct rcc_view weights = rcc_npu_weights(l, &filters, in);
    struct rcc_shape shape = rcc_with_matrix(&a->shape, a->shape.dims[last - 1], n);

    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_CONV);
    kernel->geometry = rcc_matmul_geometry(a->shape.dims[last - 1], k, n);
    kernel->a = rcc_view_slice(a, last, first_k, k, 1);
    kernel->weights = weights;
    kernel->c = rcc_new_result(l, slicing->partial, &shape, rcc_result_cols(in, n));
    kernel->c.spare = weights.storage->rows == n ? 0 : NAN;
    kernel->first_k = first_k;
    if (slicing->has_form) {
        kernel->c.storage->has_fixed_form = true;
        kernel->c.storage->form = slicing->form;
    }
    return kernel;
}

static struct rcc_view add_on_host(struct rcc_lowering *l, const struct rcc_view *sum,
                                   const struct rcc_view *slice, enum rcc_dtype dtype, bool overlaps)
{
    struct rcc_host_builder b = rcc_host_begin(l, &sum->shape, dtype, "K slices are summed there");
    b.host->keeps_its_stage = overlaps;
    int so_far = rcc_host_load(&b, sum);
    return rcc_host_result(&b, rcc_host_binary(&b, RCC_HOST_ADD, so_far, rcc_host_load(&b, slice)),
                           &sum->shape);
}

static struct rcc_view saturate_on_host(struct rcc_lowering *l, const struct rcc_view *sum,
                                        enum rcc_dtype out)
{
    struct rcc_host_builder b =
        rcc_host_begin(l, &sum->shape, sum->storage->dtype, "no measured task gives this type at this size");
    return rcc_host_result(&b, rcc_host_cast(&b, rcc_host_load(&b, sum), out), &sum->shape);
}

/* The matmuls come first, so that they chain even where the sums cannot. */
static struct rcc_view add_slices(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *b,
                                  const struct rcc_slicing *slicing)
{
    int64_t count = rcc_ceil_div(rcc_last_dim(&a->shape, 1), slicing->k);
    struct rcc_kernel **slices = RCC_NEW_ARRAY(&l->ctx->arena, struct rcc_kernel *, count);
    for (int64_t i = 0; i < count; i++)
        slices[i] = add_slice(l, a, b, slicing, i * slicing->k);
    bool overlaps = slicing->sum == RCC_SUM_OVERLAPPED;
    struct rcc_view sum = slices[0]->c;
    for (int64_t i = 1; i < count; i++) {
        struct rcc_kernel *slice = slices[i];
        if (slicing->sum == RCC_SUM_FUSED) {
            slice->epilogue.combine = RCC_PLUS_X;
            slice->x = rcc_npu_operand(
                l, &sum, &(struct rcc_operand_needs){.dtype = RCC_F16, .has_form = true, .form = RCC_CUBE});
            slice->earlier_slice = slices[i - 1];
            sum = slice->c;
        } else if (slicing->sum == RCC_SUM_STREAMED) {
            sum = rcc_stream(l, &sum, &slice->c, slicing->partial,
                             &(struct rcc_epilogue){.combine = RCC_PLUS_X});
        } else {
            slice->after = overlaps && i > 1 ? slices[i - 1] : NULL;
            sum = add_on_host(l, &sum, &slice->c, slicing->accumulator, overlaps && i + 1 < count);
        }
    }
    return sum;
}

struct rcc_view rcc_multiply(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *b,
                             enum rcc_dtype in, enum rcc_dtype out, bool sums_fit)
{
    const struct rcc_slicing *slicing = choose_slicing(l, a, b, in, out, sums_fit);
    int64_t k = rcc_last_dim(&a->shape, 1);
    int64_t macs = rcc_shape_elements(&a->shape) * rcc_last_dim(&b->shape, 1);
    if (!slicing && l->search->lacks_recipes)
        return rcc_multiply_on_host(l, a, b, in, out, RCC_RULED_OUT);
    l->program->macs += macs;
    if (!slicing) {
        rcc_error(l->ctx, l->node->loc, "%s '%s': no allowed recipe multiplies %s into %s over %lld terms",
                  rcc_ops[l->node->op].name, l->node->name, rcc_dtypes[in].name, rcc_dtypes[out].name,
                  (long long)k);
        rcc_hint(l->ctx, in == RCC_I16 ? "sums of i16 saturate, so they cannot be split; use at most 1024 "
                                         "terms, or cast the operands to i8 or f16"
                                       : "cast the operands to f16 or i8");
        return (struct rcc_view){0};
    }
    struct rcc_view features =
        rcc_npu_operand(l, a,
                        &(struct rcc_operand_needs){.dtype = in,
                                                    .has_form = slicing->has_form,
                                                    .form = slicing->form,
                                                    .needs_finite_spare = in == RCC_F16 || in == RCC_BF16});
    struct rcc_view sum = add_slices(l, &features, b, slicing);
    l->program->npu_macs += macs;
    return rcc_dtypes[out].is_float || sum.storage->dtype == out ? sum : saturate_on_host(l, &sum, out);
}

/* NumPy treats a vector as one row on the left and as one column on the right. */
static struct rcc_view as_matrices(struct rcc_lowering *l, int index)
{
    struct rcc_view view = rcc_operand_value(l, index);
    if (view.shape.rank > 1)
        return view;
    struct rcc_shape shape =
        index == 0 ? rcc_matrix_shape(1, view.shape.dims[0]) : rcc_matrix_shape(view.shape.dims[0], 1);
    return rcc_reshaped(l, &view, &shape);
}

/* With one matrix on the right, all rows on the left share each pass over it. */
static bool flatten_batches(struct rcc_lowering *l, struct rcc_view *a, struct rcc_view *b, enum rcc_dtype in)
{
    int64_t k = rcc_last_dim(&a->shape, 1);
    struct rcc_shape rows = rcc_matrix_shape(rcc_shape_elements(&a->shape) / k, k);
    struct rcc_view flat;
    if (rcc_batch_count(&b->shape) != 1 || (!rcc_view_reshape(a, &rows, &flat) && rcc_is_npu_matrix(a, in)))
        return false;
    struct rcc_shape matrix = rcc_matrix_shape(k, rcc_last_dim(&b->shape, 1));
    *a = rcc_reshaped(l, a, &rows);
    *b = rcc_reshaped(l, b, &matrix);
    return true;
}

static void broadcast_batches(struct rcc_view *a, struct rcc_view *b)
{
    struct rcc_shape shape = {.rank = (int)rcc_max(a->shape.rank, b->shape.rank)};
    for (int back = 3; back <= shape.rank; back++)
        shape.dims[shape.rank - back] = rcc_max(rcc_last_dim(&a->shape, back), rcc_last_dim(&b->shape, back));
    struct rcc_view *views[] = {a, b};
    for (size_t i = 0; i < RCC_COUNT(views); i++) {
        struct rcc_shape own =
            rcc_with_matrix(&shape, rcc_last_dim(&views[i]->shape, 2), rcc_last_dim(&views[i]->shape, 1));
        *views[i] = rcc_view_broadcast(views[i], &own);
    }
}

/* An f16 product whose partial sums might overflow can be computed at a smaller scale, which its constant
 * weights take and the host undoes. Only finite operands matter, as any other gives no finite sum. */
static bool can_shrink_sums(struct rcc_lowering *l, struct rcc_float_product *p)
{
    const struct rcc_node *node = l->node;
    if (node->dtype != RCC_F16 || !p->b.storage->constant || node->inputs[1]->shape.rank < 2 ||
        !l->placements[node->id].meets_host)
        return false;
    double root = sqrt((double)rcc_last_dim(&p->a.shape, 1));
    double row = fmin(l->intervals[node->inputs[0]->id].row, RCC_F16_MAX * root);
    struct rcc_value_extent sums = {
        rcc_with_sum_error(row * l->intervals[node->inputs[1]->id].column, rcc_last_dim(&p->a.shape, 1)),
        p->c_extent.least, false};
    struct rcc_exponents exponents = rcc_exponents_for(sums);
    if (exponents.low > rcc_min(exponents.high, rcc_exponents_for(p->b_extent).high))
        return false;
    const struct rcc_slicing *fastest = choose_slicing(l, &p->a, &p->b, RCC_F16, RCC_F16, true);
    if (!fastest || fastest->k >= rcc_last_dim(&p->a.shape, 1))
        return false;
    p->c_extent = sums;
    return true;
}

struct rcc_view rcc_lower_matmul(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    enum rcc_dtype in = node->inputs[0]->dtype;
    struct rcc_view a = as_matrices(l, 0), b = as_matrices(l, 1);
    if (!flatten_batches(l, &a, &b, rcc_stream_dtype(in)))
        broadcast_batches(&a, &b);
    struct rcc_float_product floats = {a,
                                       b,
                                       l->extents[node->inputs[0]->id],
                                       l->extents[node->inputs[1]->id],
                                       l->extents[node->id],
                                       rcc_result_needs_of(l)};
    /* The bound of a product is one of each partial sum too. */
    bool sums_fit = isfinite(floats.c_extent.most);
    struct rcc_view product = in == RCC_F32 || (!sums_fit && can_shrink_sums(l, &floats))
                                  ? rcc_multiply_floats(l, &floats)
                                  : rcc_multiply(l, &a, &b, in, node->dtype, sums_fit);
    return product.storage ? rcc_reshaped(l, &product, &node->shape) : product;
}
