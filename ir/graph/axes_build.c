/* Nodes whose operands are lengths, and the index arithmetic that finds real places among filler. */
#include <string.h>

#include "ir/base/numbers.h"
#include "ir/graph/axes_rules.h"

/* For a node on the way to the result. */
static struct rcc_builder inner(const struct rcc_builder *b)
{
    struct rcc_builder part = *b;
    part.name = rcc_format(&b->ctx->arena, "%s (step %zu)", b->name, b->graph->nodes.count);
    return part;
}

static const char *who(const struct rcc_builder *b, enum rcc_op op)
{
    return rcc_format(&b->ctx->arena, "%s '%s'", rcc_ops[op].name, b->name);
}

static struct rcc_node *add(const struct rcc_builder *b, enum rcc_op op, struct rcc_node *const *inputs,
                            int count, const struct rcc_attrs *attrs)
{
    return rcc_graph_add(b->ctx, b->graph, op, inner(b).name, b->loc, inputs, count, attrs);
}

static struct rcc_node *binary(const struct rcc_builder *b, enum rcc_op op, struct rcc_node *x,
                               struct rcc_node *y)
{
    return add(b, op, (struct rcc_node *[]){x, y}, 2, NULL);
}

static struct rcc_node *choose(const struct rcc_builder *b, struct rcc_node *condition, struct rcc_node *x,
                               struct rcc_node *y)
{
    return add(b, RCC_OP_WHERE, (struct rcc_node *[]){condition, x, y}, 3, NULL);
}

static struct rcc_node *number(const struct rcc_builder *b, struct rcc_length length)
{
    struct rcc_builder part = inner(b);
    return rcc_add_length(&part, length);
}

static struct rcc_node *with(const struct rcc_builder *b, enum rcc_op op, struct rcc_node *x,
                             struct rcc_length length)
{
    return binary(b, op, x, number(b, length));
}

static struct rcc_node *range(const struct rcc_builder *b, struct rcc_length start, struct rcc_length count,
                              int64_t step)
{
    struct rcc_builder part = inner(b);
    return rcc_add_range(&part, start, count, step);
}

struct rcc_node *rcc_add_range(const struct rcc_builder *b, struct rcc_length start, struct rcc_length count,
                               int64_t step)
{
    enum { LONGEST = 1 << 24 };
    if (count.size > LONGEST) {
        rcc_error(b->ctx, b->loc, "'%s' needs more than 2^24 indices, which is the limit", b->name);
        return NULL;
    }
    int64_t *items = RCC_NEW_ARRAY(&b->ctx->arena, int64_t, count.size);
    for (int64_t i = 0; i < count.size; i++)
        items[i] = (start.formula ? 0 : start.size) + i * step;
    struct rcc_tensor tensor = {RCC_I64, {1, {count.size}}, items};
    struct rcc_node *steps = rcc_graph_add_constant(b->ctx, b->graph, start.formula ? inner(b).name : b->name,
                                                    b->loc, rcc_constant_of_tensor(&b->ctx->arena, &tensor));
    if (b->graph->lengths)
        rcc_give_sizes(b->graph, steps, &(struct rcc_sizes){1, {count}});
    if (!start.formula)
        return steps;
    return rcc_graph_add(b->ctx, b->graph, RCC_OP_ADD, b->name, b->loc,
                         (struct rcc_node *[]){steps, number(b, start)}, 2, NULL);
}

/* From counting real places to counting all. */
static struct rcc_node *spread(const struct rcc_builder *b, const struct rcc_axis_form *axis,
                               struct rcc_node *indices)
{
    struct rcc_node *places = indices;
    struct rcc_length real = rcc_fixed(1);
    int64_t stride = 1;
    for (int i = axis->count - 1; i > 0; i--) {
        struct rcc_length factor = axis->factors[i];
        real = rcc_length_mul(b->graph, real, factor);
        struct rcc_node *rows = with(b, RCC_OP_DIV, indices, rcc_length_max(b->graph, real, rcc_fixed(1)));
        struct rcc_length gap = rcc_length_sub(b->graph, rcc_fixed(factor.size), factor);
        places = binary(b, RCC_OP_ADD, places,
                        with(b, RCC_OP_MUL, rows, rcc_length_mul(b->graph, gap, rcc_fixed(stride))));
        stride *= factor.size;
    }
    return places;
}

