/* Exporters compute sizes in the graph, from what Shape gives. Those small tensors are folded to constants as
 * any others, and keep a formula beside each number. One that is read as data is computed at run time. */
#include <math.h>

#include "compiler/front/onnx/symbols.h"
#include "compiler/reference/evaluate.h"

/* Below this, f32 holds whole numbers, and a quotient of two never rounds to a whole number. */
enum { FLOAT_LIMIT = 1 << 23, FINEST_FRACTION = 1 << 10, MOST_SYMBOLS = 64 };

struct symbols {
    const struct rcc_onnx_symbol *items;
    struct rcc_node *computed; /* once it is needed */
};

static struct symbols *entry_of(const struct rcc_onnx_model *model, const struct rcc_node *node)
{
    uintptr_t address = (uintptr_t)node;
    return model->symbols.count ? rcc_map_get(&model->symbols, &address, sizeof address) : NULL;
}

const struct rcc_onnx_symbol *rcc_onnx_symbols_of(const struct rcc_onnx_model *model,
                                                  const struct rcc_node *node)
{
    const struct symbols *entry = entry_of(model, node);
    return entry ? entry->items : NULL;
}

static uint64_t dims_in(const struct rcc_onnx_symbol *items, const struct rcc_node *node)
{
    uint64_t dims = 0;
    for (int64_t i = 0; items && i < rcc_shape_elements(&node->shape); i++)
        dims |= rcc_length_dims(items[i].length);
    return dims;
}

uint64_t rcc_onnx_dims_of(const struct rcc_onnx_model *model, const struct rcc_node *node)
{
    return node ? rcc_node_dims(node) | dims_in(rcc_onnx_symbols_of(model, node), node) : 0;
}

void rcc_onnx_keep_symbols(struct rcc_onnx_model *model, const struct rcc_node *node,
                           const struct rcc_onnx_symbol *items)
{
    if (!node || !dims_in(items, node))
        return;
    struct rcc_arena *arena = &model->ctx->arena;
    uintptr_t address = (uintptr_t)node;
    struct symbols entry = {items, NULL};
    rcc_map_put(arena, &model->symbols, rcc_copy(arena, &address, 1, sizeof address), sizeof address,
                rcc_copy(arena, &entry, 1, sizeof entry));
}

bool rcc_onnx_symbol_at(const struct rcc_onnx_model *model, const struct rcc_node *node, int64_t index,
                        struct rcc_onnx_symbol *out_symbol)
{
    const struct rcc_onnx_symbol *known = rcc_onnx_symbols_of(model, node);
    *out_symbol = known ? known[index] : (struct rcc_onnx_symbol){.divisor = 1};
    if (known)
        return true;
    if (!rcc_dtypes[node->dtype].is_float) {
        rcc_constant_read_integers(node->constant, index, 1, 1, &out_symbol->length.size);
        return true;
    }
    float value;
    rcc_constant_read_floats(node->constant, index, 1, 1, &value);
    while (value != floorf(value) && out_symbol->divisor <= FINEST_FRACTION) {
        value *= 2;
        out_symbol->divisor *= 2;
    }
    if (out_symbol->divisor > FINEST_FRACTION || !(fabsf(value) < FLOAT_LIMIT))
        return false;
    out_symbol->length.size = (int64_t)value;
    return true;
}

bool rcc_onnx_length_fits(struct rcc_length length, int64_t least, int64_t most)
{
    return (length.formula ? length.formula->least : length.size) >= least &&
           (length.formula ? length.formula->most : length.size) <= most;
}

