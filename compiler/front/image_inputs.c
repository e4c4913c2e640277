#include "compiler/front/image_inputs.h"

#include <string.h>

#include "ir/graph/axes.h"

enum { CHANNEL_AXIS = 3 };

struct builder {
    struct rcc_ctx *ctx;
    struct rcc_graph *graph;
    const struct rcc_node *input;
};

static const char *name_of(const struct builder *b, const char *role)
{
    return rcc_format(&b->ctx->arena, "%s.%s", b->input->name, role);
}

static struct rcc_node *unary(const struct builder *b, const char *role, enum rcc_op op, struct rcc_node *x,
                              struct rcc_attrs attrs)
{
    return rcc_graph_add(b->ctx, b->graph, op, name_of(b, role), b->input->loc, &x, 1, &attrs);
}

static struct rcc_node *by_channel(const struct builder *b, const char *role, enum rcc_op op,
                                   struct rcc_node *x, const float *values)
{
    int64_t channels = b->input->shape.dims[1];
    struct rcc_tensor tensor = {
        RCC_F32, {1, {channels}}, rcc_copy(&b->ctx->arena, values, (size_t)channels, sizeof *values)};
    struct rcc_node *operands[] = {
        x, rcc_graph_add_constant(b->ctx, b->graph, rcc_format(&b->ctx->arena, "%s.by", name_of(b, role)),
                                  b->input->loc, rcc_constant_of_tensor(&b->ctx->arena, &tensor))};
    return rcc_graph_add(b->ctx, b->graph, op, name_of(b, role), b->input->loc, operands, 2, NULL);
}

static struct rcc_node *normalised(const struct builder *b, struct rcc_node *x,
                                   const struct rcc_image_input *image)
{
    float scales[RCC_IMAGE_CHANNELS], offsets[RCC_IMAGE_CHANNELS];
    bool has_offset = false;
    for (int c = 0; c < RCC_IMAGE_CHANNELS; c++) {
        int given = image->is_bgr ? RCC_IMAGE_CHANNELS - 1 - c : c;
        scales[c] = (float)(1 / (UINT8_MAX * image->std[given]));
        offsets[c] = (float)(-image->mean[given] / image->std[given]);
        has_offset |= offsets[c] != 0;
    }
    if (image->is_bgr)
        x = unary(
            b, "bgr", RCC_OP_SLICE, x,
            (struct rcc_attrs){
                .axis = CHANNEL_AXIS, .start = RCC_IMAGE_CHANNELS - 1, .end = RCC_SLICE_OPEN, .step = -1});
    x = unary(b, "float", RCC_OP_CAST, x, (struct rcc_attrs){.dtype = RCC_F32});
    x = by_channel(b, "scaled", RCC_OP_MUL, x, scales);
    if (has_offset)
        x = by_channel(b, "centred", RCC_OP_ADD, x, offsets);
    if (b->input->dtype != RCC_F32)
        x = unary(b, "narrowed", RCC_OP_CAST, x, (struct rcc_attrs){.dtype = b->input->dtype});
    return unary(b, "planes", RCC_OP_TRANSPOSE, x, (struct rcc_attrs){.perm = {0, CHANNEL_AXIS, 1, 2}});
}

static bool is_uniform(const double *values)
{
    return values[0] == values[1] && values[0] == values[2];
}

static bool suits(struct rcc_ctx *ctx, const struct rcc_node *input, const struct rcc_image_input *image)
{
    int64_t channels = input->shape.rank == 4 ? input->shape.dims[1] : 0;
    const char *fault = NULL;
    if (input->dtype == RCC_U8)
        fault = "it holds bytes already, so leave the option out";
    else if (!rcc_dtypes[input->dtype].is_float || (channels != 1 && channels != RCC_IMAGE_CHANNELS))
        fault = "an image input is a float [N, C, H, W] with 1 or 3 channels";
    else if (channels == 1 && (image->is_bgr || !is_uniform(image->mean) || !is_uniform(image->std)))
        fault = "with one channel, give one mean and one std, and no bgr";
    if (!fault)
        return true;
    rcc_error(ctx, input->loc, "image cannot apply to '%s', which is %s", input->name,
              rcc_type_text(input->dtype, &input->shape).text);
    return rcc_hint(ctx, "%s", fault);
}

static bool report_unknown(struct rcc_ctx *ctx, const struct rcc_graph *graph, const char *name)
{
    rcc_error(ctx, rcc_file_loc(ctx, graph->source->path), "the graph has no input '%s' to take an image",
              name);
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i]->shape.rank == 4)
            return rcc_hint(ctx, "it has '%s'", graph->inputs.items[i]->name);
    return false;
}

bool rcc_take_image(struct rcc_ctx *ctx, struct rcc_graph *graph, const struct rcc_image_input *image)
{
    size_t place = 0;
    while (place < graph->inputs.count && strcmp(graph->inputs.items[place]->name, image->name) != 0)
        place++;
    if (place == graph->inputs.count)
        return report_unknown(ctx, graph, image->name);
    struct rcc_node *input = graph->inputs.items[place];
    if (!suits(ctx, input, image))
        return false;
    const int64_t *dims = input->shape.dims;
    struct rcc_node *bytes =
        rcc_graph_add_input(ctx, graph, input->name, input->loc, RCC_U8,
                            &(struct rcc_shape){4, {dims[0], dims[2], dims[3], dims[1]}});
    struct rcc_sizes was = rcc_sizes_of(graph, input);
    rcc_make_exact(graph, rcc_axis_dims(input, 1), "it is the channels of an image");
    rcc_give_sizes(graph, bytes,
                   &(struct rcc_sizes){4, {was.of[0], was.of[2], was.of[3], rcc_fixed(dims[1])}});
    struct rcc_node *planes = normalised(&(struct builder){ctx, graph, input}, bytes, image);
    if (!planes)
        return false;
    /* The old input becomes the last new node, so its users need no change. */
    graph->inputs.items[place] = graph->inputs.items[--graph->inputs.count];
    graph->nodes.count--;
    planes->id = input->id;
    *input = *planes;
    return true;
}
