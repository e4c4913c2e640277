/* Lowers attention to blocks of heads and rows. Each block is a matmul for its scores, one host pass for mask
 * and softmax, and a matmul for its context. The blocks form a pipeline, so that scratch does not grow with
 * the square of the length, and the host works on one block while the NPU works on its neighbours. */
#include <math.h>

#include "compiler/cost/attention_blocks.h"
#include "compiler/cost/work.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/products.h"
#include "ir/base/numbers.h"
#include "ir/host/row_pass.h"

/* Every view is [batches, key heads, queries to a key head, rows, columns]. */
enum { BATCHES, HEADS, GROUP, ROWS, COLS, RANK };

struct attention {
    struct rcc_lowering *l;
    struct rcc_view q, k, v, mask;
    struct rcc_value_extent q_extent, k_extent, scores_extent; /* once scaled */
    double key_scale, late_scale;
    int64_t tokens;
    bool is_on_host;
    struct rcc_kernel *latest_scores;
};

static struct rcc_view grouped(struct rcc_lowering *l, const struct rcc_view *view, int64_t heads)
{
    int64_t own_heads = rcc_last_dim(&view->shape, 3);
    struct rcc_shape shape = {RANK,
                              {rcc_batch_count(&view->shape) / own_heads, heads, own_heads / heads,
                               rcc_last_dim(&view->shape, 2), rcc_last_dim(&view->shape, 1)}};
    return rcc_reshaped(l, view, &shape);
}

/* An operand with the result's leading dimensions, its own heads, and these rows and columns. */
static struct rcc_view spread(const struct rcc_lowering *l, const struct rcc_view *view, int64_t heads,
                              int64_t rows, int64_t cols)
{
    struct rcc_shape shape = rcc_with_matrix(&l->node->shape, rows, cols);
    if (shape.rank > 2)
        shape.dims[shape.rank - 3] = heads;
    return rcc_view_broadcast(view, &shape);
}

static struct rcc_view operand(struct rcc_lowering *l, const struct rcc_view *view, int64_t own_heads,
                               int64_t heads)
{
    struct rcc_view whole =
        spread(l, view, own_heads, rcc_last_dim(&view->shape, 2), rcc_last_dim(&view->shape, 1));
    return grouped(l, &whole, heads);
}

/* The host packs the keys anyway. Scaling them down there keeps scores in range that would overflow unscaled.
 */
static struct rcc_view scaled(struct rcc_lowering *l, struct rcc_view view, double scale)
{
    return scale == 1 ? view : rcc_host_scaled(l, &view, scale);
}

static struct rcc_value_extent scaled_extent(struct rcc_value_extent extent, double scale)
{
    return (struct rcc_value_extent){extent.most * fabs(scale), extent.least * fabs(scale), extent.is_fp16};
}

static int position(struct rcc_host_builder *b, int back)
{
    int axis = b->host->shape.rank - back;
    return axis < 0
               ? rcc_host_number(b, 0)
               : rcc_host_emit(b, (struct rcc_instruction){.opcode = RCC_HOST_POSITION, .integer = axis});
}

static struct rcc_view softmax(struct attention *a, const struct rcc_view *scores,
                               const struct rcc_view *mask, int64_t first_row)
{
    struct rcc_host_builder b =
        rcc_host_begin(a->l, &scores->shape, RCC_F32, "attention's softmax needs fp32 and exact zeros");
    struct rcc_view stored = *scores;
    stored.held.exponent = 0;
    int value = rcc_host_load(&b, &stored);
    double scale = ldexp(a->late_scale, scores->held.exponent);
    if (scale != 1)
        value = rcc_host_binary(&b, RCC_HOST_MUL, value, rcc_host_number(&b, scale));
    if (mask->storage) {
        int given = rcc_host_load(&b, mask);
        value = mask->storage->dtype == RCC_BOOL
                    ? rcc_host_select(&b, given, value, rcc_host_number(&b, -INFINITY))
                    : rcc_host_binary(&b, RCC_HOST_ADD, value, given);
    }
    if (a->l->node->attrs.causal && a->tokens > 1) {
        int key = position(&b, 1), row = position(&b, 2);
        int last_key =
            rcc_host_binary(&b, RCC_HOST_ADD, row,
                            rcc_host_number(&b, (double)(first_row + scores->shape.dims[COLS] - a->tokens)));
        int attends = rcc_host_binary(&b, RCC_HOST_LESS_EQUAL, key, last_key);
        value = rcc_host_select(&b, attends, value, rcc_host_number(&b, -INFINITY));
    }
    value = rcc_host_emit(&b, (struct rcc_instruction){.opcode = RCC_HOST_SOFTMAX,
                                                       .sources = {(uint16_t)value},
                                                       .real = 0,
                                                       .integer = RCC_ROUND_FREELY});
    return rcc_host_result(&b, value, &scores->shape);
}

