#include "compiler/cli/selftest_trial.h"

#include <unistd.h>

#include "compiler/cli/device.h"
#include "compiler/cli/record.h"
#include "compiler/compile.h"
#include "compiler/emit/emit.h"
#include "compiler/front/front.h"
#include "compiler/reference/accuracy.h"
#include "compiler/reference/random_inputs.h"
#include "ir/base/file.h"

/* That of `regcc check`. */
#define TOLERANCE 0.01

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

bool rcc_probe_build(struct rcc_probe_trial *trial, const struct rcc_probe *probe, enum rcc_target target)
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
    options.cores = 1;
    options.target = target;
    options.proven_recipes = UINT64_C(1) << probe->recipe | probe->needs;
    options.refused_recipes = ~options.proven_recipes;
    struct rcc_named_graph named = {.name = "main", .graph = trial->graph};
    struct rcc_compilation compilation;
    if (!rcc_compile(ctx, &named, 1, &options, &compilation))
        return false;
    trial->used_recipes = recipes_of(&compilation.schedule->entries.items[0]);
    trial->inputs = rcc_random_inputs(&ctx->arena, trial->graph, 1);
    return rcc_write_bundle(ctx, compilation.bundle, compilation.schedule, file_of(trial, "rcb"));
}

/* With its inputs set, or NULL after reporting. */
static regcc_instance *load(const struct rcc_probe_trial *trial, regcc_device *device)
{
    const regcc_model *model = rcc_cli_load_model(trial->ctx, device, file_of(trial, "rcb"));
    regcc_instance *instance = model ? rcc_cli_create_instance(trial->ctx, model) : NULL;
    for (size_t i = 0; instance && i < trial->graph->inputs.count; i++) {
        const regcc_tensor_info *info = regcc_model_input(model, 0, i);
        regcc_error error;
        regcc_status status =
            regcc_set_input(instance, info->name, info->dtype, trial->inputs[i].data, info->bytes, &error);
        if (!rcc_cli_runtime_ok(trial->ctx, status, &error))
            return NULL;
    }
    return instance;
}

/* A probe has one output, and only that node may round floats to integers. */
static bool measure(const struct rcc_probe_trial *trial, regcc_instance *instance,
                    struct rcc_accuracy *out_accuracy)
{
    struct rcc_arena *arena = &trial->ctx->arena;
    const struct rcc_node *node = trial->graph->outputs.items[0].node;
    const regcc_tensor_info *info = regcc_instance_output(instance, 0);
    struct rcc_tensor output = {node->dtype, node->shape, rcc_alloc(arena, info->bytes, 1)};
    regcc_error error;
    regcc_status status =
        regcc_get_output(instance, info->name, info->dtype, output.data, info->bytes, &error);
    const struct rcc_tensor **by_node =
        RCC_NEW_ARRAY(arena, const struct rcc_tensor *, trial->graph->nodes.count);
    by_node[node->id] = &output;
    struct rcc_trial compared = {trial->graph, trial->inputs, &output, by_node, TOLERANCE, false};
    return rcc_cli_runtime_ok(trial->ctx, status, &error) &&
           rcc_measure_accuracy(trial->ctx, &compared, out_accuracy);
}

bool rcc_probe_run(const struct rcc_probe_trial *trial, regcc_device *device, enum rcc_verdict *out_verdict,
                   const char **out_cause)
{
    regcc_instance *instance = load(trial, device);
    if (!instance)
        return false;
    regcc_error error;
    regcc_status status = regcc_run(instance, &error);
    if (status == REGCC_DEVICE_FAILED) {
        *out_verdict = RCC_HUNG;
        *out_cause = rcc_format(&trial->ctx->arena, "%s", error.message);
        return true;
    }
    struct rcc_accuracy accuracy;
    if (!rcc_cli_runtime_ok(trial->ctx, status, &error) || !measure(trial, instance, &accuracy))
        return false;
    bool passes = accuracy.outputs[0].passes;
    for (size_t i = 0; i < accuracy.roundings.count; i++)
        passes &= !accuracy.roundings.items[i].wrong;
    *out_verdict = passes ? RCC_PASSED : RCC_FAILED;
    *out_cause = passes ? "" : "its result differs from the reference";
    return true;
}

bool rcc_probe_record(const struct rcc_probe_trial *trial, regcc_device *device)
{
    device = device ? device : rcc_cli_open_device(trial->ctx, REGCC_DRIVER_SIMULATOR, NULL);
    regcc_instance *instance = device ? load(trial, device) : NULL;
    return instance && rcc_record_run(trial->ctx, instance, trial->stem);
}

void rcc_probe_remove_files(const struct rcc_probe_trial *trial)
{
    unlink(file_of(trial, "rcg"));
    unlink(file_of(trial, "rcb"));
}
