/* A model's inputs: their dimensions, set with -D, and their values, where --bind gives them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/files/tensor_file.h"
#include "compiler/front/onnx/past.h"

enum { MAX_LISTED = 64, MOST_DIGITS = 9 };

/* The dimensions that the inputs name. */
struct dims {
    struct rcc_map seen;
    const char *all, *missing_flags; /* for messages */
    size_t missing_count;
};

const Onnx__TypeProto__Tensor *rcc_onnx_tensor_type(const Onnx__TypeProto *type)
{
    return type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ? type->tensor_type : NULL;
}

/* Some exporters write -1 for a size that varies. */
const char *rcc_onnx_dim_name(struct rcc_arena *arena, const char *input, const Onnx__TensorShapeProto *shape,
                              size_t axis)
{
    const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
    if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE && dim->dim_value >= 0)
        return NULL;
    if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM && *dim->dim_param &&
        strcmp(dim->dim_param, "?") != 0)
        return dim->dim_param;
    return rcc_format(arena, "%s_%zu", input, axis);
}

static const struct rcc_dim *binding_of(const struct rcc_onnx_model *model, const char *name)
{
    for (size_t i = model->bindings->dim_count; i-- > 0;)
        if (!strcmp(model->bindings->dims[i].name, name))
            return &model->bindings->dims[i];
    return NULL;
}

/* The dimensions that are named for a batch, or if none is, those that only ever lead a matrix or more. */
static bool is_batch(struct rcc_onnx_model *model, const char *name)
{
    bool leads = false, follows = false, any_is_named = false;
    for (size_t i = 0; i < model->proto->n_input; i++) {
        const Onnx__TypeProto__Tensor *type = rcc_onnx_tensor_type(model->proto->input[i]->type);
        for (size_t axis = 0; type && type->shape && axis < type->shape->n_dim; axis++) {
            const char *own = rcc_onnx_dim_name(
                &model->ctx->arena, rcc_onnx_text(model->proto->input[i]->name), type->shape, axis);
            any_is_named = any_is_named || (own && strcasestr(own, "batch"));
            leads = leads || (own && !strcmp(own, name) && !axis && type->shape->n_dim > 1);
            follows = follows || (own && !strcmp(own, name) && axis);
        }
    }
    return any_is_named ? strcasestr(name, "batch") && !strpbrk(name, "+*") : leads && !follows;
}

static struct rcc_length length_of_dim(struct rcc_onnx_model *model, const struct rcc_dim *dim)
{
    struct rcc_graph *graph = model->graph;
    size_t index = 0;
    while (index < graph->dims.count && strcmp(graph->dims.items[index].name, dim->name) != 0)
        index++;
    if (index == graph->dims.count)
        rcc_graph_add_dim(model->ctx, graph, *dim);
    return rcc_length_of_dim(graph, index);
}

/* Exporters name a mask's axis as a sum, such as "past_sequence_length + 1", which then needs no -D. */
static bool length_of_sum(struct rcc_onnx_model *model, const char *text, struct rcc_length *out_length)
{
    *out_length = rcc_fixed(0);
    for (const char *at = text; at; at = strchr(at, '+') ? strchr(at, '+') + 1 : NULL) {
        at += strspn(at, " ");
        size_t size = strcspn(at, "+");
        while (size && at[size - 1] == ' ')
            size--;
        const struct rcc_dim *dim = binding_of(model, rcc_strndup(&model->ctx->arena, at, size));
        struct rcc_length term = rcc_fixed(strtol(at, NULL, 10));
        if (dim)
            term = length_of_dim(model, dim);
        else if (!size || size > MOST_DIGITS || strspn(at, "0123456789") < size)
            return false;
        *out_length = rcc_length_add(model->graph, *out_length, term);
    }
    return true;
}

void rcc_onnx_declared_sizes(struct rcc_onnx_model *model, const char *input,
                             const Onnx__TensorShapeProto *declared, struct rcc_sizes *out_sizes)
{
    *out_sizes = (struct rcc_sizes){.rank = (int)declared->n_dim};
    for (size_t axis = 0; axis < declared->n_dim; axis++) {
        const char *name = rcc_onnx_dim_name(&model->ctx->arena, input, declared, axis);
        struct rcc_length *length = &out_sizes->of[axis];
        const struct rcc_dim *dim = name ? binding_of(model, name) : NULL;
        if (!name)
            *length = rcc_fixed(declared->dim[axis]->dim_value);
        else if (dim)
            *length = length_of_dim(model, dim);
        else if (!rcc_onnx_bound_path(model->bindings, input) && is_batch(model, name))
            *length = length_of_dim(model, &(struct rcc_dim){.name = name, .value = 1});
        else if (!strchr(name, '+') || !length_of_sum(model, name, length))
            *length = rcc_fixed(-1);
    }
}

