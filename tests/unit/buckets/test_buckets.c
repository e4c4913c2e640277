/* Picking an entry point, and filling up to it. */
#include <string.h>

#include "compiler/buckets/buckets.h"
#include "compiler/emit/emit.h"
#include "compiler/reference/accuracy.h"
#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/entry_points.h"
#include "tests/support/fresh_context.h"
#include "tests/support/support.h"

enum { MOST_INPUTS = 4 };

struct bundle {
    struct rcc_ctx *ctx;
    const char *text;
    regcc_instance *instance;
    regcc_error error;
    struct test_build build;
};

static struct bundle load(struct rcc_ctx *ctx, const char *text, const char *dims)
{
    struct bundle b = {
        .ctx = ctx, .text = text, .build = test_build_entries(ctx, text, dims, RCC_DEFAULT_OPTIONS)};
    b.instance = test_try_instance(ctx, test_strict_simulator(ctx, 1), &b.build);
    assert_non_null(b.instance);
    return b;
}

static const struct rcc_graph *graph_at(const struct bundle *b, const char *dims)
{
    size_t count;
    return test_graphs_at(b->ctx, b->text, dims, &count)->graph;
}

static regcc_status set_inputs(struct bundle *b, const struct rcc_graph *graph,
                               const struct rcc_tensor *tensors)
{
    regcc_input inputs[MOST_INPUTS];
    assert_in_range(graph->inputs.count, 1, MOST_INPUTS);
    for (size_t i = 0; i < graph->inputs.count; i++)
        inputs[i] = (regcc_input){graph->inputs.items[i]->name, (regcc_dtype)tensors[i].dtype,
                                  (size_t)tensors[i].shape.rank, tensors[i].shape.dims, tensors[i].data};
    return regcc_set_inputs(b->instance, inputs, graph->inputs.count, &b->error);
}

static void assert_runs_as_reference(struct bundle *b, const struct rcc_graph *graph,
                                     const struct rcc_tensor *inputs)
{
    struct rcc_arena *arena = &b->ctx->arena;
    struct rcc_tensor *expected = RCC_NEW_ARRAY(arena, struct rcc_tensor, graph->outputs.count);
    assert_true(rcc_reference_run(b->ctx, graph, inputs, NULL, expected));
    if (regcc_run(b->instance, &b->error))
        fail_msg("%s%s", b->text, b->error.message);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const regcc_tensor_info *info = regcc_instance_output(b->instance, i);
        assert_int_equal(info->bytes, test_tensor_bytes(&expected[i]));
        assert_memory_equal(info->dims, expected[i].shape.dims, info->rank * sizeof *info->dims);
        struct rcc_tensor got = {expected[i].dtype, expected[i].shape, rcc_alloc(arena, info->bytes, 1)};
        assert_false(regcc_get_output(b->instance, info->name, info->dtype, got.data, info->bytes, NULL));
        struct rcc_distance distance = rcc_distance_between(&got, &expected[i]);
        if (distance.non_finite || distance.relative > 0.01)
            fail_msg("%s'%s' is off by %g", b->text, info->name, distance.relative);
    }
}

/* Returns false if the runtime refuses the shapes. */
static bool fills_up_correctly(struct bundle *b, const char *dims, uint64_t seed)
{
    const struct rcc_graph *graph = graph_at(b, dims);
    const struct rcc_tensor *inputs = test_random_inputs(b->ctx, graph, seed);
    if (set_inputs(b, graph, inputs))
        return false;
    assert_runs_as_reference(b, graph, inputs);
    return true;
}

/* Each keeps the shape [B, T, 16], and `$` is the value before. Whether one is safe is the analysis's to say.
 */
