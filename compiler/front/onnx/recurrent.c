/* RNN, GRU and LSTM, written out step by step. The inputs of all steps are multiplied at once, so a step has
 * only the product with its state. Gates and states are fp32, as a cell adds up its roundings over time. */
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/scope.h"

enum kind { RNN, GRU, LSTM };
enum operand { X, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };
enum { MOST_ACTIVATIONS = 3, MOST_DIRECTIONS = 2 };

/* The gates are the host's, so a product on the NPU costs each step a submit and two syncs. The host makes
 * this many MACs in about that time. All directions share the submit. */
enum { MOST_HOST_MACS = 1 << 17 };

enum curve { PLAIN, AFFINE, THRESHOLDED, SCALED_TANH, SOFTSIGN };

struct activation {
    const char *name;
    enum curve curve;
    enum rcc_op op;
    int parameters;     /* alpha, and then beta */
    double alpha, beta; /* NaN where ONNX has no default */
};

static const struct activation activations[] = {
    {"Sigmoid", PLAIN, RCC_OP_SIGMOID, 0, 0, 0},
    {"Tanh", PLAIN, RCC_OP_TANH, 0, 0, 0},
    {"Relu", PLAIN, RCC_OP_RELU, 0, 0, 0},
    {"Softplus", PLAIN, RCC_OP_SOFTPLUS, 0, 0, 0},
    {"LeakyRelu", PLAIN, RCC_OP_LEAKY_RELU, 1, 0.01, 0},
    {"Elu", PLAIN, RCC_OP_ELU, 1, 1, 0},
    {"HardSigmoid", PLAIN, RCC_OP_HARDSIGMOID, 2, 0.2, 0.5},
    {.name = "Softsign", .curve = SOFTSIGN},
    {.name = "ThresholdedRelu", .curve = THRESHOLDED, .parameters = 1, .alpha = 1},
    {.name = "Affine", .curve = AFFINE, .parameters = 2, .alpha = NAN, .beta = NAN},
    {.name = "ScaledTanh", .curve = SCALED_TANH, .parameters = 2, .alpha = NAN, .beta = NAN},
};

struct layer {
    struct rcc_onnx_op *op;
    enum kind kind;
    int gates, directions;
    int64_t steps, batch, hidden; /* as compiled */
    struct rcc_length true_steps;
    bool batch_first, backward, couples_gates, resets_product;
    double clip;
    struct activation activations[MOST_DIRECTIONS][MOST_ACTIVATIONS];
    struct rcc_node *x;       /* [steps, batch, inputs] */
    struct rcc_node *lengths; /* [batch, 1], one for all rows, or NULL */
};

/* One direction's constants. */
struct cell {
    const struct layer *layer;
    const struct activation *activations;
    struct rcc_node *weights;                  /* of the state: [hidden, gates * hidden] */
    struct rcc_node *late_weights, *late_bias; /* a GRU's, for the part that waits for its reset gate */
    struct rcc_node *peepholes;                /* or NULL */
};

/* Each is [batch, hidden]. */
struct state {
    struct rcc_node *h, *c;
};

static double next_parameter(struct rcc_onnx_op *op, const char *name, size_t *taken, double fallback)
{
    const Onnx__AttributeProto *list = rcc_onnx_attr(op, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS);
    double value = list && *taken < list->n_floats ? list->floats[(*taken)++] : fallback;
    if (isnan(value))
        rcc_onnx_refuse(op, "'%s' lacks a value for one of its activations", name);
    return value;
}