/* Heads that share their keys can share each pass over them, as more rows of one matmul. */
static struct rcc_view product(const struct attention *a, struct rcc_float_product p)
{
    struct rcc_lowering *l = a->l;
    const struct rcc_view *left = &p.a, *right = &p.b;
    struct rcc_shape shape = left->shape,
                     result = rcc_with_matrix(&shape, shape.dims[ROWS], right->shape.dims[COLS]);
    if (shape.dims[GROUP] * shape.dims[ROWS] <= RCC_MOST_FOLDED_ROWS) {
        shape.dims[ROWS] *= shape.dims[GROUP];
        shape.dims[GROUP] = 1;
    }
    struct rcc_shape right_shape = rcc_with_matrix(&shape, right->shape.dims[ROWS], right->shape.dims[COLS]);
    p.a = rcc_reshaped(l, left, &shape);
    p.b = rcc_view_broadcast(right, &right_shape);
    struct rcc_view value =
        a->is_on_host                ? rcc_multiply_on_host(l, &p.a, &p.b, RCC_F32, RCC_F32,
                                                            "one token's attention over so short a cache is faster there")
        : l->node->dtype == RCC_BF16 ? rcc_multiply(l, &p.a, &p.b, RCC_BF16, RCC_F32, true)
                                     : rcc_multiply_floats(l, &p);
    return value.storage ? rcc_reshaped(l, &value, &result) : rcc_new_dense(l, RCC_F32, &result);
}

static struct rcc_view part_of(const struct rcc_view *view, struct rcc_range heads,
                               const struct rcc_range *rows)
{
    struct rcc_view part = rcc_view_slice(view, HEADS, heads.first, heads.count, 1);
    return rows ? rcc_view_slice(&part, ROWS, rows->first, rows->count, 1) : part;
}

static struct rcc_view attend(struct attention *a, const struct rcc_view *k, struct rcc_range heads,
                              struct rcc_range rows)
{
    struct rcc_lowering *l = a->l;
    rcc_kernel_list *kernels = &l->program->kernels;
    struct rcc_view q = part_of(&a->q, heads, &rows), keys = rcc_view_swap(k, ROWS, COLS),
                    v = part_of(&a->v, heads, NULL);
    struct rcc_view mask = a->mask.storage ? part_of(&a->mask, heads, &rows) : a->mask;
    enum rcc_result_needs needs = rcc_result_needs_of(l);

    size_t first_kernel = kernels->count;
    struct rcc_view scores =
        product(a, (struct rcc_float_product){q, keys, a->q_extent, a->k_extent, a->scores_extent,
                                              needs == RCC_EVERY_DIGIT ? needs : RCC_HOST_RESULT});
    struct rcc_kernel *earlier = a->latest_scores;
    for (size_t i = first_kernel; i < kernels->count; i++) {
        if (kernels->items[i]->kind == RCC_KIND_CONV) {
            kernels->items[i]->after = kernels->items[i]->after ? kernels->items[i]->after : earlier;
            a->latest_scores = kernels->items[i];
        }
    }
    struct rcc_view weights = softmax(a, &scores, &mask, rows.first);
    /* The weights add up to 1, so no partial sum is larger than the values. */
    return product(a, (struct rcc_float_product){weights,
                                                 v,
                                                 {.most = 1, .is_fp16 = true},
                                                 l->extents[l->node->inputs[2]->id],
                                                 l->extents[l->node->id],
                                                 needs});
}

static bool is_packed_cache(const struct rcc_view *view)
{
    return view->storage->home == RCC_HOME_STATE && view->storage->arrangement == RCC_PACKED;
}

