#include "compiler/quantize/quantize_trial.h"

#include "compiler/execute/execute.h"
#include "compiler/reference/reference.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"

enum { ROWS_AT_ONCE = 64, SHOWN_PIXELS = 128 };

struct value {
    const struct rcc_constant *constant;
    struct rcc_ctx *owner; /* of its memory; NULL for what the graph or the caller holds */
    size_t last_reader;    /* 0 if no layer depends on it */
    bool needs_its_shape;  /* if not, only its rows are looked at, and more of them are better */
};

struct rcc_layer_trial {
    struct rcc_trial_plan plan;
    struct rcc_arena *arena;
    struct value *values; /* by id */
    RCC_VEC(struct rcc_ctx *) idle;
    struct rcc_ctx *executor_ctx;
    struct rcc_executor *executor;
    struct rcc_execution *execution; /* of the latest run */
};

static bool is_streamed_product(const struct rcc_layer_trial *t, const struct rcc_node *node)
{
    const struct rcc_layer *layer = t->plan.uses[node->id].layer;
    return node->op == RCC_OP_MATMUL && layer && layer->channel_axis >= 0;
}

static const struct rcc_constant *streamed_table(const struct rcc_node *node)
{
    if (node->op != RCC_OP_GATHER || node->attrs.axis != 0)
        return NULL;
    const struct rcc_node *table = node->inputs[0];
    return table->op == RCC_OP_CAST && rcc_dtypes[table->dtype].is_float ? table->inputs[0]->constant
                                                                         : table->constant;
}

static bool is_run(const struct rcc_layer_trial *t, const struct rcc_node *node)
{
    return t->values[node->id].last_reader ||
           (node->op == RCC_OP_MATMUL && rcc_is_in_int8(&t->plan.uses[node->id]));
}

static bool is_norm_of_rows(const struct rcc_node *node)
{
    bool is_norm = rcc_op_has(node->op, RCC_TRAIT_NORM);
    for (int i = 1; is_norm && i < node->input_count; i++)
        is_norm = node->inputs[i]->shape.rank <= 1;
    return is_norm;
}

/* As a decoder takes the last token for its logits. Any earlier one could have been the last. */
static bool takes_last_rows(const struct rcc_node *node)
{
    int axis = node->attrs.axis;
    return node->op == RCC_OP_SLICE && axis == node->shape.rank - 2 &&
           node->attrs.start + node->shape.dims[axis] == node->inputs[0]->shape.dims[axis];
}

struct rcc_layer_trial *rcc_new_layer_trial(struct rcc_arena *arena, const struct rcc_trial_plan *plan)
{
    struct rcc_layer_trial *t = RCC_NEW(arena, struct rcc_layer_trial);
    *t = (struct rcc_layer_trial){.plan = *plan,
                                  .arena = arena,
                                  .values = RCC_NEW_ARRAY(arena, struct value, plan->graph->nodes.count)};
    if (plan->executed_nodes) {
        t->executor_ctx = rcc_new_inner_ctx(arena);
        t->executor = rcc_new_executor(t->executor_ctx, plan->graph);
    }
    for (size_t id = plan->graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = plan->graph->nodes.items[id];
        bool is_product = is_streamed_product(t, node);
        bool takes_any_rows =
            is_product ? !t->values[id].last_reader : is_norm_of_rows(node) && !t->values[id].needs_its_shape;
        for (int i = streamed_table(node) != NULL; is_run(t, node) && i < node->input_count - is_product;
             i++) {
            struct value *operand = &t->values[node->inputs[i]->id];
            operand->last_reader = operand->last_reader ? operand->last_reader : id;
            operand->needs_its_shape |= i > 0 || !takes_any_rows;
        }
    }
    return t;
}

static const struct rcc_constant *operand_of(const struct rcc_layer_trial *t, const struct rcc_node *node,
                                             int i)
{
    return t->values[node->inputs[i]->id].constant;
}