/* `indices` count the real places, and those that are real lie among them. */
static struct rcc_node *pick(const struct rcc_builder *b, struct rcc_node *x, int axis,
                             struct rcc_node *indices)
{
    if (!x)
        return NULL;
    struct rcc_axis_form along = rcc_axis_of(x, axis), axes[2 * RCC_MAX_RANK] = {0};
    if (!(indices = spread(b, &along, indices)))
        return NULL;
    for (int i = 0, rank = 0; i < x->shape.rank; i++)
        for (int j = 0; j < (i == axis ? indices->shape.rank : 1); j++)
            axes[rank++] = i == axis ? rcc_axis_of(indices, j) : rcc_axis_of(x, i);
    return rcc_add_with_axes(b, RCC_OP_GATHER, (struct rcc_node *[]){x, indices}, 2,
                             &(struct rcc_attrs){.axis = axis}, axes);
}

struct rcc_node *rcc_move_filler_last(const struct rcc_builder *b, struct rcc_node *x, int axis)
{
    if (!x || rcc_axis_of(x, axis).count < 2)
        return x;
    struct rcc_node *indices = range(b, rcc_fixed(0), rcc_length_of(b->graph, x, axis), 1);
    struct rcc_builder part = *b;
    part.name = rcc_format(&b->ctx->arena, "%s (closed up, step %zu)", x->name, b->graph->nodes.count);
    return pick(&part, x, axis, indices);
}

struct rcc_node *rcc_repeat_last(const struct rcc_builder *b, struct rcc_node *x, int axis)
{
    struct rcc_length length = rcc_length_of(b->graph, x, axis);
    struct rcc_node *indices = with(b, RCC_OP_MIN, range(b, rcc_fixed(0), rcc_fixed(length.size), 1),
                                    rcc_length_sub(b->graph, length, rcc_fixed(1)));
    struct rcc_builder part = inner(b);
    return pick(&part, x, axis, indices);
}

/* Whether the indices are known and none counts from the end. Known ones need an axis that holds them. */
static bool are_known_from_front(const struct rcc_builder *b, const struct rcc_node *indices,
                                 struct rcc_length length)
{
    if (!indices->constant || indices->axes)
        return false;
    int64_t least = 0, most = 0;
    for (int64_t i = 0; i < rcc_shape_elements(&indices->shape); i++) {
        int64_t index;
        rcc_constant_read_integers(indices->constant, i, 1, 1, &index);
        least = rcc_min(least, index);
        most = rcc_max(most, index);
    }
    if (least < -length.size || most >= length.size)
        return false;
    rcc_require_at_most(b->graph, rcc_fixed(rcc_max(most + 1, -least)), length, who(b, RCC_OP_GATHER));
    return !least;
}

struct rcc_node *rcc_add_places(const struct rcc_builder *b, const struct rcc_node *table, int axis,
                                struct rcc_node *indices)
{
    struct rcc_axis_form along = rcc_axis_of(table, axis);
    struct rcc_length length = rcc_length_of(b->graph, table, axis), zero = rcc_fixed(0);
    bool is_inside = are_known_from_front(b, indices, length);
    if (is_inside && along.count < 2)
        return indices;
    if (indices->dtype != RCC_I64)
        indices = add(b, RCC_OP_CAST, &indices, 1, &(struct rcc_attrs){.dtype = RCC_I64});
    if (is_inside)
        return spread(b, &along, indices);
    indices = choose(b, with(b, RCC_OP_LESS, indices, zero), with(b, RCC_OP_ADD, indices, length), indices);
    struct rcc_node *is_real = binary(b, RCC_OP_AND, binary(b, RCC_OP_LESS_EQUAL, number(b, zero), indices),
                                      with(b, RCC_OP_LESS, indices, length));
    /* An index in the filler is an error, as one past the end is. */
    return choose(b, is_real, spread(b, &along, indices), number(b, rcc_fixed(length.size)));
}

struct rcc_node *rcc_add_slice(const struct rcc_builder *b, struct rcc_node *x, int axis,
                               struct rcc_length start, struct rcc_length count, int64_t step)
{
    if (!x)
        return NULL;
    rcc_require_room(b->graph, count, who(b, RCC_OP_SLICE));
    if (start.formula || rcc_axis_of(x, axis).count > 1)
        return pick(b, x, axis, range(b, start, count, step));
    struct rcc_axis_form axes[RCC_MAX_RANK] = {0};
    for (int i = 0; i < x->shape.rank; i++)
        axes[i] = i == axis ? rcc_axis_of_length(count) : rcc_axis_of(x, i);
    int64_t last = start.size + (count.size - 1) * step;
    struct rcc_attrs attrs = {.axis = axis, .start = start.size, .step = step};
    attrs.end = step > 0 ? last + 1 : last ? last - 1 : RCC_SLICE_OPEN;
    return rcc_add_with_axes(b, RCC_OP_SLICE, &x, 1, &attrs, axes);
}

