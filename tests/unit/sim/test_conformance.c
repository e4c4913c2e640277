/* Every device gives the simulator's bytes. With the argument "driver" this tests the driver. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

#include "ir/base/numbers.h"
#include "regcc/compiler.h"
#include "runtime/model.h"
#include "tests/support/chosen_device.h"
#include "tests/support/shift_bundle.h"
#include "tests/support/support.h"

enum feature {
    REUSE = 1,
    K_SLICES = 2,
    HOST_STEPS = 4,
    CROSSES_CORES = 8,
    STRIDES = 16,
    ENTRIES = 32,
    INT8 = 64
};

static const struct graph {
    unsigned features; /* that its bundle must have */
    const char *dim, *text;
} graphs[] = {
    {REUSE, NULL,
     "input x: f16[3200, 64]\n"
     "weight w: f16[64, 32] = random(1, 0.2)\n"
     "output y = x @ w\n"},
    {K_SLICES, NULL,
     "input x: f16[12, 9000]\n"
     "weight w: f16[9000, 48] = random(2, 0.02)\n"
     "output y = x @ w\n"},
    {HOST_STEPS | CROSSES_CORES | ENTRIES, "M=1,16,33",
     "dim M = 1\n"
     "input x: f16[M, 256]\n"
     "weight a: f16[256, 768] = random(3, 0.1)\n"
     "weight b: f16[768, 384] = random(4, 0.1)\n"
     "output h = (x @ a) @ b\n"
     "output p = softmax(h, axis=-1)\n"},
    {INT8 | ENTRIES, "M=1,9",
     "dim M = 1\n"
     "input x: i8[M, 512]\n"
     "weight w: i8[512, 480] = random(5, 100)\n"
     "output y = x @ w\n"},
    {HOST_STEPS, NULL,
     "input q: f16[2, 24, 40]\n"
     "input k: f16[2, 24, 40]\n"
     "input v: f16[2, 24, 40]\n"
     "output y = softmax(q @ transpose(k, perm=[0, 2, 1]), axis=-1) @ v\n"},
};

static regcc_device *tested;
static regcc_error error;

static void assert_ok(regcc_status status)
{
    if (status)
        fail_msg("%s", error.message);
}

static const char *compile(struct rcc_ctx *ctx, const struct graph *graph)
{
    const char *source = rcc_format(&ctx->arena, "%s/graph.rcg", test_temp_dir());
    const char *path = rcc_format(&ctx->arena, "%s/graph.rcb", test_temp_dir());
    FILE *file = fopen(source, "w");
    assert_true(file && fputs(graph->text, file) >= 0 && fclose(file) == 0);
    regcc_compiler *compiler = regcc_compiler_create();
    if ((graph->dim && !regcc_compiler_set(compiler, "dim", graph->dim)) ||
        !regcc_compile_file(compiler, source, path))
        fail_msg("%s", regcc_compiler_diagnostics(compiler));
    regcc_compiler_destroy(compiler);
    return path;
}

static unsigned features_of(const struct rcc_bundle *bundle)
{
    unsigned features = (bundle->steps.count ? HOST_STEPS : 0) | (bundle->entries.count > 1 ? ENTRIES : 0);
    for (size_t i = 0; i < bundle->tasks.count; i++) {
        features |= bundle->tasks.items[i].flags & RCC_TASK_NEEDS_PREVIOUS ? REUSE : 0;
        features |= bundle->task_notes.items[i].first_k ? K_SLICES : 0;
        features |= bundle->task_notes.items[i].in_dtype == RCC_I8 ? INT8 : 0;
    }
    for (size_t i = 0; i < bundle->transfers.count; i++) {
        const struct rcc_transfer *transfer = &bundle->transfers.items[i];
        features |= transfer->from != RCC_HOST && transfer->to & RCC_TO_CORES ? CROSSES_CORES : 0;
        features |= transfer->region.count > 1 ? STRIDES : 0;
    }
    return features;
}

/* The same bundle on the tested device and on the simulator. */
enum { TESTED, EXPECTED, SIDES };

struct pair {
    struct rcc_ctx ctx;
    regcc_model *models[SIDES];
    regcc_instance *instances[SIDES];
};

static void open_pair(struct pair *pair, const char *path, bool warm_up)
{
    regcc_device *devices[SIDES] = {tested, test_strict_simulator(&pair->ctx, 1)};
    for (int side = 0; side < SIDES; side++) {
        regcc_instance_options options = {.size = sizeof options, .warm_up = warm_up && side == TESTED};
        assert_ok(regcc_model_load(devices[side], path, &pair->models[side], &error));
        assert_ok(regcc_instance_create(pair->models[side], &options, &pair->instances[side], &error));
    }
}

static void close_pair(struct pair *pair)
{
    for (int side = 0; side < SIDES; side++) {
        regcc_instance_destroy(pair->instances[side]);
        regcc_model_destroy(pair->models[side]);
    }
    rcc_arena_free(&pair->ctx.arena);
}

