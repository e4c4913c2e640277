/* Concatenates channels. The parts move into the result before anything is written, so that they cost no pass
 * and their other users read them there. */
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"

static int64_t channels_of(const struct rcc_view *view)
{
    return view->shape.dims[RCC_CHANNEL_AXIS];
}

static bool continues(const struct rcc_view *part, const struct rcc_view *next)
{
    enum rcc_dtype dtype = rcc_map_dtype(part->storage->dtype);
    return rcc_is_map(part, dtype) && rcc_is_map(next, dtype) && part->storage == next->storage &&
           part->first.batch == next->first.batch && part->step[0].batch == next->step[0].batch &&
           part->first.col + channels_of(part) == next->first.col;
}

/* Neighbours in one map, as the halves of a split are, count as one part. */
static size_t find_parts(struct rcc_lowering *l, struct rcc_view *parts)
{
    size_t count = 0;
    for (int i = 0; i < l->node->input_count; i++) {
        struct rcc_view part = rcc_operand_value(l, i), *last = count ? &parts[count - 1] : NULL;
        rcc_follow_map(l, &part);
        if (last && continues(last, &part)) {
            last->shape.dims[RCC_CHANNEL_AXIS] += channels_of(&part);
            last->step[RCC_CHANNEL_AXIS] = (struct rcc_position){.col = 1};
            last->held = last->held.guarded ? last->held : part.held;
        } else {
            parts[count++] = part;
        }
    }
    return count;
}

/* No board has run a spill into a neighbour, which would also tie the order of their tasks. */
static bool try_move(struct rcc_lowering *l, const struct rcc_view *part, const struct rcc_view *place,
                     bool is_last)
{
    struct rcc_map_facts *facts = rcc_map_facts(l, part->storage);
    struct rcc_view pixels = rcc_pixels_of(part);
    if (!l->search->optimise || facts->moved_to || part->storage->home != RCC_HOME_SCRATCH ||
        !rcc_view_is_whole(&pixels) || (!is_last && facts->written_cols != channels_of(part)))
        return false;
    rcc_move_map(l, part->storage, place->storage, place->first.col);
    return true;
}

static void put(struct rcc_lowering *l, const struct rcc_view *part, const struct rcc_view *place,
                bool is_last)
{
    enum rcc_dtype dtype = place->storage->dtype;
    /* No int8 task has been run as a plain copy, but the larger of a value and itself is one. */
    struct rcc_epilogue copy = dtype == RCC_I8
                                   ? (struct rcc_epilogue){.combine = RCC_MAX_X}
                                   : (struct rcc_epilogue){.affine = {.multiplies = true, .multiplier = 1}};
    bool is_placed = false;
    if (rcc_is_map(part, dtype) && rcc_is_map(place, dtype) &&
        (is_last || channels_of(part) % rcc_lanes(dtype) == 0)) {
        is_placed = try_move(l, part, place, is_last);
        if (!is_placed && l->search->optimise && rcc_epilogue_is_allowed(l->search, dtype, &copy)) {
            struct rcc_view map = rcc_stream_maps(l, part, dtype == RCC_I8 ? part : NULL, &copy);
            is_placed = try_move(l, &map, place, is_last);
        }
    }
    if (!is_placed)
        rcc_host_copy(l, part, place);
}

/* The host clears a last surface that it writes whole, but not one that several parts share. */
static void clear_shared_spare(struct rcc_lowering *l, const struct rcc_view *whole, int64_t last_start)
{
    int64_t cols = whole->storage->cols, stored = whole->storage->stored_cols;
    if (cols == stored || last_start <= stored - rcc_lanes(whole->storage->dtype))
        return;
    struct rcc_view spare = rcc_view_slice(whole, RCC_CHANNEL_AXIS, cols, stored - cols, 1);
    spare = rcc_view_as_stored(&spare);
    struct rcc_host_builder b = rcc_host_begin(l, &spare.shape, whole->storage->dtype, NULL);
    rcc_host_store(&b, rcc_host_number(&b, 0), &spare);
}

struct rcc_view rcc_join_maps(struct rcc_lowering *l, struct rcc_view *parts, size_t count,
                              enum rcc_dtype dtype)
{
    struct rcc_shape shape = parts[0].shape;
    for (size_t i = 0; i < count; i++) {
        rcc_follow_map(l, &parts[i]);
        shape.dims[RCC_CHANNEL_AXIS] += i ? channels_of(&parts[i]) : 0;
    }
    struct rcc_view whole = rcc_new_map(l, dtype, &shape);
    struct rcc_holding held = {0};
    int64_t start = 0;
    for (size_t i = 0; i < count; start += channels_of(&parts[i++])) {
        struct rcc_view place = rcc_view_slice(&whole, RCC_CHANNEL_AXIS, start, channels_of(&parts[i]), 1);
        put(l, &parts[i], &place, i + 1 == count);
        held.guarded = parts[i].held.guarded ? parts[i].held.guarded : held.guarded;
    }
    clear_shared_spare(l, &whole, start - channels_of(&parts[count - 1]));
    whole.held = held;
    return whole;
}

struct rcc_view rcc_try_join_maps(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    const struct rcc_placement *placement = &l->placements[node->id];
    if (node->attrs.axis != RCC_CHANNEL_AXIS || !(placement->is_map || placement->feeds_maps))
        return (struct rcc_view){0};
    struct rcc_view *parts = RCC_NEW_ARRAY(&l->ctx->arena, struct rcc_view, node->input_count);
    size_t count = find_parts(l, parts);
    return count == 1 ? parts[0] : rcc_join_maps(l, parts, count, rcc_map_dtype(node->dtype));
}
