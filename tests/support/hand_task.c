#include "tests/support/hand_task.h"

#include <string.h>

#include "compiler/emit/task_words.h"
#include "tests/support/support.h"

struct rcc_task test_map_task(enum rcc_kind kind, enum rcc_dtype dtype, struct rcc_geometry geometry)
{
    int64_t m = rcc_m(&geometry);
    return (struct rcc_task){.kind = kind,
                             .in = dtype,
                             .out = dtype,
                             .geometry = geometry,
                             .a = {{TEST_A, 0}, RCC_CUBE, rcc_input_pixels(&geometry), 0},
                             .c = {{TEST_C, 0}, RCC_CUBE, m, 0},
                             .x = {{TEST_X, 0}, RCC_CUBE, m, 0},
                             .weights = {TEST_W, 0},
                             .columns = {TEST_COLUMNS, 0},
                             .data_banks = 1,
                             .weight_banks = 11};
}

struct rcc_task test_cube_task(enum rcc_kind kind, enum rcc_dtype dtype, int64_t m, int64_t k, int64_t n)
{
    return test_map_task(
        kind, dtype, kind == RCC_KIND_CONV ? rcc_matmul_geometry(m, k, n) : rcc_elementwise_geometry(m, n));
}

struct rcc_task test_pool_task(enum rcc_dtype dtype, int64_t channels, const struct test_pool *pool)
{
    struct rcc_geometry geometry = {pool->lines[RCC_Y], pool->lines[RCC_X], channels,
                                    channels,           pool->window,       .depthwise = true};
    struct rcc_task task = test_map_task(RCC_KIND_POOL, dtype, geometry);
    task.takes_max = pool->takes_max;
    return task;
}

struct rcc_task test_flat_matmul(enum rcc_dtype in, int64_t m, int64_t k, int64_t n)
{
    return (struct rcc_task){.kind = RCC_KIND_CONV,
                             .in = in,
                             .out = in == RCC_F16  ? RCC_F32
                                    : in == RCC_I8 ? RCC_I32
                                                   : RCC_I16,
                             .geometry = rcc_matmul_geometry(m, k, n),
                             .a = {.form = RCC_FLAT, .span = k},
                             .c = {.form = RCC_FLAT, .span = n},
                             .data_banks = 1,
                             .weight_banks = 11,
                             .node = "test"};
}

struct test_words test_emit_words(const struct rcc_task *task)
{
    struct rcc_ctx ctx = {0};
    struct rcc_task_words body;
    assert_true(rcc_emit_task(&ctx, task, &body));
    struct test_words words = {.count = body.word_count + RCC_TRAILER_WORDS};
    memcpy(words.items, body.words, body.word_count * sizeof body.words[0]);
    rcc_trailer(words.items + body.word_count, body.enable, 0, 0);
    rcc_arena_free(&ctx.arena);
    return words;
}

void test_set_bits(uint64_t *words, size_t count, enum rcc_reg reg, uint32_t mask, uint32_t bits)
{
    int found = 0;
    for (size_t i = 0; i < count; i++) {
        if (rcc_word_reg(words[i]) == reg) {
            words[i] = rcc_word(reg, (rcc_word_value(words[i]) & ~mask) | (bits & mask));
            found++;
        }
    }
    assert_true(found);
}

void test_set_field(uint64_t *words, size_t count, enum rcc_field field, int64_t value)
{
    test_set_bits(words, count, rcc_fields[field].reg, rcc_field_mask(field),
                  (uint32_t)value << rcc_fields[field].low);
}

struct rcc_verdict test_verify_words(const struct test_words *words)
{
    struct rcc_ctx ctx = {0};
    struct rcc_verdict verdict = rcc_verify_words(&ctx, RCC_NOWHERE, words->items, words->count);
    rcc_arena_free(&ctx.arena);
    return verdict;
}
