/* A case has addresses of its own and is linked afresh, so it is in rknpu's form whatever the device. */
#include "compiler/cli/cases/record.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/cli/cases/record_expect.h"
#include "compiler/cli/common/device.h"
#include "compiler/cli/inspect/bundle_facts.h"
#include "ir/base/file.h"
#include "ir/base/hash.h"
#include "ir/base/numbers.h"

enum { PAGE_BYTES = 4096, FIRST_ADDRESS = 0x100000, SUBMIT_PC = 1, SUBMIT_PING_PONG = 4 };

static const double float_tolerance = 2e-3;

struct recorder {
    struct rcc_ctx *ctx;
    size_t errors_before;
    const regcc_instance *instance;
    const struct rcc_bundle *bundle;
    const char *folder;
    struct rcc_commands commands;
    uint32_t *addresses, command_address;
    const char **shared_files; /* for each of the model's buffers, once it is written */
    int case_count;

    /* The case under way, if `json` is not NULL. */
    json_t *json;
    struct rcc_arena arena;
    const char *case_folder;
    const struct rcc_stage_record *first, *last;
    struct rcc_written *written;
};

static bool has_failed(const struct recorder *r)
{
    return r->ctx->error_count > r->errors_before;
}

static bool make_folder(struct rcc_ctx *ctx, const char *path)
{
    if (mkdir(path, 0777) == 0 || errno == EEXIST)
        return true;
    rcc_error(ctx, RCC_NOWHERE, "cannot make the folder '%s': %s", path, strerror(errno));
    return rcc_hint(ctx, "give --record a folder inside one that exists and that you may write to");
}

static const char *case_folder(struct recorder *r, int index)
{
    return rcc_format(&r->ctx->arena, "%s/case-%04d", r->folder, index);
}

static struct rcc_output *open_in_case(struct recorder *r, const char *name)
{
    return has_failed(r) ? NULL
                         : rcc_output_open(r->ctx, rcc_format(&r->ctx->arena, "%s/%s", r->case_folder, name));
}

/* Returns `name`. */
static const char *write_in_case(struct recorder *r, const char *name, const void *bytes, int64_t size)
{
    struct rcc_output *output = open_in_case(r, name);
    if (output) {
        fwrite(bytes, 1, (size_t)size, output->stream);
        rcc_output_commit(r->ctx, output);
    }
    return name;
}

static void add_to(struct recorder *r, json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) != 0 && !has_failed(r))
        rcc_error(r->ctx, RCC_NOWHERE, "cannot describe '%s': out of memory, or a name is not UTF-8",
                  r->case_folder);
}

static json_t *json_address(uint32_t address)
{
    return json_sprintf("0x%08" PRIx32, address);
}

static const char *buffer_name(struct recorder *r, uint32_t buffer)
{
    return rcc_format(&r->arena, "%s%" PRIu32, rcc_buffer_kind_names[r->bundle->buffers.items[buffer].kind],
                      buffer);
}

static void list_buffer(struct recorder *r, const char *name, uint32_t address, int64_t size,
                        const char *file)
{
    add_to(r, json_object_get(r->json, "buffers"),
           json_pack("{ss so sI ss}", "name", name, "iova", json_address(address), "size",
                     (json_int_t)rcc_round_up(size, PAGE_BYTES), "file", file));
}

static void add_buffer(struct recorder *r, uint32_t buffer)
{
    const struct rcc_buffer_record *record = &r->bundle->buffers.items[buffer];
    const uint8_t *bytes = r->instance->buffers.host[buffer];
    const char *name = buffer_name(r, buffer), *file = r->shared_files[buffer];
    if (!rcc_model_owns(record)) {
        file = write_in_case(r, rcc_format(&r->arena, "%s.bin", name), bytes, record->size);
    } else if (!file) {
        /* The hash keeps a case that was copied out of an earlier recording from reading other weights. */
        file = rcc_format(&r->ctx->arena, "../%s-%016" PRIx64 ".bin", name,
                          rcc_hash(bytes, (size_t)record->size));
        r->shared_files[buffer] = write_in_case(r, file, bytes, record->size);
    }
    list_buffer(r, name, r->addresses[buffer], record->size, file);
}

static uint32_t locate(const void *context, uint32_t core, const struct rcc_relocation *relocation)
{
    (void)core;
    return ((const struct recorder *)context)->addresses[relocation->buffer] + relocation->offset;
}

