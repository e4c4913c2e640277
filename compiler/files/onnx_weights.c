/* A model as a file of named tensors, from which a graph file can take its weights. */
#include <string.h>

#include "compiler/files/onnx_file.h"
#include "compiler/files/onnx_proto.h"

struct rcc_onnx_weights {
    struct rcc_onnx_files files;
    struct rcc_map tensors;
};

static void add_tensor(struct rcc_ctx *ctx, struct rcc_onnx_weights *weights, const char *name,
                       Onnx__TensorProto *tensor)
{
    rcc_map_put(&ctx->arena, &weights->tensors, name, strlen(name), tensor);
}

struct rcc_onnx_weights *rcc_parse_onnx_weights(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                                                struct rcc_extent whole)
{
    const Onnx__ModelProto *model =
        rcc_onnx_parse_model(ctx, blame, rcc_format(&ctx->arena, "'%s'", path), whole);
    if (!model)
        return NULL;
    struct rcc_onnx_weights *weights = RCC_NEW(&ctx->arena, struct rcc_onnx_weights);
    weights->files.path = path;
    const Onnx__GraphProto *graph = model->graph;
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        if (!strcmp(rcc_onnx_text(node->op_type), "Constant") && node->n_output && node->n_attribute &&
            node->attribute[0]->t)
            add_tensor(ctx, weights, node->output[0], node->attribute[0]->t);
    }
    for (size_t i = 0; i < graph->n_initializer; i++)
        add_tensor(ctx, weights, rcc_onnx_text(graph->initializer[i]->name), graph->initializer[i]);
    return weights;
}

bool rcc_onnx_find_weight(struct rcc_ctx *ctx, struct rcc_loc blame, struct rcc_onnx_weights *weights,
                          const char *key, struct rcc_stored_tensor *out_stored)
{
    const Onnx__TensorProto *tensor = key ? rcc_map_get(&weights->tensors, key, strlen(key)) : NULL;
    if (tensor)
        return rcc_onnx_locate_tensor(ctx, blame, &weights->files, key, tensor, out_stored);
    if (key)
        rcc_error(ctx, blame, "'%s' has no tensor '%s'", weights->files.path, key);
    else
        rcc_error(ctx, blame, "'%s' is a model, so a key must name one of its tensors", weights->files.path);
    return rcc_hint(ctx,
                    "its keys are the names of its initializers and of the results of its Constant nodes");
}
