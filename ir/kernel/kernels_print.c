#include <inttypes.h>
#include <string.h>

#include "ir/kernel/kernels.h"

/* A control character in a name must not break the line. */
static void print_name(const char *name, FILE *out)
{
    for (const char *end = name + strlen(name); name < end;) {
        size_t bytes = rcc_next_glyph(name, (size_t)(end - name)).bytes;
        fwrite(bytes ? name : "?", 1, bytes ? bytes : 1, out);
        name += bytes ? bytes : 1;
    }
}

static void print_storage(const struct rcc_storage *storage, FILE *out)
{
    static const char *const homes[] = {"scratch", "input", "output", "constant", "prepared", "state"};
    const char *arrangement = storage->arrangement == RCC_DENSE    ? "dense"
                              : storage->arrangement == RCC_PACKED ? "weights"
                              : storage->is_map                    ? "map"
                              : storage->form == RCC_FLAT          ? "flat"
                                                                   : "cube";
    fprintf(out, "  %%%-4zu %-8s %-7s %-4s %" PRId64 " x %" PRId64 " x %" PRId64, storage->id,
            homes[storage->home], arrangement, rcc_dtypes[storage->dtype].name, storage->batches,
            storage->rows, storage->cols);
    if (storage->stored_cols != storage->cols)
        fprintf(out, ", %" PRId64 " spare", storage->stored_cols - storage->cols);
    if (storage->width > 1)
        fprintf(out, ", %" PRId64 " pixels wide", storage->width);
    if (storage->repeats_rows)
        fputs(", one tile for all rows", out);
    if (storage->alias)
        fprintf(out, ", in place in %%%zu", storage->alias->id);
    fputs("  # ", out);
    print_name(storage->name, out);
    fputc('\n', out);
}

static void print_view(const struct rcc_view *view, FILE *out)
{
    fprintf(out, "%%%zu:%s", view->storage->id, rcc_type_text(view->storage->dtype, &view->shape).text);
    if (!rcc_position_is_zero(view->first))
        fprintf(out, "@%" PRId64 ",%" PRId64 ",%" PRId64, view->first.batch, view->first.row,
                view->first.col);
}

static void print_views(const struct rcc_kernel *kernel, bool written, FILE *out)
{
    const char *separator = "";
    bool is_written;
    const struct rcc_view *view;
    for (size_t i = 0; (view = rcc_kernel_view(kernel, i, &is_written)); i++) {
        if (is_written == written) {
            fputs(separator, out);
            print_view(view, out);
            separator = ", ";
        }
    }
}

static void print_npu_operation(const struct rcc_kernel *kernel, FILE *out)
{
    static const char *const combines[] = {"", " add", " sub", " mul", " div", " max", " min"};
    const struct rcc_affine *affine = &kernel->epilogue.affine;
    fputs(kernel->kind == RCC_KIND_CONV     ? (rcc_kernel_is_on_maps(kernel) ? "conv" : "matmul")
          : kernel->kind == RCC_KIND_STREAM ? "stream"
          : kernel->takes_max               ? "max_pool"
                                            : "avg_pool",
          out);
    const struct rcc_window *window = &kernel->geometry.window;
    if (kernel->kind != RCC_KIND_STREAM && rcc_kernel_is_on_maps(kernel))
        fprintf(out, " %" PRId64 "x%" PRId64, window->size[RCC_Y], window->size[RCC_X]);
    if (kernel->kind == RCC_KIND_CONV)
        fputs(kernel->geometry.depthwise         ? " depthwise"
              : rcc_is_spread(&kernel->geometry) ? " spread"
                                                 : "",
              out);
    fputs(kernel->epilogue.has_bias ? " bias" : "", out);
    if (affine->adds)
        fprintf(out, " %+g", affine->addend);
    if (affine->multiplies)
        fprintf(out, " *%g", affine->multiplier);
    if (affine->relu)
        fputs(" relu", out);
    if (affine->limits)
        fprintf(out, " <=%g", affine->limit);
    fputs(kernel->epilogue.lut ? " lut" : kernel->epilogue.requant.multiplier ? " requant" : "", out);
    fputs(combines[kernel->epilogue.combine], out);
    fputs(kernel->epilogue.ends_in_relu ? " relu" : "", out);
}

static void print_kernel(const struct rcc_kernel *kernel, const char *place, FILE *out)
{
    fprintf(out, "  %-5s ", place);
    print_views(kernel, true, out);
    fputs(" = ", out);
    if (kernel->kind != RCC_KIND_HOST)
        print_npu_operation(kernel, out);
    for (size_t i = 0; i < kernel->host.instructions.count; i++)
        fprintf(out, i ? " %s" : "%s", rcc_opcodes[kernel->host.instructions.items[i].opcode].name);
    fputs(" (", out);
    print_views(kernel, false, out);
    fputs(")  # ", out);
    print_name(kernel->node->name, out);
    fputc('\n', out);
}

void rcc_kernels_print(const struct rcc_program *kernels, FILE *out)
{
    for (const struct rcc_program *program = kernels; program; program = program->next) {
        fputs("entry ", out);
        print_name(program->name, out);
        fputs("\nstorages (batches x rows x columns)\n", out);
        for (size_t i = 0; i < program->storages.count; i++) {
            const struct rcc_storage *storage = program->storages.items[i];
            if (storage->reader_count || storage->writers.count || storage->home != RCC_HOME_SCRATCH)
                print_storage(storage, out);
        }
        fputs("kernels\n", out);
        for (size_t i = 0; i < program->setup.count; i++)
            print_kernel(program->setup.items[i], "load", out);
        for (size_t i = 0; i < program->kernels.count; i++) {
            const struct rcc_kernel *kernel = program->kernels.items[i];
            print_kernel(kernel, kernel->kind == RCC_KIND_HOST ? "host" : "npu", out);
        }
    }
}
