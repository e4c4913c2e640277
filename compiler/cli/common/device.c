#include "compiler/cli/common/device.h"

#include <strings.h>

#include "compiler/cli/common/cli.h"
#include "ir/base/file.h"
#include "ir/base/numbers.h"

static const char *const driver_names[] = {
    [REGCC_DRIVER_AUTO] = "auto",
    [REGCC_DRIVER_RKNPU] = "rknpu",
    [REGCC_DRIVER_ROCKET] = "rocket",
    [REGCC_DRIVER_SIMULATOR] = "sim",
};

bool rcc_cli_parse_device(struct rcc_ctx *ctx, const char *command, const char *text,
                          regcc_driver *out_driver)
{
    for (size_t i = 0; i < RCC_COUNT(driver_names); i++) {
        if (strcasecmp(text, driver_names[i]) == 0) {
            *out_driver = (regcc_driver)i;
            return true;
        }
    }
    rcc_cli_usage_error(ctx, command, "--device takes auto, sim, rknpu or rocket, not '%s'", text);
    return false;
}

bool rcc_cli_runtime_ok(struct rcc_ctx *ctx, regcc_status status, const regcc_error *error)
{
    return !status || rcc_error(ctx, RCC_NOWHERE, "%s", error->message);
}

static void close_device(void *device)
{
    regcc_device_close(device);
}

static void destroy_model(void *model)
{
    regcc_model_destroy(model);
}

static void destroy_instance(void *instance)
{
    regcc_instance_destroy(instance);
}

regcc_device *rcc_cli_open_device(struct rcc_ctx *ctx, regcc_driver driver,
                                  const regcc_simulator_options *simulator)
{
    regcc_device_options options = {.size = sizeof options, .driver = driver};
    return rcc_cli_open_device_with(ctx, &options, simulator);
}

regcc_device *rcc_cli_open_device_with(struct rcc_ctx *ctx, const regcc_device_options *options,
                                       const regcc_simulator_options *simulator)
{
    regcc_driver driver = options->driver;
    regcc_device *device = NULL;
    regcc_error error;
    regcc_status status = REGCC_OK;
    if (driver != REGCC_DRIVER_SIMULATOR)
        status = regcc_device_open(options, &device, &error);
    /* An NPU that is there but cannot be opened is an error, not a reason to simulate. */
    bool falls_back = driver == REGCC_DRIVER_AUTO && status == REGCC_NO_DEVICE;
    if (driver == REGCC_DRIVER_SIMULATOR || falls_back)
        status = regcc_device_open_simulator(simulator, &device, &error);
    if (!rcc_cli_runtime_ok(ctx, status, &error))
        return NULL;
    rcc_defer(&ctx->arena, close_device, device);
    if (driver == REGCC_DRIVER_AUTO)
        rcc_note(ctx, RCC_NOWHERE, "device: %s%s", driver_names[regcc_device_driver(device)],
                 falls_back ? " (the simulator, as no NPU is available)" : "");
    return device;
}

regcc_model *rcc_cli_load_model(struct rcc_ctx *ctx, regcc_device *device, const char *path)
{
    regcc_model *model;
    regcc_error error;
    if (rcc_cli_runtime_ok(ctx, regcc_model_load(device, path, &model, &error), &error))
        rcc_defer(&ctx->arena, destroy_model, model);
    return model;
}

regcc_model *rcc_cli_load_whole_model(struct rcc_ctx *ctx, regcc_device *device, const char *path)
{
    struct rcc_bytes bytes;
    if (!rcc_read_file(ctx, RCC_NOWHERE, path, &bytes))
        return NULL;
    regcc_model *model;
    regcc_error error;
    if (regcc_model_load_memory(device, bytes.data, bytes.size, &model, &error))
        rcc_error(ctx, rcc_file_loc(ctx, path), "%s", error.message);
    else
        rcc_defer(&ctx->arena, destroy_model, model);
    return model;
}

regcc_instance *rcc_cli_create_instance(struct rcc_ctx *ctx, const regcc_model *model)
{
    return rcc_cli_create_instance_with(ctx, model, NULL);
}

regcc_instance *rcc_cli_create_instance_with(struct rcc_ctx *ctx, const regcc_model *model,
                                             const regcc_instance_options *options)
{
    regcc_instance *instance;
    regcc_error error;
    if (rcc_cli_runtime_ok(ctx, regcc_instance_create(model, options, &instance, &error), &error))
        rcc_defer(&ctx->arena, destroy_instance, instance);
    return instance;
}
