/* Picking an entry point, and filling up to it. */
#include <stdlib.h>
#include <string.h>

#include "compiler/emit/emit.h"
#include "compiler/reference/accuracy.h"
#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "runtime/instance.h"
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
    double tolerance;
};

static struct bundle load_with(struct rcc_ctx *ctx, const char *text, const char *dims,
                               struct rcc_options options)
{
    struct bundle b = {
        .ctx = ctx, .text = text, .tolerance = 0.01, .build = test_build_entries(ctx, text, dims, options)};
    b.instance = test_try_instance(ctx, test_strict_simulator(ctx, 1), &b.build);
    assert_non_null(b.instance);
    return b;
}

static struct bundle load(struct rcc_ctx *ctx, const char *text, const char *dims)
{
    return load_with(ctx, text, dims, RCC_DEFAULT_OPTIONS);
}

static void load_instead(struct bundle *b, const struct rcc_bundle *bundle)
{
    const char *path = rcc_format(&b->ctx->arena, "%s/changed.rcb", test_temp_dir());
    assert_true(rcc_check_files_unchanged(b->ctx) &&
                rcc_write_bundle(b->ctx, bundle, b->build.compilation.schedule, path) &&
                rcc_read_file(b->ctx, RCC_NOWHERE, path, &b->build.file));
    b->instance = test_try_instance(b->ctx, test_strict_simulator(b->ctx, 1), &b->build);
    assert_non_null(b->instance);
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
        if (distance.non_finite || distance.relative > b->tolerance)
            fail_msg("%s'%s', %s, is off by %g", b->text, info->name,
                     rcc_type_text(got.dtype, &got.shape).text, distance.relative);
    }
}

/* Floats get NaN, or in an odd run a number near their largest. Integers get one that is no index. */
static void spoil_filler(const struct bundle *b, uint64_t seed)
{
    const regcc_instance *instance = b->instance;
    struct rcc_span inputs = instance->entry->inputs;
    for (uint32_t i = inputs.first; i < inputs.first + inputs.count; i++) {
        const struct rcc_tensor_record *tensor = &instance->model->bundle->tensors.items[i];
        const struct rcc_dtype_info *type = &rcc_dtypes[tensor->dtype];
        uint8_t *data = instance->buffers.host[tensor->buffer] + tensor->offset;
        for (size_t at = 0; at < instance->model->tensors[i].bytes / (size_t)type->size; at++) {
            bool is_real = true;
            for (int64_t d = tensor->rank, rest = (int64_t)at; d-- > 0; rest /= tensor->dims[d])
                is_real &= rest % tensor->dims[d] < instance->tensors[i].dims[d];
            if (!is_real)
                memset(data + at * (size_t)type->size, type->is_float && seed % 2 == 0 ? 0xff : 0x7b,
                       (size_t)type->size);
        }
    }
}

/* Returns false if the runtime refuses the shapes. */
static bool fills_up_correctly(struct bundle *b, const char *dims, uint64_t seed)
{
    const struct rcc_graph *graph = graph_at(b, dims);
    const struct rcc_tensor *inputs = test_random_inputs(b->ctx, graph, seed);
    assert_false(regcc_reset_state(b->instance, NULL));
    if (set_inputs(b, graph, inputs))
        return false;
    spoil_filler(b, seed);
    assert_runs_as_reference(b, graph, inputs);
    return true;
}

static void assert_takes(struct bundle *b, const char *dims, uint64_t seed)
{
    if (!fills_up_correctly(b, dims, seed))
        fail_msg("%s%s: %s", b->text, dims, b->error.message);
}

