#include <stdlib.h>
#include <string.h>

#include "compiler/cli/cases/record.h"
#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/device.h"
#include "compiler/cli/common/run_times.h"
#include "compiler/cli/common/run_trace.h"
#include "compiler/cli/common/tensor_args.h"
#include "compiler/option_table.h"
#include "runtime/model.h"

static const char help[] =
    "Usage: regcc run BUNDLE [-i NAME=IN.npy].. [-o NAME=OUT.npy].. [OPTION]..\n\n"
    "Runs a bundle once. With no -o, prints the type and first values of each output.\n\n" RCC_TENSOR_HELP
    "  --fit " RCC_FIT_CHOICES "\n"
    "                        how a picture of another size is fitted (as it was compiled)\n"
    "  --entry NAME          the entry point (the smallest that takes the inputs)\n" RCC_DEVICE_HELP
    "  --reset               first reset the NPU, which fails other programs' jobs (rknpu only)\n"
    "  --warm-up             first run on zeros, for a board whose first result is stale\n"
    "  --no-ping-pong        start each task only when the last has ended, for a board that hangs\n"
    "  --core 0|1|2          the core for a bundle of one core (0; not on rocket)\n"
    "  --trace FILE          write when each job and host step ran, for ui.perfetto.dev\n"
    "  --repeat N            then time N more runs\n"
    "  --record DIR          save the NPU's work as DIR/*/case.json, for 'regcc replay'\n";

struct request {
    const char *bundle, *entry, *record, *trace;
    struct rcc_tensor_args inputs, outputs;
    regcc_device_options device;
    regcc_instance_options instance;
    int64_t repeat;
    bool has_fit;
};

struct run {
    struct rcc_ctx *ctx;
    const struct request *request;
    const regcc_model *model;
    size_t entry;
    regcc_instance *instance;
};

static bool parse_option(struct rcc_ctx *ctx, int option, char **argv, struct request *request)
{
    switch (option) {
    case 'i':
        return rcc_tensor_args_add(ctx, argv[0], &request->inputs, optarg);
    case 'o':
        return rcc_tensor_args_add(ctx, argv[0], &request->outputs, optarg);
    case 'd':
        return rcc_cli_parse_device(ctx, argv[0], optarg, &request->device.driver);
    case 'f': {
        int choice = rcc_choose(ctx, "fit", optarg, RCC_FIT_CHOICES);
        request->inputs.fit = (enum rcc_fit)choice;
        request->has_fit = true;
        return choice >= 0;
    }
    case 's':
        request->device.reset = true;
        return true;
    case 'w':
        request->instance.warm_up = true;
        return true;
    case 'p':
        request->instance.no_ping_pong = true;
        return true;
    case 'e':
        request->entry = optarg;
        return true;
    case 'r':
        request->record = optarg;
        return true;
    case 't':
        request->trace = optarg;
        return true;
    case 'c':
        if (rcc_cli_integer(optarg, 0, RCC_CORES - 1, &request->instance.core)) {
            request->instance.core += REGCC_CORE_0;
            return true;
        }
        rcc_cli_usage_error(ctx, argv[0], "--core takes 0, 1 or 2, not '%s'", optarg);
        return false;
    case 'n':
        if (rcc_cli_integer(optarg, 1, RCC_MAX_TIMED_RUNS, &request->repeat))
            return true;
        rcc_cli_usage_error(ctx, argv[0], "--repeat takes a number from 1 to %d, not '%s'",
                            RCC_MAX_TIMED_RUNS, optarg);
        return false;
    default:
        rcc_cli_bad_option(ctx, option, argv);
        return false;
    }
}

static bool find_named_entry(struct run *run)
{
    const char *names = "";
    for (run->entry = 0; run->entry < regcc_model_entry_count(run->model); run->entry++) {
        const char *name = regcc_model_entry(run->model, run->entry)->name;
        if (strcmp(name, run->request->entry) == 0)
            return true;
        names = rcc_format(&run->ctx->arena, "%s%s'%s'", names, run->entry ? ", " : "", name);
    }
    rcc_error(run->ctx, rcc_file_loc(run->ctx, run->request->bundle), "there is no entry point '%s'",
              run->request->entry);
    return rcc_hint(run->ctx, "the bundle has %s", names);
}

typedef const regcc_tensor_info *tensor_getter(const regcc_model *model, size_t entry, size_t index);

