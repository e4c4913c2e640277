#include "compiler/quantize/output_error.h"

#include <math.h>

enum { MOST_DEPTH = 32, FEWEST_CENTRED = 16, FEWEST_JUDGED_ALONE = 4 };

/* Values that hardly differ count as spread over this share of their size. */
#define LEAST_SPREAD (1.0 / 32)

struct sums {
    double values, squares, difference;
};

/* Of one part in one run. */
struct rcc_moments {
    int64_t count;
    struct sums plain, logits;
};

static bool keeps_order(const struct rcc_node *node)
{
    return node->op == RCC_OP_RESHAPE ||
           (node->op == RCC_OP_CAST && rcc_dtypes[node->inputs[0]->dtype].is_float);
}

static bool is_probability(const struct rcc_node *node)
{
    while (keeps_order(node) || rcc_is_view(node))
        node = node->inputs[0];
    return node->op == RCC_OP_SIGMOID || node->op == RCC_OP_SOFTMAX;
}

static bool keeps_parts(const struct rcc_node *node)
{
    bool is_scaled = (node->op == RCC_OP_MUL || node->op == RCC_OP_DIV || node->op == RCC_OP_ADD) &&
                     node->inputs[1]->constant && rcc_shape_equal(&node->shape, &node->inputs[0]->shape);
    return is_scaled || keeps_order(node) || node->op == RCC_OP_TRANSPOSE;
}

static bool has_parts(const struct rcc_node *node)
{
    while (keeps_parts(node))
        node = node->inputs[0];
    return node->op == RCC_OP_CONCAT;
}

static int64_t stride_of(const struct rcc_shape *shape, int axis)
{
    int64_t stride = 1;
    while (++axis < shape->rank)
        stride *= shape->dims[axis];
    return stride;
}

static uint32_t *transposed(struct rcc_arena *arena, const struct rcc_node *node, const uint32_t *given)
{
    int64_t count = rcc_shape_elements(&node->shape), strides[RCC_MAX_RANK];
    uint32_t *labels = RCC_NEW_ARRAY(arena, uint32_t, count);
    for (int d = 0; d < node->shape.rank; d++)
        strides[d] = stride_of(&node->inputs[0]->shape, node->attrs.perm[d]);
    for (int64_t i = 0; i < count; i++) {
        int64_t rest = i, from = 0;
        for (int d = node->shape.rank; d-- > 0; rest /= node->shape.dims[d])
            from += rest % node->shape.dims[d] * strides[d];
        labels[i] = given[from];
    }
    return labels;
}

/* The part of each of the node's elements. */
static uint32_t *label(struct rcc_arena *arena, struct rcc_judged_value *value, const struct rcc_node *node,
                       int depth)
{
    bool is_whole = depth == MOST_DEPTH || !has_parts(node);
    if (!is_whole && node->op != RCC_OP_CONCAT) {
        uint32_t *given = label(arena, value, node->inputs[0], depth + 1);
        return node->op == RCC_OP_TRANSPOSE ? transposed(arena, node, given) : given;
    }
    int64_t count = rcc_shape_elements(&node->shape);
    uint32_t *labels = RCC_NEW_ARRAY(arena, uint32_t, count);
    if (is_whole) {
        for (int64_t i = 0; i < count; i++)
            labels[i] = (uint32_t)value->parts.count;
        RCC_PUSH(arena, &value->parts,
                 (struct rcc_output_part){.name = depth ? node->name : NULL,
                                          .is_probability = is_probability(node)});
        return labels;
    }
    int64_t line = stride_of(&node->shape, node->attrs.axis - 1), offset = 0;
    for (int p = 0; p < node->input_count; p++) {
        const uint32_t *given = label(arena, value, node->inputs[p], depth + 1);
        int64_t length = stride_of(&node->inputs[p]->shape, node->attrs.axis - 1);
        for (int64_t i = 0; i < count / line; i++)
            memcpy(labels + i * line + offset, given + i * length, (size_t)length * sizeof *labels);
        offset += length;
    }
    return labels;
}

struct rcc_judged_value rcc_split_into_parts(struct rcc_arena *arena, const char *output,
                                             const struct rcc_node *node)
{
    struct rcc_judged_value value = {.output = output, .node = node};
    value.part_of = label(arena, &value, node, 0);
    value.moments = RCC_NEW_ARRAY(arena, struct rcc_moments, value.parts.count);
    return value;
}

