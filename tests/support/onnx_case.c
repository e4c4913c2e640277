#include "tests/support/onnx_case.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/option_table.h"
#include "onnx.pb-c.h"
#include "tests/support/support.h"

/* Which inputs become constants. Each level is tried only if the one before is refused. */
enum binding { BIND_NONE, BIND_SHAPES, BIND_PARAMETERS, BINDINGS };

struct onnx_case {
    struct rcc_ctx *ctx;
    const char *folder, *model_path;
    const Onnx__GraphProto *graph;
};

static void free_message(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

static void *read_message(struct rcc_ctx *ctx, const ProtobufCMessageDescriptor *type, const char *path)
{
    struct rcc_bytes file;
    assert_true(rcc_read_file(ctx, RCC_NOWHERE, path, &file));
    ProtobufCMessage *message = protobuf_c_message_unpack(type, NULL, file.size, file.data);
    assert_non_null(message);
    rcc_defer(&ctx->arena, free_message, message);
    return message;
}

static const char *tensor_path(const struct onnx_case *c, const char *role, size_t index)
{
    return rcc_format(&c->ctx->arena, "%s/test_data_set_0/%s_%zu.pb", c->folder, role, index);
}

static float *narrowed_doubles(const struct onnx_case *c, const Onnx__TensorProto *file, size_t count)
{
    assert_true(file->n_double_data == count || file->raw_data.len == count * sizeof(double));
    const double *wide = file->n_double_data ? file->double_data : (const void *)file->raw_data.data;
    float *values = RCC_NEW_ARRAY(&c->ctx->arena, float, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)wide[i];
    return values;
}

/* The importer's own reader is not used, so that a fault in it cannot cancel out. Unsigned types are widened.
 * Has no data if the file's type does not stand for `dtype`. */
static struct rcc_tensor read_tensor(const struct onnx_case *c, const char *path, enum rcc_dtype dtype)
{
    static const struct {
        enum rcc_dtype dtype;
        int onnx_type, size;
    } types[] = {
#define TYPE(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name
        {RCC_F16, TYPE(FLOAT16), 2}, {RCC_F32, TYPE(FLOAT), 4},  {RCC_BF16, TYPE(BFLOAT16), 2},
        {RCC_I8, TYPE(INT8), 1},     {RCC_I16, TYPE(INT16), 2},  {RCC_I32, TYPE(INT32), 4},
        {RCC_I64, TYPE(INT64), 8},   {RCC_BOOL, TYPE(BOOL), 1},  {RCC_U8, TYPE(UINT8), 1},
        {RCC_I32, TYPE(UINT16), 2},  {RCC_I64, TYPE(UINT32), 4}, {RCC_I64, TYPE(UINT64), 8},
        {RCC_BF16, TYPE(UINT16), 2}, /* older cases store bfloat16 so */
#undef TYPE
    };
    const Onnx__TensorProto *file = read_message(c->ctx, &onnx__tensor_proto__descriptor, path);
    struct rcc_tensor tensor = {.dtype = dtype, .shape.rank = (int)file->n_dims};
    assert_true(file->n_dims <= RCC_MAX_RANK);
    for (size_t d = 0; d < file->n_dims; d++)
        tensor.shape.dims[d] = file->dims[d];
    size_t count = (size_t)rcc_shape_elements(&tensor.shape), wide = (size_t)rcc_dtypes[dtype].size;
    if (dtype == RCC_F32 && file->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE)
        tensor.data = narrowed_doubles(c, file, count);
    for (size_t t = 0; t < sizeof types / sizeof *types; t++) {
        size_t size = (size_t)types[t].size;
        if (types[t].dtype != dtype || types[t].onnx_type != file->data_type)
            continue;
        uint8_t *data = tensor.data = rcc_alloc(&c->ctx->arena, count, wide);
        bool is_raw = file->raw_data.len == count * size;
        assert_true(is_raw || file->n_float_data == count || file->n_int32_data == count ||
                    file->n_int64_data == count);
        for (size_t i = 0; i < count; i++) {
            const void *element = is_raw               ? (void *)&file->raw_data.data[i * size]
                                  : file->n_float_data ? (void *)&file->float_data[i]
                                  : file->n_int32_data ? (void *)&file->int32_data[i]
                                                       : (void *)&file->int64_data[i];
            memcpy(data + i * wide, element, size);
        }
    }
    return tensor;
}

static bool is_bound(const Onnx__ValueInfoProto *input, size_t index, enum binding binding)
{
    if (binding == BIND_NONE || input->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
        return false;
    const Onnx__TypeProto__Tensor *type = input->type->tensor_type;
    size_t rank = type->shape ? type->shape->n_dim : RCC_MAX_RANK;
    if (rank <= 1 && type->elem_type == ONNX__TENSOR_PROTO__DATA_TYPE__INT64)
        return true;
    return binding == BIND_PARAMETERS && (rank == 0 || (rank == 1 && index > 0));
}

static bool try_build(const struct onnx_case *c, enum binding binding, struct test_build *out_build)
{
    struct rcc_ctx *ctx = c->ctx;
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    ctx->diagnostics.count = ctx->error_count = 0;
    for (size_t i = 0; i < c->graph->n_input; i++)
        if (is_bound(c->graph->input[i], i, binding))
            assert_true(rcc_request_set(
                ctx, &request, "bind",
                rcc_format(&ctx->arena, "%s=%s", c->graph->input[i]->name, tensor_path(c, "input", i))));
    size_t count;
    const struct rcc_named_graph *entry = rcc_request_graphs(ctx, &request, c->model_path, &count);
    return entry && test_try_build(ctx, entry->graph, request.options, out_build);
}

static bool is_read(const struct rcc_graph *graph, const struct rcc_node *node)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        for (int k = 0; k < graph->nodes.items[i]->input_count; k++)
            if (graph->nodes.items[i]->inputs[k] == node)
                return true;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i].node == node)
            return true;
    return false;
}

