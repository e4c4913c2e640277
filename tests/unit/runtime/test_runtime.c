/* The public runtime API, on the simulator. */
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "ir/base/file.h"
#include "ir/base/numbers.h"
#include "regcc/simulator.h"
#include "runtime/instance.h"
#include "tests/support/shift_bundle.h"
#include "tests/support/support.h"

enum { MAX_CELLS = 8 * SHIFT_COLS };

struct fixture {
    struct rcc_ctx ctx;
    const char *path;
    regcc_simulator_options options;
    regcc_device *device;
    regcc_model *model;
    regcc_instance *instance;
    regcc_error error;
};

static void assert_ok(const struct fixture *f, regcc_status status)
{
    if (status)
        fail_msg("%s", f->error.message);
}

static void assert_says(const struct fixture *f, const char *text)
{
    if (!strstr(f->error.message, text))
        fail_msg("'%s' is not in: %s", text, f->error.message);
}

static void assert_refused(const struct fixture *f, regcc_status got, regcc_status wanted, const char *text)
{
    assert_says(f, text);
    assert_int_equal(got, wanted);
}

static void unload(struct fixture *f)
{
    regcc_instance_destroy(f->instance);
    regcc_model_destroy(f->model);
    regcc_device_close(f->device);
    f->instance = NULL;
    f->model = NULL;
    f->device = NULL;
}

static void load(struct fixture *f, const struct rcc_schedule *schedule, void (*edit)(struct rcc_bundle *))
{
    unload(f);
    f->path = shift_bundle_write(&f->ctx, schedule, "shift.rcb", edit);
    assert_ok(f, regcc_device_open_simulator(&f->options, &f->device, &f->error));
    assert_ok(f, regcc_model_load(f->device, f->path, &f->model, &f->error));
    assert_ok(f, regcc_instance_create(f->model, NULL, &f->instance, &f->error));
}

static int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    f->options = (regcc_simulator_options){sizeof f->options, 1, .poison_scratch = true,
                                           .separate_memory = true, .shuffle_seed = 7};
    load(f, shift_schedule(&f->ctx, 0), NULL);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    unload(f);
    rcc_arena_free(&f->ctx.arena);
    free(f);
    return 0;
}

static regcc_status run_with(regcc_instance *instance, const uint16_t *x, int rows, int32_t divisor,
                             regcc_error *error)
{
    regcc_status status =
        regcc_set_input(instance, "x", REGCC_F16, x, sizeof *x * (size_t)rows * SHIFT_COLS, error);
    if (!status)
        status = regcc_set_input(instance, "divisor", REGCC_I32, &divisor, sizeof divisor, error);
    return status ? status : regcc_run(instance, error);
}

/* The total, or -1 if the run fails or `y` is wrong. It asserts nothing, so that threads may call it. */
static int32_t checked_run(regcc_instance *instance, int rows, int seed, int32_t divisor)
{
    uint16_t x[MAX_CELLS], y[3 * MAX_CELLS];
    int32_t total;
    shift_fill_input(x, rows, seed);
    bool failed =
        run_with(instance, x, rows, divisor, NULL) ||
        regcc_get_output(instance, "y", REGCC_F16, y, sizeof *y * 3 * (size_t)rows * SHIFT_COLS, NULL) ||
        regcc_get_output(instance, "total", REGCC_I32, &total, sizeof total, NULL);
    return failed || !shift_output_is_right(x, y, rows) ? -1 : total;
}

static void runs_and_counts(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(regcc_device_driver(f->device), REGCC_DRIVER_SIMULATOR);
    for (int run = 1; run <= 20; run++)
        assert_int_equal(checked_run(f->instance, 4, run, 12), run);
    const regcc_simulator_counters *counters = regcc_simulator_last_run(f->instance);
    assert_int_equal(counters->submits, SHIFT_JOBS);
    assert_int_equal(counters->tasks, SHIFT_TASKS);
    assert_int_equal(counters->macs, SHIFT_TASKS * 4 * SHIFT_COLS * SHIFT_COLS);
    assert_int_equal(counters->written_bytes, SHIFT_TASKS * 4 * SHIFT_COLS * 2);
}

