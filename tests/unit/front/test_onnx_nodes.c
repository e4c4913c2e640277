/* ONNX's node tests: each case passes on the simulator or is refused with a reason.
 * Usage: test_onnx_nodes [FOLDER [PATTERN [FEWEST]]]
 * With a folder, this runs only the cases there, test_PATTERN, and lists each refusal. FEWEST must pass. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/onnx_case.h"
#include "tests/support/support.h"

enum { FEWEST_DEBIAN_PASSES = 851, REASONS_SHOWN = 12 };

static const char debian_cases[] = "/usr/share/libonnx-testdata/data/node";

struct suite {
    const char *root, *pattern;
    long fewest_passes;
    bool lists_refusals;
};

struct reason {
    const char *text;
    int count;
};

struct tally {
    struct rcc_arena arena;
    int counts[TEST_ONNX_VERDICTS], bound;
    RCC_VEC(struct reason) reasons;
};

/* A message names its subject before a colon, and gives the reason after it. Missing ops count apart. */
static void count_reason(struct tally *tally, const char *message)
{
    const char *colon = strstr(message, ": "), *text = colon ? colon + 2 : message;
    if (!strcmp(text, "this op is not supported"))
        text = message;
    size_t i = 0;
    while (i < tally->reasons.count && strcmp(tally->reasons.items[i].text, text) != 0)
        i++;
    if (i == tally->reasons.count)
        RCC_PUSH(&tally->arena, &tally->reasons, (struct reason){rcc_format(&tally->arena, "%s", text), 0});
    tally->reasons.items[i].count++;
}

static int commonest_first(const void *a, const void *b)
{
    return ((const struct reason *)b)->count - ((const struct reason *)a)->count;
}

static void print_tally(struct tally *tally)
{
    print_message("%d pass (%d with inputs bound to constants), %d are refused, %d are wrong\n",
                  tally->counts[TEST_ONNX_PASSED], tally->bound, tally->counts[TEST_ONNX_REFUSED],
                  tally->counts[TEST_ONNX_WRONG]);
    if (tally->reasons.count)
        qsort(tally->reasons.items, tally->reasons.count, sizeof(struct reason), commonest_first);
    for (size_t i = 0; i < tally->reasons.count && i < REASONS_SHOWN; i++)
        print_message("%5d  %s\n", tally->reasons.items[i].count, tally->reasons.items[i].text);
}

/* ONNX 1.17 shipped these cases with wrong results: QLinearMatMul wraps where it must saturate, and the pool
 * counts the taps that ceil_mode adds. Older releases read MaxUnpool's indices in a smaller shape than its
 * result's. ONNX Runtime disagrees with them at the same elements. */
static bool is_known_erratum(const char *folder, const char *detail)
{
    static const struct {
        const char *name, *wrong_value;
    } errata[] = {
        {"/test_qlinearmatmul_2D_int8_", "is -128, not 20"},
        {"/test_qlinearmatmul_3D_int8_", "is -128, not 11"},
        {"/test_maxunpool_export_with_output_shape", "element 5 of output 0 is 5, not 0"},
        {"/test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True", "not 0.08466159"},
    };
    for (size_t i = 0; i < RCC_COUNT(errata); i++)
        if (strstr(folder, errata[i].name) && strstr(detail, errata[i].wrong_value))
            return true;
    return false;
}

static void run_case(struct tally *tally, const char *folder, bool lists_refusals)
{
    struct rcc_ctx ctx = {0};
    struct test_onnx_result result = test_run_onnx_case(&ctx, folder);
    if (result.verdict == TEST_ONNX_WRONG && is_known_erratum(folder, result.detail)) {
        print_message("left out %s, whose expected result is wrong\n", strrchr(folder, '/') + 1);
        rcc_arena_free(&ctx.arena);
        return;
    }
    bool is_refused = result.verdict == TEST_ONNX_REFUSED;
    tally->counts[result.verdict]++;
    tally->bound += result.verdict == TEST_ONNX_PASSED && result.has_bound_inputs;
    if (is_refused)
        count_reason(tally, result.detail);
    if (result.verdict == TEST_ONNX_WRONG || (is_refused && lists_refusals))
        print_message("%s %s: %s\n", is_refused ? "refused" : "WRONG", strrchr(folder, '/') + 1,
                      result.detail);
    rcc_arena_free(&ctx.arena);
}

static void each_case_passes_or_is_refused(void **state)
{
    const struct suite *suite = *state;
    struct tally tally = {0};
    glob_t folders;
    assert_int_equal(
        glob(rcc_format(&tally.arena, "%s/test_%s", suite->root, suite->pattern), 0, NULL, &folders), 0);
    for (size_t i = 0; i < folders.gl_pathc; i++)
        run_case(&tally, folders.gl_pathv[i], suite->lists_refusals);
    globfree(&folders);
    print_tally(&tally);
    rcc_arena_free(&tally.arena);
    assert_int_equal(tally.counts[TEST_ONNX_WRONG], 0);
    assert_true(tally.counts[TEST_ONNX_PASSED] >= suite->fewest_passes);
}

static struct test_build passing_sample(struct rcc_ctx *ctx, const char *name)
{
    struct test_onnx_result result = test_run_onnx_case(
        ctx, rcc_format(&ctx->arena, REGCC_SOURCE_DIR "/tests/samples/onnx_layers/test_%s", name));
    if (result.verdict != TEST_ONNX_PASSED)
        fail_msg("%s: %s", name, result.detail);
    assert_false(result.has_bound_inputs);
    return result.build;
}

static void layers_beyond_the_node_tests_pass(void **state)
{
    static const char *const names[] = {"conv_lines", "conv_planes", "windows",
                                        "attention",  "norms",       "zero_points"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        passing_sample(*state, names[i]);
}

/* Their outputs are all integers, so each must equal ONNX Runtime's. */
static void integers_wrap_and_doubles_are_exact(void **state)
{
    passing_sample(*state, "integers");
    passing_sample(*state, "doubles");
}

static void dequantized_operands_multiply_as_int8(void **state)
{
    struct test_build build = passing_sample(*state, "int8_pairs");
    struct rcc_named_graph entry = {.name = "main", .graph = build.graph};
    const struct rcc_graph *graph =
        rcc_prepare_graphs(*state, &entry, 1, &RCC_DEFAULT_OPTIONS, &build.compilation)->graph;
    int int8_matmuls = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        int8_matmuls += node->op == RCC_OP_MATMUL && node->inputs[0]->dtype == RCC_I8;
    }
    assert_int_equal(int8_matmuls, 2);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        struct suite given = {argv[1], argc > 2 ? argv[2] : "*", argc > 3 ? strtol(argv[3], NULL, 10) : 0,
                              true};
        const struct CMUnitTest cases[] = {cmocka_unit_test_prestate(each_case_passes_or_is_refused, &given)};
        return cmocka_run_group_tests(cases, NULL, NULL);
    }
    struct suite debian = {test_need_folder(debian_cases), "*", FEWEST_DEBIAN_PASSES, false};
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(layers_beyond_the_node_tests_pass),
        TEST_WITH_CTX(integers_wrap_and_doubles_are_exact),
        TEST_WITH_CTX(dequantized_operands_multiply_as_int8),
        cmocka_unit_test_prestate(each_case_passes_or_is_refused, &debian),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
