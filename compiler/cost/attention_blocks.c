#include "compiler/cost/attention_blocks.h"

#include <math.h>

#include "compiler/cost/slicing.h"
#include "ir/base/numbers.h"

enum {
    PATIENCE = 4,
    SMALL_BLOCK_SCORES = 1 << 20,
};

static enum rcc_dtype result_of(const struct rcc_attention_sizes *sizes)
{
    return sizes->dtype == RCC_F16 ? RCC_F16 : RCC_F32;
}

/* Where no recipe fits, the matmul runs on the host, and blocks gain it nothing. */
static double product_us(struct rcc_search *search, const struct rcc_attention_sizes *sizes,
                         struct rcc_attention_block block, int64_t k, int64_t n)
{
    int64_t folded = sizes->group * block.rows <= RCC_MOST_FOLDED_ROWS ? sizes->group : 1;
    struct rcc_matmul matmul = {.in = sizes->dtype,
                                .out = result_of(sizes),
                                .batches = sizes->batches * block.heads * sizes->group / folded,
                                .geometry = rcc_matmul_geometry(block.rows * folded, k, n)};
    const struct rcc_slicing *slicing = rcc_choose_slicing(search, &matmul, NULL, 0);
    return slicing ? slicing->us : 0;
}

static double stage_us(const struct rcc_machine *machine, double npu_us, double host_us, double memory_us)
{
    return machine->handoff_us + fmax(fmax(machine->submit_us + npu_us, host_us), memory_us);
}

/* The host has block i while the NPU has the scores of i + 1 and the context of i - 1. */
static double pipeline_us(struct rcc_search *search, const struct rcc_attention_sizes *sizes,
                          struct rcc_attention_block block)
{
    const struct rcc_machine *machine = &search->machine;
    double count = (double)(rcc_ceil_div(sizes->heads, block.heads) * rcc_ceil_div(sizes->rows, block.rows));
    double rows = (double)(sizes->batches * block.heads * sizes->group * block.rows);
    double bytes = rows * (double)sizes->keys * rcc_dtypes[result_of(sizes)].size;
    double scores = product_us(search, sizes, block, sizes->key_width, sizes->keys);
    double context = product_us(search, sizes, block, sizes->keys, sizes->value_width);
    double softmax =
        rcc_host_pass_us(machine, (struct rcc_host_pass){rows, (double)sizes->keys, result_of(sizes),
                                                         sizes->dtype, 1, RCC_HOST_SOFTMAX, 1});
    /* The cores' threads sync the blocks in the middle beside the host, unless a sync stops them all. */
    double sync = rcc_sync_us(machine, bytes), beside = machine->has_core_copies ? 0 : sync / RCC_CORES;
    double us = 2 * rcc_barrier_us(machine) + scores + context + 2 * (beside > 0 ? 1 : count) * sync;
    if (count == 1)
        return us + softmax;
    /* Parts of rows are joined by a copy on the host. */
    double results = count * rows * (double)sizes->value_width;
    if (block.rows < sizes->rows)
        us += rcc_host_copy_us(machine, result_of(sizes), results) +
              2 * rcc_sync_us(machine, results * rcc_dtypes[result_of(sizes)].size);
    return us + stage_us(machine, scores, softmax, rcc_memory_us(machine, bytes, 2 * bytes)) +
           (count - 2) * stage_us(machine, scores + context + 2 * beside, softmax,
                                  rcc_memory_us(machine, 2 * bytes, 2 * bytes)) +
           stage_us(machine, context, softmax, rcc_memory_us(machine, 2 * bytes, bytes));
}

static double host_product_us(const struct rcc_machine *machine, double results, int64_t terms)
{
    return rcc_host_pass_us(
        machine, (struct rcc_host_pass){results, (double)terms, RCC_F16, RCC_F32, 2, RCC_HOST_ROW_SUM, 1});
}

/* The NPU would take two stages, and need the cache synced. */
bool rcc_is_attention_for_host(struct rcc_search *search, const struct rcc_attention_sizes *sizes)
{
    const struct rcc_machine *machine = &search->machine;
    struct rcc_attention_block whole = {sizes->heads, sizes->rows};
    double queries = (double)(sizes->batches * sizes->heads * sizes->group * sizes->rows);
    double entries = (double)(sizes->batches * sizes->heads * sizes->keys) * rcc_dtypes[RCC_F16].size;
    double host_us = host_product_us(machine, queries * (double)sizes->keys, sizes->key_width) +
                     host_product_us(machine, queries * (double)sizes->value_width, sizes->keys);
    return host_us < 2 * rcc_barrier_us(machine) +
                         product_us(search, sizes, whole, sizes->key_width, sizes->keys) +
                         product_us(search, sizes, whole, sizes->keys, sizes->value_width) +
                         rcc_sync_us(machine, entries * (double)sizes->key_width) +
                         rcc_sync_us(machine, entries * (double)sizes->value_width);
}

/* The next smaller size of equal parts, by steps of at least a fifth. */
static int64_t smaller_part(int64_t total, int64_t size)
{
    return rcc_ceil_div(total, rcc_ceil_div(total, size * 4 / 5));
}

/* The model has no price for memory, so this keeps scratch from growing with the square of the length: a
 * large block has no more scores than the queries and the result have elements. */
static bool fits(const struct rcc_attention_sizes *sizes, struct rcc_attention_block block)
{
    double queries = (double)(sizes->batches * sizes->group);
    double most =
        queries * (double)(sizes->heads * sizes->rows) * (double)(sizes->key_width + sizes->value_width);
    return queries * (double)(block.heads * block.rows) * (double)sizes->keys <=
               fmax(most, SMALL_BLOCK_SCORES) ||
           (block.heads == 1 && block.rows <= RCC_MOST_FOLDED_ROWS);
}

struct rcc_attention_block rcc_choose_attention_block(struct rcc_search *search,
                                                      const struct rcc_attention_sizes *sizes)
{
    struct rcc_attention_block block = {sizes->heads, sizes->rows}, best = block;
    double best_us = INFINITY;
    for (int patience = PATIENCE; patience > 0;) {
        double us = fits(sizes, block) ? pipeline_us(search, sizes, block) : INFINITY;
        patience = us < best_us ? PATIENCE : patience - isfinite(us);
        if (us < best_us) {
            best = block;
            best_us = us;
        }
        if (block.heads > 1)
            block.heads = smaller_part(sizes->heads, block.heads);
        else if (block.rows > 1)
            block.rows = smaller_part(sizes->rows, block.rows);
        else
            break;
    }
    return best;
}