struct rcc_taken rcc_slice_span(const struct rcc_graph *graph, struct rcc_length size,
                                struct rcc_length start, struct rcc_length end, int64_t step, const char *who)
{
    struct rcc_length bounds[] = {start, end}, zero = rcc_fixed(0), one = rcc_fixed(1);
    for (int i = 0; i < 2; i++) {
        /* A bound must count from the same end at every size. */
        if (bounds[i].size < 0)
            rcc_require_at_most(graph, bounds[i], rcc_fixed(-1), who);
        else
            rcc_require_at_most(graph, zero, bounds[i], who);
        if (bounds[i].size < 0)
            bounds[i] = !bounds[i].formula && bounds[i].size < -size.size
                            ? rcc_fixed(-1)
                            : rcc_length_add(graph, bounds[i], size);
        bounds[i] = rcc_length_min(graph, rcc_length_max(graph, bounds[i], rcc_fixed(step > 0 ? 0 : -1)),
                                   step > 0 ? size : rcc_length_sub(graph, size, one));
    }
    /* A start that was cut short at the far end begins nothing, so it may stay the plain number. */
    if (step > 0 && !start.formula && start.size >= 0 && start.size < size.size)
        bounds[0] = start;
    int64_t stride = step > 0 ? rcc_min(step, size.size) : -rcc_max(step, -size.size);
    struct rcc_length span =
        rcc_length_max(graph, rcc_length_sub(graph, bounds[step > 0], bounds[step < 0]), zero);
    struct rcc_length count =
        rcc_length_div(graph, rcc_length_add(graph, span, rcc_fixed(stride - 1)), rcc_fixed(stride));
    return (struct rcc_taken){bounds[0], count, step > 0 ? stride : -stride};
}

struct rcc_node *rcc_add_expand(const struct rcc_builder *b, struct rcc_node *x,
                                const struct rcc_sizes *sizes)
{
    if (!x)
        return NULL;
    struct rcc_axis_form axes[RCC_MAX_RANK] = {0};
    for (int i = 0, own = x->shape.rank - sizes->rank; b->graph->lengths && i < sizes->rank; i++, own++) {
        struct rcc_length had = own < 0 ? rcc_fixed(1) : rcc_length_of(b->graph, x, own);
        bool stays = had.size == sizes->of[i].size && (had.size > 1 || had.formula);
        axes[i] = stays ? rcc_axis_of(x, own) : rcc_axis_of_length(sizes->of[i]);
        if (stays || had.size == 1)
            rcc_require_equal(b->graph, had, stays ? sizes->of[i] : rcc_fixed(1), who(b, RCC_OP_EXPAND));
        rcc_require_room(b->graph, sizes->of[i], who(b, RCC_OP_EXPAND));
    }
    return rcc_add_with_axes(b, RCC_OP_EXPAND, &x, 1, &(struct rcc_attrs){.shape = rcc_compiled_shape(sizes)},
                             axes);
}

struct rcc_length rcc_sizes_product(const struct rcc_graph *graph, const struct rcc_sizes *sizes, int first,
                                    int end)
{
    struct rcc_length product = rcc_fixed(1);
    for (int i = first; i < end; i++)
        product = rcc_length_mul(graph, product, sizes->of[i]);
    return product;
}

/* Whether the elements are already where `sizes` wants them. Two dimensions that stand for one length, as
 * exporters name those of two inputs, become a condition. */
static bool lies_as(const struct rcc_builder *b, const struct rcc_axis_form *axes,
                    const struct rcc_sizes *sizes)
{
    struct rcc_length found[RCC_MAX_RANK];
    uint64_t had = 0, wanted = 0;
    for (int i = 0; i < sizes->rank; i++) {
        found[i] = rcc_axis_length(b->graph, &axes[i], sizes->of[i].size);
        if (rcc_length_equal(found[i], sizes->of[i]))
            continue;
        if (!found[i].formula || !sizes->of[i].formula)
            return false;
        had |= found[i].formula->dims;
        wanted |= sizes->of[i].formula->dims;
    }
    for (int i = 0; i < sizes->rank && !(had & wanted); i++)
        rcc_require_equal(b->graph, found[i], sizes->of[i], who(b, RCC_OP_RESHAPE));
    return !(had & wanted);
}