/* Each keeps the shape [B, T, 16], and `$` is the value before. */
static const char *const layers[] = {
    "$ @ w",
    "tanh($) + x",
    "$ * silu(x)",
    "layernorm($ + x)",
    "$ + reduce_max($, axis=2, keepdims=true)",
    "$ + reduce_max($ - 4, axis=1, keepdims=true) * 0.25",
    "$ + reduce_mean($, axis=1, keepdims=true)",
    "$ + reduce_sum($, axis=0) * 0.25",
    "$ + reduce_mean(reshape($, shape=[B * T, 16]), axis=0)",
    "softmax($, axis=2) + x",
    "softmax($, axis=1) + x",
    "turned(layernorm(turned($ + x), eps=0.1)) + x",
    "turned(rmsnorm(turned($), eps=0.1))",
    "$ + slice(table, axis=0, start=2, end=T + 2)",
    "$ + slice(table, axis=0, start=16 - T, end=16)",
    "reshape(reshape($, shape=[B * T, 16]) @ w, shape=[B, T, 16])",
    "turned(w @ turned($))",
    "reshape(turned($), shape=[B, T, 16])",
    "reshape(transpose($, perm=[1, 0, 2]), shape=[B, T, 16])",
    "concat(slice($, axis=2, start=8, end=16), slice(x, axis=2, start=0, end=8), axis=2)",
    "slice(concat($, x, axis=1), axis=1, start=1, end=T + 1)",
    "$ + slice($, axis=1, start=T - 1, end=T)",
    "x @ (turned($) @ x) * 0.125 + x",
    "softmax($ @ turned(x) * 0.25, axis=2) @ $ + x",
    "attention($, x, $, causal=true) + x",
    "attention($, x, $) + x",
    "attention($, x, $, less(0, x @ turned(x) + 1000)) + x",
    "attention(layernorm($ + x) @ w, shifted(layernorm($ + x)), shifted(rmsnorm(x))) + x",
    "softmax($ @ turned(shifted(rmsnorm(x))) * 0.25, axis=2) @ shifted(layernorm($ + x)) + x",
    "attention($, shifted(x), shifted(x) * 0.5) + x",
    "attention($, keys, keys) + x",
    "attention($, keys, keys, causal=true) + x",
    "attention($, concat(x, $, axis=1), concat($, x, axis=1), causal=true) + x",
    "$ * (T * 0.125)",
    "$ + gather(w, argmax(x, axis=2))",
    "$ + reduce_mean(gather(w, argmax(x - 2, axis=1)), axis=1, keepdims=true)",
    "line(conv(map($), taps, pad=[0, 1, 0, 1]))",
    "line(conv(relu(conv(map($), taps, pad=[0, 2, 0, 0])), taps, pad=[0, 0, 0, 4], dilation=[1, 2])) + x",
    ("line(slice(conv_transpose(conv(map($), taps, pad=[0, 1, 0, 1], stride=[1, 2]), taps, stride=[1, 2]), "
     "axis=3, start=0, end=T))"),
    "line(max_pool(map($ - 2), kernel=[1, 3], stride=[1, 1], pad=[0, 1, 0, 1])) + 2",
    "line(avg_pool(map($), kernel=[1, 3], stride=[1, 1], pad=[0, 1, 0, 1])) + x",
};

static const char *random_text(struct rcc_arena *arena, uint64_t seed)
{
    const char *type = seed % 2 ? "f16" : "f32";
    const char *text =
        rcc_format(arena,
                   "dim B = 1\ndim T = 1\ninput x: %s[B, T, 16]\nweight w: %s[16, 16] = random(1, 0.3)\n"
                   "weight table: %s[16, 16] = random(2, 1)\nweight taps: %s[16, 16, 1, 3] = random(3, 0.2)\n"
                   "fn turned(v) { return transpose(v, perm=[0, 2, 1]) }\n"
                   "fn shifted(v) { return v @ w + 0.5 }\n"
                   "fn map(v) { return reshape(turned(v), shape=[B, 16, 1, T]) }\n"
                   "fn line(v) { return turned(reshape(v, shape=[B, 16, T])) }\n"
                   "v0 = x * 0.5\nkeys = expand(table, shape=[B, 16, 16])\n",
                   type, type, type, type);
    enum { DEPTH = 3 };
    for (uint64_t i = 1; i <= DEPTH; i++) {
        text = rcc_format(arena, "%s%sv%d = ", text, i == DEPTH ? "output " : "", (int)i);
        const char *layer = layers[(i == 2 ? seed / 2 : rcc_random_at(seed, i)) % RCC_COUNT(layers)];
        for (const char *at; (at = strchr(layer, '$')); layer = at + 1)
            text = rcc_format(arena, "%s%.*sv%d", text, (int)(at - layer), layer, (int)i - 1);
        text = rcc_format(arena, "%s%s\n", text, layer);
    }
    return text;
}

