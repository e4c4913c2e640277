/* Times host steps on one thread, each beside a memcpy that reads and writes as many bytes in all.
 * An argument picks the cases whose names contain it. A time that misses its target is starred, and fails. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "ir/base/numbers.h"
#include "tests/support/typical_steps.h"

enum { RUNS = 25 };

static double target_of(const struct typical *bench)
{
    if (bench->program == sum)
        return 2; /* layout changes too */
    if (bench->argument == RCC_HOST_SOFTMAX)
        return 6;
    return bench->argument == RCC_HOST_RMSNORM || bench->argument == RCC_HOST_LAYERNORM ? 3 : INFINITY;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Returns the bytes that the step reads and writes. */
static int64_t fill(struct builder *b)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < b->step.operand_count; i++) {
        const struct rcc_operand *o = &b->operands[i];
        for (int64_t at = 0; at < b->sizes[i] / rcc_dtypes[o->dtype].size; at++)
            rcc_store_real(o->dtype, b->buffers[i], at, (double)(at * 37 % 101 + 1) / 16);
        bytes += (o->row_step[0] || o->col_step[0] ? b->step.dims[0] : 1) * b->step.dims[1] *
                 rcc_dtypes[o->dtype].bits / 8;
    }
    return bytes;
}

/* The best time of the step, as a multiple of the best memcpy. Each runs twice in a row, to find the caches
 * as it left them. Ends the builder. */
static double measure(struct builder *b)
{
    size_t bytes = (size_t)(fill(b) / 2);
    struct rcc_host_plan *plan = rcc_host_prepare(&b->step, RCC_HOST_ISA_BEST);
    char *workspace = malloc(rcc_host_workspace_size(plan, NULL));
    /* Half a page out of step: memcpy is slow on some CPUs when both ends share their low address bits. */
    size_t apart = (size_t)rcc_round_up((int64_t)bytes, 4096) + 2048;
    char *from = memset(aligned_alloc(2048, 2 * apart), 1, 2 * apart), *to = from + apart;
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    double best[2] = {1e9, 1e9};
    for (int run = 0; run < 4 * RUNS; run++) {
        int is_step = run / 2 % 2;
        double start = now();
        if (is_step)
            rcc_host_run(plan, b->buffers, NULL, workspace);
        else
            copy(to, from, bytes);
        double time = now() - start;
        best[is_step] = time < best[is_step] ? time : best[is_step];
    }
    free(workspace);
    free(from);
    rcc_host_plan_destroy(plan);
    build_end(b);
    return best[1] / best[0];
}

int main(int argc, char **argv)
{
    static const int64_t shapes[][2] = {{512, 768}, {512, 3072}, {12 * 512, 512}};
    const char *filter = argc > 1 ? argv[1] : "";
    bool any_missed = false;
    printf("%-30s %9s  %9s  %9s\n", "times memcpy", "512x768", "512x3072", "6144x512");
    for (const struct typical *bench = typical_steps; bench < typical_steps + RCC_COUNT(typical_steps);
         bench++) {
        if (!strstr(bench->name, filter))
            continue;
        printf("%-30s", bench->name);
        for (size_t s = 0; s < RCC_COUNT(shapes); s++) {
            double ratio = measure(build_typical(bench, shapes[s][0], shapes[s][1]));
            printf(" %9.2f%c", ratio, ratio > target_of(bench) ? '*' : ' ');
            any_missed |= ratio > target_of(bench);
        }
        printf("\n");
    }
    return any_missed;
}
