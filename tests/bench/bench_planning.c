/* Planning a Llama-like model of 32 layers, beside reading its weights once from the page cache. */
#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "compiler/compile.h"
#include "compiler/front/front.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"

enum { LAYERS = 32, HIDDEN = 1024, WIDE = 2816, HEAD = 64, KV = 256, ROUNDS = 5, BLOCK = 1 << 17 };

static const struct matrix {
    const char *name;
    int n, k; /* stored as [N, K], as PyTorch does */
} matrices[] = {{"wq", HIDDEN, HIDDEN}, {"wk", KV, HIDDEN},   {"wv", KV, HIDDEN},    {"wo", HIDDEN, HIDDEN},
                {"gate", WIDE, HIDDEN}, {"up", WIDE, HIDDEN}, {"down", HIDDEN, WIDE}};

static bool write_weights(struct rcc_arena *arena)
{
    const char *header = "";
    long long bytes = 0;
    for (int layer = 1; layer <= LAYERS; layer++) {
        for (const struct matrix *m = matrices; m < matrices + RCC_COUNT(matrices); m++) {
            long long end = bytes + 2LL * m->n * m->k;
            header = rcc_format(
                arena, "%s%c\"%s%d\":{\"dtype\":\"F16\",\"shape\":[%d,%d],\"data_offsets\":[%lld,%lld]}",
                header, bytes ? ',' : '{', m->name, layer, m->n, m->k, bytes, end);
            bytes = end;
        }
    }
    uint16_t *block = RCC_NEW_ARRAY(arena, uint16_t, BLOCK / 2);
    for (uint64_t i = 0; i < BLOCK / 2; i++)
        block[i] = rcc_f32_to_f16((float)(rcc_random_at(1, i) % 2001) * 5e-5F - 0.05F);
    FILE *out = fopen("model.safetensors", "wb");
    if (!out)
        return false;
    uint64_t length = strlen(header) + 1;
    bool ok = fwrite(&length, sizeof length, 1, out) && fprintf(out, "%s}", header) > 0;
    for (; ok && bytes > 0; bytes -= BLOCK)
        ok = fwrite(block, (size_t)rcc_min(bytes, BLOCK), 1, out);
    return fclose(out) == 0 && ok;
}

static void write_layer(FILE *out, int i)
{
    for (const struct matrix *m = matrices; m < matrices + RCC_COUNT(matrices); m++)
        fprintf(out, "weight %s%d: f16[%d, %d] = file(\"model.safetensors\", \"%s%d\")\n", m->name, i, m->n,
                m->k, m->name, i);
    fprintf(out, "n%d = rmsnorm(x%d, gain)\n", i, i - 1);
    for (const struct matrix *m = matrices; m < matrices + 3; m++)
        fprintf(out, "%s%d = transpose(reshape(n%d @ transpose(%s%d), shape=[M, %d, %d]), perm=[1, 0, 2])\n",
                m->name + 1, i, i, m->name, i, m->n / HEAD, HEAD);
    fprintf(out, "a%d = transpose(attention(q%d, k%d, v%d, causal=true), perm=[1, 0, 2])\n", i, i, i, i);
    fprintf(out, "r%d = x%d + reshape(a%d, shape=[M, %d]) @ transpose(wo%d)\n", i, i - 1, i, HIDDEN, i);
    fprintf(out, "m%d = rmsnorm(r%d, gain)\n", i, i);
    fprintf(out, "h%d = silu(m%d @ transpose(gate%d)) * (m%d @ transpose(up%d))\n", i, i, i, i, i);
    fprintf(out, "%sx%d = r%d + h%d @ transpose(down%d)\n", i == LAYERS ? "output " : "", i, i, i, i);
}

static bool write_graph(int tokens)
{
    FILE *out = fopen("model.rcg", "w");
    if (!out)
        return false;
    fprintf(out, "dim M = %d\ninput x0: f16[M, %d]\nweight gain: f16[%d] = random(1)\n", tokens, HIDDEN,
            HIDDEN);
    for (int layer = 1; layer <= LAYERS; layer++)
        write_layer(out, layer);
    return fclose(out) == 0;
}

static double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

/* These two lower `best_ms` if they take the least processor time yet. */
static bool time_reading(double *best_ms)
{
    char block[BLOCK];
    double start = now_ms();
    FILE *in = fopen("model.safetensors", "rb");
    if (!in)
        return false;
    while (fread(block, 1, sizeof block, in) == sizeof block)
        continue;
    bool ok = !ferror(in);
    fclose(in);
    *best_ms = fmin(*best_ms, now_ms() - start);
    return ok;
}

static bool time_planning(double *best_ms)
{
    struct rcc_ctx ctx = {0};
    struct rcc_compilation result;
    struct rcc_named_graph graph = {"main", rcc_read_graph(&ctx, "model.rcg", NULL, 0)};
    double start = now_ms();
    bool ok = graph.graph && rcc_compile(&ctx, &graph, 1, &RCC_DEFAULT_OPTIONS, &result);
    *best_ms = fmin(*best_ms, now_ms() - start);
    if (!ok)
        rcc_print_diagnostics(&ctx, stderr, false);
    rcc_arena_free(&ctx.arena);
    return ok;
}

static bool meets_target(int tokens)
{
    double reading = INFINITY, planning = INFINITY;
    bool ok = write_graph(tokens);
    for (int round = 0; ok && round < ROUNDS; round++)
        ok = time_reading(&reading) && time_planning(&planning);
    if (!ok) {
        fprintf(stderr, "%d tokens: the model could not be written, read or compiled\n", tokens);
        return false;
    }
    printf("%3d tokens  planning %7.1f ms  reading %7.1f ms  ratio %5.2f (target: under 1)\n", tokens,
           planning, reading, planning / reading);
    return planning < reading;
}

int main(void)
{
    static const int tokens[] = {1, 16, 128, 512};
    char folder[] = "/tmp/regcc-bench-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0) {
        perror(folder);
        return EXIT_FAILURE;
    }
    struct rcc_arena arena = {0};
    bool is_written = write_weights(&arena), met = is_written;
    if (!is_written)
        perror("model.safetensors");
    for (size_t i = 0; is_written && i < RCC_COUNT(tokens); i++)
        met &= meets_target(tokens[i]);
    rcc_arena_free(&arena);
    remove("model.safetensors");
    remove("model.rcg");
    rmdir(folder);
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
