#include "compiler/cli/common/tensor_args.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/output_paths.h"
#include "compiler/cli/common/table.h"
#include "compiler/files/text_file.h"
#include "compiler/front/front.h"
#include "compiler/option_table.h"
#include "ir/base/numbers.h"
#include "ir/graph/axes.h"

enum { NAMES_SHOWN = 12, VALUES_SHOWN = 8 };

const struct rcc_tensor_arg *rcc_tensor_args_find(const struct rcc_tensor_args *args, const char *name)
{
    for (size_t i = 0; i < args->list.count; i++)
        if (!args->list.items[i].name || !strcmp(args->list.items[i].name, name))
            return &args->list.items[i];
    return NULL;
}

static const char *find_clash(struct rcc_ctx *ctx, const struct rcc_tensor_args *args,
                              const struct rcc_tensor_arg *arg)
{
    if (args->list.count && (!arg->name || !args->list.items->name))
        return rcc_format(&ctx->arena, "with more than one -%c, each takes NAME=FILE", args->option);
    if (arg->name && rcc_tensor_args_find(args, arg->name))
        return rcc_format(&ctx->arena, "-%c names '%s' twice", args->option, arg->name);
    for (size_t i = 0; args->option == 'o' && i < args->list.count; i++)
        if (rcc_is_same_file(&ctx->arena, args->list.items[i].path, arg->path))
            return rcc_format(&ctx->arena, "two outputs would both be written to '%s'", arg->path);
    return NULL;
}

bool rcc_tensor_args_add(struct rcc_ctx *ctx, const char *command, struct rcc_tensor_args *args,
                         const char *text)
{
    struct rcc_tensor_arg arg = {.path = text};
    if ((!*text || strchr(text, '=')) && !rcc_split_named_file(&ctx->arena, text, &arg.name, &arg.path)) {
        rcc_cli_usage_error(ctx, command, "-%c takes NAME=FILE, not '%s'", args->option, text);
        return false;
    }
    const char *clash = find_clash(ctx, args, &arg);
    if (clash) {
        rcc_cli_usage_error(ctx, command, "%s", clash);
        return false;
    }
    RCC_PUSH(&ctx->arena, &args->list, arg);
    return true;
}

static const char *list_names(struct rcc_arena *arena, const char *const *names, size_t count)
{
    const char *list = "";
    for (size_t i = 0; i < count && i < NAMES_SHOWN; i++)
        list = rcc_format(arena, "%s%s'%s'", list, i ? ", " : "", names[i]);
    return count > NAMES_SHOWN ? rcc_format(arena, "%s and %zu more", list, count - NAMES_SHOWN) : list;
}

bool rcc_tensor_args_check_names(struct rcc_ctx *ctx, const struct rcc_tensor_args *args,
                                 const char *const *names, size_t count)
{
    const char *role = args->option == 'i' ? "input" : "output";
    bool ok = true;
    for (size_t i = 0; i < args->list.count; i++) {
        const struct rcc_tensor_arg *arg = &args->list.items[i];
        size_t match = 0;
        while (arg->name && match < count && strcmp(names[match], arg->name) != 0)
            match++;
        if (arg->name ? match < count : count == 1)
            continue;
        ok = arg->name ? rcc_error(ctx, RCC_NOWHERE, "the graph has no %s '%s'", role, arg->name)
                       : rcc_error(ctx, RCC_NOWHERE, "the graph has %zu %ss, so write -%c NAME=%s", count,
                                   role, args->option, arg->path);
        if (count)
            rcc_hint(ctx, "it has %s", list_names(&ctx->arena, names, count));
        else
            rcc_hint(ctx, "it has no %ss at all", role);
    }
    return ok;
}

bool rcc_tensor_args_check_inputs(struct rcc_ctx *ctx, const struct rcc_tensor_args *inputs,
                                  const struct rcc_graph *graph)
{
    const char **names = RCC_NEW_ARRAY(&ctx->arena, const char *, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++)
        names[i] = graph->inputs.items[i]->name;
    return rcc_tensor_args_check_names(ctx, inputs, names, graph->inputs.count);
}

bool rcc_tensor_args_check_paths(struct rcc_ctx *ctx, const struct rcc_tensor_args *outputs,
                                 const struct rcc_tensor_args *inputs, const char *const *files, size_t count)
{
    bool ok = true;
    for (size_t o = 0; ok && o < outputs->list.count; o++) {
        const char *path = outputs->list.items[o].path;
        ok = rcc_check_writable(ctx, path);
        for (size_t i = 0; ok && i < inputs->list.count; i++)
            ok = rcc_check_spares(ctx, path, inputs->list.items[i].path);
        for (size_t i = 0; ok && i < count; i++)
            ok = rcc_check_spares(ctx, path, files[i]);
    }
    return ok;
}

