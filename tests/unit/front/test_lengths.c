/* Lengths as graphs are read. What runs make of them is tested with the buckets. */
#include <stdio.h>
#include <string.h>

#include "compiler/front/front.h"
#include "compiler/option_table.h"
#include "ir/base/numbers.h"
#include "ir/graph/axes.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

enum { MOST_B = 3, MOST_N = 12 };

static int64_t value_at(struct rcc_length length, int64_t b, int64_t n)
{
    int64_t value = length.size;
    assert_true(!length.formula || rcc_length_evaluate(length.formula->steps, length.formula->step_count,
                                                       (int64_t[]){b, n}, 2, &value));
    return value;
}

/* A length beside its value at every size, worked out without it. */
struct tabled {
    struct rcc_length length;
    int64_t values[MOST_B][MOST_N];
};

static int64_t plainly(size_t op, int64_t a, int64_t b)
{
    int64_t rest = b > 0 ? (a % b + b) % b : 0;
    return (int64_t[]){
        a + b, a - b, a * b, rcc_min(a, b), rcc_max(a, b), b > 0 ? (a - rest) / b : 0, rest}[op];
}

static struct tabled random_length(const struct rcc_graph *graph, uint64_t *seed, int depth, bool is_positive)
{
    static rcc_length_operator *const operators[] = {rcc_length_add, rcc_length_sub, rcc_length_mul,
                                                     rcc_length_min, rcc_length_max, rcc_length_div,
                                                     rcc_length_mod};
    enum { FIRST_DIVISION = 5 };
    uint64_t dice = *seed = rcc_random_at(*seed, 0);
    size_t op = (dice >> 8) % RCC_COUNT(operators), leaf = dice % 4;
    int64_t number = (int64_t)(dice >> 16 & 7) + (is_positive ? 1 : -2);
    struct tabled result = {leaf < 2 ? rcc_length_of_dim(graph, leaf) : rcc_fixed(number), {{0}}}, x = result,
                  y = x;
    if (depth) {
        x = random_length(graph, seed, depth - 1, false);
        y = random_length(graph, seed, op >= FIRST_DIVISION ? 0 : (int)(dice >> 24 & 255) % depth, true);
        result.length = operators[op](graph, x.length, y.length);
    }
    for (int b = 0; b < MOST_B; b++)
        for (int n = 0; n < MOST_N; n++)
            result.values[b][n] = depth       ? plainly(op, x.values[b][n], y.values[b][n])
                                  : leaf == 0 ? b + 1
                                  : leaf == 1 ? n + 1
                                              : number;
    return result;
}

static void the_normal_form_keeps_every_value(void **state)
{
    enum { TRIALS = 3000, DEEPEST = 5 };
    int followed = 0;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        struct rcc_graph graph = {0};
        rcc_graph_add_dim(*state, &graph, (struct rcc_dim){.name = "B", .value = MOST_B, .varies = true});
        rcc_graph_add_dim(*state, &graph, (struct rcc_dim){.name = "N", .value = MOST_N, .varies = true});
        uint64_t seed = trial;
        struct tabled found = random_length(&graph, &seed, 1 + (int)(trial % DEEPEST), false);
        assert_int_equal(found.length.size, found.values[MOST_B - 1][MOST_N - 1]);
        followed += !graph.lengths->is_stale;
        for (int b = 0; b < MOST_B && !graph.lengths->is_stale; b++)
            for (int n = 0; n < MOST_N; n++)
                if (value_at(found.length, b + 1, n + 1) != found.values[b][n])
                    fail_msg("trial %d is wrong at B=%d, N=%d", (int)trial, b + 1, n + 1);
    }
    assert_true(followed > TRIALS * 99 / 100);
}

static void malformed_programs_are_refused(void **state)
{
    (void)state;
    static const struct rcc_length_step programs[][3] = {
        {{RCC_LENGTH_NUMBER, 1}, {RCC_LENGTH_ADD, 0}, {RCC_LENGTH_NUMBER, 1}},
        {{RCC_LENGTH_NUMBER, 1}, {RCC_LENGTH_NUMBER, 1}, {RCC_LENGTH_NUMBER, 1}},
        {{RCC_LENGTH_NUMBER, 1}, {RCC_LENGTH_NUMBER, 0}, {RCC_LENGTH_DIV, 0}},
        {{RCC_LENGTH_NUMBER, 1}, {RCC_LENGTH_DIMENSION, 1}, {RCC_LENGTH_ADD, 0}},
        {{RCC_LENGTH_NUMBER, 1}, {RCC_LENGTH_DIMENSION, -1}, {RCC_LENGTH_ADD, 0}},
        {{RCC_LENGTH_NUMBER, 2}, {RCC_LENGTH_DIMENSION, 0}, {RCC_LENGTH_MUL, 0}},
        {{RCC_LENGTH_NUMBER, 1}, {RCC_LENGTH_NUMBER, 1}, {RCC_LENGTH_MAX + 1, 0}},
    };
    int64_t value;
    for (size_t i = 0; i < RCC_COUNT(programs); i++)
        assert_false(rcc_length_evaluate(programs[i], 3, (int64_t[]){INT64_MAX}, 1, &value));
    assert_false(rcc_length_evaluate(programs[0], 0, NULL, 0, &value));
}

