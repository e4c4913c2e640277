/* examples/llm/llama.rcg at the sizes of Qwen2.5-1.5B, with random weights in w8a8: its modelled speed, and
 * the compiler's memory. The argument `speed` leaves out the second, which takes longer. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compiler/cost/cost.h"
#include "compiler/emit/emit.h"
#include "compiler/option_table.h"
#include "ir/base/numbers.h"

#define GRAPH REGCC_SOURCE_DIR "/examples/llm/llama.rcg"

enum { HIDDEN = 1536, LAYERS = 28, HEADS = 12, KV_HEADS = 2, WIDTH = 128, FFN = 8960, VOCABULARY = 151936 };
enum { CONTEXT = 128, DECODE_PERCENT = 80, PREFILL_MS = 160, MEMORY_MIB = 1024, SAMPLE_US = 2000 };

/* In matmuls, each of which a decode step reads once as a byte. */
static const double weights =
    (double)HIDDEN * (VOCABULARY + LAYERS * (2 * (HEADS + KV_HEADS) * WIDTH + 3 * FFN));

static bool set_request(struct rcc_ctx *ctx, struct rcc_request *request)
{
    static const struct {
        const char *name;
        int value;
    } settings[] = {{"D", HIDDEN},          {"LAYERS", LAYERS}, {"HEADS", HEADS},
                    {"KV_HEADS", KV_HEADS}, {"WIDTH", WIDTH},   {"FF", FFN},
                    {"VOCAB", VOCABULARY},  {"L", CONTEXT},     {"RANDOM", 1}};
    bool ok = rcc_request_set(ctx, request, "quantize", "w8a8") &&
              rcc_request_set(ctx, request, "dim", "QKV_BIAS=true") &&
              rcc_request_set(ctx, request, "dim", rcc_format(&ctx->arena, "M=1,%d", CONTEXT));
    for (size_t i = 0; ok && i < RCC_COUNT(settings); i++)
        ok = rcc_request_set(ctx, request, "dim",
                             rcc_format(&ctx->arena, "%s=%d", settings[i].name, settings[i].value));
    return ok;
}

static const char *verdict(bool is_met)
{
    return is_met ? "Met" : "**Missed**";
}

static bool report_speed(const struct rcc_bundle *bundle)
{
    double decode_us = bundle->entry_notes.items[0].modelled_us;
    double prefill_ms = bundle->entry_notes.items[1].modelled_us / 1000;
    double limit_us = weights / rcc_machine_for(RCC_TARGET_ANY).memory_bytes_per_us;
    double percent = 100 * limit_us / decode_us;
    printf("| Qwen2.5-1.5B's shape in w8a8: decoding at %d tokens of context, tokens a second | %.1f | | |\n",
           CONTEXT, 1e6 / decode_us);
    printf("| The same, as a share of the %.1f that reading the weights allows | %.1f%% | At least %d%% | %s "
           "|\n",
           1e6 / limit_us, percent, DECODE_PERCENT, verdict(percent >= DECODE_PERCENT));
    printf("| Its prefill of %d tokens, ms | %.0f | At most %d | %s |\n", CONTEXT, prefill_ms, PREFILL_MS,
           verdict(prefill_ms <= PREFILL_MS));
    printf("| The same, in tokens a second | %.0f | | |\n", CONTEXT * 1000 / prefill_ms);
    return percent >= DECODE_PERCENT && prefill_ms <= PREFILL_MS;
}

static bool compile(bool writes)
{
    struct rcc_ctx ctx = {0};
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    struct rcc_compilation result;
    size_t count;
    const struct rcc_named_graph *graphs =
        set_request(&ctx, &request) ? rcc_request_graphs(&ctx, &request, GRAPH, &count) : NULL;
    bool met = graphs && rcc_compile(&ctx, graphs, count, &request.options, &result) &&
               (!writes || rcc_write_bundle(&ctx, result.bundle, result.schedule, "/dev/null")) &&
               report_speed(result.bundle);
    rcc_print_diagnostics(&ctx, stderr, false);
    rcc_arena_free(&ctx.arena);
    return met;
}

/* The kernel keeps no peak of this figure, and the peak that it does keep counts mapped files too. */
static double anonymous_mib(pid_t process)
{
    static const char key[] = "RssAnon:";
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/status", (int)process);
    FILE *status = fopen(text, "r");
    if (!status)
        return 0;
    double kib = 0;
    while (fgets(text, sizeof text, status))
        if (strncmp(text, key, strlen(key)) == 0)
            kib = strtod(text + strlen(key), NULL);
    fclose(status);
    return kib / 1024;
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "speed"))
        return compile(false) ? EXIT_SUCCESS : EXIT_FAILURE;
    pid_t child = fork();
    if (child == 0)
        exit(compile(true) ? EXIT_SUCCESS : EXIT_FAILURE);
    int status = -1;
    double peak = 0;
    while (child > 0 && waitpid(child, &status, WNOHANG) == 0) {
        peak = fmax(peak, anonymous_mib(child));
        usleep(SAMPLE_US);
    }
    printf("compile  %6.0f MiB of anonymous memory at most (target: under %d)\n", peak, MEMORY_MIB);
    return status == 0 && peak > 0 && peak < MEMORY_MIB ? EXIT_SUCCESS : EXIT_FAILURE;
}
