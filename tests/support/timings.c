#include "tests/support/timings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cost/cost.h"
#include "ir/base/numbers.h"

/* Conditions of some measurements, which regcc's own runs are not priced for. */
enum {
    FIRST_SUBMIT_US = 80,
    IDLE_READ_BYTES_PER_US = 7300,
    IDLE_WRITE_BYTES_PER_US = 2200,
    ORK_COPY_BYTES_PER_US = 2600,
    ORK_SUM_BYTES_PER_US = 4600,
};

static struct rcc_machine machine_of(const struct test_row *row)
{
    bool is_rocket = test_cell_is(row, "driver", "rocket");
    struct rcc_machine machine = rcc_machine_for(is_rocket ? RCC_TARGET_ROCKET : RCC_TARGET_RKNPU);
    machine.mhz = (double)test_cell_number(row, "npu_mhz");
    machine.submit_us -= machine.marker_us;
    if (test_cell_is(row, "includes", "first"))
        machine.submit_us = FIRST_SUBMIT_US;
    if (test_cell_is(row, "dram", "idle")) {
        machine.read_bytes_per_cycle = IDLE_READ_BYTES_PER_US / machine.mhz;
        machine.write_bytes_per_cycle = IDLE_WRITE_BYTES_PER_US / machine.mhz;
    }
    int64_t kicks = test_cell_number(row, "kicks");
    if (is_rocket && kicks < test_cell_number(row, "tasks")) { /* a patched driver, which chains */
        machine.submit_us += (double)kicks * machine.next_task_us;
        machine.next_task_us = rcc_machine_for(RCC_TARGET_RKNPU).next_task_us;
    }
    return machine;
}

static int64_t tile(const struct test_row *row, const char *column, int64_t whole)
{
    return test_cell_number(row, column) ? test_cell_number(row, column) : whole;
}

/* `whole` is one core's share. */
static double tiles_us(const struct rcc_machine *machine, const struct test_row *row, struct rcc_task whole)
{
    int64_t rows = tile(row, "m_tile", rcc_m(&whole.geometry)),
            depth = tile(row, "k_tile", rcc_k(&whole.geometry));
    int64_t cols = tile(row, "n_tile", rcc_n(&whole.geometry));
    struct rcc_task task = whole;
    double us = 0;
    for (int64_t m = 0; m < rcc_m(&whole.geometry); m += rows)
        for (int64_t k = 0; k < rcc_k(&whole.geometry); k += depth)
            for (int64_t n = 0; n < rcc_n(&whole.geometry); n += cols) {
                task.geometry.height = rcc_min(rows, rcc_m(&whole.geometry) - m);
                task.geometry.channels =
                    rcc_round_up(rcc_min(depth, rcc_k(&whole.geometry) - k), RCC_K_BLOCK);
                task.geometry.filters =
                    rcc_round_up(rcc_min(cols, rcc_n(&whole.geometry) - n), rcc_filter_group(task.in));
                us += rcc_task_cost(machine, &task, (int)test_cell_number(row, "cores")).total_us;
                task.loads_lut = false;
            }
    return us;
}

static double ork_host_us(const struct test_row *row, const struct rcc_task *task)
{
    int64_t output = rcc_npu_bytes(task->out, rcc_m(&task->geometry) * test_cell_number(row, "N"));
    int64_t slices = rcc_ceil_div(rcc_k(&task->geometry), tile(row, "k_tile", rcc_k(&task->geometry)));
    return (double)(rcc_npu_bytes(task->in, rcc_m(&task->geometry) * rcc_k(&task->geometry)) + output) /
               ORK_COPY_BYTES_PER_US +
           (double)((slices - 1) * output) / ORK_SUM_BYTES_PER_US;
}

static double modelled_us(const struct test_row *row)
{
    static const struct rcc_lut any_table;
    struct rcc_machine machine = machine_of(row);
    const char *op = test_cell(row, "op");
    struct rcc_task task = {
        .kind = strstr(op, "matmul") ? RCC_KIND_CONV : RCC_KIND_STREAM,
        .in = test_cell_dtype(row, "dtype"),
        .out = test_cell_dtype(row, "out"),
        .geometry =
            rcc_matmul_geometry(test_cell_number(row, "M"), test_cell_number(row, "K"),
                                rcc_ceil_div(test_cell_number(row, "N"), test_cell_number(row, "cores"))),
        .epilogue.lut = strstr(op, "lut") ? &any_table : NULL,
        .loads_lut = strstr(op, "lut") != NULL,
    };
    if (task.kind == RCC_KIND_STREAM) {
        task.geometry = rcc_elementwise_geometry(rcc_m(&task.geometry), rcc_n(&task.geometry));
        return machine.submit_us + rcc_task_cost(&machine, &task, 1).total_us;
    }
    return machine.submit_us + tiles_us(&machine, row, task) +
           (test_cell_is(row, "includes", "call") ? ork_host_us(row, &task) : 0);
}

