/* Fails each allocation and system call of a load and a run in turn. The linker sends this program's own
 * calls, and so the runtime's, through the wrappers here. With the argument "driver" it tests the
 * driver. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "tests/support/chosen_device.h"
#include "tests/support/fresh_context.h"
#include "tests/support/layers.h"
#include "tests/support/shift_bundle.h"
#include "tests/support/support.h"

static regcc_device *device;
static atomic_int calls_left; /* until the one that fails */
static atomic_int blocks, mappings, files, buffers, threads;

static atomic_int rknpu_file = -1, domain_switches, ping_pong_jobs;

#define RKNPU_ACTION 0xC0086440
#define RKNPU_SUBMIT 0xC0686441
#define ROCKET_SUBMIT 0x40186441
enum { SET_DOMAIN = 25, PING_PONG = 4 };

static bool fails(void)
{
    if (calls_left <= 0 || --calls_left != 0)
        return false;
    errno = ENOMEM;
    return true;
}

/* Requests by their number, which both drivers use, and their size, which tells the drivers apart. */
static int buffers_made_by(unsigned long request)
{
    switch (request) {
    case 0xC0306442: /* rknpu's MEM_CREATE */
    case 0xC0186440: /* rocket's CREATE_BO */
        return 1;
    case 0xC0106444: /* MEM_DESTROY */
    case 0x40086409: /* GEM_CLOSE */
        return -1;
    default:
        return 0;
    }
}

static bool blocks_signals(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return sigismember(&blocked, SIGALRM);
}

// NOLINTBEGIN(bugprone-*,cert-*,readability-*)
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

#define ACQUIRES(count, type, failure, name, parameters, arguments) \
    WRAP(type, name, parameters)                                    \
    {                                                               \
        type result = fails() ? failure : __real_##name arguments;  \
        count += result != failure;                                 \
        return result;                                              \
    }

#define RELEASES(count, name, parameters, arguments) \
    WRAP(int, name, parameters)                      \
    {                                                \
        count--;                                     \
        return __real_##name arguments;              \
    }

