/* Places the tasks on maps. Each core has a storage of its own for what it uses of a banded map. */
#include "compiler/plan/map_shares.h"
#include "compiler/plan/planner.h"
#include "ir/schedule/maps.h"

static void widen_bands(struct rcc_planner *p, const struct rcc_kernel *kernel, const struct rcc_view *view)
{
    const struct rcc_assignment *own = &p->assignments[kernel->id];
    for (int i = 0; view->storage && p->bands[view->storage->id].is_banded && i < own->block_count; i++) {
        struct rcc_share box = rcc_touched_box(kernel, view, &own->blocks[i]);
        struct rcc_share *band = &p->bands[view->storage->id].boxes[own->cores[i]];
        *band =
            (struct rcc_share){rcc_range_hull(band->batches, box.batches),
                               rcc_range_hull(band->tiles, box.tiles), rcc_range_hull(band->cols, box.cols)};
    }
}

static struct rcc_storage *new_band(struct rcc_planner *p, const struct rcc_storage *map,
                                    const struct rcc_share *box)
{
    struct rcc_storage *band = rcc_copy(&p->ctx->arena, map, 1, sizeof *map);
    band->id = p->program->storages.count;
    band->batches = box->batches.count;
    band->rows = band->tile_rows = band->stored_rows = box->tiles.count * map->width;
    band->cols = band->stored_cols = box->cols.count;
    RCC_PUSH(&p->ctx->arena, &p->program->storages, band);
    return band;
}

void rcc_plan_bands(struct rcc_planner *p)
{
    for (size_t i = 0; i < p->program->kernels.count; i++) {
        const struct rcc_kernel *kernel = p->program->kernels.items[i];
        if (rcc_kernel_is_on_maps(kernel)) {
            widen_bands(p, kernel, &kernel->a);
            widen_bands(p, kernel, &kernel->x);
            widen_bands(p, kernel, &kernel->c);
        }
    }
    for (size_t i = 0, count = p->program->storages.count; i < count; i++)
        for (int core = 0; core < RCC_CORES; core++)
            if (p->bands[i].boxes[core].cols.count)
                p->bands[i].storages[core] =
                    new_band(p, p->program->storages.items[i], &p->bands[i].boxes[core]);
}

static void place_port(const struct rcc_planner *p, const struct rcc_view *view, int core,
                       struct rcc_position at, struct rcc_port *port)
{
    const struct rcc_storage *map = view->storage;
    struct rcc_position position = rcc_view_matrix_start(view, at.batch);
    position.row += at.row;
    position.col += at.col;
    /* A constant that is copied to a second address space is newer than the list of bands. */
    if (map->home == RCC_HOME_SCRATCH && p->bands[map->id].is_banded) {
        const struct rcc_share *box = &p->bands[map->id].boxes[core];
        struct rcc_position origin = {box->batches.first, box->tiles.first * map->width, box->cols.first};
        position = rcc_position_after(position, origin, -1);
        map = p->bands[map->id].storages[core];
    }
    port->at = (struct rcc_place){(uint32_t)map->id, rcc_storage_offset(map, position)};
    port->span = map->stored_rows;
}

struct rcc_place rcc_columns_place(const struct rcc_kernel *kernel, int64_t filter)
{
    const struct rcc_view *table = kernel->bias.storage ? &kernel->bias : &kernel->columns;
    if (!table->storage)
        return (struct rcc_place){0};
    return (struct rcc_place){(uint32_t)table->storage->id,
                              rcc_npu_bytes(table->storage->dtype, table->first.col) +
                                  rcc_column_bytes(&kernel->epilogue) * filter};
}

struct rcc_task rcc_place_map_task(const struct rcc_planner *p, const struct rcc_kernel *kernel, int core,
                                   const struct rcc_map_task *cut)
{
    struct rcc_task task = cut->task;
    struct rcc_position at = cut->output;
    task.epilogue = kernel->epilogue;
    place_port(p, &kernel->a, core, cut->input, &task.a);
    place_port(p, &kernel->c, core, at, &task.c);
    if (kernel->x.storage)
        place_port(p, &kernel->x, core,
                   (struct rcc_position){at.batch, kernel->x_per_channel ? 0 : at.row, at.col}, &task.x);
    if (kernel->weights.storage)
        task.weights = (struct rcc_place){(uint32_t)kernel->weights.storage->id,
                                          rcc_filter_offset(&kernel->geometry, task.in, at.col)};
    task.columns = rcc_columns_place(kernel, at.col);
    task.node = kernel->node->name;
    task.first_row = at.batch * rcc_m(&kernel->geometry) + at.row;
    task.first_k = kernel->first_k;
    task.first_col = at.col;
    task.valid_rows = rcc_m(&task.geometry);
    task.valid_cols = rcc_min(rcc_n(&task.geometry), rcc_n(&kernel->geometry) - at.col);
    return task;
}
