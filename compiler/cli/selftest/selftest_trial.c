#include "compiler/cli/selftest/selftest_trial.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "compiler/cli/cases/record.h"
#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/device.h"
#include "compiler/cli/common/run_times.h"
#include "compiler/compile.h"
#include "compiler/emit/emit.h"
#include "compiler/front/front.h"
#include "compiler/reference/accuracy.h"
#include "compiler/reference/random_inputs.h"
#include "ir/base/file.h"
#include "ir/base/inner_ctx.h"

static const char *file_of(const struct rcc_probe_trial *trial, const char *ending)
{
    return rcc_format(&trial->ctx->arena, "%s.%s", trial->stem, ending);
}

static uint64_t recipes_of(const struct rcc_entry *entry)
{
    uint64_t recipes = 0;
    for (size_t s = 0; s < entry->stages.count; s++) {
        const struct rcc_stage *stage = &entry->stages.items[s];
        for (size_t j = 0; j < stage->jobs.count; j++)
            for (size_t t = 0; t < stage->jobs.items[j].tasks.count; t++)
                recipes |= stage->jobs.items[j].tasks.items[t].recipes;
    }
    return recipes;
}

bool rcc_probe_build(struct rcc_probe_trial *trial, const struct rcc_probe *probe)
{
    struct rcc_ctx *ctx = trial->ctx;
    struct rcc_output *source = rcc_output_open(ctx, file_of(trial, "rcg"));
    if (!source)
        return false;
    fputs(probe->graph, source->stream);
    trial->graph = rcc_output_commit(ctx, source) ? rcc_read_graph(ctx, source->path, NULL, 0) : NULL;
    if (!trial->graph)
        return false;
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = probe->uses_all_cores ? RCC_CORES : 1;
    options.target = rcc_recipes[probe->recipe].targets;
    options.proven_recipes = (probe->workload ? 0 : UINT64_C(1) << probe->recipe) | probe->needs;
    options.refused_recipes = ~options.proven_recipes;
    struct rcc_named_graph named = {.name = "main", .graph = trial->graph};
    struct rcc_compilation compilation;
    if (!rcc_compile(ctx, &named, 1, &options, &compilation))
        return false;
    trial->used_recipes = recipes_of(&compilation.schedule->entries.items[0]);
    trial->has_extreme_inputs = probe->assumption;
    trial->schedule = compilation.schedule;
    /* The costs are fitted to the sum of the stages, so a probe that is timed runs by those. */
    struct rcc_bundle bundle = *compilation.bundle;
    if (!probe->assumption)
        bundle.orders.count = bundle.items.count = bundle.item_notes.count = 0;
    return rcc_write_bundle(ctx, &bundle, compilation.schedule, file_of(trial, "rcb"));
}

/* A probe on a device. It has a context of its own, so that the device's memory is free for the next. */
struct loaded {
    struct rcc_ctx *ctx;
    const struct rcc_graph *graph;
    const struct rcc_tensor *inputs;
    regcc_instance *instance;
};

/* Few enough that most windows meet only one kind. Large numbers come in runs, so that their sums overflow.
 */
static void add_extremes(const struct rcc_tensor *input, int64_t first)
{
    enum { APART = 499, RUN = 3 };
    static const double extremes[] = {INFINITY, 60000, -INFINITY, -60000, NAN};
    for (int64_t at = first; at + RUN <= rcc_shape_elements(&input->shape); at += APART) {
        double value = extremes[(size_t)(at / APART) % RCC_COUNT(extremes)];
        for (int i = 0; i < (isfinite(value) ? RUN : 1); i++)
            rcc_store_real(input->dtype, input->data, at + i, value);
    }
}

static bool load(struct loaded *l, const struct rcc_probe_trial *trial, regcc_device *device)
{
    l->graph = trial->graph;
    l->inputs = rcc_random_inputs(&l->ctx->arena, trial->graph, 1);
    for (size_t i = 0; trial->has_extreme_inputs && i < trial->graph->inputs.count; i++)
        add_extremes(&l->inputs[i], (int64_t)i);
    const regcc_model *model = rcc_cli_load_whole_model(l->ctx, device, file_of(trial, "rcb"));
    l->instance = model ? rcc_cli_create_instance(l->ctx, model) : NULL;
    for (size_t i = 0; l->instance && i < trial->graph->inputs.count; i++) {
        const regcc_tensor_info *info = regcc_model_input(model, 0, i);
        regcc_error error;
        regcc_status status =
            regcc_set_input(l->instance, info->name, info->dtype, l->inputs[i].data, info->bytes, &error);
        if (!rcc_cli_runtime_ok(l->ctx, status, &error))
            return false;
    }
    return l->instance;
}

