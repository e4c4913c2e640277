#include "runtime/backend/rocket_memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "ir/base/numbers.h"
#include "runtime/error.h"

static void reach_task_pages(struct rcc_page *pages, const struct rcc_bundle *bundle, uint32_t buffer,
                             uint32_t core)
{
    for (size_t j = 0; j < bundle->jobs.count; j++) {
        const struct rcc_job_record *job = &bundle->jobs.items[j];
        for (uint32_t t = 0; job->core == core && t < job->tasks.count; t++) {
            struct rcc_span span = bundle->tasks.items[job->tasks.first + t].relocations;
            for (uint32_t r = 0; r < span.count; r++) {
                const struct rcc_relocation *relocation = &bundle->relocations.items[span.first + r];
                if (relocation->buffer == buffer)
                    rcc_reach_pages(pages, rcc_pages_of(relocation->offset, relocation->extent));
            }
        }
    }
}

int64_t rcc_rocket_buffer_bytes(const struct rcc_bundle *bundle, uint32_t buffer)
{
    int64_t size = bundle->buffers.items[buffer].size, bytes = 0;
    size_t count = rcc_page_count(size);
    struct rcc_page *pages = calloc(RCC_CORES * count, sizeof *pages);
    if (!pages)
        return RCC_CORES * rcc_whole_pages(size);
    for (uint32_t core = 0; core < RCC_CORES; core++)
        reach_task_pages(pages + core * count, bundle, buffer, core);
    for (size_t page = 0; page < RCC_CORES * count; page++)
        bytes += pages[page].slot ? RCC_PAGE_BYTES : 0;
    free(pages);
    return bytes;
}

static void mark_pages(struct rcc_page *pages, const struct rcc_memory_request *request, uint32_t core)
{
    const struct rcc_bundle *bundle = request->bundle;
    if (!bundle) {
        if (request->cores >> core & 1)
            rcc_reach_pages(pages, rcc_pages_of(0, (int64_t)request->size));
        return;
    }
    reach_task_pages(pages, bundle, request->buffer, core);
    for (size_t i = 0; i < bundle->transfers.count; i++)
        if (bundle->transfers.items[i].region.buffer == request->buffer)
            rcc_cut_pages(pages, core, &bundle->transfers.items[i]);
}

static regcc_status create_copy(struct rcc_rocket_device *device, const struct rcc_memory_request *request,
                                uint32_t core, struct rcc_rocket_copy *copy, regcc_error *error)
{
    size_t page_count = rcc_page_count((int64_t)request->size);
    copy->pages = calloc(page_count, sizeof *copy->pages);
    if (!copy->pages)
        return rcc_no_memory(error);
    mark_pages(copy->pages, request, core);
    uint32_t count = rcc_number_pages(copy->pages, page_count);
    if (!count)
        return REGCC_OK;
    copy->pieces = calloc(count, sizeof *copy->pieces);
    size_t *sizes = copy->pieces ? calloc(count, sizeof *sizes) : NULL;
    if (!sizes)
        return rcc_no_memory(error);
    for (size_t page = 0; page < page_count; page++)
        sizes[copy->pages[page].piece] += copy->pages[page].slot ? RCC_PAGE_BYTES : 0;
    copy->piece_count = count;
    pthread_mutex_lock(&device->placing);
    regcc_status status = rcc_rocket_create_adjoining(device->guards[core].file, sizes, copy->pieces,
                                                      &copy->piece_count, error);
    pthread_mutex_unlock(&device->placing);
    free(sizes);
    for (size_t page = 0; copy->piece_count != count && page < page_count; page++)
        copy->pages[page].piece = 0;
    return status;
}

