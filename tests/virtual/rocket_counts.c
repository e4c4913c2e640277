/* Usage: rocket_counts GRAPH RUNS, under `regcc virtual --driver rocket`. Compiles the graph for rocket,
 * checks each run against the simulator, and prints the syncs and bytes that the cost model counts for one.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "compiler/cost/core_copies.h"
#include "compiler/front/front.h"
#include "ir/base/numbers.h"
#include "ir/bundle/pieces.h"
#include "tests/support/chosen_device.h"
#include "tests/support/support.h"

static void print_counts(struct rcc_ctx *ctx, const struct rcc_schedule *schedule)
{
    const struct rcc_entry *entry = schedule->entries.items;
    const struct rcc_copy_counts *counts = rcc_count_copies(&ctx->arena, schedule, entry);
    int64_t calls = 0, bytes = 0;
    for (size_t s = 0; s < entry->stages.count; s++) {
        /* A job's price includes the two syncs of its marker. */
        int64_t markers = 2 * (int64_t)entry->stages.items[s].jobs.count;
        calls += markers + counts[s].before_copies.calls;
        bytes += markers * RCC_PAGE_BYTES + counts[s].before_copies.bytes;
        for (int core = 0; core < RCC_CORES; core++) {
            calls += counts[s].before_jobs[core].calls;
            bytes += counts[s].before_jobs[core].bytes;
        }
    }
    printf("%" PRId64 " %" PRId64 "\n", calls, bytes);
}

static regcc_model *load(regcc_device *device, const struct test_build *build)
{
    regcc_model *model;
    assert_int_equal(regcc_model_load_memory(device, build->file.data, build->file.size, &model, NULL),
                     REGCC_OK);
    return model;
}

/* Leaves small holes in each file's addresses, into which the driver would put pieces. */
static void make_holes(struct rcc_ctx *ctx, regcc_device *device)
{
    struct test_build small = test_build_small_network(ctx);
    regcc_model *passing[4];
    for (size_t i = 0; i < RCC_COUNT(passing); i++) {
        passing[i] = load(device, &small);
        assert_non_null(test_try_instance(ctx, device, &small));
    }
    for (size_t i = 0; i < RCC_COUNT(passing); i++)
        regcc_model_destroy(passing[i]);
}

static void run(regcc_instance *instance, const struct rcc_graph *graph, const struct rcc_tensor *inputs,
                const struct test_outcome *expected)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        assert_int_equal(regcc_set_input(instance, graph->inputs.items[i]->name, (regcc_dtype)inputs[i].dtype,
                                         inputs[i].data, test_tensor_bytes(&inputs[i]), NULL),
                         REGCC_OK);
    assert_int_equal(regcc_run(instance, NULL), REGCC_OK);
    size_t size = test_tensor_bytes(expected->outputs);
    void *got = malloc(size);
    assert_int_equal(regcc_get_output(instance, graph->outputs.items[0].name,
                                      (regcc_dtype)expected->outputs->dtype, got, size, NULL),
                     REGCC_OK);
    assert_memory_equal(got, expected->outputs->data, size);
    free(got);
}

int main(int argc, char **argv)
{
    assert_int_equal(argc, 3);
    struct rcc_ctx ctx = {0};
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.target = RCC_TARGET_ROCKET;
    const struct rcc_graph *graph = rcc_read_graph(&ctx, argv[1], NULL, 0);
    struct test_build build = {0};
    assert_true(graph && test_try_build(&ctx, graph, options, &build));
    const struct rcc_tensor *inputs = test_random_inputs(&ctx, graph, 1);
    struct test_outcome expected = test_run(&ctx, test_strict_simulator(&ctx, 1), &build, inputs);

    regcc_device *device = test_device(&ctx, 0);
    make_holes(&ctx, device);
    regcc_instance *instance = test_try_instance(&ctx, device, &build);
    assert_non_null(instance);
    for (long runs = strtol(argv[2], NULL, 10); runs > 0; runs--)
        run(instance, graph, inputs, &expected);
    print_counts(&ctx, build.compilation.schedule);
    rcc_arena_free(&ctx.arena);
    return 0;
}
