#include "compiler/quantize/samples.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/files/picture.h"
#include "compiler/files/sample_folder.h"
#include "compiler/files/tensor_file.h"
#include "compiler/files/text_file.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"

/* Calibration passes over the samples several times, and decoding a photograph takes longer than a run. */
enum { HELD_PICTURE_BYTES = 256 << 20, SCAN_CHUNK = 1024 };

/* An item is a value of the input or, if that is a batch of pictures, one picture. */
struct sample_file {
    const char *path;
    int64_t first_item;
    const struct rcc_constant *held; /* NULL if the file is opened anew for each read */
};

struct rcc_input_samples {
    const struct rcc_node *input;
    enum rcc_fit fit;
    RCC_VEC(struct sample_file) files;
    int64_t items;
};

struct opened_file {
    struct rcc_picture picture; /* `first` is NULL for a tensor */
    struct rcc_stored_tensor stored;
};

static struct rcc_shape picture_shape(const struct rcc_node *input)
{
    struct rcc_shape shape = input->shape;
    if (shape.rank == 4)
        shape.dims[0] = 1;
    return shape;
}

static double distance_to(const struct rcc_node *input, const struct rcc_picture *picture)
{
    struct rcc_shape shape = picture_shape(input);
    return rcc_picture_distance(picture, input->dtype, &shape);
}

static bool takes_pictures(const struct rcc_node *input)
{
    return isfinite(distance_to(input, &(struct rcc_picture){.height = 1, .width = 1}));
}

static int64_t items_per_run(const struct rcc_node *input)
{
    return takes_pictures(input) && input->shape.rank == 4 ? input->shape.dims[0] : 1;
}

static bool refuse_pictures(struct rcc_ctx *ctx, const struct rcc_node *input, const char *path)
{
    rcc_error(ctx, RCC_NOWHERE, "'%s' is a picture, but input '%s' is %s", path, input->name,
              rcc_type_text(input->dtype, &input->shape).text);
    return rcc_hint(ctx, "add --image %s with the model's mean and std, or give .npy samples", input->name);
}

/* Finding the files. */

static bool list_files(struct rcc_ctx *ctx, const char *path, struct rcc_input_samples *samples)
{
    struct rcc_sample_folder folder = rcc_list_sample_folder(&ctx->arena, path);
    if (folder.unreadable)
        return rcc_error(ctx, RCC_NOWHERE, "cannot list '%s': %s", folder.unreadable,
                         strerror(folder.failure));
    bool wants_pictures = takes_pictures(samples->input);
    if (!folder.folders.count)
        RCC_PUSH(&ctx->arena, &samples->files, (struct sample_file){.path = path});
    for (size_t i = 0; wants_pictures && i < folder.pictures.count; i++)
        RCC_PUSH(&ctx->arena, &samples->files, (struct sample_file){.path = folder.pictures.items[i]});
    for (size_t i = 0; i < folder.tensors.count; i++)
        RCC_PUSH(&ctx->arena, &samples->files, (struct sample_file){.path = folder.tensors.items[i]});
    if (wants_pictures && folder.unsupported.count)
        rcc_warning(ctx, RCC_NOWHERE, "left out the pictures that are not PNG or JPEG: %zu, such as '%s'",
                    folder.unsupported.count, folder.unsupported.items[0]);
    if (samples->files.count)
        return true;
    if (folder.pictures.count)
        return refuse_pictures(ctx, samples->input, folder.pictures.items[0]);
    rcc_error(ctx, RCC_NOWHERE, "the folder '%s' has no samples for input '%s'", path, samples->input->name);
    return rcc_hint(ctx, "fill it with %s.npy files of %s", wants_pictures ? "PNG or JPEG pictures, or " : "",
                    rcc_type_text(samples->input->dtype, &samples->input->shape).text);
}

static const char *path_for(const struct rcc_quantize_options *options, const char *input)
{
    for (size_t i = 0; i < options->samples.count; i++)
        if (!strcmp(options->samples.items[i].input, input))
            return options->samples.items[i].path;
    return NULL;
}

static bool names_an_input(struct rcc_ctx *ctx, const struct rcc_graph *graph, const char *name)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!strcmp(graph->inputs.items[i]->name, name))
            return true;
    return rcc_error(ctx, RCC_NOWHERE, "there are samples for '%s', but the graph has no such input", name);
}