static void lists_and_picks_entries(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(regcc_model_entry_count(f->model), 2);
    assert_string_equal(regcc_model_entry(f->model, 1)->name, "m8");
    const regcc_tensor_info *y = regcc_model_output(f->model, 1, 0);
    assert_string_equal(y->name, "y");
    assert_true(y->dtype == REGCC_F16 && y->rank == 3 && y->dims[1] == 8 && y->bytes == 1536);
    assert_null(regcc_model_entry(f->model, 2));
    assert_null(regcc_model_input(f->model, 0, 2));
    assert_null(regcc_model_output(f->model, 2, 0));

    size_t entry;
    int64_t dims[] = {8, SHIFT_COLS};
    regcc_input_shape shape = {"x", 2, dims};
    assert_ok(f, regcc_model_find_entry(f->model, &shape, 1, &entry, &f->error));
    assert_int_equal(entry, 1);
    dims[0] = 5;
    assert_refused(f, regcc_model_find_entry(f->model, &shape, 1, &entry, &f->error), REGCC_BAD_ARGUMENT,
                   "x[4, 32] divisor[1], or x[8, 32]");
    assert_refused(f, regcc_select_entry(f->instance, 2, &f->error), REGCC_BAD_ARGUMENT, "from 0 to 1");
}

static void state_outlives_entries_until_reset(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(checked_run(f->instance, 4, 1, 3), 4);
    assert_ok(f, regcc_select_entry(f->instance, 1, &f->error));
    assert_int_equal(checked_run(f->instance, 8, 2, 2), 10);
    assert_ok(f, regcc_select_entry(f->instance, 0, &f->error));
    assert_refused(f, regcc_run(f->instance, &f->error), REGCC_NOT_READY, "input 'x'");
    assert_ok(f, regcc_reset_state(f->instance, &f->error));
    assert_int_equal(checked_run(f->instance, 4, 3, 6), 2);
}

static void refuses_wrong_tensors(void **state)
{
    struct fixture *f = *state;
    uint16_t x[MAX_CELLS] = {0};
    regcc_error *error = &f->error;
    assert_refused(f, regcc_set_input(f->instance, "x", REGCC_F16, x, 254, error), REGCC_BAD_ARGUMENT,
                   "x[4, 32] is 256 bytes of f16, not 254");
    assert_refused(f, regcc_set_input(f->instance, "x", REGCC_BF16, x, 256, error), REGCC_BAD_ARGUMENT,
                   "of bf16");
    assert_refused(f, regcc_set_input(f->instance, "y", REGCC_F16, x, 256, error), REGCC_BAD_ARGUMENT,
                   "no input 'y'");
    assert_refused(f, regcc_run(f->instance, error), REGCC_NOT_READY, "input 'x'");
    assert_ok(f, regcc_set_input(f->instance, "x", REGCC_F16, x, 256, error));
    assert_refused(f, regcc_run(f->instance, error), REGCC_NOT_READY, "input 'divisor'");
    assert_int_equal(regcc_simulator_last_run(f->instance)->submits, 0);
    assert_refused(f, regcc_get_output(f->instance, "total", REGCC_I32, x, 4, error), REGCC_NOT_READY,
                   "'total'");
    assert_ok(f, run_with(f->instance, x, 4, 1, error));
    assert_refused(f, regcc_get_output(f->instance, "total", REGCC_F32, x, 4, error), REGCC_BAD_ARGUMENT,
                   "of f32");
}

static void mapped_tensors_serve_many_runs(void **state)
{
    struct fixture *f = *state;
    void *x;
    const void *y;
    assert_int_equal(checked_run(f->instance, 4, 1, 1), 12);
    assert_ok(f, regcc_map_input(f->instance, "x", REGCC_F16, 256, &x, &f->error));
    assert_ok(f, regcc_map_output(f->instance, "y", REGCC_F16, 768, &y, &f->error));
    for (int seed = 2; seed < 5; seed++) {
        shift_fill_input(x, 4, seed);
        assert_ok(f, regcc_run(f->instance, &f->error));
        assert_true(shift_output_is_right(x, y, 4));
    }
}

static void failed_run_gives_no_output(void **state)
{
    struct fixture *f = *state;
    uint16_t x[MAX_CELLS] = {0};
    const void *y;
    assert_int_equal(checked_run(f->instance, 4, 1, 1), 12);
    assert_refused(f, run_with(f->instance, x, 4, 0, &f->error), REGCC_BAD_DATA, "node 'share' divided");
    assert_int_equal(regcc_map_output(f->instance, "y", REGCC_F16, 768, &y, NULL), REGCC_NOT_READY);
    assert_null(y);
    assert_refused(f, run_with(f->instance, x, 4, 1, &f->error), REGCC_NOT_READY, "regcc_reset_state");
    assert_ok(f, regcc_reset_state(f->instance, &f->error));
    assert_int_equal(checked_run(f->instance, 4, 1, 1), 12);
}

