/* Each buffer of weights lives in one domain, and everything else in all of them. What the host and the cores
 * see of IO, scratch and state is kept in plain memory, where transfers happen. A domain's buffer is a cache
 * of the cores' view: a page is brought in when a stage reaches it, and taken out when it is next wanted
 * elsewhere.
 */
#include "runtime/backend/domains.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "ir/base/numbers.h"
#include "runtime/backend/node.h"
#include "runtime/device.h"
#include "runtime/error.h"

struct device {
    regcc_device base;
    struct rcc_backend backend;
    uint32_t count;
    regcc_device *domains[RCC_MAX_DOMAINS]; /* the first is the caller's */
    uint32_t weights[RCC_MAX_DOMAINS];      /* the buffer in each */
};

struct page {
    uint16_t stale;  /* a bit for each domain whose copy is out of date */
    uint16_t writer; /* 1 plus the domain that alone has the latest bytes, or 0 */
};

struct memory {
    struct rcc_memory base;
    struct rcc_memory *parts[RCC_MAX_DOMAINS];
    size_t mapped_bytes; /* 0 for weights, whose host bytes are their part's */
    size_t page_count;
    uint32_t views;      /* 1 where the cores share memory, one for each where not, and 0 for constants */
    struct page pages[]; /* by view */
};

struct queue {
    struct rcc_queue base;
    struct device *device;
    struct rcc_queue *parts[RCC_MAX_DOMAINS];
    struct rcc_memory *commands[RCC_MAX_DOMAINS][RCC_CORES];
    uint32_t live;
    regcc_status status;
    struct rcc_fault fault;
    struct rcc_memory *memories[]; /* by domain, then buffer */
};

static void destroy_memory(regcc_device *base, struct rcc_memory *handle)
{
    struct device *device = (struct device *)base;
    struct memory *memory = (struct memory *)handle;
    for (uint32_t d = device->count; d-- > 0;)
        rcc_destroy_memory(device->domains[d], memory->parts[d]);
    if (memory->mapped_bytes)
        munmap(handle->host, memory->mapped_bytes);
    free(memory);
}

static regcc_status map_views(struct memory *memory, regcc_error *error)
{
    size_t bytes = (memory->views + 1) * memory->page_count * RCC_PAGE_BYTES;
    memory->base.host = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory->base.host == MAP_FAILED)
        return rcc_no_memory(error);
    memory->mapped_bytes = bytes;
    return REGCC_OK;
}

static regcc_status create_memory(regcc_device *base, const struct rcc_memory_request *request,
                                  struct rcc_memory **out_memory, regcc_error *error)
{
    struct device *device = (struct device *)base;
    uint32_t kind =
        request->bundle ? request->bundle->buffers.items[request->buffer].kind : RCC_BUFFER_PREPARED;
    bool is_weights = kind == RCC_BUFFER_WEIGHTS;
    uint32_t views = is_weights || kind == RCC_BUFFER_PREPARED ? 0 : base->cores_share_memory ? 1 : RCC_CORES;
    size_t page_count = (request->size - 1) / RCC_PAGE_BYTES + 1;
    struct memory *memory = calloc(1, sizeof *memory + views * page_count * sizeof *memory->pages);
    if (!memory)
        return rcc_no_memory(error);
    memory->base = (struct rcc_memory){.size = request->size, .parts = memory->parts};
    memory->page_count = page_count;
    memory->views = views;
    regcc_status status = is_weights ? REGCC_OK : map_views(memory, error);
    for (uint32_t d = 0; !status && d < device->count; d++) {
        if (is_weights && device->weights[d] != request->buffer)
            continue;
        status =
            device->domains[d]->backend->create_memory(device->domains[d], request, &memory->parts[d], error);
        if (!status && is_weights)
            memory->base.host = memory->parts[d]->host;
    }
    if (status)
        destroy_memory(base, &memory->base);
    else
        *out_memory = &memory->base;
    return status;
}

static uint32_t view_of(const struct memory *memory, uint32_t core)
{
    return memory->views == 1 ? 0 : core;
}

static uint8_t *bytes_of(const struct memory *memory, uint32_t place)
{
    size_t index = place == RCC_HOST ? 0 : 1 + view_of(memory, place);
    return memory->base.host + index * memory->page_count * RCC_PAGE_BYTES;
}

/* Pages [first, end) of what one core sees. */
struct range {
    struct memory *memory;
    uint32_t core;
    struct page *pages;
    size_t first, end;
};

