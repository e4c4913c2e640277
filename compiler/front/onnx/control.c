/* If, Loop, Scan and SequenceMap. Loops are written out. What a run-time condition decides is computed either
 * way, under a guard, and chosen with `where`. */
#include <inttypes.h>

#include "compiler/front/onnx/scope.h"
#include "compiler/front/onnx/symbols.h"
#include "ir/base/numbers.h"

/* Of one loop. Even an empty body takes a few nodes in each. */
enum { MAX_PASSES = 65536 };

typedef struct rcc_onnx_value *values[];

static struct rcc_onnx_value **new_values(struct rcc_onnx_op *op, int64_t count)
{
    return RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_onnx_value *, count);
}

/* Of rank 0, or NULL after refusing the node. */
static struct rcc_node *condition_of(struct rcc_onnx_op *op, const struct rcc_onnx_value *value)
{
    if (rcc_onnx_need_tensor(op, value) &&
        (value->node->dtype != RCC_BOOL || rcc_shape_elements(&value->node->shape) != 1))
        rcc_onnx_refuse(op, "the condition '%s' is %s, but it must be one bool", value->name,
                        RCC_ONNX_TYPE_OF(value->node));
    return op->failed ? NULL : rcc_onnx_reshape(op, value->node, &(struct rcc_shape){0});
}

/* A model tests a size because its other branch would not work there. So where sizes alone decide, the model
 * is read again with those as numbers. */
static bool waits_for_sizes(struct rcc_onnx_op *op, const struct rcc_node *condition)
{
    uint64_t dims = rcc_onnx_dims_behind(op->state->model, condition);
    rcc_onnx_make_exact(op, dims, "branches on it");
    if (dims)
        rcc_onnx_refuse(op, "its condition depends on a size that is not fixed");
    return dims != 0;
}

static bool is_known_as(const struct rcc_node *condition, bool truth)
{
    int64_t known = !truth;
    if (condition && condition->constant)
        rcc_constant_read_integers(condition->constant, 0, 1, 1, &known);
    return (known != 0) == truth;
}

static void hint_binding(struct rcc_onnx_op *op, const struct rcc_node *condition)
{
    while (condition->input_count) {
        int varying = 0;
        while (varying + 1 < condition->input_count && rcc_onnx_is_constant(op, condition->inputs[varying]))
            varying++;
        condition = condition->inputs[varying];
    }
    if (condition->op == RCC_OP_INPUT)
        rcc_hint(op->ctx,
                 "the condition depends on the input '%s'. If that never changes, give it with --bind "
                 "NAME=FILE; otherwise export a model for each case",
                 condition->name);
}

static struct rcc_onnx_value *choose(struct rcc_onnx_op *op, struct rcc_node *condition,
                                     struct rcc_onnx_value *a, struct rcc_onnx_value *b)
{
    if (op->failed || a == b || (a->holds_nothing && b->holds_nothing))
        return a;
    if (a->sequence && b->sequence && a->sequence->count == b->sequence->count) {
        struct rcc_onnx_value *made = rcc_onnx_new_sequence(op, a->sequence->count);
        for (int i = 0; made && i < a->sequence->count; i++)
            made->sequence->items[i] = choose(op, condition, a->sequence->items[i], b->sequence->items[i]);
        return made;
    }
    if (!a->node || !b->node || a->node->dtype != b->node->dtype ||
        !rcc_shape_equal(&a->node->shape, &b->node->shape)) {
        rcc_onnx_refuse(op, "a result is %s or %s, by a condition that is known only at run time",
                        rcc_onnx_describe(&op->ctx->arena, a), rcc_onnx_describe(&op->ctx->arena, b));
        hint_binding(op, condition);
        return NULL;
    }
    for (int i = 0; i < a->node->shape.rank; i++)
        if (!rcc_length_equal(rcc_onnx_length(op, a->node, i), rcc_onnx_length(op, b->node, i)))
            rcc_onnx_make_exact(op, rcc_axis_dims(a->node, i) | rcc_axis_dims(b->node, i),
                                "chooses between results of two sizes");
    if (a->node == b->node || rcc_onnx_is_empty(&a->node->shape))
        return a;
    return rcc_onnx_compute(op, "Where", (values){rcc_onnx_value_of_node(op, condition), a, b}, 3, 0);
}