/* The elements are numbered, and the op itself moves the numbers. */
static bool follow_moves(struct rcc_onnx_model *model, const struct rcc_node *node,
                         struct rcc_onnx_symbol *out)
{
    struct rcc_arena *arena = &model->ctx->arena;
    RCC_VEC(struct rcc_onnx_symbol) all = {0};
    struct rcc_node moving = *node;
    moving.dtype = RCC_I64;
    moving.inputs = rcc_copy(arena, node->inputs, (size_t)node->input_count, sizeof(struct rcc_node *));
    const struct rcc_constant **operands =
        RCC_NEW_ARRAY(arena, const struct rcc_constant *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const struct rcc_node *x = node->inputs[i];
        int64_t count = rcc_shape_elements(&x->shape);
        operands[i] = x->constant;
        if (node->op == RCC_OP_GATHER && i && !entry_of(model, x))
            continue;
        if (count > MOST_SYMBOLS || (node->op == RCC_OP_GATHER && i))
            return false;
        int64_t *numbers = RCC_NEW_ARRAY(arena, int64_t, count);
        for (int64_t j = 0; j < count; j++) {
            struct rcc_onnx_symbol symbol;
            if (!rcc_onnx_symbol_at(model, x, j, &symbol))
                return false;
            numbers[j] = (int64_t)all.count;
            RCC_PUSH(arena, &all, symbol);
        }
        moving.inputs[i] = rcc_copy(arena, x, 1, sizeof *x);
        moving.inputs[i]->dtype = RCC_I64;
        operands[i] = rcc_constant_of_tensor(arena, &(struct rcc_tensor){RCC_I64, x->shape, numbers});
    }
    const struct rcc_constant *moved = rcc_reference_fold(model->ctx, &moving, operands);
    for (int64_t i = 0; moved && all.items && i < rcc_shape_elements(&node->shape); i++) {
        int64_t number;
        rcc_constant_read_integers(moved, i, 1, 1, &number);
        out[i] = all.items[number];
    }
    return moved != NULL;
}

static enum rcc_op plain_op(const struct rcc_node *node)
{
    enum rcc_word word = node->attrs.word;
    return node->op != RCC_OP_WORD     ? node->op
           : word == RCC_WORD_WRAP_ADD ? RCC_OP_ADD
           : word == RCC_WORD_WRAP_SUB ? RCC_OP_SUB
           : word == RCC_WORD_WRAP_MUL ? RCC_OP_MUL
                                       : RCC_OP_WORD;
}

/* False unless the answer is the same at every size. */
static bool compare(const struct rcc_graph *graph, enum rcc_op op, struct rcc_length a, struct rcc_length b,
                    struct rcc_length *out_truth)
{
    struct rcc_length one = rcc_fixed(1);
    bool is_less = rcc_length_at_most(graph, rcc_length_add(graph, a, one), b),
         is_more = rcc_length_at_most(graph, rcc_length_add(graph, b, one), a);
    bool at_most = rcc_length_at_most(graph, a, b), at_least = rcc_length_at_most(graph, b, a);
    bool holds = op == RCC_OP_LESS ? is_less : op == RCC_OP_LESS_EQUAL ? at_most : at_most && at_least;
    *out_truth = rcc_fixed(holds);
    return holds || (op == RCC_OP_LESS ? at_least : op == RCC_OP_LESS_EQUAL ? is_more : is_less || is_more);
}

static bool follow_whole_numbers(const struct rcc_graph *graph, const struct rcc_node *node,
                                 struct rcc_length a, struct rcc_length b, struct rcc_length *out)
{
    static rcc_length_operator *const operators[RCC_OP_COUNT] = {
        [RCC_OP_ADD] = rcc_length_add, [RCC_OP_SUB] = rcc_length_sub, [RCC_OP_MUL] = rcc_length_mul,
        [RCC_OP_DIV] = rcc_length_div, [RCC_OP_MOD] = rcc_length_mod, [RCC_OP_MIN] = rcc_length_min,
        [RCC_OP_MAX] = rcc_length_max};
    enum rcc_op op = plain_op(node);
    if (op != RCC_OP_MIN && op != RCC_OP_MAX &&
        !(rcc_onnx_length_fits(a, -INT32_MAX / 2, INT32_MAX / 2) &&
          rcc_onnx_length_fits(b, -INT32_MAX / 2, INT32_MAX / 2)))
        return false;
    if (op == RCC_OP_EQUAL || op == RCC_OP_LESS || op == RCC_OP_LESS_EQUAL)
        return compare(graph, op, a, b, out);
    if (!operators[op] || ((op == RCC_OP_DIV || op == RCC_OP_MOD) && b.size < 1))
        return false;
    /* Integers round toward zero, and lengths down. */
    if (op == RCC_OP_DIV && a.size < 0)
        return false;
    if (op == RCC_OP_DIV && a.formula)
        rcc_require_at_most(graph, rcc_fixed(0), a,
                            rcc_format(graph->lengths->arena, "div '%s'", node->name));
    *out = operators[op](graph, a, b);
    return true;
}

