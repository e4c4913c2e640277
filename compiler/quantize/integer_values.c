/* Follows which old values are i8 values on a grid, or functions of a single i8 value. */
#include "compiler/quantize/integer_parts.h"
#include "ir/graph/scalars.h"

struct rcc_node *rcc_listed(struct rcc_rewrite *r, enum rcc_dtype dtype, struct rcc_shape shape,
                            const double *values)
{
    int64_t count = rcc_shape_elements(&shape);
    struct rcc_tensor tensor = {dtype, shape,
                                rcc_alloc(&r->ctx->arena, (size_t)count, (size_t)rcc_dtypes[dtype].size)};
    for (int64_t i = 0; i < count; i++)
        rcc_store_real(dtype, tensor.data, i, values[i]);
    return rcc_rewrite_constant(r, r->node, rcc_constant_of_tensor(&r->ctx->arena, &tensor));
}

struct rcc_node *rcc_add_pair(struct rcc_rewrite *r, enum rcc_op op, struct rcc_node *a, struct rcc_node *b,
                              const struct rcc_attrs *attrs)
{
    return rcc_rewrite_add(r, r->node, op, (struct rcc_node *[]){a, b}, 2, attrs);
}

struct rcc_node *rcc_picked_from(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_node **parts)
{
    if (old->op == RCC_OP_GATHER)
        return rcc_rewrite_like(r, old, parts[0], rcc_copy_of(r, old->inputs[1]));
    return rcc_rewrite_add(r, old, old->op, parts, old->input_count, &old->attrs);
}

static struct rcc_node *lowered_constant(struct rcc_rewrite *r, const struct rcc_node *old)
{
    int64_t count = rcc_shape_elements(&old->shape);
    uint8_t *bytes = RCC_NEW_ARRAY(&r->ctx->arena, uint8_t, count);
    rcc_constant_read_as(old->constant, 0, 1, count, RCC_U8, bytes);
    for (int64_t i = 0; i < count; i++)
        bytes[i] ^= RCC_U8_OFFSET;
    return rcc_rewrite_constant(
        r, old, rcc_constant_of_tensor(&r->ctx->arena, &(struct rcc_tensor){RCC_I8, old->shape, bytes}));
}

struct rcc_node *rcc_bytes_of(struct rcc_rewrite *r, const struct rcc_node *old)
{
    struct rcc_known_integers *known = rcc_known_of(r, old);
    if (!known->bytes)
        known->bytes = old->dtype == RCC_I8 ? rcc_copy_of(r, old)
                       : old->constant      ? lowered_constant(r, old)
                                            : rcc_as_other_bytes(r, rcc_copy_of(r, old));
    return known->bytes;
}

struct rcc_node *rcc_cast_to(struct rcc_rewrite *r, struct rcc_node *x, enum rcc_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return x;
    return rcc_rewrite_add(r, r->node, RCC_OP_CAST, &x, 1, &(struct rcc_attrs){.dtype = dtype});
}

/* In f32, which holds every byte and which only the host computes in. */
struct rcc_node *rcc_as_other_bytes(struct rcc_rewrite *r, struct rcc_node *x)
{
    if (!x)
        return NULL;
    bool is_signed = x->dtype == RCC_I8;
    struct rcc_node *operands[] = {rcc_cast_to(r, x, RCC_F32), rcc_number(r, RCC_F32, 1),
                                   is_signed ? rcc_number(r, RCC_U8, RCC_U8_OFFSET)
                                             : rcc_number(r, RCC_I8, -RCC_U8_OFFSET)};
    return rcc_rewrite_add(r, r->node, RCC_OP_QUANTIZE, operands, 3, NULL);
}

/* The value that a table or a requantize reads, with the step that it gives for each of that one's. */
static struct rcc_node *root_of(struct rcc_node *bytes, int8_t *out_steps)
{
    const struct rcc_constant *table = rcc_lookup_table(bytes);
    if (table) {
        rcc_constant_read_as(table, 0, 1, RCC_TABLE_ENTRIES, RCC_I8, out_steps);
        return bytes->inputs[1];
    }
    bool rescales = bytes->op == RCC_OP_REQUANTIZE && bytes->inputs[0]->dtype == RCC_I8 &&
                    bytes->inputs[1]->constant && !bytes->inputs[1]->shape.rank;
    float gain = 1;
    if (rescales)
        rcc_constant_read_floats(bytes->inputs[1]->constant, 0, 1, 1, &gain);
    for (int64_t step = INT8_MIN; step <= INT8_MAX; step++)
        out_steps[(uint8_t)step] =
            (int8_t)(rescales ? rcc_bounded_steps(&bytes->attrs, (double)(step - bytes->attrs.zero) * gain)
                              : step);
    return rescales ? bytes->inputs[0] : bytes;
}

