/* f32 convolutions in fp16: whatever the magnitudes, a run is right or fails, and then --overflow avoid is
 * right. REGCC_SEEDS=N runs N random networks in place of the usual ones, starting at REGCC_FIRST_SEED. */
#include <math.h>
#include <string.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/campaign.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_sizes.h"
#include "tests/support/support.h"

enum { CHANNELS = 16, PIXELS = 16 * 16, USUAL_SEEDS = 120 };

/* Of a channel's largest value. Each of several layers rounds, and may look up a table. */
#define TOLERANCE 0.02

static const char prelude[] =
    "input x: f32[1, 16, 16, 16]\n"
    "fn filters(seed, c, side) {\n weight w: f32[16, c, side, side] = random(seed, 1.7 / sqrt(c) / side)\n "
    "return w\n}\n"
    "fn biases(seed) {\n weight b: f32[16] = random(seed, 0.5)\n return b\n}\n"
    /* For each channel, of which the first `count` have `first`. */
    "fn split(count, first, rest) {\n"
    " return reshape(where(less(range(16), count), cast(first, to=f32), cast(rest, to=f32)), shape=[16, 1, "
    "1])\n}\n"
    "fn dense(x, seed) {\n return conv(x, filters(seed, 16, 3), biases(seed), pad=[1, 1, 1, 1])\n}\n"
    "fn apart(x, seed) {\n return conv(x, filters(seed, 1, 3), biases(seed), pad=[1, 1, 1, 1], "
    "groups=16)\n}\n"
    "fn negative(x) {\n return conv(x, -abs(filters(9, 16, 1)) * 1e-4, biases(9) + 9)\n}\n";

enum verdict { RIGHT, OVERFLOWS, WRONG };

static bool is_close(struct rcc_ctx *ctx, const float *got, const float *wanted, int64_t count)
{
    for (int64_t first = 0, plane = count / CHANNELS; first < count; first += plane) {
        double peak = 0;
        for (int64_t i = first; i < first + plane; i++)
            peak = isfinite(wanted[i]) ? fmax(peak, fabsf(wanted[i])) : peak;
        for (int64_t i = first; i < first + plane; i++)
            if (isfinite(wanted[i]) ? !(fabsf(got[i] - wanted[i]) <= TOLERANCE * peak) : isfinite(got[i]))
                return rcc_error(ctx, RCC_NOWHERE, "element %d is %g, not %g", (int)i, got[i], wanted[i]);
    }
    return true;
}

static enum verdict judge(struct rcc_ctx *ctx, const struct test_build *build, const struct rcc_tensor *x)
{
    struct test_outcome outcome;
    struct rcc_tensor wanted;
    ctx->diagnostics.count = ctx->error_count = 0;
    if (!test_try_run(ctx, test_strict_simulator(ctx, 1), build, x, &outcome))
        return strstr(test_printed_diagnostics(ctx, false), "overflowed fp16") ? OVERFLOWS : WRONG;
    assert_true(rcc_reference_run(ctx, build->graph, x, NULL, &wanted));
    return is_close(ctx, outcome.outputs->data, wanted.data, rcc_shape_elements(&wanted.shape)) ? RIGHT
                                                                                                : WRONG;
}

static struct test_build built(struct rcc_ctx *ctx, const char *text, bool avoids_overflow)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.avoids_overflow = avoids_overflow;
    options.target = RCC_TARGET_RKNPU; /* which pools on the NPU */
    return test_build_text(ctx, rcc_format(&ctx->arena, "%s%s\n", prelude, text), options);
}

static struct rcc_tensor *input_of(struct rcc_ctx *ctx, const struct test_build *build, double size)
{
    struct rcc_tensor *x = test_random_inputs(ctx, build->graph, 1);
    for (int i = 0; i < CHANNELS * PIXELS; i++)
        ((float *)x->data)[i] *= (float)size;
    return x;
}

static void expect(struct rcc_ctx *ctx, const char *text, const struct test_build *build,
                   const struct rcc_tensor *x, enum verdict wanted)
{
    if (judge(ctx, build, x) != wanted)
        fail_msg("%s\nshould %s\n%s", text, wanted == RIGHT ? "be right" : "overflow",
                 test_printed_diagnostics(ctx, false));
}

static int count_kernels(const struct test_build *build, bool on_host)
{
    const rcc_kernel_list *kernels = &build->compilation.kernels->kernels;
    int count = 0;
    for (size_t i = 0; i < kernels->count; i++)
        count += on_host
                     ? kernels->items[i]->kind == RCC_KIND_HOST
                     : kernels->items[i]->kind == RCC_KIND_CONV && rcc_kernel_is_on_maps(kernels->items[i]);
    return count;
}

