/* Lowers pooling over [N, C, H, W] to the PPU, or to a host pass down the height and one along the width. */
#include <math.h>
#include <string.h>

#include "compiler/passes/lowering.h"
#include "compiler/plan/tiling.h"
#include "ir/base/numbers.h"
#include "ir/schedule/recipes.h"

enum { HEIGHT_AXIS = 2, MAX_UNROLLED_TAPS = 16 };

static void fill_padding(struct rcc_lowering *l, const struct rcc_view *padded, int axis, int64_t start,
                         int64_t count)
{
    if (count <= 0)
        return;
    struct rcc_view place = rcc_view_slice(padded, axis, start, count, 1);
    struct rcc_host_builder b = rcc_host_begin(l, &place.shape, padded->storage->dtype, NULL);
    double neutral = l->node->op == RCC_OP_AVG_POOL ? 0
                     : rcc_dtypes[b.dtype].is_float ? -INFINITY
                                                    : (double)rcc_dtypes[b.dtype].min;
    rcc_host_store(&b, rcc_host_number(&b, neutral), &place);
}

/* `side` is 0 for the height and 1 for the width. Has no storage after an error. */
static struct rcc_view pad_side(struct rcc_lowering *l, const struct rcc_view *x, int side)
{
    const struct rcc_node *node = l->node;
    int axis = HEIGHT_AXIS + side;
    int64_t size = x->shape.dims[axis], before = node->attrs.pad[side];
    int64_t reach = (node->shape.dims[axis] - 1) * node->attrs.stride[side] + node->attrs.kernel[side];
    if (!before && reach <= size)
        return *x;
    struct rcc_shape shape = x->shape;
    shape.dims[axis] = rcc_max(reach, before + size);
    int64_t slice_bytes = rcc_shape_elements(&x->shape) / size * rcc_dtypes[x->storage->dtype].size;
    if (shape.dims[axis] > UINT32_MAX / slice_bytes) {
        rcc_error(l->ctx, node->loc, "%s '%s': with its padding, '%s' takes more than 4 GiB",
                  rcc_ops[node->op].name, node->name, node->inputs[0]->name);
        rcc_hint(l->ctx, "use less padding");
        return (struct rcc_view){0};
    }
    struct rcc_view padded = rcc_new_dense(l, rcc_view_is_plain(x) ? x->storage->dtype : RCC_F32, &shape);
    struct rcc_view middle = rcc_view_slice(&padded, axis, before, size, 1);
    fill_padding(l, &padded, axis, 0, before);
    rcc_host_copy(l, x, &middle);
    fill_padding(l, &padded, axis, before + size, reach - before - size);
    return padded;
}

static struct rcc_view tap_view(const struct rcc_node *node, const struct rcc_view *padded, int side,
                                int64_t tap)
{
    int axis = HEIGHT_AXIS + side;
    return rcc_view_slice(padded, axis, tap, node->shape.dims[axis], node->attrs.stride[side]);
}

/* A load for each tap keeps the program's rows long. */
static int combine_taps(struct rcc_host_builder *b, const struct rcc_view *padded, int side)
{
    const struct rcc_node *node = b->l->node;
    enum rcc_opcode opcode = node->op == RCC_OP_MAX_POOL ? RCC_HOST_MAX : RCC_HOST_ADD;
    int value = 0;
    for (int64_t tap = 0; tap < node->attrs.kernel[side]; tap++) {
        struct rcc_view view = tap_view(node, padded, side, tap);
        int loaded = rcc_host_load(b, &view);
        value = tap ? rcc_host_binary(b, opcode, value, loaded) : loaded;
    }
    return value;
}

static struct rcc_view pool_side(struct rcc_lowering *l, const struct rcc_view *x, int side,
                                 const char *reason)
{
    const struct rcc_node *node = l->node;
    struct rcc_view padded = pad_side(l, x, side);
    if (!padded.storage)
        return padded;
    int64_t taps = node->attrs.kernel[side];
    struct rcc_view windows = tap_view(node, &padded, side, 0);
    struct rcc_shape shape = windows.shape, stored = shape;
    bool reduces = taps > MAX_UNROLLED_TAPS, takes_max = node->op == RCC_OP_MAX_POOL;
    if (reduces) {
        windows.step[windows.shape.rank] = padded.step[HEIGHT_AXIS + side];
        windows.shape.dims[windows.shape.rank++] = taps;
        stored.dims[stored.rank++] = 1;
    }
    struct rcc_host_builder b = rcc_host_begin(l, &windows.shape, node->dtype, reason);
    int value = reduces ? rcc_host_unary(&b, takes_max ? RCC_HOST_ROW_MAX : RCC_HOST_ROW_SUM,
                                         rcc_host_load(&b, &windows))
                        : combine_taps(&b, &padded, side);
    if (!takes_max && side == 1)
        value = rcc_host_binary(&b, RCC_HOST_DIV, value,
                                rcc_host_number(&b, (double)node->attrs.kernel[0] * (double)taps));
    return rcc_dense_view(rcc_host_result(&b, value, &stored).storage, &shape);
}