/* As one word for a shell. */
static const char *shell_word(struct rcc_arena *arena, const char *text)
{
    if (!text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:/-")])
        return text;
    char *word = rcc_alloc(arena, strlen(text) + 1, 4), *end = stpcpy(word, "'");
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    *end = '\'';
    return word;
}

static void note_dims(struct rcc_onnx_model *model, struct dims *dims, const char *input,
                      const Onnx__TensorShapeProto *declared, const struct rcc_shape *shape)
{
    struct rcc_arena *arena = &model->ctx->arena;
    for (int axis = 0; axis < shape->rank; axis++) {
        const char *name = rcc_onnx_dim_name(arena, input, declared, (size_t)axis);
        if (!name || rcc_map_get(&dims->seen, name, strlen(name)))
            continue;
        rcc_map_put(arena, &dims->seen, name, strlen(name), dims);
        if (dims->seen.count <= MAX_LISTED)
            dims->all = rcc_format(arena, "%s%s'%s'", dims->all, *dims->all ? ", " : "", name);
        if (shape->dims[axis] < 0 && ++dims->missing_count <= MAX_LISTED)
            dims->missing_flags =
                rcc_format(arena, "%s -D %s=N", dims->missing_flags, shell_word(arena, name));
    }
}

const char *rcc_onnx_bound_path(const struct rcc_bindings *bindings, const char *name)
{
    for (size_t i = 0; i < bindings->input_count; i++)
        if (!strcmp(bindings->inputs[i].name, name))
            return bindings->inputs[i].path;
    return NULL;
}

/* `shape` is NULL if the model declares none. */
static struct rcc_node *bound_constant(struct rcc_onnx_model *model, struct rcc_onnx_value *value,
                                       const char *path, const struct rcc_onnx_type *type,
                                       const struct rcc_shape *shape)
{
    const char *name = value->name;
    enum rcc_dtype dtype = type->dtype;
    struct rcc_ctx *ctx = model->ctx;
    struct rcc_stored_tensor stored;
    if (!rcc_open_tensor(ctx, model->file, path, name, &stored))
        return NULL;
    bool fits = rcc_stored_is_float(&stored) == rcc_dtypes[dtype].is_float &&
                (!shape || shape->rank == stored.shape.rank);
    for (int i = 0; shape && fits && i < shape->rank; i++)
        fits = shape->dims[i] < 0 || shape->dims[i] == stored.shape.dims[i];
    if (!fits) {
        rcc_error(ctx, model->file, "input '%s' is %s, but '%s' holds %s", name,
                  shape ? rcc_type_text(dtype, shape).text : rcc_dtypes[dtype].name, path,
                  rcc_stored_text(&ctx->arena, &stored));
        return NULL;
    }
    RCC_PUSH(&ctx->arena, &model->graph->files, stored.path);
    if (stored.side_path)
        RCC_PUSH(&ctx->arena, &model->graph->files, stored.side_path);
    return rcc_onnx_constant_node(
        model, name, model->file,
        rcc_onnx_stored_constant(ctx, model->file, name, stored, type, &value->as_double));
}

/* Why regcc cannot take an input of this type, or NULL. */
static const char *type_fault(struct rcc_arena *arena, const Onnx__TypeProto__Tensor *type, bool needs_shape)
{
    if (!type)
        return "is not a tensor; sequences, maps and optional values are not supported";
    if (!rcc_onnx_type(type->elem_type)->size)
        return rcc_format(arena, "holds %s, which is not supported", rcc_onnx_type(type->elem_type)->name);
    if (!type->shape)
        return needs_shape ? "has no shape; export the model with the shapes of its inputs" : NULL;
    if (type->shape->n_dim > RCC_MAX_RANK)
        return rcc_format(arena, "has %zu axes, and the limit is %d", type->shape->n_dim, RCC_MAX_RANK);
    return NULL;
}

/* To converters, an empty input is a constant. */
static struct rcc_node *add_input(struct rcc_onnx_model *model, const char *name, enum rcc_dtype dtype,
                                  const struct rcc_sizes *sizes)
{
    struct rcc_node *own = rcc_onnx_past_input(model, name, dtype, sizes);
    if (own)
        return own;
    struct rcc_shape shape = rcc_compiled_shape(sizes);
    if (!rcc_onnx_is_empty(&shape))
        return rcc_give_sizes(model->graph,
                              rcc_graph_add_input(model->ctx, model->graph, name, model->file, dtype, &shape),
                              sizes);
    rcc_give_sizes(model->graph,
                   rcc_graph_add_empty(model->ctx, model->graph, name, model->file, dtype, &shape, NULL),
                   sizes);
    struct rcc_tensor nothing = {dtype, shape, rcc_alloc(&model->ctx->arena, 1, 1)};
    return rcc_give_sizes(model->graph,
                          rcc_onnx_constant_node(model, name, model->file,
                                                 rcc_constant_of_tensor(&model->ctx->arena, &nothing)),
                          sizes);
}

static void import_input(struct rcc_onnx_model *model, struct dims *dims, const Onnx__ValueInfoProto *input)
{
    struct rcc_ctx *ctx = model->ctx;
    struct rcc_onnx_value *value = rcc_onnx_value(model, input->name);
    const char *path = rcc_onnx_bound_path(model->bindings, value->name);
    /* Older models list their weights as inputs too. */
    if (value->initializer && !path)
        return;
    const Onnx__TypeProto__Tensor *type = rcc_onnx_tensor_type(input->type);
    const char *fault =
        value->defined && !value->initializer ? "is declared twice" : type_fault(&ctx->arena, type, !path);
    *value = (struct rcc_onnx_value){.name = value->name, .defined = true, .wanted = value->wanted};
    if (fault) {
        rcc_error(ctx, model->file, "input '%s' %s", value->name, fault);
        return;
    }
    const struct rcc_onnx_type *element = rcc_onnx_type(type->elem_type);
    struct rcc_sizes sizes = {0};
    if (type->shape)
        rcc_onnx_declared_sizes(model, value->name, type->shape, &sizes);
    rcc_onnx_size_past_input(model, value->name, &sizes);
    struct rcc_shape shape = rcc_compiled_shape(&sizes);
    bool known = type->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        known = known && shape.dims[axis] >= 0;
    value->unsigned_type = rcc_onnx_if_unsigned(element);
    if (element == RCC_ONNX_TYPE(DOUBLE) && !path) {
        value->as_double = RCC_NEW(&ctx->arena, struct rcc_onnx_double);
        value->as_double->rounded_by = rcc_format(&ctx->arena, "the input '%s' is passed", value->name);
    }
    if (known || !path)
        note_dims(model, dims, value->name, type->shape, &shape);
    if (path)
        value->node = bound_constant(model, value, path, element, type->shape ? &shape : NULL);
    else if (known)
        value->node = add_input(model, value->name, element->dtype, &sizes);
    for (int axis = 0; path && axis < sizes.rank; axis++)
        rcc_make_exact(model->graph, rcc_length_dims(sizes.of[axis]), "the bound input '%s' has it",
                       value->name);
}

static bool names_a_count(const struct rcc_onnx_model *model, const char *name)
{
    for (size_t i = 0; i < model->proto->n_node; i++) {
        const Onnx__NodeProto *node = model->proto->node[i];
        const char *type = rcc_onnx_text(node->op_type);
        bool counts =
            !strcmp(type, "NonZero") || !strcmp(type, "Compress") || !strcmp(type, "NonMaxSuppression");
        if (counts && node->n_output &&
            !strcmp(name, rcc_format(&model->ctx->arena, "%s" RCC_ONNX_COUNT, node->output[0])))
            return true;
    }
    return false;
}

static void check_bindings(struct rcc_onnx_model *model, const struct dims *dims)
{
    struct rcc_ctx *ctx = model->ctx;
    const struct rcc_bindings *bindings = model->bindings;
    for (size_t i = 0; i < bindings->dim_count; i++) {
        const char *name = bindings->dims[i].name;
        if (rcc_map_get(&dims->seen, name, strlen(name)) || names_a_count(model, name) ||
            (model->past && !strcmp(name, RCC_STATE_DIM)))
            continue;
        rcc_error(ctx, model->file, "the model has no dimension '%s' to set", name);
        rcc_hint(ctx, "%s%s", *dims->all ? "its inputs have " : "its inputs have fixed shapes", dims->all);
    }
    for (size_t i = 0; i < bindings->input_count; i++) {
        bool found = false;
        for (size_t j = 0; j < model->proto->n_input; j++)
            found = found || !strcmp(rcc_onnx_text(model->proto->input[j]->name), bindings->inputs[i].name);
        if (!found)
            rcc_error(ctx, model->file, "the model has no input '%s' to bind", bindings->inputs[i].name);
    }
}

void rcc_onnx_import_inputs(struct rcc_onnx_model *model)
{
    struct dims dims = {.all = "", .missing_flags = ""};
    for (size_t i = 0; i < model->proto->n_input; i++)
        import_input(model, &dims, model->proto->input[i]);
    check_bindings(model, &dims);
    rcc_onnx_stand_in_for_inputs(model);
    if (!dims.missing_count || model->is_survey)
        return;
    rcc_error(model->ctx, model->file, "the inputs have %zu dimension%s of no fixed size", dims.missing_count,
              dims.missing_count == 1 ? "" : "s");
    rcc_hint(model->ctx, "add%s, with a size for each N", dims.missing_flags);
}
