#include "compiler/front/onnx/past.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/front/onnx/scope.h"
#include "ir/base/numbers.h"

#define POSITION "position"

enum role {
    ORDINARY,
    GROWS,    /* a past that each run adds entries to */
    REPLACED, /* one of a fixed size, as a recurrent layer has */
    CROSS,    /* keys or values of the encoder's result */
    MASK,     /* over the past and the new tokens */
    BRANCH,   /* of a merged decoder: whether there is a past */
};

struct input {
    const char *name;
    enum role role;
    size_t present; /* the index of its output, or the count of them */
    int axis;       /* that grows */
    struct rcc_node *node;
};

struct rcc_onnx_past {
    struct input *inputs; /* in the model's order */
    struct input *branch; /* or NULL */
    struct rcc_length past, tokens;
};

static const Onnx__TensorShapeProto *shape_of(const struct rcc_onnx_model *model, size_t input)
{
    const Onnx__TypeProto__Tensor *type = rcc_onnx_tensor_type(model->proto->input[input]->type);
    return type && type->shape && type->shape->n_dim <= RCC_MAX_RANK ? type->shape : NULL;
}

static const char *dim_of(struct rcc_onnx_model *model, size_t input, size_t axis)
{
    const Onnx__TensorShapeProto *shape = shape_of(model, input);
    return shape && axis < shape->n_dim
               ? rcc_onnx_dim_name(&model->ctx->arena, rcc_onnx_text(model->proto->input[input]->name), shape,
                                   axis)
               : NULL;
}

/* Whether `output` is `input` with "present" in place of "past" or of "past_key_values". */
static bool is_present_of(const char *input, const char *output)
{
    static const char *const pasts[] = {"past_key_values", "past_key_value", "past"};
    const char *past = strcasestr(input, "past"), *present = strcasestr(output, "present");
    if (!past || !present || past - input != present - output ||
        strncmp(input, output, (size_t)(past - input)) != 0)
        return false;
    for (size_t i = 0; i < RCC_COUNT(pasts); i++)
        if (!strncasecmp(past, pasts[i], strlen(pasts[i])) &&
            !strcmp(past + strlen(pasts[i]), present + strlen("present")))
            return true;
    return false;
}

/* The encoder's mask has the dimension of the encoder's result. */
static bool is_own_mask(struct rcc_onnx_model *model, size_t index, const char *name)
{
    const char *dim = dim_of(model, index, 1);
    if (!strcasestr(name, "attention_mask") || strcasestr(name, "encoder") || !dim ||
        shape_of(model, index)->n_dim != 2)
        return false;
    for (size_t i = 0; i < model->proto->n_input; i++)
        for (size_t axis = 0; i != index && axis < RCC_MAX_RANK; axis++)
            if (dim_of(model, i, axis) && !strcmp(dim_of(model, i, axis), dim))
                return false;
    return true;
}

static struct input classify(struct rcc_onnx_model *model, size_t index)
{
    const Onnx__GraphProto *proto = model->proto;
    struct input input = {.name = rcc_onnx_text(proto->input[index]->name)};
    while (input.present < proto->n_output &&
           !is_present_of(input.name, rcc_onnx_text(proto->output[input.present]->name)))
        input.present++;
    for (size_t axis = 1; axis < RCC_MAX_RANK; axis++)
        input.axis = dim_of(model, index, axis) ? (int)axis : input.axis;
    if (rcc_onnx_bound_path(model->bindings, input.name) || !shape_of(model, index))
        input.role = ORDINARY;
    else if (!strcmp(input.name, "use_cache_branch"))
        input.role = BRANCH;
    else if (strcasestr(input.name, "past") &&
             (strcasestr(input.name, "encoder") || strcasestr(input.name, "cross")))
        input.role = CROSS;
    else if (input.present < proto->n_output)
        input.role = input.axis ? GROWS : REPLACED;
    else if (is_own_mask(model, index, input.name))
        input.role = MASK;
    return input;
}

/* How many tokens a run brings: the second axis of the ids or embeddings, or else of the first other input.
 */
static struct rcc_length count_tokens(struct rcc_onnx_model *model)
{
    struct rcc_length tokens = rcc_fixed(1);
    bool is_named = false;
    for (size_t i = model->proto->n_input; i-- > 0;) {
        const struct input *input = &model->past->inputs[i];
        bool has_name = strcasestr(input->name, "input_ids") || strcasestr(input->name, "embeds");
        if (input->role != ORDINARY || !shape_of(model, i) || !shape_of(model, i)->n_dim ||
            (is_named && !has_name))
            continue;
        struct rcc_sizes sizes;
        rcc_onnx_declared_sizes(model, input->name, shape_of(model, i), &sizes);
        tokens = sizes.of[sizes.rank > 1];
        is_named = has_name;
    }
    return tokens.size > 0 ? tokens : rcc_fixed(1);
}

