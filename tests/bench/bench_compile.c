/* Compile time against graph size: from reading the file to writing the bundle. */
#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compiler/compile.h"
#include "compiler/emit/emit.h"
#include "compiler/front/front.h"
#include "ir/base/numbers.h"

enum { SMALL = 1000, LARGE = 10000, NODES_IN_BLOCK = 4, ROUNDS = 7, TARGET_RATIO = 15 };

/* Each writes block i, which defines v(i) from earlier values. */
typedef void block_writer(FILE *out, int i);

static void write_chain_block(FILE *out, int i)
{
    fprintf(out, "v%d = relu(v%d @ w%d + bias) + v%d\n", i, i - 1, i, i - 1);
}

/* Values from far back stay alive. */
static void write_skip_block(FILE *out, int i)
{
    fprintf(out, "v%d = relu(v%d @ w%d) * v%d + v%d\n", i, i - 1, i, i / 2,
            (int)(rcc_random_at(1, (uint64_t)i) % (uint64_t)i));
}

/* Every product is ready from the start. */
static void write_fan_block(FILE *out, int i)
{
    fprintf(out, "v%d = v%d + relu(v0 @ w%d + bias)\n", i, i - 1, i);
}

static const struct shape {
    const char *name;
    block_writer *write_block;
} shapes[] = {{"chain", write_chain_block}, {"long skips", write_skip_block}, {"wide fan", write_fan_block}};

static bool write_graph(const char *path, const struct shape *shape, int nodes)
{
    FILE *out = fopen(path, "w");
    if (!out)
        return false;
    fputs("input v0: f16[32, 64]\nweight bias: f16[64] = random(0, 0.1)\n", out);
    for (int i = 1; i <= nodes / NODES_IN_BLOCK; i++) {
        fprintf(out, "weight w%d: f16[64, 64] = random(%d, 0.1)\n", i, i);
        if (i == nodes / NODES_IN_BLOCK)
            fputs("output ", out);
        shape->write_block(out, i);
    }
    return fclose(out) == 0;
}

static bool compile(const char *path)
{
    struct rcc_ctx ctx = {0};
    struct rcc_compilation result;
    struct rcc_named_graph graph = {"main", rcc_read_graph(&ctx, path, NULL, 0)};
    bool ok = graph.graph && rcc_compile(&ctx, &graph, 1, &RCC_DEFAULT_OPTIONS, &result) &&
              rcc_write_bundle(&ctx, result.bundle, result.schedule, "/dev/null");
    if (!ok)
        rcc_print_diagnostics(&ctx, stderr, false);
    rcc_arena_free(&ctx.arena);
    return ok;
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec * 1e-6;
}

/* Lowers `best_seconds` if this compilation takes the least processor time yet. Each has a process of its
 * own, as with the tool: within one process only the small graph would find its memory already paged in. */
static bool time_compile(const char *path, double *best_seconds)
{
    pid_t child = fork();
    if (child == 0)
        _exit(compile(path) ? EXIT_SUCCESS : EXIT_FAILURE);
    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) != child || status != 0)
        return false;
    *best_seconds = fmin(*best_seconds, seconds(usage.ru_utime) + seconds(usage.ru_stime));
    return true;
}

static bool meets_target(const struct shape *shape)
{
    double small = INFINITY, large = INFINITY;
    bool ok = write_graph("small.rcg", shape, SMALL) && write_graph("large.rcg", shape, LARGE);
    for (int round = 0; ok && round < ROUNDS; round++)
        ok = time_compile("small.rcg", &small) && time_compile("large.rcg", &large);
    remove("small.rcg");
    remove("large.rcg");
    if (!ok) {
        fprintf(stderr, "%s: the graph could not be written or compiled\n", shape->name);
        return false;
    }
    printf("%-10s  %d nodes %7.1f ms  %d nodes %7.1f ms  ratio %5.1f (target: at most %d)\n", shape->name,
           SMALL, small * 1000, LARGE, large * 1000, large / small, TARGET_RATIO);
    return large / small <= TARGET_RATIO;
}

int main(void)
{
    char folder[] = "/tmp/regcc-bench-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0) {
        perror(folder);
        return EXIT_FAILURE;
    }
    bool met = true;
    for (size_t i = 0; i < RCC_COUNT(shapes); i++)
        met &= meets_target(&shapes[i]);
    rmdir(folder);
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
