/* The tasks that oRKLLM/ork-driver and gregordinary/rocket-userspace submit for a matmul. */
#include <math.h>
#include <stdlib.h>

#include "ir/base/numbers.h"
#include "tests/bench/plans/plans.h"
#include "tests/support/host_builder.h"

enum { ROCKET_JOB_TASKS = 64, ORK_I4_LINES_PER_ROW = 4 };

struct tally {
    const struct rcc_machine *machine;
    int cores;
    double core_us[RCC_CORES];
    int64_t tasks, feature_bytes, weight_bytes, output_bytes;
};

static void add_task(struct tally *tally, int core, const struct rcc_task *task)
{
    tally->core_us[core] += rcc_task_cost(tally->machine, task, tally->cores).total_us;
    tally->tasks++;
    tally->feature_bytes +=
        task->data_reuse ? 0 : rcc_npu_bytes(task->in, rcc_m(&task->geometry) * rcc_k(&task->geometry));
    tally->weight_bytes +=
        task->weight_reuse ? 0 : rcc_npu_bytes(task->in, rcc_k(&task->geometry) * rcc_n(&task->geometry));
    tally->output_bytes += rcc_npu_bytes(task->out, rcc_m(&task->geometry) * rcc_n(&task->geometry));
}

/* A host step that adds up `terms` matrices; one term is a copy. */
static double host_us(const struct rcc_machine *machine, enum rcc_dtype dtype, int64_t rows, int64_t cols,
                      int64_t terms)
{
    struct builder *b = build_begin(2, (int64_t[]){rows, cols});
    int value = build_load(b, build_dense(b, dtype));
    for (int64_t i = 1; i < terms; i++)
        value = build_op(b, RCC_HOST_ADD, dtype, value, build_load(b, build_dense(b, dtype)));
    build_store(b, build_dense(b, dtype), value);
    double us = rcc_host_step_us(machine, &b->step);
    build_end(b);
    return us;
}

/* Both stacks copy the input in and the result out. A sum on the host is taken to do the second copy too. */
static double total_us(const struct tally *tally, const struct layer *layer, int64_t jobs_per_core,
                       int64_t host_terms)
{
    const struct rcc_machine *machine = tally->machine;
    double npu = 0;
    for (int core = 0; core < tally->cores; core++)
        npu = fmax(npu, tally->core_us[core] + (double)jobs_per_core * machine->submit_us);
    double result = host_us(machine, layer->out, layer->m, layer->n, host_terms);
    double syncs = rcc_sync_us(machine, (double)rcc_npu_bytes(layer->in, layer->m * layer->k)) +
                   rcc_sync_us(machine, (double)rcc_npu_bytes(layer->out, host_terms * layer->m * layer->n));
    /* One core needs no thread but the caller's. */
    double handoff = tally->cores > 1 ? machine->handoff_us : 0;
    return host_us(machine, layer->in, layer->m, layer->k, 1) + handoff + npu + result + syncs;
}

static bool agrees(struct rcc_ctx *ctx, const struct test_row *row, const char *column, int64_t count)
{
    return count == test_cell_number(row, column) ||
           rcc_error(ctx, RCC_NOWHERE, "the plan rebuilt for '%s' has %s = %lld, and the table %s",
                     test_cell(row, "layer"), column, (long long)count, test_cell(row, column));
}

struct run {
    int64_t count, size;
};

/* The next item of a list such as "2x2048,768"; at its end, a count of 0. */
static struct run next_run(const char **list)
{
    if (!**list)
        return (struct run){0};
    char *end;
    struct run run = {1, strtoll(*list, &end, 10)};
    if (*end == 'x') {
        run.count = run.size;
        run.size = strtoll(end + 1, &end, 10);
    }
    *list = end + (*end != '\0');
    return run;
}