/* Every layer is tried in both types. The batch is the attention's heads. */
static void any_size_equals_the_reference(void **state)
{
    (void)state;
    const char *rounds = getenv("REGCC_TEST_ROUNDS");
    for (uint64_t seed = 0; seed < 2 * RCC_COUNT(layers) * (rounds ? strtoul(rounds, NULL, 10) : 2); seed++) {
        struct rcc_ctx ctx = {0};
        struct bundle b = load(&ctx, random_text(&ctx.arena, seed), "B=1,3 T=1,12");
        assert_takes(&b, "B=3 T=12", seed);
        for (uint64_t i = 0; i < 3; i++) {
            uint64_t draw = rcc_random_at(~seed, i);
            assert_takes(&b, rcc_format(&ctx.arena, "B=%d T=%d", (int)(3 - i), (int)(1 + draw % 12)),
                         2 * draw);
        }
        rcc_arena_free(&ctx.arena);
    }
}

static const char *with_rows(struct rcc_ctx *ctx, const char *body)
{
    return rcc_format(&ctx->arena,
                      "dim M = 1\ninput x: f16[M, 16]\nweight w: f16[16, 16] = random(1, 0.3)\n"
                      "q = reshape(x, shape=[1, M, 16])\nk = reshape(w, shape=[1, 16, 16])\n%s\n",
                      body);
}

static void each_kind_takes_any_size(void **state)
{
    static const char *const bodies[] = {
        "output y = transpose(x)\noutput z = reshape(x, shape=[M * 16])",
        "dim N = M * 2\noutput y = reshape(x, shape=[N, 8])",
        "output y = x + expand(reduce_sum(w, axis=0), shape=[M, 16])",
        "output y = 1000 / (cast(less(x, 0), to=i32) + cast(less(0, x), to=i32) * 2)",
        "output y = 9 / (3 - cast(less(M - 1, range(M)), to=i32) * 3)",
        "output y = gather(w, cast(abs(x) * 15, to=i32))",
        "output y = reduce_max(cast(x * 50 - 60, to=i8), axis=0)",
        "output y = transpose(x) @ x\noutput z = x @ transpose(x)",
        "i = cast(x * 50, to=i8)\noutput y = transpose(i) @ i",
        "output y = x * ((M - 1) * (M - 8))",
        "output y = concat(x, w, x, axis=0)",
        "weight i: i32[2] = [0, -1]\noutput y = gather(x, i)",
        "output y = reshape(x, shape=[16, M])\noutput z = reshape(transpose(x), shape=[16 * M])",
        "output y = attention(q, q, log(abs(attention(q, q, q, causal=true)) + 1), causal=true)",
        "weight at: i32[] = [3]\nstate s: f16[16, 16]\noutput y = update(s, x, at, axis=0)",
        "weight at: i32[] = [3]\nstate s: f16[16, 16]\noutput y = update(s, transpose(x), at, axis=1)",
        ("weight at: i32[] = [3]\nstate s: f16[1, 16, 16]\nstate t: f16[1, 16, 16]\n"
         "output y = attention(q, update(s, q, at, axis=1), update(t, q @ w, at, axis=1))"),
    };
    for (size_t i = 0; i < RCC_COUNT(bodies); i++) {
        struct bundle b = load(*state, with_rows(*state, bodies[i]), "M=1,8");
        for (int rows = 8; rows > 0; rows--)
            assert_takes(&b, rcc_format(&b.ctx->arena, "M=%d", rows), (uint64_t)rows);
    }
}

static void assert_refuses(struct bundle *b, const char *dims, const char *words)
{
    if (fills_up_correctly(b, dims, 1) || !strstr(b->error.message, words))
        fail_msg("%s%s: %s", b->text, dims, b->error.message);
}

