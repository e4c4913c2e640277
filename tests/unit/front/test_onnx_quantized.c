/* Quantised ONNX ops. tests/models/layers.py compares each of them with ONNX Runtime. */
#include "tests/support/graph_run.h"
#include "tests/support/onnx_builder.h"

enum { ROWS = 32, TERMS = 128, COLUMNS = 64, WEIGHT_ZERO = 119 };

static void one_integer(struct model *m, const char *name, int type, int32_t value)
{
    Onnx__TensorProto *t = vector(m, name, type, 1);
    t->int32_data = rcc_copy(&m->ctx.arena, &value, t->n_int32_data = 1, sizeof value);
}

static void one_float(struct model *m, const char *name, float value)
{
    Onnx__TensorProto *t = vector(m, name, FLOAT, 1);
    t->float_data = rcc_copy(&m->ctx.arena, &value, t->n_float_data = 1, sizeof value);
}

static int32_t weight(int term, int column)
{
    return (term * 37 + column * 101 + term * column) % 256;
}

static void add_dynamic_layer(struct model *m)
{
    input(m, "x", FLOAT, rcc_format(&m->ctx.arena, "%d,%d", ROWS, TERMS));
    Onnx__TensorProto *w = vector(m, "w", UINT8, 0);
    w->dims = rcc_copy(&m->ctx.arena, (int64_t[]){TERMS, COLUMNS}, w->n_dims = 2, sizeof(int64_t));
    w->int32_data = RCC_NEW_ARRAY(&m->ctx.arena, int32_t, w->n_int32_data = (size_t)TERMS * COLUMNS);
    for (int i = 0; i < TERMS * COLUMNS; i++)
        w->int32_data[i] = weight(i / COLUMNS, i % COLUMNS);
    one_integer(m, "w_zero", UINT8, WEIGHT_ZERO);
    Onnx__NodeProto *measure = node(m, "DynamicQuantizeLinear", "q x");
    APPEND(m, measure, output, text(m, "scale"));
    APPEND(m, measure, output, text(m, "zero"));
    node(m, "MatMulInteger", "sums q w zero w_zero");
    output(m, "sums");
    output(m, "scale");
    output(m, "zero");
}

/* Each input is `step` times whole numbers from `least` to `most`. The range always takes in 0. */
static void dynamic_ranges_are_found_on_each_run(void **state)
{
    static const struct {
        float step;
        int least, most, zero;
    } cases[] = {{0.25F, -55, 200, 55},   {2, 100, 255, 0},         {0.5F, -255, -7, 255},
                 {0x1p30F, -55, 200, 55}, {0x1p-40F, -55, 200, 55}, {1, 0, 0, 0}};
    struct model *m = *state;
    add_dynamic_layer(m);
    struct test_build build;
    assert_true(test_try_build(&m->ctx, import(m), RCC_DEFAULT_OPTIONS, &build));
    for (size_t c = 0; c < RCC_COUNT(cases); c++) {
        float x[ROWS][TERMS];
        for (int i = 0; i < ROWS * TERMS; i++)
            x[i / TERMS][i % TERMS] =
                cases[c].step * (float)(cases[c].least + i % (cases[c].most - cases[c].least + 1));
        struct rcc_tensor in = {RCC_F32, {2, {ROWS, TERMS}}, x};
        const struct rcc_tensor *out = test_run(&m->ctx, test_device(&m->ctx, c), &build, &in).outputs;
        test_assert_near(*(float *)out[1].data, cases[c].step, 0);
        assert_int_equal(*(uint8_t *)out[2].data, cases[c].zero);
        for (int i = 0; i < ROWS * COLUMNS; i++) {
            int32_t sum = 0;
            for (int k = 0; k < TERMS; k++)
                sum += (int32_t)(x[i / COLUMNS][k] / cases[c].step) * (weight(k, i % COLUMNS) - WEIGHT_ZERO);
            assert_int_equal(((int32_t *)out[0].data)[i], sum);
        }
    }
}

static void an_operator_is_its_float_op_between_conversions(void **state)
{
    struct model *m = *state;
    input(m, "x", UINT8, "1,4,6,6");
    one_float(m, "scale", 0.5F);
    one_integer(m, "zero", UINT8, 7);
    node(m, "QLinearSigmoid", "y x scale zero scale")->domain = text(m, "com.microsoft");
    output(m, "y");
    const struct rcc_graph *graph = import(m);
    const struct rcc_node *y = graph->outputs.items[0].node, *curve = y->inputs[0];
    assert_true(y->op == RCC_OP_QUANTIZE && y->dtype == RCC_U8 && curve->op == RCC_OP_SIGMOID);
    assert_true(curve->inputs[0]->op == RCC_OP_DEQUANTIZE && curve->inputs[0]->inputs[0]->op == RCC_OP_INPUT);
    test_assert_round_trips(&m->ctx, graph);
}

static void faulty_operators_are_refused(void **state)
{
    static const struct {
        const char *type, *names, *reason;
    } cases[] = {
        {"QLinearAdd", "y x scale zero", "operand 4 is missing"},
        {"QLinearAdd", "y x scale zero x scale zero", "missing"},
        {"QLinearAdd", "y x scale signed x scale zero scale", "must have the type of 'x'"},
        {"QLinearMul", "y scale scale zero x scale zero scale", "'scale' must be int8 or uint8"},
        {"QLinearSigmoid", "y x x zero scale", "'x' must have one element"},
        {"QLinearConcat", "y scale zero x scale zero x", "operand 7 is missing"},
        {"QGemm", "y x scale zero x scale zero", "its rank must be 2"},
        {"QAttention", "y x", "this op of the domain 'com.microsoft' is not supported"},
        {"Relu", "y scale", "this op of the domain"},
    };
    struct model *m = *state;
    input(m, "x", UINT8, "1,4,6,6");
    one_float(m, "scale", 0.5F);
    one_integer(m, "zero", UINT8, 7);
    one_integer(m, "signed", INT8, 7);
    output(m, "y");
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        m->graph.n_node = 0;
        node(m, cases[i].type, cases[i].names)->domain = text(m, "com.microsoft");
        assert_null(read_bytes(m, model_bytes(m)));
        test_assert_reported(&m->ctx, cases[i].reason);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(dynamic_ranges_are_found_on_each_run),
        TEST(an_operator_is_its_float_op_between_conversions),
        TEST(faulty_operators_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
