/* The .npy and safetensors readers, on files built here byte by byte. */
#include <string.h>
#include <unistd.h>

#include "compiler/files/tensor_file.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

static const struct rcc_shape two_by_three = {2, {2, 3}};

/* Both formats are some bytes, the header's length, the header and the data. */
static const char *save(struct rcc_ctx *ctx, struct rcc_bytes lead, uint64_t length, size_t length_bytes,
                        const char *header, struct rcc_bytes data)
{
    const char *path = rcc_format(&ctx->arena, "%s/tensor", test_temp_dir());
    struct rcc_output *output = rcc_output_open(ctx, path);
    fwrite(lead.data, 1, lead.size, output->stream);
    fwrite(&length, 1, length_bytes, output->stream);
    fputs(header, output->stream);
    fwrite(data.data, 1, data.size, output->stream);
    assert_true(rcc_output_commit(ctx, output));
    return path;
}

static const char *save_npy(struct rcc_ctx *ctx, int version, const char *descr, bool fortran,
                            const char *shape, struct rcc_bytes data)
{
    const uint8_t lead[] = {0x93, 'N', 'U', 'M', 'P', 'Y', (uint8_t)version, 0};
    const char *header = rcc_format(&ctx->arena, "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n",
                                    descr, fortran ? "True" : "False", shape);
    return save(ctx, (struct rcc_bytes){lead, sizeof lead}, strlen(header), version == 1 ? 2 : 4, header,
                data);
}

static void assert_refused(struct rcc_ctx *ctx, const char *path, enum rcc_dtype dtype, const char *cause)
{
    ctx->diagnostics.count = 0;
    assert_null(rcc_load_weight(ctx, &(struct rcc_tensor_files){0}, RCC_NOWHERE, "w", path, NULL, dtype,
                                &two_by_three));
    test_assert_reported(ctx, cause);
}

/* The numbers 0 to 23, as a [2, 3, 4] array is stored. */
static struct rcc_bytes counting(struct rcc_arena *arena, const char *descr, bool fortran)
{
    size_t size = (size_t)(descr[2] - '0');
    uint8_t *data = rcc_alloc(arena, 24, size);
    for (size_t i = 0; i < 24; i++) {
        uint64_t number = fortran ? i % 2 * 12 + i / 2 % 3 * 4 + i / 6 : i, bits = number;
        if (descr[1] == 'f' && size == 8)
            memcpy(&bits, &(double){(double)number}, size);
        else if (descr[1] == 'f')
            rcc_store_real(size == 2 ? RCC_F16 : RCC_F32, &bits, 0, (double)number);
        for (size_t byte = 0; byte < size; byte++)
            data[i * size + (descr[0] == '>' ? size - 1 - byte : byte)] = (uint8_t)(bits >> 8 * byte);
    }
    return (struct rcc_bytes){data, 24 * size};
}

static void npy_reads_in_every_version_and_order(void **state)
{
    static const char *const descrs[] = {"<f2", ">f2", "<f4", ">f4", "<f8", ">f8", "|i1", "|u1", "<i2",
                                         ">i2", ">u2", "<i4", ">i4", "<u4", "<i8", ">i8", ">u8"};
    struct rcc_ctx *ctx = *state;
    for (size_t form = 0; form < RCC_COUNT(descrs) * 6; form++) {
        const char *descr = descrs[form / 6];
        bool fortran = form % 2;
        const char *path = save_npy(ctx, (int)(form / 2 % 3) + 1, descr, fortran, "2, 3, 4",
                                    counting(&ctx->arena, descr, fortran));
        struct rcc_tensor tensor;
        assert_true(rcc_read_npy(ctx, RCC_NOWHERE, path, &tensor));
        assert_true(rcc_shape_equal(&tensor.shape, &(struct rcc_shape){3, {2, 3, 4}}));
        for (int i = 0; i < 24; i++)
            assert_true(rcc_load_real(tensor.dtype, tensor.data, i) == i);
    }
}