static void write_past_buffer(struct rcc_bundle *bundle)
{
    struct rcc_span relocations = bundle->tasks.items[4].relocations;
    for (uint32_t i = 0; i < relocations.count; i++) {
        struct rcc_relocation *relocation = &bundle->relocations.items[relocations.first + i];
        if (relocation->access == RCC_WRITES) {
            relocation->extent = RCC_ATOM_BYTES;
            relocation->offset = (uint32_t)bundle->buffers.items[relocation->buffer].size - RCC_ATOM_BYTES;
        }
    }
}

static void stop_names_task_node_and_register(void **state)
{
    struct fixture *f = *state;
    uint16_t x[MAX_CELLS] = {0};
    load(f, shift_schedule(&f->ctx, 0), write_past_buffer);
    assert_refused(f, run_with(f->instance, x, 4, 1, &f->error), REGCC_DEVICE_FAILED,
                   "task 4 of node 'y0' failed on core 0");
    assert_says(f, "DPU_DST_BASE_ADDR");
    assert_says(f, "unmapped");
}

static void forbid_chaining(struct rcc_bundle *bundle)
{
    bundle->tasks.items[4].flags &= ~RCC_TASK_MAY_CHAIN;
}

static void chains_are_split_where_they_must_be(void **state)
{
    struct fixture *f = *state;
    const struct {
        void (*edit)(struct rcc_bundle *);
        int repeats, more_submits;
    } cases[] = {{NULL, 4094, 0}, {NULL, 4095, 1}, {forbid_chaining, 0, 1}};
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        load(f, shift_schedule(&f->ctx, cases[i].repeats), cases[i].edit);
        assert_int_equal(checked_run(f->instance, 4, 1, 1), 12);
        assert_int_equal(regcc_simulator_last_run(f->instance)->submits, SHIFT_JOBS + cases[i].more_submits);
        assert_int_equal(regcc_simulator_last_run(f->instance)->tasks, SHIFT_TASKS + cases[i].repeats);
    }
}

static void long_chain_is_not_split_inside_reuse(void **state)
{
    struct fixture *f = *state;
    struct rcc_schedule *schedule = shift_schedule(&f->ctx, 4095);
    struct rcc_task *tasks = schedule->entries.items[0].stages.items[1].jobs.items[1].tasks.items;
    tasks[4094].weight_reuse = tasks[4095].weight_reuse = true;
    load(f, schedule, NULL);
    assert_int_equal(checked_run(f->instance, 4, 1, 1), 12);
    assert_int_equal(f->model->commands.chains[4].task_count, 4093);
}

static uint32_t locate_at_zero(const void *context, uint32_t core, const struct rcc_relocation *relocation)
{
    (void)context;
    (void)core;
    return relocation->offset;
}

static void only_the_linked_form_has_links(void **state)
{
    struct fixture *f = *state;
    struct rcc_addresses addresses = {locate_at_zero, NULL, {0xffff0000}};
    for (int linked = 0; linked <= 1; linked++) {
        struct rcc_commands commands;
        assert_ok(f, rcc_place_commands(f->model->bundle, linked, &commands, &f->error));
        const struct rcc_chain *chain = &commands.chains[3];
        assert_int_equal(chain->task_count, 2);
        uint64_t *words = rcc_alloc(&f->ctx.arena, rcc_chain_end(chain), 1);
        rcc_write_chain(f->model->bundle, chain, &addresses, words);
        uint64_t link = UINT64_C(0x0101ffff00000010) + ((uint64_t)chain->tasks[1].offset << 16);
        assert_int_equal(words[chain->tasks[0].words - RCC_TRAILER_WORDS], linked ? link : 0);
        rcc_commands_free(&commands);
    }
}

static int right_runs_of_twenty(struct fixture *f)
{
    int right = 0;
    for (int run = 0; run < 20; run++)
        right += checked_run(f->instance, 4, run, 1) >= 0;
    return right;
}

static void forget_transfers(struct rcc_bundle *bundle)
{
    bundle->stages.items[1].transfers.count = 0;
}

