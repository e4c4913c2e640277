/* Reads a model and walks its graph. */
#include "compiler/front/onnx/model.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/onnx.h"
#include "compiler/front/onnx/past.h"
#include "compiler/front/onnx/scope.h"
#include "compiler/front/onnx/symbols.h"

/* A later opset may change what any op means. */
enum { NEWEST_OPSET = 29, SMALLEST_WEIGHT = 4097 };

const struct rcc_onnx_type *rcc_onnx_if_unsigned(const struct rcc_onnx_type *type)
{
    return type->kind == RCC_STORED_UNSIGNED ? type : NULL;
}

static struct rcc_onnx_double *stored_double(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                                             struct rcc_stored_tensor stored)
{
    struct rcc_onnx_double *as_double = RCC_NEW(&ctx->arena, struct rcc_onnx_double);
    stored.kind = RCC_STORED_SIGNED;
    as_double->stored = rcc_stored_to_constant(ctx, blame, subject, &stored, RCC_I64);
    return as_double;
}

struct rcc_constant *rcc_onnx_stored_constant(struct rcc_ctx *ctx, struct rcc_loc blame, const char *name,
                                              struct rcc_stored_tensor stored,
                                              const struct rcc_onnx_type *type,
                                              struct rcc_onnx_double **out_double)
{
    const char *subject = rcc_format(&ctx->arena, "tensor '%s'", name);
    enum rcc_dtype dtype = type->dtype;
    if (type == RCC_ONNX_TYPE(UINT64) && stored.size == type->size)
        stored.kind = RCC_STORED_SIGNED;
    struct rcc_constant *constant = rcc_stored_to_constant(ctx, blame, subject, &stored, dtype);
    if (type != RCC_ONNX_TYPE(DOUBLE))
        rcc_warn_if_all_vanish(ctx, blame, subject, &stored, dtype);
    else if (!rcc_onnx_is_empty(&stored.shape))
        *out_double = stored.size == type->size ? stored_double(ctx, blame, subject, stored)
                                                : RCC_NEW(&ctx->arena, struct rcc_onnx_double);
    bool is_index_or_mask = dtype == RCC_I64 || dtype == RCC_I32 || dtype == RCC_BOOL;
    if (constant &&
        rcc_shape_elements(&stored.shape) >= (is_index_or_mask ? RCC_ONNX_FOLD_LIMIT : SMALLEST_WEIGHT)) {
        constant->path = stored.path;
        constant->key = stored.key;
    } else if (constant) {
        rcc_constant_hold(&ctx->arena, constant);
    }
    return constant;
}

struct rcc_constant *rcc_onnx_proto_constant(struct rcc_onnx_model *model, struct rcc_loc blame,
                                             const char *name, const Onnx__TensorProto *tensor,
                                             struct rcc_onnx_double **out_double)
{
    struct known {
        struct rcc_constant *constant;
        struct rcc_onnx_double *as_double;
    };
    uintptr_t address = (uintptr_t)tensor;
    struct known *known = rcc_map_get(&model->constants, &address, sizeof address);
    if (!known) {
        const char *key = rcc_map_get(&model->keys.keys, &address, sizeof address);
        struct rcc_stored_tensor stored;
        if (!rcc_onnx_locate_tensor(model->ctx, blame, &model->files, key ? key : name, tensor, &stored))
            return NULL;
        known = RCC_NEW(&model->ctx->arena, struct known);
        known->constant = rcc_onnx_stored_constant(model->ctx, blame, name, stored,
                                                   rcc_onnx_type(tensor->data_type), &known->as_double);
        rcc_map_put(&model->ctx->arena, &model->constants, &address, sizeof address, known);
    }
    *out_double = known->as_double;
    return known->constant;
}

struct rcc_node *rcc_onnx_value_node(struct rcc_onnx_model *model, struct rcc_onnx_value *value)
{
    const Onnx__TensorProto *tensor = value->initializer;
    if (tensor) {
        value->initializer = NULL;
        value->unsigned_type = rcc_onnx_if_unsigned(rcc_onnx_type(tensor->data_type));
        value->node = rcc_onnx_constant_node(
            model, value->name, model->file,
            rcc_onnx_proto_constant(model, model->file, value->name, tensor, &value->as_double));
    }
    return value->node;
}

int rcc_onnx_read_opset(struct rcc_onnx_model *model, Onnx__OperatorSetIdProto *const *imports, size_t count,
                        int fallback)
{
    int64_t opset = fallback;
    for (size_t i = 0; i < count; i++) {
        const char *domain = rcc_onnx_text(imports[i]->domain);
        if (!*domain || !strcmp(domain, "ai.onnx"))
            opset = imports[i]->version;
    }
    if (opset < 0 || opset > NEWEST_OPSET) {
        rcc_error(model->ctx, model->file, "the model has opset %" PRId64 ", and regcc knows 1 to %d", opset,
                  NEWEST_OPSET);
        rcc_hint(model->ctx, "export it with an opset from 13 to 23");
        return -1;
    }
    return (int)opset;
}

/* Converters keep empty constants outside the graph. */
static struct rcc_node *empty_output(struct rcc_onnx_model *model, const char *name,
                                     const struct rcc_node *empty)
{
    struct rcc_node *node =
        rcc_graph_add_empty(model->ctx, model->graph, rcc_format(&model->ctx->arena, "%s.empty", name),
                            empty->loc, empty->dtype, &empty->shape, empty->constant);
    if (node)
        node->axes = empty->axes;
    return node;
}