static void npy_keeps_every_type_that_it_writes(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *path = rcc_format(&ctx->arena, "%s/written.npy", test_temp_dir());
    for (enum rcc_dtype dtype = 0; dtype < RCC_DTYPE_COUNT; dtype++) {
        int64_t data[6];
        for (int i = 0; i < 6; i++)
            rcc_store_real(dtype, data, i, i - 2.5);
        struct rcc_tensor written = {dtype, {(int)dtype % 3, {2, 3}}, data}, read;
        assert_true(rcc_write_npy(ctx, path, &written));
        assert_true(rcc_read_npy(ctx, RCC_NOWHERE, path, &read));
        assert_int_equal(read.dtype, rcc_npy_dtype(dtype));
        assert_true(rcc_shape_equal(&read.shape, &written.shape));
        for (int i = 0; i < rcc_shape_elements(&read.shape); i++)
            assert_true(rcc_load_real(read.dtype, read.data, i) == rcc_load_real(dtype, data, i));
    }
}

static void bad_npy_files_are_refused(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_bytes data = counting(&ctx->arena, "|i1", false);
    assert_refused(ctx, save_npy(ctx, 4, "<f4", false, "2, 3", data), RCC_F32, "version 4");
    assert_refused(ctx, save_npy(ctx, 1, "<c8", false, "2, 3", data), RCC_F32, "'<c8'");
    assert_refused(ctx, save_npy(ctx, 1, "<f4", false, "-2, 3", data), RCC_F32, "damaged");
    assert_refused(ctx, save_npy(ctx, 1, "<f4", false, "3, 2", data), RCC_F32, "transpose(w)");
    assert_refused(ctx, save_npy(ctx, 1, "<f4", false, "4611686018427387904, 4", data), RCC_F32, "cut short");
    assert_refused(ctx, save_npy(ctx, 1, "<f4", false, "1,1,1,1,1,1,1,1,1", data), RCC_F32, "more than 8");
    assert_refused(ctx, save_npy(ctx, 1, "<i2", false, "2, 3", data), RCC_I8, "256");
    const char *path = save_npy(ctx, 2, "<f4", false, "2, 3", data);
    struct rcc_bytes whole;
    assert_true(rcc_read_file(ctx, RCC_NOWHERE, path, &whole));
    for (off_t size = (off_t)whole.size - 1; size >= 6; size--) {
        assert_int_equal(truncate(path, size), 0);
        assert_refused(ctx, path, RCC_F32, "cut short");
    }
}

/* The data is two spare bytes and then 1 to 6 as bf16. */
static const char *save_safetensors(struct rcc_ctx *ctx, const char *shape, const char *offsets,
                                    uint64_t excess)
{
    static const uint16_t data[] = {0, 0x3f80, 0x4000, 0x4040, 0x4080, 0x40a0, 0x40c0};
    const char *header = rcc_format(
        &ctx->arena, "{\"__metadata__\":{},\"w\":{\"dtype\":\"BF16\",\"shape\":[%s],\"data_offsets\":[%s]}} ",
        shape, offsets);
    return save(ctx, (struct rcc_bytes){(const uint8_t *)"", 0}, strlen(header) + excess, 8, header,
                (struct rcc_bytes){(const uint8_t *)data, sizeof data});
}

static void safetensors_are_found_by_key_and_converted(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_tensor_files files = {0};
    const char *path = save_safetensors(ctx, "2,3", "2,14", 0);
    const struct rcc_constant *w =
        rcc_load_weight(ctx, &files, RCC_NOWHERE, "w", path, "w", RCC_F16, &two_by_three);
    float values[6];
    assert_non_null(w);
    rcc_constant_read_floats(w, 0, 1, 6, values);
    assert_memory_equal(values, ((float[]){1, 2, 3, 4, 5, 6}), sizeof values);
    assert_null(rcc_load_weight(ctx, &files, RCC_NOWHERE, "w", path, "v", RCC_F16, &two_by_three));
    assert_non_null(strstr(test_printed_diagnostics(ctx, false), "it has 'w'"));
}

