#include "compiler/lower/reindex.h"

#include <string.h>

static bool takes_each_once(const struct rcc_view *view)
{
    int64_t filled = 1;
    for (int d = 0; d < view->shape.rank; d++) {
        if (view->step[d].col == filled) {
            filled *= view->shape.dims[d];
            d = -1;
        }
    }
    return view->storage->arrangement == RCC_DENSE && !view->first.col && filled == view->storage->cols &&
           filled == rcc_shape_elements(&view->shape);
}

/* How far along dimension `d` of `own` a distance in its storage goes. */
static int64_t digit(const struct rcc_view *own, int d, int64_t distance)
{
    return own->step[d].col ? distance / own->step[d].col % own->shape.dims[d] : 0;
}

static bool never_carries(const struct rcc_view *own, const struct rcc_view *wanted)
{
    for (int d = 0; d < own->shape.rank; d++) {
        int64_t low = digit(own, d, wanted->first.col), high = low;
        for (int w = 0; w < wanted->shape.rank; w++) {
            int64_t travel = digit(own, d, wanted->step[w].col) * (wanted->shape.dims[w] - 1);
            *(travel < 0 ? &low : &high) += travel;
        }
        if (low < 0 || high >= own->shape.dims[d])
            return false;
    }
    return true;
}

static struct rcc_position moved(const struct rcc_view *view, const struct rcc_view *own,
                                 struct rcc_position from, int64_t distance)
{
    for (int d = 0; d < own->shape.rank; d++)
        from = rcc_position_after(from, view->step[d], digit(own, d, distance));
    return from;
}

static bool is_elementwise(const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->instructions.count; i++) {
        int opcode = host->instructions.items[i].opcode;
        if (opcode == RCC_HOST_POSITION || opcode == RCC_HOST_LOAD_AT || opcode == RCC_HOST_STORE_AT)
            return false;
    }
    return !rcc_host_needs_rows(host) && !host->fills_tile;
}

bool rcc_reindex(struct rcc_arena *arena, const struct rcc_host_program *host, const struct rcc_view *own,
                 const struct rcc_view *wanted, struct rcc_host_program *out_host)
{
    if (!is_elementwise(host) || !takes_each_once(own) || !never_carries(own, wanted))
        return false;
    struct rcc_host_program result = *host;
    result.shape = wanted->shape;
    memset(&result.operands, 0, sizeof result.operands);
    for (size_t i = 0; i < host->operands.count; i++) {
        struct rcc_host_access access = host->operands.items[i];
        const struct rcc_view *old = &host->operands.items[i].view;
        access.view.shape = wanted->shape;
        access.view.first = moved(old, own, old->first, wanted->first.col);
        for (int w = 0; w < RCC_MAX_RANK; w++)
            access.view.step[w] =
                moved(old, own, (struct rcc_position){0}, w < wanted->shape.rank ? wanted->step[w].col : 0);
        RCC_PUSH(arena, &result.operands, access);
    }
    *out_host = result;
    return true;
}

static void split_dim(struct rcc_view *view, int dim, int64_t inner)
{
    for (int d = view->shape.rank++; d > dim; d--) {
        view->shape.dims[d] = view->shape.dims[d - 1];
        view->step[d] = view->step[d - 1];
    }
    view->shape.dims[dim] /= inner;
    view->shape.dims[dim + 1] = inner;
    view->step[dim] = rcc_position_after((struct rcc_position){0}, view->step[dim], inner);
}

struct rcc_host_program rcc_split_like(struct rcc_arena *arena, const struct rcc_host_program *host,
                                       size_t index, const struct rcc_view *other)
{
    struct rcc_host_program result = *host;
    memset(&result.operands, 0, sizeof result.operands);
    for (size_t i = 0; i < host->operands.count; i++)
        RCC_PUSH(arena, &result.operands, host->operands.items[i]);
    const struct rcc_view *own = &result.operands.items[index].view;
    for (int w = 0; w < own->shape.rank && is_elementwise(host); w++) {
        for (int d = 0; d < other->shape.rank && own->shape.rank < RCC_MAX_RANK; d++) {
            int64_t step = own->step[w].col, size = own->shape.dims[w];
            int64_t inner = step > 0 && other->step[d].col % step == 0 ? other->step[d].col / step : 0;
            for (size_t i = 0; inner > 1 && inner < size && size % inner == 0 && i < result.operands.count;
                 i++)
                split_dim(&result.operands.items[i].view, w, inner);
        }
    }
    result.shape = own->shape;
    return result;
}
