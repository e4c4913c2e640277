/* Where importers and NPUs often go wrong: uneven padding, a last partial window, a transposed convolution's
 * extra lines, and the padding around a normalised camera frame. Each model runs compiled, on every target.
 */
#include "tests/support/graph_run.h"
#include "tests/support/onnx_builder.h"

/* Input i is i % 7 - 2, and weight i is i % 5 - 1. The results are ONNX Runtime's. */
static const struct edge {
    const char *op, *input, *weights, *attributes, *result;
    double values[36];
} edges[] = {
    {"Conv",
     "1,2,4,6",
     "1,2,3,3",
     "auto_pad=SAME_UPPER strides=2,2",
     "f32[1, 1, 2, 3]",
     {16, 25, -1, -3, 14, 11}},
    {"Conv",
     "1,2,4,6",
     "1,2,3,3",
     "auto_pad=SAME_LOWER strides=2,2",
     "f32[1, 1, 2, 3]",
     {4, 18, 2, 8, 16, 25}},
    {"Conv",
     "1,3,8,9",
     "2,3,2,3",
     "auto_pad=SAME_UPPER strides=3,4",
     "f32[1, 2, 3, 3]",
     {9, 15, 13, 5, 35, -3, 1, 27, -12, 27, 9, 1, 29, 4, 21, 10, -1, 27}},
    {"Conv",
     "1,3,4,3",
     "1,3,3,2",
     "pads=1,0,0,2",
     "f32[1, 1, 3, 4]",
     {15, 6, 13, 0, 41, 7, -2, 0, 16, 10, 15, 0}},
    {"Conv",
     "1,2,7",
     "2,2,4",
     "auto_pad=SAME_LOWER",
     "f32[1, 2, 7]",
     {-5, 1, 0, 5, 10, 15, 5, -3, -12, -12, -3, 6, 15, 29}},
    {"MaxPool",
     "1,1,4,6",
     "",
     "ceil_mode=1 kernel_shape=3,3 strides=2,2",
     "f32[1, 1, 2, 3]",
     {4, 2, 3, 4, 4, 1}},
    {"MaxPool",
     "1,2,2,5",
     "",
     "ceil_mode=1 kernel_shape=2,2 strides=3,3 pads=1,1,1,1",
     "f32[1, 2, 1, 2]",
     {-2, 1, 1, 4}},
    {"AveragePool",
     "1,1,4,6",
     "",
     "ceil_mode=1 count_include_pad=1 kernel_shape=3,3 strides=2,2 pads=1,1,1,1",
     "f32[1, 1, 3, 4]",
     {-0.1111, -0.3333, 1, 0.8333, 1.556, 0.3333, 0, 0.5, 0.8333, 0.8333, -0.5, 0}},
    {"AveragePool",
     "1,1,4,6",
     "",
     "ceil_mode=1 kernel_shape=3,3 strides=2,2 pads=1,1,1,1",
     "f32[1, 1, 3, 4]",
     {-0.25, -0.5, 1.5, 2.5, 2.333, 0.3333, 0, 1, 2.5, 1.667, -1, 0}},
    {"ConvTranspose",
     "1,1,2,2",
     "1,1,3,3",
     "output_padding=1,1 pads=1,1,1,1 strides=2,2",
     "f32[1, 1, 4, 4]",
     {-6, 0, -3, 1, -2, -5, -1, -1, 0, 2, 3, -1, 0, 0, 1, 2}},
    {"ConvTranspose",
     "1,5,1,2",
     "5,3,4,4",
     "pads=1,1,1,1 strides=2,2",
     "f32[1, 3, 2, 4]",
     {13, -13, -4, 8, 0, 18, -13, -3, -4, -4, 15, 4, 13, -13, -4, 8, -1, 15, 4, 5, -4, -4, 15, 4}},
    {"ConvTranspose",
     "1,2,1,2",
     "2,3,2,2",
     "output_padding=0,1 strides=1,3",
     "f32[1, 3, 2, 6]",
     {2, 0,  0, 2, 2, 0, -2, -4, 0, 2,  -3, 0, -6, 2, 0, -3, 2, 0,
      0, -2, 0, 2, 2, 0, -4, -6, 0, -3, -3, 0, 2,  0, 0, 2,  2, 0}},
};

/* `sizes` is as in "1,2,3". */
static int64_t *numbers(struct model *m, const char *sizes, size_t *out_count)
{
    int64_t *values = RCC_NEW_ARRAY(&m->ctx.arena, int64_t, strlen(sizes));
    for (char *rest = text(m, sizes); rest;)
        values[(*out_count)++] = strtol(strsep(&rest, ","), NULL, 10);
    return values;
}

/* `settings` is as in "strides=2,2 ceil_mode=1 auto_pad=VALID". */
static void attributes(struct model *m, Onnx__NodeProto *owner, const char *settings)
{
    for (char *rest = text(m, settings), *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");
        attr(m, owner, name, strtol(value, NULL, 10));
        Onnx__AttributeProto *added = owner->attribute[owner->n_attribute - 1];
        if (strchr(value, ',')) {
            added->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS;
            added->ints = numbers(m, value, &added->n_ints);
        } else if (*value > '9') {
            added->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING;
            added->has_s = true;
            added->s = (ProtobufCBinaryData){strlen(value), (uint8_t *)value};
        }
    }
}