static void an_exact_dimension_is_refused_with_its_node(void **state)
{
    struct bundle b =
        load(*state, with_rows(*state, "output y = resize(reshape(x, shape=[1, 1, M, 16]), size=[4, 4])"),
             "M=2,8");
    assert_takes(&b, "M=8", 1);
    assert_refuses(&b, "M=5", "M must be exact: resize 'y'");
    assert_refuses(&b, "M=5", "give x[2, 16], or x[8, 16]");
    assert_refuses(&b, "M=9", "axis 0 of 'x' holds at most 8");
}

static const char convolutions[] =
    "dim T = 4\ninput x: f32[1, 16, 1, T]\nweight w: f32[16, 16, 1, 3] = random(1, 0.2)\n"
    "output y = conv(relu(conv(x, w, pad=[0, 1, 0, 1])), w, pad=[0, 1, 0, 1])\n";

static void convolutions_at_their_own_size_pay_nothing_for_filler(void **state)
{
    struct bundle fixed = load(*state, convolutions, "T=64"), any = load(*state, convolutions, "T=16,64");
    assert_refuses(&fixed, "T=40", "T must be exact: conv 'y' is faster with no filler");
    assert_takes(&any, "T=40", 2);
    assert_string_equal(regcc_model_entry(any.instance->model, regcc_instance_entry(any.instance))->name,
                        "below T=64");
    assert_takes(&any, "T=64", 2);
    assert_int_equal(regcc_instance_entry(any.instance), 1);
    assert_true(any.build.compilation.bundle->entry_notes.items[1].modelled_us ==
                fixed.build.compilation.bundle->entry_notes.items[0].modelled_us);
}

static void attention_of_one_size_takes_less_and_pays_little(void **state)
{
    static const char text[] =
        "dim T = 4\ninput x: f32[1, %s, 256]\nweight g: f32[256] = random(1, 1)\nh = layernorm(x, g)\n"
        "weight a: f32[256, 256] = random(2, 0.1)\nweight b: f32[256, 256] = random(3, 0.1)\n"
        "fn heads(v) { return transpose(reshape(v + g, shape=[1, -1, 4, 64]), perm=[0, 2, 1, 3]) }\n"
        "output y = attention(heads(h @ a), heads(h @ b), heads(h @ b))\n";
    struct rcc_arena *arena = &((struct rcc_ctx *)*state)->arena;
    struct bundle fixed = load(*state, rcc_format(arena, text, "64"), "T=64"),
                  any = load(*state, rcc_format(arena, text, "T"), "T=64");
    assert_int_equal(regcc_model_entry_count(any.instance->model), 1);
    assert_takes(&any, "T=9", 2);
    /* The one more makes the mask. */
    assert_in_range(any.build.compilation.bundle->steps.count, 1,
                    fixed.build.compilation.bundle->steps.count + 1);
}

static void a_smaller_input_may_lie_in_its_own_mapping(void **state)
{
    struct bundle b = load(*state, "dim T = 1\ninput x: f32[3, T, 4]\noutput y = x * 2\n", "T=8");
    const struct rcc_graph *graph = graph_at(&b, "T=5");
    const struct rcc_tensor *x = test_random_inputs(b.ctx, graph, 1);
    for (size_t offset = 0; offset <= 32; offset += 32) {
        void *mapped;
        assert_false(regcc_select_entry(b.instance, 0, NULL));
        assert_false(regcc_map_input(b.instance, "x", REGCC_F32, sizeof(float[3][8][4]), &mapped, NULL));
        struct rcc_tensor within = {x->dtype, x->shape,
                                    memcpy((char *)mapped + offset, x->data, test_tensor_bytes(x))};
        assert_false(set_inputs(&b, graph, &within));
        assert_runs_as_reference(&b, graph, x);
    }
}

