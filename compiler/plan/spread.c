/* Spreads weights that pass one address space over several buffers. The runtime gives each buffer an address
 * space of its own, and rknpu has one live for all cores, so a stage may read only one of them. */
#include "compiler/plan/planner.h"
#include "ir/base/numbers.h"

struct spread {
    struct rcc_planner *p;
    struct rcc_map layers;
};

/* The kernels of one node. */
struct layer {
    int64_t bytes;
    bool has_started;
};

static struct rcc_view *next_constant(struct rcc_kernel *kernel, size_t *index)
{
    bool is_written;
    const struct rcc_view *view;
    while (kernel->kind != RCC_KIND_HOST && (view = rcc_kernel_view(kernel, (*index)++, &is_written)))
        if (view->storage->home == RCC_HOME_CONSTANT)
            return (struct rcc_view *)view;
    return NULL;
}

/* A bit for each domain that holds these bytes. */
static uint32_t *holders_of(struct rcc_planner *p, const struct rcc_storage *storage)
{
    struct rcc_bytes key = rcc_constant_key(p, storage, RCC_BUFFER_WEIGHTS);
    uint32_t *holders = rcc_map_get(&p->domains.holders, key.data, key.size);
    if (!holders) {
        holders = RCC_NEW(&p->ctx->arena, uint32_t);
        rcc_map_put(&p->ctx->arena, &p->domains.holders, key.data, key.size, holders);
    }
    return holders;
}

static struct layer *layer_of(struct spread *s, const struct rcc_kernel *kernel)
{
    struct layer *layer = rcc_map_get(&s->layers, &kernel->node, sizeof(const struct rcc_node *));
    if (!layer) {
        layer = RCC_NEW(&s->p->ctx->arena, struct layer);
        rcc_map_put(&s->p->ctx->arena, &s->layers, &kernel->node, sizeof(const struct rcc_node *), layer);
    }
    return layer;
}

static int64_t missing_bytes(struct rcc_planner *p, struct rcc_kernel *kernel, uint32_t domain)
{
    int64_t bytes = 0;
    size_t index = 0;
    for (const struct rcc_view *view; (view = next_constant(kernel, &index));)
        if (!(*holders_of(p, view->storage) >> domain & 1))
            bytes += rcc_round_up(rcc_storage_bytes(view->storage), RCC_LINE_BYTES);
    return bytes;
}

/* The domain that lacks least of the kernel's constants, and on a tie the live one. What none holds goes to
 * the newest, or opens another if its whole layer does not fit there. Can give RCC_MAX_DOMAINS. */
static uint32_t choose_domain(struct spread *s, struct rcc_kernel *kernel, uint32_t live)
{
    struct rcc_planner *p = s->p;
    uint32_t best = live, newest = p->domains.count - 1;
    for (uint32_t domain = 0; domain <= newest; domain++)
        if (missing_bytes(p, kernel, domain) < missing_bytes(p, kernel, best))
            best = domain;
    int64_t missing = missing_bytes(p, kernel, best), capacity = p->search->domain_bytes;
    if (!missing)
        return best;
    struct layer *layer = layer_of(s, kernel);
    bool is_new = missing == missing_bytes(p, kernel, RCC_MAX_DOMAINS);
    int64_t layer_bytes = is_new && !layer->has_started && layer->bytes <= capacity ? layer->bytes : 0;
    layer->has_started = true;
    if (p->domains.bytes[best] + rcc_max(missing, layer_bytes) <= capacity)
        return best;
    int64_t filled = p->domains.bytes[newest];
    return newest + (filled && filled + rcc_max(missing_bytes(p, kernel, newest), layer_bytes) > capacity);
}

/* A storage has one place, so a reader in a second domain gets a copy of it. */
static void claim(struct rcc_planner *p, struct rcc_view *view, uint32_t domain)
{
    uint32_t *holders = holders_of(p, view->storage), *claimed = &p->domains.claims.items[view->storage->id];
    if (!(*holders >> domain & 1))
        p->domains.bytes[domain] += rcc_round_up(rcc_storage_bytes(view->storage), RCC_LINE_BYTES);
    *holders |= 1U << domain;
    if (!*claimed)
        *claimed = domain + 1;
    if (*claimed == domain + 1)
        return;
    struct rcc_storage *copy = RCC_NEW(&p->ctx->arena, struct rcc_storage);
    *copy = *view->storage;
    copy->id = p->program->storages.count;
    RCC_PUSH(&p->ctx->arena, &p->program->storages, copy);
    RCC_PUSH(&p->ctx->arena, &p->domains.claims, domain + 1);
    view->storage = copy;
}

static bool open_domain(struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    if (p->domains.count == RCC_MAX_DOMAINS) {
        rcc_error(p->ctx, kernel->node->loc, "'%s' takes the weights past the limit of %d address spaces",
                  kernel->node->name, RCC_MAX_DOMAINS);
        return rcc_hint(p->ctx, "quantise the weights, or split the graph");
    }
    p->domains.buffers[p->domains.count++] = (uint32_t)p->schedule->buffers.count;
    RCC_PUSH(&p->ctx->arena, &p->schedule->buffers, (struct rcc_buffer_record){.kind = RCC_BUFFER_WEIGHTS});
    return true;
}