static void read_activations(struct layer *layer)
{
    struct rcc_onnx_op *op = layer->op;
    const Onnx__AttributeProto *names =
        rcc_onnx_attr(op, "activations", ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRINGS);
    size_t each = (size_t)layer->kind + 1, count = each * (size_t)layer->directions, alphas = 0, betas = 0;
    rcc_onnx_has_attr(op, "activation_alpha");
    rcc_onnx_has_attr(op, "activation_beta");
    /* The default of an RNN has two names, whatever its direction, and exporters copy it. */
    if (names && names->n_strings != count && !(layer->kind == RNN && names->n_strings == MOST_DIRECTIONS))
        rcc_onnx_refuse(op, "it names %zu activations, but it needs %zu", names->n_strings, count);
    for (size_t i = 0; i < count && !op->failed; i++) {
        const char *name = layer->kind != RNN && i % each == 0 ? "Sigmoid" : "Tanh";
        if (names)
            name = rcc_format(&op->ctx->arena, "%.*s", (int)names->strings[i].len,
                              rcc_onnx_text((const char *)names->strings[i].data));
        struct activation *found = &layer->activations[i / each][i % each];
        for (size_t j = 0; j < RCC_COUNT(activations); j++)
            if (!strcasecmp(name, activations[j].name))
                *found = activations[j];
        if (!found->name)
            rcc_onnx_refuse(op, "there is no activation '%s'", name);
        if (found->parameters > 0)
            found->alpha = next_parameter(op, "activation_alpha", &alphas, found->alpha);
        if (found->parameters > 1)
            found->beta = next_parameter(op, "activation_beta", &betas, found->beta);
    }
}

static struct rcc_node *sum(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    return rcc_onnx_binary(op, RCC_OP_ADD, a, b);
}

static struct rcc_node *times(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    return rcc_onnx_binary(op, RCC_OP_MUL, a, b);
}

static struct rcc_node *activate(struct rcc_onnx_op *op, const struct activation *f, struct rcc_node *x)
{
    switch (f->curve) {
    case AFFINE:
        return rcc_onnx_with_number(op, RCC_OP_ADD, rcc_onnx_with_number(op, RCC_OP_MUL, x, f->alpha),
                                    f->beta);
    case THRESHOLDED:
        return rcc_onnx_where(op, rcc_onnx_number_with(op, RCC_OP_LESS, f->alpha, x), x,
                              rcc_onnx_number_like(op, x, 0));
    case SCALED_TANH:
        x = rcc_onnx_unary(op, RCC_OP_TANH, rcc_onnx_with_number(op, RCC_OP_MUL, x, f->beta));
        return rcc_onnx_with_number(op, RCC_OP_MUL, x, f->alpha);
    case SOFTSIGN:
        return rcc_onnx_binary(op, RCC_OP_DIV, x,
                               rcc_onnx_with_number(op, RCC_OP_ADD, rcc_onnx_unary(op, RCC_OP_ABS, x), 1));
    default:
        return rcc_onnx_add(op, f->op, &x, 1, &(struct rcc_attrs){.alpha = f->alpha, .beta = f->beta});
    }
}

static struct rcc_node *gate(const struct cell *cell, int activation, struct rcc_node *x)
{
    const struct layer *layer = cell->layer;
    if (isfinite(layer->clip))
        x = rcc_onnx_add(layer->op, RCC_OP_CLIP, &x, 1,
                         &(struct rcc_attrs){.min = -layer->clip, .max = layer->clip});
    return activate(layer->op, &cell->activations[activation], x);
}

/* The columns of `count` gates. */
static struct rcc_node *part(const struct layer *layer, struct rcc_node *x, int first, int count)
{
    return x ? rcc_onnx_slice(layer->op, x, x->shape.rank - 1, first * layer->hidden, count * layer->hidden,
                              1)
             : NULL;
}

/* One index of the first axis, without that axis. */
static struct rcc_node *row(struct rcc_onnx_op *op, struct rcc_node *x, int64_t index)
{
    const struct rcc_onnx_value *taken =
        x ? rcc_onnx_take(op, rcc_onnx_value_of_node(op, x), 0, index) : NULL;
    return taken ? taken->node : NULL;
}

static struct rcc_node *stack(struct rcc_onnx_op *op, struct rcc_node *const *parts, int64_t count, int axis)
{
    struct rcc_onnx_value **values = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_onnx_value *, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = rcc_onnx_value_of_node(op, parts[i]);
    const struct rcc_onnx_value *all = rcc_onnx_stack(op, values, (int)count, axis);
    return all ? all->node : NULL;
}

static struct rcc_node *product(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *weights)
{
    return rcc_onnx_in_fp32(op, rcc_onnx_binary(op, RCC_OP_MATMUL, x, weights));
}