/* In the order of the inputs, which all entry points share. Returns NULL after reporting. */
static struct rcc_input_samples *list_inputs(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                             const struct rcc_options *options)
{
    struct rcc_input_samples *all = RCC_NEW_ARRAY(&ctx->arena, struct rcc_input_samples, graph->inputs.count);
    bool ok = true;
    for (size_t i = 0; i < options->quantize.samples.count; i++)
        ok &= names_an_input(ctx, graph, options->quantize.samples.items[i].input);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const char *name = graph->inputs.items[i]->name, *path = path_for(&options->quantize, name);
        all[i] = (struct rcc_input_samples){graph->inputs.items[i], .fit = options->fit};
        ok &= path ? list_files(ctx, path, &all[i])
                   : rcc_error(ctx, RCC_NOWHERE, "input '%s' has no samples", name) ||
                         rcc_hint(ctx, "calibration runs the whole graph: add --calibrate %s=FILE.npy", name);
    }
    return ok ? all : NULL;
}

/* Reading one file. */

static bool open_file(struct rcc_ctx *ctx, const struct rcc_node *input, const char *path,
                      struct opened_file *out_file)
{
    *out_file = (struct opened_file){0};
    struct rcc_extent whole;
    if (!rcc_open_file(ctx, RCC_NOWHERE, path, &whole))
        return false;
    if (rcc_is_picture(rcc_read_start(&ctx->arena, whole, RCC_SIGNATURE_BYTES)))
        return takes_pictures(input) ? rcc_decode_picture(ctx, path, whole, &out_file->picture)
                                     : refuse_pictures(ctx, input, path);
    if (!rcc_has_picture_ending(path))
        return rcc_open_tensor(ctx, RCC_NOWHERE, path, input->name, &out_file->stored);
    rcc_error(ctx, RCC_NOWHERE, "'%s' is %s", path,
              whole.size ? "neither a PNG nor a JPEG picture" : "empty");
    return rcc_hint(ctx, "remove it, or save it again as PNG or JPEG");
}

/* Whether the file has these dimensions, or one more axis in front. */
static bool stacks(const struct rcc_shape *file, const int64_t *dims, int rank)
{
    int extra = file->rank - rank;
    return (extra == 0 || extra == 1) && !memcmp(file->dims + extra, dims, (size_t)rank * sizeof *dims);
}

/* 0 at best, and infinite if the file cannot be for the input. Items may lack their batch axis. */
static double misfit_of(const struct rcc_node *input, const struct opened_file *file)
{
    const struct rcc_shape *shape = &input->shape;
    if (file->picture.first)
        return distance_to(input, &file->picture);
    if (stacks(&file->stored.shape, shape->dims, shape->rank))
        return 0;
    bool has_batch = shape->rank > 1 && shape->dims[0] == items_per_run(input);
    return has_batch && stacks(&file->stored.shape, shape->dims + 1, shape->rank - 1) ? 1 : INFINITY;
}

static bool refuse_tensor(struct rcc_ctx *ctx, const struct rcc_node *input,
                          const struct rcc_stored_tensor *stored, const char *way_out)
{
    rcc_error(ctx, RCC_NOWHERE, "input '%s' is %s, but '%s' holds %s", input->name,
              rcc_type_text(input->dtype, &input->shape).text, stored->path,
              rcc_stored_text(&ctx->arena, stored));
    return rcc_hint(ctx, "%s", way_out);
}

/* The file's items, one after another. Returns NULL after reporting. */
static const struct rcc_constant *load_file(struct rcc_ctx *ctx, const struct rcc_input_samples *samples,
                                            const char *path, bool *out_is_picture)
{
    const struct rcc_node *input = samples->input;
    struct opened_file file;
    if (!open_file(ctx, input, path, &file))
        return NULL;
    *out_is_picture = file.picture.first;
    if (file.picture.first) {
        struct rcc_shape shape = picture_shape(input);
        struct rcc_tensor fitted = rcc_fit_picture(&ctx->arena, &file.picture, samples->fit, &shape);
        return rcc_constant_of_tensor(&ctx->arena, &fitted);
    }
    if (isinf(misfit_of(input, &file)) || !rcc_shape_elements(&file.stored.shape))
        refuse_tensor(ctx, input, &file.stored,
                      "give samples the shapes of one entry point; one more axis in front holds several");
    else if (rcc_stored_is_float(&file.stored) != rcc_dtypes[input->dtype].is_float)
        refuse_tensor(ctx, input, &file.stored, "save it in that type");
    else
        return rcc_stored_to_constant(ctx, RCC_NOWHERE, rcc_format(&ctx->arena, "input '%s'", input->name),
                                      &file.stored, input->dtype);
    return NULL;
}

