/* `regcc run --record` on a hand-built bundle, whose cases are known in advance. */
#include <getopt.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler/cli/cases/record.h"
#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/device.h"
#include "ir/base/file.h"
#include "ir/base/fp16.h"
#include "tests/support/shift_bundle.h"
#include "tests/support/support.h"

enum { ROWS = 4, CELLS = ROWS * SHIFT_COLS };

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct rcc_ctx));
    return 0;
}

static int tear_down(void **state)
{
    rcc_arena_free(&((struct rcc_ctx *)*state)->arena);
    free(*state);
    return 0;
}

static void record(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, const uint16_t *x)
{
    regcc_simulator_options options = {sizeof options, .poison_scratch = true, .separate_memory = true};
    regcc_device *device = rcc_cli_open_device(ctx, REGCC_DRIVER_SIMULATOR, &options);
    regcc_model *model =
        rcc_cli_load_whole_model(ctx, device, shift_bundle_write(ctx, schedule, "shift.rcb", NULL));
    assert_non_null(model);
    regcc_instance *instance = rcc_cli_create_instance(ctx, model);
    assert_int_equal(regcc_set_input(instance, "x", REGCC_F16, x, CELLS * sizeof *x, NULL), REGCC_OK);
    assert_int_equal(regcc_set_input(instance, "divisor", REGCC_I32, &(int32_t){1}, 4, NULL), REGCC_OK);
    assert_true(rcc_record_run(ctx, instance, test_temp_dir()));
}

static char *in_case(struct rcc_ctx *ctx, int index, const char *file)
{
    return rcc_format(&ctx->arena, "%s/case-%04d/%s", test_temp_dir(), index, file);
}

static int replay(struct rcc_ctx *ctx, int index)
{
    char *argv[] = {"replay", in_case(ctx, index, "case.json"), NULL};
    optind = 0;
    return rcc_cli_replay(ctx, 2, argv);
}

static json_int_t number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void cases_end_at_host_steps_and_replay(void **state)
{
    struct rcc_ctx *ctx = *state;
    uint16_t x[CELLS];
    shift_fill_input(x, ROWS, 1);
    x[0] = rcc_f32_to_f16(2000);
    record(ctx, shift_schedule(ctx, 0), x);
    assert_int_equal(replay(ctx, 0), RCC_EXIT_OK);
    assert_int_equal(replay(ctx, 1), RCC_EXIT_OK);
    assert_int_not_equal(access(in_case(ctx, 2, "case.json"), F_OK), 0);

    json_t *second = json_load_file(in_case(ctx, 1, "case.json"), 0, NULL);
    const json_t *submits = json_object_get(second, "submits"), *expect = json_object_get(second, "expect");
    assert_int_equal(json_array_size(submits), 3);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(number(json_array_get(submits, i), "stage"), i < 2 ? 1 : 2);
        assert_int_equal(number(json_array_get(submits, i), "core_mask"), 1 << i);
        assert_int_equal(number(json_array_get(submits, i), "flags"), 5);
    }
    assert_memory_equal(text(json_array_get(json_object_get(second, "buffers"), 1), "file"), "../weights",
                        10);

    /* "early" is wholly overwritten by "late", of which 3 rows by 20 columns are not padding. */
    static const char *const nodes[] = {"y0", "y1", "late", "y2"};
    assert_int_equal(json_array_size(expect), 4);
    for (size_t i = 0; i < 4; i++)
        assert_string_equal(text(json_array_get(expect, i), "node"), nodes[i]);
    struct rcc_bytes mask;
    assert_true(
        rcc_read_file(ctx, RCC_NOWHERE, in_case(ctx, 1, text(json_array_get(expect, 2), "mask")), &mask));
    assert_int_equal(mask.size, 2 * SHIFT_COLS + 20);
    for (size_t i = 0; i < mask.size; i++)
        assert_int_equal(mask.data[i], i % SHIFT_COLS < 20);
    test_assert_near(json_real_value(json_object_get(json_array_get(expect, 3), "atol")), 8, 1e-6);
    test_assert_near(json_real_value(json_object_get(json_array_get(expect, 3), "rtol")), 2e-3, 1e-9);
    json_decref(second);

    assert_int_equal(truncate(in_case(ctx, 1, "scratch3.bin"), 16), 0);
    assert_int_equal(replay(ctx, 1), RCC_EXIT_FAILED);
}

static void nan_is_masked_with_a_warning(void **state)
{
    struct rcc_ctx *ctx = *state;
    uint16_t x[CELLS];
    shift_fill_input(x, ROWS, 2);
    x[SHIFT_COLS] = rcc_f32_to_f16(NAN);
    record(ctx, shift_schedule(ctx, 0), x);
    assert_non_null(strstr(ctx->diagnostics.items[0].message, "node 'h' gave 96 NaN"));
    assert_int_equal(replay(ctx, 0), RCC_EXIT_OK);
    assert_int_equal(replay(ctx, 1), RCC_EXIT_OK);
}

static void shorter_recording_leaves_no_old_case(void **state)
{
    struct rcc_ctx *ctx = *state;
    uint16_t x[CELLS];
    shift_fill_input(x, ROWS, 3);
    struct rcc_schedule *schedule = shift_schedule(ctx, 0);
    record(ctx, schedule, x);
    schedule->entries.items[0].stages.items[0].steps.count = 0;
    record(ctx, schedule, x);
    assert_int_equal(replay(ctx, 0), RCC_EXIT_OK);
    assert_int_not_equal(access(in_case(ctx, 1, "case.json"), F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(cases_end_at_host_steps_and_replay, set_up, tear_down),
        cmocka_unit_test_setup_teardown(nan_is_masked_with_a_warning, set_up, tear_down),
        cmocka_unit_test_setup_teardown(shorter_recording_leaves_no_old_case, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
