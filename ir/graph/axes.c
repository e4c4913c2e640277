#include "ir/base/numbers.h"
#include "ir/graph/axes_rules.h"

uint64_t rcc_axis_dims(const struct rcc_node *node, int axis)
{
    uint64_t dims = 0;
    for (int i = 0; node->axes && i < node->axes[axis].count; i++)
        dims |= rcc_length_dims(node->axes[axis].factors[i]);
    return dims;
}

uint64_t rcc_node_dims(const struct rcc_node *node)
{
    uint64_t dims = rcc_length_dims(node->length);
    for (int axis = 0; axis < node->shape.rank; axis++)
        dims |= rcc_axis_dims(node, axis);
    return dims;
}

struct rcc_axis_form rcc_axis_of_length(struct rcc_length length)
{
    return (struct rcc_axis_form){length.formula != NULL, {length}};
}

struct rcc_length rcc_axis_length(const struct rcc_graph *graph, const struct rcc_axis_form *axis,
                                  int64_t size)
{
    struct rcc_length length = axis->count ? axis->factors[0] : rcc_fixed(size);
    for (int i = 1; i < axis->count; i++)
        length = rcc_length_mul(graph, length, axis->factors[i]);
    return length;
}

struct rcc_length rcc_length_of(const struct rcc_graph *graph, const struct rcc_node *node, int axis)
{
    struct rcc_axis_form own = rcc_axis_of(node, axis);
    return rcc_axis_length(graph, &own, node->shape.dims[axis]);
}

struct rcc_sizes rcc_sizes_of(const struct rcc_graph *graph, const struct rcc_node *node)
{
    struct rcc_sizes sizes = {.rank = node->shape.rank};
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.of[axis] = rcc_length_of(graph, node, axis);
    return sizes;
}

struct rcc_sizes rcc_fixed_sizes(const struct rcc_shape *shape)
{
    struct rcc_sizes sizes = {.rank = shape->rank};
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.of[axis] = rcc_fixed(shape->dims[axis]);
    return sizes;
}

struct rcc_shape rcc_compiled_shape(const struct rcc_sizes *sizes)
{
    struct rcc_shape shape = {.rank = sizes->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = sizes->of[axis].size;
    return shape;
}

void rcc_set_axes(const struct rcc_graph *graph, struct rcc_node *node, const struct rcc_axis_form *axes)
{
    node->axes = NULL;
    for (int axis = 0; axis < node->shape.rank && !node->axes; axis++)
        if (axes[axis].count)
            node->axes = rcc_copy(graph->lengths->arena, axes, (size_t)node->shape.rank, sizeof *axes);
}

struct rcc_node *rcc_give_sizes(const struct rcc_graph *graph, struct rcc_node *node,
                                const struct rcc_sizes *sizes)
{
    if (!node)
        return NULL;
    struct rcc_axis_form axes[RCC_MAX_RANK] = {0};
    for (int axis = 0; axis < sizes->rank; axis++) {
        axes[axis] = rcc_axis_of_length(sizes->of[axis]);
        if (axes[axis].count)
            rcc_require_room(graph, sizes->of[axis], rcc_format(graph->lengths->arena, "'%s'", node->name));
    }
    rcc_set_axes(graph, node, axes);
    return node;
}

/* A whole tensor as one axis. */
struct factors {
    int count;
    struct rcc_length items[RCC_MAX_RANK * RCC_MAX_FACTORS];
};

static void append_factor(const struct rcc_graph *graph, struct factors *all, struct rcc_length factor)
{
    if (all->count && !factor.formula)
        all->items[all->count - 1] = rcc_length_mul(graph, all->items[all->count - 1], factor);
    else if (factor.size > 1)
        all->items[all->count++] = factor;
}

/* Takes the last `size` places off. */
static bool take_axis(const struct rcc_graph *graph, struct factors *all, int64_t size, bool rounds,
                      struct rcc_axis_form *out_axis)
{
    struct rcc_length taken[RCC_MAX_FACTORS];
    int count = 0;
    for (; size > 1; size /= taken[count++].size) {
        struct rcc_length *last = &all->items[all->count - 1];
        if (count == RCC_MAX_FACTORS || (size % last->size && last->size % size))
            return false;
        if (size % last->size == 0) {
            taken[count] = *last;
            all->count--;
            continue;
        }
        taken[count] = rcc_fixed(size);
        struct rcc_length rest = rcc_length_div(graph, *last, taken[count]);
        if (!rounds && !rcc_length_equal(rcc_length_mul(graph, rest, taken[count]), *last))
            return false;
        *last = rest;
    }
    struct factors own = {.count = 0};
    while (count)
        append_factor(graph, &own, taken[--count]);
    *out_axis =
        (struct rcc_axis_form){.count = own.count > 1 || (own.count && own.items[0].formula) ? own.count : 0};
    for (int i = 0; i < out_axis->count; i++)
        out_axis->factors[i] = own.items[i];
    return true;
}

bool rcc_reshape_axes(const struct rcc_graph *graph, const struct rcc_node *x, const struct rcc_shape *shape,
                      bool rounds, struct rcc_axis_form *out_axes)
{
    struct factors all = {.count = 0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        struct rcc_axis_form own = rcc_axis_of(x, axis);
        if (!own.count)
            append_factor(graph, &all, rcc_fixed(x->shape.dims[axis]));
        for (int i = 0; i < own.count; i++) {
            /* Nothing tells which axis of size 1 a length of 0 or 1 goes to. */
            if (own.factors[i].size == 1 && !rcc_length_at_most(graph, rcc_fixed(1), own.factors[i]))
                return false;
            append_factor(graph, &all, own.factors[i]);
        }
    }
    for (int axis = shape->rank; axis-- > 0;)
        if (!take_axis(graph, &all, shape->dims[axis], rounds, &out_axes[axis]))
            return false;
    return true;
}

bool rcc_reads_length(const struct rcc_node *node)
{
    bool passes_on = node->dtype == RCC_BOOL || node->op == RCC_OP_RESHAPE || node->op == RCC_OP_CAST;
    for (int i = 0; passes_on && i < node->input_count; i++)
        if (node->inputs[i]->dtype != RCC_F32 && rcc_reads_length(node->inputs[i]))
            return true;
    return node->op == RCC_OP_LENGTH;
}
