#include "compiler/plan/map_shares.h"

#include "ir/schedule/maps.h"

struct rcc_share rcc_touched_box(const struct rcc_kernel *kernel, const struct rcc_view *view,
                                 const struct rcc_share *share)
{
    const struct rcc_geometry *g = &kernel->geometry;
    struct rcc_share box = *share;
    int64_t step = view->step[0].batch, first = view->first.batch + share->batches.first * step;
    int64_t reach = (share->batches.count - 1) * step;
    box.batches = (struct rcc_range){first + rcc_min(reach, 0), rcc_max(reach, -reach) + 1};
    if (view == &kernel->a && (kernel->kind != RCC_KIND_STREAM || rcc_is_spread(g))) {
        struct rcc_map_tile tile =
            rcc_cut_map_tile(kernel->kind, g, share->tiles, (struct rcc_range){0, rcc_output_width(g)});
        box.tiles = (struct rcc_range){tile.first_input / g->width, rcc_max(0, tile.geometry.height)};
        if (!g->depthwise)
            box.cols = (struct rcc_range){0, rcc_round_up(g->channels, rcc_lanes(view->storage->dtype))};
    } else if (view == &kernel->x && kernel->x_per_channel) {
        box.tiles = (struct rcc_range){0, 1};
    } else if (kernel->kind == RCC_KIND_CONV) {
        box.cols.count = rcc_round_up(box.cols.count, rcc_output_group(g, kernel->a.storage->dtype));
    }
    box.cols.first += view->first.col;
    return box;
}

struct rcc_share rcc_host_box(const struct rcc_host_access *access)
{
    const struct rcc_view *view = &access->view;
    const struct rcc_storage *map = view->storage;
    struct rcc_share box = {{0, map->batches}, {0, map->rows / map->width}, {0, map->stored_cols}};
    if (map->batches > 1 || access->index_count)
        return box;
    int64_t low = view->first.col, high = low;
    for (int d = 0; d < view->shape.rank; d++) {
        int64_t reach = (view->shape.dims[d] - 1) * view->step[d].col;
        *(reach < 0 ? &low : &high) += reach;
    }
    int64_t lanes = rcc_lanes(map->dtype), end = rcc_round_up(high + 1, lanes);
    box.cols.first = low - low % lanes;
    box.cols.count =
        (access->is_written && end >= map->cols ? rcc_max(end, map->stored_cols) : end) - box.cols.first;
    return box;
}

enum { LINE_ATOMS = RCC_LINE_BYTES / RCC_ATOM_BYTES };

static bool ranges_meet(struct rcc_range a, struct rcc_range b)
{
    return a.first < rcc_range_end(b) && b.first < rcc_range_end(a);
}

static int64_t image_atoms(const struct rcc_storage *map)
{
    return map->stored_rows * map->stored_cols / rcc_lanes(map->dtype);
}

/* The cache lines from a box's first atom to its last. A stride of 0 leaves that axis out. */
static struct rcc_range lines_of(const struct rcc_storage *map, const struct rcc_share *box,
                                 int64_t image_stride, int64_t surface_stride)
{
    int64_t lanes = rcc_lanes(map->dtype);
    int64_t first = box->batches.first * image_stride + box->cols.first / lanes * surface_stride +
                    box->tiles.first * map->width;
    int64_t end = (rcc_range_end(box->batches) - 1) * image_stride +
                  (rcc_range_end(box->cols) - 1) / lanes * surface_stride +
                  rcc_range_end(box->tiles) * map->width;
    return (struct rcc_range){first / LINE_ATOMS, rcc_ceil_div(end, LINE_ATOMS) - first / LINE_ATOMS};
}

bool rcc_boxes_meet(const struct rcc_storage *map, const struct rcc_share *a, const struct rcc_share *b)
{
    if (map->form != RCC_CUBE)
        return true;
    int64_t surface_stride = map->stored_rows % LINE_ATOMS ? map->stored_rows : 0;
    int64_t image_stride = image_atoms(map) % LINE_ATOMS ? image_atoms(map) : 0;
    return (image_stride || ranges_meet(a->batches, b->batches)) &&
           (surface_stride || ranges_meet(a->cols, b->cols)) &&
           ranges_meet(lines_of(map, a, image_stride, surface_stride),
                       lines_of(map, b, image_stride, surface_stride));
}

/* Besides the cut itself, the end of each surface or image touches the start of the next. */
bool rcc_cut_is_clean(const struct rcc_kernel *kernel, enum rcc_split split, int64_t cut)
{
    const struct rcc_view *c = &kernel->c;
    const struct rcc_storage *map = c->storage;
    int64_t lanes = rcc_lanes(map->dtype);
    bool images_are_apart = image_atoms(map) % LINE_ATOMS == 0;
    if (split == RCC_SPLIT_BATCHES)
        return images_are_apart ||
               (c->step[0].batch == 1 && (c->first.batch + cut) * image_atoms(map) % LINE_ATOMS == 0);
    if (map->batches > 1 && !images_are_apart)
        return false;
    if (split == RCC_SPLIT_COLS)
        return (c->first.col + cut) / lanes * map->stored_rows % LINE_ATOMS == 0;
    bool is_one_run = map->stored_cols == lanes;
    return (is_one_run || map->stored_rows % LINE_ATOMS == 0) && cut * map->width % LINE_ATOMS == 0;
}
