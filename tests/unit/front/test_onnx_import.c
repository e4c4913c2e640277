/* The importer's core, on small models that are built here. */
#include "compiler/files/tensor_file.h"
#include "compiler/reference/reference.h"
#include "ir/graph/axes.h"
#include "tests/support/onnx_builder.h"

enum { WEIGHT = 5000 };

static void assert_refused(struct model *m, size_t errors, const char *words)
{
    assert_null(read_bytes(m, model_bytes(m)));
    test_assert_reported(&m->ctx, words);
    assert_int_equal(m->ctx.error_count, errors);
}

/* The graph's input, if it has one, holds 0, 1, 2 and so on. */
static void assert_output(struct model *m, size_t index, const double *expected, size_t count)
{
    const struct rcc_graph *graph = import(m);
    struct rcc_tensor in = {0}, out[8];
    if (graph->inputs.count) {
        const struct rcc_node *x = graph->inputs.items[0];
        in = (struct rcc_tensor){x->dtype, x->shape, RCC_NEW_ARRAY(&m->ctx.arena, int64_t, 64)};
        for (int i = 0; i < 64; i++)
            rcc_store_integer(in.dtype, in.data, i, i);
    }
    assert_true(rcc_reference_run(&m->ctx, graph, &in, NULL, out));
    assert_int_equal(rcc_shape_elements(&out[index].shape), count);
    for (size_t i = 0; i < count; i++)
        test_assert_near(rcc_load_real(out[index].dtype, out[index].data, (int64_t)i), expected[i], 0);
}

static void shape_arithmetic_disappears(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "batch,3,4");
    integers(m, "zero", LIST(0));
    integers(m, "rest", LIST(-1));
    node(m, "Shape", "shape x");
    node(m, "Gather", "batch shape zero");
    node(m, "Slice", "nothing shape zero zero");
    attr(m, node(m, "Concat", "sizes nothing batch rest"), "axis", 0);
    node(m, "Reshape", "y x sizes");
    node(m, "NoSuchOp", "unused x");
    output(m, "y");
    m->bindings =
        (struct rcc_bindings){.dims = &(struct rcc_dim){.name = "batch", .value = 2}, .dim_count = 1};
    const struct rcc_graph *graph = import(m);
    assert_int_equal(graph->nodes.count, 2);
    assert_string_equal(graph->nodes.items[1]->name, "y");
    assert_true(rcc_shape_equal(&graph->nodes.items[1]->shape, &(struct rcc_shape){2, {2, 12}}));
    test_assert_round_trips(&m->ctx, graph);
}

static void one_error_lists_the_flags_to_add(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "batch,it's + 1,?");
    input(m, "z", FLOAT, "batch");
    node(m, "Identity", "y x");
    output(m, "y");
    assert_refused(m, 1, "add -D 'it'\\''s + 1'=N -D x_2=N,");
    m->bindings =
        (struct rcc_bindings){.dims = &(struct rcc_dim){.name = "Batch", .value = 2}, .dim_count = 1};
    assert_refused(m, 2, "no dimension 'Batch'");
}

static void a_batch_and_a_sum_need_no_flag(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "N,past");
    input(m, "mask", FLOAT, "N,past + 1");
    attr(m, node(m, "Concat", "y x mask"), "axis", 1);
    output(m, "y");
    m->bindings = (struct rcc_bindings){.dims = &(struct rcc_dim){.name = "past", .value = 5, .varies = true},
                                        .dim_count = 1};
    const struct rcc_graph *graph = read_bytes(m, model_bytes(m));
    assert_non_null(graph);
    struct rcc_sizes sizes = rcc_sizes_of(graph, graph->outputs.items[0].node);
    assert_string_equal(rcc_length_text(&m->ctx.arena, sizes.of[0]), "1");
    assert_string_equal(rcc_length_text(&m->ctx.arena, sizes.of[1]), "2 * past + 1");
    assert_int_equal(sizes.of[1].size, 11);
}

static void every_unsupported_node_is_listed_once(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "4");
    node(m, "Odd", "a x");
    node(m, "Identity", "b a");
    node(m, "Odder", "c b");
    node(m, "Odd", "declared x");
    APPEND(m, &m->graph, value_info, typed(m, "declared", FLOAT, "4"));
    attr(m, node(m, "Identity", "d declared"), "novel", 1);
    node(m, "Concat", "y c d");
    output(m, "y");
    assert_refused(m, 3, "node 'a' and 1 more");
    test_assert_reported(&m->ctx, "Odder: this op is not supported");
    test_assert_reported(&m->ctx, "the attribute 'novel'");
    m->opset = 99;
    assert_refused(m, 1, "opset 99");
}

