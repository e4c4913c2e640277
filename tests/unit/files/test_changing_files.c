/* Files that are written again, or cut, while regcc has them open. */
#include <glob.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "compiler/cli/common/device.h"
#include "compiler/emit/emit.h"
#include "compiler/files/tensor_file.h"
#include "compiler/front/front.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"
#include "ir/bundle/loader.h"
#include "runtime/model.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

enum { K = 1024, N = 4096 };

/* In place, as cp and numpy.save do. */
static void overwrite(const char *path, struct rcc_bytes bytes)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes.data, 1, bytes.size, file), bytes.size);
    assert_int_equal(fclose(file), 0);
}

static struct rcc_bytes text_bytes(const char *text)
{
    return (struct rcc_bytes){(const uint8_t *)text, strlen(text)};
}

static struct rcc_bytes lookup_bundle(struct rcc_ctx *ctx, int seed)
{
    const char *text = rcc_format(&ctx->arena,
                                  "input id: i32[1]\nweight table: f16[512, %d] = random(%d)\n"
                                  "weight w: f16[%d, %d] = random(%d, 0.1)\n"
                                  "output y = cast(gather(table, id) @ w, to=f32)\n",
                                  K, seed, K, N, seed + 100);
    return test_build_text(ctx, text, RCC_DEFAULT_OPTIONS).file;
}

static void look_up(regcc_instance *instance, float *out)
{
    assert_int_equal(regcc_set_input(instance, "id", REGCC_I32, &(int32_t){500}, 4, NULL), REGCC_OK);
    assert_int_equal(regcc_run(instance, NULL), REGCC_OK);
    assert_int_equal(regcc_get_output(instance, "y", REGCC_F32, out, N * sizeof *out, NULL), REGCC_OK);
}

static void a_loaded_model_outlives_its_file(void **state)
{
    struct rcc_ctx *ctx = *state;
    regcc_device *device = test_strict_simulator(ctx, 0);
    overwrite("live.rcb", lookup_bundle(ctx, 1));
    float wanted[N], got[N];
    look_up(rcc_cli_create_instance(ctx, rcc_cli_load_whole_model(ctx, device, "live.rcb")), wanted);
    const regcc_model *model = rcc_cli_load_model(ctx, device, "live.rcb");
    const struct rcc_bytes replacements[] = {lookup_bundle(ctx, 2), text_bytes("")};
    for (size_t i = 0; i < RCC_COUNT(replacements); i++) {
        overwrite("live.rcb", replacements[i]);
        look_up(rcc_cli_create_instance(ctx, model), got);
        assert_memory_equal(got, wanted, sizeof wanted);
    }

    size_t page = (size_t)sysconf(_SC_PAGESIZE), pages = (model->file.size + page - 1) / page, held = 0;
    unsigned char *resident = rcc_alloc(&ctx->arena, pages, 1);
    assert_int_equal(mincore((void *)model->file.bytes, model->file.size, resident), 0);
    for (size_t i = 0; i < pages; i++)
        held += resident[i] & 1 ? page : 0;
    assert_true(held < (size_t)K * N); /* half of w, which only the NPU reads */
}

static void a_change_during_a_load_is_refused(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_bytes first = lookup_bundle(ctx, 1);
    const struct rcc_bytes replacements[] = {lookup_bundle(ctx, 2), {first.data, first.size / 2}};
    for (size_t i = 0; i < RCC_COUNT(replacements); i++) {
        struct rcc_bundle_file file;
        struct rcc_bundle_fault fault;
        overwrite("live.rcb", first);
        assert_true(rcc_bundle_load("live.rcb", &file, &fault));
        overwrite("live.rcb", replacements[i]);
        assert_false(rcc_bundle_check_all_data(&file, &fault));
        assert_int_equal(fault.kind, i ? RCC_BUNDLE_CUT_SHORT : RCC_BUNDLE_DAMAGED);
        rcc_bundle_unload(&file);
    }
}

