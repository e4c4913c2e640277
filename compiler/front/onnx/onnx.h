/* What the rest of the front end sees of ONNX. Each function returns NULL or false after reporting. */
#pragma once

#include "compiler/front/front.h"
#include "compiler/front/stored_tensor.h"

struct rcc_graph *rcc_read_onnx(struct rcc_ctx *ctx, struct rcc_loc file,
                                const struct rcc_bindings *bindings);

/* A file that holds one TensorProto. */
bool rcc_parse_onnx_tensor(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                           struct rcc_extent whole, struct rcc_stored_tensor *out_stored);

/* A model's initializers and constants, by name. */
struct rcc_onnx_weights *rcc_parse_onnx_weights(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path,
                                                struct rcc_extent whole);
bool rcc_onnx_find_weight(struct rcc_ctx *ctx, struct rcc_loc blame, struct rcc_onnx_weights *weights,
                          const char *key, struct rcc_stored_tensor *out_stored);