/* Writes the chain's words `offset` bytes into the case's commands, and returns their size. */
static uint32_t add_submit(struct recorder *r, const struct rcc_chain *chain, int stage, uint32_t offset,
                           FILE *out)
{
    uint32_t first = chain->tasks[0].offset, size = rcc_chain_end(chain) - first;
    struct rcc_addresses addresses = {.locate = locate, .context = r};
    addresses.commands[chain->core] = r->command_address + offset - first;
    uint64_t *words = RCC_NEW_ARRAY(&r->arena, uint64_t, size / sizeof *words);
    rcc_write_chain(r->bundle, chain, &addresses, words);
    fprintf(out, "# stage %d, core %" PRIu32 "\n", stage, chain->core);
    for (size_t i = 0; i < size / sizeof *words; i++)
        fprintf(out, "%016" PRIx64 "\n", words[i]);

    json_t *tasks = json_array();
    for (uint32_t t = 0; t < chain->task_count; t++) {
        const struct rcc_placed_task *task = &chain->tasks[t];
        add_to(r, tasks,
               json_pack("{so si si si}", "regcmd_addr",
                         json_address(addresses.commands[chain->core] + task->offset), "regcfg_amount",
                         (int)task->record->body.count, "enable_mask", (int)task->record->enable, "int_mask",
                         (int)rcc_task_interrupts(task->record)));
    }
    add_to(
        r, json_object_get(r->json, "submits"),
        json_pack("{si si si so}", "stage", stage, "flags",
                  SUBMIT_PC | (rcc_uses_ping_pong(&r->instance->queue->work, chain) ? SUBMIT_PING_PONG : 0),
                  "core_mask", 1 << chain->core, "tasks", tasks));
    return size;
}

static void mark_buffers(const struct rcc_bundle *bundle, const struct rcc_chain *chain, bool *is_used)
{
    for (uint32_t t = 0; t < chain->task_count; t++) {
        struct rcc_span relocations = chain->tasks[t].record->relocations;
        for (uint32_t i = 0; i < relocations.count; i++)
            is_used[bundle->relocations.items[relocations.first + i].buffer] = true;
    }
}

static int stage_number(const struct recorder *r, const struct rcc_stage_record *stage)
{
    return (int)(stage - r->bundle->stages.items - r->instance->entry->stages.first);
}

static void add_submits_and_buffers(struct recorder *r)
{
    const char *file = "regcmd.regs";
    struct rcc_output *output = open_in_case(r, file);
    if (!output)
        return;
    bool *is_used = RCC_NEW_ARRAY(&r->arena, bool, r->bundle->buffers.count);
    uint32_t size = 0;
    for (const struct rcc_stage_record *stage = r->first; stage <= r->last; stage++) {
        struct rcc_span chains = rcc_chains_of(&r->commands, stage->jobs);
        for (uint32_t i = chains.first; i < chains.first + chains.count; i++) {
            size += add_submit(r, &r->commands.chains[i], stage_number(r, stage), size, output->stream);
            mark_buffers(r->bundle, &r->commands.chains[i], is_used);
        }
    }
    rcc_output_commit(r->ctx, output);
    list_buffer(r, "regcmd", r->command_address, size, file);
    for (uint32_t buffer = 0; buffer < r->bundle->buffers.count; buffer++)
        if (is_used[buffer])
            add_buffer(r, buffer);
}

/* A stage's host steps run beside its jobs, so only later stages see them: such a stage ends its case. */
static void begin_case(void *context, const struct rcc_stage_record *stage)
{
    struct recorder *r = context;
    if (has_failed(r) || r->json || !rcc_chains_of(&r->commands, stage->jobs).count)
        return;
    const struct rcc_entry_record *entry = r->instance->entry;
    r->first = r->last = stage;
    while (!r->last->steps.count && stage_number(r, r->last) + 1 < (int)entry->stages.count)
        r->last++;
    r->case_folder = case_folder(r, r->case_count++);
    r->arena = (struct rcc_arena){.on_exhausted = r->ctx->arena.on_exhausted};
    r->written = rcc_written_create(&r->arena, r->instance);
    bool is_simulated = regcc_device_driver(r->instance->model->device) == REGCC_DRIVER_SIMULATOR;
    r->json =
        json_pack("{si so* ss ss ss s[] s[] s[]}", "format", 1, "what",
                  json_sprintf("entry point '%s', stages %d to %d", rcc_bundle_name(r->bundle, entry->name),
                               stage_number(r, r->first), stage_number(r, r->last)),
                  "grade", "recorded", "evidence",
                  is_simulated ? "memory of regcc's simulator, not of a board" : "memory of a board",
                  "driver", "rknpu", "buffers", "submits", "expect");
    if (make_folder(r->ctx, r->case_folder)) {
        unlink(rcc_format(&r->arena, "%s/case.json", r->case_folder));
        add_submits_and_buffers(r);
    }
}

