/* What an ONNX model takes, gives and uses, whether or not it can be compiled. */
#pragma once

#include "ir/base/diag.h"

struct rcc_onnx_port_axis {
    const char *name; /* of a free dimension, as -D takes it; NULL for a fixed one */
    int64_t size;
};

/* An input or an output, as the model declares it. */
struct rcc_onnx_port {
    const char *name;
    const char *type; /* in ONNX's words, as in "float" or "sequence" */
    bool has_shape;
    RCC_VEC(struct rcc_onnx_port_axis) axes;
};

struct rcc_onnx_op_count {
    const char *name; /* after its domain and a dot, unless that is ONNX's own */
    size_t nodes, refused;
    size_t unchecked; /* nodes that only real sizes, or the results of refused nodes, could decide */
};

struct rcc_onnx_survey {
    int opset;
    RCC_VEC(struct rcc_onnx_port) inputs, outputs;
    RCC_VEC(struct rcc_onnx_op_count) ops;   /* of the nodes that an output needs, by name */
    RCC_VEC(struct rcc_diagnostic) refusals; /* the errors that a compile would give at any size */
    const char *way_out;                     /* for refused nodes in general, or NULL if there is none */
};

/* Returns NULL after reporting a file that holds no model. */
const struct rcc_onnx_survey *rcc_survey_onnx(struct rcc_ctx *ctx, struct rcc_loc file);
