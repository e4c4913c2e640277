#include "compiler/cost/slicing.h"

#include <math.h>

#include "compiler/cost/work.h"
#include "ir/base/hash.h"
#include "ir/schedule/cbuf.h"
#include "ir/schedule/recipes.h"

enum { PATIENCE = 4 };

/* The most terms whose sum cannot leave `dtype`, whatever the operands hold. */
static int64_t safe_terms(enum rcc_dtype in, enum rcc_dtype dtype)
{
    return rcc_dtypes[dtype].max / (rcc_dtypes[in].min * rcc_dtypes[in].min);
}

static enum rcc_dtype widest_result(enum rcc_dtype in)
{
    return rcc_dtypes[in].is_float ? RCC_F32 : in == RCC_I4 ? RCC_I16 : RCC_I32;
}

/* Saturating a partial sum would lose what a later slice takes back. */
static bool is_exact(const struct rcc_matmul *matmul, const struct rcc_slicing *slicing)
{
    if (rcc_dtypes[matmul->in].is_float)
        return !matmul->needs_wide_sums || slicing->k >= rcc_k(&matmul->geometry) ||
               slicing->partial == RCC_F32;
    if (slicing->k >= rcc_k(&matmul->geometry) && slicing->partial == matmul->out && matmul->in != RCC_I4)
        return true;
    int64_t terms = slicing->sum >= RCC_SUM_HOST ? rcc_min(slicing->k, rcc_k(&matmul->geometry))
                                                 : rcc_k(&matmul->geometry);
    return slicing->partial == widest_result(matmul->in) &&
           terms <= rcc_max(matmul->exact_terms, safe_terms(matmul->in, slicing->partial));
}

static double host_sum_us(const struct rcc_machine *machine, const struct rcc_matmul *matmul,
                          const struct rcc_slicing *slicing, double tasks_us)
{
    int64_t slices = rcc_ceil_div(rcc_k(&matmul->geometry), slicing->k);
    struct rcc_host_pass sum = {(double)(matmul->batches * rcc_m(&matmul->geometry)),
                                (double)rcc_n(&matmul->geometry), slicing->partial, matmul->out,
                                .terms = slices};
    double result = sum.rows * sum.cols * rcc_dtypes[matmul->out].size;
    double partial = sum.rows * sum.cols * rcc_dtypes[slicing->partial].size;
    /* Any plan hands over a result. An fp16 one could have stayed on the NPU; going through the host ends the
     * stage. */
    double us = (double)slices * rcc_sync_us(machine, partial) - rcc_sync_us(machine, result);
    if (matmul->out == RCC_F16 && !matmul->writes_output)
        us += rcc_barrier_us(machine) + 2 * rcc_sync_us(machine, result);
    if (slicing->sum == RCC_SUM_HOST)
        return us + rcc_host_pass_us(machine, sum);
    sum.terms = 2;
    sum.from = sum.to = slicing->accumulator;
    double add_us = rcc_host_pass_us(machine, sum);
    return us + add_us +
           (double)(slices - 2) *
               (machine->handoff_us + fmax(machine->submit_us, add_us - tasks_us / (double)slices));
}

static double host_us(const struct rcc_search *search, const struct rcc_matmul *matmul,
                      const struct rcc_slicing *slicing, enum rcc_form c_form, double tasks_us)
{
    const struct rcc_machine *machine = &search->machine;
    double rows = (double)(matmul->batches * rcc_m(&matmul->geometry));
    double us = matmul->reads_flat && slicing->form == RCC_CUBE && rcc_m(&matmul->geometry) > 1
                    ? rcc_host_copy_us(machine, matmul->in, rows * (double)rcc_k(&matmul->geometry))
                    : 0;
    if (slicing->sum >= RCC_SUM_HOST)
        return us + host_sum_us(machine, matmul, slicing, tasks_us);
    return us + (matmul->writes_output && c_form == RCC_CUBE && rcc_m(&matmul->geometry) > 1
                     ? rcc_host_copy_us(machine, matmul->out, rows * (double)rcc_n(&matmul->geometry))
                     : 0);
}