static void dead_channels_stay_on_the_npu(void **state)
{
    static const char *const texts[] = {
        "output y = dense(relu(dense(relu(dense(x, 1)), 2) * split(5, 1e-9, 1)), 3)",
        "output y = dense(relu6(apart(relu6(dense(x, 1) * split(7, 1e-30, 1)), 2) * split(7, 0, 1) + 1e-7), "
        "3)",
        "a = silu(dense(x, 1) * split(3, 1e-7, 2))\noutput y = dense(a + silu(dense(a, 2) * split(9, 1e-12, "
        "1)), 3)",
    };
    for (size_t i = 0; i < RCC_COUNT(texts); i++) {
        struct test_build build = built(*state, texts[i], false);
        assert_int_equal(count_kernels(&build, false), 3);
        assert_int_equal(count_kernels(&build, true), 2);
        expect(*state, texts[i], &build, input_of(*state, &build, 1), RIGHT);
    }
}

static void tiny_weights_keep_their_digits_on_the_npu(void **state)
{
    static const char text[] =
        "output y = dense(relu(conv(x, filters(1, 16, 3) * 1e-6, biases(1) / 100)), 2)";
    struct test_build build = built(*state, text, false);
    assert_int_equal(count_kernels(&build, false), 2);
    struct rcc_tensor *x = input_of(*state, &build, 6e4);
    assert_true(test_distance_from_reference(*state, &build, x).largest < 5e-4);
}

static void one_tiny_filter_is_right_on_the_largest_inputs(void **state)
{
    static const char *const readers[] = {"h", "apart(relu(h), 2)", "dense(h * split(1, 1e3, 1e-3), 2)"};
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(readers); i++) {
        const char *text =
            rcc_format(&ctx->arena,
                       "w = filters(1, 16, 3) * reshape(split(1, 5e-7, 0.5), shape=[16, 1, 1, 1])\n"
                       "h = conv(x, w, biases(1) / 100 + 0.05)\noutput y = %s",
                       readers[i]);
        struct test_build build = built(ctx, text, false);
        expect(ctx, text, &build, input_of(ctx, &build, 2e4), RIGHT);
    }
}

static void no_op_hides_an_overflow(void **state)
{
    static const char *const readers[] = {
        "relu(negative(h))",
        "relu6(negative(h))",
        "sigmoid(negative(h))",
        "tanh(h * 1e-5)",
        "clip(negative(h), min=-3, max=3)",
        "max(negative(h), x * 1e-4)",
        "max_pool(negative(h), kernel=[16, 16])",
        "relu(conv(h, -abs(filters(5, 1, 3)) * 1e-4, biases(5) + 9, groups=16))",
    };
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(readers); i++) {
        const char *text = rcc_format(
            &ctx->arena, "h = relu(dense(x, 1) * 8)\noutput y = conv(%s, filters(2, 16, 1), biases(2) + 40)",
            readers[i]);
        struct test_build build = built(ctx, text, false), safe = built(ctx, text, true);
        struct rcc_tensor *x = input_of(ctx, &build, 1);
        expect(ctx, text, &build, x, RIGHT);
        ((float *)x->data)[37] = 6e4F;
        expect(ctx, text, &build, x, OVERFLOWS);
        expect(ctx, text, &safe, x, RIGHT);
    }
}

static void an_input_must_fit_but_need_not_be_finite(void **state)
{
    static const char text[] = "first = dense(x, 1)\noutput y = dense(relu6(first), 2)";
    struct rcc_ctx *ctx = *state;
    struct test_build build = built(ctx, text, false);
    struct rcc_tensor *x = input_of(ctx, &build, 1);
    ((float *)x->data)[100] = -65504;
    expect(ctx, text, &build, x, RIGHT);
    ((float *)x->data)[100] = -7e4F;
    expect(ctx, text, &build, x, OVERFLOWS);
    assert_non_null(strstr(test_printed_diagnostics(ctx, false), "node 'first"));

    static const char unbounded[] = "output y = dense(relu(dense(x, 1)), 2)";
    build = built(ctx, unbounded, false);
    ((float *)x->data)[100] = NAN;
    expect(ctx, unbounded, &build, x, RIGHT);
    ((float *)x->data)[100] = INFINITY;
    expect(ctx, unbounded, &build, x, RIGHT);
}

static double power_of_ten(struct test_dice *dice, int64_t most)
{
    return pow(10, (double)(test_below(dice, 2 * most + 1) - most));
}

