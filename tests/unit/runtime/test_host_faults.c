/* Host steps that are refused, and runs that fail. */
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

#include "tests/support/host_builder.h"

/* out = table[index] + bias, with an index for each row. */
static struct builder *lookup(int64_t rows)
{
    struct builder *b = build_begin(2, (int64_t[]){rows, 40});
    struct rcc_operand index = build_blocked(b, RCC_I32, 1, 40), table = build_dense(b, RCC_I32);
    index.col_step[1] = table.row_step[0] = 0;
    table.index_row_step = 1;
    table.index_count = 5;
    int at = build_load(b, index);
    int row = build(b, (struct rcc_instruction){.opcode = RCC_HOST_LOAD_AT,
                                                .dtype = RCC_I32,
                                                .operand = build_operand(b, table),
                                                .sources = {at}});
    build_store(b, build_dense(b, RCC_I32), build_op(b, RCC_HOST_ADD, RCC_I32, row, at));
    for (size_t i = 0; i < b->step.operand_count; i++)
        memset(b->buffers[i], 0, b->sizes[i]);
    return b;
}

static void expect_fault(struct builder *b, const char *words)
{
    const char *fault = rcc_host_step_fault(&b->step, b->sizes, b->step.operand_count);
    if (!fault || !strstr(fault, words))
        fail_msg("expected '%s', got '%s'", words, fault ? fault : "no fault");
    build_end(b);
}

#define FAULT(change, words) (b = lookup(3), change, expect_fault(b, words))
#define CLEAR(...) (b->step.clears = &(struct rcc_region){__VA_ARGS__}, b->step.clear_count = 1)

static void each_fault_is_named(void **state)
{
    struct builder *b = lookup(3);
    (void)state;
    assert_null(rcc_host_step_fault(&b->step, b->sizes, 3));
    build_end(b);
    FAULT(b->step.rank = 0, "rank");
    FAULT(b->step.dims[0] = 0, "empty");
    FAULT(b->step.dims[1] = INT64_MAX, "too large");
    FAULT(b->step.instruction_count = 257, "too long");
    FAULT(CLEAR(.length = 8, .count = 2, .stride = -8), "cleared region");
    FAULT(CLEAR(.length = 8, .count = INT64_MAX, .stride = 8), "leaves its buffer");
    FAULT(b->operands[0].buffer = 3, "buffer does not exist");
    FAULT(b->sizes[1]--, "leaves its buffer");
    FAULT(b->operands[1].index_count++, "leaves its buffer");
    FAULT(b->operands[0].dtype = 99, "unknown type");
    FAULT(b->operands[0].is_nibbles = 1, "unknown type");
    FAULT(b->operands[0].offset = 2, "misaligned");
    FAULT(b->operands[0].layout.row_block = 0, "layout");
    FAULT(b->operands[0].first_col = INT64_MIN, "rows or columns");
    FAULT(b->operands[0].row_step[0] = -1, "rows or columns");
    FAULT(b->operands[0].row_step[0] = INT64_MIN, "rows or columns");
    FAULT(b->instructions[2].opcode = RCC_OPCODE_COUNT, "unknown opcode");
    FAULT((b->instructions[2].opcode = RCC_HOST_WORD, b->instructions[2].integer = -1), "unknown opcode");
    FAULT((b->instructions[2].opcode = RCC_HOST_BITS, b->instructions[2].dtype = RCC_I64), "another domain");
    FAULT(b->instructions[2].opcode = RCC_HOST_EXP, "for its type");
    FAULT((b->instructions[2].opcode = RCC_HOST_POSITION, b->instructions[2].integer = 2), "dimension");
    FAULT(b->instructions[2].sources[1] = 2, "not defined");
    FAULT(build_op(b, RCC_HOST_NEG, RCC_I32, 3, 0), "not defined");
    FAULT(b->instructions[2].dtype = RCC_F32, "another domain");
    FAULT(b->instructions[0].operand = 3, "operand that does not exist");
    FAULT(b->operands[2].is_written = 0, "not marked");
    FAULT(b->operands[1].index_count = 0, "index");
    FAULT(b->instructions[0].dtype = RCC_F32, "index");
    FAULT(b->operands[2].col_step[1] = 0, "one place");
}

static void the_first_bad_index_is_reported_on_any_number_of_threads(void **state)
{
    struct builder *b = lookup(20000);
    int32_t *indices = (int32_t *)b->buffers[0];
    (void)state;
    indices[40 * 7] = -5;
    indices[40 * 9000] = -6;
    for (int row = 9001; row < 20000; row++)
        indices[40 * row] = 5;
    for (int threads = 1; threads <= RCC_MAX_HOST_THREADS; threads++) {
        struct rcc_pool *pool = rcc_pool_create(threads);
        struct rcc_host_result result = build_run(b, RCC_HOST_ISA_BEST, pool);
        assert_true(result.status == RCC_HOST_BAD_INDEX && result.index == -6 && result.bound == 5);
        rcc_pool_destroy(pool);
    }
    build_end(b);
}