static struct rcc_tensor new_tensor(struct rcc_ctx *own, enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    return (struct rcc_tensor){
        dtype, *shape,
        rcc_alloc(&own->arena, (size_t)rcc_shape_elements(shape), (size_t)rcc_dtypes[dtype].size)};
}

static const struct rcc_constant *zeros(struct rcc_ctx *own, enum rcc_dtype dtype,
                                        const struct rcc_shape *shape)
{
    struct rcc_constant no_spread = {.kind = RCC_CONSTANT_RANDOM, .dtype = dtype, .shape = *shape};
    return rcc_copy(&own->arena, &no_spread, 1, sizeof no_spread);
}

/* Cuts an axis, counted from the end, or lengthens it with its later half: a first token is unlike the rest.
 */
static const struct rcc_constant *resized(struct rcc_ctx *own, const struct rcc_constant *from, int place,
                                          int64_t length)
{
    struct rcc_shape shape = from->shape;
    int64_t old = shape.dims[shape.rank - place], inner = place == 2 ? shape.dims[shape.rank - 1] : 1;
    shape.dims[shape.rank - place] = length;
    struct rcc_tensor to = new_tensor(own, from->dtype, &shape);
    for (int64_t line = 0, lines = rcc_shape_elements(&shape) / inner; line < lines; line++) {
        int64_t at = line % length < old ? line % length : old / 2 + line % length % (old - old / 2);
        rcc_constant_read_as(from, (line / length * old + at) * inner, 1, inner, to.dtype,
                             (char *)to.data + line * inner * rcc_dtypes[to.dtype].size);
    }
    return rcc_constant_of_tensor(&own->arena, &to);
}

/* The node's op on operands whose shapes may differ from the graph's. */
static const struct rcc_constant *fold(struct rcc_ctx *own, const struct rcc_node *node,
                                       const struct rcc_constant *const *operands,
                                       const struct rcc_shape *shape)
{
    struct rcc_node copy = *node;
    copy.shape = *shape;
    copy.inputs = RCC_NEW_ARRAY(&own->arena, struct rcc_node *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        copy.inputs[i] = rcc_copy(&own->arena, node->inputs[i], 1, sizeof *node);
        copy.inputs[i]->shape = operands[i]->shape;
    }
    return rcc_reference_fold(own, &copy, operands);
}

static const struct rcc_constant *attend(struct rcc_ctx *own, const struct rcc_node *node,
                                         const struct rcc_constant **operands, int64_t most_rows)
{
    int axis = node->shape.rank - 2;
    int64_t queries = node->shape.dims[axis], dropped = queries - most_rows;
    int64_t keys = node->inputs[1]->shape.dims[axis] - (node->attrs.causal ? dropped : 0);
    if (dropped <= 0 || keys < 1)
        return fold(own, node, operands, &node->shape);
    for (int i = 0; i < 3; i++)
        operands[i] = resized(own, operands[i], 2, i ? keys : most_rows);
    for (int place = 2; node->input_count == 4 && place > 0; place--)
        if (operands[3]->shape.rank >= place && operands[3]->shape.dims[operands[3]->shape.rank - place] > 1)
            operands[3] = resized(own, operands[3], place, place == 2 ? most_rows : keys);
    struct rcc_shape shape = node->shape;
    shape.dims[axis] = most_rows;
    const struct rcc_constant *first = fold(own, node, operands, &shape);
    return first ? resized(own, first, 2, queries) : NULL;
}

/* A softmax or a norm ignores what a whole row has in common, so that must not excuse an error: GPT-2's
 * logits all lie near -100. A few values can be alike by chance, so they count as they are. */
static double spread_of(const float *row, int64_t count)
{
    enum { LEAST_CENTRED = 16 };
    double mean = 0, sum = 0;
    for (int64_t i = 0; count >= LEAST_CENTRED && i < count; i++)
        mean += row[i] / (double)count;
    for (int64_t i = 0; i < count; i++)
        sum += (row[i] - mean) * (row[i] - mean);
    return sum;
}

