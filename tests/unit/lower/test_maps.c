/* What stays in maps, and how many passes it takes. Each graph also runs against the reference, with poisoned
 * scratch. */
#include <string.h>

#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/support.h"

struct passes {
    int convs, streams, pools;
    int hosts, last_hosts; /* between the first task and the last, and after that */
};

static struct passes count_passes(const rcc_kernel_list *kernels)
{
    struct passes passes = {0};
    int hosts = 0;
    for (size_t i = 0; i < kernels->count; i++) {
        enum rcc_kind kind = kernels->items[i]->kind;
        hosts += kind == RCC_KIND_HOST && passes.convs;
        passes.convs += kind == RCC_KIND_CONV;
        passes.streams += kind == RCC_KIND_STREAM;
        passes.pools += kind == RCC_KIND_POOL;
        if (kind != RCC_KIND_HOST)
            passes.hosts = hosts;
    }
    passes.last_hosts = hosts - passes.hosts;
    passes.convs--; /* the one that all examples start from */
    return passes;
}

/* `body` makes z, of `channels`, from the maps a and b of 32 channels, o of 12 and t of 24. */
struct example {
    const char *body;
    int channels;
    struct passes passes; /* with the convolution of z, and those of the maps that are used */
    enum rcc_target target;
};

static const char *graph_text(struct rcc_ctx *ctx, const struct example *example, int images)
{
    return rcc_format(
        &ctx->arena,
        "input bytes: u8[%d, 16, 14, 18]\nx = cast(bytes, to=f32) * 0.0078125 - 1\n"
        "weight wa: f32[32, 16, 3, 3] = random(1, 0.2)\nweight ba: f32[32] = random(2, 1)\n"
        "weight wb: f32[32, 16, 1, 1] = random(3, 0.5)\nweight wo: f32[12, 16, 1, 1] = random(4, 0.5)\n"
        "weight wt: f32[24, 16, 1, 1] = random(5, 0.5)\nweight wz: f32[16, %d, 1, 1] = random(6, 0.2)\n"
        "weight w16: f32[16, 16, 3, 3] = random(7, 0.1)\nweight w32: f32[32, 32, 1, 1] = random(8, 0.3)\n"
        "weight s: f32[32, 1, 1] = random(9, 0.2)\nweight d: f32[32, 1, 1] = random(10, 1)\n"
        "weight wu: f32[16, 16, 3, 3] = random(11, 0.2)\nu = conv(x, wu, pad=[1, 1, 1, 1])\na = conv(u, wa, "
        "ba, pad=[1, 1, 1, 1])\nb = conv(u, wb)\no = conv(u, wo)\nt = conv(u, "
        "wt)\n"
        "%s\noutput y = conv(z, wz)\n",
        images, example->channels, example->body);
}

static struct passes checked_passes(struct rcc_ctx *ctx, const char *text, struct rcc_options options)
{
    struct test_build build = test_build_text(ctx, text, options);
    struct rcc_distance distance =
        test_distance_from_reference(ctx, &build, test_random_inputs(ctx, build.graph, 1));
    if (distance.non_finite || distance.relative > 3e-3)
        fail_msg("%sis off by %g", text, distance.relative);
    return count_passes(&build.compilation.kernels->kernels);
}

static void check_examples(struct rcc_ctx *ctx, const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        options.target = example->target ? example->target : options.target;
        for (int images = 1; images <= 2; images++) {
            struct passes got = checked_passes(ctx, graph_text(ctx, example, images), options);
            got.last_hosts = 0;
            if (images > 1) /* the host may take them one at a time */
                got.hosts = example->passes.hosts;
            if (memcmp(&got, &example->passes, sizeof got) != 0)
                fail_msg("%s\ntakes %d convolutions, %d streams, %d pools and %d host passes", example->body,
                         got.convs, got.streams, got.pools, got.hosts);
        }
        options.optimise = false;
        checked_passes(ctx, graph_text(ctx, example, 1), options);
    }
}

#define CHECK_EXAMPLES(...)                                 \
    static const struct example examples[] = {__VA_ARGS__}; \
    check_examples(*state, examples, RCC_COUNT(examples))

static void clamps_fuse_where_nothing_else_reads_their_operand(void **state)
{
    CHECK_EXAMPLES({"z = relu(a)", 32, .passes = {.convs = 2}}, {"z = relu6(a)", 32, .passes = {.convs = 2}},
                   {"z = relu(a + b)", 32, .passes = {.convs = 3, .streams = 1}},
                   {"z = relu6(a + b)", 32, .passes = {.convs = 3, .streams = 2}},
                   {"z = relu(a) * a", 32, .passes = {.convs = 2, .streams = 2}},
                   {"z = relu(concat(a, b, axis=1))", 64, .passes = {.convs = 3}},
                   {"z = relu(slice(a, axis=1, start=8, end=24))", 16, .passes = {.convs = 2, .streams = 1}});
}