regcc_status rcc_rocket_create_memory(regcc_device *device, const struct rcc_memory_request *request,
                                      struct rcc_memory **out_memory, regcc_error *error)
{
    struct rcc_rocket_memory *memory = calloc(1, sizeof *memory);
    void *host = memory
                     ? mmap(NULL, request->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                     : MAP_FAILED;
    if (host == MAP_FAILED) {
        free(memory);
        return rcc_no_memory(error);
    }
    memory->base = (struct rcc_memory){.host = host, .size = request->size};
    uint32_t kind =
        request->bundle ? request->bundle->buffers.items[request->buffer].kind : RCC_BUFFER_WEIGHTS;
    memory->drops_host_copy = kind == RCC_BUFFER_WEIGHTS;
    memory->is_constant = !rcc_buffer_changes_hands(kind);
    regcc_status status = REGCC_OK;
    for (uint32_t core = 0; core < RCC_CORES; core++) {
        struct rcc_rocket_copy *copy = &memory->copies[core];
        *copy = (struct rcc_rocket_copy){.lock = PTHREAD_MUTEX_INITIALIZER,
                                         .job_ended = PTHREAD_COND_INITIALIZER};
        if (!status)
            status = create_copy((struct rcc_rocket_device *)device, request, core, copy, error);
    }
    if (status)
        rcc_rocket_destroy_memory(device, &memory->base);
    else
        *out_memory = &memory->base;
    return status;
}

void rcc_rocket_destroy_memory(regcc_device *device, struct rcc_memory *base)
{
    (void)device;
    struct rcc_rocket_copy *copies = ((struct rcc_rocket_memory *)base)->copies;
    for (struct rcc_rocket_copy *copy = copies; copy < copies + RCC_CORES; copy++) {
        for (uint32_t i = 0; i < copy->piece_count; i++)
            rcc_rocket_destroy_bo(&copy->pieces[i]);
        free(copy->pieces);
        free(copy->pages);
        pthread_mutex_destroy(&copy->lock);
        pthread_cond_destroy(&copy->job_ended);
    }
    munmap(base->host, base->size);
    free(base);
}

static uint32_t address_in(const struct rcc_rocket_copy *copy, size_t offset)
{
    return copy->pieces->address + (copy->pages[offset / RCC_PAGE_BYTES].slot - 1) * RCC_PAGE_BYTES +
           (uint32_t)(offset % RCC_PAGE_BYTES);
}

uint32_t rcc_rocket_address(const struct rcc_memory *base, uint32_t core, uint32_t offset)
{
    return address_in(&((const struct rcc_rocket_memory *)base)->copies[core], offset);
}

regcc_status rcc_rocket_begin_use(const struct rcc_rocket_use *use, regcc_error *error)
{
    pthread_mutex_lock(&use->copy->lock);
    regcc_status status = rcc_rocket_give_to_npu(use->piece, error);
    use->piece->is_in_job = true;
    use->piece->npu_wrote |= use->writes;
    pthread_mutex_unlock(&use->copy->lock);
    return status;
}

void rcc_rocket_end_use(const struct rcc_rocket_use *use)
{
    pthread_mutex_lock(&use->copy->lock);
    use->piece->is_in_job = false;
    pthread_cond_broadcast(&use->copy->job_ended);
    pthread_mutex_unlock(&use->copy->lock);
}

/* NULL where the copy lacks that byte. */
static struct rcc_rocket_bo *piece_at(const struct rcc_rocket_copy *copy, size_t offset)
{
    const struct rcc_page *page = &copy->pages[offset / RCC_PAGE_BYTES];
    return page->slot ? &copy->pieces[page->piece] : NULL;
}

static uint8_t *byte_at(const struct rcc_rocket_copy *copy, const struct rcc_rocket_bo *piece, size_t offset)
{
    return piece->bytes + (address_in(copy, offset) - piece->address);
}

/* PREP_BO drops the CPU's stores to all of the piece, so they are written back first, and that may not be
 * done under a job. The lock is held. */
static regcc_status take_piece(struct rcc_rocket_copy *copy, struct rcc_rocket_bo *piece, regcc_error *error)
{
    while (piece->npu_wrote && piece->is_in_job)
        pthread_cond_wait(&copy->job_ended, &copy->lock);
    regcc_status status = piece->npu_wrote ? rcc_rocket_give_to_npu(piece, error) : REGCC_OK;
    return status ? status : rcc_rocket_give_to_cpu(piece, error);
}

/* Leaves `*out_bytes` as it is where the copy lacks that byte. */
static regcc_status read_from(struct rcc_rocket_copy *copy, size_t offset, const uint8_t **out_bytes,
                              regcc_error *error)
{
    struct rcc_rocket_bo *piece = piece_at(copy, offset);
    if (!piece)
        return REGCC_OK;
    pthread_mutex_lock(&copy->lock);
    regcc_status status = take_piece(copy, piece, error);
    pthread_mutex_unlock(&copy->lock);
    *out_bytes = byte_at(copy, piece, offset);
    return status;
}

/* A stale cache line does no harm if all of it is replaced, so only a store to part of one takes the piece.
 */
static regcc_status write_to(struct rcc_rocket_copy *copy, size_t offset, const uint8_t *bytes, size_t size,
                             bool fills_lines, regcc_error *error)
{
    struct rcc_rocket_bo *piece = piece_at(copy, offset);
    if (!piece)
        return REGCC_OK;
    pthread_mutex_lock(&copy->lock);
    regcc_status status = fills_lines ? REGCC_OK : take_piece(copy, piece, error);
    if (!status) {
        memcpy(byte_at(copy, piece, offset), bytes, size);
        piece->cpu_wrote = true;
    }
    pthread_mutex_unlock(&copy->lock);
    return status;
}

/* The bytes lie in one page. */
static regcc_status copy_bytes(struct rcc_rocket_memory *memory, const struct rcc_transfer *transfer,
                               size_t offset, size_t size, regcc_error *error)
{
    const uint8_t *source = transfer->from == RCC_HOST ? memory->base.host + offset : NULL;
    regcc_status status =
        source ? REGCC_OK : read_from(&memory->copies[transfer->from], offset, &source, error);
    if (status || !source)
        return status;
    uint32_t targets = transfer->to & ~(1U << transfer->from);
    if (targets & RCC_TO_HOST)
        memcpy(memory->base.host + offset, source, size);
    for (uint32_t core = 0; !status && core < RCC_CORES; core++)
        if (targets >> core & 1)
            status = write_to(&memory->copies[core], offset, source, size,
                              !((offset | size) % RCC_LINE_BYTES), error);
    return status;
}

regcc_status rcc_rocket_transfer(regcc_device *device, struct rcc_memory *base,
                                 const struct rcc_transfer *transfer, regcc_error *error)
{
    (void)device;
    struct rcc_rocket_memory *memory = (struct rcc_rocket_memory *)base;
    const struct rcc_region *region = &transfer->region;
    regcc_status status = REGCC_OK;
    for (int64_t run = 0; !status && transfer->to && run < region->count; run++) {
        int64_t at = region->offset + run * region->stride, end = at + region->length;
        for (int64_t next; !status && at < end; at = next) {
            next = rcc_min(end, rcc_round_up(at + 1, RCC_PAGE_BYTES));
            status = copy_bytes(memory, transfer, (size_t)at, (size_t)(next - at), error);
        }
    }
    for (int core = 0; memory->is_constant && core < RCC_CORES; core++)
        for (uint32_t i = 0; !status && i < memory->copies[core].piece_count; i++)
            status = rcc_rocket_give_to_npu(&memory->copies[core].pieces[i], error);
    if (memory->drops_host_copy)
        madvise(base->host, base->size, MADV_DONTNEED);
    return status;
}