/* The axes that change are merged, and each place of the new ones is looked up there. */
static struct rcc_node *reshape_by_gather(const struct rcc_builder *b, struct rcc_node *x,
                                          const struct rcc_sizes *to)
{
    struct rcc_sizes from = rcc_sizes_of(b->graph, x);
    int first = 0, tail = 0, rank = (int)rcc_min(from.rank, to->rank);
    while (first < rank && rcc_length_equal(from.of[first], to->of[first]))
        first++;
    while (first + tail < rank &&
           rcc_length_equal(from.of[from.rank - 1 - tail], to->of[to->rank - 1 - tail]))
        tail++;
    int end = from.rank - tail, new_end = to->rank - tail;
    struct rcc_axis_form axes[RCC_MAX_RANK] = {0};
    struct rcc_attrs attrs = {.shape = rcc_compiled_shape(to)};
    if (!rcc_sizes_product(b->graph, &from, first, end).formula &&
        !rcc_sizes_product(b->graph, to, first, new_end).formula) {
        for (int i = 0; i < to->rank; i++)
            if (i < first || i >= new_end)
                axes[i] = rcc_axis_of(x, i < first ? i : i - new_end + end);
        return rcc_add_with_axes(b, RCC_OP_RESHAPE, &x, 1, &attrs, axes);
    }
    if (first + 1 + tail > RCC_MAX_RANK) {
        rcc_make_exact(b->graph, rcc_node_dims(x), "%s has too many axes to follow it",
                       who(b, RCC_OP_RESHAPE));
        return rcc_add_with_axes(b, RCC_OP_RESHAPE, &x, 1, &attrs, axes);
    }
    attrs.shape.rank = first + 1 + tail;
    attrs.shape.dims[first] = rcc_sizes_product(b->graph, &from, first, end).size;
    memcpy(&attrs.shape.dims[first + 1], &x->shape.dims[end], (size_t)tail * sizeof *x->shape.dims);
    struct rcc_node *indices = number(b, rcc_fixed(0));
    for (int i = first; i < new_end && indices; i++) {
        struct rcc_attrs column = {.shape = indices->shape};
        column.shape.dims[column.shape.rank++] = 1;
        indices = with(b, RCC_OP_MUL, add(b, RCC_OP_RESHAPE, &indices, 1, &column), to->of[i]);
        indices = binary(b, RCC_OP_ADD, indices, range(b, rcc_fixed(0), to->of[i], 1));
    }
    return pick(b, add(b, RCC_OP_RESHAPE, &x, 1, &attrs), first, indices);
}

struct rcc_node *rcc_add_reshape(const struct rcc_builder *b, struct rcc_node *x,
                                 const struct rcc_sizes *sizes)
{
    if (!x)
        return NULL;
    struct rcc_attrs attrs = {.shape = rcc_compiled_shape(sizes)};
    struct rcc_axis_form axes[RCC_MAX_RANK] = {0};
    int64_t left = rcc_shape_elements(&x->shape);
    for (int i = 0; i < sizes->rank && left; i++)
        left = sizes->of[i].size > 0 && left % sizes->of[i].size == 0 ? left / sizes->of[i].size : 0;
    if (!b->graph->lengths || left != 1) /* the type rule reports a misfit */
        return rcc_add_with_axes(b, RCC_OP_RESHAPE, &x, 1, &attrs, axes);
    bool is_in_place = rcc_reshape_axes(b->graph, x, &attrs.shape, true, axes) && lies_as(b, axes, sizes);
    struct rcc_sizes from = rcc_sizes_of(b->graph, x), to = *sizes;
    for (int i = 0; is_in_place && i < to.rank; i++)
        to.of[i] = rcc_axis_length(b->graph, &axes[i], to.of[i].size);
    rcc_require_equal(b->graph, rcc_sizes_product(b->graph, &from, 0, from.rank),
                      rcc_sizes_product(b->graph, &to, 0, to.rank), who(b, RCC_OP_RESHAPE));
    return is_in_place ? rcc_add_with_axes(b, RCC_OP_RESHAPE, &x, 1, &attrs, axes)
                       : reshape_by_gather(b, x, sizes);
}

struct rcc_node *rcc_close_gaps(const struct rcc_builder *b, const struct rcc_graph *read,
                                const struct rcc_node *concat, struct rcc_node *joined)
{
    int axis = concat->attrs.axis;
    struct rcc_length end = rcc_fixed(0), whole = rcc_fixed(concat->shape.dims[axis]);
    struct rcc_node *places = NULL, *indices = NULL;
    int64_t next = 0;
    for (int i = 0; i < concat->input_count - 1; i++) {
        struct rcc_length length = rcc_length_of(read, concat->inputs[i], axis);
        end = rcc_length_add(read, end, length);
        next += length.size;
        if (!length.formula)
            continue;
        if (!places && !(places = indices = range(b, rcc_fixed(0), whole, 1)))
            return NULL;
        indices = choose(b, with(b, RCC_OP_LESS, places, end), indices,
                         with(b, RCC_OP_ADD, places, rcc_length_sub(read, rcc_fixed(next), end)));
    }
    if (!places)
        return joined;
    return add(b, RCC_OP_GATHER,
               (struct rcc_node *[]){joined, with(b, RCC_OP_MIN, indices, rcc_fixed(whole.size - 1))}, 2,
               &(struct rcc_attrs){.axis = axis});
}