static void test_options_expose_bad_schedules(void **state)
{
    struct fixture *f = *state;
    load(f, shift_schedule(&f->ctx, 0), forget_transfers);
    assert_int_equal(right_runs_of_twenty(f), 0);

    f->options.separate_memory = false;
    struct rcc_schedule *racy = shift_schedule(&f->ctx, 0);
    struct rcc_stage *stages = racy->entries.items[0].stages.items;
    RCC_PUSH(&f->ctx.arena, &stages[0].jobs, stages[1].jobs.items[1]);
    stages[1].jobs.count = 1;
    load(f, racy, NULL);
    assert_in_range(right_runs_of_twenty(f), 1, 19);
}

struct user {
    const regcc_model *model;
    int32_t divisor, total;
};

static void *use_model(void *argument)
{
    struct user *user = argument;
    regcc_instance *instance;
    if (regcc_instance_create(user->model, NULL, &instance, NULL))
        return NULL;
    for (int run = 0; run < 1000 && user->total >= 0; run++)
        user->total = checked_run(instance, 4, user->divisor * 1000 + run, user->divisor);
    regcc_instance_destroy(instance);
    return NULL;
}

static void threads_get_their_own_results(void **state)
{
    struct fixture *f = *state;
    struct user users[] = {{f->model, 1, 0}, {f->model, 2, 0}, {f->model, 3, 0}};
    pthread_t threads[RCC_COUNT(users)];
    for (size_t i = 0; i < RCC_COUNT(users); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, use_model, &users[i]), 0);
    for (size_t i = 0; i < RCC_COUNT(users); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < RCC_COUNT(users); i++)
        assert_int_equal(users[i].total, 12000 / users[i].divisor);
}

static void refuses_spoilt_bundles(void **state)
{
    struct fixture *f = *state;
    struct rcc_bytes file;
    assert_true(rcc_read_file(&f->ctx, RCC_NOWHERE, f->path, &file));
    uint8_t *bytes = rcc_copy(&f->ctx.arena, file.data, file.size, 1);
    regcc_model *model;
    assert_refused(f, regcc_model_load_memory(f->device, bytes, file.size - 1, &model, &f->error),
                   REGCC_BAD_BUNDLE, "cut short");
    assert_int_equal(regcc_model_load_memory(f->device, bytes + 1, 8, &model, NULL), REGCC_BAD_ARGUMENT);
    bytes[offsetof(struct rcc_file_header, format)]++;
    assert_refused(f, regcc_model_load_memory(f->device, bytes, file.size, &model, &f->error),
                   REGCC_BAD_BUNDLE, "version 3, and this regcc reads up to version 2");
    bytes[offsetof(struct rcc_file_header, format)]--;
    for (size_t at = 12; at < file.size; at += 7) {
        bytes[at] ^= 0x10;
        assert_refused(f, regcc_model_load_memory(f->device, bytes, file.size, &model, &f->error),
                       REGCC_BAD_BUNDLE, "damaged");
        assert_null(model);
        bytes[at] ^= 0x10;
    }

    regcc_instance *instance;
    assert_ok(f, regcc_model_load_memory(f->device, bytes, file.size, &model, &f->error));
    assert_ok(f, regcc_instance_create(model, NULL, &instance, &f->error));
    assert_int_equal(checked_run(instance, 4, 1, 4), 3);
    regcc_instance_destroy(instance);
    regcc_model_destroy(model);
    assert_refused(f, regcc_model_load(f->device, test_temp_dir(), &model, &f->error), REGCC_BAD_FILE,
                   "not a regular file");
}

static void refuses_the_other_drivers_bundle(void **state)
{
    struct fixture *f = *state;
    struct rcc_schedule *schedule = shift_schedule(&f->ctx, 0);
    schedule->target = RCC_TARGET_RKNPU;
    struct rcc_backend rocket = {.release = f->device->backend->release, .runs = RCC_TARGET_ROCKET};
    regcc_device device = {.backend = &rocket};
    regcc_model *model;
    assert_refused(f,
                   regcc_model_load(&device, shift_bundle_write(&f->ctx, schedule, "rknpu.rcb", NULL), &model,
                                    &f->error),
                   REGCC_WRONG_TARGET, "rknpu driver alone");
}

