#include "tests/support/graph_run.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/cli/common/device.h"
#include "compiler/emit/emit.h"
#include "ir/base/numbers.h"
#include "tests/support/bank_rule.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

bool test_try_build_all(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t count,
                        struct rcc_options options, struct test_build *out_build)
{
    const char *path = rcc_format(&ctx->arena, "%s/built.rcb", test_temp_dir());
    struct rcc_compilation *compilation = &out_build->compilation;
    out_build->graph = graphs->graph;
    bool built = rcc_compile(ctx, graphs, count, &options, compilation) &&
                 rcc_write_bundle(ctx, compilation->bundle, compilation->schedule, path) &&
                 rcc_read_file(ctx, RCC_NOWHERE, path, &out_build->file);
    remove(path);
    if (built)
        test_assert_bank_rule(compilation->bundle);
    return built;
}

bool test_try_build(struct rcc_ctx *ctx, const struct rcc_graph *graph, struct rcc_options options,
                    struct test_build *out_build)
{
    return test_try_build_all(ctx, &(struct rcc_named_graph){"main", graph}, 1, options, out_build);
}

struct test_build test_build_text(struct rcc_ctx *ctx, const char *text, struct rcc_options options)
{
    struct test_build build = {0};
    if (!test_try_build(ctx, test_graph_text(ctx, "built.rcg", text), options, &build))
        fail_msg("%s%s", text, test_printed_diagnostics(ctx, false));
    return build;
}

static void destroy_model(void *model)
{
    regcc_model_destroy(model);
}

regcc_device *test_strict_simulator(struct rcc_ctx *ctx, uint64_t seed)
{
    regcc_simulator_options options = {.size = sizeof options,
                                       .threads = 1,
                                       .poison_scratch = true,
                                       .separate_memory = seed % 2,
                                       .shuffle_seed = rcc_random_at(seed, 0) | 1};
    regcc_device *device = rcc_cli_open_device(ctx, REGCC_DRIVER_SIMULATOR, &options);
    assert_non_null(device);
    return device;
}

static void close_device(void *device)
{
    regcc_device_close(device);
}

regcc_device *test_device(struct rcc_ctx *ctx, uint64_t seed)
{
    const char *choice = getenv("REGCC_TEST_DEVICE");
    if (!choice)
        return test_strict_simulator(ctx, seed);
    assert_string_equal(choice, "driver");
    /* Not through the tool's helper, which would fall back to the simulator and leave a note in ctx. */
    regcc_device *device;
    regcc_error error;
    if (regcc_device_open(NULL, &device, &error))
        fail_msg("%s", error.message);
    rcc_defer(&ctx->arena, close_device, device);
    return device;
}

regcc_instance *test_try_instance(struct rcc_ctx *ctx, regcc_device *device, const struct test_build *build)
{
    regcc_model *model;
    regcc_error error;
    if (!rcc_cli_runtime_ok(
            ctx, regcc_model_load_memory(device, build->file.data, build->file.size, &model, &error), &error))
        return NULL;
    rcc_defer(&ctx->arena, destroy_model, model);
    return rcc_cli_create_instance(ctx, model);
}

size_t test_tensor_bytes(const struct rcc_tensor *tensor)
{
    return (size_t)(rcc_shape_elements(&tensor->shape) * rcc_dtypes[tensor->dtype].size);
}

static struct rcc_tensor tensor_like(struct rcc_ctx *ctx, const struct rcc_node *node)
{
    struct rcc_tensor tensor = {node->dtype, node->shape, NULL};
    tensor.data = rcc_alloc(&ctx->arena, test_tensor_bytes(&tensor), 1);
    return tensor;
}

bool test_try_run(struct rcc_ctx *ctx, regcc_device *device, const struct test_build *build,
                  const struct rcc_tensor *inputs, struct test_outcome *out_outcome)
{
    const struct rcc_graph *graph = build->graph;
    regcc_instance *instance = test_try_instance(ctx, device, build);
    if (!instance)
        return false;
    regcc_error error;
    regcc_status status = REGCC_OK;
    for (size_t i = 0; !status && i < graph->inputs.count; i++)
        status = regcc_set_input(instance, graph->inputs.items[i]->name, (regcc_dtype)inputs[i].dtype,
                                 inputs[i].data, test_tensor_bytes(&inputs[i]), &error);
    if (!status)
        status = regcc_run(instance, &error);
    struct rcc_tensor *outputs = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, graph->outputs.count);
    for (size_t i = 0; !status && i < graph->outputs.count; i++) {
        outputs[i] = tensor_like(ctx, graph->outputs.items[i].node);
        memcpy(outputs[i].shape.dims, regcc_instance_output(instance, i)->dims,
               (size_t)outputs[i].shape.rank * sizeof(int64_t));
        status = regcc_get_output(instance, graph->outputs.items[i].name, (regcc_dtype)outputs[i].dtype,
                                  outputs[i].data, test_tensor_bytes(&outputs[i]), &error);
    }
    const regcc_simulator_counters *counters = regcc_simulator_last_run(instance);
    *out_outcome = (struct test_outcome){outputs, counters ? *counters : (regcc_simulator_counters){0}};
    return rcc_cli_runtime_ok(ctx, status, &error);
}

struct test_outcome test_run(struct rcc_ctx *ctx, regcc_device *device, const struct test_build *build,
                             const struct rcc_tensor *inputs)
{
    struct test_outcome outcome = {0};
    if (!test_try_run(ctx, device, build, inputs, &outcome))
        fail_msg("%s", test_printed_diagnostics(ctx, false));
    return outcome;
}

struct rcc_tensor *test_random_inputs(struct rcc_ctx *ctx, const struct rcc_graph *graph, uint64_t seed)
{
    struct rcc_tensor *inputs = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        const struct rcc_dtype_info *type = &rcc_dtypes[node->dtype];
        struct rcc_constant values = {.kind = RCC_CONSTANT_RANDOM,
                                      .dtype = node->dtype,
                                      .shape = node->shape,
                                      .seed = rcc_random_at(seed, i),
                                      .scale =
                                          type->is_float ? 1 : (double)rcc_min(type->max, INT16_MAX) + 1};
        inputs[i] = tensor_like(ctx, node);
        rcc_constant_read_as(&values, 0, 1, rcc_shape_elements(&node->shape), node->dtype, inputs[i].data);
    }
    return inputs;
}

bool test_same_outputs(const struct rcc_graph *graph, const struct test_outcome *a,
                       const struct test_outcome *b)
{
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (memcmp(a->outputs[i].data, b->outputs[i].data, test_tensor_bytes(&a->outputs[i])) != 0)
            return false;
    return true;
}