static void note_grid(struct rcc_rewrite *r, struct rcc_node *bytes, struct rcc_grid grid)
{
    if (!bytes)
        return;
    int8_t steps[RCC_TABLE_ENTRIES];
    struct rcc_node *root = root_of(bytes, steps);
    double *curve = RCC_NEW_ARRAY(r->scratch, double, RCC_TABLE_ENTRIES);
    for (int i = 0; i < RCC_TABLE_ENTRIES; i++)
        curve[i] = rcc_value_on(grid, steps[i]);
    *rcc_known_of(r, r->node) =
        (struct rcc_known_integers){.bytes = bytes, .grid = grid, .root = root, .curve = curve};
}

static void note_function(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node,
                          *operands[] = {node->inputs[0], node->inputs[node->input_count - 1]};
    const struct rcc_known_integers *a = rcc_known_of(r, operands[0]), *b = rcc_known_of(r, operands[1]);
    const struct rcc_known_integers *varying = a->root && (!b->root || !a->root->constant) ? a : b;
    if (!varying->root || !rcc_shape_equal(&varying->root->shape, &node->shape))
        return;
    const double *numbers[2] = {0};
    for (int i = 0; i < 2; i++)
        if (rcc_known_of(r, operands[i])->root != varying->root &&
            !(numbers[i] = rcc_values_along(r->ctx, operands[i], &node->shape, -1)))
            return;
    double *curve = RCC_NEW_ARRAY(r->scratch, double, RCC_TABLE_ENTRIES);
    for (int i = 0; i < RCC_TABLE_ENTRIES; i++)
        curve[i] = rcc_scalars[node->op].real(&node->attrs, numbers[0] ? *numbers[0] : a->curve[i],
                                              numbers[1] ? *numbers[1] : b->curve[i]);
    *rcc_known_of(r, node) = (struct rcc_known_integers){.root = varying->root, .curve = curve};
}

/* As the filler of a pad is. */
static struct rcc_node *as_zero_point(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_grid grid)
{
    double value;
    if (!rcc_is_filled(r->ctx, old, &value) || value != 0)
        return NULL;
    struct rcc_node *zero = rcc_number(r, RCC_I8, (double)grid.zero);
    return rcc_rewrite_add(r, old, RCC_OP_EXPAND, &zero, 1, &(struct rcc_attrs){.shape = old->shape});
}

static void note_picked_floats(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    int count = rcc_picked_operands(node);
    const struct rcc_known_integers *first = rcc_known_of(r, node->inputs[0]);
    if (rcc_is_view(node) && first->root && !first->bytes) {
        *rcc_known_of(r, node) = (struct rcc_known_integers){
            .root = rcc_picked_from(r, node, (struct rcc_node *[]){first->root}), .curve = first->curve};
        return;
    }
    for (int i = 1; i < count && !first->bytes; i++)
        first = rcc_known_of(r, node->inputs[i]);
    if (!first->bytes)
        return;
    struct rcc_node **parts = RCC_NEW_ARRAY(r->scratch, struct rcc_node *, count);
    for (int i = 0; i < count; i++) {
        const struct rcc_known_integers *part = rcc_known_of(r, node->inputs[i]);
        bool is_alike =
            part->bytes && part->grid.scale == first->grid.scale && part->grid.zero == first->grid.zero;
        if (!(parts[i] = is_alike ? part->bytes : as_zero_point(r, node->inputs[i], first->grid)))
            return;
    }
    note_grid(r, rcc_picked_from(r, node, parts), first->grid);
}

static void note_picked_bytes(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    int count = rcc_picked_operands(node);
    bool is_made = false;
    for (int i = 0; i < count; i++)
        is_made |= rcc_known_of(r, node->inputs[i])->is_made;
    if (!is_made)
        return;
    struct rcc_node **parts = RCC_NEW_ARRAY(r->scratch, struct rcc_node *, count);
    for (int i = 0; i < count; i++)
        parts[i] = rcc_bytes_of(r, node->inputs[i]);
    *rcc_known_of(r, node) =
        (struct rcc_known_integers){.bytes = rcc_picked_from(r, node, parts), .is_made = true};
}

void rcc_note_integers(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    struct rcc_grid grid;
    if (node->dtype == RCC_U8 && rcc_picks_elements(node))
        note_picked_bytes(r);
    else if (!rcc_dtypes[node->dtype].is_float)
        return;
    else if (rcc_grid_of(r->ctx, node, &grid))
        note_grid(r, rcc_bytes_of(r, node->inputs[0]), grid);
    else if (rcc_picks_elements(node))
        note_picked_floats(r);
    else if (rcc_scalars[node->op].real)
        note_function(r);
}
