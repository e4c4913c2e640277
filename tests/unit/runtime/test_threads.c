/* One model, with an instance on each of three threads. */
#include <pthread.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "runtime/instance.h"
#include "tests/support/chosen_device.h"
#include "tests/support/support.h"

enum { USERS = 3, RUNS = 1000, INPUTS_PER_USER = 2 };

static regcc_device *device;

struct user {
    const regcc_model *model;
    regcc_instance *instance;
    /* Inputs alternate, so that a result left over from the run before is wrong. */
    const struct rcc_tensor *inputs[INPUTS_PER_USER], *expected[INPUTS_PER_USER];
    int right_runs;
    regcc_error error;
};

static bool run_is_right(struct user *user, int run)
{
    const struct rcc_tensor *x = user->inputs[run % INPUTS_PER_USER];
    const struct rcc_tensor *y = user->expected[run % INPUTS_PER_USER];
    const void *output;
    return !regcc_set_input(user->instance, "x", REGCC_F16, x->data, test_tensor_bytes(x), &user->error) &&
           !regcc_run(user->instance, &user->error) &&
           !regcc_map_output(user->instance, "y", REGCC_F16, test_tensor_bytes(y), &output, &user->error) &&
           !memcmp(output, y->data, test_tensor_bytes(y));
}

static void *use_model(void *context)
{
    struct user *user = context;
    if (!regcc_instance_create(user->model, NULL, &user->instance, &user->error))
        while (user->right_runs < RUNS && run_is_right(user, user->right_runs))
            user->right_runs++;
    return NULL;
}

static void assert_only_weights_are_shared(const regcc_instance *a, const regcc_instance *b)
{
    const struct rcc_bundle *bundle = a->model->bundle;
    int shared = 0;
    for (size_t i = 0; i < bundle->buffers.count; i++) {
        if (!a->buffers.memories[i])
            continue;
        bool is_shared = a->buffers.memories[i] == b->buffers.memories[i];
        assert_int_equal(is_shared, rcc_model_owns(&bundle->buffers.items[i]));
        shared += is_shared;
    }
    assert_true(shared > 0);
}

static void each_thread_gets_its_own_result(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct test_build build = test_build_small_network(&ctx);
    regcc_model *model;
    assert_int_equal(regcc_model_load_memory(device, build.file.data, build.file.size, &model, NULL), 0);

    struct user users[USERS] = {0};
    regcc_device *alone = test_strict_simulator(&ctx, 1);
    const struct rcc_tensor *previous = NULL;
    for (int i = 0; i < USERS * INPUTS_PER_USER; i++) {
        struct user *user = &users[i % USERS];
        const struct rcc_tensor *x = test_random_inputs(&ctx, build.graph, (uint64_t)i + 1);
        const struct rcc_tensor *y = test_run(&ctx, alone, &build, x).outputs;
        if (previous)
            assert_memory_not_equal(y->data, previous->data, test_tensor_bytes(y));
        user->model = model;
        user->inputs[i / USERS] = x;
        user->expected[i / USERS] = previous = y;
    }

    pthread_t threads[USERS];
    for (int i = 0; i < USERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, use_model, &users[i]), 0);
    for (int i = 0; i < USERS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < USERS; i++)
        if (users[i].right_runs != RUNS)
            fail_msg("thread %d went wrong in run %d. %s", i, users[i].right_runs, users[i].error.message);
    for (int i = 1; i < USERS; i++)
        assert_only_weights_are_shared(users[0].instance, users[i].instance);

    for (int i = 0; i < USERS; i++)
        regcc_instance_destroy(users[i].instance);
    regcc_model_destroy(model);
    rcc_arena_free(&ctx.arena);
}

int main(int argc, char **argv)
{
    device = test_open_chosen_device(argc, argv);
    if (!device)
        return 1;
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_thread_gets_its_own_result)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    regcc_device_close(device);
    return failures;
}