static double npu_us(struct rcc_search *search, const struct rcc_matmul *matmul,
                     const struct rcc_slicing *slicing, enum rcc_form c_form)
{
    int64_t k = rcc_round_up(rcc_k(&matmul->geometry), RCC_K_BLOCK), slices = rcc_ceil_div(k, slicing->k),
            cols = rcc_result_cols(matmul->in, rcc_n(&matmul->geometry));
    struct rcc_work first = {.kind = RCC_KIND_CONV,
                             .in = matmul->in,
                             .out = slicing->partial,
                             .a_form = slicing->form,
                             .c_form = c_form,
                             .a_pitch = k,
                             .c_pitch = cols,
                             .batches = matmul->batches,
                             .geometry =
                                 rcc_matmul_geometry(rcc_m(&matmul->geometry), rcc_min(k, slicing->k), cols)};
    struct rcc_work middle = first, add = first;
    middle.epilogue.combine = slicing->sum == RCC_SUM_FUSED ? RCC_PLUS_X : RCC_ALONE;
    struct rcc_work last = middle;
    last.geometry.channels = k - (slices - 1) * slicing->k;
    add.kind = RCC_KIND_STREAM;
    add.in = add.out;
    add.geometry = rcc_elementwise_geometry(rcc_m(&matmul->geometry), cols);
    add.a_form = c_form;
    add.epilogue.combine = RCC_PLUS_X;
    const struct rcc_work works[] = {first, middle, last, add};
    const int64_t repeats[] = {1, rcc_max(slices - 2, 0), slices > 1,
                               slicing->sum == RCC_SUM_STREAMED ? slices - 1 : 0};
    /* Without their recipe, cubes are common ground only at one row, where they are row-major too. */
    bool has_cubes = search->allowed_recipes & RCC_RECIPE_BIT(F16_CUBE);
    int64_t common_rows = has_cubes ? rcc_common_tile_rows(rcc_m(&matmul->geometry)) : 1;
    for (size_t i = 0; !slicing->has_form && i < RCC_COUNT(works); i++) {
        struct rcc_work cubes = works[i];
        cubes.a_form = cubes.c_form = RCC_CUBE;
        if (repeats[i] && isinf(rcc_split_us(search, &cubes, common_rows, RCC_SPLIT_NONE)))
            return INFINITY;
    }
    return rcc_alone_us(search, works, repeats, RCC_COUNT(works));
}

static void try_slicing(struct rcc_search *search, const struct rcc_matmul *matmul,
                        struct rcc_slicing slicing, struct rcc_slicing *best)
{
    bool is_sliced = slicing.k < rcc_k(&matmul->geometry);
    slicing.partial = slicing.sum >= RCC_SUM_HOST ? widest_result(matmul->in) : matmul->out;
    bool needs_host = slicing.partial != matmul->out && !rcc_dtypes[matmul->out].is_float;
    bool applies = is_sliced ? search->optimise || slicing.sum != RCC_SUM_FUSED
                             : slicing.sum == (needs_host ? RCC_SUM_HOST : RCC_SUM_STREAMED);
    bool can_overlap = search->optimise && rcc_k(&matmul->geometry) > 2 * slicing.k;
    if (!applies || (slicing.sum == RCC_SUM_OVERLAPPED && !can_overlap) || !is_exact(matmul, &slicing))
        return;
    /* A fused operand is a cube, so the sum so far must be one. */
    enum rcc_form c_form = slicing.sum == RCC_SUM_FUSED ? RCC_CUBE : slicing.form;
    if (host_us(search, matmul, &slicing, c_form, INFINITY) >= best->us)
        return;
    double tasks_us = npu_us(search, matmul, &slicing, c_form);
    slicing.us = tasks_us + host_us(search, matmul, &slicing, c_form, tasks_us);
    if (slicing.us < best->us)
        *best = slicing;
}