static struct range range_of(struct memory *memory, uint32_t core, int64_t offset, int64_t length)
{
    return (struct range){memory, core, memory->pages + view_of(memory, core) * memory->page_count,
                          (size_t)offset / RCC_PAGE_BYTES,
                          (size_t)(offset + length + RCC_PAGE_BYTES - 1) / RCC_PAGE_BYTES};
}

static regcc_status move_pages(const struct device *device, struct range range, uint32_t domain, bool inwards,
                               regcc_error *error)
{
    struct rcc_memory *part = range.memory->parts[domain];
    size_t offset = range.first * RCC_PAGE_BYTES;
    size_t length =
        (size_t)rcc_min((int64_t)range.end * RCC_PAGE_BYTES, (int64_t)range.memory->base.size) - offset;
    uint8_t *view = bytes_of(range.memory, range.core) + offset;
    struct rcc_transfer transfer = {{.offset = (int64_t)offset, .length = (int64_t)length, .count = 1},
                                    inwards ? RCC_HOST : range.core,
                                    inwards ? 1U << range.core : RCC_TO_HOST};
    if (inwards)
        memcpy(part->host + offset, view, length);
    regcc_status status =
        device->domains[domain]->backend->transfer(device->domains[domain], part, &transfer, error);
    if (!status && !inwards)
        memcpy(view, part->host + offset, length);
    return status;
}

static regcc_status take_out(const struct device *device, struct range range, regcc_error *error)
{
    for (struct range run = range; run.first < range.end; run.first = run.end) {
        uint32_t writer = range.pages[run.first].writer;
        for (run.end = run.first; run.end < range.end && range.pages[run.end].writer == writer;)
            run.end++;
        regcc_status status = writer ? move_pages(device, run, writer - 1, false, error) : REGCC_OK;
        if (status)
            return status;
        for (size_t page = run.first; page < run.end; page++)
            range.pages[page].writer = 0;
    }
    return REGCC_OK;
}

static regcc_status bring_in(const struct device *device, struct range range, uint32_t domain,
                             bool is_written, regcc_error *error)
{
    uint16_t bit = (uint16_t)(1U << domain);
    for (struct range run = range; run.first < range.end; run.first = run.end) {
        int stale = range.pages[run.first].stale & bit;
        for (run.end = run.first; run.end < range.end && (range.pages[run.end].stale & bit) == stale;)
            run.end++;
        regcc_status status = stale ? move_pages(device, run, domain, true, error) : REGCC_OK;
        if (status)
            return status;
        for (size_t page = run.first; page < run.end; page++) {
            if (is_written)
                range.pages[page] = (struct page){UINT16_MAX, (uint16_t)(domain + 1)};
            range.pages[page].stale &= (uint16_t)~bit;
        }
    }
    return REGCC_OK;
}

static regcc_status copy_run(const struct device *device, struct memory *memory, uint32_t from, uint32_t to,
                             int64_t offset, int64_t length, regcc_error *error)
{
    regcc_status status =
        from == RCC_HOST ? REGCC_OK : take_out(device, range_of(memory, from, offset, length), error);
    if (!status && to != RCC_HOST) {
        struct range target = range_of(memory, to, offset, length);
        status = take_out(device, target, error);
        for (size_t page = target.first; !status && page < target.end; page++)
            target.pages[page].stale = UINT16_MAX;
    }
    if (!status)
        memcpy(bytes_of(memory, to) + offset, bytes_of(memory, from) + offset, (size_t)length);
    return status;
}

static regcc_status send_constant(const struct device *device, const struct memory *memory,
                                  regcc_error *error)
{
    regcc_status status = REGCC_OK;
    for (uint32_t d = 0; !status && d < device->count; d++) {
        if (memory->mapped_bytes)
            memcpy(memory->parts[d]->host, memory->base.host, memory->base.size);
        status = rcc_send_whole(device->domains[d], memory->parts[d], error);
    }
    return status;
}

static regcc_status copy_between_places(regcc_device *base, struct rcc_memory *handle,
                                        const struct rcc_transfer *transfer, regcc_error *error)
{
    struct device *device = (struct device *)base;
    struct memory *memory = (struct memory *)handle;
    if (!memory->views)
        return send_constant(device, memory, error);
    const struct rcc_region *region = &transfer->region;
    const uint8_t *source = bytes_of(memory, transfer->from), *served = NULL;
    regcc_status status = REGCC_OK;
    for (uint32_t to = 0; to <= RCC_HOST; to++) {
        const uint8_t *target = bytes_of(memory, to);
        if (!(transfer->to >> to & 1) || target == source || target == served)
            continue;
        served = target;
        for (int64_t run = 0; !status && run < region->count; run++)
            status = copy_run(device, memory, transfer->from, to, region->offset + run * region->stride,
                              region->length, error);
    }
    return status;
}