static float *weights(struct model *m, const char *name, const char *sizes)
{
    Onnx__TensorProto *tensor = vector(m, name, FLOAT, 0);
    tensor->n_dims = 0;
    tensor->dims = numbers(m, sizes, &tensor->n_dims);
    tensor->n_float_data = 1;
    for (size_t d = 0; d < tensor->n_dims; d++)
        tensor->n_float_data *= (size_t)tensor->dims[d];
    tensor->float_data = RCC_NEW_ARRAY(&m->ctx.arena, float, tensor->n_float_data);
    for (size_t i = 0; i < tensor->n_float_data; i++)
        tensor->float_data[i] = (float)(i % 5) - 1;
    return tensor->float_data;
}

static struct test_build assert_gives(struct model *m, const struct rcc_graph *graph,
                                      const struct rcc_tensor *x, const double *wanted, double gap)
{
    static const enum rcc_target targets[] = {RCC_TARGET_RKNPU, RCC_TARGET_ROCKET, RCC_TARGET_ANY};
    struct test_build build;
    for (size_t t = 0; t < RCC_COUNT(targets); t++) {
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        options.target = targets[t];
        if (!test_try_build(&m->ctx, graph, options, &build))
            fail_msg("%s", test_printed_diagnostics(&m->ctx, false));
        const struct rcc_tensor *y = test_run(&m->ctx, test_strict_simulator(&m->ctx, t), &build, x).outputs;
        for (int64_t i = 0; i < rcc_shape_elements(&y->shape); i++)
            test_assert_near(rcc_load_real(y->dtype, y->data, i), wanted[i], gap);
    }
    return build;
}

static void windows_end_where_onnx_says(void **state)
{
    struct model *m = *state;
    for (const struct edge *edge = edges; edge < edges + RCC_COUNT(edges); edge++) {
        print_message("%s %s\n", edge->op, edge->attributes);
        onnx__graph_proto__init(&m->graph);
        input(m, "x", FLOAT, edge->input);
        if (*edge->weights)
            weights(m, "w", edge->weights);
        attributes(m, node(m, edge->op, *edge->weights ? "y x w" : "y x"), edge->attributes);
        output(m, "y");
        const struct rcc_graph *graph = import(m);
        const struct rcc_node *y = graph->outputs.items->node;
        assert_string_equal(rcc_type_text(y->dtype, &y->shape).text, edge->result);
        struct rcc_tensor *x = test_random_inputs(&m->ctx, graph, 1);
        for (int64_t i = 0; i < rcc_shape_elements(&x->shape); i++)
            rcc_store_real(x->dtype, x->data, i, (double)(i % 7 - 2));
        assert_gives(m, graph, x, edge->values, 0.004);
    }
}

enum { HEIGHT = 5, WIDTH = 11, COLOURS = 3, SIZE = 3 };
static const float means[COLOURS] = {104, 117, 124}, spreads[COLOURS] = {57, 62, 71};

/* Blue comes first. Outside the frame the normalised value is 0, which is not a black pixel's. */
static double normalised(const uint8_t *frame, int colour, int y, int x)
{
    if (y < 0 || y >= HEIGHT || x < 0 || x >= WIDTH)
        return 0;
    return ((double)frame[(y * WIDTH + x) * COLOURS + COLOURS - 1 - colour] - means[colour]) /
           spreads[colour];
}

static void a_frame_is_padded_after_it_is_normalised(void **state)
{
    struct model *m = *state;
    input(m, "frame", UINT8, "1,5,11,3");
    integers(m, "order", LIST(2, 1, 0));
    memcpy(weights(m, "mean", "3"), means, sizeof means);
    memcpy(weights(m, "spread", "3"), spreads, sizeof spreads);
    const float *filter = weights(m, "w", "1,3,3,3");
    attr(m, node(m, "Gather", "swapped frame order"), "axis", 3);
    attr(m, node(m, "Cast", "floats swapped"), "to", FLOAT);
    node(m, "Sub", "centred floats mean");
    node(m, "Div", "scaled centred spread");
    attributes(m, node(m, "Transpose", "planes scaled"), "perm=0,3,1,2");
    attributes(m, node(m, "Conv", "y planes w"), "pads=1,1,1,1");
    output(m, "y");
    const struct rcc_graph *graph = import(m);
    uint8_t frame[HEIGHT * WIDTH * COLOURS];
    for (size_t i = 0; i < sizeof frame; i++)
        frame[i] = (uint8_t)(255 - 37 * i);
    double wanted[HEIGHT * WIDTH] = {0};
    for (int i = 0; i < HEIGHT * WIDTH; i++)
        for (int tap = 0; tap < COLOURS * SIZE * SIZE; tap++)
            wanted[i] +=
                filter[tap] * normalised(frame, tap / (SIZE * SIZE), i / WIDTH + tap / SIZE % SIZE - 1,
                                         i % WIDTH + tap % SIZE - 1);
    struct rcc_tensor x = {RCC_U8, graph->inputs.items[0]->shape, frame};
    struct test_build build = assert_gives(m, graph, &x, wanted, 0.02);

    /* Floats that were normalised already must not be taken for pixels. */
    x = (struct rcc_tensor){RCC_F32, x.shape, (float[sizeof frame]){0.5F}};
    struct test_outcome outcome;
    assert_false(test_try_run(&m->ctx, test_strict_simulator(&m->ctx, 1), &build, &x, &outcome));
    test_assert_reported(&m->ctx, "u8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(windows_end_where_onnx_says, start, finish),
        cmocka_unit_test_setup_teardown(a_frame_is_padded_after_it_is_normalised, start, finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