/* A state times weights. */
static struct rcc_node *feed_back(const struct layer *layer, struct rcc_node *h, struct rcc_node *weights)
{
    struct rcc_onnx_op *op = layer->op;
    if (!h || !weights)
        return NULL;
    if (layer->batch > MOST_HOST_MACS / layer->directions / layer->gates / layer->hidden / layer->hidden)
        return product(op, h, weights);
    struct rcc_node *terms =
        times(op, rcc_onnx_in_fp32(op, stack(op, &h, 1, 1)), rcc_onnx_swap_axes(op, weights, 0, 1));
    return rcc_onnx_add(op, RCC_OP_REDUCE_SUM, &terms, 1, &(struct rcc_attrs){.axis = 2});
}

static struct state rnn_step(const struct cell *cell, struct rcc_node *input, struct state old)
{
    struct rcc_onnx_op *op = cell->layer->op;
    return (struct state){.h = gate(cell, 0, sum(op, input, feed_back(cell->layer, old.h, cell->weights)))};
}

static struct state gru_step(const struct cell *cell, struct rcc_node *input, struct state old)
{
    enum { UPDATE, RESET, NEW };
    const struct layer *layer = cell->layer;
    struct rcc_onnx_op *op = layer->op;
    struct rcc_node *fed = feed_back(cell->layer, old.h, cell->weights), *late;
    struct rcc_node *update =
        gate(cell, 0, sum(op, part(layer, input, UPDATE, 1), part(layer, fed, UPDATE, 1)));
    struct rcc_node *reset = gate(cell, 0, sum(op, part(layer, input, RESET, 1), part(layer, fed, RESET, 1)));
    if (layer->resets_product) {
        late = part(layer, fed, NEW, 1);
        late = times(op, reset, cell->late_bias ? sum(op, late, cell->late_bias) : late);
    } else {
        late = feed_back(layer, times(op, reset, old.h), cell->late_weights);
    }
    struct rcc_node *fresh = gate(cell, 1, sum(op, part(layer, input, NEW, 1), late));
    fresh = times(op, rcc_onnx_number_with(op, RCC_OP_SUB, 1, update), fresh);
    return (struct state){.h = sum(op, fresh, times(op, update, old.h))};
}

enum lstm_gate { INPUT, OUTPUT, FORGET, CANDIDATE };

static struct rcc_node *lstm_gate(const struct cell *cell, struct rcc_node *input, struct rcc_node *fed,
                                  enum lstm_gate which, struct rcc_node *c)
{
    const struct layer *layer = cell->layer;
    struct rcc_node *x = sum(layer->op, part(layer, input, (int)which, 1), part(layer, fed, (int)which, 1));
    if (cell->peepholes && which != CANDIDATE)
        x = sum(layer->op, x, times(layer->op, part(layer, cell->peepholes, (int)which, 1), c));
    return gate(cell, which == CANDIDATE, x);
}

/* As in ONNX Runtime, `clip` bounds the gates' sums and not the cell. */
static struct state lstm_step(const struct cell *cell, struct rcc_node *input, struct state old)
{
    struct rcc_onnx_op *op = cell->layer->op;
    struct rcc_node *fed = feed_back(cell->layer, old.h, cell->weights);
    struct rcc_node *admit = lstm_gate(cell, input, fed, INPUT, old.c);
    struct rcc_node *keep = cell->layer->couples_gates ? rcc_onnx_number_with(op, RCC_OP_SUB, 1, admit)
                                                       : lstm_gate(cell, input, fed, FORGET, old.c);
    struct rcc_node *added = times(op, admit, lstm_gate(cell, input, fed, CANDIDATE, NULL));
    struct rcc_node *c = sum(op, times(op, keep, old.c), added);
    struct rcc_node *shown = lstm_gate(cell, input, fed, OUTPUT, c);
    return (struct state){times(op, shown, activate(op, &cell->activations[2], c)), c};
}

/* One direction's part of an operand, in f32, or NULL if it is omitted. */
static struct rcc_node *operand(const struct layer *layer, enum operand which, int direction)
{
    struct rcc_node *x = rcc_onnx_input(layer->op, (int)which);
    if (x && layer->batch_first && (which == FIRST_H || which == FIRST_C))
        x = rcc_onnx_swap_axes(layer->op, x, 0, 1);
    return rcc_onnx_cast(layer->op, row(layer->op, x, direction), RCC_F32);
}