/* No type is declared, so each node but the first has a stand-in for its operand. */
static void a_chain_of_refusals_is_one_error_with_a_count(void **state)
{
    struct model *m = *state;
    input(m, "v0", FLOAT, "4,time");
    for (int i = 0; i < 17; i++)
        attr(m, node(m, "Relu", rcc_format(&m->ctx.arena, "v%d v%d", i + 1, i)), "novel", i < 12 ? 1 : 2);
    integers(m, "sizes", LIST(7, 3));
    node(m, "Reshape", "reshaped v17 sizes");
    attr(m, node(m, "Relu", "y reshaped"), "other", 1);
    output(m, "y");
    assert_refused(m, 3, "add -D time=N");
    test_assert_reported(&m->ctx,
                         "node 'v1' and 16 more: error: Relu: the attribute 'novel' is not supported "
                         "(12 with novel=1; 5 with novel=2)");
    test_assert_reported(&m->ctx, "the attribute 'other'");
    test_assert_reported(&m->ctx, "18 of 19 nodes are refused, and 1 more could not be checked");
}

static void a_backward_slice_to_the_largest_integer_is_empty(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "3");
    integers(m, "back", LIST(-1));
    integers(m, "end", LIST(INT64_MAX));
    node(m, "Slice", "nothing x back end  back");
    attr(m, node(m, "Concat", "y nothing x"), "axis", 0);
    output(m, "y");
    assert_output(m, 0, VALUES(0, 1, 2));
    test_assert_reported(&m->ctx, "though ONNX Runtime");
}

static void a_mask_of_one_column_is_refused_once_it_may_be_short(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "1,1,3,8");
    input(m, "mask", FLOAT, "3,1");
    node(m, "Attention", "y x x x mask");
    output(m, "y");
    m->opset = 23;
    import(m);
    m->opset = 24;
    assert_refused(m, 1, "expand the mask");
}

static void typed_fields_are_read(void **state)
{
    struct model *m = *state;
    Onnx__TensorProto *t = vector(m, "half", FLOAT16, 2);
    t->int32_data = (int32_t[]){0x3c00, 0xc000}, t->n_int32_data = 2;
    t = vector(m, "byte", UINT8, 2);
    t->int32_data = (int32_t[]){255, 1}, t->n_int32_data = 2;
    t = vector(m, "double", DOUBLE, 2);
    t->double_data = (double[]){0.5, -3}, t->n_double_data = 2;
    t = vector(m, "float", FLOAT, 2);
    t->float_data = (float[]){7, 8}, t->n_float_data = 2;
    for (size_t i = 0; i < m->graph.n_initializer; i++)
        output(m, m->graph.initializer[i]->name);
    assert_output(m, 0, VALUES(1, -2));
    assert_output(m, 1, VALUES(255, 1));
    assert_output(m, 2, VALUES(0.5, -3));
    assert_output(m, 3, VALUES(7, 8));
    t->n_float_data = 1;
    assert_refused(m, 1, "holds 4 bytes, but its type and shape need 8");
}

static void integers_wrap_or_are_refused(void **state)
{
    struct model *m = *state;
    integers(m, "wide", LIST(200, -129, 5));
    attr(m, node(m, "Cast", "signed wide"), "to", INT8);
    attr(m, node(m, "Cast", "unsigned wide"), "to", UINT8);
    output(m, "signed");
    output(m, "unsigned");
    assert_output(m, 0, VALUES(-56, 127, 5));
    assert_output(m, 1, VALUES(200, 127, 5));
    node(m, "Identity", "same unsigned");
    node(m, "Range", "y same same same");
    output(m, "y");
    assert_refused(m, 1, "'same' is uint8");
}

static void folded_integers_wrap(void **state)
{
    struct model *m = *state;
    Onnx__TensorProto *t = vector(m, "x", INT32, 2);
    t->int32_data = (int32_t[]){30000, 12345}, t->n_int32_data = 2;
    t = vector(m, "factor", INT32, 1);
    t->int32_data = (int32_t[]){1000003}, t->n_int32_data = 1;
    node(m, "Mul", "y x factor");
    output(m, "y");
    assert_output(m, 0, VALUES(-64681072, -539864853));
    assert_int_equal(import(m)->nodes.count, 1);
}

