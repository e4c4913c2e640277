/* Where int8 layers run, and the cases whose gains no task holds exactly. */
#include "ir/host/map_pass.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/support.h"

struct census {
    int steps, map_passes, convolutions, streams, residuals;
};

static struct census census_of(const struct test_build *build)
{
    struct census c = {0};
    for (size_t i = 0; i < build->compilation.kernels->kernels.count; i++) {
        const struct rcc_kernel *kernel = build->compilation.kernels->kernels.items[i];
        c.convolutions += kernel->kind == RCC_KIND_CONV;
        c.streams += kernel->kind == RCC_KIND_STREAM;
        c.residuals += kernel->kind == RCC_KIND_CONV && kernel->x.storage;
    }
    const struct rcc_entry *entry = build->compilation.schedule->entries.items;
    for (size_t s = 0; s < entry->stages.count; s++)
        for (size_t i = 0; i < entry->stages.items[s].steps.count; i++, c.steps++)
            c.map_passes +=
                rcc_find_map_pass(&entry->stages.items[s].steps.items[i].step, &(struct rcc_map_pass){0});
    return c;
}

/* Fails unless the result is within `steps` of the reference's. */
static struct census checked(struct rcc_ctx *ctx, const char *text, enum rcc_grade evidence, double steps)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.evidence = evidence;
    struct test_build build = test_build_text(ctx, text, options);
    struct rcc_distance distance =
        test_distance_from_reference(ctx, &build, test_random_inputs(ctx, build.graph, 1));
    if (distance.largest > steps)
        fail_msg("%s\nis off by %g steps", text, distance.largest);
    return census_of(&build);
}

static void a_frame_takes_one_pass_and_then_stays_on_the_npu(void **state)
{
    struct census c = checked(
        *state,
        "input x: u8[1, 64, 64, 3]\nweight z: i8[1] = [-14]\nweight mean: f32[3, 1, 1] = [120, 110, 100]\n"
        "weight a: i8[64, 3, 7, 7] = random(1, 127)\nweight b: i8[32, 1, 3, 3] = random(2, 127)\n"
        "weight c: i8[32, 48, 3, 3] = random(3, 127)\nweight t: i8[256] = random(4, 127)\n"
        "q = quantize(cast(transpose(x, perm=[0, 3, 1, 2]), to=f32) - mean, 2, z)\n"
        "u = gather(t, requantize(conv(q, a, stride=[2, 2], pad=[3, 3, 3, 3], zero=-14), 0.00048828125))\n"
        "half = slice(u, axis=1, start=32, end=64)\n"
        "v = int_add(half, requantize(conv(half, b, groups=32, pad=[1, 1, 1, 1]), 0.001953125))\n"
        "w = concat(v, slice(u, axis=1, start=0, end=16), axis=1)\n"
        "output y = requantize(conv(w, c, dilation=[2, 2]), 0.000244140625)\n",
        RCC_MEASURED, 0);
    assert_int_equal(c.steps, 2);
    assert_int_equal(c.map_passes, 1);
}

static void gains_far_apart_take_a_second_pass(void **state)
{
    struct census c =
        checked(*state,
                "input x: i8[1, 256, 8, 8]\nweight w: i8[2, 256, 1, 1] = random(1, 127)\n"
                "weight g: f32[2, 1, 1] = [9, 0.00041]\noutput y = requantize(conv(x, w), g, out_zero=5)\n",
                RCC_MEASURED, 1);
    assert_int_equal(c.convolutions, 2);
    assert_int_equal(c.streams, 1);
    assert_int_equal(c.steps, 2);
}

static const char *residual_block(struct rcc_ctx *ctx, int zero, const char *gains)
{
    return rcc_format(&ctx->arena,
                      "input x: i8[1, 32, 8, 8]\nweight w: i8[32, 32, 1, 1] = random(1, 127)\n"
                      "output y = int_add(requantize(conv(x, w), 0.00390625, out_zero=%d), x, zero=%d, %s)\n",
                      zero, zero, gains);
}

/* With a zero point of -128, the layer's saturation is its ReLU. */
static void a_fused_add_keeps_the_saturation_that_shows(void **state)
{
    const char *rectified = residual_block(*state, -128, "gain=0.5, other_gain=0.5");
    assert_int_equal(checked(*state, rectified, RCC_MEASURED, 0).residuals, 0);
    assert_int_equal(checked(*state, rectified, RCC_DERIVED, 0).residuals, 1);
    const char *wide = residual_block(*state, 0, "gain=1.5, other_gain=0.25");
    assert_int_equal(checked(*state, wide, RCC_MEASURED, 1).residuals, 1);
}

static void sums_of_any_width_are_read_from_the_map(void **state)
{
    for (int channels = 9; channels < 100; channels += 17) {
        const char *text = rcc_format(
            &((struct rcc_ctx *)*state)->arena,
            "dim C = %d\ninput x: i8[1, 16, 8, 8]\nweight a: i8[C, 16, 1, 1] = random(1, 127)\n"
            "weight b: i8[5, C, 1, 1] = random(2, 127)\nweight bias: i32[5] = random(3, 9000)\n"
            "output y = dequantize(conv(requantize(conv(x, a), 0.001953125), b, bias, zero=7), 0.25)\n",
            channels);
        assert_int_equal(checked(*state, text, RCC_MEASURED, 0).steps, 2);
    }
}

/* The add and the ReLU between the fp16 layers and the quantize stay on the NPU. */
static void each_border_with_fp16_is_one_pass(void **state)
{
    for (int channels = 20; channels <= 32; channels += 4) {
        const char *text = rcc_format(
            &((struct rcc_ctx *)*state)->arena,
            "dim C = %d\ninput x: i8[1, 16, 9, 9]\nweight a: i8[C, 16, 1, 1] = random(1, 127)\nweight z: "
            "i8[1] = [-128]\n"
            "weight b: f32[C, C, 3, 3] = random(2, 0.1)\nweight c: f32[C, C, 1, 1] = random(3, 0.3)\n"
            "weight bias: f32[C] = random(4)\nweight d: i8[C, 1, 3, 3] = random(5, 127)\n"
            "u = conv(dequantize(requantize(conv(x, a), 0.001953125), 0.03125), b, bias)\n"
            "q = quantize(relu(u + conv(u, c, bias)), 0.03125, z)\n"
            "output y = requantize(conv(q, d, groups=C, zero=-128), 0.001953125)\n",
            channels);
        struct census c = checked(*state, text, RCC_MEASURED, 1);
        assert_int_equal(c.steps, 4);
        assert_int_equal(c.streams, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(a_frame_takes_one_pass_and_then_stays_on_the_npu),
        TEST_WITH_CTX(gains_far_apart_take_a_second_pass),
        TEST_WITH_CTX(a_fused_add_keeps_the_saturation_that_shows),
        TEST_WITH_CTX(sums_of_any_width_are_read_from_the_map),
        TEST_WITH_CTX(each_border_with_fp16_is_one_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
