/* Subgraphs, functions and recurrent layers. */
#include "tests/support/onnx_builder.h"
#include "tests/support/onnx_case.h"

enum { BOOL = 9 };

static void assert_refused(struct model *m, const char *words)
{
    assert_null(read_bytes(m, model_bytes(m)));
    test_assert_reported(&m->ctx, words);
    assert_int_equal(m->ctx.error_count, 1);
}

/* What is added next goes into a subgraph, until `end_body` is given the result. */
static Onnx__GraphProto begin_body(struct model *m)
{
    Onnx__GraphProto outer = m->graph;
    onnx__graph_proto__init(&m->graph);
    return outer;
}

static void end_body(struct model *m, Onnx__GraphProto outer, Onnx__NodeProto *owner, const char *name)
{
    attr(m, owner, name, 0);
    Onnx__AttributeProto *added = owner->attribute[owner->n_attribute - 1];
    added->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH;
    added->g = rcc_copy(&m->ctx.arena, &m->graph, 1, sizeof m->graph);
    m->graph = outer;
}

/* Of one node, whose result is "r". */
static void branch(struct model *m, Onnx__NodeProto *owner, const char *name, const char *type,
                   const char *names)
{
    Onnx__GraphProto outer = begin_body(m);
    node(m, type, names);
    output(m, "r");
    end_body(m, outer, owner, name);
}

static void samples_match_onnx_runtime(void **state)
{
    static const char *const names[] = {"branches", "loops", "functions", "recurrences"};
    struct model *m = *state;
    for (size_t i = 0; i < RCC_COUNT(names); i++) {
        struct test_onnx_result result = test_run_onnx_case(
            &m->ctx,
            rcc_format(&m->ctx.arena, REGCC_SOURCE_DIR "/tests/samples/onnx_layers/test_%s", names[i]));
        if (result.verdict != TEST_ONNX_PASSED)
            fail_msg("%s: %s", names[i], result.detail);
        assert_false(result.has_bound_inputs);
    }
}

static void a_shape_decides_and_the_other_branch_is_not_read(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "N");
    integers(m, "one", LIST(1));
    node(m, "Odd", "only_for_else x");
    node(m, "Shape", "size x");
    node(m, "Equal", "is_one size one");
    Onnx__NodeProto *choice = node(m, "If", "y is_one");
    branch(m, choice, "then_branch", "Squeeze", "r x");
    branch(m, choice, "else_branch", "Neg", "r only_for_else");
    output(m, "y");
    struct rcc_dim size = {.name = "N", .value = 1};
    m->bindings = (struct rcc_bindings){.dims = &size, .dim_count = 1};
    const struct rcc_graph *graph = import(m);
    assert_int_equal(graph->nodes.count, 2);
    assert_int_equal(graph->outputs.items[0].node->shape.rank, 0);
    size.value = 2;
    assert_refused(m, "Odd");
}

static void unlike_branches_need_a_bound_condition(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "1,3");
    input(m, "rate", INT64, "1");
    integers(m, "wide", LIST(16000));
    node(m, "Equal", "is_wide rate wide");
    Onnx__NodeProto *choice = node(m, "If", "y is_wide");
    branch(m, choice, "then_branch", "Squeeze", "r x");
    branch(m, choice, "else_branch", "Neg", "r x");
    output(m, "y");
    assert_refused(m, "f32[3] or f32[1, 3]");
    test_assert_reported(&m->ctx, "the input 'rate'");
    struct rcc_bytes rate = packed(m, &m->graph.initializer[0]->base);
    write_file("rate.pb", rate.data, rate.size);
    m->bindings =
        (struct rcc_bindings){.inputs = &(struct rcc_bound_input){"rate", "rate.pb"}, .input_count = 1};
    assert_int_equal(import(m)->outputs.items[0].node->shape.rank, 1);
}