static struct rcc_view attend_in_blocks(struct attention *a)
{
    const int64_t *dims = a->q.shape.dims;
    struct rcc_attention_sizes sizes = {a->l->node->dtype == RCC_BF16 ? RCC_BF16 : RCC_F16,
                                        dims[BATCHES],
                                        dims[HEADS],
                                        dims[GROUP],
                                        dims[ROWS],
                                        a->k.shape.dims[ROWS],
                                        dims[COLS],
                                        a->v.shape.dims[COLS]};
    a->is_on_host = a->l->search->optimise && sizes.rows == 1 && is_packed_cache(&a->k) &&
                    is_packed_cache(&a->v) && rcc_is_attention_for_host(a->l->search, &sizes);
    struct rcc_attention_block block = a->is_on_host ? (struct rcc_attention_block){sizes.heads, sizes.rows}
                                                     : rcc_choose_attention_block(a->l->search, &sizes);
    size_t head_parts = (size_t)rcc_ceil_div(dims[HEADS], block.heads),
           row_parts = (size_t)rcc_ceil_div(dims[ROWS], block.rows);
    struct rcc_view *across = RCC_NEW_ARRAY(&a->l->ctx->arena, struct rcc_view, head_parts);
    struct rcc_view *down = RCC_NEW_ARRAY(&a->l->ctx->arena, struct rcc_view, row_parts);
    struct rcc_view *keys = RCC_NEW_ARRAY(&a->l->ctx->arena, struct rcc_view, head_parts);
    for (size_t r = 0; r < row_parts; r++) {
        struct rcc_range rows = {(int64_t)r * block.rows,
                                 rcc_min(block.rows, dims[ROWS] - (int64_t)r * block.rows)};
        for (size_t h = 0; h < head_parts; h++) {
            struct rcc_range heads = {(int64_t)h * block.heads,
                                      rcc_min(block.heads, dims[HEADS] - (int64_t)h * block.heads)};
            if (r == 0)
                keys[h] = scaled(a->l, part_of(&a->k, heads, NULL), a->key_scale);
            across[h] = attend(a, &keys[h], heads, rows);
            if (rcc_has_too_many_kernels(a->l))
                return (struct rcc_view){0};
        }
        down[r] = rcc_join(a->l, across, head_parts, HEADS, true);
    }
    return rcc_join(a->l, down, row_parts, ROWS, true);
}

struct rcc_view rcc_lower_attention(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    struct rcc_view q = rcc_operand_value(l, 0), k = rcc_operand_value(l, 1), v = rcc_operand_value(l, 2);
    int64_t query_heads = rcc_last_dim(&node->shape, 3),
            heads = rcc_max(rcc_last_dim(&k.shape, 3), rcc_last_dim(&v.shape, 3));
    bool scales_keys = fabs(node->attrs.scale) < 1 && fabs(node->attrs.scale) > 0x1p-8;
    bool is_cached = k.storage->home == RCC_HOME_STATE; /* and so packed already */
    if (scales_keys && is_cached)
        q = scaled(l, q, node->attrs.scale);
    struct attention a = {.l = l,
                          .key_scale = scales_keys && !is_cached ? node->attrs.scale : 1,
                          .late_scale = scales_keys ? 1 : node->attrs.scale,
                          .tokens = rcc_last_dim(&q.shape, 2)};
    size_t q_id = node->inputs[0]->id, k_id = node->inputs[1]->id;
    double early_scale = scales_keys ? node->attrs.scale : 1;
    a.q_extent = scaled_extent(l->extents[q_id], is_cached ? early_scale : 1);
    a.k_extent = scaled_extent(l->extents[k_id], a.key_scale);
    a.k_extent.is_fp16 |= is_cached && k.storage->dtype == RCC_F16;
    /* A softmax needs its scores to a fixed step, whatever their size. */
    a.scores_extent = (struct rcc_value_extent){
        rcc_with_sum_error(fabs(early_scale) * l->intervals[q_id].row * l->intervals[k_id].row,
                           rcc_last_dim(&q.shape, 1)),
        1 / fabs(a.late_scale), false};
    a.q = operand(l, &q, query_heads, heads);
    a.v = operand(l, &v, heads, heads);
    a.k = operand(l, &k, heads, heads);
    if (node->input_count == 4) {
        struct rcc_view given = rcc_operand_value(l, 3),
                        mask = spread(l, &given, query_heads, a.tokens, a.k.shape.dims[ROWS]);
        a.mask = grouped(l, &mask, heads);
    }
    struct rcc_view context = attend_in_blocks(&a);
    return context.storage ? rcc_reshaped(l, &context, &node->shape) : context;
}