static void integer_division_truncates_saturates_and_refuses_zero(void **state)
{
    struct builder *b = build_begin(2, (int64_t[]){1, 2});
    int x = build_load(b, build_dense(b, RCC_I64)), y = build_load(b, build_dense(b, RCC_I64));
    int64_t *out = build_store(b, build_dense(b, RCC_I64), build_op(b, RCC_HOST_DIV, RCC_I64, x, y));
    (void)state;
    memcpy(b->buffers[0], (int64_t[]){-7, INT64_MIN}, 16);
    memcpy(b->buffers[1], (int64_t[]){2, -1}, 16);
    assert_int_equal(build_run(b, RCC_HOST_ISA_BEST, NULL).status, RCC_HOST_OK);
    assert_true(out[0] == -3 && out[1] == INT64_MAX);
    b->buffers[1][0] = 0;
    assert_int_equal(build_run(b, RCC_HOST_ISA_BEST, NULL).status, RCC_HOST_DIVISION_BY_ZERO);
    build_end(b);
}

static void a_binade_is_the_power_of_two_below(void **state)
{
    static const float given[] = {1, -1.99F, 0x1.8p-126F, 1e-40F, 0, -3e38F, 6, INFINITY, NAN};
    static const float wanted[] = {1, 1, 0x1p-126F, 0, 0, 0x1p127F, 4, 0x1p127F, 0x1p127F};
    struct builder *b = build_begin(2, (int64_t[]){1, sizeof given / sizeof *given});
    int x = build_load(b, build_dense(b, RCC_F32));
    float *out = build_store(b, build_dense(b, RCC_F32), build_op(b, RCC_HOST_BINADE, RCC_F32, x, 0));
    (void)state;
    memcpy(b->buffers[0], given, sizeof given);
    for (int best = 0; best < 2; best++) {
        memset(out, 0xff, sizeof wanted);
        assert_int_equal(build_run(b, best ? RCC_HOST_ISA_BEST : RCC_HOST_ISA_PORTABLE, NULL).status,
                         RCC_HOST_OK);
        assert_memory_equal(out, wanted, sizeof wanted);
    }
    build_end(b);
}

static void a_guard_fails_on_an_infinity_in_any_place_and_on_nothing_else(void **state)
{
    enum { ROWS = 3, COLS = 37 };
    struct builder *b = build_begin(2, (int64_t[]){ROWS, COLS});
    int x = build_load(b, build_dense(b, RCC_F16));
    float *out = build_store(b, build_dense(b, RCC_F32), build_op(b, RCC_HOST_GUARD, RCC_F32, x, 0));
    (void)state;
    for (int i = 0; i < ROWS * COLS; i++)
        rcc_store_real(RCC_F16, b->buffers[0], i, i ? -65504 : NAN);
    for (int i = 1; i < 2 * ROWS * COLS; i++) {
        enum rcc_host_isa isa = i % 2 ? RCC_HOST_ISA_BEST : RCC_HOST_ISA_PORTABLE;
        double before = rcc_load_real(RCC_F16, b->buffers[0], i / 2);
        assert_int_equal(build_run(b, isa, NULL).status, RCC_HOST_OK);
        assert_true(isnan(out[0]) && out[ROWS * COLS - 1] == -65504);
        rcc_store_real(RCC_F16, b->buffers[0], i / 2, i % 3 ? INFINITY : -INFINITY);
        assert_int_equal(build_run(b, isa, NULL).status, RCC_HOST_OVERFLOW);
        rcc_store_real(RCC_F16, b->buffers[0], i / 2, before);
    }
    build_end(b);
}

static void clears_zero_their_runs_alone(void **state)
{
    struct builder *b = lookup(1);
    char summary[32];
    (void)state;
    rcc_host_step_summarise(&b->step, summary, sizeof summary);
    assert_string_equal(summary, "load_at, add");
    b->step.instruction_count = 0;
    CLEAR(.buffer = 2, .offset = 1, .length = 2, .count = 2, .stride = 3);
    memset(b->buffers[2], 7, 7);
    build_run(b, RCC_HOST_ISA_BEST, NULL);
    assert_memory_equal(b->buffers[2], "\7\0\0\7\0\0\7", 7);
    build_end(b);
}

static void the_guards_of_a_strand_note_what_is_not_finite(void **state)
{
    enum { COUNT = 37 };
    static const float values[] = {65519, -65520, INFINITY, NAN};
    (void)state;
    for (int kind = RCC_GUARD_STRAND_START; kind <= RCC_GUARD_STRAND_END; kind++) {
        struct builder *b = build_begin(2, (int64_t[]){1, COUNT});
        int guard = build_op(b, RCC_HOST_GUARD, RCC_F32, build_load(b, build_dense(b, RCC_F32)), 0);
        b->instructions[guard].integer = kind;
        build_store(b, build_dense(b, RCC_F16), guard);
        for (int i = 0; i < COUNT * 4; i++) {
            memset(b->buffers[0], 0, COUNT * sizeof(float));
            rcc_store_real(RCC_F32, b->buffers[0], i / 4, values[i % 4]);
            struct rcc_host_result result = build_run(b, RCC_HOST_ISA_BEST, NULL);
            assert_int_equal(result.status == RCC_HOST_OVERFLOW,
                             kind == RCC_GUARD_STRAND_START && i % 4 == 1);
            assert_int_equal(result.non_finite, i % 4 > 1 ? 1U << kind : 0);
        }
        build_end(b);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_fault_is_named),
        cmocka_unit_test(the_first_bad_index_is_reported_on_any_number_of_threads),
        cmocka_unit_test(integer_division_truncates_saturates_and_refuses_zero),
        cmocka_unit_test(a_binade_is_the_power_of_two_below),
        cmocka_unit_test(the_guards_of_a_strand_note_what_is_not_finite),
        cmocka_unit_test(a_guard_fails_on_an_infinity_in_any_place_and_on_nothing_else),
        cmocka_unit_test(clears_zero_their_runs_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