static bool is_power_of_two(int64_t number)
{
    return !(number & (number - 1));
}

static bool follow_element(const struct rcc_graph *graph, const struct rcc_node *node,
                           const struct rcc_onnx_symbol *in, struct rcc_onnx_symbol *out)
{
    enum rcc_op op = plain_op(node);
    struct rcc_onnx_symbol a = in[0], b = in[node->input_count - 1];
    bool is_float = rcc_dtypes[node->dtype].is_float;
    *out = a;
    if (op == RCC_OP_WHERE) {
        *out = a.length.size ? in[1] : b;
    } else if (op == RCC_OP_NEG) {
        out->length = rcc_length_sub(graph, rcc_fixed(0), a.length);
    } else if (op == RCC_OP_FLOOR || (op == RCC_OP_CAST && !is_float)) {
        *out = (struct rcc_onnx_symbol){rcc_length_div(graph, a.length, rcc_fixed(a.divisor)), 1};
        return op == RCC_OP_FLOOR || a.divisor == 1 || rcc_length_at_most(graph, rcc_fixed(0), a.length);
    } else if (is_float && op == RCC_OP_DIV) {
        out->divisor *= b.length.size;
        return !b.length.formula && b.length.size > 0 && b.divisor == 1 && is_power_of_two(a.divisor);
    } else if (is_float && (op == RCC_OP_MUL || op == RCC_OP_ADD || op == RCC_OP_SUB)) {
        /* Only these fractions are not rounded. */
        if (!is_power_of_two(a.divisor) || !is_power_of_two(b.divisor))
            return false;
        out->divisor *= b.divisor;
        if (op != RCC_OP_MUL) {
            a.length = rcc_length_mul(graph, a.length, rcc_fixed(b.divisor));
            b.length = rcc_length_mul(graph, b.length, rcc_fixed(a.divisor));
        }
        return follow_whole_numbers(graph, node, a.length, b.length, &out->length);
    } else if (op != RCC_OP_CAST) {
        return a.divisor == 1 && b.divisor == 1 &&
               follow_whole_numbers(graph, node, a.length, b.length, &out->length);
    }
    return true;
}

static bool type_holds(enum rcc_dtype dtype, struct rcc_onnx_symbol symbol)
{
    if (rcc_dtypes[dtype].is_float)
        return dtype == RCC_F32 && symbol.divisor < FLOAT_LIMIT &&
               rcc_onnx_length_fits(symbol.length, -FLOAT_LIMIT, FLOAT_LIMIT);
    return (dtype != RCC_BOOL || !symbol.length.formula) &&
           rcc_onnx_length_fits(symbol.length, rcc_dtypes[dtype].min, rcc_dtypes[dtype].max);
}