static void doubles_are_exact_or_refused(void **state)
{
    struct model *m = *state;
    Onnx__TensorProto *t = vector(m, "minute", DOUBLE, 1);
    t->double_data = (double[]){60}, t->n_double_data = 1;
    integers(m, "seconds", LIST(1700000039, 1700000099));
    attr(m, node(m, "Cast", "wide seconds"), "to", DOUBLE);
    Onnx__NodeProto *middle = node(m, "Div", "minutes wide minute");
    attr(m, node(m, "Cast", "y minutes"), "to", INT64);
    output(m, "y");
    assert_output(m, 0, VALUES(28333333, 28333334));
    middle->op_type = text(m, "Tanh");
    middle->n_input = 1;
    assert_refused(m, 1, "Cast: it needs the exact value of a double, but Tanh computes 'minutes' in f32");
}

static void a_double_input_decides_nothing(void **state)
{
    struct model *m = *state;
    input(m, "x", DOUBLE, "3");
    node(m, "Neg", "negated x");
    output(m, "negated");
    assert_output(m, 0, VALUES(0, -1, -2));
    node(m, "Less", "less negated x");
    node(m, "Floor", "whole x");
    attr(m, node(m, "Cast", "byte x"), "to", UINT8);
    attr(m, node(m, "Cast", "single x"), "to", FLOAT);
    node(m, "Floor", "allowed single");
    for (size_t i = 1; i < m->graph.n_node; i++)
        output(m, m->graph.node[i]->name);
    assert_refused(m, 3, "the input 'x' is passed in f32");
}

static void a_place_among_unsigned_values_is_signed(void **state)
{
    struct model *m = *state;
    input(m, "x", UINT32, "3");
    node(m, "ArgMax", "place x");
    node(m, "Neg", "y place");
    output(m, "y");
    assert_output(m, 0, VALUES(-2));
}

static void quantizing_rounds_once(void **state)
{
    struct model *m = *state;
    Onnx__TensorProto *t = vector(m, "x", FLOAT, 6);
    t->float_data = (float[]){0.5F, 0.500001F, 1.5F, -10.5F, -300, 1e30F}, t->n_float_data = 6;
    t = vector(m, "scale", FLOAT, 1);
    t->float_data = (float[]){1}, t->n_float_data = 1;
    t = vector(m, "point", UINT8, 1);
    t->int32_data = (int32_t[]){100}, t->n_int32_data = 1;
    node(m, "QuantizeLinear", "y x scale point");
    output(m, "y");
    assert_output(m, 0, VALUES(100, 101, 102, 90, 0, 255));
}

static void indexing_runs_on_inputs(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "2,3");
    integers(m, "pads", LIST(0, -1, 0, 2));
    integers(m, "last", LIST(-1));
    integers(m, "far", LIST(INT64_MIN));
    integers(m, "repeats", LIST(1, 2));
    integers(m, "row", LIST(0));
    node(m, "Pad", "padded x pads");
    node(m, "Slice", "reversed x last far last last");
    node(m, "Tile", "tiled x repeats");
    node(m, "Trilu", "upper x");
    node(m, "Gather", "second x last");
    node(m, "Squeeze", "update second");
    node(m, "ScatterND", "scattered x row update");
    const char *const names[] = {"padded", "reversed", "tiled", "upper", "scattered"};
    for (size_t i = 0; i < RCC_COUNT(names); i++)
        output(m, names[i]);
    assert_output(m, 0, VALUES(1, 2, 0, 0, 4, 5, 0, 0));
    assert_output(m, 1, VALUES(2, 1, 0, 5, 4, 3));
    assert_output(m, 2, VALUES(0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5));
    assert_output(m, 3, VALUES(0, 1, 2, 0, 4, 5));
    assert_output(m, 4, VALUES(3, 4, 5, 3, 4, 5));
}

