/* Weights in a written bundle, against the hardware's index formula. */
#include "compiler/emit/emit.h"
#include "ir/base/file.h"
#include "ir/base/numbers.h"
#include "ir/bundle/reader.h"
#include "ir/schedule/maps.h"
#include "tests/support/small_schedule.h"
#include "tests/support/support.h"

enum { LEADING_BYTES = 1024 };

struct weights {
    enum rcc_dtype dtype;
    int64_t group, k, n; /* the kernel group, and the sizes without padding */
    bool stored_by_kernel;
};

/* The order is [N / group][K / 32][group][32]. */
static int64_t packed_index(const struct weights *w, int64_t k, int64_t n)
{
    int64_t k_blocks = rcc_ceil_div(w->k, 32);
    return ((n / w->group * k_blocks + k / 32) * w->group + n % w->group) * 32 + k % 32;
}

static const uint8_t *written_weights(struct small_schedule *s)
{
    const char *path = rcc_format(&s->ctx.arena, "%s/weights.rcb", test_temp_dir());
    const struct rcc_bundle *bundle = rcc_emit_bundle(&s->ctx, &s->schedule);
    struct rcc_bytes bytes;
    struct rcc_bundle_file file;
    struct rcc_bundle_fault fault;
    assert_non_null(bundle);
    assert_true(rcc_write_bundle(&s->ctx, bundle, &s->schedule, path));
    assert_true(rcc_read_file(&s->ctx, RCC_NOWHERE, path, &bytes));
    assert_true(rcc_bundle_open(bytes.data, bytes.size, &file, &fault));
    assert_true(rcc_bundle_check_all_data(&file, &fault));
    return rcc_bundle_data(&file, RCC_BUFFER_WEIGHTS);
}

static void check(struct weights w)
{
    int64_t padded_k = rcc_round_up(w.k, 32);
    int64_t size = rcc_npu_bytes(w.dtype, padded_k * rcc_round_up(w.n, w.group));
    int64_t n_step = w.stored_by_kernel ? w.k : 1, k_step = w.stored_by_kernel ? 1 : w.n;
    struct small_schedule s;
    small_start(&s, LEADING_BYTES + size);
    struct rcc_arena *arena = &s.ctx.arena;
    struct rcc_tensor source = {w.dtype, {1, {w.k * w.n}}, RCC_NEW_ARRAY(arena, int16_t, w.k * w.n)};
    uint8_t *expected = RCC_NEW_ARRAY(arena, uint8_t, LEADING_BYTES + size),
            *packed = expected + LEADING_BYTES;
    uint32_t seed = 1;
    for (int64_t n = 0; n < w.n; n++)
        for (int64_t k = 0; k < w.k; k++) {
            seed = seed * 1664525 + 1013904223;
            int64_t at = packed_index(&w, k, n);
            int64_t value = w.dtype == RCC_I4 ? (int64_t)(seed >> 28) - 8 : (int64_t)(seed >> 24) - 128;
            rcc_store_integer(w.dtype, source.data, n * n_step + k * k_step, value);
            if (w.dtype == RCC_I4)
                packed[at / 2] |= (uint8_t)((value & 0xf) << at % 2 * 4);
            else
                rcc_store_integer(w.dtype, packed, at, value);
        }
    struct rcc_packed_constant constant = {
        .at = {RCC_BUFFER_WEIGHTS, LEADING_BYTES},
        .size = size,
        .dtype = w.dtype,
        .layout = rcc_blocked_layout(rcc_filter_group(w.dtype), RCC_K_BLOCK, padded_k),
        .rows = w.n,
        .cols = w.k,
        .source = rcc_constant_of_tensor(arena, &source),
        .row_step = n_step,
        .col_step = k_step,
    };
    RCC_PUSH(arena, &s.schedule.constants, constant);
    assert_memory_equal(written_weights(&s), expected, (size_t)(LEADING_BYTES + size));
    rcc_arena_free(arena);
}