/* The real values are all equal, so each real window gives 0. One across the end would give 240000. */
static void filler_trips_no_guard_and_hides_no_overflow(void **state)
{
    struct bundle b = load(*state,
                           "dim T = 4\ninput x: f32[1, 1, 1, T]\nweight w: f32[1, 1, 1, 2] = [4, -4]\n"
                           "weight bias: f32[1] = [1]\noutput y = conv(x, w, bias)\n",
                           "T=512");
    float x[5] = {60000, 60000, 60000, 60000, 60000};
    regcc_input input = {"x", REGCC_F32, 4, (int64_t[]){1, 1, 1, 5}, x};
    for (uint64_t seed = 0; seed < 2; seed++) {
        for (int overflows = 0; overflows < 2; overflows++) {
            x[0] = overflows ? 0 : 60000;
            assert_false(regcc_set_inputs(b.instance, &input, 1, NULL));
            spoil_filler(&b, seed);
            assert_int_equal(regcc_run(b.instance, NULL), overflows ? REGCC_OUT_OF_RANGE : REGCC_OK);
        }
    }
}

/* First layers, strides and groups each have forms of their own. */
static void pictures_take_any_batch_height_and_width(void **state)
{
    struct bundle b =
        load(*state,
             "dim B = 1\ndim H = 8\ndim W = 8\ninput x: f32[B, 3, H, W]\n"
             "weight a: f32[32, 3, 3, 3] = random(1, 0.3)\nweight bias: f32[32] = random(2, 0.3)\n"
             "weight c: f32[32, 1, 3, 3] = random(3, 0.3)\nweight d: f32[32, 32, 2, 2] = random(4, 0.1)\n"
             "h = silu(conv(x, a, bias, pad=[1, 1, 1, 1], stride=[2, 2]))\n"
             "g = h + relu(conv(h, c, bias, pad=[1, 1, 1, 1], groups=32))\n"
             "output y = conv(max_pool(g, kernel=[2, 2]), d, bias)\n"
             "output m = reduce_mean(reshape(g, shape=[B, 32, -1]), axis=2)\n",
             "B=3 H=16,40 W=16,40");
    static const char *const sizes[] = {"B=2 H=40 W=40", "B=1 H=16 W=16", "B=3 H=33 W=18", "B=2 H=7 W=39",
                                        "B=1 H=40 W=9"};
    for (size_t i = 0; i < RCC_COUNT(sizes); i++)
        assert_takes(&b, sizes[i], 2 * i);
}

static void quantised_convolutions_stay_in_int8_and_pad_with_their_zero_point(void **state)
{
    struct bundle b =
        load(*state,
             "dim T = 4\ninput x: i8[1, 32, 1, T]\nweight w: i8[32, 32, 1, 3] = random(1, 100)\n"
             "weight zero: i8[] = [-40]\nweight step: f32[] = [0.25]\nweight fine: f32[] = [0.0005]\n"
             "fn layer(q) {\n y = conv(dequantize(q, step, zero), dequantize(w, fine), pad=[0, 1, 0, 1])\n"
             " return quantize(y, step, zero)\n}\n"
             "output y = dequantize(layer(layer(x)), step, zero)\n",
             "T=8,64");
    const struct rcc_bundle *bundle = b.build.compilation.bundle;
    for (size_t i = 0; i < bundle->entries.count; i++)
        assert_int_equal(bundle->int8_macs.items[i], bundle->entry_notes.items[i].macs);
    assert_takes(&b, "T=3", 1);
    assert_takes(&b, "T=9", 2);
}

static void the_range_of_an_input_leaves_out_its_filler(void **state)
{
    struct bundle b = load(*state, with_rows(*state, "input z: f16[4, M]\noutput y = z * 2"), "M=8");
    struct rcc_bundle bundle = *b.build.compilation.bundle;
    RCC_PUSH(&b.ctx->arena, &bundle.input_ranges, (struct rcc_range_record){1, -1, 1, 0.5F});
    load_instead(&b, &bundle);
    assert_takes(&b, "M=5", 0);
    const struct rcc_graph *graph = graph_at(&b, "M=5");
    struct rcc_tensor *inputs = test_random_inputs(b.ctx, graph, 1);
    rcc_store_real(RCC_F16, inputs[1].data, 19, 100);
    assert_false(set_inputs(&b, graph, inputs));
    assert_int_equal(regcc_run(b.instance, NULL), REGCC_OUT_OF_RANGE);
}