const struct rcc_onnx_symbol *rcc_onnx_follow_symbols(struct rcc_onnx_model *model,
                                                      const struct rcc_node *node)
{
    enum { MOST_OPERANDS = 3 };
    int64_t count = rcc_shape_elements(&node->shape);
    if (count > MOST_SYMBOLS)
        return NULL;
    struct rcc_onnx_symbol *out = RCC_NEW_ARRAY(&model->ctx->arena, struct rcc_onnx_symbol, count);
    if (rcc_op_has(node->op, RCC_TRAIT_MOVES))
        return follow_moves(model, node, out) ? out : NULL;
    if (!rcc_is_elementwise(node) || node->input_count > MOST_OPERANDS)
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        struct rcc_onnx_symbol in[MOST_OPERANDS] = {0};
        for (int j = 0; j < node->input_count; j++)
            if (!rcc_onnx_symbol_at(model, node->inputs[j],
                                    rcc_broadcast_index(&node->inputs[j]->shape, &node->shape, i), &in[j]))
                return NULL;
        if (!follow_element(model->graph, node, in, &out[i]) || !type_holds(node->dtype, out[i]))
            return NULL;
    }
    return out;
}

static struct rcc_builder builder_for(struct rcc_onnx_model *model, const struct rcc_node *node)
{
    const char *name = rcc_format(&model->ctx->arena, "%s (step %zu)", node->name, model->graph->nodes.count);
    return (struct rcc_builder){model->ctx, model->graph, name, node->loc};
}

static struct rcc_node *add(struct rcc_onnx_model *model, const struct rcc_node *origin, enum rcc_op op,
                            struct rcc_node *const *inputs, int64_t count, struct rcc_attrs attrs)
{
    return rcc_graph_add(model->ctx, model->graph, op, builder_for(model, origin).name, origin->loc, inputs,
                         (int)count, &attrs);
}

static struct rcc_node *number_like(struct rcc_onnx_model *model, const struct rcc_node *like,
                                    struct rcc_length length)
{
    struct rcc_builder b = builder_for(model, like);
    struct rcc_node *number = rcc_add_length(&b, length);
    return like->dtype == RCC_I64
               ? number
               : add(model, like, RCC_OP_CAST, &number, 1, (struct rcc_attrs){.dtype = like->dtype});
}

struct rcc_node *rcc_onnx_at_run_time(struct rcc_onnx_model *model, struct rcc_node *node)
{
    struct symbols *entry = entry_of(model, node);
    if (!entry || entry->computed)
        return entry ? entry->computed : node;
    int64_t count = rcc_shape_elements(&node->shape);
    struct rcc_node *parts[MOST_SYMBOLS] = {0};
    for (int64_t i = 0; i < count; i++) {
        parts[i] = number_like(model, node, entry->items[i].length);
        if (entry->items[i].divisor != 1) {
            struct rcc_node *pair[] = {parts[i],
                                       number_like(model, node, rcc_fixed(entry->items[i].divisor))};
            parts[i] = add(model, node, RCC_OP_DIV, pair, 2, (struct rcc_attrs){0});
        }
        if (count > 1)
            parts[i] = add(model, node, RCC_OP_RESHAPE, &parts[i], 1, (struct rcc_attrs){.shape = {1, {1}}});
    }
    struct rcc_node *all =
        count > 1 ? add(model, node, RCC_OP_CONCAT, parts, count, (struct rcc_attrs){0}) : parts[0];
    if (all && all->shape.rank != node->shape.rank)
        all = add(model, node, RCC_OP_RESHAPE, &all, 1, (struct rcc_attrs){.shape = node->shape});
    entry->computed = all;
    return all;
}

uint64_t rcc_onnx_dims_behind(const struct rcc_onnx_model *model, const struct rcc_node *node)
{
    if (node->constant || !model->graph->lengths)
        return rcc_onnx_dims_of(model, node);
    bool *is_read = RCC_NEW_ARRAY(&model->ctx->arena, bool, node->id + 1);
    uint64_t dims = 0;
    is_read[node->id] = true;
    for (size_t id = node->id + 1; id-- > 0;) {
        const struct rcc_node *source = model->graph->nodes.items[id];
        if (!is_read[id])
            continue;
        if (source->op == RCC_OP_INPUT || source->op == RCC_OP_STATE)
            return 0;
        dims |= rcc_node_dims(source);
        for (int i = 0; i < source->input_count; i++)
            is_read[source->inputs[i]->id] = true;
    }
    return dims;
}
