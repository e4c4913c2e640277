/* Builds the i8 value of a quantize from what is known of its operand. Rounding keeps order, so it may go in
 * front of a clamp, and of any op that only picks elements. */
#include "compiler/quantize/integer_parts.h"

struct request {
    struct rcc_wanted_steps wanted;
    int depth;
    double skipped; /* the scale of a rounding that was left out, or 0. Two could add up to a second step */
};

static struct rcc_node *build(struct rcc_rewrite *r, const struct rcc_node *old, struct request request);

/* As in quantize, a NaN gives 0. */
static double step_of(struct rcc_wanted_steps wanted, double value)
{
    struct rcc_attrs attrs = rcc_attrs_giving(wanted);
    return isnan(value) ? 0 : (double)rcc_bounded_steps(&attrs, value / wanted.grid.scale);
}

static struct rcc_wanted_steps clamped(struct rcc_wanted_steps wanted, double low, double high)
{
    return (struct rcc_wanted_steps){wanted.grid, step_of(wanted, low), step_of(wanted, high)};
}

static struct rcc_node *rescaled(struct rcc_rewrite *r, struct rcc_node *bytes, struct rcc_grid from,
                                 struct rcc_wanted_steps wanted)
{
    /* A bound that no value reaches would only cost the task its choice of recipes. */
    struct rcc_wanted_steps unbounded = {wanted.grid, INT8_MIN, INT8_MAX};
    if (wanted.min <= step_of(unbounded, rcc_value_on(from, INT8_MIN)))
        wanted.min = INT8_MIN;
    if (wanted.max >= step_of(unbounded, rcc_value_on(from, INT8_MAX)))
        wanted.max = INT8_MAX;
    if (from.scale == wanted.grid.scale && from.zero == wanted.grid.zero && wanted.min == INT8_MIN &&
        wanted.max == INT8_MAX)
        return bytes;
    struct rcc_attrs attrs = rcc_attrs_giving(wanted);
    attrs.zero = from.zero;
    return rcc_add_pair(r, RCC_OP_REQUANTIZE, bytes, rcc_number(r, RCC_F32, from.scale / wanted.grid.scale),
                        &attrs);
}

static struct rcc_node *looked_up(struct rcc_rewrite *r, const struct rcc_known_integers *known,
                                  struct rcc_wanted_steps wanted)
{
    double steps[RCC_TABLE_ENTRIES];
    for (int i = 0; i < RCC_TABLE_ENTRIES; i++)
        steps[i] = step_of(wanted, known->curve[i]);
    struct rcc_node *table = rcc_listed(r, RCC_I8, (struct rcc_shape){1, {RCC_TABLE_ENTRIES}}, steps);
    return rcc_add_pair(r, RCC_OP_GATHER, table, known->root, NULL);
}

/* A quantize and a dequantize that nothing else reads are a clamp and a rounding. If that rounding is no
 * coarser than the wanted one, their operand can go straight to the wanted grid, and be off by a step at
 * most. So a product takes in a ReLU that has quantisers of its own, or the scale of a concat. */
static struct rcc_node *past_quantizer(struct rcc_rewrite *r, const struct rcc_node *old,
                                       struct request request)
{
    const struct rcc_integer_rewrite *state = r->state;
    const struct rcc_known_integers *known = rcc_known_of(r, old);
    struct rcc_grid grid;
    if (old->op != RCC_OP_DEQUANTIZE || r->users[old->inputs[0]->id] > 1)
        return NULL;
    if (rcc_lookup_table(known->bytes))
        return looked_up(r, known, request.wanted);
    const struct rcc_node *quantize = old->inputs[0];
    if (quantize->attrs.finite || !rcc_grid_of(r->ctx, quantize, &grid) || grid.scale != known->grid.scale ||
        grid.zero != known->grid.zero)
        return NULL;
    if (grid.scale != request.wanted.grid.scale && grid.scale != request.skipped) {
        if (grid.scale > request.wanted.grid.scale || request.skipped > 0 || !state->optimise)
            return NULL;
        request.skipped = grid.scale;
    }
    request.wanted = clamped(request.wanted, rcc_value_on(grid, INT8_MIN), rcc_value_on(grid, INT8_MAX));
    return build(r, quantize->inputs[0], request);
}

static struct rcc_node *from_grid(struct rcc_rewrite *r, const struct rcc_node *old, struct request request,
                                  bool is_only_reader)
{
    const struct rcc_known_integers *known = rcc_known_of(r, old);
    struct rcc_node *direct = rescaled(r, known->bytes, known->grid, request.wanted);
    struct rcc_node *fused =
        direct != known->bytes && is_only_reader ? past_quantizer(r, old, request) : NULL;
    return fused ? fused : direct;
}

static struct rcc_node *quantized_copy(struct rcc_rewrite *r, const struct rcc_node *old,
                                       struct rcc_wanted_steps wanted)
{
    double value;
    if (rcc_is_filled(r->ctx, old, &value)) {
        struct rcc_node *step = rcc_number(r, RCC_I8, step_of(wanted, value));
        return rcc_rewrite_add(r, old, RCC_OP_EXPAND, &step, 1, &(struct rcc_attrs){.shape = old->shape});
    }
    struct rcc_node *operands[] = {rcc_copy_of(r, old), rcc_number(r, RCC_F32, wanted.grid.scale),
                                   rcc_number(r, RCC_I8, (double)wanted.grid.zero)};
    return rescaled(r, rcc_rewrite_add(r, old, RCC_OP_QUANTIZE, operands, 3, NULL), wanted.grid, wanted);
}

