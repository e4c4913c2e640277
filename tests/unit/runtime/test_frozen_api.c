/* What a program built against the first release has compiled into it, and what its bundles store. Lines may
 * be added here, but none may change. */
#include <string.h>

#include "ir/base/numbers.h"
#include "ir/host/step.h"
#include "regcc/simulator.h"
#include "tests/support/support.h"

static void assert_counts_from_zero(const int *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(values[i], i);
}

static void enums_keep_their_numbers(void **state)
{
    (void)state;
    const int statuses[] = {REGCC_OK,           REGCC_BAD_ARGUMENT,  REGCC_NOT_READY,
                            REGCC_NO_MEMORY,    REGCC_BAD_FILE,      REGCC_BAD_BUNDLE,
                            REGCC_WRONG_TARGET, REGCC_NO_DEVICE,     REGCC_DEVICE_FAILED,
                            REGCC_BAD_DATA,     REGCC_NO_PERMISSION, REGCC_WRONG_SOC,
                            REGCC_OUT_OF_RANGE};
    const int dtypes[] = {REGCC_F16, REGCC_F32, REGCC_BF16, REGCC_I4,   REGCC_I8,
                          REGCC_I16, REGCC_I32, REGCC_I64,  REGCC_BOOL, REGCC_U8};
    const int drivers[] = {REGCC_DRIVER_AUTO, REGCC_DRIVER_RKNPU, REGCC_DRIVER_ROCKET,
                           REGCC_DRIVER_SIMULATOR};
    assert_counts_from_zero(statuses, RCC_COUNT(statuses));
    assert_counts_from_zero(dtypes, RCC_COUNT(dtypes));
    assert_counts_from_zero(drivers, RCC_COUNT(drivers));
}

#define FIELD(type, field, offset, size)             \
    assert_int_equal(offsetof(type, field), offset); \
    assert_int_equal(sizeof((type *)0)->field, size)

static void fields_keep_their_places(void **state)
{
    (void)state;
    FIELD(regcc_device_options, driver, 8, 4);
    FIELD(regcc_device_options, reset, 12, 4);
    FIELD(regcc_instance_options, host_threads, 8, 4);
    FIELD(regcc_instance_options, warm_up, 12, 4);
    FIELD(regcc_instance_options, no_ping_pong, 16, 8);
    FIELD(regcc_instance_options, core, 24, 8);
    FIELD(regcc_simulator_options, threads, 8, 4);
    FIELD(regcc_simulator_options, poison_scratch, 12, 1);
    FIELD(regcc_simulator_options, separate_memory, 13, 1);
    FIELD(regcc_simulator_options, shuffle_seed, 16, 8);
    FIELD(regcc_entry_info, input_count, 8, 8);
    FIELD(regcc_entry_info, output_count, 16, 8);
    FIELD(regcc_tensor_info, dtype, 8, 4);
    FIELD(regcc_tensor_info, rank, 16, 8);
    FIELD(regcc_tensor_info, dims, 24, 8);
    FIELD(regcc_tensor_info, bytes, 32, 8);
    FIELD(regcc_input_shape, rank, 8, 8);
    FIELD(regcc_input_shape, dims, 16, 8);
    FIELD(regcc_input, dtype, 8, 4);
    FIELD(regcc_input, rank, 16, 8);
    FIELD(regcc_input, dims, 24, 8);
    FIELD(regcc_input, data, 32, 8);
    FIELD(regcc_simulator_counters, tasks, 8, 8);
    FIELD(regcc_simulator_counters, macs, 16, 8);
    FIELD(regcc_simulator_counters, read_bytes, 24, 8);
    FIELD(regcc_simulator_counters, written_bytes, 32, 8);
}

static void structs_that_callers_allocate_without_a_size_never_grow(void **state)
{
    (void)state;
    assert_int_equal(sizeof(regcc_error), 512);
    assert_int_equal(sizeof(regcc_input_shape), 24);
    assert_int_equal(sizeof(regcc_input), 40);
}

static void opcodes_keep_their_numbers(void **state)
{
    (void)state;
    char names[] = "load store load_at store_at constant position cast add sub mul div max min pow neg abs "
                   "equal less less_equal select round floor sqrt exp log sigmoid tanh erf softplus softmax "
                   "rmsnorm layernorm row_sum row_max mod sin cos binade guard erfc word bits "
                   "top_places suppress scatter bounded";
    char *rest = names;
    for (int opcode = 0; rest; opcode++) {
        assert_true(opcode < RCC_OPCODE_COUNT);
        assert_string_equal(rcc_opcodes[opcode].name, strsep(&rest, " "));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(enums_keep_their_numbers),
        cmocka_unit_test(opcodes_keep_their_numbers),
        cmocka_unit_test(fields_keep_their_places),
        cmocka_unit_test(structs_that_callers_allocate_without_a_size_never_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