/* `condition` is NULL if the branch is surely taken. */
static struct rcc_onnx_value **read_branch(struct rcc_onnx_op *op, const char *name,
                                           struct rcc_node *condition)
{
    struct rcc_onnx_scope scope = rcc_onnx_subgraph(op, name, 0);
    if (scope.proto->n_output < (size_t)op->output_count)
        rcc_onnx_refuse(op, "it has %d results, but its %s has %zu", op->output_count, name,
                        scope.proto->n_output);
    if (condition)
        scope.guard = rcc_onnx_new_guard(op, scope.guard, condition);
    size_t earlier_errors = op->ctx->error_count;
    struct rcc_onnx_value **results =
        rcc_onnx_read_body(op, scope, NULL, rcc_onnx_wanted_outputs(op, scope.proto->n_output));
    if (condition && op->ctx->error_count > earlier_errors &&
        !op->ctx->diagnostics.items[op->ctx->diagnostics.count - 1].hint)
        hint_binding(op, condition);
    return results;
}

static void convert_if(struct rcc_onnx_op *op)
{
    struct rcc_node *condition = condition_of(op, op->state->inputs[0]);
    rcc_onnx_has_attr(op, "then_branch");
    rcc_onnx_has_attr(op, "else_branch");
    if (!condition || waits_for_sizes(op, condition))
        return;
    if (condition->constant) {
        struct rcc_onnx_value **results =
            read_branch(op, is_known_as(condition, true) ? "then_branch" : "else_branch", NULL);
        for (int i = 0; results && i < op->output_count; i++)
            rcc_onnx_set_output_value(op, i, results[i]);
        return;
    }
    struct rcc_onnx_value **then = read_branch(op, "then_branch", condition);
    struct rcc_onnx_value **otherwise =
        read_branch(op, "else_branch", rcc_onnx_unary(op, RCC_OP_NOT, condition));
    for (int i = 0; then && otherwise && i < op->output_count; i++)
        if (rcc_onnx_wants_output(op, i))
            rcc_onnx_set_output_value(op, i, choose(op, condition, then[i], otherwise[i]));
}

/* A body's outputs are `skipped` that the node does not give, `carried` that feed the next pass, and then
 * those that are collected from each pass. */
struct loop {
    struct rcc_onnx_scope body;
    int skipped, carried, collected;
    bool *wanted;                             /* by output of the body */
    RCC_VEC(struct rcc_onnx_value **) passes; /* the collected outputs of each */
};

static struct loop start_loop(struct rcc_onnx_op *op, int input_count, int skipped, int carried)
{
    struct loop loop = {
        .body = rcc_onnx_subgraph(op, "body", input_count), .skipped = skipped, .carried = carried};
    int count = (int)loop.body.proto->n_output;
    loop.collected = count - skipped - carried;
    if (loop.collected < 0 || op->output_count > count - skipped)
        rcc_onnx_refuse(op, "its body has only %d outputs", count);
    loop.wanted = RCC_NEW_ARRAY(&op->ctx->arena, bool, count);
    for (int i = 0; i < count; i++)
        loop.wanted[i] = i < skipped + carried || rcc_onnx_wants_output(op, i - skipped);
    return loop;
}

static struct rcc_onnx_value **read_pass(struct rcc_onnx_op *op, struct loop *loop,
                                         struct rcc_onnx_value **inputs)
{
    struct rcc_onnx_value **outputs = rcc_onnx_read_body(op, loop->body, inputs, loop->wanted);
    if (outputs)
        RCC_PUSH(&op->ctx->arena, &loop->passes, outputs + loop->skipped + loop->carried);
    return outputs;
}

