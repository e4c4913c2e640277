/* A model as a file of named tensors, from which a graph file can take its weights. */
#include <string.h>

#include "compiler/files/onnx_file.h"
#include "compiler/files/onnx_proto.h"

struct rcc_onnx_weights {
    struct rcc_onnx_files files;
    struct rcc_map tensors;
};

static void add_tensor(struct rcc_arena *arena, struct rcc_onnx_keys *keys, const char *name,
                       Onnx__TensorProto *tensor)
{
    const char *key = rcc_onnx_text(name);
    for (size_t number = keys->tensors.count; rcc_map_get(&keys->tensors, key, strlen(key)); number++)
        key = rcc_format(arena, "%s.%zu", rcc_onnx_text(name), number);
    rcc_map_put(arena, &keys->tensors, key, strlen(key), tensor);
    rcc_map_put(arena, &keys->keys, &(uintptr_t){(uintptr_t)tensor}, sizeof(uintptr_t), (void *)key);
}

/* The graph's own tensors come first, and so keep their names. */
static void add_graph(struct rcc_arena *arena, struct rcc_onnx_keys *keys, const Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_initializer; i++)
        add_tensor(arena, keys, graph->initializer[i]->name, graph->initializer[i]);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_attribute; j++)
            if (graph->node[i]->attribute[j]->t && graph->node[i]->n_output)
                add_tensor(arena, keys, graph->node[i]->output[0], graph->node[i]->attribute[j]->t);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_attribute; j++)
            if (graph->node[i]->attribute[j]->g)
                add_graph(arena, keys, graph->node[i]->attribute[j]->g);
}

struct rcc_onnx_keys rcc_onnx_find_keys(struct rcc_arena *arena, const Onnx__ModelProto *model)
{
    struct rcc_onnx_keys keys = {0};
    add_graph(arena, &keys, model->graph);
    for (size_t i = 0; i < model->n_functions; i++) {
        const Onnx__FunctionProto *function = model->functions[i];
        add_graph(arena, &keys, &(Onnx__GraphProto){.node = function->node, .n_node = function->n_node});
        for (size_t j = 0; j < function->n_attribute_proto; j++)
            if (function->attribute_proto[j]->t)
                add_tensor(arena, &keys, function->attribute_proto[j]->name, function->attribute_proto[j]->t);
    }
    return keys;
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
    weights->tensors = rcc_onnx_find_keys(&ctx->arena, model).tensors;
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