static int64_t item_elements(const struct rcc_node *input)
{
    return rcc_shape_elements(&input->shape) / items_per_run(input);
}

/* An infinity may be meant, as in a mask. */
static bool has_no_nan(struct rcc_ctx *ctx, const struct rcc_node *input, const char *path,
                       const struct rcc_constant *values)
{
    int64_t count = rcc_dtypes[values->dtype].is_float ? rcc_shape_elements(&values->shape) : 0;
    for (int64_t first = 0; first < count; first += SCAN_CHUNK) {
        float chunk[SCAN_CHUNK];
        int64_t length = rcc_min(SCAN_CHUNK, count - first);
        rcc_constant_read_floats(values, first, 1, length, chunk);
        for (int64_t i = 0; i < length; i++)
            if (isnan(chunk[i]))
                return rcc_error(ctx, RCC_NOWHERE, "element %" PRId64 " of sample %" PRId64 " in '%s' is NaN",
                                 (first + i) % item_elements(input), (first + i) / item_elements(input),
                                 path) ||
                       rcc_hint(ctx, "leave that sample out");
    }
    return true;
}

/* Ends the work on one file in `own`, and returns `ok` unless the file changed meanwhile. */
static bool leave_file(struct rcc_ctx *ctx, struct rcc_ctx *own, bool ok)
{
    ok = rcc_check_files_unchanged(own) && ok;
    for (size_t i = 0; !ok && i < own->diagnostics.count; i++) {
        const struct rcc_diagnostic *fault = &own->diagnostics.items[i];
        if (fault->severity != RCC_ERROR)
            continue;
        rcc_error(ctx, RCC_NOWHERE, "%s", fault->message);
        if (fault->hint)
            rcc_hint(ctx, "%s", fault->hint);
    }
    rcc_reset_inner_ctx(own);
    return ok;
}

/* Checking them all, so that a bad one is found before the long work. */

struct survey {
    struct rcc_ctx *ctx, *own;
    size_t files_done, files;
    int64_t held_bytes;
};

/* The first file of each input decides. Of entry points that fit alike, the last is taken. */
static bool choose_entry(struct survey *s, const struct rcc_named_graph *graphs, size_t graph_count,
                         struct rcc_samples *samples)
{
    double *misfits = RCC_NEW_ARRAY(&s->ctx->arena, double, graph_count);
    for (size_t i = 0; i < graphs[0].graph->inputs.count; i++) {
        const struct rcc_input_samples *in = &samples->inputs[i];
        struct opened_file file;
        bool ok = open_file(s->own, in->input, in->files.items[0].path, &file);
        /* If none fits, the one that fits the most inputs gets the error. */
        for (size_t g = 0; ok && g < graph_count; g++)
            misfits[g] += fmin(misfit_of(graphs[g].graph->inputs.items[i], &file), 1e9);
        if (!leave_file(s->ctx, s->own, ok))
            return false;
    }
    for (size_t g = 0; g < graph_count; g++)
        if (misfits[g] <= misfits[samples->entry])
            samples->entry = g;
    samples->graph = graphs[samples->entry].graph;
    return true;
}

