/* Turns the mean of a whole map, on its way from one layer to another, into short averages. Those are int8
 * tasks with ranges of their own, so the NPU need not stop for the host. */
#include "compiler/quantize/calibrate_parts.h"
#include "compiler/rewrite/rewrite.h"

/* Each halving is a task and a rounding. */
enum { LONGEST_SIDE = 32 * RCC_MOST_AVERAGED, MAP_RANK = 4, FIRST_SIDE = 2 };

static bool is_mean_along(const struct rcc_node *node, int axis)
{
    return node->op == RCC_OP_REDUCE_MEAN && node->attrs.axis == axis;
}

/* The map whose channels the node averages, or NULL. */
static const struct rcc_node *averaged_map(const struct rcc_node *node)
{
    if (node->op != RCC_OP_AVG_POOL && !is_mean_along(node, FIRST_SIDE))
        return NULL;
    const struct rcc_node *map = node->inputs[0];
    if (node->op == RCC_OP_AVG_POOL) {
        const struct rcc_window *window = &node->attrs.window;
        for (enum rcc_map_axis side = RCC_Y; side < RCC_MAP_AXES; side++)
            if (window->size[side] != map->shape.dims[FIRST_SIDE + side] || rcc_padded_lines(window, side, 0))
                return NULL;
    } else if (map->op == RCC_OP_RESHAPE || is_mean_along(map, FIRST_SIDE + 1)) {
        map = map->inputs[0];
    }
    const int64_t *dims = map->shape.dims;
    bool keeps_channels = map->shape.rank == MAP_RANK && node->shape.dims[0] == dims[0] &&
                          node->shape.dims[1] == dims[1] &&
                          rcc_shape_elements(&node->shape) == dims[0] * dims[1];
    return keeps_channels && rcc_max(dims[FIRST_SIDE], dims[FIRST_SIDE + 1]) <= LONGEST_SIDE ? map : NULL;
}

static bool comes_from_convolution(const struct rcc_node *node)
{
    while (rcc_is_elementwise(node) || node->op == RCC_OP_CONCAT || node->op == RCC_OP_MAX_POOL)
        node = node->inputs[0];
    return node->op == RCC_OP_CONV;
}

/* An odd side is padded, and padding counts in an average. So the last one is scaled up. */
static struct rcc_node *shorten(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node, *map = averaged_map(node);
    const bool *feeds_layer = r->state;
    if (!map || !feeds_layer[node->id] || !comes_from_convolution(map))
        return NULL;
    struct rcc_node *x = rcc_copy_of(r, map);
    double gain = 1 / (double)(map->shape.dims[FIRST_SIDE] * map->shape.dims[FIRST_SIDE + 1]);
    for (bool is_last = false; x && !is_last;) {
        const int64_t *lines = x->shape.dims + FIRST_SIDE;
        struct rcc_window window = RCC_UNIT_WINDOW;
        is_last = rcc_max(lines[RCC_Y], lines[RCC_X]) <= RCC_MOST_AVERAGED;
        for (int side = 0; side < RCC_MAP_AXES; side++) {
            window.size[side] = is_last ? lines[side] : rcc_min(lines[side], 2);
            window.stride[side] = is_last ? 1 : window.size[side];
            window.pad[RCC_MAP_AXES + side] = lines[side] % window.size[side];
        }
        gain *= (double)rcc_window_taps(&window);
        x = rcc_rewrite_add(r, node, RCC_OP_AVG_POOL, &x, 1, &(struct rcc_attrs){.window = window});
    }
    struct rcc_node *operands[] = {
        x, rcc_rewrite_constant(r, node, rcc_constant_scalar(&r->ctx->arena, node->dtype, gain))};
    x = rcc_rewrite_add(r, node, RCC_OP_MUL, operands, 2, NULL);
    return rcc_rewrite_add(r, node, RCC_OP_RESHAPE, &x, 1, &(struct rcc_attrs){.shape = node->shape});
}

const struct rcc_graph *rcc_shorten_means(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    bool *feeds_layer = RCC_NEW_ARRAY(&ctx->arena, bool, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        if (node->op == RCC_OP_CONV || node->op == RCC_OP_MATMUL ||
            (node->op == RCC_OP_RESHAPE && feeds_layer[id]))
            feeds_layer[node->inputs[0]->id] = true;
    }
    return rcc_rewrite_graph(ctx, graph, "shortening means", shorten, feeds_layer);
}