/* All at once, since on rknpu to sync a page later would switch back. */
static regcc_status leave_domain(const struct queue *queue, regcc_error *error)
{
    regcc_status status = REGCC_OK;
    for (size_t i = 0; i < queue->base.work.bundle->buffers.count; i++) {
        struct memory *memory = (struct memory *)queue->base.work.memories[i];
        for (uint32_t view = 0; !status && memory && view < memory->views; view++)
            status = take_out(queue->device, range_of(memory, view, 0, (int64_t)memory->base.size), error);
    }
    return status;
}

static regcc_status supply_chain(const struct queue *queue, const struct rcc_chain *chain, regcc_error *error)
{
    const struct rcc_backend_work *work = &queue->base.work;
    regcc_status status = REGCC_OK;
    for (uint32_t t = 0; t < chain->task_count; t++) {
        struct rcc_span span = chain->tasks[t].record->relocations;
        for (uint32_t r = 0; !status && r < span.count; r++) {
            const struct rcc_relocation *use = &work->bundle->relocations.items[span.first + r];
            struct memory *memory = (struct memory *)work->memories[use->buffer];
            if (memory->views)
                status = bring_in(queue->device, range_of(memory, chain->core, use->offset, use->extent),
                                  chain->domain, use->access & RCC_WRITES, error);
        }
    }
    return status;
}

static const struct rcc_backend *inner(const struct queue *queue)
{
    return queue->device->domains[0]->backend;
}

static void start_stage(struct rcc_queue *base, struct rcc_span chains)
{
    struct queue *queue = (struct queue *)base;
    const struct rcc_chain *first = &base->work.commands->chains[chains.first];
    queue->fault.task = first->tasks->record;
    queue->fault.core = first->core;
    queue->status = first->domain == queue->live ? REGCC_OK : leave_domain(queue, &queue->fault.reason);
    if (queue->status)
        return;
    queue->live = first->domain;
    for (uint32_t i = 0; !queue->status && i < chains.count; i++)
        queue->status = supply_chain(queue, first + i, &queue->fault.reason);
    if (!queue->status && inner(queue)->start)
        inner(queue)->start(queue->parts[queue->live], chains);
}

/* After a failed start it runs nothing, and finish_stage reports that. */
static regcc_status run_job(struct rcc_queue *base, struct rcc_span chains, struct rcc_fault *out_fault)
{
    struct queue *queue = (struct queue *)base;
    return queue->status ? REGCC_OK : inner(queue)->run_job(queue->parts[queue->live], chains, out_fault);
}

static uint32_t choose_lane(struct rcc_queue *base, uint32_t ready)
{
    struct queue *queue = (struct queue *)base;
    return inner(queue)->choose_lane(queue->parts[0], ready);
}

static regcc_status finish_stage(struct rcc_queue *base, struct rcc_fault *out_fault)
{
    struct queue *queue = (struct queue *)base;
    if (!queue->status)
        return inner(queue)->finish ? inner(queue)->finish(queue->parts[queue->live], out_fault) : REGCC_OK;
    *out_fault = queue->fault;
    return queue->status;
}

static void begin_run(struct rcc_queue *base)
{
    struct queue *queue = (struct queue *)base;
    for (uint32_t d = 0; inner(queue)->begin_run && d < queue->device->count; d++)
        inner(queue)->begin_run(queue->parts[d]);
}

static void destroy_queue(struct rcc_queue *base)
{
    struct queue *queue = (struct queue *)base;
    for (uint32_t d = queue->device->count; d-- > 0;)
        if (queue->parts[d])
            inner(queue)->destroy_queue(queue->parts[d]);
    free(queue);
}

static regcc_status create_queue(regcc_device *base, const struct rcc_backend_work *work,
                                 struct rcc_queue **out_queue, regcc_error *error)
{
    struct device *device = (struct device *)base;
    size_t buffers = work->bundle->buffers.count;
    struct queue *queue = calloc(1, sizeof *queue + device->count * buffers * sizeof(struct rcc_memory *));
    if (!queue)
        return rcc_no_memory(error);
    queue->base.work = *work;
    queue->device = device;
    for (uint32_t d = 0; d < device->count; d++) {
        struct rcc_memory **memories = queue->memories + d * buffers;
        for (size_t i = 0; i < buffers; i++)
            memories[i] = work->memories[i] ? work->memories[i]->parts[d] : NULL;
        for (int core = 0; core < RCC_CORES; core++)
            queue->commands[d][core] =
                work->command_memories[core] ? work->command_memories[core]->parts[d] : NULL;
        struct rcc_backend_work part = *work;
        part.command_memories = queue->commands[d];
        part.memories = memories;
        regcc_status status = inner(queue)->create_queue(device->domains[d], &part, &queue->parts[d], error);
        if (status) {
            destroy_queue(&queue->base);
            return status;
        }
        queue->base.leader = queue->parts[d]->leader = queue->parts[0];
    }
    *out_queue = &queue->base;
    return REGCC_OK;
}

