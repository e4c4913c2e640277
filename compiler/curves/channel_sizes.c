#include "compiler/curves/channel_sizes.h"

#include "compiler/curves/strands.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "ir/graph/scalars.h"

/* An estimate may be off by a factor in each layer, and factors multiply. These keep it from drifting up
 * through a deep network, where the biases put it right again and again. */
#define LARGEST_TRUSTED_SIZE 16.0
#define DAMPING 0.5

/* How much larger than likely the values may be that meet a weight among the subnormals. */
#define HEADROOM 16.0

/* With a larger root mean square, peaks overflow and the run fails. */
#define LOUDEST_SIZE 0x1p14

enum { CHUNK = 2048, MOST_CHANNELS = 1 << 16 };

struct step {
    struct rcc_arena *arena;
    const struct rcc_node *node;
    const struct rcc_channels *values;
    struct rcc_loudness *loudness;
};

static struct rcc_channels new_channels(const struct step *s, int64_t count, int axis)
{
    return (struct rcc_channels){RCC_NEW_ARRAY(s->arena, struct rcc_channel, count), count, axis};
}

static struct rcc_channels all_alike(const struct step *s, struct rcc_channel channel)
{
    return (struct rcc_channels){rcc_copy(s->arena, &channel, 1, sizeof channel), 1, 0};
}

static struct rcc_channel worse(struct rcc_channel a, struct rcc_channel b)
{
    bool a_is_zero = a.likely == 0 && a.size == 0, b_is_zero = b.likely == 0 && b.size == 0;
    double size = a_is_zero ? b.size : b_is_zero ? a.size : fmin(a.size, b.size);
    return (struct rcc_channel){size, fmax(a.likely, b.likely), fmax(a.noise, b.noise), 0};
}

static struct rcc_channel worst(struct rcc_channels value)
{
    struct rcc_channel found = {0};
    for (int64_t c = 0; c < value.count; c++)
        found = worse(found, value.items[c]);
    return found;
}

static int64_t stride_of(const struct rcc_shape *shape, int axis)
{
    int64_t stride = 1;
    while (++axis < shape->rank)
        stride *= shape->dims[axis];
    return stride;
}

/* The channels of a constant are along its only long axis, if it has just one. */
static struct rcc_channels of_constant(const struct step *s, const struct rcc_constant *constant,
                                       const struct rcc_shape *shape)
{
    int64_t elements = rcc_shape_elements(shape);
    int axis = 0;
    while (axis < shape->rank && shape->dims[axis] != elements)
        axis++;
    bool is_list = axis < shape->rank && elements <= MOST_CHANNELS;
    struct rcc_channels out = new_channels(s, is_list ? elements : 1, axis);
    for (int64_t first = 0; first < elements; first += CHUNK) {
        float values[CHUNK];
        int64_t count = rcc_min(CHUNK, elements - first);
        rcc_constant_read_floats(constant, first, 1, count, values);
        for (int64_t i = 0; i < count; i++)
            out.items[is_list ? first + i : 0].size += (double)values[i] * values[i];
    }
    for (struct rcc_channel *c = out.items; c < out.items + out.count; c++)
        c->size = c->likely = sqrt(c->size * (double)out.count / (double)elements);
    return out;
}

static struct rcc_channels operand(const struct step *s, int index)
{
    const struct rcc_node *node = s->node->inputs[index];
    const struct rcc_constant *constant = rcc_constant_in_order(node);
    if (s->values[node->id].count)
        return s->values[node->id];
    struct rcc_channel unknown = {.size = s->loudness->is_loud ? LOUDEST_SIZE : 0, .likely = 1};
    return constant ? of_constant(s, constant, &node->shape) : all_alike(s, unknown);
}

/* With its channels along `axis`, or else all alike. */
static struct rcc_channels operand_along(const struct step *s, int index, int axis)
{
    struct rcc_channels value = operand(s, index);
    return value.count == 1 || value.axis == axis ? value : all_alike(s, worst(value));
}

static struct rcc_channel at(struct rcc_channels value, int64_t channel)
{
    return value.items[value.count > 1 ? channel : 0];
}

static struct rcc_channels copied(const struct step *s, struct rcc_channels value)
{
    value.items = rcc_copy(s->arena, value.items, (size_t)value.count, sizeof *value.items);
    for (int64_t c = 0; c < value.count; c++)
        value.items[c].rounding = 0;
    return value;
}

