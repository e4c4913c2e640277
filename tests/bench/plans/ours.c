/* Compiles with default settings, and splits the modelled time by what takes it. */
#include <stdlib.h>
#include <unistd.h>

#include "compiler/compile.h"
#include "compiler/front/front.h"
#include "tests/bench/plans/plans.h"

enum { ENCODER_TOKENS = 512 };
#define ENCODER_TIME_TARGET 2.5
#define ENCODER_SCRATCH_TARGET 1.15

enum share { MATMULS, STANDALONE, SUBMITS, HOST, SYNCS, WAITS, OVERLAP, SHARE_COUNT };

struct shares {
    double us[SHARE_COUNT];
};

static double sum_of(const struct shares *shares)
{
    double us = 0;
    for (int i = 0; i < SHARE_COUNT; i++)
        us += shares->us[i];
    return us;
}

static struct shares slowest_place(const struct rcc_stage *stage)
{
    struct shares places[RCC_HOST + 1] = {0}, *slowest = places;
    for (size_t j = 0; j < stage->jobs.count; j++) {
        const struct rcc_job *job = &stage->jobs.items[j];
        places[job->core].us[SUBMITS] += stage->note.submit_us;
        for (const struct rcc_task *task = job->tasks.items; task < job->tasks.items + job->tasks.count;
             task++)
            places[job->core].us[task->kind == RCC_KIND_CONV ? MATMULS : STANDALONE] += task->modelled_us;
    }
    for (size_t i = 0; i < stage->steps.count; i++)
        places[RCC_HOST].us[HOST] += stage->steps.items[i].modelled_us;
    for (int place = 1; place <= RCC_HOST; place++)
        if (sum_of(&places[place]) > sum_of(slowest))
            slowest = &places[place];
    return *slowest;
}

static struct shares critical_path(const struct rcc_entry *entry)
{
    struct shares path = {0};
    for (size_t s = 0; s < entry->stages.count; s++) {
        const struct rcc_stage *stage = &entry->stages.items[s];
        struct shares slowest = slowest_place(stage);
        slowest.us[SYNCS] = stage->note.transfer_us;
        slowest.us[WAITS] = stage->note.modelled_us - sum_of(&slowest);
        for (int i = 0; i < SHARE_COUNT; i++)
            path.us[i] += slowest.us[i];
    }
    path.us[OVERLAP] = entry->note.modelled_us - sum_of(&path);
    return path;
}

static const struct rcc_entry *compile(struct rcc_ctx *ctx, const struct rcc_graph *graph, int cores)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = cores;
    struct rcc_compilation result;
    if (!graph || !rcc_compile(ctx, &(struct rcc_named_graph){"main", graph}, 1, &options, &result))
        return NULL;
    return result.schedule->entries.items;
}

static const struct rcc_graph *layer_graph(struct rcc_ctx *ctx, const struct layer *layer)
{
    char path[] = "/tmp/regcc-layer-XXXXXX.rcg";
    int file = mkstemps(path, sizeof ".rcg" - 1);
    if (file < 0) {
        rcc_error(ctx, RCC_NOWHERE, "cannot create %s", path);
        return NULL;
    }
    const char *in = rcc_dtypes[layer->in].name;
    dprintf(file,
            "input a: %s[%d, %d]\nweight b: %s[%d, %d] = random(1, 8)\noutput c = matmul(a, b, out=%s)\n", in,
            (int)layer->m, (int)layer->k, in, (int)layer->k, (int)layer->n, rcc_dtypes[layer->out].name);
    close(file);
    const struct rcc_graph *graph = rcc_read_graph(ctx, rcc_format(&ctx->arena, "%s", path), NULL, 0);
    unlink(path);
    return graph;
}

bool price_our_plan(struct rcc_ctx *ctx, const struct layer *layer, int cores, double *out_us)
{
    const struct rcc_entry *entry = compile(ctx, layer_graph(ctx, layer), cores);
    if (!entry)
        return false;
    if (entry->note.npu_macs != entry->note.macs)
        return rcc_error(ctx, RCC_NOWHERE, "a layer's matmul fell back to the host");
    *out_us = entry->note.modelled_us;
    return true;
}

bool report_encoder_layer(struct rcc_ctx *ctx, const struct rcc_machine *machine)
{
    static const char *const names[SHARE_COUNT] = {"rest of the matmul tasks",
                                                   "standalone tasks",
                                                   "submits",
                                                   "host steps",
                                                   "cache syncs",
                                                   "handoffs and waits for DRAM",
                                                   "what overlap of the stages saves"};
    struct rcc_dim tokens = {.name = "M", .value = ENCODER_TOKENS};
    const struct rcc_entry *entry = compile(
        ctx, rcc_read_graph(ctx, REGCC_SOURCE_DIR "/examples/encoder_layer.rcg", &tokens, 1), RCC_CORES);
    if (!entry)
        return false;
    const struct rcc_entry_note *note = &entry->note;
    double peak = peak_us(machine, RCC_F16, note->macs);
    struct shares path = critical_path(entry);
    path.us[MATMULS] -= peak;
    printf("\n| BERT-base layer, %d tokens, µs: MACs at the three-core peak | %.0f | | |\n", ENCODER_TOKENS,
           peak);
    for (int i = 0; i < SHARE_COUNT; i++)
        printf("| The same: %s | %.0f | | |\n", names[i], path.us[i]);
    bool is_fast =
        at_most("Its whole time over its MACs at the peak", note->modelled_us / peak, ENCODER_TIME_TARGET);
    return at_most("Its scratch over the peak of live bytes",
                   (double)note->scratch_bytes / (double)note->live_bytes, ENCODER_SCRATCH_TARGET) &&
           is_fast;
}