static void show_rows(const struct rcc_layer_trial *t, const struct rcc_node *node, const float *x,
                      const float *results, int64_t rows)
{
    const struct rcc_layer *layer = t->plan.uses[node->id].layer;
    int64_t cols = node->shape.dims[node->shape.rank - 1];
    for (int64_t row = 0; !layer->kept_reason && row < rows; row++) {
        double sum = spread_of(results + row * cols, cols);
        /* A slice of the channels stands for all of them. */
        t->plan.on_row(t->plan.user, node, x + row * layer->k, sum * (double)layer->n / (double)cols);
    }
}

static const struct rcc_constant *multiply(const struct rcc_layer_trial *t, struct rcc_ctx *own,
                                           const struct rcc_node *node)
{
    const struct rcc_layer_use *use = &t->plan.uses[node->id];
    const struct rcc_constant *x = operand_of(t, node, 0);
    int64_t k = use->layer->k, cols = node->shape.dims[node->shape.rank - 1];
    int64_t all_rows = rcc_shape_elements(&x->shape) / k, rows = rcc_min(all_rows, t->plan.most_rows);
    struct rcc_tensor results = new_tensor(own, RCC_F32, &(struct rcc_shape){2, {rows, cols}});
    float *some = RCC_NEW_ARRAY(&own->arena, float, rcc_min(rows, ROWS_AT_ONCE) * k);
    for (int64_t first = 0; first < rows; first += ROWS_AT_ONCE) {
        int64_t count = rcc_min(ROWS_AT_ONCE, rows - first);
        rcc_constant_read_floats(x, first * k, 1, count * k, some);
        rcc_multiply_by_weights(use, some, count, cols, (float *)results.data + first * cols);
        show_rows(t, node, some, (float *)results.data + first * cols, count);
    }
    struct rcc_constant product = *rcc_constant_of_tensor(&own->arena, &results);
    if (rows < all_rows && t->values[node->id].last_reader)
        product = *resized(own, &product, 2, all_rows);
    product.shape = node->shape;
    return rcc_copy(&own->arena, &product, 1, sizeof product);
}

static const struct rcc_constant *look_up(struct rcc_ctx *own, const struct rcc_node *node,
                                          const struct rcc_constant *indices)
{
    const struct rcc_constant *table = streamed_table(node);
    int64_t size = table->shape.dims[0], width = rcc_shape_elements(&table->shape) / size;
    struct rcc_tensor rows = new_tensor(own, node->dtype, &node->shape);
    for (int64_t i = 0, index; i < rcc_shape_elements(&indices->shape); i++) {
        rcc_constant_read_integers(indices, i, 1, 1, &index);
        if (index < -size || index >= size) /* the reference says which */
            return fold(own, node,
                        (const struct rcc_constant *[]){
                            zeros(own, node->dtype, &(struct rcc_shape){1, {size}}), indices},
                        &node->shape);
        rcc_constant_read_as(table, (index + size) % size * width, 1, width, node->dtype,
                             (char *)rows.data + i * width * rcc_dtypes[node->dtype].size);
    }
    return rcc_constant_of_tensor(&own->arena, &rows);
}