static void add_ork_slice(struct tally *tally, const struct layer *layer, const char *columns, int64_t k,
                          int64_t rows)
{
    int64_t first_col = 0, lines = layer->in == RCC_I4 ? ORK_I4_LINES_PER_ROW : 1;
    for (struct run run; (run = next_run(&columns)).count;)
        for (int64_t i = 0; i < run.count; i++, first_col += run.size)
            for (int64_t m = 0; m < layer->m; m += rows)
                add_task(tally, (int)((first_col + run.size / 2) * tally->cores / layer->n),
                         &(struct rcc_task){.in = layer->in,
                                            .out = layer->out,
                                            .geometry = rcc_matmul_geometry(
                                                rcc_min(rows, layer->m - m) * lines, k, run.size),
                                            .weight_reuse = layer->in == RCC_I4 && m > 0});
}

static enum rcc_dtype accumulator_of(enum rcc_dtype in)
{
    return rcc_dtypes[in].is_float ? RCC_F32 : in == RCC_I4 ? RCC_I16 : RCC_I32;
}

bool price_ork_plan(struct rcc_ctx *ctx, const struct rcc_machine *machine, const struct test_row *row,
                    struct baseline *out)
{
    enum rcc_dtype in = test_cell_dtype(row, "dtype");
    out->layer = (struct layer){in, accumulator_of(in), test_cell_number(row, "M"),
                                test_cell_number(row, "K"), test_cell_number(row, "N")};
    struct tally tally = {.machine = machine, .cores = (int)test_cell_number(row, "cores")};
    const char *depths = test_cell(row, "k_slices"), *heights = test_cell(row, "max_rows");
    int64_t slices = 0;
    for (struct run run; (run = next_run(&depths)).count; slices += run.count) {
        int64_t rows = next_run(&heights).size;
        for (int64_t i = 0; i < run.count; i++)
            add_ork_slice(&tally, &out->layer, test_cell(row, "task_columns"), run.size, rows);
    }
    out->us = total_us(&tally, &out->layer, test_cell_number(row, "submits") / tally.cores, slices);
    return agrees(ctx, row, "tasks", tally.tasks) && agrees(ctx, row, "a_bytes", tally.feature_bytes) &&
           agrees(ctx, row, "weight_bytes", tally.weight_bytes) &&
           agrees(ctx, row, "c_bytes", tally.output_bytes);
}

/* Only fp16 reuses features, between equal tiles of one job. No layer in the table reuses weights. */
static void add_rocket_slice(struct tally *tally, const struct layer *layer, const struct test_row *row,
                             int64_t k)
{
    int64_t all_rows = test_cell_number(row, "m_run"), rows = test_cell_number(row, "tile_m");
    int64_t cols = test_cell_number(row, "tile_n"), tiles = 0;
    for (int64_t m = 0; m < all_rows; m += rows)
        for (int64_t n = 0; n < layer->n; n += cols, tiles++)
            add_task(tally, 0,
                     &(struct rcc_task){.in = layer->in,
                                        .out = layer->out,
                                        .geometry = rcc_matmul_geometry(rcc_min(rows, all_rows - m), k,
                                                                        rcc_min(cols, layer->n - n)),
                                        .data_reuse = layer->in == RCC_F16 && n > 0 && n + cols <= layer->n &&
                                                      tiles % ROCKET_JOB_TASKS != 0});
}

bool price_rocket_plan(struct rcc_ctx *ctx, const struct rcc_machine *machine, const struct test_row *row,
                       struct baseline *out)
{
    enum rcc_dtype in = test_cell_dtype(row, "dtype");
    out->layer = (struct layer){in, in == RCC_F16 ? in : accumulator_of(in), test_cell_number(row, "m"),
                                test_cell_number(row, "k"), test_cell_number(row, "n")};
    struct tally tally = {.machine = machine, .cores = 1};
    int64_t depth = test_cell_number(row, "tile_k");
    for (int64_t k = 0; k < out->layer.k; k += depth)
        add_rocket_slice(&tally, &out->layer, row, rcc_min(depth, out->layer.k - k));
    out->us = total_us(&tally, &out->layer, test_cell_number(row, "jobs"),
                       test_cell_is(row, "k_sum", "host") ? test_cell_number(row, "tiles_k") : 1);
    return agrees(ctx, row, "tasks", tally.tasks) &&
           agrees(ctx, row, "npu_feature_bytes", tally.feature_bytes) &&
           agrees(ctx, row, "npu_weight_bytes", tally.weight_bytes) &&
           agrees(ctx, row, "npu_output_bytes", tally.output_bytes);
}