static void weights_of_one_name_in_two_branches_stay_apart(void **state)
{
    enum { WEIGHT = 5000 };
    struct model *m = *state;
    input(m, "c", BOOL, "1");
    Onnx__NodeProto *choice = node(m, "If", "y c");
    for (int i = 0; i < 2; i++) {
        Onnx__GraphProto outer = begin_body(m);
        Onnx__TensorProto *w = vector(m, "w", FLOAT, WEIGHT);
        w->float_data = RCC_NEW_ARRAY(&m->ctx.arena, float, w->n_float_data = WEIGHT);
        w->float_data[0] = (float)i;
        output(m, "w");
        end_body(m, outer, choice, i ? "then_branch" : "else_branch");
    }
    output(m, "y");
    const struct rcc_graph *graph = import(m);
    struct rcc_node *const *operands = graph->outputs.items[0].node->inputs;
    assert_string_not_equal(operands[1]->constant->key, operands[2]->constant->key);
    test_assert_round_trips(&m->ctx, graph);
}

/* Negates "x" in `depth` nested loops of "count" passes, each of which goes on while `condition` holds. */
static Onnx__NodeProto *nest_loops(struct model *m, int depth, const char *condition)
{
    Onnx__NodeProto *loop = node(m, depth ? "Loop" : "Neg", depth ? "y count  x" : "y x");
    if (!depth)
        return loop;
    Onnx__GraphProto outer = begin_body(m);
    input(m, "i", INT64, "1");
    input(m, "going", BOOL, "1");
    input(m, "x", FLOAT, "1");
    nest_loops(m, depth - 1, condition);
    output(m, condition);
    output(m, "y");
    output(m, "x");
    end_body(m, outer, loop, "body");
    return loop;
}

static void loops_have_limits(void **state)
{
    struct model *m = *state;
    integers(m, "count", LIST(2));
    int64_t *count = m->graph.initializer[0]->int64_data;
    input(m, "x", FLOAT, "1");
    output(m, "y");
    nest_loops(m, 3, "going");
    assert_int_equal(import(m)->nodes.count, 1 + 8);
    *count = INT64_MAX;
    assert_refused(m, "the limit");
    *count = 1000;
    assert_refused(m, "more than 1000000 nodes");
}

static void an_early_exit_needs_a_count_and_fixed_shapes(void **state)
{
    struct model *m = *state;
    integers(m, "count", LIST(3));
    input(m, "x", FLOAT, "1");
    input(m, "again", BOOL, "1");
    output(m, "y");
    Onnx__NodeProto *loop = nest_loops(m, 1, "again");
    import(m);
    loop->input[0] = text(m, "");
    assert_refused(m, "needs a trip count");
    loop->input[0] = text(m, "count");
    APPEND(m, loop, output, text(m, "all"));
    output(m, "all");
    assert_refused(m, "only a run knows how many");
}

static void a_function_that_calls_itself_is_refused(void **state)
{
    struct model *m = *state;
    node(m, "Again", "half x");
    node(m, "Again", "y half");
    input(m, "x", FLOAT, "1");
    output(m, "y");
    Onnx__FunctionProto function = ONNX__FUNCTION_PROTO__INIT;
    function.name = text(m, "Again");
    function.node = m->graph.node;
    function.n_node = m->graph.n_node;
    APPEND(m, &function, input, text(m, "x"));
    APPEND(m, &function, output, text(m, "y"));
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    model.graph = &m->graph;
    APPEND(m, &model, functions, &function);
    assert_null(read_bytes(m, packed(m, &model.base)));
    test_assert_reported(&m->ctx, "nest more than 32 deep");
    assert_int_equal(m->ctx.error_count, 1);
}

static void sequences_are_not_tensors(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "2");
    integers(m, "far", LIST(2));
    node(m, "SequenceConstruct", "list x x");
    Onnx__NodeProto *user = node(m, "Add", "y list far");
    output(m, "y");
    assert_refused(m, "'list' is a sequence of length 2, but it must be a tensor");
    user->op_type = text(m, "SequenceAt");
    assert_refused(m, "position 2 is outside");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, start, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(samples_match_onnx_runtime),
        TEST(a_shape_decides_and_the_other_branch_is_not_read),
        TEST(unlike_branches_need_a_bound_condition),
        TEST(weights_of_one_name_in_two_branches_stay_apart),
        TEST(loops_have_limits),
        TEST(an_early_exit_needs_a_count_and_fixed_shapes),
        TEST(a_function_that_calls_itself_is_refused),
        TEST(sequences_are_not_tensors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
