/* Softmax and sums along the rows of a tensor that is on the NPU, from matmuls with constant weights.
 * docs/ranges.md derives the softmax's error bound. */
#include <math.h>

#include "compiler/cost/work.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/npu_operands.h"
#include "compiler/lower/placement.h"
#include "compiler/lower/products.h"
#include "ir/base/numbers.h"

/* The table spans 10.7 below its top, where exp falls under its last unit. */
enum { TABLE_GAIN = 3072, TABLE_END = (RCC_LUT_POINTS - 1) * RCC_LUT_STEP, TABLE_MINUS_EXP = 15 };

/* Each keeps the error within 1% of a probability, plus 4e-6. */
enum { NARROW_SPREAD = 4, LONGEST_NARROW_ROW = 1024, LONGEST_SHIFTED_ROW = 2 * RCC_K_BLOCK };

/* Masks, which lower a score by 100 or more, are left to the host. */
enum { MASK_DEPTH = 80 };

/* Up to here the table's fp32 bias is exact enough, and 1 / length is a normal fp16 number. */
enum { LARGEST_NARROW_SCORE = 256, LONGEST_MEAN = 16384 };

/* Up to here one square matmul both sums a row and broadcasts the sum. */
enum { SHORT_ROW = 2 * RCC_K_BLOCK };

static int64_t cols_of(const struct rcc_view *view)
{
    return rcc_last_dim(&view->shape, 1);
}

/* This work is not a product of the graph, so it does not count among its MACs. */
static struct rcc_view times(struct rcc_lowering *l, const struct rcc_view *a,
                             const struct rcc_constant *weights, int64_t cols, enum rcc_dtype out)
{
    struct rcc_view matrix = rcc_constant_view(l, weights);
    struct rcc_shape shape = rcc_with_matrix(&a->shape, cols_of(a), cols);
    matrix = rcc_view_broadcast(&matrix, &shape);
    int64_t macs = l->program->macs, npu_macs = l->program->npu_macs;
    struct rcc_view product = rcc_multiply(l, a, &matrix, RCC_F16, out, true);
    l->program->macs = macs;
    l->program->npu_macs = npu_macs;
    return product;
}

static struct rcc_view summed(struct rcc_lowering *l, const struct rcc_view *a, double weight, int64_t cols,
                              enum rcc_dtype out)
{
    return times(l, a, rcc_constant_scalar(&l->ctx->arena, RCC_F16, weight), cols, out);
}

/* Column j of the result is column j + shift of `a`, counted around the row. */
static struct rcc_view rotated(struct rcc_lowering *l, const struct rcc_view *a, int64_t shift, int64_t cols)
{
    struct rcc_arena *arena = &l->ctx->arena;
    int64_t k = cols_of(a);
    struct rcc_tensor picks = {RCC_F16, rcc_matrix_shape(k, cols), RCC_NEW_ARRAY(arena, uint16_t, k * cols)};
    for (int64_t col = 0; col < cols; col++)
        rcc_store_real(RCC_F16, picks.data, (col + shift) % k * cols + col, 1);
    return times(l, a, rcc_constant_of_tensor(arena, &picks), cols, RCC_F16);
}

static struct rcc_view combined(struct rcc_lowering *l, struct rcc_view a, enum rcc_combine combine,
                                struct rcc_view x)
{
    return rcc_stream(l, &a, &x, RCC_F16, &(struct rcc_epilogue){.combine = combine});
}

/* In every column. A row that ends inside a block is folded by a matmul, which leaves its spare columns out.
 */
static struct rcc_view row_maximum(struct rcc_lowering *l, const struct rcc_view *scores)
{
    int last = scores->shape.rank - 1;
    int64_t cols = cols_of(scores);
    struct rcc_view most = *scores;
    if (cols > RCC_K_BLOCK) {
        struct rcc_view rest = cols % RCC_K_BLOCK ? rotated(l, scores, RCC_K_BLOCK, RCC_K_BLOCK)
                                                  : rcc_view_slice(scores, last, RCC_K_BLOCK, RCC_K_BLOCK, 1);
        most = combined(l, rest, RCC_MAX_X, rcc_view_slice(scores, last, 0, RCC_K_BLOCK, 1));
    }
    for (int64_t shift = 1; shift < cols_of(&most); shift *= 2)
        most = combined(l, rotated(l, &most, shift, cols_of(&most)), RCC_MAX_X, most);
    return cols > RCC_K_BLOCK ? rotated(l, &most, 0, cols) : most;
}