static const char *const layers[] = {
    "$ @ w",
    "tanh($) + x",
    "$ * silu(x)",
    "layernorm($ + x)",
    "$ + reduce_max($, axis=2, keepdims=true)",
    "$ + reduce_mean($, axis=1, keepdims=true)",
    "$ + reduce_mean($, axis=0)",
    "softmax($, axis=2) + x",
    "softmax($, axis=1) + x",
    "$ + slice(table, axis=0, start=2, end=T + 2)",
    "$ + slice(table, axis=0, start=16 - T, end=16)",
    "reshape(reshape($, shape=[B * T, 16]) @ w, shape=[B, T, 16])",
    "transpose(w @ transpose($, perm=[0, 2, 1]), perm=[0, 2, 1])",
    "reshape(transpose($, perm=[0, 2, 1]), shape=[B, T, 16])",
    "reshape(transpose($, perm=[1, 0, 2]), shape=[B, T, 16])",
    "transpose(reshape(reshape($, shape=[T, B, 16]) @ w, shape=[B, 16, T]), perm=[0, 2, 1])",
    "concat(slice($, axis=2, start=8, end=16), slice(x, axis=2, start=0, end=8), axis=2)",
    "$ + slice($, axis=1, start=T - 1, end=T)",
    "attention($, x, $, causal=true) + x",
    "attention($, $, x, causal=true) + x",
    "attention($, x, $) + x",
    "attention($, keys, keys) + x",
    "attention($, keys, keys, causal=true) + x",
    "$ * (T * 0.125)",
    "$ + gather(w, argmax(x, axis=2))",
};

static const char *random_text(struct rcc_arena *arena, uint64_t seed)
{
    const char *text =
        "dim B = 1\ndim T = 1\ninput x: f16[B, T, 16]\nweight w: f16[16, 16] = random(1, 0.3)\n"
        "weight table: f16[16, 16] = random(2, 1)\nv0 = x * 0.5\n"
        "keys = reshape(table, shape=[1, 16, 16])\n";
    enum { DEPTH = 3 };
    for (int i = 1; i <= DEPTH; i++) {
        text = rcc_format(arena, "%s%sv%d = ", text, i == DEPTH ? "output " : "", i);
        const char *layer = layers[rcc_random_at(seed, (uint64_t)i) % (sizeof layers / sizeof *layers)];
        for (const char *at; (at = strchr(layer, '$')); layer = at + 1)
            text = rcc_format(arena, "%s%.*sv%d", text, (int)(at - layer), layer, i - 1);
        text = rcc_format(arena, "%s%s\n", text, layer);
    }
    return text;
}

static void whatever_is_filled_up_equals_the_reference(void **state)
{
    (void)state;
    enum { GRAPHS = 150 };
    static const char *const sizes[] = {"B=3 T=5", "B=2 T=8", "B=2 T=3"};
    int filled[3] = {0};
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        struct rcc_ctx ctx = {0};
        struct bundle b = load(&ctx, random_text(&ctx.arena, seed), "B=1,3 T=1,8");
        for (size_t i = 0; i < 3; i++)
            filled[i] += fills_up_correctly(&b, sizes[i], seed);
        assert_true(fills_up_correctly(&b, "B=3 T=8", seed));
        rcc_arena_free(&ctx.arena);
    }
    for (size_t i = 0; i < 3; i++)
        assert_in_range(filled[i], GRAPHS / 10, GRAPHS - GRAPHS / 10);
}

static const char *with_rows(struct rcc_ctx *ctx, const char *body)
{
    return rcc_format(&ctx->arena,
                      "dim M = 1\ninput x: f16[M, 16]\nweight w: f16[16, 16] = random(1, 0.3)\n"
                      "q = reshape(x, shape=[1, M, 16])\nk = reshape(w, shape=[1, 16, 16])\n%s\n",
                      body);
}

static void safe_kinds_are_filled_up(void **state)
{
    static const char *const bodies[] = {
        "output y = relu(x @ w)",
        "output y = transpose(x)\noutput z = reshape(x, shape=[M * 16])",
        "dim N = M * 2\noutput y = reshape(x, shape=[N, 8])",
        "output y = x + expand(reduce_sum(w, axis=0), shape=[M, 16])",
        "output y = gather(w, argmax(x, axis=1))",
        "output y = attention(q @ w, q, q, causal=true)",
        /* Zeros would make these filler values NaN, and these divisors 0. */
        "output y = attention(q, q, q / abs(q), causal=true)",
        "output y = 1000 / (cast(less(x, 0), to=i32) + cast(less(0, x), to=i32) * 2)",
    };
    for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
        struct bundle b = load(*state, with_rows(*state, bodies[i]), "M=1,4,8");
        if (!fills_up_correctly(&b, "M=5", i))
            fail_msg("%s%s", b.text, b.error.message);
    }
}