/* Weights are [filters][channels of a group][taps], or with the first two the other way round. */
struct filters {
    const struct rcc_constant *weights, *bias;
    int64_t count, channels, groups, taps;
    bool has_channels_first;
    double share; /* of the taps that meet in one result */
};

/* Sums of squares, as they build up. A float's square may need a double. */
struct terms {
    double size, likely, noise, weight;
    double lost, lost_if_likely; /* by rounding the weights */
};

static struct terms squares_of(struct rcc_channel x)
{
    return (struct terms){.size = x.size * x.size,
                          .likely = x.likely * x.likely,
                          .noise = x.noise * x.noise,
                          .weight = x.size + x.likely > 0};
}

static inline void add_taps(struct terms *restrict sum, const struct terms *restrict x, const float *taps,
                            int64_t count)
{
    double kept = 0, lost = 0;
    for (int64_t i = 0; i < count; i++) {
        double w = fabsf(taps[i]);
        kept += w * w;
        if (!(w >= 0x1p-14 && w <= RCC_F16_MAX))
            lost += w < RCC_SUBNORMAL_ERROR ? w * w
                    : w < 1                 ? RCC_SUBNORMAL_ERROR * RCC_SUBNORMAL_ERROR
                                            : INFINITY;
    }
    sum->size += kept * x->size;
    sum->likely += kept * x->likely;
    sum->noise += kept * x->noise;
    sum->weight += kept * x->weight;
    sum->lost += lost * x->size;
    sum->lost_if_likely += lost * x->likely;
}

static struct terms *sum_terms(const struct step *s, const struct filters *f, struct rcc_channels x)
{
    struct terms *sums = RCC_NEW_ARRAY(s->arena, struct terms, f->count);
    struct terms *given = RCC_NEW_ARRAY(s->arena, struct terms, f->channels);
    for (int64_t c = 0; c < f->channels; c++)
        given[c] = squares_of(at(x, c));
    int64_t lines = f->has_channels_first ? f->channels : f->count;
    int64_t width = (f->has_channels_first ? f->count : f->channels) / f->groups;
    float *line = RCC_NEW_ARRAY(s->arena, float, width * f->taps);
    struct rcc_read_ahead ahead;
    rcc_start_read_ahead(&ahead, f->weights);
    for (int64_t i = 0; i < lines; i++) {
        rcc_read_ahead_floats(&ahead, i * width * f->taps, width * f->taps, line);
        int64_t first = i / (lines / f->groups) * width;
        for (int64_t j = 0; j < width; j++)
            add_taps(&sums[f->has_channels_first ? first + j : i],
                     &given[f->has_channels_first ? i : first + j], line + j * f->taps, f->taps);
    }
    return sums;
}

static double unless_drowned(double size, double noise)
{
    return rcc_is_faint(size, noise) ? noise : 0;
}

static struct rcc_channel of_filter(const struct terms *sum, double share, double bias,
                                    struct rcc_loudness *loudness)
{
    loudness->has_tiny_filter |= rcc_is_faint(sqrt(sum->likely), sqrt(sum->lost_if_likely));
    double terms = sqrt(sum->size * share), likely = sqrt(sum->likely * share);
    double size = hypot(bias, terms),
           trusted = hypot(bias, fmin(terms, loudness->is_loud ? LOUDEST_SIZE : LARGEST_TRUSTED_SIZE));
    /* What the weights lose grows with the operand, and the bias does not. */
    double loud = hypot(bias, HEADROOM * likely),
           share_lost = loud > 0 ? HEADROOM * sqrt(sum->lost_if_likely) / loud : 0;
    double rounding =
        hypot(fmax(sqrt(sum->lost), share_lost * size), sqrt(sum->weight) * RCC_SUBNORMAL_ERROR);
    return (struct rcc_channel){
        trusted, isfinite(sum->lost + sum->lost_if_likely) ? fmax(bias, DAMPING * likely) : INFINITY,
        unless_drowned(size, sqrt(sum->noise)), unless_drowned(size, rounding)};
}

static struct rcc_channels filtered(const struct step *s, const struct filters *f, int from_axis, int to_axis)
{
    const struct terms *sums = sum_terms(s, f, operand_along(s, 0, from_axis));
    struct rcc_channels biases =
        f->bias ? of_constant(s, f->bias, &s->node->inputs[2]->shape) : all_alike(s, (struct rcc_channel){0});
    struct rcc_channels out = new_channels(s, f->count, to_axis);
    for (int64_t k = 0; k < f->count; k++)
        out.items[k] = of_filter(&sums[k], f->share, at(biases, k).size, s->loudness);
    return out;
}

