/* ONNX's messages, and the tensors in them. */
#pragma once

#include "compiler/files/stored_tensor.h"
#include "ir/base/map.h"
#include "onnx.pb-c.h"

/* What an unpacked tensor's raw_data holds in place of the elements, which stay in the file. */
struct rcc_onnx_payload {
    struct rcc_extent bytes;
    int only_type; /* the DataType that the field was made for, or 0 if it serves any */
};

/* The message lives in the arena. Returns NULL with the cause in `out_fault`. */
void *rcc_onnx_unpack(struct rcc_arena *arena, const ProtobufCMessageDescriptor *type,
                      struct rcc_extent whole, const char **out_fault);

/* How elements of a TensorProto.DataType are stored, and the type that holds them in a graph. */
struct rcc_onnx_type {
    const char *name;
    int size; /* 0 if regcc has no such type */
    enum rcc_stored_kind kind;
    enum rcc_dtype dtype;
};

const struct rcc_onnx_type *rcc_onnx_type(int64_t data_type);

/* The file that tensors come from, and the side files opened so far. */
struct rcc_onnx_files {
    const char *path;
    struct rcc_map by_location;
    RCC_VEC(const char *) side_paths;
};

/* Finds the elements. Returns false after reporting, or silently if their side file has been reported. */
bool rcc_onnx_locate_tensor(struct rcc_ctx *ctx, struct rcc_loc blame, struct rcc_onnx_files *files,
                            const char *name, const Onnx__TensorProto *tensor,
                            struct rcc_stored_tensor *out_stored);

/* Each tensor of a model has a key: its name, or that of its node's result. Where subgraphs or functions use
 * a name again, a number follows it. */
struct rcc_onnx_keys {
    struct rcc_map tensors; /* by key */
    struct rcc_map keys;    /* by the address of a tensor */
};

struct rcc_onnx_keys rcc_onnx_find_keys(struct rcc_arena *arena, const Onnx__ModelProto *model);

/* An absent string is an empty one. */
static inline const char *rcc_onnx_text(const char *text)
{
    return text ? text : "";
}

/* One that has a graph, or NULL after reporting about `subject`. */
const Onnx__ModelProto *rcc_onnx_parse_model(struct rcc_ctx *ctx, struct rcc_loc blame, const char *subject,
                                             struct rcc_extent whole);