static struct rcc_window window_of(const struct rcc_node *node)
{
    struct rcc_window window = {.takes_max = node->op == RCC_OP_MAX_POOL};
    memcpy(window.in, &node->inputs[0]->shape.dims[HEIGHT_AXIS], sizeof window.in);
    memcpy(window.out, &node->shape.dims[HEIGHT_AXIS], sizeof window.out);
    memcpy(window.kernel, node->attrs.kernel, sizeof window.kernel);
    memcpy(window.stride, node->attrs.stride, sizeof window.stride);
    memcpy(window.pad, node->attrs.pad, sizeof window.pad);
    return window;
}

/* NULL if the PPU can pool the node, otherwise why not. */
static const char *ppu_obstacle(const struct rcc_lowering *l, const struct rcc_window *window)
{
    int64_t pixels = window->out[0] * window->out[1];
    struct rcc_task task = {.kind = RCC_TASK_POOL,
                            .in = l->node->dtype,
                            .out = l->node->dtype,
                            .m = pixels,
                            .n = rcc_round_up(l->node->shape.dims[1], RCC_K_BLOCK),
                            .a = {.form = RCC_CUBE, .span = window->in[0] * window->in[1]},
                            .c = {.form = RCC_CUBE, .span = pixels},
                            .window = window};
    if (rcc_task_is_allowed(l->search, &task))
        return NULL;
    return rcc_task_recipes(&task) & ~rcc_allowed_recipes(RCC_MEASURED, RCC_TARGET_RKNPU)
               ? "no measured task pools this window in this type"
           : l->search->lacks_recipes
               ? "the NPU pools only with --target rknpu, and if the board file allows it"
               : "the NPU pools only with --target rknpu";
}

/* As [images, pixels, channels]. */
static struct rcc_view new_images(struct rcc_lowering *l, const struct rcc_shape *planes)
{
    struct rcc_shape shape = {3, {planes->dims[0], planes->dims[2] * planes->dims[3], planes->dims[1]}};
    struct rcc_storage *storage =
        rcc_new_storage(l, RCC_IMAGES, l->node->dtype, shape.dims[0], shape.dims[1], shape.dims[2]);
    storage->tile_rows = storage->rows;
    storage->has_fixed_form = true;
    storage->form = RCC_CUBE;
    return rcc_matrices_view(storage, &shape);
}

static struct rcc_view as_planes(struct rcc_lowering *l, const struct rcc_view *images,
                                 const struct rcc_shape *planes)
{
    struct rcc_view by_channel = rcc_view_swap(images, 1, 2);
    return rcc_reshaped(l, &by_channel, planes);
}

static struct rcc_view pool_on_ppu(struct rcc_lowering *l, const struct rcc_view *x,
                                   const struct rcc_window *window)
{
    struct rcc_view images = new_images(l, &x->shape), planes = as_planes(l, &images, &x->shape);
    rcc_host_copy(l, x, &planes);
    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KERNEL_POOL);
    kernel->a = images;
    kernel->c = new_images(l, &l->node->shape);
    kernel->window = window;
    return as_planes(l, &kernel->c, &l->node->shape);
}

struct rcc_view rcc_lower_pool(struct rcc_lowering *l)
{
    struct rcc_view x = rcc_operand_value(l, 0);
    struct rcc_window *window = RCC_NEW(&l->ctx->arena, struct rcc_window);
    *window = window_of(l->node);
    const char *reason = ppu_obstacle(l, window);
    if (!reason)
        return pool_on_ppu(l, &x, window);
    struct rcc_view rows = pool_side(l, &x, 0, reason);
    return rows.storage ? pool_side(l, &rows, 1, reason) : rows;
}
