/* Around maps, the host often fills an array only to copy it: a concat that is an output, or a softmax that a
 * convolution reads. The kernels that fill the array then write where the copy did. */
#include "compiler/lower/lower.h"

/* An axis of the copy: `size` elements that lie `stride` apart in the array, and `step` apart in the target.
 */
struct axis {
    int64_t size, stride;
    struct rcc_position step;
};

struct copy {
    struct axis axes[RCC_MAX_RANK]; /* by rising stride */
    int count;
    const struct rcc_view *to;
};

static bool is_plain_copy(const struct rcc_host_program *host)
{
    if (host->instructions.count != 2 || host->instructions.items[0].opcode != RCC_HOST_LOAD ||
        host->instructions.items[1].opcode != RCC_HOST_STORE || host->keeps_its_stage || host->fills_tile)
        return false;
    const struct rcc_storage *from = host->operands.items[0].view.storage,
                             *to = host->operands.items[1].view.storage;
    return from->arrangement == RCC_DENSE && from->home == RCC_HOME_SCRATCH && from->reader_count == 1 &&
           (from->dtype == to->dtype || from->dtype == RCC_F32) && to->home != RCC_HOME_STATE;
}

/* False unless it reads each element of the array once. */
static bool describe(const struct rcc_host_program *host, struct copy *out)
{
    const struct rcc_view *from = &host->operands.items[0].view;
    *out = (struct copy){.to = &host->operands.items[1].view};
    for (int64_t stride = 1; stride < from->storage->cols;) {
        int d = 0;
        while (d < from->shape.rank && from->step[d].col != stride)
            d++;
        if (d == from->shape.rank)
            return false;
        struct axis *last = out->count ? &out->axes[out->count - 1] : NULL;
        if (last && rcc_position_equal(out->to->step[d],
                                       rcc_position_after((struct rcc_position){0}, last->step, last->size)))
            last->size *= from->shape.dims[d];
        else
            out->axes[out->count++] = (struct axis){from->shape.dims[d], stride, out->to->step[d]};
        stride *= from->shape.dims[d];
    }
    return rcc_shape_elements(&from->shape) == from->storage->cols;
}

/* False if a dimension of the view would wrap around an axis of the copy. */
static bool follow(const struct copy *copy, const struct rcc_view *view, struct rcc_view *out)
{
    *out = (struct rcc_view){.storage = copy->to->storage, .shape = view->shape, .first = copy->to->first};
    for (const struct axis *axis = copy->axes; axis < copy->axes + copy->count; axis++) {
        int64_t place = view->first.col / axis->stride % axis->size;
        out->first = rcc_position_after(out->first, axis->step, place);
        for (int d = 0; d < view->shape.rank; d++) {
            int64_t move = view->step[d].col / axis->stride % axis->size;
            out->step[d] = rcc_position_after(out->step[d], axis->step, move);
            place += move * (view->shape.dims[d] - 1);
            if (view->step[d].col < 0 || place >= axis->size)
                return false;
        }
    }
    return true;
}

/* The neighbours in memory that a view names, up to an atom's. The host is slow with fewer. */
static int64_t run_of(const struct rcc_view *view)
{
    for (int d = 0; d < view->shape.rank; d++)
        if (rcc_position_equal(view->step[d], (struct rcc_position){.col = 1}))
            return rcc_min(view->shape.dims[d], rcc_lanes(RCC_F16));
    return 1;
}

/* Changes nothing unless `applies`. */
static bool redirect(const struct copy *copy, const struct rcc_storage *array, bool applies)
{
    int64_t scattered = 0;
    for (size_t w = 0; w < array->writers.count; w++) {
        struct rcc_host_program *host = &array->writers.items[w]->host;
        for (size_t i = 0; i < host->operands.count; i++) {
            struct rcc_host_access *access = &host->operands.items[i];
            struct rcc_view view;
            if (access->view.storage != array)
                continue;
            if (access->index_count || !follow(copy, &access->view, &view))
                return false;
            scattered += run_of(&view) < run_of(copy->to) ? rcc_shape_elements(&view.shape) : 0;
            if (applies)
                access->view = view;
        }
    }
    return scattered <= array->cols / rcc_lanes(RCC_F16);
}

/* Each step that writes spare elements clears them, and with them what other steps wrote. */
static bool takes_several_writers(const struct rcc_view *to)
{
    struct rcc_range cols = rcc_view_cols(to);
    return to->storage->arrangement == RCC_DENSE ||
           (to->storage->is_map && (cols.first + cols.count) % rcc_lanes(to->storage->dtype) == 0);
}

void rcc_forward_copies(struct rcc_ctx *ctx, struct rcc_program *program)
{
    bool has_maps = false;
    for (size_t i = 0; i < program->storages.count; i++)
        has_maps |= program->storages.items[i]->is_map;
    for (size_t i = program->kernels.count; has_maps && i-- > 0;) {
        struct rcc_kernel *kernel = program->kernels.items[i];
        struct copy copy;
        if (!is_plain_copy(&kernel->host) || !describe(&kernel->host, &copy))
            continue;
        const struct rcc_storage *array = kernel->host.operands.items[0].view.storage;
        if ((array->writers.count == 1 || takes_several_writers(copy.to)) && redirect(&copy, array, false))
            kernel->is_removed = redirect(&copy, array, true);
    }
    rcc_link_kernels(ctx, program);
}