static const char *saved(struct rcc_ctx *ctx, const char *lines)
{
    const char *path = rcc_format(&ctx->arena, "%s/lengths.rcg", test_temp_dir());
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "dim B = 1\ndim N = 1\ninput x: f16[B, N, 4]\nimage = reshape(x, shape=[B, 1, N, 4])\n%s\n",
            lines);
    assert_int_equal(fclose(file), 0);
    return path;
}

static const struct rcc_graph *read_at(struct rcc_ctx *ctx, const char *path, int64_t b, int64_t n,
                                       bool varies)
{
    struct rcc_dim dims[] = {{.name = "B", .value = b, .varies = varies},
                             {.name = "N", .value = n, .varies = varies}};
    return rcc_read_graph(ctx, path, dims, RCC_COUNT(dims));
}

/* As in "[B, N / 2], N from 2". */
static const char *summary_of(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    struct rcc_sizes sizes = rcc_sizes_of(graph, graph->outputs.items[0].node);
    const char *text = "[";
    for (int i = 0; i < sizes.rank; i++)
        text = rcc_format(arena, "%s%s%s", text, i ? ", " : "", rcc_length_text(arena, sizes.of[i]));
    text = rcc_format(arena, "%s]", text);
    for (const struct rcc_dim *dim = graph->dims.items; dim < graph->dims.items + 2; dim++)
        if (dim->exact)
            text = rcc_format(arena, "%s; exact, as %s", text, dim->exact);
        else if (dim->least > 1)
            text = rcc_format(arena, "%s; %s from %d", text, dim->name, (int)dim->least);
    if (graph->lengths && graph->lengths->conditions.count)
        text = rcc_format(arena, "%s; %s", text, graph->lengths->conditions.items[0].reason);
    return text;
}

static bool takes(const struct rcc_graph *graph, int64_t b, int64_t n)
{
    for (size_t i = 0; graph->lengths && i < graph->lengths->conditions.count; i++)
        if (value_at((struct rcc_length){0, graph->lengths->conditions.items[i].formula}, b, n) < 0)
            return false;
    return b >= graph->dims.items[0].least && n >= graph->dims.items[1].least;
}

static void results_have_the_shapes_of_each_smaller_size(void **state)
{
    static const char *const cases[][2] = {
        {"output y = softmax(x @ transpose(x, perm=[0, 2, 1])) / sqrt(N)", "[B, N, N]"},
        {"output y = reshape(x, shape=[-1, 4])", "[B * N, 4]"},
        {"output y = reshape(reshape(x, shape=[B * N, 2, 2]), shape=[B, -1, 4])", "[B, N, 4]"},
        {"output y = reshape(x, shape=[N, B, 4])", "[N, B, 4]"},
        {"output y = reshape(x, shape=[B, N / 2, 8])",
         "[B, N / 2, 8]; N from 2; 'y' on line 5 needs N to be 2 * (N / 2)"},
        {"output y = reshape(x, shape=[B, 48])", "[B, 48]; exact, as reshape 'y' needs 4 * N to be 48"},
        {"output y = expand(reduce_max(x, axis=1, keepdims=true), shape=[B, N + 1, 4])", "[B, N + 1, 4]"},
        {"output y = concat(x, x, slice(x, axis=1, end=1), axis=1)", "[B, 2 * N + 1, 4]"},
        {"output y = slice(x, axis=1, start=-1)", "[B, 1, 4]"},
        {"output y = slice(x, axis=1, start=N - min(3, N))", "[B, min(N, 3), 4]"},
        {"output y = slice(x, axis=1, start=2, step=3)", "[B, (max(N - 2, 0) + 2) / 3, 4]; N from 3"},
        {"output y = slice(x, axis=1, step=-1)", "[B, N, 4]"},
        {"output y = gather(x, 5, axis=1)", "[B, 4]; N from 6"},
        {"output y = gather(x, range(floor(N / 2) + 1), axis=1)", "[B, N / 2 + 1, 4]"},
        {"weight t: f16[20, 4] = random(1)\noutput y = x + slice(t, end=N)", "[B, N, 4]"},
        {"weight t: f16[20, 4] = random(1)\noutput y = slice(t, start=N)",
         "[8, 4]; exact, as slice 'y' has an axis of -N + 20, which grows as it shrinks"},
        {"weight t: f16[N, 4] = random(1)\noutput y = x + t",
         "[B, 12, 4]; exact, as 't' on line 5 needs N to be 12"},
        {"weight w: f16[2, 1, 3, 1] = random(1)\noutput y = conv(image, w, stride=[2, 1], pad=[1, 0, 1, 0])",
         "[B, 2, (N + 1) / 2, 4]"},
        {"output y = max_pool(avg_pool(image, kernel=[3, 1], stride=[2, 1]), kernel=[2, 1])",
         "[B, 1, (N + 3) / 4 - 1, 4]; N from 5"},
        {"weight w: f16[1, 1, 3, 1] = random(1)\noutput y = conv_transpose(image, w, stride=[2, 1])",
         "[B, 1, 2 * N + 1, 4]"},
        {"output y = resize(image, size=[24, 4])",
         "[B, 1, 24, 4]; exact, as resize 'y' places its pixels by the whole size"},
        {"output y = attention(image, image, image, causal=true)", "[B, 1, N, 4]"},
        {"output y = clip(x, max=min(N, 8))", "[B, N, 4]; N from 8"},
        {"h = x\nif less(4, N) { h = relu(h) }\noutput y = h", "[B, N, 4]; N from 5"},
        {"h = x\nfor i in 0..B { h = h + x }\noutput y = h",
         "[3, N, 4]; exact, as the loop on line 6 needs B to be 3"},
        {"state s: f16[3, 20, 4]\noutput y = update(s, x, 0, axis=1)",
         "[3, 20, 4]; exact, as update 'y' has it in the shape of its state"},
    };
    struct rcc_ctx *ctx = *state;
    int differing = 0;
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        const char *path = saved(ctx, cases[i][0]);
        const struct rcc_graph *graph = read_at(ctx, path, MOST_B, MOST_N, true);
        if (!graph || !rcc_graph_validate(ctx, graph, "reading"))
            fail_msg("%s\n%s", cases[i][0], test_printed_diagnostics(ctx, false));
        if (strcmp(summary_of(&ctx->arena, graph), cases[i][1]) != 0) {
            print_error("%s\n  gives %s\n", cases[i][0], summary_of(&ctx->arena, graph));
            differing++;
        }
        struct rcc_sizes sizes = rcc_sizes_of(graph, graph->outputs.items[0].node);
        for (int64_t b = 1; b <= MOST_B; b++)
            for (int64_t n = 1; n <= MOST_N; n++) {
                if (!takes(graph, b, n))
                    continue;
                const struct rcc_graph *smaller = read_at(ctx, path, b, n, false);
                assert_non_null(smaller);
                for (int axis = 0; axis < sizes.rank; axis++)
                    assert_int_equal(value_at(sizes.of[axis], b, n),
                                     smaller->outputs.items[0].node->shape.dims[axis]);
            }
    }
    assert_int_equal(differing, 0);
}

