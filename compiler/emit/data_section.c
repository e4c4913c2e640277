/* The buffer is cut into chunks. Each thread packs the next free chunk, then waits its turn to hash and write
 * it, so packing overlaps writing and memory stays at a chunk a thread. */
#include "compiler/emit/data_section.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "compiler/emit/pack.h"
#include "ir/base/hash.h"
#include "ir/base/numbers.h"
#include "ir/bundle/format.h"

enum { CHUNK_BYTES = 2 << 20, MAX_THREADS = 4 };

struct chunk {
    int64_t begin, end;
    size_t first_constant; /* the first that ends after `begin` */
};

struct section {
    struct rcc_hasher hasher;
    RCC_VEC(const struct rcc_packed_constant *) constants;
    RCC_VEC(struct chunk) chunks;
    bool is_weights;
    FILE *stream;
    const struct rcc_progress *progress;
    uint64_t stored_before, stored_total; /* bytes of the earlier sections, and of all */

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t turn_passed;
    size_t next_to_pack, next_to_write;
    int write_error;
};

struct worker {
    struct section *section;
    pthread_t thread;
    uint8_t *bytes;
    struct rcc_pack_scratch scratch;
};

static bool in_nibbles(const struct section *section, const struct rcc_packed_constant *constant)
{
    return section->is_weights && constant->dtype == RCC_I4;
}

static int64_t end_of(const struct rcc_packed_constant *constant)
{
    return constant->at.offset + constant->size;
}

static bool gather_constants(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, uint32_t buffer,
                             struct section *section)
{
    int64_t used = 0;
    for (size_t i = 0; i < schedule->constants.count; i++) {
        const struct rcc_packed_constant *constant = &schedule->constants.items[i];
        if (constant->at.buffer != buffer)
            continue;
        bool is_placed =
            constant->at.offset >= used && end_of(constant) <= schedule->buffers.items[buffer].size;
        const char *fault = is_placed ? rcc_packed_constant_fault(constant, in_nibbles(section, constant))
                                      : "it overlaps another, or leaves its buffer";
        if (fault)
            return rcc_internal_error(ctx, RCC_NOWHERE, "cannot pack constant %zu: %s", i, fault);
        used = end_of(constant);
        RCC_PUSH(&ctx->arena, &section->constants, constant);
    }
    return true;
}

/* The first constant from `index` on that ends after `offset`. */
static size_t skip_constants(const struct section *section, size_t index, int64_t offset)
{
    while (index < section->constants.count && end_of(section->constants.items[index]) <= offset)
        index++;
    return index;
}

static void cut_chunks(struct rcc_arena *arena, struct section *section, int64_t size)
{
    struct chunk chunk = {0};
    while (chunk.end < size) {
        chunk.begin = chunk.end;
        chunk.first_constant = skip_constants(section, chunk.first_constant, chunk.begin);
        /* A multiple of every element's size. */
        chunk.end = rcc_min(chunk.begin - chunk.begin % RCC_LINE_BYTES + CHUNK_BYTES, size);
        size_t last = skip_constants(section, chunk.first_constant, chunk.end);
        if (last < section->constants.count && section->constants.items[last]->at.offset < chunk.end) {
            const struct rcc_packed_constant *split = section->constants.items[last];
            int64_t base = split->at.offset;
            chunk.end =
                base + rcc_pack_cut(split, in_nibbles(section, split), chunk.begin - base, chunk.end - base);
        }
        RCC_PUSH(arena, &section->chunks, chunk);
    }
}

static void pack_chunk(struct worker *worker, const struct chunk *chunk)
{
    const struct section *section = worker->section;
    int64_t at = chunk->begin;
    for (size_t i = chunk->first_constant; i < section->constants.count; i++) {
        const struct rcc_packed_constant *constant = section->constants.items[i];
        int64_t base = constant->at.offset, begin = rcc_max(base, at);
        if (begin >= chunk->end)
            break;
        memset(worker->bytes + (at - chunk->begin), 0, (size_t)(begin - at));
        at = rcc_min(end_of(constant), chunk->end);
        rcc_pack(constant, in_nibbles(section, constant), begin - base, at - base,
                 worker->bytes + (begin - chunk->begin), &worker->scratch);
    }
    memset(worker->bytes + (at - chunk->begin), 0, (size_t)(chunk->end - at));
}