static void filler_reaches_no_scale_of_w8a8(void **state)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.quantize.scheme = RCC_W8A8;
    struct bundle b =
        load_with(*state,
                  "dim T = 1\ninput x: f16[1, T, 256]\nweight w: f16[256, 256] = random(1, 0.06)\n"
                  "h = x @ w\noutput y = attention(h, h, h) @ w + reduce_mean(h, axis=1)\n",
                  "T=8,64", options);
    assert_true(b.build.compilation.bundle->int8_macs.items[1] > 0);
    b.tolerance = 0.03;
    assert_takes(&b, "T=9", 0);
    assert_takes(&b, "T=33", 1);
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
    assert_non_null(strstr(b.error.message, "axis 0 of 'z' has the size 2, but it is M, which is 3"));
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
    } cases[] = {{"M=1", 0, 1},   {"M=1", 7, 1}, {"M=1", 8, 0},  {"M=1", 31, 0},
                 {"M=1", 32, -1}, {"M=4", 4, 3}, {"M=4", 5, 2},  {"M=4", 28, 2},
                 {"M=4", 29, -1}, {"M=2", 6, 3}, {"M=2", 30, 2}, {"M=2", 31, -1}};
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
static void an_output_never_grows_past_its_room(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct bundle b = load(ctx, with_rows(ctx, "output y = slice(x, axis=1, start=0, end=4)"), "M=8");
    const struct rcc_bundle *bundle = b.build.compilation.bundle;
    struct rcc_length_record *last = &bundle->lengths.items[bundle->lengths.count - 1];
    assert_int_equal(last->tensor, bundle->entries.items[0].outputs.first);
    last->index = 1;
    load_instead(&b, bundle);
    assert_refuses(&b, "M=5", "no entry point takes");
}

static void the_buckets_of_format_1_fill_up_and_refuse(void **state)
{
    struct bundle b = load(*state, with_rows(*state, "output y = reshape(x @ w, shape=[M * 2, 8])"), "M=8");
    struct rcc_arena *arena = &b.ctx->arena;
    struct rcc_bundle bundle = *b.build.compilation.bundle;
    bundle.sizings.count = bundle.dimensions.count = bundle.lengths.count = bundle.length_steps.count = 0;
    struct rcc_bucket_record rows = {INT64_MAX, .dimensions = {rcc_bundle_add_name(arena, &bundle, "M")}};
    for (size_t i = 0; i < bundle.tensors.count; i++)
        RCC_PUSH(arena, &bundle.buckets, rows);
    load_instead(&b, &bundle);
    assert_takes(&b, "M=5", 1);
    bundle.buckets.items[0] = (struct rcc_bucket_record){
        INT64_MAX, .refusals = {rcc_bundle_add_name(arena, &bundle, "M cannot be padded")}};
    load_instead(&b, &bundle);
    assert_refuses(&b, "M=5", "x[5, 16], and M cannot be padded;");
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
        TEST_WITH_CTX(each_kind_takes_any_size),
        TEST_WITH_CTX(an_exact_dimension_is_refused_with_its_node),
        TEST_WITH_CTX(convolutions_at_their_own_size_pay_nothing_for_filler),
        TEST_WITH_CTX(a_smaller_input_may_lie_in_its_own_mapping),
        TEST_WITH_CTX(attention_of_one_size_takes_less_and_pays_little),
        TEST_WITH_CTX(filler_trips_no_guard_and_hides_no_overflow),
        TEST_WITH_CTX(pictures_take_any_batch_height_and_width),
        TEST_WITH_CTX(quantised_convolutions_stay_in_int8_and_pad_with_their_zero_point),
        TEST_WITH_CTX(the_range_of_an_input_leaves_out_its_filler),
        TEST_WITH_CTX(filler_reaches_no_scale_of_w8a8),
        TEST_WITH_CTX(the_smallest_entry_point_is_taken),
        TEST_WITH_CTX(a_position_picks_the_shortest_length_that_holds_it),
        TEST_WITH_CTX(sizes_are_listed_rising_and_once),
        TEST_WITH_CTX(an_output_never_grows_past_its_room),
        TEST_WITH_CTX(the_buckets_of_format_1_fill_up_and_refuse),
        cmocka_unit_test(any_size_equals_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