static void safetensors_with_lying_lengths_are_refused(void **state)
{
    static const char *const entries[][2] = {
        {"2,3", "4,16"},
        {"2,3", "0,14"},
        {"2,3", "14,2"},
        {"2,3", "-2,10"},
        {"2,3", "2"},
        {"-2,-3", "2,14"},
        {"2,3", "9223372036854775795,9223372036854775807"},
        {"4611686018427387904,4", "0,0"},
    };
    static const uint64_t excesses[] = {2, 15, UINT64_C(1) << 63, (uint64_t)-5};
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(entries); i++)
        assert_refused(ctx, save_safetensors(ctx, entries[i][0], entries[i][1], 0), RCC_F16, "damaged");
    for (size_t i = 0; i < RCC_COUNT(excesses); i++)
        assert_refused(ctx, save_safetensors(ctx, "2,3", "2,14", excesses[i]), RCC_F16, "damaged");
}

static void a_tensor_that_is_named_again_is_read_once(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_tensor_files files = {0};
    const char *path = save_npy(ctx, 1, "<f8", true, "2, 3", counting(&ctx->arena, "<f8", true));
    const struct rcc_constant *w =
        rcc_load_weight(ctx, &files, RCC_NOWHERE, "w", path, NULL, RCC_F16, &two_by_three);
    assert_non_null(w);
    assert_ptr_equal(rcc_load_weight(ctx, &files, RCC_NOWHERE, "v", path, NULL, RCC_F16, &two_by_three), w);
    assert_int_equal(
        rcc_load_weight(ctx, &files, RCC_NOWHERE, "v", path, NULL, RCC_F32, &two_by_three)->dtype, RCC_F32);
}

static void a_weight_that_vanishes_in_its_type_is_a_warning(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const struct {
        float values[6];
        enum rcc_dtype dtype;
        size_t warnings;
    } cases[] = {{{0, 1e-9F, -2e-9F}, RCC_F16, 1},
                 {{0, 1e-9F, -2e-9F}, RCC_BF16, 0},
                 {{1e-9F, 0, 0, 0, 0, 1e-7F}, RCC_F16, 0},
                 {{0, -0.0F}, RCC_F16, 0}};
    for (size_t i = 0; i < 2 * RCC_COUNT(cases); i++) {
        struct rcc_bytes data = {(const uint8_t *)cases[i / 2].values, sizeof cases->values};
        const char *path = save_npy(ctx, 1, "<f4", i % 2, "2, 3", data);
        ctx->diagnostics.count = 0;
        assert_non_null(rcc_load_weight(ctx, &(struct rcc_tensor_files){0}, RCC_NOWHERE, "w", path, NULL,
                                        cases[i / 2].dtype, &two_by_three));
        assert_int_equal(ctx->diagnostics.count, cases[i / 2].warnings);
        if (cases[i / 2].warnings)
            test_assert_reported(ctx, "2e-09, is too small for f16, so every value is 0");
    }
}

static void a_missing_file_is_one_error(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_tensor_files files = {0};
    const char *const paths[] = {"absent.safetensors", "absent.index.json", test_temp_dir()};
    for (size_t i = 0; i < 2 * RCC_COUNT(paths); i++)
        assert_null(rcc_load_weight(ctx, &files, RCC_NOWHERE, "w", paths[i / 2], i % 2 ? "a" : "b", RCC_F16,
                                    &two_by_three));
    assert_int_equal(ctx->error_count, RCC_COUNT(paths));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(npy_reads_in_every_version_and_order),
        TEST_WITH_CTX(npy_keeps_every_type_that_it_writes),
        TEST_WITH_CTX(bad_npy_files_are_refused),
        TEST_WITH_CTX(safetensors_are_found_by_key_and_converted),
        TEST_WITH_CTX(safetensors_with_lying_lengths_are_refused),
        TEST_WITH_CTX(a_tensor_that_is_named_again_is_read_once),
        TEST_WITH_CTX(a_weight_that_vanishes_in_its_type_is_a_warning),
        TEST_WITH_CTX(a_missing_file_is_one_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
