/* Constants whose numbers follow the dimensions. */
#pragma once

#include "compiler/front/onnx/model.h"

/* An element is length / divisor. Only a float's divisor can be above 1. */
struct rcc_onnx_symbol {
    struct rcc_length length;
    int64_t divisor;
};

/* One for each element, or NULL if the node is not such a constant. */
const struct rcc_onnx_symbol *rcc_onnx_symbols_of(const struct rcc_onnx_model *model,
                                                  const struct rcc_node *node);
void rcc_onnx_keep_symbols(struct rcc_onnx_model *model, const struct rcc_node *node,
                           const struct rcc_onnx_symbol *items);
/* Of any constant. False for a float that is no short fraction. */
bool rcc_onnx_symbol_at(const struct rcc_onnx_model *model, const struct rcc_node *node, int64_t index,
                        struct rcc_onnx_symbol *out_symbol);
/* Of the result of an op on constants without filler, or NULL if no formulas say what it does. */
const struct rcc_onnx_symbol *rcc_onnx_follow_symbols(struct rcc_onnx_model *model,
                                                      const struct rcc_node *node);
/* `node`, or if it has symbols, nodes that compute them. */
struct rcc_node *rcc_onnx_at_run_time(struct rcc_onnx_model *model, struct rcc_node *node);

bool rcc_onnx_length_fits(struct rcc_length length, int64_t least, int64_t most);

/* The dimensions that a node's axes and symbols follow. It may be NULL. */
uint64_t rcc_onnx_dims_of(const struct rcc_onnx_model *model, const struct rcc_node *node);
/* Those that keep it from being a plain constant; none if an input does. */
uint64_t rcc_onnx_dims_behind(const struct rcc_onnx_model *model, const struct rcc_node *node);
