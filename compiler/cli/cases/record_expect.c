#include "compiler/cli/cases/record_expect.h"

#include <math.h>
#include <string.h>

#include "compiler/cli/common/device.h"
#include "ir/base/numbers.h"

/* Results are numbered from 1, which leaves 0 for "none". */
struct result {
    uint32_t node, buffer, dtype;
    uint32_t same_node; /* an earlier result */
    int64_t begin, end;
};

/* A buffer as the tasks alone left it. */
struct shadow {
    uint8_t *bytes;
    uint32_t *owners; /* the result that each byte is part of */
};

struct rcc_written {
    struct rcc_arena *arena;
    const regcc_instance *instance;
    const struct rcc_bundle *bundle;
    struct shadow *shadows;
    uint32_t *latest_of_node; /* by the offset of its name */
    RCC_VEC(struct result) results;
};

struct rcc_written *rcc_written_create(struct rcc_arena *arena, const regcc_instance *instance)
{
    const struct rcc_bundle *bundle = instance->model->bundle;
    struct rcc_written *written = RCC_NEW(arena, struct rcc_written);
    *written = (struct rcc_written){
        .arena = arena,
        .instance = instance,
        .bundle = bundle,
        .shadows = RCC_NEW_ARRAY(arena, struct shadow, bundle->buffers.count),
        .latest_of_node = RCC_NEW_ARRAY(arena, uint32_t, bundle->strings.count),
    };
    return written;
}

static uint32_t result_for(struct rcc_written *written, const struct rcc_task_note *note, uint32_t buffer)
{
    uint32_t *latest = &written->latest_of_node[note->node];
    for (uint32_t id = *latest; id; id = written->results.items[id - 1].same_node) {
        const struct result *result = &written->results.items[id - 1];
        if (result->buffer == buffer && result->dtype == note->out_dtype)
            return id;
    }
    RCC_PUSH(written->arena, &written->results,
             (struct result){note->node, buffer, note->out_dtype, *latest, INT64_MAX, 0});
    *latest = (uint32_t)written->results.count;
    return *latest;
}

static struct shadow *shadow_of(struct rcc_written *written, uint32_t buffer)
{
    struct shadow *shadow = &written->shadows[buffer];
    int64_t size = written->bundle->buffers.items[buffer].size;
    if (!shadow->bytes)
        *shadow = (struct shadow){RCC_NEW_ARRAY(written->arena, uint8_t, size),
                                  RCC_NEW_ARRAY(written->arena, uint32_t, size)};
    return shadow;
}

/* Copies the region, whose first `valid_rows` runs start with `valid_bytes` that are not spare. */
static void take_surface(struct rcc_written *written, const struct rcc_region *region, uint32_t id,
                         int64_t valid_rows, int64_t valid_bytes)
{
    struct shadow *shadow = shadow_of(written, region->buffer);
    const uint8_t *source = written->instance->buffers.host[region->buffer];
    for (int64_t row = 0, at = region->offset; row < region->count; row++, at += region->stride) {
        memcpy(shadow->bytes + at, source + at, (size_t)region->length);
        for (int64_t i = 0; i < region->length; i++)
            shadow->owners[at + i] = row < valid_rows && i < valid_bytes ? id : 0;
    }
}

static bool take_output(struct rcc_ctx *ctx, struct rcc_written *written, const struct rcc_task_note *note,
                        const struct rcc_relocation *output, uint32_t core)
{
    regcc_device *device = written->instance->model->device;
    int64_t size = rcc_dtypes[note->out_dtype].size, end = (int64_t)output->offset + output->extent;
    uint32_t id = result_for(written, note, output->buffer);
    struct result *result = &written->results.items[id - 1];
    result->begin = rcc_min(result->begin, output->offset);
    result->end = rcc_max(result->end, end);
    for (int64_t done = 0; done < note->n * size && note->m; done += RCC_ATOM_BYTES) {
        struct rcc_region surface = {
            .buffer = output->buffer,
            .offset = output->offset + done / RCC_ATOM_BYTES * note->surface_bytes,
            .length = rcc_min(RCC_ATOM_BYTES, note->n * size - done),
            .count = note->m,
            .stride = note->row_bytes,
        };
        int64_t room = end - surface.offset - surface.length;
        if (room < 0 || (surface.stride && surface.count - 1 > room / surface.stride))
            return rcc_internal_error(ctx, RCC_NOWHERE,
                                      "the note on a task of '%s' goes past what the task writes",
                                      rcc_bundle_name(written->bundle, note->node));
        regcc_error error;
        struct rcc_transfer fetch = {surface, core, RCC_TO_HOST};
        struct rcc_memory *memory = written->instance->buffers.memories[output->buffer];
        if (!rcc_cli_runtime_ok(ctx, device->backend->transfer(device, memory, &fetch, &error), &error))
            return false;
        take_surface(written, &surface, id, note->valid_rows, note->valid_cols * size - done);
    }
    return true;
}

bool rcc_written_add_stage(struct rcc_ctx *ctx, struct rcc_written *written,
                           const struct rcc_stage_record *stage)
{
    const struct rcc_bundle *bundle = written->bundle;
    for (uint32_t j = 0; j < stage->jobs.count; j++) {
        const struct rcc_job_record *job = &bundle->jobs.items[stage->jobs.first + j];
        for (uint32_t t = job->tasks.first; t < job->tasks.first + job->tasks.count; t++) {
            struct rcc_span relocations = bundle->tasks.items[t].relocations;
            for (uint32_t r = 0; r < relocations.count; r++) {
                const struct rcc_relocation *relocation = &bundle->relocations.items[relocations.first + r];
                if (relocation->access & RCC_WRITES &&
                    !take_output(ctx, written, &bundle->task_notes.items[t], relocation, job->core))
                    return false;
            }
        }
    }
    return true;
}

size_t rcc_written_count(const struct rcc_written *written)
{
    return written->results.count;
}

static bool owns_element(const uint32_t *owners, int64_t size, size_t id)
{
    return owners[0] == id && owners[size - 1] == id;
}

struct rcc_expectation rcc_written_expectation(const struct rcc_written *written, size_t index,
                                               struct rcc_arena *arena)
{
    const struct result *result = &written->results.items[index];
    const struct shadow *shadow = &written->shadows[result->buffer];
    if (!shadow->bytes)
        return (struct rcc_expectation){0};
    int64_t size = rcc_dtypes[result->dtype].size, begin = result->begin, end = result->end / size * size;
    while (begin + size <= end && !owns_element(shadow->owners + begin, size, index + 1))
        begin += size;
    while (begin + size <= end && !owns_element(shadow->owners + end - size, size, index + 1))
        end -= size;
    struct rcc_expectation out = {.node = rcc_bundle_name(written->bundle, result->node),
                                  .buffer = result->buffer,
                                  .dtype = result->dtype,
                                  .offset = begin,
                                  .count = (end - begin) / size};
    out.values = RCC_NEW_ARRAY(arena, uint8_t, out.count * size);
    out.mask = RCC_NEW_ARRAY(arena, uint8_t, out.count);
    for (int64_t i = 0; i < out.count; i++) {
        if (!owns_element(shadow->owners + begin + i * size, size, index + 1))
            continue;
        double value = rcc_load_real(out.dtype, shadow->bytes + begin, i);
        if (isnan(value)) {
            out.nans++;
            continue;
        }
        memcpy(out.values + i * size, shadow->bytes + begin + i * size, (size_t)size);
        out.mask[i] = 1;
        out.compared++;
        if (isfinite(value))
            out.largest = fmax(out.largest, fabs(value));
    }
    return out;
}