static void weights_stay_in_the_file(void **state)
{
    struct model *m = *state;
    Onnx__TensorProto *w = vector(m, "w", INT8, WEIGHT);
    w->has_raw_data = true;
    w->raw_data = (ProtobufCBinaryData){WEIGHT, memset(rcc_alloc(&m->ctx.arena, WEIGHT, 1), 7, WEIGHT)};
    output(m, "w");
    struct rcc_bytes bytes = model_bytes(m);
    const char *fault;
    const Onnx__ModelProto *read =
        rcc_onnx_unpack(&m->ctx.arena, &onnx__model_proto__descriptor,
                        (struct rcc_extent){.size = bytes.size, .data = bytes.data}, &fault);
    struct rcc_stored_tensor stored;
    assert_true(rcc_onnx_locate_tensor(&m->ctx, RCC_NOWHERE, &(struct rcc_onnx_files){0}, "w",
                                       read->graph->initializer[0], &stored));
    assert_ptr_equal(stored.elements.data, memmem(bytes.data, bytes.size, w->raw_data.data, WEIGHT));

    struct rcc_map known = {0};
    const struct rcc_constant *first = import(m)->nodes.items[0]->constant;
    assert_string_equal(first->key, "w");
    rcc_constant_intern(&m->ctx.arena, &known, first);
    assert_ptr_equal(rcc_constant_intern(&m->ctx.arena, &known, import(m)->nodes.items[0]->constant), first);
}

static void a_printed_graph_reads_the_models_weights(void **state)
{
    struct model *m = *state;
    float *values = RCC_NEW_ARRAY(&m->ctx.arena, float, WEIGHT + 2);
    for (int i = 0; i < WEIGHT + 2; i++)
        values[i] = (float)i;
    mkdir("folder", 0700);
    write_file("folder/w.data", values, WEIGHT * sizeof *values);
    external(m, vector(m, "outside", FLOAT, WEIGHT), "location", "w.data");
    Onnx__TensorProto *t = vector(m, "inside", FLOAT, WEIGHT);
    t->float_data = values + 1, t->n_float_data = WEIGHT;
    t = vector(m, "", FLOAT, WEIGHT);
    t->float_data = values + 2, t->n_float_data = WEIGHT;
    m->graph.n_initializer--;
    Onnx__NodeProto *constant = node(m, "Constant", "constant");
    attr(m, constant, "value", 0);
    constant->attribute[0]->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR;
    constant->attribute[0]->t = t;
    input(m, "bound", FLOAT, "5000");
    assert_true(rcc_write_npy(&m->ctx, "bound.npy", &(struct rcc_tensor){RCC_F32, {1, {WEIGHT}}, values}));
    m->bindings =
        (struct rcc_bindings){.inputs = &(struct rcc_bound_input){"bound", "bound.npy"}, .input_count = 1};
    node(m, "Sum", "y outside inside constant bound");
    output(m, "y");

    const struct rcc_graph *graph = import(m);
    test_assert_round_trips(&m->ctx, graph);
    const char *printed = test_printed_graph(&m->ctx, graph, false);
    assert_in_range(strlen(printed), 1, WEIGHT);
    assert_non_null(strstr(test_graph_text(&m->ctx, "g.rcg", printed)->files.items[2], "folder/w.data"));
    assert_null(
        test_try_graph_text(&m->ctx, "g.rcg", "weight w: f32[1] = file('folder/m.ONNX', 'y')\noutput w"));
    test_assert_reported(&m->ctx, "has no tensor 'y'");
}

static void side_files_are_found_and_confined(void **state)
{
    struct model *m = *state;
    static const float values[] = {1, 2, 3};
    Onnx__TensorProto *a = vector(m, "a", FLOAT, 2), *b = vector(m, "b", FLOAT, 1);
    external(m, a, "location", "m.data");
    external(m, a, "offset", "4");
    external(m, a, "length", "8");
    external(m, b, "location", "m.data");
    output(m, "a");
    output(m, "b");
    assert_refused(m, 1, "cannot read 'folder/m.data'");
    write_file("folder/m.data", values, sizeof values - 1);
    assert_refused(m, 1, "'folder/m.data' is too short");
    write_file("folder/m.data", values, sizeof values);
    assert_output(m, 0, VALUES(2, 3));
    assert_string_equal(import(m)->files.items[1], "folder/m.data");

    write_file("folder.data", values, sizeof values);
    assert_int_equal(symlink("../folder.data", "folder/link"), 0);
    const char *outside[] = {"../folder.data", "link",
                             rcc_format(&m->ctx.arena, "%s/folder.data", test_temp_dir())};
    for (size_t i = 0; i < RCC_COUNT(outside); i++) {
        b->external_data[0]->value = text(m, outside[i]);
        assert_refused(m, 1, "no file inside the model's folder");
    }
}