/* One output of every pass, as a sequence. NULL if nothing reads it. */
static struct rcc_onnx_value *collect(struct rcc_onnx_op *op, const struct loop *loop, int index,
                                      bool backward)
{
    size_t count = loop->passes.count;
    struct rcc_onnx_value *made =
        rcc_onnx_wants_output(op, loop->carried + index) ? rcc_onnx_new_sequence(op, (int64_t)count) : NULL;
    for (size_t i = 0; made && i < count && rcc_onnx_need_tensor(op, loop->passes.items[i][index]); i++)
        made->sequence->items[backward ? count - 1 - i : i] = loop->passes.items[i][index];
    return op->failed ? NULL : made;
}

static struct rcc_onnx_value *stacked(struct rcc_onnx_op *op, const struct loop *loop, int index,
                                      bool backward, int64_t axis)
{
    const struct rcc_onnx_value *parts = collect(op, loop, index, backward);
    if (parts && !parts->sequence->count)
        rcc_onnx_refuse(op, "it makes no pass, so what it collects has no shape");
    return parts ? rcc_onnx_stack(op, parts->sequence->items, parts->sequence->count, axis) : NULL;
}

static bool need_operands(struct rcc_onnx_op *op, int first)
{
    for (int i = first; i < op->input_count; i++)
        if (!op->state->inputs[i])
            rcc_onnx_refuse(op, "operand %d is missing", i + 1);
    return !op->failed;
}

/* Whether a pass can be written out when only a run knows if the loop gets that far. */
static bool may_exit_early(struct rcc_onnx_op *op, const struct loop *loop, int64_t most,
                           struct rcc_node *going)
{
    bool collects = false;
    for (int i = 0; i < loop->collected; i++)
        collects = collects || rcc_onnx_wants_output(op, loop->carried + i);
    if (!collects && most <= MAX_PASSES)
        return true;
    if (collects)
        rcc_onnx_refuse(op, "it collects a result from each pass, and only a run knows how many there are; "
                            "write those into a tensor of a fixed size instead");
    else
        rcc_onnx_refuse(op,
                        "only a run knows when it ends, so it needs a trip count of at most %d; export it "
                        "as a `for` loop with a `break`",
                        MAX_PASSES);
    hint_binding(op, going);
    return false;
}

/* Without a condition as an operand, ONNX's text would ignore the body's. Its reference and ONNX Runtime obey
 * it. */
static void convert_loop(struct rcc_onnx_op *op)
{
    struct rcc_onnx_value *const *operands = op->state->inputs;
    int carried = (int)rcc_max(op->input_count - 2, 0);
    struct loop loop = start_loop(op, 2 + carried, 1, carried);
    if (!need_operands(op, 2) || (op->input_count && operands[0] && !rcc_onnx_need_tensor(op, operands[0])))
        return;
    int64_t most = rcc_onnx_input_int(op, 0, INT64_MAX);
    struct rcc_onnx_value *yes = rcc_onnx_value_of_node(op, rcc_onnx_scalar(op, RCC_BOOL, 1));
    struct rcc_onnx_value *first = op->input_count > 1 && operands[1] ? operands[1] : yes;
    struct rcc_node *going = condition_of(op, first);
    struct rcc_onnx_value **inputs = new_values(op, 2 + carried);
    for (int i = 2; i < op->input_count; i++)
        inputs[i] = operands[i];
    /* A pass that counts has a true condition, in the shape that the node was given. */
    inputs[1] =
        going ? rcc_onnx_value_of_node(op, rcc_onnx_reshape(op, yes->node, &first->node->shape)) : NULL;
    const struct rcc_onnx_guard *outer = loop.body.guard;
    for (int64_t pass = 0; going && pass < most && !is_known_as(going, false) && !op->failed; pass++) {
        if (pass == MAX_PASSES)
            rcc_onnx_refuse(op, "it makes more than %d passes, which is the limit", MAX_PASSES);
        else if (!going->constant && (loop.body.guard != outer || !waits_for_sizes(op, going)) &&
                 may_exit_early(op, &loop, most, going))
            loop.body.guard = rcc_onnx_new_guard(op, outer, going);
        inputs[0] = rcc_onnx_integer_value(op, pass, 0);
        struct rcc_onnx_value **outputs = read_pass(op, &loop, inputs);
        if (!outputs)
            return;
        for (int i = 0; i < carried; i++)
            inputs[2 + i] =
                going->constant ? outputs[1 + i] : choose(op, going, outputs[1 + i], inputs[2 + i]);
        struct rcc_node *again = condition_of(op, outputs[0]);
        if (going->constant || is_known_as(again, false))
            going = again;
        else if (!is_known_as(again, true))
            going = rcc_onnx_binary(op, RCC_OP_AND, going, again);
    }
    for (int i = 0; i < carried; i++)
        rcc_onnx_set_output_value(op, i, inputs[2 + i]);
    for (int i = 0; i < loop.collected; i++)
        rcc_onnx_set_output_value(op, carried + i, stacked(op, &loop, i, false, 0));
}