static struct rcc_channel product(struct rcc_channel a, struct rcc_channel b)
{
    double left = rcc_channel_level(&a), right = rcc_channel_level(&b);
    return (struct rcc_channel){a.size * b.size, a.likely * b.likely, a.noise * right + b.noise * left,
                                fmin(RCC_SUBNORMAL_ERROR, left) * right +
                                    fmin(RCC_SUBNORMAL_ERROR, right) * left};
}

static struct rcc_channel times(struct rcc_channel a, double factor)
{
    return (struct rcc_channel){a.size * factor, a.likely * factor, a.noise * factor, 0};
}

static struct rcc_channel sum(struct rcc_channel a, struct rcc_channel b)
{
    return (struct rcc_channel){hypot(a.size, b.size), hypot(a.likely, b.likely), hypot(a.noise, b.noise), 0};
}

static struct rcc_channels of_any_product(const struct step *s, int64_t terms)
{
    return all_alike(s, times(product(worst(operand(s, 0)), worst(operand(s, 1))), sqrt((double)terms)));
}

static struct rcc_channels of_convolution(const struct step *s)
{
    const struct rcc_node *node = s->node;
    const struct rcc_window *window = &node->attrs.window;
    bool is_transposed = node->op == RCC_OP_CONV_TRANSPOSE;
    struct filters f = {rcc_constant_in_order(node->inputs[1]),
                        node->input_count > 2 ? rcc_constant_in_order(node->inputs[2]) : NULL,
                        node->shape.dims[1],
                        node->inputs[0]->shape.dims[1],
                        node->attrs.groups,
                        rcc_window_taps(window),
                        is_transposed,
                        is_transposed ? 1 / (double)(window->stride[RCC_Y] * window->stride[RCC_X]) : 1};
    return f.weights ? filtered(s, &f, 1, 1) : of_any_product(s, f.channels / f.groups * f.taps);
}

static struct rcc_channels of_matmul(const struct step *s)
{
    const struct rcc_node *left = s->node->inputs[0], *right = s->node->inputs[1];
    bool is_transposed = right->op == RCC_OP_TRANSPOSE && right->attrs.perm[0] == 1;
    struct filters f = {rcc_constant_in_order(is_transposed ? right->inputs[0] : right),
                        NULL,
                        rcc_last_dim(&right->shape, 1),
                        rcc_last_dim(&left->shape, 1),
                        1,
                        1,
                        !is_transposed,
                        1};
    return f.weights && right->shape.rank == 2
               ? filtered(s, &f, left->shape.rank - 1, s->node->shape.rank - 1)
               : of_any_product(s, f.channels);
}

/* An error in a score is a share of its probability. */
static struct rcc_channel weighed(struct rcc_channel values, struct rcc_channel scores)
{
    values.noise += scores.noise * values.size;
    return values;
}

static struct rcc_channels of_attention(const struct step *s)
{
    struct rcc_channel scores = of_any_product(s, rcc_last_dim(&s->node->inputs[0]->shape, 1)).items[0];
    return all_alike(s, weighed(worst(operand(s, 2)), times(scores, fabs(s->node->attrs.scale))));
}

static struct rcc_channels of_softmax(const struct step *s)
{
    double share = 1 / (double)s->node->shape.dims[s->node->attrs.axis];
    return all_alike(s, weighed((struct rcc_channel){share, share, 0, 0}, worst(operand(s, 0))));
}

static struct rcc_channel combined(enum rcc_op op, struct rcc_channel a, struct rcc_channel b)
{
    if (op == RCC_OP_MUL)
        return product(a, b);
    if (op == RCC_OP_DIV) {
        a = times(a, 1 / b.size);
        a.rounding = rcc_channel_level(&a) * RCC_SUBNORMAL_ERROR / b.size;
        return a;
    }
    return op == RCC_OP_ADD || op == RCC_OP_SUB ? sum(a, b) : worse(a, b);
}