/* The two margins are what fp16 can tell from 0 and from 1. */
static double logit(float p)
{
    return logf((fmaxf(p, 0) + 1e-6F) / (fmaxf(1 - p, 0) + 1e-3F));
}

static void add_value(struct sums *sums, double got, double want)
{
    sums->values += want;
    sums->squares += want * want;
    sums->difference += (got - want) * (got - want);
}

static double spread_of(const struct sums *sums, int64_t count)
{
    double offset = count < FEWEST_CENTRED ? 0 : sums->values * sums->values / (double)count;
    return fmax(sums->squares - offset, LEAST_SPREAD * LEAST_SPREAD * sums->squares);
}

void rcc_add_run(struct rcc_judged_value *value, const float *got, const float *want)
{
    memset(value->moments, 0, value->parts.count * sizeof *value->moments);
    for (int64_t i = 0, count = rcc_shape_elements(&value->node->shape); i < count; i++) {
        if (!isfinite(want[i])) /* a mask, which has no size */
            continue;
        struct rcc_moments *moments = &value->moments[value->part_of[i]];
        moments->count++;
        add_value(&moments->plain, got[i], want[i]);
        if (value->parts.items[value->part_of[i]].is_probability)
            add_value(&moments->logits, logit(got[i]), logit(want[i]));
    }
    for (size_t p = 0; p < value->parts.count; p++) {
        const struct rcc_moments *moments = &value->moments[p];
        struct rcc_output_part *part = &value->parts.items[p];
        part->runs++;
        struct rcc_squares run = {moments->plain.difference, spread_of(&moments->plain, moments->count)};
        /* Each run counts alike, or one loud sample would hide what the rest lose. A few values can all be
         * near 0 by chance, and probabilities have a scale of their own. */
        if (!part->is_probability && moments->count >= FEWEST_JUDGED_ALONE)
            run = (struct rcc_squares){pow(rcc_relative_error(run), 2), 1};
        part->values.difference += run.difference;
        part->values.length += run.length;
        part->logits.difference += moments->logits.difference;
        /* A logit has a natural unit, however little these ones differ. */
        part->logits.length += fmax(spread_of(&moments->logits, moments->count), (double)moments->count);
    }
}

double rcc_relative_error(struct rcc_squares squares)
{
    double error = squares.difference == 0 ? 0 : sqrt(squares.difference / squares.length);
    return isfinite(error) ? error : 1;
}

double rcc_take_error(struct rcc_output_part *part)
{
    if (part->is_probability) /* as long as one sure score in each run, at least */
        part->values.length = fmax(part->values.length, (double)part->runs);
    double error = fmax(rcc_relative_error(part->values), rcc_relative_error(part->logits));
    *part = (struct rcc_output_part){.name = part->name, .is_probability = part->is_probability};
    return error;
}

static const float *as_floats(struct rcc_arena *arena, const struct rcc_tensor *tensor)
{
    int64_t count = rcc_shape_elements(&tensor->shape);
    float *values = RCC_NEW_ARRAY(arena, float, count);
    rcc_constant_read_floats(rcc_constant_of_tensor(arena, tensor), 0, 1, count, values);
    return values;
}

size_t rcc_output_errors(struct rcc_arena *arena, const struct rcc_graph *graph, const struct rcc_tensor *got,
                         const struct rcc_tensor *want, struct rcc_output_error **out_errors)
{
    RCC_VEC(struct rcc_output_error) errors = {0};
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct rcc_graph_output *output = &graph->outputs.items[i];
        if (!rcc_dtypes[output->node->dtype].is_float)
            continue;
        struct rcc_judged_value value = rcc_split_into_parts(arena, output->name, output->node);
        rcc_add_run(&value, as_floats(arena, &got[i]), as_floats(arena, &want[i]));
        for (struct rcc_output_part *part = value.parts.items; part < value.parts.items + value.parts.count;
             part++)
            RCC_PUSH(arena, &errors,
                     (struct rcc_output_error){output->name, part->name, rcc_take_error(part)});
    }
    *out_errors = errors.items;
    return errors.count;
}