static void refuses_a_simulator_of_another_release(void **state)
{
    struct fixture *f = *state;
    regcc_device device = {.backend = &(struct rcc_backend){.release = "9.9.9"}};
    regcc_model *model;
    assert_refused(f, regcc_model_load(&device, f->path, &model, &f->error), REGCC_BAD_ARGUMENT,
                   "release 9.9.9");
}

static void long_messages_are_cut_between_characters(void **state)
{
    struct fixture *f = *state;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    for (const char *shift = "abc"; *shift; shift++) {
        const char *name = "";
        for (int i = 0; i < 200; i++)
            name = rcc_format(&f->ctx.arena, "%s\u20ac", name);
        name = rcc_format(&f->ctx.arena, "%s%s%s", shift, name, shift);
        assert_refused(f, regcc_set_input(f->instance, name, REGCC_F16, "", 0, &f->error), REGCC_BAD_ARGUMENT,
                       "\u20ac...");
        assert_int_not_equal(mbstowcs(NULL, f->error.message, 0), (size_t)-1);
        regcc_model *model;
        assert_refused(f, regcc_model_load(f->device, name, &model, &f->error), REGCC_BAD_FILE, "...\u20ac");
    }
}

static void ask_for_all_addresses(struct rcc_bundle *bundle)
{
    for (size_t i = 0; i < bundle->buffers.count; i++)
        if (bundle->buffers.items[i].kind == RCC_BUFFER_STATE)
            bundle->buffers.items[i].size = INT64_C(1) << 32;
}

static void failed_instance_returns_its_addresses(void **state)
{
    struct fixture *f = *state;
    const char *path =
        shift_bundle_write(&f->ctx, shift_schedule(&f->ctx, 0), "huge.rcb", ask_for_all_addresses);
    uint32_t address = f->device->backend->address(f->instance->commands[2], 2, 0);
    regcc_instance_destroy(f->instance);
    regcc_model *model;
    assert_ok(f, regcc_model_load(f->device, path, &model, &f->error));
    assert_refused(f, regcc_instance_create(model, NULL, &f->instance, &f->error), REGCC_NO_MEMORY, "4 GiB");
    assert_null(f->instance);
    regcc_model_destroy(model);
    assert_ok(f, regcc_instance_create(f->model, NULL, &f->instance, &f->error));
    assert_int_equal(f->device->backend->address(f->instance->commands[2], 2, 0), address);
}

static void options_of_other_versions(void **state)
{
    struct fixture *f = *state;
    regcc_instance *instance;
    struct {
        regcc_instance_options known;
        int64_t later;
    } newer = {{.size = sizeof newer, .host_threads = 1}, 1};
    assert_refused(f, regcc_instance_create(f->model, &newer.known, &instance, &f->error), REGCC_BAD_ARGUMENT,
                   "later");
    newer.later = 0;
    assert_ok(f, regcc_instance_create(f->model, &newer.known, &instance, &f->error));
    regcc_instance_destroy(instance);
    regcc_instance_options older = {.size = offsetof(regcc_instance_options, host_threads),
                                    .host_threads = -1};
    assert_ok(f, regcc_instance_create(f->model, &older, &instance, &f->error));
    regcc_instance_destroy(instance);
    older.size = 0;
    assert_refused(f, regcc_instance_create(f->model, &older, &instance, &f->error), REGCC_BAD_ARGUMENT,
                   "sizeof");
    older.size = (size_t)&older; /* what a struct that was never set may hold */
    assert_refused(f, regcc_instance_create(f->model, &older, &instance, &f->error), REGCC_BAD_ARGUMENT,
                   "sizeof");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(runs_and_counts),
        TEST(lists_and_picks_entries),
        TEST(state_outlives_entries_until_reset),
        TEST(refuses_wrong_tensors),
        TEST(mapped_tensors_serve_many_runs),
        TEST(failed_run_gives_no_output),
        TEST(stop_names_task_node_and_register),
        TEST(chains_are_split_where_they_must_be),
        TEST(long_chain_is_not_split_inside_reuse),
        TEST(only_the_linked_form_has_links),
        TEST(test_options_expose_bad_schedules),
        TEST(threads_get_their_own_results),
        TEST(refuses_spoilt_bundles),
        TEST(refuses_the_other_drivers_bundle),
        TEST(refuses_a_simulator_of_another_release),
        TEST(long_messages_are_cut_between_characters),
        TEST(failed_instance_returns_its_addresses),
        TEST(options_of_other_versions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