/* `a` lies as the node's result does, and the operand is broadcast to it. */
static struct rcc_channels with_operand(const struct step *s, enum rcc_op op, struct rcc_channels a,
                                        int index)
{
    struct rcc_channels b = operand(s, index);
    b.axis += s->node->shape.rank - s->node->inputs[index]->shape.rank;
    if (a.count > 1 && b.count > 1 && a.axis != b.axis)
        b = all_alike(s, worst(b));
    struct rcc_channels out = new_channels(s, rcc_max(a.count, b.count), a.count > 1 ? a.axis : b.axis);
    for (int64_t c = 0; c < out.count; c++)
        out.items[c] = combined(op, at(a, c), at(b, c));
    return out;
}

static struct rcc_channels of_pair(const struct step *s)
{
    struct rcc_channels a = operand(s, 0);
    a.axis += s->node->shape.rank - s->node->inputs[0]->shape.rank;
    return with_operand(s, s->node->op, a, 1);
}

/* Of an operand that is as often x as -x. */
static double reach_of(const struct rcc_node *node, double x)
{
    return hypot(rcc_scalars[node->op].real(&node->attrs, x, x),
                 rcc_scalars[node->op].real(&node->attrs, -x, -x)) /
           sqrt(2);
}

static struct rcc_channels of_activation(const struct step *s)
{
    struct rcc_channels out = copied(s, operand(s, 0));
    for (struct rcc_channel *c = out.items; c < out.items + out.count; c++) {
        double size = reach_of(s->node, c->size);
        c->size = size;
        c->likely = reach_of(s->node, c->likely);
    }
    return out;
}

static struct rcc_channels of_norm(const struct step *s)
{
    const struct rcc_node *node = s->node;
    struct rcc_channels out = copied(s, operand(s, 0));
    struct rcc_channel row = {0};
    for (int64_t c = 0; c < out.count; c++)
        row = sum(row, times(out.items[c], 1 / sqrt((double)out.count)));
    for (struct rcc_channel *c = out.items; c < out.items + out.count; c++) {
        struct rcc_channel whole = out.axis == node->shape.rank - 1 ? row : *c;
        double likely = c->likely / fmax(whole.likely, 0x1p-126);
        *c = times(*c, 1 / fmax(hypot(whole.size, sqrt(node->attrs.eps)), 0x1p-126));
        c->likely = likely;
    }
    for (int i = 1; i < node->input_count; i++)
        out = with_operand(s, i == 1 ? RCC_OP_MUL : RCC_OP_ADD, out, i);
    return out;
}

static struct rcc_channels of_reduction(const struct step *s)
{
    const struct rcc_node *node = s->node;
    struct rcc_channels x = operand(s, 0);
    x = x.count > 1 && x.axis == node->attrs.axis ? all_alike(s, worst(x)) : copied(s, x);
    x.axis -= !node->attrs.keepdims && x.axis > node->attrs.axis;
    for (int64_t c = 0; node->op == RCC_OP_REDUCE_SUM && c < x.count; c++)
        x.items[c] = times(x.items[c], sqrt((double)node->inputs[0]->shape.dims[node->attrs.axis]));
    return x;
}

static struct rcc_channels of_concat(const struct step *s)
{
    const struct rcc_node *node = s->node;
    int axis = node->attrs.axis;
    struct rcc_channels out = operand(s, 0);
    bool joins_channels = node->shape.rank == 4 && axis == 1;
    for (int i = 1; !joins_channels && i < node->input_count; i++) {
        struct rcc_channels before = out.count > 1 && out.axis == axis ? all_alike(s, worst(out)) : out;
        struct rcc_channels part = operand(s, i);
        part = part.axis == axis || (before.count > 1 && before.axis != part.axis) ? all_alike(s, worst(part))
                                                                                   : part;
        out = new_channels(s, rcc_max(before.count, part.count), before.count > 1 ? before.axis : part.axis);
        for (int64_t c = 0; c < out.count; c++)
            out.items[c] = worse(at(before, c), at(part, c));
    }
    if (!joins_channels)
        return out;
    out = new_channels(s, node->shape.dims[axis], axis);
    struct rcc_channel *next = out.items;
    for (int i = 0; i < node->input_count; i++) {
        struct rcc_channels part = operand_along(s, i, axis);
        for (int64_t c = 0; c < node->inputs[i]->shape.dims[axis]; c++)
            *next++ = at(part, c);
    }
    return out;
}