static void add_expectation(struct recorder *r, const struct rcc_expectation *e)
{
    if (e->nans)
        rcc_warning(r->ctx, RCC_NOWHERE,
                    "node '%s' gave %" PRId64 " NaN, which a replay cannot compare, so '%s' masks them",
                    e->node, e->nans, r->case_folder);
    if (!e->compared)
        return;
    json_t *list = json_object_get(r->json, "expect");
    const struct rcc_dtype_info *type = &rcc_dtypes[e->dtype];
    double tolerance = type->is_float ? float_tolerance : 0;
    const char *stem = rcc_format(&r->arena, "expect%zu", json_array_size(list));
    const char *file =
        write_in_case(r, rcc_format(&r->arena, "%s.bin", stem), e->values, e->count * type->size);
    const char *mask = e->compared < e->count
                           ? write_in_case(r, rcc_format(&r->arena, "%s.mask.bin", stem), e->mask, e->count)
                           : NULL;
    add_to(r, list,
           json_pack("{so* ss sI ss ss ss* sf sf}", "node", json_string(e->node), "buffer",
                     buffer_name(r, e->buffer), "offset", (json_int_t)e->offset, "dtype", type->name, "file",
                     file, "mask", mask, "atol", tolerance * e->largest, "rtol", tolerance));
}

static void forget_case(struct recorder *r)
{
    json_decref(r->json);
    r->json = NULL;
    rcc_arena_free(&r->arena);
    r->arena = (struct rcc_arena){0};
}

static void end_stage(void *context, const struct rcc_stage_record *stage)
{
    struct recorder *r = context;
    if (has_failed(r) || !r->json || !rcc_written_add_stage(r->ctx, r->written, stage) || stage != r->last)
        return;
    for (size_t i = 0; i < rcc_written_count(r->written); i++) {
        struct rcc_expectation expectation = rcc_written_expectation(r->written, i, &r->arena);
        add_expectation(r, &expectation);
    }
    /* Last, so that a case.json never names a file that is not whole. */
    struct rcc_output *output = open_in_case(r, "case.json");
    if (output) {
        json_dumpf(r->json, output->stream, JSON_INDENT(1));
        fputc('\n', output->stream);
        rcc_output_commit(r->ctx, output);
    }
    forget_case(r);
}

static bool choose_addresses(struct recorder *r)
{
    int64_t next = FIRST_ADDRESS;
    for (size_t i = 0; i < r->bundle->buffers.count; i++) {
        r->addresses[i] = (uint32_t)next;
        if (r->instance->buffers.memories[i])
            next += rcc_round_up(r->bundle->buffers.items[i].size, PAGE_BYTES) + PAGE_BYTES;
    }
    r->command_address = (uint32_t)next;
    for (int core = 0; core < RCC_CORES; core++)
        next += (int64_t)r->commands.bytes[core];
    if (next <= UINT32_MAX)
        return true;
    rcc_error(r->ctx, RCC_NOWHERE, "the bundle needs more than the 4 GiB of addresses that a case has");
    return rcc_hint(r->ctx, "record a smaller part of the graph");
}

static void release_recorder(void *recorder)
{
    forget_case(recorder);
    rcc_commands_free(&((struct recorder *)recorder)->commands);
}

bool rcc_record_run(struct rcc_ctx *ctx, regcc_instance *instance, const char *folder)
{
    if (instance->model->file.is_loaded)
        return rcc_internal_error(ctx, RCC_NOWHERE, "a recording needs all of the weights on the host");
    const struct rcc_bundle *bundle = instance->model->bundle;
    if (bundle->task_notes.count != bundle->tasks.count) {
        rcc_error(ctx, RCC_NOWHERE,
                  "the bundle has no notes on its tasks, so --record cannot tell results from spare lanes");
        return rcc_hint(ctx, "compile it again");
    }
    struct recorder *r = RCC_NEW(&ctx->arena, struct recorder);
    *r = (struct recorder){
        .ctx = ctx,
        .errors_before = ctx->error_count,
        .instance = instance,
        .bundle = bundle,
        .folder = folder,
        .addresses = RCC_NEW_ARRAY(&ctx->arena, uint32_t, bundle->buffers.count),
        .shared_files = RCC_NEW_ARRAY(&ctx->arena, const char *, bundle->buffers.count),
    };
    rcc_defer(&ctx->arena, release_recorder, r);
    regcc_error error;
    if (!rcc_cli_runtime_ok(ctx, rcc_place_commands(bundle, true, &r->commands, &error), &error) ||
        !choose_addresses(r) || !make_folder(ctx, folder))
        return false;

    struct rcc_stage_observer observer = {begin_case, end_stage, r};
    instance->observer = &observer;
    regcc_status status = regcc_run(instance, &error);
    instance->observer = NULL;
    if (!rcc_cli_runtime_ok(ctx, status, &error) || has_failed(r))
        return false;

    /* An earlier, longer recording must not pass for part of this one. */
    int stale = r->case_count;
    while (unlink(rcc_format(&ctx->arena, "%s/case.json", case_folder(r, stale))) == 0)
        stale++;
    rcc_note(ctx, RCC_NOWHERE, "recorded %d case%s in '%s'%s", r->case_count, r->case_count == 1 ? "" : "s",
             folder, r->case_count ? "" : ": this entry point runs nothing on the NPU");
    return true;
}
