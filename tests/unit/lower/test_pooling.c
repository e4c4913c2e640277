/* Pooling from text to results, on the host and on the PPU. */
#include <string.h>

#include "ir/base/numbers.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

/* Inputs lie between -1 and 1, so these bounds are absolute. */
static struct test_build checked_build(struct rcc_ctx *ctx, const char *text, struct rcc_options options,
                                       double bound)
{
    struct test_build build = test_build_text(ctx, text, options);
    struct rcc_distance distance =
        test_distance_from_reference(ctx, &build, test_random_inputs(ctx, build.graph, 1));
    if (distance.non_finite || distance.largest > bound)
        fail_msg("%sis off by %g", text, distance.largest);
    return build;
}

static const char *pool_text(struct rcc_ctx *ctx, const char *op, const char *dtype, const char *window)
{
    return rcc_format(&ctx->arena, "input x: %s[2, 3, 19, 22]\noutput y = %s(x, %s)\n", dtype, op, window);
}

static const char *const windows[] = {
    "kernel=[1, 1]",
    "kernel=[2, 2]",
    "kernel=[3, 3], stride=[1, 1], pad=[1, 1, 1, 1]",
    "kernel=[3, 5], stride=[2, 3], pad=[2, 0, 1, 4]",
    "kernel=[2, 3], stride=[7, 40], pad=[1, 2, 0, 0]",
    "kernel=[1, 4], stride=[1, 2]",
    "kernel=[16, 16], stride=[3, 2], pad=[7, 7, 7, 7]",
    "kernel=[19, 22]",
    "kernel=[17, 300], stride=[2, 9], pad=[3, 150, 0, 150]",
};

/* Returns how many of the windows went to the PPU. */
static int check_every_window(struct rcc_ctx *ctx, const char *op, enum rcc_dtype dtype,
                              enum rcc_target target, double bound)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.target = target;
    int on_ppu = 0;
    for (size_t i = 0; i < RCC_COUNT(windows); i++) {
        struct test_build build =
            checked_build(ctx, pool_text(ctx, op, rcc_dtypes[dtype].name, windows[i]), options, bound);
        on_ppu += test_first_task(&build, RCC_KIND_POOL) != NULL;
    }
    return on_ppu;
}

static void the_host_pools_every_type(void **state)
{
    static const double average_bounds[RCC_DTYPE_COUNT] = {
        [RCC_F16] = 0x1p-11, [RCC_BF16] = 0x1p-8, [RCC_F32] = 0x1p-21};
    for (enum rcc_dtype dtype = 0; dtype < RCC_DTYPE_COUNT; dtype++) {
        if (dtype != RCC_BOOL)
            assert_false(check_every_window(*state, "max_pool", dtype, RCC_TARGET_ANY, 0));
        if (rcc_dtypes[dtype].is_float)
            assert_false(
                check_every_window(*state, "avg_pool", dtype, RCC_TARGET_ANY, average_bounds[dtype]));
    }
}

/* Boards gave averages within 0.002 (gregordinary/rocket-userspace). */
static void the_ppu_pools_for_rknpu_alone(void **state)
{
    assert_in_range(check_every_window(*state, "max_pool", RCC_F16, RCC_TARGET_RKNPU, 0), 3, 6);
    assert_in_range(check_every_window(*state, "max_pool", RCC_I8, RCC_TARGET_RKNPU, 0), 3, 6);
    assert_in_range(check_every_window(*state, "avg_pool", RCC_F16, RCC_TARGET_RKNPU, 0.002), 2, 5);
    assert_false(check_every_window(*state, "max_pool", RCC_F32, RCC_TARGET_RKNPU, 0));
    assert_false(check_every_window(*state, "max_pool", RCC_F16, RCC_TARGET_ROCKET, 0));
}