static struct test_model_errors summarise(double *errors, size_t count)
{
    if (!count)
        return (struct test_model_errors){0};
    qsort(errors, count, sizeof *errors, rcc_compare_doubles);
    return (struct test_model_errors){count, (errors[(count - 1) / 2] + errors[count / 2]) / 2,
                                      errors[(count * 9 + 9) / 10 - 1], errors[count - 1]};
}

struct test_model_errors test_model_errors(struct rcc_ctx *ctx, const char *silicon_dir)
{
    test_rows rows = test_read_table(ctx, silicon_dir, "timings.tsv");
    double *errors = RCC_NEW_ARRAY(&ctx->arena, double, rows.count);
    size_t count = 0;
    for (size_t i = 0; i < rows.count; i++)
        if (test_cell_is(&rows.items[i], "model", "yes"))
            errors[count++] =
                fabs(modelled_us(&rows.items[i]) / strtod(test_cell(&rows.items[i], "us"), NULL) - 1);
    return summarise(errors, count);
}

/* The profiler runs each layer by itself, and the fit gives that 26 us. Its tiles are unknown, so a layer is
 * one task here. The table has no padding: every layer keeps its size but for its stride. */
static double layer_us(const struct test_row *row)
{
    static const struct rcc_lut any_table;
    struct rcc_machine machine = rcc_machine_for(RCC_TARGET_RKNPU);
    machine.next_task_us = 26;
    int64_t height = test_cell_number(row, "kh"), width = test_cell_number(row, "kw"),
            stride = test_cell_number(row, "stride");
    struct rcc_task task = {
        .in = test_cell_dtype(row, "dtype"),
        .out = test_cell_dtype(row, "dtype"),
        .geometry = {test_cell_number(row, "in_h"),
                     test_cell_number(row, "in_w"),
                     test_cell_number(row, "in_c"),
                     test_cell_number(row, "out_c"),
                     {{height, width},
                      {stride, stride},
                      {1, 1},
                      {height / 2, width / 2, (height - 1) / 2, (width - 1) / 2}},
                     .depthwise = test_cell_number(row, "groups") > 1},
        .a = {.form = test_cell_number(row, "in_c") <= 4 ? RCC_PIXELS : RCC_CUBE,
              .width = test_cell_number(row, "in_w")},
        .epilogue.lut =
            test_cell_is(row, "fused", "silu") || test_cell_is(row, "fused", "sigmoid") ? &any_table : NULL,
    };
    return rcc_task_cost(&machine, &task, 1).total_us;
}

/* An add or a pool that keeps its map's size, priced as in a chain: small ones take less than a convolution's
 * start. */
static double standalone_us(const struct test_row *row)
{
    struct rcc_machine machine = rcc_machine_for(RCC_TARGET_RKNPU);
    bool adds = test_cell_is(row, "op", "add");
    struct rcc_task task = {
        .kind = adds ? RCC_KIND_STREAM : RCC_KIND_POOL,
        .in = test_cell_dtype(row, "dtype"),
        .out = test_cell_dtype(row, "dtype"),
        .geometry = rcc_elementwise_geometry(test_cell_number(row, "in_h") * test_cell_number(row, "in_w"),
                                             test_cell_number(row, "in_c")),
        .epilogue.combine = adds ? RCC_PLUS_X : RCC_ALONE};
    return rcc_task_cost(&machine, &task, 1).total_us;
}

struct test_model_errors test_layer_model_errors(struct rcc_ctx *ctx, const char *silicon_dir, const char *op,
                                                 const char *type)
{
    test_rows rows = test_read_table(ctx, silicon_dir, "conv-timings.tsv");
    double *errors = RCC_NEW_ARRAY(&ctx->arena, double, rows.count);
    size_t count = 0;
    for (size_t i = 0; i < rows.count; i++) {
        const struct test_row *row = &rows.items[i];
        const char *source = test_cell(row, "source");
        if (test_cell_is(row, "op", op) && (!type || test_cell_is(row, "dtype", type)) &&
            (strstr(source, "RK3588-Yolo-Profile") || strstr(source, "Triority")))
            errors[count++] = fabs((strcmp(op, "conv") ? standalone_us(row) : layer_us(row)) /
                                       strtod(test_cell(row, "us"), NULL) -
                                   1);
    }
    return summarise(errors, count);
}
