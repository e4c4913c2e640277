#include "compiler/buckets/sizes.h"

#include <string.h>

#include "ir/base/numbers.h"
#include "ir/graph/axes.h"

struct recorder {
    struct rcc_arena *arena;
    struct rcc_bundle *bundle;
    const struct rcc_graph *graph;
    const struct rcc_entry_record *entry;
};

static void add_length(const struct recorder *r, struct rcc_length length, struct rcc_length_record record,
                       const char *text)
{
    struct rcc_length_step number = {RCC_LENGTH_NUMBER, (int32_t)rcc_min(length.size, INT32_MAX)};
    const struct rcc_length_step *steps = length.formula ? length.formula->steps : &number;
    record.steps = (struct rcc_span){(uint32_t)r->bundle->length_steps.count,
                                     length.formula ? (uint32_t)length.formula->step_count : 1};
    record.text = rcc_bundle_add_name(r->arena, r->bundle, text ? text : rcc_length_text(r->arena, length));
    for (uint32_t i = 0; i < record.steps.count; i++)
        RCC_PUSH(r->arena, &r->bundle->length_steps, steps[i]);
    RCC_PUSH(r->arena, &r->bundle->lengths, record);
}

/* The input, and the axis of it, whose size is the dimension. */
static bool find_in_inputs(const struct rcc_graph *graph, size_t dim, size_t *out_input, int *out_axis)
{
    if (!graph->lengths || dim >= RCC_MAX_VARYING_DIMS)
        return false;
    for (*out_input = 0; *out_input < graph->inputs.count; ++*out_input) {
        const struct rcc_node *input = graph->inputs.items[*out_input];
        for (*out_axis = 0; *out_axis < input->shape.rank; ++*out_axis)
            if (rcc_has_filler(input, *out_axis) &&
                rcc_length_equal(rcc_length_of(graph, input, *out_axis), rcc_length_of_dim(graph, dim)))
                return true;
    }
    return false;
}

static void add_dimension(const struct recorder *r, size_t index)
{
    const struct rcc_dim *dim = &r->graph->dims.items[index];
    size_t input;
    int axis;
    struct rcc_dimension_record record = {.least = dim->value, .most = dim->value};
    record.name = rcc_bundle_add_name(r->arena, r->bundle, dim->name);
    const char *refusal = dim->exact ? dim->exact : dim->why_least;
    if (refusal && strcmp(refusal, RCC_NOT_AN_INPUT_SIZE) != 0)
        record.refusal = rcc_bundle_add_name(r->arena, r->bundle, refusal);
    if (find_in_inputs(r->graph, index, &input, &axis)) {
        record.least = dim->least;
        record.tensor = r->entry->inputs.first + (uint32_t)input;
        record.axis = (uint32_t)axis;
    }
    RCC_PUSH(r->arena, &r->bundle->dimensions, record);
}

static void add_axes(const struct recorder *r, const struct rcc_node *node, size_t tensor)
{
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (rcc_has_filler(node, axis))
            add_length(r, rcc_length_of(r->graph, node, axis),
                       (struct rcc_length_record){
                           .use = RCC_USE_AXIS, .tensor = (uint32_t)tensor, .index = (uint32_t)axis},
                       NULL);
}

static uint32_t output_tensor(const struct recorder *r, const char *name)
{
    uint32_t i = 0;
    while (strcmp(r->graph->outputs.items[i].name, name) != 0)
        i++;
    return r->entry->outputs.first + i;
}

static void add_counted_axis(const struct recorder *r, const struct rcc_counted_axis *counted)
{
    struct rcc_length_record record = {
        .use = RCC_USE_SIZE, .tensor = output_tensor(r, counted->output), .index = (uint32_t)counted->axis};
    add_length(r, rcc_fixed(output_tensor(r, counted->size)), record, counted->size);
}

static void add_position(const struct recorder *r, size_t input)
{
    const struct rcc_graph *graph = r->graph;
    struct rcc_length largest = {0};
    bool is_position = false;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *update = graph->nodes.items[id];
        const struct rcc_node *position = update->op == RCC_OP_UPDATE ? update->inputs[2] : update;
        while (position->op == RCC_OP_RESHAPE)
            position = position->inputs[0];
        if (update->op != RCC_OP_UPDATE || position != graph->inputs.items[input])
            continue;
        struct rcc_length own = rcc_length_sub(graph, rcc_fixed(update->attrs.end),
                                               rcc_length_of(graph, update->inputs[1], update->attrs.axis));
        largest = is_position ? rcc_length_min(graph, largest, own) : own;
        is_position = true;
    }
    /* An exported decoder was read for no more past than this, which may be none. */
    bool counts_past = graph->bindings && graph->bindings->state_capacity && input == graph->inputs.count - 1;
    for (size_t i = 0; counts_past && i < graph->dims.count; i++)
        if (!strcmp(graph->dims.items[i].name, RCC_STATE_DIM)) {
            struct rcc_length past = rcc_fixed(graph->dims.items[i].value);
            largest = is_position ? rcc_length_min(graph, largest, past) : past;
            is_position = true;
        }
    if (is_position)
        add_length(r, largest,
                   (struct rcc_length_record){.use = RCC_USE_POSITION,
                                              .tensor = r->entry->inputs.first + (uint32_t)input},
                   "");
}

void rcc_record_sizes(struct rcc_arena *arena, struct rcc_bundle *bundle, const struct rcc_graph *graph,
                      const struct rcc_program *program)
{
    struct recorder r = {arena, bundle, graph, &bundle->entries.items[bundle->sizings.count]};
    struct rcc_span inputs = r.entry->inputs;
    struct rcc_sizing_record sizing = {{(uint32_t)bundle->dimensions.count,
                                        (uint32_t)rcc_min((int64_t)graph->dims.count, RCC_MAX_DIMENSIONS)},
                                       {(uint32_t)bundle->lengths.count, 0}};
    for (size_t i = 0; i < sizing.dimensions.count; i++)
        add_dimension(&r, i);
    for (size_t i = 0; graph->lengths && i < graph->lengths->conditions.count; i++) {
        const struct rcc_condition *condition = &graph->lengths->conditions.items[i];
        add_length(&r, (struct rcc_length){0, condition->formula},
                   (struct rcc_length_record){.use = RCC_USE_CONDITION}, condition->reason);
    }
    for (size_t i = 0; i < graph->inputs.count; i++) {
        add_axes(&r, graph->inputs.items[i], inputs.first + i);
        add_position(&r, i);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        add_axes(&r, graph->outputs.items[i].node, r.entry->outputs.first + i);
    for (size_t i = 0; i < graph->counted_axes.count; i++)
        add_counted_axis(&r, &graph->counted_axes.items[i]);
    for (uint32_t i = 0; i < program->lengths.count; i++)
        add_length(&r, program->lengths.items[i],
                   (struct rcc_length_record){
                       .use = RCC_USE_VALUE, .tensor = inputs.first + inputs.count, .index = i},
                   "");
    for (uint32_t i = 0; i < program->steady_length_count; i++)
        add_length(&r, program->lengths.items[i],
                   (struct rcc_length_record){
                       .use = RCC_USE_STEADY_VALUE, .tensor = inputs.first + inputs.count + 1, .index = i},
                   "");
    sizing.lengths.count = (uint32_t)bundle->lengths.count - sizing.lengths.first;
    RCC_PUSH(arena, &bundle->sizings, sizing);
}