/* Integers are never 0, since one input is a divisor. */
static void fill(const regcc_tensor_info *input, uint64_t seed, void *data)
{
    enum rcc_dtype dtype = (enum rcc_dtype)input->dtype;
    for (size_t i = 0; i < input->bytes / (size_t)rcc_dtypes[dtype].size; i++) {
        double value = (double)(rcc_random_at(seed, i) % 128) * 2 - 127;
        rcc_store_real(dtype, data, (int64_t)i, rcc_dtypes[dtype].is_float ? value / 128 : value);
    }
}

static void map_inputs(struct pair *pair, size_t entry, uint64_t seed)
{
    const regcc_tensor_info *input;
    for (int side = 0; side < SIDES; side++)
        assert_ok(regcc_select_entry(pair->instances[side], entry, &error));
    for (size_t i = 0; (input = regcc_model_input(pair->models[TESTED], entry, i)); i++) {
        void *data;
        assert_ok(
            regcc_map_input(pair->instances[TESTED], input->name, input->dtype, input->bytes, &data, &error));
        fill(input, rcc_random_at(seed, i), data);
        assert_ok(regcc_set_input(pair->instances[EXPECTED], input->name, input->dtype, data, input->bytes,
                                  &error));
    }
}

static void run_and_compare(struct pair *pair, size_t entry)
{
    const regcc_tensor_info *output;
    for (int side = 0; side < SIDES; side++)
        assert_ok(regcc_run(pair->instances[side], &error));
    for (size_t i = 0; (output = regcc_model_output(pair->models[TESTED], entry, i)); i++) {
        const void *data[SIDES];
        for (int side = 0; side < SIDES; side++)
            assert_ok(regcc_map_output(pair->instances[side], output->name, output->dtype, output->bytes,
                                       &data[side], &error));
        assert_true(memcmp(data[TESTED], data[EXPECTED], output->bytes) == 0);
    }
}

/* Each entry point in turn and back, with new inputs, then again with the same, and with inputs left unused.
 */
static void exercise(struct pair *pair)
{
    size_t entries = regcc_model_entry_count(pair->models[TESTED]);
    for (size_t run = 0; run < 2 * entries; run++) {
        size_t entry = run < entries ? run : 2 * entries - 1 - run;
        map_inputs(pair, entries - 1, 100 + run);
        map_inputs(pair, entry, run);
        run_and_compare(pair, entry);
        if (run == 0)
            run_and_compare(pair, entry);
    }
}

static void compiled_graphs_give_the_same_bytes(void **state)
{
    (void)state;
    unsigned all = 0;
    for (size_t i = 0; i < RCC_COUNT(graphs); i++) {
        struct pair pair = {0};
        open_pair(&pair, compile(&pair.ctx, &graphs[i]), false);
        unsigned features = features_of(pair.models[TESTED]->bundle);
        assert_int_equal(features & graphs[i].features, graphs[i].features);
        all |= features;
        exercise(&pair);
        close_pair(&pair);
    }
    assert_true(all & STRIDES);
}

static void exercise_shift(int repeats, void (*edit)(struct rcc_bundle *bundle), bool warm_up)
{
    struct pair pair = {0};
    open_pair(&pair, shift_bundle_write(&pair.ctx, shift_schedule(&pair.ctx, repeats), "shift.rcb", edit),
              warm_up);
    assert_int_equal(regcc_run(pair.instances[TESTED], NULL), REGCC_NOT_READY);
    exercise(&pair);
    close_pair(&pair);
}

static void state_and_prepared_weights_work(void **state)
{
    (void)state;
    exercise_shift(0, NULL, false);
}

static void a_warm_up_leaves_no_trace(void **state)
{
    (void)state;
    exercise_shift(0, NULL, true);
}

static void a_job_past_both_drivers_limits_is_cut(void **state)
{
    (void)state;
    exercise_shift(RCC_MAX_CHAIN_TASKS + 5, NULL, false);
}

static atomic_int signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static void signals_change_nothing(void **state)
{
    (void)state;
    struct pair pair = {0};
    open_pair(&pair, compile(&pair.ctx, &graphs[2]), false);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{.tv_usec = 500}, {.tv_usec = 500}}, NULL);
    while (signals < 100)
        exercise(&pair);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    close_pair(&pair);
}

int main(int argc, char **argv)
{
    tested = test_open_chosen_device(argc, argv);
    if (!tested)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiled_graphs_give_the_same_bytes),
        cmocka_unit_test(state_and_prepared_weights_work),
        cmocka_unit_test(a_warm_up_leaves_no_trace),
        cmocka_unit_test(a_job_past_both_drivers_limits_is_cut),
        cmocka_unit_test(signals_change_nothing),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    regcc_device_close(tested);
    return failures;
}
