/* Lowers state: tensors that an instance keeps from one run to the next. Only the host writes them. */
#include <math.h>
#include <string.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/placement.h"
#include "ir/base/numbers.h"

enum { TOP_BINADE = 14 };
#define LEAST_BOUND 0x1p-60

/* A cache that attention reads is kept as the weight port takes it, so a run packs only its new entries. */
enum use { PLAIN, KEYS, VALUES };

struct state {
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    enum use use;
    bool is_read_otherwise; /* than as attention's keys or values, in some entry point */
};

/* Exporters merge the axes of batches and heads. */
static const struct rcc_node *before_reshapes(const struct rcc_node *node)
{
    while (node->op == RCC_OP_RESHAPE &&
           rcc_last_dim(&node->shape, 1) == rcc_last_dim(&node->inputs[0]->shape, 1) &&
           rcc_last_dim(&node->shape, 2) == rcc_last_dim(&node->inputs[0]->shape, 2))
        node = node->inputs[0];
    return node;
}

static enum use use_by(const struct rcc_node *reader, int operand)
{
    const struct rcc_node *update = before_reshapes(reader->inputs[operand]);
    bool is_cache = reader->op == RCC_OP_ATTENTION && (operand == 1 || operand == 2) &&
                    update->op == RCC_OP_UPDATE && update->attrs.axis == update->shape.rank - 2 &&
                    (update->dtype == RCC_F16 || update->dtype == RCC_F32);
    return !is_cache ? PLAIN : operand == 1 ? KEYS : VALUES;
}

static struct state *known_state(struct rcc_lowering *l, const struct rcc_node *node)
{
    struct state *state = rcc_map_get(&l->states, node->name, strlen(node->name));
    if (!state) {
        state = rcc_copy(&l->ctx->arena, &(struct state){node->dtype, node->shape, PLAIN, false}, 1,
                         sizeof *state);
        rcc_map_put(&l->ctx->arena, &l->states, node->name, strlen(node->name), state);
    }
    return state;
}

static void note_reader(struct rcc_lowering *l, const struct rcc_node *value, enum use use)
{
    value = before_reshapes(value);
    if (value->op != RCC_OP_STATE && value->op != RCC_OP_UPDATE)
        return;
    struct state *state = known_state(l, value->op == RCC_OP_STATE ? value : value->inputs[0]);
    state->use = state->use == PLAIN ? use : state->use;
    state->is_read_otherwise |= use == PLAIN;
}

void rcc_note_caches(struct rcc_lowering *l, const struct rcc_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        for (int operand = node->op == RCC_OP_UPDATE;
             before_reshapes(node) == node && operand < node->input_count; operand++)
            note_reader(l, node->inputs[operand], use_by(node, operand));
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        note_reader(l, graph->outputs.items[i].node, PLAIN);
}

/* An f32 cache is held in fp16, as its products would round it anyway, if its values have a bound. The scale
 * puts that bound at the top of fp16, which leaves the most room for small values. Every entry point finds
 * the same bound. */
static bool fits_as_fp16(const struct rcc_lowering *l, const struct rcc_node *node, int *out_exponent)
{
    double bound = rcc_largest_magnitude(&l->intervals[node->id]);
    if (!isfinite(bound) || bound < LEAST_BOUND)
        return false;
    *out_exponent = ilogb(bound) - TOP_BINADE;
    return true;
}

static struct rcc_view whole_state(struct rcc_lowering *l, const struct rcc_node *node)
{
    const struct state *state = known_state(l, node);
    int exponent = 0;
    bool is_packed = state->use != PLAIN && (node->dtype == RCC_F16 ||
                                             (!state->is_read_otherwise && fits_as_fp16(l, node, &exponent)));
    enum use use = is_packed ? state->use : PLAIN;
    const struct rcc_shape *shape = &node->shape;
    struct rcc_view view = {0};
    if (use == PLAIN) {
        view = rcc_new_dense(l, node->dtype, shape);
    } else {
        int64_t entries = rcc_last_dim(shape, 2), width = rcc_last_dim(shape, 1);
        struct rcc_shape stored = use == KEYS ? *shape : rcc_with_matrix(shape, width, entries);
        struct rcc_storage *storage = rcc_new_storage(l, RCC_PACKED, RCC_F16, rcc_batch_count(shape),
                                                      rcc_last_dim(&stored, 2), rcc_last_dim(&stored, 1));
        storage->tile_rows = rcc_filter_group(RCC_F16);
        storage->stored_rows = rcc_result_cols(RCC_F16, storage->rows);
        view = rcc_matrices_view(storage, &stored);
        if (use == VALUES)
            view = rcc_view_swap(&view, shape->rank - 2, shape->rank - 1);
    }
    view.held.exponent = exponent;
    view.storage->name = node->name;
    view.storage->home = RCC_HOME_STATE;
    return view;
}

