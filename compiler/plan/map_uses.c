#include "compiler/plan/map_uses.h"

#include "ir/schedule/recipes.h"

struct rcc_map_use *rcc_find_map_uses(struct rcc_arena *arena, const struct rcc_program *program)
{
    struct rcc_map_use *uses = RCC_NEW_ARRAY(arena, struct rcc_map_use, program->storages.count);
    for (size_t i = 0, time = 0; i < program->kernels.count; i++) {
        const struct rcc_kernel *kernel = program->kernels.items[i];
        bool is_on_maps = rcc_kernel_is_on_maps(kernel), is_written;
        const struct rcc_view *view;
        for (size_t v = 0; (view = rcc_kernel_view(kernel, v, &is_written)); v++) {
            struct rcc_map_use *use = &uses[view->storage->id];
            use->first = use->is_used ? use->first : time;
            use->last = time;
            use->is_used = true;
            use->is_fixed |= !is_on_maps || !view->storage->is_map || view->storage->home != RCC_HOME_SCRATCH;
        }
        time += is_on_maps;
    }
    return uses;
}

/* A spread input has run only into a whole map. */
static bool may_be_a_tile(const struct rcc_storage *map)
{
    for (size_t i = 0; i < map->writers.count; i++)
        if (rcc_is_spread(&map->writers.items[i]->geometry))
            return false;
    return true;
}

void rcc_add_spare_lines(const struct rcc_planner *p, const struct rcc_map_use *uses)
{
    if (p->search->cores == 1 || !(p->search->allowed_recipes & RCC_RECIPE_BIT(MAP_TILES)))
        return;
    for (size_t i = 0; i < p->program->storages.count; i++) {
        struct rcc_storage *map = p->program->storages.items[i];
        if (!uses[i].is_used || uses[i].is_fixed || map->rows < RCC_CORES * map->width || !may_be_a_tile(map))
            continue;
        while (map->stored_rows * RCC_ATOM_BYTES % RCC_LINE_BYTES)
            map->stored_rows += map->width;
        map->tile_rows = map->stored_rows;
    }
}
