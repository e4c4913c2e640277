/* Tensors in ONNX files. Each function returns NULL or false after reporting. */
#pragma once

#include "compiler/files/stored_tensor.h"

/* A file that holds one TensorProto. */
bool rcc_parse_onnx_tensor(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                           struct rcc_extent whole, struct rcc_stored_tensor *out_stored);

/* A model's initializers and constants, by name. */
struct rcc_onnx_weights *rcc_parse_onnx_weights(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                                                struct rcc_extent whole);
bool rcc_onnx_find_weight(struct rcc_ctx *ctx, struct rcc_loc blame, struct rcc_onnx_weights *weights,
                          const char *key, struct rcc_stored_tensor *out_stored);