static void close_device(regcc_device *base)
{
    struct device *device = (struct device *)base;
    for (uint32_t d = 1; d < device->count; d++)
        regcc_device_close(device->domains[d]);
    free(device);
}

void rcc_close_domains(regcc_device *device)
{
    if (device->backend->close == close_device)
        close_device(device);
}

/* A bit for each domain whose weights the chain reads. */
static uint32_t domains_read(const struct device *device, const struct rcc_bundle *bundle,
                             const struct rcc_chain *chain)
{
    uint32_t read = 0;
    for (uint32_t t = 0; t < chain->task_count; t++) {
        struct rcc_span span = chain->tasks[t].record->relocations;
        for (uint32_t r = 0; r < span.count; r++)
            for (uint32_t d = 0; d < device->count; d++)
                read |= (uint32_t)(bundle->relocations.items[span.first + r].buffer == device->weights[d])
                        << d;
    }
    return read;
}

/* A stage that reads no weights stays where the one before it ran. */
static bool assign_domains(const struct device *device, const struct rcc_bundle *bundle,
                           struct rcc_commands *commands)
{
    uint32_t domain = 0, done = 0;
    for (size_t s = 0; s < bundle->stages.count; s++) {
        struct rcc_span chains = rcc_chains_of(commands, bundle->stages.items[s].jobs);
        uint32_t read = 0;
        for (uint32_t i = 0; i < chains.count; i++)
            read |= domains_read(device, bundle, &commands->chains[chains.first + i]);
        if (read & (read - 1) || (chains.count && chains.first != done))
            return false;
        domain = read ? (uint32_t)__builtin_ctz(read) : domain;
        for (uint32_t i = 0; i < chains.count; i++)
            commands->chains[done++].domain = domain;
    }
    return done == commands->chain_count;
}

regcc_status rcc_open_domains(const struct rcc_bundle *bundle, struct rcc_commands *commands,
                              regcc_device **device, regcc_error *error)
{
    regcc_device *whole = *device;
    struct device made = {.base = {.poisons_scratch = whole->poisons_scratch,
                                   .cores_share_memory = whole->cores_share_memory,
                                   .has_timed_out = whole->has_timed_out,
                                   .cores_to_choose = whole->cores_to_choose},
                          .backend = *whole->backend,
                          .domains = {whole}};
    for (uint32_t i = 0; i < bundle->buffers.count; i++)
        if (bundle->buffers.items[i].kind == RCC_BUFFER_WEIGHTS && bundle->buffers.items[i].size &&
            made.count++ < RCC_MAX_DOMAINS)
            made.weights[made.count - 1] = i;
    if (made.count < 2)
        return REGCC_OK;
    if (made.count > RCC_MAX_DOMAINS || !assign_domains(&made, bundle, commands))
        return RCC_FAIL(
            error, REGCC_BAD_BUNDLE,
            "its stages do not each keep to one of at most 16 buffers of weights; compile it again");
    made.backend.close = close_device;
    made.backend.create_memory = create_memory;
    made.backend.destroy_memory = destroy_memory;
    made.backend.transfer = copy_between_places;
    made.backend.sync = NULL;
    made.backend.create_queue = create_queue;
    made.backend.destroy_queue = destroy_queue;
    made.backend.begin_run = begin_run;
    made.backend.run_job = made.backend.run_job ? run_job : NULL;
    made.backend.choose_lane = made.backend.choose_lane ? choose_lane : NULL;
    made.backend.start = start_stage;
    made.backend.finish = finish_stage;
    struct device *spread = malloc(sizeof *spread);
    if (!spread)
        return rcc_no_memory(error);
    *spread = made;
    spread->base.backend = &spread->backend;
    *device = &spread->base;
    regcc_status status = REGCC_OK;
    for (uint32_t d = 1; !status && d < spread->count; d++)
        status = whole->backend->open_domain(whole, d, &spread->domains[d], error);
    return status;
}