/* exp(rate * (x - top)). No entry is 0, which the output converter would turn into a large number. */
static struct rcc_view exponentials(struct rcc_lowering *l, const struct rcc_view *x, double top, double rate)
{
    struct rcc_lut *lut = RCC_NEW(&l->ctx->arena, struct rcc_lut);
    lut->gain = (float)(TABLE_GAIN * rate);
    lut->bias = (float)(TABLE_END - top * lut->gain);
    lut->minus_exp = TABLE_MINUS_EXP;
    for (int table = 0; table < 2; table++) {
        for (int point = 0; point < RCC_LUT_POINTS; point++) {
            double below_top = (double)((2 - table) * TABLE_END - point * RCC_LUT_STEP) / TABLE_GAIN;
            lut->tables[table][point] = (int16_t)fmax(1, round(INT16_MAX * exp(-below_top)));
        }
    }
    return rcc_stream(l, x, NULL, RCC_F16, &(struct rcc_epilogue){.lut = lut});
}

/* The table's floor would add up in a product with the probabilities. Squared, it underflows to 0. */
static struct rcc_view shifted_exponentials(struct rcc_lowering *l, const struct rcc_view *scores)
{
    struct rcc_view shifted = combined(l, *scores, RCC_MINUS_X, row_maximum(l, scores));
    struct rcc_view roots = exponentials(l, &shifted, 0, 0.5);
    return combined(l, roots, RCC_TIMES_X, roots);
}

static bool is_narrow(struct rcc_interval scores)
{
    return scores.high - scores.low <= NARROW_SPREAD && fabs(scores.high) <= LARGEST_NARROW_SCORE;
}

static struct rcc_work chain_work(const struct rcc_shape *shape, int64_t k, int64_t cols)
{
    k = rcc_round_up(k, RCC_K_BLOCK);
    cols = rcc_round_up(cols, RCC_K_BLOCK);
    return (struct rcc_work){.kind = k ? RCC_KIND_CONV : RCC_KIND_STREAM,
                             .in = RCC_F16,
                             .out = RCC_F16,
                             .a_form = RCC_CUBE,
                             .c_form = RCC_CUBE,
                             .a_pitch = k ? k : cols,
                             .c_pitch = cols,
                             .batches = rcc_batch_count(shape),
                             .geometry = k ? rcc_matmul_geometry(rcc_last_dim(shape, 2), k, cols)
                                           : rcc_elementwise_geometry(rcc_last_dim(shape, 2), cols)};
}

/* The host's way ends the submit. Each maximum is taken to fuse into its rotation. The table's load is left
 * out: its time is barely known, and a job may have the table already. */
static bool chain_pays(struct rcc_search *search, const struct rcc_shape *shape, bool shifts)
{
    int64_t cols = rcc_last_dim(shape, 1), rotations = 0;
    for (int64_t shift = 1; shifts && shift < rcc_min(cols, RCC_K_BLOCK); shift *= 2)
        rotations++;
    const struct rcc_work works[] = {chain_work(shape, 0, cols),
                                     chain_work(shape, cols, cols > SHORT_ROW ? 1 : cols),
                                     chain_work(shape, 1, cols), chain_work(shape, 1, 1)};
    bool folds = shifts && cols > RCC_K_BLOCK;
    const int64_t repeats[] = {2 + 2 * shifts, 1, folds || cols > SHORT_ROW, rotations + folds};
    const struct rcc_machine *machine = &search->machine;
    double elements = (double)rcc_shape_elements(shape);
    struct rcc_host_pass pass = {
        elements / (double)cols, (double)cols, RCC_F16, RCC_F16, 1, RCC_HOST_SOFTMAX, 1};
    return rcc_alone_us(search, works, repeats, RCC_COUNT(works)) <=
           rcc_barrier_us(machine) + 2 * rcc_sync_us(machine, elements * rcc_dtypes[RCC_F16].size) +
               rcc_host_pass_us(machine, pass);
}

static bool is_along_rows(const struct rcc_node *node)
{
    const struct rcc_shape *shape = &node->inputs[0]->shape;
    return shape->rank >= 2 && node->attrs.axis == shape->rank - 1 &&
           (node->dtype == RCC_F16 || node->dtype == RCC_F32);
}

static struct rcc_shape as_one_matrix(const struct rcc_shape *shape)
{
    return rcc_matrix_shape(rcc_shape_elements(shape) / rcc_last_dim(shape, 1), rcc_last_dim(shape, 1));
}