static const char *entry_points_of(struct rcc_ctx *ctx, const char *lines, const char *first,
                                   const char *second)
{
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    assert_true(rcc_request_set(ctx, &request, "dim", first) &&
                rcc_request_set(ctx, &request, "dim", second));
    size_t count = 0;
    const struct rcc_named_graph *graphs = rcc_request_graphs(ctx, &request, saved(ctx, lines), &count);
    const char *names = "";
    for (size_t i = 0; i < count; i++)
        names = rcc_format(&ctx->arena, "%s%s%s", names, i ? " " : "", graphs[i].name);
    return names;
}

static void a_range_picks_a_few_sizes(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *plain = "output y = relu(x)";
    assert_string_equal(entry_points_of(ctx, plain, "B=1", "N=1..512"), "N=1 N=32 N=64 N=128 N=256 N=512");
    assert_string_equal(entry_points_of(ctx, plain, "B=1", "N=100..300"), "N=128 N=300");
    assert_string_equal(entry_points_of(ctx, plain, "B=1..1", "N=7..7"), "main");
    assert_string_equal(
        entry_points_of(ctx, plain, "B=1..64", "N=1..512"),
        "B=1,N=32 B=1,N=128 B=1,N=256 B=1,N=512 B=8,N=32 B=8,N=128 B=8,N=256 B=8,N=512 "
        "B=32,N=32 B=32,N=128 B=32,N=256 B=32,N=512 B=64,N=32 B=64,N=128 B=64,N=256 B=64,N=512");
    assert_string_equal(
        entry_points_of(ctx, plain, "B=1..4", "N=1..512"),
        "B=1,N=32 B=1,N=64 B=1,N=128 B=1,N=256 B=1,N=512 B=2,N=32 B=2,N=64 B=2,N=128 B=2,N=256 "
        "B=2,N=512 B=4,N=32 B=4,N=64 B=4,N=128 B=4,N=256 B=4,N=512");
    assert_string_equal(entry_points_of(ctx, "output y = max_pool(image, kernel=[40, 1])", "B=1", "N=1..128"),
                        "N=64 N=128");
    assert_int_equal(ctx->error_count, 0);
    assert_string_equal(entry_points_of(ctx, "output y = max_pool(image, kernel=[40, 1])", "B=1", "N=1..32"),
                        "");
    test_assert_reported(ctx, "only 32");
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    assert_false(rcc_request_set(ctx, &request, "dim", "N=9..8"));
    test_assert_reported(ctx, "the range must rise");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(the_normal_form_keeps_every_value),
        TEST_WITH_CTX(malformed_programs_are_refused),
        TEST_WITH_CTX(results_have_the_shapes_of_each_smaller_size),
        TEST_WITH_CTX(a_range_picks_a_few_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
