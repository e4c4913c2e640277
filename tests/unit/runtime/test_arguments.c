/* What the C API makes of a NULL, and of a byte that is no value of its type. */
#include <string.h>

#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

enum { COUNT = 19 };

static const int64_t dims[] = {1, COUNT};

static struct test_build build(struct rcc_ctx *ctx)
{
    return test_build_text(ctx,
                           "input q: i4[1, 19]\ninput b: bool[1, 19]\nweight w: i4[19, 1] = random(1, 7)\n"
                           "output product = q @ w\noutput same = cast(q, to=i8)\n"
                           "output flag = b\noutput number = cast(b, to=i8)\noutput opposite = not(b)\n",
                           RCC_DEFAULT_OPTIONS);
}

static regcc_instance *new_instance(struct rcc_ctx *ctx)
{
    struct test_build built = build(ctx);
    regcc_instance *instance = test_try_instance(ctx, test_strict_simulator(ctx, 1), &built);
    assert_non_null(instance);
    return instance;
}

static void assert_output(regcc_instance *instance, const char *name, regcc_dtype dtype, const int8_t *wanted)
{
    int8_t got[COUNT];
    assert_int_equal(regcc_get_output(instance, name, dtype, got, COUNT, NULL), REGCC_OK);
    assert_memory_equal(got, wanted, COUNT);
}

static void an_i4_out_of_range_is_refused(void **state)
{
    regcc_instance *instance = new_instance(*state);
    int8_t good[COUNT] = {-8, 7}, given[COUNT];
    regcc_input inputs[] = {{"q", REGCC_I4, 2, dims, given}, {"b", REGCC_BOOL, 2, dims, good}};
    regcc_error error;
    for (int value = INT8_MIN; value <= INT8_MAX; value++) {
        for (int at = 0; at < COUNT; at++) {
            memset(given, -1, COUNT);
            given[at] = (int8_t)value;
            regcc_status wanted = value < -8 || value > 7 ? REGCC_OUT_OF_RANGE : REGCC_OK;
            assert_int_equal(regcc_set_inputs(instance, inputs, 2, NULL), wanted);
            assert_int_equal(regcc_set_input(instance, "q", REGCC_I4, given, COUNT, NULL), wanted);
        }
    }
    assert_int_equal(regcc_set_input(instance, "q", REGCC_I4, good, COUNT, NULL), REGCC_OK);
    assert_int_equal(regcc_set_input(instance, "q", REGCC_I4, given, COUNT, NULL), REGCC_OUT_OF_RANGE);
    assert_int_equal(regcc_set_inputs(instance, inputs, 2, NULL), REGCC_OUT_OF_RANGE);
    assert_int_equal(regcc_run(instance, NULL), REGCC_OK);
    assert_output(instance, "same", REGCC_I8, good);

    void *mapped;
    assert_int_equal(regcc_map_input(instance, "q", REGCC_I4, COUNT, &mapped, NULL), REGCC_OK);
    ((int8_t *)mapped)[5] = 9;
    assert_int_equal(regcc_run(instance, &error), REGCC_OUT_OF_RANGE);
    assert_non_null(strstr(error.message, "element 5 of input 'q' is 9"));
    ((int8_t *)mapped)[5] = 0;
    assert_int_equal(regcc_run(instance, NULL), REGCC_OK);
}

static void a_bool_is_true_for_any_byte_but_zero(void **state)
{
    regcc_instance *instance = new_instance(*state);
    int8_t zeros[COUNT] = {0}, given[COUNT] = {1, 2, -1, INT8_MIN}, wanted[COUNT] = {1, 1, 1, 1};
    regcc_input inputs[] = {{"q", REGCC_I4, 2, dims, zeros}, {"b", REGCC_BOOL, 2, dims, given}};
    assert_int_equal(regcc_set_inputs(instance, inputs, 2, NULL), REGCC_OK);
    assert_int_equal(regcc_run(instance, NULL), REGCC_OK);
    assert_output(instance, "flag", REGCC_BOOL, wanted);
    assert_output(instance, "number", REGCC_I8, wanted);
    for (int i = 0; i < COUNT; i++)
        wanted[i] ^= 1;
    assert_output(instance, "opposite", REGCC_BOOL, wanted);
}

static void assert_names_null(regcc_status status, regcc_error *error)
{
    assert_int_equal(status, REGCC_BAD_ARGUMENT);
    assert_non_null(strstr(error->message, "is NULL"));
    error->message[0] = 0;
}