static void an_input_can_be_bound(void **state)
{
    struct model *m = *state;
    input(m, "x", FLOAT, "6");
    input(m, "sizes", INT64, "rank");
    node(m, "Reshape", "y x sizes");
    output(m, "y");
    m->bindings =
        (struct rcc_bindings){.dims = &(struct rcc_dim){.name = "rank", .value = 2}, .dim_count = 1};
    assert_refused(m, 1, "--bind");

    integers(m, "sizes", LIST(3, 2));
    struct rcc_bytes file = packed(m, &m->graph.initializer[--m->graph.n_initializer]->base);
    write_file("sizes.pb", file.data, file.size);
    assert_true(
        rcc_write_npy(&m->ctx, "sizes.npy", &(struct rcc_tensor){RCC_I32, {1, {2}}, (int32_t[]){3, 2}}));
    struct rcc_bound_input bound[] = {{"sizes", "sizes.pb"}, {"sizes", "sizes.npy"}, {"x", "sizes.pb"}};
    for (size_t i = 0; i < 2; i++) {
        m->bindings = (struct rcc_bindings){.inputs = &bound[i], .input_count = 1};
        const struct rcc_graph *graph = import(m);
        assert_int_equal(graph->inputs.count, 1);
        assert_int_equal(graph->outputs.items[0].node->shape.dims[0], 3);
    }
    m->bindings.input_count = 2;
    assert_refused(m, 1, "input 'x' is f32[6], but 'sizes.pb' holds i64[2]");
}

static void damaged_files_are_refused(void **state)
{
    struct model *m = *state;
    indexing_runs_on_inputs(state);
    struct rcc_bytes whole = model_bytes(m);
    for (size_t size = 0; size < whole.size; size += 7)
        assert_null(read_bytes(m, (struct rcc_bytes){whole.data, size}));
    for (uint64_t i = 0; i < 1500; i++) {
        uint8_t *changed = rcc_copy(&m->ctx.arena, whole.data, whole.size, 1);
        changed[rcc_random_at(1, i) % whole.size] ^= (uint8_t)(1 << i % 8);
        const struct rcc_graph *graph = read_bytes(m, (struct rcc_bytes){changed, whole.size});
        assert_true(graph ? rcc_graph_validate(&m->ctx, graph, "import") : m->ctx.error_count > 0);
    }
    assert_null(read_bytes(m, (struct rcc_bytes){(const uint8_t *)"\x3a\xff\xff\xff\xff\xff\x7f", 7}));
    test_assert_reported(&m->ctx, "cut short");

    Onnx__TypeProto **type = &m->graph.input[0]->type;
    for (int depth = 0; depth < 60; depth++) {
        *type = NEW(m, Onnx__TypeProto, ONNX__TYPE_PROTO__INIT);
        (*type)->value_case = ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE;
        (*type)->sequence_type = NEW(m, Onnx__TypeProto__Sequence, ONNX__TYPE_PROTO__SEQUENCE__INIT);
        type = &(*type)->sequence_type->elem_type;
    }
    assert_refused(m, 1, "nest more than 100 deep");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(shape_arithmetic_disappears),
        TEST(one_error_lists_the_flags_to_add),
        TEST(a_batch_and_a_sum_need_no_flag),
        TEST(every_unsupported_node_is_listed_once),
        TEST(a_backward_slice_to_the_largest_integer_is_empty),
        TEST(a_mask_of_one_column_is_refused_once_it_may_be_short),
        TEST(a_chain_of_refusals_is_one_error_with_a_count),
        TEST(typed_fields_are_read),
        TEST(integers_wrap_or_are_refused),
        TEST(folded_integers_wrap),
        TEST(doubles_are_exact_or_refused),
        TEST(a_double_input_decides_nothing),
        TEST(a_place_among_unsigned_values_is_signed),
        TEST(quantizing_rounds_once),
        TEST(indexing_runs_on_inputs),
        TEST(weights_stay_in_the_file),
        TEST(a_printed_graph_reads_the_models_weights),
        TEST(side_files_are_found_and_confined),
        TEST(an_input_can_be_bound),
        TEST(damaged_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