/* An input that only lends its type gets zeros: some cases store one in another shape than they declare. */
static struct rcc_tensor read_input(const struct onnx_case *c, const struct rcc_graph *graph,
                                    const struct rcc_node *node)
{
    struct rcc_tensor zeros = {node->dtype, node->shape, NULL};
    if (!is_read(graph, node)) {
        zeros.data = rcc_alloc(&c->ctx->arena, test_tensor_bytes(&zeros), 1);
        return zeros;
    }
    size_t index = 0;
    while (index < c->graph->n_input && strcmp(c->graph->input[index]->name, node->name) != 0)
        index++;
    return read_tensor(c, tensor_path(c, "input", index), node->dtype);
}

static bool elements_match(const struct rcc_tensor *got, const struct rcc_tensor *expected, int64_t i)
{
    enum rcc_dtype dtype = got->dtype;
    if (!rcc_dtypes[dtype].is_float)
        return rcc_load_integer(dtype, got->data, i) == rcc_load_integer(dtype, expected->data, i);
    double a = rcc_load_real(dtype, got->data, i), b = rcc_load_real(dtype, expected->data, i);
    if (!isfinite(b))
        return a == b || (isnan(a) && isnan(b));
    /* One step of bfloat16 is coarser than the tolerance. */
    return fabs(a - b) <= (dtype == RCC_BF16 ? 0x1p-7 : TEST_ONNX_TOLERANCE) * fmax(1, fabs(b));
}

/* NULL if the output is right. */
static const char *output_fault(const struct onnx_case *c, size_t index, const struct rcc_tensor *got)
{
    struct rcc_arena *arena = &c->ctx->arena;
    struct rcc_tensor expected = read_tensor(c, tensor_path(c, "output", index), got->dtype);
    if (!expected.data || !rcc_shape_equal(&got->shape, &expected.shape))
        return rcc_format(arena, "output %zu should not be %s", index,
                          rcc_type_text(got->dtype, &got->shape).text);
    for (int64_t i = 0; i < rcc_shape_elements(&got->shape); i++)
        if (!elements_match(got, &expected, i))
            return rcc_format(arena, "element %" PRId64 " of output %zu is %.9g, not %.9g", i, index,
                              rcc_load_real(got->dtype, got->data, i),
                              rcc_load_real(got->dtype, expected.data, i));
    return NULL;
}

static const char *first_error(const struct rcc_ctx *ctx)
{
    for (size_t i = 0; i < ctx->diagnostics.count; i++)
        if (ctx->diagnostics.items[i].severity == RCC_ERROR)
            return ctx->diagnostics.items[i].message;
    return "internal error: it failed without a reason";
}

/* NULL if every output is right. */
static const char *run_fault(const struct onnx_case *c, const struct test_build *build)
{
    const struct rcc_graph *graph = build->graph;
    if (graph->outputs.count != c->graph->n_output + graph->counted_axes.count)
        return "it has the wrong number of outputs";
    struct rcc_tensor *inputs = RCC_NEW_ARRAY(&c->ctx->arena, struct rcc_tensor, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        inputs[i] = read_input(c, graph, graph->inputs.items[i]);
        if (!inputs[i].data)
            return "an input has the wrong type";
    }
    struct test_outcome outcome;
    if (!test_try_run(c->ctx, test_strict_simulator(c->ctx, 0), build, inputs, &outcome))
        return first_error(c->ctx);
    const char *fault = NULL;
    for (size_t i = 0; !fault && i < c->graph->n_output; i++)
        fault = output_fault(c, i, &outcome.outputs[i]);
    return fault;
}

struct test_onnx_result test_run_onnx_case(struct rcc_ctx *ctx, const char *folder)
{
    struct onnx_case c = {ctx, folder, rcc_format(&ctx->arena, "%s/model.onnx", folder), NULL};
    const Onnx__ModelProto *model = read_message(ctx, &onnx__model_proto__descriptor, c.model_path);
    c.graph = model->graph;
    struct test_onnx_result result = {.verdict = TEST_ONNX_REFUSED};
    for (enum binding binding = BIND_NONE; binding < BINDINGS && result.verdict == TEST_ONNX_REFUSED;
         binding++) {
        if (try_build(&c, binding, &result.build)) {
            result.detail = run_fault(&c, &result.build);
            result.verdict = result.detail ? TEST_ONNX_WRONG : TEST_ONNX_PASSED;
            result.has_bound_inputs = binding != BIND_NONE;
        } else {
            result.detail = first_error(ctx);
            result.verdict = strstr(result.detail, "internal error") ? TEST_ONNX_WRONG : TEST_ONNX_REFUSED;
        }
    }
    return result;
}
