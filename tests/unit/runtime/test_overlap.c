/* Runs whose jobs, syncs and host steps overlap. The arguments "driver" and "one-core" are for `regcc
 * virtual`. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

enum { ORDERS = 200, USERS = 3, ROWS = 48, WIDTH = 128, Y_BYTES = ROWS * WIDTH * 2 };

/* Two branches, so that one's softmax can run beside the other's products. `k` is fp16 weights in scratch,
 * and the gather fails in mid-run for a `row` out of range. */
static const char graph[] = "input x: f16[48, 128]\n"
                            "input row: i32[48]\n"
                            "weight a: f16[128, 128] = random(1, 0.2)\n"
                            "weight b: f16[128, 768] = random(2, 0.2)\n"
                            "weight c: f16[768, 768] = random(3, 0.2)\n"
                            "weight d: f16[768, 128] = random(4, 0.2)\n"
                            "k = x @ a\n"
                            "left = gather(softmax(x @ transpose(k), axis=-1), row) @ k\n"
                            "right = softmax(relu(x @ b) @ c, axis=-1) @ d\n"
                            "output y = (left + right) @ a\n";

struct user {
    regcc_instance *instance;
    const struct fixture *fixture;
    int right_runs;
    atomic_bool is_done;
};

struct fixture {
    regcc_model *model;
    const struct rcc_tensor *x[2];
    uint8_t y[2][Y_BYTES];
};

static regcc_status run_on(regcc_instance *instance, const struct rcc_tensor *x, int32_t row, uint8_t *y)
{
    int32_t rows[ROWS];
    for (int32_t i = 0; i < ROWS; i++)
        rows[i] = row + i;
    regcc_set_input(instance, "x", REGCC_F16, x->data, test_tensor_bytes(x), NULL);
    regcc_set_input(instance, "row", REGCC_I32, rows, sizeof rows, NULL);
    regcc_status status = regcc_run(instance, NULL);
    return status ? status : regcc_get_output(instance, "y", REGCC_F16, y, Y_BYTES, NULL);
}

/* Inputs alternate, so that a result left over from the run before is wrong. */
static bool run_is_right(const struct fixture *f, regcc_instance *instance, int run)
{
    uint8_t y[Y_BYTES];
    return !run_on(instance, f->x[run % 2], 0, y) && !memcmp(y, f->y[run % 2], Y_BYTES);
}

static void destroy_model(void *model)
{
    regcc_model_destroy(model);
}

static regcc_instance *create(const struct fixture *f, regcc_core core)
{
    regcc_instance *instance;
    regcc_instance_options options = {.size = sizeof options, .core = core};
    assert_int_equal(regcc_instance_create(f->model, &options, &instance, NULL), REGCC_OK);
    return instance;
}

static void ignore_stage(void *context, const struct rcc_stage_record *stage)
{
    (void)context;
    (void)stage;
}

/* The expected bytes come from the simulator, going stage by stage. */
static struct fixture *set_up(struct rcc_ctx *ctx, regcc_device *device, int cores)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = cores;
    struct test_build build = test_build_text(ctx, graph, options);
    struct fixture *f = rcc_alloc(&ctx->arena, 1, sizeof *f);
    regcc_instance *plain = test_try_instance(ctx, test_strict_simulator(ctx, 2), &build);
    static const struct rcc_stage_observer observer = {ignore_stage, ignore_stage, NULL};
    plain->observer = &observer;
    for (int i = 0; i < 2; i++) {
        f->x[i] = test_random_inputs(ctx, build.graph, (uint64_t)i + 1);
        assert_int_equal(run_on(plain, f->x[i], 0, f->y[i]), REGCC_OK);
    }
    assert_memory_not_equal(f->y[0], f->y[1], Y_BYTES);
    assert_int_equal(regcc_model_load_memory(device, build.file.data, build.file.size, &f->model, NULL), 0);
    rcc_defer(&ctx->arena, destroy_model, f->model);
    return f;
}