static struct rcc_channels of_view(const struct step *s)
{
    const struct rcc_node *node = s->node;
    const struct rcc_shape *from = &node->inputs[0]->shape, *to = &node->shape;
    struct rcc_channels x = operand(s, 0);
    if (x.count == 1)
        return x;
    if (node->op == RCC_OP_SLICE && node->attrs.axis == x.axis) {
        struct rcc_channels out = new_channels(s, to->dims[x.axis], x.axis);
        for (int64_t c = 0; c < out.count; c++)
            out.items[c] = x.items[node->attrs.start + c * node->attrs.step];
        return out;
    }
    for (int axis = 0; node->op != RCC_OP_GATHER && axis < to->rank; axis++) {
        bool is_same = node->op == RCC_OP_TRANSPOSE ? node->attrs.perm[axis] == x.axis
                       : node->op == RCC_OP_RESHAPE ? stride_of(to, axis) == stride_of(from, x.axis)
                                                    : to->rank - axis == from->rank - x.axis;
        if (is_same && to->dims[axis] == x.count)
            return (struct rcc_channels){x.items, x.count, axis};
    }
    return all_alike(s, worst(x));
}

/* A grid is chosen to fit its values, so their size is known in its steps. Noise below a sixteenth of a step
 * is then not faint. */
static struct rcc_channels of_grid(const struct step *s)
{
    enum { USUAL_STEPS = 16, ALL_STEPS = 128 };
    const struct rcc_node *node = s->node;
    bool quantizes = node->op == RCC_OP_QUANTIZE;
    if (!rcc_constant_in_order(node->inputs[1]) ||
        rcc_dtypes[(quantizes ? node : node->inputs[0])->dtype].bits != 8)
        return (struct rcc_channels){0};
    struct rcc_channel step = worst(operand(s, 1)), x = worst(s->values[node->inputs[0]->id]);
    double steps = quantizes || s->loudness->is_loud ? ALL_STEPS : USUAL_STEPS;
    return all_alike(s, (struct rcc_channel){step.size * steps, step.likely * USUAL_STEPS, x.noise, 0});
}

/* Has no channels if the op has no rule. */
static struct rcc_channels of_node(const struct step *s)
{
    const struct rcc_node *node = s->node;
    enum rcc_op op = node->op;
    if (op == RCC_OP_QUANTIZE || op == RCC_OP_DEQUANTIZE)
        return of_grid(s);
    if (!rcc_dtypes[node->dtype].is_float || rcc_op_has(op, RCC_TRAIT_SOURCE) || op == RCC_OP_SCATTER ||
        rcc_constant_in_order(node))
        return (struct rcc_channels){0};
    if (op == RCC_OP_CAST && !rcc_dtypes[node->inputs[0]->dtype].is_float)
        return all_alike(
            s, (struct rcc_channel){
                   s->loudness->is_loud ? (node->inputs[0]->dtype == RCC_U8 ? UINT8_MAX : LOUDEST_SIZE) : 1,
                   1, 0, 0});
    if (rcc_op_has(op, RCC_TRAIT_PRODUCT))
        return op == RCC_OP_MATMUL      ? of_matmul(s)
               : op == RCC_OP_ATTENTION ? of_attention(s)
                                        : of_convolution(s);
    if (rcc_op_has(op, RCC_TRAIT_MOVES))
        return op == RCC_OP_CONCAT ? of_concat(s) : of_view(s);
    if (rcc_op_has(op, RCC_TRAIT_ROW))
        return op == RCC_OP_SOFTMAX             ? of_softmax(s)
               : rcc_op_has(op, RCC_TRAIT_NORM) ? of_norm(s)
                                                : of_reduction(s);
    if (rcc_op_has(op, RCC_TRAIT_WINDOW))
        return copied(s, operand_along(s, 0, 1));
    if (rcc_op_has(op, RCC_TRAIT_GENTLE) || op == RCC_OP_NEG || op == RCC_OP_ABS || op == RCC_OP_CAST)
        return of_activation(s);
    bool is_pair = op == RCC_OP_ADD || op == RCC_OP_SUB || op == RCC_OP_MUL || op == RCC_OP_MAX ||
                   op == RCC_OP_MIN || (op == RCC_OP_DIV && node->inputs[1]->constant);
    return is_pair ? of_pair(s) : (struct rcc_channels){0};
}

bool rcc_follow_channels(struct rcc_arena *arena, const struct rcc_node *node, struct rcc_channels *values,
                         struct rcc_loudness *loudness)
{
    values[node->id] = of_node(&(struct step){arena, node, values, loudness});
    return values[node->id].count > 0;
}
