/* A host kernel sinks into the first kernel that reads it, when that one reads the same elements in the same
 * order. What was stored and loaded is then passed on directly, and stored only if someone else reads it. */
#include "compiler/lower/lower.h"
#include "compiler/lower/reindex.h"
#include "ir/host/bounds.h"
#include "ir/host/map_pass.h"

struct fusion {
    struct rcc_ctx *ctx;
    bool *is_read; /* by kernel: a kernel before the present one needs its results, so it cannot sink */
};

static bool is_store(const struct rcc_instruction *instruction)
{
    return rcc_opcode_stores(instruction->opcode);
}

static bool has_operand(const struct rcc_instruction *instruction)
{
    return rcc_opcodes[instruction->opcode].class == RCC_CLASS_MEMORY;
}

/* A program of one value a row can run inside one with longer rows. */
static bool fits_in(const struct rcc_host_program *host, const struct rcc_shape *shape)
{
    struct rcc_shape widened = host->shape;
    if (rcc_last_dim(&widened, 1) == 1 && !rcc_host_needs_rows(host))
        widened.dims[widened.rank - 1] = rcc_last_dim(shape, 1);
    return rcc_shape_equal(&widened, shape);
}

static const struct rcc_instruction *store_to(const struct rcc_host_program *host,
                                              const struct rcc_storage *storage)
{
    for (size_t i = 0; i < host->instructions.count; i++) {
        const struct rcc_instruction *instruction = &host->instructions.items[i];
        if (is_store(instruction) && host->operands.items[instruction->operand].view.storage == storage)
            return instruction;
    }
    return NULL;
}

/* A step that fails blames one node. */
static bool would_share_blame(const struct rcc_host_program *guarding, const struct rcc_host_program *other)
{
    const struct rcc_node *guarded = rcc_guarded_node(guarding);
    for (size_t i = 0; guarded && i < other->operands.count; i++) {
        const struct rcc_host_access *access = &other->operands.items[i];
        if (access->index_count || (access->view.held.guarded && access->view.held.guarded != guarded))
            return true;
    }
    return guarded && other->finite_node && other->finite_node != guarded;
}

static bool can_merge(const struct rcc_host_program *producer, const struct rcc_host_program *consumer,
                      const struct rcc_shape *shape)
{
    if (producer->keeps_its_stage || producer->fills_tile || consumer->fills_tile ||
        would_share_blame(producer, consumer) || would_share_blame(consumer, producer) ||
        !fits_in(producer, shape) || !fits_in(consumer, shape) ||
        producer->instructions.count + consumer->instructions.count > RCC_MAX_STEP_INSTRUCTIONS)
        return false;
    for (size_t i = 0; i < consumer->operands.count; i++) {
        const struct rcc_host_access *access = &consumer->operands.items[i];
        const struct rcc_instruction *store = store_to(producer, access->view.storage);
        if (!store)
            continue;
        struct rcc_view stored = rcc_view_broadcast(&producer->operands.items[store->operand].view, shape);
        struct rcc_view loaded = rcc_view_broadcast(&access->view, shape);
        if (access->index_count || access->is_written || store->opcode != RCC_HOST_STORE ||
            loaded.storage->writers.count != 1 || !rcc_view_equal(&stored, &loaded))
            return false;
    }
    return true;
}

