/* A host step owns the whole run of bytes that an operand spans. Between two images of a map lie its other
 * channels, which may be unwritten yet or in a core's hands, so a step takes some channels one image at a
 * time. */
#include "compiler/lower/lower.h"

struct parting {
    struct rcc_arena *arena;
    struct rcc_program *program;
};

/* The columns of the whole surfaces that an operand can touch. */
static struct rcc_range surfaces_of(const struct rcc_host_access *access)
{
    struct rcc_range cols = rcc_view_cols(&access->view);
    int64_t lanes = rcc_lanes(access->view.storage->dtype),
            travel = access->index_step.col * (access->index_count - 1);
    int64_t first = (cols.first + rcc_min(travel, 0)) / lanes * lanes;
    return (struct rcc_range){first,
                              rcc_round_up(cols.first + cols.count + rcc_max(travel, 0), lanes) - first};
}

static bool is_part_of_a_map(const struct rcc_host_access *access)
{
    const struct rcc_storage *map = access->view.storage;
    return map->is_map && map->batches > 1 && surfaces_of(access).count < map->stored_cols;
}

static void add_by_image(const struct parting *p, struct rcc_kernel *kernel)
{
    const struct rcc_host_program *host = &kernel->host;
    int dim = -1;
    for (size_t i = 0; i < host->operands.count; i++)
        for (int d = 0; d < host->shape.rank; d++)
            if (host->operands.items[i].view.step[d].batch && is_part_of_a_map(&host->operands.items[i]) &&
                (d < host->shape.rank - 1 || !rcc_host_needs_rows(host)))
                dim = d;
    if (dim < 0)
        RCC_PUSH(p->arena, &p->program->kernels, kernel);
    for (int64_t image = 0; dim >= 0 && image < host->shape.dims[dim]; image++)
        add_by_image(p, rcc_host_kernel_slice(p->arena, kernel, dim, (struct rcc_range){image, 1}));
}

/* For a program that cannot take one image at a time: those surfaces in a map of their own. */
static void read_a_copy(const struct parting *p, const struct rcc_node *node, struct rcc_host_access *access)
{
    struct rcc_storage *map = access->view.storage, *copy = rcc_copy(p->arena, map, 1, sizeof *map);
    struct rcc_range cols = surfaces_of(access);
    copy->id = p->program->storages.count;
    copy->home = RCC_HOME_SCRATCH;
    copy->cols = copy->stored_cols = cols.count;
    memset(&copy->writers, 0, sizeof copy->writers);
    RCC_PUSH(p->arena, &p->program->storages, copy);

    struct rcc_kernel *kernel = RCC_NEW(p->arena, struct rcc_kernel);
    *kernel = (struct rcc_kernel){
        .kind = RCC_KIND_HOST, .node = node, .host.shape = {3, {map->batches, map->rows, cols.count}}};
    struct rcc_host_program *host = &kernel->host;
    struct rcc_host_access from = {.view = rcc_matrices_view(map, &host->shape)};
    from.view.first.col = cols.first;
    RCC_PUSH(p->arena, &host->operands, from);
    RCC_PUSH(p->arena, &host->operands,
             (struct rcc_host_access){.view = rcc_matrices_view(copy, &host->shape), .is_written = true});
    uint8_t dtype = (uint8_t)(rcc_dtypes[map->dtype].is_float ? RCC_F32 : map->dtype);
    RCC_PUSH(p->arena, &host->instructions,
             (struct rcc_instruction){.opcode = RCC_HOST_LOAD, .dtype = dtype});
    RCC_PUSH(p->arena, &host->instructions,
             (struct rcc_instruction){.opcode = RCC_HOST_STORE, .dtype = dtype, .operand = 1});
    add_by_image(p, kernel);
    access->view.storage = copy;
    access->view.first.col -= cols.first;
}

/* With spare surfaces, so that cores can share a batch by channels and write no cache line together. */
static void start_images_on_lines(struct rcc_storage *map)
{
    if (!map->is_map || map->form != RCC_CUBE || map->home != RCC_HOME_SCRATCH || map->batches == 1 ||
        map->rows == 1)
        return;
    while (rcc_npu_bytes(map->dtype, map->rows * map->stored_cols) % RCC_LINE_BYTES)
        map->stored_cols += rcc_lanes(map->dtype);
}

/* Each step that writes a matrix clears all of its spare elements, and with them what earlier steps wrote. */
static bool writes_a_matrix(const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->operands.count; i++) {
        const struct rcc_storage *storage = host->operands.items[i].view.storage;
        if (host->operands.items[i].is_written && storage->arrangement != RCC_DENSE && !storage->is_map)
            return true;
    }
    return false;
}

void rcc_part_images(struct rcc_ctx *ctx, struct rcc_program *program)
{
    struct parting p = {&ctx->arena, program};
    for (size_t i = 0; i < program->storages.count; i++)
        start_images_on_lines(program->storages.items[i]);
    rcc_kernel_list kernels = program->kernels;
    program->kernels = (rcc_kernel_list){0};
    for (size_t k = 0; k < kernels.count; k++) {
        struct rcc_host_program *host = &kernels.items[k]->host;
        for (size_t i = 0; i < host->operands.count; i++) {
            struct rcc_host_access *access = &host->operands.items[i];
            bool crosses = access->index_step.batch || writes_a_matrix(host) ||
                           (rcc_host_needs_rows(host) && access->view.step[host->shape.rank - 1].batch);
            if (crosses && !access->is_written && is_part_of_a_map(access))
                read_a_copy(&p, kernels.items[k]->node, access);
        }
        add_by_image(&p, kernels.items[k]);
    }
    rcc_link_kernels(ctx, program);
}