/* For each item, how many of each lane's items end before it starts in every order, itself included. */
static void list_clocks(const struct rcc_order *order, uint32_t (*clocks)[RCC_LANES])
{
    uint32_t listed[RCC_LANES] = {0};
    for (uint32_t i = 0; i < order->count; i++) {
        const struct rcc_item *item = &order->items[i];
        for (uint32_t j = 0; j < i; j++) {
            uint32_t lane = order->items[j].lane;
            if (lane == item->lane || clocks[j][lane] <= item->after[lane])
                for (int l = 0; l < RCC_LANES; l++)
                    clocks[i][l] = (uint32_t)rcc_max(clocks[i][l], clocks[j][l]);
        }
        clocks[i][item->lane] = ++listed[item->lane];
    }
}

static void shuffled_orders_give_the_same_bytes(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct fixture *f = set_up(ctx, test_strict_simulator(ctx, 1), 3);
    regcc_instance *instance = create(f, REGCC_CORE_AUTO);
    const struct rcc_order *order = rcc_order_of(instance);
    assert_ptr_equal(order, &f->model->orders->overlapped);
    size_t count = order->count;
    struct rcc_item_note *times = instance->item_times = rcc_alloc(&ctx->arena, count, sizeof *times);
    bool *came_first = rcc_alloc(&ctx->arena, count * count, sizeof(bool));
    for (int run = 0; run < ORDERS; run++) {
        assert_true(run_is_right(f, instance, run));
        for (size_t i = 0; i < count * count; i++)
            came_first[i] |= times[i / count].start_us < times[i % count].start_us;
    }
    uint32_t(*clocks)[RCC_LANES] = rcc_alloc(&ctx->arena, count, sizeof *clocks);
    list_clocks(order, clocks);
    size_t free_pairs = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count; j++) {
            bool is_free = clocks[j][order->items[i].lane] < clocks[i][order->items[i].lane];
            assert_true(came_first[i * count + j]);
            assert_int_equal(came_first[j * count + i], is_free);
            free_pairs += is_free;
        }
    }
    assert_true(free_pairs > count);
    regcc_instance_destroy(instance);
}

static bool goes_wrong_without_waits(const struct fixture *f, regcc_instance *instance, struct rcc_item *item)
{
    struct rcc_item whole = *item;
    memset(item->after, 0, sizeof item->after);
    bool has_waits = memcmp(item->after, whole.after, sizeof whole.after) != 0, is_right = true;
    for (int run = 0; has_waits && is_right && run < ORDERS; run++)
        is_right = run_is_right(f, instance, run);
    *item = whole;
    return !is_right;
}

/* Not every wait guards bytes that the simulator sees: some are for cache lines, or for fp16 weights. */
static void the_shuffle_catches_a_removed_wait_in_each_lane(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct fixture *f = set_up(ctx, test_strict_simulator(ctx, 1), 3);
    regcc_instance *instance = create(f, REGCC_CORE_AUTO);
    const struct rcc_order *order = rcc_order_of(instance);
    unsigned caught = 0;
    for (struct rcc_item *item = order->items; item < order->items + order->count; item++)
        if (!(caught >> item->lane & 1) && goes_wrong_without_waits(f, instance, item))
            caught |= 1U << item->lane;
    assert_int_equal(caught, (1U << RCC_LANES) - 1);
    regcc_instance_destroy(instance);
}

/* Under `regcc virtual --strict`, to free a buffer while a job uses it ends the program. */
static void a_failed_step_leaves_no_job_in_flight(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct fixture *f = set_up(ctx, test_device(ctx, 1), 3);
    for (int run = 0; run < 4; run++) {
        uint8_t y[Y_BYTES];
        regcc_instance *instance = create(f, REGCC_CORE_AUTO);
        assert_int_equal(run_on(instance, f->x[0], ROWS, y), REGCC_BAD_DATA);
        assert_true(run_is_right(f, instance, 1));
        assert_int_equal(run_on(instance, f->x[0], ROWS, y), REGCC_BAD_DATA);
        regcc_instance_destroy(instance);
    }
}

enum { SHARED_RUNS = 10 };

static void *use(void *context)
{
    struct user *user = context;
    while (user->right_runs < SHARED_RUNS && run_is_right(user->fixture, user->instance, user->right_runs))
        user->right_runs++;
    user->is_done = true;
    return NULL;
}

