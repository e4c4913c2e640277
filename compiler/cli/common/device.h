/* The --device option, and the runtime's errors as diagnostics. */
#pragma once

#include "ir/base/diag.h"
#include "regcc/simulator.h"

#define RCC_DEVICE_HELP                  \
    "  --device auto|sim|rknpu|rocket\n" \
    "                        where to run (auto, which says what it took)\n"

/* Reads auto, sim, rknpu or rocket. A failure is reported as wrong usage of `command`. */
bool rcc_cli_parse_device(struct rcc_ctx *ctx, const char *command, const char *text,
                          regcc_driver *out_driver);

/* REGCC_DRIVER_AUTO falls back to the simulator, and a note says which device it took. `simulator` may be
 * NULL. Each of these three lasts until the arena is freed, and is NULL after a report. */
regcc_device *rcc_cli_open_device(struct rcc_ctx *ctx, regcc_driver driver,
                                  const regcc_simulator_options *simulator);
regcc_model *rcc_cli_load_model(struct rcc_ctx *ctx, regcc_device *device, const char *path);
/* Keeps on the host even the weights that only the NPU reads, as rcc_record_run needs. */
regcc_model *rcc_cli_load_whole_model(struct rcc_ctx *ctx, regcc_device *device, const char *path);
regcc_instance *rcc_cli_create_instance(struct rcc_ctx *ctx, const regcc_model *model);

/* The same, with the runtime's options. */
regcc_device *rcc_cli_open_device_with(struct rcc_ctx *ctx, const regcc_device_options *options,
                                       const regcc_simulator_options *simulator);
regcc_instance *rcc_cli_create_instance_with(struct rcc_ctx *ctx, const regcc_model *model,
                                             const regcc_instance_options *options);

/* Whether `status` is REGCC_OK; if not, reports `error`. */
bool rcc_cli_runtime_ok(struct rcc_ctx *ctx, regcc_status status, const regcc_error *error);
