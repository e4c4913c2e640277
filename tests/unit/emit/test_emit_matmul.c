/* The emitter's matmul against every row of the register tables in a type and layout that it emits. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "tests/support/silicon_words.h"
#include "tests/support/support.h"

enum { A, W, C, X, BUFFERS };

static const char *text_of(const json_t *object, const char *key, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : otherwise;
}

static int64_t number_of(const json_t *object, const char *key, int64_t otherwise)
{
    const json_t *number = json_object_get(object, key);
    return number ? json_integer_value(number) : otherwise;
}

static enum rcc_combine combine_of(const json_t *op)
{
    static const char *const names[] = {
        [RCC_ALONE] = "",     [RCC_PLUS_X] = "add", [RCC_MINUS_X] = "sub", [RCC_TIMES_X] = "mul",
        [RCC_OVER_X] = "div", [RCC_MAX_X] = "max",  [RCC_MIN_X] = "min"};
    for (enum rcc_combine combine = 0; combine < RCC_COUNT(names); combine++)
        if (!strcmp(names[combine], text_of(op, "ew", "")))
            return combine;
    fail_msg("an unknown operation");
    return RCC_ALONE;
}

static void set_ports(const json_t *op, struct rcc_task *task)
{
    const char *layout = text_of(op, "layout", "cube");
    if (!strcmp(layout, "flat")) {
        task->a = (struct rcc_port){{A, 0}, RCC_FLAT, number_of(op, "a_pitch", rcc_k(&task->geometry)), 0};
        task->c = (struct rcc_port){{C, 0}, RCC_FLAT, number_of(op, "c_pitch", rcc_n(&task->geometry)), 0};
        return;
    }
    task->folds = !strcmp(layout, "fold");
    if (task->folds) {
        task->geometry.width = task->geometry.height;
        task->geometry.height = 1;
    }
    int64_t rows =
        number_of(op, "m_total", rcc_m(&task->geometry)); /* a row's addresses are those of its tile */
    task->a = (struct rcc_port){{A, 0}, RCC_CUBE, rows, 0};
    task->c = (struct rcc_port){{C, 0}, RCC_CUBE, rows, 0};
    task->x = (struct rcc_port){{X, 0}, RCC_CUBE, rows, 0};
}

/* Only the bank split is taken from their words. */
static struct rcc_task task_of(const json_t *op, const struct test_program *theirs)
{
    struct rcc_task task = {
        .geometry = rcc_matmul_geometry(number_of(op, "m", 0), number_of(op, "k", 0), number_of(op, "n", 0)),
        .weights = {W, 0},
        .data_banks = (int)rcc_field_get(CNA_CBUF_CON0_DATA_BANK, theirs->values[CNA_CBUF_CON0]),
        .weight_banks = (int)rcc_field_get(CNA_CBUF_CON0_WEIGHT_BANK, theirs->values[CNA_CBUF_CON0]),
        .data_reuse = !strcmp(text_of(op, "reuse", ""), "data"),
        .weight_reuse = !strcmp(text_of(op, "reuse", ""), "weight"),
        .epilogue = {.combine = combine_of(op),
                     .requant = {.multiplier = (int32_t)number_of(op, "mult", 0),
                                 .shift = (int32_t)number_of(op, "shift", 0)}},
    };
    assert_true(rcc_dtype_from_name(text_of(op, "in", ""), &task.in));
    assert_true(rcc_dtype_from_name(text_of(op, "out", ""), &task.out));
    set_ports(op, &task);
    return task;
}

/* The label is as in "rknpu flat i8>i32 4x512x64". */
static void compare_row(struct test_comparison *comparison, const json_t *row)
{
    const json_t *op = json_object_get(row, "op"), *words = json_object_get(row, "words");
    const char *layout = text_of(op, "layout", "cube"), *in = text_of(op, "in", "");
    if (!strcmp(in, "tf32") || !strcmp(layout, "int4-rows"))
        return;
    struct test_program theirs = {0};
    for (size_t i = 0; i < json_array_size(words); i++)
        test_program_apply(&theirs, strtoull(json_string_value(json_array_get(words, i)), NULL, 16));
    static const char *const names[BUFFERS] = {"a", "w", "c", "x"};
    uint32_t addresses[BUFFERS];
    for (int i = 0; i < BUFFERS; i++)
        addresses[i] = (uint32_t)strtoul(text_of(json_object_get(row, "addresses"), names[i], "0"), NULL, 16);
    struct rcc_task task = task_of(op, &theirs);
    const char *label = rcc_format(&comparison->ctx.arena, "%s %s %s>%s %dx%dx%d", text_of(row, "driver", ""),
                                   layout, in, text_of(op, "out", ""), (int)rcc_m(&task.geometry),
                                   (int)rcc_k(&task.geometry), (int)rcc_n(&task.geometry));
    test_compare_task(comparison, label, &task, addresses, &theirs);
}

static void compare_table(const char *name, struct test_difference *deliberate, size_t count, int rows)
{
    struct test_comparison comparison = {.deliberate = deliberate, .deliberate_count = count};
    FILE *file = fopen(rcc_format(&comparison.ctx.arena, "%s/tables/%s", test_silicon_dir(), name), "r");
    assert_non_null(file);
    for (json_t *row; (row = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(row))
        compare_row(&comparison, row);
    assert_true(feof(file));
    fclose(file);
    test_end_comparison(&comparison, rows);
}

/* 176 rows, less 12 of int4 with four lines a row, whose interrupt comes before the last write. */
static void row_major_and_fold_match(void **state)
{
    (void)state;
    struct test_difference deliberate[] = {
        {"rknpu flat *: CNA_CONV_CON2.FEATURE_GRAINS *",
         "we always buffer M + 1 lines, as its other rows and the cube program do; ork-driver caps them at a "
         "power of two, and measured no effect on int8 results or speed",
         0},
        {"rknpu flat i8>i32 1x512x8192: DPU_DATA_CUBE_NOTCH_ADDR.NOTCH_ADDR_0 * for 2047",
         "ork-driver puts the output pitch in one half of the notch, which is harmless for one row; we put "
         "it in both",
         0},
        {"rknpu flat i8>i32 1x512x8192: DPU_DATA_CUBE_CHANNEL.unnamed 0 for *",
         "ork-driver's output pitch overflows into reserved bits", 0},
    };
    compare_table("ork-matmul.jsonl", deliberate, RCC_COUNT(deliberate), 164);
}

/* 80 rows, less 7 of tf32, which is no type of regcc's. */
static void cubes_match(void **state)
{
    (void)state;
    struct test_difference deliberate[] = {
        {"rknpu cube *: DPU_RDMA_* only ours *",
         "mtx512/rk3588-npu leaves DPU_RDMA out; we idle it by name, as in the rows from rocket", 0},
        {"rknpu cube *: enable 0x1d for 0xd", "and so we enable it", 0},
    };
    compare_table("rocket-matmul.jsonl", deliberate, RCC_COUNT(deliberate), 73);
}

int main(void)
{
    test_silicon_dir();
    const struct CMUnitTest tests[] = {cmocka_unit_test(row_major_and_fold_match),
                                       cmocka_unit_test(cubes_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
