/* No planned matmul has too few weight banks. REGCC_SEEDS sets the number of shapes of each type. */
#include "compiler/compile.h"
#include "ir/schedule/cbuf.h"
#include "tests/support/bank_rule.h"
#include "tests/support/campaign.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_sizes.h"
#include "tests/support/support.h"

enum { USUAL_SEEDS = 2000 };

static void both_forms_of_the_rule_refuse_what_hung(void **state)
{
    (void)state;
    static const struct {
        enum rcc_dtype dtype;
        int k, banks;
        bool ran;
    } points[] = {{RCC_I8, 1120, 2, false}, {RCC_I8, 1376, 2, false},  {RCC_F16, 384, 1, false},
                  {RCC_F16, 896, 1, false}, {RCC_F16, 1152, 1, false}, {RCC_I8, 2048, 2, true},
                  {RCC_F16, 512, 1, true},  {RCC_F16, 8192, 11, true}, {RCC_I8, 10752, 11, true},
                  {RCC_I8, 3584, 5, true}};
    for (size_t i = 0; i < RCC_COUNT(points); i++) {
        int banks = points[i].banks;
        assert_int_equal(test_weight_banks_suffice(points[i].dtype, points[i].k, 512, banks), points[i].ran);
        struct rcc_task task = {.in = points[i].dtype,
                                .geometry = rcc_matmul_geometry(1, points[i].k, 512),
                                .data_banks = RCC_CBUF_BANKS - banks,
                                .weight_banks = banks};
        assert_int_equal(rcc_banks_are_safe(&task), points[i].ran);
    }
}

/* Weights are an input, so that nothing is packed or surveyed. */
static void check_matmul(enum rcc_dtype in, enum rcc_dtype out, struct test_sizes sizes,
                         struct rcc_options options)
{
    struct rcc_ctx ctx = {0};
    const char *type = rcc_dtypes[in].name;
    const char *text =
        rcc_format(&ctx.arena, "input x: %s[%d, %d]\ninput w: %s[%d, %d]\noutput y = matmul(x, w, out=%s)\n",
                   type, (int)sizes.m, (int)sizes.k, type, (int)sizes.k, (int)sizes.n, rcc_dtypes[out].name);
    struct rcc_named_graph graph = {"main", test_graph_text(&ctx, "matmul.rcg", text)};
    struct rcc_compilation compilation;
    if (!rcc_compile(&ctx, &graph, 1, &options, &compilation))
        fail_msg("%s%s", text, test_printed_diagnostics(&ctx, false));
    assert_true(test_assert_bank_rule(compilation.bundle) > 0);
    rcc_arena_free(&ctx.arena);
}

static void graphs_whose_best_tiles_hang_get_others(void **state)
{
    (void)state;
    check_matmul(RCC_I8, RCC_I32, (struct test_sizes){232, 1376, 1536}, RCC_DEFAULT_OPTIONS);
    check_matmul(RCC_I8, RCC_I32, (struct test_sizes){272, 1120, 1536}, RCC_DEFAULT_OPTIONS);
    check_matmul(RCC_F16, RCC_F32, (struct test_sizes){1380, 384, 1024}, RCC_DEFAULT_OPTIONS);
}

/* Small sizes are the likelier. */
static int64_t draw_size(struct test_dice *dice, int64_t most)
{
    int64_t range = most >> test_below(dice, 4);
    return 1 + test_below(dice, range);
}

static void a_sweep_of_each_type_keeps_the_rule(void **state)
{
    (void)state;
    static const struct {
        enum rcc_dtype in, outs[2];
        int64_t most_k;
    } types[] = {{RCC_F16, {RCC_F16, RCC_F32}, 11264},
                 {RCC_I8, {RCC_I32, RCC_I32}, 11264},
                 {RCC_BF16, {RCC_F32, RCC_F32}, 2048},
                 {RCC_I16, {RCC_I32, RCC_I32}, 1024},
                 {RCC_I4, {RCC_I16, RCC_I32}, 2048}};
    for (size_t i = 0; i < RCC_COUNT(types); i++)
        for (uint64_t seed = 0; seed < test_setting("REGCC_SEEDS", USUAL_SEEDS); seed++) {
            struct test_dice dice = {seed * RCC_COUNT(types) + i, 0};
            struct test_sizes sizes;
            sizes.m = draw_size(&dice, 1024);
            sizes.k = draw_size(&dice, types[i].most_k);
            sizes.n = draw_size(&dice, 2048);
            struct rcc_options options = RCC_DEFAULT_OPTIONS;
            options.cores = test_one_in(&dice, 4) ? 1 : RCC_CORES;
            options.evidence = test_one_in(&dice, 4) ? RCC_DERIVED : RCC_MEASURED;
            check_matmul(types[i].in, TEST_PICK(&dice, types[i].outs), sizes, options);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_forms_of_the_rule_refuse_what_hung),
                                       cmocka_unit_test(graphs_whose_best_tiles_hang_get_others),
                                       cmocka_unit_test(a_sweep_of_each_type_keeps_the_rule)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