static struct rcc_node *weights_of(const struct layer *layer, enum operand which, int direction)
{
    return rcc_onnx_transpose(layer->op, operand(layer, which, direction), (int[RCC_MAX_RANK]){1, 0});
}

static struct rcc_node *first_state(const struct layer *layer, enum operand which, int direction)
{
    struct rcc_node *given = operand(layer, which, direction);
    struct rcc_sizes sizes = {2, {rcc_onnx_length(layer->op, layer->x, 1), rcc_fixed(layer->hidden)}};
    return given ? given : rcc_onnx_expand_to(layer->op, rcc_onnx_scalar(layer->op, RCC_F32, 0), &sizes);
}

/* Fills in the cell, and gives what the inputs and the biases add to the gates at every step. */
static struct rcc_node *prepare(const struct layer *layer, int direction, struct cell *out_cell)
{
    struct rcc_onnx_op *op = layer->op;
    struct cell cell = {.layer = layer,
                        .activations = layer->activations[direction],
                        .weights = weights_of(layer, R, direction),
                        .peepholes = operand(layer, PEEPHOLES, direction)};
    struct rcc_node *biases = operand(layer, BIAS, direction),
                    *second = part(layer, biases, layer->gates, layer->gates);
    if (layer->kind == GRU && layer->resets_product) {
        cell.late_bias = part(layer, second, 2, 1);
        second = rcc_onnx_pad(op, part(layer, second, 0, 2), 0, 0, layer->hidden, NULL);
    } else if (layer->kind == GRU) {
        cell.late_weights = part(layer, cell.weights, 2, 1);
        cell.weights = part(layer, cell.weights, 0, 2);
    }
    *out_cell = cell;
    struct rcc_node *inputs = product(op, layer->x, weights_of(layer, W, direction));
    return biases ? sum(op, inputs, sum(op, part(layer, biases, 0, layer->gates), second)) : inputs;
}

static struct rcc_node *is_within(const struct layer *layer, int64_t step)
{
    return rcc_onnx_number_with(layer->op, RCC_OP_LESS, (double)step, layer->lengths);
}

/* Past its length a row keeps its state and gives zeros, so a backward pass starts at its last true step. */
static struct state run_direction(const struct layer *layer, int direction, struct rcc_node **out_steps)
{
    static struct state (*const steppers[])(const struct cell *, struct rcc_node *, struct state) = {
        [RNN] = rnn_step, [GRU] = gru_step, [LSTM] = lstm_step};
    struct rcc_onnx_op *op = layer->op;
    struct cell cell;
    struct rcc_node *inputs = prepare(layer, direction, &cell), *zero = rcc_onnx_scalar(op, RCC_F32, 0);
    struct state state = {first_state(layer, FIRST_H, direction), first_state(layer, FIRST_C, direction)};
    for (int64_t i = 0; i < layer->steps && !op->failed; i++) {
        int64_t step = direction || layer->backward ? layer->steps - 1 - i : i;
        struct state next = steppers[layer->kind](&cell, row(op, inputs, step), state);
        out_steps[step] = next.h;
        if (layer->lengths) {
            struct rcc_node *counts = is_within(layer, step);
            out_steps[step] = rcc_onnx_where(op, counts, next.h, zero);
            next.h = rcc_onnx_where(op, counts, next.h, state.h);
            next.c = next.c ? rcc_onnx_where(op, counts, next.c, state.c) : NULL;
        }
        state = next;
    }
    if (rcc_onnx_input(op, LENGTHS)) { /* ONNX Runtime ends a row of no steps with zeros */
        state.h = rcc_onnx_where(op, is_within(layer, 0), state.h, zero);
        state.c = state.c ? rcc_onnx_where(op, is_within(layer, 0), state.c, zero) : NULL;
    }
    return state;
}