static bool add_past_dim(struct rcc_onnx_model *model)
{
    const struct rcc_dim *binding = model->bindings->dims;
    while (strcmp(binding->name, RCC_STATE_DIM) != 0)
        binding++;
    int64_t tokens = model->past->tokens.size, capacity = model->bindings->state_capacity;
    if (tokens > capacity)
        return rcc_error(model->ctx, model->file,
                         "a run has up to %" PRId64 " tokens, but --state holds %" PRId64, tokens, capacity);
    if (binding->exact) {
        rcc_error(model->ctx, model->file, "the past cannot be state, as its length must be exact: %s",
                  binding->exact);
        return rcc_hint(model->ctx, "leave --state out, and give -D each length of the past");
    }
    struct rcc_dim dim = {RCC_STATE_DIM, rcc_max(binding->value - tokens, 0), .varies = true,
                          .may_be_empty = true};
    model->past->past = rcc_length_of_dim(model->graph, rcc_graph_add_dim(model->ctx, model->graph, dim));
    if (model->past->past.formula) {
        model->graph->lengths->position = POSITION;
        model->graph->lengths->position_dim = rcc_length_dims(model->past->past);
    }
    return true;
}

void rcc_onnx_find_past(struct rcc_onnx_model *model)
{
    if (!model->bindings->state_capacity)
        return;
    struct rcc_onnx_past *past = model->past = RCC_NEW(&model->ctx->arena, struct rcc_onnx_past);
    past->inputs = RCC_NEW_ARRAY(&model->ctx->arena, struct input, model->proto->n_input);
    bool has_pair = false;
    for (size_t i = 0; i < model->proto->n_input; i++) {
        struct input *input = &past->inputs[i];
        *input = classify(model, i);
        has_pair |= input->role == GROWS || input->role == REPLACED;
        past->branch = input->role == BRANCH ? input : past->branch;
        if (!strcmp(input->name, POSITION))
            rcc_error(model->ctx, model->file,
                      "--state adds an input '" POSITION "', and the model has one already");
    }
    if (!has_pair) {
        rcc_error(model->ctx, model->file, "--state finds no past input with a present output");
        rcc_hint(model->ctx, "it pairs names such as past_key_values.0.key and present.0.key; export the "
                             "decoder with its cache");
    }
    past->tokens = count_tokens(model);
    add_past_dim(model);
}

static struct input *input_named(const struct rcc_onnx_model *model, const char *name)
{
    for (size_t i = 0; model->past && i < model->proto->n_input; i++)
        if (!strcmp(model->past->inputs[i].name, name))
            return &model->past->inputs[i];
    return NULL;
}

/* A merged decoder computes those keys itself, in the branch without a past. */
static bool is_computed(const struct rcc_onnx_model *model, const struct input *input)
{
    return input->role == CROSS && model->past->branch && input->present < model->proto->n_output;
}

void rcc_onnx_size_past_input(struct rcc_onnx_model *model, const char *name, struct rcc_sizes *sizes)
{
    const struct input *input = input_named(model, name);
    if (input && input->role == GROWS)
        sizes->of[input->axis] = model->past->past;
    else if (input && input->role == MASK)
        sizes->of[1] = rcc_length_add(model->graph, model->past->past, model->past->tokens);
    for (int axis = 0; input && is_computed(model, input) && axis < sizes->rank; axis++)
        sizes->of[axis] = rcc_fixed(0);
}

static struct rcc_node *constant_of(struct rcc_onnx_model *model, const char *name, enum rcc_dtype dtype,
                                    struct rcc_shape shape, double value)
{
    int64_t count = rcc_shape_elements(&shape);
    struct rcc_tensor tensor = {dtype, shape,
                                rcc_alloc(&model->ctx->arena, (size_t)count + 1, sizeof(int64_t))};
    for (int64_t i = 0; i < count; i++)
        rcc_store_real(dtype, tensor.data, i, value);
    return rcc_onnx_constant_node(model, name, model->file,
                                  rcc_constant_of_tensor(&model->ctx->arena, &tensor));
}