static bool open_input(struct rcc_ctx *ctx, struct rcc_tensor_arg *arg)
{
    struct rcc_extent whole;
    if (!rcc_open_file(ctx, RCC_NOWHERE, arg->path, &whole))
        return false;
    if (!rcc_is_picture(rcc_read_start(&ctx->arena, whole, RCC_SIGNATURE_BYTES)))
        return rcc_open_tensor(ctx, RCC_NOWHERE, arg->path, arg->name, &arg->stored);
    return rcc_decode_picture(ctx, arg->path, whole, &arg->picture);
}

bool rcc_tensor_args_open(struct rcc_ctx *ctx, struct rcc_tensor_args *inputs)
{
    bool ok = true;
    for (size_t i = 0; i < inputs->list.count; i++) {
        struct rcc_tensor_arg *arg = &inputs->list.items[i];
        if (open_input(ctx, arg))
            continue;
        ok = false;
        if (strchr(arg->path, '=') && access(arg->path, F_OK) != 0)
            rcc_hint(ctx, "an '=' that is part of the input's name is written \\=");
    }
    return ok;
}

double rcc_tensor_args_distance(const struct rcc_tensor_args *inputs, const struct rcc_graph *graph)
{
    double distance = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *input = graph->inputs.items[i];
        const struct rcc_tensor_arg *arg = rcc_tensor_args_find(inputs, input->name);
        if (arg && arg->picture.first)
            distance += rcc_picture_distance(&arg->picture, input->dtype, &input->shape);
        else if (arg && !rcc_shape_equal(&arg->stored.shape, &input->shape))
            return INFINITY;
    }
    return distance;
}

/* The size that an opened input gives a dimension, or else the compiled one. */
static int64_t given_size(const struct rcc_tensor_args *inputs, const struct rcc_graph *graph, size_t dim)
{
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *input = graph->inputs.items[i];
        const struct rcc_tensor_arg *arg = rcc_tensor_args_find(inputs, input->name);
        for (int axis = 0; arg && axis < rcc_min(input->shape.rank, arg->stored.shape.rank); axis++)
            if (rcc_has_filler(input, axis) &&
                rcc_length_equal(rcc_length_of(graph, input, axis), rcc_length_of_dim(graph, dim)))
                return arg->stored.shape.dims[axis];
    }
    return graph->dims.items[dim].value;
}

/* False if a size is one that the graph does not take, or if all are the compiled ones. */
static bool bind_given_sizes(const struct rcc_tensor_args *inputs, const struct rcc_graph *graph,
                             struct rcc_dim *bound)
{
    bool any_is_smaller = false;
    for (size_t i = 0; i < graph->dims.count; i++) {
        const struct rcc_dim *dim = &graph->dims.items[i];
        int64_t size = dim->least < dim->value ? given_size(inputs, graph, i) : dim->value;
        if (size < dim->least || size > dim->value)
            return false;
        for (size_t j = 0; j < graph->bindings->dim_count; j++)
            if (dim->least < dim->value && !strcmp(bound[j].name, dim->name))
                bound[j] = (struct rcc_dim){.name = dim->name, .value = size};
        any_is_smaller |= size < dim->value;
    }
    return any_is_smaller;
}

const struct rcc_graph *rcc_tensor_args_own_graph(struct rcc_ctx *ctx, const struct rcc_tensor_args *inputs,
                                                  const struct rcc_named_graph *graphs, size_t count)
{
    for (const struct rcc_named_graph *entry = graphs + count; entry > graphs;) {
        entry--;
        if (!entry->graph->lengths)
            continue;
        struct rcc_bindings bindings = *entry->graph->bindings;
        struct rcc_dim *dims = rcc_copy(&ctx->arena, bindings.dims, bindings.dim_count, sizeof *dims);
        if (!bind_given_sizes(inputs, entry->graph, dims))
            continue;
        bindings.dims = dims;
        const struct rcc_graph *own = rcc_read_bound_graph(ctx, entry->graph->source->path, &bindings);
        if (!own || isfinite(rcc_tensor_args_distance(inputs, own)))
            return own;
    }
    return NULL;
}

static bool report_picture_misfit(struct rcc_ctx *ctx, const struct rcc_tensor_arg *arg, const char *name,
                                  enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    rcc_error(ctx, RCC_NOWHERE, "input '%s' is %s, but '%s' is a picture", name,
              rcc_type_text(dtype, shape).text, arg->path);
    if (rcc_dtypes[dtype].is_float && shape->rank == 4)
        return rcc_hint(ctx, "compile with --image %s, and the mean and std that the model was trained with",
                        name);
    return rcc_hint(ctx, "a picture fills a u8 input that is one image of 1, 3 or 4 channels");
}