static void unload(struct loaded *l)
{
    rcc_cli_flush(l->ctx);
    rcc_reset_inner_ctx(l->ctx);
}

/* A probe has one output, and only that node may round floats to integers. */
static bool compare(struct loaded *l, const void *data, bool *out_is_right)
{
    const struct rcc_node *node = l->graph->outputs.items[0].node;
    struct rcc_tensor output = {node->dtype, node->shape, (void *)data};
    const struct rcc_tensor **by_node =
        RCC_NEW_ARRAY(&l->ctx->arena, const struct rcc_tensor *, l->graph->nodes.count);
    by_node[node->id] = &output;
    struct rcc_trial compared = {l->graph, l->inputs, &output, by_node, RCC_DEFAULT_TOLERANCE, false, {0}};
    struct rcc_accuracy accuracy;
    if (!rcc_measure_accuracy(l->ctx, &compared, &accuracy))
        return false;
    *out_is_right = accuracy.outputs[0].passes;
    for (size_t i = 0; i < accuracy.roundings.count; i++)
        *out_is_right &= !accuracy.roundings.items[i].wrong;
    return true;
}

/* A failure of the device is a verdict, and any other an error. */
static bool end_early(struct loaded *l, regcc_status status, const regcc_error *error,
                      struct rcc_probe_result *result)
{
    *result = (struct rcc_probe_result){RCC_HUNG, .cause = rcc_format(&l->ctx->arena, "%s", error->message)};
    return status == REGCC_DEVICE_FAILED || rcc_cli_runtime_ok(l->ctx, status, error);
}

static bool judge(struct loaded *l, size_t timed_runs, struct rcc_probe_result *result)
{
    const regcc_tensor_info *info = regcc_instance_output(l->instance, 0);
    const void *output = NULL;
    regcc_error error;
    regcc_status status = regcc_run(l->instance, &error);
    if (status == REGCC_OK)
        status = regcc_map_output(l->instance, info->name, info->dtype, info->bytes, &output, &error);
    if (status != REGCC_OK)
        return end_early(l, status, &error, result);
    const void *first = rcc_copy(&l->ctx->arena, output, info->bytes, 1);
    bool is_right;
    if (!compare(l, first, &is_right))
        return false;
    struct rcc_run_times times = {0};
    if (is_right && timed_runs)
        status = rcc_time_runs(&l->ctx->arena, l->instance, timed_runs, &times, &error);
    if (status != REGCC_OK)
        return end_early(l, status, &error, result);
    bool stays_right = memcmp(first, output, info->bytes) == 0;
    /* Cores differ slightly in every sixteenth float column (gregordinary/rockchip-npu-notes), and rocket
     * picks the core. */
    if (is_right && !stays_right && rcc_dtypes[l->graph->outputs.items[0].node->dtype].is_float &&
        !compare(l, output, &stays_right))
        return false;
    if (!is_right)
        *result = (struct rcc_probe_result){RCC_FAILED, .cause = "its result differs from the reference"};
    else if (!stays_right)
        *result =
            (struct rcc_probe_result){RCC_FAILED, .cause = "its result changed from one run to another"};
    else
        *result = (struct rcc_probe_result){RCC_PASSED, "", times.median_us};
    return true;
}

bool rcc_probe_run(const struct rcc_probe_trial *trial, regcc_device *device, size_t timed_runs,
                   struct rcc_probe_result *out_result)
{
    struct loaded l = {.ctx = rcc_new_inner_ctx(&trial->ctx->arena)};
    bool ok = load(&l, trial, device) && judge(&l, timed_runs, out_result);
    if (ok)
        out_result->cause = rcc_format(&trial->ctx->arena, "%s", out_result->cause);
    unload(&l);
    return ok;
}

bool rcc_probe_record(const struct rcc_probe_trial *trial, regcc_device *device)
{
    struct loaded l = {.ctx = rcc_new_inner_ctx(&trial->ctx->arena)};
    device = device ? device : rcc_cli_open_device(l.ctx, REGCC_DRIVER_SIMULATOR, NULL);
    bool ok = device && load(&l, trial, device) && rcc_record_run(l.ctx, l.instance, trial->stem);
    unload(&l);
    return ok;
}

void rcc_probe_remove_files(const struct rcc_probe_trial *trial)
{
    unlink(file_of(trial, "rcg"));
    unlink(file_of(trial, "rcb"));
}