struct rcc_node *rcc_onnx_past_input(struct rcc_onnx_model *model, const char *name, enum rcc_dtype dtype,
                                     const struct rcc_sizes *sizes)
{
    struct input *input = input_named(model, name);
    if (!input || input->role == ORDINARY || (input->role == CROSS && !is_computed(model, input)))
        return NULL;
    struct rcc_shape shape = rcc_compiled_shape(sizes);
    if (input->role == MASK) {
        struct rcc_node *one = constant_of(model, rcc_format(&model->ctx->arena, "%s.one", name), dtype,
                                           (struct rcc_shape){0}, 1);
        return rcc_add_expand(&(struct rcc_builder){model->ctx, model->graph, name, model->file}, one, sizes);
    }
    if (input->role == BRANCH)
        return constant_of(model, name, dtype, (struct rcc_shape){1, {1}}, 0);
    for (int axis = 0; axis < shape.rank; axis++)
        if (input->role != GROWS || axis != input->axis)
            rcc_make_exact(model->graph, rcc_length_dims(sizes->of[axis]), "the state '%s' has it", name);
    if (rcc_onnx_is_empty(&shape))
        return input->node = constant_of(model, name, dtype, shape, 0);
    input->node = rcc_graph_add_state(model->ctx, model->graph, name, model->file, dtype, &shape);
    return input->role == GROWS ? rcc_give_sizes(model->graph, input->node, sizes) : input->node;
}

static void forget_results(struct rcc_onnx_model *model)
{
    for (size_t i = 0; i < model->proto->n_node; i++)
        for (size_t j = 0; j < model->proto->node[i]->n_output; j++) {
            struct rcc_onnx_value *value = rcc_onnx_value(model, model->proto->node[i]->output[j]);
            *value = (struct rcc_onnx_value){.name = value->name, .declared = value->declared};
        }
}

/* Gives the branch with a past the keys and values that the other makes of the encoder's result. */
static void take_cache_branch(struct rcc_onnx_model *model)
{
    const struct input *inputs = model->past->inputs, *end = inputs + model->proto->n_input;
    bool *wanted = RCC_NEW_ARRAY(&model->ctx->arena, bool, model->proto->n_output);
    for (const struct input *input = inputs; input < end; input++)
        if (is_computed(model, input))
            wanted[input->present] = true;
    rcc_onnx_import_nodes(model, wanted);
    for (const struct input *input = inputs; input < end; input++)
        if (is_computed(model, input))
            rcc_onnx_assign(rcc_onnx_value(model, input->name),
                            rcc_onnx_value(model, model->proto->output[input->present]->name));
    forget_results(model);
    struct rcc_onnx_value *branch = rcc_onnx_value(model, model->past->branch->name);
    if (branch->node)
        branch->node = constant_of(model, rcc_format(&model->ctx->arena, "%s.taken", branch->name),
                                   branch->node->dtype, branch->node->shape, 1);
}

/* Once, though the model is read for each entry point. */
static void warn_of_weights(const struct rcc_onnx_model *model, const char *name)
{
    struct rcc_ctx *ctx = model->ctx;
    const char *message = rcc_format(
        &ctx->arena, "--state leaves out the outputs that are attention's weights, such as '%s'", name);
    for (size_t i = 0; i < ctx->diagnostics.count; i++)
        if (!strcmp(ctx->diagnostics.items[i].message, message))
            return;
    rcc_warning(ctx, model->file, "%s", message);
}

void rcc_onnx_import_decoder(struct rcc_onnx_model *model)
{
    if (model->past->branch && model->past->past.size)
        take_cache_branch(model);
    bool *wanted = RCC_NEW_ARRAY(&model->ctx->arena, bool, model->proto->n_output + 1);
    /* To give those, attention could not read the state where it lies. */
    const char *weights = NULL;
    for (size_t i = 0; i < model->proto->n_output; i++) {
        const char *name = rcc_onnx_text(model->proto->output[i]->name);
        wanted[i] = !strcasestr(name, "attentions");
        weights = weights || wanted[i] ? weights : name;
    }
    if (weights)
        warn_of_weights(model, weights);
    for (size_t i = 0; i < model->proto->n_input; i++)
        if (model->past->inputs[i].role == CROSS)
            wanted[model->past->inputs[i].present] = false;
    rcc_onnx_import_nodes(model, wanted);
    /* A branch's output of the same name has it marked again. */
    for (size_t i = 0; i < model->proto->n_output; i++)
        rcc_onnx_value(model, model->proto->output[i]->name)->wanted = wanted[i];
}

/* Removes it from the outputs. */
static struct rcc_node *take_output(struct rcc_graph *graph, const char *name)
{
    struct rcc_node *node = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (strcmp(graph->outputs.items[i].name, name) != 0)
            graph->outputs.items[kept++] = graph->outputs.items[i];
        else
            node = graph->outputs.items[i].node;
    }
    graph->outputs.count = kept;
    return node;
}

static size_t count_readers(const struct rcc_graph *graph, const struct rcc_node *node)
{
    size_t count = 0;
    for (size_t id = 0; id < graph->nodes.count; id++)
        for (int i = 0; i < graph->nodes.items[id]->input_count; i++)
            count += graph->nodes.items[id]->inputs[i] == node;
    for (size_t i = 0; i < graph->outputs.count; i++)
        count += graph->outputs.items[i].node == node;
    return count;
}

