/* Around maps, the host often fills an array only to copy it: a concat that is an output, or a softmax that a
 * convolution reads. The kernels that fill the array then write where the copy did. */
#include "compiler/lower/array_copy.h"
#include "compiler/lower/lower.h"

static bool empties_an_array(const struct rcc_host_program *host)
{
    if (!rcc_is_plain_copy(host))
        return false;
    const struct rcc_storage *from = host->operands.items[0].view.storage,
                             *to = host->operands.items[1].view.storage;
    return rcc_is_scratch_array(from) && from->reader_count == 1 &&
           (from->dtype == to->dtype || from->dtype == RCC_F32) && to->home != RCC_HOME_STATE;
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
static bool redirect(const struct rcc_array_copy *copy, const struct rcc_storage *array, bool applies)
{
    int64_t scattered = 0;
    for (size_t w = 0; w < array->writers.count; w++) {
        struct rcc_host_program *host = &array->writers.items[w]->host;
        for (size_t i = 0; i < host->operands.count; i++) {
            struct rcc_host_access *access = &host->operands.items[i];
            struct rcc_view view;
            if (access->view.storage != array)
                continue;
            if (access->index_count || !rcc_follow_copy(copy, &access->view, &view))
                return false;
            scattered += run_of(&view) < run_of(&copy->other) ? rcc_shape_elements(&view.shape) : 0;
            if (applies)
                access->view = view;
        }
    }
    return scattered <= array->cols / rcc_lanes(RCC_F16);
}

void rcc_forward_copies(struct rcc_ctx *ctx, struct rcc_program *program)
{
    for (size_t i = rcc_has_maps(program) ? program->kernels.count : 0; i-- > 0;) {
        struct rcc_kernel *kernel = program->kernels.items[i];
        if (!empties_an_array(&kernel->host))
            continue;
        struct rcc_array_copy copy =
            rcc_describe_copy(&kernel->host.operands.items[0].view, &kernel->host.operands.items[1].view);
        const struct rcc_storage *array = kernel->host.operands.items[0].view.storage;
        if (rcc_shape_elements(&kernel->host.shape) == array->cols &&
            (array->writers.count == 1 || rcc_takes_several_writers(&copy.other)) &&
            redirect(&copy, array, false))
            kernel->is_removed = redirect(&copy, array, true);
    }
    rcc_link_kernels(ctx, program);
}