static void sizes_that_matter_only_together_are_refused(void **state)
{
    struct bundle b =
        load(*state, "dim B = 1\ndim T = 1\ninput x: f16[B, T]\noutput y = x + (B - 3) * (T - 8)\n",
             "B=1,3 T=1,8");
    assert_true(fills_up_correctly(&b, "B=2 T=8", 1));
    assert_false(fills_up_correctly(&b, "B=2 T=5", 1));
}

static void each_unsafe_kind_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"output y = reduce_sum(x, axis=0)", "reduce_sum 'y' reduces over it"},
        {"output y = softmax(x, axis=0)", "softmax 'y' reduces over it"},
        {"output y = rmsnorm(transpose(x))", "rmsnorm 'y' reduces over it"},
        {"output y = transpose(x) @ x", "matmul 'y' sums over it"},
        {"output y = x @ transpose(x)", "matmul 'y' has it in two places"},
        {"output y = x * M", "is a constant that depends on it"},
        /* These two are the same at both compiled sizes. */
        {"output y = x * ((M - 1) * (M - 8))", "is a constant that depends on it"},
        {"output y = clip(x, max=mod(M, 7))", "clip 'y' has an attribute that depends on it"},
        {"weight c: f16[M, 16] = random(2, 1)\noutput y = x + c", "'c' is a constant that depends on it"},
        {"output y = clip(x, max=M)", "clip 'y' has an attribute that depends on it"},
        {"output y = slice(x, axis=0, start=M - 1, end=M)", "slice 'y' cuts along it"},
        {"output y = concat(x, w, axis=0)", "concat 'y' joins along it"},
        {"weight i: i32[1] = [0]\noutput y = gather(x, i)", "gather 'y' picks along it"},
        {"output y = reshape(x, shape=[16, M])", "reshape 'y' mixes values along it"},
        {"output y = reshape(transpose(x), shape=[16 * M])", "'y' is an output whose padding"},
        {"output y = max_pool(reshape(x, shape=[1, 1, M, 16]), kernel=[3, 1], stride=[1, 1], pad=[1, 0, 1, "
         "0])",
         "max_pool 'y' mixes"},
        {"weight f: f16[1, 1, 3, 1] = [1, 2, 3]\noutput y = conv(reshape(x, shape=[1, 1, M, 16]), f, pad=[1, "
         "0, 1, 0])",
         "conv 'y' mixes"},
        {"output y = resize(reshape(x, shape=[1, 1, M, 16]), size=[4, 4])", "resize 'y' mixes"},
        {"output y = attention(q, q, q)", "attention 'y' would attend to padded keys"},
        {"output y = attention(q, k, k, causal=true)", "attention 'y' lines its last query up"},
        {"output y = attention(q, q, log(attention(q, q, q, causal=true)), causal=true)",
         "attention 'y' may get NaN"},
        {"output y = gather(w, argmax(slice(w, axis=0, start=0, end=M), axis=1))",
         "gather 'y' may get padded indices"},
        {"output y = 9 / argmax(slice(w, axis=0, start=0, end=M), axis=1)",
         "div 'y' may get padded divisors"},
        {"input at: i32[1]\nstate s: f16[16, 16]\nu = update(s, x, at, axis=0)\noutput y = x @ w",
         "update 'u' would write the padding to its state"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct bundle b = load(*state, with_rows(*state, cases[i][0]), "M=1,8");
        if (fills_up_correctly(&b, "M=5", i) || !strstr(b.error.message, cases[i][1]) ||
            !strstr(b.error.message, "give x[1, 16]") || !strstr(b.error.message, "or x[8, 16]"))
            fail_msg("%s%s", b.text, b.error.message);
    }
}