static void each_type_and_order_at_ragged_sizes(void **state)
{
    (void)state;
    static const struct weights types[] = {{.dtype = RCC_F16, .group = 16},
                                           {.dtype = RCC_BF16, .group = 16},
                                           {.dtype = RCC_I16, .group = 16},
                                           {.dtype = RCC_I8, .group = 32},
                                           {.dtype = RCC_I4, .group = 64}};
    static const int64_t sizes[][2] = {{1, 1}, {1, 70}, {33, 1}, {64, 64}, {95, 257}, {4100, 17}};
    for (size_t t = 0; t < RCC_COUNT(types); t++)
        for (size_t i = 0; i < 2 * RCC_COUNT(sizes); i++)
            check((struct weights){types[t].dtype, types[t].group, sizes[i / 2][0], sizes[i / 2][1], i % 2});
}

/* Over 2 MiB, so that threads share the work. */
static void across_chunks(void **state)
{
    (void)state;
    check((struct weights){RCC_F16, 16, 1100, 1030, false});
    check((struct weights){RCC_I8, 32, 70000, 33, true});
    check((struct weights){RCC_I4, 64, 2100, 2050, false});
}

/* Elements are appended in the hardware's order. A pixel of 3, 7, 11 .. atoms has weights for one more. */
static void check_by_tap(int64_t filters, int64_t channels, int64_t side, bool depthwise)
{
    struct rcc_geometry layer = {
        side, side, channels, filters, {{side, side}, {1, 1}, {1, 1}, {0}}, .depthwise = depthwise};
    int64_t taps = side * side, atoms = (channels + 7) / 8, stored = 8 * (atoms + (atoms % 4 == 3));
    int64_t rows = depthwise ? 1 : filters, group = depthwise ? 1 : 16,
            count = rcc_round_up(rows, group) * stored * taps;
    struct small_schedule s;
    small_start(&s, LEADING_BYTES + 2 * count);
    struct rcc_arena *arena = &s.ctx.arena;
    uint16_t *values = RCC_NEW_ARRAY(arena, uint16_t, rows * channels * taps),
             *expected = RCC_NEW_ARRAY(arena, uint16_t, count), *next = expected;
    for (int64_t i = 0; i < rows * channels * taps; i++)
        values[i] = (uint16_t)(1 + i % 30011);
    for (int64_t first = 0; first < rows; first += group)
        for (int64_t block = 0; block < stored; block += 32) {
            if (depthwise || !block)
                assert_int_equal(rcc_filter_offset(&layer, RCC_F16, first + block), 2 * (next - expected));
            for (int64_t i = 0; i < taps * group; i++)
                for (int64_t c = block, filter = first + i % group; c < rcc_min(block + 32, stored); c++)
                    *next++ = filter < rows && c < channels
                                  ? values[(filter * channels + c) * taps + i / group]
                                  : 0;
        }
    struct rcc_tensor source = {RCC_F16, {1, {rows * channels * taps}}, values};
    struct rcc_packed_constant constant =
        rcc_weights_by_tap(&layer, RCC_F16, rcc_constant_of_tensor(arena, &source));
    constant.at = (struct rcc_place){RCC_BUFFER_WEIGHTS, LEADING_BYTES};
    assert_int_equal(constant.size, 2 * count);
    RCC_PUSH(arena, &s.schedule.constants, constant);
    assert_memory_equal(written_weights(&s) + LEADING_BYTES, expected, (size_t)(2 * count));
    rcc_arena_free(arena);
}

static void by_tap_with_short_blocks(void **state)
{
    (void)state;
    static const int64_t channels[] = {1, 3, 16, 20, 32, 40, 56, 100};
    for (size_t i = 0; i < RCC_COUNT(channels); i++) {
        check_by_tap(5, channels[i], 1, false);
        check_by_tap(40, channels[i], 3, false);
        check_by_tap(channels[i], channels[i], 5, true);
    }
    /* Across chunks: cut between groups, and inside one. */
    check_by_tap(300, 500, 3, false);
    check_by_tap(17, 600, 11, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_type_and_order_at_ragged_sizes),
                                       cmocka_unit_test(across_chunks),
                                       cmocka_unit_test(by_tap_with_short_blocks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