static bool take_chunk(struct section *section, size_t *out_index)
{
    pthread_mutex_lock(&section->lock);
    bool has_work = section->next_to_pack < section->chunks.count && !section->write_error;
    if (has_work)
        *out_index = section->next_to_pack++;
    pthread_mutex_unlock(&section->lock);
    return has_work;
}

static void write_in_turn(struct section *section, size_t index, const uint8_t *bytes)
{
    size_t size = (size_t)(section->chunks.items[index].end - section->chunks.items[index].begin);
    pthread_mutex_lock(&section->lock);
    while (section->next_to_write != index)
        pthread_cond_wait(&section->turn_passed, &section->lock);
    pthread_mutex_unlock(&section->lock);

    rcc_hasher_add(&section->hasher, bytes, size);
    int error = fwrite(bytes, 1, size, section->stream) == size ? 0 : errno;
    rcc_report(section->progress, RCC_PACKING,
               section->stored_before + (uint64_t)section->chunks.items[index].end, section->stored_total);

    pthread_mutex_lock(&section->lock);
    if (error)
        section->write_error = error;
    section->next_to_write++;
    pthread_cond_broadcast(&section->turn_passed);
    pthread_mutex_unlock(&section->lock);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    size_t index;
    while (take_chunk(worker->section, &index)) {
        pack_chunk(worker, &worker->section->chunks.items[index]);
        write_in_turn(worker->section, index, worker->bytes);
    }
    return NULL;
}

static void run_workers(struct rcc_arena *arena, struct section *section, int64_t size)
{
    int64_t count = rcc_min(rcc_max(sysconf(_SC_NPROCESSORS_ONLN), 1),
                            rcc_min(rcc_ceil_div(size, CHUNK_BYTES), MAX_THREADS));
    struct worker *workers = RCC_NEW_ARRAY(arena, struct worker, count);
    for (int64_t i = 0; i < count; i++) {
        workers[i].section = section;
        workers[i].bytes =
            RCC_NEW_ARRAY(arena, uint8_t, 2 * rcc_min(size, CHUNK_BYTES)); /* room for nibbles */
    }
    int64_t started = 1;
    while (started < count && pthread_create(&workers[started].thread, NULL, work, &workers[started]) == 0)
        started++;
    work(&workers[0]);
    while (--started > 0)
        pthread_join(workers[started].thread, NULL);
}

static uint64_t stored_bytes(const struct rcc_schedule *schedule, size_t buffer_count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < buffer_count; i++)
        if (rcc_buffer_is_stored(schedule->buffers.items[i].kind))
            bytes += (uint64_t)schedule->buffers.items[i].size;
    return bytes;
}

bool rcc_write_data_section(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, uint32_t buffer,
                            struct rcc_output *output, uint64_t *out_hash)
{
    const struct rcc_buffer_record *record = &schedule->buffers.items[buffer];
    struct section section = {.is_weights = record->kind == RCC_BUFFER_WEIGHTS,
                              .stream = output->stream,
                              .progress = &ctx->progress,
                              .stored_before = stored_bytes(schedule, buffer),
                              .stored_total = stored_bytes(schedule, schedule->buffers.count),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .turn_passed = PTHREAD_COND_INITIALIZER};
    if (!gather_constants(ctx, schedule, buffer, &section))
        return false;
    cut_chunks(&ctx->arena, &section, record->size);
    rcc_hasher_start(&section.hasher);
    if (record->size)
        run_workers(&ctx->arena, &section, record->size);
    *out_hash = rcc_hasher_result(&section.hasher);
    return !section.write_error ||
           rcc_error(ctx, RCC_NOWHERE, "cannot write '%s': %s", output->path, strerror(section.write_error));
}