static bool check_names(const struct run *run, const struct rcc_tensor_args *args, tensor_getter *get,
                        size_t count)
{
    const char **names = RCC_NEW_ARRAY(&run->ctx->arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = get(run->model, run->entry, i)->name;
    return rcc_tensor_args_check_names(run->ctx, args, names, count);
}

static struct rcc_shape shape_of(const regcc_tensor_info *info)
{
    struct rcc_shape shape = {.rank = (int)info->rank};
    memcpy(shape.dims, info->dims, info->rank * sizeof *info->dims);
    return shape;
}

/* Of all entry points, the input's shape that is nearest to the picture's size. */
static struct rcc_shape nearest_shape(const struct run *run, const struct rcc_picture *picture, size_t index)
{
    struct rcc_shape nearest = shape_of(regcc_model_input(run->model, 0, index));
    for (size_t entry = 1; entry < regcc_model_entry_count(run->model); entry++) {
        const regcc_tensor_info *info = regcc_model_input(run->model, entry, index);
        struct rcc_shape shape = info ? shape_of(info) : nearest;
        if (rcc_picture_distance(picture, RCC_U8, &shape) < rcc_picture_distance(picture, RCC_U8, &nearest))
            nearest = shape;
    }
    return nearest;
}

/* Where the runtime picks the entry point, it also judges the shape. */
static bool read_input(const struct run *run, size_t index, bool picks, regcc_input *out_input)
{
    const regcc_tensor_info *info = regcc_model_input(run->model, run->entry, index);
    const struct rcc_tensor_arg *arg = rcc_tensor_args_find(&run->request->inputs, info->name);
    struct rcc_shape shape = !picks || !arg       ? shape_of(info)
                             : arg->picture.first ? nearest_shape(run, &arg->picture, index)
                                                  : arg->stored.shape;
    struct rcc_tensor *tensor = RCC_NEW(&run->ctx->arena, struct rcc_tensor);
    if (!rcc_tensor_args_read(run->ctx, &run->request->inputs, info->name, (enum rcc_dtype)info->dtype,
                              &shape, tensor))
        return false;
    *out_input = (regcc_input){info->name, info->dtype, (size_t)shape.rank, tensor->shape.dims, tensor->data};
    return true;
}

static regcc_status set_entry_inputs(const struct run *run, const regcc_input *inputs, regcc_error *error)
{
    regcc_status status = regcc_select_entry(run->instance, run->entry, error);
    const regcc_tensor_info *info;
    for (size_t i = 0; !status && (info = regcc_model_input(run->model, run->entry, i)); i++)
        status = regcc_set_input(run->instance, info->name, info->dtype, inputs[i].data, info->bytes, error);
    return status;
}

/* Reports every argument that is wrong, not only the first. */
static bool bind_arguments(struct run *run)
{
    const regcc_entry_info *entry = regcc_model_entry(run->model, run->entry);
    /* With no choice to make, checking each input gives the better message. */
    bool picks = !run->request->entry &&
                 (regcc_model_entry_count(run->model) > 1 || run->model->bundle->lengths.count);
    regcc_input *inputs = RCC_NEW_ARRAY(&run->ctx->arena, regcc_input, entry->input_count);
    bool ok = check_names(run, &run->request->inputs, regcc_model_input, entry->input_count);
    bool reads = ok || run->request->inputs.list.items->name;
    ok &= check_names(run, &run->request->outputs, regcc_model_output, entry->output_count);
    for (size_t i = 0; reads && i < entry->input_count; i++)
        ok &= read_input(run, i, picks, &inputs[i]);
    if (!ok)
        return false;
    regcc_error error;
    regcc_status status = picks ? regcc_set_inputs(run->instance, inputs, entry->input_count, &error)
                                : set_entry_inputs(run, inputs, &error);
    run->entry = regcc_instance_entry(run->instance);
    return rcc_cli_runtime_ok(run->ctx, status, &error);
}

static bool write_outputs(const struct run *run)
{
    const regcc_tensor_info *info;
    for (size_t i = 0; (info = regcc_instance_output(run->instance, i)); i++) {
        regcc_error error;
        struct rcc_tensor tensor = {(enum rcc_dtype)info->dtype, shape_of(info),
                                    rcc_alloc(&run->ctx->arena, info->bytes, 1)};
        regcc_status status =
            regcc_get_output(run->instance, info->name, info->dtype, tensor.data, info->bytes, &error);
        if (!rcc_cli_runtime_ok(run->ctx, status, &error) ||
            !rcc_tensor_args_write(run->ctx, &run->request->outputs, info->name, &tensor))
            return false;
    }
    return true;
}

static bool run_once(const struct run *run)
{
    regcc_error error;
    return rcc_cli_runtime_ok(run->ctx, regcc_run(run->instance, &error), &error);
}

static bool time_runs(const struct run *run)
{
    size_t count = (size_t)run->request->repeat;
    struct rcc_run_times times;
    regcc_error error;
    if (!rcc_cli_runtime_ok(run->ctx, rcc_time_runs(&run->ctx->arena, run->instance, count, &times, &error),
                            &error))
        return false;
    printf("%zu run%s: median %.1f us, fastest %.1f us, slowest %.1f us%s\n", count, count == 1 ? "" : "s",
           times.median_us, times.fastest_us, times.slowest_us,
           regcc_simulator_last_run(run->instance) ? " (the simulator's time, not an NPU's)" : "");
    const struct rcc_bundle *bundle = run->model->bundle;
    if (run->entry < bundle->entry_notes.count)
        printf("modelled on an RK3588: %.1f us a run\n", bundle->entry_notes.items[run->entry].modelled_us);
    return true;
}

static bool check_trace_path(struct rcc_ctx *ctx, const struct request *request)
{
    struct rcc_tensor_arg file = {.path = request->trace};
    struct rcc_tensor_args trace = {.list = {.items = &file, .count = 1}};
    return rcc_tensor_args_check_paths(ctx, &trace, &request->inputs, &request->bundle, 1) &&
           rcc_tensor_args_check_paths(ctx, &trace, &request->outputs, NULL, 0);
}

static bool run_request(struct rcc_ctx *ctx, struct request *request)
{
    struct run run = {.ctx = ctx, .request = request};
    if (!rcc_tensor_args_check_paths(ctx, &request->outputs, &request->inputs, &request->bundle, 1) ||
        (request->trace && !check_trace_path(ctx, request)))
        return false;
    regcc_device *device = rcc_cli_open_device_with(ctx, &request->device, NULL);
    run.model = device ? (request->record ? rcc_cli_load_whole_model : rcc_cli_load_model)(ctx, device,
                                                                                           request->bundle)
                       : NULL;
    if (!run.model || !rcc_tensor_args_open(ctx, &request->inputs) ||
        (request->entry && !find_named_entry(&run)))
        return false;
    if (!request->has_fit)
        request->inputs.fit = (enum rcc_fit)run.model->bundle->entries.items[run.entry].fit;
    run.instance = rcc_cli_create_instance_with(ctx, run.model, &request->instance);
    if (!run.instance || !bind_arguments(&run))
        return false;
    rcc_cli_flush(ctx);
    if (request->trace)
        rcc_begin_run_trace(&ctx->arena, run.instance);
    if (!(request->record ? rcc_record_run(ctx, run.instance, request->record) : run_once(&run)))
        return false;
    return write_outputs(&run) &&
           (!request->trace || rcc_write_run_trace(ctx, run.instance, request->trace)) &&
           (!request->repeat || time_runs(&run));
}

int rcc_cli_run(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'}, {"entry", required_argument, NULL, 'e'},
        {"fit", required_argument, NULL, 'f'},    {"record", required_argument, NULL, 'r'},
        {"repeat", required_argument, NULL, 'n'}, {"reset", no_argument, NULL, 's'},
        {"warm-up", no_argument, NULL, 'w'},      {"no-ping-pong", no_argument, NULL, 'p'},
        {"core", required_argument, NULL, 'c'},   {"trace", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    struct request request = {.inputs.option = 'i',
                              .outputs.option = 'o',
                              .device.size = sizeof request.device,
                              .instance.size = sizeof request.instance};
    for (int option; (option = getopt_long(argc, argv, ":i:o:h", options, NULL)) != -1;) {
        if (option == 'h')
            return rcc_cli_help_or_refuse(ctx, option, argv, help);
        if (!parse_option(ctx, option, argv, &request))
            return RCC_EXIT_USAGE;
    }
    if (optind == argc)
        return rcc_cli_usage_error(ctx, argv[0], "name the bundle to run");
    if (optind + 1 < argc)
        return rcc_cli_usage_error(ctx, argv[0], "run takes one bundle, so '%s' is one too many",
                                   argv[optind + 1]);
    if (request.trace && request.record)
        return rcc_cli_usage_error(ctx, argv[0],
                                   "--record stops at every stage, so it cannot go with --trace");
    request.bundle = argv[optind];
    return run_request(ctx, &request) ? RCC_EXIT_OK : RCC_EXIT_FAILED;
}
