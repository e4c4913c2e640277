/* Brings a constant matrix into fp16 when its rows or columns differ widely in size. Each row's scale moves
 * to the activation that it multiplies, which then measures a term and not just an operand, and each column's
 * scale moves to the result. */
#include <math.h>

#include "compiler/lower/products.h"
#include "ir/base/numbers.h"

/* Up to this ratio one scale leaves the quietest lines all their digits, even where rows and columns cross.
 */
#define EVEN_SPREAD 0x1p14

/* A balanced weight below this cannot be relied on to carry a row's largest term. */
#define HOLE 0x1p-10

/* And one below this has lost digits. Among random weights, only one in millions does by chance. */
#define FAINT 0x1p-24
#define FAINT_BY_CHANCE 0x1p-16

/* One block of the weight port, which the host multiplies about as soon as it could pack the activations. */
enum { FEW_WEIGHTS = RCC_K_BLOCK * RCC_K_BLOCK };

struct matrix {
    const struct rcc_constant *constant;
    int64_t lines, length; /* as it is stored */
    bool is_transposed;    /* a stored line is a column of the weights */
    float *line, *row_scales, *column_scales;
    double counted, holes, faint; /* of the weights whose row and column are not all zeros */
};

static bool find_matrix(const struct rcc_view *view, struct matrix *m)
{
    int64_t k = rcc_last_dim(&view->shape, 2), n = rcc_last_dim(&view->shape, 1);
    struct rcc_view distinct = rcc_view_unbroadcast(view, view->shape.rank - 2),
                    swapped = rcc_view_swap(&distinct, view->shape.rank - 2, view->shape.rank - 1);
    bool is_transposed = !rcc_view_is_whole(&distinct);
    *m = (struct matrix){.constant = view->storage->constant,
                         .lines = is_transposed ? n : k,
                         .length = is_transposed ? k : n,
                         .is_transposed = is_transposed};
    return rcc_batch_count(&distinct.shape) == 1 && (!is_transposed || rcc_view_is_whole(&swapped));
}

enum pass { SCALE_ROWS, SCALE_COLUMNS, COUNT_HOLES };

static void visit(struct matrix *m, enum pass pass)
{
    for (int64_t i = 0; i < m->lines; i++) {
        rcc_constant_read_floats(m->constant, i * m->length, 1, m->length, m->line);
        for (int64_t j = 0; j < m->length; j++) {
            float size = fabsf(m->line[j]);
            float *row = &m->row_scales[m->is_transposed ? j : i],
                  *column = &m->column_scales[m->is_transposed ? i : j];
            if (pass == SCALE_ROWS) {
                *row = size > *row ? size : *row;
            } else if (pass == SCALE_COLUMNS) {
                *column = size > 0 && size / *row > *column ? size / *row : *column;
            } else if (*row > 0 && *column > 0) {
                m->counted++;
                m->holes += size / *row < HOLE * *column;
                m->faint += size > 0 && size / *row < FAINT * *column;
            }
        }
    }
}

static void round_to_binades(float *scales, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        scales[i] = scales[i] > 0 ? ldexpf(1, ilogbf(scales[i])) : 0;
}

static const struct rcc_constant *divided(struct rcc_arena *arena, const struct rcc_constant *constant,
                                          const float *scales, int64_t count, int64_t stride, double top)
{
    double *factors = RCC_NEW_ARRAY(arena, double, count);
    for (int64_t i = 0; i < count; i++)
        factors[i] = scales[i] > 0 ? top / scales[i] : 1;
    return rcc_constant_scaled(arena, constant, (struct rcc_factors){factors, count, stride}, RCC_F32);
}

static struct rcc_view row_view(struct rcc_lowering *l, float *values, int64_t count)
{
    struct rcc_tensor row = {RCC_F32, rcc_matrix_shape(1, count), values};
    return rcc_constant_view(l, rcc_constant_of_tensor(&l->ctx->arena, &row));
}

static double spread(const struct rcc_line_sizes *lines)
{
    return isfinite(lines->quietest) ? lines->loudest / lines->quietest : 1;
}

struct rcc_balanced_weights rcc_balance_weights(struct rcc_lowering *l, const struct rcc_view *view,
                                                bool left_is_bounded, int top)
{
    struct rcc_arena *arena = &l->ctx->arena;
    struct rcc_balanced_weights result = {.exponents = {1, 0}};
    if (!view->storage->constant)
        return result;
    const struct rcc_survey *survey = rcc_survey_constant(arena, &l->facts.surveys, view->storage->constant);
    struct matrix m;
    bool is_one_matrix = find_matrix(view, &m);
    /* A huge activation that meets a row of zeros would set its row's scale, and drown the terms that count.
     */
    bool ignores_some =
        !left_is_bounded &&
        (view->step[view->shape.rank - 2].col == 1 && rcc_last_dim(&view->shape, 1) > 1 ? &survey->columns
                                                                                        : &survey->rows)
                ->zero_share > 0;
    bool is_even = spread(&survey->rows) * spread(&survey->columns) <= EVEN_SPREAD && !ignores_some;
    if (is_even)
        result.exponents = rcc_exponents_for((struct rcc_value_extent){
            fmax(-survey->low, survey->high), fmin(survey->rows.quietest, survey->columns.quietest), false});
    result.are_few = m.lines * m.length <= FEW_WEIGHTS;
    result.has_holes = !left_is_bounded && survey->is_sparse;
    bool has_exponent = result.exponents.low <= result.exponents.high;
    if (!is_one_matrix || !survey->is_finite || (has_exponent && (left_is_bounded || !result.are_few)))
        return result;

    int64_t k = rcc_last_dim(&view->shape, 2), n = rcc_last_dim(&view->shape, 1);
    m.line = RCC_NEW_ARRAY(arena, float, m.length);
    m.row_scales = RCC_NEW_ARRAY(arena, float, k);
    m.column_scales = RCC_NEW_ARRAY(arena, float, n);
    visit(&m, SCALE_ROWS);
    round_to_binades(m.row_scales, k);
    visit(&m, SCALE_COLUMNS);
    round_to_binades(m.column_scales, n);
    /* With many holes, a result may have no term from the largest activation, beside which the others vanish.
     */
    visit(&m, COUNT_HOLES);
    result.has_faint_weights = m.faint > FAINT_BY_CHANCE * m.counted;
    result.has_holes = result.has_faint_weights || m.holes > RCC_SPARSE_SHARE * m.counted;
    if (has_exponent)
        return result;
    const struct rcc_constant *by_rows =
        divided(arena, m.constant, m.row_scales, k, m.is_transposed ? 1 : n, 1);
    result.weights = *view;
    result.weights.storage = rcc_constant_view(l, divided(arena, by_rows, m.column_scales, n,
                                                          m.is_transposed ? k : 1, ldexp(1, top)))
                                 .storage;
    result.row_scales = row_view(l, m.row_scales, k);
    result.column_scales = row_view(l, m.column_scales, n);
    return result;
}