static struct rcc_node *add_update(struct rcc_onnx_model *model, const struct input *input,
                                   struct rcc_node *state, struct rcc_node *values, struct rcc_node *position,
                                   int64_t length)
{
    return rcc_graph_add(model->ctx, model->graph, RCC_OP_UPDATE,
                         rcc_format(&model->ctx->arena, "%s.update", input->name), model->file,
                         (struct rcc_node *[]){state, values, position}, 3,
                         &(struct rcc_attrs){.axis = input->axis, .end = length});
}

static bool keep_growing(struct rcc_onnx_model *model, const struct input *input, struct rcc_node *present,
                         struct rcc_node *position)
{
    struct rcc_ctx *ctx = model->ctx;
    struct rcc_node *past = input->node;
    struct rcc_shape whole = past->shape;
    whole.dims[input->axis] = model->bindings->state_capacity;
    if (past->op != RCC_OP_STATE)
        return add_update(
            model, input,
            rcc_graph_add_state(ctx, model->graph, input->name, model->file, past->dtype, &whole), present,
            position, present->shape.dims[input->axis]);
    if (present->op != RCC_OP_CONCAT || present->input_count != 2 || present->inputs[0] != past ||
        present->attrs.axis != input->axis || count_readers(model->graph, past) != 1) {
        rcc_error(ctx, present->loc,
                  "'%s' cannot be state: that needs '%s' to be it with new entries after it, and nothing "
                  "else to read it",
                  input->name, model->proto->output[input->present]->name);
        return rcc_hint(ctx, "leave --state out, and pass each present as the next past");
    }
    past->shape = whole;
    past->axes = NULL;
    struct rcc_node *update =
        add_update(model, input, past, present->inputs[1], position, present->shape.dims[input->axis]);
    if (!update)
        return false;
    /* The concat becomes the update and keeps its length, so its users need no change. */
    model->graph->nodes.count--;
    present->op = update->op;
    present->inputs = update->inputs;
    present->input_count = update->input_count;
    present->attrs = update->attrs;
    return true;
}

static bool is_present(const struct rcc_onnx_model *model, const char *name)
{
    for (size_t i = 0; i < model->proto->n_input; i++)
        if (model->past->inputs[i].role == GROWS && is_present_of(model->past->inputs[i].name, name))
            return true;
    return false;
}

/* The runtime works out conditions and shapes only for the largest position. */
static bool holds_at_every_position(struct rcc_onnx_model *model)
{
    const struct rcc_lengths *lengths = model->graph->lengths;
    uint64_t dim = rcc_length_dims(model->past->past);
    const char *reason = dim ? model->graph->dims.items[__builtin_ctzll(dim)].why_least : NULL;
    for (size_t i = 0; dim && i < lengths->conditions.count; i++)
        if (lengths->conditions.items[i].formula->dims & dim &&
            lengths->conditions.items[i].formula->least < 0)
            reason = lengths->conditions.items[i].reason;
    for (size_t i = 0; i < model->graph->outputs.count; i++) {
        const struct rcc_graph_output *output = &model->graph->outputs.items[i];
        for (int axis = 0; !is_present(model, output->name) && axis < output->node->shape.rank; axis++)
            if (rcc_axis_dims(output->node, axis) & dim)
                reason =
                    rcc_format(&model->ctx->arena, "the shape of the output '%s' follows it", output->name);
    }
    if (reason)
        rcc_make_exact(model->graph, dim, "%s", reason);
    return !reason;
}

bool rcc_onnx_keep_past(struct rcc_onnx_model *model)
{
    struct rcc_graph *graph = model->graph;
    struct rcc_node *position =
        rcc_graph_add_input(model->ctx, graph, POSITION, model->file, RCC_I32, &(struct rcc_shape){0});
    if (graph->lengths && (graph->lengths->is_stale || !holds_at_every_position(model)))
        return true; /* it will be read again */
    for (const struct input *input = model->past->inputs; input < model->past->inputs + model->proto->n_input;
         input++) {
        if (input->role != GROWS && input->role != REPLACED)
            continue;
        struct rcc_node *present =
            take_output(graph, rcc_onnx_text(model->proto->output[input->present]->name));
        if (!present)
            return rcc_error(model->ctx, model->file, "'%s' shares its present with another past",
                             input->name);
        bool is_kept =
            input->role == GROWS
                ? keep_growing(model, input, present, position)
                : add_update(model, input, input->node, present,
                             constant_of(model, rcc_format(&model->ctx->arena, "%s.start", input->name),
                                         RCC_I32, (struct rcc_shape){0}, 0),
                             input->node->shape.dims[0]) != NULL;
        if (!is_kept)
            return false;
    }
    return true;
}