bool rcc_has_softmax_recipes(const struct rcc_search *search)
{
    static const struct rcc_lut any_table;
    return rcc_epilogue_is_allowed(search, RCC_F16, &(struct rcc_epilogue){.lut = &any_table}) &&
           rcc_epilogue_is_allowed(search, RCC_F16, &(struct rcc_epilogue){.combine = RCC_OVER_X});
}

/* Bounded scores hold no infinity, which a rotation would spread along its row. */
static bool suits_chain(struct rcc_search *search, const struct rcc_node *node,
                        const struct rcc_interval *intervals)
{
    if (node->op != RCC_OP_SOFTMAX || !is_along_rows(node) || !rcc_has_softmax_recipes(search) ||
        !rcc_fills_table_tasks(search, node))
        return false;
    struct rcc_interval scores = intervals[node->inputs[0]->id];
    bool shifts = !is_narrow(scores);
    struct rcc_shape rows = as_one_matrix(&node->shape);
    return scores.high - scores.low <= MASK_DEPTH &&
           rcc_last_dim(&node->shape, 1) <= (shifts ? LONGEST_SHIFTED_ROW : LONGEST_NARROW_ROW) &&
           chain_pays(search, &rows, shifts);
}

/* The host makes a pass over an output anyway. */
void rcc_place_softmaxes(struct rcc_lowering *l)
{
    for (size_t i = 0; i < l->graph->nodes.count; i++)
        l->placements[i].suits_chain = !l->placements[i].is_output && !l->placements[i].host_reason &&
                                       suits_chain(l->search, l->graph->nodes.items[i], l->intervals);
}

static struct rcc_view softmax_chain(struct rcc_lowering *l, struct rcc_view scores)
{
    struct rcc_interval range = l->intervals[l->node->inputs[0]->id];
    int64_t cols = cols_of(&scores);
    if (!chain_pays(l->search, &scores.shape, !is_narrow(range))) /* separate matrices take more tasks */
        return (struct rcc_view){0};
    struct rcc_view terms =
        is_narrow(range) ? exponentials(l, &scores, range.high, 1) : shifted_exponentials(l, &scores);
    struct rcc_view sum = summed(l, &terms, 1, cols > SHORT_ROW ? 1 : cols, RCC_F16);
    if (cols > SHORT_ROW)
        sum = summed(l, &sum, 1, cols, RCC_F16);
    return combined(l, terms, RCC_OVER_X, sum);
}

/* A sum that might not fit fp16 leaves the NPU in fp32, which pays only if that shortens the row. */
static struct rcc_view row_sum(struct rcc_lowering *l, const struct rcc_view *rows)
{
    struct rcc_interval range = l->intervals[l->node->id];
    double divisor = l->node->op == RCC_OP_REDUCE_MEAN ? (double)cols_of(rows) : 1;
    if (isfinite(range.high - range.low) && divisor <= LONGEST_MEAN && l->node->dtype == RCC_F16)
        return summed(l, rows, 1 / divisor, 1, RCC_F16);
    if (cols_of(rows) <= SHORT_ROW)
        return (struct rcc_view){0};
    struct rcc_view sum = summed(l, rows, 1, 1, RCC_F32);
    if (divisor == 1)
        return sum;
    struct rcc_host_builder b = rcc_host_begin(l, &sum.shape, RCC_F32, "it divides the NPU's fp32 sums");
    int value = rcc_host_load(&b, &sum);
    return rcc_host_result(&b, rcc_host_binary(&b, RCC_HOST_DIV, value, rcc_host_number(&b, divisor)),
                           &sum.shape);
}

struct rcc_view rcc_try_npu_row_op(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    struct rcc_view rows = rcc_operand_value(l, 0), result = {0}, joined;
    struct rcc_shape matrix = as_one_matrix(&rows.shape);
    if (rcc_view_reshape(&rows, &matrix, &joined) && rcc_is_npu_matrix(&joined, RCC_F16))
        rows = joined;
    if (l->placements[node->id].host_reason || !is_along_rows(node) || !rcc_is_npu_matrix(&rows, RCC_F16))
        return result;
    if (node->op == RCC_OP_REDUCE_SUM || node->op == RCC_OP_REDUCE_MEAN)
        result = row_sum(l, &rows);
    else if (l->placements[node->id].suits_chain)
        result = softmax_chain(l, rows);
    return result.storage ? rcc_reshaped(l, &result, &node->shape) : result;
}