/* Its gain may undo that of the layer before, for all the channels or for some. */
static const char *random_layer(struct rcc_arena *arena, struct test_dice *dice, int index, double *size,
                                double *unevenness)
{
    static const char *const activations[] = {"relu(%s)",
                                              "relu(%s)",
                                              "(%s)",
                                              "leaky_relu(%s, alpha=0.1)",
                                              "relu6(%s)",
                                              "silu(%s)",
                                              "max_pool(%s, kernel=[3, 3], stride=[1, 1], pad=[1, 1, 1, 1])"};
    bool is_apart = test_one_in(dice, 4), undoes = test_one_in(dice, 2);
    int side = is_apart || test_one_in(dice, 2) ? 3 : 1, pad = side / 2, seed = (int)test_below(dice, 1000);
    double gain = test_one_in(dice, 3) ? power_of_ten(dice, 6) : test_one_in(dice, 2) ? 1 / *size : 1;
    const char *sum = rcc_format(
        arena, "conv(h%d * split(4, %g, 1), filters(%d, %d, %d) * %g, pad=[%d, %d, %d, %d], groups=%d)",
        index, undoes ? 1 / *unevenness : 1, seed, is_apart ? 1 : CHANNELS, side, gain, pad, pad, pad, pad,
        is_apart ? CHANNELS : 1);
    *size *= gain * (undoes ? 1 : fmax(*unevenness, 1));
    *unevenness = test_one_in(dice, 3) ? power_of_ten(dice, 7) : 1;
    const char *layer =
        rcc_format(arena, "(%s + reshape(biases(%d), shape=[16, 1, 1]) * %g) * split(4, %g, 1)", sum, seed,
                   test_one_in(dice, 6) ? 0 : *size, *unevenness);
    /* On large values, a clamp or a curve has only its corner left, where cancellation decides. */
    bool is_moderate = *size * fmax(*unevenness, 1) <= 1;
    const char *activation = activations[test_below(dice, is_moderate ? RCC_COUNT(activations) : 4)];
    const char *place = strstr(activation, "%s");
    return rcc_format(arena, "h%d = %.*s%s%s\n", index + 1, (int)(place - activation), activation, layer,
                      place + 2);
}

static void networks_of_any_magnitude_are_right_or_fail(void **state)
{
    uint64_t first = test_setting("REGCC_FIRST_SEED", 1), count = test_setting("REGCC_SEEDS", USUAL_SEEDS);
    int in_fp16 = 0, wide = 0, overflows = 0;
    (void)state;
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct rcc_ctx ctx = {0};
        struct test_dice dice = {seed, 0};
        double size = test_one_in(&dice, 3) ? power_of_ten(&dice, 6) : 1, given = size, unevenness = 1;
        const char *text = "h0 = x\n";
        int layers = 1 + (int)test_below(&dice, 4);
        for (int i = 0; i < layers; i++)
            text =
                rcc_format(&ctx.arena, "%s%s", text, random_layer(&ctx.arena, &dice, i, &size, &unevenness));
        text = rcc_format(
            &ctx.arena,
            "# seed %d\n%soutput y = conv(h%d * split(4, %g, 1), filters(0, 16, 1), biases(0) * %g)",
            (int)seed, text, layers, 1 / unevenness, size);
        struct test_build build = built(&ctx, text, false);
        *(count_kernels(&build, false) > layers ? &in_fp16 : &wide) += 1;
        for (int louder = 1; louder <= (strstr(text, "relu6") ? 1 : 10000); louder *= 10000) {
            struct rcc_tensor *x = input_of(&ctx, &build, given * louder);
            enum verdict verdict = judge(&ctx, &build, x);
            if (verdict == WRONG)
                fail_msg("%s\nwith inputs of %g\n%s", text, given * louder,
                         test_printed_diagnostics(&ctx, false));
            if (verdict != OVERFLOWS)
                continue;
            overflows++;
            struct test_build safe = built(&ctx, text, true);
            expect(&ctx, text, &safe, x, RIGHT);
        }
        rcc_arena_free(&ctx.arena);
    }
    print_message("%d networks stayed in fp16 and %d did not; %d runs overflowed\n", in_fp16, wide,
                  overflows);
    assert_true(count < USUAL_SEEDS || (in_fp16 && wide && overflows));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(dead_channels_stay_on_the_npu),
        TEST_WITH_CTX(tiny_weights_keep_their_digits_on_the_npu),
        TEST_WITH_CTX(one_tiny_filter_is_right_on_the_largest_inputs),
        TEST_WITH_CTX(no_op_hides_an_overflow),
        TEST_WITH_CTX(an_input_must_fit_but_need_not_be_finite),
        cmocka_unit_test(networks_of_any_magnitude_are_right_or_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