static void curves_are_streams(void **state)
{
    CHECK_EXAMPLES({"z = silu(a)", 32, .passes = {.convs = 2, .streams = 3}},
                   {"z = hardswish(a)", 32, .passes = {.convs = 2, .streams = 2}},
                   {"z = leaky_relu(o, alpha=0.125)", 12, .passes = {.convs = 2, .streams = 2}},
                   {"z = clip(a, min=-1, max=2)", 32, .passes = {.convs = 2, .streams = 2}});
}

static void work_for_each_channel_is_one_convolution(void **state)
{
    CHECK_EXAMPLES({"z = relu((a + b) * s + d)", 32, .passes = {.convs = 4, .streams = 1}},
                   {"z = d - (a + b - d) * s", 32, .passes = {.convs = 4, .streams = 1}},
                   {"z = relu(a) + min(a, 0) * s", 32, .passes = {.convs = 3, .streams = 1}},
                   {"z = relu(a) + min(a, 0) * (s + 1)", 32, .passes = {.convs = 3, .streams = 3}});
}

static void squeeze_and_excite_needs_no_layout_change(void **state)
{
#define EXCITED(mean) \
    "z = a * hardsigmoid(conv(" mean ", w32), alpha=0.25)", 32, .passes = {.convs = 6, .streams = 2}
    CHECK_EXAMPLES(
        {EXCITED("avg_pool(a, kernel=[14, 18])")},
        {EXCITED("reduce_mean(reduce_mean(a, axis=3, keepdims=true), axis=2, keepdims=true)")},
        {EXCITED("reshape(reduce_mean(reshape(a, shape=[-1, 32, 252]), axis=2), shape=[-1, 32, 1, 1])")},
        {"z = a * sigmoid(conv(avg_pool(a, kernel=[14, 18]), w32))", 32,
         .passes = {.convs = 6, .streams = 1, .hosts = 1}});
}

static void concat_and_split_are_addresses(void **state)
{
    CHECK_EXAMPLES(
        {"z = concat(a, b, o, axis=1)", 76, .passes = {.convs = 4}},
        {"z = concat(concat(a, b, axis=1), a * b, axis=1)", 96, .passes = {.convs = 3, .streams = 1}},
        {"c = concat(a, b, axis=1)\nz = concat(a, b, relu(c), axis=1)", 128,
         .passes = {.convs = 3, .streams = 1}},
        {"g = silu(a)\nl = slice(g, axis=1, start=0, end=16)\nh = slice(g, axis=1, start=16, end=32)\n"
         "z = concat(l, h, h + conv(h, w16, pad=[1, 1, 1, 1]), axis=1)",
         48, .passes = {.convs = 3, .streams = 4}});
}

static void spills_repeats_and_odd_parts_are_copied(void **state)
{
    CHECK_EXAMPLES(
        {"z = concat(t, a, axis=1)", 56, .passes = {.convs = 3, .streams = 1}},
        {"z = concat(relu(t), a, axis=1)", 56, .passes = {.convs = 3, .streams = 1}},
        {"z = concat(a, a, axis=1)", 64, .passes = {.convs = 2, .streams = 1}},
        {"z = concat(slice(a, axis=1, start=8, end=16), b, axis=1)", 40,
         .passes = {.convs = 3, .streams = 1}},
        {"z = concat(o, a, axis=1)", 44, .passes = {.convs = 3, .hosts = 2}},
        {"z = concat(o, slice(a, axis=1, start=0, end=1), axis=1)", 13, .passes = {.convs = 3, .hosts = 3}});
}

static void spare_lanes_are_made_finite(void **state)
{
    CHECK_EXAMPLES(
        {"z = o * o", 12, .passes = {.convs = 2, .streams = 1}},
        {"z = slice(a, axis=1, start=0, end=12)", 12, .passes = {.convs = 2, .hosts = 1}},
        {"z = slice(a, axis=1, start=4, end=20)", 16, .passes = {.convs = 2, .hosts = 1}},
        {"z = slice(a, axis=1, start=0, end=12) + o", 12, .passes = {.convs = 3, .streams = 1, .hosts = 1}});
}