static void need_shape(struct rcc_onnx_op *op, enum operand which, struct rcc_shape shape)
{
    const struct rcc_node *x = rcc_onnx_input(op, (int)which);
    enum rcc_dtype dtype = which == LENGTHS ? RCC_I32 : rcc_onnx_input(op, X)->dtype;
    if (x && (x->dtype != dtype || !rcc_shape_equal(&x->shape, &shape)))
        rcc_onnx_refuse(op, "'%s' is %s, but it must be %s", op->state->inputs[which]->name,
                        RCC_ONNX_TYPE_OF(x), rcc_type_text(dtype, &shape).text);
}

#define SHAPE(count, ...) ((struct rcc_shape){.rank = (count), .dims = {__VA_ARGS__}})

static bool read_sizes(struct layer *layer)
{
    struct rcc_onnx_op *op = layer->op;
    const struct rcc_node *x = rcc_onnx_input(op, X), *r = rcc_onnx_input(op, R);
    if (!rcc_onnx_need_rank(op, x, 3, 3) || !rcc_onnx_need_rank(op, r, 3, 3))
        return false;
    int64_t ways = layer->directions, hidden = r->shape.dims[2], rows = layer->gates * hidden;
    layer->hidden = hidden;
    layer->steps = x->shape.dims[layer->batch_first];
    layer->batch = x->shape.dims[!layer->batch_first];
    if (!rcc_dtypes[x->dtype].is_float)
        rcc_onnx_refuse(op, "only floats are supported");
    if (rcc_onnx_attr_int(op, "hidden_size", hidden) != hidden)
        rcc_onnx_refuse(op, "its weights have a hidden_size of %" PRId64 ", and it gives another", hidden);
    if (layer->steps > RCC_ONNX_MAX_PARTS)
        rcc_onnx_refuse(op,
                        "it has %" PRId64
                        " steps, and the limit is %d; run shorter pieces, and pass each one's "
                        "last state to the next",
                        layer->steps, RCC_ONNX_MAX_PARTS);
    struct rcc_shape state =
        layer->batch_first ? SHAPE(3, layer->batch, ways, hidden) : SHAPE(3, ways, layer->batch, hidden);
    need_shape(op, W, SHAPE(3, ways, rows, x->shape.dims[2]));
    need_shape(op, R, SHAPE(3, ways, rows, hidden));
    need_shape(op, BIAS, SHAPE(2, ways, 2 * rows));
    need_shape(op, LENGTHS, SHAPE(1, layer->batch));
    need_shape(op, FIRST_H, state);
    need_shape(op, FIRST_C, state);
    need_shape(op, PEEPHOLES, SHAPE(2, ways, 3 * hidden));
    return !op->failed;
}

/* Looking them up makes one that is negative or too long fail the run. */
static struct rcc_node *checked_lengths(const struct layer *layer)
{
    struct rcc_onnx_op *op = layer->op;
    struct rcc_node *given = rcc_onnx_input(op, LENGTHS);
    struct rcc_node *most = rcc_onnx_length_value(op, layer->true_steps);
    if (!given)
        return layer->true_steps.formula ? most : NULL;
    int64_t count = layer->steps + 1, *table = rcc_onnx_new_table(op, count);
    for (int64_t i = 0; table && i < count; i++)
        table[i] = i;
    given = rcc_onnx_cast(op, given, RCC_I64);
    struct rcc_node *is_outside =
        rcc_onnx_binary(op, RCC_OP_OR, rcc_onnx_with_number(op, RCC_OP_LESS, given, 0),
                        rcc_onnx_binary(op, RCC_OP_LESS, most, given));
    given = rcc_onnx_where(op, is_outside, rcc_onnx_number_like(op, given, (double)count), given);
    given = rcc_onnx_gather(op, rcc_onnx_tensor(op, RCC_I64, &SHAPE(1, count), table), given, 0);
    return stack(op, &given, 1, 1);
}

