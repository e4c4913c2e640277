/* A host program over planes would take one lane of an atom at a time. Where no operand needs that order, its
 * rows become the atoms themselves, which follow each other along the map's lines. */
#include "compiler/lower/lower.h"

static const struct rcc_position next_channel = {.col = 1};

/* The dimension along which each operand that is a map steps through whole surfaces, or -1. */
static int channel_dim(const struct rcc_host_program *host, int64_t lanes)
{
    int dim = -1;
    for (size_t i = 0; i < host->operands.count; i++) {
        const struct rcc_view *view = &host->operands.items[i].view;
        for (int d = 0; view->storage->is_map && d < host->shape.rank; d++)
            if (rcc_position_equal(view->step[d], next_channel))
                dim = d;
    }
    return dim >= 0 && dim < host->shape.rank - 1 && host->shape.dims[dim] % lanes == 0 ? dim : -1;
}

static bool prefers_its_order(const struct rcc_host_access *access, int dim)
{
    const struct rcc_view *view = &access->view;
    bool has_channels_together =
        rcc_position_equal(view->step[dim], next_channel) || rcc_position_is_zero(view->step[dim]);
    return access->index_count || !has_channels_together ||
           (!view->storage->is_map && rcc_position_equal(view->step[view->shape.rank - 1], next_channel));
}

/* Between an i8 map and an fp16 one, a row is two atoms of the second if it can be. */
static int64_t row_length(const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->operands.count; i++) {
        const struct rcc_storage *storage = host->operands.items[i].view.storage;
        if (storage->is_map && storage->dtype == RCC_I8 && channel_dim(host, rcc_lanes(RCC_I8)) >= 0)
            return rcc_lanes(RCC_I8);
    }
    return rcc_lanes(RCC_F16);
}

static void order_by_atoms(struct rcc_host_program *host)
{
    int64_t lanes = row_length(host);
    int dim = channel_dim(host, lanes), last = host->shape.rank;
    if (dim < 0 || last == RCC_MAX_RANK || rcc_host_needs_rows(host))
        return;
    for (size_t i = 0; i < host->operands.count; i++)
        if (prefers_its_order(&host->operands.items[i], dim))
            return;
    int64_t surfaces = host->shape.dims[dim] / lanes;
    host->shape.dims[dim] = surfaces;
    host->shape.dims[host->shape.rank++] = lanes;
    for (size_t i = 0; i < host->operands.count; i++) {
        struct rcc_view *view = &host->operands.items[i].view;
        view->shape = host->shape;
        view->step[last] = view->step[dim];
        view->step[dim].col *= surfaces > 1 ? lanes : 0;
    }
}

void rcc_order_host_kernels(struct rcc_program *program)
{
    for (size_t i = 0; i < program->kernels.count; i++)
        order_by_atoms(&program->kernels.items[i]->host);
}