static void the_smallest_entry_point_is_taken(void **state)
{
    struct bundle b = load(*state, with_rows(*state, "input z: f16[M, 16]\noutput y = x @ w + z"), "M=8,1,4");
    static const char *const sizes[] = {"M=1", "M=2", "M=4", "M=5", "M=8", "M=3"};
    static const size_t entries[] = {1, 2, 2, 0, 0, 2};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        assert_true(fills_up_correctly(&b, sizes[i], i));
        assert_int_equal(regcc_instance_entry(b.instance), entries[i]);
    }
    assert_false(fills_up_correctly(&b, "M=9", 1));

    const struct rcc_graph *graph = graph_at(&b, "M=3");
    struct rcc_tensor *inputs = test_random_inputs(b.ctx, graph, 9);
    inputs[1].shape.dims[0] = 2;
    assert_int_equal(set_inputs(&b, graph, inputs), REGCC_BAD_ARGUMENT);
    inputs[1].shape.dims[0] = 3;
    inputs[1].dtype = RCC_F32;
    assert_int_equal(set_inputs(&b, graph, inputs), REGCC_BAD_ARGUMENT);
    assert_non_null(strstr(b.error.message, "input 'z' is of another type"));
    inputs[1].dtype = RCC_F16;

    /* The refusals left three rows selected. */
    size_t bytes = test_tensor_bytes(inputs);
    void *place;
    assert_int_equal(regcc_map_input(b.instance, "x", REGCC_F16, bytes, &place, NULL), REGCC_BAD_ARGUMENT);
    assert_false(regcc_set_input(b.instance, "x", REGCC_F16, inputs[0].data, bytes, NULL));
    assert_false(regcc_set_input(b.instance, "z", REGCC_F16, inputs[1].data, bytes, NULL));
    assert_runs_as_reference(&b, graph, inputs);

    assert_false(regcc_select_entry(b.instance, 2, NULL));
    assert_int_equal(regcc_instance_output(b.instance, 0)->dims[0], 4);
    assert_int_equal(regcc_run(b.instance, NULL), REGCC_NOT_READY);
}

static const char cache[] =
    "dim M = 1\ndim L = 16\ninput x: f16[M, 16]\ninput at: i32[1]\nstate s: f16[32, 16]\n"
    "output y = reduce_sum(update(s, x, at, axis=0, length=L), axis=0)\n";

