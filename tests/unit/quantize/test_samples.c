/* Which values each run of calibration is given. */
#include <png.h>
#include <sys/stat.h>

#include "compiler/files/tensor_file.h"
#include "compiler/quantize/samples.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

static const char *in_folder(struct rcc_ctx *ctx, const char *folder, const char *name)
{
    const char *path = rcc_format(&ctx->arena, "%s/%s", test_temp_dir(), folder);
    mkdir(path, 0700);
    return rcc_format(&ctx->arena, "%s/%s", path, name);
}

static struct rcc_samples samples_in(struct rcc_ctx *ctx, const char *folder, const char *type,
                                     enum rcc_fit fit)
{
    const char *text = rcc_format(&ctx->arena, "input x: %s\noutput y = cast(x, to=f16)\n", type);
    struct rcc_named_graph graph = {"main", test_graph_text(ctx, "graph.rcg", text)};
    struct rcc_options options = {.fit = fit, .quantize.scheme = RCC_INT8};
    RCC_PUSH(&ctx->arena, &options.quantize.samples,
             (struct rcc_sample_file){"x", in_folder(ctx, folder, "")});
    struct rcc_samples samples;
    assert_true(rcc_read_samples(ctx, &graph, 1, &options, &samples));
    return samples;
}

static void tensors_come_in_the_order_of_their_names(void **state)
{
    struct rcc_ctx *ctx = *state;
    float values[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    assert_true(rcc_write_npy(ctx, in_folder(ctx, "tensors", "c.npy"),
                              &(struct rcc_tensor){RCC_F32, {1, {2}}, values + 8}));
    assert_true(rcc_write_npy(ctx, in_folder(ctx, "tensors", "a.NPY"),
                              &(struct rcc_tensor){RCC_F32, {2, {1, 2}}, values}));
    assert_true(rcc_write_npy(ctx, in_folder(ctx, "tensors", "b.npy"),
                              &(struct rcc_tensor){RCC_F32, {2, {3, 2}}, values + 2}));
    struct rcc_samples samples = samples_in(ctx, "tensors", "f32[1, 2]", RCC_FIT_STRETCH);
    assert_int_equal(samples.runs, 5);
    for (int64_t run = 0; run < samples.runs; run++)
        assert_memory_equal(rcc_read_sample(ctx, &ctx->arena, &samples, run)->data, values + 2 * run,
                            2 * sizeof(float));
}

static void pictures_are_fitted_and_fill_a_batch(void **state)
{
    struct rcc_ctx *ctx = *state;
    for (uint8_t grey = 1; grey <= 3; grey++) {
        png_image image = {.version = PNG_IMAGE_VERSION, .width = 1, .height = 1, .format = PNG_FORMAT_GRAY};
        const char *path = in_folder(ctx, "pictures", rcc_format(&ctx->arena, "%d.png", grey));
        assert_true(png_image_write_to_file(&image, path, false, &grey, 0, NULL));
    }
    struct rcc_samples samples = samples_in(ctx, "pictures", "u8[2, 1, 3, 1]", RCC_FIT_LETTERBOX);
    assert_int_equal(samples.runs, 2);
    static const uint8_t expected[2][6] = {{114, 1, 114, 114, 2, 114}, {114, 3, 114, 114, 1, 114}};
    for (int64_t run = 0; run < samples.runs; run++)
        assert_memory_equal(rcc_read_sample(ctx, &ctx->arena, &samples, run)->data, expected[run], 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(tensors_come_in_the_order_of_their_names),
        TEST_WITH_CTX(pictures_are_fitted_and_fill_a_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