static const struct rcc_constant *evaluate(const struct rcc_layer_trial *t, struct rcc_ctx *own,
                                           const struct rcc_node *node)
{
    const struct value *value = &t->values[node->id];
    if (node->op == RCC_OP_STATE)
        return zeros(own, node->dtype, &node->shape);
    if (is_streamed_product(t, node))
        return multiply(t, own, node);
    if (streamed_table(node))
        return look_up(own, node, operand_of(t, node, 1));
    const struct rcc_constant **operands =
        RCC_NEW_ARRAY(&own->arena, const struct rcc_constant *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        operands[i] = operand_of(t, node, i);
    if (node->op == RCC_OP_ATTENTION)
        return attend(own, node, operands, t->plan.most_rows);
    if (takes_last_rows(node) && !value->needs_its_shape)
        return resized(own, operands[0], 2, operands[0]->shape.dims[node->attrs.axis]);
    if (node->op == RCC_OP_UPDATE) /* it reads no more of the state than it gave last time */
        operands[0] = value->constant ? value->constant : zeros(own, node->dtype, &node->shape);
    return fold(own, node, operands, is_norm_of_rows(node) ? &operands[0]->shape : &node->shape);
}

static void release(struct rcc_layer_trial *t, struct value *value)
{
    if (!value->owner)
        return;
    rcc_reset_inner_ctx(value->owner);
    RCC_PUSH(t->arena, &t->idle, value->owner);
    value->owner = NULL;
    value->constant = NULL;
}

static void release_if_done(struct rcc_layer_trial *t, const struct rcc_node *node, size_t now)
{
    if (t->values[node->id].last_reader <= now && !(t->plan.keeps_state && node->op == RCC_OP_UPDATE))
        release(t, &t->values[node->id]);
}

static void show_executed(void *trial, const struct rcc_node *node, const struct rcc_float_value *value)
{
    const struct rcc_layer_trial *t = trial;
    if (node->op != RCC_OP_MATMUL || !rcc_is_in_int8(&t->plan.uses[node->id]))
        return;
    const float *x = rcc_execution_value(t->execution, node->inputs[0])->reals;
    int64_t k = t->plan.uses[node->id].layer->k, cols = node->shape.dims[node->shape.rank - 1];
    int64_t rows = rcc_shape_elements(&node->shape) / cols, step = rcc_ceil_div(rows, SHOWN_PIXELS);
    for (int64_t first = 0; first < rows; first += step) {
        int64_t row = first + (int64_t)(rcc_random_at(node->id, (uint64_t)first) %
                                        (uint64_t)rcc_min(step, rows - first));
        show_rows(t, node, x + row * k, value->reals + row * cols, 1);
    }
}

static bool execute_first_nodes(struct rcc_layer_trial *t, const struct rcc_tensor *inputs)
{
    if (t->execution)
        rcc_end_execution(t->execution);
    t->execution = rcc_start_execution(t->executor, inputs);
    return rcc_execute(t->execution, t->plan.executed_nodes,
                       &(struct rcc_execution_observer){show_executed, t});
}

static const struct rcc_constant *executed_value(const struct rcc_layer_trial *t, const struct rcc_node *node)
{
    const struct rcc_float_value *value = rcc_execution_value(t->execution, node);
    return rcc_constant_of_tensor(t->arena,
                                  value->reals ? &(struct rcc_tensor){RCC_F32, node->shape, value->reals}
                                               : &(struct rcc_tensor){RCC_I64, node->shape, value->integers});
}

const struct rcc_diagnostic *rcc_run_layer_trial(struct rcc_layer_trial *t, const struct rcc_tensor *inputs)
{
    const struct rcc_graph *graph = t->plan.graph;
    if (t->executor && !execute_first_nodes(t, inputs))
        return &t->executor_ctx->diagnostics.items[t->executor_ctx->diagnostics.count - 1];
    for (size_t i = 0; i < graph->inputs.count; i++)
        t->values[graph->inputs.items[i]->id].constant = rcc_constant_of_tensor(t->arena, &inputs[i]);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        struct value *value = &t->values[id];
        if (node->constant)
            value->constant = node->constant;
        if (node->constant || node->op == RCC_OP_INPUT || !is_run(t, node))
            continue;
        if (id < t->plan.executed_nodes) {
            value->constant = value->last_reader >= t->plan.executed_nodes ? executed_value(t, node) : NULL;
            continue;
        }
        struct rcc_ctx *own = t->idle.count ? t->idle.items[--t->idle.count] : rcc_new_inner_ctx(t->arena);
        const struct rcc_constant *result = evaluate(t, own, node);
        if (!result)
            return &own->diagnostics.items[0];
        release(t, value);
        value->constant = result;
        value->owner = own;
        release_if_done(t, node, id);
        for (int i = 0; i < node->input_count; i++)
            release_if_done(t, node->inputs[i], id);
    }
    return NULL;
}