/* Drops stores that nobody reads, and whatever fed only them. */
static void drop_dead_code(struct rcc_host_program *host)
{
    bool is_live[RCC_MAX_STEP_INSTRUCTIONS] = {0};
    for (size_t i = host->instructions.count; i-- > 0;) {
        const struct rcc_instruction *instruction = &host->instructions.items[i];
        if (is_store(instruction)) {
            const struct rcc_storage *storage = host->operands.items[instruction->operand].view.storage;
            is_live[i] = storage->home != RCC_HOME_SCRATCH || storage->reader_count;
        }
        for (int s = 0; is_live[i] && s < rcc_opcodes[instruction->opcode].sources; s++)
            is_live[instruction->sources[s]] = true;
    }
    uint16_t renamed[RCC_MAX_STEP_INSTRUCTIONS] = {0};
    size_t kept = 0, kept_operands = 0;
    for (size_t i = 0; i < host->instructions.count; i++) {
        struct rcc_instruction instruction = host->instructions.items[i];
        if (!is_live[i])
            continue;
        for (int s = 0; s < rcc_opcodes[instruction.opcode].sources; s++)
            instruction.sources[s] = renamed[instruction.sources[s]];
        if (has_operand(&instruction)) {
            host->operands.items[kept_operands] = host->operands.items[instruction.operand];
            instruction.operand = (uint16_t)kept_operands++;
        }
        renamed[i] = (uint16_t)kept;
        host->instructions.items[kept++] = instruction;
    }
    host->instructions.count = kept;
    host->operands.count = kept_operands;
}

/* The value that a load would have found, or -1 if the program has not stored or loaded it. */
static int known_value(struct rcc_arena *arena, struct rcc_host_program *host, const struct rcc_view *view)
{
    for (size_t i = 0; i < host->instructions.count; i++) {
        struct rcc_instruction instruction = host->instructions.items[i];
        bool is_plain = instruction.opcode == RCC_HOST_LOAD || instruction.opcode == RCC_HOST_STORE;
        if (!is_plain || !rcc_view_equal(&host->operands.items[instruction.operand].view, view))
            continue;
        if (instruction.opcode == RCC_HOST_LOAD)
            return (int)i;
        enum rcc_dtype dtype = view->storage->dtype;
        if (instruction.dtype == dtype && dtype != RCC_F16 && dtype != RCC_BF16)
            return instruction.sources[0];
        RCC_PUSH(arena, &host->instructions,
                 (struct rcc_instruction){
                     .opcode = RCC_HOST_CAST, .dtype = (uint8_t)dtype, .sources = {instruction.sources[0]}});
        return (int)host->instructions.count - 1;
    }
    return -1;
}

static void append_program(struct rcc_arena *arena, struct rcc_host_program *host,
                           const struct rcc_host_program *more)
{
    uint16_t renamed[RCC_MAX_STEP_INSTRUCTIONS] = {0};
    for (size_t i = 0; i < more->instructions.count; i++) {
        struct rcc_instruction instruction = more->instructions.items[i];
        for (int s = 0; s < rcc_opcodes[instruction.opcode].sources; s++)
            instruction.sources[s] = renamed[instruction.sources[s]];
        if (has_operand(&instruction)) {
            struct rcc_host_access access = more->operands.items[instruction.operand];
            access.view = rcc_view_broadcast(&access.view, &host->shape);
            int known = instruction.opcode == RCC_HOST_LOAD ? known_value(arena, host, &access.view) : -1;
            if (known >= 0) {
                access.view.storage->reader_count--;
                renamed[i] = (uint16_t)known;
                continue;
            }
            instruction.operand = (uint16_t)host->operands.count;
            RCC_PUSH(arena, &host->operands, access);
        }
        renamed[i] = (uint16_t)host->instructions.count;
        RCC_PUSH(arena, &host->instructions, instruction);
    }
    for (size_t i = 0; i < more->fallbacks.count; i++)
        RCC_PUSH(arena, &host->fallbacks, more->fallbacks.items[i]);
    host->finite_node = host->finite_node ? host->finite_node : more->finite_node;
}

static bool try_merge(struct fusion *f, struct rcc_kernel *producer, struct rcc_kernel *consumer)
{
    struct rcc_host_program merged = producer->host;
    if (rcc_last_dim(&merged.shape, 1) == 1)
        merged.shape = consumer->host.shape;
    if (producer->kind != RCC_KIND_HOST || f->is_read[producer->id] ||
        !can_merge(&producer->host, &consumer->host, &merged.shape))
        return false;
    for (size_t i = 0; i < merged.operands.count; i++) {
        struct rcc_host_access *access = &merged.operands.items[i];
        struct rcc_storage *storage = access->view.storage;
        access->view = rcc_view_broadcast(&access->view, &merged.shape);
        for (size_t w = 0; access->is_written && w < storage->writers.count; w++)
            if (storage->writers.items[w] == producer)
                storage->writers.items[w] = consumer;
    }
    append_program(&f->ctx->arena, &merged, &consumer->host);
    drop_dead_code(&merged);
    merged.keeps_its_stage = consumer->host.keeps_its_stage;
    consumer->host = merged;
    producer->is_removed = true;
    return true;
}