/* All the compiled steps are run. Those past the true length get zeros, as filler could overflow. */
static struct rcc_node *all_steps(const struct layer *layer, struct rcc_node *x)
{
    struct rcc_onnx_op *op = layer->op;
    struct rcc_node *places = rcc_onnx_range(op, rcc_fixed(0), rcc_fixed(layer->steps), 1);
    struct rcc_node *is_true =
        rcc_onnx_binary(op, RCC_OP_LESS, rcc_onnx_reshape(op, places, &SHAPE(3, layer->steps, 1, 1)),
                        rcc_onnx_length_value(op, layer->true_steps));
    return rcc_onnx_where(op, is_true, rcc_onnx_slice_by(op, x, 0, rcc_fixed(0), rcc_fixed(layer->steps), 1),
                          rcc_onnx_scalar(op, RCC_F32, 0));
}

static bool read_layer(struct layer *layer)
{
    static const int gates[] = {[RNN] = 1, [GRU] = 3, [LSTM] = 4};
    struct rcc_onnx_op *op = layer->op;
    const char *direction = rcc_onnx_attr_string(op, "direction", "forward");
    layer->gates = gates[layer->kind];
    layer->backward = !strcasecmp(direction, "reverse");
    layer->directions = strcasecmp(direction, "bidirectional") ? 1 : 2;
    if (!layer->backward && layer->directions == 1 && strcasecmp(direction, "forward") != 0)
        rcc_onnx_refuse(op, "there is no direction '%s'", direction);
    layer->batch_first = rcc_onnx_attr_int(op, "layout", 0);
    layer->couples_gates = layer->kind == LSTM && rcc_onnx_attr_int(op, "input_forget", 0);
    layer->resets_product = layer->kind == GRU && rcc_onnx_attr_int(op, "linear_before_reset", 0);
    layer->clip = rcc_onnx_attr_float(op, "clip", INFINITY);
    if (!(layer->clip > 0))
        rcc_onnx_refuse(op, "clip is %g, but it must be above 0", layer->clip);
    read_activations(layer);
    if (!read_sizes(layer))
        return false;
    layer->x = rcc_onnx_cast(op, rcc_onnx_input(op, X), RCC_F32);
    if (layer->x && layer->batch_first)
        layer->x = rcc_onnx_swap_axes(op, layer->x, 0, 1);
    layer->true_steps = rcc_onnx_length(op, layer->x, 0);
    if (layer->true_steps.formula)
        layer->x = all_steps(layer, layer->x);
    layer->lengths = checked_lengths(layer);
    return !op->failed;
}

static void set_result(const struct layer *layer, int index, struct rcc_node *const *directions, int axis)
{
    struct rcc_onnx_op *op = layer->op;
    if (rcc_onnx_wants_output(op, index))
        rcc_onnx_set_output(
            op, index,
            rcc_onnx_cast(op, stack(op, directions, layer->directions, axis), rcc_onnx_input(op, X)->dtype));
}

static void convert_recurrence(struct rcc_onnx_op *op)
{
    struct layer layer = {.op = op, .kind = (enum kind)op->variant};
    if (!read_layer(&layer))
        return;
    struct rcc_node *all[MOST_DIRECTIONS] = {0}, *h[MOST_DIRECTIONS] = {0}, *c[MOST_DIRECTIONS] = {0};
    struct rcc_node **steps = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_node *, layer.steps);
    for (int direction = 0; direction < layer.directions; direction++) {
        struct state last = run_direction(&layer, direction, steps);
        h[direction] = last.h;
        c[direction] = last.c;
        if (rcc_onnx_wants_output(op, 0))
            all[direction] = rcc_onnx_slice_by(op, stack(op, steps, layer.steps, layer.batch_first),
                                               layer.batch_first, rcc_fixed(0), layer.true_steps, 1);
    }
    set_result(&layer, 0, all, 1 + layer.batch_first);
    set_result(&layer, 1, h, layer.batch_first);
    if (layer.kind == LSTM)
        set_result(&layer, 2, c, layer.batch_first);
}

const struct rcc_onnx_converter rcc_onnx_recurrent_ops[] = {
    {"RNN", convert_recurrence, 7, 3, 6, RNN, RCC_ONNX_FOLLOWS_LENGTHS},
    {"GRU", convert_recurrence, 7, 3, 6, GRU, RCC_ONNX_FOLLOWS_LENGTHS},
    {"LSTM", convert_recurrence, 7, 3, 8, LSTM, RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