/* An item of an attribute that has one for each scanned input or output. */
static int64_t scan_attr(struct rcc_onnx_op *op, const char *name, int index, int count)
{
    struct rcc_onnx_ints list = rcc_onnx_attr_ints(op, name);
    if (list.count && list.count != count)
        rcc_onnx_refuse(op, "'%s' has %" PRId64 " items, but it needs %d", name, list.count, count);
    return list.count == count ? list.items[index] : 0;
}

struct scanned {
    struct rcc_onnx_value *value;
    int axis;
    bool backward;
};

/* The first `count` places of an axis, whatever its own length. */
static struct rcc_onnx_value *with_length(struct rcc_onnx_op *op, struct rcc_onnx_value *value, int64_t axis,
                                          struct rcc_length count)
{
    if (!value)
        return NULL;
    value = rcc_copy(&op->ctx->arena, value, 1, sizeof *value);
    value->node = rcc_onnx_slice_by(op, value->node, rcc_onnx_axis(op, axis, value->node->shape.rank),
                                    rcc_fixed(0), count, 1);
    value->in_f32 = NULL;
    return value->node ? value : NULL;
}

/* The length of the scanned axes. It follows a dimension only if all inputs and outputs run one way, so that
 * each pass has one place in all of them. */
static struct rcc_length read_scanned(struct rcc_onnx_op *op, const struct loop *loop,
                                      struct scanned *out_sources)
{
    int count = op->input_count - loop->carried;
    struct rcc_length length = {0};
    uint64_t dims = 0;
    bool follows = true;
    for (int i = 0; i < count; i++) {
        struct rcc_onnx_value *value = op->state->inputs[loop->carried + i];
        int axis = rcc_onnx_axis(op, scan_attr(op, "scan_input_axes", i, count), value->node->shape.rank);
        out_sources[i] = (struct scanned){value, axis, scan_attr(op, "scan_input_directions", i, count)};
        if (op->failed)
            return rcc_fixed(0);
        struct rcc_length own = rcc_onnx_length(op, value->node, axis);
        length = i ? length : own;
        if (own.size != length.size)
            rcc_onnx_refuse(op, "the axes that it scans differ in size");
        else
            rcc_require_equal(rcc_onnx_graph(op), own, length, rcc_onnx_who(op));
        dims |= rcc_length_dims(own);
        follows = follows && !value->as_double && out_sources[i].backward == out_sources[0].backward;
    }
    for (int i = 0; i < loop->collected; i++)
        follows = follows && (scan_attr(op, "scan_output_directions", i, loop->collected) != 0) ==
                                 out_sources[0].backward;
    if (!follows)
        rcc_onnx_make_exact(op, dims, "scans it in two directions, or as doubles");
    for (int i = 0; dims && i < count; i++)
        out_sources[i].value =
            with_length(op, out_sources[i].value, out_sources[i].axis, rcc_fixed(length.size));
    if (length.size > MAX_PASSES)
        rcc_onnx_refuse(op, "it makes more than %d passes, which is the limit", MAX_PASSES);
    return length;
}