static bool matches_input(struct rcc_ctx *ctx, const struct rcc_tensor_arg *arg, const char *name,
                          enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    enum rcc_dtype stored, travels_as = rcc_npy_dtype(dtype);
    bool same_shape = rcc_shape_equal(&arg->stored.shape, shape);
    if (same_shape && rcc_stored_dtype(&arg->stored, &stored) && (stored == dtype || stored == travels_as))
        return true;
    if (same_shape && dtype == RCC_I16 && rcc_stored_nearest_dtype(&arg->stored) == RCC_U8)
        return true; /* stored bundles hold an ONNX model's uint8 so */
    /* An ONNX tensor, or an unsigned one, changes its type as an ONNX model's input did. */
    bool may_change = arg->stored.kind == RCC_STORED_UNSIGNED || rcc_path_ends_in(arg->path, ".pb");
    if (same_shape && may_change && rcc_stored_nearest_dtype(&arg->stored) == dtype)
        return true;
    rcc_error(ctx, RCC_NOWHERE, "input '%s' is %s, but '%s' holds %s", name, rcc_type_text(dtype, shape).text,
              arg->path, rcc_stored_text(&ctx->arena, &arg->stored));
    if (!same_shape)
        return rcc_hint(ctx, "save the array in that shape; if the graph names the dimension, -D NAME=N sets "
                             "it for compile, eval and check");
    const struct rcc_dtype_info *info = &rcc_dtypes[travels_as];
    const char *numpy_name = dtype == RCC_BOOL ? "bool"
                                               : rcc_format(&ctx->arena, "%s%d",
                                                            info->is_float ? "float"
                                                            : info->min    ? "int"
                                                                           : "uint",
                                                            info->bits);
    return rcc_hint(ctx, "convert it before saving, as with array.astype('%s')", numpy_name);
}

bool rcc_tensor_args_read(struct rcc_ctx *ctx, const struct rcc_tensor_args *inputs, const char *name,
                          enum rcc_dtype dtype, const struct rcc_shape *shape, struct rcc_tensor *out_tensor)
{
    const struct rcc_tensor_arg *arg = rcc_tensor_args_find(inputs, name);
    if (!arg) {
        rcc_error(ctx, RCC_NOWHERE, "input '%s' is missing", name);
        return rcc_hint(ctx, "add -i %s=FILE.npy, holding %s", name, rcc_type_text(dtype, shape).text);
    }
    if (arg->picture.first) {
        if (isinf(rcc_picture_distance(&arg->picture, dtype, shape)))
            return report_picture_misfit(ctx, arg, name, dtype, shape);
        *out_tensor = rcc_fit_picture(&ctx->arena, &arg->picture, inputs->fit, shape);
        return true;
    }
    if (!matches_input(ctx, arg, name, dtype, shape))
        return false;
    const struct rcc_constant *values = rcc_stored_to_constant(
        ctx, RCC_NOWHERE, rcc_format(&ctx->arena, "input '%s'", name), &arg->stored, dtype);
    if (!values)
        return false;
    int64_t count = rcc_shape_elements(shape);
    *out_tensor = (struct rcc_tensor){dtype, *shape,
                                      rcc_alloc(&ctx->arena, (size_t)count, (size_t)rcc_dtypes[dtype].size)};
    rcc_constant_read_as(values, 0, 1, count, dtype, out_tensor->data);
    return rcc_check_file_unchanged(ctx, arg->stored.elements.file);
}

static void print_first_values(const char *name, const struct rcc_tensor *tensor)
{
    int64_t count = rcc_shape_elements(&tensor->shape);
    printf("%s: %s =", name, rcc_type_text(tensor->dtype, &tensor->shape).text);
    for (int64_t i = 0; i < rcc_min(count, VALUES_SHOWN); i++) {
        if (rcc_dtypes[tensor->dtype].is_float)
            printf(" %g", rcc_load_real(tensor->dtype, tensor->data, i));
        else
            printf(" %" PRId64, rcc_load_integer(tensor->dtype, tensor->data, i));
    }
    puts(count > VALUES_SHOWN ? " .." : "");
}

bool rcc_tensor_args_write(struct rcc_ctx *ctx, const struct rcc_tensor_args *outputs, const char *name,
                           const struct rcc_tensor *tensor)
{
    const struct rcc_tensor_arg *arg = rcc_tensor_args_find(outputs, name);
    if (arg)
        return rcc_write_npy(ctx, arg->path, tensor);
    if (!outputs->list.count)
        print_first_values(rcc_printable(&ctx->arena, name), tensor);
    return true;
}
