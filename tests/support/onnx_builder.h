/* Builds small ONNX models in memory, and imports them. `start` and `finish` are a test's fixture. */
#pragma once

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/files/onnx_proto.h"
#include "ir/base/numbers.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

enum { FLOAT = 1, UINT8 = 2, INT8 = 3, INT32 = 6, INT64 = 7, FLOAT16 = 10, DOUBLE = 11, UINT32 = 12 };

struct model {
    struct rcc_ctx ctx;
    Onnx__GraphProto graph;
    int64_t opset;
    struct rcc_bindings bindings;
};

#define NEW(m, type, init) ((type *)rcc_copy(&(m)->ctx.arena, &(type)init, 1, sizeof(type)))
#define APPEND(m, owner, field, item)                               \
    ((owner)->field = grown(m, (owner)->field, (owner)->n_##field), \
     (owner)->field[(owner)->n_##field++] = (item))
#define LIST(...) (const int64_t[]){__VA_ARGS__}, RCC_COUNT(((const int64_t[]){__VA_ARGS__}))
#define VALUES(...) (const double[]){__VA_ARGS__}, RCC_COUNT(((const double[]){__VA_ARGS__}))

static inline void *grown(struct model *m, const void *pointers, size_t count)
{
    void *larger = rcc_alloc(&m->ctx.arena, count + 1, sizeof(void *));
    return count ? memcpy(larger, pointers, count * sizeof(void *)) : larger;
}

static inline char *text(struct model *m, const char *from)
{
    return rcc_format(&m->ctx.arena, "%s", from);
}

static inline int start(void **state)
{
    struct model *m = *state = calloc(1, sizeof *m);
    onnx__graph_proto__init(&m->graph);
    m->opset = 18;
    return chdir(test_temp_dir());
}

static inline int finish(void **state)
{
    rcc_arena_free(&((struct model *)*state)->ctx.arena);
    free(*state);
    return 0;
}

/* `sizes` is as in "batch,3,?", where "?" has neither name nor size. */
static inline Onnx__ValueInfoProto *typed(struct model *m, const char *name, int type, const char *sizes)
{
    Onnx__TypeProto__Tensor *tensor = NEW(m, Onnx__TypeProto__Tensor, ONNX__TYPE_PROTO__TENSOR__INIT);
    tensor->has_elem_type = true;
    tensor->elem_type = type;
    tensor->shape = NEW(m, Onnx__TensorShapeProto, ONNX__TENSOR_SHAPE_PROTO__INIT);
    for (char *rest = text(m, sizes), *size; (size = strsep(&rest, ","));) {
        Onnx__TensorShapeProto__Dimension *dim =
            NEW(m, Onnx__TensorShapeProto__Dimension, ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT);
        if ((dim->dim_value = strtol(size, NULL, 10))) {
            dim->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        } else if (*size != '?') {
            dim->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            dim->dim_param = size;
        }
        APPEND(m, tensor->shape, dim, dim);
    }
    Onnx__ValueInfoProto *info = NEW(m, Onnx__ValueInfoProto, ONNX__VALUE_INFO_PROTO__INIT);
    info->name = text(m, name);
    info->type = NEW(m, Onnx__TypeProto, ONNX__TYPE_PROTO__INIT);
    info->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    info->type->tensor_type = tensor;
    return info;
}

static inline void input(struct model *m, const char *name, int type, const char *sizes)
{
    APPEND(m, &m->graph, input, typed(m, name, type, sizes));
}

static inline void output(struct model *m, const char *name)
{
    Onnx__ValueInfoProto *info = NEW(m, Onnx__ValueInfoProto, ONNX__VALUE_INFO_PROTO__INIT);
    info->name = text(m, name);
    APPEND(m, &m->graph, output, info);
}

/* `names` is the result and then the operands, as in "y a b". The node is named like its result. */
static inline Onnx__NodeProto *node(struct model *m, const char *type, const char *names)
{
    Onnx__NodeProto *added = NEW(m, Onnx__NodeProto, ONNX__NODE_PROTO__INIT);
    char *rest = text(m, names);
    added->op_type = text(m, type);
    added->name = strsep(&rest, " ");
    APPEND(m, added, output, added->name);
    while (rest)
        APPEND(m, added, input, strsep(&rest, " "));
    APPEND(m, &m->graph, node, added);
    return added;
}

static inline void attr(struct model *m, Onnx__NodeProto *owner, const char *name, int64_t value)
{
    Onnx__AttributeProto *added = NEW(m, Onnx__AttributeProto, ONNX__ATTRIBUTE_PROTO__INIT);
    added->name = text(m, name);
    added->has_type = added->has_i = true;
    added->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
    added->i = value;
    APPEND(m, owner, attribute, added);
}

static inline Onnx__TensorProto *vector(struct model *m, const char *name, int type, int64_t count)
{
    Onnx__TensorProto *tensor = NEW(m, Onnx__TensorProto, ONNX__TENSOR_PROTO__INIT);
    tensor->name = text(m, name);
    tensor->has_data_type = true;
    tensor->data_type = type;
    tensor->dims = rcc_copy(&m->ctx.arena, &count, tensor->n_dims = 1, sizeof count);
    APPEND(m, &m->graph, initializer, tensor);
    return tensor;
}

static inline void integers(struct model *m, const char *name, const int64_t *items, size_t count)
{
    Onnx__TensorProto *tensor = vector(m, name, INT64, (int64_t)count);
    tensor->int64_data = rcc_copy(&m->ctx.arena, items, tensor->n_int64_data = count, sizeof *items);
}

static inline void external(struct model *m, Onnx__TensorProto *tensor, const char *key, const char *value)
{
    Onnx__StringStringEntryProto *entry =
        NEW(m, Onnx__StringStringEntryProto, ONNX__STRING_STRING_ENTRY_PROTO__INIT);
    entry->key = text(m, key);
    entry->value = text(m, value);
    tensor->has_data_location = true;
    tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    APPEND(m, tensor, external_data, entry);
}

static inline void write_file(const char *path, const void *bytes, size_t count)
{
    unlink(path);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, count, file), count);
    assert_int_equal(fclose(file), 0);
}

static inline struct rcc_bytes packed(struct model *m, const ProtobufCMessage *message)
{
    uint8_t *bytes = rcc_alloc(&m->ctx.arena, protobuf_c_message_get_packed_size(message), 1);
    return (struct rcc_bytes){bytes, protobuf_c_message_pack(message, bytes)};
}

static inline struct rcc_bytes model_bytes(struct model *m)
{
    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    opset.has_version = model.has_ir_version = true;
    opset.version = m->opset;
    model.ir_version = 10;
    model.graph = &m->graph;
    APPEND(m, &model, opset_import, &opset);
    return packed(m, &model.base);
}

static inline const struct rcc_graph *read_bytes(struct model *m, struct rcc_bytes bytes)
{
    mkdir("folder", 0700);
    write_file("folder/m.ONNX", bytes.data, bytes.size);
    m->ctx.diagnostics.count = m->ctx.error_count = 0;
    return rcc_read_bound_graph(&m->ctx, "folder/m.ONNX", &m->bindings);
}

static inline const struct rcc_graph *import(struct model *m)
{
    const struct rcc_graph *graph = read_bytes(m, model_bytes(m));
    if (!graph || !rcc_graph_validate(&m->ctx, graph, "import"))
        fail_msg("%s", test_printed_diagnostics(&m->ctx, false));
    return graph;
}