/* Quantisers give a detector's boxes and scores one scale, on which every score rounds to 0. */
static void warn_if_lost(struct rcc_rewrite *r, const struct rcc_node *old, const struct rcc_node *bytes,
                         struct rcc_grid grid)
{
    double step;
    if (!bytes || !rcc_lookup_table(bytes) || !rcc_is_filled(r->ctx, bytes->inputs[0], &step))
        return;
    rcc_warning(r->ctx, r->node->loc,
                "'%s' is always %g once it is quantised: it shares a step of %g with the rest of '%s'",
                old->name, rcc_value_on(grid, (int64_t)step), grid.scale, r->node->name);
    rcc_hint(r->ctx, "leave that concat unquantised, or compile the float model with --quantize int8");
}

/* A part of a concat that has no integer form is quantised by itself. */
static struct rcc_node *from_picked(struct rcc_rewrite *r, const struct rcc_node *old, struct request request)
{
    int count = rcc_picked_operands(old), found = 0;
    struct rcc_node **parts = RCC_NEW_ARRAY(r->scratch, struct rcc_node *, count);
    for (int i = 0; i < count; i++)
        found += (parts[i] = build(r, old->inputs[i], request)) != NULL;
    for (int i = 0; count > 1 && i < count; i++)
        warn_if_lost(r, old->inputs[i], parts[i], request.wanted.grid);
    for (int i = 0; found && i < count; i++)
        parts[i] = parts[i] ? parts[i] : quantized_copy(r, old->inputs[i], request.wanted);
    return found ? rcc_picked_from(r, old, parts) : NULL;
}

static struct rcc_node *from_pair(struct rcc_rewrite *r, const struct rcc_node *old,
                                  struct rcc_wanted_steps wanted)
{
    if (old->op != RCC_OP_ADD && old->op != RCC_OP_SUB && old->op != RCC_OP_MUL)
        return NULL;
    /* A task broadcasts only its second operand. */
    int first = old->op != RCC_OP_SUB && !rcc_shape_equal(&old->inputs[0]->shape, &old->shape);
    const struct rcc_known_integers *a = rcc_known_of(r, old->inputs[first]),
                                    *b = rcc_known_of(r, old->inputs[!first]);
    if (!a->bytes || !b->bytes)
        return NULL;
    struct rcc_attrs attrs = rcc_attrs_giving(wanted);
    attrs.zero = a->grid.zero;
    attrs.other_zero = b->grid.zero;
    attrs.gain = a->grid.scale / wanted.grid.scale * (old->op == RCC_OP_MUL ? b->grid.scale : 1);
    attrs.other_gain = (old->op == RCC_OP_SUB ? -b->grid.scale : b->grid.scale) / wanted.grid.scale;
    return rcc_add_pair(r, old->op == RCC_OP_MUL ? RCC_OP_INT_MUL : RCC_OP_INT_ADD, a->bytes, b->bytes,
                        &attrs);
}

static struct rcc_node *build_anew(struct rcc_rewrite *r, const struct rcc_node *old, struct request request)
{
    const struct rcc_known_integers *clamp = rcc_known_of(r, old);
    const struct rcc_wanted_steps unclamped = request.wanted;
    bool is_only_reader = r->users[old->id] == 1;
    double low, high;
    for (; request.depth < RCC_FARTHEST_OPERAND && rcc_clamp_of(old, &low, &high); request.depth++) {
        request.wanted = clamped(request.wanted, low, high);
        old = old->inputs[0];
        is_only_reader &= r->users[old->id] == 1;
    }
    const struct rcc_known_integers *known = rcc_known_of(r, old);
    if (known->bytes && rcc_is_filled(r->ctx, old, &low))
        return quantized_copy(r, old, request.wanted);
    /* In front of a resize there are fewer elements, and in front of the others there may be a product. */
    bool keeps_all = old->op == RCC_OP_RESHAPE || old->op == RCC_OP_TRANSPOSE || old->op == RCC_OP_CONCAT;
    bool goes_in_front = old->op == RCC_OP_RESIZE || (is_only_reader && keeps_all);
    if (known->bytes && !goes_in_front)
        return from_grid(r, old, request, is_only_reader);
    if (clamp->root && !goes_in_front)
        return looked_up(r, clamp, unclamped);
    if (rcc_picks_elements(old))
        return from_picked(r, old, request);
    struct rcc_node *sums = rcc_requantized_sums(r, old, NULL, request.wanted);
    return sums ? sums : from_pair(r, old, request.wanted);
}

static struct rcc_node *build(struct rcc_rewrite *r, const struct rcc_node *old, struct request request)
{
    struct rcc_integer_rewrite *state = r->state;
    const struct rcc_wanted_steps *wanted = &request.wanted;
    const double key[] = {(double)old->id, wanted->grid.scale, (double)wanted->grid.zero,
                          wanted->min,     wanted->max,        request.skipped};
    struct rcc_node **result = rcc_map_get(&state->built, key, sizeof key);
    if (result || request.depth++ >= RCC_FARTHEST_OPERAND)
        return result ? *result : NULL;
    result = RCC_NEW(r->scratch, struct rcc_node *);
    *result = build_anew(r, old, request);
    rcc_map_put(r->scratch, &state->built, key, sizeof key, result);
    return *result;
}

struct rcc_node *rcc_on_grid(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_grid grid)
{
    return build(r, old, (struct request){.wanted = {grid, INT8_MIN, INT8_MAX}});
}