/* Element i is first + i % 1000. */
static struct rcc_bytes save_matrix(struct rcc_ctx *ctx, const char *path, struct rcc_shape shape, int first)
{
    int64_t count = rcc_shape_elements(&shape);
    float *values = RCC_NEW_ARRAY(&ctx->arena, float, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(first + i % 1000);
    struct rcc_bytes bytes;
    assert_true(rcc_write_npy(ctx, path, &(struct rcc_tensor){RCC_F32, shape, values}));
    assert_true(rcc_read_file(ctx, RCC_NOWHERE, path, &bytes));
    return bytes;
}

struct saboteur {
    enum rcc_phase phase;
    struct rcc_bytes replacement;
    bool has_struck;
};

static void strike(void *listener, enum rcc_phase phase, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    struct saboteur *saboteur = listener;
    if (phase == saboteur->phase && !saboteur->has_struck) {
        overwrite("w.npy", saboteur->replacement);
        saboteur->has_struck = true;
    }
}

static void assert_refused(struct rcc_ctx *outer, struct saboteur saboteur)
{
    struct rcc_ctx *ctx = rcc_new_inner_ctx(&outer->arena);
    ctx->progress = (struct rcc_progress){strike, &saboteur};
    struct rcc_named_graph named = {"main", rcc_read_graph(ctx, "net.rcg", NULL, 0)};
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    struct rcc_compilation compilation;
    assert_true(rcc_compile(ctx, &named, 1, &options, &compilation));
    assert_false(rcc_write_bundle(ctx, compilation.bundle, compilation.schedule, "net.rcb"));
    assert_string_equal(ctx->diagnostics.items[ctx->diagnostics.count - 1].message,
                        "'w.npy' changed while it was being read");
    rcc_reset_inner_ctx(ctx);
    glob_t found;
    assert_int_equal(glob("{net.rcb,.regcc-*}", GLOB_BRACE, NULL, &found), GLOB_NOMATCH);
}

static void weights_that_change_stop_the_compile(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_shape shape = {2, {K, N}};
    overwrite("net.rcg", text_bytes("input x: f16[1, 1024]\nweight w: f16[1024, 4096] = file(\"w.npy\")\n"
                                    "output y = x @ w\n"));
    const struct rcc_bytes old = save_matrix(ctx, "w.npy", shape, 0);
    const struct rcc_bytes replacements[] = {save_matrix(ctx, "w.npy", shape, 1), text_bytes("")};
    for (size_t i = 0; i < 2 * RCC_COUNT(replacements); i++) {
        overwrite("w.npy", old);
        assert_refused(ctx,
                       (struct saboteur){i % 2 ? RCC_PACKING : RCC_LOWERING, replacements[i / 2], false});
    }
}

static void more_files_than_descriptors_read_in_any_order(void **state)
{
    enum { FILES = 100, ROWS = 40, COLS = 301 };
    struct rcc_ctx *ctx = *state;
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, before.rlim_max}), 0);
    const struct rcc_shape shape = {2, {ROWS, COLS}};
    const struct rcc_constant *weights[FILES];
    struct rcc_tensor_files files = {0};
    for (int i = 0; i < FILES; i++) {
        const char *path = rcc_format(&ctx->arena, "w%d.npy", i);
        save_matrix(ctx, path, shape, i);
        weights[i] =
            rcc_load_weight(ctx, &files, RCC_NOWHERE, "w", path, NULL, i % 2 ? RCC_F16 : RCC_F32, &shape);
        assert_true(weights[i] && !weights[i]->data);
    }
    static const struct {
        int first, step, count;
    } reads[] = {{0, 1, ROWS * COLS}, {90, 1, 60}, {7, COLS, ROWS}, {ROWS * COLS - 1, -3, 4000}, {5, 0, 9}};
    float got[ROWS * COLS];
    for (size_t r = 0; r < RCC_COUNT(reads); r++) {
        for (int i = 0; i < FILES; i++) {
            rcc_constant_read_floats(weights[i], reads[r].first, reads[r].step, reads[r].count, got);
            for (int at = 0; at < reads[r].count; at++)
                test_assert_near(got[at], i + (reads[r].first + at * reads[r].step) % 1000, 0);
        }
    }
    assert_true(rcc_check_files_unchanged(ctx));
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(a_loaded_model_outlives_its_file),
        TEST_WITH_CTX(a_change_during_a_load_is_refused),
        TEST_WITH_CTX(weights_that_change_stop_the_compile),
        TEST_WITH_CTX(more_files_than_descriptors_read_in_any_order),
    };
    return chdir(test_temp_dir()) || cmocka_run_group_tests(tests, NULL, NULL);
}
