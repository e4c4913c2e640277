/* The plan and the runner-up of a node that runs on maps. */
#include <inttypes.h>
#include <math.h>

#include "compiler/plan/map_shares.h"
#include "compiler/plan/planner.h"

static const char *cores_text(struct rcc_arena *arena, enum rcc_split split, int cores)
{
    static const char *const names[RCC_SPLIT_COUNT] = {
        [RCC_SPLIT_ROWS] = "rows", [RCC_SPLIT_BATCHES] = "images", [RCC_SPLIT_COLS] = "channels"};
    return cores > 1 ? rcc_format(arena, "%s on %d cores", names[split], cores) : "1 core";
}

static const char *tiles_text(struct rcc_arena *arena, const struct rcc_map_layer *layer,
                              const struct rcc_share *share, const struct rcc_map_tiling *tiling)
{
    struct rcc_task task = rcc_map_task_at(layer, share, tiling, 0).task;
    const struct rcc_geometry *g = &task.geometry;
    if (task.kind == RCC_KIND_STREAM)
        return rcc_format(arena, "%" PRId64 "x%" PRId64 " tiles", rcc_m(g), rcc_n(g));
    return rcc_format(arena, "%" PRId64 "x%" PRId64 "x%" PRId64 " tiles", rcc_output_height(g),
                      rcc_output_width(g), rcc_n(g));
}

static double share_size(const struct rcc_share *share)
{
    return (double)(share->batches.count * share->tiles.count * share->cols.count);
}

const char *rcc_map_plan_text(struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    struct rcc_arena *arena = &p->ctx->arena;
    const struct rcc_assignment *own = &p->assignments[kernel->id];
    struct rcc_map_layer *layer = rcc_map_layer(p->search, kernel);
    struct rcc_share whole = rcc_whole_map_share(layer, kernel);
    double computed = 0;
    for (int i = 0; i < own->block_count; i++)
        computed += share_size(&own->blocks[i]);
    double extra = round(100 * (computed / share_size(&whole) - 1));
    const struct rcc_map_tiling *tiling =
        rcc_best_map_tiling(p->search, layer, own->blocks, own->block_count);
    return rcc_format(arena, "%s, %s%s", tiles_text(arena, layer, own->blocks, tiling),
                      cores_text(arena, own->split, own->block_count),
                      extra > 0 ? rcc_format(arena, ", %.0f%% recomputed", extra) : "");
}

/* On one core there is no other split, but there may be one more tile along some axis. */
static const char *other_tiling(struct rcc_planner *p, const struct rcc_kernel *kernel, double *out_extra_us)
{
    const struct rcc_assignment *own = &p->assignments[kernel->id];
    struct rcc_map_layer *layer = rcc_map_layer(p->search, kernel);
    const struct rcc_map_tiling *chosen =
        rcc_best_map_tiling(p->search, layer, own->blocks, own->block_count);
    struct rcc_map_tiling finer =
        rcc_finer_map_tiling(p->search, layer, own->blocks, own->block_count, chosen);
    *out_extra_us = finer.us - chosen->us;
    return isinf(finer.us) ? NULL : tiles_text(&p->ctx->arena, layer, own->blocks, &finer);
}

const char *rcc_map_runner_up(struct rcc_planner *p, const struct rcc_kernel *kernel, double *out_extra_us)
{
    const struct rcc_assignment *own = &p->assignments[kernel->id];
    const struct rcc_map_rival *best = NULL;
    for (enum rcc_split split = RCC_SPLIT_NONE; split < RCC_SPLIT_COUNT; split++) {
        const struct rcc_map_rival *rival = &own->rivals[split];
        bool differs = rival->cores > 1 ? split != own->split : rival->cores && own->block_count > 1;
        best = differs && (!best || rival->us < best->us) ? rival : best;
    }
    if (!best)
        return other_tiling(p, kernel, out_extra_us);
    *out_extra_us = best->us - own->us;
    return cores_text(&p->ctx->arena, (enum rcc_split)(best - own->rivals), best->cores);
}