static struct rcc_slicing best_with_k(struct rcc_search *search, const struct rcc_matmul *matmul, int64_t k)
{
    struct rcc_slicing best = {.us = INFINITY}, slicing = {.k = k, .has_form = matmul->in != RCC_F16};
    slicing.accumulator = rcc_dtypes[matmul->in].is_float                              ? RCC_F32
                          : rcc_k(&matmul->geometry) > safe_terms(matmul->in, RCC_I32) ? RCC_I64
                                                                                       : RCC_I32;
    for (slicing.sum = RCC_SUM_FUSED; slicing.sum <= RCC_SUM_OVERLAPPED; slicing.sum++)
        for (slicing.form = RCC_FLAT; slicing.form <= RCC_CUBE; slicing.form++)
            if (slicing.form == RCC_CUBE || matmul->batches == 1 || slicing.has_form)
                try_slicing(search, matmul, slicing, &best);
    return best;
}

struct entries {
    struct rcc_search *search;
    const struct rcc_matmul *matmul;
    const int64_t *rows;
    size_t count;
    int64_t best_k;
    double best_score;
};

/* The product of the times, so that a short entry point counts as much as a long one. Returns the score. */
static double try_k(struct entries *entries, int64_t k)
{
    struct rcc_matmul matmul = *entries->matmul;
    double score = 1;
    for (size_t i = 0; i < entries->count; i++) {
        matmul.geometry.height = entries->rows[i];
        score *= best_with_k(entries->search, &matmul, k).us + rcc_barrier_us(&entries->search->machine);
    }
    if (score < entries->best_score) {
        entries->best_score = score;
        entries->best_k = k;
    }
    return score;
}

static void search_k(struct entries *entries)
{
    /* Row-major features were run in several banks only at these widths. */
    static const int64_t flat_widths[] = {4096, 3584, 2048, 1536, 1024, 512, 384};
    int64_t blocks = rcc_ceil_div(rcc_k(&entries->matmul->geometry), RCC_K_BLOCK);
    if (entries->matmul->prefers_whole_k && isfinite(try_k(entries, blocks * RCC_K_BLOCK)))
        return;
    if (entries->matmul->block_k && isfinite(try_k(entries, entries->matmul->block_k)))
        return;
    int patience = PATIENCE;
    for (int64_t size = rcc_min(blocks, RCC_MAX_TASK_K / RCC_K_BLOCK); size > 0 && patience > 0; size--) {
        size = rcc_ceil_div(blocks, rcc_ceil_div(blocks, size));
        double best = entries->best_score, score = try_k(entries, size * RCC_K_BLOCK);
        patience = score < best ? PATIENCE : patience - isfinite(score);
    }
    for (size_t i = 0; i < RCC_COUNT(flat_widths); i++)
        if (flat_widths[i] < rcc_k(&entries->matmul->geometry))
            try_k(entries, flat_widths[i]);
}

const struct rcc_slicing *rcc_choose_slicing(struct rcc_search *search, const struct rcc_matmul *matmul,
                                             const int64_t *all_rows, size_t entry_count)
{
    struct entries entries = {
        search, matmul,  entry_count ? all_rows : &matmul->geometry.height, entry_count ? entry_count : 1,
        0,      INFINITY};
    const struct {
        struct rcc_matmul matmul;
        uint64_t all_rows;
    } key = {*matmul, rcc_hash(entries.rows, entries.count * sizeof entries.rows[0])};
    struct rcc_slicing *slicing = rcc_map_get(&search->slicings, &key, sizeof key);
    if (!slicing) {
        slicing = RCC_NEW(search->arena, struct rcc_slicing);
        search_k(&entries);
        *slicing = entries.best_k ? best_with_k(search, matmul, entries.best_k)
                                  : (struct rcc_slicing){.us = INFINITY};
        rcc_map_put(search->arena, &search->slicings, &key, sizeof key, slicing);
    }
    return isfinite(slicing->us) ? slicing : NULL;
}