#define REFUSES(function, ...) assert_names_null(function(__VA_ARGS__, &error), &error)

static void devices_and_models_refuse_null(void **state)
{
    struct test_build built = build(*state);
    regcc_device *device = test_strict_simulator(*state, 1);
    regcc_model *model;
    regcc_instance *instance;
    regcc_error error = {0};
    size_t entry;
    REFUSES(regcc_device_open, NULL, NULL);
    REFUSES(regcc_device_open_simulator, NULL, NULL);
    REFUSES(regcc_model_load, NULL, "a.rcb", &model);
    REFUSES(regcc_model_load, device, NULL, &model);
    REFUSES(regcc_model_load, device, "a.rcb", NULL);
    REFUSES(regcc_model_load_memory, NULL, built.file.data, built.file.size, &model);
    REFUSES(regcc_model_load_memory, device, NULL, built.file.size, &model);
    REFUSES(regcc_model_load_memory, device, built.file.data, built.file.size, NULL);
    assert_int_equal(regcc_model_load_memory(device, built.file.data, built.file.size, &model, NULL),
                     REGCC_OK);
    REFUSES(regcc_instance_create, NULL, NULL, &instance);
    REFUSES(regcc_instance_create, model, NULL, NULL);
    regcc_input_shape shapes[] = {{"q", 2, dims}, {NULL, 2, dims}, {"q", 2, NULL}};
    REFUSES(regcc_model_find_entry, NULL, shapes, 1, &entry);
    REFUSES(regcc_model_find_entry, model, NULL, 1, &entry);
    REFUSES(regcc_model_find_entry, model, shapes, 1, NULL);
    REFUSES(regcc_model_find_entry, model, &shapes[1], 1, &entry);
    REFUSES(regcc_model_find_entry, model, &shapes[2], 1, &entry);
    assert_int_equal(regcc_model_sizes(model, "q", 0, NULL, 0), 1);
    assert_int_equal(regcc_model_sizes(model, "q", 0, NULL, 1), 0);
    assert_int_equal(regcc_model_sizes(model, NULL, 0, NULL, 0), 0);
    assert_int_equal(regcc_model_sizes(NULL, "q", 0, NULL, 0), 0);
    assert_int_equal(regcc_device_driver(NULL), REGCC_DRIVER_AUTO);
    assert_int_equal(regcc_model_entry_count(NULL), 0);
    assert_null(regcc_model_entry(NULL, 0));
    assert_null(regcc_model_input(NULL, 0, 0));
    assert_null(regcc_model_output(NULL, 0, 0));
    regcc_model_destroy(model);
}

static void instances_refuse_null(void **state)
{
    regcc_instance *instance = new_instance(*state);
    regcc_error error = {0};
    int8_t data[COUNT] = {0};
    void *in;
    const void *out;
    regcc_input inputs[] = {
        {NULL, REGCC_I4, 2, dims, data}, {"q", REGCC_I4, 2, NULL, data}, {"q", REGCC_I4, 2, dims, NULL}};
    for (int missing = 0; missing < 3; missing++) {
        regcc_instance *given = missing == 0 ? NULL : instance;
        const char *input = missing == 1 ? NULL : "q", *output = missing == 1 ? NULL : "same";
        REFUSES(regcc_set_input, given, input, REGCC_I4, missing == 2 ? NULL : data, COUNT);
        REFUSES(regcc_map_input, given, input, REGCC_I4, COUNT, missing == 2 ? NULL : &in);
        REFUSES(regcc_get_output, given, output, REGCC_I8, missing == 2 ? NULL : data, COUNT);
        REFUSES(regcc_map_output, given, output, REGCC_I8, COUNT, missing == 2 ? NULL : &out);
        REFUSES(regcc_set_inputs, instance, &inputs[missing], 1);
    }
    REFUSES(regcc_set_inputs, NULL, NULL, 0);
    REFUSES(regcc_set_inputs, instance, NULL, 1);
    REFUSES(regcc_select_entry, NULL, 0);
    REFUSES(regcc_run, NULL);
    REFUSES(regcc_reset_state, NULL);
    assert_int_equal(regcc_instance_entry(NULL), 0);
    assert_null(regcc_instance_output(NULL, 0));
    assert_null(regcc_simulator_last_run(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(an_i4_out_of_range_is_refused),
        TEST_WITH_CTX(a_bool_is_true_for_any_byte_but_zero),
        TEST_WITH_CTX(devices_and_models_refuse_null),
        TEST_WITH_CTX(instances_refuse_null),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