static void import_output(struct rcc_onnx_model *model, struct rcc_onnx_value *value)
{
    struct rcc_node *node = rcc_onnx_at_run_time(model, rcc_onnx_value_node(model, value));
    if (node && rcc_onnx_is_empty(&node->shape))
        node = empty_output(model, value->name, node);
    if (!value->defined)
        rcc_error(model->ctx, model->file, "nothing computes the output '%s'", value->name);
    else if (value->sequence || value->holds_nothing)
        rcc_error(model->ctx, model->file, "output '%s' is %s, and only tensors can be outputs", value->name,
                  rcc_onnx_describe(&model->ctx->arena, value));
    else if (node)
        RCC_PUSH(&model->ctx->arena, &model->graph->outputs, (struct rcc_graph_output){value->name, node});
}

static void import_outputs(struct rcc_onnx_model *model)
{
    for (size_t i = 0; i < model->proto->n_output && !model->graph->full; i++) {
        struct rcc_onnx_value *value = rcc_onnx_value(model, model->proto->output[i]->name);
        /* An output that is listed twice is one output. */
        if (value->wanted)
            import_output(model, value);
        value->wanted = false;
    }
    if (!model->proto->n_output)
        rcc_error(model->ctx, model->file, "the graph has no output");
}

/* Folding leaves the operands behind. */
static void drop_unused_nodes(struct rcc_arena *arena, struct rcc_graph *graph)
{
    bool *used = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        used[graph->outputs.items[i].node->id] = true;
    for (size_t i = 0; i < graph->dims.count; i++)
        if (graph->dims.items[i].is_count)
            used[graph->dims.items[i].count->id] = true;
    for (size_t id = graph->nodes.count; id-- > 0;)
        for (int i = 0; used[id] && i < graph->nodes.items[id]->input_count; i++)
            used[graph->nodes.items[id]->inputs[i]->id] = true;
    size_t kept = 0;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        struct rcc_node *node = graph->nodes.items[id];
        if (used[id] || node->op == RCC_OP_INPUT || node->op == RCC_OP_STATE) {
            node->id = kept;
            graph->nodes.items[kept++] = node;
        }
    }
    graph->nodes.count = kept;
}

bool rcc_onnx_import(struct rcc_onnx_model *model)
{
    struct rcc_ctx *ctx = model->ctx;
    const char *path = model->files.path = model->file.source->path;
    struct rcc_extent whole;
    if (!rcc_open_file(ctx, RCC_NOWHERE, path, &whole))
        return false;
    const Onnx__ModelProto *proto = rcc_onnx_parse_model(ctx, model->file, "this", whole);
    if (!proto)
        return false;
    model->scope = RCC_NEW(&ctx->arena, struct rcc_onnx_scope);
    model->scope->proto = proto->graph;
    model->scope->opset =
        rcc_onnx_read_opset(model, proto->opset_import, proto->n_opset_import, proto->ir_version < 3);
    if (model->scope->opset < 0)
        return false;
    model->keys = rcc_onnx_find_keys(&ctx->arena, proto);
    size_t first_diagnostic = ctx->diagnostics.count;
    model->proto = proto->graph;
    model->graph = RCC_NEW(&ctx->arena, struct rcc_graph);
    model->graph->source = model->file.source;
    RCC_PUSH(&ctx->arena, &model->graph->files, path);
    rcc_onnx_index_converters(model);
    rcc_onnx_index_functions(model, proto);
    rcc_onnx_declare_values(model);
    rcc_onnx_find_past(model);
    rcc_onnx_import_inputs(model);
    if (model->past)
        rcc_onnx_import_decoder(model);
    else
        rcc_onnx_import_nodes(model, NULL);
    import_outputs(model);
    rcc_onnx_group_refusals(model, first_diagnostic);
    return true;
}

/* A converter may refuse what would have been a constant at one size. */
static struct rcc_graph *with_doubted_dims(const struct rcc_ctx *ctx, struct rcc_graph *graph)
{
    size_t last = ctx->diagnostics.count - 1;
    while (ctx->diagnostics.items[last].severity != RCC_ERROR)
        last--;
    uint64_t varying = 0;
    for (size_t i = 0; i < graph->dims.count && !graph->lengths->is_stale; i++)
        varying |= rcc_length_dims(rcc_length_of_dim(graph, i));
    rcc_make_exact(graph, varying, "otherwise %s", ctx->diagnostics.items[last].message);
    return graph;
}

struct rcc_graph *rcc_read_onnx(struct rcc_ctx *ctx, struct rcc_loc file, const struct rcc_bindings *bindings)
{
    size_t earlier_errors = ctx->error_count;
    struct rcc_onnx_model model = {.ctx = ctx, .file = file, .bindings = bindings};
    if (!rcc_onnx_import(&model))
        return NULL;
    struct rcc_graph *graph = model.graph;
    if (ctx->error_count > earlier_errors)
        return graph->lengths ? with_doubted_dims(ctx, graph) : NULL;
    for (size_t i = 0; i < model.files.side_paths.count; i++)
        RCC_PUSH(&ctx->arena, &graph->files, model.files.side_paths.items[i]);
    drop_unused_nodes(&ctx->arena, graph);
    return !model.past || rcc_onnx_keep_past(&model) ? graph : NULL;
}
