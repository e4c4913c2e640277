/* The lanes' threads, on made-up items; and the CPUs that threads are given. */
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/host/big_cpus.h"
#include "runtime/lanes.h"
#include "tests/support/support.h"

enum { ITEMS = 40, ALL_CORES = 7, NO_FAILURE = ITEMS };

struct trial {
    struct rcc_item items[ITEMS];
    uint32_t failing;
    atomic_uint under_way, too_early;
    bool has_run[ITEMS]; /* not atomic, so that ThreadSanitizer sees a wait that orders nothing */
    pthread_t threads[ITEMS];
};

static bool perform(void *context, uint32_t index)
{
    struct trial *t = context;
    const struct rcc_item *item = &t->items[index];
    t->under_way++;
    uint32_t passed[RCC_LANES] = {0};
    for (uint32_t i = 0; i < index; i++) {
        uint32_t lane = t->items[i].lane;
        if (lane == item->lane || passed[lane]++ < item->after[lane])
            t->too_early += !t->has_run[i] || i == t->failing;
    }
    usleep(index % 3 * 100);
    t->has_run[index] = true;
    t->threads[index] = pthread_self();
    t->under_way--;
    return index != t->failing;
}

static void make_items(struct trial *t, uint64_t seed)
{
    uint32_t listed[RCC_LANES] = {0};
    uint64_t draws = 0;
    for (struct rcc_item *item = t->items; item < t->items + ITEMS; listed[item++->lane]++) {
        item->lane = (uint16_t)(rcc_random_at(seed, draws++) % RCC_LANES);
        for (int lane = 0; lane < RCC_LANES; lane++)
            item->after[lane] =
                (uint32_t)rcc_max(0, listed[lane] - (int64_t)(rcc_random_at(seed, draws++) % 4));
    }
}

static void run_with_failures(uint32_t threaded)
{
    static struct trial t;
    struct rcc_lanes *lanes = rcc_lanes_create(threaded, &(struct rcc_lane_calls){perform, .context = &t});
    struct rcc_order order = {.items = t.items, .count = ITEMS};
    for (uint32_t run = 0; run < 4 * ITEMS; run++) {
        t = (struct trial){.failing = run % 2 ? NO_FAILURE : run / 2 % ITEMS};
        make_items(&t, run);
        rcc_lanes_begin(lanes, &order, 0);
        assert_int_equal(rcc_lanes_run_to(lanes, ITEMS), t.failing == NO_FAILURE);
        assert_int_equal(t.under_way, 0);
        assert_int_equal(t.too_early, 0);
        for (uint32_t i = 0; t.failing == NO_FAILURE && i < ITEMS; i++) {
            assert_true(t.has_run[i]);
            assert_true(t.items[i].lane != RCC_HOST || pthread_equal(t.threads[i], pthread_self()));
        }
    }
    rcc_lanes_destroy(lanes);
}

static void a_failure_anywhere_leaves_nothing_under_way(void **state)
{
    (void)state;
    run_with_failures(ALL_CORES);
}

/* A bundle may put transfers in the lane of a core that has no task. */
static void the_caller_serves_a_lane_that_has_no_thread(void **state)
{
    (void)state;
    run_with_failures(1U << 1);
}

static void the_caller_does_a_job_that_it_would_only_wait_for(void **state)
{
    (void)state;
    static struct trial t = {.failing = NO_FAILURE};
    for (uint32_t i = 0; i < ITEMS; i++)
        t.items[i] = (struct rcc_item){.lane = i % 2 ? 0 : RCC_HOST, .after = {i / 2, 0, 0, (i + 1) / 2}};
    struct rcc_lanes *lanes = rcc_lanes_create(1, &(struct rcc_lane_calls){perform, .context = &t});
    struct rcc_order order = {.items = t.items, .count = ITEMS};
    rcc_lanes_begin(lanes, &order, 0);
    assert_true(rcc_lanes_run_to(lanes, ITEMS));
    for (uint32_t i = 0; i < ITEMS; i++)
        assert_true(pthread_equal(t.threads[i], pthread_self()));
    rcc_lanes_destroy(lanes);
}

static unsigned big_of(unsigned allowed)
{
    cpu_set_t cpus = {0};
    for (int cpu = 0; cpu < 16; cpu++)
        if (allowed >> cpu & 1)
            CPU_SET(cpu, &cpus);
    cpus = rcc_big_cpus_of(test_temp_dir(), cpus);
    unsigned big = 0;
    for (int cpu = 0; cpu < 16; cpu++)
        big |= (unsigned)(CPU_ISSET(cpu, &cpus) != 0) << cpu;
    return big;
}

static void big_cpus_are_the_fastest_of_those_allowed(void **state)
{
    (void)state;
    static const int capacities[] = {414, 414, 414, 414, 1002, 1002, 1024, 1024};
    for (size_t cpu = 0; cpu < RCC_COUNT(capacities); cpu++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/cpu%zu", test_temp_dir(), cpu);
        assert_int_equal(mkdir(path, 0700), 0);
        snprintf(path, sizeof path, "%s/cpu%zu/cpu_capacity", test_temp_dir(), cpu);
        FILE *file = fopen(path, "w");
        assert_non_null(file);
        fprintf(file, "%d\n", capacities[cpu]);
        fclose(file);
    }
    assert_int_equal(big_of(0xff), 0xf0);
    assert_int_equal(big_of(0x3c), 0x30);
    assert_int_equal(big_of(0x07), 0x07);
    assert_int_equal(big_of(0x1ff), 0x1ff);
}

static void *wait_at(void *barrier)
{
    pthread_barrier_wait(barrier);
    return NULL;
}

static void a_thread_gets_its_cpus_and_the_caller_keeps_its_own(void **state)
{
    (void)state;
    cpu_set_t before, after, one = {0}, given;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    for (int cpu = 0; !CPU_COUNT(&one); cpu++)
        if (CPU_ISSET(cpu, &before))
            CPU_SET(cpu, &one);
    pthread_t thread;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    assert_true(rcc_start_thread_on(&one, &thread, wait_at, &barrier));
    assert_int_equal(pthread_getaffinity_np(thread, sizeof given, &given), 0);
    wait_at(&barrier);
    pthread_join(thread, NULL);
    pthread_barrier_destroy(&barrier);
    assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
    assert_true(CPU_EQUAL(&given, &one));
    assert_true(CPU_EQUAL(&before, &after));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_anywhere_leaves_nothing_under_way),
        cmocka_unit_test(the_caller_serves_a_lane_that_has_no_thread),
        cmocka_unit_test(the_caller_does_a_job_that_it_would_only_wait_for),
        cmocka_unit_test(big_cpus_are_the_fastest_of_those_allowed),
        cmocka_unit_test(a_thread_gets_its_cpus_and_the_caller_keeps_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