static int count_pools_within(const struct test_build *build, int64_t widest)
{
    int count = 0;
    const rcc_kernel_list *kernels = &build->compilation.kernels->kernels;
    for (size_t i = 0; i < kernels->count; i++) {
        if (kernels->items[i]->kind != RCC_KIND_POOL)
            continue;
        const struct rcc_geometry *g = &kernels->items[i]->geometry;
        const struct rcc_window *w = &g->window;
        const int64_t in[] = {g->height, g->width}, out[] = {rcc_output_height(g), rcc_output_width(g)};
        for (int d = 0; d < 2; d++)
            assert_int_equal(w->pad[d] + in[d] + w->pad[d + 2], (out[d] - 1) * w->stride[d] + w->size[d]);
        assert_true(g->width <= widest);
        count++;
    }
    return count;
}

/* Wider maps under overlapping windows, and rows that no window reads, have hung boards. */
static void the_ppu_gets_narrow_strips_that_it_reads_whole(void **state)
{
    static const struct {
        const char *window;
        int widest, strips;
    } cases[] = {{"kernel=[2, 2]", 74, 1},
                 {"kernel=[3, 3], stride=[2, 2]", 34, 3},
                 {"kernel=[3, 3], stride=[1, 1], pad=[1, 1, 1, 1]", 34, 3},
                 {"kernel=[5, 5], stride=[1, 1], pad=[2, 2, 2, 2]", 20, 5},
                 {"kernel=[9, 9], stride=[1, 1]", 0, 0},
                 {"kernel=[2, 2], stride=[3, 3]", 0, 0}};
    struct rcc_ctx *ctx = *state;
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.target = RCC_TARGET_RKNPU;
    for (size_t i = 0; i < 2 * RCC_COUNT(cases); i++) {
        const char *text = rcc_format(&ctx->arena, "input x: f16[2, 3, 14, 75]\noutput y = %s_pool(x, %s)\n",
                                      i % 2 ? "avg" : "max", cases[i / 2].window);
        struct test_build build = checked_build(ctx, text, options, i % 2 ? 0.002 : 0);
        assert_int_equal(count_pools_within(&build, cases[i / 2].widest), cases[i / 2].strips);
    }
}

static void an_average_may_hold_only_padding(void **state)
{
    static const char *const padded[] = {"kernel=[2, 2], pad=[5, 4, 3, 6]",
                                         "kernel=[2, 2], stride=[99, 1], pad=[5, 0, 0, 0]"};
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.target = RCC_TARGET_RKNPU;
    for (size_t i = 0; i < RCC_COUNT(padded); i++)
        checked_build(*state, pool_text(*state, "avg_pool", "f16", padded[i]), options, 0x1p-11);
}

static void absurd_padding_is_refused(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *text = pool_text(ctx, "avg_pool", "f16",
                                 "kernel=[17, 2], stride=[1000000000, 1], pad=[1000000000, 0, 0, 0]");
    struct test_build build;
    assert_false(test_try_build(ctx, test_graph_text(ctx, "pool.rcg", text), RCC_DEFAULT_OPTIONS, &build));
    assert_non_null(strstr(test_printed_diagnostics(ctx, false), "avg_pool 'y': with its padding"));
}

static void pools_read_views_and_feed_matmuls(void **state)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    const enum rcc_target targets[] = {RCC_TARGET_ANY, RCC_TARGET_RKNPU};
    for (size_t i = 0; i < 2 * RCC_COUNT(targets); i++) {
        options.target = targets[i / 2];
        options.optimise = i % 2;
        checked_build(*state,
                      "input x: f16[2, 12, 10, 32]\nweight u: f16[32, 40] = random(1, 0.2)\n"
                      "weight v: f16[40, 8] = random(2, 0.2)\n"
                      "p = max_pool(transpose(x @ u, perm=[0, 3, 1, 2]), kernel=[2, 2])\n"
                      "q = avg_pool(p, kernel=[3, 3], stride=[1, 1], pad=[1, 1, 1, 1])\n"
                      "output y = transpose(q, perm=[0, 2, 3, 1]) @ v\n",
                      options, 0.004);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(the_host_pools_every_type),
        TEST_WITH_CTX(the_ppu_pools_for_rknpu_alone),
        TEST_WITH_CTX(an_average_may_hold_only_padding),
        TEST_WITH_CTX(absurd_padding_is_refused),
        TEST_WITH_CTX(pools_read_views_and_feed_matmuls),
        TEST_WITH_CTX(the_ppu_gets_narrow_strips_that_it_reads_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
