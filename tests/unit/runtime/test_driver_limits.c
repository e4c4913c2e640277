/* Large buffers and timeouts. The argument "large-buffer" is for a driver that has no place for a buffer of
 * over 2 GiB, and "timeout" for `regcc virtual --hang-job`. */
#include <pthread.h>
#include <string.h>

#include "compiler/compile.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/shift_bundle.h"
#include "tests/support/support.h"

#define TWO_GIB (INT64_C(1) << 31)

enum { ROWS = 4 };

static void weights_are_cut_into_buffers_under_2_gib(void **state)
{
    struct rcc_ctx *ctx = *state;
    /* Integers, whose ranges the compiler need not read. Nothing is packed until a bundle is written. */
    const char *text = "input x: i8[1, 8192]\n";
    for (int i = 0; i < 40; i++)
        text = rcc_format(&ctx->arena, "%sweight w%d: i8[8192, 8192] = random(%d)\noutput y%d = x @ w%d\n",
                          text, i, i, i, i);
    struct rcc_named_graph named = {.name = "main", .graph = test_graph_text(ctx, "large.rcg", text)};
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    struct rcc_compilation compilation;
    assert_true(rcc_compile(ctx, &named, 1, &options, &compilation));
    int64_t total = 0;
    for (size_t i = 0; i < compilation.bundle->buffers.count; i++) {
        assert_in_range(compilation.bundle->buffers.items[i].size, 0, TWO_GIB - 4096);
        total += compilation.bundle->buffers.items[i].size;
    }
    assert_true(total > TWO_GIB);
}

/* As in the bundles of 0.1.0, whose buffers had up to 3.5 GiB. */
static void enlarge_scratch(struct rcc_bundle *bundle)
{
    for (size_t i = 0; i < bundle->relocations.count; i++) {
        struct rcc_relocation *use = &bundle->relocations.items[i];
        if (bundle->buffers.items[use->buffer].kind == RCC_BUFFER_SCRATCH) {
            bundle->buffers.items[use->buffer].size = TWO_GIB + 4096;
            use->extent = (uint32_t)(TWO_GIB + 4096 - use->offset);
        }
    }
}

struct user {
    regcc_model *model;
    regcc_instance *instance;
    regcc_status status;
    regcc_error error;
};

static void start_user(struct user *user, regcc_device *device, const char *path)
{
    assert_int_equal(regcc_model_load(device, path, &user->model, NULL), REGCC_OK);
    user->status = regcc_instance_create(user->model, NULL, &user->instance, &user->error);
}

static void end_user(const struct user *user)
{
    regcc_instance_destroy(user->instance);
    regcc_model_destroy(user->model);
}

/* A wrong result gives REGCC_BAD_DATA. */
static void *run_once(void *context)
{
    struct user *user = context;
    uint16_t x[ROWS * SHIFT_COLS], y[3 * ROWS * SHIFT_COLS];
    shift_fill_input(x, ROWS, 1);
    regcc_reset_state(user->instance, NULL);
    regcc_set_input(user->instance, "x", REGCC_F16, x, sizeof x, NULL);
    regcc_set_input(user->instance, "divisor", REGCC_I32, &(int32_t){1}, sizeof(int32_t), NULL);
    user->status = regcc_run(user->instance, &user->error);
    if (!user->status && (regcc_get_output(user->instance, "y", REGCC_F16, y, sizeof y, NULL) ||
                          !shift_output_is_right(x, y, ROWS)))
        user->status = REGCC_BAD_DATA;
    return NULL;
}

static void a_large_buffer_runs_where_it_has_a_place(void **state)
{
    regcc_device *device;
    struct user user;
    assert_int_equal(regcc_device_open_simulator(NULL, &device, NULL), REGCC_OK);
    start_user(&user, device,
               shift_bundle_write(*state, shift_schedule(*state, 0), "large.rcb", enlarge_scratch));
    assert_int_equal(user.status, REGCC_OK);
    run_once(&user);
    assert_int_equal(user.status, REGCC_OK);
    end_user(&user);
    regcc_device_close(device);
}

static void a_large_buffer_is_refused_with_its_cause(void **state)
{
    regcc_device *device;
    struct user user;
    assert_int_equal(regcc_device_open(NULL, &device, NULL), REGCC_OK);
    start_user(&user, device,
               shift_bundle_write(*state, shift_schedule(*state, 0), "large.rcb", enlarge_scratch));
    assert_int_equal(user.status, REGCC_NO_MEMORY);
    assert_non_null(strstr(user.error.message, "2 GiB"));
    assert_non_null(strstr(user.error.message, "compile"));
    assert_null(strstr(user.error.message, "reboot"));
    end_user(&user);
    regcc_device_close(device);
}

/* The virtual rknpu ends the program if a job waits in the driver meanwhile, from either device. */
static void a_timeout_stops_its_device_until_it_is_opened_again(void **state)
{
    enum { DEVICES = 2, USERS = 4 };
    const char *path = shift_bundle_write(*state, shift_schedule(*state, 0), "shift.rcb", NULL);
    regcc_device *devices[DEVICES];
    struct user users[USERS];
    pthread_t threads[USERS];
    for (int d = 0; d < DEVICES; d++)
        assert_int_equal(regcc_device_open(NULL, &devices[d], NULL), REGCC_OK);
    for (int i = 0; i < USERS; i++)
        start_user(&users[i], devices[i % DEVICES], path);
    for (int i = 0; i < USERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_once, &users[i]), 0);
    int hung = -1;
    for (int i = 0; i < USERS; i++) {
        pthread_join(threads[i], NULL);
        if (users[i].status && strstr(users[i].error.message, "its job timed out"))
            hung = i % DEVICES;
    }
    assert_true(hung >= 0);
    for (int i = 0; i < USERS; i++) {
        run_once(&users[i]);
        assert_int_equal(users[i].status, i % DEVICES == hung ? REGCC_DEVICE_FAILED : REGCC_OK);
        assert_true(!users[i].status || strstr(users[i].error.message, "open it again"));
        end_user(&users[i]);
    }
    for (int d = 0; d < DEVICES; d++)
        regcc_device_close(devices[d]);

    assert_int_equal(regcc_device_open(NULL, devices, NULL), REGCC_OK);
    start_user(users, devices[0], path);
    run_once(users);
    assert_int_equal(users->status, REGCC_OK);
    end_user(users);
    regcc_device_close(devices[0]);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest large[] = {TEST_WITH_CTX(a_large_buffer_is_refused_with_its_cause)};
    const struct CMUnitTest timeout[] = {TEST_WITH_CTX(a_timeout_stops_its_device_until_it_is_opened_again)};
    const struct CMUnitTest tests[] = {TEST_WITH_CTX(weights_are_cut_into_buffers_under_2_gib),
                                       TEST_WITH_CTX(a_large_buffer_runs_where_it_has_a_place)};
    if (argc == 1)
        return cmocka_run_group_tests(tests, NULL, NULL);
    return strcmp(argv[1], "timeout") ? cmocka_run_group_tests(large, NULL, NULL)
                                      : cmocka_run_group_tests(timeout, NULL, NULL);
}