static void pools_read_and_write_maps(void **state)
{
#define SAME5 "kernel=[5, 5], stride=[1, 1], pad=[2, 2, 2, 2]"
    CHECK_EXAMPLES({"z = max_pool(a, kernel=[2, 2])", 32, {.convs = 2, .pools = 1}, RCC_TARGET_RKNPU},
                   {"z = max_pool(o, kernel=[3, 3], stride=[2, 2], pad=[1, 1, 1, 1])",
                    12,
                    {.convs = 2, .pools = 1},
                    RCC_TARGET_RKNPU},
                   {"z = max_pool(a, " SAME5 ")", 32, {.convs = 2, .hosts = 10}, RCC_TARGET_RKNPU},
                   {"z = max_pool(a, kernel=[2, 2])", 32, .passes = {.convs = 2, .hosts = 1}},
                   {"z = max_pool(o, kernel=[3, 3], stride=[2, 2], pad=[1, 1, 1, 1])", 12,
                    .passes = {.convs = 2, .hosts = 4}},
                   {"p = max_pool(a, " SAME5 ")\nz = concat(a, p, max_pool(p, " SAME5 "), axis=1)", 96,
                    .passes = {.convs = 2, .hosts = 20}},
                   {"z = avg_pool(o, kernel=[2, 2])", 12, .passes = {.convs = 3}},
                   {"z = avg_pool(a, " SAME5 ")", 32, .passes = {.convs = 3}});
}

static void nearest_upsampling_is_a_convolution_for_each_block(void **state)
{
    CHECK_EXAMPLES({"z = resize(concat(a, o, axis=1), size=[28, 36])", 44, .passes = {.convs = 5}},
                   {"z = resize(a, size=[56, 72])", 32, .passes = {.convs = 3}});
}

static void the_host_reads_parts_of_a_map_across_images(void **state)
{
    static const struct example examples[] = {
        {"z = concat(a, conv(softmax(a, axis=0), w32), axis=1)", .channels = 64},
        {"weight i: i32[2] = [1, 0]\nz = concat(a, conv(gather(a, i, axis=0), w32), axis=1)", .channels = 64},
        {"z = concat(a, conv(softmax(a, axis=1), w32), softmax(o, axis=3), axis=1)", .channels = 76}};
    for (size_t i = 0; i < RCC_COUNT(examples); i++)
        checked_passes(*state, graph_text(*state, &examples[i], 2), RCC_DEFAULT_OPTIONS);
}

static void the_host_decodes_joined_maps_into_the_output(void **state)
{
    static const struct {
        const char *result;
        int passes;
    } cases[] = {
        {"j", 2},
        {"sigmoid(j)", 2},
        {"softmax(reshape(j, shape=[1, 2, 16, 315]), axis=2)", 2},
        {"concat(exp(slice(j, axis=1, start=0, end=4)), sigmoid(slice(j, axis=1, start=4, end=32)), axis=1)",
         4},
        {"softmax(j, axis=2)", 3}};
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        const char *text = rcc_format(
            &((struct rcc_ctx *)*state)->arena,
            "input bytes: u8[1, 16, 14, 18]\nx = cast(bytes, to=f32) * 0.0078125 - 1\nweight w: f32[32, 16, "
            "3, 3] = random(1, 0.2)\n"
            "weight v: f32[32, 32, 3, 3] = random(2, 0.1)\na = conv(x, w, pad=[1, 1, 1, 1])\n"
            "b = conv(a, v, stride=[2, 2], pad=[1, 1, 1, 1])\n"
            "j = concat(reshape(a, shape=[1, 32, 252]), reshape(b, shape=[1, 32, 63]), axis=2)\noutput y = "
            "%s\n",
            cases[i].result);
        assert_int_equal(checked_passes(*state, text, RCC_DEFAULT_OPTIONS).last_hosts, cases[i].passes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(clamps_fuse_where_nothing_else_reads_their_operand),
        TEST_WITH_CTX(curves_are_streams),
        TEST_WITH_CTX(work_for_each_channel_is_one_convolution),
        TEST_WITH_CTX(squeeze_and_excite_needs_no_layout_change),
        TEST_WITH_CTX(concat_and_split_are_addresses),
        TEST_WITH_CTX(spills_repeats_and_odd_parts_are_copied),
        TEST_WITH_CTX(spare_lanes_are_made_finite),
        TEST_WITH_CTX(pools_read_and_write_maps),
        TEST_WITH_CTX(nearest_upsampling_is_a_convolution_for_each_block),
        TEST_WITH_CTX(the_host_reads_parts_of_a_map_across_images),
        TEST_WITH_CTX(the_host_decodes_joined_maps_into_the_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
