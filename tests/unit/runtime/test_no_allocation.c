/* A run allocates nothing. This program stands in front of the C library's allocators, on every thread. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/support/chosen_device.h"
#include "tests/support/entry_points.h"
#include "tests/support/fresh_context.h"
#include "tests/support/layers.h"
#include "tests/support/support.h"

static regcc_device *device;
static atomic_bool is_counting;
static atomic_int allocations;

/* The stand-in for the drivers may allocate, as Linux does. */
static void count_call_from(const void *caller)
{
    Dl_info object;
    if (is_counting && !(dladdr(caller, &object) && strstr(object.dli_fname, "libregcc-virtual")))
        allocations++;
}

// NOLINTBEGIN(bugprone-*,cert-*,readability-*)
#define COUNTED(result, name, parameters, arguments)              \
    __attribute__((visibility("default"))) result name parameters \
    {                                                             \
        static result(*_Atomic next) parameters;                  \
        if (!next)                                                \
            next = (result(*) parameters)dlsym(RTLD_NEXT, #name); \
        count_call_from(__builtin_return_address(0));             \
        return next arguments;                                    \
    }

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNTED(int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size))
COUNTED(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
        (at, size, access, flags, file, offset))
COUNTED(void *, mmap64, (void *at, size_t size, int access, int flags, int file, off64_t offset),
        (at, size, access, flags, file, offset))
// NOLINTEND(bugprone-*,cert-*,readability-*)

static void start_counting(void)
{
    allocations = 0;
    is_counting = true;
}

static int stop_counting(void)
{
    is_counting = false;
    return allocations;
}

static void the_count_sees_inside_the_c_library(void **state)
{
    (void)state;
    start_counting();
    char *path = realpath("/", NULL);
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(stop_counting(), 2);
    free(path);
    munmap(page, 1);
}

/* The simulator finds the size of its own working memory in its first run. */
static bool is_simulators_first(int run)
{
    return run == 0 && regcc_device_driver(device) == REGCC_DRIVER_SIMULATOR;
}

static void runs_allocate_nothing(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct test_build build = test_build_small_network(&ctx);
    const struct rcc_tensor *x = test_random_inputs(&ctx, build.graph, 1);
    struct rcc_tensor *y = test_run(&ctx, test_strict_simulator(&ctx, 1), &build, x).outputs;
    void *output = rcc_copy(&ctx.arena, x->data, test_tensor_bytes(y), 1);
    start_counting();
    regcc_instance *instance = test_try_instance(&ctx, device, &build);
    assert_true(stop_counting() > 0);
    assert_non_null(instance);
    for (int run = 0; run < 20; run++) {
        start_counting();
        bool failed = regcc_select_entry(instance, 0, NULL) || regcc_reset_state(instance, NULL) ||
                      regcc_set_input(instance, "x", REGCC_F16, x->data, test_tensor_bytes(x), NULL) ||
                      regcc_run(instance, NULL) ||
                      regcc_get_output(instance, "y", REGCC_F16, output, test_tensor_bytes(y), NULL);
        assert_true(stop_counting() == 0 || is_simulators_first(run));
        assert_false(failed);
        assert_memory_equal(output, y->data, test_tensor_bytes(y));
    }
    rcc_arena_free(&ctx.arena);
}

static regcc_status run_rows(regcc_instance *instance, int64_t rows)
{
    uint16_t x[8 * 32] = {0}, y[8 * 32];
    regcc_input input = {"x", REGCC_F16, 2, (int64_t[]){rows, 32}, x};
    regcc_error error;
    regcc_status status = regcc_set_inputs(instance, &input, 1, &error);
    if (!status)
        status = regcc_run(instance, &error);
    return status ? status
                  : regcc_get_output(instance, "y", REGCC_F16, y, (size_t)rows * 32 * sizeof *y, &error);
}

static void filling_up_and_refusing_allocate_nothing(void **state)
{
    const char *text =
        "dim M = 1\ninput x: f16[M, 32]\nweight w: f16[32, 32] = random(1)\noutput y = x @ w\n";
    struct test_build build = test_build_entries(*state, text, "M=1,4,8", RCC_DEFAULT_OPTIONS);
    regcc_instance *instance = test_try_instance(*state, device, &build);
    assert_non_null(instance);
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t rows = 1; rows <= 9; rows++) {
            start_counting();
            regcc_status status = run_rows(instance, rows);
            assert_true(stop_counting() == 0 || is_simulators_first(pass));
            assert_int_equal(status, rows <= 8 ? REGCC_OK : REGCC_BAD_ARGUMENT);
        }
    }
}

static void switching_domains_allocates_nothing(void **state)
{
    struct test_build build = layers_build(*state, 2);
    regcc_instance *instance = test_try_instance(*state, device, &build);
    assert_non_null(instance);
    for (int pass = 0; pass < 2; pass++) {
        struct layers_result result;
        start_counting();
        regcc_status status = layers_decode(instance, &result, NULL);
        assert_true(stop_counting() == 0 || is_simulators_first(pass));
        assert_int_equal(status, REGCC_OK);
    }
}

int main(int argc, char **argv)
{
    device = test_open_chosen_device(argc, argv);
    if (!device)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_count_sees_inside_the_c_library),
        cmocka_unit_test(runs_allocate_nothing),
        TEST_WITH_CTX(filling_up_and_refusing_allocate_nothing),
        TEST_WITH_CTX(switching_domains_allocates_nothing),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    regcc_device_close(device);
    return failures;
}