static void a_position_picks_the_shortest_length_that_holds_it(void **state)
{
    struct bundle b = load(*state, cache, "M=1,4 L=32,8");
    static const struct {
        const char *dims;
        int32_t position;
        int entry;
    } cases[] = {{"M=1", 0, 1}, {"M=1", 7, 1}, {"M=1", 8, 0},  {"M=1", 31, 0}, {"M=1", 32, -1},
                 {"M=4", 4, 3}, {"M=4", 5, 2}, {"M=4", 28, 2}, {"M=4", 29, -1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const struct rcc_graph *graph = graph_at(&b, cases[i].dims);
        struct rcc_tensor *inputs = test_random_inputs(b.ctx, graph, i);
        *(int32_t *)inputs[1].data = cases[i].position;
        assert_int_equal(set_inputs(&b, graph, inputs), cases[i].entry < 0 ? REGCC_BAD_ARGUMENT : REGCC_OK);
        if (cases[i].entry < 0) {
            assert_non_null(
                strstr(b.error.message, rcc_format(&b.ctx->arena, "up to %d;", cases[i].position - 1)));
        } else {
            assert_int_equal(regcc_instance_entry(b.instance), cases[i].entry);
            assert_false(regcc_run(b.instance, NULL));
        }
    }
}

static void sizes_are_listed_rising_and_once(void **state)
{
    struct bundle b = load(*state, with_rows(*state, "dim L = 1\noutput y = x * L"), "M=8,1,4 L=2,3");
    regcc_model *model;
    assert_false(regcc_model_load_memory(test_strict_simulator(b.ctx, 1), b.build.file.data,
                                         b.build.file.size, &model, NULL));
    int64_t sizes[3] = {0};
    assert_int_equal(regcc_model_sizes(model, "x", 0, sizes, 2), 3);
    assert_memory_equal(sizes, ((int64_t[]){1, 4, 0}), sizeof sizes);
    assert_int_equal(regcc_model_sizes(model, "x", 1, NULL, 0), 1);
    assert_int_equal(regcc_model_sizes(model, "x", 2, sizes, 3), 0);
    assert_int_equal(regcc_model_sizes(model, "y", 0, sizes, 3), 0);
    regcc_model_destroy(model);
}

/* As a faulty writer would leave it: an axis of 4 is said to follow a dimension of 8. */
static void sizes_out_of_proportion_never_shrink_to_nothing(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct bundle b = load(ctx, with_rows(ctx, "output y = slice(x, axis=1, start=0, end=4)"), "M=8,1");
    const struct rcc_bundle *bundle = b.build.compilation.bundle;
    uint32_t *dimensions = bundle->buckets.items[bundle->entries.items[0].outputs.first].dimensions;
    assert_true(dimensions[0]);
    dimensions[1] = dimensions[0];
    const char *path = rcc_format(&ctx->arena, "%s/faulty.rcb", test_temp_dir());
    assert_true(rcc_write_bundle(ctx, bundle, b.build.compilation.schedule, path) &&
                rcc_read_file(ctx, RCC_NOWHERE, path, &b.build.file));
    b.instance = test_try_instance(ctx, test_strict_simulator(ctx, 1), &b.build);
    assert_non_null(b.instance);

    const struct rcc_graph *graph = graph_at(&b, "M=5");
    assert_int_equal(set_inputs(&b, graph, test_random_inputs(ctx, graph, 1)), REGCC_OK);
    assert_int_equal(regcc_run(b.instance, NULL), REGCC_OK);
    const regcc_tensor_info *y = regcc_instance_output(b.instance, 0);
    assert_in_range(y->dims[1], 1, 4);
    assert_int_equal(y->bytes, 5 * y->dims[1] * 2);
    assert_int_equal(
        regcc_get_output(b.instance, "y", REGCC_F16, rcc_alloc(&ctx->arena, y->bytes, 1), y->bytes, NULL),
        REGCC_OK);
}

static const struct rcc_graph *reread_without_memory(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                                     struct rcc_dim changed)
{
    (void)graph, (void)changed;
    rcc_format(&ctx->arena, "a leak check sees whether this is freed");
    return rcc_alloc(&ctx->arena, SIZE_MAX, 1);
}

static void the_search_reports_running_out_of_memory(void **state)
{
    struct rcc_ctx *ctx = *state;
    size_t count;
    const struct rcc_named_graph *graphs =
        test_graphs_at(ctx, with_rows(ctx, "output y = x @ w"), "M=1,8", &count);
    struct rcc_compilation compilation;
    assert_true(rcc_compile(ctx, graphs, count, &RCC_DEFAULT_OPTIONS, &compilation));
    static jmp_buf on_exhausted;
    ctx->arena.on_exhausted = &on_exhausted;
    if (setjmp(on_exhausted))
        return;
    rcc_find_buckets(ctx, graphs, reread_without_memory, compilation.schedule);
    fail_msg("the search went on without memory");
}

/* The filler must reach no scale that is found at run time. */
static void entry_points_share_scaled_weights(void **state)
{
    struct bundle b = load(*state,
                           "dim T = 1\ninput x: f32[1, T, 256]\n"
                           "weight a: f32[256, 256] = random(1, 1e-9)\n"
                           "weight b: f32[256, 256] = random(2, 1e7)\n"
                           "h = relu(x @ a)\n"
                           "output y = h @ b\n"
                           "output z = attention(x, x, h + 1e-8, causal=true)\n",
                           "T=1,8,40");
    assert_true(b.build.file.size < 3 * sizeof(uint16_t[256][256]));
    static const char *const lengths[] = {"T=40", "T=1", "T=5", "T=33"};
    for (size_t i = 0; i < RCC_COUNT(lengths); i++)
        assert_true(fills_up_correctly(&b, lengths[i], i));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(entry_points_share_scaled_weights),
        cmocka_unit_test(whatever_is_filled_up_equals_the_reference),
        TEST_WITH_CTX(safe_kinds_are_filled_up),
        TEST_WITH_CTX(sizes_that_matter_only_together_are_refused),
        TEST_WITH_CTX(each_unsafe_kind_is_refused_by_name),
        TEST_WITH_CTX(the_smallest_entry_point_is_taken),
        TEST_WITH_CTX(a_position_picks_the_shortest_length_that_holds_it),
        TEST_WITH_CTX(sizes_are_listed_rising_and_once),
        TEST_WITH_CTX(sizes_out_of_proportion_never_shrink_to_nothing),
        TEST_WITH_CTX(the_search_reports_running_out_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
