#include "tests/support/checked_run.h"

#include "compiler/reference/reference.h"
#include "tests/support/support.h"

const struct rcc_task *test_first_task(const struct test_build *build, enum rcc_kind kind)
{
    const struct rcc_entry *entry = build->compilation.schedule->entries.items;
    for (size_t s = 0; s < entry->stages.count; s++)
        for (size_t j = 0; j < entry->stages.items[s].jobs.count; j++) {
            const struct rcc_job *job = &entry->stages.items[s].jobs.items[j];
            for (size_t t = 0; t < job->tasks.count; t++)
                if (job->tasks.items[t].kind == kind)
                    return &job->tasks.items[t];
        }
    return NULL;
}

struct rcc_distance test_distance_from_reference(struct rcc_ctx *ctx, const struct test_build *build,
                                                 const struct rcc_tensor *inputs)
{
    struct rcc_tensor reference;
    assert_int_equal(build->graph->outputs.count, 1);
    assert_true(rcc_reference_run(ctx, build->graph, inputs, NULL, &reference));
    return rcc_distance_between(test_run(ctx, test_strict_simulator(ctx, 1), build, inputs).outputs,
                                &reference);
}