static bool survey_file(struct survey *s, struct rcc_input_samples *samples, struct sample_file *file)
{
    bool is_picture;
    const struct rcc_constant *values = load_file(s->own, samples, file->path, &is_picture);
    if (!values || !has_no_nan(s->own, samples->input, file->path, values))
        return leave_file(s->ctx, s->own, false);
    int64_t elements = rcc_shape_elements(&values->shape), items = elements / item_elements(samples->input);
    file->first_item = samples->items;
    samples->items += items;
    if (is_picture && (s->held_bytes += elements) <= HELD_PICTURE_BYTES)
        file->held = rcc_constant_of_tensor(
            &s->ctx->arena,
            &(struct rcc_tensor){RCC_U8, values->shape,
                                 rcc_copy(&s->ctx->arena, values->data, (size_t)elements, 1)});
    rcc_report(&s->ctx->progress, RCC_READING, ++s->files_done, s->files);
    if (!leave_file(s->ctx, s->own, true))
        return false;
    /* Opening a tensor passes over all of it, which must not happen for each sample of a stack. */
    if (items > items_per_run(samples->input))
        return (file->held = load_file(s->ctx, samples, file->path, &is_picture));
    return true;
}

static bool count_runs(struct rcc_ctx *ctx, const struct rcc_input_samples *in, int64_t *runs)
{
    int64_t count = rcc_ceil_div(in->items, items_per_run(in->input));
    if (*runs > 1 && count > 1 && count != *runs)
        return rcc_error(ctx, RCC_NOWHERE,
                         "input '%s' has %" PRId64 " samples, but another has %" PRId64
                         ": give each as many, or one",
                         in->input->name, count, *runs);
    *runs = rcc_max(*runs, count);
    return true;
}

bool rcc_read_samples(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                      const struct rcc_options *options, struct rcc_samples *out_samples)
{
    *out_samples = (struct rcc_samples){0};
    if (options->quantize.scheme == RCC_UNQUANTIZED || !options->quantize.samples.count)
        return true;
    struct survey s = {ctx, .own = rcc_new_inner_ctx(&ctx->arena)};
    out_samples->inputs = list_inputs(ctx, graphs[0].graph, options);
    if (!out_samples->inputs || !choose_entry(&s, graphs, graph_count, out_samples))
        return false;
    const struct rcc_graph *graph = out_samples->graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        s.files += out_samples->inputs[i].files.count;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        struct rcc_input_samples *in = &out_samples->inputs[i];
        in->input = graph->inputs.items[i];
        for (size_t f = 0; f < in->files.count; f++)
            if (!survey_file(&s, in, &in->files.items[f]))
                return false;
        if (!count_runs(ctx, in, &out_samples->runs))
            return false;
    }
    return true;
}

/* Reading one run. */

static bool read_item(struct rcc_ctx *ctx, struct rcc_ctx *own, const struct rcc_input_samples *samples,
                      int64_t item, void *out)
{
    const struct sample_file *file = samples->files.items + rcc_min(item, (int64_t)samples->files.count - 1);
    while (file->first_item > item)
        file--;
    bool is_picture;
    const struct rcc_constant *values =
        file->held ? file->held : load_file(own, samples, file->path, &is_picture);
    int64_t count = item_elements(samples->input), first = (item - file->first_item) * count;
    bool ok = values && (first + count <= rcc_shape_elements(&values->shape) ||
                         rcc_error(own, RCC_NOWHERE, "'%s' changed while it was being read", file->path));
    if (ok)
        rcc_constant_read_as(values, first, 1, count, samples->input->dtype, out);
    return leave_file(ctx, own, ok);
}

const struct rcc_tensor *rcc_read_sample(struct rcc_ctx *ctx, struct rcc_arena *arena,
                                         const struct rcc_samples *samples, int64_t run)
{
    struct rcc_ctx *own = rcc_new_inner_ctx(arena);
    struct rcc_tensor *inputs = RCC_NEW_ARRAY(arena, struct rcc_tensor, samples->graph->inputs.count);
    for (size_t i = 0; i < samples->graph->inputs.count; i++) {
        const struct rcc_input_samples *in = &samples->inputs[i];
        int64_t batch = items_per_run(in->input),
                bytes = item_elements(in->input) * rcc_dtypes[in->input->dtype].size;
        char *data = rcc_alloc(arena, (size_t)batch, (size_t)bytes);
        inputs[i] = (struct rcc_tensor){in->input->dtype, in->input->shape, data};
        for (int64_t at = 0; at < batch; at++)
            if (!read_item(ctx, own, in, (run * batch + at) % in->items, data + at * bytes))
                return NULL;
    }
    return inputs;
}