/* Any reader but the update gets a copy of the value that the run began with. */
struct rcc_view rcc_lower_state(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    const struct state *state = known_state(l, node);
    if (state->dtype != node->dtype || !rcc_shape_equal(&state->shape, &node->shape)) {
        rcc_error(l->ctx, node->loc, "state '%s' is %s in one entry point and %s in another", node->name,
                  rcc_type_text(state->dtype, &state->shape).text,
                  rcc_type_text(node->dtype, &node->shape).text);
        rcc_hint(l->ctx, "entry points share their state; give it one capacity, and vary update's length=");
        return (struct rcc_view){0};
    }
    struct rcc_view before = whole_state(l, node);
    if (l->placements[node->id].user_count == l->placements[node->id].update_count)
        return before;
    struct rcc_view copy = rcc_new_dense(l, node->dtype, &node->shape);
    rcc_host_copy(l, &before, &copy);
    l->program->kernels.items[l->program->kernels.count - 1]->host.keeps_its_stage = true;
    return copy;
}

/* Turns a write of all the values at `*index` into one in which each entry of filler writes the last real one
 * again. Returns the value to write. */
static int load_real_entries(struct rcc_host_builder *b, const struct rcc_view *values,
                             struct rcc_host_access *to, int *index)
{
    const struct rcc_node *node = b->l->node;
    int axis = node->attrs.axis;
    struct rcc_host_access from = {*values, false, values->step[axis], values->shape.dims[axis]};
    from.view.step[axis] = to->view.step[axis] = (struct rcc_position){0};
    to->index_count = node->shape.dims[axis];

    struct rcc_view count = rcc_lower_length(b->l);
    int last = rcc_host_binary(b, RCC_HOST_SUB, rcc_host_load(b, &count), rcc_host_number(b, 1));
    int entry = rcc_host_emit(
        b, (struct rcc_instruction){.opcode = RCC_HOST_POSITION,
                                    .integer = b->host->shape.rank - values->shape.rank + axis});
    entry = rcc_host_binary(b, RCC_HOST_MIN, entry, last);
    *index = rcc_host_binary(b, RCC_HOST_ADD, *index, entry);
    b->dtype = rcc_dtypes[node->dtype].is_float ? RCC_F32 : node->dtype;
    return rcc_host_load_at(b, &from, entry);
}

struct rcc_view rcc_lower_update(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node, *state = node->inputs[0];
    int axis = node->attrs.axis;
    struct rcc_view values = rcc_operand_value(l, 1), position = rcc_operand_value(l, 2);
    struct rcc_view after = whole_state(l, state);
    int64_t count = values.shape.dims[axis], length = node->shape.dims[axis];
    struct rcc_host_access place = {rcc_view_slice(&after, axis, 0, count, 1), true, after.step[axis],
                                    length - count + 1};
    position = rcc_reshaped(l, &position, &(struct rcc_shape){0});

    bool has_filler = node->length.formula && count > 1;
    struct rcc_host_builder b = rcc_host_begin(
        l, &values.shape, has_filler ? RCC_I64 : position.storage->dtype, "the NPU has no indexed write");
    int index = rcc_host_load(&b, &position), value;
    if (has_filler) {
        value = load_real_entries(&b, &values, &place, &index);
    } else {
        b.dtype = rcc_dtypes[node->dtype].is_float ? RCC_F32 : node->dtype;
        value = rcc_host_load(&b, &values);
    }
    if (after.held.exponent)
        value = rcc_host_binary(&b, RCC_HOST_MUL, value, rcc_host_number(&b, ldexp(1, -after.held.exponent)));
    place.view.held.exponent = 0;
    rcc_host_store_at(&b, value, &place, index);
    return rcc_view_slice(&after, axis, 0, length, 1);
}