static void ignore_signal(int number)
{
    (void)number;
}

/* Callers make submits themselves, and a handler without SA_RESTART ends any wait that lets it. */
static void signal_until_done(const struct user *users, const pthread_t *threads)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    for (int last = 0; last < USERS; last++)
        for (; !users[last].is_done; usleep(500))
            for (int i = last; i < USERS; i++)
                pthread_kill(threads[i], SIGUSR1);
}

static void run_together(struct rcc_ctx *ctx, int cores, bool share_a_device)
{
    struct fixture *f = NULL;
    struct user users[USERS];
    pthread_t threads[USERS];
    for (int i = 0; i < USERS; i++) {
        f = f && share_a_device ? f : set_up(ctx, test_device(ctx, 1), cores);
        users[i] = (struct user){.instance = create(f, REGCC_CORE_AUTO), .fixture = f};
    }
    for (int i = 0; i < USERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, use, &users[i]), 0);
    signal_until_done(users, threads);
    for (int i = 0; i < USERS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < USERS; i++) {
        assert_int_equal(users[i].right_runs, SHARED_RUNS);
        regcc_instance_destroy(users[i].instance);
    }
}

static void instances_on_all_cores_run_together(void **state)
{
    run_together(*state, 3, true);
}

static void instances_of_separate_devices_run_together(void **state)
{
    run_together(*state, 3, false);
}

static void one_core_instances_run_together(void **state)
{
    run_together(*state, 1, true);
}

static void an_instance_takes_the_emptiest_core_unless_told(void **state)
{
    struct rcc_ctx *ctx = *state;
    regcc_device *device = test_strict_simulator(ctx, 1);
    struct fixture *f = set_up(ctx, device, 1);
    static const regcc_core asked[] = {REGCC_CORE_1, REGCC_CORE_AUTO, REGCC_CORE_AUTO, REGCC_CORE_2};
    static const uint32_t given[] = {1, 0, 2, 2};
    regcc_instance *instances[RCC_COUNT(asked)], *refused;
    for (size_t i = 0; i < RCC_COUNT(asked); i++) {
        instances[i] = create(f, asked[i]);
        assert_int_equal(instances[i]->queue->work.first_core, given[i]);
    }
    regcc_instance_destroy(instances[0]);
    instances[0] = create(f, REGCC_CORE_AUTO);
    assert_int_equal(instances[0]->queue->work.first_core, 1);
    for (size_t i = 0; i < RCC_COUNT(asked); i++)
        regcc_instance_destroy(instances[i]);
    regcc_instance_options options = {.size = sizeof options, .core = REGCC_CORE_2 + 1};
    assert_int_equal(regcc_instance_create(f->model, &options, &refused, NULL), REGCC_BAD_ARGUMENT);
    options.core = REGCC_CORE_1;
    assert_int_equal(regcc_instance_create(set_up(ctx, device, 3)->model, &options, &refused, NULL),
                     REGCC_BAD_ARGUMENT);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest alone[] = {
        TEST_WITH_CTX(shuffled_orders_give_the_same_bytes),
        TEST_WITH_CTX(the_shuffle_catches_a_removed_wait_in_each_lane),
        TEST_WITH_CTX(a_failed_step_leaves_no_job_in_flight),
        TEST_WITH_CTX(an_instance_takes_the_emptiest_core_unless_told),
    };
    const struct CMUnitTest on_a_driver[] = {
        TEST_WITH_CTX(a_failed_step_leaves_no_job_in_flight),
        TEST_WITH_CTX(instances_on_all_cores_run_together),
        TEST_WITH_CTX(instances_of_separate_devices_run_together),
        TEST_WITH_CTX(one_core_instances_run_together),
    };
    if (argc == 1)
        return cmocka_run_group_tests(alone, NULL, NULL);
    setenv("REGCC_TEST_DEVICE", "driver", 1);
    if (!strcmp(argv[1], "one-core"))
        cmocka_set_test_filter("one_core_*");
    return cmocka_run_group_tests(on_a_driver, NULL, NULL);
}