static void convert_scan(struct rcc_onnx_op *op)
{
    int64_t given = rcc_onnx_attr_int(op, "num_scan_inputs", 0);
    if (given < 1 || given > op->input_count)
        rcc_onnx_refuse(op, "it has %d operands, so it cannot scan %" PRId64, op->input_count, given);
    if (!need_operands(op, 0))
        return;
    int carried = op->input_count - (int)given;
    struct loop loop = start_loop(op, op->input_count, 0, carried);
    struct scanned *sources = RCC_NEW_ARRAY(&op->ctx->arena, struct scanned, given);
    struct rcc_length length = read_scanned(op, &loop, sources);
    struct rcc_onnx_value **inputs = new_values(op, op->input_count);
    const struct rcc_onnx_guard *outer = loop.body.guard;
    for (int i = 0; i < carried; i++)
        inputs[i] = op->state->inputs[i];
    for (int64_t pass = 0; pass < length.size && !op->failed; pass++) {
        int64_t places[] = {pass, length.size - 1 - pass};
        for (int i = 0; i < given; i++)
            inputs[carried + i] =
                rcc_onnx_take(op, sources[i].value, sources[i].axis, places[sources[i].backward]);
        struct rcc_node *counts = NULL;
        if (length.formula) {
            counts = rcc_onnx_binary(op, RCC_OP_LESS,
                                     rcc_onnx_scalar(op, RCC_I64, (double)places[sources[0].backward]),
                                     rcc_onnx_length_value(op, length));
            loop.body.guard = rcc_onnx_new_guard(op, outer, counts);
        }
        struct rcc_onnx_value **outputs = read_pass(op, &loop, inputs);
        for (int i = 0; outputs && i < carried; i++)
            inputs[i] = counts ? choose(op, counts, outputs[i], inputs[i]) : outputs[i];
    }
    for (int i = 0; i < carried; i++)
        rcc_onnx_set_output_value(op, i, inputs[i]);
    rcc_onnx_has_attr(op, "scan_output_axes");
    rcc_onnx_has_attr(op, "scan_output_directions");
    for (int i = 0; i < loop.collected; i++) {
        int64_t axis = scan_attr(op, "scan_output_axes", i, loop.collected);
        struct rcc_onnx_value *all =
            stacked(op, &loop, i, scan_attr(op, "scan_output_directions", i, loop.collected), axis);
        if (all && all->as_double)
            rcc_onnx_make_exact(op, rcc_length_dims(length), "collects doubles along it");
        rcc_onnx_set_output_value(op, carried + i, length.formula ? with_length(op, all, axis, length) : all);
    }
}

static void convert_sequence_map(struct rcc_onnx_op *op)
{
    struct rcc_onnx_value *const *operands = op->state->inputs, **inputs = new_values(op, op->input_count);
    const struct rcc_onnx_sequence *first = rcc_onnx_need_sequence(op, operands[0]);
    struct loop loop = start_loop(op, op->input_count, 0, 0);
    if (!first || !need_operands(op, 0))
        return;
    for (int i = 1; i < op->input_count; i++)
        if (operands[i]->sequence && operands[i]->sequence->count != first->count)
            rcc_onnx_refuse(op, "its sequences differ in length");
    for (int pass = 0; pass < first->count && !op->failed; pass++) {
        for (int i = 0; i < op->input_count; i++)
            inputs[i] = operands[i]->sequence ? operands[i]->sequence->items[pass] : operands[i];
        read_pass(op, &loop, inputs);
    }
    for (int i = 0; i < loop.collected; i++)
        rcc_onnx_set_output_value(op, i, collect(op, &loop, i, false));
}

const struct rcc_onnx_converter rcc_onnx_control_ops[] = {
    {"If", convert_if, 1, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Loop", convert_loop, 1, 0, RCC_ONNX_MAX_PARTS, 0, RCC_ONNX_TAKES_ALL},
    {"Scan", convert_scan, 9, 1, RCC_ONNX_MAX_PARTS, 0, RCC_ONNX_TAKES_TENSORS},
    {"SequenceMap", convert_sequence_map, 17, 1, RCC_ONNX_MAX_PARTS, 0, RCC_ONNX_TAKES_ALL},
    {0},
};