/* The view of its only store, or NULL. */
static const struct rcc_view *sole_result(const struct rcc_host_program *host)
{
    const struct rcc_view *result = NULL;
    for (size_t i = 0; i < host->operands.count; i++) {
        if (host->operands.items[i].is_written && result)
            return NULL;
        result = host->operands.items[i].is_written ? &host->operands.items[i].view : result;
    }
    return result;
}

/* As in a softmax over channels. */
static bool has_rows_across_planes(const struct rcc_host_program *host)
{
    const struct rcc_view *first = &host->operands.items->view;
    return rcc_host_needs_rows(host) && rcc_last_dim(&host->shape, 1) <= RCC_MOST_SHORT_ROW &&
           first->storage->arrangement == RCC_DENSE &&
           first->step[host->shape.rank - 1].col > RCC_MOST_SHORT_ROW;
}

/* Work on pixels is seldom in the shape or order of what it reads. Either program can take the other's. */
static bool try_merge_reindexed(struct fusion *f, struct rcc_kernel *producer, struct rcc_kernel *consumer,
                                size_t operand)
{
    struct rcc_arena *arena = &f->ctx->arena;
    const struct rcc_host_program first = producer->host, second = consumer->host;
    const struct rcc_view *stored = sole_result(&first), *result = sole_result(&second);
    const struct rcc_view *loaded = &second.operands.items[operand].view;
    const struct rcc_storage *between = loaded->storage;
    if (!stored || !result || !(result->storage->is_map || has_rows_across_planes(&first)) ||
        between->home != RCC_HOME_SCRATCH || between->reader_count != 1 ||
        rcc_shape_elements(&second.shape) > between->cols)
        return false;
    f->is_read[producer->id] = false; /* its one reader may have sunk here since */
    consumer->host = rcc_split_like(arena, &second, operand, stored);
    bool is_alike =
        rcc_reindex(arena, &first, stored, &consumer->host.operands.items[operand].view, &producer->host) ||
        (rcc_shape_elements(&first.shape) == between->cols &&
         rcc_reindex(arena, &second, loaded, stored, &consumer->host));
    if (is_alike && try_merge(f, producer, consumer))
        return true;
    producer->host = first;
    consumer->host = second;
    return false;
}

static bool merge_one_producer(struct fusion *f, struct rcc_kernel *kernel)
{
    for (size_t i = 0; i < kernel->host.operands.count; i++) {
        const struct rcc_host_access *access = &kernel->host.operands.items[i];
        const struct rcc_storage *storage = access->view.storage;
        if (!access->is_written && storage->writers.count == 1 &&
            (try_merge(f, storage->writers.items[0], kernel) ||
             try_merge_reindexed(f, storage->writers.items[0], kernel, i)))
            return true;
    }
    return false;
}

void rcc_fuse_host_kernels(struct rcc_ctx *ctx, struct rcc_program *program)
{
    struct fusion f = {ctx, RCC_NEW_ARRAY(&ctx->arena, bool, program->kernels.count)};
    for (size_t i = 0; i < program->kernels.count; i++) {
        struct rcc_kernel *kernel = program->kernels.items[i];
        while (merge_one_producer(&f, kernel))
            continue;
        bool is_written;
        const struct rcc_view *view;
        for (size_t v = 0; (view = rcc_kernel_view(kernel, v, &is_written)); v++)
            for (size_t w = 0; !is_written && w < view->storage->writers.count; w++)
                f.is_read[view->storage->writers.items[w]->id] = true;
    }
    rcc_link_kernels(ctx, program);
}