/* Appends the kernels as one stage, cut wherever the domain changes. They keep their order, so each still
 * follows what it reads. */
static bool append_stage(struct spread *s, const rcc_kernel_list *kernels, uint32_t *live)
{
    struct rcc_planner *p = s->p;
    bool has_weights = false;
    RCC_PUSH(&p->ctx->arena, &p->entry->stages, (struct rcc_stage){0});
    for (size_t i = 0; i < kernels->count; i++) {
        struct rcc_kernel *kernel = kernels->items[i];
        uint32_t domain = choose_domain(s, kernel, *live);
        if (domain == p->domains.count && !open_domain(p, kernel))
            return false;
        if (has_weights && domain != *live)
            RCC_PUSH(&p->ctx->arena, &p->entry->stages, (struct rcc_stage){0});
        size_t index = 0;
        for (struct rcc_view *view; (view = next_constant(kernel, &index)); has_weights = true)
            claim(p, view, domain);
        p->assignments[kernel->id].stage = p->entry->stages.count - 1;
        p->assignments[kernel->id].domain = domain;
        *live = domain;
    }
    return true;
}

bool rcc_spread_weights(struct rcc_planner *p)
{
    struct rcc_arena *arena = &p->ctx->arena;
    struct spread s = {.p = p};
    for (p->domains.claims.count = 0; p->domains.claims.count < p->program->storages.count;)
        RCC_PUSH(arena, &p->domains.claims, 0);
    size_t stage_count = p->entry->stages.count;
    rcc_kernel_list *by_stage = RCC_NEW_ARRAY(arena, rcc_kernel_list, stage_count);
    bool *is_counted = RCC_NEW_ARRAY(arena, bool, p->program->storages.count);
    for (size_t i = 0; i < p->program->kernels.count; i++) {
        struct rcc_kernel *kernel = p->program->kernels.items[i];
        if (kernel->is_removed)
            continue;
        RCC_PUSH(arena, &by_stage[p->assignments[i].stage], kernel);
        size_t index = 0;
        for (const struct rcc_view *view; (view = next_constant(kernel, &index));) {
            layer_of(&s, kernel)->bytes +=
                is_counted[view->storage->id] ? 0 : rcc_storage_bytes(view->storage);
            is_counted[view->storage->id] = true;
        }
    }
    p->entry->stages.count = 0;
    uint32_t live = 0;
    for (size_t stage = 0; stage < stage_count; stage++)
        if (!append_stage(&s, &by_stage[stage], &live))
            return false;
    return true;
}

/* The host reads tied weights from any buffer that holds them. What no task has read yet goes in the first,
 * for a later entry point to share, while there is room. */
uint32_t rcc_weights_buffer(struct rcc_planner *p, const struct rcc_storage *storage)
{
    uint32_t claimed = p->domains.claims.items[storage->id], *holders = holders_of(p, storage);
    if (!claimed && !*holders) {
        int64_t filled = p->domains.bytes[0] + rcc_round_up(rcc_storage_bytes(storage), RCC_LINE_BYTES);
        if (filled > p->search->domain_bytes)
            return RCC_BUFFER_TABLES;
        p->domains.bytes[0] = filled;
        *holders = 1;
    }
    return p->domains.buffers[claimed ? claimed - 1 : (uint32_t)__builtin_ctz(*holders)];
}

/* The runtime keeps the host's bytes apart from every domain's, so a transfer also makes two copies. A switch
 * takes at most the entry's scratch out of one domain and into the next. */
void rcc_price_domains(struct rcc_planner *p)
{
    if (p->domains.count == 1)
        return;
    const struct rcc_machine *machine = &p->search->machine;
    size_t count = p->entry->stages.count;
    uint32_t *read = RCC_NEW_ARRAY(&p->ctx->arena, uint32_t, count), live = 0; /* 1 plus the domain */
    for (size_t i = 0; i < p->program->kernels.count; i++)
        if (next_constant(p->program->kernels.items[i], &(size_t){0}))
            read[p->assignments[i].stage] = p->assignments[i].domain + 1;
    for (size_t i = 0; i < count; i++)
        live = read[i] ? read[i] : live;
    for (size_t i = 0; i < count; i++) {
        struct rcc_stage *stage = &p->entry->stages.items[i];
        double bytes = 0, us = 0;
        for (size_t t = 0; t < stage->transfers.count; t++)
            bytes +=
                (double)(stage->transfers.items[t].region.length * stage->transfers.items[t].region.count);
        if (read[i] && read[i] != live) {
            live = read[i];
            bytes += (double)p->entry->note.scratch_bytes;
            us = 2 * rcc_sync_us(machine, (double)p->entry->note.scratch_bytes) +
                 (machine->has_core_copies ? 0 : RCC_DOMAIN_SWITCH_US);
        }
        us += 2 * bytes / machine->memcpy_bytes_per_us;
        stage->note.transfer_us += us;
        stage->note.modelled_us += us;
        p->entry->note.modelled_us += us;
    }
}