ACQUIRES(blocks, void *, NULL, malloc, (size_t size), (size))
ACQUIRES(blocks, void *, NULL, calloc, (size_t count, size_t size), (count, size))
ACQUIRES(blocks, void *, NULL, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
ACQUIRES(blocks, int, ENOMEM, posix_memalign, (void **out, size_t alignment, size_t size),
         (out, alignment, size))
ACQUIRES(mappings, void *, MAP_FAILED, mmap,
         (void *at, size_t size, int access, int flags, int file, off_t offset),
         (at, size, access, flags, file, offset))
ACQUIRES(files, int, -1, open, (const char *path, int flags, mode_t mode), (path, flags, mode))
ACQUIRES(threads, int, EAGAIN, pthread_create,
         (pthread_t * id, const pthread_attr_t *how, void *(*run)(void *), void *argument),
         (id, how, run, argument))
RELEASES(mappings, munmap, (void *at, size_t size), (at, size))
RELEASES(files, close, (int file), (file))
RELEASES(threads, pthread_join, (pthread_t id, void **out), (id, out))

WRAP(void *, realloc, (void *old, size_t size))
{
    void *result = fails() ? NULL : __real_realloc(old, size);
    blocks += result && !old;
    return result;
}

WRAP(int, ioctl, (int file, unsigned long request, void *argument))
{
    if (request == RKNPU_ACTION) {
        rknpu_file = file;
        domain_switches += *(uint32_t *)argument == SET_DOMAIN;
    }
    ping_pong_jobs += request == RKNPU_SUBMIT && *(uint32_t *)argument & PING_PONG;
    /* The worst that a signal can do there: the driver skips the job, and says nothing. */
    if (request == ROCKET_SUBMIT && !blocks_signals())
        return 0;
    int made = buffers_made_by(request);
    int result = made >= 0 && fails() ? -1 : __real_ioctl(file, request, argument);
    buffers += result == 0 ? made : 0;
    return result;
}

WRAP(int, drmIoctl, (int file, unsigned long request, void *argument))
{
    return fails() ? -1 : __real_drmIoctl(file, request, argument);
}

WRAP(void, free, (void *block))
{
    blocks -= block != NULL;
    __real_free(block);
}
// NOLINTEND(bugprone-*,cert-*,readability-*)

struct held {
    int blocks, mappings, files, buffers, threads;
};

static struct held held_now(void)
{
    return (struct held){blocks, mappings, files, buffers, threads};
}

enum { ROWS = 4 };

static regcc_status checked_run(regcc_instance *instance, int seed, regcc_error *error)
{
    uint16_t x[ROWS * SHIFT_COLS], y[3 * ROWS * SHIFT_COLS];
    int32_t divisor = 1;
    shift_fill_input(x, ROWS, seed);
    assert_int_equal(regcc_set_input(instance, "x", REGCC_F16, x, sizeof x, NULL), REGCC_OK);
    assert_int_equal(regcc_set_input(instance, "divisor", REGCC_I32, &divisor, sizeof divisor, NULL),
                     REGCC_OK);
    regcc_status status = regcc_run(instance, error);
    assert_int_equal(regcc_get_output(instance, "y", REGCC_F16, y, sizeof y, NULL),
                     status ? REGCC_NOT_READY : REGCC_OK);
    assert_true(status || shift_output_is_right(x, y, ROWS));
    return status;
}

static regcc_status load_and_run(regcc_device *on, const void *path, regcc_error *error)
{
    regcc_model *model;
    regcc_instance *instance = NULL;
    regcc_instance_options options = {.size = sizeof options, .host_threads = 2};
    regcc_status status = regcc_model_load(on, path, &model, error);
    if (!status)
        status = regcc_instance_create(model, &options, &instance, error);
    for (int run = 0; !status && run < 2; run++)
        status = checked_run(instance, run, error);
    if (status && instance) {
        assert_int_equal(regcc_reset_state(instance, NULL), REGCC_OK);
        assert_int_equal(checked_run(instance, 2, NULL), REGCC_OK);
    }
    regcc_instance_destroy(instance);
    regcc_model_destroy(model);
    return status;
}

/* Returns how many calls there were to fail, and counts those whose failure was an error. */
static int fail_each_call(regcc_status (*attempt)(regcc_device *, const void *, regcc_error *),
                          const void *subject, int *out_errors)
{
    *out_errors = 0;
    for (int call = 1;; call++) {
        struct held before = held_now();
        regcc_error error = {""};
        calls_left = call;
        regcc_status status = attempt(device, subject, &error);
        bool was_reached = atomic_exchange(&calls_left, 0) <= 0;
        struct held after = held_now();
        assert_memory_equal(&before, &after, sizeof before);
        if (!was_reached) {
            assert_int_equal(status, REGCC_OK);
            return call - 1;
        }
        *out_errors += status != REGCC_OK;
        assert_true(!status || strstr(error.message, "; ")); /* a cause, then a way out */
    }
}

static void a_load_and_a_run_leak_nothing(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const char *path = shift_bundle_write(&ctx, shift_schedule(&ctx, 0), "shift.rcb", NULL);
    assert_int_equal(load_and_run(device, path, NULL),
                     REGCC_OK); /* the simulator's address tables grow once */
    int errors, calls = fail_each_call(load_and_run, path, &errors);
    print_message("%d calls failed in turn\n", calls);
    assert_true(calls > 30);
    assert_int_equal(errors, calls);
    rcc_arena_free(&ctx.arena);
}

struct spread {
    struct rcc_bytes file;
    struct layers_result wanted;
};

static regcc_status load_and_decode(regcc_device *on, const void *subject, regcc_error *error)
{
    const struct spread *spread = subject;
    regcc_model *model;
    regcc_instance *instance = NULL;
    struct layers_result result;
    regcc_instance_options options = {.size = sizeof options, .host_threads = 1};
    regcc_status status = regcc_model_load_memory(on, spread->file.data, spread->file.size, &model, error);
    if (!status)
        status = regcc_instance_create(model, &options, &instance, error);
    if (!status)
        status = layers_decode(instance, &result, error);
    if (status && instance)
        assert_int_equal(layers_decode(instance, &result, NULL), REGCC_OK);
    if (instance)
        assert_memory_equal(&result, &spread->wanted, sizeof result);
    regcc_instance_destroy(instance);
    regcc_model_destroy(model);
    return status;
}

/* A call that fails while a buffer is being freed is no error. */
static void several_domains_leak_nothing_and_recover(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct spread spread = {.file = layers_build(ctx, LAYERS / 2).file};
    struct test_build whole = layers_build(ctx, LAYERS);
    regcc_instance *instance = test_try_instance(ctx, test_strict_simulator(ctx, 1), &whole);
    assert_non_null(instance);
    assert_int_equal(layers_decode(instance, &spread.wanted, NULL), REGCC_OK);
    regcc_error error;
    if (load_and_decode(device, &spread, &error)) {
        assert_non_null(strstr(error.message, "this rknpu driver has one"));
        return;
    }
    int errors, calls = fail_each_call(load_and_decode, &spread, &errors);
    print_message("%d calls failed in turn, and %d were errors\n", calls, errors);
    assert_true(calls > 60);
    assert_true(errors >= calls * 9 / 10);
}

static regcc_status open_another(regcc_device *like, const void *subject, regcc_error *error)
{
    (void)subject;
    regcc_device *another;
    regcc_device_options options = {
        .size = sizeof options, .driver = regcc_device_driver(like), .reset = true};
    regcc_status status = options.driver == REGCC_DRIVER_SIMULATOR
                              ? regcc_device_open_simulator(NULL, &another, error)
                              : regcc_device_open(&options, &another, error);
    regcc_device_close(another);
    return status;
}

/* A node that fails to open is no error where the NPU has another. */
static void an_open_leaks_nothing(void **state)
{
    (void)state;
    int errors;
    fail_each_call(open_another, NULL, &errors);
    assert_true(errors >= 3);
}

/* A switch that the runtime does not make itself is one that it does not wait after. */
static void a_domain_that_was_left_live_is_switched_from(void **state)
{
    regcc_device *first, *second;
    assert_int_equal(regcc_device_open(NULL, &first, NULL), REGCC_OK);
    bool has_domains = ioctl(rknpu_file, RKNPU_ACTION, (uint32_t[]){SET_DOMAIN, 1}) == 0;
    regcc_device_close(first);
    domain_switches = 0;
    const char *path = shift_bundle_write(*state, shift_schedule(*state, 0), "shift.rcb", NULL);
    assert_int_equal(regcc_device_open(NULL, &second, NULL), REGCC_OK);
    assert_int_equal(load_and_run(second, path, NULL), REGCC_OK);
    regcc_device_close(second);
    assert_int_equal(domain_switches, has_domains);
}

static void an_option_turns_ping_pong_off(void **state)
{
    const char *path = shift_bundle_write(*state, shift_schedule(*state, 0), "shift.rcb", NULL);
    regcc_model *model;
    assert_int_equal(regcc_model_load(device, path, &model, NULL), REGCC_OK);
    for (int is_off = 0; is_off < 2; is_off++) {
        regcc_instance *instance;
        regcc_instance_options options = {.size = sizeof options, .no_ping_pong = is_off};
        assert_int_equal(regcc_instance_create(model, &options, &instance, NULL), REGCC_OK);
        ping_pong_jobs = 0;
        assert_int_equal(checked_run(instance, 0, NULL), REGCC_OK);
        assert_int_equal(ping_pong_jobs == 0, is_off);
        regcc_instance_destroy(instance);
    }
    regcc_model_destroy(model);
}

int main(int argc, char **argv)
{
    device = test_open_chosen_device(argc, argv);
    if (!device)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_load_and_a_run_leak_nothing),
        TEST_WITH_CTX(several_domains_leak_nothing_and_recover),
        cmocka_unit_test(an_open_leaks_nothing),
    };
    const struct CMUnitTest rknpu_tests[] = {TEST_WITH_CTX(a_domain_that_was_left_live_is_switched_from),
                                             TEST_WITH_CTX(an_option_turns_ping_pong_off)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (regcc_device_driver(device) == REGCC_DRIVER_RKNPU)
        failures += cmocka_run_group_tests(rknpu_tests, NULL, NULL);
    regcc_device_close(device);
    return failures;
}
